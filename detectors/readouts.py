"""How a rule says why it is not firing: what it needs before it can judge, and the figures that it then sees."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from detectors import phrases
from detectors.diagnosis.engine_state import working_pods
from detectors.diagnosis.facts import Facts, GroupSpan, once_a_period, recent_spans, recent_total
from detectors.dialects import PROCESS_METRICS
from detectors.signals import SIGNALS
from detectors.stats.baselines import Baseline, periods_to_warm
from detectors.verdicts import RuleState, State
from detectors.window.periods import Period, bits_of
from detectors.window.pod import PodHistory

SettingsT = TypeVar("SettingsT")
# Returns why the rule cannot judge, or None if this need is met.
Need = Callable[[Facts], RuleState | None]

_PROGRESS_SIGNALS = ("generation_tokens", "steps")


@dataclass(frozen=True)
class Readout(Generic[SettingsT]):
    # It is asked only once every need is met. Plain words mean that the rule is `ok`.
    figures: Callable[[Facts, SettingsT], str | RuleState]
    needs: tuple[Need, ...] = ()

    def read(self, facts: Facts, settings: SettingsT) -> RuleState:
        for need in self.needs:
            if lack := need(facts):
                return lack
        said = self.figures(facts, settings)
        return RuleState("ok", said) if isinstance(said, str) else said


class Requirement(NamedTuple):
    """Something that a rule requires besides its threshold."""

    # What the status says while it is not met.
    lack: str
    # A rule's last requirement is left at False. If the others are met and the rule does not fire, it is the reason.
    is_met: bool = False
    # Whether the rule is `pending` while it is not met, because the fault only has to go on.
    is_a_matter_of_time: bool = False


def against_threshold(seen: str, threshold: str, is_reached: bool, *requirements: Requirement) -> RuleState:
    """Gives a figure with its threshold and, once the threshold is reached, the first requirement that is unmet."""
    if not is_reached:
        return RuleState("ok", f"{seen} (threshold: {threshold})")
    unmet = next(each for each in requirements if not each.is_met)
    state: State = "pending" if unmet.is_a_matter_of_time else "ok"
    return RuleState(state, f"{seen}. The threshold ({threshold}) is reached, but {unmet.lack}")


def lasting(what: str, seconds: float, needed_seconds: float) -> Requirement:
    lack = f"{what} for {phrases.duration(seconds)} of the {phrases.duration(needed_seconds)} needed"
    return Requirement(lack, seconds >= needed_seconds, is_a_matter_of_time=True)


def of_periods(facts: Facts, count: int) -> str:
    """Returns the length of that many periods, in words."""
    return phrases.duration(count * facts.window.period_ms / 1000)


@once_a_period
def lately(facts: Facts) -> dict[str, Period]:
    """Returns the sum of each working pod's recent periods, by pod name."""
    spans = recent_spans(facts)
    return {pod.name: spans[pod].whole for pod in working_pods(facts) if pod in spans}


@once_a_period
def whole(facts: Facts) -> Period:
    """Returns the sum of the recent periods of all working pods. There must be at least one period."""
    spans, total = recent_spans(facts), recent_total(facts)
    if total and len(lately(facts)) == len(spans):
        return total
    return GroupSpan({pod: spans[pod] for pod in working_pods(facts) if pod in spans}).whole


@once_a_period
def span(facts: Facts) -> str:
    return f"in the last {phrases.duration(max(period.seconds for period in lately(facts).values()))}"


def highest(facts: Facts, measure: Callable[[Period], float | None]) -> tuple[str, float] | None:
    values = [(name, value) for name, period in lately(facts).items() if (value := measure(period)) is not None]
    return max(values, key=lambda pair: pair[1], default=None)


def answers(facts: Facts) -> RuleState | None:
    return None if facts.window.answering else RuleState("no_data", "no model server of this group returns metrics")


def engines(facts: Facts) -> RuleState | None:
    return (
        None if working_pods(facts) else answers(facts) or RuleState("inhibited", "every engine is stalled or asleep")
    )


def peers(facts: Facts) -> RuleState | None:
    if len(working_pods(facts)) > 1:
        return None
    return engines(facts) or RuleState("no_data", "this rule compares pods, and only 1 pod is working")


def periods(count: int) -> Need:
    """Requires that some pod has had that many periods in a row without being new, stalled or just back."""

    def need(facts: Facts) -> RuleState | None:
        if (have := _calm_periods(facts)) >= count:
            return None
        return engines(facts) or _warming(facts, have, count, "of undisturbed metrics")

    return need


def series(*signals: str) -> Need:
    """Requires that some pod exports one of these signals."""
    wanted = bits_of(f"{name}_count" if SIGNALS[name].kind == "histogram" else name for name in signals)

    def need(facts: Facts) -> RuleState | None:
        if not lately(facts):
            return engines(facts) or _warming(facts, 0, 1, "of metrics")
        return None if whole(facts).given & wanted else _not_given(working_pods(facts)[0], signals)

    return need


def progress(facts: Facts) -> RuleState | None:
    """Requires a counter of progress, without which frozen gauges look like steady ones."""
    counters = (engine.counters for pod in facts.window.answering for engine in pod.engines.values())
    if any(name in each for each in counters for name in _PROGRESS_SIGNALS):
        return None
    return answers(facts) or _not_given(facts.window.answering[0], _PROGRESS_SIGNALS)


def learned(baseline: Baseline[Any], least_periods: int | None = None) -> Need:
    """Requires that the group or some pod has learned this baseline for that long, by default until it is warm."""

    def need(facts: Facts) -> RuleState | None:
        wanted, baselines, have = least_periods or periods_to_warm(facts.window.period_ms), facts.baselines, 0
        for pod in working_pods(facts):
            usual = (baselines.of_pod(pod.name) if baseline.source == "pod" else baselines.group)[baseline]
            if (have := max(have, usual.samples)) >= wanted:
                return None
        return engines(facts) or _warming(facts, have, wanted, "of traffic")

    return need


def router(facts: Facts) -> RuleState | None:
    return (
        None
        if facts.window.router.latest
        else RuleState("no_data", "no router of this group is scraped, or none answers")
    )


def cluster(facts: Facts) -> RuleState | None:
    if facts.window.cluster.latest:
        return None
    return RuleState("no_data", "kube-state-metrics is not scraped for this group, or does not answer")


def either(first: Need, second: Need) -> Need:
    return lambda facts: (lack := first(facts)) and second(facts) and lack


def waiting_out(facts: Facts, since_ms: Mapping[str, int], limit_seconds: float, what: str) -> RuleState | None:
    """Describes the oldest of the things that are reported only after a time."""
    if not since_ms:
        return None
    name = min(since_ms, key=since_ms.__getitem__)
    lasted, limit = phrases.duration((facts.window.now_ms - since_ms[name]) / 1000), phrases.duration(limit_seconds)
    return RuleState("pending", f"{name} has {what} for {lasted} (threshold: {limit})")


def _not_given(pod: PodHistory, signals: Sequence[str]) -> RuleState:
    metrics = (pod.speaks.metrics.get(name) or PROCESS_METRICS.get(name) for name in signals)
    if names := list(dict.fromkeys(each[0].name for each in metrics if each)):
        return RuleState("no_data", f"no pod has exported the series {' or '.join(names)}")
    return RuleState("no_data", f"{pod.speaks.name} has no series for this: {SIGNALS[signals[0]].title}")


@once_a_period
def _calm_periods(facts: Facts) -> int:
    kept = (pod.periods.kept for pod in working_pods(facts))
    return max((([period.is_calm for period in reversed(each)] + [False]).index(False) for each in kept), default=0)


def _warming(facts: Facts, have: int, wanted: int, of_what: str) -> RuleState:
    seen, needed, left = (of_periods(facts, count) for count in (have, wanted, wanted - have))
    return RuleState("warming_up", f"learning: {seen} {of_what} seen, {needed} needed (at least {left} to go)")
