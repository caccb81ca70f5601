"""One HTTP request for one target, bounded in time and size."""

import asyncio
import errno
import os
import time
from types import TracebackType
from typing import Self

import pycurl
from yarl import URL

from detectors.samples import MAX_TEXT_LENGTH, Problem
from streams.credentials import RenewingContext, read_secret
from streams.errors import InputError
from streams.http_client import basic_auth
from streams.parsing.ports import joined
from streams.parsing.reading import MAX_BODY_BYTES
from streams.scraping.failures import status_problem
from streams.scraping.targets import Target, TargetAuth
from streams.scraping.transfers import ConnectionPool, MemoryBudget, TooLargeError, TransferError

MAX_CLUSTER_BODY_BYTES = 192 * 2**20
_MAX_REDIRECTS = 3
_REDIRECTS = (301, 302, 303, 307, 308)
_MAX_BYTES_IN_FLIGHT = 8 * MAX_BODY_BYTES
# An empty value removes the header that libcurl would add.
_HEADERS = (b"Accept: text/plain;version=0.0.4,*/*;q=0.1", b"TE:")
_QUICKLY_PARSED_CHARS = 2**18  # A longer body can hold the event loop for a noticeable share of a timeout.
_LONGEST_LOOKUP_SECONDS = 60  # Closing a pool blocks the event loop until its DNS lookups have ended.
_NOT_HTTP = Problem("unreachable", "the exchange broke off or was not HTTP")


class Fetcher:
    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._budget = MemoryBudget(_MAX_BYTES_IN_FLIGHT)
        self._timeouts: set[asyncio.Timeout] = set()
        self._pools: dict[RenewingContext | None, ConnectionPool] = {}
        self._outdated_pools: dict[ConnectionPool, float] = {}  # Each has the time at which to close it.

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        for pool in (*self._pools.values(), *self._outdated_pools):
            await pool.close()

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
        except TransferError as error:
            return _failure(error)
        except InputError as error:
            return Problem("unreachable", str(error)[:MAX_TEXT_LENGTH])
        except ValueError:  # A redirect's URL is malformed.
            return _NOT_HTTP

    async def _follow(self, target: Target, url: URL, max_bytes: int) -> str | Problem:
        address = None
        if url.scheme == "https" and target.server_name:
            # libcurl checks the certificate against the URL's host.
            url, address = url.with_host(target.server_name.rstrip(".")), url.host_subcomponent
        first, headers = url, _headers(target.auth)
        for _ in range(_MAX_REDIRECTS + 1):
            pool = await self._pool(target.auth.ssl_context() if url.scheme == "https" else None)
            response = await pool.get(str(url), headers, max_bytes, address)
            if response.status == 200:
                return response.body.decode("utf-8", "replace")
            if response.status not in _REDIRECTS or not response.redirect_url:
                return status_problem(response.status)
            url = URL(response.redirect_url).with_user(None)
            if address and first.host and url.host_subcomponent == address:
                url = url.with_host(first.host)
            if (url.scheme, url.host, url.port) != (first.scheme, first.host, first.port):
                return Problem("http_error", "it redirects to another host, port or scheme, which is not followed")
        return Problem("http_error", "it redirects in a loop")

    async def _pool(self, tls: RenewingContext | None) -> ConnectionPool:
        """Returns the pool for these TLS files. Connections made before their renewal are not used again."""
        for outdated, due in list(self._outdated_pools.items()):
            if due < time.monotonic():
                del self._outdated_pools[outdated]
                await outdated.close()
        pool, certificates = self._pools.get(tls), tls.current() if tls else None
        if pool is None or pool.certificates is not certificates:
            if pool:
                self._outdated_pools[pool] = time.monotonic() + self._timeout_seconds + _LONGEST_LOOKUP_SECONDS
            pool = self._pools[tls] = ConnectionPool(certificates, self._budget)
        return pool


def _headers(auth: TargetAuth) -> list[bytes]:
    headers = list(_HEADERS)
    for name, text in authorization(auth).items():
        if not text.isprintable():
            raise InputError("its bearer token has a line break or another control character in it")
        headers.append(f"{name}: {text}".encode())
    return headers


def _failure(error: TransferError) -> Problem:
    if error.status >= 300:
        return status_problem(error.status)
    match error.code:
        case pycurl.E_PEER_FAILED_VERIFICATION:
            return Problem("tls", f"its certificate was refused: {error.message}"[:MAX_TEXT_LENGTH])
        case pycurl.E_SSL_CACERT_BADFILE:
            return Problem("tls", "inferwatch cannot read its CA certificates; check ca_file or SSL_CERT_FILE")
        case pycurl.E_SSL_CONNECT_ERROR | pycurl.E_SSL_CERTPROBLEM:
            return Problem("tls", "the TLS handshake failed; check the scheme and the client certificate")
        case pycurl.E_COULDNT_RESOLVE_HOST:
            return Problem("dns", "its host name does not resolve")
        case pycurl.E_COULDNT_CONNECT if error.os_errno == errno.ECONNREFUSED:
            return Problem("refused", "connection refused")
        case pycurl.E_COULDNT_CONNECT:
            return Problem("unreachable", os.strerror(error.os_errno).lower() if error.os_errno else "cannot connect")
        case pycurl.E_PARTIAL_FILE | pycurl.E_BAD_CONTENT_ENCODING | pycurl.E_RECV_ERROR | pycurl.E_WRITE_ERROR if (
            error.status == 200
        ):
            return Problem("invalid_metrics", "the response is cut off or wrongly compressed")
    # libcurl's own text is left out, because it can quote the URL or a header.
    return _NOT_HTTP


def authorization(auth: TargetAuth) -> dict[str, str]:
    if auth.username:
        return {"Authorization": basic_auth(auth.username, read_secret(auth.password, auth.password_file) or "")}
    token = read_secret(auth.bearer_token, auth.bearer_token_file)
    return {"Authorization": f"Bearer {token}"} if token else {}
