"""Every rule's settings, for all models and for particular ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from typing import Any, get_args

from detectors.incidents.links import Links
from detectors.patterns import matching
from detectors.rule import Rule, RuleSettings, SettingsT
from detectors.rules import RULES, detector, queue_growth, threshold
from detectors.rules.detector import Detector, is_counter
from detectors.rules.threshold import Threshold
from detectors.stats.baselines import Baseline, Source
from detectors.verdicts import NO_ADVICE, SEVERITIES, Severity
from detectors.window.budgets import Objective

# Models come and go, and what has been worked out for them must not pile up.
_MAX_MODELS_KEPT = 10_000


@dataclass(frozen=True)
class ModelSettings:
    """A `[models.NAME]` table. Its name may be a pattern."""

    # For each rule, this holds only the keys that the table sets.
    rules: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    max_severity: Severity | None = None


@dataclass(frozen=True, eq=False)
class Settings:
    rules: Mapping[str, RuleSettings] = field(default_factory=dict)
    models: Mapping[str, ModelSettings] = field(default_factory=dict)
    # A threshold or a detector here is `enabled` if any model has it on.
    thresholds: tuple[Threshold, ...] = ()
    # Each with the names or patterns of the models that it is for. None is all.
    objectives: tuple[tuple[Objective, tuple[str, ...] | None], ...] = ()
    links: Links = field(default_factory=Links)
    detectors: tuple[Detector, ...] = ()

    @cached_property
    def all_rules(self) -> Mapping[str, Rule[Any]]:
        """The user's rules and the built-in rules, in the order in which they run."""
        own: list[Rule[Any]] = [
            *map(threshold.create_rule, self.thresholds),
            *map(detector.create_rule, self.detectors),
        ]
        return {rule.name: rule for rule in own} | RULES

    @cached_property
    def watched(self) -> tuple[Threshold, ...]:
        """The series to read beyond the signals. A detector's metric is read like a threshold that has no limit."""
        series = {key: metric for each in self.detectors if each.enabled for key, metric in each.series.items()}
        return self.thresholds + tuple(
            Threshold(name=key, metric=metric, is_rate=is_counter(metric), limit=inf, advice=NO_ADVICE)
            for key, metric in series.items()
        )

    def readers_of(self, watched: Threshold) -> list[str]:
        """Returns the names of the rules for which these series are read."""
        return [each.name for each in self.detectors if each.enabled and watched.name in each.series] or [watched.name]

    @cached_property
    def baselines(self) -> list[Baseline[Any]]:
        """The baselines of every rule, on or off, so that a rule is warm when it is turned on."""
        declared = (each for rule in self.all_rules.values() for each in rule.baselines)
        return list({(each.name, each.source): each for each in declared}.values())

    @cached_property
    def baselines_by_source(self) -> dict[Source, list[Baseline[Any]]]:
        return {source: [each for each in self.baselines if each.source == source] for source in get_args(Source)}

    @cached_property
    def stages(self) -> dict[bool, tuple[list[Rule[Any]], list[Rule[Any]]]]:
        """The rules to ask before and after the baselines learn, keyed by whether the round closes a period."""
        rules = list(self.all_rules.values())
        learning_at = 1 + max(place for place, rule in enumerate(rules) if rule.pauses_learning)
        return {
            True: (rules[:learning_at], rules[learning_at:]),
            False: ([rule for rule in rules if not rule.is_periodic], []),
        }

    @cached_property
    def _by_model(self) -> dict[str | None, dict[str, RuleSettings]]:
        return {}

    def of(self, rule: Rule[SettingsT], model: str | None) -> SettingsT:
        if (known := self._by_model.get(model)) is None:
            if len(self._by_model) >= _MAX_MODELS_KEPT:
                self._by_model.clear()
            tables = [self.models[name] for name in matching(self.models, model)]
            known = self._by_model[model] = {
                name: _laid_over(name, self.rules.get(name) or each.defaults, tables)
                for name, each in self.all_rules.items()
            }
        return known.get(rule.name) or rule.defaults  # type: ignore[return-value]

    def objectives_of(self, model: str | None) -> list[Objective]:
        if model is None:
            return []
        return [each for each, models in self.objectives if models is None or matching(models, model)]

    def cap_of(self, model: str | None) -> int | None:
        return self.of(queue_growth.RULE, model).max_num_seqs


def _laid_over(rule: str, settings: RuleSettings, tables: list[ModelSettings]) -> RuleSettings:
    """Applies the models' tables to a rule's settings.

    Each table changes the keys that it sets. A rule's own `max_severity` there is an exception to the model's.
    """
    most: Severity | None = None
    for table in tables:
        keys = table.rules.get(rule, {})
        settings = settings.changed(keys) if keys else settings
        most = None if "max_severity" in keys else table.max_severity or most
    if most and SEVERITIES.index(most) < SEVERITIES.index(settings.max_severity):
        return replace(settings, max_severity=most)
    return settings
