"""Supplies the token for each OAUTHBEARER login, from a file or from an endpoint that renews it before it expires."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Protocol

from streams.credentials import read_secret
from streams.errors import InputError
from streams.kafka.grants import TOKEN, Grant
from streams.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)

# Renewing at half a token's lifetime leaves the other half to outlast an outage of the endpoint.
_RENEW_AT_SHARE = 0.5
_RETRY_SECONDS = 2
# A broker that refuses every token must not make each login ask for a new one.
_DOUBT_AFTER_SECONDS = 30
# A login waits in the thread that also sends a client's heartbeats.
_WAIT_WITH_TOKEN_SECONDS, _WAIT_WITHOUT_TOKEN_SECONDS = 1, 15


class Tokens(Protocol):
    def current(self) -> str:
        """Returns a valid token, and may block. Raises InputError if there is none."""

    def note_refusal(self) -> None: ...


class FileTokens:
    def __init__(self, file: Path) -> None:
        self._file = file

    def current(self) -> str:
        token = read_secret(None, self._file) or ""
        if not TOKEN.fullmatch(token):
            raise InputError(f"the token_file {self._file} should hold one token and nothing else")
        return token

    def note_refusal(self) -> None:
        """The next login reads the file again in any case."""


class _Timestamp:
    """A time by two clocks: the monotonic clock stops in a suspended machine, and the wall clock can be set back."""

    def __init__(self) -> None:
        self._monotonic_seconds, self._wall_seconds = time.monotonic(), time.time()

    @property
    def age_seconds(self) -> float:
        return max(time.monotonic() - self._monotonic_seconds, time.time() - self._wall_seconds)


class RenewedTokens:
    def __init__(self, request: Callable[[], Grant]) -> None:
        self._request, self._lock = request, threading.Lock()
        self._held = Grant("", 0), _Timestamp()
        self._renew_after_seconds = 0.0
        self._renewal: threading.Thread | None = None
        self._problem: str | None = None

    def current(self) -> str:
        with self._lock:
            is_renewing = self._renewal is not None and self._renewal.is_alive()
            if is_due := not is_renewing and self._held[1].age_seconds >= self._renew_after_seconds:
                self._renewal = threading.Thread(target=self._renew, name="token", daemon=True)
                self._renewal.start()
            renewal = self._renewal
        if renewal and not self._unexpired():
            renewal.join(_WAIT_WITHOUT_TOKEN_SECONDS)
        elif renewal and is_due:
            renewal.join(_WAIT_WITH_TOKEN_SECONDS)
        if token := self._unexpired():
            return token
        raise InputError(self._problem or "token_url gave no token in time")

    def note_refusal(self) -> None:
        """Brings the renewal forward, because the token may have been revoked or its signing key replaced."""
        if self._problem is None:
            self._renew_after_seconds = min(self._renew_after_seconds, _DOUBT_AFTER_SECONDS)

    def _unexpired(self) -> str | None:
        grant, asked_at = self._held
        return grant.token if asked_at.age_seconds < grant.lifetime_seconds else None

    def _renew(self) -> None:
        asked_at = _Timestamp()
        try:
            grant = self._request()
        except InputError as error:
            if self._problem is None and self._unexpired():
                log.warning(
                    "cannot renew the token for Kafka, and will use the current token until it expires: %s", error
                )
            self._problem, self._renew_after_seconds = str(error), self._held[1].age_seconds + _RETRY_SECONDS
        else:
            self._held, self._problem = (grant, asked_at), None
            self._renew_after_seconds = grant.lifetime_seconds * _RENEW_AT_SHARE


# Clients are made every few seconds, and all those of a process share one token.
_renewed: dict[tuple[object, ...], RenewedTokens] = {}


def tokens_for(settings: KafkaSettings) -> Tokens:
    if settings.token_file:
        return FileTokens(settings.token_file)
    # This is imported late, because aiohttp would slow the start of every command that reads a topic.
    from streams.kafka.token_endpoint import request_grant

    client = settings.username, settings.password, settings.password_file
    key = settings.token_url, settings.token_scope, settings.ca_file, *client
    return _renewed.setdefault(key, RenewedTokens(partial(request_grant, settings)))
