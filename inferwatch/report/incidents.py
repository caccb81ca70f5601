"""The incidents that the report lists. When there are too many, the least serious are left out."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from detectors.incidents.findings import Event, group_from
from detectors.incidents.inhibition import Rules
from detectors.panels import Charts
from detectors.samples import GroupKey
from detectors.verdicts import SEVERITIES
from inferwatch.incident import by_fault, fault_of
from inferwatch.report.panels import UNKNOWN_RULE, Data
from inferwatch.report.traces import Trace
from inferwatch.report.wording import parse_time_ms
from streams.notify.interventions import Intervention

MAX_LISTED = 400
MAX_UPDATES = 10


class Update(NamedTuple):
    time_ms: int
    status: str
    severity: str
    cause: str
    confidence: str
    summary: str


@dataclass(eq=False)
class ReportedIncident:
    id: str
    group: GroupKey
    since_ms: int
    detected_ms: int
    # The report shows the latest event that had the incident's highest severity.
    data: Data
    data_ms: int
    is_first_of_its_kind: bool
    title: str
    charts: Charts
    sequence: int = -1
    resolved_ms: int | None = None
    resolution: str | None = None
    related: list[str] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    updates_left_out: int = 0
    # What people did about it, which only a console knows.
    interventions: list[Intervention] = field(default_factory=list)
    is_of_several_engines: bool = False
    trace: Trace | None = None
    # The trace as it was soon after the detection, before any thinning for length.
    opening: Trace | None = None

    @property
    def severity(self) -> str:
        return str(self.data["severity"])

    @property
    def fault_id(self) -> str:
        return fault_of(self.data)

    @property
    def is_open(self) -> bool:
        return self.resolved_ms is None

    @property
    def seriousness(self) -> tuple[int, bool, int]:
        length_ms = (self.resolved_ms or 0) - self.since_ms
        return SEVERITIES.index(self.data["severity"]), self.is_open, length_ms

    @property
    def priority(self) -> tuple[bool, tuple[int, bool, int]]:
        """The incident's rank for a place in the report.

        A flood of one kind must not push out the only case of another.
        """
        return self.is_first_of_its_kind, self.seriousness

    def apply(self, data: Data, time_ms: int) -> None:
        self.sequence = data["sequence"]
        self.related = data["related"] or self.related
        if data["status"] == "resolved":
            self.resolved_ms, self.resolution = time_ms, data["resolution"]
            return
        if SEVERITIES.index(data["severity"]) >= self.seriousness[0]:
            self.data, self.data_ms = data, time_ms
        self.updates.append(Update(time_ms, *(data[key] for key in Update._fields[1:])))
        if len(self.updates) > MAX_UPDATES:
            del self.updates[MAX_UPDATES // 2]
            self.updates_left_out += 1


class IncidentIndex:
    """Holds every open incident, as the detectors do, and a bounded number of the rest."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self.open: dict[str, ReportedIncident] = {}
        self._closed: dict[str, ReportedIncident] = {}
        self.total = 0
        # The highest severity of each fault that has an incident here, and a count of the other faults by theirs.
        self._faults: dict[str, str] = {}
        self._dropped_faults: Counter[str] = Counter()
        self._kinds: set[tuple[str, str]] = set()

    def add(self, event: Event) -> ReportedIncident | None:
        """Applies an event, and returns its incident. Returns None if the event is a repeat."""
        data, time_ms = event["data"], parse_time_ms(event["time"])
        incident = self.open.get(data["incident_id"]) or self._closed.get(data["incident_id"])
        if incident is None:
            kind, group = (data["rule"], data["cause"]), group_from(data["group"])
            since_ms = parse_time_ms(data["since"])
            rule = self._rules.get(data["rule"])
            title, charts = (rule.title, rule.charts) if rule else (data["rule"], UNKNOWN_RULE)
            incident = ReportedIncident(
                data["incident_id"], group, since_ms, time_ms, data, time_ms, kind not in self._kinds, title, charts
            )
            self.open[incident.id] = incident
            self._kinds.add(kind)
            self.total += 1
        if data["sequence"] <= incident.sequence or not incident.is_open:
            return None
        incident.apply(data, time_ms)
        worst = self._faults.get(incident.fault_id, incident.severity)
        self._faults[incident.fault_id] = max(worst, incident.severity, key=SEVERITIES.index)
        if data["status"] == "resolved":
            self._closed[incident.id] = self.open.pop(incident.id)
            if len(self._closed) > MAX_LISTED:
                self._drop(min(self._closed.values(), key=lambda each: each.priority))
        return incident

    def _drop(self, incident: ReportedIncident) -> None:
        del self._closed[incident.id]
        if all(each.fault_id != incident.fault_id for each in (*self._closed.values(), *self.open.values())):
            self._dropped_faults[self._faults.pop(incident.fault_id, incident.severity)] += 1

    def fault_counts(self) -> Counter[str]:
        """The number of faults by their highest severity, listed or not."""
        return self._dropped_faults + Counter(self._faults.values())

    def listed(self) -> list[ReportedIncident]:
        """Returns the incidents to list, grouped by fault. Faults and their incidents are in order of their start."""
        by_priority = sorted(
            [*self._closed.values(), *self.open.values()], key=lambda each: each.priority, reverse=True
        )
        in_order = sorted(by_priority[:MAX_LISTED], key=lambda each: (each.since_ms, each.detected_ms, each.id))
        return [each for fault in by_fault(in_order, lambda each: each.fault_id) for each in fault]
