"""The lines that matter, sorted by time, with one copy of each where files overlap.

`kubectl logs -l` writes one pod after another, and rotated files come in any order, so no merge of open files would do.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import msgspec

from streams.importing.logs.messages import EngineStats, Kind

# This engine name stands for events of the whole process.
PROCESS = ""


class Event(NamedTuple):
    time_ms: int
    # The file's index among those given, and the line's number.
    document: int
    line: int
    kind: Kind
    figures: EngineStats | None
    pid: str
    # The number of equal lines before it in the same second, which tells real repeats from copies in overlapping files.
    repeat: int


# A packed event is smaller than its line, and MessagePack's unsigned integers sort by value.
pack, _unpack = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Event).decode


def in_order(packed: Iterable[bytes]) -> Iterator[Event]:
    for _, at_once in groupby(map(_unpack, sorted(packed)), lambda event: event.time_ms):
        first_copies: dict[object, Event] = {}
        for event in at_once:
            first_copies.setdefault((event.kind, event.figures, event.repeat), event)
        yield from first_copies.values()
