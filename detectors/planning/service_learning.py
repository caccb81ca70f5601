"""Learns from each period what a group's requests cost, where its engines were full, and how many arrived."""

import math
from collections.abc import Sequence
from dataclasses import replace

from detectors.diagnosis.bottleneck import is_held_at
from detectors.diagnosis.engine_state import STOPPED, EngineState, state_of
from detectors.diagnosis.facts import Facts
from detectors.diagnosis.queue import queue_of
from detectors.diagnosis.workload import OTHER_SHAPE, dispersion, is_mostly_abandoned
from detectors.planning.demand import level_of
from detectors.scales import HARMLESS_LOST_SCRAPES
from detectors.stats.models import HOUR_MEMORY
from detectors.stats.noise import FEW_EVENTS, LIKELY, relative_error
from detectors.stats.service import Saturation, Service
from detectors.stats.step_time import PODS_FITTED
from detectors.stats.trends import MIN_READINGS
from detectors.window.engine import ABOUT_FULL, EngineHistory
from detectors.window.group import Window
from detectors.window.periods import JUDGED_PERIODS, Period, combined
from detectors.window.pod import PodHistory

# The mean request is taken from at least this many, and from this many periods at the least and at the most.
_REQUESTS_KEPT, _FEWEST_PERIODS, _MOST_PERIODS = 600, 8, 60
_SATURATION_KEPT_MS = 7 * 86_400_000


def learn_service(facts: Facts, stated_cap: int | None) -> None:
    """Learns what the engines can serve.

    Call this as each period closes, during incidents too, since only an overload shows the limit.
    """
    window, service = facts.window, facts.baselines.service
    newest = window.revisions.newest
    revision = newest.name if newest else service.revision
    if (revision, stated_cap) != (service.revision, service.stated_cap):
        service.revision, service.stated_cap, service.plateau, service.saturation = revision, stated_cap, None, None
    _learn_demand(service, window, window.answering)
    _learn_plateau(service, [engine for pod in window.answering for engine in pod.engines.values()])
    latest = ((pod, last) for pod in window.answering for last in pod.periods.last(1, window.now_ms))
    if serving := [(pod, last) for pod, last in latest if (last["running"] or last.requests) and not _is_wasted(last)]:
        service.recent = _with(service.recent, [period for _, period in serving])
        _learn_saturation(
            facts, [(pod, last) for pod, last in serving if last.fewest_waiting and _is_saturated(facts, pod)]
        )


def _is_wasted(period: Period) -> bool:
    """Whether the work says nothing of what a request costs.

    Requests that are given up on in an overload are cut short, and seem to cost little.
    """
    return period["waiting"] >= period.engine_seconds and is_mostly_abandoned(period)


def _with(before: Period | None, periods: Sequence[Period]) -> Period:
    """Adds the periods to what has been seen before, which fades."""
    latest = combined(periods)
    if before is None or _has_other_prompts(before, latest):
        return latest
    memory = min(max(_REQUESTS_KEPT / max(latest.requests, 1), _FEWEST_PERIODS), _MOST_PERIODS)
    return replace(combined([before, latest], [1 - 1 / memory, 1]), given=latest.given)


def _has_other_prompts(before: Period, latest: Period) -> bool:
    if min(before.requests, latest.requests) < FEW_EVENTS:
        return False
    old, new = (math.log1p(each["prompt_tokens"] / each.requests) for each in (before, latest))
    return abs(new - old) > OTHER_SHAPE + LIKELY * relative_error(min(before.requests, latest.requests))


def _is_saturated(facts: Facts, pod: PodHistory) -> bool:
    """Whether the pod's queue has lasted. A queue in only a few readings in a row may be two bursts.

    So may a shallow queue of calls with several inputs, which empties between the readings.
    """
    for engine in pod.engines.values():
        series = engine.series
        depths = series.waiting[series.start_of_last(facts.window.period_ms + 1, MIN_READINGS + 1) :]
        if len(depths) < MIN_READINGS + 1 or min(depths) <= dispersion(facts, pod) - 1:
            return False
    return True


def _learn_saturation(facts: Facts, full: Sequence[tuple[PodHistory, Period]]) -> None:
    window, service = facts.window, facts.baselines.service
    before = service.saturation
    if before and window.now_ms - before.at_ms > _SATURATION_KEPT_MS:
        before = service.saturation = None
    named = [
        (cause, period)
        for pod, period in full[:: len(full) // PODS_FITTED + 1]
        if (cause := queue_of(facts, pod, min(pod.engines)).admission.bottleneck) != "deferred"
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
    """Learns the cap from the readings in which requests waited although the engine worked and its cache had room."""
    peak = max([engine.peak_running for engine in engines], default=0.0)
    queued = [
        (running, waiting)
        for engine in engines
        if engine.peak_running == peak and not engine.flat_readings and any((series := engine.series).waiting)
        for running, waiting, usage in zip(series.running, series.waiting, series["kv_usage"], strict=True)
        if waiting and (usage or 0) < ABOUT_FULL
    ]
    # One request may wait by chance.
    is_reached = sum(waiting for running, waiting in queued if running == peak) > 1
    if is_reached and is_held_at(peak, [running for running, _ in queued]):
        service.plateau = peak
    elif service.plateau and (peak > service.plateau or (peak == service.plateau and len(queued) > MIN_READINGS)):
        service.plateau = None


def _learn_demand(service: Service, window: Window, pods: Sequence[PodHistory]) -> None:
    if window.now_ms - service.demand_at_ms > JUDGED_PERIODS * window.period_ms:
        service.demand = []
    rates = [
        _arrivals(pod, last) / last.seconds
        for pod in pods
        for last in pod.periods.kept[-1:]
        if pod.periods.closed_at_ms == window.now_ms and last.counts_requests and not _is_hung(pod)
    ]
    if rates:
        present, counted = window.present, max(0.0, math.fsum(rates))
        unread = [pod for pod in present if pod.engines and pod.periods.closed_at_ms != window.now_ms]
        missed = sum(pod.failed_scrapes <= HARMLESS_LOST_SCRAPES for pod in unread)
        lost = sum(pod.failed_scrapes > HARMLESS_LOST_SCRAPES and not pod.terminating for pod in unread)
        lost += sum(map(_is_hung, pods))
        demand = counted * (1 + missed / len(rates))
        # A lost pod's share may have moved to the others, so it makes up no more than the demand has fallen by.
        demand = max(demand, min(service.whole_demand, counted * (1 + (missed + lost) / len(rates))))
        service.demand, service.demand_at_ms = [*service.demand[1 - HOUR_MEMORY :], demand], window.now_ms
        if not lost:
            service.whole_demand = level_of(service.demand)
        is_overloaded = min(window.totals.waiting) > 0
        service.periods_since_overload = (
            0 if is_overloaded else min(service.periods_since_overload + 1, len(service.demand))
        )


def _is_hung(pod: PodHistory) -> bool:
    """Whether the pod may be hung. A hung engine's gauges freeze, so the requests that are sent to it do not show."""
    if not pod.periods.kept or (last := pod.periods.kept[-1]).requests:
        return False
    states = set(map(state_of, pod.engines.values()))
    return states != {EngineState.ASLEEP} and (not last.is_calm or not states.isdisjoint(STOPPED))


def _arrivals(pod: PodHistory, period: Period) -> float:
    """Counts the requests that arrived.

    A full engine starts fewer than arrive, and the rest queue or are turned away.
    """
    server = pod.server
    start = server.start_of_last(round(period.seconds * 1000) + 1)
    return period.requests + server.waiting[-1] - server.waiting[start] + period["rejected"]
