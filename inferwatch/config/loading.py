"""The config file, with the environment and the command line laid over it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import Field, ValidationError, create_model

from detectors.incidents.links import Links
from detectors.rule import RuleSettings
from detectors.rules import RULES
from detectors.rules.threshold import Threshold
from detectors.samples import MAX_THRESHOLDS
from detectors.settings import Settings
from inferwatch.config.errors import explain, spelled
from inferwatch.config.links import MAX_LINKS, ConsoleSettings, LinkName, LinkTemplate
from inferwatch.config.objectives import MAX_OBJECTIVES, ObjectiveName, ObjectiveTable
from inferwatch.config.thresholds import ThresholdName, ThresholdOverride, ThresholdTable, overridden
from inferwatch.config.toml import as_document, read_toml
from streams.discovery.settings import DiscoverySettings
from streams.errors import InputError
from streams.importing.settings import FileSettings
from streams.kafka.settings import KafkaSettings
from streams.notify.settings import NotifierSettings
from streams.parsing.target_reader import TargetReader
from streams.prometheus.settings import PrometheusSettings
from streams.scraping.grouping import GroupLabels
from streams.scraping.probe_settings import ProbeSettings
from streams.scraping.targets import ScrapeSettings, Target, TargetSettings, build_targets, parse_url
from streams.validation import Section

Key = tuple[str, ...]

_ENVIRONMENT: dict[str, Key] = {
    "INFERWATCH_BROKERS": ("kafka", "brokers"),
    "INFERWATCH_TOPIC_PREFIX": ("kafka", "topic_prefix"),
    "INFERWATCH_KAFKA_USERNAME": ("kafka", "username"),
    "INFERWATCH_KAFKA_PASSWORD": ("kafka", "password"),
    "INFERWATCH_PROMETHEUS_BEARER_TOKEN": ("prometheus", "auth", "bearer_token"),
    "INFERWATCH_PROMETHEUS_PASSWORD": ("prometheus", "auth", "password"),
    "INFERWATCH_SCRAPE_BEARER_TOKEN": ("scrape", "auth", "bearer_token"),
    "INFERWATCH_SCRAPE_PASSWORD": ("scrape", "auth", "password"),
    "INFERWATCH_CONSOLE_TOKEN": ("console", "token"),
    "INFERWATCH_CONSOLE_READ_TOKEN": ("console", "read_token"),
}
_FLAGS: dict[str, Key] = {
    "brokers": ("kafka", "brokers"),
    "topic_prefix": ("kafka", "topic_prefix"),
    "prometheus": ("prometheus", "url"),
    "match": ("prometheus", "match"),
    "namespace": ("discovery", "kubernetes", "namespaces"),
    "selector": ("discovery", "kubernetes", "selector"),
    "year": ("files", "year"),
    "zone": ("files", "zone"),
    "metric": ("files", "metric"),
    "interval": ("scrape", "interval_seconds"),
}


def _table_for(defaults: RuleSettings) -> type[Section]:
    hints = get_type_hints(type(defaults), include_extras=True)
    keys: dict[str, Any] = {field.name: (hints[field.name], field.default) for field in fields(defaults)}
    return create_model("RuleTable", __base__=Section, **keys)


_RULE_TABLES: dict[str, Any] = {
    name: (table, table()) for name, rule in RULES.items() if (table := _table_for(rule.defaults))
}
RuleTables: Any = create_model("RuleTables", __base__=Section, **_RULE_TABLES)


class ModelTable(Section):
    rules: RuleTables = RuleTables()


class ConfigFile(Section):
    kafka: KafkaSettings = KafkaSettings()
    scrape: ScrapeSettings = ScrapeSettings()
    prometheus: PrometheusSettings = PrometheusSettings()
    discovery: DiscoverySettings = DiscoverySettings()
    targets: list[TargetSettings] = []
    groups: GroupLabels = GroupLabels()
    rules: RuleTables = RuleTables()
    models: dict[str, ModelTable] = {}
    notifiers: dict[str, NotifierSettings] = {}
    thresholds: dict[ThresholdName, ThresholdTable] = Field(default={}, max_length=MAX_THRESHOLDS)
    objectives: dict[ObjectiveName, ObjectiveTable] = Field(default={}, max_length=MAX_OBJECTIVES)
    probe: ProbeSettings = ProbeSettings()
    console: ConsoleSettings = ConsoleSettings()
    files: FileSettings = FileSettings()
    links: dict[LinkName, LinkTemplate] = Field(default={}, max_length=MAX_LINKS)


@dataclass(frozen=True)
class Config:
    kafka: KafkaSettings
    scrape: ScrapeSettings
    prometheus: PrometheusSettings
    discovery: DiscoverySettings
    listed_targets: list[TargetSettings]
    groups: GroupLabels
    rules: Settings
    notifiers: dict[str, NotifierSettings]
    probe: ProbeSettings
    console: ConsoleSettings
    files: FileSettings

    def reader(self) -> TargetReader:
        return TargetReader(self.rules.thresholds, self.scrape.card_resources)

    def targets(self, urls: Sequence[str] = ()) -> list[Target]:
        """The file's targets and those given as arguments."""
        try:
            for url in urls:
                parse_url(url)
        except ValueError as error:
            raise InputError(str(error)) from None
        return build_targets([*self.listed_targets, *(TargetSettings(url=url) for url in urls)], self.scrape.auth)


def load_config(given: Path | Mapping[str, Any] | None, **flags: object) -> Config:
    """A mapping has the file's tables and keys."""
    path = given if isinstance(given, Path) else None
    document = read_toml(path) if path else as_document(given or {})
    sources: dict[Key, str] = {}
    for source, key, value in _overrides(flags):
        table = document
        for name in key[:-1]:
            table = table.setdefault(name, {}) if isinstance(table, dict) else None
        if isinstance(table, dict):
            table[key[-1]], sources[key] = value, source
    root = _with_thresholds(document.get("thresholds"))
    try:
        file = root.model_validate(document, context={"folder": path.parent if path else Path()})
    except ValidationError as error:
        raise InputError(explain(error, root, str(path or "config"), sources)) from None
    ways_in = file.scrape, file.prometheus, file.discovery, file.targets, file.groups
    return Config(file.kafka, *ways_in, _rules_of(file, path), file.notifiers, file.probe, file.console, file.files)


def _rules_of(file: ConfigFile, path: Path | None) -> Settings:
    own = {name: table.to_threshold(name) for name, table in sorted(file.thresholds.items())}
    for_all, for_models = _laid_over({name: rule.defaults for name, rule in RULES.items()} | own, file.rules), {}
    for model, table in sorted(file.models.items()):
        try:
            for_models[model] = _laid_over(for_all, table.rules)
        except ValueError as error:
            raise InputError(f"{path or 'config'}: {spelled(('models', model, 'rules'))}.{error}") from None
    # Its series are read if any model has it on.
    thresholds = tuple(
        replace(each, enabled=any(rules[name].enabled for rules in (for_all, *for_models.values())))
        for name, each in own.items()
    )
    objectives = tuple(table.to_objective(name) for name, table in sorted(file.objectives.items()))
    return Settings(for_all, for_models, thresholds, objectives, Links(file.console.url, file.links))


def _overrides(flags: Mapping[str, object]) -> Iterator[tuple[str, Key, object]]:
    for variable, key in _ENVIRONMENT.items():
        if value := os.environ.get(variable):
            yield variable, key, value
    for flag, given in flags.items():
        if given not in (None, ()):
            yield f"--{flag.replace('_', '-')}", _FLAGS[flag], list(given) if isinstance(given, tuple) else given


def _with_thresholds(tables: object) -> type[ConfigFile]:
    """Lets a model's table name the user's own rules too."""
    names = [name for name in tables if name not in RULES][:MAX_THRESHOLDS] if isinstance(tables, dict) else []
    if not names:
        return ConfigFile
    # By alias, since a name such as "copy" is taken in a model.
    own: dict[str, Any] = {
        f"own_{n}": (ThresholdOverride, Field(ThresholdOverride(), alias=name)) for n, name in enumerate(names)
    }
    rules = create_model("RuleTables", __base__=RuleTables, **own)
    table: Any = create_model("ModelTable", __base__=ModelTable, rules=(rules, rules()))
    return create_model("ConfigFile", __base__=ConfigFile, models=(dict[str, table], {}))


def _laid_over(settings: Mapping[str, RuleSettings], tables: Section) -> dict[str, RuleSettings]:
    given = tables.model_dump(exclude_unset=True, by_alias=True)
    return {
        name: overridden(each, given.get(name, {}))
        if isinstance(each, Threshold)
        else replace(each, **given.get(name, {}))
        for name, each in settings.items()
    }
