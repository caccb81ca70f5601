"""Tells which of a group's incidents are one fault. They share a `fault_id`, and name each other in `related`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, get_args

from detectors.incidents.findings import Finding
from detectors.incidents.inhibition import Rules
from detectors.incidents.lifecycle import Announcement, Track
from detectors.rule import Condition, Rule
from detectors.verdicts import Bottleneck, Diagnosis, Subject

_SAME_FAULT_MS = 300_000  # The slowest rules take about this much longer than the quickest to see one fault.
# Rules that judge by periods date a beginning up to this much too early, so a symptom can seem to precede its cause.
_DATING_ERROR_MS = 60_000


class _Incident(NamedTuple):
    id: str
    fault_id: str
    rule: str
    subject: Subject
    diagnosis: Diagnosis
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
    """Whether two incidents concern the same pods.

    An incident that names no pod concerns them all, if it began at about the same time.
    """
    return bool(one.pods & other.pods) or (_is_either_of_group(one, other) and _began_together(one, other))


def _tie(new: _Incident, other: _Incident, rules: Rules) -> int:
    """Returns how strongly the evidence makes the two one fault, or 0."""
    rule, other_rule = rules.get(new.rule), rules.get(other.rule)
    if not (rule and other_rule) or (rule is not other_rule and (rule.stands_alone or other_rule.stands_alone)):
        return 0
    blamed, other_blamed = _blamed(new, rule), _blamed(other, other_rule)
    shares_pods, is_either_of_group = bool(blamed & other_blamed), _is_either_of_group(new, other)
    has_same_limit = _limit_of(new) is not None and _limit_of(new) == _limit_of(other)
    may_be_one = has_same_limit or not (_came_on_top(new, other, rules) or _came_on_top(other, new, rules))
    is_under_way = _began_together(new, other) or other.diagnosis.severity == "critical"
    weakest_first = (
        may_be_one and is_either_of_group and is_under_way,
        has_same_limit and (is_either_of_group or _began_together(new, other)),
        may_be_one and shares_pods,
        may_be_one and (shares_pods or is_either_of_group) and _supersedes(new, other, rules),
        shares_pods and rule is other_rule,
        new.diagnosis.explained_by == other.id,
    )
    return max((strength for strength, holds in enumerate(weakest_first, 1) if holds), default=0)


def _blamed(incident: _Incident, rule: Rule[Any]) -> set[str]:
    """Returns the pods that may have the fault.

    An imbalance also names its other side, which counts if it is one pod.
    """
    said = incident.diagnosis
    if said.culprit and said.culprit.pod and len(incident.pods) > 2 and said.cause not in rule.starves_affected:
        return {said.culprit.pod}
    return incident.pods


def _limit_of(incident: _Incident) -> str | None:
    """Returns the incident's bottleneck. A forecast has no queue yet, so its cause names the limit instead."""
    said = incident.diagnosis
    limit = said.bottleneck or said.cause
    return limit if limit in get_args(Bottleneck) and limit != "unknown" else None


def _supersedes(new: _Incident, other: _Incident, rules: Rules) -> bool:
    """Whether the other incident gives way to the new one, as its rule declares."""
    shown = set(rules[new.rule].shows) - set(rules[new.rule].shown_only_by)
    return any(
        each.effect == "supersede"
        and shown.intersection(each.to)
        and other.diagnosis.cause in (each.causes or [other.diagnosis.cause])
        for each in rules[other.rule].yields
    )


def _came_on_top(later: _Incident, wider: _Incident, rules: Rules) -> bool:
    """Whether a pod broke down well after a wider incident began. Neither explains the other, and both must page."""
    rule = rules[later.rule]
    needs_restart = rule.actions.get(later.diagnosis.cause) == "restart_pod"
    is_down = rule.may_be_its_node and Condition.SERVES_LESS not in rule.shows
    is_wider = len(_blamed(wider, rules[wider.rule])) != 1
    return (needs_restart or is_down) and is_wider and later.since_ms - wider.since_ms > _DATING_ERROR_MS


def _is_either_of_group(one: _Incident, other: _Incident) -> bool:
    return not (one.pods and other.pods) and not (one.subject.node or other.subject.node)


def _began_together(one: _Incident, other: _Incident) -> bool:
    return abs(one.since_ms - other.since_ms) <= _SAME_FAULT_MS
