"""Learns from each period what a group's requests cost, where its engines were full, and how many arrived."""

import math
from collections.abc import Sequence

from detectors.analysis.bottleneck import find_bottleneck
from detectors.analysis.demand import level_of
from detectors.analysis.waiting import abandoned_share
from detectors.baselines.service import DEMAND_PERIODS, Saturation, Service, faded
from detectors.window.engine import EngineHistory
from detectors.window.group import Window
from detectors.window.periods import Period, combined
from detectors.window.pod import PodHistory

# The mean request is taken from at least this many, and from this many periods at the least and at the most.
_REQUESTS_KEPT, _FEWEST_PERIODS, _MOST_PERIODS = 600, 8, 60
_OTHER_PROMPTS = 2.0  # As a factor, beyond chance. The requests have then changed, and the old ones say nothing.
_FEWEST_REQUESTS = 5
_SATURATED_READINGS = 4  # Fewer in a row with a queue may be two bursts.
_SATURATION_KEPT_MS = 7 * 86_400_000
_PODS_SAMPLED = 16
_PLATEAU_READINGS, _PLATEAU_SHARE = 2, 0.4  # Long prompts queue too, at any number running.
MISSED_SCRAPES = 2  # A pod that has missed no more is taken to be serving still.
_MISSED_PERIODS = 3
_WASTED_SHARE = 0.45  # Healthy clients abort fewer.


def learn_service(service: Service, window: Window, stated_cap: int | None) -> None:
    """Call as each period closes. It learns during incidents too: only an overload shows the true limit."""
    newest = window.revisions.newest
    revision = newest.name if newest else service.revision
    if (revision, stated_cap) != (service.revision, service.stated_cap):
        service.revision, service.stated_cap, service.plateau, service.saturation = revision, stated_cap, None, None
    pods = sorted(window.answering_pods(), key=lambda pod: pod.name)
    _learn_demand(service, window, pods)
    _learn_plateau(service, [engine for pod in pods for engine in pod.engines.values()])
    latest = ((pod, last) for pod in pods for last in pod.periods.last(1, window.now_ms))
    serving = [(pod, last) for pod, last in latest if (last.running_seconds or last.requests) and not _is_wasted(last)]
    if serving:
        periods = [period for _, period in serving]
        service.recent = _with(service.recent, periods)
        _learn_saturation(service, window, [pair for pair in serving if _is_saturated(window, pair[0])])


def _is_wasted(period: Period) -> bool:
    """Requests that are given up on in an overload are cut short, and seem to cost little."""
    return period.waiting_seconds >= period.engine_seconds and abandoned_share(period) >= _WASTED_SHARE


def _with(before: Period | None, periods: Sequence[Period]) -> Period:
    latest = combined(periods)
    if before is None or _has_other_prompts(before, latest):
        return faded(None, 0, periods)
    memory = min(max(_REQUESTS_KEPT / max(latest.requests, 1), _FEWEST_PERIODS), _MOST_PERIODS)
    return faded(before, 1 - 1 / memory, periods)


def _has_other_prompts(before: Period, latest: Period) -> bool:
    if min(before.requests, latest.requests) < _FEWEST_REQUESTS:
        return False
    old, new = (math.log1p(each.work["prompt_tokens"] / each.requests) for each in (before, latest))
    return abs(new - old) > math.log(_OTHER_PROMPTS) + 2 / math.sqrt(min(before.requests, latest.requests))


def _is_saturated(window: Window, pod: PodHistory) -> bool:
    for engine in pod.engines.values():
        series = engine.series
        depths = series.waiting[series.start_of_last(window.period_ms + 1, _SATURATED_READINGS) :]
        if len(depths) < _SATURATED_READINGS or not all(depths):
            return False
    return True


def _learn_saturation(service: Service, window: Window, full: Sequence[tuple[PodHistory, Period]]) -> None:
    before = service.saturation
    if before and window.now_ms - before.at_ms > _SATURATION_KEPT_MS:
        before = service.saturation = None
    named = [
        (cause, period)
        for pod, period in full[:: len(full) // _PODS_SAMPLED + 1]
        if (cause := find_bottleneck(pod.engines[min(pod.engines)], service.stated_cap).cause) != "deferred"
    ]
    if not named:
        return
    periods, causes = [period for _, period in named], sorted(cause for cause, _ in named)
    if before and _has_other_prompts(before.served, combined(periods)):
        before = None
    served = _with(before.served if before else None, periods)
    count = before.periods + 1 if before else 1
    service.saturation = Saturation(served, count, window.now_ms, max(causes, key=causes.count))


def _learn_plateau(service: Service, engines: Sequence[EngineHistory]) -> None:
    peak = max((engine.peak_running for engine in engines), default=0.0)
    at_peak = sum(engine.queued_at_peak for engine in engines if engine.peak_running == peak)
    below = sum(engine.queued_below_peak for engine in engines if engine.peak_running == peak)
    if at_peak >= max(_PLATEAU_READINGS, _PLATEAU_SHARE * (at_peak + below)):
        service.plateau = peak
    elif service.plateau and (peak > service.plateau or (peak == service.plateau and below)):
        service.plateau = None


def _learn_demand(service: Service, window: Window, pods: Sequence[PodHistory]) -> None:
    if window.now_ms - service.demand_at_ms > _MISSED_PERIODS * window.period_ms:
        service.demand = []
    rates = [
        _arrivals(pod, last) / last.seconds
        for pod in pods
        for last in pod.periods.kept[-1:]
        if pod.periods.closed_at_ms == window.now_ms and last.counts_requests and not _is_hung(pod)
    ]
    if rates:
        present, counted = window.present_pods(), max(0.0, math.fsum(rates))
        unread = [pod for pod in present if pod.engines and pod.periods.closed_at_ms != window.now_ms]
        missed = sum(pod.failed_scrapes <= MISSED_SCRAPES for pod in unread)
        lost = sum(pod.failed_scrapes > MISSED_SCRAPES and not pod.terminating for pod in unread)
        lost += sum(map(_is_hung, pods))
        demand = counted * (1 + missed / len(rates))
        # A lost pod's share may have moved to the others, so it makes up no more than the demand has fallen by.
        demand = max(demand, min(service.whole_demand, counted * (1 + (missed + lost) / len(rates))))
        service.demand, service.demand_at_ms = [*service.demand[1 - DEMAND_PERIODS :], demand], window.now_ms
        if not lost:
            service.whole_demand = level_of(service.demand)
        is_overloaded = min(window.typical.waiting) > 0
        service.periods_since_overload = (
            0 if is_overloaded else min(service.periods_since_overload + 1, len(service.demand))
        )


def _is_hung(pod: PodHistory) -> bool:
    """A hung engine's gauges freeze, so the requests that are sent to it do not show."""
    is_awake = any(engine.awake for engine in pod.engines.values())
    return is_awake and any(
        not last.requests and (not last.is_calm or any(engine.flat_readings for engine in pod.engines.values()))
        for last in pod.periods.kept[-1:]
    )


def _arrivals(pod: PodHistory, period: Period) -> float:
    """A full engine starts fewer than arrive, and the rest queue or are turned away."""
    server = pod.server
    start = server.start_of_last(round(period.seconds * 1000) + 1)
    return period.requests + server.waiting[-1] - server.waiting[start] + period.work["rejected"]
