"""The `[thresholds.NAME]` tables, which define rules of the user's own."""

import re
from collections.abc import Collection
from typing import Annotated, Self

from pydantic import AfterValidator, Field, FiniteFloat, model_validator

from detectors.rules import RULES
from detectors.rules.threshold import Threshold
from detectors.verdicts import Advice, Severity
from streams.validation import Section


def _rule_name(name: str) -> str:
    if name in RULES:
        raise ValueError("that is a built-in rule's name")
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise ValueError("a rule's name has lower-case letters, digits and underscores")
    return name


OwnRuleName = Annotated[str, AfterValidator(_rule_name)]
Sentence = Annotated[str, Field(min_length=1, max_length=1000)]


MetricName = Annotated[str, Field(pattern=r"^[a-zA-Z_:][a-zA-Z0-9_:]*$", max_length=200)]


class OwnRuleKeys(Section):
    """The keys that thresholds and detectors share."""

    enabled: bool = True
    max_severity: Severity = "critical"
    for_seconds: float = Field(default=60.0, ge=0, le=86_400)
    severity: Severity = "warning"


class ThresholdOverride(OwnRuleKeys):
    """The keys of a threshold rule that a model's table may override."""

    above: FiniteFloat | None = None
    below: FiniteFloat | None = None


class ThresholdTable(ThresholdOverride):
    metric: MetricName
    labels: dict[str, str] = {}
    rate: bool = False
    per: MetricName | None = None
    per_labels: dict[str, str] = {}
    quantile: float | None = Field(default=None, gt=0, lt=1)
    likely_cause: Sentence = "A limit that was set in inferwatch's config has been crossed."
    recommendation: Sentence = "See the runbook for this metric."

    @model_validator(mode="after")
    def _is_one_measure(self) -> Self:
        if (self.above is None) == (self.below is None):
            raise ValueError("give either above or below")
        if self.quantile is not None and (self.per or self.rate):
            raise ValueError("quantile cannot be combined with per or rate")
        if self.per_labels and not self.per:
            raise ValueError("per_labels can be used only with per")
        return self

    def to_threshold(self, name: str) -> Threshold:
        return Threshold(
            enabled=self.enabled,
            max_severity=self.max_severity,
            name=name,
            metric=self.metric if self.quantile is None else self.metric.removesuffix("_bucket"),
            labels=tuple(sorted(self.labels.items())),
            is_rate=self.rate,
            per=self.per,
            per_labels=tuple(sorted(self.per_labels.items())),
            quantile=self.quantile,
            limit=self.above or self.below or 0.0,
            is_upper_limit=self.above is not None,
            for_seconds=self.for_seconds,
            severity=self.severity,
            advice=Advice((self.likely_cause,), (self.recommendation,)),
        )


def check_side(threshold: Threshold, keys: Collection[str]) -> None:
    """Refuses a model that swaps `above` and `below`.

    The scraper keeps only the series that is nearest to crossing the limit, so every model must use the same direction.
    """
    side, other = ("above", "below") if threshold.is_upper_limit else ("below", "above")
    if other in keys:
        raise ValueError(
            f"{threshold.name}.{other}: thresholds.{threshold.name} uses {side}, so a model must use {side} too"
        )
