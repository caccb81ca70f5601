"""Counts of failed requests, and the pods that look idle because they fail their requests or end them at once."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from detectors.diagnosis.facts import Facts, once_a_round
from detectors.scales import MINUTE_MS
from detectors.stats.departure import of_peers
from detectors.stats.noise import FEW_EVENTS
from detectors.window.periods import Period
from detectors.window.pod import PodHistory
from detectors.window.router import RouterPeriod
from detectors.window.series import Series

_FAILING_SHARE = 0.2  # If a smaller share fails, a pod's load still reflects its traffic.
_PASSED_ON = "ModelServerError"


class Counts(NamedTuple):
    requests: float
    # The keys are error codes for a router, and otherwise pod names.
    errors: dict[str, float]

    @property
    def failed(self) -> float:
        return math.fsum(self.errors.values())

    @property
    def share(self) -> float:
        return self.failed / self.requests if self.requests else 0.0


def has_errors(period: Period) -> bool:
    return bool(period["http_server_errors"] or period["http_client_errors"] or period["failed"])


def answered(period: Period) -> float:
    return period["http_requests"] + period["http_client_errors"] + period["http_server_errors"]


def server_errors(period: Period) -> tuple[float, float]:
    return answered(period), period["http_server_errors"]


def rejections(period: Period) -> tuple[float, float]:
    return answered(period), period["http_client_errors"]


def engine_errors(period: Period) -> tuple[float, float] | None:
    return (period["finished"], period["failed"]) if "failed" in period else None


def by_period(pods: Sequence[PodHistory], read: Callable[[Period], tuple[float, float] | None]) -> list[Counts]:
    """Returns the pods' counts in each period, oldest first. `read` gives a period's requests and failures."""
    by_age: dict[int, list[Counts]] = defaultdict(list)
    for pod in pods:
        for age, period in enumerate(reversed(pod.periods.kept)):
            if counts := read(period):
                by_age[age].append(Counts(counts[0], {pod.name: counts[1]} if counts[1] else {}))
    return [added(by_age[age]) for age in sorted(by_age, reverse=True)]


def at_router(routed: Sequence[RouterPeriod], pods: Sequence[PodHistory]) -> list[Counts]:
    """Returns the router's counts in each period, without the pods' 4xx, which the router counts as errors."""
    counted = [each for each in routed if each.requests is not None]
    is_passed_on = any(_PASSED_ON in each.errors for each in counted)
    refused = [counts.failed for counts in by_period(pods, rejections)] if is_passed_on else []
    found = []
    for age, period in enumerate(reversed(counted), 1):
        errors = dict(period.errors)
        if age <= len(refused) and _PASSED_ON in errors:
            errors[_PASSED_ON] -= refused[-age]
        found.append(Counts(period.requests or 0.0, {code: count for code, count in errors.items() if count > 0}))
    return found[::-1]


def added(several: Sequence[Counts]) -> Counts:
    errors: dict[str, float] = defaultdict(float)
    for counts in several:
        for name, count in counts.errors.items():
            errors[name] += count
    return Counts(max(sum(counts.requests for counts in several), sum(errors.values())), errors)


def is_failing(pod: PodHistory) -> bool:
    return _failing_share(pod.server) >= _FAILING_SHARE


@once_a_round
def failing_unlike_peers(facts: Facts) -> set[PodHistory]:
    shares = {pod: max(_failing_share(pod.server), _empty_share(pod.series)) for pod in facts.window.answering}
    usual = of_peers(shares.values()) if shares else 0.0
    return {pod for pod, share in shares.items() if share >= usual + _FAILING_SHARE}


def _failing_share(server: Series) -> float:
    if not (server and (server.at("http_client_errors", -1) or server.at("http_server_errors", -1))):
        return 0.0
    start = server.start_of_last(MINUTE_MS, at_least=2)
    errors = _risen(server, "http_client_errors", start) + _risen(server, "http_server_errors", start)
    return errors / (errors + _risen(server, "http_requests", start)) if errors >= FEW_EVENTS else 0.0


def _empty_share(series: Series) -> float:
    if not series or series.at("empty_answers", 0) == series.at("empty_answers", -1):
        return 0.0
    start = series.start_of_last(MINUTE_MS, at_least=2)
    count = series.increase("empty_answers", start) or 0
    return count / max(count, series.increase("finished", start) or 0) if count >= FEW_EVENTS else 0.0


def _risen(server: Series, name: str, start: int) -> float:
    """Returns the increase in a status's counter, which has no series before its first request."""
    return max(0.0, (server.at(name, -1) or 0) - (server.at(name, start) or 0))
