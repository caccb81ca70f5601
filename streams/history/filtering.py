"""Narrows incidents by time, model, pod and node. An incident matches as a whole, with all of its events."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from operator import itemgetter
from typing import Generic, TypeVar

import msgspec

from detectors.samples import MAX_TIME_MS
from streams.errors import InputError

T = TypeVar("T")


class _Group(msgspec.Struct):
    model: str | None = None


class _Starved(msgspec.Struct):
    pod: str
    node: str | None = None


class _Data(msgspec.Struct):
    incident_id: str
    status: str
    since: datetime
    group: _Group
    pod: str | None = None
    node: str | None = None
    affected: list[str] = []
    affected_nodes: list[str] = []
    starved: list[_Starved] = []


class _Event(msgspec.Struct):
    """Only the fields that a filter reads, which makes it cheap to decode weeks of events."""

    time: datetime
    data: _Data


_DECODER = msgspec.json.Decoder(_Event)


@dataclass(frozen=True, slots=True)
class IncidentFilter:
    """An incident lasts from its `since` until it is resolved. An empty collection of names allows any name."""

    since_ms: int | None = None
    until_ms: int | None = None
    models: Collection[str] = ()
    pods: Collection[str] = ()
    nodes: Collection[str] = ()

    def __post_init__(self) -> None:
        if self.since_ms is not None and self.until_ms is not None and self.since_ms >= self.until_ms:
            raise InputError("the time given as since must be before the time given as until")

    @property
    def is_empty(self) -> bool:
        return self.since_ms is None and self.until_ms is None and not (self.models or self.pods or self.nodes)

    def allows_model(self, model: str | None) -> bool:
        return not self.models or model in self.models

    def matches(self, events: Iterable[bytes]) -> bool:
        """Whether the incident that has these events matches."""
        if self.is_empty:
            return True
        buffer = FilterBuffer[bytes](self)
        for event in events:
            buffer.add(event, event)
        return bool(buffer.take())


@dataclass(slots=True)
class _IncidentSummary:
    began_ms: float = math.inf
    ended_ms: float = math.inf
    # Whether any of its events names a wanted model, pod and node.
    is_named: bool = False


@dataclass
class FilterBuffer(Generic[T]):
    """Takes events in a topic's order, and holds each back until its incident is known to match."""

    wanted: IncidentFilter
    _seen: dict[str, _IncidentSummary] = field(default_factory=dict)
    _held: dict[str, list[tuple[int, T]]] = field(default_factory=dict)
    _numbers: "count[int]" = field(default_factory=count)

    def add(self, encoded: bytes, item: T) -> None:
        """Adds an event, for which `take` will return `item`. Bytes that are not an event match nothing."""
        try:
            event = _DECODER.decode(encoded)
            time_ms, began_ms = event.time.timestamp() * 1000, event.data.since.timestamp() * 1000
        except (ValueError, RecursionError, OverflowError):
            return
        data = event.data
        seen = self._seen.setdefault(data.incident_id, _IncidentSummary())
        seen.began_ms = min(seen.began_ms, began_ms, time_ms)
        seen.ended_ms = time_ms if data.status == "resolved" else seen.ended_ms
        seen.is_named = seen.is_named or self._is_named(data)
        if seen.ended_ms < math.inf and not self._is_match(seen):
            self._held.pop(data.incident_id, None)
        else:
            self._held.setdefault(data.incident_id, []).append((next(self._numbers), item))

    def take(self) -> list[T]:
        """Returns the matching items. Call it at the topic's end, since an incident without an end counts as open."""
        matching = [key for key in self._held if self._is_match(self._seen[key])]
        numbered = [each for key in matching for each in self._held.pop(key)]
        return [item for _, item in sorted(numbered, key=itemgetter(0))]

    def _is_match(self, seen: _IncidentSummary) -> bool:
        since_ms, until_ms = self.wanted.since_ms or 0, self.wanted.until_ms or MAX_TIME_MS
        return seen.is_named and seen.began_ms <= until_ms and seen.ended_ms >= since_ms

    def _is_named(self, data: _Data) -> bool:
        wanted = self.wanted
        return (
            wanted.allows_model(data.group.model)
            and _has_any(wanted.pods, [data.pod, *data.affected, *(each.pod for each in data.starved)])
            and _has_any(wanted.nodes, [data.node, *data.affected_nodes, *(each.node for each in data.starved)])
        )


def _has_any(wanted: Collection[str], names: list[str | None]) -> bool:
    return not wanted or any(name in wanted for name in names)
