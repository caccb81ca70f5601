"""Reads stretches of a topic by offset, outside any consumer group."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple, TypeVar

from kafka import TopicPartition

from streams.kafka.bad_records import BadRecords
from streams.kafka.clients import REQUEST_TIMEOUT_MS, BrokerError, connect_reader, explaining_read_errors
from streams.kafka.freshness import Freshness, freshness_in
from streams.kafka.settings import KafkaSettings

T = TypeVar("T")

# Anyone may write to a topic.
DECODING_ERRORS = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class MissingTopicError(BrokerError):
    pass


class Stored(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None
    time_ms: int = 0
    freshness: Freshness | None = None


class LogReader:
    def __init__(self, settings: KafkaSettings, topic: str) -> None:
        self._consumer, self.topic = connect_reader(settings), topic

    def close(self) -> None:
        self._consumer.close()

    def partitions(self) -> list[int]:
        if self.topic not in self._consumer.topics():
            raise MissingTopicError(f"there is no topic {self.topic} that this user may read; check --topic-prefix")
        return sorted(self._consumer.partitions_for_topic(self.topic))

    def first_sent_since(self, partition: int, time_ms: int) -> int:
        place = TopicPartition(self.topic, partition)
        found = self._consumer.offsets_for_times({place: time_ms})[place]
        return int(found.offset) if found and found.offset >= 0 else self.offsets(partition).stop

    def offsets(self, partition: int) -> range:
        """The offsets that the partition holds now."""
        place = TopicPartition(self.topic, partition)
        return range(self._consumer.beginning_offsets([place])[place], self._consumer.end_offsets([place])[place])

    def read(self, partition: int, wanted: range) -> Iterator[Stored]:
        """Whichever of the wanted records still exist."""
        if not wanted:
            return
        place = TopicPartition(self.topic, partition)
        self._consumer.assign([place])
        self._consumer.seek(place, wanted.start)
        progressed_at = time.monotonic()
        while (
            position := self._consumer.position(place, timeout_ms=REQUEST_TIMEOUT_MS)
        ) is None or position < wanted.stop:
            if time.monotonic() - progressed_at > REQUEST_TIMEOUT_MS / 1000:
                raise BrokerError(f"Kafka stopped answering while {self.topic} was being read")
            for record in self._consumer.poll(timeout_ms=500).get(place, []):
                if record.offset in wanted:
                    yield Stored(
                        record.offset, record.key, record.value, record.timestamp, freshness_in(record.headers)
                    )
                progressed_at = time.monotonic()


def read_latest(
    settings: KafkaSettings, topic: str, decode: Callable[[bytes, Stored], T], bad: BadRecords, why_bad: str
) -> list[T]:
    """Of each key of a compacted topic. A record that cannot be decoded hides no earlier one."""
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
