"""Arithmetic on histograms, and the packed form in which periods keep them."""

import math
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from detectors.signals import Histogram
from detectors.window.series import Floats

# Each histogram's name and bounds.
Shapes = tuple[tuple[str, tuple[float, ...]], ...]


@lru_cache(maxsize=256)
def _shared(shapes: Shapes) -> Shapes:
    """Interns the bucket bounds, which most servers have in common."""
    return shapes


@dataclass(slots=True)
class Snapshot:
    """A pod's cumulative histograms at one time."""

    shapes: Shapes
    # Each histogram in turn has its sum, its count and its buckets.
    numbers: Floats

    def __post_init__(self) -> None:
        self.shapes = _shared(self.shapes)

    @classmethod
    def of(cls, histograms: Iterable[tuple[str, Histogram | None]]) -> "Snapshot":
        shapes, numbers = [], list[float]()
        for name, each in histograms:
            if each:
                shapes.append((name, tuple(each.bounds)))
                numbers += each.sum, each.count, *each.buckets
        return cls(tuple(shapes), array("d", numbers))

    def get(self, wanted: str) -> Histogram | None:
        start = 0
        for name, bounds in self.shapes:
            end = start + 2 + len(bounds)
            if name == wanted:
                total, count, *buckets = self.numbers[start:end]
                return Histogram(total, count, list(bounds), buckets)
            start = end
        return None


def summed(histograms: Iterable[Histogram | None]) -> Histogram | None:
    """Returns None unless all the histograms are there, with the same buckets."""
    first, *rest = histograms
    if first is None or not first.bounds or len(first.bounds) != len(first.buckets):
        return None
    for other in rest:
        if other is None or other.bounds != first.bounds or len(other.buckets) != len(first.buckets):
            return None
        buckets = [a + b for a, b in zip(first.buckets, other.buckets, strict=True)]
        first = Histogram(first.sum + other.sum, first.count + other.count, first.bounds, buckets)
    return first


def observed_between(before: Histogram | None, after: Histogram | None) -> Histogram | None:
    if before is None or after is None or before.bounds != after.bounds:
        return None
    buckets = [b - a if b > a else 0.0 for a, b in zip(before.buckets, after.buckets, strict=True)]
    return Histogram(max(0.0, after.sum - before.sum), max(0.0, after.count - before.count), after.bounds, buckets)


def quantile(share: float, histogram: Histogram | None) -> float | None:
    """Works as Prometheus's histogram_quantile does: linear within a bucket, and never above the highest bound."""
    if histogram is None or not histogram.count:
        return None
    rank, lower, below = share * histogram.count, 0.0, 0.0
    for bound, count in zip(histogram.bounds, histogram.buckets, strict=True):
        if count >= rank and not math.isclose(count, below):
            return lower + (bound - lower) * (rank - below) / (count - below)
        lower, below = bound, max(below, count)
    return lower
