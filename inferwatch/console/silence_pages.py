"""The screens and forms for silences, acknowledgements and marks that an incident was wrong."""

import time
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from aiohttp import web

from detectors.samples import MAX_TEXT_LENGTH
from inferwatch.console.context import CONTEXT, Context, converted, decoded
from inferwatch.console.incidents import TrackedIncident
from inferwatch.console.rendering import page_response
from inferwatch.console.sign_in import back_to
from inferwatch.report.traces import MAX_NAMED
from streams.errors import InputError
from streams.notify.silence import LONGEST_SECONDS, NAMES, Match, SilenceRequest, WrongRequest, labels_in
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


def scopes_of(context: Context, incident: TrackedIncident) -> dict[str, Scope]:
    """Returns the choices of what to silence from an incident's page.

    Each includes the cluster and the namespace, because pods and models with the same name can run in several places.
    """
    if context.store.silences is None:
        return {}
    data, group = incident.data, incident.data.group
    cluster, namespace = group.cluster or None, group.namespace or None
    scopes = {"This incident": Match(incident_id=incident.id)}
    starved: list[tuple[str | None, str | None]] = [(each.pod, each.node) for each in data.starved[:MAX_NAMED]]
    for pod, node in starved or [(data.pod, data.node)]:
        if pod:
            scopes[f"Pod {pod}"] = Match(pod=pod, cluster=cluster, namespace=namespace)
        if node:
            scopes[f"Node {node}"] = Match(node=node, cluster=cluster)
    if model := group.model:
        scopes[f"{data.rule} in {model}"] = Match(rule=data.rule, model=model, cluster=cluster, namespace=namespace)
        scopes[f"Everything in {model}"] = Match(model=model, cluster=cluster, namespace=namespace)
    return {label: Scope(as_field(match), context.store.preview(match)) for label, match in scopes.items()}


def _silences_page(
    request: web.Request,
    fields: Mapping[str, str],
    http_status: int = 200,
    preview: Preview | None = None,
    mistake: str | None = None,
) -> web.Response:
    store, now_seconds = request.app[CONTEXT].store, time.time()
    listed = store.silences.listed() if store.silences else []
    return page_response(
        request,
        "silences.html",
        http_status,
        active=[each for each in listed if each.lasts_past(now_seconds) and each.has_begun(now_seconds)],
        scheduled=sorted((each for each in listed if each.is_scheduled(now_seconds)), key=lambda each: each.order),
        ended=[each for each in listed if not each.lasts_past(now_seconds)][:_MAX_ENDED],
        covered=Counter(each.id for incident in store.open_incidents() for each in store.silences_of(incident)),
        fields=fields,
        preview=preview,
        mistake=mistake,
    )


def fields_of(posted: Mapping[str, object]) -> dict[str, str]:
    """Returns the form's filled-in fields. An incident's page sends a whole match, which is split into fields."""
    fields = {key: text.strip() for key, text in posted.items() if isinstance(text, str) and text.strip()}
    if "match" in fields:
        match = decoded(fields.pop("match"), Match)
        if len(match.labels) > 1:
            raise InputError("the form takes one label; use `inferwatch silence add` or the API for more")
        fields |= match.names
        for pair in match.labels.items():
            fields["label"] = "=".join(pair)
    return fields


def request_in(fields: Mapping[str, str]) -> SilenceRequest:
    names = {key: fields[key] for key in NAMES if key in fields}
    if not (names or "label" in fields):
        raise InputError("say what to match: fill in a pod, a node, a model, a namespace, a rule or a label")
    if "reason" not in fields:
        raise InputError("give a reason, so that others know why these pages are silenced")
    for key in (*NAMES, "label", "reason"):
        if len(fields.get(key, "")) > MAX_TEXT_LENGTH:
            raise InputError(f"the {key.replace('_', ' ')} is too long: it may have {MAX_TEXT_LENGTH} characters")
    try:
        for_seconds = float(fields.get("for_seconds", ""))
    except ValueError:
        for_seconds = 0
    if not 1 <= for_seconds <= LONGEST_SECONDS:
        raise InputError("choose how long it lasts, from a second to 30 days")
    match = names | {"labels": labels_in([fields["label"]] if "label" in fields else [])}
    kind = fields.get("kind", "silence")
    asked = {"match": match, "for_seconds": for_seconds, "reason": fields["reason"], "kind": kind}
    return converted(asked | {"starts_at": _start_in(fields)}, SilenceRequest)


def _start_in(fields: Mapping[str, str]) -> datetime | None:
    """Parses the form's start time. A browser sends no time zone, so UTC is assumed."""
    if "starts_at" not in fields:
        return None
    try:
        start = datetime.fromisoformat(fields["starts_at"])
    except ValueError:
        raise InputError(
            "give the start as a date and time in UTC, such as 2026-09-21 14:00, or leave it empty"
        ) from None
    return start if start.tzinfo else start.replace(tzinfo=UTC)


def as_field(match: Match) -> str:
    return msgspec.json.encode(match).decode()
