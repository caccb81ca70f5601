"""The scraper's bounded buffer of records that the broker has yet to acknowledge."""

import threading
from collections import deque
from typing import NamedTuple

import zstandard

from detectors.samples import GroupKey

# An ordinary round is sent at once, and only a backlog is worth compressing.
_COMPRESS_ABOVE_BYTES = 4 * 2**20
_OVERHEAD_BYTES = 200


class Pending(NamedTuple):
    group: GroupKey
    time_ms: int
    value: bytes
    is_compressed: bool = False
    # By the monotonic clock.
    made_at_seconds: float = 0.0


class Backlog:
    """A first-in, first-out buffer. When full it drops the oldest records, since the newest show the present."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._records: deque[Pending] = deque()
        self._changed = threading.Condition()
        self._compressor = zstandard.ZstdCompressor(level=1)
        self._is_ending = False
        self.size_bytes = 0

    def __len__(self) -> int:
        return len(self._records)

    def put(self, record: Pending, reserved_bytes: int = 0) -> int:
        """Adds a record, and returns how many were dropped. `reserved_bytes` of the limit are in use elsewhere."""
        if self.size_bytes > min(_COMPRESS_ABOVE_BYTES, self._max_bytes // 10):
            # The result is copied, because zstandard's own holds on to memory of the uncompressed size.
            packed = bytes(memoryview(self._compressor.compress(record.value)))
            record = record._replace(value=packed, is_compressed=True)
        dropped = 0
        with self._changed:
            self._records.append(record)
            self.size_bytes += len(record.value) + _OVERHEAD_BYTES
            while self.size_bytes + reserved_bytes > self._max_bytes and len(self._records) > 1:
                self._pop()
                dropped += 1
            self._changed.notify_all()
        return dropped

    def take(self, max_bytes: int, wait_seconds: float) -> list[Pending]:
        """Removes and returns the oldest records, uncompressed."""
        taken, taken_bytes = [], 0
        with self._changed:
            self._changed.wait_for(lambda: self._records or self._is_ending, wait_seconds)
            while self._records and taken_bytes < max_bytes:
                record = self._pop()
                if record.is_compressed:
                    record = record._replace(value=zstandard.decompress(record.value), is_compressed=False)
                taken.append(record)
                taken_bytes += len(record.value)
            self._changed.notify_all()
        return taken

    def end_waiting(self) -> None:
        """From now on `take` returns at once."""
        with self._changed:
            self._is_ending = True
            self._changed.notify_all()

    def wait_until_at_most(self, records: int, wait_seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: len(self._records) <= records, wait_seconds)

    def _pop(self) -> Pending:
        record = self._records.popleft()
        self.size_bytes -= len(record.value) + _OVERHEAD_BYTES
        return record
