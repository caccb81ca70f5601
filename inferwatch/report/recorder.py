"""Keeps each group's recent past, and from it the data around each incident."""

from detectors.panels import OVERVIEW
from detectors.samples import INFRASTRUCTURE, GroupKey, Round
from inferwatch.report.history import KEPT_MS, FrameHistory, RateWindow
from inferwatch.report.incidents import ReportedIncident
from inferwatch.report.panels import panels_to_keep
from inferwatch.report.traces import MAX_NAMED, OPENING_MS, Focus, Trace

MAX_CHARTED = 100
_MAX_OVERVIEWS = 4
_LEAD_MS = 300_000
_TAIL_MS = 180_000


class Recorder:
    def __init__(self) -> None:
        self._histories: dict[GroupKey, FrameHistory] = {}
        self._following: dict[GroupKey, list[ReportedIncident]] = {}
        self._traced: list[ReportedIncident] = []
        self._pruned_at_ms: int | None = None
        self.overviews: dict[GroupKey, Trace] = {}

    def observe(self, round_: Round, of_status: dict[str, float]) -> None:
        group = round_.group
        window = (self._histories.get(group) or self._meet(group, round_.time_ms)).observe(round_)
        window.now.group_numbers |= of_status
        if overview := self.overviews.get(group):
            overview.follow(window)
        for incident in self._following.get(group, [])[:]:
            if _is_long_over(incident, round_.time_ms):
                self._unfollow(incident)
            else:
                _follow(incident, window)

    def on_event(self, incident: ReportedIncident) -> None:
        history, trace = self._histories.get(incident.group), incident.trace
        if history and incident.data["pod"]:
            incident.is_of_several_engines |= history.engines_of(incident.data["pod"]) > 1
        if trace is None:
            if incident.is_open and self._make_room(incident):
                self._traced.append(incident)
                self._following.setdefault(incident.group, []).append(incident)
                _start(incident, Focus(incident.data, incident.charts.affected_for), history)
            return
        # Another pod has become the overloaded one, or the fault has spread: draw that, if its past is still there.
        data, named = incident.data, trace.focus.named
        is_new_culprit = data["pod"] and (data["pod"], data["engine"]) not in named
        has_spread = not data["pod"] and len(data["affected"]) > len(named) + len(trace.focus.affected)
        has_past = history is not None and history.first_ms <= max([incident.since_ms, *trace.times_ms[:1]])
        if (is_new_culprit or has_spread) and has_past:
            earlier = named[: MAX_NAMED - 1] if is_new_culprit else []
            _start(incident, Focus(data, incident.charts.affected_for, earlier), history)

    def _meet(self, group: GroupKey, now_ms: int) -> FrameHistory:
        # Pruning runs once an interval. Otherwise its cost would grow with the square of the number of new groups.
        if now_ms != self._pruned_at_ms:
            self._histories = {key: each for key, each in self._histories.items() if now_ms - each.last_ms < KEPT_MS}
            self._pruned_at_ms = now_ms
        history = self._histories[group] = FrameHistory()
        if group.role != INFRASTRUCTURE and len(self.overviews) < _MAX_OVERVIEWS:
            self.overviews.setdefault(group, Trace(OVERVIEW, None, Focus(None)))
        return history

    def _make_room(self, incident: ReportedIncident) -> bool:
        """Returns whether this incident can be traced, dropping a lesser trace if needed.

        More incidents are traced than will be drawn, because their seriousness shows only later.
        """
        if len(self._traced) < 2 * MAX_CHARTED:
            return True
        closed = [each for each in self._traced if not each.is_open]
        least = min(closed if len(closed) > MAX_CHARTED else self._traced, key=lambda each: each.priority)
        if len(closed) <= MAX_CHARTED and least.priority >= incident.priority:
            return False
        self._traced.remove(least)
        self._unfollow(least)
        least.trace = least.opening = None
        return True

    def _unfollow(self, incident: ReportedIncident) -> None:
        if others := [each for each in self._following.pop(incident.group, []) if each is not incident]:
            self._following[incident.group] = others


def _is_long_over(incident: ReportedIncident, now_ms: int) -> bool:
    end_ms = incident.resolved_ms
    return end_ms is not None and now_ms > end_ms + max(_TAIL_MS, (end_ms - incident.since_ms) // 10)


def _start(incident: ReportedIncident, focus: Focus, history: FrameHistory | None) -> None:
    incident.trace, incident.opening = Trace(panels_to_keep(incident.charts, incident.data), incident.data, focus), None
    lead_ms = max(_LEAD_MS, (incident.detected_ms - incident.since_ms) // 4)
    for window in history.since(incident.since_ms - lead_ms) if history else ():
        _follow(incident, window)


def _follow(incident: ReportedIncident, window: RateWindow) -> None:
    if trace := incident.trace:
        is_past_opening = window.now.time_ms > incident.detected_ms + OPENING_MS
        if is_past_opening and incident.opening is None and trace.times_ms and trace.times_ms[0] < incident.detected_ms:
            incident.opening = trace.frozen()
        trace.follow(window)
