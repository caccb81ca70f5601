"""Fills in the console's templates, which use the report's charts and words."""

import time
from functools import cache
from typing import Any

from aiohttp import web
from jinja2 import Environment, PackageLoader

from inferwatch.console import overview, sparklines
from inferwatch.console.chart_data import chart_span_ms
from inferwatch.console.context import CALLER, CONTEXT
from inferwatch.console.incidents import TrackedIncident
from inferwatch.console.store import ConsoleStore
from inferwatch.report import wording
from inferwatch.report.incidents import IncidentIndex, ReportedIncident
from inferwatch.report.rendering import create_environment
from inferwatch.terminal.status_view import describe_attainment, describe_queue, describe_room

_DURATIONS_SECONDS = (1800, 3600, 7200, 4 * 3600, 8 * 3600, 86_400, 7 * 86_400)


@cache
def _environment() -> Environment:
    environment = create_environment(PackageLoader("inferwatch.console"))
    environment.globals.update(
        overview=overview,
        sparklines=sparklines,
        chart_span_ms=chart_span_ms,
        describe_queue=describe_queue,
        describe_room=describe_room,
        describe_attainment=describe_attainment,
        durations_seconds=_DURATIONS_SECONDS,
    )
    return environment


@cache
def stylesheet() -> str:
    return "\n".join(
        _environment().get_template(name).render() for name in ("report/style.css", "console.css", "people.css")
    )


def root_of(request: web.Request) -> str:
    """Every link is relative, so that a proxy may serve the console under any path."""
    return "../" * (request.rel_url.raw_path.count("/") - 1) or "./"


def page_response(request: web.Request, template: str, http_status: int = 200, **values: Any) -> web.Response:
    store = request.app[CONTEXT].store
    today = wording.clock(store.now_ms, "%F")

    def when(time_ms: int) -> str:
        return wording.clock(time_ms) if wording.clock(time_ms, "%F") == today else wording.date_and_time(time_ms)

    html = (
        _environment()
        .get_template(template)
        .render(
            values,
            store=store,
            root=root_of(request),
            path=request.path[1:],
            query=request.query,
            is_signed_in=CALLER in request,
            # Jinja keeps the name `caller` for itself.
            visitor=request.get(CALLER),
            now_seconds=time.time(),
            when=when,
            reported=lambda incident: _reported(store, incident),
        )
    )
    return web.Response(text=html, status=http_status, content_type="text/html")


def _reported(store: ConsoleStore, incident: TrackedIncident) -> ReportedIncident:
    index = IncidentIndex(store.config.rules.all_rules)
    reported = next(filter(None, [index.add(event) for event in incident.events]))
    reported.updates_left_out = (
        incident.notices[-1].data.sequence - incident.notices[0].data.sequence + 1 - len(incident.notices)
    )
    # The report gives an incident at its worst, and the console as it is now.
    last = incident.last_open
    reported.data, reported.data_ms = last.as_checked()["data"], round(last.decided_at_seconds * 1000)
    reported.interventions = store.interventions_of(incident)
    return reported
