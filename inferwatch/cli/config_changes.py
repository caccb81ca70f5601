"""Finds the keys that differ between two configs. It never returns values, because they may be secrets."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields

from pydantic import BaseModel

from detectors.rules import RULES
from detectors.rules.detector import Detector
from detectors.rules.threshold import Threshold
from detectors.settings import ModelSettings, Settings
from inferwatch.config import Config

Key = tuple[str, ...]


def changed_keys(old: Config, new: Config) -> list[Key]:
    return [*_differences((), _tables(old), _tables(new)), *_model_differences(old.rules, new.rules)]


def _tables(config: Config) -> dict[str, object]:
    rules = {name: asdict(each) for name, each in config.rules.rules.items() if name in RULES}
    tables = {name: table for name, table in vars(config).items() if name != "listed_targets"}
    thresholds = {each.name: _threshold_table(each) for each in config.rules.thresholds}
    objectives = {each.name: asdict(each) | {"models": models} for each, models in config.rules.objectives}
    return tables | {
        "targets": config.listed_targets,
        "rules": rules,
        "thresholds": thresholds,
        "detectors": {each.name: _own_table(each) for each in config.rules.detectors},
        "objectives": objectives,
        "links": config.rules.links.templates,
    }


def _own_table(own: Threshold | Detector) -> dict[str, object]:
    table = {each.name: getattr(own, each.name) for each in fields(own) if each.compare and each.name != "advice"}
    return table | {"likely_cause": own.advice.likely_causes, "recommendation": own.advice.recommendations}


def _threshold_table(threshold: Threshold) -> dict[str, object]:
    table = _own_table(threshold)
    table["rate"] = table.pop("is_rate")
    table["above" if table.pop("is_upper_limit") else "below"] = table.pop("limit")
    return table


def _differences(key: Key, old: object, new: object) -> Iterator[Key]:
    old, new = (dict(each) if isinstance(each, BaseModel) else each for each in (old, new))
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for name in {**old, **new}:
            yield from _differences((*key, name), old.get(name), new.get(name))
    elif old != new:
        yield key


def _model_differences(old: Settings, new: Settings) -> Iterator[Key]:
    for model in {**old.models, **new.models}:
        before, after = (each.models.get(model, ModelSettings()) for each in (old, new))
        if before.max_severity != after.max_severity:
            yield "models", model, "max_severity"
        for rule in (rule for rule in new.rules if rule in old.rules):
            keys = before.rules.get(rule, {}), after.rules.get(rule, {})
            yield from _differences(("models", model, "rules", rule), *keys)
