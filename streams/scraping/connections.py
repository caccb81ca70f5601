"""A pool of connections to the targets, reused between scrapes."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import aiohappyeyeballs

from streams.scraping.response import NotHttpError, Response

T = TypeVar("T")

_KEEP_IDLE_SECONDS = 20
_SWEEP_EVERY_SECONDS = 5  # This is also how long DNS results are cached.
_NEXT_ADDRESS_AFTER_SECONDS = 0.25


class Server(NamedTuple):
    host: str
    port: int
    tls: ssl.SSLContext | None
    certificate_name: str | None


class CannotConnectError(OSError):
    pass


class _Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.idle_since = 0.0
        self._awaited: tuple[Response, asyncio.Future[None]] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    async def exchange(self, request: bytes, response: Response) -> None:
        settled: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._awaited, is_usable = (response, settled), False
        try:
            if self.transport.is_closing():
                raise NotHttpError
            self.transport.write(request)
            await settled
            is_usable = response.leaves_connection_usable
        finally:
            self._awaited = None
            del settled  # The future's error refers to this frame, and that cycle would keep a rejected body in memory.
            if not is_usable:
                self.transport.abort()

    def data_received(self, data: bytes) -> None:
        if not self._tell(Response.feed, data):
            self.transport.abort()  # Unsolicited data must not be mistaken for the next response.

    def connection_lost(self, error: Exception | None) -> None:
        self._tell(Response.feed_end, error)

    def _tell(self, feed: Callable[[Response, T], None], news: T) -> bool:
        """Passes data or the end of the connection to the awaited response. Returns False if none is awaited."""
        if self._awaited is None or self._awaited[1].done():
            return False
        response, settled = self._awaited
        try:
            feed(response, news)
        except Exception as error:
            settled.set_exception(error.with_traceback(None))
        else:
            if response.is_settled:
                settled.set_result(None)
        return True


class ConnectionPool:
    """The connection pool. Create it inside the event loop, and close it after use."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._idle: dict[Server, list[_Connection]] = {}
        self._lookups: dict[tuple[str, int], asyncio.Future[Any]] = {}
        self._sweeper = self._loop.call_later(_SWEEP_EVERY_SECONDS, self._sweep)

    async def close(self) -> None:
        self._sweeper.cancel()
        for lookup in self._lookups.values():
            lookup.cancel()
        for idle in self._idle.values():
            for connection in idle:
                connection.transport.abort()
        await asyncio.sleep(0)  # Transports close their sockets in the loop's next turn.

    async def exchange(self, server: Server, request: bytes, response: Response) -> None:
        connection = self._take_idle(server) or await self._connect(server)
        try:
            await connection.exchange(request, response)
        except (NotHttpError, OSError):
            if response.has_begun:
                raise
            # vLLM closes an idle connection after 5 s, so a scrape can race with that.
            connection = await self._connect(server)
            await connection.exchange(request, response)
        if not connection.transport.is_closing():
            connection.idle_since = self._loop.time()
            self._idle.setdefault(server, []).append(connection)

    def _take_idle(self, server: Server) -> _Connection | None:
        idle = self._idle.get(server)
        while idle:
            if not (connection := idle.pop()).transport.is_closing():
                return connection
        return None

    async def _connect(self, server: Server) -> _Connection:
        host, port, tls, name = server
        try:
            where = {"host": host, "port": port} if _is_address(host) else {"sock": await self._reach_name(host, port)}
            options: dict[str, Any] = {"ssl": tls, "server_hostname": name, **where}
            return (await self._loop.create_connection(_Connection, **options))[1]
        except (ssl.SSLError, socket.gaierror):
            raise
        except OSError as error:
            raise CannotConnectError(error.errno, "") from None

    async def _reach_name(self, host: str, port: int) -> socket.socket:
        """Connects to a host by name.

        Concurrent calls share a lookup, so that a hung DNS server cannot pile them up.
        """
        lookup = self._lookups.get((host, port))
        if lookup is None or _has_failed(lookup):
            asking = self._loop.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_ADDRCONFIG)
            lookup = self._lookups[host, port] = asyncio.ensure_future(asking)
            # Otherwise asyncio logs the error of a lookup that outlasts its scrape.
            lookup.add_done_callback(_has_failed)
        addresses = await asyncio.shield(lookup)
        return await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=_NEXT_ADDRESS_AFTER_SECONDS)

    def _sweep(self) -> None:
        """Closes long-idle connections, such as those to removed targets, and expires DNS results."""
        oldest = self._loop.time() - _KEEP_IDLE_SECONDS
        for server, idle in list(self._idle.items()):
            while idle and idle[0].idle_since < oldest:
                idle.pop(0).transport.close()
            if not idle:
                del self._idle[server]
        self._lookups = {place: lookup for place, lookup in self._lookups.items() if not lookup.done()}
        self._sweeper = self._loop.call_later(_SWEEP_EVERY_SECONDS, self._sweep)


def _has_failed(lookup: asyncio.Future[Any]) -> bool:
    return lookup.done() and (lookup.cancelled() or lookup.exception() is not None)


def _is_address(host: str) -> bool:
    """Whether the host is an IP address. A DNS name never has a colon or a last label of digits."""
    return ":" in host or host.rpartition(".")[2].isdecimal()
