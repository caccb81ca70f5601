"""The record headers that say how old a record's round is, even if the scraper's clock is wrong."""

from collections.abc import Iterable
from typing import NamedTuple

_AGE, _REHEARSAL = "age_ms", "rehearsal"
_MAX_DIGITS = 15

Headers = list[tuple[str, bytes]]


class Freshness(NamedTuple):
    # How old the round was when the record was written.
    age_ms: int
    # Whether the round comes from a recording.
    is_rehearsal: bool = False

    def to_headers(self) -> Headers:
        age = [(_AGE, str(max(0, self.age_ms)).encode())]
        return [*age, (_REHEARSAL, b"true")] if self.is_rehearsal else age


def freshness_in(headers: Iterable[tuple[str, bytes | None]] | None) -> Freshness | None:
    """Returns the freshness that a record's headers state, or None if they state no valid age."""
    found = dict(headers or ())
    age = found.get(_AGE) or b""
    if not age.isdigit() or len(age) > _MAX_DIGITS:
        return None
    return Freshness(int(age), found.get(_REHEARSAL) == b"true")
