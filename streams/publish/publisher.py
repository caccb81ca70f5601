"""Sends rounds to the samples topic from a thread of its own, in order, however long the broker is away."""

import logging
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

from kafka import KafkaProducer

from detectors.fleet import MAX_GROUPS
from detectors.samples import GroupKey, Round
from streams import wire
from streams.errors import InputError
from streams.kafka.clients import DELIVERY_TIMEOUT_MS, BrokerError, connect_producer
from streams.kafka.freshness import Freshness
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import describe_leaderless, ensure_topics, partition_for
from streams.publish.backlog import Backlog, Pending
from streams.telemetry import STARTING, Telemetry

log = logging.getLogger(__name__)

_IN_FLIGHT_BYTES = 4 * 2**20  # kafka-python itself would buffer without bound.
_RETRY_SECONDS = 1
_IDLE_SECONDS = 1
_LOG_EVERY_SECONDS = 60
_CHECK_LEADERS_EVERY_SECONDS = 5
_AWAY = "Kafka is not taking samples"


class Publisher:
    def __init__(
        self,
        settings: KafkaSettings,
        buffer_bytes: int,
        telemetry: Telemetry,
        partition_of: dict[GroupKey, int],
        is_rehearsal: bool = False,
    ) -> None:
        self._is_rehearsal = is_rehearsal
        self._settings, self._telemetry, self._partition_of = settings, telemetry, partition_of
        self._buffer_bytes, self._backlog = buffer_bytes, Backlog(buffer_bytes)
        # Records wait in `_held` while their partition has no leader, and leave through `_released`.
        self._held, self._released = Backlog(buffer_bytes), Backlog(buffer_bytes)
        self._leaderless: frozenset[int] = frozenset()
        self._no_leader: str | None = None
        self._leaders_checked_at = -float("inf")
        self._shown: str | None = None
        self._in_flight: list[Pending] = []
        self._producer: KafkaProducer | None = None
        self._is_closing = False
        self._dropped, self._drops_logged_at = 0, -float("inf")
        self._thread = threading.Thread(target=self._deliver_until_closed, daemon=True)
        self._thread.start()

    def publish(self, rounds: Iterable[Round]) -> None:
        """Queues the rounds for delivery, and never blocks."""
        for round_ in rounds:
            for value in wire.encode_round(round_):
                self._put(self._backlog, Pending(round_.group, round_.time_ms, value, made_at_seconds=time.monotonic()))
        self._telemetry.buffer_bytes.set(self._size_bytes)
        if self._dropped and time.monotonic() - self._drops_logged_at >= _LOG_EVERY_SECONDS:
            log.warning(
                "the buffer of samples waiting for Kafka is full: dropped the %d oldest record(s)", self._dropped
            )
            self._dropped, self._drops_logged_at = 0, time.monotonic()

    def wait_for_room(self, records: int, wait_seconds: float) -> bool:
        return self._backlog.wait_until_at_most(records, wait_seconds)

    def close(self, wait_seconds: float) -> int:
        """Delivers for up to `wait_seconds`, and returns how many records were not delivered."""
        self._is_closing = True
        self._backlog.end_waiting()
        self._thread.join(wait_seconds)
        if lost := len(self._backlog) + len(self._held) + len(self._released) + len(self._in_flight) + self._dropped:
            log.warning("stopping with %d record(s) that Kafka has not received", lost)
        return lost

    @property
    def _size_bytes(self) -> int:
        return self._backlog.size_bytes + self._held.size_bytes + self._released.size_bytes

    def _put(self, backlog: Backlog, record: Pending) -> None:
        elsewhere_bytes = self._size_bytes - backlog.size_bytes
        # Held records may take only half the buffer, which leaves room for the partitions that work.
        dropped = backlog.put(record, self._buffer_bytes // 2 if backlog is self._held else elsewhere_bytes)
        self._telemetry.buffer_dropped.inc(dropped)
        self._dropped += dropped

    def _deliver_until_closed(self) -> None:
        is_away = False
        while self._in_flight or self._released or self._backlog or not self._is_closing:
            self._in_flight = self._in_flight or self._take()
            if not self._in_flight:
                continue
            try:
                self._deliver(self._in_flight)
            except Exception as error:
                if not is_away:
                    log.warning("cannot deliver to Kafka, so samples are buffered until it is back: %s", error)
                is_away = True
                self._shown = self._telemetry.not_ready = _AWAY
                self._disconnect()
                time.sleep(_RETRY_SECONDS)
                continue
            if is_away:
                log.warning("Kafka is back; delivering %d buffered record(s)", len(self._backlog))
            # Any other reason for not being ready was set by the source, which clears it itself.
            if self._telemetry.not_ready in (None, STARTING, self._shown):
                self._shown = self._telemetry.not_ready = self._no_leader
            is_away, self._in_flight = False, []
            self._telemetry.buffer_bytes.set(self._size_bytes)
        self._disconnect()

    def _take(self) -> list[Pending]:
        """Returns the next batch. Leaders are checked only between batches, so nothing overtakes a held record."""
        is_due = time.monotonic() - self._leaders_checked_at > _CHECK_LEADERS_EVERY_SECONDS
        if self._leaderless and is_due and not self._released:
            with suppress(InputError):  # The next delivery says so.
                leaderless = self._find_leaderless()
                if self._leaderless - leaderless:
                    self._held, self._released = self._released, self._held
                self._leaderless = leaderless
        return (self._released or self._backlog).take(_IN_FLIGHT_BYTES, wait_seconds=_IDLE_SECONDS)

    def _find_leaderless(self) -> frozenset[int]:
        topic, self._leaders_checked_at = self._settings.samples_topic, time.monotonic()
        layout = ensure_topics(self._settings, [topic])[topic]
        no_leader = describe_leaderless({topic: layout})
        if no_leader and len(layout.leaderless) == layout.partitions:
            raise BrokerError(no_leader)
        if no_leader and no_leader != self._no_leader:
            log.warning("%s; samples for those partitions are buffered, and the others are delivered", no_leader)
        self._no_leader = no_leader
        return layout.leaderless

    def _deliver(self, records: list[Pending]) -> None:
        topic = self._settings.samples_topic
        if self._producer is None:
            self._leaderless |= self._find_leaderless()
            self._producer = connect_producer(self._settings)
        partitions = len(self._producer.partitions_for(topic))
        acks, held = [], []
        placed: dict[GroupKey, int] = {}
        for record in records:
            key = wire.group_key(record.group)
            partition = partition_for(key, partitions)
            before = placed.get(record.group, self._partition_of.get(record.group, partition))
            if not self._leaderless.isdisjoint((before, partition)):
                held.append(record)
                continue
            if before != partition and before < partitions:
                log.warning("%s moves to partition %d, where its detection starts afresh", record.group, partition)
                moved = wire.encode_moved(record.group, record.time_ms)
                acks.append(self._producer.send(topic, key=key, value=moved, partition=before))
            placed[record.group] = partition
            waited_ms = round((time.monotonic() - record.made_at_seconds) * 1000)
            headers = Freshness(waited_ms, self._is_rehearsal).to_headers()
            acks.append(self._producer.send(topic, key=key, value=record.value, headers=headers, partition=partition))
        for ack in acks:
            ack.get()
        for record in held:
            self._put(self._held, record)
        if len(self._partition_of) > MAX_GROUPS:
            self._partition_of.clear()
        self._partition_of |= placed

    def _disconnect(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            # Closing raises, and leaves the producer running, unless all it holds has had time to fail.
            with suppress(Exception):
                producer.close(timeout=2 * DELIVERY_TIMEOUT_MS / 1000)
