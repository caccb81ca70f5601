"""Keeps an answer short, and keeps the fleet's own names in it from reading as anything but data."""

from typing import Any

import msgspec

from detectors import phrases
from inferwatch.terminal.text import printable

MAX_ANSWER_LENGTH = 16_000
_MOST_ITEMS, _LONGEST_TEXT = 64, 512


def answer_of(content: dict[str, Any]) -> str:
    """Returns JSON of bounded length. Lists, and then texts, are halved until it fits, and a cut list says so."""
    plain, items, length = msgspec.to_builtins(content), _MOST_ITEMS, _LONGEST_TEXT
    while len(answer := msgspec.json.encode(_cut(plain, items, length)).decode()) > MAX_ANSWER_LENGTH and length > 1:
        items, length = (items // 2, length) if items > 1 else (items, length // 2)
    return answer


def _cut(value: Any, items: int, length: int) -> Any:
    if isinstance(value, str):
        return phrases.clipped(printable(value), length)
    if isinstance(value, list | tuple):
        more = [f"and {len(value) - items} more"] if len(value) > items else []
        return [*(_cut(each, items, length) for each in value[:items]), *more]
    if isinstance(value, dict):
        fields = [(key, each) for key, each in value.items() if each not in (None, {})][:_MOST_ITEMS]
        return {_cut(key, items, max(length, 32)): _cut(each, items, length) for key, each in fields}
    return value
