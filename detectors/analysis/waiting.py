"""How long a queue keeps its requests."""

import math
from bisect import bisect_left
from collections.abc import Iterable

from detectors.analysis.trend import queue_start
from detectors.window.periods import Period
from detectors.window.pod import PodHistory
from detectors.window.series import Series, increase
from detectors.window.work import AddedWork

MIN_DEPARTURES = 5  # Fewer give no rate: behind a few long requests, the rest may be served at once.
# A wait that has not been seen through must have lasted this many times the limit, to be one with no end in sight.
UNPROVEN_WAIT_FACTOR = 2.5
# Under the first, the two counters are only out of step. The second keeps a broken one from hiding every queue.
_SEVERAL_PER_CALL, _MOST_PER_CALL = 1.5, 16
_ASSUMED_PER_CALL = 3  # For an embedding server that does not count its calls.
# Calls differ in their number of inputs, which doubles the variance, and in the inputs' length, which doubles it again.
_DISPERSION_PER_FURTHER_INPUT = 4
_NOT_ADMITTING_MS = 30_000
_RUNNING_DRY_SECONDS = 150  # One long answer must not keep the queue from being reported.


def departures(pod: PodHistory, series: Series, start: int) -> float | None:
    """The requests that have left one of the pod's engines since that reading: finished, or given up on."""
    finished = increase(series["finished"], start)
    if finished is None:
        finished = increase(series["queue_seconds_count"], start)
    server = pod.server
    closed = increase(
        server["http_requests"], min(bisect_left(server.times_ms, series.times_ms[start]), len(server) - 1)
    )
    return None if finished is None else max(finished, (closed or 0) / len(pod.engines))


def dispersion(pods: Iterable[PodHistory]) -> float:
    """How many times more the work that reaches these pods varies than if each request came alone.

    A call with several inputs, as to an embedding server, puts that many requests in the queue at a stroke.
    The queues that chance makes are deeper by this factor, and a count of requests says that much less.
    """
    works = [period.work for pod in pods for period in pod.periods.kept]
    if not works:
        return 1.0
    whole = AddedWork(works)
    finished, calls = (math.fsum(whole.column(name)) for name in ("finished", "http_requests"))
    if calls:
        per_call = min(finished / calls, _MOST_PER_CALL)
    else:
        is_embedding = finished and all("generation_tokens" in work and not work["generation_tokens"] for work in works)
        per_call = _ASSUMED_PER_CALL if is_embedding else 1
    return 1 + _DISPERSION_PER_FURTHER_INPUT * (per_call - 1) if per_call >= _SEVERAL_PER_CALL else 1.0


def completed_in(period: Period) -> float:
    return period.work["finished"] - period.work["aborted"]


def abandoned_share(period: Period) -> float:
    """A client that leaves is closed as 2xx, and has no reason for finishing or, in some releases, `abort`."""
    closed = period.work["http_requests"]
    return max(0.0, 1 - completed_in(period) / closed) if closed and "finished" in period.work else 0.0


def is_running_dry(series: Series) -> bool:
    """A scheduler that has stopped admitting is a stall as soon as its last requests have ended."""
    began = queue_start(series)
    if began == len(series) or series.seconds_since(began) >= _RUNNING_DRY_SECONDS:
        return False
    start = series.start_of_last(_NOT_ADMITTING_MS + 1, at_least=2)
    return increase(series["prompt_tokens"], start) == 0 and series.running[-1] < max(series.running)


def departed_in(period: Period) -> float:
    return max(period.work["finished"] or period.work["queue_seconds_count"], period.work["http_requests"])
