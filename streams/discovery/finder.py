"""Runs every discovery source, takes this scraper's shard of the targets, and reports sources that fail."""

import asyncio
import hashlib
import logging
import socket
from collections.abc import Iterator, Mapping

import orjson
from yarl import URL

from detectors.samples import MAX_TEXT_LENGTH, Problem
from streams.discovery.dns import DnsSource
from streams.discovery.files import FileSource
from streams.discovery.settings import DiscoverySettings
from streams.discovery.source import SourceSettings, TargetSource
from streams.scraping.grouping import DISCOVERY_LABEL, GroupLabels
from streams.scraping.targets import ScrapeSettings, Target, TargetAuth

log = logging.getLogger(__name__)

_NO_TARGETS = Problem("no_targets", "nothing matches, so nothing is watched")


class Discovery:
    def __init__(self, settings: DiscoverySettings, scrape: ScrapeSettings, groups: GroupLabels) -> None:
        self._settings, shard = settings, settings.shard
        # The role is not part of the shard key, because a model's prefill and decode pods share a router.
        self._shard_by = [[name] for name in shard.by] if shard and shard.by else [groups.namespace, groups.model]
        share = shard and (shard.index, shard.count, self._shard_by)
        self._common = SourceSettings(scrape.auth, settings.labels, scrape.id or socket.gethostname(), share)
        self._sources: list[TargetSource] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._said: dict[TargetSource, str] = {}

    async def start(self) -> None:
        settings, common = self._settings, self._common
        if settings.kubernetes:
            from streams.discovery.kubernetes import kubernetes_sources

            self._sources += await kubernetes_sources(settings.kubernetes, common)
        self._sources += [FileSource(pattern, common) for pattern in dict.fromkeys(settings.files)]
        self._sources += [DnsSource(name, common) for name in dict.fromkeys(settings.dns)]
        try:
            for source in self._sources:
                await source.start()
        except BaseException:
            await self.stop()
            raise
        self._tasks = [asyncio.create_task(source.follow()) for source in self._sources]

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for source in self._sources:
            await source.close()

    def current_origins(self) -> set[str]:
        return {source.origin for source in self._sources if source.failure is None}

    def targets(self) -> Iterator[Target]:
        for task in self._tasks:
            if task.done() and not task.cancelled():
                # This raises a crashed source's error, which would otherwise look like a fleet that never changes.
                task.result()
        found = {source: source.targets for source in self._sources}
        is_blind = not any(found.values())
        taken: set[URL] = set()
        for source, targets in found.items():
            own = [target for target in targets if target.url not in taken and self._is_ours(target.labels)]
            taken.update(target.url for target in targets if not target.problem)
            yield from own
            if source.failure:
                kept = f"; keeping its last {len(own)} target(s)" if own else ""
                yield self._trouble(source, Problem("discovery_failed", (source.failure + kept)[:MAX_TEXT_LENGTH]))
            elif is_blind:
                yield self._trouble(source, _NO_TARGETS)
            else:
                self._say(source, len(targets), len(own))

    def _is_ours(self, labels: Mapping[str, str]) -> bool:
        if (shard := self._settings.shard) is None:
            return True
        values = [next(filter(None, map(labels.get, names)), "") for names in self._shard_by]
        return int.from_bytes(hashlib.sha256(orjson.dumps(values)).digest()[:8]) % shard.count == shard.index

    def _trouble(self, source: TargetSource, problem: Problem) -> Target:
        """Returns a placeholder target for a failing source, so that it is logged, counted and judged like a failed
        scrape.
        """
        self._said.pop(source, None)
        labels = self._settings.labels | {DISCOVERY_LABEL: source.name}
        return Target(f"discovery of {source.name}", URL(), labels, TargetAuth(), "other", problem=problem)

    def _say(self, source: TargetSource, count: int, own_count: int) -> None:
        """Logs the number of targets only when it changes between none and some, since the number itself changes all
        day.
        """
        now = "ours" if own_count else "others" if count else "none"
        if self._said.get(source) == now:
            return
        self._said[source] = now
        share = f", {own_count} of them for this scraper" if own_count < count else ""
        level = logging.INFO if own_count else logging.WARNING
        log.log(level, "discovery of %s has found %d target(s)%s", source.name, count, share)
