"""What a rule may say. A subject that it leaves out is unknown, which never resolves anything."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal, NamedTuple

Severity = Literal["info", "warning", "critical"]
Confidence = Literal["low", "medium", "high"]
Bottleneck = Literal["concurrency_cap", "kv_cache", "prefill", "capacity", "deferred", "unknown"]
Evidence = dict[str, int | float]

SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")
# An incident opens at its threshold and lasts down to this share of it, so that a value near the limit does not flap.
SHARE_TO_STAY = 0.5


class Subject(NamedTuple):
    """An engine, a pod, a node or an objective, or with none of them the whole group."""

    pod: str | None = None
    engine: str | None = None
    node: str | None = None
    objective: str | None = None


GROUP = Subject()


@dataclass(frozen=True, slots=True)
class Advice:
    likely_causes: tuple[str, ...]
    recommendations: tuple[str, ...]

    def worded(self, words: Mapping[str, str]) -> "Advice":
        """Fills the places marked {like_this} with a server's own words."""
        return Advice(self.likely_causes, tuple(line.format_map(words) for line in self.recommendations))


NO_ADVICE = Advice((), ())


class Comparison(NamedTuple):
    """A signal's value and what it was compared with, unrounded."""

    value: float
    reference: float


def _not_stored(default: float) -> Any:
    return field(default=default, compare=False, metadata={"is_stored": False})


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """A fault as a rule sees it now. `summary`, `evidence` and `advice` are for people, and decide nothing."""

    cause: str
    summary: str
    evidence: Evidence
    advice: Advice
    since_ms: int
    severity: Severity = "warning"
    confidence: Confidence = "high"
    # Where the trouble sits, if that is narrower than the subject.
    culprit: Subject | None = None
    affected: tuple[Subject, ...] = ()
    # Whether it is what an incident that has ended left behind on its pod.
    is_aftermath: bool = False
    # How much longer than its rule's hold the subject must be fine, because this fault tends to come back.
    linger_ms: int = 0
    # Equal for the incidents, of whichever group, that have one cause.
    common_cause: str | None = None
    # The incident that has this one as a symptom.
    explained_by: str | None = None
    # What limits admission, if the fault is a queue or a full cache.
    bottleneck: Bottleneck | None = None
    # The id of a GPU whose fault the summary names, and its node if that must be drained. "" is an unnamed node.
    gpu: str | None = None
    faulty_node: str | None = None
    # Tells apart two faults that have the same public cause. Only their rule reads it.
    variant: str = ""
    # By these figures the end of the fault is told from a baseline that has followed it.
    comparison: Comparison | None = None

    # From the rest, `detectors.incidents.hysteresis` decides whether an incident opens, lasts and pages.
    # How far the subject is past the rule's threshold, which is at 1. It opens an incident only with `may_open`.
    excess: float = _not_stored(1.0)
    may_open: bool = _not_stored(True)
    # The same for the threshold of a page. By default a page lasts as long as its incident.
    harm: float = _not_stored(SHARE_TO_STAY)
    may_page: bool = _not_stored(True)

    def holds(self, is_open: bool) -> bool:
        """Whether this is enough to keep an incident open, or else to open one."""
        return self.excess >= SHARE_TO_STAY if is_open else self.excess >= 1 and self.may_open


class Within(NamedTuple):
    """A signal is within its baseline. That may be because it has recovered, or because the baseline has followed."""

    comparison: Comparison
    # Its name in a sentence and in the evidence, and how its values are written.
    name: str
    key: str
    worded: Callable[[float], str]
    # Its value when it was last measured. A rule's test also fails for an idle period or a wider spread.
    latest: float | None = None


@dataclass(frozen=True, slots=True)
class NewNormal:
    """The fault has not ended, but is no longer news."""

    # The figures before and after, in words.
    comparison: str
    evidence: Evidence


class PlainVerdict(Enum):
    """A verdict that carries no diagnosis."""

    FINE = "fine"
    # Unknown for now, but on its way to being bad. Its peers wait a little, so that all become one incident.
    NEARLY_BAD = "nearly bad"
    # There is nothing new to say, but an incident that is open has not ended.
    UNCHANGED = "unchanged"
    # Another incident now speaks for this subject.
    SUPERSEDED = "superseded"


FINE, NEARLY_BAD, UNCHANGED, SUPERSEDED = (
    PlainVerdict.FINE,
    PlainVerdict.NEARLY_BAD,
    PlainVerdict.UNCHANGED,
    PlainVerdict.SUPERSEDED,
)

Verdict = Diagnosis | PlainVerdict | NewNormal | Within
# A rule that tests several causes gives a verdict on each, the most telling first.
ByCause = dict[str, Verdict | None]
Assessment = Mapping[Subject, Verdict | ByCause | None]
Verdicts = dict[Subject, Verdict]


State = Literal["firing", "pending", "ok", "warming_up", "no_data", "inhibited", "disabled"]


class RuleState(NamedTuple):
    """What the status says of a rule."""

    state: State
    reason: str


def evidence(**numbers: float | None) -> Evidence:
    """Leaves out what is missing, and rounds the rest to what a person would read."""
    rounded = {name: round(float(number), 3) for name, number in numbers.items() if number is not None}
    return {name: int(n) if n.is_integer() and abs(n) < 2**53 else n for name, n in rounded.items()}
