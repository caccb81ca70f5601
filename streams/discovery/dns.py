"""Discovers a target for each address of a DNS name, such as that of a headless Service."""

import asyncio
import socket
from collections.abc import Callable

from streams.discovery.source import SourceSettings, TargetSource
from streams.errors import describe_os_error
from streams.scraping.group_inference import WORKLOAD_LABEL
from streams.scraping.targets import Target, parse_url
from streams.threads import in_daemon_thread

_LOOKUP_EVERY_SECONDS = 5
# Some servers answer with a few of the addresses at a time, and caches disagree for a while.
_MISSES_TO_DEPART = 6


def resolve(host: str) -> set[str]:
    return {str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)}


class DnsSource(TargetSource):
    def __init__(self, text: str, common: SourceSettings, resolver: Callable[[str], set[str]] = resolve) -> None:
        self._url, self._resolver = parse_url(text), resolver
        self._host = self._url.raw_host or ""
        super().__init__(f"{self._host}:{self._url.port}", common, "dns", str(self._url.with_query(None)))
        self._misses: dict[str, int] = {}
        self._targets: list[Target] = []

    @property
    def targets(self) -> list[Target]:
        return self._targets

    async def start(self) -> None:
        await self.look()

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_LOOKUP_EVERY_SECONDS)
            await self.look()

    async def look(self) -> None:
        try:
            addresses = await in_daemon_thread(lambda: self._resolver(self._host))
        except (OSError, UnicodeError) as error:
            reason = describe_os_error(error) if isinstance(error, OSError) else "it is not a valid host name"
            self.failure = f"the name does not resolve ({reason})"
            return
        # A dual-stack pod has an address of each kind, and would be counted twice.
        addresses = {address for address in addresses if ":" not in address} or addresses
        missed = {address: count + 1 for address, count in self._misses.items() if count + 1 < _MISSES_TO_DEPART}
        self._misses, self.failure = missed | dict.fromkeys(addresses, 0), None
        self._targets = [self._at(address, misses > 0) for address, misses in sorted(self._misses.items())]

    def _at(self, address: str, is_leaving: bool) -> Target:
        url = self._url.with_host(address)
        name, labels = f"{url.host_subcomponent}:{url.port}", {WORKLOAD_LABEL: self._host}
        return self._target(name, url, labels, terminating=is_leaving, server_name=self._host)
