"""The recent readings of one engine or pod, a row of numbers for each."""

import struct
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import isnan, nan
from operator import itemgetter
from typing import Any

from detectors.signals import ENGINE_SIGNALS, POD_SIGNALS, Signal
from detectors.window.table import Table, picker

Readings = Sequence[float | None]


def _table(signals: Mapping[str, Signal]) -> Table:
    return Table({name: each for name, each in signals.items() if each.each_round and name not in _ALWAYS_GIVEN})


_ALWAYS_GIVEN = ("running", "waiting")
OF_ENGINE, OF_POD, OF_NOTHING = _table(ENGINE_SIGNALS), _table(POD_SIGNALS), _table({})
_KEPT = frozenset({*OF_ENGINE.names, *OF_POD.names})
# Most counts of requests and lengths of periods are among these, so that pods can share the float objects.
WHOLE = {number: number for number in map(float, range(4096))}


class _Layout:
    """Which columns a series keeps. The others have been `fixed` all along: not given, or 0."""

    def __init__(self, table: Table, fixed: tuple[tuple[str, float | None], ...]) -> None:
        self.table, self.fixed = table, dict.fromkeys(_KEPT - set(table.names)) | dict(fixed)
        self.places = {name: place for place, name in enumerate(n for n in table.names if n not in self.fixed)}
        self.width, self.pack = len(self.places), struct.Struct(f"{len(self.places)}d").pack
        self.kept_of = picker(itemgetter, [table.places[name] for name in self.places])
        self.fixed_of = picker(itemgetter, [table.places[name] for name, _ in fixed])
        self.fixed_values = tuple(value for _, value in fixed)


_layout_of = lru_cache(maxsize=1024)(_Layout)


class Series:
    """Counters are raw: a restart starts a new series, so they never fall within one."""

    __slots__ = ("_layout", "_numbers", "running", "times_ms", "waiting")

    def __init__(
        self,
        times_ms: Sequence[int] = (),
        running: Sequence[float] = (),
        waiting: Sequence[float] = (),
        columns: Mapping[str, Readings] | None = None,
    ) -> None:
        self.times_ms = list(times_ms)
        # Without these two there is no reading.
        self.running, self.waiting = [*map(WHOLE.get, running, running)], [*map(WHOLE.get, waiting, waiting)]
        columns = columns or {}
        # An engine's and a pod's columns have no name in common.
        table = next((each for each in (OF_ENGINE, OF_POD) if each.places.keys() & columns), OF_NOTHING)
        self._lay_out(table, columns)

    def _lay_out(self, table: Table, columns: Mapping[str, Readings]) -> None:
        """Row after row, with NaN for a reading that is missing. Lists of floats would take four times the room."""
        distinct = {name: set(columns.get(name) or [None]) for name in table.names}
        fixed = tuple((name, value) for name in table.names for value in (None, 0.0) if distinct[name] == {value})
        self._layout = _layout_of(table, fixed)
        rows = zip(*(columns[name] for name in self._layout.places), strict=True)
        self._numbers = array("d", [nan if value is None else value for row in rows for value in row])

    @property
    def columns(self) -> dict[str, Readings]:
        """Only of the signals that the server has given."""
        fixed = self._layout.fixed
        return {name: self.since(name, 0) for name in self._layout.table.names if fixed.get(name, 0) is not None}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Series) and self._contents() == other._contents()

    def _contents(self) -> list[Readings]:
        return [self.times_ms, self.running, self.waiting, *(self[name] for name in _KEPT)]

    def __len__(self) -> int:
        return len(self.times_ms)

    def __getitem__(self, name: str) -> Readings:
        return self.since(name, 0)

    def since(self, name: str, start: int) -> Readings:
        """A column from the reading with the index `start` on."""
        layout, start = self._layout, max(start, -len(self.times_ms))
        if (place := layout.places.get(name)) is None:
            return [layout.fixed[name]] * len(self.times_ms[start:])
        column = self._numbers[start * layout.width + place :: layout.width].tolist()
        return [None if isnan(value) else value for value in column] if isnan(sum(column)) else column

    def at(self, name: str, index: int) -> float | None:
        """Of a reading that there is."""
        layout = self._layout
        if (place := layout.places.get(name)) is None:
            return layout.fixed[name]
        value = self._numbers[index * layout.width + place]
        return None if isnan(value) else value

    def last_known(self, name: str) -> float | None:
        if self.times_ms and (value := self.at(name, -1)) is not None:
            return value
        return next(reversed(known(self[name])), None)

    def append(self, time_ms: int, running: float, waiting: float, table: Table, row: Readings) -> None:
        layout = self._layout
        if table is layout.table and layout.fixed_of(row) == layout.fixed_values:
            try:
                self._numbers.frombytes(layout.pack(*layout.kept_of(row)))
            except struct.error:
                self._numbers.extend(nan if value is None else value for value in layout.kept_of(row))
        else:
            self._lay_out(table, {name: [*self[name], value] for name, value in zip(table.names, row, strict=True)})
        self.times_ms.append(time_ms)
        self.running.append(WHOLE.get(running, running))
        self.waiting.append(WHOLE.get(waiting, waiting))

    def drop_before(self, time_ms: int) -> None:
        if count := bisect_left(self.times_ms, time_ms):
            del self.times_ms[:count], self.running[:count], self.waiting[:count]
            del self._numbers[: count * self._layout.width]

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
