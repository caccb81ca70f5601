"""Controls access: a request must use one of the console's names, come from its own pages, and have any token."""

import hmac
import ipaddress
import logging
import math
import time
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, unquote

from aiohttp import BasicAuth, web
from yarl import URL

from inferwatch.config.links import ConsoleSettings
from streams.credentials import read_secret
from streams.errors import InputError
from streams.listening import is_same_address

log = logging.getLogger(__name__)

COOKIE = "inferwatch_session"
_MIN_TOKEN_LENGTH = 16
_MAX_NAME_LENGTH = 64
# A program that retries with an old token, or someone who guesses, must not fill the log.
_LOG_EVERY_SECONDS = 60


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Caller(NamedTuple):
    """A person or a program that has been let in."""

    # The name may be empty.
    name: str
    may_change: bool
    has_session: bool = False


class Access:
    def __init__(self, settings: ConsoleSettings, bound_host: str) -> None:
        self._settings, self._url = settings, URL(settings.url) if settings.url else None
        names = [bound_host, *settings.hosts, *([self._url.raw_host or ""] if self._url else [])]
        self._hosts = {name.lower() for name in names} - {"0.0.0.0", "::"}  # Any page may reach these.
        self.needs_token = bool(self._tokens())
        self._unlogged, self._logged_at = 0, -math.inf
        if not (self.needs_token or is_loopback(bound_host)):
            raise InputError(
                f"a console on {bound_host} can be reached from other machines, so it needs a token: "
                "set INFERWATCH_CONSOLE_TOKEN, or token_file under [console], to the output of `openssl rand -hex 24`"
            )
        if self.needs_token and not any(self._tokens().values()):
            log.warning("the console has only a read token, so nobody can silence or acknowledge through it")

    @property
    def is_behind_tls(self) -> bool:
        return self._url is not None and self._url.scheme == "https"

    def why_foreign(self, request: web.Request) -> str | None:
        """Returns why a request must be refused as cross-site, or None. Checking Host guards against DNS rebinding."""
        asked = _parsed(f"//{request.headers.get('Host', '')}")
        host = (asked.raw_host or "").rstrip(".") if asked else ""
        own_address = (request.get_extra_info("sockname") or ("",))[0]
        if not (host and (is_loopback(host) or is_same_address(host, own_address) or host in self._hosts)):
            return "This is not a name of the console. To allow this host name, add it to `hosts` under [console]."
        if (origin := request.headers.get("Origin")) is not None:
            page = _parsed(origin)
            is_same = page and asked and (page.raw_host, page.explicit_port) == (asked.raw_host, asked.explicit_port)
            if not (is_same or (page and page.absolute and self._url and page.origin() == self._url.origin())):
                return "This request comes from a page of another site."
        is_from_elsewhere = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        if is_from_elsewhere and request.headers.get("Sec-Fetch-Dest") != "document":
            return "Another site may link to the console, and may not load from it."
        return None

    def caller_of(self, request: web.Request) -> Caller | None:
        """Returns the caller, or None if a needed token is missing.

        A proxy's header names a caller but grants nothing.
        """
        caller = self._holder_of_token(request) if self.needs_token else Caller("", may_change=True)
        return caller and caller._replace(name=self.name_from_proxy(request) or caller.name)

    def name_from_proxy(self, request: web.Request) -> str:
        """Returns the user's name from the proxy's header, or "".

        The last header counts, as a proxy appends its own.
        """
        header = self._settings.user_header
        names = request.headers.getall(header, []) if header else []
        return names[-1].encode(errors="replace").decode().strip()[:_MAX_NAME_LENGTH] if names else ""

    def session_for(self, name: str, given: str) -> str | None:
        """Returns a session cookie, or None for a wrong token.

        The cookie has the token's rights without containing it, and stops working when the token is changed.
        """
        quoted = quote(name.strip()[:_MAX_NAME_LENGTH], safe="", errors="replace")
        token = next((each for each in self._tokens() if _are_equal(given.strip(), each)), None)
        return token and f"{quoted}.{_signature(quoted, token)}"

    def note_wrong_token(self, request: web.Request) -> None:
        """Logs a refused token, but nothing that the sender wrote, since a token may have been typed into any field."""
        if time.monotonic() - self._logged_at < _LOG_EVERY_SECONDS:
            self._unlogged += 1
            return
        more = f", and {self._unlogged} more since the last such line" if self._unlogged else ""
        log.warning("refused a wrong token from %s%s", request.remote, more)
        self._unlogged, self._logged_at = 0, time.monotonic()

    def _holder_of_token(self, request: web.Request) -> Caller | None:
        tokens, (login, given) = self._tokens(), _credentials_in(request.headers.get("Authorization", ""))
        for token, may_change in tokens.items():
            if _are_equal(given.strip(), token):
                return Caller(login[:_MAX_NAME_LENGTH], may_change)
        name, _, signature = request.cookies.get(COOKIE, "").rpartition(".")
        for token, may_change in tokens.items():
            if _are_equal(signature, _signature(name, token)):
                return Caller(unquote(name), may_change, has_session=True)
        return None

    def _tokens(self) -> dict[str, bool]:
        """Maps each token to whether it may change anything."""
        settings = self._settings
        main = _checked("token", read_secret(settings.token, settings.token_file))
        read = _checked("read token", read_secret(settings.read_token, settings.read_token_file))
        if main is not None and main == read:
            raise InputError("the console's read token is the same as its token; give each a value of its own")
        return {token: token == main for token in (main, read) if token is not None}


def _checked(what: str, token: str | None) -> str | None:
    if token is not None and not (len(token) >= _MIN_TOKEN_LENGTH and token.isascii() and token.isprintable()):
        raise InputError(f"the console's {what} needs {_MIN_TOKEN_LENGTH} or more ASCII characters")
    return token


def _credentials_in(authorization: str) -> tuple[str, str]:
    """Returns the name and the token in an Authorization header. Either may be empty."""
    scheme, _, given = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return "", given
    with suppress(ValueError):
        basic = BasicAuth.decode(authorization, "utf-8")
        return basic.login, basic.password
    return "", ""


def _signature(name: str, token: str) -> str:
    return hmac.new(token.encode(), name.encode(errors="replace"), "sha256").hexdigest()


def _are_equal(given: str, right: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), right.encode())


def _parsed(text: str) -> URL | None:
    try:
        url = URL(text)
        return url if url.explicit_port != 0 and url.user is None else None
    except ValueError:
        return None
