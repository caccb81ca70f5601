"""Remembers which line of a body holds what.

A server writes the same series in the same order every time, and so do its replicas. Checking that every line
begins as before, and converting the wanted values, then takes a few operations on arrays and no object for each line.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from streams.parsing.exposition import SelectiveParser

T = TypeVar("T")
Plan = TypeVar("Plan")

# Text is copied out of a body in blocks of this size. The longest float takes 24 characters.
_BLOCK_BYTES = 32
_BLOCK, _ROW = np.dtype((np.void, _BLOCK_BYTES)), np.dtype((np.uint8, _BLOCK_BYTES))
# About 80 MB, which is enough for a thousand different models.
_MAX_REMEMBERED_BLOCKS = 1_000_000
_VARIANTS = 8
_NUMBERS = msgspec.json.Decoder(list[float])

# Both tables are indexed by the length of a block's text. One masks off the rest of the block, and the other pads it
# with a comma and spaces.
_MASKS = np.array([[0xFF] * size + [0] * (_BLOCK_BYTES - size) for size in range(_BLOCK_BYTES + 1)], np.uint8)
_COMMAS = np.array([[*(bytes(size) + b",").ljust(_BLOCK_BYTES)] for size in range(_BLOCK_BYTES)], np.uint8)


class _Lines:
    """A body's bytes, and where each line starts. The last start is that of a line after the body's end."""

    def __init__(self, body: str) -> None:
        ending = b"" if body.endswith("\n") else b"\n"
        self._text = text = b"".join((b"\n", _encoded(body), ending, bytes(_BLOCK_BYTES)))
        self.starts: NDArray[np.intp] = (np.frombuffer(text, np.uint8) == ord("\n")).nonzero()[0]
        # A block starts at every byte. Positions do not count the line break that was put in front.
        self._blocks: NDArray[np.void] = np.ndarray(len(text) - _BLOCK_BYTES, _BLOCK, text, 1, (1,))

    def blocks_at(self, positions: NDArray[np.intp]) -> NDArray[np.uint8]:
        """Returns a copy of the bytes from each position on, with a row for each."""
        return self._blocks[positions].view(_ROW)

    def fingerprint(self) -> bytes:
        """Returns a series from the middle of the body, whose labels distinguish one model's bodies from another's."""
        middle = len(self.starts) // 2
        nearby = self.starts[middle : middle + 5]
        for line in self._text[nearby[0] + 1 : nearby[-1]].split(b"\n"):
            if not line.startswith(b"#"):
                return line.rpartition(b" ")[0]
        return b""


class _Layout:
    """The prefix that each line must have, and the lines whose prefix is followed by a wanted value."""

    def __init__(self, lines: _Lines, prefix_sizes: list[int], wanted: list[int]) -> None:
        sizes = np.array(prefix_sizes, np.intp)
        counts = -(-sizes // _BLOCK_BYTES)
        # For each block of each prefix: its line, its offset in that line, and which of its bytes count.
        self._lines = np.repeat(np.arange(len(sizes)), counts)
        self._offsets = _BLOCK_BYTES * (np.arange(len(self._lines)) - (counts.cumsum() - counts)[self._lines])
        self._masks = _MASKS[np.minimum(sizes[self._lines] - self._offsets, _BLOCK_BYTES)]
        self._prefixes = self._prefixes_of(lines)
        self._wanted = np.array(wanted, np.intp)
        self._after_wanted, self._value_offsets = self._wanted + 1, sizes[self._wanted]

    def __len__(self) -> int:
        return len(self._lines)

    def values(self, lines: _Lines) -> list[float] | None:
        """Returns None if the body has another layout, or a wanted value that is not a plain number."""
        try:
            if self._prefixes_of(lines) != self._prefixes:
                return None
            positions = lines.starts[self._wanted] + self._value_offsets
            sizes = lines.starts[self._after_wanted] - positions - 1
            texts = lines.blocks_at(positions)
            texts &= _MASKS.take(sizes, axis=0)
            texts |= _COMMAS.take(sizes, axis=0)
        except IndexError:  # A prefix would end after the body, or a value is longer than a block.
            return None
        values = _numbers(texts.tobytes().rpartition(b",")[0])
        return values if len(values) == len(self._wanted) else None  # "1,2" is not one value.

    def _prefixes_of(self, lines: _Lines) -> bytes:
        blocks = lines.blocks_at(lines.starts.take(self._lines) + self._offsets)
        blocks &= self._masks
        return blocks.tobytes()


class LayoutCache(Generic[T, Plan]):
    """Reads a body's wanted values, together with the plan that `make_plan` built for that layout."""

    def __init__(self, parser: SelectiveParser[T], make_plan: Callable[[list[T]], Plan]) -> None:
        self._parser, self._make_plan = parser, make_plan
        self._known: dict[tuple[int, bytes], list[tuple[_Layout, Plan]]] = {}
        self._known_blocks = 0

    def read(self, body: str) -> tuple[Plan, list[float]]:
        lines = _Lines(body)
        key = len(lines.starts), lines.fingerprint()
        for known, plan in self._known.get(key, ()):
            if (values := known.values(lines)) is not None:
                return plan, values
        texts = body.removesuffix("\n").split("\n")
        selected = self._parser.select(texts)
        plan = self._make_plan([meaning for _, meaning, _ in selected])
        if selected and (prefix_sizes := self._prefix_sizes(texts)):
            layout = _Layout(lines, prefix_sizes, [index for index, _, _ in selected])
            if self._known_blocks > _MAX_REMEMBERED_BLOCKS:
                self._known, self._known_blocks = {}, 0
            self._known[key] = [(layout, plan), *self._known.get(key, [])[: _VARIANTS - 1]]
            self._known_blocks += len(layout)
        return plan, [value for _, _, value in selected]

    def _prefix_sizes(self, lines: list[str]) -> list[int] | None:
        """Returns None if some line has no prefix that tells how it is read."""
        sizes = []
        for line in lines:
            if (prefix := self._parser.identifying_prefix(line) if line else "\n") is None:
                return None
            sizes.append(len(_encoded(prefix)))
        return sizes


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _numbers(text: bytes) -> list[float]:
    """Converts comma-separated numbers. Returns an empty list if any of them is malformed."""
    try:
        return _NUMBERS.decode(b"[%b]" % text)
    except ValueError:  # JSON is the quicker way, but it has no NaN or infinity.
        with suppress(ValueError):
            return list(map(float, text.split(b",")))
    return []
