"""Adds up stored hours into the review's figures."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from detectors.scales import HOUR_MS, MINUTE_MS
from detectors.window.hours import Hour
from inferwatch.review.model import ReviewedHour


def distinct(parts: Iterable[Hour]) -> list[Hour]:
    """Drops overlapping parts of a group's hours, keeping the longest. They arise when rounds are judged twice."""
    kept: list[Hour] = []
    for part in sorted(parts, key=lambda each: (each.first_ms, each.last_ms)):
        if not kept or part.first_ms > kept[-1].last_ms:
            kept.append(part)
        elif part.watched_ms >= kept[-1].watched_ms:
            kept[-1] = part
    return kept


def reviewed_hour(start_ms: int, parts: Sequence[Hour]) -> ReviewedHour:
    hour = ReviewedHour(start=moment(start_ms), **usage_of(parts))
    if watched_ms := sum(part.watched_ms for part in parts):
        hour.replicas = round(sum(part.pod_ms for part in parts) / watched_ms)
        hour.replicas_needed = max(part.replicas_needed or 0 for part in parts) or None
    return hour


def usage_of(parts: Sequence[Hour]) -> dict[str, Any]:
    """Returns the fields of a `Usage`."""
    if not parts:
        return {}
    totals, queued_ms = _summed(part.totals for part in parts), _summed(part.queued_ms for part in parts)
    pod_ms, judged, missed = sum(part.pod_ms for part in parts), dict[str, float](), dict[str, float]()
    for name, (total, misses) in (item for part in parts for item in part.objectives.items()):
        judged[name], missed[name] = judged.get(name, 0) + total, missed.get(name, 0) + misses
    return {
        "watched_minutes": _minutes(sum(part.watched_ms for part in parts)),
        **{name: round(totals[name]) for name in ("requests", "prompt_tokens", "generation_tokens") if name in totals},
        **{
            name: round(totals.get(f"{name}_sum", 0) / count, 4)
            for name in ("first_token_seconds", "token_gap_seconds")
            if (count := totals.get(f"{name}_count"))
        },
        "objectives": {name: round(1 - missed[name] / total, 5) for name, total in judged.items() if total},
        # While no pod answers, nothing is known of queues or of idleness.
        "queued_minutes": _minutes(sum(queued_ms.values())) if pod_ms or queued_ms else None,
        "bottlenecks": {name: _minutes(ms) for name, ms in Counter(queued_ms).most_common()} if queued_ms else {},
        "pod_hours": round(pod_ms / HOUR_MS, 2),
        "idle_pod_hours": round(sum(part.idle_pod_ms for part in parts) / HOUR_MS, 2) if pod_ms else None,
    }


def moment(time_ms: int) -> datetime:
    return datetime.fromtimestamp(time_ms // 1000, UTC)


def _minutes(length_ms: float) -> float:
    return round(length_ms / MINUTE_MS, 2)


def _summed(tables: Iterable[dict[str, Any]]) -> dict[str, Any]:
    sums: dict[str, Any] = {}
    for table in tables:
        sums = {**sums, **{name: sums.get(name, 0) + value for name, value in table.items()}} if sums else table
    return sums
