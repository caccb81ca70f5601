"""Runs the notifiers for `watch`, without Kafka. Ledgers are kept in memory, and in the state folder if any."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

from streams.http_client import create_session
from streams.notify.delivery import Delivery
from streams.notify.ledger import Ledger, decode_ledger, encode_ledger
from streams.notify.metrics import NotifierMetrics
from streams.notify.notice import Notice
from streams.notify.receiver import Receiver
from streams.notify.silence_store import Silences
from streams.state.folder import StateFolder
from streams.telemetry import Telemetry
from streams.threads import in_daemon_thread

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.25
# A post that is cut off may have arrived, and would be sent twice. So it gets a moment to finish.
_FLUSH_SECONDS = 3
# An alert that expires looks like a recovery, so this outlasts a restart. A forgotten alert also stays for this long.
_ALERT_LIFETIME_SECONDS = 600


@asynccontextmanager
async def notifying(
    receivers: Sequence[Receiver],
    telemetry: Telemetry,
    silences: Silences,
    state: StateFolder | None = None,
    known_events: Sequence[bytes] = (),
) -> AsyncIterator[Callable[[bytes], None]]:
    """Yields a function that takes an encoded finding and never waits.

    `known_events` come from the saved state: the last events that were made, and the latest of each open incident.
    """
    metrics = NotifierMetrics(telemetry, receivers)
    known = [Notice(encoded, time.time()) for encoded in known_events]
    loops = [_DirectLoop(receiver, silences, metrics, state, known) for receiver in receivers]
    tasks = [asyncio.create_task(loop.run()) for loop in loops]

    def notify(encoded: bytes) -> None:
        for loop, task in zip(loops, tasks, strict=True):
            if task.done():
                task.result()  # A delivery loop that has crashed must not leave a process that looks well.
            loop.offer(Notice(encoded, time.time()))

    try:
        yield notify
    finally:
        for loop in loops:
            loop.stop()
        with suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_SECONDS):
                await asyncio.gather(*tasks, return_exceptions=True)
        for loop in loops:
            loop.warn_of_undelivered()


class _DirectLoop:
    def __init__(
        self,
        receiver: Receiver,
        silences: Silences,
        metrics: NotifierMetrics,
        state: StateFolder | None,
        known: Sequence[Notice],
    ) -> None:
        self._state, self._name = state, f"notifier.{receiver.name}"
        self._delivery = delivery = Delivery(receiver, self._load(), silences, metrics, _ALERT_LIFETIME_SECONDS)
        delivery.sender.is_current = True
        for notice in known:
            delivery.offer(notice)
        delivery.close(
            delivery.ledger.incidents.keys() - {each.id for each in known}, "watch lost track of it in a restart"
        )
        self._wake, self._is_stopping = asyncio.Event(), False

    def offer(self, notice: Notice) -> None:
        self._delivery.offer(notice)
        self._wake.set()

    def stop(self) -> None:
        """Makes `run` return as soon as nothing more can be sent straight away."""
        self._is_stopping = True
        self._wake.set()

    async def run(self) -> None:
        """Delivers until stopped. Posts have a task of their own, so a slow receiver does not delay saving."""
        delivery, sending = self._delivery, None
        async with create_session() as session, asyncio.TaskGroup() as tasks:
            while True:
                self._wake.clear()
                is_idle = sending is None or sending.done()
                delivery.tracker.confirm_all(time.time())
                delivery.plan(self._is_stopping)
                if delivery.take_change() and self._state:
                    await in_daemon_thread(partial(self._state.write, self._name, encode_ledger(delivery.ledger)))
                if is_idle and delivery.sender.has_work:
                    sending = tasks.create_task(delivery.send(session))
                    sending.add_done_callback(lambda _: self._wake.set())
                elif is_idle and self._is_stopping and not self._wake.is_set():
                    return
                with suppress(TimeoutError):
                    async with asyncio.timeout(_IDLE_SECONDS):
                        await self._wake.wait()

    def warn_of_undelivered(self) -> None:
        if count := len(self._delivery.outbox.queue):
            fate = "which will be sent after the next start" if self._state else "which are lost without --state"
            log.warning("%s: stopping with %d finding(s) not delivered, %s", self._delivery.receiver.name, count, fate)

    def _load(self) -> Ledger:
        stored = self._state.read(self._name) if self._state else None
        try:
            return decode_ledger(stored) if stored else Ledger()
        except ValueError as error:
            log.warning("cannot use the saved %s, because %s; the open incidents will be sent again", self._name, error)
            return Ledger()
