"""Whether demand is on a steady rise, and not after a step, in a burst or near the top of a cycle."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from statistics import fmean, linear_regression
from typing import NamedTuple

from detectors.scales import SLIGHT
from detectors.stats.noise import LIKELY

LEVEL_PERIODS = 4
# These spans are in periods. A steep rise shows in the short one, and a slow one only in the long.
_SPANS = (24, 48, 120)
_RISES = (8, 10, 12, 14, 17, 20, 24, 30, 38, 48, 60, 80, 120)
_BEND_PERIODS = (4, 6, 10, 16)


class Proof(NamedTuple):
    """What a rise must explain, and how much more than the best single step, in variances of one period."""

    gain: float
    gain_over_step: float


class Rise(NamedTuple):
    """A steady rise in demand, in requests a second."""

    start: float
    level: float
    per_period: float
    periods: int
    # Where it will level off, if it is slowing.
    peak: float

    def periods_until(self, rate: float) -> float | None:
        return max(0.0, rate - self.level) / self.per_period if self.peak >= rate else None


def level_of(rates: Sequence[float]) -> float:
    return math.fsum(latest := rates[-LEVEL_PERIODS:]) / len(latest)


def rise_of(rates: Sequence[float], period_seconds: float, proof: Proof) -> Rise | None:
    """Returns the steady rise in the rates of successive periods, if there is one."""
    for span in sorted({min(each, len(rates)) for each in _SPANS if len(rates) >= _RISES[0]}):
        seen = rates[-span:]
        gain, rise = max(_ramp(seen, periods) for periods in _RISES if periods <= span)
        if rise.level - rise.start <= SLIGHT * rise.level:
            continue
        # Counts vary by their square root at the least, and real traffic by more.
        scatter = fmean((after - before - rise.per_period) ** 2 for before, after in pairwise(seen)) / 2
        variance = max(scatter, fmean(seen) / period_seconds)
        if gain >= proof.gain * variance and gain - _step_gain(seen) >= proof.gain_over_step * variance:
            # A line overshoots at its end wherever the rise has been uneven. The mean of the last periods only lags.
            level = min(rise.level, level_of(seen) + rise.per_period * LEVEL_PERIODS / 2)
            return _with_bend(rise._replace(start=max(rise.start, min(seen)), level=level), seen, variance)
    return None


def _ramp(rates: Sequence[float], periods: int) -> tuple[float, Rise]:
    """Returns the best line that is level and then rises for the last periods, and the variation that it explains."""
    heights = [0] * (len(rates) - periods) + list(range(1, periods + 1))
    slope, start = linear_regression(heights, rates)
    gain = slope * abs(slope) * (sum(each * each for each in heights) - sum(heights) ** 2 / len(heights))
    return gain, Rise(start, start + slope * periods, slope, periods, math.inf)


def _step_gain(rates: Sequence[float]) -> float:
    count, usual = len(rates), fmean(rates)
    sums = accumulate(rate - usual for rate in rates[:-1])
    return max(total**2 * count / (before * (count - before)) for before, total in enumerate(sums, 1))


def _with_bend(rise: Rise, rates: Sequence[float], variance: float) -> Rise:
    """Allows for a rise that slows, by a parabola through the means of the last three stretches."""
    for length in (each for each in _BEND_PERIODS if 3 * each <= max(rise.periods, 3 * _BEND_PERIODS[0]) <= len(rates)):
        early, middle, late = (fmean(rates[len(rates) - n * length :][:length]) for n in (3, 2, 1))
        if (bend := 2 * middle - early - late) > LIKELY * math.sqrt(6 * variance / length):
            slope = late - middle - bend  # For one stretch, at the end of the last.
            level = late + (slope + bend / 3) / 2
            if slope <= 0:
                return rise._replace(level=level, peak=level)
            return rise._replace(level=level, per_period=slope / length, peak=level + slope**2 / bend / 2)
    return rise
