"""One HTTP request for one target, bounded in time and size."""

import asyncio
import errno
import os
import socket
import ssl
from types import TracebackType
from typing import Self

from yarl import URL

from detectors.samples import MAX_TEXT_LENGTH, Problem
from streams.credentials import read_secret
from streams.errors import InputError
from streams.http_client import basic_auth
from streams.parsing.ports import joined
from streams.parsing.reading import MAX_BODY_BYTES
from streams.scraping.connections import CannotConnectError, ConnectionPool, Server
from streams.scraping.failures import status_problem
from streams.scraping.response import (
    DamagedBodyError,
    MemoryBudget,
    NotHttpError,
    Response,
    TooLargeError,
    UnsupportedCompressionError,
)
from streams.scraping.targets import Target, TargetAuth

MAX_CLUSTER_BODY_BYTES = 192 * 2**20
_MAX_REDIRECTS = 3
_REDIRECTS = (301, 302, 303, 307, 308)
_MAX_BYTES_IN_FLIGHT = 8 * MAX_BODY_BYTES
_HEADERS = "Accept: text/plain;version=0.0.4,*/*;q=0.1\r\nAccept-Encoding: gzip\r\nUser-Agent: inferwatch\r\n"
_QUICKLY_PARSED_CHARS = 2**18  # A longer body can hold the event loop for a noticeable share of a timeout.


class Fetcher:
    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._budget = MemoryBudget(_MAX_BYTES_IN_FLIGHT)
        self._timeouts: set[asyncio.Timeout] = set()

    async def __aenter__(self) -> Self:
        self._connections = ConnectionPool()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self._connections.close()

    async def fetch(self, target: Target) -> str | Problem:
        outcome = await self._fetch_ports(target)
        if isinstance(outcome, str) and len(outcome) > _QUICKLY_PARSED_CHARS:
            self._pause_timeouts()
        return outcome

    def _pause_timeouts(self) -> None:
        """Pauses the other scrapes' timeouts until the caller next awaits.

        Their responses cannot be read while it parses.
        """
        loop = asyncio.get_running_loop()
        seconds_left = {
            each: due - loop.time()
            for each in self._timeouts
            if (due := each.when()) is not None and not each.expired()
        }
        for timeout in seconds_left:
            timeout.reschedule(None)

        def resume() -> None:
            for timeout in seconds_left.keys() & self._timeouts:
                timeout.reschedule(loop.time() + seconds_left[timeout])

        loop.call_soon(resume)

    async def _fetch_ports(self, target: Target) -> str | Problem:
        if target.problem:
            return target.problem
        if not target.more_ports:
            return await self._fetch(target, target.url)
        outcomes = await asyncio.gather(*(self._fetch(target, url) for url in target.urls))
        bodies = [outcome if isinstance(outcome, str) else None for outcome in outcomes]
        return joined(bodies) if any(bodies) else outcomes[0]

    async def _fetch(self, target: Target, url: URL) -> str | Problem:
        max_bytes = MAX_CLUSTER_BODY_BYTES if target.kind == "cluster" else MAX_BODY_BYTES
        max_bytes //= 1 + len(target.more_ports)
        try:
            async with asyncio.timeout(self._timeout_seconds) as timeout:
                self._timeouts.add(timeout)
                try:
                    return await self._follow(target, url, max_bytes)
                finally:
                    self._timeouts.remove(timeout)
        except TimeoutError:
            return Problem("timeout", f"no complete answer within {self._timeout_seconds:g} s")
        except TooLargeError:
            return Problem("invalid_metrics", f"the response is too large (limit {max_bytes / 2**20:.3g} MiB)")
        except DamagedBodyError:
            return Problem("invalid_metrics", "the response is cut off or wrongly compressed")
        except UnsupportedCompressionError:
            return Problem("invalid_metrics", "the response has an unsupported compression; use gzip, once, or none")
        except (NotHttpError, InputError, OSError, ValueError) as error:
            return _failure(error)

    async def _follow(self, target: Target, first: URL, max_bytes: int) -> str | Problem:
        url, server = first, self._server(target, first)
        for _ in range(_MAX_REDIRECTS + 1):
            response = Response(max_bytes, self._budget)
            try:
                await self._connections.exchange(server, _request(url, target.auth), response)
            finally:
                response.release()
            if response.status == 200:
                return response.body.decode("utf-8", "replace")
            if response.status not in _REDIRECTS or b"location" not in response.headers:
                return status_problem(response.status)
            url = url.join(URL(response.headers[b"location"].decode("utf-8", "replace")))
            if (url.scheme, url.host, url.port) != (first.scheme, first.host, first.port):
                return Problem("http_error", "it redirects to another host, port or scheme, which is not followed")
        return Problem("http_error", "it redirects in a loop")

    def _server(self, target: Target, url: URL) -> Server:
        host, port = url.raw_host or "", url.port or 0
        if url.scheme != "https":
            return Server(host, port, None, None)
        # The pool is keyed by TLS context, so connections made before a certificate renewal are not reused.
        return Server(host, port, target.auth.ssl_context().current(), (target.server_name or host).rstrip("."))


def _request(url: URL, auth: TargetAuth) -> bytes:
    head = f"GET {url.raw_path_qs} HTTP/1.1\r\nHost: {url.host_port_subcomponent}\r\n{_HEADERS}"
    for name, text in authorization(auth).items():
        if not text.isprintable():
            raise InputError("its bearer token has a line break or another control character in it")
        head += f"{name}: {text}\r\n"
    return f"{head}\r\n".encode()


def _failure(error: Exception) -> Problem:
    match error:
        case ssl.SSLCertVerificationError():
            return Problem("tls", f"its certificate was refused: {error.verify_message}"[:MAX_TEXT_LENGTH])
        case ssl.SSLError():
            return Problem("tls", "the TLS handshake failed; check the scheme and the client certificate")
        case socket.gaierror():
            return Problem("dns", "its host name does not resolve")
        case CannotConnectError(errno=errno.ECONNREFUSED):
            return Problem("refused", "connection refused")
        case CannotConnectError():
            return Problem("unreachable", os.strerror(error.errno).lower() if error.errno else "cannot connect")
        case InputError():
            return Problem("unreachable", str(error)[:MAX_TEXT_LENGTH])
    # The error's own text is left out, because it can quote the URL or a header.
    return Problem("unreachable", "the exchange broke off or was not HTTP")


def authorization(auth: TargetAuth) -> dict[str, str]:
    if auth.username:
        return {"Authorization": basic_auth(auth.username, read_secret(auth.password, auth.password_file) or "")}
    token = read_secret(auth.bearer_token, auth.bearer_token_file)
    return {"Authorization": f"Bearer {token}"} if token else {}
