"""The aiohttp session for every HTTP request that is neither a scrape nor a call to the Kubernetes API."""

import aiohttp

TIMEOUT_SECONDS = 10
REQUEST_ERRORS = (aiohttp.ClientError, OSError, ValueError)


def create_session(timeout: aiohttp.ClientTimeout | None = None) -> aiohttp.ClientSession:
    """Returns a session that keeps no connections or cookies, and ignores HTTPS_PROXY and similar variables."""
    return aiohttp.ClientSession(
        # Requests are rare, and a kept connection that has died would make the next request fail.
        connector=aiohttp.TCPConnector(force_close=True),
        timeout=timeout or aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "inferwatch"},
    )


def basic_auth(username: str, password: str) -> str:
    """Returns the value of an Authorization header."""
    # aiohttp refuses a colon in the username. The server splits the pair at its first colon in any case.
    return aiohttp.encode_basic_auth(*f"{username}:{password}".split(":", 1))


async def read_body(response: aiohttp.ClientResponse, max_bytes: int) -> bytes | None:
    """Returns the decompressed body, or None as soon as it exceeds `max_bytes`."""
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > max_bytes:
            return None
    return bytes(body)


def describe_error(error: Exception) -> str:
    """Says why a request failed. It never quotes the error's text, which can contain the URL or a header."""
    match error:
        case TimeoutError():
            return f"no answer within {TIMEOUT_SECONDS} s"
        case aiohttp.ClientConnectorCertificateError():
            return "its certificate was refused; check ca_file"
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed; check the scheme and the client certificate"
        case aiohttp.ClientConnectorDNSError():
            return "its host name does not resolve"
        case aiohttp.ClientConnectorError():
            return "cannot connect"
    return f"the exchange broke off or was not HTTP ({type(error).__name__})"
