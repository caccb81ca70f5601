"""Cache that is in use with nothing to hold it, and whether that floor rises."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from detectors.baselines.levels import Level
from detectors.baselines.named import Baseline, Learned, Lesson
from detectors.window.periods import JUDGED_PERIODS, Period, combined
from detectors.window.pod import PodHistory

_DAY_PERIODS = 2880  # The cache's size does not change, and a shorter memory would learn a slow leak.
_MIN_LEARNED_PERIODS = 6
_MOST_LEARNED_EXCESS = math.log(1.15)  # So that it follows a new mix of prompts only slowly, and a leak hardly.
# A request's share of the cache is only estimated, so this many times what is expected is still explained.
_EXPLAINED_FACTOR = 1.4
_IDLE_LOAD = 0.01  # Of the cache: what an idle engine is taken to hold, so that it has a ratio too.
# A steep rise shows in the short span, and a slow one only over all that is remembered.
_SPANS_MS = (360_000, 720_000, 1_440_000)
_STRETCHES = 4
_MIN_RISE = 0.05  # A prefill pod always holds a few blocks for transfers under way.
_MIN_RATIO, _MIN_RATIO_RISE = 1.8, 1.25  # The mix of requests moves the ratio by less.
_MIN_STEP_SHARE = 0.12  # Of the rise. One jump is a large request or a change of prompts.
_RISING_STEPS = 2  # Of three, since blocks may leak in bursts.


def _held_tokens(period: Period) -> float | None:
    """About how many tokens an engine's requests hold: each has its prompt, and half of its answer."""
    if not period.requests:
        return None
    context = (period.work["prompt_tokens"] + period.work["generation_tokens"] / 2) / period.requests
    return context * (period.running_seconds + period.work["deferred"]) / period.engine_seconds


def _log_cache_per_token(lesson: Lesson, learned: Learned) -> float | None:
    period, usual = lesson.period, learned[CACHE_PER_TOKEN]
    if (
        not (period and period.kv_usage and (held := _held_tokens(period)))
        or period.running_seconds < period.engine_seconds
    ):
        return None
    value = math.log(period.kv_usage / held)
    return (
        min(value, usual.mean + _MOST_LEARNED_EXCESS + usual.spread) if usual.samples >= _MIN_LEARNED_PERIODS else value
    )


CACHE_PER_TOKEN: Baseline[Level] = Baseline(
    "pod_log_cache_per_token", Level, _log_cache_per_token, _DAY_PERIODS, is_per_pod=True
)


class Unheld(NamedTuple):
    # The share of the cache that nothing holds.
    floor: float
    # All that is in use, over what the load explains. Rising load alone does not raise this.
    ratio: float


def unheld_cache(pod: PodHistory, usual: Level, period_ms: int) -> Unheld | None:
    """In the period that has just closed: what was in use while idle, or else beyond what the load explains."""
    idle = []
    for series in (engine.series for engine in pod.engines.values() if engine.series):
        start = series.start_of_last(period_ms)
        readings = zip(series.since("kv_usage", start), series.running[start:], series.waiting[start:], strict=True)
        if usages := [usage for usage, running, waiting in readings if usage is not None and not running + waiting]:
            idle.append(min(usages))
    recent = combined(pod.periods.kept[-JUDGED_PERIODS:]) if pod.periods.kept else None
    held = _held_tokens(recent) if recent and usual.samples >= _MIN_LEARNED_PERIODS else None
    expected = max(_IDLE_LOAD, math.exp(usual.mean) * (held or 0))
    if idle:
        return Unheld(max(idle), 1 + max(idle) / expected)
    if held is None or recent is None or recent.kv_usage is None:
        return None
    return Unheld(max(0.0, recent.kv_usage - _EXPLAINED_FACTOR * expected), recent.kv_usage / expected)


def has_risen_steadily(floors: Sequence[float], ratios: Sequence[float], period_ms: int) -> bool:
    spans = [max(2 * _STRETCHES, span_ms // period_ms) for span_ms in _SPANS_MS]
    spans = [span for span in (*spans, len(floors)) if spans[0] <= span <= len(floors)]
    return any(_rises(floors[-span:]) and _has_grown(ratios[-span:]) for span in spans)


def _levels(values: Sequence[float]) -> list[float]:
    edges = [len(values) * number // _STRETCHES for number in range(_STRETCHES + 1)]
    return [median_low(values[start:end]) for start, end in pairwise(edges)]


def _has_grown(ratios: Sequence[float]) -> bool:
    first, *_, last = _levels(ratios)
    return last >= max(_MIN_RATIO, _MIN_RATIO_RISE * first)


def _rises(floors: Sequence[float]) -> bool:
    levels = _levels(floors)
    rise, steps = levels[-1] - levels[0], [after - before for before, after in pairwise(levels)]
    return (
        rise >= _MIN_RISE and min(steps) >= 0 and sum(step >= _MIN_STEP_SHARE * rise for step in steps) >= _RISING_STEPS
    )
