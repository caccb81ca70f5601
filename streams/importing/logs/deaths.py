"""Finds when a log shows that its server died of a known error, and until when it was down."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from detectors.scales import HOUR_MS
from streams.importing.logs.messages import FATAL, Kind
from streams.importing.logs.pods import LoggedPod

_ENDS = (Kind.EXIT, Kind.CRASH, Kind.WATCHDOG, Kind.ALIVE, Kind.ESTIMATED_ALIVE)
# A dying server may log its statistics once more. Any later statistics show that it survived.
_LAST_FIGURES_MS = 15_000


class Death(NamedTuple):
    at_ms: int
    until_ms: int
    fatal_error: str


def deaths_of(pod: LoggedPod, times_ms: Mapping[Kind, Sequence[int]]) -> list[Death]:
    """Returns the pod's deaths, given the times of its process's lines. The first error before an exit is the cause."""
    errors = sorted((time_ms, kind) for kind in FATAL for time_ms in times_ms.get(kind, ()))
    if not errors:
        return []
    ends_ms = sorted(time_ms for kind in _ENDS for time_ms in times_ms.get(kind, ()))
    figures_ms = sorted(event.time_ms for engine in pod.engines for event in pod.events(engine))
    starts_ms, ready_ms = times_ms.get(Kind.START, ()), times_ms.get(Kind.READY, ())
    found: dict[int, Death] = {}
    for time_ms, kind in errors:
        at_ms = _next(ends_ms, time_ms) or time_ms
        if bisect_right(figures_ms, time_ms + _LAST_FIGURES_MS) < bisect_right(figures_ms, at_ms):
            continue
        backs_ms = filter(None, (_next(ready_ms, at_ms), _next(figures_ms, at_ms + _LAST_FIGURES_MS)))
        # A wrong date must not make years of failed scrapes.
        until_ms = min(*backs_ms, ends_ms[-1], at_ms + HOUR_MS)
        found.setdefault(bisect_right(starts_ms, time_ms), Death(at_ms, until_ms, FATAL[kind]))
    return list(found.values())


def _next(times_ms: Sequence[int], from_ms: int) -> int | None:
    index = bisect_left(times_ms, from_ms)
    return times_ms[index] if index < len(times_ms) else None
