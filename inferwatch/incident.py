"""Events folded into incidents, and incidents grouped into faults."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

T = TypeVar("T")

_SEVERITIES = ("info", "warning", "critical")


@dataclass(frozen=True, kw_only=True)
class Incident:
    """One incident. Its cause and summary are the last that it had while open, its severity the highest."""

    id: str
    # Incidents that belong to one fault share this id.
    fault_id: str
    rule: str
    cause: str
    severity: str
    summary: str
    model: str | None
    pod: str | None
    # When the condition began, when it was announced, and when it ended if it has.
    since: datetime
    opened: datetime
    resolved: datetime | None
    events: tuple[dict[str, Any], ...]
    common_cause: str | None = None
    bottleneck: str | None = None
    namespace: str | None = None
    cluster: str | None = None
    node: str | None = None


def incidents(events: Iterable[dict[str, Any]]) -> list[Incident]:
    """Fold CloudEvents, in any order and with any repeats, into incidents in the order in which they opened."""
    by_id: dict[str, dict[int, dict[str, Any]]] = {}
    for event in events:
        by_id.setdefault(event["data"]["incident_id"], {})[event["data"]["sequence"]] = event
    found = [_fold(tuple(of_one[sequence] for sequence in sorted(of_one))) for of_one in by_id.values()]
    return sorted(found, key=lambda incident: incident.opened)


def fault_of(data: Mapping[str, Any]) -> str:
    """The id of an event's fault. An event of an earlier release has no `fault_id`, and is a fault of its own."""
    return str(data.get("fault_id") or data["incident_id"])


def by_fault(items: Iterable[T], fault_id: Callable[[T], str]) -> list[list[T]]:
    """Groups items by their fault. Each fault takes the place of its first item."""
    faults: dict[str, list[T]] = {}
    for item in items:
        faults.setdefault(fault_id(item), []).append(item)
    return list(faults.values())


def counted_faults(faults: int, incidents: int, adjective: str = "", noun: str = "incident") -> str:
    """Returns text such as "2 open faults (5 incidents)", or "2 open incidents" if each is a fault of its own."""

    def counted(count: int, *words: str) -> str:
        return " ".join(filter(None, (f"{count:,}", *words))) + ("" if count == 1 else "s")

    if faults == incidents:
        return counted(incidents, adjective, noun)
    return f"{counted(faults, adjective, 'fault')} ({counted(incidents, noun)})"


def _fold(events: tuple[dict[str, Any], ...]) -> Incident:
    is_over = events[-1]["data"]["status"] == "resolved"
    data = events[-2 if is_over and len(events) > 1 else -1]["data"]
    return Incident(
        id=data["incident_id"],
        fault_id=fault_of(data),
        rule=data["rule"],
        cause=data["cause"],
        severity=max((event["data"]["severity"] for event in events), key=_SEVERITIES.index),
        summary=data["summary"],
        model=data["group"]["model"],
        pod=data["pod"],
        since=datetime.fromisoformat(data["since"]),
        opened=datetime.fromisoformat(events[0]["time"]),
        resolved=datetime.fromisoformat(events[-1]["time"]) if is_over else None,
        events=events,
        common_cause=data.get("common_cause"),
        bottleneck=data.get("bottleneck"),
        namespace=data["group"].get("namespace"),
        cluster=data["group"].get("cluster"),
        node=data.get("node"),
    )
