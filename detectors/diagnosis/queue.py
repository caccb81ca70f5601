"""The diagnosis of a pod's queue: what limits admission, and how long the wait is."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from detectors.diagnosis.bottleneck import DEFERRED_SHARE, Admission, find_bottleneck
from detectors.diagnosis.facts import Facts, once_a_round
from detectors.diagnosis.workload import departed_in, is_mostly_abandoned
from detectors.scales import MINUTE_MS
from detectors.stats.noise import FEW_EVENTS
from detectors.stats.trends import MIN_READINGS, has_drained, is_draining, is_filling_up, queue_start, slope_per_second
from detectors.verdicts import Bottleneck
from detectors.window.group import HORIZON_MS
from detectors.window.periods import PERIOD_MS, Period
from detectors.window.pod import PodHistory
from detectors.window.series import Series, known

# A wait that no request has been seen through must have lasted this many times its limit to have no end in sight.
UNPROVEN_WAIT_FACTOR = 2.5
_RUNNING_DRY_SECONDS = 150  # One long answer must not keep a queue from being reported.


@dataclass(frozen=True, slots=True)
class Queue:
    """The queue of one engine."""

    pod: str
    engine: str
    depth: float
    growth_per_second: float
    # The queue has not been empty since this time, as far as the window reaches.
    since_ms: int
    # It is None until enough requests have left to give a rate, and also if the server does not count them.
    wait_seconds: float | None
    counts_departures: bool
    admission: Admission
    is_cut_short: bool
    is_draining: bool

    def bottleneck_after(self, earlier: Bottleneck | None) -> Bottleneck:
        """Returns the bottleneck, given the one that was named before for this queue."""
        found = self.admission.bottleneck
        if earlier is None or earlier == "unknown":
            return found
        # The pace that it had before has left the window, and without that any level looks like a cap.
        is_still_deferred = earlier == "deferred" and (self.admission.deferred_share or 0) >= DEFERRED_SHARE
        # What limits a draining queue is not what made it, and answers that are cut short leave mostly prompts.
        is_misleading = found == "unknown" or self.is_draining or (found == "prefill" and self.is_cut_short)
        return earlier if is_still_deferred or is_misleading else found


@once_a_round
def queueing_pods(facts: Facts) -> list[PodHistory]:
    """Returns the pods in which requests wait for an engine that is neither stalled nor asleep."""
    window = facts.window
    return [
        pod
        for pod in window.answering
        if pod.server.waiting[-1] and any(each.series.waiting[-1] for each in window.working_engines(pod).values())
    ]


@once_a_round
def queue_of(facts: Facts, pod: PodHistory, engine: str) -> Queue:
    series = pod.engines[engine].series
    began = min(queue_start(series), len(series) - 1)
    recent = max(began, series.start_of_last(MINUTE_MS + 1, MIN_READINGS))
    departures = {start: _departures(pod, series, start) for start in (recent, began)}
    waits = (
        series.waiting[-1] * series.seconds_since(start) / count
        for start, count in departures.items()
        # An engine that has only just filled up has yet to finish requests at its pace.
        if count is not None and count >= FEW_EVENTS and not is_filling_up(series, start)
    )
    return Queue(
        pod.name,
        engine,
        series.waiting[-1],
        slope_per_second(series, recent),
        series.times_ms[began],
        next(waits, None),
        departures[recent] is not None,
        find_bottleneck(pod.engines[engine], facts.baselines.service.stated_cap),
        any(map(is_mostly_abandoned, pod.periods.kept[-1:])),
        has_drained(series) or is_draining(series, HORIZON_MS),
    )


def longest_queue(facts: Facts, pods: Iterable[PodHistory], for_ms: int = 0) -> Queue | None:
    """Returns the deepest queue that has not been empty for that long. A working engine's comes first."""
    now_ms = facts.window.now_ms
    depths = [
        (engine.disturbed_at_ms != now_ms, series.waiting[-1], pod.name, name)
        for pod in pods
        for name, engine in pod.engines.items()
        if engine.seen_at_ms == now_ms and (series := engine.series).waiting[-1]
        if series.seconds_since(queue_start(series)) * 1000 >= for_ms
    ]
    if not depths:
        return None
    *_, name, engine_name = max(depths)
    return queue_of(facts, facts.window.pods[name], engine_name)


def mean_wait_seconds(period: Period) -> float:
    """Returns the mean wait by Little's law. The queue time histogram counts only requests that have ended."""
    return period["waiting"] / max(departed_in(period), 1)


def is_running_dry(series: Series) -> bool:
    """Whether the scheduler has stopped admitting. That is a stall as soon as its last requests have ended."""
    began = queue_start(series)
    if began == len(series) or series.seconds_since(began) >= _RUNNING_DRY_SECONDS:
        return False
    start = series.start_of_last(PERIOD_MS + 1, at_least=2)
    return series.increase("prompt_tokens", start) == 0 and series.running[-1] < max(series.running)


def steady_rejections(pod: PodHistory) -> float:
    """Returns how many requests a queue limit has turned away in the last minute, unless they were a short burst."""
    server = pod.server
    counts = known(server.since("rejected", bisect_left(server.times_ms, server.times_ms[-1] - MINUTE_MS)))
    rises = sum(after > before for before, after in pairwise(counts))
    return counts[-1] - counts[0] if rises > len(counts) / 3 else 0.0


def _departures(pod: PodHistory, series: Series, start: int) -> float | None:
    """Returns the requests that have left one of the pod's engines since that reading, finished or given up on."""
    finished, server = series.increase("finished", start), pod.server
    same_time = min(bisect_left(server.times_ms, series.times_ms[start]), len(server) - 1)
    closed = server.increase("http_requests", same_time) or 0
    return None if finished is None else max(finished, closed / len(pod.engines))
