"""A rule of the user's own, in Python: a class whose method `judge(time, pods)` says which pods are bad."""

import hashlib
import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from detectors import phrases
from detectors.diagnosis.facts import Facts, once_a_round
from detectors.errors import step_of_detector
from detectors.panels import OVERVIEW, Charts, Measure, Panel, panel_of
from detectors.readouts import Readout
from detectors.rule import Context, OwnSettings, Rule
from detectors.samples import PodSample
from detectors.signals import COLUMNS, ENGINE_COLUMNS, POD_COLUMNS, SIGNALS
from detectors.verdicts import FINE, Advice, Assessment, Diagnosis, RuleState, Subject, Verdicts
from detectors.window.instance import DetectorError, Instance, as_line

_MAX_SUMMARY_LENGTH, _MAX_NAME_LENGTH = 400, 60


@dataclass(frozen=True, kw_only=True)
class Detector(OwnSettings):
    use: str
    metrics: tuple[str, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    advice: Advice
    # Gives the class that `use` names. It is no part of the settings' text, which must be equal in every process.
    load: Callable[[], Callable[..., Any]] = field(repr=False, compare=False)

    @cached_property
    def identity(self) -> str:
        """A digest of the class and its options. The text itself is not stored, since an option may be a secret."""
        text = json.dumps([self.use, self.options], sort_keys=True, default=repr)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @cached_property
    def series(self) -> dict[str, str]:
        """The metrics that are not signals, by their keys in a sample's `watched`. Detectors share these keys."""
        return {f"series:{metric}": metric for metric in self.metrics if metric not in COLUMNS}

    def changed(self, keys: Mapping[str, Any]) -> Self:
        return replace(self, **{**keys, "options": {**self.options, **keys.get("options", {})}})

    def create(self) -> Any:
        return self.load()(**deepcopy(self.options))


def assess(facts: Facts, detector: Detector, context: Context) -> Assessment:
    window = facts.window
    instance = window.instances.get(detector.name)
    if instance is None or instance.identity != detector.identity:
        instance = window.instances[detector.name] = Instance(detector.identity)
    instance.pods_judged = 0
    if not (pods := _pods_for(facts, detector)):
        return {}
    given = set(pods)  # The detector may change `pods`.
    said = instance.judge(detector.create, window.wall_ms / 1000, pods)
    if not isinstance(said, dict):
        raise DetectorError(f"judge returned {_kind_of(said)}, and must return a dict by pod name")
    verdicts: Verdicts = {}
    for name, summary in said.items():
        _check(name, summary, window.pods)
        # A pod whose scrape has failed is unknown, whatever the detector remembers of it.
        if name in given:
            verdicts[Subject(window.pods[name].name)] = FINE if summary is None else _bad(summary, detector, facts)
    instance.pods_judged = len(verdicts)
    return verdicts


def _pods_for(facts: Facts, detector: Detector) -> dict[str, dict[str, float]]:
    """Returns new dicts, so that nothing that a detector does to them reaches another rule."""
    pods = {}
    for sample, signals in _signals_by_pod(facts):
        watched = sample.watched or {}
        metrics = {metric: watched[key] for key, metric in detector.series.items() if key in watched}
        if metrics or sample.kind == "model":
            pods[sample.pod] = signals | metrics
    return pods


@once_a_round
def _signals_by_pod(facts: Facts) -> list[tuple[PodSample, dict[str, float]]]:
    samples = {sample.pod: sample for sample in reversed(facts.window.samples)}
    return [(samples[pod.name], _signals(samples[pod.name])) for pod in facts.window.expected if pod.problem is None]


def _signals(sample: PodSample) -> dict[str, float]:
    """Returns a pod's signals by name.

    The gauges of a pod's engines are combined as in the status, and their counters are added up.
    """
    signals = {name: float(value) for name, column in POD_COLUMNS.items() if (value := column.read(sample)) is not None}
    for name, (signal, read) in ENGINE_COLUMNS.items():
        values = [value for engine in sample.engines if (value := read(engine)) is not None]
        if values:
            signals[name] = float(signal.of_pod(values) if signal.kind == "gauge" else sum(values))
    return signals


def _check(name: object, summary: object, known_pods: Mapping[str, object]) -> None:
    if not isinstance(name, str):
        raise DetectorError(f"judge returned {_kind_of(name)} as a key, and the keys must be pod names")
    if name not in known_pods:
        shown = phrases.clipped(as_line(name), _MAX_NAME_LENGTH)
        raise DetectorError(f'judge returned the key "{shown}", which is not the name of a pod of this group')
    if summary is not None and not (isinstance(summary, str) and summary.strip()):
        kind = "an empty summary" if isinstance(summary, str) else _kind_of(summary)
        raise DetectorError(f"judge returned {kind} for {name}, and must return a summary or None")


def _kind_of(value: object) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"


def _bad(summary: str, detector: Detector, facts: Facts) -> Diagnosis:
    summary = phrases.clipped(as_line(summary), _MAX_SUMMARY_LENGTH)
    return Diagnosis("detected", summary, {}, detector.advice, facts.window.now_ms, detector.severity, harm=0)


def _figures(facts: Facts, detector: Detector) -> str | RuleState:
    instance = facts.window.instances.get(detector.name)
    if not (instance and instance.pods_judged):
        return RuleState("no_data", f"{detector.use} could evaluate no pod in the last round")
    return f"{detector.use} evaluated {phrases.counted(instance.pods_judged, 'pod')} in the last round"


def create_rule(detector: Detector) -> Rule[Detector]:
    panels = [panel_of(metric) for metric in detector.metrics if metric in SIGNALS]
    for key, metric in detector.series.items():
        title, is_rate = (f"{metric}, per second", True) if is_counter(metric) else (metric, False)
        panels.append(Panel(title, measure=Measure(key, "rate" if is_rate else "gauge", is_watched=True)))
    titles = {panel.title for panel in panels}
    return Rule(
        detector.name,
        title=detector.name,
        noun=detector.name,
        defaults=detector,
        assess=assess,
        readout=Readout(_figures),
        stands_alone=True,
        charts=Charts((*panels, *(panel for panel in OVERVIEW if panel.title not in titles))),
        fails_as=step_of_detector(detector.name),
        fire_after_ms=detector.fire_after_ms,
        resolve_after_ms=30_000,
    )


def is_counter(metric: str) -> bool:
    """Whether the metric is a counter, by Prometheus's naming conventions."""
    return metric.endswith(("_total", "_sum", "_count"))
