"""Sends one probe, bounded in time and size."""

import asyncio
import ssl
import time
from collections.abc import Sequence
from dataclasses import replace

import aiohttp

from detectors.samples import MAX_TEXT_LENGTH, Probe
from streams.credentials import read_secret
from streams.errors import InputError
from streams.http_client import REQUEST_ERRORS, create_session
from streams.scraping.fetch import authorization
from streams.scraping.probe_routes import Route
from streams.scraping.targets import ProbeSettings, Target

_HEAD_BYTES = 256  # This much of a body is enough to tell a completion from an error or a web page.
# These statuses lead to the next route. After any other, such as 429, probing stops.
_WRONG_ROUTE = (200, 400, 401, 403, 404, 405, 422, 501)
_NEEDS_KEY = (401, 403)
# The share of the timeout that is allowed for connecting. A failure to connect says nothing about the engine.
_CONNECT_SHARE = 0.5


async def send_probe(
    probe: Probe, target: Target, routes: Sequence[Route], settings: ProbeSettings, timeout_seconds: float
) -> Probe:
    """Sends a probe and returns it with its outcome.

    It is unanswered only if the server accepted it and never replied.
    """
    statuses: list[int] = []
    try:
        token = read_secret(settings.bearer_token, settings.bearer_token_file)
        headers = {"User-Agent": "inferwatch-probe", "Accept-Encoding": "identity"}
        headers |= {"Authorization": f"Bearer {token}"} if token else authorization(target.auth)
        tls = await _tls(target)
        # The session closes each connection at once. One that stayed open would count as a client of the server.
        async with create_session(aiohttp.ClientTimeout(connect=_CONNECT_SHARE * timeout_seconds)) as session:
            for route in routes:
                sent, started = replace(probe, bypassed_scheduler=route.body is None), time.monotonic()
                try:
                    async with asyncio.timeout(timeout_seconds):
                        status, is_answer = await _ask(session, route, target, headers, tls)
                except aiohttp.ConnectionTimeoutError:
                    raise
                except TimeoutError:
                    return replace(sent, outcome="unanswered", seconds=timeout_seconds)
                if is_answer:
                    return replace(sent, outcome="answered", seconds=round(time.monotonic() - started, 3))
                statuses.append(status)
                if status not in _WRONG_ROUTE:
                    break
        detail = _refusal(statuses)
    except InputError as error:
        detail = str(error)[:MAX_TEXT_LENGTH]
    except REQUEST_ERRORS as error:
        # The error's own text is left out, because it can quote the URL or a header.
        detail = f"the exchange broke off or never began ({type(error).__name__})"
    return replace(probe, outcome="inconclusive", detail=detail)


async def _tls(target: Target) -> ssl.SSLContext | bool:
    """Returns the target's TLS context. It is loaded in a thread, because loading is slow enough to delay a scrape."""
    return await asyncio.to_thread(target.auth.ssl_context) if target.url.scheme == "https" else True


async def _ask(
    session: aiohttp.ClientSession, route: Route, target: Target, headers: dict[str, str], tls: ssl.SSLContext | bool
) -> tuple[int, bool]:
    async with session.request(
        "GET" if route.body is None else "POST",
        route.url,
        json=route.body,
        headers=headers | route.headers,
        ssl=tls,
        auto_decompress=False,
        server_hostname=target.server_name if route.url.scheme == "https" else None,
        allow_redirects=False,
    ) as response:
        if response.status != 200:
            return response.status, False
        try:
            head = await response.content.readexactly(_HEAD_BYTES)
        except asyncio.IncompleteReadError as short:
            head = short.partial
    # An exporter answers every path with its metrics, and some releases send an error as 200.
    is_json = head.lstrip().startswith((b"{", b"[")) and b'"error"' not in head
    return 200, is_json or (route.body is None and not head.strip())


def _refusal(statuses: list[int]) -> str:
    if status := next((each for each in statuses if each in _NEEDS_KEY), None):
        return f"HTTP {status}; give the server's API key as bearer_token_file in [probe]"
    status = statuses[0] if statuses[-1] in _WRONG_ROUTE else statuses[-1]
    return "the response did not come from a model" if status == 200 else f"HTTP {status}"
