"""OAuth's client-credentials grant (RFC 6749, section 4.4). No message quotes the request or the answer."""

import asyncio
import ssl
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import aiohttp
import orjson
from yarl import URL

from streams.errors import InputError
from streams.http_client import REQUEST_ERRORS, TIMEOUT_SECONDS, basic_auth, create_session, read_body
from streams.kafka.grants import Grant, grant_in
from streams.kafka.settings import KafkaSettings

_MAX_ANSWER_BYTES = 2**20
_CHECK_CLIENT = "check username and password, which are the client's id and secret"
_CHECK_GRANT = "allow this client the client-credentials grant"
_HINTS = {
    "invalid_client": _CHECK_CLIENT,
    "invalid_scope": "check token_scope",
    "invalid_request": "check token_scope, username and password",
    "invalid_grant": _CHECK_GRANT,
    "unauthorized_client": _CHECK_GRANT,
    "unsupported_grant_type": _CHECK_GRANT,
}


def request_grant(settings: KafkaSettings) -> Grant:
    """Requests a token and blocks until it arrives. Call this only in a thread that has no event loop."""
    assert settings.token_url is not None
    url = URL(settings.token_url.get_secret_value())
    name = f"the token endpoint at {url.host_subcomponent}:{url.port}"
    try:
        status, answer = asyncio.run(_post(url, settings))
    except aiohttp.ClientConnectorCertificateError:
        raise InputError(f"the certificate of {name} was refused; add its CA to ca_file") from None
    except TimeoutError:
        raise InputError(f"{name} gave no answer within {TIMEOUT_SECONDS} s") from None
    except REQUEST_ERRORS as error:
        raise InputError(f"{name} cannot be reached ({type(error).__name__}); check token_url") from None
    if status == 200 and (grant := grant_in(answer)):
        return grant
    raise InputError(f"{name} answered HTTP {status}{_explanation(status, str(answer.get('error')))}")


def _explanation(status: int, code: str) -> str:
    if code in _HINTS:
        return f", {code}; {_HINTS[code]}"
    if status == 200:
        return " without a usable access_token; check token_url"
    if 300 <= status < 400:
        return ", a redirect, which is not followed; check token_url"
    if status in (401, 403):
        return f"; {_CHECK_CLIENT}"
    return "" if status >= 500 or status == 429 else "; check token_url"


async def _post(url: URL, settings: KafkaSettings) -> tuple[int, dict[str, Any]]:
    form = {"grant_type": "client_credentials"} | ({"scope": settings.token_scope} if settings.token_scope else {})
    async with (
        create_session() as session,
        session.post(url, data=form, headers=_headers(settings), ssl=_tls(settings), allow_redirects=False) as response,
    ):
        body = await read_body(response, _MAX_ANSWER_BYTES) or b""
    with suppress(orjson.JSONDecodeError):
        if isinstance(answer := orjson.loads(body), dict):
            return response.status, answer
    return response.status, {}


def _headers(settings: KafkaSettings) -> dict[str, str]:
    headers = {"Accept": "application/json"}
    if settings.username:
        # Unlike plain HTTP, OAuth escapes both parts.
        password = settings.sasl_password() or ""
        headers["Authorization"] = basic_auth(quote(settings.username, safe=""), quote(password, safe=""))
    return headers


def _tls(settings: KafkaSettings) -> ssl.SSLContext:
    """Trusts the system's CAs and `ca_file`, since brokers with a private CA often use a public identity provider."""
    context = ssl.create_default_context()
    if settings.ca_file:
        context.load_verify_locations(settings.ca_file)
    return context
