"""The Faust agent: apply a record, wait for the broker's ack of its findings, and only then checkpoint.

Kafka's committed offsets are not used. A checkpoint holds the offset that belongs to its state, and
the same records give the same findings again, so a crash at any point can only repeat some.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar, cast

import faust
from aiokafka.errors import IllegalStateError
from faust.tables import TableManager
from faust.types import TP, StreamT

from detectors import phrases
from detectors.fleet import TICK_INTERVAL_MS
from detectors.samples import GroupKey
from streams import wire
from streams.detect import checkpoints
from streams.detect.batching import Batch, BatchSchema
from streams.detect.dispatch import Dispatch, Record
from streams.detect.partition import Context, Partition
from streams.kafka import statuses
from streams.kafka.log_reader import LogReader, TopicRecord
from streams.threads import in_daemon_thread

log = logging.getLogger(__name__)

T = TypeVar("T")

_RETRY_SECONDS = 1
_REFETCH_RECORDS = 200
# Deleting a topic takes every partition away, and their state must outlast that to be saved again.
_KEEP_LOST_SECONDS = 60


def _now_ms() -> int:
    return round(time.time() * 1000)


@dataclass(slots=True)
class _OwnedPartition:
    partition: Partition
    dispatch: Dispatch
    generation: int
    saved_at: float = -float("inf")
    save_seconds: float = 0.0
    is_saving: bool = False
    has_unsaved_findings: bool = False
    sought_at: float = -float("inf")
    assigned_at: float = field(default_factory=time.monotonic)
    clocks_ms: dict[GroupKey, int] = field(default_factory=dict)

    def has_silent_group(self) -> bool:
        """Whether any group has had no round since the last call."""
        before, groups = self.clocks_ms, self.partition.fleet.groups
        self.clocks_ms = {key: group.admission.clock_ms for key, group in groups.items()}
        return bool(before.items() & self.clocks_ms.items())


class DetectAgent:
    def __init__(self, app: faust.App, context: Context, partitions: int) -> None:
        self._app, self._context = app, context
        self._owned: dict[int, _OwnedPartition] = {}
        # The leaderless partitions of each topic. A write to one of them would wait, and hold up the others.
        self.leaderless: dict[str, frozenset[int]] = {}
        # The topics whose last write has failed.
        self._failing_topics: set[str] = set()
        # How many times in a row Kafka has taken ticks while the agent was waiting for a record.
        self.unread_ticks, self._is_waiting = 0, True
        kafka = context.kafka
        raw: dict[str, Any] = {"key_type": bytes, "value_type": bytes, "partitions": partitions}
        self._table = app.Table(
            "checkpoints",
            changelog_topic=app.topic(kafka.checkpoints_topic, acks=False, internal=True, allow_empty=True, **raw),
            **raw,
        )
        samples = app.topic(kafka.samples_topic, acks=False, schema=BatchSchema(), partitions=partitions)
        app.agent(samples, name="detect")(self._consume)
        app.timer(TICK_INTERVAL_MS / 1000, name="tick")(self._tick)
        # Statuses have their own timer, so that a slow write delays no tick.
        app.timer(statuses.REFRESH_SECONDS, name="status")(self._write_statuses)

    @property
    def write_problem(self) -> str | None:
        return f"cannot write to {phrases.listed(sorted(self._failing_topics))}" if self._failing_topics else None

    def refill(self) -> None:
        """Writes all that the compacted topics should hold, after one of them was recreated."""
        for owned in self._owned.values():
            owned.partition.open.refresh_all()
        self._app.add_future(self._write_statuses())

    async def save_all(self) -> None:
        """Writes a checkpoint of every partition, each once its findings have been acknowledged."""
        await asyncio.gather(*map(self._save_when_delivered, self._owned.values()))

    async def _save_when_delivered(self, owned: _OwnedPartition) -> None:
        while owned.is_saving or owned.partition.outbox:  # noqa: ASYNC110 - rare, and not worth an event.
            await asyncio.sleep(_RETRY_SECONDS)
        await self._save(owned)

    async def _consume(self, stream: StreamT[Batch]) -> None:
        async for event in stream.events():
            self.unread_ticks, self._is_waiting = 0, False
            owned, batch = self._resume(event.message.partition), cast(Batch, event.value)
            partition = owned.partition
            if batch[-1].offset < partition.position.next_offset:
                await self._seek_forward(owned)
            for stored in batch:
                if stored.offset > partition.position.next_offset:
                    await self._fill_gap(owned, stored.offset)
                if stored.offset == partition.position.next_offset:
                    await self._process(owned, stored, ends_batch=stored is batch[-1])
            self._is_waiting = True

    async def _process(self, owned: _OwnedPartition, stored: TopicRecord, ends_batch: bool) -> None:
        """Applies a record. Findings are written at once, and periodic writes wait for the end of the batch."""
        is_at_end = ends_batch and stored.offset + 1 == self._end_of(owned.partition.number)
        owned.dispatch.apply(stored, is_at_end, _now_ms())
        if ends_batch or owned.partition.outbox:
            if not owned.dispatch.should_hold(_now_ms()):
                await self._deliver_and_save(owned)
            self._context.telemetry.beat()

    def _end_of(self, number: int) -> int:
        """Returns the partition's end as of the last fetch, or 0 if that is not known."""
        with suppress(IllegalStateError, AssertionError):  # Revoked meanwhile.
            return self._app.consumer.highwater(TP(self._context.kafka.samples_topic, number)) or 0
        return 0

    async def _deliver_and_save(self, owned: _OwnedPartition) -> None:
        partition = owned.partition
        if partition.outbox:
            await self._deliver(owned.dispatch.outbox_records)
            partition.outbox.clear()
            owned.has_unsaved_findings = True
        await self._deliver(owned.dispatch.open_records)
        owned.dispatch.note_delivery()
        leaderless = self.leaderless.get(self._context.kafka.checkpoints_topic, ())
        can_save = not owned.is_saving and partition.number not in leaderless
        save_seconds = (each.save_seconds for each in self._owned.values())
        if can_save and checkpoints.is_due(time.monotonic() - owned.saved_at, owned.has_unsaved_findings, save_seconds):
            self._save(owned)

    def _resume(self, number: int) -> _OwnedPartition:
        """Returns the partition's state. After a rebalance, another worker's checkpoint may be newer than memory."""
        owned, generation = self._owned.get(number), self._app.consumer_generation_id
        if owned is None or owned.generation != generation:
            bad = self._context.telemetry.bad_records.labels(self._context.kafka.checkpoints_topic)
            after = owned.partition.position if owned else None
            saved = checkpoints.load_newest(number, self._table.data, after, bad.inc)
            if owned is None or saved:
                partition = Partition(number, self._context, saved)
                owned = self._owned[number] = _OwnedPartition(partition, Dispatch(partition, self._context), generation)
                log.debug("partition %d: resuming from offset %d", number, owned.partition.position.next_offset)
            owned.generation, owned.sought_at = generation, -float("inf")
        return owned

    async def _seek_forward(self, owned: _OwnedPartition) -> None:
        """Seeks to the state's offset. With no committed offsets, Faust starts a partition from its beginning."""
        if time.monotonic() - owned.sought_at < 2 * _RETRY_SECONDS:
            return
        partition = owned.partition
        place, offset = TP(self._context.kafka.samples_topic, partition.number), partition.position.next_offset
        with suppress(IllegalStateError, AssertionError, TimeoutError):  # Revoked meanwhile.
            # The end as of the last fetch may be stale, but asking takes a new connection and ten round trips.
            may_end_before = offset > self._end_of(partition.number)
            if may_end_before and offset > (await self._read(lambda r: r.offsets(partition.number))).stop:
                partition.start_over("its log now ends before the checkpoint")
                return
            await self._app.consumer.seek_wait({place: offset})
        owned.sought_at = time.monotonic()

    async def _fill_gap(self, owned: _OwnedPartition, until_offset: int) -> None:
        """Reads missed records directly. Faust drops some in a rebalance, and ignores them after a seek back."""
        partition = owned.partition

        def refetch(reader: LogReader) -> list[TopicRecord]:
            start = max(partition.position.next_offset, reader.offsets(partition.number).start)
            return list(islice(reader.read(partition.number, range(start, until_offset)), _REFETCH_RECORDS))

        while partition.position.next_offset < until_offset:
            records = await self._read(refetch)
            for stored in records:
                await self._process(owned, stored, ends_batch=stored is records[-1])
            if not records:
                partition.skip_to(until_offset)

    async def _read(self, use: Callable[[LogReader], T]) -> T:
        def run() -> T:
            with closing(LogReader(self._context.kafka, self._context.kafka.samples_topic)) as reader:
                return use(reader)

        return await in_daemon_thread(run)

    async def _deliver(self, records_at: Callable[[int], list[Record]]) -> None:
        """Writes records until Kafka accepts them. Each try builds them again, so that their stated age is right."""
        has_failed = False
        while records := records_at(_now_ms()):
            try:
                await self._send(records)
                return
            except Exception as error:
                if not has_failed:
                    log.warning("cannot deliver findings, and will try until it works: %r", error)
                has_failed = True
                await asyncio.sleep(_RETRY_SECONDS)

    async def _send(self, records: Sequence[Record], partition: int | None = None) -> None:
        topics = {record.topic for record in records}
        try:
            await self._produce(records, partition)
        except Exception:
            self._failing_topics |= topics
            raise
        self._failing_topics -= topics

    async def _produce(self, records: Sequence[Record], partition: int | None) -> None:
        """Writes records and waits for every ack. Faust's `send` returns earlier, and only logs a broker's error."""
        producer = await self._app.maybe_start_producer()
        acks = [
            await producer.send(topic, key, value, partition, None, freshness.to_headers() if freshness else None)
            for topic, key, value, freshness in records
        ]
        for result in await asyncio.gather(*acks, return_exceptions=True):
            if isinstance(result, BaseException):
                raise ConnectionError(f"Kafka did not take a record: {result!r}")

    def _save(self, owned: _OwnedPartition) -> asyncio.Future[None]:
        """Encodes a checkpoint now and writes it in the background, so the next records need not wait for Kafka."""
        partition = owned.partition
        started = time.thread_time()  # Not the wall clock, which a freeze would stretch.
        entries = checkpoints.to_entries(partition.number, partition.checkpoint())
        owned.saved_at, owned.save_seconds = time.monotonic(), time.thread_time() - started
        owned.is_saving, owned.has_unsaved_findings = True, False
        older = checkpoints.outdated_keys(partition.number, self._table.data, partition.position)
        return self._app.add_future(self._write(owned, entries, older))

    async def _write(self, owned: _OwnedPartition, entries: dict[bytes, bytes], older: list[bytes]) -> None:
        """Writes a checkpoint straight to the changelog. `table[key] = value` would not report a failed write."""
        partition, table, topic = owned.partition, self._table.data, self._context.kafka.checkpoints_topic
        *chunks, manifest = (Record(topic, key, value) for key, value in entries.items())
        try:
            table.update(entries)
            await self._send(chunks, partition.number)
            await self._send([manifest], partition.number)
            await self._send([Record(topic, key, None) for key in older], partition.number)
        except Exception as error:
            log.warning("partition %d: could not write a checkpoint, and will try again: %r", partition.number, error)
            table.update(dict.fromkeys(entries, b""))  # Keeps the keys, to delete whichever did arrive.
            owned.has_unsaved_findings = True
        else:
            for key in older:
                table.pop(key, None)
        owned.is_saving = False

    async def _tick(self) -> None:
        """Writes the wall clock into each partition that has a group whose rounds have stopped, so that it notices."""
        assigned = self.assigned_partitions()
        telemetry, topic = self._context.telemetry, self._context.kafka.samples_topic
        if assigned is None:
            return
        self._forget_lost_partitions(assigned)
        partitions = [self._owned[number].partition for number in assigned if number in self._owned]
        if not any(each.fleet.groups for each in partitions):
            self._failing_topics.clear()  # No later write would clear them.
        telemetry.show_groups(
            [group for each in partitions for group in each.fleet.groups.values()], self._context.settings
        )
        skews_ms = self._context.clocks.recent_skews_ms(_now_ms())
        telemetry.clock_skew.rows = {(scraper,): skew_ms / 1000 for scraper, skew_ms in skews_ms.items()}
        lags = {p.number: self._end_of(p.number) - p.position.next_offset for p in partitions}
        telemetry.lag_records.rows = {(str(number),): max(0, lag) for number, lag in lags.items()}
        if all(lag <= 0 for lag in lags.values()):
            telemetry.beat()
        has_ticked = False
        try:
            for number in sorted(set(assigned).difference(self.leaderless.get(topic, ()))):
                owned = self._owned.get(number)
                if owned.has_silent_group() if owned else checkpoints.keys_of(number, self._table.data):
                    await self._send([Record(topic, wire.TICK_KEY, wire.encode_tick(_now_ms()))], number)
                    has_ticked = True
        except Exception as error:
            log.debug("could not write a tick: %r", error)
        else:
            self._failing_topics.discard(topic)  # Also when no tick was needed.
            if has_ticked and self._is_waiting:
                self.unread_ticks += 1

    def _forget_lost_partitions(self, assigned: list[int]) -> None:
        for number, owned in list(self._owned.items()):
            if number in assigned:
                owned.assigned_at = time.monotonic()
            elif time.monotonic() - owned.assigned_at > _KEEP_LOST_SECONDS:
                del self._owned[number]

    async def _write_statuses(self) -> None:
        topic, records = self._context.kafka.status_topic, list[Record]()
        for number in self.assigned_partitions() or ():
            if owned := self._owned.get(number):
                records += owned.dispatch.take_status_records(_now_ms())
                await asyncio.sleep(0)  # In a large fleet, samples must not wait for every partition's statuses.
        was_failing = topic in self._failing_topics
        try:
            await self._send(records)
        except Exception as error:
            if not was_failing:
                log.warning(
                    "cannot write to %s, so statuses will be out of date; detection continues: %r", topic, error
                )

    def owned_partitions(self) -> list[Partition]:
        return [self._owned[number].partition for number in self.assigned_partitions() or () if number in self._owned]

    def assigned_partitions(self) -> list[int] | None:
        """Returns this worker's partitions, or None until a rebalance has ended and the table is recovered."""
        if self._app.rebalancing or not cast(TableManager, self._app.tables).actives_ready:
            return None
        topic = self._context.kafka.samples_topic
        return sorted(place.partition for place in self._app.consumer.assignment() if place.topic == topic)
