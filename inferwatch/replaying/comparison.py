"""Finds the incidents that other settings add, remove or move."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from inferwatch.incident import Incident

_NEVER = datetime.max.replace(tzinfo=UTC)
# Stricter settings can open an incident just after milder ones would have closed it.
_SLACK = timedelta(seconds=60)


class Change(NamedTuple):
    kind: Literal["added", "removed", "moved", "changed", "same"]
    before: Incident | None
    after: Incident | None

    @property
    def incident(self) -> Incident:
        incident = self.after or self.before
        assert incident is not None
        return incident


def compare(before: list[Incident], after: list[Incident]) -> list[Change]:
    """Pairs the incidents of two replays. Two match if they have the same rule and subject, and overlap in time."""
    unmatched: dict[str, list[Incident]] = defaultdict(list)
    for incident in after:
        unmatched[_fingerprint(incident)].append(incident)
    changes = []
    for old in before:
        candidates = unmatched[_fingerprint(old)]
        overlapping = [new for new in candidates if _overlap(old, new)]
        if new := min(overlapping, key=lambda new: abs(new.opened - old.opened), default=None):
            candidates.remove(new)
        changes.append(_change(old, new))
    changes += [Change("added", None, new) for rest in unmatched.values() for new in rest]
    return sorted(changes, key=lambda change: change.incident.opened)


def _fingerprint(incident: Incident) -> str:
    return str(incident.events[0]["data"]["fingerprint"])


def _overlap(one: Incident, other: Incident) -> bool:
    return max(one.since, other.since) - _SLACK <= min(one.resolved or _NEVER, other.resolved or _NEVER)


def _change(old: Incident, new: Incident | None) -> Change:
    if new is None:
        return Change("removed", old, None)
    if (old.opened, old.resolved) != (new.opened, new.resolved):
        return Change("moved", old, new)
    return Change("same" if _course(old) == _course(new) else "changed", old, new)


def _course(incident: Incident) -> list[tuple[str, ...]]:
    keys = ("severity", "cause", "confidence")
    return [(event["time"], *(event["data"][key] for key in keys)) for event in incident.events]
