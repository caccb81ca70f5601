"""Rules, evidence, numbers and times as a person reads them."""

from datetime import UTC, datetime, timedelta

from detectors.panels import Unit

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
RESOLUTIONS = {
    "recovered": "Recovered",
    "restarted": "Ended with a restart",
    "removed": "Ended when the pod or group was removed",
    "superseded": "Superseded by another incident, so the fault may have continued",
    "expired": "Expired after a day without data",
}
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
    "replays_per_minute": "PCIe replays per minute",
}
_PREFIXES = {"usual_": "usually", "peers_": "peers"}
_SUFFIXES = {"_high": "busiest", "_low": "least busy"}
_SHARES = ("_share", "kv_usage", "hit_rate", "saturation", "target")


def evidence_row(key: str, value: float) -> tuple[str, str]:
    """Returns the label and the text for an item of evidence. An unlisted key gets its unit from its suffix."""
    if key.startswith("errors_"):
        return f"Errors: {key.removeprefix('errors_')}", number(value)
    whose = ""
    for affix, words in (_PREFIXES | _SUFFIXES).items():
        rest = key.removeprefix(affix) if affix in _PREFIXES else key.removesuffix(affix)
        if rest != key and key != "peers_queueing":
            key, whose = rest, f" ({words})"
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
    """Formats a duration in its two largest units, such as "2 h 5 min"."""
    seconds = max(0, round(length_ms / 1000))
    for large, small, names in ((86_400, 3600, ("d", "h")), (3600, 60, ("h", "min")), (60, 1, ("min", "s"))):
        if seconds >= large:
            rest = seconds % large // small
            return f"{seconds // large} {names[0]}" + (f" {rest} {names[1]}" if rest else "")
    return f"{seconds} s"


def clock(time_ms: int, pattern: str = "%H:%M:%S") -> str:
    return (_EPOCH + timedelta(milliseconds=time_ms)).strftime(pattern)


def date_and_time(time_ms: int) -> str:
    return clock(time_ms, "%Y-%m-%d %H:%M:%S")


def parse_time_ms(text: str) -> int:
    return (datetime.fromisoformat(text) - _EPOCH) // timedelta(milliseconds=1)
