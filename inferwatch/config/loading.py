"""The config file, with the environment and the command line laid over it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from pydantic import Field, ValidationError, create_model

from detectors.incidents.links import Links
from detectors.rule import OwnSettings, RuleSettings
from detectors.rules import RULES
from detectors.samples import MAX_THRESHOLDS
from detectors.settings import ModelSettings, Settings
from detectors.verdicts import Severity
from inferwatch.config.detectors import MAX_DETECTORS, DetectorOverride, DetectorTable
from inferwatch.config.errors import explain, spelled
from inferwatch.config.links import MAX_LINKS, ConsoleSettings, LinkName, LinkTemplate
from inferwatch.config.objectives import MAX_OBJECTIVES, ObjectiveName, ObjectiveTable
from inferwatch.config.thresholds import OwnRuleName, ThresholdOverride, ThresholdTable, check_side
from inferwatch.config.toml import as_document, read_toml
from streams.discovery.settings import DiscoverySettings
from streams.errors import InputError
from streams.importing.settings import FileSettings
from streams.kafka.settings import KafkaSettings
from streams.notify.settings import NotifierSettings
from streams.parsing.target_reader import TargetReader
from streams.prometheus.settings import PrometheusSettings
from streams.scraping.grouping import GroupLabels
from streams.scraping.targets import ProbeSettings, ScrapeSettings, Target, TargetSettings, build_targets, parse_url
from streams.validation import Section

Key = tuple[str, ...]
OwnT = TypeVar("OwnT", bound=OwnSettings)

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
    max_severity: Severity | None = None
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
    thresholds: dict[OwnRuleName, ThresholdTable] = Field(default={}, max_length=MAX_THRESHOLDS)
    detectors: dict[OwnRuleName, DetectorTable] = Field(default={}, max_length=MAX_DETECTORS)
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
        return TargetReader(self.rules.watched, self.scrape.card_resources)

    def targets(self, urls: Sequence[str] = ()) -> list[Target]:
        """Returns the config file's targets together with those given on the command line."""
        try:
            for url in urls:
                parse_url(url)
        except ValueError as error:
            raise InputError(str(error)) from None
        return build_targets([*self.listed_targets, *(TargetSettings(url=url) for url in urls)], self.scrape.auth)


def load_config(given: Path | Mapping[str, Any] | None, **flags: object) -> Config:
    """Loads the config from a TOML file, or from a mapping with the same keys.

    Flags and the environment override it.
    """
    path = given if isinstance(given, Path) else None
    document = read_toml(path) if path else as_document(given or {})
    sources: dict[Key, str] = {}
    for source, key, value in _overrides(flags):
        table = document
        for name in key[:-1]:
            table = table.setdefault(name, {}) if isinstance(table, dict) else None
        if isinstance(table, dict):
            table[key[-1]], sources[key] = value, source
    root = _with_own_rules(document)
    try:
        file = root.model_validate(document, context={"folder": path.parent if path else Path()})
    except ValidationError as error:
        raise InputError(explain(error, root, str(path or "config"), sources)) from None
    ways_in = file.scrape, file.prometheus, file.discovery, file.targets, file.groups
    return Config(file.kafka, *ways_in, _rules_of(file, path), file.notifiers, file.probe, file.console, file.files)


def _rules_of(file: ConfigFile, path: Path | None) -> Settings:
    place = path or "config"
    if shared := sorted(file.thresholds.keys() & file.detectors.keys()):
        raise InputError(f"{place}: detectors.{shared[0]}: a threshold has that name too")
    models = {
        model: ModelSettings(_keys_set_in(table.rules), table.max_severity)
        for model, table in sorted(file.models.items())
    }
    thresholds = [table.to_threshold(name) for name, table in sorted(file.thresholds.items())]
    detectors = [table.to_detector(name, models, path) for name, table in sorted(file.detectors.items())]
    for model, table in models.items():
        try:
            for each in thresholds:
                check_side(each, table.rules.get(each.name, {}))
        except ValueError as error:
            raise InputError(f"{place}: {spelled(('models', model, 'rules'))}.{error}") from None
    given = _keys_set_in(file.rules)
    built_in = {name: rule.defaults.changed(given.get(name, {})) for name, rule in RULES.items()}
    settings = Settings(
        built_in | {each.name: each for each in (*thresholds, *detectors)},
        models,
        tuple(_on_for_any(each, models) for each in thresholds),
        tuple(table.to_objective(name) for name, table in sorted(file.objectives.items())),
        Links(file.console.url, file.links),
        tuple(_on_for_any(each, models) for each in detectors),
    )
    if len(settings.watched) > MAX_THRESHOLDS:
        raise InputError(f"{place}: the limit is {MAX_THRESHOLDS} thresholds and detector metrics in total")
    return settings


def _keys_set_in(tables: Section) -> dict[str, dict[str, Any]]:
    return tables.model_dump(exclude_unset=True, by_alias=True)


def _on_for_any(own: OwnT, models: Mapping[str, ModelSettings]) -> OwnT:
    """Enables a user's rule if any model enables it, so that the rule's series are scraped."""
    is_turned_on = any(table.rules.get(own.name, {}).get("enabled") for table in models.values())
    return replace(own, enabled=own.enabled or is_turned_on)


def _overrides(flags: Mapping[str, object]) -> Iterator[tuple[str, Key, object]]:
    for variable, key in _ENVIRONMENT.items():
        if value := os.environ.get(variable):
            yield variable, key, value
    for flag, given in flags.items():
        if given not in (None, ()):
            yield f"--{flag.replace('_', '-')}", _FLAGS[flag], list(given) if isinstance(given, tuple) else given


def _with_own_rules(document: Mapping[str, Any]) -> type[ConfigFile]:
    """Returns the config's schema, extended so that a model's table may name the user's own rules."""
    overrides: dict[str, type[Section]] = {}
    for key, override in (("thresholds", ThresholdOverride), ("detectors", DetectorOverride)):
        if isinstance(tables := document.get(key), dict):
            overrides |= dict.fromkeys([name for name in tables if name not in RULES][:MAX_THRESHOLDS], override)
    if not overrides:
        return ConfigFile
    # The fields use aliases, because pydantic reserves names such as "copy".
    own: dict[str, Any] = {
        f"own_{n}": (override, Field(override(), alias=name)) for n, (name, override) in enumerate(overrides.items())
    }
    rules = create_model("RuleTables", __base__=RuleTables, **own)
    table: Any = create_model("ModelTable", __base__=ModelTable, rules=(rules, rules()))
    return create_model("ConfigFile", __base__=ConfigFile, models=(dict[str, table], {}))
