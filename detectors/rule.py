"""The shape that every rule has. It declares how it stands to the others, and knows none of them by name."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Annotated, Any, Generic, Literal, NamedTuple, Self, TypeVar

from annotated_types import Ge, Gt, Le

from detectors.diagnosis.facts import Facts
from detectors.diagnosis.workload import Workload
from detectors.errors import Errors
from detectors.panels import Charts
from detectors.readouts import Readout
from detectors.stats.baselines import Baseline
from detectors.verdicts import NO_ADVICE, Advice, Assessment, Diagnosis, Severity, Subject
from detectors.window.group import Window
from detectors.window.pod import PodHistory

Seconds = Annotated[float, Gt(0), Le(86_400)]
MAX_REMEMBERED = 128
ActionKind = Literal["restart_pod", "add_replicas", "roll_back", "drain_node"]


@dataclass(frozen=True)
class RuleSettings:
    """A rule's `[rules.NAME]` table. Field names are config keys, and so are public."""

    enabled: bool = True
    max_severity: Severity = "critical"

    def changed(self, keys: Mapping[str, Any]) -> Self:
        """Returns these settings with the keys that a table of the config sets."""
        return replace(self, **keys)


@dataclass(frozen=True, kw_only=True)
class OwnSettings(RuleSettings):
    """The settings that all of the user's own rules have."""

    name: str
    for_seconds: float = 60.0
    severity: Severity = "warning"

    @property
    def fire_after_ms(self) -> int:
        return round(self.for_seconds * 1000)


@dataclass(frozen=True)
class LearnedSettings(RuleSettings):
    """The settings of a rule that compares with a baseline or with peers."""

    # At a sensitivity of 2, half of each margin is enough.
    sensitivity: Annotated[float, Ge(0.25), Le(4)] = 1.0


class Condition(Enum):
    """What an open incident shows of its pods, and so may explain to another rule."""

    STALLED = auto()
    GROWING_QUEUE = auto()
    LONG_QUEUE = auto()
    UNEVEN_LOAD = auto()
    UNLIKE_PEERS = auto()
    CRASH_LOOP = auto()
    CLIENTS_LEAVE = auto()
    WRONG_ANSWERS = auto()
    LONG_ANSWERS = auto()
    SLOW_STEPS = auto()
    DRAFTS_REJECTED = auto()
    CACHE_LEAK = auto()
    # Fewer requests or tokens come out than were asked for.
    SERVES_LESS = auto()
    # What its users feel.
    DELAYS = auto()
    FAILURES = auto()


@dataclass(frozen=True)
class Yield:
    """Gives way where such a condition is shown: on a pod that the verdict names or, if it names none, on any."""

    to: tuple[Condition, ...]
    # `hold` opens nothing new, and `supersede` also ends what is open.
    # `leave_out` fills `Context.left_out`, and `explain` fills `Context.explanations`.
    effect: Literal["hold", "supersede", "leave_out", "explain"] = "hold"
    # Only for these causes or variants, if any are named, and only up to this severity.
    causes: tuple[str, ...] = ()
    up_to: Severity = "critical"


@dataclass(frozen=True)
class Merging:
    """How a rule's findings on many engines or pods read as one, and how long the first waits for the rest."""

    # Completes "13 of 40 pods of chat ...".
    state: str = "are affected"
    # A further key of the evidence for the number of pods.
    count_key: str = "pods_affected"
    advice: Advice = NO_ADVICE
    # A fault across a group reaches its pods one by one, and most within a period.
    gather_ms: int = 30_000
    # Whether the rule says NEARLY_BAD. If not, two bad pods of a large group are taken for the first of many.
    sees_it_coming: bool = False


class Explanation(NamedTuple):
    """Another rule's incident, as last announced. If it has just ended, only its rule and its id are known."""

    rule: str
    incident_id: str
    severity: Severity = "info"
    summary: str = ""
    is_aftermath: bool = False


class Context(NamedTuple):
    """What a rule is given beside the facts."""

    rule: str
    # Its open incidents, as last announced.
    open_now: Mapping[Subject, Diagnosis]
    # The pods on which it has an incident that is open or pending.
    tracked: Collection[str | None] = ()
    # The pods that it has declared to leave out.
    left_out: Collection[str] = ()
    # The keys are this rule's own causes.
    explanations: Mapping[str, Explanation] = {}

    def with_tracked(self, facts: Facts, suspects: Collection[PodHistory]) -> Collection[PodHistory]:
        """Returns the pods to assess: the suspects, and the answering pods whose incidents need a verdict to end."""
        if not self.tracked:
            return suspects
        suspected = set(suspects)
        return [pod for pod in facts.window.answering if pod in suspected or pod.name in self.tracked]

    def recall(self, of: Window | PodHistory, key: str) -> Sequence[float]:
        return of.memory.get(f"{self.rule}/{key}", ())

    def remember(self, of: Window | PodHistory, key: str, numbers: Sequence[float]) -> None:
        """Keeps state of the rule's own, which is checkpointed and goes with its pod. Keys must not be renamed."""
        if numbers:
            of.memory[f"{self.rule}/{key}"] = [float(number) for number in numbers[-MAX_REMEMBERED:]]
        else:
            of.memory.pop(f"{self.rule}/{key}", None)


SettingsT = TypeVar("SettingsT", bound=RuleSettings)


@dataclass(frozen=True)
class Rule(Generic[SettingsT]):
    name: str
    title: str
    # Completes "The ... on chat-1 ended".
    noun: str
    defaults: SettingsT
    assess: Callable[[Facts, SettingsT, Context], Assessment]
    charts: Charts
    readout: Readout[SettingsT]
    # While this is false and the rule has no incident under way, it is not asked. Most rounds have nothing for it.
    is_worth_asking: Callable[[Facts], object] = bool
    # How long a subject must be bad before firing, and fine before resolving.
    fire_after_ms: int = 0
    resolve_after_ms: int = 15_000
    # A fault that is back within this time comes and goes, and its incident then waits for the next return.
    recurs_within_ms: int = 600_000
    # Whether an incident keeps its cause while that lasts, even if a more telling one holds too.
    keeps_cause: bool = False
    # The causes that open no incident under a workload. With none named, that is all of them.
    expected_under: Mapping[Workload, tuple[str, ...]] = field(default_factory=dict)
    # The causes that are about a queue or a full cache, whose findings name the bottleneck.
    about_queues: tuple[str, ...] = ()
    # Whether its incidents are never one fault with those of other rules.
    stands_alone: bool = False
    # Whether it is asked only as a period closes, and not in every round.
    is_periodic: bool = False
    # Asked on ticks, with the time since the last round, because without rounds nothing else runs.
    assess_silence: Callable[[Window, SettingsT, int], Diagnosis | None] | None = None
    # Asked, even if `assess` has raised, while rules or other steps raise errors. Its verdict is of the group.
    assess_errors: Callable[[Window, Errors], Diagnosis] | None = None
    # The steps outside the rules, other than learning its baselines, without which it cannot judge.
    needs_steps: tuple[str, ...] = ()
    # The name of the step that its errors are kept under, if that is not the rule's own name.
    fails_as: str = ""
    # Whether its incident of the whole group goes on after the group's pods have been removed.
    outlasts_pods: bool = False
    baselines: tuple[Baseline[Any], ...] = ()
    # Whether its fault distorts what the baselines would learn from the subject.
    pauses_learning: bool = False
    shows: tuple[Condition, ...] = ()
    # The conditions in `shows` that only an incident of one cause shows.
    shown_only_by: Mapping[Condition, str] = field(default_factory=dict)
    # The causes that say nothing of the pods, and so show none of these.
    shows_nothing_by: tuple[str, ...] = ()
    yields: tuple[Yield, ...] = ()
    # Whether its bad engines are hidden from the rules after it, even if it is turned off: their gauges are frozen.
    sidelines: bool = False
    merging: Merging = Merging()
    # Whether a faulty node can cause it, so that notifiers fold it with what else begins on that node.
    may_be_its_node: bool = False
    # Whether a broken GPU can cause it, and the causes that a slow GPU can explain too.
    may_be_its_gpu: bool = False
    slow_gpu_causes: tuple[str, ...] = ()
    # The causes for which its `affected` pods are sent too little, as they are when drained.
    starves_affected: tuple[str, ...] = ()
    # What a program could do about each cause.
    actions: Mapping[str, ActionKind] = field(default_factory=dict)
    # Why the evidence for a cause can never make its action safe.
    never_safe: Mapping[str, str] = field(default_factory=dict)
    group_scope: Literal["group", "cluster"] = "group"

    @property
    def step(self) -> str:
        return self.fails_as or self.name

    def with_hold_of(self, settings: SettingsT) -> Self:
        """Returns the rule for one model, whose table may set another `for_seconds`."""
        if isinstance(settings, OwnSettings) and settings.fire_after_ms != self.fire_after_ms:
            return replace(self, fire_after_ms=settings.fire_after_ms)
        return self
