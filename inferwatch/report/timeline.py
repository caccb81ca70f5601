"""The rows of the timeline: a row for each incident if there are few, and otherwise a row for each kind."""

from collections.abc import Callable
from typing import NamedTuple

from detectors.phrases import counted
from detectors.samples import INFRASTRUCTURE
from inferwatch.report.incidents import ReportedIncident

_MAX_ROWS = 20


class TimelineRow(NamedTuple):
    title: str
    detail: str
    # The longest incident comes first, so that it does not hide the shorter ones.
    incidents: list[ReportedIncident]


def subject_of(incident: ReportedIncident) -> str:
    data = incident.data
    if data["scope"] == "node":
        return f"node {data['node']}"
    if data["pod"] is None:
        group = "the cluster" if str(incident.group) == INFRASTRUCTURE else str(incident.group)
        return ", ".join(filter(None, (group, data.get("objective"))))
    # Where a pod has one engine, its number is only noise.
    is_named = data["engine"] is not None and (incident.is_of_several_engines or data["engine"] != "0")
    return f"{data['pod']}, engine {data['engine']}" if is_named else str(data["pod"])


def timeline_rows(incidents: list[ReportedIncident]) -> list[TimelineRow]:
    if len(incidents) <= _MAX_ROWS:
        return [TimelineRow(each.title, subject_of(each), [each]) for each in incidents]
    rows = _shared_rows(incidents, lambda each: f" in {each.group}")
    return rows if len(rows) <= _MAX_ROWS else _shared_rows(incidents, lambda _: "")


def _shared_rows(incidents: list[ReportedIncident], place_of: Callable[[ReportedIncident], str]) -> list[TimelineRow]:
    members: dict[tuple[str, str], list[ReportedIncident]] = {}
    for incident in incidents:
        members.setdefault((incident.title, place_of(incident)), []).append(incident)
    return [
        TimelineRow(title, counted(len(each), "incident") + place, sorted(each, key=_shortness))
        for (title, place), each in members.items()
    ]


def _shortness(incident: ReportedIncident) -> tuple[bool, int]:
    return not incident.is_open, incident.since_ms - (incident.resolved_ms or 0)
