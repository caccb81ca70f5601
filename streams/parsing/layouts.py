"""Remembers which line of a body holds what.

A server writes the same series in the same order every time, and so do its replicas. Checking that every line
begins as before, and converting the wanted values, then runs without a loop in Python.
"""

import io
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

import msgspec

from streams.parsing.exposition import SelectiveParser

T = TypeVar("T")
Plan = TypeVar("Plan")

_MAX_REMEMBERED_LINES = 1_000_000
_VARIANTS = 8
_NUMBERS = msgspec.json.Decoder(list[float])


class _Layout(NamedTuple):
    starts: list[bytes]
    starts_size: int
    wanted: list[int]

    def values(self, lines: list[bytes], size: int) -> list[float] | None:
        rests = list(map(bytes.removeprefix, lines, self.starts))
        if len(b"".join(rests)) != size - self.starts_size:  # Some line did not begin as expected.
            return None
        texts = list(map(rests.__getitem__, self.wanted))
        # All at once as JSON is quicker. That has no NaN, and would take "1,2" for two values.
        with suppress(ValueError):
            if len(values := _NUMBERS.decode(b"[%b]" % b",".join(texts))) == len(texts):
                return values
        try:
            return list(map(float, texts))
        except ValueError:
            return None


class LayoutCache(Generic[T, Plan]):
    """Gives a body's wanted values, and what `make_plan` made of their meanings."""

    def __init__(self, parser: SelectiveParser[T], make_plan: Callable[[list[T]], Plan]) -> None:
        self._parser, self._make_plan = parser, make_plan
        self._known: dict[tuple[int, bytes], list[tuple[_Layout, Plan]]] = {}
        self._known_lines = 0
        # Layouts have most of their lines in common.
        self._starts: dict[str, bytes] = {}

    def read(self, body: str) -> tuple[Plan, list[float]]:
        # Several times as quick as `split`, which looks at each character in turn.
        encoded_lines = io.BytesIO(encoded := _encoded(body)).readlines()
        key = len(encoded_lines), _telltale(encoded_lines)
        for known, plan in self._known.get(key, ()):
            if (values := known.values(encoded_lines, len(encoded))) is not None:
                return plan, values
        lines = body.removesuffix("\n").split("\n")
        selected = self._parser.select(lines)
        plan = self._make_plan([meaning for _, meaning, _ in selected])
        if selected and (layout := self._layout(lines, [index for index, _, _ in selected])):
            if self._known_lines > _MAX_REMEMBERED_LINES:
                self._known, self._known_lines, self._starts = {}, 0, {}
            self._known[key] = [(layout, plan), *self._known.get(key, [])[: _VARIANTS - 1]]
            self._known_lines += len(lines) + sum(map(len, layout.starts)) // 100
        return plan, [value for _, _, value in selected]

    def _layout(self, lines: list[str], wanted: list[int]) -> _Layout | None:
        starts = []
        for line in lines if len(lines) <= _MAX_REMEMBERED_LINES else ():
            if (start := self._parser.telling_start(line) if line else "\n") is None:
                return None
            starts.append(start)
        encoded = [self._starts.setdefault(start, _encoded(start)) for start in starts]
        return _Layout(encoded, sum(map(len, encoded)), wanted) if starts else None


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _telltale(lines: list[bytes]) -> bytes:
    """A series from the middle, whose labels tell one model's bodies from another's."""
    middle = len(lines) // 2
    return next((line.rpartition(b" ")[0] for line in lines[middle : middle + 4] if not line.startswith(b"#")), b"")
