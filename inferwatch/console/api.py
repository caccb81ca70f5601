"""The public API. Its routes and their types are also the OpenAPI document: add to them, and rename nothing."""

import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any, NamedTuple

import msgspec
from aiohttp import web
from msgspec import Meta

from detectors.incidents.findings import rfc3339
from detectors.samples import MAX_TIME_MS
from detectors.status import Status
from detectors.unjudged import why_unjudged
from detectors.verdicts import Severity
from inferwatch.console.context import CONTEXT, converted, decoded
from inferwatch.console.downloads import Judgement, case_of, file_stem, report_of
from inferwatch.console.gates import RolloutAnswer, RolloutQuery, judge_rollout
from inferwatch.console.incidents import State, TrackedIncident, tracked_incident_of
from inferwatch.console.review_pages import ReviewQuery, review_for
from inferwatch.console.store import ConsoleStore, WatchedGroup
from inferwatch.review.model import Review
from inferwatch.times import time_ms_of
from streams.errors import InputError
from streams.history.filtering import IncidentFilter
from streams.notify.interventions import Intervention
from streams.notify.notice import Notice
from streams.notify.silence import Silence, SilenceRequest, WrongRequest
from streams.notify.silence_preview import Preview
from streams.notify.silence_store import NOT_KEPT, WARNING_HEADER

PREFIX = "/api/v1"
# Flagger takes 200 to 202 for yes, and anything else for no.
_NO = 412
_TIMES = "Give RFC 3339, Unix seconds, or how long ago, such as 3h."
# A range that ends this near to now still asks about the present.
_PRESENT_MS = 60_000


@dataclass(slots=True)
class Group(Status):
    """A group's status. A stale one says how things stood when its samples stopped."""

    stale: bool = False


class Incident(msgspec.Struct):
    """As it last was while open. It is `unknown` if no worker has confirmed it for 15 minutes."""

    id: str
    fault_id: Annotated[str, Meta(description="The same for the incidents that are one fault.")]
    state: State
    group_id: str
    rule: str
    cause: str
    severity: Severity
    summary: str
    model: str | None
    pod: str | None
    node: str | None
    since: str
    opened: str
    resolved: str | None
    stale: Annotated[bool, Meta(description="It is open, and its group or the topics are not current.")]
    silence_ids: Annotated[list[str], Meta(description="The silences and acknowledgements that cover it now.")]
    events: Annotated[list[Any], Meta(description="Findings, as on the alerts topic. In a list, only the latest.")]
    interventions: Annotated[list[Intervention], Meta(description="What people did about it, oldest first.")]


class IncidentQuery(msgspec.Struct, forbid_unknown_fields=True):
    state: State | None = None
    group_id: str | None = None
    since: Annotated[str | None, Meta(description=f"Only incidents that had not ended by then. {_TIMES}")] = None
    until: Annotated[str | None, Meta(description=f"Only incidents that had begun by then. {_TIMES}")] = None
    model: str | None = None
    pod: Annotated[str | None, Meta(description="It also matches the pods that an incident affects.")] = None
    node: Annotated[str | None, Meta(description="It also matches the nodes that an incident affects.")] = None
    limit: Annotated[int, Meta(ge=1, le=5_000)] = 500

    def to_filter(self, now_ms: int) -> IncidentFilter:
        try:
            since_ms, until_ms = (
                None if text is None else time_ms_of(text, now_ms=now_ms) for text in (self.since, self.until)
            )
        except ValueError as error:
            raise InputError(str(error)) from None
        models, pods, nodes = ([name] if name else [] for name in (self.model, self.pod, self.node))
        return IncidentFilter(since_ms, until_ms, models, pods, nodes)


class SilenceQuery(msgspec.Struct, forbid_unknown_fields=True):
    ended: Annotated[bool, Meta(description="Also those that have ended lately or are yet to start.")] = False
    scheduled: Annotated[bool, Meta(description="Also those that are yet to start.")] = False


class CaseQuery(msgspec.Struct, forbid_unknown_fields=True):
    finding: Annotated[Judgement, Meta(description="Whether the truth file expects the incident.")] = "right"


class Failure(msgspec.Struct):
    error: str


def json_response(content: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(content), status=status, content_type="application/json")


async def list_groups(request: web.Request) -> web.Response:
    """Every group's status."""
    store = request.app[CONTEXT].store
    if not store.groups and (problems := store.problems()):
        raise web.HTTPServiceUnavailable(text=problems[0])
    return json_response([_group(store, each) for each in sorted(store.groups.values(), key=lambda g: str(g.key))])


async def get_group(request: web.Request) -> web.Response:
    """One group's status."""
    context = request.app[CONTEXT]
    return json_response(_group(context.store, context.group(request)))


async def list_incidents(request: web.Request) -> web.Response:
    """The open incidents and then the closed ones, each with the newest first. `since` also finds old ones."""
    context, query, now_seconds = request.app[CONTEXT], _query(request, IncidentQuery), time.time()
    store, wanted, known = context.store, query.to_filter(context.store.now_ms), dict[str, TrackedIncident]()
    if query.since is not None and query.state != "open":
        known |= await context.searches.run((query.since, query.until), lambda: _archived(store, wanted))
    known |= {each.id: each for each in store.incidents.listed()}
    matching = [
        each
        for each in known.values()
        if query.group_id in (None, each.group_id) and wanted.matches(notice.encoded for notice in each.notices)
    ]
    # With no incident to mark as stale, a list would read as health.
    has_open = any(each.may_be_open(now_seconds) for each in matching)
    is_of_past = query.state == "resolved" or (wanted.until_ms or MAX_TIME_MS) < store.now_ms - _PRESENT_MS
    if not has_open and not is_of_past and (blindness := _why_blind(store, query.group_id, wanted)):
        raise web.HTTPServiceUnavailable(text=blindness)
    incidents = [each for each in matching if query.state in (None, each.state(now_seconds))]
    incidents.sort(key=lambda each: (each.may_be_open(now_seconds), each.detected_ms), reverse=True)
    return json_response([_incident(store, each, events=1) for each in incidents[: query.limit]])


async def get_incident(request: web.Request) -> web.Response:
    """An incident with its events: all of them, or of many the first and last five."""
    context = request.app[CONTEXT]
    incident = await context.incident(request)
    return json_response(_incident(context.store, incident, events=len(incident.notices)))


async def get_report(request: web.Request) -> web.Response:
    """The incident's report, as one HTML file."""
    context = request.app[CONTEXT]
    incident = await context.incident(request)
    report = await context.downloads.run(incident.id, lambda: report_of(context.store, incident).encode())
    return _attachment(report, "text/html", f"{file_stem(incident)}.html")


async def get_case(request: web.Request) -> web.Response:
    """A zip of the incident's recording and a drafted truth file, for `inferwatch test`."""
    context, judgement = request.app[CONTEXT], _query(request, CaseQuery).finding
    incident = await context.incident(request)
    case = await context.downloads.run((incident.id, judgement), lambda: case_of(context.store, incident, judgement))
    return _attachment(case, "application/zip", f"{file_stem(incident)}.zip")


async def get_review(request: web.Request) -> web.Response:
    """The review of a range of time: its faults, repeat offenders, and each group's hours."""
    return json_response(await review_for(request))


async def list_silences(request: web.Request) -> web.Response:
    """The silences and acknowledgements in force."""
    silences, query = request.app[CONTEXT].store.silences, _query(request, SilenceQuery)
    if silences and silences.problem:
        raise web.HTTPServiceUnavailable(text=silences.problem)
    if silences is None or query.ended:
        return json_response(silences.listed() if silences else [])
    return json_response(silences.unended(time.time()) if query.scheduled else silences.active(time.time()))


async def add_silence(request: web.Request) -> web.Response:
    """Silence or acknowledge what matches, from now on. A silence may instead start at `starts_at`."""
    asked = decoded(await request.read(), SilenceRequest)
    return _created(request, await request.app[CONTEXT].add_silence(asked, request))


async def preview_silence(request: web.Request) -> web.Response:
    """What this silence would cover now. Nothing is changed."""
    return json_response(request.app[CONTEXT].preview(decoded(await request.read(), SilenceRequest)))


async def mark_wrong(request: web.Request) -> web.Response:
    """Record in the incident's history that it was wrong. This silences nothing."""
    asked = decoded(await request.read() or b"{}", WrongRequest)
    return _created(request, await request.app[CONTEXT].mark_wrong(asked, request))


async def end_silence(request: web.Request) -> web.Response:
    """End a silence or an acknowledgement now, or cancel a silence that is yet to start."""
    return json_response(await request.app[CONTEXT].end_silence(request))


async def get_rollout(request: web.Request) -> web.Response:
    """The verdict on a model's rollout, for Argo Rollouts."""
    return json_response(_rollout(request))


async def may_promote(request: web.Request) -> web.Response:
    """For Flagger: 200 if the verdict is `same` or `better`, and otherwise 412."""
    answer = _rollout(request)
    return json_response(answer, 200 if answer.may_promote else _NO)


async def must_roll_back(request: web.Request) -> web.Response:
    """For Flagger: 200 if the verdict is `worse`, and otherwise 412."""
    answer = _rollout(request)
    return json_response(answer, 200 if answer.verdict == "worse" else _NO)


class Route(NamedTuple):
    method: str
    path: str
    handler: Callable[[web.Request], Awaitable[web.Response]]
    # By status: the type of its JSON, or a media type.
    answers: Mapping[int, Any]
    query: type[msgspec.Struct] | None = None
    body: type[msgspec.Struct] | None = None


_OF_GATE = {200: RolloutAnswer, _NO: RolloutAnswer}
ROUTES = (
    Route("GET", "/groups", list_groups, {200: list[Group]}),
    Route("GET", "/groups/{id}", get_group, {200: Group}),
    Route("GET", "/incidents", list_incidents, {200: list[Incident]}, IncidentQuery),
    Route("GET", "/incidents/{id}", get_incident, {200: Incident}),
    Route("GET", "/incidents/{id}/report", get_report, {200: "text/html"}),
    Route("GET", "/incidents/{id}/case", get_case, {200: "application/zip"}, CaseQuery),
    Route("POST", "/incidents/{id}/wrong", mark_wrong, {201: Intervention}, body=WrongRequest),
    Route("GET", "/review", get_review, {200: Review}, ReviewQuery),
    Route("GET", "/silences", list_silences, {200: list[Silence]}, SilenceQuery),
    Route("POST", "/silences", add_silence, {201: Silence}, body=SilenceRequest),
    Route("POST", "/silences/preview", preview_silence, {200: Preview}, body=SilenceRequest),
    Route("DELETE", "/silences/{id}", end_silence, {200: Silence}),
    Route("GET", "/rollout", get_rollout, {200: RolloutAnswer}, RolloutQuery),
    Route("POST", "/rollout/may-promote", may_promote, _OF_GATE, RolloutQuery),
    Route("POST", "/rollout/must-roll-back", must_roll_back, _OF_GATE, RolloutQuery),
)


def _query(request: web.Request, kind: type[Any]) -> Any:
    return converted(dict(request.query), kind)


def _archived(store: ConsoleStore, wanted: IncidentFilter) -> dict[str, TrackedIncident]:
    notices: dict[str, list[Notice]] = {}
    for notice in store.archive.events(wanted.since_ms or 0, wanted.until_ms or MAX_TIME_MS):
        notices.setdefault(notice.id, []).append(notice)
    return {key: incident for key, of_one in notices.items() if (incident := tracked_incident_of(of_one))}


def _why_blind(store: ConsoleStore, group_id: str | None, wanted: IncidentFilter) -> str | None:
    """Returns why none of the groups that were asked about is being judged, or None if at least one is."""
    if problems := store.problems():
        return problems[0]
    if not store.groups:
        # A list with an unconfirmed incident does not read as health.
        is_blank = all(each.resolved_ms is not None for each in store.incidents.listed())
        return "No group is known yet: inferwatch has just started, or no samples reach it." if is_blank else None
    groups = [
        each
        for each in store.groups.values()
        if group_id in (None, each.status.id) and wanted.allows_model(each.key.model)
    ]
    current = [each for each in groups if not store.is_stale(each)]
    if groups and not current:
        return "No group has current samples; check the scraper and the workers."
    reasons = [
        f"{each.key} is not being checked for faults: {why.reason}."
        for each in current
        if (why := why_unjudged(each.status))
    ]
    return reasons[0] if reasons and len(reasons) == len(current) else None


def _rollout(request: web.Request) -> RolloutAnswer:
    return judge_rollout(request.app[CONTEXT].store, _query(request, RolloutQuery))


def _group(store: ConsoleStore, watched: WatchedGroup) -> Group:
    return Group(
        **{each.name: getattr(watched.status, each.name) for each in fields(Status)}, stale=store.is_stale(watched)
    )


def _incident(store: ConsoleStore, incident: TrackedIncident, events: int) -> Incident:
    data, resolved_ms, watched = incident.data, incident.resolved_ms, store.groups.get(incident.group_id)
    return Incident(
        id=incident.id,
        fault_id=data.fault,
        state=incident.state(time.time()),
        group_id=incident.group_id,
        model=data.group.model,
        **{name: getattr(data, name) for name in ("rule", "cause", "severity", "summary", "pod", "node")},
        since=rfc3339(incident.since_ms),
        opened=rfc3339(incident.detected_ms),
        resolved=None if resolved_ms is None else rfc3339(resolved_ms),
        stale=resolved_ms is None and bool(store.problems() or (watched and store.is_stale(watched))),
        silence_ids=[each.id for each in store.silences_of(incident)],
        events=[msgspec.Raw(each.encoded) for each in incident.notices[-events:]],
        interventions=store.interventions_of(incident),
    )


def _created(request: web.Request, record: object) -> web.Response:
    response = json_response(record, 201)
    if (silences := request.app[CONTEXT].store.silences) and not silences.are_kept:
        response.headers[WARNING_HEADER] = NOT_KEPT
    return response


def _attachment(content: bytes, media_type: str, name: str) -> web.Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return web.Response(body=content, content_type=media_type, headers=headers)
