"""Signing in and out, and the way back to the page that was asked for."""

import re

from aiohttp import web

from inferwatch.console.access import COOKIE
from inferwatch.console.context import CALLER, CONTEXT
from inferwatch.console.rendering import page_response, root_of

_SESSION_SECONDS = 30 * 86_400
# A path under the console's root, with its query. It has no dot and no leading slash, so it cannot lead elsewhere.
_OWN_PAGE = re.compile(r"([\w-]+(/[\w:%-]+)*/?)?(\?[!-~]*)?", re.A)

routes = web.RouteTableDef()


@routes.get("/sign-in")
async def sign_in_page(request: web.Request) -> web.Response:
    """Someone who has the read token may sign in again with the other."""
    has_all_rights = CALLER in request and request[CALLER].may_change
    return back_to(request, "") if has_all_rights else sign_in_form(request, "", http_status=200)


@routes.post("/sign-in")
async def sign_in(request: web.Request) -> web.Response:
    access, form = request.app[CONTEXT].access, await request.post()
    name, token, back = (str(form.get(key, "")) for key in ("name", "token", "back"))
    if (session := access.session_for(name, token)) is None:
        access.note_wrong_token(request)
        return sign_in_form(request, back, name, has_failed=True)
    response = back_to(request, back)
    is_secure = access.is_behind_tls and request.headers.get("Origin", "").startswith("https:")
    response.set_cookie(COOKIE, session, max_age=_SESSION_SECONDS, httponly=True, samesite="Lax", secure=is_secure)
    return response


@routes.post("/sign-out")
async def sign_out(request: web.Request) -> web.Response:
    response = back_to(request, "sign-in")
    response.del_cookie(COOKIE)
    return response


def sign_in_form(
    request: web.Request, back: str, name: str = "", has_failed: bool = False, http_status: int = 401
) -> web.Response:
    named = request.app[CONTEXT].access.name_from_proxy(request)
    return page_response(request, "sign_in.html", http_status, back=back, name=name, named=named, has_failed=has_failed)


def back_to(request: web.Request, page: str) -> web.Response:
    location = root_of(request) + (page if _OWN_PAGE.fullmatch(page) else "")
    return web.Response(status=303, headers={"Location": location})
