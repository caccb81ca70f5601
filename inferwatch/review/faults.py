"""Folds events into faults, and works out how many requests each harmed."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from detectors.incidents.findings import group_fields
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
_OF_LOAD = ("queue_growth", "queue_delay", "kv_pressure")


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
    # Whether its first finding only told of a repeat, so that nothing says when this one began.
    is_undated: bool = False
    # Whether it began while another fault had taken a pod out of service.
    follows_loss: bool = False

    @property
    def opened_ms(self) -> int:
        return min(each.opened_ms for each in self.incidents)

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
    by_group: dict[GroupKey, list[FoundFault]] = {}
    for incidents in by_fault(map(_incident, by_id.values()), lambda each: each.worst.fault):
        incidents.sort(key=lambda each: (-SEVERITIES.index(each.worst.severity), each.opened_ms))
        if incidents[0].worst.severity != "info":
            group = incidents[0].worst.group.key
            by_group.setdefault(group, []).append(FoundFault(group, incidents))
    for faults in by_group.values():
        _relate(faults)
    found = (each for faults in by_group.values() for each in faults if (each.resolved_ms or until_ms) >= since_ms)
    return sorted(found, key=lambda each: each.since_ms, reverse=True)


def _relate(faults: Iterable[FoundFault]) -> None:
    """Sets each of one group's faults apart from those that opened before it."""
    last_of_pod: dict[str, FoundFault] = {}
    lost_until_ms = -math.inf
    for fault in sorted(faults, key=lambda each: each.opened_ms):
        for place, incident in enumerate(fault.incidents):
            if _tells_of_repeats(incident):
                ends_ms = (last_of_pod[pod].resolved_ms for pod in _blamed(incident.worst) if pod in last_of_pod)
                is_first = incident.opened_ms == fault.opened_ms
                if not is_first or any(end_ms and end_ms >= incident.since_ms for end_ms in ends_ms):
                    fault.incidents[place] = incident._replace(since_ms=incident.opened_ms)
                    fault.is_undated |= is_first and fault.since_ms == fault.opened_ms
        fault.follows_loss = fault.since_ms <= lost_until_ms
        for incident in fault.incidents:
            if incident.worst.rule in _BLAME_EVERY_POD:
                last_of_pod |= dict.fromkeys(_blamed(incident.worst), fault)
            if incident.worst.rule in ("engine_stall", "target_down"):
                lost_until_ms = max(lost_until_ms, incident.resolved_ms or math.inf)


def _tells_of_repeats(incident: _Incident) -> bool:
    """Such an incident dates from the first restart or freeze that it counts, which may be an earlier fault."""
    first = incident.notices[0].data
    return first.rule == "restart_loop" or (first.rule, first.cause) == ("engine_stall", "intermittent")


def described(fault: FoundFault, harm: Sequence[Harm], silences: Sequence[Silence], until_ms: int) -> Fault:
    lead, since_ms, resolved_ms = fault.incidents[0].worst, fault.since_ms, fault.resolved_ms
    blaming = _blaming(fault)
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
        node=next((each.node for each in (*blaming, lead) if each.node and (blaming or not each.pod)), None),
        since=moment(since_ms),
        resolved=None if resolved_ms is None else moment(resolved_ms),
        seconds_to_detect=None if fault.is_undated else max(0, round((fault.opened_ms - since_ms) / 1000)),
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


def _blaming(fault: FoundFault) -> list[Data]:
    """The first incident that blames a pod is the cause. Later ones may be what it has done to the others."""
    in_order = [each.worst for each in sorted(fault.incidents, key=lambda each: each.opened_ms) if _blamed(each.worst)]
    if in_order and (first := in_order[0]).rule in _OF_LOAD:
        is_shared = any(each.worst.rule == first.rule and each.worst.pod != first.pod for each in fault.incidents)
        if is_shared or fault.follows_loss or first.cause == "backlog":  # The load is not this pod's doing.
            return [each for each in in_order if each.rule in _BLAME_EVERY_POD]
    return [each for each in in_order if each is in_order[0] or each.rule in _BLAME_EVERY_POD]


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
