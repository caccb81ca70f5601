"""Every rule's settings, for all models and for particular ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, get_args

from detectors.incidents.links import Links
from detectors.rule import Rule, RuleSettings, SettingsT
from detectors.rules import RULES, queue_growth
from detectors.rules.threshold import Threshold, create_rule
from detectors.stats.baselines import Baseline, Source
from detectors.window.budgets import Objective


@dataclass(frozen=True, eq=False)
class Settings:
    rules: Mapping[str, RuleSettings] = field(default_factory=dict)
    models: Mapping[str, Mapping[str, RuleSettings]] = field(default_factory=dict)
    thresholds: tuple[Threshold, ...] = ()
    # Each with the models that it is for. None is all.
    objectives: tuple[tuple[Objective, tuple[str, ...] | None], ...] = ()
    links: Links = field(default_factory=Links)

    @cached_property
    def all_rules(self) -> Mapping[str, Rule[Any]]:
        """In the order in which they run."""
        return {threshold.name: create_rule(threshold) for threshold in self.thresholds} | RULES

    @cached_property
    def baselines(self) -> list[Baseline[Any]]:
        """Those of every rule, on or off, so that a rule which is turned on is warm."""
        declared = (each for rule in self.all_rules.values() for each in rule.baselines)
        return list({(each.name, each.source): each for each in declared}.values())

    @cached_property
    def baselines_by_source(self) -> dict[Source, list[Baseline[Any]]]:
        return {source: [each for each in self.baselines if each.source == source] for source in get_args(Source)}

    @cached_property
    def stages(self) -> dict[bool, tuple[list[Rule[Any]], list[Rule[Any]]]]:
        """By whether a period closes: the rules to ask before the baselines learn, and those to ask after."""
        rules = list(self.all_rules.values())
        learning_at = 1 + max(place for place, rule in enumerate(rules) if rule.pauses_learning)
        return {
            True: (rules[:learning_at], rules[learning_at:]),
            False: ([rule for rule in rules if not rule.is_periodic], []),
        }

    def of(self, rule: Rule[SettingsT], model: str | None) -> SettingsT:
        own = self.models[model].get(rule.name) if model and model in self.models else None
        return own or self.rules.get(rule.name) or rule.defaults  # type: ignore[return-value]

    def objectives_of(self, model: str | None) -> list[Objective]:
        return [each for each, models in self.objectives if model is not None and (models is None or model in models)]

    def cap_of(self, model: str | None) -> int | None:
        return self.of(queue_growth.RULE, model).max_num_seqs
