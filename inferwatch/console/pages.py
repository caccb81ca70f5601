"""The screens. Each is whole without a script, which only fetches it again."""

from collections import Counter
from urllib.parse import urlencode

from aiohttp import web

from inferwatch.console import overview
from inferwatch.console.board import Board
from inferwatch.console.context import CONTEXT
from inferwatch.console.rendering import page_response
from inferwatch.console.runbooks import OF_OWN_RULES, runbooks
from inferwatch.console.silence_pages import scopes_of
from inferwatch.console.stories import Story
from inferwatch.report.traces import MAX_NAMED

_MAX_GROUPS, _MAX_PODS, _MAX_CLOSED = 200, 20, 8
_MAX_WORDS = 8
_RANGES_MS = {"15m": 900_000, "1h": 3_600_000}
_POD_ORDERS = ("running", "waiting", "kv_usage")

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
        scopes=scopes_of(context, story),
        drawing=await context.gallery.of_incident(story),
    )


@routes.get("/runbooks/{name:[^/]*}")
async def runbook(request: web.Request) -> web.Response:
    board, name = request.app[CONTEXT].board, request.match_info["name"]
    is_own = name in board.config.rules.all_rules or any(name in each.status.rules for each in board.groups.values())
    if (found := runbooks().get(name) or (runbooks()[OF_OWN_RULES] if is_own else None)) is None:
        raise web.HTTPNotFound(text="There is no rule of this name.")
    return page_response(request, "runbook.html", runbook=found, index={} if name else runbooks())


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
