"""Decides which events a receiver gets: those that its routing matches, once each, unless silenced or late."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from detectors.patterns import matches
from detectors.verdicts import SEVERITIES
from streams.notify.ledger import Incident, Ledger, Shown, hash_of
from streams.notify.notice import Notice
from streams.notify.reach import Peak, reach_of
from streams.notify.settings import NotifierSettings
from streams.notify.silence import InForce, Silence
from streams.notify.silence_store import Silences

# A worker has caught up once it has made no late finding for a while.
CAUGHT_UP_SECONDS = 60
_MAX_HOLD_SECONDS = 600
_ANNOUNCE_WITHIN_SECONDS = 900
# This is as long as the detectors keep an incident for which they have no data.
_KEEP_SECONDS = 86_400
MAX_OPEN = 20_000
# A worker repeats only what followed its last checkpoint. Anything older is late, and so is held.
MAX_ENDED = 5_000


class AdmittedEvent(NamedTuple):
    notice: Notice
    is_first: bool


class Tracker:
    def __init__(self, settings: NotifierSettings, ledger: Ledger, silences: Silences) -> None:
        self._settings, self._ledger, self._silences = settings, ledger, silences
        self._late_at_seconds = max((each.held_at_seconds or 0 for each in ledger.incidents.values()), default=0.0)

    def concerns(self, notice: Notice) -> bool:
        ledger = self._ledger
        return notice.id in ledger.incidents or hash_of(notice.id) in ledger.inherited_hashes or self._routes(notice)

    def recall(self, notice: Notice, is_late: bool = False) -> bool:
        """Notes an event from before the receiver's position. If the receiver missed it, `release` returns it later.

        Returns whether the event resolves an incident that the receiver is known to show as open.
        """
        if (incident := self._note(notice, is_late)) is None:
            return False
        ledger = self._ledger
        if ledger.guesses_shown and self._routes(notice):
            incident.is_announced = True
            # It may have been sent before its silence, or not at all. So its resolution is sent, and
            # an update if it outlasts the silence.
            incident.has_held_update = self._was_silenced(notice)
        if notice.data.is_resolved and ledger.guesses_shown:
            ledger.shown.pop(notice.id, None)
        elif incident.is_announced and not notice.data.is_resolved:
            ledger.shown[notice.id] = Shown(notice.data.severity, fault_id=notice.data.fault_id)
        return notice.data.is_resolved and notice.id in ledger.shown

    def admit(self, notice: Notice, is_late: bool = False) -> AdmittedEvent | None:
        was_withheld = notice.id in self._ledger.incidents
        if (incident := self._note(notice, is_late)) is None:
            return None
        if incident.is_announced:
            incident.has_held_update = _holds_update(incident, self._silences.in_force(notice.written_at_seconds))
            return None if incident.has_held_update else AdmittedEvent(notice, is_first=False)
        if is_late or not self._routes(notice) or (was_withheld and notice.data.is_resolved):
            return None
        if self._was_silenced(notice):
            return None
        incident.is_announced = True
        return AdmittedEvent(notice, is_first=True)

    def confirm(self, open_notices: Iterable[Notice]) -> bool:
        """Confirms that these incidents are open, and returns whether the ledger has changed.

        An incident is new to the ledger if the alerts topic no longer holds it, or if a new routing matches it.
        """
        was_guessing, known = self._ledger.guesses_shown, len(self._ledger.incidents)
        for notice in open_notices:
            if incident := self._ledger.incidents.get(notice.id):
                incident.confirmed_at_seconds = max(incident.confirmed_at_seconds, notice.written_at_seconds)
            else:
                self.recall(notice)
        self._ledger.guesses_shown = False
        return was_guessing or len(self._ledger.incidents) != known

    def confirm_all(self, now_seconds: float) -> None:
        """Confirms every incident, for a process that runs the detectors itself and so sees every resolution."""
        for incident in self._ledger.incidents.values():
            incident.confirmed_at_seconds = now_seconds

    def release(self, now_seconds: float) -> list[Notice]:
        """Returns the latest events of withheld incidents that are known to be open and may now be sent."""
        in_force = self._silences.in_force(now_seconds)
        due = [
            incident
            for incident in self._ledger.incidents.values()
            if not incident.is_announced
            and self._routes(incident.latest)
            and self._is_open(incident, now_seconds)
            and not in_force.silencing(incident.latest.data)
        ]
        for incident in due:
            incident.is_announced = True
        return [incident.latest for incident in due]

    def release_updates(self, now_seconds: float) -> list[Notice]:
        """Returns each incident's latest update that was held by a silence or acknowledgement which has now ended."""
        incidents, in_force = self._ledger.incidents.values(), self._silences.in_force(now_seconds)
        due = [each for each in incidents if each.has_held_update and not _holds_update(each, in_force)]
        for incident in due:
            incident.has_held_update = False
        return [incident.latest for incident in due]

    def acknowledged(self, now_seconds: float) -> list[str]:
        """Returns the ids of the acknowledged incidents that were sent to the receiver."""
        in_force = self._silences.in_force(now_seconds)
        return [
            name
            for name, each in self._ledger.incidents.items()
            if each.is_announced and in_force.acknowledging(each.latest.data, each.worsened_at_seconds)
        ]

    def take_acknowledgements(self, name: str, members: Collection[str], now_seconds: float) -> list[Silence]:
        """Returns the incident's unsent acknowledgements, oldest first. Each is returned only once.

        An acknowledgement counts only if it was made after every member began or last got worse.
        """
        incidents = self._ledger.incidents
        incident = incidents[name]
        since_seconds = max(incidents[each].worsened_at_seconds for each in (name, *members) if each in incidents)
        found = self._silences.in_force(now_seconds).acknowledging(incident.latest.data, since_seconds)
        told = self._silences.get(incident.acknowledgement_id or "")
        new = sorted((each for each in found if told is None or each.order > told.order), key=lambda each: each.order)
        if new:
            incident.acknowledgement_id = new[-1].id
        return new

    def unconfirmed(self, now_seconds: float) -> list[str]:
        incidents = self._ledger.incidents.items()
        return [name for name, each in incidents if now_seconds - each.confirmed_at_seconds > _KEEP_SECONDS]

    def surplus(self) -> list[str]:
        count = len(self._ledger.incidents) - MAX_OPEN
        return list(self._ledger.incidents)[:count] if count > 0 else []

    def forget(self, incident_ids: Collection[str]) -> list[Notice]:
        """Drops the incidents, and returns the latest events of those that were sent to the receiver."""
        forgotten = [self._ledger.incidents.pop(each) for each in incident_ids]
        return [incident.latest for incident in forgotten if incident.is_announced]

    def _note(self, notice: Notice, is_late: bool) -> Incident | None:
        """Records the event and returns its incident, or None if it is repeated, outdated or not for this receiver."""
        ledger = self._ledger
        if is_late:
            self._late_at_seconds = max(self._late_at_seconds, notice.written_at_seconds)
        incident = ledger.incidents.get(notice.id)
        if notice.id in ledger.ended or (incident and notice.data.sequence <= incident.latest.data.sequence):
            return None
        if not self.concerns(notice):
            return None
        incident = incident or self._begin(notice)
        before, reach = reach_of([incident.latest.data]), reach_of([notice.data])
        peak = incident.peak or Peak(before, before)
        if reach.exceeds(peak.at(notice.happened_at_seconds)):
            incident.worsened_at_seconds = notice.written_at_seconds
        incident.latest, incident.peak = notice, peak.after(reach, notice.happened_at_seconds)
        incident.held_at_seconds = notice.written_at_seconds if is_late else None
        incident.confirmed_at_seconds = max(incident.confirmed_at_seconds, notice.written_at_seconds)
        if notice.data.is_resolved:
            del ledger.incidents[notice.id]
            ledger.ended[notice.id] = None
            if len(ledger.ended) > MAX_ENDED:
                del ledger.ended[next(iter(ledger.ended))]
        return incident

    def _begin(self, notice: Notice) -> Incident:
        ledger = self._ledger
        if is_shown := (hashed := hash_of(notice.id)) in ledger.inherited_hashes:
            ledger.inherited_hashes.remove(hashed)
            ledger.shown[notice.id] = Shown(notice.data.severity, fault_id=notice.data.fault_id)
        incident = ledger.incidents[notice.id] = Incident(notice, notice.written_at_seconds, is_shown)
        incident.worsened_at_seconds = notice.written_at_seconds
        return incident

    def _routes(self, notice: Notice) -> bool:
        settings, data = self._settings, notice.data
        lowest = settings.min_severity or ("critical" if settings.kind == "pagerduty" else "info")
        return (
            SEVERITIES.index(data.severity) >= SEVERITIES.index(lowest)
            and (settings.rules is None or data.rule in settings.rules)
            and (settings.models is None or any(matches(each, data.group.model) for each in settings.models))
            and all(data.all_labels.get(name, "") in values for name, values in settings.labels.items())
        )

    def _was_silenced(self, notice: Notice) -> bool:
        return bool(self._silences.in_force(notice.written_at_seconds).silencing(notice.data))

    def _is_open(self, incident: Incident, now_seconds: float) -> bool:
        """Whether the incident is known to be open. A backlog may hold its resolution, or no worker may track it."""
        held_at_seconds = incident.held_at_seconds
        is_catching_up = now_seconds - self._late_at_seconds < CAUGHT_UP_SECONDS
        if is_catching_up and held_at_seconds is not None and now_seconds - held_at_seconds < _MAX_HOLD_SECONDS:
            return False
        return now_seconds - incident.confirmed_at_seconds < _ANNOUNCE_WITHIN_SECONDS


def _holds_update(incident: Incident, in_force: InForce) -> bool:
    """Whether a silence or an acknowledgement holds the latest event. A resolution is never held."""
    data = incident.latest.data
    return not data.is_resolved and bool(
        in_force.silencing(data) or in_force.acknowledging(data, incident.worsened_at_seconds)
    )
