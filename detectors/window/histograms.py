"""Arithmetic on histograms, and the form in which periods keep them."""

import math
from array import array
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from struct import pack
from typing import NamedTuple

from detectors.signals import Histogram


class _Place(NamedTuple):
    start: int
    bounds: list[float]


@lru_cache(maxsize=256)
def _places_of(shapes: tuple[tuple[str, tuple[float, ...]], ...]) -> dict[str, _Place]:
    """Shared by all servers that have these bounds."""
    places, start = {}, 0
    for name, bounds in shapes:
        places[name] = _Place(start, list(bounds))
        start += 2 + len(bounds)
    return places


class Histograms(Mapping[str, Histogram]):
    """Packed, since they are most of a period's size and are seldom asked for. Each has a bucket for every bound."""

    __slots__ = ("_numbers", "_places")

    def __init__(self, histograms: Mapping[str, Histogram]) -> None:
        self._places = _places_of(tuple([(name, tuple(each.bounds)) for name, each in histograms.items()]))
        numbers: list[float] = []
        for each in histograms.values():
            numbers += each.sum, each.count, *each.buckets
        self._numbers = array("d", pack(f"{len(numbers)}d", *numbers))

    def __getitem__(self, name: str) -> Histogram:
        start, bounds = self._places[name]
        total, count, *buckets = self._numbers[start : start + 2 + len(bounds)].tolist()
        return Histogram(total, count, bounds, buckets)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def since(self, before: "Histograms") -> "Histograms":
        """What has been observed between the two, as far as their bounds agree."""
        if self._places is not before._places:
            pairs = ((name, observed_between(before.get(name), now)) for name, now in self.items())
            return Histograms({name: between for name, between in pairs if between})
        rises = [b - a if b > a else 0.0 for a, b in zip(before._numbers, self._numbers, strict=True)]
        observed = Histograms.__new__(Histograms)
        observed._places, observed._numbers = self._places, array("d", pack(f"{len(rises)}d", *rises))
        return observed


NO_HISTOGRAMS = Histograms({})


def summed(histograms: Iterable[Histogram | None]) -> Histogram | None:
    """None unless all are there, with the same buckets."""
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
    """As Prometheus's histogram_quantile: linear within a bucket, and never above the highest bound."""
    if histogram is None or not histogram.count:
        return None
    rank, lower, below = share * histogram.count, 0.0, 0.0
    for bound, count in zip(histogram.bounds, histogram.buckets, strict=True):
        if count >= rank and not math.isclose(count, below):
            return lower + (bound - lower) * (rank - below) / (count - below)
        lower, below = bound, max(below, count)
    return lower
