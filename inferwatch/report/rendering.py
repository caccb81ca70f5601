"""Fills in the templates."""

from collections.abc import Sequence

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, PrefixLoader, StrictUndefined

from detectors import phrases
from detectors.samples import GroupKey
from inferwatch.replaying.judged_rules import JudgedRules
from inferwatch.report import scripts, wording
from inferwatch.report.charts import charts_from, charts_of
from inferwatch.report.coverage import Coverage
from inferwatch.report.incidents import MAX_UPDATES, IncidentIndex, ReportedIncident
from inferwatch.report.interventions import history_rows
from inferwatch.report.outlook import Outlook, used_share
from inferwatch.report.recorder import MAX_CHARTED
from inferwatch.report.time_axis import TimeAxis
from inferwatch.report.timeline import subject_of, timeline_rows
from inferwatch.report.traces import Trace
from inferwatch.report.verdict import verdict_of
from inferwatch.terminal.status_view import goal_of
from inferwatch.terminal.text import printable

_MAX_HIGHLIGHTS = 4


def create_environment(*more: BaseLoader) -> Environment:
    """Creates the Jinja environment, with the report's templates under `report/` and any other loaders after them."""
    environment = Environment(
        loader=ChoiceLoader([PrefixLoader({"report": PackageLoader("inferwatch.report")}), *more]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(
        scripts=scripts,
        wording=wording,
        phrases=phrases,
        subject_of=subject_of,
        goal_of=goal_of,
        used_share=used_share,
        history_rows=history_rows,
        updates_cut_at=MAX_UPDATES // 2,
    )
    return environment


def render(
    title: str,
    index: IncidentIndex,
    coverage: Coverage,
    overviews: dict[GroupKey, Trace],
    outlook: Outlook,
    judged: JudgedRules | None,
    assumptions: Sequence[str],
) -> str:
    incidents = index.listed()
    by_priority = sorted(incidents, key=lambda each: each.priority, reverse=True)
    by_gravity = sorted(incidents, key=lambda each: each.seriousness, reverse=True)
    charted = [each for each in by_priority if each.trace][:MAX_CHARTED]
    start_ms = coverage.first_ms
    if start_ms is None:
        start_ms = min((each.since_ms for each in incidents), default=0)
    end_ms = max([coverage.last_ms, *(each.resolved_ms or each.data_ms for each in incidents)])
    is_one_day = len({wording.clock(at, "%F") for at in (start_ms, end_ms, *(x.since_ms for x in incidents))}) == 1

    charts = {each.id: charts_of(each, TimeAxis(0, end_ms)) for each in charted}
    loads = {} if incidents else {str(key): charts_from(each, each.lines) for key, each in overviews.items()}
    loads = {name: each for name, each in loads.items() if any(chart.has_data for chart in each.charts)}

    environment = create_environment()
    environment.globals.update(
        when=wording.clock if is_one_day else wording.date_and_time,
        axis=TimeAxis(start_ms, end_ms),
        numbers={each.id: number for number, each in enumerate(incidents, 1)},
        related=_related(incidents),
    )
    return environment.get_template("report/page.html").render(
        title=title,
        verdict=verdict_of(index, coverage, judged),
        judged=judged,
        assumptions=assumptions,
        coverage=coverage,
        outlook=outlook.groups,
        incidents=incidents,
        total=index.total,
        open_count=len(index.open),
        still_open=[each for each in by_gravity if each.is_open][:_MAX_HIGHLIGHTS],
        worst_closed=[each for each in by_gravity if not each.is_open][:_MAX_HIGHLIGHTS],
        rows=timeline_rows(incidents),
        charts=charts,
        overviews=loads,
        embedded=scripts.embedded() if loads or any(each.charts for each in charts.values()) else None,
    )


def _related(incidents: list[ReportedIncident]) -> dict[str, list[ReportedIncident]]:
    """Maps each incident to its related incidents. Links go both ways, as an event can name only earlier incidents."""
    pairs = {pair for each in incidents for other in each.related for pair in ((each.id, other), (other, each.id))}
    pairs |= {(a.id, b.id) for a in incidents for b in incidents if a is not b and a.fault_id == b.fault_id}
    return {each.id: [other for other in incidents if (each.id, other.id) in pairs] for each in incidents}


def _visible(value: object) -> object:
    """Escapes control characters, which could reorder or hide text, and lone surrogates, which cannot be written."""
    if isinstance(value, GroupKey):
        value = str(value)
    return printable(value) if type(value) is str else value
