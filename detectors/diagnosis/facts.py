"""A fact is a function of a group's window and baselines. It is worked out when first asked for, and then kept."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from detectors.stats.baselines import Baselines
from detectors.window.group import Window
from detectors.window.periods import JUDGED_PERIODS, KEPT_PERIODS, Period, combined
from detectors.window.pod import PodHistory

P = ParamSpec("P")
T = TypeVar("T")


class Facts:
    """A group as the rules, the status and the actions see it."""

    __slots__ = ("_answering", "baselines", "of_period", "of_round", "window")

    def __init__(self, window: Window, baselines: Baselines) -> None:
        self.window, self.baselines = window, baselines
        self.forget()

    def forget(self) -> None:
        """Drops the cached facts. Call this after any change to the window other than taking a round."""
        self.of_round: dict[object, Any] = {}
        self.of_period: dict[object, Any] = {}
        self._answering = self.window.answering

    def begin_round(self) -> None:
        window = self.window
        is_same = not window.closes_period and window.answering == self._answering
        if is_same and window.now_ms not in [pod.disturbed_at_ms for pod in window.answering]:
            self.of_round = {}
        else:
            self.forget()


def _kept(work_out: Callable[..., T], is_of_period: bool) -> Callable[..., T]:
    @wraps(work_out)
    def fact(facts: Facts, *arguments: object) -> T:
        known, key = facts.of_period if is_of_period else facts.of_round, (fact, arguments) if arguments else fact
        if key not in known:
            known[key] = work_out(facts, *arguments)
        return known[key]  # type: ignore[no-any-return]

    return fact


def once_a_round(work_out: Callable[Concatenate[Facts, P], T]) -> Callable[Concatenate[Facts, P], T]:
    return _kept(work_out, is_of_period=False)


def once_a_period(work_out: Callable[Concatenate[Facts, P], T]) -> Callable[Concatenate[Facts, P], T]:
    """Keeps a fact that follows from the closed periods of the answering pods, and from the baselines."""
    return _kept(work_out, is_of_period=True)


class Span:
    """Some consecutive periods of one pod."""

    __slots__ = ("periods", "whole")
    pods: Sequence[Period] = ()

    def __init__(self, periods: Sequence[Period]) -> None:
        self.periods, self.whole = periods, combined(periods)


class GroupSpan:
    """The same periods of several pods."""

    __slots__ = ("by_pod", "pods", "whole")

    def __init__(self, by_pod: Mapping[PodHistory, Span]) -> None:
        self.by_pod, self.pods = by_pod, [span.whole for span in by_pod.values()]
        self.whole = combined(self.pods) if len(by_pod) > 1 else self.pods[0]

    @property
    def periods(self) -> list[Period]:
        spans = self.by_pod.values()
        return [combined(same_time) for same_time in zip(*(span.periods for span in spans), strict=True)]


@once_a_period
def recent_spans(facts: Facts) -> dict[PodHistory, Span]:
    """Returns the last three periods of each answering pod, or as many as it has."""
    return {pod: Span(pod.periods.kept[-JUDGED_PERIODS:]) for pod in facts.window.answering if pod.periods.kept}


@once_a_period
def judged_spans(facts: Facts) -> dict[PodHistory, Span]:
    """Returns the recent spans that are whole and calm, and that end with the group's last period."""
    closed_at_ms = facts.window.period_closed_at_ms
    return {
        pod: span
        for pod, span in recent_spans(facts).items()
        if span.whole.is_calm and len(span.periods) == JUDGED_PERIODS and pod.periods.closed_at_ms == closed_at_ms
    }


@once_a_period
def recent_total(facts: Facts) -> Period | None:
    """Returns the sum of the recent spans of all pods."""
    return GroupSpan(spans).whole if (spans := recent_spans(facts)) else None


@once_a_period
def kept_total(facts: Facts) -> Period | None:
    """Returns the sum of all kept periods of all pods."""
    periods = [period for pod in facts.window.answering for period in pod.periods.kept]
    return combined(periods) if periods else None


def group_span(facts: Facts, left_out: Collection[PodHistory] = ()) -> GroupSpan | None:
    """Returns the judged spans of the group's pods as one."""
    return _group_span(facts, frozenset(left_out))


@once_a_period
def _group_span(facts: Facts, left_out: frozenset[PodHistory]) -> GroupSpan | None:
    spans = {pod: span for pod, span in judged_spans(facts).items() if pod not in left_out}
    return GroupSpan(spans) if spans else None


def slow_group_span(facts: Facts, left_out: Collection[PodHistory]) -> GroupSpan | None:
    """Returns all the periods that are kept as a span of two long periods, for traffic that is thin or bursty."""
    spans = {
        pod: Span([combined(periods[:JUDGED_PERIODS]), combined(periods[JUDGED_PERIODS:])])
        for pod in judged_spans(facts)
        if pod not in left_out and (periods := pod.periods.last(KEPT_PERIODS, facts.window.period_closed_at_ms or 0))
    }
    return GroupSpan(spans) if spans else None


def longer_span(facts: Facts, pod: PodHistory, count: int) -> Span | None:
    """Returns that many calm periods up to now, if the pod has them."""
    return Span(periods) if (periods := pod.periods.last(count, facts.window.now_ms)) else None
