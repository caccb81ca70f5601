"""The incidents that the console knows, each with its events."""

import math
import threading
from collections.abc import Iterable
from functools import cached_property
from typing import Literal

import msgspec

from detectors.incidents.findings import Event, group_id
from detectors.samples import GroupKey
from detectors.verdicts import SEVERITIES, Severity
from inferwatch.report.incidents import MAX_UPDATES
from streams.notify.notice import Data, Notice
from streams.notify.reach import turns_worse
from streams.notify.tracker import MAX_OPEN

MAX_CLOSED = 1_000
# As long as the detectors keep an incident of which nothing is known.
_LISTED_UNKNOWN_SECONDS = 86_400

State = Literal["open", "resolved", "unknown"]


class TrackedIncident(msgspec.Struct, dict=True):
    """An incident and its events. It is replaced and never changed, so that any thread may read it."""

    # The events are in order of sequence. If there are many, only the first and the last few are kept.
    notices: list[Notice]
    # The incident counts as open until this time, unless a later event confirms it again.
    known_until_seconds: float
    worst_gravity: tuple[int, int]
    worsened_at_seconds: float

    @property
    def id(self) -> str:
        return self.notices[0].id

    @property
    def last_open(self) -> Notice:
        """The last event from while the incident was open."""
        return next((each for each in self.notices[::-1] if not each.data.is_resolved), self.notices[-1])

    @property
    def data(self) -> Data:
        return self.last_open.data

    @property
    def worst_severity(self) -> Severity:
        return SEVERITIES[self.worst_gravity[0]]

    @cached_property
    def group(self) -> GroupKey:
        return self.data.group.key

    @cached_property
    def group_id(self) -> str:
        return group_id(self.group)

    @property
    def since_ms(self) -> int:
        return round(self.data.since.timestamp() * 1000)

    @property
    def detected_ms(self) -> int:
        return round(self.notices[0].decided_at_seconds * 1000)

    @property
    def resolved_ms(self) -> int | None:
        last = self.notices[-1]
        return round(last.decided_at_seconds * 1000) if last.data.is_resolved else None

    @property
    def events(self) -> list[Event]:
        """The events, with every field that the report reads, whichever release or program wrote them."""
        return [each.as_checked() for each in self.notices]

    def state(self, now_seconds: float) -> State:
        if self.resolved_ms is not None:
            return "resolved"
        return "open" if now_seconds <= self.known_until_seconds else "unknown"

    def may_be_open(self, now_seconds: float) -> bool:
        return self.resolved_ms is None and now_seconds <= self.known_until_seconds + _LISTED_UNKNOWN_SECONDS

    def continued(self, notice: Notice, known_until_seconds: float) -> "TrackedIncident":
        by_sequence = {each.data.sequence: each for each in (notice, *self.notices)}
        notices = [by_sequence[sequence] for sequence in sorted(by_sequence)]
        if len(notices) > MAX_UPDATES + notices[-1].data.is_resolved:
            del notices[MAX_UPDATES // 2]
        incident = TrackedIncident(
            notices, max(self.known_until_seconds, known_until_seconds), self.worst_gravity, self.worsened_at_seconds
        )
        # The open topic repeats an event long after it was made, and may be read before the alerts topic.
        if (notice.data.gravity, -notice.written_at_seconds) > (self.worst_gravity, -self.worsened_at_seconds):
            incident.worst_gravity, incident.worsened_at_seconds = notice.data.gravity, notice.written_at_seconds
        # The notifiers also end an acknowledgement for a relapse, or for a fault that outlasts its common cause.
        elif notice.data.sequence > self.notices[-1].data.sequence and turns_worse(notice, self.notices):
            incident.worsened_at_seconds = notice.written_at_seconds
        return incident


def tracked_incident_of(notices: Iterable[Notice], known_until_seconds: float = -math.inf) -> TrackedIncident | None:
    incident = None
    for each in notices:
        incident = incident or TrackedIncident([each], known_until_seconds, each.data.gravity, each.written_at_seconds)
        incident = incident.continued(each, known_until_seconds)
    return incident


class IncidentTracker:
    """Holds every open incident, and the most recently closed ones."""

    def __init__(self) -> None:
        self._open: dict[str, TrackedIncident] = {}
        self._closed: dict[str, TrackedIncident] = {}
        self._lock = threading.RLock()

    def get(self, incident_id: str) -> TrackedIncident | None:
        with self._lock:
            return self._open.get(incident_id) or self._closed.get(incident_id)

    def listed(self) -> list[TrackedIncident]:
        """Returns the closed incidents, and then the open ones."""
        with self._lock:
            return [*self._closed.values(), *self._open.values()]

    def take(self, notice: Notice, known_until_seconds: float) -> TrackedIncident:
        """Adds an event to its incident. Events may arrive in any order, and may be repeated."""
        with self._lock:
            known = self.get(notice.id)
            incident = (
                known.continued(notice, known_until_seconds)
                if known
                else tracked_incident_of([notice], known_until_seconds)
            )
            assert incident is not None
            self.put(incident)
            return incident

    def put(self, incident: TrackedIncident) -> None:
        with self._lock:
            is_over = incident.resolved_ms is not None or incident.known_until_seconds == -math.inf
            (self._open if is_over else self._closed).pop(incident.id, None)
            kept, most = (self._closed, MAX_CLOSED) if is_over else (self._open, MAX_OPEN)
            kept[incident.id] = incident
            if len(kept) > most:
                del kept[next(iter(kept))]

    def doubt(self, incident_id: str) -> None:
        """Marks an incident as no longer known to be open, although its end has not been seen."""
        with self._lock:
            if incident := self._open.get(incident_id):
                self.put(msgspec.structs.replace(incident, known_until_seconds=-math.inf))
