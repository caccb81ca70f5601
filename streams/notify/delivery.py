"""Turns findings into one receiver's posts, through the tracker, page grouper, escalator, outbox and sender.

The caller repeats these steps: `offer` each new finding, `plan`, store the ledger if it has changed, `send`, and store
the ledger again.
"""

import logging
import time
from collections.abc import Callable, Collection, Iterable

import aiohttp

from streams.notify.escalation import Escalator
from streams.notify.folding import PageGrouper
from streams.notify.ledger import Ledger, Place, Queued
from streams.notify.metrics import NotifierMetrics
from streams.notify.notice import Notice
from streams.notify.outbox import Outbox
from streams.notify.receiver import Receiver
from streams.notify.sender import Sender
from streams.notify.silence_store import Silences
from streams.notify.tracker import Tracker

log = logging.getLogger(__name__)

MAX_PENDING = 5_000


class Delivery:
    def __init__(
        self, receiver: Receiver, ledger: Ledger, silences: Silences, metrics: NotifierMetrics, lifetime_seconds: float
    ) -> None:
        """`lifetime_seconds` is how long Alertmanager keeps an alert that is not sent again."""
        self.receiver, self.ledger = receiver, ledger
        self.tracker, self.outbox = Tracker(receiver.settings, ledger, silences), Outbox(ledger)
        self.sender = Sender(receiver, ledger, self.outbox, metrics, lifetime_seconds)
        self._grouper = PageGrouper(
            ledger,
            receiver.settings.max_pages,
            receiver.update_seconds,
            is_silenced=lambda data: bool(silences.in_force(time.time()).silencing(data)),
        )
        # Slack and the webhook show each event, so only a pager needs a new alert to be noticed.
        self._escalator = Escalator(ledger, has_labels=receiver.needs_resending) if receiver.is_pager else None
        self._has_changed = False

    def take_change(self) -> bool:
        """Returns whether the ledger has changed since the last call, and so has to be stored."""
        has_changed, self._has_changed = self._has_changed, False
        return has_changed

    def offer(self, notice: Notice, is_late: bool = False, place: Place | None = None) -> None:
        self._has_changed |= self.tracker.concerns(notice)
        if admitted := self.tracker.admit(notice, is_late):
            self._fold(notice, notice.happened_at_seconds if admitted.is_first else None, place)

    def recall(self, notice: Notice, is_late: bool) -> None:
        if self.tracker.recall(notice, is_late):
            self._queue([notice])
        elif self._escalator and notice.id in self.ledger.shown:
            self._escalator.recall(notice)
        elif self._escalator and notice.data.is_resolved:
            self._escalator.forget(notice)

    def confirm(self, open_notices: Iterable[Notice]) -> None:
        self._has_changed |= self.tracker.confirm(open_notices)
        self.close(self.tracker.unconfirmed(time.time()), "no worker has confirmed it for a day")

    def close(self, incident_ids: Collection[str], why: str) -> None:
        """Ends incidents that will never get a resolved event, so that no page stays open for ever."""
        self._has_changed |= bool(incident_ids)
        for latest in self.tracker.forget(incident_ids):
            log.warning("%s: closing %s (%s), because %s", self.receiver.name, latest.id, latest.data.rule, why)
            if self.receiver.is_verbatim:
                self.ledger.shown.pop(latest.id, None)
            else:
                summary = f"Closed because {why}. The fault may not be over. Last report: {latest.data.summary}"
                ending = {"status": "resolved", "resolution": "expired", "summary": summary}
                self._fold(latest.revised(ending, time.time()))

    def plan(self, is_stopping: bool = False) -> None:
        """Queues the events that have become due with time, such as those whose silence has ended."""
        self.close(self.tracker.surplus(), "too many incidents are open")
        if self.sender.is_current:
            for notice in self.tracker.release(time.time()):
                self._fold(notice, begins_at_seconds=time.time())
            for notice in self.tracker.release_updates(time.time()):
                self._fold(notice)
            if self.receiver.shows_acknowledgements:
                self._pass_on_acknowledgements()
        self._queue(self._grouper.take_due(float("inf") if is_stopping else time.monotonic()))
        self.sender.show_pending()

    async def send(self, session: aiohttp.ClientSession, may_send: Callable[[], bool] = lambda: True) -> None:
        if await self.sender.send(session, may_send):
            self._has_changed = True

    def _pass_on_acknowledgements(self) -> None:
        """Queues the acknowledgements of pages that the receiver already shows.

        Acknowledging any incident acknowledges its page. A digest has many causes, so all its incidents need one.
        """
        incidents, now_seconds = self.ledger.incidents, time.time()
        acknowledged = dict.fromkeys(self.tracker.acknowledged(now_seconds))
        pages = {page[0]: page for page in map(self._grouper.page_of, acknowledged)}
        for page_id, members, is_one_cause in pages.values():
            shown = self.ledger.shown.get(self._escalator.id_of(page_id) if self._escalator else page_id)
            if not (shown and (is_one_cause or acknowledged.keys() >= {*members})):
                continue
            # An acknowledgement from before the page grew must not quiet the alert that its growth has raised.
            new = {
                made.order: (made, name)
                for name in members
                if name in acknowledged
                for made in self.tracker.take_acknowledgements(name, members if is_one_cause else (), now_seconds)
            }
            # A digest has waited for an acknowledgement of each of its incidents, and only the last is sent.
            for made, name in (new[order] for order in sorted(new)[0 if is_one_cause else -1 :]):
                words = f"{made.author}: {made.reason}" if made.author else made.reason
                changes = {"incident_id": page_id, "severity": shown.severity, "acknowledged": words}
                self._queue([incidents[name].latest.revised(changes, now_seconds)])

    def _fold(self, notice: Notice, begins_at_seconds: float | None = None, place: Place | None = None) -> None:
        self._has_changed = True
        folds = self.receiver.settings.folds and self.sender.is_remembered
        if begins_at_seconds is None or notice.data.is_resolved or not folds:
            self._queue(self._grouper.follow(notice, time.monotonic()), place)
        else:
            self._queue(self._grouper.begin(notice, begins_at_seconds, time.monotonic()), place)

    def _queue(self, notices: Iterable[Notice], place: Place | None = None) -> None:
        if self._escalator:
            notices = [each for notice in notices for each in self._escalator.take(notice)]
        for notice in notices:
            self._has_changed = True
            self.outbox.add(Queued(notice, place))
            if len(self.outbox.queue) > MAX_PENDING:
                self.sender.shed(f"over {MAX_PENDING} findings are waiting, so the oldest are dropped")
