"""Detects clients that keep a fixed number of requests in flight, as a batch job or a benchmark does.

Such a closed loop wants full engines and a standing queue, and its traffic ends as abruptly as it began.
"""

import math
from dataclasses import dataclass
from statistics import median

from detectors.scales import SLIGHT
from detectors.window.series import Series

_MIN_IN_FLIGHT, _MIN_SERVED = 8, 20  # With fewer requests, independent arrivals look constant too.
_UNDER_WAY_SHARE = 0.7  # A share of the loop's level.
_RISE_READINGS = 2  # A job may take this long to send its first requests.
_SURE_READINGS = 6  # Fewer readings often agree by chance, and a job's first requests still end in waves.
_WAVE_SHARE = 0.02  # In such a wave, this share of the clients is between two requests.
_NOISE_SHARE = 0.4  # A level wanders by no more than this share of what independent arrivals would make it.
_DEVIATIONS_PER_MAD = 1.48
_CONFIRMED_MS = 120_000  # Traffic that merely resumes can look level for a few readings.
_WINDING_DOWN_MS = 600_000  # The last answers of a job can take this long.
_BEFORE_JOINING_SHARE = 0.25  # The traffic that a job joins is at most this share of its level.


@dataclass(slots=True)
class ClosedLoop:
    """Detects clients that keep a fixed number of requests in flight.

    `totals` is the series whose running requests are all those in flight in the group.
    """

    # The level of a loop that began abruptly on an idle group, and when it was first and last seen to be level.
    level: float = 0.0
    since_ms: int = 0
    seen_at_ms: int = 0
    # The level of what may be a loop that has ramped up or joined other traffic. The evidence for that is weaker.
    possible_level: float | None = None

    def observe(self, now_ms: int, totals: Series, requests_per_second: float) -> None:
        counts, is_known = totals.running, self._is_recent(now_ms)
        if counts[-1] < _MIN_IN_FLIGHT or not (is_known or min(counts) <= 1):
            return
        start = len(counts)
        while start and counts[start - 1] >= _UNDER_WAY_SHARE * counts[-1]:
            start -= 1
        has_set_in = min(counts[max(0, start - _RISE_READINGS - 1) : start], default=math.inf) <= 1  # A health check.
        if not (is_known or has_set_in):
            return
        if is_known and len(counts) - start <= _RISE_READINGS:
            self.level = max(self.level, counts[-1])  # The next job, until it is seen whether this one is level.
        if start and not has_set_in and len(counts) - start < _SURE_READINGS:
            return
        level = _level_of(totals, start, requests_per_second)
        if level is None and start:  # Its first reading may have caught it on its way up.
            level = _level_of(totals, start + 1, requests_per_second)
        if level is not None and (start or level <= (1 + SLIGHT) * self.level):
            self.level, self.since_ms, self.seen_at_ms = level, self.since_ms if is_known else now_ms, now_ms

    def observe_period(self, totals: Series, requests_per_second: float) -> None:
        """Looks for a loop that did not begin on an idle group, and follows it for as long as its level is kept."""
        counts, known = totals.running, self.possible_level
        self.possible_level = None
        if not known and min(counts) > _BEFORE_JOINING_SHARE * max(counts):
            return
        # A standing queue of independent clients often holds still for a minute, so all its time at that height counts.
        latest = totals.start_of_last(_CONFIRMED_MS // 2 + 1, 2 * _RISE_READINGS)
        height = median(counts[latest:])
        reached = next(index for index, count in enumerate(counts) if count >= height / (1 + SLIGHT))
        if level := _level_of(totals, min(reached, latest), requests_per_second):
            if known and level <= (1 + SLIGHT) * known:
                self.possible_level = known
            elif min(counts) <= _BEFORE_JOINING_SHARE * level:
                self.possible_level = level

    def is_running(self, now_ms: int, totals: Series) -> bool:
        """Whether a loop is running or finishing."""
        return self._is_recent(now_ms) and totals.running[-1] <= (1 + SLIGHT) * self.level + 1

    def has_just_begun(self, totals: Series) -> bool:
        return totals.running[0] < _UNDER_WAY_SHARE * self.level <= totals.running[-1]

    def is_finishing(self, totals: Series) -> bool:
        return self._is_confirmed and totals.running[-1] < _UNDER_WAY_SHARE * self.level

    @property
    def _is_confirmed(self) -> bool:
        return self.seen_at_ms - self.since_ms >= _CONFIRMED_MS

    def _is_recent(self, now_ms: int) -> bool:
        lasts_ms = _WINDING_DOWN_MS if self._is_confirmed else _CONFIRMED_MS
        return bool(self.level) and now_ms - self.seen_at_ms <= lasts_ms


def _level_of(totals: Series, start: int, requests_per_second: float) -> float | None:
    """Returns the number in flight since that reading, if it has been steadier than independent arrivals allow."""
    counts = totals.running[start:]
    if len(counts) < 2:
        return None
    level, served = median(counts), requests_per_second * totals.seconds_since(start)
    # A scrape catches some clients between two requests, about as many as come in a second.
    most_wander = min(2 * math.sqrt(max(1, requests_per_second)), _NOISE_SHARE * math.sqrt(min(served, level)))
    if len(counts) <= _RISE_READINGS + 1:  # So few readings give only a rough measure of that.
        most_wander *= _DEVIATIONS_PER_MAD
    if start and len(counts) <= _SURE_READINGS:
        most_wander = max(most_wander, _WAVE_SHARE * level)
    # Medians are used, so that a pod that leaves with its requests does not decide.
    is_level = _DEVIATIONS_PER_MAD * median(abs(count - level) for count in counts) <= most_wander
    return level if served >= _MIN_SERVED and is_level else None
