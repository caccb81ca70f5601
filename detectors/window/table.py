"""Turns samples into rows of numbers, which can be packed. A worker holds over a thousand numbers of each pod."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from struct import Struct
from typing import Any

from detectors.signals import Signal


class Table:
    """The columns of some signals in a fixed order, so that a sample is a row."""

    def __init__(self, signals: Mapping[str, Signal]) -> None:
        numbers = [name for name, signal in signals.items() if signal.kind != "histogram"]
        self._histograms = [name for name in signals if name not in numbers]
        self._read_numbers: Callable[[Any], tuple[float | None, ...]] = (
            attrgetter(*numbers) if len(numbers) > 1 else lambda sample: tuple(getattr(sample, n) for n in numbers)
        )
        self.names = (*numbers, *(f"{name}_{part}" for name in self._histograms for part in ("sum", "count")))
        self.places = {name: place for place, name in enumerate(self.names)}
        self.width = len(self.names)
        self.pack = Struct(f"{self.width}d").pack

    def row_of(self, sample: Any) -> Sequence[float | None]:
        row = self._read_numbers(sample)
        for name in self._histograms:
            histogram = getattr(sample, name)
            row += (None, None) if histogram is None else (histogram.sum, histogram.count)
        return row
