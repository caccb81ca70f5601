"""A rule of the user's own: a gauge, a rate, a ratio or a quantile crosses a limit for a time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

from detectors import phrases
from detectors.diagnosis.facts import Facts
from detectors.panels import Charts, Measure, Panel
from detectors.readouts import Readout
from detectors.rule import Context, OwnSettings, Rule
from detectors.signals import Histogram
from detectors.verdicts import FINE, Advice, Assessment, Diagnosis, RuleState, Verdicts, evidence
from detectors.window.group import Window
from detectors.window.histograms import observed_between, quantile
from detectors.window.pod import PodHistory


@dataclass(frozen=True, kw_only=True)
class Threshold(OwnSettings):
    metric: str
    labels: tuple[tuple[str, str], ...] = ()
    is_rate: bool = False
    # What a ratio divides by.
    per: str | None = None
    per_labels: tuple[tuple[str, str], ...] = ()
    quantile: float | None = None
    limit: float
    is_upper_limit: bool = True
    advice: Advice

    def changed(self, keys: Mapping[str, Any]) -> Self:
        return replace(self, **{"limit" if key in ("above", "below") else key: value for key, value in keys.items()})

    @property
    def series_names(self) -> tuple[str, ...]:
        if self.quantile is not None:
            return (f"{self.metric}_bucket",)
        return (self.metric, self.per) if self.per else (self.metric,)

    @property
    def reads(self) -> tuple[object, ...]:
        """A key that is equal for two rules that can share their readings."""
        return self.name, self.series_names, self.labels, self.per_labels, self.is_rate

    @property
    def subject(self) -> str:
        if self.quantile is not None:
            return f"p{100 * self.quantile:g} of {self.metric}"
        return f"{self.metric} per {self.per}" if self.per else self.metric


def assess(facts: Facts, threshold: Threshold, context: Context) -> Assessment:
    window = facts.window
    verdicts: Verdicts = {}
    for pod in window.expected:
        if (value := _value(window, pod, threshold)) is None:
            continue
        if value <= threshold.limit if threshold.is_upper_limit else value >= threshold.limit:
            verdicts[pod.subject] = FINE
            continue
        side, unit = (
            "above" if threshold.is_upper_limit else "below",
            "/s" if threshold.is_rate and not threshold.per else "",
        )
        summary = (
            f"{threshold.subject} on {pod.name} is {value:.4g}{unit}, and has been {side} "
            f"{threshold.limit:g}{unit} for at least {phrases.duration(threshold.for_seconds)}"
        )
        numbers = evidence(value=value, limit=threshold.limit)
        verdicts[pod.subject] = Diagnosis(
            side, summary, numbers, threshold.advice, window.now_ms, threshold.severity, harm=0
        )
    return verdicts


def _value(window: Window, pod: PodHistory, threshold: Threshold) -> float | None:
    if threshold.per or threshold.quantile is not None:
        counts = pod.watched_counts.get(threshold.name)
        return (
            _of_counts([each for _, each in counts], threshold) if counts and counts[-1][0] == window.now_ms else None
        )
    readings = pod.watched.get(threshold.name)
    if not readings or readings[-1][0] != window.now_ms or (threshold.is_rate and len(readings) < 2):
        return None
    return _rate(readings) if threshold.is_rate else readings[-1][1]


def _of_counts(counts: list[Histogram], threshold: Threshold) -> float | None:
    """Returns the ratio or quantile, or None while nothing is counted. A histogram falls silent in a hang too."""
    counted: Histogram | None = counts[-1]
    if threshold.is_rate or threshold.quantile is not None:
        since_restart = max((n for n in range(1, len(counts)) if counts[n].count < counts[n - 1].count), default=0)
        counted = observed_between(counts[since_restart], counts[-1])
    if threshold.quantile is not None:
        return quantile(threshold.quantile, counted)
    return counted.sum / counted.count if counted and counted.count else None


def _rate(readings: list[tuple[int, float]]) -> float:
    """Returns a counter's rate. A fall means that the counter has restarted from 0."""
    increase = sum(after - before if after >= before else after for (_, before), (_, after) in pairwise(readings))
    return increase * 1000 / (readings[-1][0] - readings[0][0])


def _figures(facts: Facts, settings: Threshold) -> str | RuleState:
    values = [value for pod in facts.window.expected if (value := _value(facts.window, pod, settings)) is not None]
    if not values:
        return RuleState("no_data", f"no target has exported a value of {settings.subject}")
    word, value = ("highest", max(values)) if settings.is_upper_limit else ("lowest", min(values))
    what = "rate" if settings.is_rate and not settings.per else "value"
    return f"the {word} {what} is {value:.4g} (threshold: {settings.limit:g})"


def create_rule(threshold: Threshold) -> Rule[Threshold]:
    name = threshold.name
    if threshold.quantile is not None:
        measure = Measure(name, "quantile", quantile=threshold.quantile, is_watched=True)
    elif threshold.per:
        measure = Measure(name, "ratio" if threshold.is_rate else "gauge", f"{name}/count", is_watched=True)
    else:
        measure = Measure(name, "rate" if threshold.is_rate else "gauge", is_watched=True)
    panel = Panel(name + (", per second" if measure.kind == "rate" else ""), measure=measure)
    return Rule(
        threshold.name,
        title=threshold.name,
        noun=threshold.name,
        defaults=threshold,
        assess=assess,
        readout=Readout(_figures),
        stands_alone=True,
        charts=Charts((panel.against("limit", "limit"),)),
        fire_after_ms=threshold.fire_after_ms,
        resolve_after_ms=30_000,
    )
