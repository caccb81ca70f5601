"""Whether a fall in traffic comes when falls have come before, as at the end of an office day.

The calendar only excuses. On real traces it predicts traffic far worse than the last ten minutes do.
"""

from collections.abc import Sequence
from statistics import median_high
from typing import NamedTuple

from detectors.scales import DAY_MS, MINUTE_MS

_SAME_TIME_MS = 40 * MINUTE_MS
_WEEK_DAYS = 7


class Fall(NamedTuple):
    # This time is by the scraper's clock.
    at_ms: float
    # The lowest that traffic went soon afterwards.
    requests_per_second: float


def with_fall(falls: Sequence[Fall], fall: Fall) -> list[Fall]:
    """Returns the falls of the last week. What follows soon after a fall is a part of it."""
    kept = [each for each in falls if 0 <= fall.at_ms - each.at_ms <= _WEEK_DAYS * DAY_MS + 2 * _SAME_TIME_MS]
    if kept and fall.at_ms - kept[-1].at_ms <= _SAME_TIME_MS:
        return [*kept[:-1], Fall(kept[-1].at_ms, min(kept[-1].requests_per_second, fall.requests_per_second))]
    return [*kept, fall]


def expected_level(falls: Sequence[Fall], now_ms: int) -> float | None:
    """Returns how low traffic has gone at this hour, if it fell then on two earlier days or on this day last week."""
    by_day = {
        days: each.requests_per_second
        for each in falls
        if (days := round((now_ms - each.at_ms) / DAY_MS)) > 0
        if abs(now_ms - each.at_ms - days * DAY_MS) <= _SAME_TIME_MS
    }
    return median_high(by_day.values()) if len(by_day) > 1 or _WEEK_DAYS in by_day else None
