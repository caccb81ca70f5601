"""Reads a topic by offset, outside any consumer group. Every reader but Faust is built on `LogReader`."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple, Self, TypeVar

from kafka import TopicPartition

from streams.kafka.bad_records import BadRecords
from streams.kafka.clients import REQUEST_TIMEOUT_MS, BrokerError, connect_reader, explaining_read_errors
from streams.kafka.freshness import Freshness, freshness_in
from streams.kafka.settings import KafkaSettings

T = TypeVar("T")

POLL_MS = 500
# Anyone may write to a topic, so decoding a record can raise any of these.
DECODING_ERRORS = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class MissingTopicError(BrokerError):
    pass


class TopicRecord(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None
    time_ms: int = 0
    freshness: Freshness | None = None
    partition: int = 0
    topic: str = ""

    @property
    def key_text(self) -> str:
        """The key as text. Raises ValueError if the record has no key, or one that is not UTF-8."""
        if self.key is None:
            raise ValueError("the record has no key")
        return self.key.decode()

    @classmethod
    def of(cls, record: Any) -> Self:
        """Converts a record of kafka-python or of aiokafka."""
        freshness = freshness_in(record.headers)
        return cls(record.offset, record.key, record.value, record.timestamp, freshness, record.partition, record.topic)


class LogReader:
    """A connection that reads one topic. Use `read` for a range of offsets. With `follows`, use `seek` and `poll`."""

    def __init__(self, settings: KafkaSettings, topic: str, follows: bool = False) -> None:
        self._consumer, self.topic = connect_reader(settings, follows), topic

    def close(self) -> None:
        self._consumer.close()

    def partitions(self) -> list[int]:
        if self.topic not in self._consumer.topics():
            raise MissingTopicError(f"there is no topic {self.topic} that this user may read; check --topic-prefix")
        return sorted(self._consumer.partitions_for_topic(self.topic))

    def first_sent_since(self, partition: int, time_ms: int) -> int:
        """Returns the offset of the first record written at or after that time, or else the partition's end."""
        place = TopicPartition(self.topic, partition)
        found = self._consumer.offsets_for_times({place: time_ms})[place]
        return int(found.offset) if found and found.offset >= 0 else self.offsets(partition).stop

    def offsets(self, partition: int) -> range:
        """Returns the offsets that the partition holds now."""
        return self.offsets_of([partition])[partition]

    def offsets_of(self, partitions: Iterable[int]) -> dict[int, range]:
        """Returns the offsets that each of the partitions holds now."""
        places = [TopicPartition(self.topic, number) for number in partitions]
        starts, ends = self._consumer.beginning_offsets(places), self._consumer.end_offsets(places)
        return {place.partition: range(starts[place], ends[place]) for place in places}

    def seek(self, offsets: Mapping[int, int]) -> None:
        """Makes `poll` read only these partitions, each from its offset, or from its start if it lacks that offset."""
        self._consumer.assign([TopicPartition(self.topic, number) for number in offsets])
        for number, offset in offsets.items():
            self._consumer.seek(TopicPartition(self.topic, number), offset)

    def poll(self, timeout_ms: int, max_records: int | None = None) -> list[TopicRecord]:
        """Returns the next records. It returns none, and raises nothing, while Kafka is unreachable."""
        return [
            TopicRecord.of(each) for batch in self._consumer.poll(timeout_ms, max_records).values() for each in batch
        ]

    def position(self, partition: int, timeout_ms: int) -> int | None:
        """Returns the offset that `poll` reads next, or None if that is not known in time."""
        position: int | None = self._consumer.position(TopicPartition(self.topic, partition), timeout_ms)
        return position

    def read(self, partition: int, wanted: range) -> Iterator[TopicRecord]:
        """Yields those of the wanted records that still exist."""
        if not wanted:
            return
        self.seek({partition: wanted.start})
        progressed_at = time.monotonic()
        while (position := self.position(partition, REQUEST_TIMEOUT_MS)) is None or position < wanted.stop:
            if time.monotonic() - progressed_at > REQUEST_TIMEOUT_MS / 1000:
                raise BrokerError(f"Kafka stopped answering while {self.topic} was being read")
            for record in self.poll(POLL_MS):
                if record.offset in wanted:
                    yield record
                progressed_at = time.monotonic()


def read_latest(
    settings: KafkaSettings, topic: str, decode: Callable[[bytes, TopicRecord], T], bad: BadRecords, why_bad: str
) -> list[T]:
    """Returns the latest value of each key of a compacted topic. A record that cannot be decoded is skipped."""
    latest: dict[bytes | None, T] = {}
    with closing(LogReader(settings, topic)) as reader, explaining_read_errors(topic):
        for number in reader.partitions():
            for stored in reader.read(number, reader.offsets(number)):
                try:
                    if stored.value:
                        latest[stored.key] = decode(stored.value, stored)
                    else:
                        latest.pop(stored.key, None)
                except DECODING_ERRORS:
                    bad.note(topic, number, stored.offset, why_bad)
    return list(latest.values())
