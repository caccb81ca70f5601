"""How far a group's latency is above its baseline in each phase, at equal load and equal length of prompts."""

import math

from detectors.diagnosis import api_server, prompts
from detectors.stats.baselines import LOG_FIRST_TOKEN, Baseline, Baselines, Learned, log_latency
from detectors.stats.models import FadingNormal
from detectors.stats.noise import RARE
from detectors.stats.step_time import FELT_FACTOR
from detectors.verdicts import (
    Comparison,
)
from detectors.window.periods import Period

# A change counts when it is both rare and large. The mix of prompt lengths alone moves prefill by half.
_MIN_LOG_FACTOR, _MIN_LOG_PREFILL_FACTOR = math.log(FELT_FACTOR), math.log(1.6)
# Long prompts are a fault only if they hold up the other requests. That shows so starkly that a rough baseline will do.
_MIN_LOG_HELD_UP = math.log(5)
# A step reads each request's whole context, so the gap may grow with this power of the prompts' length.
_GAP_GROWTH = 0.25

SPARE_FILES = Baseline("spare_files", FadingNormal, api_server.spare_files, min_requests=0)
LOG_GAP = log_latency("log_gap", lambda period: period.token_gap, min_requests=0)
LOG_PREFILL = log_latency("log_prefill", lambda period: period.prefill_seconds)
QUEUE = Baseline("queue_seconds", FadingNormal, lambda period: period.queue_seconds if period.first_token else None)
ROUTER = Baseline("router_seconds", FadingNormal, lambda period: period.mean_scheduling_seconds, "router")


def long_prompts_excess(baselines: Baselines, period: Period) -> float:
    """Scores how much long prompts delay other requests, in the queue or in the steps that they share."""
    if not (period.first_token and period.token_gap):
        return 0.0
    slower_steps = (math.log(period.token_gap) - baselines.group[LOG_GAP].median) / (2 * _MIN_LOG_FACTOR)
    return min(
        prompts.growth_excess(baselines, period),
        max(period.queue_seconds / _least_wait(baselines), slower_steps),
        (math.log(period.first_token) - baselines.group[LOG_FIRST_TOKEN].median) / _MIN_LOG_HELD_UP,
    )


def api_server_excess(baselines: Baselines, period: Period) -> float:
    held = api_server.held_clients(period, baselines.group[SPARE_FILES])
    is_cpu_full = api_server.cpu_share(period) >= api_server.FULL_CPU
    is_holding = held >= max(api_server.MIN_HELD_CLIENTS, period.in_flight)
    if not (is_cpu_full or is_holding):
        return 0.0
    in_prefill = period.ratio("prefill_seconds_sum", "prefill_seconds_count")
    is_engines = in_prefill is not None and in_prefill >= (period.prefill_seconds or 0) / 2
    # Some releases start the first token's clock only after this wait. Then it shows by Little's law alone.
    held_seconds = held * period.seconds / max(period.requests, 1) if is_cpu_full and is_holding else 0.0
    return max(0.0 if is_engines else prefill_excess(baselines, period), held_seconds / _least_wait(baselines))


def prefill_excess(baselines: Baselines, period: Period) -> float:
    usual, seconds, gap = baselines.group, period.prefill_seconds, period.token_gap
    if not seconds or seconds < period.queue_seconds:
        return 0.0
    # When every step is slower or fuller, or the prompts are longer, the first token is later in proportion.
    slower_steps = max(0.0, math.log(gap) - usual[LOG_GAP].median) if gap else 0.0
    explained = max(slower_steps, prompts.log_growth(baselines, period))
    # What is left after the queue is an estimate, so the first token itself must be later too.
    return min(
        usual[LOG_PREFILL].reference.rise(math.log(seconds) - explained, _MIN_LOG_PREFILL_FACTOR),
        (math.log(period.first_token or seconds) - usual[LOG_FIRST_TOKEN].median) / _MIN_LOG_FACTOR,
    )


def decode_excess(baselines: Baselines, period: Period) -> float:
    """Scores how slow the steps are.

    Steps that are no slower than usual are no regression, however light their load.
    """
    if not (gap := period.token_gap):
        return 0.0
    longer = _GAP_GROWTH * math.log(prompts.other_kind(baselines, period))
    slower = (math.log(gap) - baselines.group[LOG_GAP].median - longer) / _MIN_LOG_FACTOR
    return min(slower, baselines.step_time.score(period)) if slower > 0 else slower


def queue_excess(baselines: Baselines, period: Period) -> float:
    """Scores how long the queue time is.

    Queue time is mostly 0 and now and then seconds, so it needs wider margins. Bursts drain between them.
    """
    if not period["waiting"]:
        return 0.0
    return baselines.group[QUEUE].reference.rise(period.queue_seconds, _least_wait(baselines), 2 * RARE)


def _least_wait(baselines: Baselines) -> float:
    return max(api_server.MIN_WAIT_SECONDS, 2 * math.exp(baselines.group[LOG_FIRST_TOKEN].median))


def comparison(usual: Learned, whole: Period, cause: str) -> Comparison:
    if cause == "decode":
        return Comparison(whole.token_gap or 0.0, math.exp(usual[LOG_GAP].median))
    return Comparison(whole.first_token or 0.0, math.exp(usual[LOG_FIRST_TOKEN].median))
