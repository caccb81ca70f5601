"""Sends one HTTP request to Prometheus, within limits of time and size. No error quotes the URL or a header."""

import asyncio
import math
import os
import ssl

import aiohttp
from yarl import URL

from streams.errors import InputError, describe_os_error
from streams.http_client import create_session, read_body
from streams.prometheus.errors import QueryTooLargeError, UnavailableError
from streams.scraping.fetch import authorization
from streams.scraping.targets import TargetAuth
from streams.threads import start_daemon_thread

# Connecting times out first, so that an unreachable server is not mistaken for a query that is too slow.
_CONNECT_SHARE = 0.9


class Transport:
    def __init__(self, name: str, url: URL, auth: TargetAuth, tenant: str | None, timeout_seconds: float) -> None:
        self._name, self._origin, self._timeout_seconds = name, url.origin(), timeout_seconds
        self._auth = auth.with_login_of(url)
        if url.user and not url.password:  # The password may be configured apart from the URL.
            self._auth = self._auth.model_copy(update={"password": auth.password})
        self._tls: ssl.SSLContext | bool = auth.ssl_context() if url.scheme == "https" else True
        self._headers = {
            "Content-Type": "application/x-www-form-urlencoded",
            "Accept": "application/json",
            "Accept-Encoding": "gzip",
        } | ({"X-Scope-OrgID": tenant} if tenant else {})

    def request(self, method: str, path: str, form: str | None, max_bytes: int) -> tuple[int, bytes]:
        """Blocks until it has the response's status and body. `path` includes the query, and is already encoded."""
        headers = self._headers | authorization(self._auth)
        if not all(text.isascii() and text.isprintable() for text in headers.values()):
            raise InputError("the token for Prometheus has characters that no HTTP header can hold")
        url = URL(f"{self._origin}{path}", encoded=True)
        try:
            # The caller's thread may already run an event loop, as a notebook's does.
            return start_daemon_thread(lambda: asyncio.run(self._send(method, url, form, headers, max_bytes))).result()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise self._explain(error) from None

    async def _send(
        self, method: str, url: URL, form: str | None, headers: dict[str, str], max_bytes: int
    ) -> tuple[int, bytes]:
        seconds = self._timeout_seconds
        timeout = aiohttp.ClientTimeout(total=seconds, connect=_CONNECT_SHARE * seconds, ceil_threshold=math.inf)
        async with (
            create_session(timeout) as session,
            session.request(method, url, data=form, headers=headers, ssl=self._tls, allow_redirects=False) as response,
        ):
            if (body := await read_body(response, max_bytes)) is None:
                raise QueryTooLargeError(f"{self._name} sent an answer of over {max_bytes >> 20} MiB")
            return response.status, body

    def _explain(self, error: Exception) -> InputError:
        name = self._name
        match error:
            case aiohttp.ClientConnectorCertificateError(certificate_error=ssl.SSLCertVerificationError() as refusal):
                hint = "see ca_file in [prometheus.auth]"
                return InputError(f"the certificate of {name} was refused: {refusal.verify_message}; {hint}")
            case aiohttp.ClientSSLError():
                return InputError(f"the TLS handshake with {name} failed; check the scheme and certificates")
            case aiohttp.ClientConnectorDNSError():
                return UnavailableError(f"cannot reach {name}: {describe_os_error(error.os_error)}")
            case aiohttp.ClientConnectorError():
                reason = os.strerror(error.errno).lower() if error.errno else "the connection failed"
                return UnavailableError(f"cannot reach {name}: {reason}")
            case aiohttp.ConnectionTimeoutError():
                return UnavailableError(f"cannot reach {name}: timed out")
            case TimeoutError():
                return QueryTooLargeError(f"{name} gave no complete answer within {self._timeout_seconds:g} s")
            case ValueError():
                return InputError(f"cannot reach {name}: that is not a valid host name")
        hint = "check the scheme and the client certificate"
        return UnavailableError(f"the exchange with {name} broke off ({type(error).__name__}); {hint}")
