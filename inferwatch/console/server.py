"""Serves the console from a thread of its own, so that neither it nor the detectors wait for the other."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from inferwatch.config.links import ConsoleSettings
from inferwatch.console import api, openapi, pages, review_pages, sign_in, silence_pages
from inferwatch.console.access import Access
from inferwatch.console.chart_cache import ChartCache
from inferwatch.console.context import CALLER, CONTEXT, Context
from inferwatch.console.downloads import GoneError
from inferwatch.console.job_queue import BusyError
from inferwatch.console.rendering import page_response, stylesheet
from inferwatch.console.store import ConsoleStore
from inferwatch.report import scripts
from streams.errors import InputError, describe_os_error
from streams.kafka.clients import BrokerError
from streams.listening import listen_on, parse_listen
from streams.notify.silence_store import NotSavedError
from streams.threads import in_daemon_thread

log = logging.getLogger(__name__)

_MAX_BODY_BYTES = 64 * 1024
_OPEN_PATHS = ("/sign-in", "/sign-out", "/static/console.css", "/static/console.js", "/static/charts.js")
# The read token is refused on all but GET, HEAD and these, so a new route is closed to it.
_POSTS_FOR_READERS = (api.may_promote, api.must_roll_back, sign_in.sign_in, sign_in.sign_out)
_HEADERS = {
    # plotly.js adds style elements and attributes.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    # With no-referrer, a browser would hide the origin of our own forms.
    "Referrer-Policy": "same-origin",
}


class Listener:
    """The console's socket. It is bound at once, so a bad address fails early and a free port's number is known."""

    def __init__(self, address: str, settings: ConsoleSettings) -> None:
        host, port = parse_listen(address, "--console")
        self.access = Access(settings, host)
        try:
            self.socket = listen_on(host, port)
        except OSError as error:
            cause = describe_os_error(error).partition(" (")[0]
            raise InputError(f"cannot listen on {host}:{port}: {cause}; give --console another address") from None
        is_everywhere = host in ("0.0.0.0", "::")
        self.own_url = str(
            URL.build(scheme="http", host="localhost" if is_everywhere else host, port=self.socket.getsockname()[1])
        )
        # Links use this URL. Only the config knows which of this machine's names other people can reach.
        self.url = settings.url or (None if is_everywhere else self.own_url)


@contextmanager
def serving(listener: Listener, store: ConsoleStore) -> Iterator[None]:
    loop = asyncio.new_event_loop()
    runner = web.AppRunner(create_app(store, listener.access), access_log=None, shutdown_timeout=0.5)
    thread = threading.Thread(target=loop.run_forever, name="console", daemon=True)

    async def start() -> None:
        await runner.setup()
        await web.SockSite(runner, listener.socket).start()

    thread.start()
    asyncio.run_coroutine_threadsafe(start(), loop).result()
    log.info("the console is at %s", listener.url or listener.own_url)
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()


def create_app(store: ConsoleStore, access: Access) -> web.Application:
    app = web.Application(middlewares=[_guard], client_max_size=_MAX_BODY_BYTES)
    app[CONTEXT] = Context(store, access, ChartCache(store))
    for screens in (pages, review_pages, silence_pages, sign_in):
        app.add_routes(screens.routes)
    app.add_routes(web.route(each.method, api.PREFIX + each.path, each.handler) for each in api.ROUTES)
    script = files("inferwatch.console").joinpath("static/console.js").read_bytes()
    app.router.add_get("/static/console.js", _constant(script, "text/javascript"))
    app.router.add_get("/static/charts.js", _constant(scripts.charts_script(), "text/javascript"))
    app.router.add_get(f"/static/{scripts.library_name()}", _library)
    app.router.add_get("/static/console.css", _constant(stylesheet().encode(), "text/css"))
    app.router.add_get(
        f"{api.PREFIX}/openapi.json", _constant(msgspec.json.encode(openapi.document()), "application/json")
    )
    return app


def _constant(content: bytes, media_type: str) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def answer(_: web.Request) -> web.Response:
        return web.Response(body=content, content_type=media_type, charset="utf-8")

    return answer


async def _library(request: web.Request) -> web.Response:
    headers = {"Cache-Control": "private, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    if takes_gzip := "gzip" in request.headers.get("Accept-Encoding", ""):
        headers["Content-Encoding"] = "gzip"
    body = await in_daemon_thread(scripts.compressed_library if takes_gzip else scripts.library)
    return web.Response(body=body, headers=headers, content_type="text/javascript", charset="utf-8")


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        response = await _admitted(request, handler)
    except web.HTTPException as error:
        is_ours = error.text != f"{error.status}: {error.reason}"
        response = _failure(request, error.status, error.text or "" if is_ours else f"{error.reason}.")
    except (BrokerError, NotSavedError) as error:
        response = _failure(request, 503, str(error))
    except InputError as error:
        response = _failure(request, 400, str(error))
    except UnicodeDecodeError:
        response = _failure(request, 400, "The request is not UTF-8.")
    except GoneError as error:
        response = _failure(request, 410, str(error))
    except BusyError as error:
        response = _failure(request, 429, str(error))
        response.headers["Retry-After"] = "5"
    except Exception:
        log.exception("the console failed on %s %s", request.method, request.rel_url.raw_path)
        response = _failure(
            request, 500, "The console failed, and its log says how. Detection and paging are not affected."
        )
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


async def _admitted(request: web.Request, handler: Handler) -> web.StreamResponse:
    access = request.app[CONTEXT].access
    if why := access.why_foreign(request):
        return api.json_response(api.Failure(why), 403)
    try:
        caller = access.caller_of(request)
    except InputError as error:
        log.warning("letting nobody in: %s", error)
        raise web.HTTPServiceUnavailable(text="The console cannot read its token; its log says why.") from None
    if caller is not None:
        request[CALLER] = caller
        if not (
            caller.may_change or request.method in ("GET", "HEAD") or request.match_info.handler in _POSTS_FOR_READERS
        ):
            raise web.HTTPForbidden(
                text="The read token may only read and ask the gates. This needs the console's main token."
            )
    elif request.path not in _OPEN_PATHS:
        if "Authorization" in request.headers:
            access.note_wrong_token(request)
        if _is_from_program(request):
            response = _failure(request, 401, "Give the console's token, as `Authorization: Bearer TOKEN`.")
        else:
            # A form's address is no page to go back to.
            response = sign_in.sign_in_form(request, request.rel_url.raw_path_qs[1:] if request.method == "GET" else "")
        response.headers["WWW-Authenticate"] = "Bearer"
        return response
    return await handler(request)


def _is_from_program(request: web.Request) -> bool:
    return request.path.startswith("/api/") and "text/html" not in request.headers.get("Accept", "")


def _failure(request: web.Request, status: int, message: str) -> web.Response:
    if _is_from_program(request):
        return api.json_response(api.Failure(message), status)
    return page_response(request, "failure.html", http_status=status, code=status, message=message)
