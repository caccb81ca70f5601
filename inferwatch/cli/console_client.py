"""Asks a running console through its API."""

import asyncio
import sys
from contextlib import suppress
from typing import TypeVar

import msgspec
from yarl import URL

from inferwatch.config.links import ConsoleSettings
from inferwatch.terminal.text import printable
from streams.credentials import read_secret
from streams.errors import InputError
from streams.http_client import REQUEST_ERRORS, create_session, describe_error
from streams.notify.silence_store import WARNING_HEADER
from streams.urls import http_url

T = TypeVar("T")


class ConsoleClient:
    def __init__(self, settings: ConsoleSettings, url: str) -> None:
        try:
            self.url = http_url(url if "://" in url else f"http://{url if ':' in url else f'127.0.0.1:{url}'}")
        except ValueError as error:
            raise InputError(f"--console: {error}") from None
        token = read_secret(settings.token, settings.token_file) or read_secret(
            settings.read_token, settings.read_token_file
        )
        self._headers = {"Authorization": f"Bearer {token}"} if token and not self.url.password else {}

    def ask(self, method: str, route: str, kind: type[T], body: bytes | None = None) -> T:
        """Makes a request, and decodes the answer as `kind`. `route` is the URL-encoded part after /api/v1."""
        url = URL(f"{str(self.url.with_query(None)).rstrip('/')}/api/v1{route}", encoded=True)
        place = f"the console at {self.url.origin()}"

        async def exchange() -> tuple[int, bytes]:
            async with (
                create_session() as session,
                session.request(method, url, data=body, headers=self._headers, allow_redirects=False) as response,
            ):
                if warning := response.headers.get(WARNING_HEADER):
                    print(f"warning: {printable(warning)}", file=sys.stderr)
                return response.status, await response.read()

        try:
            status, answer = asyncio.run(exchange())
        except REQUEST_ERRORS as error:
            raise InputError(f"{place}: {describe_error(error)}") from None
        if status == 401:
            raise InputError(
                f"{place} needs its token: set INFERWATCH_CONSOLE_TOKEN (or INFERWATCH_CONSOLE_READ_TOKEN, to read), "
                "or give its --config"
            )
        with suppress(msgspec.MsgspecError, KeyError):
            if status < 300:
                return msgspec.json.decode(answer, type=kind)
            raise InputError(f"{place} says: {msgspec.json.decode(answer, type=dict[str, str])['error']}")
        raise InputError(f"{self.url.origin()} answers HTTP {status}, and not as a console does; check the URL")
