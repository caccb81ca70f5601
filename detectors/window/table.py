"""Turns samples into rows of numbers, which can be packed. A worker holds over a thousand numbers of each pod."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from detectors.signals import Signal


def picker(getter: Callable[..., Any], keys: Sequence[Any]) -> Callable[[Any], tuple[float | None, ...]]:
    """An `itemgetter` or `attrgetter` that gives a tuple for fewer than two keys too."""
    if len(keys) > 1:
        return getter(*keys)  # type: ignore[no-any-return]
    getters = list(map(getter, keys))
    return lambda source: tuple([get(source) for get in getters])


class Table:
    """The columns of some signals in a fixed order, so that a sample is a row."""

    def __init__(self, signals: Mapping[str, Signal]) -> None:
        numbers = [name for name, signal in signals.items() if signal.kind != "histogram"]
        self._histograms = [name for name in signals if name not in numbers]
        self._read_numbers = picker(attrgetter, numbers)
        self.names = (*numbers, *(f"{name}_{part}" for name in self._histograms for part in ("sum", "count")))
        self.places = {name: place for place, name in enumerate(self.names)}

    def row_of(self, sample: Any) -> Sequence[float | None]:
        row = self._read_numbers(sample)
        for name in self._histograms:
            histogram = getattr(sample, name)
            row += (None, None) if histogram is None else (histogram.sum, histogram.count)
        return row
