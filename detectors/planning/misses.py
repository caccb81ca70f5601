"""Counts the requests that have missed an objective, also those that no histogram has seen yet."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from detectors.diagnosis import failures
from detectors.diagnosis.engine_state import stopped_ms
from detectors.diagnosis.facts import Facts
from detectors.diagnosis.failures import failing_unlike_peers
from detectors.dialects import GAUGE_LAG_MS
from detectors.scales import HOUR_MS
from detectors.signals import Histogram
from detectors.window.budgets import Budget, Objective, Tally
from detectors.window.periods import Period
from detectors.window.pod import PodHistory

_ROUNDING = 1e-6
_CLIENTS_FAULTS = ("BadRequest",)


class _Counts(NamedTuple):
    requests: float = 0.0
    total: float = 0.0
    missed: float = 0.0
    unsure: float = 0.0
    overdue: float = 0.0


def tally_period(facts: Facts, objectives: Sequence[Objective]) -> None:
    """Counts a period against each objective. Call this as each period closes."""
    window = facts.window
    window.budgets = {each.name: _kept(window.budgets.get(each.name), each, window.now_ms) for each in objectives}
    for budget in window.budgets.values():
        pods = [pod for pod in window.answering if pod.periods.closed_at_ms == window.now_ms and pod.periods.kept]
        parts = _errors(facts, pods) if budget.objective.signal == "errors" else _latencies(budget, pods)
        if parts:
            budget.tallies.append(Tally(window.now_ms, *map(math.fsum, zip(*parts, strict=True))))


def _kept(budget: Budget | None, objective: Objective, now_ms: int) -> Budget:
    """Returns the budget to continue with. Its counts survive a change of the target alone."""
    if budget is None or replace(budget.objective, target=objective.target) != objective:
        return Budget(objective, now_ms)
    return replace(budget, objective=objective, tallies=[t for t in budget.tallies if now_ms - t.at_ms < HOUR_MS])


def _errors(facts: Facts, pods: Sequence[PodHistory]) -> list[_Counts]:
    """Counts the failed requests. A 4xx is the client's fault, unless one pod gives far more than its peers."""
    refusing, parts = failing_unlike_peers(facts), []
    for pod in pods:
        period = pod.periods.kept[-1]
        if period.counts_requests or "http_requests" in period or failures.has_errors(period):
            refused = period["http_client_errors"] if pod in refusing else 0.0
            total = max(period["http_requests"] + period["http_server_errors"], period["finished"]) + refused
            parts.append(
                _Counts(total, total, min(total, max(period["http_server_errors"], period["failed"]) + refused))
            )
    # The pods know nothing of what never reached them.
    for routed in failures.at_router(facts.window.router.periods[-1:], pods):
        failed = math.fsum([count for code, count in routed.errors.items() if code not in _CLIENTS_FAULTS])
        if not parts or failed > sum(part.missed for part in parts):
            total = max(routed.requests, failed)
            return [_Counts(total, total, failed)]
    return parts


def _latencies(budget: Budget, pods: Sequence[PodHistory]) -> list[_Counts]:
    signal, limit_seconds, parts = budget.objective.signal, budget.objective.under_seconds or 0.0, []
    for pod in pods:
        period = pod.periods.kept[-1]
        waited = (_late_tokens if signal == "token_gap" else _late_requests)(pod, period, budget.objective)
        if observed := pod.periods.observed(f"{signal}_seconds", 1):
            missed, unsure, budget.between_seconds = _beyond(observed, limit_seconds)
            requests = period.requests if signal == "token_gap" else observed.count
            parts += [_Counts(requests, observed.count, missed, unsure), waited]
        # Without the histogram only a pod that serves nobody can be judged, as there are no others to count.
        elif any(waited) and _stopped(pod):
            parts.append(waited)
    return parts


def _beyond(observed: Histogram, limit_seconds: float) -> tuple[float, float, tuple[float, float | None] | None]:
    """Returns how many surely took longer, how many may have, and the bounds between which that cannot be told."""
    bounds, counts = observed.bounds, [0.0, *observed.buckets, observed.count]
    above = bisect_left(bounds, limit_seconds * (1 - _ROUNDING))
    missed, upper = max(0.0, observed.count - counts[above + 1]), bounds[above] if above < len(bounds) else None
    if upper is not None and math.isclose(upper, limit_seconds, rel_tol=_ROUNDING):
        return missed, 0.0, None
    unsure = max(0.0, counts[above + 1] - counts[above])
    proven = min(unsure, _proven_by_sum(observed, above, limit_seconds))
    return missed + proven, unsure - proven, (bounds[above - 1] if above else 0.0, upper)


def _proven_by_sum(observed: Histogram, bucket: int, limit_seconds: float) -> float:
    """Returns the fewest in the limit's bucket that can make up the sum, if all others took as long as possible."""
    if bucket == len(observed.bounds) or observed.count > observed.buckets[-1]:
        return 0.0
    longest = [limit_seconds if index == bucket else bound for index, bound in enumerate(observed.bounds)]
    sizes = (after - before for before, after in pairwise([0.0, *observed.buckets]))
    excess_seconds = observed.sum - sum(seconds * size for seconds, size in zip(longest, sizes, strict=True))
    return max(0.0, excess_seconds / (observed.bounds[bucket] - limit_seconds))


def _stopped(pod: PodHistory, for_seconds: float = 0.0) -> list[tuple[float, float]]:
    """Returns, for each engine that holds requests and yields nothing, for how long and how many it runs."""
    flat = ((stopped_ms(engine) / 1000, engine) for engine in pod.engines.values())
    least_seconds = max(for_seconds, GAUGE_LAG_MS / 1000)
    return [(seconds, each.series.running[-1]) for seconds, each in flat if seconds > least_seconds]


def _late_tokens(pod: PodHistory, period: Period, objective: Objective) -> _Counts:
    """Counts the tokens that stopped engines owe. A request misses one token each time the limit passes."""
    limit_seconds = objective.under_seconds or 1.0
    stopped = _stopped(pod, limit_seconds)
    tokens = sum(running * min(seconds, period.seconds) / limit_seconds for seconds, running in stopped)
    return _Counts(sum(running for _, running in stopped), tokens, tokens)


def _late_requests(pod: PodHistory, period: Period, objective: Objective) -> _Counts:
    """Counts the requests that are already late.

    The queue is served in order, so all of it is too old but for what has come within the limit.
    """
    server, limit_seconds = pod.server, objective.under_seconds or 0.0
    # A client that gives up is closed, and is in no histogram.
    gone = max(0.0, period["http_requests"] - max(period.requests, period["finished"]))
    # From the last reading that is as old as the limit, if the window reaches that far.
    start = max(0, server.start_of_last(round(limit_seconds * 1000)) - 1)
    waiting = list(server.waiting[start:])
    # A hung engine's gauges are frozen, and its new clients show only as open files. So does an idle pool.
    if pod.usual_spare_files is not None and (_stopped(pod) or (gone and not period.requests)):
        stuck = (max(0.0, (spare or 0.0) - pod.usual_spare_files) for spare in pod.spare_files(slice(start, None)))
        waiting = [queued + clients for queued, clients in zip(waiting, stuck, strict=True)]
    overdue = 0.0
    if min(waiting) and (seconds := server.seconds_since(start)):
        arrived_per_second = (period.requests + gone) / period.seconds + max(0.0, waiting[-1] - waiting[0]) / seconds
        overdue = max(0.0, waiting[-1] - arrived_per_second * limit_seconds)
    if objective.signal == "request":
        overdue += sum(running for _, running in _stopped(pod, limit_seconds))
    gone *= overdue >= 1 or bool(_stopped(pod, limit_seconds))  # Healthy clients leave too.
    return _Counts(gone, gone, gone, overdue=overdue)
