"""Delivers the alerts topic to one receiver, while this process holds its lease."""

import asyncio
import logging
import time
from dataclasses import dataclass
from functools import partial

import aiohttp
from kafka.errors import AuthorizationError, KafkaError, OffsetMetadataTooLargeError

from streams.errors import InputError
from streams.http_client import create_session
from streams.kafka.bad_records import BadRecords
from streams.kafka.clients import BrokerError, cannot_join
from streams.kafka.settings import KafkaSettings
from streams.notify.delivery import Delivery
from streams.notify.feed import Feed
from streams.notify.lease import Lease, Position
from streams.notify.ledger_topic import LedgerTopic
from streams.notify.metrics import NotifierMetrics
from streams.notify.receiver import Receiver
from streams.notify.silence_store import Silences
from streams.notify.topic_monitor import TopicMonitor, describe_problem
from streams.threads import in_daemon_thread

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.5
# Beyond this many, events wait in Kafka, and not in the ledger.
_MAX_QUEUED = 500
_MAX_POLLS, _PRESENT_SECONDS = 50, 60
# Nothing is sent while Kafka is away, and an alert that runs out looks like a recovery.
_ALERT_LIFETIME_SECONDS = 3600


@dataclass
class _LeaseState:
    """This process's state for as long as no other process has delivered to the receiver."""

    delivery: Delivery
    committed: Position | None
    # When the last applied snapshot was taken. A snapshot from before the lease was gained is out of date.
    snapshot_at: float
    # The position that is being committed. Kafka may have stored it even if the commit fails.
    intended: Position | None = None
    note: str | None = None


class ReceiverLoop:
    def __init__(
        self,
        settings: KafkaSettings,
        receiver: Receiver,
        ledgers: LedgerTopic,
        monitor: TopicMonitor,
        silences: Silences,
        metrics: NotifierMetrics,
        bad: BadRecords,
    ) -> None:
        self._settings, self._receiver, self._ledgers = settings, receiver, ledgers
        self._monitor, self._silences, self._metrics, self._bad = monitor, silences, metrics, bad
        self.not_ready: str | None = "starting"
        self.is_stopping = False
        self._started_at_seconds = time.time()
        self._state: _LeaseState | None = None
        self._generation = 0

    async def run(self) -> None:
        self._lease = await in_daemon_thread(lambda: Lease(self._settings, self._receiver.name))
        self._feed = await in_daemon_thread(lambda: Feed(self._settings, self._bad))
        async with create_session() as session:
            while not self.is_stopping:
                try:
                    await self._turn(session)
                except (KafkaError, BrokerError) as error:
                    self._note_problem(error)
                    await asyncio.sleep(_PAUSE_SECONDS)
        await in_daemon_thread(self._lease.close)
        await in_daemon_thread(self._feed.close)

    async def _turn(self, session: aiohttp.ClientSession) -> None:
        topic = self._settings.deliveries_topic
        self._ledgers.follow_topic(self._monitor.id_of(topic), self._monitor.has_leader(topic))
        if self._state:
            self._state.delivery.sender.show_pending()
        if not await in_daemon_thread(self._lease.join):
            raise BrokerError(cannot_join(self._lease.group))
        if (generation := self._lease.generation) != self._generation:
            await self._follow_lease()
            self._generation = generation
        if state := self._state:
            await self._read(state)
            await self._commit(state)
            if state.delivery.sender.has_work:
                await state.delivery.send(session, lambda: self._lease.holds)
                # Commit now, because the next join may pass the lease to another process.
                await self._commit(state)
        else:
            await asyncio.sleep(_PAUSE_SECONDS)
        if self._generation:
            if self.not_ready not in (None, "starting"):
                log.info("%s: Kafka answers again", self._receiver.name)
            self.not_ready = None

    async def _follow_lease(self) -> None:
        name = self._receiver.name
        if not self._lease.is_assigned:
            self._state = None
            self._metrics.show_pending(name, 0)
            log.info("%s: standing by, because another notify process delivers to this receiver", name)
            return
        stored = await in_daemon_thread(lambda: self._lease.read(self._monitor.alerts.partitions))
        # Another process would have committed before it sent anything.
        if self._state and stored in (None, self._state.committed, self._state.intended):
            self._state.committed = stored
            return
        self._state = None
        self._state = _LeaseState(await in_daemon_thread(partial(self._load, stored)), stored, time.monotonic())
        self._monitor.hurry()
        log.info("%s: delivering from %s", name, self._settings.alerts_topic)

    def _load(self, stored: Position | None) -> Delivery:
        ledger, layout = self._ledgers.load(stored.note if stored else None), self._monitor.alerts
        delivery = Delivery(self._receiver, ledger, self._silences, self._metrics, _ALERT_LIFETIME_SECONDS)
        offsets = stored.offsets if stored else self._feed.first_written_since(self._started_at_seconds, layout)
        if not ledger.offsets:
            for arrival in self._feed.read_before(offsets, layout):
                delivery.recall(arrival.notice, arrival.is_late)
        self._feed.seek({n: max(offset, ledger.offsets.get(n, 0)) for n, offset in offsets.items()}, layout)
        return delivery

    async def _read(self, state: _LeaseState) -> None:
        delivery, feed = state.delivery, self._feed
        delivery.sender.is_remembered = self._ledgers.is_kept
        # The first commit shows whether the ledger can be kept, and so whether to fold.
        if state.intended is None:
            return
        # Read as far ahead as there is room, so that a pager is not paged for incidents that ended long ago.
        for _ in range(_MAX_POLLS):
            if (room := _MAX_QUEUED - len(delivery.outbox.queue)) <= 0:
                await asyncio.sleep(0 if delivery.sender.has_work else _PAUSE_SECONDS)
                break
            may_wait = not (delivery.sender.has_work and delivery.sender.is_current)
            arrivals = await in_daemon_thread(partial(feed.poll, room, self._monitor.alerts, may_wait))
            for arrival in arrivals:
                delivery.offer(*arrival)
            if not arrivals or arrivals[-1].notice.written_at_seconds > time.time() - _PRESENT_SECONDS:
                break
        snapshot = self._monitor.latest
        if snapshot and snapshot.begun_at > state.snapshot_at and feed.has_reached(snapshot.ends):
            if snapshot.open_notices is not None:
                delivery.confirm(snapshot.open_notices)
            state.snapshot_at, delivery.sender.is_current = snapshot.begun_at, True
        delivery.plan()

    async def _commit(self, state: _LeaseState) -> None:
        """Stores the ledger and commits. This precedes each post, to prove the lease and to inform any successor."""
        delivery = state.delivery
        if delivery.take_change() or self._ledgers.is_due:
            state.note = None
        if state.note is None:
            delivery.ledger.offsets = dict(self._feed.positions)
            state.note = await in_daemon_thread(partial(self._ledgers.store, delivery.ledger))
        state.intended = Position(self._feed.positions | delivery.outbox.first_offsets(), state.note)
        if state.intended != state.committed or (delivery.sender.has_work and not self._lease.holds):
            try:
                await in_daemon_thread(partial(self._lease.commit, state.intended))
            except OffsetMetadataTooLargeError:
                state.note = state.note.rpartition(" ")[0]
                raise
            state.committed = state.intended

    def _note_problem(self, error: Exception) -> None:
        if isinstance(error, AuthorizationError) and self.not_ready == "starting":
            raise InputError(
                f"Kafka does not allow this user to read {self._settings.alerts_topic} "
                f"in the group {self._lease.group}; check its ACLs"
            ) from None
        problem = describe_problem(error)
        if self.not_ready in (None, "starting"):
            log.warning("%s: %s; nothing is sent until Kafka can be used again", self._receiver.name, problem)
        self.not_ready = problem
