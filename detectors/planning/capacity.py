"""A group's limit in requests a second: from the cost of its steps, and from the saturation that has been seen."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from detectors.diagnosis.api_server import is_behind
from detectors.diagnosis.engine_state import working_pods
from detectors.diagnosis.facts import Facts, once_a_period, once_a_round
from detectors.diagnosis.workload import OTHER_SHAPE, Shape, served_in, shape_of
from detectors.planning.engine_limit import (
    StepLine,
    batch_of,
    bound_of,
    line_through,
    seconds_in_chunks,
    seconds_per_request,
)
from detectors.stats.baselines import Baseline, Baselines
from detectors.stats.models import FadingNormal
from detectors.stats.noise import CLEAR, FEW_EVENTS, relative_error
from detectors.stats.service import Saturation, Service
from detectors.stats.step_time import StepCost
from detectors.verdicts import Bottleneck
from detectors.window.engine import EngineHistory
from detectors.window.periods import MIN_REQUESTS, SHORT_PERIODS, Period
from detectors.window.pod import PodHistory

_MIN_REQUESTS = 2 * MIN_REQUESTS
_MIN_STEP_SAMPLES = 4
_LEAST_RATE = 0.001  # Requests a second on one engine.
_FEW_TOKENS = 20  # Added to both sides of a comparison: 2 tokens against 6 is no other kind of request.
# Ratios of a past saturation's figures to the present ones. Beyond these, a fault made that saturation, or steps or the
# cache have changed since.
_LIKE_GAP, _LIKE_CACHE = (0.85, 1.5), 1.4
_REFUTED = 1.15  # The engines have since served this many times as much.
_UNKNOWN_LOAD_SHARE = 0.3
_MOST_BEYOND_PEAK = 2  # Without a known cap, one may lie anywhere above the most requests seen running.
# The least relative error of any limit, and the relative error of one request's cost.
_LEAST_ERROR, _REQUEST_ERROR = 0.05, 1.5
_BEND = 0.3  # Real steps slow more than in a line, so this share of what is extrapolated may not be there.
_BOUNDS: dict[str, Bottleneck] = {
    "concurrency_cap": "concurrency_cap",
    "kv_cache": "kv_cache",
    "capacity": "kv_cache",
    "prefill": "prefill",
}


def _log_tokens(tokens: float) -> float:
    return math.log(tokens + _FEW_TOKENS)


# The requests on which the cost of a step has been learned.
_PROMPTS = Baseline(
    "log_prompt_tokens",
    FadingNormal,
    lambda period: _log_tokens(shape_of(period).prompt_tokens),
    min_requests=FEW_EVENTS,
)
_OUTPUTS = Baseline(
    "log_output_tokens",
    FadingNormal,
    lambda period: _log_tokens(shape_of(period).output_tokens),
    min_requests=FEW_EVENTS,
)
BASELINES = (_PROMPTS, _OUTPUTS)


class Limit(NamedTuple):
    """An estimate of the most that can be served, with its range, in requests a second."""

    low: float
    estimate: float
    high: float
    bound_by: Bottleneck | None
    # What it rests on, in words.
    basis: str

    def times(self, factor: float) -> "Limit":
        return Limit(self.low * factor, self.estimate * factor, self.high * factor, self.bound_by, self.basis)


class Unknown(NamedTuple):
    reason: str
    is_warming_up: bool = False


@once_a_round
def serving_pods(facts: Facts) -> list[PodHistory]:
    return [pod for pod in working_pods(facts) if not (pod.terminating or (pod.life and pod.is_unready))]


@once_a_round
def serving_engines(facts: Facts) -> list[EngineHistory]:
    now_ms, engines = facts.window.now_ms, [each for pod in serving_pods(facts) for each in pod.engines.values()]
    return [engine for engine in engines if engine.seen_at_ms == now_ms != engine.disturbed_at_ms]


def cap_of(service: Service, engines: Sequence[EngineHistory]) -> float | None:
    stated = [engine.max_running for engine in engines if engine.max_running]
    return service.stated_cap or (fmean(stated) if stated else service.plateau)


@once_a_round
def limit_of(facts: Facts) -> Limit | Unknown:
    if not (engines := serving_engines(facts)):
        return Unknown("no engine is serving")
    cap, peak_running = cap_of(facts.baselines.service, engines), max([engine.peak_running for engine in engines])
    found = _limit_of_one_engine(facts, cap, peak_running)
    return found if isinstance(found, Unknown) else found.times(len(engines))


@once_a_period
def _limit_of_one_engine(facts: Facts, cap: float | None, peak_running: float) -> Limit | Unknown:
    baselines, service, recent = facts.baselines, facts.baselines.service, facts.baselines.service.recent
    if held := next((pod.name for pod in facts.window.answering if is_behind(pod)), None):
        return Unknown(f"the API server of {held} holds requests back from its engine")
    if recent and not recent.counts_requests:
        return Unknown("the server does not count its requests")
    if recent is None or recent.requests < _MIN_REQUESTS:
        so_far = f"{recent.requests if recent else 0:.0f} of {_MIN_REQUESTS}"
        return Unknown(f"an estimate needs more requests of a similar size ({so_far} seen so far)", True)
    seen = _as_seen(service.saturation, recent, baselines.step_time.cost, cap) if service.saturation else None
    found = seen or _as_modelled(baselines, recent, cap, peak_running)
    return (
        found
        if isinstance(found, Unknown) or found.low >= _LEAST_RATE
        else Unknown("the metrics give no plausible time per request")
    )


def replicas_for(requests_per_second: float, limit: Limit, pods: int, utilization: float) -> int:
    """Returns the replicas that this demand needs. It is never 0, which is for the autoscaler to decide."""
    return max(1, math.ceil(pods * requests_per_second / (utilization * limit.estimate)))


def _as_seen(saturation: Saturation, recent: Period, cost: StepCost, cap: float | None) -> Limit | None:
    """Returns what a full engine served, allowing for the difference between those requests and today's."""
    full = saturation.served
    if saturation.periods < SHORT_PERIODS or full.requests < _MIN_REQUESTS:
        return None
    then, now = shape_of(full), shape_of(recent)
    if not _are_alike(then, now):
        return None
    if saturation.cause in ("kv_cache", "capacity") and _cache_per_token(then) > _LIKE_CACHE * _cache_per_token(now):
        return None
    rate, bound = served_in(full) / full.engine_seconds, _BOUNDS.get(saturation.cause)
    if recent.tokens_per_step and full.token_gap:
        line = line_through(recent, _slope(cost, recent)[0])
        slower = full.token_gap / line.gap_at(full.tokens_per_step)
        if cost.samples >= _MIN_STEP_SAMPLES and not _LIKE_GAP[0] <= slower <= _LIKE_GAP[1]:
            return None
        held = cap or (None if bound == "kv_cache" else max(1.0, full["running"] / full.engine_seconds))
        rate *= _rate(now, line, batch_of(now, held)) / _rate(then, line, batch_of(then, held))
    else:
        rate *= (then.prompt_tokens + then.output_tokens + 1) / (now.prompt_tokens + now.output_tokens + 1)
    if served_in(recent) / recent.engine_seconds > _REFUTED * rate:
        return None
    factor = _error_factor(min(full.requests, recent.requests))
    return Limit(rate / factor, rate, rate * factor, bound, "the throughput of its engines while requests were queued")


def _slope(cost: StepCost, recent: Period) -> tuple[float, float]:
    """Returns the seconds that a token adds to a step, and their error. Until loads have differed, it is a guess."""
    guess = _UNKNOWN_LOAD_SHARE * (recent.token_gap or 0) / recent.tokens_per_step
    return (cost.samples >= _MIN_STEP_SAMPLES and cost.slope) or (guess, guess)


def _are_alike(one: Shape, other: Shape) -> bool:
    tokens = (abs(_log_tokens(a) - _log_tokens(b)) for a, b in zip(one[:2], other[:2], strict=True))
    return max(tokens) <= OTHER_SHAPE


def _cache_per_token(shape: Shape) -> float:
    return shape.cache_share / (shape.prompt_tokens + shape.output_tokens + _FEW_TOKENS)


def _as_modelled(baselines: Baselines, recent: Period, cap: float | None, peak_running: float) -> Limit | Unknown:
    cost, shape = baselines.step_time.cost, shape_of(recent)
    if not recent.tokens_per_step:
        return Unknown(
            "the server exports no inter-token latency, so the limit is known only once requests have queued"
        )
    levels = [baselines.group[each] for each in BASELINES]
    if cost.samples < _MIN_STEP_SAMPLES or not all(level.samples for level in levels):
        return Unknown(
            "inferwatch is still measuring how fast the engines generate tokens, "
            "which takes a few minutes of traffic without an incident",
            True,
        )
    for what, tokens, level in zip(("prompts", "answers"), shape, levels, strict=False):
        if abs(level.reference.rise(_log_tokens(tokens), OTHER_SHAPE, CLEAR)) > 1:
            usual = max(0.0, math.exp(level.mean) - _FEW_TOKENS)
            return Unknown(
                f"{what} now average {tokens:.0f} tokens, but the limit was learned on {what} of {usual:.0f} tokens"
            )
    (slope, slope_error), batch = _slope(cost, recent), batch_of(shape, cap)
    line, steep, flat = (line_through(recent, each) for each in (slope, slope + slope_error, slope - slope_error))
    least_batch = batch if cap else min(batch, max(peak_running, 1.0))
    unchunked = _rate(shape, line, batch)
    is_chunked = (chunked_seconds := seconds_in_chunks(recent, shape, line, 1 / unchunked)) > 1 / unchunked
    rate = 1 / chunked_seconds if is_chunked else unchunked
    if rate > _MOST_BEYOND_PEAK * _rate(shape, line, least_batch):
        return Unknown("the cap on running requests is unknown until it is reached, so set max_num_seqs in the config")
    # Which line is the worse depends on whether the steps will grow.
    rates = [rate, *(_rate(shape, each, size) for each in (steep, flat) for size in (least_batch, batch))]
    unseen_share = max(0.0, 1 - served_in(recent) / recent.engine_seconds / rate)
    load_share = line.seconds_per_token * (shape.prompt_tokens + shape.output_tokens) * rate
    factor = _error_factor(recent.requests)
    low = min(rates) / factor * (1 - _BEND * unseen_share * load_share)
    high = min(max(rates), _MOST_BEYOND_PEAK * rate) * factor
    return Limit(
        low,
        rate,
        high,
        "prefill" if is_chunked else bound_of(shape, line, cap),
        "the measured speed of its engines",
    )


def _rate(shape: Shape, line: StepLine, batch: float) -> float:
    return 1 / seconds_per_request(shape, line, batch)


def _error_factor(requests: float) -> float:
    return 1 + _LEAST_ERROR + _REQUEST_ERROR * relative_error(requests)
