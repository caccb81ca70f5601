"""The `[detectors.NAME]` tables, which name rules that the user has written in Python."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from detectors.rules.detector import Detector
from detectors.samples import MAX_THRESHOLDS
from detectors.settings import ModelSettings
from detectors.verdicts import Advice
from inferwatch.config.importing import Loader
from inferwatch.config.thresholds import MetricName, OwnRuleKeys, Sentence

MAX_DETECTORS = 32


def _class_path(use: str) -> str:
    module, _, name = use.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise ValueError('name a module and a class in it, such as "my_rules:Hog"')
    return use


class DetectorOverride(OwnRuleKeys):
    """The keys of a detector that a model's table may override."""

    options: dict[str, Any] = {}


class DetectorTable(DetectorOverride):
    use: Annotated[str, Field(max_length=200), AfterValidator(_class_path)]
    metrics: list[MetricName] = Field(default=[], max_length=MAX_THRESHOLDS)
    likely_cause: Sentence = "A detector that is named in inferwatch's config has found this."
    recommendation: Sentence = "See the runbook for this detector."

    def to_detector(self, name: str, models: Mapping[str, ModelSettings], path: Path | None) -> Detector:
        options: dict[tuple[str, ...], Mapping[str, Any]] = {("detectors", name): self.options}
        for model, table in models.items():
            if own := table.rules.get(name, {}).get("options"):
                options["models", model, "rules", name] = self.options | own
        return Detector(
            enabled=self.enabled,
            max_severity=self.max_severity,
            name=name,
            use=self.use,
            metrics=tuple(dict.fromkeys(self.metrics)),
            options=self.options,
            for_seconds=self.for_seconds,
            severity=self.severity,
            advice=Advice((self.likely_cause,), (self.recommendation,)),
            load=Loader(name, self.use, path, options),
        )
