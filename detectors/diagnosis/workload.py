"""What kind of traffic a group gets: from independent clients or from a closed loop, and in requests of what shape."""

import math
from enum import Enum, auto
from typing import NamedTuple

from detectors.diagnosis.facts import Facts, kept_total, once_a_period, once_a_round
from detectors.window.periods import Period, combined
from detectors.window.pod import PodHistory

# Under the first, the two counters are only out of step. The second keeps a broken one from hiding every queue.
_SEVERAL_PER_CALL, _MOST_PER_CALL = 1.5, 16
_ASSUMED_PER_CALL = 3  # The inputs per call of an embedding server that does not count its calls.
# Calls differ in their number of inputs, which doubles the variance, and in the inputs' length, which doubles it again.
_DISPERSION_PER_FURTHER_INPUT = 4
_RECOMPUTED_SHARE = 0.6
OTHER_SHAPE = math.log(2)  # Requests with twice the tokens are of another kind.


class Workload(Enum):
    """A batch job is a closed loop: its clients send a new request only as an old one ends."""

    BATCH_JOB = auto()
    BATCH_JOB_STARTING = auto()
    BATCH_JOB_FINISHING = auto()
    # The evidence is weaker than for a job that began on an idle group.
    POSSIBLE_BATCH_JOB = auto()


@once_a_round
def workload_of(facts: Facts) -> frozenset[Workload]:
    """Returns the group's kinds of workload. The set is empty for independent clients, and for an idle group."""
    window, loop, totals = facts.window, facts.window.closed_loop, facts.window.totals
    is_running = bool(totals) and loop.is_running(window.now_ms, totals)
    holds = {
        Workload.BATCH_JOB: is_running,
        Workload.BATCH_JOB_STARTING: is_running and loop.has_just_begun(totals),
        Workload.BATCH_JOB_FINISHING: is_running and loop.is_finishing(totals),
        Workload.POSSIBLE_BATCH_JOB: loop.possible_level is not None,
    }
    return frozenset(kind for kind, is_so in holds.items() if is_so)


def runs_batch_job(facts: Facts) -> bool:
    return bool(facts.window.closed_loop.level) and Workload.BATCH_JOB in workload_of(facts)


@once_a_period
def dispersion(facts: Facts, pod: PodHistory | None = None) -> float:
    """Returns how many times more the arriving work varies than it would if each call held one request.

    A call with several inputs, as to an embedding server, puts that many requests in the queue at a stroke. The queues
    that chance makes are deeper by this factor, and a count of requests says that much less.
    """
    if (
        whole := kept_total(facts) if pod is None else combined(pod.periods.kept) if pod.periods.kept else None
    ) is None:
        return 1.0
    if whole["http_requests"]:
        per_call = min(whole["finished"] / whole["http_requests"], _MOST_PER_CALL)
    else:
        is_embedding = whole["finished"] and "generation_tokens" in whole and not whole["generation_tokens"]
        per_call = _ASSUMED_PER_CALL if is_embedding else 1
    return 1 + _DISPERSION_PER_FURTHER_INPUT * (per_call - 1) if per_call >= _SEVERAL_PER_CALL else 1.0


class Shape(NamedTuple):
    """The mean request. Cached prompt tokens cost nothing, and are left out."""

    prompt_tokens: float
    output_tokens: float
    steps: float
    cache_share: float
    # What it will compute again in a full cache, after preemptions. The more an answer grows, the likelier one is.
    recomputed_tokens: float


def shape_of(period: Period) -> Shape:
    """Returns the mean request of a period, which must have requests."""
    served, requests = served_in(period), period.requests
    prompt, output = period["prompt_tokens"] / requests, period["generation_tokens"] / served
    return Shape(
        period.computed_prompt_tokens / requests,
        output,
        period["token_gap_seconds_count"] / served + 1,
        period.ratio("kv_usage", "running") or 0.0,
        _RECOMPUTED_SHARE * prompt * output / max(1.0, prompt + output),
    )


def served_in(period: Period) -> float:
    """Estimates the requests that a period's tokens belong to.

    While the load changes, the tokens are those of more requests than have ended, and of fewer than have begun.
    """
    requests = period.requests
    return (requests + (min(departed_in(period), max(requests, period["finished"])) or requests)) / 2


def departed_in(period: Period) -> float:
    """Returns the requests that have finished, or that their clients have given up on."""
    return max(period["finished"] or period["queue_seconds_count"], period["http_requests"])


def completed_in(period: Period) -> float:
    return period["finished"] - period["aborted"]


def abandoned_share(period: Period) -> float:
    """Returns the share of requests that clients abandoned.

    A client that leaves is closed as 2xx, and has no reason for finishing or, in some releases, `abort`.
    """
    closed = period["http_requests"]
    return max(0.0, 1 - completed_in(period) / closed) if closed and "finished" in period else 0.0


def is_mostly_abandoned(period: Period) -> bool:
    """Whether clients abandoned at least half of the requests.

    Healthy clients abort up to a quarter of their requests. Answers that are cut short distort a request's shape.
    """
    return abandoned_share(period) >= 1 / 2
