"""HTTP transfers by libcurl, on connections that are kept between scrapes, within limits on memory."""

import os
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

import pycurl

from streams.credentials import Certificates

_ORDINARY_BODY_BYTES = 2**20
_OPTIONS: dict[int, Any] = {
    pycurl.USERAGENT: "inferwatch",
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.ACCEPT_ENCODING: "gzip",
    pycurl.TRANSFER_ENCODING: True,
    pycurl.FAILONERROR: True,  # The body of an error is not waited for.
    pycurl.PROXY: "",  # HTTP_PROXY and similar variables must not send a pod's token elsewhere.
    pycurl.NOSIGNAL: True,
    pycurl.BUFFERSIZE: 2**18,
    pycurl.DNS_CACHE_TIMEOUT: 5,
    pycurl.MAXAGE_CONN: 20,  # This closes the connections to removed targets.
}
# By default libcurl keeps four connections for each running transfer, and most targets wait between their scrapes.
_MAX_KEPT_CONNECTIONS = 2**16


class Response(NamedTuple):
    status: int
    body: bytearray
    redirect_url: str | None = None


class TooLargeError(Exception):
    """The body exceeds its own size limit or the shared memory budget."""


class TransferError(Exception):
    """libcurl could not complete a transfer."""

    def __init__(self, code: int, message: str, status: int, os_errno: int) -> None:
        self.code, self.message, self.status, self.os_errno = code, message, status, os_errno


@dataclass(slots=True)
class MemoryBudget:
    """The memory shared by all bodies in flight. Many targets could each send a body just under the size limit."""

    free_bytes: int


class ConnectionPool:
    """The connections that use one set of certificates, or none. Close the pool after use."""

    def __init__(self, certificates: Certificates | None, budget: MemoryBudget) -> None:
        self.certificates, self._budget = certificates, budget
        self._multi = pycurl.AsyncCurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, _MAX_KEPT_CONNECTIONS)
        self._idle_handles: list[pycurl.Curl] = []
        self._options = _OPTIONS | (_tls_options(certificates) if certificates else {})

    async def close(self) -> None:
        await self._multi.aclose()

    async def get(self, url: str, headers: Sequence[bytes], max_bytes: int, connect_to: str | None) -> Response:
        """Requests the URL once. `connect_to` is the host to connect to, if it is not the URL's own."""
        try:
            return await self._transfer(url, headers, max_bytes, connect_to)
        except TransferError as error:
            if error.code != pycurl.E_SSL_CACERT_BADFILE or not (self.certificates and self.certificates.ca_pem):
                raise
            # The CA file is being renewed. Its last valid contents are only a fallback, because libcurl copies them
            # for each handle and parses them for each connection.
            self._options |= {pycurl.CAINFO: None, pycurl.CAINFO_BLOB: self.certificates.ca_pem}
        self._idle_handles.clear()
        return await self._transfer(url, headers, max_bytes, connect_to)

    async def _transfer(self, url: str, headers: Sequence[bytes], max_bytes: int, connect_to: str | None) -> Response:
        body, budget, is_too_large = bytearray(), self._budget, False

        def keep(data: bytes) -> int:
            nonlocal is_too_large
            size = len(body) + len(data)
            # A body of ordinary size is accepted even when the budget is used up.
            is_too_large = size > max_bytes or (size > _ORDINARY_BODY_BYTES and len(data) > budget.free_bytes)
            if is_too_large:
                return 0  # This makes libcurl stop the transfer.
            body.extend(data)
            budget.free_bytes -= len(data)
            return len(data)

        curl = self._idle_handles.pop() if self._idle_handles else self._new_handle()
        curl.setopt(pycurl.URL, url)
        curl.setopt(pycurl.HTTPHEADER, headers)
        curl.setopt(pycurl.CONNECT_TO, [f"::{connect_to}:"] if connect_to else [])
        curl.setopt(pycurl.WRITEFUNCTION, keep)
        try:
            await self._multi.add_handle(curl)
        except pycurl.error as error:
            if is_too_large:
                raise TooLargeError from None
            status, os_errno = curl.getinfo(pycurl.RESPONSE_CODE), curl.getinfo(pycurl.OS_ERRNO)
            code, message = cast(tuple[int, str], error.args)
            raise TransferError(code, message, status, os_errno) from None
        finally:
            budget.free_bytes += len(body)
        curl.unsetopt(pycurl.WRITEFUNCTION)
        self._idle_handles.append(curl)
        return Response(curl.getinfo(pycurl.RESPONSE_CODE), body, curl.getinfo(pycurl.REDIRECT_URL))

    def _new_handle(self) -> pycurl.Curl:
        curl = pycurl.Curl()
        for option, value in self._options.items():
            curl.setopt(option, value)
        return curl


def _tls_options(certificates: Certificates) -> dict[int, Any]:
    """Makes libcurl trust the authorities that Python trusts, and not those of the machine that built it."""
    paths: dict[int, Path | str | None] = {pycurl.CAINFO: certificates.ca_file, pycurl.CAPATH: None}
    if not certificates.ca_file:
        system = ssl.get_default_verify_paths()
        # The variable can list several folders, and Python's `capath` is then None.
        folders = os.environ.get(system.openssl_capath_env, system.capath)
        paths = {pycurl.CAINFO: system.cafile, pycurl.CAPATH: folders}
    # pycurl accepts only ASCII in a str.
    options: dict[int, Any] = {option: os.fsencode(path) if path else None for option, path in paths.items()}
    if certificates.cert_pem:
        options |= {pycurl.SSLCERT_BLOB: certificates.cert_pem, pycurl.SSLKEY_BLOB: certificates.key_pem}
    return options
