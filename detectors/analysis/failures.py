"""Counts of failed requests by period, and whether they are too many beyond chance."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from detectors.window.periods import KEPT_PERIODS, Period
from detectors.window.pod import PodHistory
from detectors.window.router import RouterPeriod

SHORT_SPAN = 2  # In periods. A high share is certain within a minute, and one near the limit only over more requests.
SHARE_TO_STAY = 0.6  # Of each limit, so that a share near it does not flap.

_PASSED_ON = "ModelServerError"


class Counts(NamedTuple):
    requests: float
    # By error code from a router, and otherwise by pod.
    errors: dict[str, float]

    @property
    def failed(self) -> float:
        return math.fsum(self.errors.values())

    @property
    def share(self) -> float:
        return self.failed / self.requests if self.requests else 0.0


def has_errors(period: Period) -> bool:
    work = period.work
    return bool(work["http_server_errors"] or work["http_client_errors"] or work["failed"])


def answered(period: Period) -> float:
    return period.work["http_requests"] + period.work["http_client_errors"] + period.work["http_server_errors"]


def server_errors(period: Period) -> tuple[float, float]:
    return answered(period), period.work["http_server_errors"]


def rejections(period: Period) -> tuple[float, float]:
    return answered(period), period.work["http_client_errors"]


def engine_errors(period: Period) -> tuple[float, float] | None:
    return (period.work["finished"], period.work["failed"]) if "failed" in period.work else None


def by_period(pods: Sequence[PodHistory], read: Callable[[Period], tuple[float, float] | None]) -> list[Counts]:
    by_age: dict[int, list[Counts]] = defaultdict(list)
    for pod in pods:
        for age, period in enumerate(reversed(pod.periods.kept)):
            if counts := read(period):
                by_age[age].append(Counts(counts[0], {pod.name: counts[1]} if counts[1] else {}))
    return [added(by_age[age]) for age in sorted(by_age, reverse=True)]


def at_router(routed: Sequence[RouterPeriod], pods: Sequence[PodHistory]) -> list[Counts]:
    """The endpoint picker counts a pod's 4xx among its errors. Those are left to the pods' own statuses."""
    counted = [each for each in routed if each.requests is not None]
    refused = [counts.failed for counts in by_period(pods, rejections)] if counted else []
    found = []
    for age, period in enumerate(reversed(counted), 1):
        errors = dict(period.errors)
        if age <= len(refused) and _PASSED_ON in errors:
            errors[_PASSED_ON] -= refused[-age]
        found.append(Counts(period.requests or 0.0, {code: count for code, count in errors.items() if count > 0}))
    return found[::-1]


def added(several: list[Counts]) -> Counts:
    errors: dict[str, float] = defaultdict(float)
    for counts in several:
        for name, count in counts.errors.items():
            errors[name] += count
    return Counts(max(sum(counts.requests for counts in several), sum(errors.values())), errors)


class Excess(NamedTuple):
    counts: Counts
    periods: int


def judged(periods: list[Counts], limit: float, deviations: float, min_requests: int, is_open: bool) -> Excess | bool:
    """The span in which too many failed. Or else True if it is fine, and False if that cannot be told."""
    spans = [Excess(added(periods[-count:]), len(periods[-count:])) for count in (SHORT_SPAN, KEPT_PERIODS)]
    spans = [span for span in spans if span.counts.requests >= min_requests]
    if len(periods) < SHORT_SPAN or not spans:
        return len(periods) == KEPT_PERIODS and not added(periods).failed
    limit *= SHARE_TO_STAY if is_open else 1
    is_going_on = all(period.failed > limit / 2 * period.requests for period in periods[-SHORT_SPAN:])
    excess = next((span for span in spans if exceeds(span.counts, limit, 0 if is_open else deviations)), None)
    return excess if excess and (is_going_on or (is_open and excess is spans[0])) else True


def exceeds(counts: Counts, share: float, deviations: float) -> bool:
    expected = share * counts.requests
    return counts.failed > expected + deviations * math.sqrt(expected * (1 - share))
