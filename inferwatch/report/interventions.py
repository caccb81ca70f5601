"""What people did about an incident, as rows of its history."""

import math
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from inferwatch.report.wording import span
from streams.notify.interventions import Intervention
from streams.notify.silence import NO_REASON

_MADE = {"acknowledgement": "Acknowledged", "silence": "Silenced", "wrong": "Marked as wrong"}


class HistoryRow(NamedTuple):
    time_ms: int
    action: str
    person: str | None
    # What follows the person's name, such as " for 30 min".
    detail: str = ""
    reason: str | None = None


def history_rows(interventions: Iterable[Intervention], from_ms: int | None, until_ms: int | None) -> list[HistoryRow]:
    """The rows from one time until just before another, oldest first. None leaves that end of the range open."""
    rows = []
    for each in interventions:
        at_ms, detail = _ms(each.at), f" (it matches {each.covers})" if each.covers else ""
        if each.ends_at and each.ended_early:
            rows.append(HistoryRow(_ms(each.ends_at), f"{each.kind.capitalize()} ended early", each.ended_by, detail))
        elif each.ends_at:
            detail = f" for {span(_ms(each.ends_at) - at_ms)}{detail}"
        reason = None if (each.kind, each.reason) == ("wrong", NO_REASON) else each.reason
        rows.append(HistoryRow(at_ms, _MADE[each.kind], each.author, detail, reason))
    first_ms, stop_ms = -math.inf if from_ms is None else from_ms, math.inf if until_ms is None else until_ms
    return sorted((row for row in rows if first_ms <= row.time_ms < stop_ms), key=lambda row: row.time_ms)


def _ms(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)
