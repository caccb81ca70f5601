"""Measures each scraper's clock against the worker's.

A slow clock and a backlog both give old timestamps, and their pace tells them apart. The rounds of a slow clock reach
the end of the topic as far apart as their timestamps are. Those of a backlog come faster.
"""

import logging
from dataclasses import dataclass
from typing import NamedTuple

from detectors import phrases

log = logging.getLogger(__name__)

# Over a shorter span, the time that a scrape takes would hide the pace.
_SPAN_MS = 10_000
_PACE_TOLERANCE = 0.25
# Well above a scrape's timeout and the usual delay of polling Prometheus, which the measurement includes.
_REPORTED_SKEW_MS = 120_000
_SHOWN_FOR_MS = 600_000
_MAX_SCRAPERS = 1_000


class Reading(NamedTuple):
    """A round's timestamp, and the same moment by the worker's clock if the round came without delay."""

    scraper_ms: int
    worker_ms: int

    @property
    def skew_ms(self) -> int:
        return self.scraper_ms - self.worker_ms


@dataclass(slots=True)
class _Clock:
    span_start: Reading
    measured: Reading | None = None


class ScraperClocks:
    def __init__(self) -> None:
        self._clocks: dict[str, _Clock] = {}

    def note(self, scraper: str, reading: Reading) -> None:
        """Takes the scraper's newest round in a partition that has been read to its end."""
        clock = self._clocks[scraper] = self._clocks.pop(scraper, _Clock(reading))
        if len(self._clocks) > _MAX_SCRAPERS:
            del self._clocks[next(iter(self._clocks))]
        span_ms = reading.scraper_ms - clock.span_start.scraper_ms
        if abs(span_ms) < _SPAN_MS:
            return
        if abs(reading.skew_ms - clock.span_start.skew_ms) <= _PACE_TOLERANCE * min(span_ms, _REPORTED_SKEW_MS):
            _report(scraper, self.skew_ms(scraper), reading.skew_ms)
            clock.measured = reading
        clock.span_start = reading

    def skew_ms(self, scraper: str | None) -> int:
        """Returns how far the scraper's clock is ahead. It counts as right until it has been measured."""
        clock = self._clocks.get(scraper) if scraper is not None else None
        return clock.measured.skew_ms if clock and clock.measured else 0

    def recent_skews_ms(self, now_ms: int) -> dict[str, int]:
        readings = ((scraper, clock.measured) for scraper, clock in self._clocks.items() if clock.measured)
        return {scraper: each.skew_ms for scraper, each in readings if now_ms - each.worker_ms < _SHOWN_FOR_MS}


def _report(scraper: str, before_ms: int, skew_ms: int) -> None:
    if abs(before_ms) <= _REPORTED_SKEW_MS < abs(skew_ms):
        log.warning(
            "clock skew: the clock of the scraper %r is %s %s this worker's, and so are the times in its findings; "
            "check the time synchronization of both hosts",
            scraper,
            phrases.duration(abs(skew_ms) / 1000),
            "ahead of" if skew_ms > 0 else "behind",
        )
    elif abs(skew_ms) <= _REPORTED_SKEW_MS < abs(before_ms):
        log.info("the clock of the scraper %r agrees with this worker's again", scraper)
