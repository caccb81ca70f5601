"""The ways in which one revision can serve worse than another, each at equal load."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from detectors.diagnosis import failures
from detectors.diagnosis.workload import shape_of
from detectors.planning.engine_limit import batch_of, line_through, seconds_per_request
from detectors.stats.contrast import STANDARD_ERRORS, Contrast, Reading, contrast, weighted_mean
from detectors.window.periods import MIN_REQUESTS, Period, combined
from detectors.window.revisions import Served

MIN_PERIODS = 5  # With fewer periods, their scatter is unknown, and a slow cold start passes for a regression.
_GAP_MARGIN = math.log(1.12)  # GPUs of one type differ by up to a tenth.
_MIN_GAPS = 30  # Fewer timed tokens in a period are the tail of one answer.
# Real step time bends with load, so this share of an allowance that follows a straight line may be wrong.
_LINE_ERROR = 0.25
_MOST_LOAD_FACTOR = 3  # No line is followed further than this multiple of the pace that was seen.
_LIKE_DRAFTS = 0.2  # Draft tokens in a step. With a larger difference, steps yield unlike numbers of tokens.
_FIRST_TOKEN_MARGIN, _MIN_FIRST_TOKEN_SECONDS = math.log(1.3), 0.02  # Less is lost in one step.
_FIRST_TOKEN_VARIANCE = 0.25  # The least variance of the log of the time to first token, from one request to the next.
_ACCEPTANCE_MARGIN_SHARE, _MIN_ACCEPTANCE_MARGIN = 0.15, 0.05
ACCEPTANCE_DEVIATION = 0.4  # Between requests, as a share of its mean.
_MOST_USUAL_SHARE_MARGIN = 0.25  # A share must double, unless it is large already.
_LIMIT_MARGIN, _MOST_BATCH_FACTOR = math.log(1.15), 4

# What is counted in a period, and among how many.
Share = Callable[[Period], tuple[float, float]]


class Difference(NamedTuple):
    """How two revisions differ in one measure.

    `size`, `error_bound`, `latest` and `margin` are on one scale, on which more is worse.
    """

    measure: str
    size: float
    error_bound: float
    latest: float
    # The least that matters.
    margin: float
    # These figures are in seconds or shares. The other revision's figure is what it would be at this one's load.
    own: float
    other: float


class Measure(NamedTuple):
    cause: str
    compare: Callable[[str, Sequence[Served], Sequence[Served]], Difference | None]


def _each(served: Sequence[Served]) -> Iterator[tuple[str, int, Period]]:
    return ((pod, each.at_ms, period) for each in served for pod, period in each.pods.items())


def _whole(served: Sequence[Served]) -> Period:
    return combined([period for _, _, period in _each(served)])


def _suffice(*sides: Sequence[Reading]) -> bool:
    return all(len({reading.at_ms for reading in side}) >= MIN_PERIODS for side in sides)


def _of_times(name: str, found: Contrast, margin: float, model_error: float = 0.0) -> Difference:
    """Builds a difference from a contrast between the logarithms of two times."""
    error_bound = math.hypot(found.error_bound, model_error)
    return Difference(
        name, found.difference, error_bound, found.latest, margin, math.exp(found.own), math.exp(found.other)
    )


class _Step(NamedTuple):
    pod: str
    at_ms: int
    tokens_per_second: float
    per_second: float
    gaps: float


def _steps(served: Sequence[Served], is_per_token: bool = False) -> list[_Step]:
    return [
        _Step(
            pod,
            at_ms,
            period.tokens_per_second,
            (1 + is_per_token * period["accepted_draft_tokens"] / gaps) / gap,
            gaps,
        )
        for pod, at_ms, period in _each(served)
        if (gaps := period["token_gap_seconds_count"]) >= _MIN_GAPS and (gap := period.token_gap)
    ]


def _mean_load(steps: Sequence[_Step]) -> float:
    return sum(step.tokens_per_second * step.gaps for step in steps) / sum(step.gaps for step in steps)


def _slope(*sides: Sequence[_Step]) -> tuple[float, float]:
    """Returns the steps a second that each further token a second costs, and the standard error of that.

    If a step takes a fixed time and some more for each token, its pace falls in a line with the throughput. The tokens
    in a step would not do as the load: slow steps gather more each, and would excuse themselves.
    """
    by_pod = defaultdict(list)
    for side, steps in enumerate(sides):
        for step in steps:
            by_pod[side, step.pod].append(step)
    loads = paces = both = 0.0
    for steps in by_pod.values():
        load, pace = _mean_load(steps), sum(s.per_second * s.gaps for s in steps) / sum(s.gaps for s in steps)
        for step in steps:
            loads += step.gaps * (step.tokens_per_second - load) ** 2
            paces += step.gaps * (step.per_second - pace) ** 2
            both += step.gaps * (step.tokens_per_second - load) * (step.per_second - pace)
    freedom = sum(map(len, sides)) - len(by_pod) - 1
    if loads < 1 or freedom < MIN_PERIODS:
        return 0.0, math.inf
    return max(0.0, -both / loads), math.sqrt(max(0.0, paces - both**2 / loads) / loads / freedom)


def _token_gap(name: str, own: Sequence[Served], other: Sequence[Served]) -> Difference | None:
    own_drafts, other_drafts = (
        _whole(side).ratio("draft_tokens", "token_gap_seconds_count") or 0.0 for side in (own, other)
    )
    is_per_token = abs(own_drafts - other_drafts) > _LIKE_DRAFTS
    own_steps, other_steps = _steps(own, is_per_token), _steps(other, is_per_token)
    if not (own_steps and other_steps):
        return None
    load, (slope, slope_error) = _mean_load(own_steps), _slope(own_steps, other_steps)

    def at_load(steps: list[_Step], slope: float) -> list[Reading]:
        readings = []
        for step in steps:
            pace = step.per_second + slope * (step.tokens_per_second - load)
            pace = min(max(pace, step.per_second / _MOST_LOAD_FACTOR), step.per_second * _MOST_LOAD_FACTOR)
            readings.append(Reading(step.pod, step.at_ms, -math.log(pace), step.gaps))
        return readings

    ours, theirs = at_load(own_steps, slope), at_load(other_steps, slope)
    if not _suffice(ours, theirs):
        return None
    as_seen, expected, other_load = (
        weighted_mean(at_load(other_steps, 0)),
        weighted_mean(theirs),
        _mean_load(other_steps),
    )
    if load <= other_load:  # Less load slows nothing, so at worst it was worth nothing.
        longest = weighted_mean(at_load(other_steps, max(0.0, slope - STANDARD_ERRORS * slope_error)))
    else:  # At worst all of a step's time is for its tokens.
        steepest = min(slope + STANDARD_ERRORS * slope_error, math.exp(-as_seen) / max(other_load, 1))
        longest = weighted_mean(at_load(other_steps, max(slope, steepest)))
    load_doubt = max(abs(longest - expected), _LINE_ERROR * abs(expected - as_seen))
    return _of_times(name, contrast(ours, theirs), _GAP_MARGIN, load_doubt)


def _first_token(name: str, own: Sequence[Served], other: Sequence[Served]) -> Difference | None:
    """Compares the time to first token.

    Longer prompts and more load each excuse a proportional rise, which favours the new revision.
    """
    ours, theirs = _whole(own), _whole(other)
    if min(ours.requests, theirs.requests) < 2 * MIN_REQUESTS:
        return None
    # A new pod's prefix cache fills slowly. One that never hits has been turned off, and that is no excuse.
    own_prompt, other_prompt = (
        (side.computed_prompt_tokens if ours["prefix_hits"] else side["prompt_tokens"]) / side.requests
        for side in (ours, theirs)
    )
    excuse = max(1.0, own_prompt / max(other_prompt, 1)) * max(
        1.0, ours.tokens_per_second / max(theirs.tokens_per_second, 1)
    )
    own_readings, other_readings = (
        [
            Reading(pod, at_ms, math.log(seconds * factor), period.requests)
            for pod, at_ms, period in _each(side)
            # With a queue, the first token tells of the queue.
            if (seconds := period.first_token) and period["waiting"] < period.engine_seconds
        ]
        for side, factor in ((own, 1.0), (other, excuse))
    )
    if not _suffice(own_readings, other_readings):
        return None
    found = contrast(own_readings, other_readings, _FIRST_TOKEN_VARIANCE)
    return _of_times(
        name, found, max(_FIRST_TOKEN_MARGIN, math.log1p(_MIN_FIRST_TOKEN_SECONDS / math.exp(found.other)))
    )


def _shares(served: Sequence[Served], share: Share) -> list[Reading]:
    counts = ((pod, at_ms, *share(period)) for pod, at_ms, period in _each(served))
    return [Reading(pod, at_ms, min(1.0, part / whole), whole) for pod, at_ms, part, whole in counts if whole]


def _bad_share(
    share: Share, margin: float, name: str, own: Sequence[Served], other: Sequence[Served]
) -> Difference | None:
    ours, theirs = _shares(own, share), _shares(other, share)
    if not _suffice(ours, theirs):
        return None
    # Were they alike, both would have the share of all. Half of the margin keeps a few rare events from deciding.
    pooled = min(max(weighted_mean([*ours, *theirs]), margin / 2), 0.5)
    found = contrast(ours, theirs, pooled * (1 - pooled))
    margin = max(margin, min(found.other, _MOST_USUAL_SHARE_MARGIN))
    return Difference(name, found.difference, found.error_bound, found.latest, margin, found.own, found.other)


def _failed(period: Period) -> tuple[float, float]:
    """Returns the failed and total requests. Shed load is left out, and an engine error with a 5xx counts once."""
    return max(period["http_server_errors"] - period["rejected"], period["failed"]), max(
        failures.answered(period), period["finished"]
    )


def _refused(period: Period) -> tuple[float, float]:
    return period["http_client_errors"], failures.answered(period)


def _of_answers(column: str) -> Share:
    return lambda period: (period[column], period["finished"])


def _accepted(period: Period) -> tuple[float, float]:
    """Returns the draft acceptance and its weight.

    Weighed by requests, since the drafts of one are alike. SGLang gives only the tokens of a step.
    """
    rate, length = period.ratio("accepted_draft_tokens", "draft_tokens"), period["accepted_length"]
    if rate is None and length:
        rate = max(0.0, 1 - period.engine_seconds / length)
    return (0.0, 0.0) if rate is None else (rate * period.requests, period.requests)


def _acceptance(name: str, own: Sequence[Served], other: Sequence[Served]) -> Difference | None:
    ours, theirs = ([each._replace(value=-each.value) for each in _shares(side, _accepted)] for side in (own, other))
    if not _suffice(ours, theirs):
        return None
    own_drafts, other_drafts = (
        _whole(side).ratio("draft_tokens", "token_gap_seconds_count") or 0.0 for side in (own, other)
    )
    if own_drafts > other_drafts + _LIKE_DRAFTS:
        return None  # Longer drafts are accepted less often by design.
    found = contrast(ours, theirs, (ACCEPTANCE_DEVIATION * weighted_mean(theirs)) ** 2)
    margin = max(_MIN_ACCEPTANCE_MARGIN, _ACCEPTANCE_MARGIN_SHARE * -found.other)
    return Difference(name, found.difference, found.error_bound, found.latest, margin, -found.own, -found.other)


def _engine_limit(name: str, own: Sequence[Served], other: Sequence[Served]) -> Difference | None:
    """Compares the engines' limits for the same requests.

    This counts only where the pods state a different cap or cache, because slow steps have their own measure.
    """
    ours, theirs, (new, old) = _whole(own), _whole(other), (own[-1], other[-1])
    smaller = old.cache_tokens / new.cache_tokens if old.cache_tokens and new.cache_tokens else 1.0
    own_cap, other_cap = (new.cap, old.cap) if new.cap and old.cap else (None, None)
    own_steps, other_steps = _steps(own), _steps(other)
    if not (own_steps and other_steps):
        return None
    if theirs.requests < 2 * MIN_REQUESTS or not (ours.token_gap and theirs.token_gap):
        return None
    shape = shape_of(theirs)
    batches = batch_of(shape._replace(cache_share=shape.cache_share * smaller), own_cap), batch_of(shape, other_cap)
    # Far above the usual batch, a cap that nobody states may be all that binds.
    if not own_cap and min(batches) >= _MOST_BATCH_FACTOR * theirs["running"] / theirs.engine_seconds:
        return None
    pace_slope = _slope(own_steps, other_steps)[0]
    slope = pace_slope / (1 / theirs.token_gap + pace_slope * theirs.tokens_per_second)
    own_rate, other_rate = (
        1 / seconds_per_request(shape, line_through(side, slope), batch)
        for side, batch in zip((ours, theirs), batches, strict=True)
    )
    is_alike = own_cap == other_cap and abs(math.log(smaller)) < _LIMIT_MARGIN
    size = 0.0 if is_alike else math.log(other_rate / own_rate)
    return Difference(name, size, _LINE_ERROR * abs(size), size, _LIMIT_MARGIN, own_rate, other_rate)


# The worst first, and a cause before what follows from it. The names are keys of the evidence.
MEASURES = {
    "failed_share": Measure("errors", partial(_bad_share, _failed, 0.01)),
    "refused_share": Measure("errors", partial(_bad_share, _refused, 0.05)),
    "corrupted_share": Measure("output", partial(_bad_share, _of_answers("corrupted"), 0.01)),
    "empty_share": Measure("output", partial(_bad_share, _of_answers("empty_answers"), 0.05)),
    "cut_off_share": Measure("output", partial(_bad_share, _of_answers("cut_off"), 0.1)),
    "accepted_draft_share": Measure("draft_acceptance", _acceptance),
    "token_gap_seconds": Measure("token_gap", _token_gap),
    "first_token_seconds": Measure("first_token", _first_token),
    "engine_limit_per_second": Measure("capacity", _engine_limit),
}
