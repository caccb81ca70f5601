"""Whether a queue is rising or draining. Medians are used, so that no single reading decides."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from detectors.scales import MOST, SEVERAL, SLIGHT, WOBBLE_MS
from detectors.stats.noise import CLEAR, count_error
from detectors.window.backlog import BUSY_QUEUE
from detectors.window.series import Series

MIN_READINGS = 3  # Two readings cannot tell a rise from a jump.
# A steep rise shows in the short span, and a slow one only in the long.
_SPAN_FACTORS = (1, 1.5, 2, 4)
_UNBROKEN_STEPS = 6  # Chance seldom takes this many steps with none down.
_BURST_DEPTH = 10  # A shallower queue comes and goes by chance.
_FALLING_STEPS = 0.7  # A share of all steps. A standing queue takes as many up as down.


def queue_start(series: Series) -> int:
    """Returns the index from which the queue has never been empty."""
    start = len(series)
    while start and series.waiting[start - 1] > 0:
        start -= 1
    return start


def is_rising(series: Series, min_seconds: float, min_growth: float, after_ms: int | None = None) -> bool:
    """Whether the queue has risen for `min_seconds` since `after_ms`, without emptying, and still does."""
    if series.waiting[-1] < min_growth:
        return False
    first = max(queue_start(series), bisect_right(series.times_ms, after_ms or 0))
    if len(series) - first < MIN_READINGS or series.seconds_since(first) < min_seconds:
        return False
    for factor in _SPAN_FACTORS:
        start = max(first, series.start_of_last(round(factor * min_seconds * 1000) + 1, MIN_READINGS))
        if _rises(series.waiting[start:], min_growth):
            return True
        if start == first:
            break
    return False


def _rises(depths: Sequence[float], min_growth: float) -> bool:
    third = max(1, round(len(depths) / 3))
    early, middle, late = median(depths[:third]), median(depths[third:-third]), median(depths[-third:])
    growth = late - early
    steps = [after - before for before, after in pairwise(depths)]
    usual_step = median(steps)
    noise = median(abs(step - usual_step) for step in steps)
    return (
        # The medians of the outer thirds span only a part of a rise, so asking for all of it would report late.
        growth >= max(min_growth / 2, CLEAR * noise, SLIGHT * late)
        and (growth >= CLEAR * count_error(early) or (len(steps) >= _UNBROKEN_STEPS and min(steps) >= 0))
        # Both halves must rise, since one jump is a burst.
        and min(middle - early, late - middle) >= SLIGHT * growth
        and depths[-1] >= max(late, (1 - SLIGHT) * max(depths))
    )


def slope_per_second(series: Series, start: int) -> float:
    """Returns the slope between the medians of the first and the last third of the readings."""
    third = max(1, (len(series) - start) // 3)
    early, late = slice(start, start + third), slice(-third, None)
    seconds = (median(series.times_ms[late]) - median(series.times_ms[early])) / 1000
    return (median(series.waiting[late]) - median(series.waiting[early])) / seconds if seconds else 0.0


def is_draining(series: Series, span_ms: int) -> bool:
    """Whether a deep queue within the span is gone or is being worked off."""
    depths = series.waiting[series.start_of_last(span_ms + 1, MIN_READINGS) :]
    peak = max(depths)
    if peak < _BURST_DEPTH or depths[-1] > (1 - SLIGHT) * peak:
        return False
    steps = [after - before for before, after in pairwise(depths[depths.index(peak) :]) if after != before]
    return depths[-1] <= BUSY_QUEUE or sum(step < 0 for step in steps) >= _FALLING_STEPS * len(steps)


def has_drained(series: Series) -> bool:
    # One empty reading between two bursts is no recovery.
    return median(series.waiting[series.start_of_last(WOBBLE_MS) :]) <= BUSY_QUEUE


def is_filling_up(series: Series, start: int) -> bool:
    """Whether the engine has mostly taken requests on since that reading, and has finished few of them so far."""
    running, finished = series.running[start:], series.increase("finished", start)
    third = max(1, len(running) // 3)
    gained = median(running[-third:]) - median(running[:third])
    return gained >= max(SEVERAL, (1 - MOST) * running[-1]) and finished is not None and finished <= gained
