"""Signing in, and the way back to the page that was asked for."""

import re

from aiohttp import web

from inferwatch.console.access import COOKIE
from inferwatch.console.context import CONTEXT
from inferwatch.console.rendering import page_response, root_of

_SESSION_SECONDS = 30 * 86_400

routes = web.RouteTableDef()


@routes.post("/sign-in")
async def sign_in(request: web.Request) -> web.Response:
    access, form = request.app[CONTEXT].access, await request.post()
    name, token, back = (str(form.get(key, "")) for key in ("name", "token", "back"))
    if (session := access.session_for(name, token)) is None:
        return page_response(request, "sign_in.html", http_status=401, back=back, has_failed=True)
    response = back_to(request, back)
    is_secure = access.is_behind_tls and request.headers.get("Origin", "").startswith("https:")
    response.set_cookie(COOKIE, session, max_age=_SESSION_SECONDS, httponly=True, samesite="Lax", secure=is_secure)
    return response


def back_to(request: web.Request, path: str) -> web.Response:
    is_ours = re.fullmatch(r"(incidents|groups|runbooks)/[\w:-]*|silences", path, re.A)
    return web.Response(status=303, headers={"Location": root_of(request) + (path if is_ours else "")})
