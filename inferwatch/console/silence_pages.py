"""The screens and forms for silences, acknowledgements and marks that an incident was wrong."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from aiohttp import web

from inferwatch.console.context import CONTEXT, Context
from inferwatch.console.rendering import page_response
from inferwatch.console.sign_in import back_to
from inferwatch.console.silence_form import as_field, fields_of, request_in
from inferwatch.console.stories import Story
from inferwatch.report.traces import MAX_NAMED
from streams.errors import InputError
from streams.notify.silence import Match, WrongRequest
from streams.notify.silence_preview import Preview
from streams.notify.silence_store import NotSavedError

_MAX_ENDED = 20

routes = web.RouteTableDef()


class Scope(NamedTuple):
    """Something that a person may silence from an incident's page."""

    # This is the match as JSON, as the form sends it.
    match: str
    preview: Preview


@routes.get("/silences")
async def silences(request: web.Request) -> web.Response:
    return _silences_page(request, {})


@routes.post("/silences")
async def add_silence(request: web.Request) -> web.Response:
    context, fields = request.app[CONTEXT], fields_of(await request.post())
    try:
        asked = request_in(fields)
        if asked.kind == "silence":
            preview, match = context.preview(asked), as_field(asked.match)
            # A form names the match whose preview it has shown. An incident's page shows one beside each choice.
            is_in_vain = preview.partly_covered and not preview.covered
            if fields.get("previewed", "none" if is_in_vain else match) != match:
                return _silences_page(request, fields | {"previewed": match}, preview=preview)
        await context.add_silence(asked, request, is_form=True)
    except InputError as error:
        status = 503 if isinstance(error, NotSavedError) else 400
        return _silences_page(request, fields, status, mistake=str(error))
    return back_to(request, fields.get("back", "silences"))


@routes.post("/silences/{id}/end")
async def end_silence(request: web.Request) -> web.Response:
    await request.app[CONTEXT].end_silence(request)
    return back_to(request, str((await request.post()).get("back", "silences")))


@routes.post("/incidents/{id}/wrong")
async def mark_wrong(request: web.Request) -> web.Response:
    await request.app[CONTEXT].mark_wrong(WrongRequest(), request)
    return back_to(request, f"incidents/{request.match_info['id']}")


def scopes_of(context: Context, story: Story) -> dict[str, Scope]:
    """Returns the choices of what to silence from an incident's page.

    Each includes the cluster and the namespace, because pods and models with the same name can run in several places.
    """
    if context.board.silences is None:
        return {}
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
    return {label: Scope(as_field(match), context.board.preview(match)) for label, match in scopes.items()}


def _silences_page(
    request: web.Request,
    fields: Mapping[str, str],
    http_status: int = 200,
    preview: Preview | None = None,
    mistake: str | None = None,
) -> web.Response:
    board, now_seconds = request.app[CONTEXT].board, time.time()
    listed = board.silences.listed() if board.silences else []
    return page_response(
        request,
        "silences.html",
        http_status,
        active=[each for each in listed if each.lasts_past(now_seconds) and each.has_begun(now_seconds)],
        scheduled=sorted((each for each in listed if each.is_scheduled(now_seconds)), key=lambda each: each.order),
        ended=[each for each in listed if not each.lasts_past(now_seconds)][:_MAX_ENDED],
        covered=Counter(each.id for story in board.open_stories() for each in board.silences_of(story)),
        fields=fields,
        preview=preview,
        mistake=mistake,
    )
