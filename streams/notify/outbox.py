"""One receiver's events that are still to be delivered, and which to try next.

A 4xx does not say whether the event or the credential is at fault: PagerDuty answers 400 to both. So
later events go ahead of a refused event, which is dropped only once the receiver has accepted others.
"""

from collections import Counter

from streams.notify.ledger import Ledger, Queued

_MIN_REFUSALS = 3
_LONG_OVER_SECONDS = 900


class Outbox:
    def __init__(self, ledger: Ledger) -> None:
        # A restart may have mended the credential, so every event is tried again in order.
        ledger.queue = [Queued(each.notice, each.place) for each in ledger.queue]
        self.queue, self._shown = ledger.queue, ledger.shown

    def add(self, queued: Queued) -> None:
        self._try_again(queued)
        self.queue.append(queued)

    def remove(self, queued: Queued) -> None:
        self.queue.remove(queued)
        if queued.notice.data.is_resolved:
            self._shown.pop(queued.notice.id, None)

    def next(self, may_retry: bool) -> Queued | None:
        if may_retry and self.queue and not self.has_due:
            self._try_again(min(self.queue, key=lambda queued: queued.refused_at_seconds))
        return next((queued for queued in self.queue if queued.is_due), None)

    @property
    def has_due(self) -> bool:
        return any(queued.is_due for queued in self.queue)

    def is_long_over(self, queued: Queued, now_seconds: float) -> bool:
        last = self._of_its_incident(queued)[-1].notice
        is_over = last.data.is_resolved and not queued.notice.data.is_resolved
        return is_over and now_seconds - last.written_at_seconds > _LONG_OVER_SECONDS

    def overtaken_by(self, delivered: Queued) -> list[Queued]:
        """Returns the incident's earlier events, which would undo the delivered event if they were sent after it."""
        ours = self._of_its_incident(delivered)
        return ours[: ours.index(delivered)]

    def least_needed(self) -> Queued:
        """Returns the event to drop from a full queue, so that the receiver still learns each incident's last state."""
        counts = Counter(queued.notice.id for queued in self.queue)

        def need(queued: Queued) -> int:
            if counts[queued.notice.id] > 1:
                return 0
            return 1 if queued.notice.data.is_resolved and queued.notice.id not in self._shown else 2

        return min(self.queue, key=need)

    def note_acceptance(self) -> None:
        for queued in self.queue:
            if queued.refusals and not queued.were_others_taken:
                queued.is_due = queued.were_others_taken = True

    def note_refusal(self, queued: Queued, now_seconds: float) -> bool:
        """Counts a refusal of the event, and returns whether the event should be dropped."""
        queued.is_due, queued.refusals, queued.refused_at_seconds = False, queued.refusals + 1, now_seconds
        return queued.were_others_taken and queued.refusals >= _MIN_REFUSALS

    def first_offsets(self) -> dict[int, int]:
        """Returns the offset of the first undelivered event in each partition."""
        return dict(queued.place for queued in reversed(self.queue) if queued.place)

    def _try_again(self, one: Queued) -> None:
        """Makes all the incident's events due, so that they arrive in order once a credential is mended."""
        for queued in self._of_its_incident(one):
            queued.is_due = True

    def _of_its_incident(self, one: Queued) -> list[Queued]:
        incident_id = one.notice.id
        return [queued for queued in self.queue if queued.notice.id == incident_id]
