"""A selective parser for Prometheus text and OpenMetrics.

A body has hundreds of series, few of which matter, and the same ones in every scrape. So the
text before a value is parsed once, and from then on only looked up.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

from detectors.samples import MAX_TEXT_LENGTH
from detectors.signals import MAX_VALUE

T = TypeVar("T")

_QUOTED = r'"((?:[^"\\]++|\\.)*+)"'
_NAME = re.compile(r"[ \t]*+(?:([a-zA-Z_:][\w:]*+)(?=[ \t{]|$)|\{[ \t]*+" + _QUOTED + r"[ \t]*+(?:,|(?=\})))", re.A)
_LABEL = re.compile(r"[ \t]*+(?:(\w++)|" + _QUOTED + r")[ \t]*+=[ \t]*+" + _QUOTED + r"[ \t]*+(?:,|(?=\}))", re.A)
_OPEN = re.compile(r"[ \t]*+\{")
_CLOSE = re.compile(r"[ \t]*+\}")
# A value, then perhaps a timestamp, then perhaps an exemplar.
_VALUE = re.compile(r"[ \t]*+(\S++)(?:[ \t]++[-+.\deE]++)?(?:[ \t]++#.*+)?\s*+$")
_ANY_SERIES = re.compile(r"^[a-zA-Z_:][\w:]*+(?:\{.*\})?[ \t]++(?:[-+.\d]|NaN)|^# (?:TYPE|HELP|EOF)", re.M)
_ESCAPE = re.compile(r'\\([\\"n])')

_MAX_REMEMBERED_CHARS = 16_000_000
MAX_LINE_CHARS = 65_536
MAX_SELECTED_SERIES = 100_000
# Each line, label and escape costs time and memory, however short it is. A pod with 256 engines uses under a third of
# these limits.
_MAX_LINES, _MAX_LABELS, _MAX_ESCAPES = 400_000, 1_000_000, 500_000
_COSTLY = (("\n", _MAX_LINES, "lines"), ("=", _MAX_LABELS, "labels"), ("\\", _MAX_ESCAPES, "escapes"))


class ExpositionError(ValueError):
    pass


def check_counts(body: str, allowance: int = 1) -> None:
    """Rejects a body with too many lines, labels or escapes before parsing it.

    An ordinary body is too short to count.
    """
    for mark, most, what in _COSTLY:
        if len(body) > most * allowance and body.count(mark) > most * allowance:
            raise ExpositionError(f"more than {most * allowance:,} {what}")


class SelectiveParser(Generic[T]):
    """Parses only the series that have a wanted name, and pairs each value with the result of `classify`."""

    def __init__(self, names: frozenset[str], classify: Callable[[str, dict[str, str]], T | None]) -> None:
        self._names, self._classify = names, classify
        self._name_starts = {name[:size] for name in names for size in range(1, len(name) + 1)}
        self._known: dict[str, T | None] = {}
        self._known_chars = 0

    def select(self, lines: list[str]) -> list[tuple[int, T, float]]:
        """Returns the line index, the classification and the value of each wanted series."""
        known, selected = self._known, []
        for index, line in enumerate(lines):
            if not line or line[0] == "#":
                continue
            series, _, text = line.rpartition(" ")
            if series in known:
                meaning = known[series]
                if meaning is None:
                    continue
                try:
                    selected.append((index, meaning, float(text)))
                except ValueError:
                    selected += self._parse_new(line, index)
            else:
                selected += self._parse_new(line, index)
                if len(selected) > MAX_SELECTED_SERIES:
                    break
        if len(selected) > MAX_SELECTED_SERIES:
            raise ExpositionError(f"more than {MAX_SELECTED_SERIES:,} engine series")
        return selected

    def identifying_prefix(self, line: str) -> str | None:
        """Returns the prefix that another line must share with this parsed line to be read the same way, or None."""
        if line.startswith("#"):
            return "#"
        series = line.rpartition(" ")[0]
        if series not in self._known:
            return None
        head = _NAME.match(line)
        if not head or not head[1] or head[1] in self._names:
            return f"{series} "
        # Only as much of an unwanted name is kept as distinguishes it from every wanted name.
        size = 1
        while size <= len(head[1]) and head[1][:size] in self._name_starts:
            size += 1
        return line[: head.start(1) + size]

    def _parse_new(self, line: str, index: int) -> list[tuple[int, T, float]]:
        head = _NAME.match(line)
        series = line.rpartition(" ")[0]
        if head is None or (name := head[1] or _unescape(head[2])) not in self._names:
            if head and head.end() <= len(series):
                self._remember(series, None)
            return []
        try:
            labels, end, value = _parse_rest(line, head)
        except ValueError:
            raise ExpositionError(f"line {index + 1} ({name}) is malformed or cut off") from None
        meaning = self._classify(name, labels)
        # With a timestamp, the text before the last space holds the value and never comes again.
        if end == len(series):
            self._remember(series, meaning)
        return [] if meaning is None else [(index, meaning, value)]

    def _remember(self, series: str, meaning: T | None) -> None:
        if self._known_chars > _MAX_REMEMBERED_CHARS:
            self._known.clear()
            self._known_chars = 0
        self._known[series] = meaning
        self._known_chars += len(series) + 100


class Series(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


def select_series(body: str, lines: re.Pattern[str]) -> Iterator[Series]:
    """Yields the matching series that have finite values. It caches nothing, which suits large or varied bodies."""
    label_count = 0
    for count, match in enumerate(lines.finditer(body)):
        if count >= _MAX_LINES or label_count > _MAX_LABELS:
            raise ExpositionError(
                f"the series to be read have more than {_MAX_LINES:,} lines or {_MAX_LABELS:,} labels"
            )
        line = match[0]
        head = _NAME.match(line)
        try:
            if head is None:
                raise ValueError
            labels, _, value = _parse_rest(line, head)
        except ValueError:
            raise ExpositionError("a line is malformed or cut off") from None
        label_count += line.count("=")
        if abs(value) <= MAX_VALUE and all(len(text) <= MAX_TEXT_LENGTH for text in labels.values()):
            yield Series(head[1], labels, value)


def lines_named(names: Iterable[str]) -> re.Pattern[str]:
    return re.compile(rf"^(?:{'|'.join(map(re.escape, names))})[{{ \t].*", re.M)


def _parse_rest(line: str, head: re.Match[str]) -> tuple[dict[str, str], int, float]:
    """Returns a line's labels, the position where they end, and its value."""
    if len(line) > MAX_LINE_CHARS:
        raise ValueError
    labels, end = _parse_labels(line, head)
    rest = _VALUE.match(line, end)
    return labels, end, float(rest[1] if rest else "")


def _parse_labels(line: str, head: re.Match[str]) -> tuple[dict[str, str], int]:
    position = head.end()
    if head[1]:
        opening = _OPEN.match(line, position)
        if opening is None:
            return {}, position
        position = opening.end()
    labels = {}
    while label := _LABEL.match(line, position):
        labels[label[1] or _unescape(label[2])] = _unescape(label[3])
        position = label.end()
    closing = _CLOSE.match(line, position)
    if closing is None:
        raise ValueError
    return labels, closing.end()


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: "\n" if match[1] == "n" else match[1], text) if "\\" in text else text


def looks_like_exposition(body: str) -> bool:
    return _ANY_SERIES.search(body[:MAX_LINE_CHARS]) is not None
