"""Fills in the console's templates, which use the report's charts and words."""

import time
from functools import cache
from typing import Any

from aiohttp import web
from jinja2 import Environment, PackageLoader

from inferwatch.console import overview, sparklines
from inferwatch.console.board import Board
from inferwatch.console.context import CALLER, CONTEXT
from inferwatch.console.spans import chart_span_ms
from inferwatch.console.stories import Story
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
    board = request.app[CONTEXT].board
    today = wording.clock(board.now_ms, "%F")

    def when(time_ms: int) -> str:
        return wording.clock(time_ms) if wording.clock(time_ms, "%F") == today else wording.date_and_time(time_ms)

    html = (
        _environment()
        .get_template(template)
        .render(
            values,
            board=board,
            root=root_of(request),
            path=request.path[1:],
            query=request.query,
            is_signed_in=CALLER in request,
            # Jinja keeps the name `caller` for itself.
            visitor=request.get(CALLER),
            now_seconds=time.time(),
            when=when,
            reported=lambda story: _reported(board, story),
        )
    )
    return web.Response(text=html, status=http_status, content_type="text/html")


def _reported(board: Board, story: Story) -> ReportedIncident:
    index = IncidentIndex(board.config.rules.all_rules)
    incident = next(filter(None, [index.add(event) for event in story.events]))
    incident.updates_left_out = (
        story.notices[-1].data.sequence - story.notices[0].data.sequence + 1 - len(story.notices)
    )
    # The report gives an incident at its worst, and the console as it is now.
    last = story.last_open
    incident.data, incident.data_ms = last.as_checked()["data"], round(last.decided_at_seconds * 1000)
    incident.interventions = board.interventions_of(story)
    return incident
