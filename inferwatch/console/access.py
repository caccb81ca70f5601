"""Who may use the console: only by its own names, from its own pages, and with the token if there is one."""

import hmac
import ipaddress
import logging
import math
import time
from contextlib import suppress
from urllib.parse import quote, unquote

from aiohttp import BasicAuth, web
from yarl import URL

from inferwatch.config.links import ConsoleSettings
from streams.credentials import read_secret
from streams.errors import InputError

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


class Access:
    def __init__(self, settings: ConsoleSettings, bound_host: str) -> None:
        self._settings, self._url = settings, URL(settings.url) if settings.url else None
        names = [bound_host, *settings.hosts, *([self._url.raw_host or ""] if self._url else [])]
        self._hosts = {name.lower() for name in names} - {"0.0.0.0", "::"}  # Any page may reach these.
        self.needs_token = self._token() is not None
        self._unlogged, self._logged_at = 0, -math.inf
        if not (self.needs_token or is_loopback(bound_host)):
            raise InputError(
                f"a console on {bound_host} can be reached from other machines, so it needs a token: "
                "set INFERWATCH_CONSOLE_TOKEN, or token_file under [console], to the output of `openssl rand -hex 24`"
            )

    @property
    def is_behind_tls(self) -> bool:
        return self._url is not None and self._url.scheme == "https"

    def why_foreign(self, request: web.Request) -> str | None:
        """A name that another site's owner points here would let that site's pages in."""
        asked = _parsed(f"//{request.headers.get('Host', '')}")
        host = (asked.raw_host or "").rstrip(".") if asked else ""
        own_address = (request.get_extra_info("sockname") or ("",))[0]
        if not (host and (is_loopback(host) or host == own_address or host in self._hosts)):
            return "This is not a name of the console. If it should be, add it to `hosts` under [console]."
        if (origin := request.headers.get("Origin")) is not None:
            page = _parsed(origin)
            is_same = page and asked and (page.raw_host, page.explicit_port) == (asked.raw_host, asked.explicit_port)
            if not (is_same or (page and page.absolute and self._url and page.origin() == self._url.origin())):
                return "This request comes from a page of another site."
        is_from_elsewhere = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        if is_from_elsewhere and request.headers.get("Sec-Fetch-Dest") != "document":
            return "Another site may link to the console, and may not load from it."
        return None

    def person_of(self, request: web.Request) -> str | None:
        """The name that the person gave, which may be empty. None without the token."""
        if not self.needs_token:
            return ""
        header = request.headers.get("Authorization", "")
        scheme, _, given = header.partition(" ")
        if scheme.lower() == "bearer" and self._is_token(given):
            return ""
        with suppress(ValueError):
            if self._is_token((basic := BasicAuth.decode(header, "utf-8")).password):
                return str(basic.login)[:_MAX_NAME_LENGTH]
        name, _, signature = request.cookies.get(COOKIE, "").rpartition(".")
        return unquote(name) if _are_equal(signature, self._signature(name)) else None

    def session_for(self, name: str, token: str) -> str | None:
        """A cookie that does not hold the token, and ends when that is changed."""
        quoted = quote(name.strip()[:_MAX_NAME_LENGTH], safe="", errors="replace")
        return f"{quoted}.{self._signature(quoted)}" if self._is_token(token) else None

    def note_wrong_token(self, request: web.Request) -> None:
        """Logs nothing that the sender wrote, since a token may have been typed into any field."""
        if time.monotonic() - self._logged_at < _LOG_EVERY_SECONDS:
            self._unlogged += 1
            return
        more = f", and {self._unlogged} more since the last such line" if self._unlogged else ""
        log.warning("refused a wrong token from %s%s", request.remote, more)
        self._unlogged, self._logged_at = 0, time.monotonic()

    def _is_token(self, given: str) -> bool:
        return (token := self._token()) is not None and _are_equal(given.strip(), token)

    def _signature(self, name: str) -> str:
        return hmac.new((self._token() or "").encode(), name.encode(errors="replace"), "sha256").hexdigest()

    def _token(self) -> str | None:
        token = read_secret(self._settings.token, self._settings.token_file)
        if token is not None and not (len(token) >= _MIN_TOKEN_LENGTH and token.isascii() and token.isprintable()):
            raise InputError(f"the console's token needs {_MIN_TOKEN_LENGTH} or more ASCII characters")
        return token


def _are_equal(given: str, right: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), right.encode())


def _parsed(text: str) -> URL | None:
    try:
        url = URL(text)
        return url if url.explicit_port != 0 and url.user is None else None
    except ValueError:
        return None
