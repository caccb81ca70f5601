"""On SIGHUP a service reloads its config, applies what it can, and logs the keys that need a restart."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from detectors.fleet import Fleet
from detectors.rules import RULES
from detectors.rules.detector import Detector
from detectors.rules.threshold import Threshold
from detectors.settings import ModelSettings, Settings
from inferwatch.config import Config, load_config
from inferwatch.config.errors import spelled
from streams.errors import InputError

log = logging.getLogger(__name__)

Key = tuple[str, ...]
T = TypeVar("T")


class Reloader:
    """Reloads the config each time that it is called.

    `reads` names the tables or keys that the command uses, such as "scrape.auth". `takes_up` names those that it can
    change without a restart. Changes to other keys are ignored.

    `apply` gets each new config. To refuse a config, it raises InputError before it changes anything.
    """

    def __init__(
        self,
        config: Config,
        path: Path | None,
        flags: Mapping[str, object],
        *,
        reads: Collection[str],
        takes_up: Collection[str] = (),
        apply: Callable[[Config], object] = lambda _: None,
    ) -> None:
        self._at_start = self._latest = config
        self._path, self._flags = path, flags
        self._reads, self._takes_up, self._apply = reads, takes_up, apply

    def __call__(self) -> None:
        if not self._path:
            log.info("SIGHUP: there is no --config file to read again")
            return
        try:
            if self._path.is_fifo():  # A pipe would block, or read as an empty config.
                raise InputError(f"{self._path} is a pipe, which can be read only once")
            if self._path.is_file() and not self._path.stat().st_size:  # An empty config would remove every target.
                raise InputError(f"{self._path} is empty, as if half written; if that is meant, put a comment in it")
            config = load_config(self._path, **self._flags)
            self._apply(config)
        except Exception as error:
            log.warning("keeping the config as it is: %s", error, exc_info=not isinstance(error, InputError))
            return
        taken = [key for key in changed_keys(self._latest, config) if _is_in(key, self._takes_up)]
        # These are compared with the config at startup, so the warning repeats until a restart or a revert.
        left = [key for key in changed_keys(self._at_start, config) if _is_in(key, self._reads)]
        left = [key for key in left if not _is_in(key, self._takes_up)]
        self._latest = config
        if taken:
            log.info("read %s again and took up: %s", self._path, ", ".join(map(spelled, taken)))
        if left:
            log.warning("read %s again; a restart is needed for: %s", self._path, ", ".join(map(spelled, left)))
        if not (taken or left):
            log.info("read %s again: nothing that this command uses has changed", self._path)


def _is_in(key: Key, tables: Collection[str]) -> bool:
    return any(".".join(key[:length]) in tables for length in (1, 2))


def changed_keys(old: Config, new: Config) -> list[Key]:
    """Returns the keys that differ between two configs. It never returns values, because they may be secrets."""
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


def change_rules(fleet: Fleet, settings: Settings) -> None:
    """Gives a running fleet new rules, and keeps its incidents, windows and baselines."""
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
