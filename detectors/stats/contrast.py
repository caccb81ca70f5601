"""Whether one set of pods reads higher than another, by more than noise and more than equal pods differ."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import median, median_low
from typing import NamedTuple

from detectors.stats.noise import LIKELY
from detectors.window.periods import SHORT_PERIODS

# A rollout is judged anew every period, and neighbouring periods are alike, so the usual two would cry wolf.
STANDARD_ERRORS = 4.0
_MEDIAN_VARIANCE = math.pi / 2  # The variance of a median, as a multiple of the variance of a mean.


class Reading(NamedTuple):
    """One pod's figure in one period. Its weight is the number of things counted."""

    pod: str
    at_ms: int
    value: float
    weight: float


class Contrast(NamedTuple):
    own: float
    other: float
    # How far the difference may be off.
    error_bound: float
    # The least that it was in the latest periods.
    latest: float

    @property
    def difference(self) -> float:
        return self.own - self.other


def contrast(own: Sequence[Reading], other: Sequence[Reading], unit_variance: float = 0.0) -> Contrast:
    """Compares the median pods. Of two own pods the lower counts, so that one bad pod speaks for no revision.

    `unit_variance` is what chance alone gives a reading of weight 1. A few readings can be alike by luck.
    """
    own_means, other_means = _means(own), _means(other)
    level = median(other_means.values())
    own_scatter, other_scatter = _scatter(own, own_means), _scatter(other, other_means)
    variance = _variance(own, own_means, max(own_scatter, unit_variance))
    variance += _variance(other, other_means, max(other_scatter, unit_variance))
    spread = median(abs(mean - level) for mean in other_means.values()) if len(other_means) > 2 else 0
    error_bound = math.hypot(STANDARD_ERRORS * math.sqrt(variance), LIKELY * spread)
    times_ms = sorted({reading.at_ms for reading in own})[-SHORT_PERIODS:]
    latest = min(median(each.value for each in own if each.at_ms == at_ms) for at_ms in times_ms)
    return Contrast(median_low(own_means.values()), level, error_bound, latest - level)


def weighted_mean(readings: Sequence[Reading]) -> float:
    return sum(each.value * each.weight for each in readings) / sum(each.weight for each in readings)


def _means(readings: Sequence[Reading]) -> dict[str, float]:
    by_pod = defaultdict(list)
    for reading in readings:
        by_pod[reading.pod].append(reading)
    return {pod: weighted_mean(of_pod) for pod, of_pod in by_pod.items()}


def _scatter(readings: Sequence[Reading], means: dict[str, float]) -> float:
    """Returns the variance of a reading of weight 1 around its own pod's mean."""
    squares = sum(each.weight * (each.value - means[each.pod]) ** 2 for each in readings)
    return squares / max(1, len(readings) - len(means))


def _variance(readings: Sequence[Reading], means: dict[str, float], scatter: float) -> float:
    return scatter / sum(each.weight for each in readings) * (_MEDIAN_VARIANCE if len(means) > 1 else 1)
