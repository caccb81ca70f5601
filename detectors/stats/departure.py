"""The departure test: is a value beyond its reference by more than a margin and more than noise, and does that last?"""

from collections.abc import Callable, Iterable, Sequence
from statistics import median_low
from typing import NamedTuple, Protocol, TypeVar

from detectors.stats.noise import RARE
from detectors.verdicts import SHARE_TO_STAY

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

# Each period, and the median pod, must show this share of the margin, so that no burst or single pod decides.
_SHARE_OF_EACH = 0.6


class Reference(NamedTuple):
    """What a value is compared with: a baseline, or the pod's peers."""

    value: float
    # How far the signal usually strays from it.
    spread: float = 0.0

    def rise(self, value: float, margin: float, spreads: float = RARE) -> float:
        """Returns how far above the reference the value lies. At 1 it is both far off and rare."""
        return (value - self.value) / max(margin, spreads * self.spread)

    def fall(self, value: float, margin: float, spreads: float = RARE) -> float:
        return (self.value - value) / max(margin, spreads * self.spread)


class Parts(Protocol[T_co]):
    """A stretch of time as a whole, period by period and, if it is of several pods, pod by pod."""

    @property
    def whole(self) -> T_co: ...
    @property
    def periods(self) -> Sequence[T_co]: ...
    @property
    def pods(self) -> Sequence[T_co]: ...


def departure(span: Parts[T], score: Callable[[T], float | None], sensitivity: float = 1.0) -> float:
    """Returns how far past its threshold a span is. `score` says that of one part, or None if the part cannot tell."""
    excess = sensitivity * (score(span.whole) or 0.0)
    if excess < SHARE_TO_STAY:
        return excess
    scores = [each for period in span.periods if (each := score(period)) is not None]
    if of_pods := [each for pod in span.pods if (each := score(pod)) is not None]:
        scores.append(median_low(of_pods))
    return min([excess, *(sensitivity * each / _SHARE_OF_EACH for each in scores)])


def furthest(departures: Iterable[tuple[float, T]]) -> tuple[float, T]:
    """Returns the first departure that is past its threshold, or else the nearest to that."""
    return max(departures, key=lambda pair: min(pair[0], 1))


def of_peers(values: Iterable[float], is_high_good: bool = False, may_most_be_bad: bool = False) -> float:
    """Returns the median pod's value. Of two pods that is the better one, so that a pod is never its own reference.

    A bad rollout can reach most of the pods. Where that is what a rule looks for, only the better half counts.
    """
    best_first = sorted(values, reverse=is_high_good)
    count = max(1, len(best_first) // 2) if may_most_be_bad else len(best_first)
    return best_first[(count - 1) // 2]
