"""Warns, once, of a model's table, a threshold, a detector's metric or a label that matches nothing in the fleet."""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Protocol, runtime_checkable

from detectors import phrases
from detectors.patterns import matches
from detectors.rules.threshold import Threshold
from detectors.samples import GroupKey, PodSample, Round
from detectors.settings import Settings
from inferwatch.config import Config
from inferwatch.config.errors import spelled
from streams.notify.settings import NotifierSettings
from streams.scraping.targets import Target
from streams.spelling import closest, did_you_mean

log = logging.getLogger(__name__)

# Prometheus gives groups at different times, and a round under way at a SIGHUP lacks the new thresholds.
_FIRST_INTERVALS = 2
# Longer than a model takes to load. A pod that is dead for good must not hide a misspelling for good.
_LONGEST_WAIT_MS = 15 * 60_000
# The nearest name is only a hint, and not worth reading a whole fleet's bodies for.
_BODIES_OF_A_KIND, _BODY_CHARS = 10, 1_000_000
_METRIC_NAME = re.compile(r"^[a-zA-Z_:][\w:]{0,199}(?=[{ ])", re.A | re.M)


def warn_of_unrouted_labels(config: Config) -> None:
    for name, notifier in config.notifiers.items():
        warn_of_labels_not_passed_on(config, notifier.labels, f"notifiers.{name}.labels: ")


def warn_of_labels_not_passed_on(config: Config, labels: Iterable[str], prefix: str = "") -> None:
    """Only a warning, as the scraper may have a config of its own."""
    for label in sorted({*labels} - {*config.groups.pass_on, *config.groups.extra}):
        log.warning("%sno finding has the label %s unless the scraper's groups.pass_on lists it", prefix, label)


@runtime_checkable
class _ShowsBodies(Protocol):
    """Stands for the scraper's class, because importing that class would load aiohttp into every replay."""

    on_body: Callable[[Target, str], None] | None


class Unmatched:
    """Watches for config entries that match nothing.

    It needs the whole fleet's rounds, which a `detect` worker does not have. Once every entry has matched or been
    reported, it does no more work.
    """

    def __init__(
        self, settings: Settings, source: object = None, notifiers: Mapping[str, NotifierSettings] = {}
    ) -> None:
        self._routed = {f"notifiers.{name}": each.models for name, each in notifiers.items()}
        self._scraper = source if isinstance(source, _ShowsBodies) else None
        self._settled: set[object] = set()
        self._served: set[str] = set()
        self._metrics: set[str] = set()
        self.expect(settings)

    def expect(self, settings: Settings) -> None:
        self._settings, self._tables = settings, settings.models
        self._lists = self._routed | {
            f"objectives.{each.name}": list(models or ()) for each, models in settings.objectives
        }
        named = dict.fromkeys([*settings.models, *(model for models in self._lists.values() for model in models or ())])
        self._models = [model for model in named if model not in self._settled]
        self._thresholds = [each for each in settings.watched if each.enabled and each.reads not in self._settled]
        self._has_answered: dict[GroupKey, bool] = {}
        if self._scraper:
            self._scraper.on_body = None
        self._sampled: dict[str | None, set[str]] = {}
        self._first_ms: int | None = None
        self._waited_ms = self._interval_ms = self._answered_rounds = 0

    def follow(self, rounds: Iterable[Round]) -> None:
        """Takes one interval's rounds from a live fleet, and warns once enough of them have been seen."""
        if not (self._models or self._thresholds):
            return
        for round_ in rounds:
            self.observe(round_)
        self._answered_rounds += any(self._has_answered.values())
        # The first answers show what is missing, and the next ones' bodies what is there instead.
        if self._answered_rounds > _FIRST_INTERVALS and self._waited_ms >= _FIRST_INTERVALS * self._interval_ms:
            self.warn()
        if self._scraper:
            self._scraper.on_body = self._note_metrics if self._thresholds else None

    def observe(self, round_: Round) -> None:
        if not (self._models or self._thresholds):
            return
        self._first_ms = round_.time_ms if self._first_ms is None else min(self._first_ms, round_.time_ms)
        self._waited_ms = round_.time_ms - self._first_ms
        self._interval_ms = max(self._interval_ms, round_.interval_ms)
        group, answers = round_.group, [_is_answer(pod) for pod in round_.pods if not pod.terminating]
        if not answers:
            self._has_answered.pop(group, None)
        elif not self._has_answered.get(group):
            # One replica speaks for its model. A pod of no known model may be anything.
            self._has_answered[group] = any(answers) if group.model else all(answers)
        if group.model:
            self._served.add(group.model)
        if matched := [model for model in self._models if matches(model, group.model)]:
            self._settled.update(matched)
            self._models = [model for model in self._models if model not in matched]
        if self._thresholds and (seen := {name for pod in round_.pods for name in pod.watched_names}):
            self._settled.update(each.reads for each in self._thresholds if each.name in seen)
            self._thresholds = [each for each in self._thresholds if each.name not in seen]

    def warn(self) -> None:
        """Warns of the entries that match nothing, unless a target that has not answered yet could still match them."""
        if not (self._models or self._thresholds) or not any(self._has_answered.values()):
            return
        is_whole = all(self._has_answered.values())
        if not is_whole and self._waited_ms < _LONGEST_WAIT_MS:
            return
        scope = "so far" if is_whole else "among the targets that have answered"
        for model in self._models:
            places = [f"[{spelled(('models', model))}]"] if model in self._tables else []
            places += [
                f"{model!r} in {table}.models" for table, models in self._lists.items() if model in (models or ())
            ]
            for place in places:
                log.warning("%s matches no model %s%s", place, scope, self._model_hint(model))
        for each in self._thresholds:
            for name in self._settings.readers_of(each):
                table = "thresholds" if name == each.name else "detectors"
                log.warning("[%s.%s] matches no series %s: %s", table, name, scope, self._metric_hint(each))
        self._settled.update(self._models, (each.reads for each in self._thresholds))
        self._models, self._thresholds = [], []

    def _model_hint(self, model: str) -> str:
        # A served name often has its publisher in front.
        whole_names = [name for name in sorted(self._served) if matches(f"*/{model.lower()}", name.lower())]
        if nearest := _nearest(model, whole_names, 0) or _nearest(model, self._served):
            return nearest
        return f"; the models are {phrases.listed(sorted(self._served))}" if self._served else ""

    def _metric_hint(self, threshold: Threshold) -> str:
        metric = next((name for name in threshold.series_names if name not in self._metrics), threshold.series_names[0])
        labels = ", ".join(f'{name}="{text}"' for name, text in threshold.labels)
        if labels and metric in self._metrics:
            return f"{metric} is there, but not with {labels}"
        wanted = f"{metric}{{{labels}}}" if labels else metric
        return f"no target has a value of {wanted}{_nearest(metric, self._metrics - {metric})}"

    def _note_metrics(self, target: Target, body: str) -> None:
        sampled = self._sampled.setdefault(target.kind, set())
        if len(sampled) < _BODIES_OF_A_KIND and target.name not in sampled:
            sampled.add(target.name)
            self._metrics.update(_METRIC_NAME.findall(body, 0, _BODY_CHARS))


def _is_answer(pod: PodSample) -> bool:
    """Whether the target answered. An exporter that is listed only for a misspelt threshold counts too."""
    return pod.problem is None or (pod.kind == "other" and pod.problem.kind == "no_expected_series")


def _nearest(name: str, known: Collection[str], likeness: float = 0.6) -> str:
    return f"; {hint}" if (hint := did_you_mean(closest(name, known, likeness))) else ""
