"""Tells which of a group's incidents are one fault. They share a `fault_id`, and name each other in `related`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from detectors.incidents.findings import Finding
from detectors.incidents.inhibition import Rules
from detectors.incidents.lifecycle import Announcement, Track
from detectors.verdicts import Bad, Subject

_SAME_FAULT_MS = 300_000  # The slowest rules take about this much longer than the quickest to see one fault.


class _Incident(NamedTuple):
    id: str
    fault_id: str
    rule: str
    subject: Subject
    diagnosis: Bad
    since_ms: int

    @property
    def pods(self) -> set[str]:
        return {each.pod for each in (self.diagnosis.culprit or self.subject, *self.diagnosis.affected) if each.pod}


def linked(findings: Sequence[Finding], tracks: Collection[Track], rules: Rules) -> list[Finding]:
    """Joins each incident that has just fired to its fault, and says so in this round's findings."""
    fired = [finding.incident_id for finding in findings if finding.status == "firing"]
    if not fired:
        return list(findings)
    announcements: dict[str, Announcement] = {each.id: each for track in tracks if (each := track.announcement)}
    open_now = {
        told.id: _Incident(told.id, told.fault_id, track.rule, track.subject, track.diagnosis, told.since_ms)
        for track in tracks
        if (told := track.announcement) and track.diagnosis
    }
    # An incident that has given way in this round hands its fault on.
    earlier = [each for each in open_now.values() if each.id not in fired] + [
        _Incident(each.incident_id, each.fault_id, each.rule, each.subject, each.diagnosis, each.since_ms)
        for each in findings
        if each.resolution == "superseded" and each.incident_id not in fired
    ]
    for new in (open_now[each] for each in fired if each in open_now):
        for other in open_now.values():
            if other.id != new.id and _are_related(new, other):
                announcements[new.id].relate(other.id)
                announcements[other.id].relate(new.id)
        ties = [(tie, -other.since_ms, other.fault_id) for other in earlier if (tie := _tie(new, other, rules))]
        fault_id = announcements[new.id].fault_id = max(ties)[-1] if ties else new.id
        earlier.append(new._replace(fault_id=fault_id))
    return [
        replace(each, related=tuple(told.related), fault_id=told.fault_id)
        if (told := announcements.get(each.incident_id))
        else each
        for each in findings
    ]


def _are_related(one: _Incident, other: _Incident) -> bool:
    """An incident that names no pod concerns them all, if it began at about the same time."""
    return bool(one.pods & other.pods) or (_is_either_of_group(one, other) and _began_together(one, other))


def _tie(new: _Incident, other: _Incident, rules: Rules) -> int:
    """Returns how strongly the evidence makes the two one fault, or 0."""
    if new.rule != other.rule and any(each.rule not in rules or rules[each.rule].stands_alone for each in (new, other)):
        return 0
    has_same_limit = new.diagnosis.bottleneck not in (None, "unknown") and (
        new.diagnosis.bottleneck == other.diagnosis.bottleneck
    )
    is_under_way = _began_together(new, other) or other.diagnosis.severity == "critical"
    weakest_first = (
        _is_either_of_group(new, other) and is_under_way,
        has_same_limit and _began_together(new, other),
        bool(new.pods & other.pods),
        new.diagnosis.explained_by == other.id,
    )
    return max((strength for strength, holds in enumerate(weakest_first, 1) if holds), default=0)


def _is_either_of_group(one: _Incident, other: _Incident) -> bool:
    return not (one.pods and other.pods) and not (one.subject.node or other.subject.node)


def _began_together(one: _Incident, other: _Incident) -> bool:
    return abs(one.since_ms - other.since_ms) <= _SAME_FAULT_MS
