"""A feed is one pod as one job of one Prometheus has stored it. This module tracks its scrapes and their interval."""

from collections import deque
from dataclasses import dataclass, field
from statistics import median_high, median_low
from typing import NamedTuple

from detectors.samples import TargetKind
from streams.scraping.grouping import PodId
from streams.scraping.targets import MAX_INTERVAL_SECONDS

_GAPS_KEPT = 8
_MIN_INTERVAL_MS = 100
_MAX_GAP_MS = 1.1 * MAX_INTERVAL_SECONDS * 1000
# The longest scrape interval that is looked for behind a recording rule.
_MAX_REPEAT_MS = 60_000
_MAX_JITTER_MS = 1000
_MAX_LOOSE_SERIES = 100_000


@dataclass(slots=True)
class Instant:
    """A feed's samples of one timestamp."""

    values: dict[str, str] = field(default_factory=dict)
    is_up: bool | None = None
    # Whether it has a series that shows the target's kind, and whether requests are running.
    shows_kind: bool = False
    is_busy: bool = False
    # The scrape interval, if known. It is set only when this is certainly a scrape and not a repeat of one.
    interval_ms: int | None = None


class StoredScrape(NamedTuple):
    # The round that it is due in.
    slot_ms: int
    time_ms: int
    # None if the scrape failed.
    body: str | None
    shows_kind: bool


@dataclass(eq=False)
class Feed:
    pod: PodId
    kind: TargetKind
    # The labels that decide the pod's group.
    labels: dict[str, str]
    # The labels of its `up`. None for a recording rule's series, or those that a collector relays.
    target: dict[str, str] | None
    instance: str
    # Every model and rank that the feed has reported.
    engines: set[tuple[str, str]] = field(default_factory=set)
    interval_ms: int | None = None
    last_sample_ms: int | None = None
    _gaps_ms: deque[int] = field(default_factory=lambda: deque(maxlen=_GAPS_KEPT))
    _change_gaps_ms: deque[int] = field(default_factory=lambda: deque(maxlen=_GAPS_KEPT))
    _changed_at_ms: int | None = None
    _previous: Instant | None = None
    _loose: dict[str, str] = field(default_factory=dict)
    _scrapes: deque[StoredScrape] = field(default_factory=lambda: deque(maxlen=3))

    def latest(self, time_ms: int) -> StoredScrape | None:
        return next((scrape for scrape in reversed(self._scrapes) if scrape.slot_ms <= time_ms), None)

    def take(self, time_ms: int, instant: Instant) -> None:
        if not (instant.shows_kind if self.target is None else instant.is_up is not None):
            # These samples come from another group of recording rules, which is evaluated at its own times.
            if len(self._loose) < _MAX_LOOSE_SERIES:
                self._loose |= instant.values
            return
        if self.target is None or not instant.shows_kind:
            instant.values = self._loose | instant.values
        self._loose = {}
        if self.last_sample_ms is not None and 0 < time_ms - self.last_sample_ms <= _MAX_GAP_MS:
            self._gaps_ms.append(time_ms - self.last_sample_ms)
        self.last_sample_ms = time_ms
        may_be_copy = self.target is None and not instant.interval_ms and self._note_change(time_ms, instant)
        if not self._gaps_ms and not instant.interval_ms:
            return
        self.interval_ms = instant.interval_ms or self._infer_interval_ms()
        if not may_be_copy:
            lines = "".join([f"{series} {value}\n" for series, value in instant.values.items()])
            body = None if instant.is_up is False else lines
            slot_ms = self._slot_ms(time_ms, self.interval_ms)
            self._scrapes.append(StoredScrape(slot_ms, time_ms, body, instant.shows_kind))

    def _note_change(self, time_ms: int, instant: Instant) -> bool:
        """Whether this may be a mere copy, which would look like a stall.

        A rule that is evaluated more often than its source is scraped repeats every value. How often a busy pod's
        values change tells the real interval.
        """
        previous, self._previous = self._previous, instant
        is_same = previous is not None and previous.values == instant.values
        age_ms = time_ms - (self._changed_at_ms or time_ms)
        if not is_same:
            if previous and previous.is_busy and 0 < age_ms <= 1.1 * _MAX_REPEAT_MS:
                self._change_gaps_ms.append(age_ms)
            self._changed_at_ms = time_ms
        return is_same and instant.is_busy and len(self._change_gaps_ms) < 2 and age_ms < _MAX_REPEAT_MS

    def _infer_interval_ms(self) -> int:
        gap_ms = median_low(self._gaps_ms)
        if len(self._change_gaps_ms) >= 2:
            gap_ms = max(gap_ms, median_high(self._change_gaps_ms))
        if self.interval_ms and len(self._gaps_ms) == _GAPS_KEPT and abs(gap_ms - self.interval_ms) < gap_ms / 10:
            return self.interval_ms
        return round_interval_ms(gap_ms)

    def _slot_ms(self, time_ms: int, interval_ms: int) -> int:
        """Returns the time of a scrape's round.

        That is the next multiple of the interval, unless jitter would then put two scrapes in one round and none in the
        next.
        """
        jitter_ms = min(interval_ms // 10, _MAX_JITTER_MS)
        if self._scrapes:
            last = self._scrapes[-1]
            slot_ms = last.slot_ms + round((time_ms - last.time_ms) / interval_ms) * interval_ms
            if slot_ms % interval_ms == 0 and 0 <= slot_ms - time_ms <= interval_ms + 2 * jitter_ms:
                return slot_ms
        return -(-(time_ms + jitter_ms) // interval_ms) * interval_ms


def round_interval_ms(gap_ms: int) -> int:
    """Estimates the configured scrape interval from a gap between scrapes, which includes jitter."""
    for unit_ms in (5000, 1000):
        whole_ms = round(gap_ms / unit_ms) * unit_ms
        if abs(whole_ms - gap_ms) <= gap_ms / 20:
            return whole_ms
    return max(_MIN_INTERVAL_MS, round(gap_ms, -2))
