"""Reads the rounds of a past time range from Prometheus."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence

from detectors.incidents.findings import rfc3339
from detectors.rules.threshold import Threshold
from detectors.samples import INFRASTRUCTURE, Round, Scraper
from streams.errors import InputError
from streams.parsing.target_reader import TargetReader
from streams.prometheus.errors import UnavailableError
from streams.prometheus.settings import PrometheusSettings
from streams.prometheus.source import PrometheusSource
from streams.scraping.grouping import GroupLabels

log = logging.getLogger(__name__)

HISTORY = Scraper("prometheus", "0")
_RETRY_SECONDS = (1, 4, 15)
_MIN_GAP_MS, _GAP_ROUNDS = 60_000, 4
_MAX_GAP_WARNINGS = 10


def read_history(
    settings: PrometheusSettings,
    since_ms: int,
    until_ms: int,
    labels: GroupLabels,
    reader: TargetReader,
    thresholds: Sequence[Threshold],
    on_progress: Callable[[float], None] | None = None,
) -> Iterator[Round]:
    """Yields the rounds in time order. `on_progress` is called with the share of the range that has been read."""
    if until_ms <= since_ms:
        raise InputError(f"--since ({rfc3339(since_ms)}) must be before --until ({rfc3339(until_ms)})")
    source = PrometheusSource(settings, labels, reader, thresholds, HISTORY)
    source.start(since_ms, with_departures=False)
    gaps = _Gaps(since_ms)
    while source.read_until_ms < until_ms:
        for round_ in _read_patiently(source, until_ms):
            if round_.pods and round_.group.role != INFRASTRUCTURE:
                gaps.note(round_.time_ms, round_.interval_ms)
            yield round_
        if on_progress:
            on_progress(max(0, source.read_until_ms - since_ms) / (until_ms - since_ms))
    if not gaps.interval_ms:
        raise source.nothing_matches(f"from {rfc3339(since_ms)} to {rfc3339(until_ms)}")
    gaps.note(until_ms, gaps.interval_ms)


def _read_patiently(source: PrometheusSource, until_ms: int) -> Iterator[Round]:
    """Reads the next chunk with retries, so that one dropped connection does not end a long read."""
    for seconds in _RETRY_SECONDS:
        try:
            return source.read(until_ms)
        except UnavailableError as error:
            log.warning("%s; trying again in %d s", error, seconds)
            time.sleep(seconds)
    return source.read(until_ms)


def is_gap(span_ms: int, interval_ms: int) -> bool:
    """Whether this span without samples is long enough to report."""
    return span_ms > max(_MIN_GAP_MS, _GAP_ROUNDS * interval_ms)


class _Gaps:
    """Warns about periods without samples, so that the lack of findings is not mistaken for health."""

    def __init__(self, since_ms: int) -> None:
        self._last_ms, self._warnings, self.interval_ms = since_ms, 0, 0

    def note(self, time_ms: int, interval_ms: int) -> None:
        if is_gap(time_ms - self._last_ms, interval_ms) and self._warnings < _MAX_GAP_WARNINGS:
            self._warnings += 1
            log.warning(
                "Prometheus has no samples of any model server from %s to %s", *map(rfc3339, (self._last_ms, time_ms))
            )
        self._last_ms, self.interval_ms = time_ms, interval_ms
