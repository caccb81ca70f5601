"""The recent readings of one engine or pod, as packed columns."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from math import isnan, nan
from typing import TYPE_CHECKING

from detectors.signals import ENGINE_SIGNALS, POD_SIGNALS, Signal

if TYPE_CHECKING:
    Floats = array[float]
else:  # Python 3.11 cannot subscript it.
    Floats = array
Readings = Sequence[float | None]
# Maps a column's name to its place in a row.
Layout = Mapping[str, int]


def _layout_of(signals: Mapping[str, Signal]) -> Layout:
    names = [name for name, signal in signals.items() if signal.each_round and name not in ("running", "waiting")]
    return {name: place for place, name in enumerate(names)}


OF_ENGINE, OF_POD = _layout_of(ENGINE_SIGNALS), _layout_of(POD_SIGNALS)


class Series:
    """Every reading has a time and the running and waiting requests. Its other values form a row, with NaN for gaps.

    Counters are raw. A restart starts a new series, so they never fall within one.
    """

    __slots__ = ("layout", "rows", "running", "times_ms", "waiting")

    def __init__(
        self, layout: Layout, times_ms: bytes = b"", running: bytes = b"", waiting: bytes = b"", rows: bytes = b""
    ) -> None:
        self.layout, self.times_ms = layout, array("q", times_ms)
        self.running, self.waiting, self.rows = array("d", running), array("d", waiting), array("d", rows)

    def __len__(self) -> int:
        return len(self.times_ms)

    def __getitem__(self, name: str) -> Readings:
        return self.since(name, 0)

    def since(self, name: str, start: int) -> Readings:
        """Returns a column from the reading with the index `start` on."""
        width = len(self.layout)
        column = self.rows[max(start, -len(self.times_ms)) * width + self.layout[name] :: width].tolist()
        return [None if isnan(value) else value for value in column] if isnan(sum(column)) else column

    def at(self, name: str, index: int) -> float | None:
        value = self.rows[index * len(self.layout) + self.layout[name]]
        return None if isnan(value) else value

    def last_known(self, name: str) -> float | None:
        return next(reversed(known(self[name])), None)

    def append(self, time_ms: int, running: float, waiting: float, row: Iterable[float | None] = ()) -> None:
        self.times_ms.append(time_ms)
        self.running.append(running)
        self.waiting.append(waiting)
        self.rows.fromlist([nan if value is None else value for value in row])

    def drop_before(self, time_ms: int) -> None:
        if count := bisect_left(self.times_ms, time_ms):
            del self.times_ms[:count], self.running[:count], self.waiting[:count], self.rows[: count * len(self.layout)]

    def start_of_last(self, span_ms: int, at_least: int = 1) -> int:
        """Returns the index of the first reading within the last `span_ms`, not counting the instant they begin."""
        times_ms = self.times_ms
        latest = len(times_ms) - at_least
        return bisect_right(times_ms, times_ms[-1] - span_ms, 0, latest) if latest > 0 else 0

    def seconds_since(self, start: int) -> float:
        return (self.times_ms[-1] - self.times_ms[start]) / 1000

    def increase(self, counter: str, start: int) -> float | None:
        """Returns how much a counter has risen from the reading at `start` to the last, if it was given twice."""
        first, last = self.at(counter, start), self.at(counter, -1)
        if first is None or last is None:
            values = known(self.since(counter, start))
            if len(values) < 2:
                return None
            first, last = values[0], values[-1]
        return max(0.0, last - first)

    def rate(self, counter: str, start: int) -> float | None:
        grown, seconds = self.increase(counter, start), self.seconds_since(start)
        return grown / seconds if grown is not None and seconds else None

    def mean(self, gauge: str, start: int, end: int | None = None) -> float | None:
        width = len(self.layout)
        column = self.rows[start * width + self.layout[gauge] : None if end is None else end * width : width]
        if isnan(total := sum(column)):
            column = array("d", [value for value in column if not isnan(value)])
            total = sum(column)
        return total / len(column) if column else None


def known(column: Iterable[float | None]) -> list[float]:
    return [value for value in column if value is not None]
