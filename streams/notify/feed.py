"""Reads the alerts topic for one receiver, and tells a backlog from a rehearsal and from a slow clock."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import NamedTuple

from streams.kafka.bad_records import BadRecords
from streams.kafka.clients import BrokerError
from streams.kafka.log_reader import LogReader, TopicRecord
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import TopicLayout, describe_leaderless
from streams.notify.ledger import Place
from streams.notify.notice import Notice

# A finding made this long after its round comes from a worker that is catching up.
_LATE_SECONDS = 300
# A receiver without a ledger reads this far back in each partition. The open topic has any older open incidents.
_RECALLED_RECORDS = 5_000
_POLL_MS = 200


class Arrival(NamedTuple):
    notice: Notice
    is_late: bool
    place: Place


class Feed:
    def __init__(self, settings: KafkaSettings, bad: BadRecords) -> None:
        self._settings, self._bad = settings, bad
        self._reader = LogReader(settings, settings.alerts_topic, follows=True)
        self._topic, self._topic_id = settings.alerts_topic, ""
        # The next offset to read in each partition.
        self.positions: dict[int, int] = {}

    def close(self) -> None:
        self._reader.close()

    def first_written_since(self, time_seconds: float, layout: TopicLayout) -> dict[int, int]:
        if problem := describe_leaderless({self._topic: layout}):
            raise BrokerError(problem)
        with closing(LogReader(self._settings, self._topic)) as reader:
            return {number: reader.first_sent_since(number, int(time_seconds * 1000)) for number in layout.led}

    def read_before(self, offsets: Mapping[int, int], layout: TopicLayout) -> Iterator[Arrival]:
        with closing(LogReader(self._settings, self._topic)) as reader:
            for number in layout.led:
                held = reader.offsets(number)
                # A position past the end belongs to a topic that was deleted, and the new one is read from its start.
                stop = offsets.get(number, 0) if offsets.get(number, 0) <= held.stop else 0
                yield from self._arrivals(reader.read(number, range(max(held.start, stop - _RECALLED_RECORDS), stop)))

    def seek(self, offsets: Mapping[int, int], layout: TopicLayout) -> None:
        """Continues from these offsets. A partition that does not hold its offset is read from its start."""
        self.positions, self._topic_id = {n: offsets.get(n, 0) for n in range(layout.partitions)}, layout.topic_id
        self._reader.seek(self.positions)

    def has_reached(self, ends: Mapping[int, int]) -> bool:
        return all(self.positions.get(number, 0) >= end for number, end in ends.items())

    def poll(self, max_records: int, layout: TopicLayout, may_wait: bool) -> list[Arrival]:
        if layout.topic_id != self._topic_id:
            self.seek({}, layout)
        elif layout.partitions != len(self.positions):
            self.seek(self.positions, layout)
        records = self._reader.poll(_POLL_MS if may_wait else 1, max_records)
        self.positions |= {each.partition: each.offset + 1 for each in records}
        if may_wait and not records:  # Retention and transaction markers leave offsets that no record has.
            for number in layout.led:
                position = self._reader.position(number, _POLL_MS)
                self.positions[number] = self.positions[number] if position is None else position
        return list(self._arrivals(records))

    def _arrivals(self, records: Iterable[TopicRecord]) -> Iterator[Arrival]:
        for record in records:
            try:
                yield _arrival(record)
            except ValueError:
                self._bad.note(self._topic, record.partition, record.offset)


def _arrival(record: TopicRecord) -> Arrival:
    """Decodes a record and judges whether it is late, by the age in its headers or else by the finding's time."""
    notice, freshness = Notice(record.value or b"", record.time_ms / 1000), record.freshness
    if freshness:
        notice = notice.with_age(freshness.age_ms / 1000)
    is_old = notice.written_at_seconds - notice.happened_at_seconds > _LATE_SECONDS
    is_rehearsal = freshness and freshness.is_rehearsal
    return Arrival(notice, is_old and not is_rehearsal, Place(record.partition, record.offset))
