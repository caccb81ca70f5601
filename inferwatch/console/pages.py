"""The screens. They are rendered here, and scripts only draw their charts and fetch them again."""

from collections import Counter
from urllib.parse import urlencode

from aiohttp import web

from inferwatch.console import overview
from inferwatch.console.context import CONTEXT
from inferwatch.console.incidents import TrackedIncident
from inferwatch.console.rendering import page_response
from inferwatch.console.runbooks import OF_OWN_RULES, runbooks
from inferwatch.console.search import Search
from inferwatch.console.silence_pages import scopes_of
from inferwatch.console.store import ConsoleStore
from inferwatch.report.traces import MAX_NAMED

_MAX_GROUPS, _MAX_PODS, _MAX_CLOSED = 200, 20, 8
_RANGES_MS = {"15m": 900_000, "1h": 3_600_000, "6h": 21_600_000}
_POD_ORDERS = ("running", "waiting", "kv_usage")

routes = web.RouteTableDef()


@routes.get("/")
async def fleet(request: web.Request) -> web.Response:
    store, search = request.app[CONTEXT].store, _search(request)
    incidents = store.open_incidents()
    rows = overview.rows_of(store, store.groups.values(), incidents)
    verdict = overview.verdict_of(store, rows, incidents)
    closed = _closed(store)
    if search.words:
        rows = list(filter(search.finds_group, rows))
        incidents, closed = (list(filter(search.finds_incident, some)) for some in (incidents, closed))
    return page_response(
        request,
        "fleet.html",
        verdict=verdict,
        rows=rows[:_MAX_GROUPS],
        row_count=len(rows),
        found_in=lambda row: _found_in(row, search),
        faults=overview.faults_of(overview.worst_first(incidents)),
        closed=_closed_faults(closed),
    )


@routes.get("/groups/{id}")
async def group(request: web.Request) -> web.Response:
    context, query, search = request.app[CONTEXT], request.query, _search(request)
    store, watched = context.store, context.group(request)
    status, (row,) = watched.status, overview.rows_of(store, [watched], store.open_incidents())
    order = query.get("by") if query.get("by") in _POD_ORDERS else "waiting" if watched.size > _MAX_PODS else None
    pods = list(filter(search.finds_pod, status.pods))
    if order:
        pods.sort(
            key=lambda pod: (
                "by" not in query and not pod.rules and pod.running is not None,
                -(getattr(pod, order) or 0),
                -(pod.running or 0),
            )
        )
    chosen = tuple(query.getall("pod", []))[-MAX_NAMED:]
    named = chosen or _worth_naming(row)
    if len(pods) > _MAX_PODS:
        pods.sort(key=lambda pod: pod.pod not in chosen)
    length = query["range"] if query.get("range") in _RANGES_MS else "15m"
    rules = sorted(status.rules.items(), key=lambda item: list(overview.RULE_TONES).index(item[1].state))

    def changed(**changes: object) -> str:
        kept = {key: query.getall(key) for key in ("q", "by", "range", "pod") if key in query}
        return f"?{urlencode(kept | changes, doseq=True)}"

    return page_response(
        request,
        "group.html",
        row=row,
        status=status,
        pods=pods[:_MAX_PODS],
        pod_count=len(pods) + (0 if search.words else status.pods_left_out),
        order=order,
        revisions=Counter(pod.revision for pod in status.pods if pod.revision).most_common(_MAX_CLOSED),
        rules=rules,
        # A firing rule is left out where the list of incidents already tells of it.
        pressing=[
            (name, rule)
            for name, rule in rules
            if rule.state == "pending"
            or (rule.state == "firing" and all(name != each.data.rule for each in row.incidents))
        ],
        faults=overview.faults_of(row.incidents),
        closed=_closed_faults([each for each in _closed(store) if each.group_id == status.id]),
        drawing=await context.chart_cache.of_group(watched, _RANGES_MS[length], named),
        named=named,
        chosen=chosen,
        ranges=_RANGES_MS,
        length=length,
        changed=changed,
    )


@routes.get("/incidents/{id}")
async def incident_page(request: web.Request) -> web.Response:
    context = request.app[CONTEXT]
    store, incident = context.store, await context.incident(request)
    related = [each for each in store.incidents.listed() if each.id != incident.id and _are_related(incident, each)]
    return page_response(
        request,
        "incident.html",
        incident=incident,
        watched=store.groups.get(incident.group_id),
        related=[[each] for each in overview.worst_first(related)],
        scopes=scopes_of(context, incident),
        drawing=await context.chart_cache.of_incident(incident),
    )


@routes.get("/runbooks/{name:[^/]*}")
async def runbook(request: web.Request) -> web.Response:
    store, name = request.app[CONTEXT].store, request.match_info["name"]
    is_own = name in store.config.rules.all_rules or any(name in each.status.rules for each in store.groups.values())
    if (found := runbooks().get(name) or (runbooks()[OF_OWN_RULES] if is_own else None)) is None:
        raise web.HTTPNotFound(text="There is no rule with this name.")
    return page_response(request, "runbook.html", runbook=found, index={} if name else runbooks())


def _search(request: web.Request) -> Search:
    return Search(request.query.get("q", ""), request.app[CONTEXT].store.config.rules.all_rules)


def _found_in(row: overview.Row, search: Search) -> tuple[list[str], str]:
    """Returns the pods of a group that a search finds, and the query that opens the group with them chosen."""
    search = search.within(row)
    pods = search.pods_of(row)
    query = {"q": " ".join(search.words), "pod": pods if len(pods) <= MAX_NAMED else []}
    return pods, f"?{urlencode(query, doseq=True)}" if pods else ""


def _closed(store: ConsoleStore) -> list[TrackedIncident]:
    """The closed incidents of the faults that are over, the last to end first."""
    going_on = {each.data.fault for each in store.open_incidents()}
    closed = [each for each in store.incidents.listed() if each.resolved_ms is not None]
    over = [each for each in closed if each.data.fault not in going_on]
    return sorted(over, key=lambda each: each.resolved_ms or 0, reverse=True)


def _closed_faults(closed: list[TrackedIncident]) -> list[list[TrackedIncident]]:
    faults = overview.faults_of(closed)[:_MAX_CLOSED]
    return [sorted(fault, key=lambda each: each.worst_gravity, reverse=True) for fault in faults]


def _worth_naming(row: overview.Row) -> tuple[str, ...]:
    """Returns the pods that get their own chart lines: all of a small group, or else those in trouble and canaries."""
    pods, rollout = row.group.status.pods, row.group.status.rollout
    canaries = [pod.pod for pod in pods if rollout and pod.revision == rollout.candidate]
    few = (*(incident.data.affected for incident in row.incidents), canaries, [pod.pod for pod in pods])
    names = [
        *(pod.pod for pod in pods if pod.rules),
        *(name for some in few if len(some) <= MAX_NAMED for name in some),
    ]
    return tuple(dict.fromkeys(names))[:MAX_NAMED]


def _are_related(one: TrackedIncident, other: TrackedIncident) -> bool:
    if one.data.fault == other.data.fault:
        return True
    if one.id in other.notices[-1].data.related or other.id in one.notices[-1].data.related:
        return True
    # A later outage can have the same key.
    overlaps = all(a.since_ms <= (b.resolved_ms or a.since_ms) for a, b in ((one, other), (other, one)))
    shared = ((one.data.common_cause, other.data.common_cause), (one.data.node, other.data.node))
    return overlaps and any(ours and ours == theirs for ours, theirs in shared)
