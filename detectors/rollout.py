"""A group's rollout, as its status gives it."""

from dataclasses import dataclass
from typing import Literal

from detectors.diagnosis.facts import Facts, once_a_period
from detectors.incidents.register import Incidents
from detectors.planning.rollouts import Pair, RolloutResult, RolloutVerdict, changes_between, compare, pair_in
from detectors.rule import Context
from detectors.rules import rollout_regression
from detectors.settings import Settings
from detectors.window.group import Window

# `beside`: both revisions serve. `alone`: the candidate has replaced the baseline, and is still compared with its past.
# `finished`: that comparison has ended. `reversed`: the candidate's pods are giving way to the baseline's.
Stage = Literal["beside", "alone", "finished", "reversed"]

_CURRENT_PERIODS = 10  # Thin traffic can leave a canary without a request for a few minutes.


@dataclass(slots=True)
class Measured:
    """One measure of both revisions. The baseline's figure is what it would be at the candidate's load."""

    measure: str
    baseline: float
    candidate: float
    is_worse: bool


@dataclass(slots=True)
class Rollout:
    baseline: str
    candidate: str
    verdict: RolloutVerdict
    measures: list[Measured]
    # What differs in the pods' image and cache settings.
    changes: list[str]
    stage: Stage = "finished"
    # The time since the candidate first appeared.
    age_seconds: float = 0.0
    # Whether the verdict rests on recent traffic of a process that still runs.
    is_current: bool = False


def rollout_of(facts: Facts, incidents: Incidents, settings: Settings) -> Rollout | None:
    """Returns the current rollout, even with the rule off. The verdict is `worse` while an incident says so."""
    window = facts.window
    if (pair := pair_in(window)) is None:
        return None
    rule = rollout_regression.RULE
    context = Context(rule.name, incidents.open_for(rule.name))
    found = _compared(facts, settings.of(rule, window.group.model).sensitivity, pair.candidate.name, pair.baseline.name)
    return Rollout(
        pair.baseline.name,
        pair.candidate.name,
        "worse" if rollout_regression.is_announced(window, context, pair) else found.verdict,
        [Measured(each.measure, round(each.other, 4), round(each.own, 4), each in found.worse) for each in found.all],
        changes_between(*pair),
        _stage(window, pair),
        (window.now_ms - pair.candidate.since_ms) / 1000,
        _is_current(window, pair),
    )


@once_a_period
def _compared(facts: Facts, sensitivity: float, candidate: str, baseline: str) -> RolloutResult:
    known = facts.window.revisions.known
    return compare(Pair(known[baseline], known[candidate]), 1 / sensitivity)


def _stage(window: Window, pair: Pair) -> Stage:
    baseline, candidate = pair
    staying = [pod for pod in window.present if not pod.terminating]
    is_shrinking = candidate.shrank_at_ms > candidate.spread_at_ms or any(
        pod.terminating for pod in window.present if pod.revision == candidate.name
    )
    if is_shrinking and baseline.spread_at_ms > max(candidate.spread_at_ms, baseline.since_ms):
        return "reversed"
    if candidate.settled:
        return "finished"
    return "beside" if any(pod.revision == baseline.name and not pod.is_down for pod in staying) else "alone"


def _is_current(window: Window, pair: Pair) -> bool:
    return any(
        window.now_ms - last.at_ms <= _CURRENT_PERIODS * window.period_ms
        and pod.name in last.pods
        and not pod.terminating
        and max(pod.first_seen_ms, pod.revision_since_ms, pod.restarted_at_ms or 0) < last.at_ms
        for last in pair.candidate.served[-1:]
        for pod in window.present
    )
