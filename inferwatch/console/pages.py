"""The screens. Each is whole without a script, which only fetches it again."""

import re
import time
from collections import Counter
from typing import Any
from urllib.parse import urlencode

import msgspec
from aiohttp import web

from inferwatch.console import overview
from inferwatch.console.access import COOKIE
from inferwatch.console.board import Board
from inferwatch.console.context import CONTEXT, converted
from inferwatch.console.rendering import page_response, root_of
from inferwatch.console.runbooks import OF_OWN_RULES, runbooks
from inferwatch.console.stories import Story
from inferwatch.report.traces import MAX_NAMED
from streams.errors import InputError
from streams.notify.silence import Match, SilenceRequest, labels_in

_MAX_GROUPS, _MAX_PODS, _MAX_SILENCES, _MAX_CLOSED = 200, 20, 20, 8
_MAX_WORDS = 8
_RANGES_MS = {"15m": 900_000, "1h": 3_600_000}
_POD_ORDERS = ("running", "waiting", "kv_usage")
_SESSION_SECONDS = 30 * 86_400

routes = web.RouteTableDef()


@routes.get("/")
async def fleet(request: web.Request) -> web.Response:
    board, words = request.app[CONTEXT].board, _words(request)
    stories = board.open_stories()
    rows = overview.rows_of(board, board.groups.values(), stories)
    verdict = overview.verdict_of(board, rows, stories)
    closed = _closed(board)
    if words:
        rows = [row for row in rows if overview.found_by(words, *_texts_of_row(row))]
        stories, closed = (
            [each for each in some if overview.found_by(words, *_texts_of(each))] for some in (stories, closed)
        )
    return page_response(
        request,
        "fleet.html",
        verdict=verdict,
        rows=rows[:_MAX_GROUPS],
        row_count=len(rows),
        faults=overview.faults_of(overview.worst_first(stories)),
        closed=_closed_faults(closed),
    )


@routes.get("/groups/{id}")
async def group(request: web.Request) -> web.Response:
    context, query, words = request.app[CONTEXT], request.query, _words(request)
    board, watched = context.board, context.group(request)
    status, (row,) = watched.status, overview.rows_of(board, [watched], board.open_stories())
    order = query.get("by") if query.get("by") in _POD_ORDERS else "waiting" if watched.size > _MAX_PODS else None
    pods = [
        pod for pod in status.pods if overview.found_by(words, pod.pod, pod.node, pod.revision, pod.state, *pod.rules)
    ]
    if order:
        pods.sort(
            key=lambda pod: (
                "by" not in query and not pod.rules and pod.running is not None,
                -(getattr(pod, order) or 0),
                -(pod.running or 0),
            )
        )
    named = tuple(query.getall("pod", []))[-MAX_NAMED:] or _worth_naming(row)
    length = query["range"] if query.get("range") in _RANGES_MS else "15m"

    def changed(**changes: object) -> str:
        kept = {key: query.getall(key) for key in ("q", "by", "range", "pod") if key in query}
        return f"?{urlencode(kept | changes, doseq=True)}"

    return page_response(
        request,
        "group.html",
        row=row,
        status=status,
        pods=pods[:_MAX_PODS],
        pod_count=len(pods) + (0 if words else status.pods_left_out),
        order=order,
        revisions=Counter(pod.revision for pod in status.pods if pod.revision).most_common(_MAX_CLOSED),
        rules=sorted(status.rules.items(), key=lambda item: list(overview.RULE_TONES).index(item[1].state)),
        faults=overview.faults_of(row.stories),
        closed=_closed_faults([each for each in _closed(board) if each.group_id == status.id]),
        drawing=await context.gallery.of_group(watched, _RANGES_MS[length], named),
        named=named,
        ranges=_RANGES_MS,
        length=length,
        changed=changed,
    )


@routes.get("/incidents/{id}")
async def incident(request: web.Request) -> web.Response:
    context = request.app[CONTEXT]
    board, story = context.board, await context.story(request)
    related = [each for each in board.stories.listed() if each.id != story.id and _are_related(story, each)]
    return page_response(
        request,
        "incident.html",
        story=story,
        watched=board.groups.get(story.group_id),
        related=[[each] for each in overview.worst_first(related)],
        scopes={label: msgspec.json.encode(match).decode() for label, match in _scopes(story).items()},
        drawing=await context.gallery.of_incident(story),
    )


@routes.get("/silences")
async def silences(request: web.Request) -> web.Response:
    board, now_seconds = request.app[CONTEXT].board, time.time()
    listed = board.silences.listed() if board.silences else []
    return page_response(
        request,
        "silences.html",
        active=[each for each in listed if each.lasts_past(now_seconds)],
        ended=[each for each in listed if not each.lasts_past(now_seconds)][:_MAX_SILENCES],
        covered=Counter(each.id for story in board.open_stories() for each in board.silences_of(story)),
    )


@routes.post("/silences")
async def add_silence(request: web.Request) -> web.Response:
    form = {key: text.strip() for key, text in (await request.post()).items() if isinstance(text, str) and text.strip()}
    asked: dict[str, Any] = {key: form[key] for key in ("for_seconds", "reason", "kind") if key in form}
    await request.app[CONTEXT].add_silence(converted(asked | {"match": _match_in(form)}, SilenceRequest), request)
    return _back(request, form.get("back", "silences"))


@routes.post("/silences/{id}/end")
async def end_silence(request: web.Request) -> web.Response:
    await request.app[CONTEXT].end_silence(request)
    return _back(request, str((await request.post()).get("back", "silences")))


@routes.get("/runbooks/{name:[^/]*}")
async def runbook(request: web.Request) -> web.Response:
    board, name = request.app[CONTEXT].board, request.match_info["name"]
    is_own = name in board.config.rules.all_rules or any(name in each.status.rules for each in board.groups.values())
    if (found := runbooks().get(name) or (runbooks()[OF_OWN_RULES] if is_own else None)) is None:
        raise web.HTTPNotFound(text="There is no rule of this name.")
    return page_response(request, "runbook.html", runbook=found, index={} if name else runbooks())


@routes.post("/sign-in")
async def sign_in(request: web.Request) -> web.Response:
    access, form = request.app[CONTEXT].access, await request.post()
    name, token, back = (str(form.get(key, "")) for key in ("name", "token", "back"))
    if (session := access.session_for(name, token)) is None:
        return page_response(request, "sign_in.html", http_status=401, back=back, has_failed=True)
    response = _back(request, back)
    is_secure = access.is_behind_tls and request.headers.get("Origin", "").startswith("https:")
    response.set_cookie(COOKIE, session, max_age=_SESSION_SECONDS, httponly=True, samesite="Lax", secure=is_secure)
    return response


def _back(request: web.Request, path: str) -> web.Response:
    is_ours = re.fullmatch(r"(incidents|groups|runbooks)/[\w:-]*|silences", path, re.A)
    return web.Response(status=303, headers={"Location": root_of(request) + (path if is_ours else "")})


def _words(request: web.Request) -> list[str]:
    return request.query.get("q", "").casefold().split()[:_MAX_WORDS]


def _closed(board: Board) -> list[Story]:
    """The closed incidents of the faults that are over, the last to end first."""
    going_on = {each.data.fault for each in board.open_stories()}
    closed = [each for each in board.stories.listed() if each.resolved_ms is not None]
    over = [each for each in closed if each.data.fault not in going_on]
    return sorted(over, key=lambda each: each.resolved_ms or 0, reverse=True)


def _closed_faults(closed: list[Story]) -> list[list[Story]]:
    faults = overview.faults_of(closed)[:_MAX_CLOSED]
    return [sorted(fault, key=lambda each: each.worst_gravity, reverse=True) for fault in faults]


def _texts_of(story: Story) -> list[str | None]:
    data = story.data
    return [
        str(story.group),
        data.rule,
        data.severity,
        data.pod,
        data.node,
        data.summary,
        story.id,
        *data.affected,
        *data.labels.values(),
    ]


def _texts_of_row(row: overview.Row) -> list[str | None]:
    of_pods = (text for pod in row.group.status.pods for text in (pod.pod, pod.node, pod.revision))
    return [str(row.group.key), row.standing, *(text for each in row.stories for text in _texts_of(each)), *of_pods]


def _worth_naming(row: overview.Row) -> tuple[str, ...]:
    """All of a small group, and otherwise those in trouble or of a canary."""
    pods, rollout = row.group.status.pods, row.group.status.rollout
    canaries = [pod.pod for pod in pods if rollout and pod.revision == rollout.candidate]
    few = (*(story.data.affected for story in row.stories), canaries, [pod.pod for pod in pods])
    names = [
        *(pod.pod for pod in pods if pod.rules),
        *(name for some in few if len(some) <= MAX_NAMED for name in some),
    ]
    return tuple(dict.fromkeys(names))[:MAX_NAMED]


def _are_related(one: Story, other: Story) -> bool:
    if one.data.fault == other.data.fault:
        return True
    if one.id in other.notices[-1].data.related or other.id in one.notices[-1].data.related:
        return True
    # A later outage can have the same key.
    overlaps = all(a.since_ms <= (b.resolved_ms or a.since_ms) for a, b in ((one, other), (other, one)))
    shared = ((one.data.common_cause, other.data.common_cause), (one.data.node, other.data.node))
    return overlaps and any(ours and ours == theirs for ours, theirs in shared)


def _scopes(story: Story) -> dict[str, Match]:
    """What a person may want to silence from here. Pods and models of one name can run in several places."""
    data, group = story.data, story.data.group
    cluster, namespace = group.cluster or None, group.namespace or None
    scopes = {"This incident": Match(incident_id=story.id)}
    starved: list[tuple[str | None, str | None]] = [(each.pod, each.node) for each in data.starved[:MAX_NAMED]]
    for pod, node in starved or [(data.pod, data.node)]:
        if pod:
            scopes[f"Pod {pod}"] = Match(pod=pod, cluster=cluster, namespace=namespace)
        if node:
            scopes[f"Node {node}"] = Match(node=node, cluster=cluster)
    if model := group.model:
        scopes[f"{data.rule} in {model}"] = Match(rule=data.rule, model=model, cluster=cluster, namespace=namespace)
        scopes[f"Everything in {model}"] = Match(model=model, cluster=cluster, namespace=namespace)
    return scopes


def _match_in(form: dict[str, str]) -> object:
    """An incident's page sends it whole, and the page of silences a field for each key."""
    if "match" in form:
        try:
            return msgspec.json.decode(form["match"])
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise InputError(str(error)) from None
    match: dict[str, object] = {key: form[key] for key in Match.__struct_fields__ if key in form}
    return match | ({"labels": labels_in([form["label"]])} if "label" in form else {})
