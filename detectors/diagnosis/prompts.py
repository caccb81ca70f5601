"""How long a group's prompts are against their usual length. Longer prompts explain latency, and can cause a queue."""

import math

from detectors.diagnosis.facts import Facts, once_a_period
from detectors.diagnosis.workload import OTHER_SHAPE
from detectors.scales import SEVERAL
from detectors.stats.baselines import Baseline, Baselines
from detectors.stats.models import SHORT_MEMORY, RollingMedian
from detectors.stats.noise import CLEAR, FEW_EVENTS
from detectors.verdicts import Comparison
from detectors.window.periods import SHORT_PERIODS, Period, combined


def _log_length(period: Period) -> float | None:
    """Returns the log of the mean prompt length. Cached tokens count, so that misses do not look like growth."""
    return math.log(length) if period.requests and (length := period["prompt_tokens"] / period.requests) else None


LOG_PROMPT_LENGTH = Baseline("log_prompt_length", RollingMedian, _log_length, memory_periods=SHORT_MEMORY)


def log_growth(baselines: Baselines, period: Period) -> float:
    """Returns the logarithm of how many times longer than usual the prompts are. It is 0 if they are no longer."""
    usual, length = baselines.group[LOG_PROMPT_LENGTH], _log_length(period)
    return max(0.0, length - usual.median) if usual.samples and length is not None else 0.0


def growth_excess(baselines: Baselines, period: Period) -> float:
    """Scores the growth of the prompts. At 1, they have grown by more than their usual mix explains."""
    spread = baselines.group[LOG_PROMPT_LENGTH].reference.spread
    return log_growth(baselines, period) / max(OTHER_SHAPE, CLEAR * spread)


def other_kind(baselines: Baselines, period: Period) -> float:
    """Returns how many times longer than usual the prompts are if they are of another kind, and otherwise 1."""
    return math.exp(log_growth(baselines, period)) if growth_excess(baselines, period) >= 1 else 1.0


def lengths(baselines: Baselines, period: Period) -> Comparison:
    usual = math.exp(baselines.group[LOG_PROMPT_LENGTH].median)
    return Comparison(usual * math.exp(log_growth(baselines, period)), usual)


@once_a_period
def grown_prompts(facts: Facts) -> Comparison | None:
    """Returns the mean length of the last minute's prompts and their usual length, if they have grown several times."""
    periods = [period for pod in facts.window.answering for period in pod.periods.kept[-SHORT_PERIODS:]]
    if not periods or (whole := combined(periods)).requests < FEW_EVENTS:
        return None
    # Conversations grow too, but by less within the baseline's memory.
    return lengths(facts.baselines, whole) if other_kind(facts.baselines, whole) >= SEVERAL else None
