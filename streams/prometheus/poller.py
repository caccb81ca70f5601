"""Polls a Prometheus for new samples, for users who cannot scrape their pods directly."""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from itertools import groupby
from types import TracebackType
from typing import Self, TypeVar

from detectors.rules.threshold import Threshold
from detectors.samples import Round, Scraper
from streams.errors import InputError
from streams.parsing.target_reader import TargetReader
from streams.prometheus.settings import PrometheusSettings
from streams.prometheus.source import PrometheusSource
from streams.scraping.earlier_run import KnownPod
from streams.scraping.grouping import GroupLabels
from streams.scraping.targets import ScrapeSettings
from streams.telemetry import Telemetry
from streams.threads import in_daemon_thread

log = logging.getLogger(__name__)

T = TypeVar("T")

# The detectors accept a restarted scraper from its third round. Older rounds could set their clock back.
_ROUNDS_BEFORE_START = 3
_START_SPAN_MS = 60_000
_MAX_CATCH_UP_MS = 3_600_000
_MAX_CLOCK_SETBACK_MS = 60_000
_MIN_SILENCE_MS, _SILENT_ROUNDS = 60_000, 4
_BEAT_SECONDS = 5


class PrometheusPoller:
    def __init__(
        self,
        settings: PrometheusSettings,
        scrape: ScrapeSettings,
        labels: GroupLabels,
        telemetry: Telemetry,
        thresholds: Sequence[Threshold] = (),
    ) -> None:
        identity = Scraper(scrape.id or socket.gethostname(), secrets.token_hex(8))
        reader = TargetReader(thresholds, scrape.card_resources)
        self._source = PrometheusSource(settings, labels, reader, thresholds, identity)
        self._delay_ms, self._poll_seconds = round(settings.delay_seconds * 1000), scrape.interval_seconds
        self._telemetry = telemetry
        self._first: list[Round] = []
        self._is_behind, self._last_sample_ms = False, 0
        self._trouble: str | None = None
        # This is called at least every few seconds while Prometheus is unavailable or has no new samples.
        self.on_blind: Callable[[], None] = lambda: None
        # The name has no credentials in it, so it is safe to show.
        self.name = self._source.client.name

    async def __aenter__(self) -> Self:
        self._first = await self._while_beating(in_daemon_thread(self._start))
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        """Does nothing, because each query closes its own connection."""

    def resume(self, pods: Sequence[KnownPod]) -> None:
        self._source.resume(pods)

    async def rounds(self) -> AsyncIterator[list[Round]]:
        """Yields the rounds of each timestamp in turn, forever. It yields nothing while Prometheus is unavailable."""
        found, self._first = self._first, []
        while True:
            for _, rounds in groupby(found, key=lambda round_: round_.time_ms):
                yield list(rounds)
                self._telemetry.beat()
                await asyncio.sleep(0)
            if not self._is_behind:
                await self._while_beating(asyncio.sleep(self._poll_seconds))
            started = time.monotonic()
            try:
                found = await self._while_beating(in_daemon_thread(self._poll))
            except InputError as error:
                found, self._is_behind = [], False
                self._report(str(error))
                continue
            self._report(self._silence())
            if found:
                self._telemetry.scraped(self._source.scrapes, time.monotonic() - started)

    def _start(self) -> list[Round]:
        source, until_ms = self._source, self._settled_ms()
        source.start(until_ms, with_departures=True)
        had_targets = source.has_targets
        found: list[Round] = []
        while source.read_until_ms < until_ms:
            # The intervals are learned on the way.
            source.since_ms = until_ms - _ROUNDS_BEFORE_START * (source.longest_interval_ms or _START_SPAN_MS)
            found += source.read(until_ms)
        if not (had_targets or source.has_targets):
            raise source.nothing_matches("in the last hour")
        self._last_sample_ms = until_ms
        return [each for each in found if each.time_ms > until_ms - _ROUNDS_BEFORE_START * each.interval_ms]

    def _poll(self) -> list[Round]:
        source, until_ms = self._source, self._settled_ms()
        behind_ms = until_ms - source.read_until_ms
        if not -_MAX_CLOCK_SETBACK_MS <= behind_ms <= _MAX_CATCH_UP_MS:
            source.start(until_ms, with_departures=True)
            self._last_sample_ms = until_ms
            log.warning(
                "the time at %s has moved by %.0f s; continuing from its current time", self.name, behind_ms / 1000
            )
        found = []
        if until_ms >= (source.next_round_ms() or source.read_until_ms + 1):
            found = list(source.read(until_ms))
            self._is_behind = source.read_until_ms < until_ms
        else:
            self._is_behind = False
        self._last_sample_ms = max((each.time_ms for each in found if each.pods), default=self._last_sample_ms)
        return found

    def _settled_ms(self) -> int:
        client = self._source.client
        now_ms = client.now_ms()
        return now_ms - max(self._delay_ms, client.latency_ms)

    def _silence(self) -> str | None:
        silent_ms = self._source.read_until_ms - self._last_sample_ms
        if silent_ms > max(_MIN_SILENCE_MS, _SILENT_ROUNDS * self._source.longest_interval_ms):
            return f"{self.name} has no new samples that match"
        return None

    def _report(self, trouble: str | None) -> None:
        if trouble and trouble != self._trouble:
            log.warning("%s; nothing is watched until that changes", trouble)
        elif self._trouble and not trouble:
            log.info("%s is returning samples again", self.name)
        # Any other reason for not being ready, such as an unavailable broker, is left in place.
        if trouble or self._telemetry.not_ready == self._trouble:
            self._telemetry.not_ready = trouble
        self._trouble = trouble

    async def _while_beating(self, work: Awaitable[T]) -> T:
        """Awaits the work while keeping the liveness check passing.

        Queries have timeouts, and a restart would not help.
        """
        task = asyncio.ensure_future(work)
        try:
            while not task.done():
                self._telemetry.beat()
                if self._trouble:
                    self.on_blind()
                await asyncio.wait([task], timeout=_BEAT_SECONDS)
        finally:
            task.cancel()
        return task.result()
