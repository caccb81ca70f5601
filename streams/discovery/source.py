"""The base class of all discovery sources."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import orjson
from yarl import URL

from detectors.samples import MAX_TEXT_LENGTH, PodState, Problem
from streams.redaction import redacted
from streams.scraping.targets import Listing, Target, TargetAuth

MAX_TARGETS = 20_000


@dataclass(frozen=True)
class SourceSettings:
    """The settings that apply to the targets of every source."""

    auth: TargetAuth
    labels: Mapping[str, str]
    scraper_id: str
    # This scraper's shard of the fleet, as plain data.
    share: object = None


class TargetSource(ABC):
    def __init__(self, name: str, common: SourceSettings, *identity: object) -> None:
        """`identity` must be equal on two scrapers only if both are given the same targets."""
        self.name, self._common = redacted(name)[:400], common
        described = orjson.dumps([identity, sorted(common.labels.items()), common.share])
        self.origin = hashlib.sha256(described).hexdigest()[:16]
        # Why the targets may be out of date. They are kept even so.
        self.failure: str | None = None

    @property
    @abstractmethod
    def targets(self) -> Collection[Target]: ...

    @abstractmethod
    async def start(self) -> None:
        """Finds the first targets. Raises InputError for a problem that retrying cannot fix."""

    @abstractmethod
    async def follow(self) -> None:
        """Keeps the targets current until it is cancelled."""

    async def close(self) -> None:
        return

    def _target(
        self,
        name: str,
        where: URL | Problem,
        labels: Mapping[str, str],
        state: PodState | None = None,
        terminating: bool = False,
        server_name: str | None = None,
        more_ports: tuple[int, ...] = (),
    ) -> Target:
        return Target(
            name[:MAX_TEXT_LENGTH],
            URL() if isinstance(where, Problem) else where,
            {**labels, **self._common.labels},
            self._common.auth,
            listing=Listing(state, terminating, self.origin),
            problem=where if isinstance(where, Problem) else None,
            server_name=server_name,
            more_ports=more_ports,
        )
