"""The recent readings of one engine or pod, a row of numbers for each."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from math import isnan, nan
from typing import Any

from detectors.signals import ENGINE_SIGNALS, POD_SIGNALS, Signal
from detectors.window.table import Table

Readings = Sequence[float | None]


def _table(signals: Mapping[str, Signal]) -> Table:
    return Table({name: each for name, each in signals.items() if each.each_round and name not in _ALWAYS_GIVEN})


_ALWAYS_GIVEN = ("running", "waiting")
OF_ENGINE, OF_POD, OF_NOTHING = _table(ENGINE_SIGNALS), _table(POD_SIGNALS), _table({})
_KEPT = frozenset({*OF_ENGINE.names, *OF_POD.names})
# Most counts of requests are among these, and a list can point to them instead of holding floats of its own.
_WHOLE = {number: number for number in map(float, range(4096))}


class Series:
    """Counters are raw: a restart starts a new series, so they never fall within one."""

    __slots__ = ("_numbers", "_table", "running", "times_ms", "waiting")

    def __init__(
        self,
        times_ms: Sequence[int] = (),
        running: Sequence[float] = (),
        waiting: Sequence[float] = (),
        columns: Mapping[str, Readings] | None = None,
    ) -> None:
        self.times_ms = list(times_ms)
        # Without these two there is no reading.
        self.running, self.waiting = [*map(_WHOLE.get, running, running)], [*map(_WHOLE.get, waiting, waiting)]
        self._lay_out(next((each for each in (OF_ENGINE, OF_POD) if each.places.keys() & (columns or ())), OF_NOTHING))
        for name, column in (columns or {}).items():
            # A later release may have stored more.
            if (place := self._table.places.get(name)) is not None:
                self._numbers[place :: self._table.width] = array("d", [nan if v is None else v for v in column])

    def _lay_out(self, table: Table) -> None:
        """Row after row, with NaN for what a server did not give. Lists of floats would take four times the room."""
        self._table, self._numbers = table, array("d", [nan]) * (table.width * len(self.times_ms))

    @property
    def columns(self) -> dict[str, Readings]:
        """Only of the signals that the server has given."""
        columns = {name: self[name] for name in self._table.names}
        return {name: column for name, column in columns.items() if column and (column[0] is not None or known(column))}

    def __eq__(self, other: object) -> bool:
        parts = ("times_ms", "running", "waiting", "columns")
        return isinstance(other, Series) and all(getattr(self, name) == getattr(other, name) for name in parts)

    def __len__(self) -> int:
        return len(self.times_ms)

    def __getitem__(self, name: str) -> Readings:
        return self.since(name, 0)

    def since(self, name: str, start: int) -> Readings:
        """A column from the reading with the index `start` on. There must be one."""
        table = self._table
        if (place := table.places.get(name)) is None:
            if name not in _KEPT:
                raise KeyError(name)
            return [None] * len(self.times_ms[start:])
        column = self._numbers[start * table.width + place :: table.width].tolist()
        return [None if isnan(value) else value for value in column] if isnan(sum(column)) else column

    def at(self, name: str, index: int) -> float | None:
        table = self._table
        if (place := table.places.get(name)) is None:
            return self[name][index]
        value = self._numbers[index * table.width + place]
        return None if isnan(value) else value

    def last_known(self, name: str) -> float | None:
        if self.times_ms and (value := self.at(name, -1)) is not None:
            return value
        return next(reversed(known(self[name])), None)

    def append(self, time_ms: int, running: float, waiting: float, table: Table, row: Readings) -> None:
        if table is not self._table:
            self._lay_out(table)
        self._numbers.frombytes(table.pack(*[nan if value is None else value for value in row]))
        self.times_ms.append(time_ms)
        self.running.append(_WHOLE.get(running, running))
        self.waiting.append(_WHOLE.get(waiting, waiting))

    def drop_before(self, time_ms: int) -> None:
        if count := bisect_left(self.times_ms, time_ms):
            del self.times_ms[:count], self.running[:count], self.waiting[:count]
            del self._numbers[: count * self._table.width]

    def start_of_last(self, span_ms: int, at_least: int = 1) -> int:
        """The index of the first reading within the last `span_ms`, the instant they begin left out."""
        times_ms = self.times_ms
        latest = len(times_ms) - at_least
        return bisect_right(times_ms, times_ms[-1] - span_ms, 0, latest) if latest > 0 else 0

    def seconds_since(self, start: int) -> float:
        return (self.times_ms[-1] - self.times_ms[start]) / 1000

    def rate(self, counter: str, start: int) -> float | None:
        """A counter's increase per second, from the reading at `start` to the last."""
        grown, seconds = increase(self[counter], start), self.seconds_since(start)
        return grown / seconds if grown is not None and seconds else None


def known(column: Readings, start: int = 0) -> list[float]:
    return [value for value in column[start:] if value is not None]


def mean(column: Readings, start: int = 0) -> float | None:
    values: Sequence[Any] = column[start:] if start else column
    try:
        return sum(values) / len(values) if values else None
    except TypeError:  # A missing value is rare, and looking for one would take longer than the sum.
        return mean(known(values))


def increase(counter: Readings, start: int) -> float | None:
    first, last = counter[start], counter[-1]
    if first is None or last is None:
        values = known(counter, start)
        if len(values) < 2:
            return None
        first, last = values[0], values[-1]
    return max(0.0, last - first)
