"""Reads a group's stored rounds into the report's charts. A later call reads only the new rounds."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from detectors import panels
from detectors.samples import GroupKey, Round
from inferwatch.console.incidents import TrackedIncident
from inferwatch.console.store import ConsoleStore, WatchedGroup
from inferwatch.report.charts import ChartSet, charts_from, charts_of
from inferwatch.report.history import FrameHistory
from inferwatch.report.page import Report
from inferwatch.report.time_axis import TimeAxis
from inferwatch.report.traces import Focus, Trace
from inferwatch.report.wording import parse_time_ms
from streams.history.evidence import WARM_UP_MS, span_ms

_GROUP_PANELS = (
    *(panels.RUNNING, panels.WAITING, panels.FIRST_TOKEN, panels.GAP),
    *(panels.CACHE, panels.TOKENS, panels.DEMAND),
)
_HEADROOM_HOLDS_MS = 90_000
# The status topic is a little behind the samples.
_AHEAD_OF_STATUS_MS = 60_000
# Reading back to the start of a much older incident would leave too few points for the one that was asked for.
_MOST_LEAD_FOR_OTHERS_MS = 3_600_000
_CHART_LEAD_MS = 300_000
# These bound the cost of a request, so less of the past is read for a huge group.
_CASE_SCRAPES, _CHART_SCRAPES, _CHART_ROUNDS = 300_000, 60_000, 360


def shape_of(store: ConsoleStore, group: GroupKey, group_id: str, span_ms: range) -> tuple[int, int]:
    """Returns a group's pod count and interval. If the group is gone, they come from its first round."""
    if watched := store.groups.get(group_id):
        return watched.size, watched.interval_ms
    first = next(store.archive.rounds(group, span_ms.start, span_ms.stop, lambda _: True), None)
    return (len(first.pods), first.interval_ms) if first else (1, 5_000)


class _ChartData:
    def __init__(self, store: ConsoleStore, group: GroupKey, group_id: str, span_ms: range) -> None:
        self._store, self._group, self._group_id = store, group, group_id
        self.pods, self._interval_ms = shape_of(store, group, group_id, span_ms)
        self._step_ms = chart_step_ms(len(span_ms), self.pods, self._interval_ms)
        self._read_until_ms = span_ms.start - 1

    def _new_rounds(self, until_ms: int) -> Iterator[tuple[Round, dict[str, float]]]:
        """Yields a round for each step, from whichever scraper is first, with the status's figures at that time."""
        watched = self._store.groups.get(self._group_id)
        headroom = list(watched.headroom.copy()) if watched else []
        for round_ in self._store.archive.rounds(self._group, self._read_until_ms + 1, until_ms, self._is_wanted):
            if round_.time_ms - self._read_until_ms > self._step_ms // 2:
                self._read_until_ms = round_.time_ms
                then = [each for each in headroom if 0 <= round_.time_ms - each.time_ms < _HEADROOM_HOLDS_MS]
                figures = {"demand": then[-1].demand, "limit": then[-1].limit} if then else {}
                yield replace(round_, interval_ms=max(round_.interval_ms, self._step_ms)), figures

    def _is_wanted(self, time_ms: int) -> bool:
        return time_ms % self._step_ms < self._interval_ms


class GroupChartData(_ChartData):
    def __init__(self, store: ConsoleStore, watched: WatchedGroup, length_ms: int) -> None:
        self._length_ms, self._history = length_ms, FrameHistory(length_ms)
        super().__init__(store, watched.key, watched.status.id, range(watched.time_ms - length_ms, watched.time_ms))

    def is_good_for(self, watched: WatchedGroup) -> bool:
        is_near = abs(watched.time_ms - self._read_until_ms) < self._length_ms
        return is_near and chart_step_ms(self._length_ms, watched.size, watched.interval_ms) == self._step_ms

    def charts(self, watched: WatchedGroup, named_pods: Sequence[str]) -> ChartSet | None:
        for round_, figures in self._new_rounds(watched.time_ms + _AHEAD_OF_STATUS_MS):
            self._history.observe(round_).now.group_numbers |= figures
        trace = Trace(_GROUP_PANELS, None, Focus(None, earlier=[(pod, None) for pod in named_pods]))
        for window in self._history.since(self._read_until_ms - self._length_ms):
            trace.follow(window)
        if not trace.times_ms:
            return None
        found = charts_from(trace, _GROUP_PANELS, TimeAxis(trace.times_ms[0], watched.time_ms))
        return replace(found, charts=[each for each in found.charts if each.has_data])


class IncidentChartData(_ChartData):
    """Reads the data around one incident. It uses the events that were sent, and runs no rules again."""

    def __init__(self, store: ConsoleStore, incident: TrackedIncident, others: Sequence[TrackedIncident] = ()) -> None:
        span_ms = _so_far_ms(store, incident)
        start_ms = min(chart_span_ms(each).start for each in (incident, *others))
        span_ms = range(max(start_ms, span_ms.start - _MOST_LEAD_FOR_OTHERS_MS), span_ms.stop)
        super().__init__(store, incident.group, incident.group_id, span_ms)
        self._incident, self._report = incident, Report(f"Incident {incident.id}", store.config.rules)
        events = [(parse_time_ms(event["time"]), event) for each in (incident, *others) for event in each.events]
        self._unread = deque(sorted(events, key=lambda pair: pair[0]))
        self._has_rounds, self._others = False, others

    def is_good_for(self, incident: TrackedIncident) -> bool:
        step_ms = chart_step_ms(len(_so_far_ms(self._store, incident)), self.pods, self._interval_ms)
        # Events that were taken before any round have no past to draw.
        return incident.notices == self._incident.notices and step_ms == self._step_ms and self._has_rounds

    def charts(self) -> ChartSet | None:
        # The present is taken first, so that the time spent on reading does not look like missing samples.
        span_ms, watched = chart_span_ms(self._incident), self._store.groups.get(self._group_id)
        # A scraper's clock may differ from ours, and samples go by the scraper's.
        now_ms = watched.time_ms if watched and not self._store.is_stale(watched) else self._store.now_ms
        now_ms = max(now_ms, round(self._incident.notices[-1].decided_at_seconds * 1000))
        self._read()
        reported = self._report.incident(self._incident.id)
        return charts_of(reported, TimeAxis(span_ms.start, min(span_ms.stop - 1, now_ms))) if reported else None

    def report(self) -> str:
        self._read()
        for incident in (self._incident, *self._others):
            if reported := self._report.incident(incident.id):
                reported.interventions = self._store.interventions_of(incident)
        return self._report.render()

    def _read(self) -> None:
        for round_, figures in self._new_rounds(chart_span_ms(self._incident).stop):
            self._report.observe_round(round_, figures)
            self._has_rounds = True
            while self._unread and self._unread[0][0] <= round_.time_ms:
                self._report.add(self._unread.popleft()[1])
        while self._unread:
            self._report.add(self._unread.popleft()[1])


def _so_far_ms(store: ConsoleStore, incident: TrackedIncident) -> range:
    span_ms = chart_span_ms(incident)
    return range(span_ms.start, min(span_ms.stop, max(store.now_ms, incident.detected_ms)))


def chart_span_ms(incident: TrackedIncident) -> range:
    return _span_ms(incident, _CHART_LEAD_MS)


def case_span_ms(incident: TrackedIncident, pods: int = 1, interval_ms: int = 5_000) -> range:
    whole_ms, most_ms = _span_ms(incident, WARM_UP_MS), _CASE_SCRAPES // max(1, pods) * interval_ms
    start_ms = max(whole_ms.start, incident.detected_ms - most_ms * 2 // 3)
    return range(start_ms, min(whole_ms.stop, start_ms + most_ms))


def chart_step_ms(length_ms: int, pods: int, interval_ms: int) -> int:
    """Returns the time between a chart's points. It grows by doubling, so it seldom changes as an incident goes on."""
    step_ms = interval_ms
    while length_ms / step_ms > max(2, min(_CHART_ROUNDS, _CHART_SCRAPES / max(1, pods))):
        step_ms *= 2
    return step_ms


def _span_ms(incident: TrackedIncident, lead_ms: int) -> range:
    return span_ms(incident.since_ms, incident.detected_ms, incident.resolved_ms, lead_ms)
