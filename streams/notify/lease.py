"""A receiver's consumer group, which stores its offsets and picks the one process that delivers.

The member that is assigned partition 0 holds the lease. It reads every partition, because its ledger must be complete.
"""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from streams.kafka.clients import REQUEST_TIMEOUT_MS, connect
from streams.kafka.settings import KafkaSettings

_SESSION_TIMEOUT_MS = 10_000
# Kafka accepts a commit only from a member, and renews its session. The session's last 3 s let a post arrive.
_HOLDS_SECONDS = 7
# This outlasts a rebalance that waits for a dead member.
_JOIN_MS = _SESSION_TIMEOUT_MS + 5_000
# A poll waits for this long even if the consumer joins sooner.
_POLL_MS = 250
_CLOSE_MS = 1_000


class Position(NamedTuple):
    # The first offset of each partition that is not dealt with.
    offsets: Mapping[int, int]
    # The commit's metadata: a pointer to the ledger, and the hashes that stand in for it.
    note: str


class Lease(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, settings: KafkaSettings, receiver_name: str) -> None:
        self.group, self._topic = f"{settings.topic_prefix}.notify.{receiver_name}", settings.alerts_topic
        # This rises with each rebalance, during which another process may have had the lease.
        self.generation = 0
        self.is_assigned, self._is_joining = False, True
        # Two clocks are read: the monotonic clock stops in a suspended machine, and the wall clock can be set back.
        self._proven_at: tuple[float, float] | None = None
        self._settings = settings
        self._consumer = self._connect()
        self._consumer.subscribe([self._topic], listener=self)

    def close(self) -> None:
        self._proven_at = None
        self._consumer.close(autocommit=False, timeout_ms=_CLOSE_MS)

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self._proven_at, self._is_joining = None, True

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self.is_assigned, self._proven_at = any(place.partition == 0 for place in assigned), None
        self.generation += 1
        self._is_joining = False
        # The feed reads the records, so this consumer needs neither them nor a true position.
        for place in assigned:
            self._consumer.pause(place)
            self._consumer.seek(place, 0)

    @property
    def holds(self) -> bool:
        """Whether it is known that no other process can be delivering now."""
        if self._proven_at is None:
            return False
        monotonic_seconds, wall_seconds = self._proven_at
        return max(time.monotonic() - monotonic_seconds, time.time() - wall_seconds) < _HOLDS_SECONDS

    def join(self) -> bool:
        """Joins the group if necessary, and returns whether this process is a member.

        kafka-python throws away a join that ends between two polls, so the polls follow each other without a pause.
        """
        deadline = time.monotonic() + _JOIN_MS / 1000
        self._consumer.poll(timeout_ms=0)
        while self._is_joining and time.monotonic() < deadline:
            self._consumer.poll(timeout_ms=_POLL_MS)
        if self._is_joining:
            self._replace_consumer()
            return False
        return True

    def read(self, partitions: int) -> Position | None:
        """Returns the committed position, or None for a new receiver."""
        found = [
            self._consumer.committed(TopicPartition(self._topic, number), True, REQUEST_TIMEOUT_MS)
            for number in range(partitions)
        ]
        if found[0] is None:
            return None
        return Position({n: each.offset if each else 0 for n, each in enumerate(found)}, found[0].metadata or "")

    def commit(self, position: Position) -> None:
        """Commits the position, which proves the lease. Kafka refuses the commit of a process that has lost it."""
        began_at, generation = (time.monotonic(), time.time()), self.generation
        entries = {
            TopicPartition(self._topic, number): OffsetAndMetadata(offset, "" if number else position.note)
            for number, offset in position.offsets.items()
        }
        self._consumer.commit(entries, timeout_ms=REQUEST_TIMEOUT_MS)
        if self.is_assigned and generation == self.generation:
            self._proven_at = began_at

    def _replace_consumer(self) -> None:
        """A consumer that has lost a join between two polls may never try again, and nothing would be delivered."""
        fresh = self._connect()
        with suppress(KafkaError):
            self.close()
        self._consumer, self._is_joining = fresh, True
        fresh.subscribe([self._topic], listener=self)

    def _connect(self) -> KafkaConsumer:
        return connect(
            KafkaConsumer,
            self._settings,
            group_id=self.group,
            enable_auto_commit=False,
            metrics_enabled=False,
            session_timeout_ms=_SESSION_TIMEOUT_MS,
            heartbeat_interval_ms=1_000,
        )
