"""From version 1 of the stored state to version 2."""

from typing import Any

Json = dict[str, Any]

# Version 1 held these by position.
_WORK = {
    "generated": "generation_tokens",
    "prompted": "prompt_tokens",
    "finished": "finished",
    "failed": "failed",
    "preemptions": "preemptions",
    "prefix_queries": "prefix_queries",
    "prefix_hits": "prefix_hits",
    "transfers_failed": "kv_transfers_failed",
    "notifications_failed": "kv_notifications_failed",
    "first_tokens": "first_token_seconds_count",
    "first_token_seconds": "first_token_seconds_sum",
    "gaps": "token_gap_seconds_count",
    "gap_seconds": "token_gap_seconds_sum",
    "timed_requests": "queue_seconds_count",
    "queue_seconds": "queue_seconds_sum",
}
_PROGRESS = ("generation_tokens", "prompt_tokens", "steps")
_SIGNATURE = ("severity", "cause", "confidence", "culprit")
_COLUMNS = {
    "timed_requests": "queue_seconds_count",
    "queue_seconds": "queue_seconds_sum",
    "request_seconds": "request_seconds_sum",
}
_MERGED_COUNTS = ("pods_affected", "pods_down", "pods_queueing")
# Their tracks for a group were their own verdicts. Those of any other rule stood for many pods.
_JUDGES_OF_GROUPS = frozenset(
    {"endpoints_unready", "error_rate", "latency_regression", "pods_pending", "prefix_cache_drop", "queue_growth"}
    | {"replica_flapping", "replica_imbalance", "router_saturation", "telemetry_gap", "traffic_drop"}
)
_HOLD_OVER = {"holding": dict.fromkeys(_SIGNATURE, "") | {"culprit": None}, "held_ms": 86_400_000}
_MEMORY_PERIODS = 120


def migrate(checkpoint: Json) -> Json:
    return {"open_events": {}} | checkpoint | {"schema": 2, "groups": [_group(group) for group in checkpoint["groups"]]}


def _group(group: Json) -> Json:
    window = {"split": {"pods": {}}} | group["window"]
    pods = {name: _pod(pod) for name, pod in window["pods"].items()}
    typical, servers = _series(window["typical"]), [pod["server"] for pod in pods.values()]
    typical["running"] = _totals(servers, typical["times_ms"], "running", "waiting")
    return group | {
        "window": window
        | {
            "pods": pods,
            "typical": typical,
            "traffic": [{"requests_per_second": each[0], "tokens_per_second": each[1]} for each in window["traffic"]],
            "memory": {},
        },
        "baselines": _baselines(window),
        "incidents": {"tracks": _tracks(group["incidents"]["tracks"], window["pods"])},
    }


def _series(series: Json) -> Json:
    kept = {name: series[name] for name in ("times_ms", "running", "waiting")}
    given = {name: column for name, column in series.items() if name not in kept and set(column) - {None}}
    return kept | {"columns": {_COLUMNS.get(name, name): column for name, column in given.items()}}


def _pod(pod: Json) -> Json:
    engines = {
        name: engine
        | {"series": _series(engine["series"]), "counters": _named(_PROGRESS, engine["counters"])}
        | {"queued_at_peak": 2 if engine["peak_running_with_queue"] == engine["peak_running"] > 0 else 0}
        for name, engine in pod["engines"].items()
    }
    periods, clients = pod["periods"], pod["clients"]
    closed = dict(zip(clients["times_ms"], clients["http_requests"], strict=True)).get(periods["closed_at_ms"])
    return pod | {
        "engines": engines,
        "combined": _series(pod["combined"]),
        "server": _server(pod["clients"], [engine["series"] for engine in engines.values()]),
        "usual_spare_files": pod["clients"]["usual_spare_files"],
        "periods": periods
        | {
            "kept": [_period(period) for period in periods["kept"]],
            "counters": _named(("http_requests", *_WORK.values()), [closed, *periods["counters"]]),
            "histograms": _histograms(periods),
        },
        "life": pod.get("life"),
        "memory": {},
    }


def _totals(several: list[Json], times_ms: list[int], *gauges: str) -> list[float]:
    by_time = [dict(zip(series["times_ms"], series[gauge], strict=True)) for series in several for gauge in gauges]
    return [sum(each.get(time_ms, 0.0) for each in by_time) for time_ms in times_ms]


def _server(clients: Json, engines: list[Json]) -> Json:
    running, waiting = (_totals(engines, clients["times_ms"], gauge) for gauge in ("running", "waiting"))
    files = [
        None if parts[0] is None else sum(parts) for parts in zip(clients["spare_files"], running, waiting, strict=True)
    ]
    kept = {name: clients[name] for name in ("times_ms", "http_requests", "rejected")}
    return _series(kept | {"running": running, "waiting": waiting, "open_files": files})


def _period(period: Json) -> Json:
    work = {_WORK[old]: count for old, count in zip(_WORK, period["work"], strict=True) if old not in period["missing"]}
    work |= {"running": period["running_seconds"], "waiting": period["waiting_seconds"]}
    return period | {"work": work, "histograms": _histograms(period)}


def _histograms(holder: Json) -> Json:
    return _named(("queue_seconds", "first_token_seconds"), [holder["queue_times"], holder["first_token_times"]])


def _named(names: tuple[str, ...], values: list[Any]) -> Json:
    return {name: value for name, value in zip(names, values, strict=False) if value is not None}


def _baselines(window: Json) -> Json:
    levels = dict(window["baseline"])
    cost, slowness, rates = levels.pop("step_cost"), levels.pop("log_slowness"), levels.pop("request_rates")
    models = {name: _level(level) for name, level in levels.items()}
    models["fewest_requests_per_second"] = {"kind": "floor", "values": rates, "memory": _MEMORY_PERIODS}
    pods = {
        name: {
            "models": {f"pod_{key}": _level(level) for key, level in pod["baseline"].items()},
            "paused_at_ms": pod["troubled_at_ms"],
        }
        for name, pod in window["pods"].items()
    }
    return {
        "group": {"models": models, "paused_at_ms": window["troubled_at_ms"]},
        "pods": pods,
        "step_time": {"cost": _step_cost(cost), "log_slowness": _level(slowness)},
    }


def _level(level: Json) -> Json:
    return level | {"kind": "robust_level" if "unsettled" in level else "level"}


def _step_cost(cost: Json) -> Json:
    """From raw moments to sample variances."""
    count, tokens, gap = cost["samples"], cost["tokens"], cost["gap"]
    correction = count / max(count - 1, 1)
    return cost | {
        "tokens_variance": correction * max(0.0, cost["tokens_squared"] - tokens**2),
        "gap_variance": correction * max(0.0, cost["gap_squared"] - gap**2),
        "covariance": correction * (cost["product"] - tokens * gap),
    }


def _tracks(old_tracks: list[Json], pods: Json) -> list[Json]:
    tracks = list(map(_track, old_tracks))
    taken = {(track["rule"], *track["subject"]) for track in tracks}
    result = []
    for track in tracks:
        parts = [part for part in _parts(track, pods) if (part["rule"], *part["subject"]) not in taken]
        if not parts:
            result.append(track)
        elif diagnosis := track["diagnosis"]:
            result += [*parts, track | {"reach": max(1, len(diagnosis["affected"]))}]
        else:
            result += parts
    return result


def _track(track: Json) -> Json:
    incident, holding = track["incident"], track["holding"]
    return track | {
        "diagnosis": incident and incident["announced"],
        "announcement": incident,
        "merged_into": None,
        "holding": holding and dict(zip(_SIGNATURE, holding, strict=True)),
        "reach": 0,
        "reach_off_ms": None,
    }


def _parts(track: Json, pods: Json) -> list[Json]:
    """Version 1 kept one track for a fault on many pods, and not which have it now. The others drop theirs at once."""
    diagnosis, rule = track["diagnosis"], track["rule"]
    is_merged = any(key in diagnosis["evidence"] for key in _MERGED_COUNTS) if diagnosis else False
    if any(track["subject"]) or not (is_merged or (not diagnosis and rule not in _JUDGES_OF_GROUPS)):
        return []
    named, known, possible = set(), track, track
    if diagnosis:
        named = {name for name, _, _ in diagnosis["affected"]}
        example = diagnosis | {"summary": diagnosis["summary"].rpartition("; for example, ")[2], "affected": []}
        known = track | {"diagnosis": example, "announcement": None, "merged_into": [None] * 3}
        possible = known | {"diagnosis": None} | _HOLD_OVER
    return [
        (known if name in named else possible) | {"subject": [name, engine, None]}
        for name, pod in pods.items()
        for engine in (pod["engines"] if rule == "engine_stall" else [None])
    ]
