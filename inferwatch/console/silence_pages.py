"""The screens and forms for silences and acknowledgements."""

import time
from collections import Counter
from typing import Any

import msgspec
from aiohttp import web

from inferwatch.console.context import CONTEXT, converted
from inferwatch.console.rendering import page_response
from inferwatch.console.sign_in import back_to
from inferwatch.console.stories import Story
from inferwatch.report.traces import MAX_NAMED
from streams.errors import InputError
from streams.notify.silence import Match, SilenceRequest, labels_in

_MAX_SILENCES = 20

routes = web.RouteTableDef()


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
    return back_to(request, form.get("back", "silences"))


@routes.post("/silences/{id}/end")
async def end_silence(request: web.Request) -> web.Response:
    await request.app[CONTEXT].end_silence(request)
    return back_to(request, str((await request.post()).get("back", "silences")))


def scopes_of(story: Story) -> dict[str, str]:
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
    return {label: msgspec.json.encode(match).decode() for label, match in scopes.items()}


def _match_in(form: dict[str, str]) -> object:
    """An incident's page sends it whole, and the page of silences a field for each key."""
    if "match" in form:
        try:
            return msgspec.json.decode(form["match"])
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise InputError(str(error)) from None
    match: dict[str, object] = {key: form[key] for key in Match.__struct_fields__ if key in form}
    return match | ({"labels": labels_in([form["label"]])} if "label" in form else {})
