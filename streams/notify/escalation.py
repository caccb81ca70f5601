"""Gives a page a new identity when its fault becomes much worse, so that someone is woken again.

A pager only logs an event on an alert that is open, and a person may have acknowledged that alert without our knowing.
"""

from collections.abc import Sequence

import msgspec

from streams.notify.folding import TOGETHER_SECONDS
from streams.notify.ledger import Alarm, Ledger, escalated_id, hash_of
from streams.notify.notice import Data, Notice
from streams.notify.reach import Extent, Peak, Reach, reach_of

# A fault that creeps from pod to pod pages once each time that it grows by this factor, and not for each pod.
_GROWTH_FACTOR = 2
# A process that takes over without a ledger looks for this many escalations of a page among the committed hashes.
_MAX_INHERITED = 100
# A successor that comes within this time may join its predecessor's notification in Alertmanager, and wake nobody.
_SUPERSEDED_SECONDS = 300


class Escalator:
    """Takes the events of pages and returns the events to post. Times are those of the findings' rounds."""

    def __init__(self, ledger: Ledger, has_labels: bool) -> None:
        """With `has_labels` an alert's identity is its labels, as in Alertmanager. Otherwise it is the page's id.

        Alertmanager makes one notification of a fault's alerts, so there the alarm is that of the whole fault.
        """
        self._ledger, self._has_labels = ledger, has_labels
        # The ledger of an earlier release has no alarms for the pages that it has sent.
        folded = {name for page in ledger.pages.values() for name in page.members}
        sent = {name: [each.latest] for name, each in ledger.incidents.items() if name not in folded}
        for name, members in (sent | {name: page.open_members for name, page in ledger.pages.items()}).items():
            if members and name in ledger.shown and self._key_of(members[0], name) not in ledger.alarms:
                self._begin(members[0], members, name)

    def id_of(self, page_id: str) -> str:
        """Returns the id under which the receiver shows the page now."""
        alarm = self._ledger.alarms.get(page_id)
        return page_id if alarm is None or self._has_labels else escalated_id(page_id, alarm.escalations)

    def recall(self, notice: Notice) -> None:
        """Notes an event that a predecessor has sent, without having left a ledger."""
        if alarm := self._ledger.alarms.get(self._key_of(notice, notice.id)):
            alarm.peak = alarm.peak.after(reach_of([notice.data]), notice.happened_at_seconds)
        else:
            self._begin(notice, [notice], notice.id)

    def forget(self, ending: Notice) -> None:
        """Drops the alarm of an ended page. A fault keeps its alarm for its other incidents, or for a successor."""
        alarms, key, now_seconds = self._ledger.alarms, self._key_of(ending, ending.id), ending.written_at_seconds
        if not self._has_labels:
            alarms.pop(key, None)
            return
        if key in alarms:
            alarms[key].superseded_at_seconds = now_seconds if ending.data.is_superseded else None
        shown = {each.latest.data.fault for each in self._ledger.incidents.values() if each.is_announced}
        for fault in alarms.keys() - shown:
            if now_seconds - (alarms[fault].superseded_at_seconds or 0) > _SUPERSEDED_SECONDS:
                del alarms[fault]

    def take(self, notice: Notice) -> list[Notice]:
        members, key = self._members_of(notice), self._key_of(notice, notice.id)
        alarm = self._ledger.alarms.get(key) or self._begin(notice, members or [notice], notice.id)
        if notice.data.is_resolved:
            ending = self._under(alarm, notice)
            self.forget(notice)
            if ending.id != notice.id:
                self._ledger.shown.pop(notice.id, None)
            return [ending]
        if not members:
            return [self._under(alarm, notice)]
        reach, at_seconds = reach_of(self._placed(notice, members)), _time_of(members)
        if self._has_labels and notice.data.severity != reach.severity:  # It is no part of the critical notification.
            return [notice]
        paged, is_fresh = alarm.peak.at(at_seconds), abs(at_seconds - alarm.raised_at_seconds) <= TOGETHER_SECONDS
        if self._has_labels and paged.severity != reach.severity:  # The severity is a label already.
            alarm.peak, alarm.raised_at_seconds = Peak(reach, reach), at_seconds
        elif notice.data.acknowledged:
            alarm.peak, alarm.is_acknowledged = alarm.peak.after(reach, at_seconds), True
        elif _must_wake(alarm, paged, reach, is_fresh):
            return self._escalate(alarm, notice, paged.joined(reach), at_seconds)
        else:
            # Later growth that nobody was woken for is left out of the peak, or a slow spread would never page.
            is_unseen = reach.exceeds(paged) and not is_fresh
            alarm.peak = alarm.peak.after(paged if is_unseen else reach, at_seconds)
        return [self._under(alarm, notice)]

    def _key_of(self, notice: Notice, page_id: str) -> str:
        return notice.data.fault if self._has_labels else page_id

    def _members_of(self, notice: Notice) -> list[Notice]:
        """Returns the open incidents that the receiver shows together with this event."""
        own = [] if notice.data.is_resolved or notice.data.folded else [notice]
        if not self._has_labels:
            # A page has no open members when it is about to end.
            page = self._ledger.pages.get(notice.id)
            return page.open_members if page else own
        told = (
            each.latest for each in self._ledger.incidents.values() if each.is_announced and not each.has_held_update
        )
        return own + [each for each in told if each.data.fault == notice.data.fault and each.id != notice.id]

    def _placed(self, notice: Notice, members: Sequence[Notice]) -> list[Data]:
        """Returns the members' data, giving an objective's burn the scope of the incident that explains it."""
        page = self._ledger.pages.get(notice.id)
        known = page.members if page else {each.id: each for each in members}
        return [
            msgspec.structs.replace(cause.data, severity=each.data.severity)
            if (cause := known.get(each.data.explained_by or ""))
            else each.data
            for each in members
        ]

    def _begin(self, notice: Notice, members: Sequence[Notice], page_id: str) -> Alarm:
        ledger, reach = self._ledger, reach_of([each.data for each in members])
        alarm = ledger.alarms[self._key_of(notice, page_id)] = Alarm(Peak(reach, reach), _time_of(members))
        for escalations in range(1, _MAX_INHERITED) if ledger.inherited_hashes and page_id in ledger.shown else ():
            shown_id = escalated_id(page_id, escalations)
            if hash_of(shown_id) in ledger.inherited_hashes:
                ledger.inherited_hashes.remove(hash_of(shown_id))
                alarm.escalations, ledger.shown[shown_id] = escalations, ledger.shown[page_id]
        return alarm

    def _escalate(self, alarm: Alarm, notice: Notice, reach: Reach, at_seconds: float) -> list[Notice]:
        """The new alert opens before the old one closes, so the pager never shows the fault as over."""
        ending = {"incident_id": self.id_of(notice.id), "status": "resolved", "resolution": "superseded"}
        alarm.peak, alarm.raised_at_seconds = Peak(reach, reach), at_seconds
        alarm.escalations, alarm.is_acknowledged = alarm.escalations + 1, False
        raised = self._under(alarm, notice)
        return [raised] if self._has_labels else [raised, notice.revised(ending, notice.written_at_seconds)]

    def _under(self, alarm: Alarm, notice: Notice) -> Notice:
        if not alarm.escalations or (self._has_labels and notice.data.severity != "critical"):
            return notice
        changes = {"escalation": alarm.escalations, "incident_ids": notice.data.incident_ids or [notice.id]}
        return notice.revised(changes | {"incident_id": self.id_of(notice.id)}, notice.written_at_seconds)


def _must_wake(alarm: Alarm, paged: Reach, now: Reach, is_fresh: bool) -> bool:
    if now.severity != "critical" or not now.exceeds(paged):
        return False
    if paged.severity != "critical" or alarm.is_acknowledged:
        return True
    is_wider = now.extent > paged.extent
    if is_wider and (paged.extent == Extent.UNKNOWN or now.extent >= Extent.GROUP):
        return True
    # The incidents of one cause are found over a minute or two, and whoever has just been woken will see them all.
    if is_fresh and (now.incidents > 1 or alarm.escalations):
        return False
    has_multiplied = now.pods >= _GROWTH_FACTOR * paged.pods or now.outages >= _GROWTH_FACTOR * paged.outages > 0
    return is_wider or has_multiplied


def _time_of(members: Sequence[Notice]) -> float:
    return max(each.happened_at_seconds for each in members)
