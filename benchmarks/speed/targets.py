"""Plays a real recording's bodies, on a port for each pod: python -m benchmarks.speed.targets PODS [HANG_EVERY]

Pods start at different places in the recording, so that no two give the same body at one time (up to 900 pods).
It prints the ports. With HANG_EVERY, each such pod hangs for half of every minute.
"""

import asyncio
import resource
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from tests.truth import entries_of

INTERVAL_SECONDS = 5
_IDLE_SECONDS = 5  # After which vLLM closes a connection.
_FIRST_ROUND = 40
# The rest of the recording outlasts every benchmark. The step shares no factor with this number.
_STARTS, _START_STEP = 300, 7


def recorded_bodies() -> list[list[str]]:
    """Of each recorded pod, in order."""
    bodies: dict[str, list[str]] = {}
    for entry in entries_of("recordings/long-healthy-a"):
        bodies.setdefault(entry["pod"], []).append(entry["body"])
    return [of_pod[_FIRST_ROUND:] for of_pod in bodies.values()]


def response_of(body: str) -> bytes:
    head = f"HTTP/1.1 200 OK\r\ncontent-type: text/plain; version=0.0.4\r\ncontent-length: {len(body.encode())}\r\n\r\n"
    return (head + body).encode()


class Playback(asyncio.Protocol):
    """As little of HTTP as a scraper needs, so that the targets leave the processor to what is measured."""

    def __init__(
        self, responses: list[bytes], started: float, hang_phase: int | None = None, idle_seconds: int = _IDLE_SECONDS
    ) -> None:
        self._responses, self._started, self._hang_phase = responses, started, hang_phase
        self._idle_seconds = idle_seconds
        self._closing: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        if not data.endswith(b"\r\n\r\n"):
            return
        number = int((time.time() - self._started) / INTERVAL_SECONDS)
        if self._hang_phase is not None and (hung_rounds := (number + self._hang_phase) % 12) <= 6:
            number = max(0, number - hung_rounds)
        self._transport.write(self._responses[number % len(self._responses)])
        if self._closing:
            self._closing.cancel()
        self._closing = asyncio.get_running_loop().call_later(self._idle_seconds, self._transport.close)


async def serve(targets: Sequence[Callable[[float], Playback]]) -> None:
    """Each target is given the time at which its responses begin."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    # Bodies change halfway between two aligned rounds, so that no round sees one twice.
    started, loop = (time.time() // INTERVAL_SECONDS - 0.5) * INTERVAL_SECONDS, asyncio.get_running_loop()
    servers = [await loop.create_server(partial(target, started), "127.0.0.1", 0) for target in targets]
    print(*(server.sockets[0].getsockname()[1] for server in servers), flush=True)
    await asyncio.Event().wait()


def _pods(pods: int, hang_every: int = 0) -> Iterator[Callable[[float], Playback]]:
    responses = [[response_of(body) for body in of_pod] for of_pod in recorded_bodies()]
    for number in range(pods):
        hang_phase = number // hang_every if hang_every and number % hang_every == 0 else None
        copy, recorded = divmod(number, len(responses))
        yield partial(Playback, responses[recorded][copy * _START_STEP % _STARTS :], hang_phase=hang_phase)


if __name__ == "__main__":
    asyncio.run(serve(list(_pods(*map(int, sys.argv[1:])))))
