"""How a rule says why it is not firing: what it needs before it can judge, and the figures that it then sees."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple, TypeVar, cast

from detectors import phrases
from detectors.baselines.named import Baseline, Baselines, Learned, ModelT, periods_to_warm
from detectors.dialects import PROCESS_METRICS
from detectors.signals import SIGNALS
from detectors.window.group import Window
from detectors.window.periods import JUDGED_PERIODS, Period, combined
from detectors.window.pod import PodHistory

State = Literal["firing", "pending", "ok", "warming_up", "no_data", "inhibited", "disabled"]
SettingsT = TypeVar("SettingsT")

_PROGRESS_SIGNALS = ("generation_tokens", "steps")


class Standing(NamedTuple):
    state: State
    reason: str


@dataclass
class Look:
    """A group as all readouts see it, so that each sum is made once. It changes nothing."""

    window: Window
    baselines: Baselines

    @cached_property
    def answering(self) -> list[PodHistory]:
        return sorted(self.window.answering_pods(), key=lambda pod: pod.name)

    @cached_property
    def working(self) -> list[PodHistory]:
        return [pod for pod in self.answering if any(self.window.working_engines(pod))]

    @cached_property
    def lately(self) -> dict[str, Period]:
        """Each working pod's judged periods as one, as far as it has them."""
        return {pod.name: combined(pod.periods.kept[-JUDGED_PERIODS:]) for pod in self.working if pod.periods.kept}

    @cached_property
    def whole(self) -> Period:
        return combined(list(self.lately.values()))

    @cached_property
    def calm_periods(self) -> int:
        return max(_calm_periods(pod) for pod in self.working)

    @cached_property
    def given(self) -> set[str]:
        """The columns that any working pod has."""
        return set().union(*(period.work.keys() for period in self.lately.values()))

    @cached_property
    def span(self) -> str:
        return f"in the last {phrases.duration(max(period.seconds for period in self.lately.values()))}"

    def usual(self, baseline: Baseline[ModelT], pod: str = "") -> ModelT:
        learned = (self.baselines.pods.get(pod) or Learned()) if baseline.is_per_pod else self.baselines.group
        return cast(ModelT, learned.models.get(baseline.name) or baseline.model())

    def highest(self, measure: Callable[[Period], float | None]) -> tuple[str, float] | None:
        values = [(name, value) for name, period in self.lately.items() if (value := measure(period)) is not None]
        return max(values, key=lambda pair: pair[1], default=None)


Need = Callable[[Look], Standing | None]


@dataclass(frozen=True)
class Readout(Generic[SettingsT]):
    # Asked only once every need is met. Plain words mean that the rule is `ok`.
    figures: Callable[[Look, SettingsT], str | Standing]
    needs: tuple[Need, ...] = ()

    def read(self, look: Look, settings: SettingsT) -> Standing:
        said = next(filter(None, (need(look) for need in self.needs)), None) or self.figures(look, settings)
        return Standing("ok", said) if isinstance(said, str) else said


def answers(look: Look) -> Standing | None:
    return None if look.answering else Standing("no_data", "no model server of this group gives its metrics")


def engines(look: Look) -> Standing | None:
    return answers(look) or (None if look.working else Standing("inhibited", "every engine is stalled or asleep"))


def peers(look: Look) -> Standing | None:
    lacking = Standing("no_data", f"it compares pods, and {phrases.counted(len(look.working), 'pod')} is at work")
    return engines(look) or (lacking if len(look.working) < 2 else None)


def periods(count: int) -> Need:
    """In a row, of a pod that was neither new, stalled nor just back."""

    def need(look: Look) -> Standing | None:
        if lack := engines(look):
            return lack
        have = look.calm_periods
        return None if have >= count else _warming(look, have, count, "of undisturbed readings")

    return need


def series(*signals: str) -> Need:
    """Any one of these, from any pod."""

    def need(look: Look) -> Standing | None:
        if lack := engines(look) or (None if look.lately else _warming(look, 0, 1, "of readings")):
            return lack
        columns = [f"{name}_count" if SIGNALS[name].kind == "histogram" else name for name in signals]
        if look.given.intersection(columns):
            return None
        return _not_given(look.working[0], signals)

    return need


def progress(look: Look) -> Standing | None:
    """Without a counter, frozen gauges cannot be told from steady ones."""
    counters = (engine.counters for pod in look.answering for engine in pod.engines.values())
    is_counted = any(name in each for each in counters for name in _PROGRESS_SIGNALS)
    return answers(look) or (None if is_counted else _not_given(look.answering[0], _PROGRESS_SIGNALS))


def learned(baseline: Baseline[Any], least_periods: int | None = None) -> Need:
    """Of the group, or of any one pod. By default until it is warm."""

    def need(look: Look) -> Standing | None:
        wanted = least_periods or periods_to_warm(look.window.period_ms)
        pods = look.working if baseline.is_per_pod else look.working[:1]
        have = max((look.usual(baseline, pod.name).samples for pod in pods), default=0)
        return engines(look) or (None if have >= wanted else _warming(look, have, wanted, "of traffic to learn from"))

    return need


def router(look: Look) -> Standing | None:
    return None if look.window.router.latest else Standing("no_data", "no router of this group is scraped, or answers")


def cluster(look: Look) -> Standing | None:
    lacking = Standing("no_data", "this group has no kube-state-metrics that answers")
    return None if look.window.cluster.latest else lacking


def either(first: Need, second: Need) -> Need:
    return lambda look: second(look) and first(look)


def waiting_out(look: Look, since_ms: Mapping[str, int], limit_seconds: float, what: str) -> Standing | None:
    """For the oldest of those that are reported only after a time."""
    if not since_ms:
        return None
    name = min(since_ms, key=since_ms.__getitem__)
    lasted, limit = phrases.duration((look.window.now_ms - since_ms[name]) / 1000), phrases.duration(limit_seconds)
    return Standing("pending", f"{name} has {what} for {lasted}, of the {limit} that it must last")


def _not_given(pod: PodHistory, signals: Sequence[str]) -> Standing:
    metrics = {**PROCESS_METRICS, **pod.speaks.metrics}
    if names := list(dict.fromkeys(each.name for name in signals for each in metrics.get(name, ())[:1])):
        return Standing("no_data", f"no pod has given the series {' or '.join(names)}")
    return Standing("no_data", f"{pod.speaks.name} has no series for this: {SIGNALS[signals[0]].title}")


def _calm_periods(pod: PodHistory) -> int:
    return next((n for n, period in enumerate(reversed(pod.periods.kept)) if not period.is_calm), len(pod.periods.kept))


def _warming(look: Look, have: int, wanted: int, of_what: str) -> Standing:
    seen, needed, left = (phrases.duration(n * look.window.period_ms / 1000) for n in (have, wanted, wanted - have))
    return Standing("warming_up", f"it has {seen} of the {needed} {of_what} that it needs, so at least {left} to go")
