"""Counts the records that a reader steps over. Anyone may write to a topic."""

import logging
import threading

from streams.telemetry import Telemetry

log = logging.getLogger(__name__)

# Topics are read again and again, and a flood must not grow this memory without bound.
_MOST_REMEMBERED_RECORDS = 20_000
# After this many, only the 16th, the 32nd and so on are logged, so that bad records cannot flood the log.
_ALL_LOGGED_RECORDS = 10


class BadRecords:
    """Counts and logs invalid records. A record counts once, however many threads read it and however often."""

    def __init__(self, telemetry: Telemetry | None = None) -> None:
        self.count = 0
        self._telemetry, self._lock = telemetry, threading.Lock()
        self._seen: dict[tuple[str, int, int], None] = {}

    def note(self, topic: str, partition: int, offset: int, reason: str = "not a finding") -> None:
        with self._lock:
            if (topic, partition, offset) in self._seen:
                return
            self._seen[topic, partition, offset] = None
            if len(self._seen) > _MOST_REMEMBERED_RECORDS:
                del self._seen[next(iter(self._seen))]
            self.count += 1
            if self._telemetry:
                self._telemetry.bad_records.labels(topic).inc()
            if self.count <= _ALL_LOGGED_RECORDS or self.count.bit_count() == 1:
                log.warning(
                    "skipping the record at offset %d of %s, partition %d: %s", offset, topic, partition, reason
                )

    def log_total(self) -> None:
        """Logs the total, for a command that ends and so exports no metrics."""
        if self.count:
            log.warning("left out %d record(s) that cannot be read", self.count)
