"""How far a partition's state is from the present. It decides when records are written, and never what is found."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from detectors.group import GroupDetector
from streams.detect.clocks import Reading, ScraperClocks
from streams.kafka.freshness import Freshness

# A round is current for this long, and for two of its intervals more. After that the pod may well have recovered.
_CURRENT_MS, _CURRENT_ROUNDS = 60_000, 2
# A backlog has ended once no old round has come for this long. The first tick follows a second later.
_QUIET_MS = 4_000


class Stamp(NamedTuple):
    """A time, and whose clock gave it."""

    time_ms: int
    # None for a worker's clock.
    scraper: str | None = None
    # Whether the time is that of a recording's round.
    is_rehearsal: bool = False


class Arrival(NamedTuple):
    stamp: Stamp
    interval_ms: int
    is_admitted: bool


class Timeliness:
    def __init__(self, clocks: ScraperClocks) -> None:
        self._clocks = clocks
        self._newest: dict[str, Reading] = {}
        self._has_reached_end = self._is_rehearsal = False
        self._old_round_at_ms, self._backlog_ms = -math.inf, 0
        # Whether newer rounds are known to be on their way, in the topic or in a scraper's buffer.
        self.is_catching_up = True

    def note(self, arrivals: Iterable[Arrival], sent: Freshness | None, is_at_end: bool, now_ms: int) -> None:
        """Takes the rounds that one record has completed, and that record's headers."""
        sent = sent or Freshness(0)
        for stamp, interval_ms, is_admitted in arrivals:
            self._is_rehearsal = sent.is_rehearsal
            if stamp.scraper is not None and not sent.is_rehearsal:
                self._newest[stamp.scraper] = Reading(stamp.time_ms, now_ms - sent.age_ms)
            if is_admitted and _is_old(age_ms := self.freshness(stamp, now_ms).age_ms, interval_ms):
                self.is_catching_up, self._old_round_at_ms, self._backlog_ms = True, now_ms, age_ms
        if is_at_end:
            self._has_reached_end = True
            while self._newest:
                self._clocks.note(*self._newest.popitem())
            if not 0 <= now_ms - self._old_round_at_ms < _QUIET_MS:
                self.is_catching_up, self._backlog_ms = False, 0

    def freshness(self, stamp: Stamp, now_ms: int) -> Freshness:
        age_ms = max(0, now_ms - stamp.time_ms + self._clocks.skew_ms(stamp.scraper))
        return Freshness(age_ms, stamp.is_rehearsal or self._is_rehearsal)

    def freshness_of(self, group: GroupDetector, now_ms: int) -> Freshness:
        """Returns the freshness of the group's newest round."""
        followed = group.admission.followed
        return self.freshness(Stamp(group.admission.time_ms, followed.id if followed else None), now_ms)

    def is_current(self, group: GroupDetector, now_ms: int) -> bool:
        """Whether the group's newest round is recent enough to act on.

        No round is until the partition's end is reached, because an unmeasured fast clock makes old rounds look new.
        """
        age_ms = self.freshness_of(group, now_ms).age_ms
        return self._has_reached_end and not _is_old(age_ms, group.window.interval_ms)

    def backlog_ms(self, group: GroupDetector, now_ms: int) -> int:
        """Returns how much of the group's past the worker has yet to read, which is 0 for a merely silent group."""
        return min(self._backlog_ms, self.freshness_of(group, now_ms).age_ms)


def _is_old(age_ms: int, interval_ms: int) -> bool:
    return age_ms > _CURRENT_MS + _CURRENT_ROUNDS * interval_ms
