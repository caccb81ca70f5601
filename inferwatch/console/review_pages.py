"""The review, as a screen and for the API."""

from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta

from inferwatch.console.context import CONTEXT, converted
from inferwatch.console.rendering import page_response, root_of
from inferwatch.review import page
from inferwatch.review.builder import DEFAULT_RANGE_MS, Scope, review_of
from inferwatch.review.model import Review
from inferwatch.times import time_ms_of
from streams.errors import InputError

_RANGES = {"1d": "1 day", "7d": "7 days", "14d": "14 days", "35d": "5 weeks"}

routes = web.RouteTableDef()


class ReviewQuery(msgspec.Struct, forbid_unknown_fields=True):
    since: Annotated[str, Meta(description="RFC 3339, Unix seconds, or how long ago. The default is 7d.")] = ""
    until: Annotated[str, Meta(description="Likewise. The default is now.")] = ""
    model: Annotated[list[str], Meta(description="Only this model. It may be repeated.")] = []


async def review_for(request: web.Request) -> Review:
    context = request.app[CONTEXT]
    store, models = context.store, tuple(filter(None, request.query.getall("model", [])))
    query = converted({**request.query, "model": models}, ReviewQuery)
    until_ms = _time_ms(query.until, store.now_ms) if query.until else store.now_ms
    since_ms = _time_ms(query.since, store.now_ms) if query.since else store.own_start_ms
    scope = Scope(max(0, until_ms - DEFAULT_RANGE_MS) if since_ms is None else since_ms, until_ms, models)
    gaps = [f"This review may be out of date: {problem}." for problem in store.problems()]
    silences = store.silences.records() if store.silences else []
    key = query.since, query.until, models
    return await context.searches.run(key, lambda: review_of(store.archive, scope, silences, gaps))


@routes.get("/review")
async def screen(request: web.Request) -> web.Response:
    review, context = await review_for(request), request.app[CONTEXT]
    root = root_of(request)
    body = await context.searches.run(
        object(), lambda: page.body_of(review, lambda fault: f"{root}incidents/{fault.incident_ids[0]}")
    )
    models = {each.key.model for each in context.store.groups.values()} | {g.group["model"] for g in review.groups}
    return page_response(request, "review.html", body=body, ranges=_RANGES, models=sorted(filter(None, models)))


@routes.get("/review.html")
async def report(request: web.Request) -> web.Response:
    review = await review_for(request)
    html = await request.app[CONTEXT].downloads.run(object(), lambda: page.render(review))
    headers = {"Content-Disposition": f'attachment; filename="review-{review.until:%Y-%m-%d}.html"'}
    return web.Response(text=html, content_type="text/html", headers=headers)


def _time_ms(text: str, now_ms: int) -> int:
    try:
        return time_ms_of(text, now_ms=now_ms)
    except ValueError as error:
        raise InputError(str(error)) from None
