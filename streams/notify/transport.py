"""One POST to a receiver, and what its answer means."""

import re
import ssl
import time
from collections.abc import AsyncIterator, Callable
from email.utils import parsedate_to_datetime
from typing import Literal, NamedTuple

import aiohttp
from yarl import URL

from streams.http_client import REQUEST_ERRORS, describe_error

_MAX_RETRY_AFTER_SECONDS = 3600
_CREDENTIAL_HINT = "; check the URL and the secret"
_PROXY_WANTS_LOGIN = 407
_PROXY_HINT = "; check the user and password in proxy_url"


class Post(NamedTuple):
    url: URL
    body: bytes
    headers: dict[str, str]
    proxy: URL | None = None


class Answer(NamedTuple):
    # "refused" may be the event's fault. "failed" is not. "withheld" was never sent, as the lease had run out.
    kind: Literal["accepted", "refused", "failed", "withheld"]
    reason: str = ""
    retry_after_seconds: float = 0


async def send(session: aiohttp.ClientSession, post: Post, tls: ssl.SSLContext, may_send: Callable[[], bool]) -> Answer:
    """Sends one post. `may_send` is asked after connecting, because the process may be frozen while it connects."""
    is_withheld = False

    async def body() -> AsyncIterator[bytes]:
        nonlocal is_withheld
        if is_withheld := not may_send():
            raise ConnectionAbortedError
        yield post.body

    answer = await _exchange(session, post, body(), tls)
    return Answer("withheld") if is_withheld else answer


async def _exchange(
    session: aiohttp.ClientSession, post: Post, body: AsyncIterator[bytes], tls: ssl.SSLContext
) -> Answer:
    headers = {"Content-Type": "application/json", "Content-Length": str(len(post.body))} | post.headers
    try:
        async with session.post(
            post.url, data=body, headers=headers, ssl=tls, proxy=post.proxy, allow_redirects=False
        ) as response:
            return _judge(response.status, response.headers.get("Retry-After", ""))
    except REQUEST_ERRORS as error:
        return Answer("failed", _describe_proxied(error) if post.proxy else describe_error(error))


def _describe_proxied(error: Exception) -> str:
    match error:
        case aiohttp.ClientHttpProxyError():
            hint = _PROXY_HINT if error.status == _PROXY_WANTS_LOGIN else ""
            return f"the proxy answered CONNECT with HTTP {error.status}{hint}"
        case aiohttp.ClientProxyConnectionError() | aiohttp.ClientConnectorDNSError():
            return "cannot connect to the proxy; check proxy_url"
    return f"through the proxy, {describe_error(error)}"


def _judge(status: int, retry_after: str) -> Answer:
    if 200 <= status < 300:
        return Answer("accepted")
    if 300 <= status < 400:
        return Answer("failed", f"HTTP {status}; redirects are not followed, so give the final URL")
    if status == _PROXY_WANTS_LOGIN:
        return Answer("failed", f"HTTP {status}{_PROXY_HINT}")
    if 400 <= status < 500 and status not in (408, 429):
        return Answer("refused", f"HTTP {status}{_CREDENTIAL_HINT if status in (400, 401, 403, 404, 410) else ''}")
    return Answer("failed", f"HTTP {status}", retry_after_seconds(retry_after))


def retry_after_seconds(header: str) -> float:
    try:
        if re.fullmatch(r"\d+(\.\d+)?", header.strip()):
            seconds = float(header)
        else:
            seconds = parsedate_to_datetime(header).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
    return min(max(0, seconds), _MAX_RETRY_AFTER_SECONDS)
