"""The latest rounds, compressed in memory. Those that lead up to an incident are stored once it opens."""

import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

import zstandard

from detectors.samples import GroupKey, Round
from streams import wire
from streams.assembler import Assembler

BUDGET_BYTES = 48 * 2**20
_OVERHEAD_BYTES = 200


class PackedRound(NamedTuple):
    group: GroupKey
    time_ms: int
    interval_ms: int
    pods: int
    # The records that the samples topic would hold, one on each line, under zstd.
    parts: bytes


def packed(round_: Round) -> PackedRound:
    # This makes a copy, because zstandard's result holds on to memory of the uncompressed size.
    parts = bytes(memoryview(zstandard.compress(b"\n".join(wire.encode_round(round_)), 1)))
    return PackedRound(round_.group, round_.time_ms, round_.interval_ms, len(round_.pods), parts)


def unpacked(parts: bytes) -> Iterator[Round]:
    assembler = Assembler()
    for part in map(wire.decode, zstandard.decompress(parts).split(b"\n")):
        yield from assembler.add(part) if isinstance(part, wire.RoundPart) else ()


class RecentRounds:
    """Holds the latest rounds within a memory budget. Any thread may use it."""

    def __init__(self) -> None:
        self._in_order: deque[PackedRound] = deque()
        self._by_group: dict[GroupKey, deque[PackedRound]] = defaultdict(deque)
        self._size_bytes, self._lock = 0, threading.Lock()

    def add(self, round_: PackedRound) -> None:
        with self._lock:
            self._in_order.append(round_)
            self._by_group[round_.group].append(round_)
            self._size_bytes += len(round_.parts) + _OVERHEAD_BYTES
            while self._size_bytes > BUDGET_BYTES:
                oldest = self._in_order.popleft()
                self._size_bytes -= len(oldest.parts) + _OVERHEAD_BYTES
                self._by_group[oldest.group].popleft()
                if not self._by_group[oldest.group]:
                    del self._by_group[oldest.group]

    def within(self, group: GroupKey, span_ms: range) -> list[PackedRound]:
        with self._lock:
            return [each for each in self._by_group.get(group, ()) if each.time_ms in span_ms]
