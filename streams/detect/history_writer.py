"""Writes the history and evidence topics beside the detection, which never waits for it.

It has a producer of its own, so a topic that is missing, forbidden or slow holds up no finding.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import NamedTuple

from kafka import KafkaProducer
from kafka.errors import KafkaError

from detectors.window.hours import Hour
from streams.backoff import Backoff
from streams.detect.history_records import Block
from streams.detect.partition import Partition
from streams.errors import InputError
from streams.history import hours
from streams.history.evidence import is_kept
from streams.kafka.clients import DELIVERY_TIMEOUT_MS, connect_producer
from streams.kafka.evidence import write_block
from streams.kafka.history import FINISHED_PARTITION, UNFINISHED_PARTITION
from streams.kafka.log_reader import LogReader
from streams.kafka.recreation import keep_topics, until_topics_may_differ
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import TopicLayout, ensure_topics
from streams.recordings.from_kafka import first_offset_since, records_in
from streams.threads import in_daemon_thread

log = logging.getLogger(__name__)

_POLL_SECONDS, _CHECK_TOPICS_EVERY_SECONDS, _LOG_EVERY_SECONDS = 2, 10, 3600
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 5, 120
# An outage opens incidents in every group at once, and copying their samples must leave the interpreter to detection.
_MOST_TIME_SHARE = 0.2


class _HourRecord(NamedTuple):
    key: bytes
    value: bytes
    partition: int


class _OutputTopic:
    """One of the two topics, which may be out of use for a while."""

    def __init__(self, name: str, consequence: str) -> None:
        self.name, self._consequence = name, consequence
        # The topic's layout when it was last checked.
        self.layout: TopicLayout | None = None
        self.exists = False
        self._warned_at: float | None = None
        self._retry_at, self._backoff = 0.0, Backoff(_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)

    @property
    def is_usable(self) -> bool:
        return self.exists and time.monotonic() >= self._retry_at

    def note_failure(self, error: Exception) -> None:
        if self._warned_at is None or time.monotonic() - self._warned_at > _LOG_EVERY_SECONDS:
            self._warned_at = time.monotonic()
            log.warning(
                "cannot write to %s, so %s; detection goes on, and this worker will keep trying (%s)",
                *(self.name, self._consequence, error),
                exc_info=None if isinstance(error, InputError | KafkaError) else error,
            )
        if self.exists:
            self._retry_at = time.monotonic() + self._backoff.next_seconds()

    def note_success(self) -> None:
        if self._warned_at is not None:
            log.info("%s is being written again", self.name)
        self._warned_at = None
        self._backoff.reset()


class HistoryWriter:
    """Writes both topics. It touches partitions only on the event loop, and gives its threads immutable data."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self._kafka = kafka
        self._history = _OutputTopic(kafka.history_topic, "the review will have no hourly summaries")
        self._evidence = _OutputTopic(
            kafka.evidence_topic, "an incident's charts will last only as long as its samples"
        )
        # This returns the partitions that this worker owns now.
        self.partitions: Callable[[], list[Partition]] = list

    async def run(self) -> None:
        await asyncio.gather(
            self._keep_topics(),
            self._repeat(self._history, self._write_hours),
            self._repeat(self._evidence, self._copy_evidence),
        )

    async def finish(self) -> None:
        """Writes every hour as it stands, before the worker stops."""
        if self._history.exists:
            self._refresh_all()
            try:
                await self._write_hours()
            except (InputError, KafkaError) as error:
                self._history.note_failure(error)

    async def _keep_topics(self) -> None:
        outputs = (self._history, self._evidence)
        while True:
            for output in outputs:
                await self._keep(output)
            if all(output.exists for output in outputs):
                known = {output.name: output.layout for output in outputs if output.layout}
                await until_topics_may_differ(self._kafka, known, _CHECK_TOPICS_EVERY_SECONDS)
            else:
                await asyncio.sleep(_CHECK_TOPICS_EVERY_SECONDS)

    async def _keep(self, output: _OutputTopic) -> None:
        kafka, name, known = self._kafka, output.name, output.layout
        try:
            check = partial(keep_topics, kafka, {name: known}) if known else partial(ensure_topics, kafka, [name])
            output.layout, output.exists = (await in_daemon_thread(check))[name], True
        except Exception as error:  # Nothing here may end the worker.
            output.exists = False
            output.note_failure(error)
        if known and output.layout and output.layout.topic_id != known.topic_id:
            log.warning("%s was recreated, and what it held is lost", name)
            self._refresh_all()

    def _refresh_all(self) -> None:
        for partition in self.partitions():
            partition.history.refresh_all()

    async def _repeat(self, output: _OutputTopic, write: Callable[[], Awaitable[bool]]) -> None:
        """Calls `write` again and again. `write` returns whether it had anything to write."""
        while True:
            try:
                while output.is_usable and await write():
                    output.note_success()
            except Exception as error:  # Nothing here may end the worker.
                output.note_failure(error)
            await asyncio.sleep(_POLL_SECONDS)

    async def _write_hours(self) -> bool:
        histories, records = [partition.history for partition in self.partitions()], list[_HourRecord]()
        finished = [list(history.unwritten.hours) for history in histories]
        for history, of_partition in zip(histories, finished, strict=True):
            records += _records_of(of_partition, FINISHED_PARTITION)
            records += _records_of(history.take_unfinished_hours(time.monotonic()), UNFINISHED_PARTITION)
        try:
            if records:
                await in_daemon_thread(partial(self._send, records))
        except Exception:
            self._refresh_all()
            raise
        for history, of_partition in zip(histories, finished, strict=True):
            history.note_written(of_partition)
        return bool(records)

    async def _copy_evidence(self) -> bool:
        has_copied = False
        for partition in self.partitions():
            if blocks := partition.history.due_blocks(time.monotonic()):
                copy = partial(self._copy, partition.number, blocks, partition.position.next_offset)
                spent_seconds, has_copied = await in_daemon_thread(copy), True
                for block in blocks:
                    partition.history.note_copied(block)
                await asyncio.sleep(spent_seconds * (1 / _MOST_TIME_SHARE - 1))
        return has_copied

    def _send(self, records: Sequence[_HourRecord]) -> None:
        with self._producer() as producer:
            sent = [producer.send(self._history.name, value, key, partition=number) for key, value, number in records]
            for each in sent:
                each.get()

    def _copy(self, number: int, blocks: Sequence[Block], stop_offset: int) -> float:
        """Copies the blocks in one pass over the partition, and returns the CPU time that this took."""
        started, pods = time.thread_time(), {block.group: block.pods for block in blocks}
        found: dict[object, list[bytes]] = {}
        with closing(LogReader(self._kafka, self._kafka.samples_topic)) as reader:
            by_time = first_offset_since(reader, number, min(block.times_ms.start for block in blocks))
            offsets = range(max(by_time, min(block.from_offset for block in blocks)), stop_offset)
            for each in records_in(reader, number, offsets, {block.group: block.times_ms for block in blocks}):
                if is_kept(each.time_ms, each.interval_ms, pods[each.group]):
                    found.setdefault(each.group, []).append(each.value)
        if found:
            with self._producer() as producer:
                for block in (each for each in blocks if each.group in found):
                    write_block(producer, self._evidence.name, block.group, block.times_ms, found[block.group])
        return time.thread_time() - started

    @contextmanager
    def _producer(self) -> Iterator[KafkaProducer]:
        """Opens a producer for one write. Writes are minutes apart, and a kept producer would poll for metadata."""
        producer = connect_producer(self._kafka)
        try:
            yield producer
        finally:
            # Closing raises, and leaves the producer running, unless all that it holds has had time to fail.
            producer.close(timeout=2 * DELIVERY_TIMEOUT_MS / 1000)


def _records_of(written: Sequence[Hour], partition: int) -> list[_HourRecord]:
    return [_HourRecord(hours.key_of(hour), hours.encode(hour), partition) for hour in written]
