"""Cuts texts and lists to the room that a receiver allows. Sizes are bytes of JSON, the strictest measure."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

import orjson

from detectors.phrases import counted


def size_of(value: object) -> int:
    return len(orjson.dumps(value))


def fitted_text(text: str, max_bytes: int) -> str:
    if size_of(text) <= max_bytes:
        return text
    lengths = range(1, min(len(text), max_bytes))
    return text[: bisect_right(lengths, max_bytes, key=lambda length: size_of(text[:length] + "…"))] + "…"


def fitted_list(items: Sequence[str], max_bytes: int, noun: str = "", left_out: int = 0) -> list[str]:
    """Returns the first items that fit, followed by "and N more" if any do not fit or were `left_out` before."""

    def rest(count: int) -> str:
        return f"and {counted(count, f'more {noun}')}" if noun else f"and {count} more"

    if not left_out and size_of(items) <= max_bytes:
        return list(items)
    room = max_bytes - size_of([rest(len(items) + left_out)])
    kept = bisect_right(list(accumulate(size_of(each) + 1 for each in items)), room)
    return [*items[:kept], rest(len(items) - kept + left_out)]
