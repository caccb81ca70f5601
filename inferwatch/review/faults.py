"""Folds events into faults, and works out how many requests each harmed."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from detectors.incidents.findings import group_fields, group_from
from detectors.samples import GroupKey
from detectors.scales import MINUTE_MS
from detectors.verdicts import SEVERITIES
from detectors.window.hours import Harm
from inferwatch.incident import by_fault
from inferwatch.review.model import Fault
from inferwatch.review.usage import moment
from streams.notify.interventions import interventions_over
from streams.notify.notice import Data, Notice
from streams.notify.silence import Silence

# The other rules that name several pods name those that suffer, such as the pods behind a queue.
_BLAME_EVERY_POD = ("engine_stall", "target_down", "restart_loop", "gpu_fault")


class _Incident(NamedTuple):
    # As it last was at its highest severity.
    worst: Data
    since_ms: int
    opened_ms: int
    resolved_ms: int | None
    notices: list[Notice]


@dataclass(slots=True)
class FoundFault:
    group: GroupKey
    # The one that describes the fault comes first.
    incidents: list[_Incident]

    @property
    def since_ms(self) -> int:
        return min(each.since_ms for each in self.incidents)

    @property
    def resolved_ms(self) -> int | None:
        ends_ms = [each.resolved_ms for each in self.incidents if each.resolved_ms is not None]
        return max(ends_ms) if len(ends_ms) == len(self.incidents) else None

    def span_ms(self, until_ms: int) -> range:
        return range(self.since_ms, (self.resolved_ms or until_ms) + 1)


def faults_in(notices: Iterable[Notice], since_ms: int, until_ms: int) -> list[FoundFault]:
    """The faults that overlap the range, as they stood at its end. What is only `info` is no fault."""
    by_id: dict[str, dict[int, Notice]] = {}
    for notice in notices:
        if _time_ms(notice) <= until_ms:
            by_id.setdefault(notice.id, {})[notice.data.sequence] = notice
    found = []
    for incidents in by_fault(map(_incident, by_id.values()), lambda each: each.worst.fault):
        incidents.sort(key=lambda each: (-SEVERITIES.index(each.worst.severity), each.opened_ms))
        fault = FoundFault(group_from(incidents[0].worst.group.model_dump()), incidents)
        if incidents[0].worst.severity != "info" and (fault.resolved_ms or until_ms) >= since_ms:
            found.append(fault)
    return sorted(found, key=lambda each: each.since_ms, reverse=True)


def described(fault: FoundFault, harm: Sequence[Harm], silences: Sequence[Silence], until_ms: int) -> Fault:
    lead, since_ms, resolved_ms = fault.incidents[0].worst, fault.since_ms, fault.resolved_ms
    # The first incident that blames a pod is the cause. Later ones may be what it has done to the others.
    in_order = sorted((each for each in fault.incidents if _blamed(each.worst)), key=lambda each: each.opened_ms)
    blaming = [each.worst for each in in_order if each is in_order[0] or each.worst.rule in _BLAME_EVERY_POD]
    interventions = {done.id: done for each in fault.incidents for done in interventions_over(silences, each.notices)}
    return Fault(
        id=lead.fault,
        group=group_fields(fault.group),
        incident_ids=[each.worst.incident_id for each in fault.incidents],
        rule=lead.rule,
        cause=lead.cause,
        severity=lead.severity,
        summary=lead.summary,
        pods=list(dict.fromkeys(pod for each in blaming for pod in _blamed(each))),
        node=next((each.node for each in (*blaming, lead) if each.node), None),
        since=moment(since_ms),
        resolved=None if resolved_ms is None else moment(resolved_ms),
        seconds_to_detect=max(0, round((min(each.opened_ms for each in fault.incidents) - since_ms) / 1000)),
        seconds_to_resolve=None if resolved_ms is None else max(0, round((resolved_ms - since_ms) / 1000)),
        requests_harmed=requests_harmed(harm, [fault.span_ms(until_ms)]),
        interventions=sorted(interventions.values(), key=lambda each: each.at),
    )


def requests_harmed(harm: Sequence[Harm], spans_ms: Iterable[range]) -> int | None:
    """A lower bound, in which spans that overlap count once. No count proves that nobody was harmed, so 0 is None."""
    merged: list[range] = []
    for span in sorted(spans_ms, key=lambda each: each.start):
        start_ms = span.start - span.start % MINUTE_MS
        if merged and start_ms < merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(range(start_ms, span.stop))
    harmed = 0.0
    for span in merged:
        if minutes := harm[bisect_left(harm, (span.start,)) : bisect_left(harm, (span.stop,))]:
            _, failed, late, held = zip(*minutes, strict=True)
            # One request can be held, then late, and then fail.
            harmed += max(sum(failed), sum(late), max(held))
    return round(harmed) or None


def _blamed(data: Data) -> list[str]:
    return [data.pod] if data.pod else data.affected if data.rule in _BLAME_EVERY_POD else []


def _incident(by_sequence: dict[int, Notice]) -> _Incident:
    notices = [by_sequence[sequence] for sequence in sorted(by_sequence)]
    while_open = [each.data for each in notices if not each.data.is_resolved] or [notices[-1].data]
    return _Incident(
        max(reversed(while_open), key=lambda data: SEVERITIES.index(data.severity)),
        round(min(each.data.since for each in notices).timestamp() * 1000),
        _time_ms(notices[0]),
        _time_ms(notices[-1]) if notices[-1].data.is_resolved else None,
        notices,
    )


def _time_ms(notice: Notice) -> int:
    return round(notice.decided_at_seconds * 1000)
