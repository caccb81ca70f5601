"""Keeps the samples in a temporary file, since they come by series and are needed by time."""

import math
import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from detectors.incidents.findings import rfc3339
from streams.errors import InputError

MAX_SERIES, MAX_SAMPLES, MAX_SAMPLES_PER_SERIES = 200_000, 50_000_000, 1_000_000
_MAX_LABEL_CHARS = 100_000_000
_BUFFERED_SAMPLES = 500_000

T = TypeVar("T")
Labels = dict[str, str]
# Values by their times in milliseconds.
Samples = dict[int, float]
# A time, the number of a series, a value, and the scrape interval or else 0.
Row = tuple[int, int, float, int]


class NamedMetric(NamedTuple):
    name: str
    labels: Labels
    is_rate: bool = False
    is_percent: bool = False


@dataclass(eq=False)
class Batch:
    """One query response, dump or table."""

    file: str
    # Whether the times are certainly those of scrapes, and not a query's steps.
    is_raw: bool = False
    # Whether a script asked the server itself, at an uneven pace and without a query's lookback.
    is_polled: bool = False
    # The pod to use for series that do not name one.
    pod: str | None = None


@dataclass(eq=False, slots=True)
class Piece:
    """The part of one series that is in one batch."""

    batch: Batch
    line: int
    name: str
    labels: Labels
    # Whether a person gave the name, in a legend or a flag, so that it may be wrong.
    is_claimed: bool = False
    # Whether the values are the rate per second of the counter with that name.
    is_rate: bool = False
    # Whether its heading says that the values are percentages.
    is_percent: bool = False
    # For formatted numbers, the place value of the last digit, by the number's order of magnitude.
    last_digits: dict[int, float] = field(default_factory=dict)
    # The query's step, or None if the times are those of scrapes.
    step_ms: int | None = None
    first_ms: int = 0
    scale: float = 1.0
    count: int = 0
    number: int = -1

    @property
    def place(self) -> str:
        return f"{self.batch.file}, line {self.line}"

    @property
    def grid(self) -> tuple[int, int] | None:
        """The step, and the offset of the piece's times within a step."""
        return (self.step_ms, self.first_ms % self.step_ms) if self.step_ms else None


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


class Store:
    def __init__(self) -> None:
        # With an empty name, SQLite creates a private file that is deleted when the process ends.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            """
            PRAGMA journal_mode = OFF;
            PRAGMA temp_store = FILE;
            CREATE TABLE blocks (piece INTEGER, times BLOB, numbers BLOB);
            CREATE INDEX by_piece ON blocks (piece);
            CREATE TABLE timeline (time_ms INTEGER, series INTEGER, value REAL, interval_ms INTEGER);
            """
        )
        self.pieces: list[Piece] = []
        self._buffers: dict[Piece, tuple[array[int], array[float]]] = defaultdict(lambda: (array("q"), array("d")))
        self._count = self._label_chars = 0

    def close(self) -> None:
        self._database.close()

    def add(self, piece: Piece, time_ms: int, value: float) -> None:
        # A dump shows the mark that ends a series as NaN.
        if math.isfinite(value):
            times, values = self._buffers[piece]
            times.append(time_ms)
            values.append(value)
            self._count += 1
            if not self._count % _BUFFERED_SAMPLES:
                self.flush()

    def flush(self) -> None:
        for piece, (times, values) in self._buffers.items():
            if not piece.count:
                piece.number = len(self.pieces)
                self.pieces.append(piece)
                self._label_chars += sum(len(name) + len(text) for name, text in piece.labels.items())
            piece.count += len(times)
            check_limit(piece.place, len(self.pieces), MAX_SERIES, "series")
            check_limit(piece.place, self._label_chars, _MAX_LABEL_CHARS, "characters of labels")
            check_limit(piece.place, piece.count, MAX_SAMPLES_PER_SERIES, "samples of one series")
            check_limit(piece.place, self._count, MAX_SAMPLES, "samples")
            self._database.execute("INSERT INTO blocks VALUES (?, ?, ?)", (piece.number, times, values))
        self._buffers.clear()

    def samples(self, piece: Piece) -> Samples:
        """Returns a piece's samples in time order."""
        times, values = array("q"), array("d")
        for block in self._database.execute("SELECT times, numbers FROM blocks WHERE piece = ?", (piece.number,)):
            times.frombytes(block[0])
            values.frombytes(block[1])
        pairs = sorted(zip(times, values, strict=True))
        samples = dict(pairs)
        if len(samples) < len(pairs) and (clash_ms := next((at for at, value in pairs if samples[at] != value), 0)):
            raise clash_error(piece, clash_ms)
        return samples if piece.scale == 1 else {time_ms: value * piece.scale for time_ms, value in pairs}

    def put_in_timeline(self, rows: Iterable[Row]) -> None:
        self._database.executemany("INSERT INTO timeline VALUES (?, ?, ?, ?)", rows)

    def timeline(self) -> Iterator[Row]:
        return self._database.execute("SELECT * FROM timeline ORDER BY time_ms, series")


def clash_error(piece: Piece, time_ms: int, has_twin: bool = False) -> InputError:
    cause = "several series look alike; export them with their labels (in Grafana, the legend Verbose)"
    if piece.batch.is_polled:
        cause = "the times are too coarse, or the rows are of several pods; name their column with --metric COLUMN=pod"
    elif not has_twin and not time_ms % 60_000:
        cause = f"its times have lost their seconds, as when a spreadsheet saves them, or {cause}"
    elif not has_twin:
        cause = f"the clocks went back, which needs a --zone such as Europe/Berlin, or {cause}"
    return InputError(f"{piece.place}: {piece.name} has different values at {rfc3339(time_ms)}: {cause}")


def check_limit(place: str, count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(f"{place}: more than {most:,} {what}; export a shorter range or fewer pods")
