"""Cache that is in use with nothing to hold it, and whether that floor rises."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from detectors.stats.baselines import Baseline, Learned
from detectors.stats.models import FadingNormal
from detectors.window.periods import KEPT_PERIODS, Period
from detectors.window.pod import PodHistory
from detectors.window.series import known

IDLE_USAGE = 0.01  # An idle engine is taken to hold this much of its cache.
_DAY_PERIODS = 2880  # The cache's size does not change, and a shorter memory would learn a slow leak.
_MOST_LEARNED_EXCESS = math.log(1.15)  # So that it follows a new mix of prompts only slowly, and a leak hardly.
# A request's share of the cache is only estimated, so this many times what is expected is still explained.
_EXPLAINED_FACTOR = 1.4
_SHORTEST_RISE_MS = 360_000  # A steep rise shows in this time, and a slow one only over all that is remembered.
_STRETCHES = 4
_MIN_RISE = 0.05  # A prefill pod always holds a few blocks for transfers under way.
_MIN_RATIO, _MIN_RATIO_RISE = 1.8, 1.25  # The mix of requests moves the ratio by less.


def _held_tokens(period: Period) -> float | None:
    """Returns about how many tokens an engine's requests hold. Each has its prompt, and half of its answer."""
    if not (requests := period.requests):
        return None
    context = (period["prompt_tokens"] + period["generation_tokens"] / 2) / requests
    return context * (period["running"] + period["deferred"]) / period.engine_seconds


def _log_cache_per_token(period: Period) -> float | None:
    is_busy = period.kv_usage and period["running"] >= period.engine_seconds
    return math.log(period.kv_usage / held) if period.kv_usage and is_busy and (held := _held_tokens(period)) else None


def _without_leak(value: float, learned: Learned) -> float:
    usual = learned[CACHE_PER_TOKEN]
    if value <= usual.mean + _MOST_LEARNED_EXCESS or usual.samples < KEPT_PERIODS:
        return value
    return min(value, usual.mean + _MOST_LEARNED_EXCESS + usual.reference.spread)


CACHE_PER_TOKEN: Baseline[FadingNormal] = Baseline(
    "pod_log_cache_per_token", FadingNormal, _log_cache_per_token, "pod", _DAY_PERIODS, vet=_without_leak
)


class Unheld(NamedTuple):
    # The share of the cache that nothing holds.
    floor: float
    # All that is in use, over what the load explains. Rising load alone does not raise this.
    ratio: float


def unheld_cache(pod: PodHistory, recent: Period | None, usual: FadingNormal, period_ms: int) -> Unheld | None:
    """Returns what was in use while the pod was idle in the last period, or else beyond what its load explains."""
    idle = []
    for series in (engine.series for engine in pod.engines.values() if engine.series):
        start = series.start_of_last(period_ms)
        if 0 in series.running[start:]:
            readings = zip(series.since("kv_usage", start), series.running[start:], series.waiting[start:], strict=True)
            if usages := [usage for usage, running, waiting in readings if usage is not None and not running + waiting]:
                idle.append(min(usages))
    held = _held_tokens(recent) if recent and usual.samples >= KEPT_PERIODS else None
    expected = max(IDLE_USAGE, math.exp(usual.mean) * (held or 0))
    if idle:
        return Unheld(max(idle), 1 + max(idle) / expected)
    if held is None or recent is None or recent.kv_usage is None:
        return None
    return Unheld(max(0.0, recent.kv_usage - _EXPLAINED_FACTOR * expected), recent.kv_usage / expected)


def lowest_usage(pod: PodHistory, period_ms: int) -> float:
    """Returns the least that the fullest engine had in use in the last period. No more than that can have leaked."""
    every = (engine.series for engine in pod.engines.values() if engine.series)
    return max((min(known(s.since("kv_usage", s.start_of_last(period_ms))), default=1.0) for s in every), default=1.0)


def has_risen_steadily(floors: Sequence[float], ratios: Sequence[float], period_ms: int) -> bool:
    spans = [max(2 * _STRETCHES, factor * _SHORTEST_RISE_MS // period_ms) for factor in (1, 2, 4)]
    spans = [span for span in (*spans, len(floors)) if spans[0] <= span <= len(floors)]
    return any(_rises(floors[-span:]) and _has_grown(ratios[-span:]) for span in spans)


def _levels(values: Sequence[float]) -> list[float]:
    edges = [len(values) * number // _STRETCHES for number in range(_STRETCHES + 1)]
    return [median_low(values[start:end]) for start, end in pairwise(edges)]


def _has_grown(ratios: Sequence[float]) -> bool:
    first, *_, last = _levels(ratios)
    return last >= max(_MIN_RATIO, _MIN_RATIO_RISE * first)


def _rises(floors: Sequence[float]) -> bool:
    """Whether the unexplained cache use rises.

    Blocks may leak in bursts, so two clear steps are enough. One alone is a large request or a change of prompts.
    """
    levels = _levels(floors)
    rise, steps = levels[-1] - levels[0], sorted(after - before for before, after in pairwise(levels))
    return rise >= _MIN_RISE and steps[0] >= 0 and steps[-2] >= rise / (2 * _STRETCHES)
