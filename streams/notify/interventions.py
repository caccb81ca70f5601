"""What people did about an incident: they acknowledged it, silenced it, or marked it as wrong."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import groupby, zip_longest
from typing import Annotated

import msgspec
from msgspec import Meta

from streams.notify.notice import Data, Notice
from streams.notify.silence import RecordKind, Silence, concerns, covering

_NEVER = datetime.max.replace(tzinfo=UTC)


class Intervention(msgspec.Struct, frozen=True):
    """An acknowledgement or a silence that covered the incident, or a mark that the incident was wrong."""

    kind: RecordKind
    id: str
    author: str | None
    reason: str
    at: datetime
    ends_at: Annotated[datetime | None, Meta(description="When it ends or ended. A mark has no end.")]
    ended_early: Annotated[bool, Meta(description="Someone ended it at `ends_at`, before its time was up.")] = False
    ended_by: str | None = None
    covers: Annotated[str | None, Meta(description="What it matches, unless that is only this incident.")] = None


def interventions_on(
    records: Sequence[Silence], data: Data, opened_ms: int, resolved_ms: int | None
) -> list[Intervention]:
    """Returns the records that name the incident or covered it while it was open, with the oldest first."""
    incident_id, opened = data.incident_id, datetime.fromtimestamp(opened_ms / 1000, UTC)
    resolved = _NEVER if resolved_ms is None else datetime.fromtimestamp(resolved_ms / 1000, UTC)
    # This pass sees every record for every incident of a review, so it calls no function.
    near = [
        each
        for each in records
        if (named := each.match.incident_id) == incident_id
        or (named is None and each.ends_at > opened and each.starts_at <= resolved)
    ]
    # Nobody has acknowledged an incident that opened only afterwards.
    fitting = [
        each
        for each in near
        if concerns(each.match, data)
        and _came_into_force(each, resolved)
        and (each.match.incident_id or each.kind == "silence" or each.starts_at >= opened)
    ]
    found = [each for each in fitting if covering([each], data) or _covers_with_others(each, fitting, data)]
    return [intervention_of(each) for each in sorted(found, key=lambda each: each.order)]


def interventions_over(records: Sequence[Silence], notices: Sequence[Notice]) -> list[Intervention]:
    """Returns the interventions over all of an incident's events. A silence may have covered it until it spread."""
    stages = [next(alike) for _, alike in groupby(notices, _stage)]
    found: dict[str, Intervention] = {}
    for first, following in zip_longest(stages, stages[1:]):
        if not first.data.is_resolved or len(stages) == 1:
            last = first if first.data.is_resolved else following
            until_ms = round(last.happened_at_seconds * 1000) if last else None
            during = interventions_on(records, first.data, round(first.happened_at_seconds * 1000), until_ms)
            found |= {each.id: each for each in during}
    return sorted(found.values(), key=lambda each: (each.at, each.id))


def _came_into_force(record: Silence, resolved: datetime) -> bool:
    """Whether the record took effect. A scheduled silence may be cancelled, or start after the incident's end."""
    return not record.scheduled_at or (not record.is_cancelled and record.starts_at <= min(resolved, datetime.now(UTC)))


def _stage(notice: Notice) -> object:
    data = notice.data
    return data.is_resolved, data.pod, data.node, data.affected, data.affected_nodes, data.starved


def _covers_with_others(record: Silence, fitting: Sequence[Silence], data: Data) -> bool:
    """Whether a record for some of the incident's pods was ever in force together with records for the rest."""
    alike = [each for each in fitting if each.kind == record.kind]
    return any(
        record in covering([each for each in alike if each.starts_at <= moment < each.ends_at], data)
        for moment in {each.starts_at for each in alike if record.starts_at <= each.starts_at < record.ends_at}
    )


def intervention_of(record: Silence) -> Intervention:
    return Intervention(
        kind=record.kind,
        id=record.id,
        author=record.author,
        reason=record.reason,
        at=record.starts_at,
        ends_at=None if record.kind == "wrong" else record.ends_at,
        ended_early=record.ended_early,
        ended_by=record.ended_by,
        covers=None if record.match.incident_id else str(record.match),
    )
