"""From version 2 of the stored state to version 3."""

import math
from array import array
from collections.abc import Iterable, Iterator
from statistics import NormalDist
from typing import Any

Json = dict[str, Any]

# Version 2 kept the values of a robust level only until it had this many. Version 3 keeps the latest 30.
_SETTLING_SAMPLES, _MEDIAN_PERIODS = 14, 30
# By rule, the keys of the evidence by which version 2 judged the end of an incident, or else the rule's `usual_` pair.
_COMPARED = {
    "error_rate": ("errors", "window_seconds"),
    "saturation_forecast": ("arrivals_per_second", "limit_requests_per_second"),
    "rollout_regression": ("worse_by", "nothing"),
}


def migrate(checkpoint: Json) -> Json:
    columns = _columns(checkpoint["groups"])
    for group in checkpoint["groups"]:
        _window(group["window"], columns)
        _baselines(group["baselines"])
        for period in _periods_in(group):
            _pack_period(period, columns["period"])
        for track in group["incidents"]["tracks"]:
            _track(track, group["window"])
    return checkpoint | {"schema": 3, "columns": columns}


def _columns(groups: list[Json]) -> dict[str, list[str]]:
    """Version 2 named the columns in every record. Version 3 names them once."""
    pods = [pod for group in groups for pod in group["window"]["pods"].values()]
    named = {
        "engine": [["finished"], *(series["columns"] for pod in pods for series in _engine_series(pod))],
        "pod": [pod["server"]["columns"] for pod in pods],
        "period": [["seconds", "engine_seconds"], *(each["work"] for group in groups for each in _periods_in(group))],
        "counters": [pod["periods"]["counters"] for pod in pods],
    }
    return {kind: sorted({name for names in found for name in names}) for kind, found in named.items()}


def _engine_series(pod: Json) -> list[Json]:
    return [pod["combined"], *(engine["series"] for engine in pod["engines"].values())]


def _periods_in(group: Json) -> Iterator[Json]:
    for pod in group["window"]["pods"].values():
        yield from pod["periods"]["kept"]
    for revision in group["window"].get("revisions", {}).get("known", {}).values():
        for served in (*revision["served"], *revision["settled"]):
            yield from served["pods"].values()
    service = group["baselines"].get("service", {})
    yield from filter(None, (service.get("recent"), (service.get("saturation") or {}).get("served")))


def _packed(values: Iterable[float | None]) -> bytes:
    return array("d", [math.nan if value is None else value for value in values]).tobytes()


def _pack_series(series: Json, names: list[str]) -> Json:
    count, given = len(series["times_ms"]), series["columns"]
    # Where finished requests are not counted, those whose queue time was observed stand in for them.
    given = {"finished": given.get("queue_seconds_count", [None] * count)} | given
    rows = zip(*(given.get(name, [None] * count) for name in names), strict=True)
    return {
        "times_ms": array("q", series["times_ms"]).tobytes(),
        "running": _packed(series["running"]),
        "waiting": _packed(series["waiting"]),
        "rows": _packed(value for row in rows for value in row),
    }


def _pack_period(period: Json, names: list[str]) -> None:
    work = period["work"] | {name: period[name] for name in ("seconds", "engine_seconds")}
    period["row"] = _packed(work.get(name, 0.0) for name in names)
    period["given"] = sum(1 << place for place, name in enumerate(names) if name in work)


def _window(window: Json, columns: dict[str, list[str]]) -> None:
    window["use"] = _use(window)
    window["totals"] = _pack_series(window["typical"], [])
    (job_level,) = window["memory"].pop("queue_delay/job_level", [None])
    window["closed_loop"] = window.get("batch", {}) | {"possible_level": job_level}
    for pod in window["pods"].values():
        _pod(pod, columns)


def _use(window: Json) -> Json:
    """Version 2 knew only whether the last period in which a pod answered had requests."""
    rates = window["memory"].pop("target_down/requests_per_second", None)
    had_requests = any(rates or [each["requests_per_second"] for each in window["traffic"][-1:]])
    seen_ms = [engine["seen_at_ms"] for pod in window["pods"].values() for engine in pod["engines"].values()]
    return {
        "lull_ms": 0 if had_requests else None,
        "seen_at_ms": max(seen_ms, default=window["now_ms"]),
        "listed_at_ms": window["now_ms"],
    }


def _pod(pod: Json, columns: dict[str, list[str]]) -> None:
    memory, periods = pod["memory"], pod["periods"]
    gathered = memory.pop("engine_stall/gathered", None)
    for name, engine in pod["engines"].items():
        times = [round(time_ms) for time_ms in memory.pop(f"engine_stall/freezes/{name}", [])]
        engine["freezes"] = list(zip(times[::2], times[1::2], strict=True))
        engine["gathered"] = gathered and (round(gathered[0]), round(gathered[1]), gathered[2])
        engine |= {signal: _last_known(engine["series"], signal) for signal in ("kv_usage", "preemptions")}
        engine["series"] = _pack_series(engine["series"], columns["engine"])
    if "engine_stall/awaited" in memory:
        memory["engine_stall/awaited"] = [pod["seen_at_ms"]]
    if since_ms := memory.pop("telemetry_gap/unscraped_ranks_since_ms", None):
        pod["unscraped_since_ms"] = round(since_ms[0])
    pod["unscraped_ranks"] = _last_known(pod["server"], "unscraped_ranks")
    pod["combined"] = _pack_series(pod["combined"], columns["engine"])
    pod["server"] = _pack_series(pod["server"], columns["pod"])
    periods["counters"] = _packed(map(periods["counters"].get, columns["counters"] if periods["engines"] else ()))
    periods["snapshots"] = _snapshots(periods)


def _last_known(series: Json, name: str) -> float | None:
    return next((value for value in reversed(series["columns"].get(name, [])) if value is not None), None)


def _snapshots(periods: Json) -> list[Json]:
    """Version 2 kept the latest totals and what each period had added. Version 3 keeps the totals at each close."""
    snapshots = [{name: (each["bounds"], _numbers(each)) for name, each in periods["histograms"].items()}]
    for period in reversed(periods["kept"][-2:]):
        added = period["histograms"]
        earlier = {
            name: (bounds, [total - part for total, part in zip(numbers, _numbers(added[name]), strict=True)])
            for name, (bounds, numbers) in snapshots[0].items()
            if name in added and added[name]["bounds"] == bounds
        }
        snapshots.insert(0, earlier)
    return [
        {
            "shapes": [(name, bounds) for name, (bounds, _) in each.items()],
            "numbers": _packed(number for _, numbers in each.values() for number in numbers),
        }
        for each in snapshots
    ]


def _numbers(histogram: Json) -> list[float]:
    return [histogram["sum"], histogram["count"], *histogram["buckets"]]


def _baselines(baselines: Json) -> None:
    models, step_time = baselines["group"]["models"], baselines["step_time"]
    models |= {name: _rolling_median(model) for name, model in models.items() if model["kind"] == "robust_level"}
    step_time["log_slowness"] = _rolling_median(step_time["log_slowness"])


def _rolling_median(level: Json) -> Json:
    """Where only a mean and a variance were kept, a window of values with that middle and spread stands in for them."""
    latest = level["unsettled"]
    count = min(level["samples"], _MEDIAN_PERIODS) - len(latest) if level["samples"] >= _SETTLING_SAMPLES else 0
    # The outermost come first, so that the window stays centered as they leave it.
    deviations = sorted((NormalDist().inv_cdf((n + 0.5) / count) for n in range(count)), key=abs, reverse=True)
    earlier = [level["mean"] + each * math.sqrt(level["variance"]) for each in deviations]
    return {"kind": "rolling_median", "values": [*earlier, *latest], "memory": _MEDIAN_PERIODS}


def _track(track: Json, window: Json) -> None:
    if announcement := track["announcement"]:
        announcement["fault_id"] = announcement["id"]
    if diagnosis := track["diagnosis"]:
        track["diagnosis"] = diagnosis | _decided_by(track["rule"], diagnosis)
        if track["rule"] == "saturation_forecast":
            numbers = diagnosis["evidence"]
            window["memory"]["saturation_forecast/replicas"] = [numbers["replicas"] + numbers["replicas_to_add"]]
    track |= {"latest": track["diagnosis"], "latest_at_ms": (announcement or {}).get("sent_at_ms") or window["now_ms"]}


def _decided_by(rule: str, diagnosis: Json) -> Json:
    """Returns what version 2 read from a diagnosis's evidence and advice, and version 3 keeps in fields."""
    numbers, cause = diagnosis["evidence"], diagnosis["cause"]
    variant = ""
    if rule == "target_down" and "failed_share" in numbers:
        variant = "patchy"
    elif rule == "error_rate" and numbers.keys() & {"server_errors", "client_errors"}:
        variant = "5xx" if "server_errors" in numbers else "4xx"
    elif rule == "rollout_regression":
        variant = "of_revision"
    bottleneck = cause if rule == "queue_growth" else None
    if cause == "deferred" or any("requests are deferred" in line for line in diagnosis["advice"]["likely_causes"]):
        bottleneck = "deferred"
    return {"variant": variant, "bottleneck": bottleneck, "comparison": _comparison(rule, cause, numbers)}


def _comparison(rule: str, cause: str, numbers: Json) -> tuple[float, float] | None:
    if rule in _COMPARED:
        value, reference = _COMPARED[rule]
        return (numbers[value], numbers.get(reference, 0.0)) if value in numbers else None
    keys = [key for key in numbers if f"usual_{key}" in numbers]
    if rule == "latency_regression" and cause not in ("decode", "router"):
        keys = [key for key in keys if key == "first_token_seconds"]
    elif rule == "speculation_drop" and cause == "below_peers":
        return next(((numbers[key], numbers[f"peers_{key}"]) for key in numbers if f"peers_{key}" in numbers), None)
    return (numbers[keys[0]], numbers[f"usual_{keys[0]}"]) if keys else None
