"""The report of a replay: one HTML file that needs nothing else."""

from collections.abc import Sequence

from detectors.figures import figures_of
from detectors.group import GroupDetector
from detectors.incidents.findings import Event
from detectors.samples import GroupKey, Round
from detectors.settings import Settings
from inferwatch.replaying.judged_rules import JudgedRules
from inferwatch.report.coverage import Coverage
from inferwatch.report.incidents import IncidentIndex, ReportedIncident
from inferwatch.report.outlook import Outlook
from inferwatch.report.recorder import Recorder


class Report:
    """Collects a bounded amount of data as a replay streams by, and then renders the report."""

    def __init__(
        self, title: str, settings: Settings, judged: JudgedRules | None = None, assumptions: Sequence[str] = ()
    ) -> None:
        """`judged` and `assumptions` may still change, because they are read only when the report is rendered."""
        self._judged, self._assumptions = judged, assumptions
        self._title, self._settings, self._outlook = title, settings, Outlook()
        self._coverage, self._index, self._recorder = Coverage(), IncidentIndex(settings.all_rules), Recorder()
        self._charted: dict[GroupKey, dict[str, float]] = {}

    def observe(self, round_: Round, group: GroupDetector | None = None) -> None:
        """Takes a round that the detectors admitted, and the group's state after that round."""
        if group is None or group.errors.recent:  # The figures may depend on the step that failed.
            self._charted.pop(round_.group, None)
        elif group.window.closes_period:
            figures = figures_of(group, self._settings)
            self._outlook.observe(round_.time_ms, group.window, figures)
            demand, limit = figures.capacity.requests_per_second, figures.capacity.limit
            numbers = {"demand": demand, "limit": limit.estimate if limit else None}
            self._charted[round_.group] = {name: value for name, value in numbers.items() if value is not None}
        self.observe_round(round_, self._charted.get(round_.group, {}))

    def observe_round(self, round_: Round, of_status: dict[str, float]) -> None:
        """Takes a round that was judged elsewhere, with the figures from the group's status at that time."""
        self._coverage.observe(round_)
        self._recorder.observe(round_, of_status)

    def incident(self, incident_id: str) -> ReportedIncident | None:
        return next((each for each in self._index.listed() if each.id == incident_id), None)

    def add(self, event: Event) -> None:
        """Takes each event, after the round that decided it."""
        if incident := self._index.add(event):
            self._recorder.on_event(incident)

    def render(self) -> str:
        # Imported here, so that a replay without a report does not load the templates' engine.
        from inferwatch.report.rendering import render

        return render(
            self._title,
            self._index,
            self._coverage,
            self._recorder.overviews,
            self._outlook,
            self._judged,
            self._assumptions,
        )
