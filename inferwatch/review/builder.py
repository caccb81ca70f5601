"""Makes the review of a range of time from events and hours, wherever they were kept."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple, Protocol

from detectors import phrases
from detectors.incidents.findings import group_fields, group_from, group_id
from detectors.samples import GroupKey
from detectors.scales import DAY_MS, HOUR_MS, MINUTE_MS
from detectors.window.hours import Hour
from inferwatch.review.faults import FoundFault, described, faults_in, requests_harmed
from inferwatch.review.model import Fault, NodeOffender, Offender, Review, ReviewedGroup
from inferwatch.review.usage import distinct, moment, reviewed_hour, usage_of
from streams.errors import InputError
from streams.notify.notice import Notice
from streams.notify.silence import Silence

DEFAULT_RANGE_MS = 7 * DAY_MS
# Every group has a row for every hour of the range. This many take about 100 MB as JSON.
MAX_GROUP_HOURS = 300_000
# The first period of a run and the hour under way are not counted yet.
_UNCOUNTED_MS = 10 * MINUTE_MS


class Past(Protocol):
    def events(self, since_ms: int, until_ms: int) -> Iterable[Notice]: ...

    def hours(self, since_ms: int, until_ms: int) -> Iterable[Hour]: ...


class Scope(NamedTuple):
    since_ms: int
    until_ms: int
    models: tuple[str, ...] = ()

    def has(self, group: GroupKey) -> bool:
        return not self.models or group.model in self.models


def review_of(past: Past, scope: Scope, silences: Sequence[Silence] = (), gaps: Sequence[str] = ()) -> Review:
    since_ms, until_ms, _ = scope
    if since_ms > until_ms:
        raise InputError("the range must begin before it ends")
    starts_ms = range(since_ms - since_ms % HOUR_MS, max(until_ms, since_ms + 1), HOUR_MS)
    found: dict[GroupKey, list[FoundFault]] = defaultdict(list)
    for fault in faults_in(past.events(since_ms, until_ms), since_ms, until_ms):
        if scope.has(fault.group):
            found[fault.group].append(fault)
    parts: dict[GroupKey, list[Hour]] = defaultdict(list)
    no_hours = None
    try:
        for hour in past.hours(since_ms, until_ms):
            if scope.has(hour.group) and hour.start_ms in starts_ms:
                parts[hour.group].append(hour)
    except InputError as error:  # The faults are still worth having.
        no_hours = f"The hourly figures are left out, because {error}."
    keys = {*parts, *found}
    if len(keys) * len(starts_ms) > MAX_GROUP_HOURS:
        raise InputError(
            f"{phrases.counted(len(keys), 'group')} over {len(starts_ms):,} hours are more than the limit of "
            f"{MAX_GROUP_HOURS:,} group-hours; choose a shorter range, or fewer models"
        )
    reviewed = [_group(key, distinct(parts[key]), found[key], starts_ms, until_ms, silences) for key in keys]
    groups = sorted((group for group, _ in reviewed), key=lambda each: (-each.faults, str(group_from(each.group))))
    faults = sorted((fault for _, some in reviewed for fault in some), key=lambda f: (f.since, f.id), reverse=True)
    return Review(
        since=moment(since_ms),
        until=moment(until_ms),
        faults=len(faults),
        median_seconds_to_detect=_median(each.seconds_to_detect for each in faults),
        median_seconds_to_resolve=_median(each.seconds_to_resolve for each in faults),
        offenders=_offenders(faults),
        nodes=_nodes(faults),
        groups=groups,
        fault_list=faults,
        gaps=[*gaps, *([no_hours] if no_hours else _unwatched(groups, scope))],
    )


def _group(
    key: GroupKey,
    parts: Sequence[Hour],
    found: Sequence[FoundFault],
    starts_ms: range,
    until_ms: int,
    silences: Sequence[Silence],
) -> tuple[ReviewedGroup, list[Fault]]:
    by_start: dict[int, list[Hour]] = defaultdict(list)
    for part in parts:
        by_start[part.start_ms].append(part)
    harm = sorted(minute for part in parts for minute in part.harm) if found else []
    faults = [described(each, harm, silences, until_ms) for each in found]
    group = ReviewedGroup(
        group=group_fields(key),
        id=group_id(key),
        faults=len(faults),
        median_seconds_to_detect=_median(each.seconds_to_detect for each in faults),
        median_seconds_to_resolve=_median(each.seconds_to_resolve for each in faults),
        requests_harmed=requests_harmed(harm, (each.span_ms(until_ms) for each in found)),
        hours=[reviewed_hour(start_ms, by_start.get(start_ms, ())) for start_ms in starts_ms],
        **usage_of(parts),
    )
    return group, faults


def _median(seconds: Iterable[int | None]) -> int | None:
    known = [each for each in seconds if each is not None]
    return round(median(known)) if known else None


def _offenders(faults: Sequence[Fault]) -> list[Offender]:
    """Counts each pod's faults. A pod's node is the one that it was on most recently."""
    found: dict[tuple[GroupKey, str], Offender] = {}
    for fault in faults:
        for pod in fault.pods:
            offender = found.setdefault((group_from(fault.group), pod), Offender(pod, None, fault.group, 0))
            offender.faults, offender.node = offender.faults + 1, offender.node or fault.node
    return sorted(found.values(), key=lambda each: (-each.faults, each.pod))


def _nodes(faults: Sequence[Fault]) -> list[NodeOffender]:
    counts = Counter((fault.node, fault.group["cluster"]) for fault in faults if fault.node)
    return [NodeOffender(node, cluster, count) for (node, cluster), count in counts.most_common()]


def _unwatched(groups: Sequence[ReviewedGroup], scope: Scope) -> list[str]:
    """Describes the time in which no group was watched. A single group's absence is no gap, as groups come and go."""
    by_hour = zip(*(group.hours for group in groups), strict=True)
    watched_ms = sum(max(hour.watched_minutes for hour in hours) for hours in by_hour) * MINUTE_MS
    if not watched_ms:
        of = f" for {phrases.listed(scope.models)}" if scope.models else ""
        return [f"No hourly figures were recorded{of} in this range, so faults may have gone unseen."]
    if (missing_ms := scope.until_ms - scope.since_ms - watched_ms) <= _UNCOUNTED_MS:
        return []
    part = phrases.duration(min(missing_ms, watched_ms) / 1000)
    recorded = f"Nothing was recorded for {part}" if missing_ms < watched_ms else f"The records cover only {part}"
    return [f"{recorded} of this range, so faults may have gone unseen."]
