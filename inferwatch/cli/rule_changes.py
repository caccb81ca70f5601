"""Gives a running fleet new rules, and keeps its incidents, windows and baselines."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from detectors.fleet import Fleet
from detectors.rules import RULES
from detectors.settings import ModelSettings, Settings

T = TypeVar("T")


def change_rules(fleet: Fleet, settings: Settings) -> None:
    # A rate taken across the readings of two different series would be a false alarm.
    kept = {each.name for each in settings.watched if any(each.reads == old.reads for old in fleet.settings.watched)}
    for group in fleet.groups.values():
        for pod in group.window.pods.values():
            pod.watched = {name: readings for name, readings in pod.watched.items() if name in kept}
            pod.watched_counts = {name: readings for name, readings in pod.watched_counts.items() if name in kept}
    fleet.settings = settings


def with_own_rules(settings: Settings, running: Settings) -> Settings:
    """Returns the new settings with the running thresholds and detectors, for a source that cannot change series."""

    def mixed(new: Mapping[str, T], old: Mapping[str, T]) -> dict[str, T]:
        built_in = {name: each for name, each in new.items() if name in RULES}
        return built_in | {name: each for name, each in old.items() if name not in RULES}

    models = {}
    for model in {**settings.models, **running.models}:
        new, old = (each.models.get(model, ModelSettings()) for each in (settings, running))
        models[model] = replace(new, rules=mixed(new.rules, old.rules))
    rules = mixed(settings.rules, running.rules)
    return replace(settings, rules=rules, models=models, thresholds=running.thresholds, detectors=running.detectors)
