"""The labels and units of a finding's evidence, which pages, the report and the console share."""

from collections.abc import Mapping

from detectors.panels import Unit

_EVIDENCE = {
    "running": "Requests running",
    "waiting": "Requests waiting",
    "deferred": "Requests deferred",
    "kv_usage": "KV cache in use",
    "flat_seconds": "Time without progress",
    "stuck_clients": "Clients that appear stuck",
    "unanswered_probe_seconds": "Probe unanswered for",
    "held_clients": "Clients held before the engine",
    "api_server_cpu_share": "API server CPU share",
    "gave_up": "Clients that gave up",
    "growth_per_second": "Queue growth",
    "max_num_seqs": "Limit on running requests",
    "prompt_token_share": "Prompts' share of tokens",
    "deferred_share": "Share of the queue deferred",
    "queue_seconds": "Mean time in the queue",
    "queue_time_seconds": "Mean time in the queue",
    "queue_p90_seconds": "Time in the queue, p90",
    "service_seconds": "Mean time being served",
    "signals": "Signals that agree (out of 3)",
    "peers": "Peers compared",
    "total_running": "Total requests running",
    "tokens_per_second": "Tokens generated",
    "requests_per_second": "Requests finished",
    "token_gap_seconds": "Inter-token latency",
    "first_token_seconds": "Time to first token",
    "first_token_p90_seconds": "Time to first token, p90",
    "router_seconds": "Time to pick an endpoint",
    "window_seconds": "Measured over",
    "full_seconds": "Cache full for",
    "down_seconds": "Down for",
    "blind_seconds": "Without metrics for",
    "pending_seconds": "Pending for",
    "withheld_seconds": "Withheld for",
    "error_share": "Share of requests that failed",
    "rejected": "Requests rejected",
    "evicted": "Requests evicted",
    "queue_size": "Requests queued in the router",
    "router_waiting": "Requests waiting, as seen by the router",
    "first_engine_waiting": "Waiting on the first engine",
    "arrivals_per_second": "Requests arriving",
    "arrivals_gained_per_minute": "Rise in arrivals per minute",
    "limit_requests_per_second": "Limit",
    "limit_at_least_per_second": "Limit (low estimate)",
    "limit_at_most_per_second": "Limit (high estimate)",
    "engine_limit_per_second": "Limit of one engine",
    "under_seconds": "Limit",
    "missed_share": "Share that missed the objective",
    "overdue": "Requests still waiting past the limit",
    "changes": "Changes in the number of replicas",
    "reversals": "Changes of direction",
    "capacity": "GPUs installed",
    "allocatable": "GPUs allocatable",
    "cards": "GPUs requested",
    "most_free_on_a_node": "Most free GPUs on one node",
    "accelerator_percent": "Accelerator utilization",
    "xid": "XID code",
    "gpu_clock_mhz": "GPU clock, in MHz",
    "gpu_celsius": "GPU temperature, in °C",
    "gpu_memory_errors": "Uncorrectable memory errors",
    "errors": "Requests that failed",
    "server_errors": "Responses with status 5xx",
    "abandoned_share": "Share of requests abandoned",
    "prefix_hit_rate": "Prefix cache hit rate",
    "leaked_share": "Share of the KV cache leaked",
    "accepted_draft_share": "Share of draft tokens accepted",
    "empty_share": "Share of answers that are empty",
    "cut_off_share": "Share of answers cut off",
    "failed_share": "Share of requests that failed",
    "short_burn_rate": "Burn rate in the short window",
    "free_cards": "GPUs free",
    "replays_per_minute": "PCIe replays per minute",
}
_PREFIXES = {"usual_": "usually", "peers_": "peers", "baseline_": "baseline"}
_SUFFIXES = {"_high": "busiest", "_low": "least busy"}
_SHARES = ("_share", "kv_usage", "hit_rate", "saturation", "target")
_MAX_KEY_FIGURES = 4
# These say how a finding was decided or folded, or repeat another figure.
_NOT_KEY_FIGURES = {
    *("signals", "peers", "total_running", "worse_by", "worse_by_at_least", "baseline_pods", "incidents", "groups"),
    *("limit_at_least_per_second", "limit_at_most_per_second", "arrivals_gained_per_minute"),
}
# These say how bad a fault is, so a page shows them wherever the rule lists them.
_ALWAYS_KEY_FIGURES = {"flat_seconds", "stuck_clients", "seconds_to_saturation", "replicas_to_add"}
_AGE = "evidence_age_seconds"
# Anyone may write a finding, and a larger number of seconds would overflow when it is formatted.
_LARGEST_FIGURE = 1e18


def key_figures(evidence: Mapping[str, float | None]) -> list[str]:
    """Returns the few figures that a page shows, such as "Time to first token: 2.1 s (usually: 300 ms)".

    A rule lists its evidence with the most important first. If there are too many figures, zeros are left out first.
    """
    known = {
        key: value
        for key, value in evidence.items()
        if value is not None and abs(value) < _LARGEST_FIGURE and key not in _NOT_KEY_FIGURES
    }
    age_seconds = known.pop(_AGE, None)
    # The values of one measure, such as its present and its usual value, make one figure.
    by_measure: dict[str, dict[str, float]] = {}
    for key, value in known.items():
        measure, whose = _split(key)
        by_measure.setdefault(measure, {})[whose] = value
    measures = list(by_measure)
    by_need = measures[:1] + sorted(
        measures[1:], key=lambda measure: (not any(by_measure[measure].values()), measure not in _ALWAYS_KEY_FIGURES)
    )
    figures = [_figure(measure, by_measure[measure]) for measure in measures if measure in by_need[:_MAX_KEY_FIGURES]]
    if figures and age_seconds:
        figures.append(f"Age of these figures: {quantity(age_seconds, 'seconds')}")
    return figures


def _figure(measure: str, values: Mapping[str, float]) -> str:
    label = evidence_row(measure, 0)[0]
    texts = {whose: evidence_row(measure, value)[1] for whose, value in values.items()}
    if (own := texts.pop("", None)) is None:
        return f"{label}: {', '.join(f'{text} ({whose})' for whose, text in texts.items())}"
    others = ", ".join(f"{whose}: {text}" for whose, text in texts.items())
    return f"{label}: {own} ({others})" if others else f"{label}: {own}"


def _split(key: str) -> tuple[str, str]:
    """Splits a key such as `usual_waiting` into its measure and the words for whose value it is, which may be empty."""
    if key != "peers_queueing" and not key.startswith("errors_"):
        for affix, words in (_PREFIXES | _SUFFIXES).items():
            if (rest := key.removeprefix(affix) if affix in _PREFIXES else key.removesuffix(affix)) != key:
                return rest, words
    return key, ""


def evidence_row(key: str, value: float) -> tuple[str, str]:
    """Returns the label and the formatted value of one evidence key. An unlisted key is labelled from its name."""
    if key.startswith("errors_"):
        return f"Errors: {key.removeprefix('errors_')}", number(value)
    key, words = _split(key)
    whose = f" ({words})" if words else ""
    label = _EVIDENCE.get(key) or key.removesuffix("_seconds").replace("_", " ").capitalize()
    if key == "seconds_to_saturation":
        return "Time to saturation", quantity(value, "seconds")
    if key.endswith("_per_second"):
        return label + whose, f"{number(value)}/s"
    if key.endswith("_percent"):
        return label + whose, f"{number(value)}%"
    unit: Unit = "seconds" if key.endswith("_seconds") else "share" if key.endswith(_SHARES) else "count"
    return label + whose, quantity(value, unit)


def number(value: float) -> str:
    if abs(value) >= 1e9:
        return f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def quantity(value: float, unit: Unit) -> str:
    if unit == "share":
        return f"{number(value * 100)}%"
    if unit == "seconds":
        if 0 < value < 1:
            return f"{number(value * 1000)} ms"
        return f"{number(value)} s" if value < 120 else span(round(value * 1000))
    if unit == "yes_no":
        return "yes" if value else "no"
    return number(value)


def span(length_ms: int) -> str:
    """Formats a length of time in its two largest units."""
    seconds = max(0, round(length_ms / 1000))
    for large, small, names in ((86_400, 3600, ("d", "h")), (3600, 60, ("h", "min")), (60, 1, ("min", "s"))):
        if seconds >= large:
            rest = seconds % large // small
            return f"{seconds // large} {names[0]}" + (f" {rest} {names[1]}" if rest else "")
    return f"{seconds} s"
