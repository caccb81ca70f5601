"""Pods that fail their requests or end them at once. They look idle, however many they are sent."""

from collections.abc import Sequence
from statistics import median_low

from detectors.window.pod import PodHistory
from detectors.window.series import Series, increase

_SPAN_MS = 60_000
_MIN_ERRORS = 5  # A few bad requests come to any pod.
_FAILING_SHARE = 0.2  # With less, a pod's load is still about what it is sent.


def failing_share(pod: PodHistory) -> float:
    server = pod.server
    if not (server and (server.at("http_client_errors", -1) or server.at("http_server_errors", -1))):
        return 0.0
    start = server.start_of_last(_SPAN_MS, at_least=2)
    errors = _risen(server, "http_client_errors", start) + _risen(server, "http_server_errors", start)
    return errors / (errors + _risen(server, "http_requests", start)) if errors >= _MIN_ERRORS else 0.0


def is_failing(pod: PodHistory) -> bool:
    return failing_share(pod) >= _FAILING_SHARE


def failing_unlike_peers(pods: Sequence[PodHistory]) -> set[str]:
    shares = {pod.name: share for pod in pods if (share := max(failing_share(pod), _empty_share(pod.series)))}
    usual = median_low([shares.get(pod.name, 0.0) for pod in pods]) if shares else 0.0
    return {name for name, share in shares.items() if share >= usual + _FAILING_SHARE}


def _empty_share(series: Series) -> float:
    if not series or series.at("empty_answers", 0) == series.at("empty_answers", -1):
        return 0.0
    start = series.start_of_last(_SPAN_MS, at_least=2)
    count = increase(series["empty_answers"], start) or 0
    return count / max(count, increase(series["finished"], start) or 0) if count >= _MIN_ERRORS else 0.0


def _risen(server: Series, name: str, start: int) -> float:
    """A status has no series before its first request."""
    return max(0.0, (server.at(name, -1) or 0) - (server.at(name, start) or 0))
