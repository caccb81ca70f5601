"""Adds each round and each period to its hour's totals."""

from collections.abc import Callable

from detectors.diagnosis.engine_state import has_stopped, pods_without_progress
from detectors.diagnosis.facts import Facts
from detectors.diagnosis.queue import Queue, longest_queue
from detectors.diagnosis.stalls import extra_clients
from detectors.samples import INFRASTRUCTURE
from detectors.scales import HOUR_MS, MINUTE_MS
from detectors.verdicts import Bottleneck
from detectors.window.group import Window
from detectors.window.hours import Harm, Hour
from detectors.window.periods import PLACES, Period

_TOKENS = ("prompt_tokens", "generation_tokens")
_LATENCIES = [f"{name}_seconds_{part}" for name in ("first_token", "token_gap") for part in ("sum", "count")]
_SUMMED = [(name, PLACES[name]) for name in (*_TOKENS, *_LATENCIES)]


def count_round(facts: Facts, bottleneck_of: Callable[[Queue, int], Bottleneck], finished: list[Hour]) -> None:
    """Adds a round to its hour, and the hours that are over to `finished`. Call this after the rules."""
    window = facts.window
    if window.group.role == INFRASTRUCTURE:
        return
    if waiting := [pod for pod in window.answering if pod.server.waiting[-1]]:
        queue, queued_ms = longest_queue(facts, waiting), window.hours.at(window.group, window.wall_ms).queued_ms
        bottleneck = bottleneck_of(queue, window.now_ms) if queue else "unknown"
        queued_ms[bottleneck] = queued_ms.get(bottleneck, 0) + window.interval_ms
    if window.closes_period:
        # A period that spans the turn of the hour belongs to the hour that has most of it.
        middle_ms = window.wall_ms - window.period_ms // 2
        hour = window.hours.at(window.group, middle_ms)
        finished += window.hours.finish_others(hour, *(each for each in window.hours.open if _is_now(each, window)))
        _count_period(facts, hour, middle_ms)


def _is_now(hour: Hour, window: Window) -> bool:
    return hour.first_ms // HOUR_MS == window.wall_ms // HOUR_MS


def _count_period(facts: Facts, hour: Hour, middle_ms: int) -> None:
    window, totals, failed = facts.window, hour.totals, 0.0
    periods = {
        pod.name: pod.periods.kept[-1]
        for pod in window.answering
        if pod.periods.closed_at_ms == window.now_ms and pod.periods.kept
    }
    if window.answering and not periods:  # The counters have only just been read for the first time.
        return
    hour.watched_ms += window.period_ms
    hour.pod_ms += len(window.answering) * window.period_ms
    hour.replicas_needed = max(hour.replicas_needed or 0, facts.baselines.service.sizing.estimate or 0) or None
    for period in periods.values():
        row, given = period.row, period.given
        for name, place in _SUMMED:
            if given >> place & 1:
                totals[name] = totals.get(name, 0.0) + row[place]
        if period.counts_requests:
            totals["requests"] = totals.get("requests", 0.0) + period.requests
        failed += max(period["http_server_errors"], period["failed"])
    _count_idleness(window, hour, periods)
    _count_harm(hour, middle_ms, failed, _count_objectives(window, hour), _held_requests(facts))


def _count_idleness(window: Window, hour: Hour, periods: dict[str, Period]) -> None:
    idle_ms = window.hours.idle_ms
    for name, period in periods.items():
        if (before_ms := idle_ms.get(name, 0)) is None:
            continue
        length_ms = round(period.seconds * 1000)
        has_worked = period.requests or any(period[each] for each in _TOKENS)
        # Work that is seen at the turn of the hour may belong to the other hour, so it proves nothing.
        if has_worked and hour.start_ms + length_ms <= window.wall_ms < hour.start_ms + HOUR_MS:
            idle_ms[name] = None
            hour.idle_pod_ms -= before_ms
        elif before_ms or not has_worked:
            idle_ms[name] = before_ms + length_ms
            hour.idle_pod_ms += length_ms


def _count_objectives(window: Window, hour: Hour) -> float:
    """Returns the most requests that missed one latency objective in this period."""
    late = 0.0
    for name, budget in window.budgets.items():
        if budget.tallies and (tally := budget.tallies[-1]).at_ms == window.now_ms:
            judged, missed = hour.objectives.get(name, (0.0, 0.0))
            hour.objectives[name] = judged + tally.total, missed + tally.missed
            if tally.total and budget.objective.signal != "errors":
                late = max(late, tally.requests * tally.missed / tally.total)
    return late


def _held_requests(facts: Facts) -> float:
    """Counts the requests that stopped engines hold.

    A stopped engine's gauges are frozen, and the clients that have come since show only as open files.
    """
    held = 0.0
    for pod in pods_without_progress(facts):
        if stopped := [engine for engine in pod.engines.values() if engine.series and has_stopped(engine)]:
            held += sum(engine.in_flight for engine in stopped) + max(0.0, extra_clients(pod) or 0.0)
    return held


def _count_harm(hour: Hour, time_ms: int, failed: float, late: float, held: float) -> None:
    if not (failed or late or held):
        return
    minute_ms = time_ms - time_ms % MINUTE_MS
    before = hour.harm.pop() if hour.harm and hour.harm[-1].at_ms >= minute_ms else Harm(minute_ms, 0, 0, 0)
    hour.harm.append(Harm(before.at_ms, before.failed + failed, before.late + late, max(before.held, held)))
