"""Scrapes every target once an interval, on rounds aligned to the clock."""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from types import TracebackType
from typing import NamedTuple, Protocol, Self

from detectors.rules.threshold import Threshold
from detectors.samples import Probe, Problem, Round, Scraper
from streams.errors import InputError
from streams.parsing.reading import Reading
from streams.parsing.target_reader import TargetReader
from streams.scraping.earlier_run import KnownPod
from streams.scraping.fetch import Fetcher
from streams.scraping.grouping import GroupLabels, PodId, RoundBuilder, Scrape, id_of
from streams.scraping.prober import Prober
from streams.scraping.problem_log import ProblemLog
from streams.scraping.targets import ScrapeSettings, Target
from streams.telemetry import Telemetry

log = logging.getLogger(__name__)

# Scraping in bursts takes a third of the CPU time of evenly spread scrapes. A burst's size bounds the bodies in memory,
# and the wait for a burst is short so that hung pods do not delay the others.
_BURST_TARGETS = 25
# A GPU exporter refreshes its values only every 30 s, so its response is reused for at most this long and this many
# rounds.
_EXPORTER_MS, _EXPORTER_ROUNDS = 20_000, 4
_BURST_WAIT_SECONDS = 0.005
_TIMEOUT_SHARE_OF_INTERVAL = 0.8
_DISCOVERY_SETTLES_MS = 30_000  # Some DNS servers give a few of the addresses at a time.


class RoundSource(Protocol):
    """A source of rounds: either direct scrapes of the pods, or a Prometheus that scrapes them."""

    async def __aenter__(self) -> Self: ...

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None, /
    ) -> None: ...

    def resume(self, pods: Sequence[KnownPod]) -> None:
        """Restores the previous run's pods, before the source is entered.

        They keep their groups while down, and depart if gone.
        """

    def rounds(self) -> AsyncIterator[list[Round]]: ...


class _Answer(NamedTuple):
    time_ms: int
    body: str
    reading: Reading


class TargetFinder(Protocol):
    async def start(self) -> None:
        """Finds the first targets, and then keeps following changes in the background."""

    async def stop(self) -> None: ...

    def targets(self) -> Iterable[Target]: ...

    def current_origins(self) -> set[str]:
        """Returns the origins whose list of targets is currently complete."""


class FleetScraper:
    def __init__(
        self,
        targets: Sequence[Target],
        settings: ScrapeSettings,
        labels: GroupLabels,
        telemetry: Telemetry,
        thresholds: Sequence[Threshold] = (),
        finder: TargetFinder | None = None,
        prober: Prober | None = None,
    ) -> None:
        self.interval_ms = round(settings.interval_seconds * 1000)
        self.identity = Scraper(settings.id or socket.gethostname(), secrets.token_hex(8))
        self.builder = RoundBuilder(labels, self.identity, self.interval_ms)
        self.finder, self.prober = finder, prober
        self._listed: dict[PodId, Target] = {}
        self._fetcher = Fetcher(min(settings.timeout_seconds, _TIMEOUT_SHARE_OF_INTERVAL * settings.interval_seconds))
        # The thresholds of the latest round, and those of the next round.
        self.thresholds = self._next_thresholds = tuple(thresholds)
        self._card_resources = settings.card_resources
        self._reader = TargetReader(thresholds, self._card_resources)
        self._telemetry = telemetry
        telemetry.target_up.identify = labels.pod_id
        self._problems = ProblemLog(labels)
        # Called with each body or failure as it comes, and with None for each departure.
        self.on_outcome: Callable[[int, Target, str | Problem | None, Sequence[Probe] | None], None] = lambda *_: None
        # Called with each body, for as long as it is set.
        self.on_body: Callable[[Target, str], None] | None = None
        self._scraped: dict[PodId, Target] = {}
        self._earlier: list[KnownPod] = []
        self._exporters: dict[PodId, _Answer] = {}
        self.set_targets(targets)

    async def __aenter__(self) -> Self:
        if self.finder:
            await self.finder.start()
        await self._fetcher.__aenter__()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self._fetcher.__aexit__(kind, error, traceback)
        if self.prober:
            await self.prober.stop()
        if self.finder:
            await self.finder.stop()

    @property
    def targets(self) -> dict[PodId, Target]:
        """All targets, both configured and discovered. If two have the same name, the first is used."""
        targets = dict(self._listed)
        urls = {target.url for target in targets.values()}
        for target in self.finder.targets() if self.finder else ():
            if target.url not in urls:
                targets.setdefault(self.builder.pod_id(target.name, target.labels), target)
        return targets

    def set_targets(self, targets: Sequence[Target]) -> None:
        """Replaces the configured targets. Those that are no longer listed are reported as departed."""
        listed: dict[PodId, Target] = {}
        for target in targets:
            if listed.setdefault(self.builder.pod_id(target.name, target.labels), target) is not target:
                raise InputError(f"two targets are named {target.name}: list it once, or give each its own name")
        self._listed = listed

    def set_thresholds(self, thresholds: Sequence[Threshold]) -> None:
        """Replaces the thresholds from the next round on, so that no round mixes two sets."""
        self._next_thresholds = tuple(thresholds)

    def resume(self, pods: Sequence[KnownPod]) -> None:
        self._earlier = list(pods)

    async def scrape_round(self, time_ms: int, sequence: int) -> list[Round]:
        if self.thresholds != self._next_thresholds:
            self.thresholds = self._next_thresholds
            self._reader, self._exporters = TargetReader(self.thresholds, self._card_resources), {}
        started = time.monotonic()
        targets = self.targets
        tasks: list[asyncio.Task[Scrape]] = []
        async with asyncio.TaskGroup() as group:
            for pod, target in targets.items():
                if tasks and len(tasks) % _BURST_TARGETS == 0:
                    await asyncio.wait(tasks[-_BURST_TARGETS:], timeout=_BURST_WAIT_SECONDS)
                tasks.append(group.create_task(self._scrape(time_ms, pod, target)))
        scrapes = [task.result() for task in tasks]
        self._problems.note(scrapes)
        self._telemetry.scraped(scrapes, time.monotonic() - started)
        if self._earlier:
            self._settle_earlier(targets, sequence * self.interval_ms)
        for pod in self._scraped.keys() - targets.keys():
            self.builder.remove(pod, self._scraped[pod].is_listed_by_hand)
            self.on_outcome(time_ms, self._scraped[pod], None, None)
            self._exporters.pop(pod, None)
        self.builder.remove_all_but(targets)
        self._scraped = targets
        rounds = self.builder.build(time_ms, sequence, scrapes)
        if self.prober:
            self.prober.follow(rounds, targets)
        return rounds

    async def rounds(self) -> AsyncIterator[list[Round]]:
        """Yields each interval's rounds forever. Their sequence numbers follow the monotonic clock."""
        interval_ms, origin, sequence = self.interval_ms, time.monotonic(), -1
        while True:
            wait_ms = interval_ms - time.time() * 1000 % interval_ms
            await asyncio.sleep(wait_ms / 1000)
            # This takes the nearest boundary, as the sleep may end a little early or, after a suspend, far too late.
            time_ms = round(time.time() * 1000 / interval_ms) * interval_ms
            if sequence < 0:
                origin = time.monotonic()
            due = round((time.monotonic() - origin) * 1000 / interval_ms)
            if due <= sequence:
                continue
            if missed := due - sequence - 1:
                log.warning("missed %d round(s): the last one overran its interval", missed)
                self._telemetry.missed_rounds.inc(missed)
            sequence = due
            yield await self.scrape_round(time_ms, sequence)
            self._telemetry.beat()

    def _settle_earlier(self, targets: dict[PodId, Target], age_ms: int) -> None:
        """Resolves the previous run's pods.

        A pod that is not a target has left, unless its discovery is starting or failing.
        """
        current = self.finder.current_origins() if self.finder else set()
        is_any_failing = any(each.problem and each.problem.kind == "discovery_failed" for each in targets.values())
        earlier, self._earlier = self._earlier, []
        for pod in earlier:
            is_in_doubt = age_ms < _DISCOVERY_SETTLES_MS or (is_any_failing and pod.origin not in current)
            if self.finder and pod.origin and is_in_doubt and id_of(pod) not in targets:
                self._earlier.append(pod)
            else:
                self.builder.resume(pod, is_retired=pod.origin not in current)

    async def _scrape(self, time_ms: int, pod: PodId, target: Target) -> Scrape:
        # The probes are read before the fetch, so that the body is no older than any probe result.
        probes = self.prober.probes_of(pod) if self.prober else None
        last, stands_ms = self._exporters.pop(pod, None), min(_EXPORTER_MS, _EXPORTER_ROUNDS * self.interval_ms)
        # All exporters are fetched in the same rounds, so that GPU data does not change in the rounds between.
        standing = last if last and time_ms // stands_ms == last.time_ms // stands_ms else None
        body = standing.body if standing else await self._fetcher.fetch(target)
        self.on_outcome(time_ms, target, body, probes)
        if isinstance(body, Problem):
            return Scrape(target.name, target.labels, body, target.kind, target.listing_with_address, probes)
        if self.on_body:
            self.on_body(target, body)
        result = last.reading if last and last.body == body else self._reader.read(body, target.kind)
        # The user's own rules on an exporter's series need every reading.
        if isinstance(result, Reading) and result.cards and not (result.watched or result.watched_counts):
            self._exporters[pod] = standing or _Answer(time_ms, body, result)
        return Scrape(target.name, target.labels, result, target.kind, target.listing_with_address, probes)
