"""Posts one receiver's outbox, one event at a time, until each is accepted."""

import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

import aiohttp
from msgspec.structs import replace

from streams.backoff import Backoff
from streams.errors import InputError
from streams.notify.folding import TOGETHER_SECONDS
from streams.notify.ledger import Ledger, Queued, Shown
from streams.notify.metrics import NotifierMetrics
from streams.notify.notice import Data, Notice
from streams.notify.outbox import Outbox
from streams.notify.receiver import Notification, Receiver
from streams.notify.transport import Answer, Post, send

log = logging.getLogger(__name__)

RESEND_SECONDS = 30.0
FIRST_BACKOFF_SECONDS = 1.0
_MAX_BACKOFF_SECONDS = 30
_TURN_SECONDS = 1
# Anyone may write a finding, and a time beyond the year 9999 cannot be spelled in a label.
_LAST_SECOND = 253_402_300_799
_LOG_EVERY_SECONDS = 300

_Send = Callable[[Post], Awaitable[Answer]]


class Sender:
    def __init__(
        self, receiver: Receiver, ledger: Ledger, outbox: Outbox, metrics: NotifierMetrics, lifetime_seconds: float
    ) -> None:
        self._receiver, self._ledger, self._outbox = receiver, ledger, outbox
        self._metrics, self._count, self._lifetime_seconds = metrics, metrics.counter_for(receiver), lifetime_seconds
        # Until the ledger has reached the present, what looks open in it may be over.
        self.is_current = False
        # Whether a successor would know of a fold, or of a label that grouped an alert.
        self.is_remembered = True
        self._backoff = Backoff(FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS, jitter=True)
        # By the monotonic clock.
        self._paused_until = self._retry_at = self._resend_at = time.monotonic()
        self._logged_at: dict[str, float] = {}

    @property
    def has_work(self) -> bool:
        return self._is_resend_due() or self._next() is not None

    async def send(self, session: aiohttp.ClientSession, may_send: Callable[[], bool]) -> bool:
        """Sends one batch of events, and returns whether the outbox has changed.

        A crash repeats the batch, so it never holds both a page and that page's resolution.
        """
        post = partial(send, session, tls=self._receiver.tls, may_send=may_send)
        if self._is_resend_due():
            await self._resend(post)
        posted: set[str] = set()
        until, has_changed = time.monotonic() + _TURN_SECONDS, False
        while may_send() and (queued := self._next()) and queued.notice.id not in posted:
            posted.add(queued.notice.id)
            await self._deliver(post, queued)
            has_changed |= queued not in self._outbox.queue
            if self._receiver.settings.folds or time.monotonic() > until:  # A person would read each repeat.
                break
        return has_changed

    def shed(self, why: str) -> None:
        self._warn(why)
        self._outbox.remove(self._outbox.least_needed())
        self._count("dropped")

    def show_pending(self) -> None:
        now_seconds = time.time()
        oldest_seconds = min((queued.notice.written_at_seconds for queued in self._outbox.queue), default=now_seconds)
        is_resend_failing = self._backoff.failures and self._receiver.needs_resending and self.is_current
        seconds = max(0, now_seconds - oldest_seconds, time.monotonic() - self._resend_at if is_resend_failing else 0)
        self._metrics.show_pending(self._receiver.name, seconds)

    def _next(self) -> Queued | None:
        now = time.monotonic()
        return self._outbox.next(may_retry=now >= self._retry_at) if now >= self._paused_until else None

    def _is_resend_due(self) -> bool:
        is_time = time.monotonic() >= max(self._resend_at, self._retry_at)
        return self._receiver.needs_resending and self.is_current and is_time and not self._outbox.has_due

    async def _deliver(self, post: _Send, queued: Queued) -> None:
        notice, name = queued.notice, self._receiver.name
        if self._receiver.is_pager and self._outbox.is_long_over(queued, time.time()):
            log.info("%s: not paging for %s, because its incident ended long ago", name, notice.event_id)
            self._outbox.remove(queued)
            return
        notification = self._notification(notice)
        answer = await _post_all(post, self._receiver, lambda: [self._receiver.post(notification)])
        if queued not in self._outbox.queue:  # A full queue has shed it meanwhile.
            return
        if answer.kind == "accepted":
            for overtaken in self._outbox.overtaken_by(queued):
                self._drop(overtaken, "the receiver refused it, and has accepted a later event of its incident")
            self._ledger.shown[notice.id] = notification.after
            self._outbox.remove(queued)
            self._count("delivered")
            self._note_success()
            log.debug("%s: delivered %s", name, notice.event_id)
        elif answer.kind == "refused" and self._outbox.note_refusal(queued, time.time()):
            self._drop(queued, f"the receiver refuses it but accepts other events: {answer.reason.partition(';')[0]}")
        elif answer.kind != "withheld":
            self._note_failure(answer)

    async def _resend(self, post: _Send) -> None:
        incidents = self._ledger.incidents
        notifications = [
            Notification(incidents[name].latest, shown, shown, self._lifetime_seconds)
            for name, shown in self._ledger.shown.items()
            if name in incidents
        ]
        if notifications:
            answer = await _post_all(post, self._receiver, lambda: self._receiver.reposts(notifications))
            if answer.kind == "withheld":
                return
            if answer.kind != "accepted":
                self._note_failure(answer)
                return
            self._note_success()
        self._resend_at = time.monotonic() + RESEND_SECONDS

    def _notification(self, notice: Notice) -> Notification:
        """Works out how to show the event. New labels page again, so an alert keeps its labels where it can."""
        data, before = notice.data, self._ledger.shown.get(notice.id)
        escalation = data.escalation if self.is_remembered else before and before.escalation
        if before and (data.is_resolved or (before.severity, before.escalation) == (data.severity, escalation)):
            after = before if data.is_resolved else _without_outgrown(before, data)
        elif self.is_remembered:
            after = replace(_shown(data), escalation=escalation, node_since_seconds=self._node_since_seconds(notice))
        else:
            after = Shown(data.severity, fault_id=data.fault_id)
        incidents = self._ledger.incidents.values() if data.is_resolved and self._receiver.needs_resending else ()
        fault_goes_on = any(each.latest.data.fault == data.fault for each in incidents)
        return Notification(notice, before, after, self._lifetime_seconds, fault_goes_on)

    def _node_since_seconds(self, notice: Notice) -> int | None:
        """Returns when the node's fault began, so that a new fault does not join the notification of an old one."""
        data = notice.data
        if not (self._receiver.needs_resending and data.node):
            return None
        # A merged incident is dated from its first pod, whose notification may have been acknowledged long ago.
        began_seconds = notice.decided_at_seconds if data.affected and not data.pod else data.since.timestamp()
        own = min(max(0, int(began_seconds)), _LAST_SECOND)
        others = (each.node_since_seconds for each in self._ledger.shown.values() if each.node == data.node)
        return next((each for each in others if each is not None and abs(each - own) <= TOGETHER_SECONDS), own)

    def _drop(self, queued: Queued, why: str) -> None:
        log.error(
            "%s: dropped %s (%s), because %s", self._receiver.name, queued.notice.event_id, queued.notice.data.rule, why
        )
        self._outbox.remove(queued)
        self._count("dropped")

    def _note_success(self) -> None:
        if self._logged_at:
            log.info("%s: delivering again", self._receiver.name)
        self._backoff.reset()
        self._retry_at, self._logged_at = time.monotonic(), {}
        self._outbox.note_acceptance()

    def _note_failure(self, answer: Answer) -> None:
        self._retry_at = time.monotonic() + max(answer.retry_after_seconds, self._backoff.next_seconds())
        if answer.kind == "failed":
            self._paused_until = self._retry_at
        self._count("retried")
        self._warn(f"cannot deliver, and will try again: {answer.reason}")

    def _warn(self, message: str) -> None:
        if time.monotonic() - self._logged_at.get(message, -float("inf")) > _LOG_EVERY_SECONDS:
            self._logged_at[message] = time.monotonic()
            log.warning("%s: %s", self._receiver.name, message)


def _shown(data: Data) -> Shown:
    """Returns a new alert's labels. An imbalance gets its starved pod and node, so that a drain's silence matches."""
    nodes = {each.node for each in data.starved} or {data.node}
    pod = data.starved[0].pod if len(data.starved) == 1 else None
    node = nodes.pop() if len(nodes) == 1 else None
    return Shown(data.severity, node, data.common_cause, pod, fault_id=data.fault_id)


def _without_outgrown(shown: Shown, data: Data) -> Shown:
    """Drops the node or pod label once the incident has spread beyond it, so that its silence stops matching."""
    if not (shown.starved_pod or data.starved or (data.pod is None and data.affected)):
        return shown
    now = _shown(data)
    node, pod = (
        was if was == is_ else None for was, is_ in ((shown.node, now.node), (shown.starved_pod, now.starved_pod))
    )
    return replace(shown, node=node, starved_pod=pod)


async def _post_all(post: _Send, receiver: Receiver, build: Callable[[], list[Post]]) -> Answer:
    try:
        posts = [each._replace(proxy=receiver.proxy()) for each in build()]
    except InputError as error:
        return Answer("failed", str(error))
    worst = Answer("accepted")
    for each in posts:
        answer = await post(each)
        if answer.kind in ("failed", "withheld"):
            return answer
        worst = answer if answer.kind == "refused" else worst
    return worst
