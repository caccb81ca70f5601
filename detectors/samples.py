"""What the detectors are fed. A value that a server did not give is None, never 0.

These classes are also the samples topic's format: add fields with defaults, and rename none.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

from detectors.gpus import NodeGpus
from detectors.signals import ENGINE_SIGNALS, MAX_VALUE, Count, EngineSignals, Histogram, PodSignals

MAX_TEXT_LENGTH = 512
MAX_ENGINES_PER_POD = 256
MAX_THRESHOLDS = 64
MAX_LABEL_VALUES = 32
MAX_SETTINGS, MAX_SETTING_LENGTH = 64, 64
MAX_ROUTERS = 16
MAX_LABELS = 16
MAX_PROBES_PER_POD = 8
MAX_CLUSTER_ENTRIES = 300
INFRASTRUCTURE = "infrastructure"
ORDINARY_WAITS = ("PodInitializing", "ContainerCreating")
MAX_STATUS = 999
_GATEWAY_STATUSES = (502, 503, 504)  # What a proxy answers, or a server that is still loading.
MAX_TIME_MS = 200_000_000_000_000  # Later times have no four-digit year.

Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]
Number = Annotated[float, Meta(ge=-MAX_VALUE, le=MAX_VALUE)]
Setting = Annotated[str, Meta(max_length=MAX_SETTING_LENGTH)]
TimeMs = Annotated[int, Meta(ge=0, le=MAX_TIME_MS)]
IntervalMs = Annotated[int, Meta(ge=1, le=3_600_000)]
SequenceNumber = Annotated[int, Meta(ge=0, le=2**53)]


@dataclass(frozen=True, slots=True)
class GroupKey:
    """Names the replicas that may be compared with each other."""

    model: Text | None = None
    namespace: Text | None = None
    role: Text | None = None
    cluster: Text | None = None
    labels: Annotated[tuple[tuple[Text, Text], ...], Meta(max_length=16)] = ()

    def __str__(self) -> str:
        model = self.model or (None if self.role == INFRASTRUCTURE else "unknown model")
        parts = [self.cluster, self.namespace, model, self.role]
        return "/".join([part for part in parts if part] + [f"{name}={text}" for name, text in self.labels])


@dataclass(slots=True)
class EngineSample(EngineSignals):
    engine: Text


TargetKind = Literal["model", "router", "cluster", "accelerator", "other"]
ProblemKind = Literal[
    "refused",
    "timeout",
    "dns",
    "tls",
    "http_error",
    "unreachable",
    "no_engine_series",
    "no_card_series",
    "no_expected_series",
    "invalid_metrics",
    "several_processes",
    "no_targets",
    "discovery_failed",
]
# Nothing came back from the target itself.
NO_CONTACT: frozenset[ProblemKind] = frozenset({"refused", "timeout", "dns", "unreachable"})
# A source of targets that is in trouble stands in a round as a target of its own, with one of these.
DISCOVERY_PROBLEMS: frozenset[ProblemKind] = frozenset({"no_targets", "discovery_failed"})
ANSWERED_BUT_UNUSABLE: frozenset[ProblemKind] = DISCOVERY_PROBLEMS | frozenset(
    {"no_engine_series", "no_card_series", "no_expected_series", "invalid_metrics", "several_processes"}
)


@dataclass(frozen=True, slots=True)
class Problem:
    """Why a scrape gave no engines."""

    kind: ProblemKind
    detail: Text
    # The status of an `http_error`.
    status: Annotated[int, Meta(ge=0, le=MAX_STATUS)] | None = None
    # What a replayed log shows the server to have died of, such as `gpu_memory`.
    fatal_error: Text | None = None

    def __post_init__(self) -> None:
        # Recordings and records that have no status give it only in their text.
        if self.kind == "http_error" and self.status is None and (stored := re.match(r"HTTP (\d{3})", self.detail)):
            object.__setattr__(self, "status", int(stored[1]))

    @property
    def is_server_up(self) -> bool:
        """Whether the server is there, and only its metrics are out of reach."""
        return self.kind == "tls" or (self.kind == "http_error" and self.status not in _GATEWAY_STATUSES)


@dataclass(frozen=True, slots=True)
class PodState:
    """What Kubernetes says of a pod, whether or not it answers."""

    # Differs between two pods that have had the same name.
    uid: Text
    ready: bool = True
    scheduled: bool = True
    # Whether the server's container has ever run.
    started: bool = True
    restarts: Annotated[int, Meta(ge=0, le=2**53)] = 0
    # Why it is not running, such as CrashLoopBackOff, and why it last ended, such as OOMKilled.
    waiting_reason: Text | None = None
    exit_reason: Text | None = None
    # Its controller, such as ReplicaSet/chat-5f9.
    owner: Text | None = None
    # What the scheduler or the kubelet adds to the waiting reason.
    waiting_message: Text | None = None
    # The last exit's code, its container unless that is the server's, and whether a probe can stop that container.
    exit_code: Annotated[int, Meta(ge=-(2**31), le=2**31)] | None = None
    exit_container: Text | None = None
    has_fatal_probe: bool = False
    # The probe that the running server does not pass: `startup` or `readiness`.
    unpassed_probe: Text | None = None

    @property
    def has_failed(self) -> bool:
        """Whether it has exited or cannot be started. Waiting for a node is no failure."""
        return self.exit_reason is not None or (self.scheduled and self.waiting_reason not in (None, *ORDINARY_WAITS))


ProbeOutcome = Literal["pending", "answered", "unanswered", "inconclusive"]


@dataclass(frozen=True, slots=True)
class Probe:
    """The scraper's own request to one engine, as it stood just before this scrape.

    It is in every round from its sending until the pod's counters have had time to show it.
    """

    model: Text | None
    engine: Text
    # The round after which it was sent. With the engine, this tells one probe from another.
    sent_at_ms: TimeMs
    outcome: ProbeOutcome = "pending"
    # How long it took, or was waited for.
    seconds: Count | None = None
    # A health route runs the model without asking the scheduler.
    bypassed_scheduler: bool = False
    # Why it is inconclusive.
    detail: Text | None = None
    # The engine in that round, from which what the probe added to its counters is worked out.
    before: EngineSample | None = None


@dataclass(slots=True)
class PodSample(PodSignals):
    pod: Text
    engines: Annotated[list[EngineSample], Meta(max_length=MAX_ENGINES_PER_POD)] = field(default_factory=list)
    problem: Problem | None = None
    dialect: Text | None = None
    node: Text | None = None
    terminating: bool = False
    # Routers and exporters are targets too, with no engines, in a group whose role is INFRASTRUCTURE.
    kind: TargetKind = "model"
    # For each of the user's threshold rules, the value of its metric.
    watched: Annotated[dict[Text, Number], Meta(max_length=MAX_THRESHOLDS)] | None = None
    # The same for those on a quantile or a ratio. A ratio's two sides are `sum` and `count`.
    watched_counts: Annotated[dict[Text, Histogram], Meta(max_length=MAX_THRESHOLDS)] | None = None
    state: PodState | None = None
    # Equal for the pods that one discovery setting found, on whichever scraper.
    origin: Text | None = None
    # The scheme, host and port at which it is scraped.
    address: Text | None = None
    revision: Text | None = None
    # What its revision runs: the image, and the labels of `cache_config_info`. One pod of each revision has them.
    image: Text | None = None
    cache_config: Annotated[dict[Setting, Setting], Meta(max_length=MAX_SETTINGS)] | None = None
    # How many tokens the cache of each of its engines holds, if it says so.
    cache_tokens: Count | None = None
    # Its values of the settings on which the pods of its group disagree. A flag's name begins with two hyphens.
    settings: Annotated[dict[Setting, Text], Meta(max_length=MAX_SETTINGS)] | None = None
    # None unless an exporter shows its node in this round.
    gpus: NodeGpus | None = None
    # Whether a target of another group is down on its node.
    has_down_neighbour: bool = False
    # The target's labels that its findings are to carry.
    labels: Annotated[dict[Text, Text], Meta(max_length=MAX_LABELS)] | None = None
    # None where the scraper sends none. The signals above are as the pod gave them, and so include these.
    probes: Annotated[list[Probe], Meta(max_length=MAX_PROBES_PER_POD)] | None = None

    @property
    def watched_names(self) -> list[str]:
        return [*(self.watched or ()), *(self.watched_counts or ())]


@dataclass(slots=True)
class RouterSample:
    """One router's figures for one group. Those of its whole pool go to only one of the pool's groups."""

    router: Text
    # All of them, admitted or not.
    requests: Count | None = None
    errors: Annotated[dict[Text, Count], Meta(max_length=MAX_LABEL_VALUES)] = field(default_factory=dict)
    ready_endpoints: Count | None = None
    # The pool's answering pods that are in other groups, such as its prefill pods.
    other_pods: Count = 0
    queue_size: Count | None = None
    saturation: Count | None = None
    outcomes: Annotated[dict[Text, Count], Meta(max_length=MAX_LABEL_VALUES)] = field(default_factory=dict)
    scheduling_seconds: Histogram | None = None
    # Equal for the routers in front of the same pods. A group can be made of several pools.
    pool: Text | None = None


@dataclass(frozen=True, slots=True)
class NodeCards:
    node: Text
    resource: Text
    capacity: Count
    allocatable: Count


@dataclass(frozen=True, slots=True)
class PendingPod:
    pod: Text
    namespace: Text
    resource: Text
    cards: Count
    node: Text | None
    free_cards: Count
    most_free_on_a_node: Count

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.pod}"


@dataclass(slots=True)
class ClusterSample:
    """Only what is wrong is listed. None where kube-state-metrics did not say."""

    withheld: Annotated[list[NodeCards], Meta(max_length=MAX_CLUSTER_ENTRIES)] | None = None
    pending: Annotated[list[PendingPod], Meta(max_length=MAX_CLUSTER_ENTRIES)] | None = None


@dataclass(frozen=True, slots=True)
class Departure:
    """`identified` has answered at last and named another group. `regrouped` is moved without having answered."""

    pod: Text
    reason: Literal["removed", "identified", "regrouped"] = "removed"
    # True if it was taken out of inferwatch's own config, so that its absence says nothing of its model.
    retired: bool = False


@dataclass(frozen=True, slots=True)
class Scraper:
    """One run of one scraper."""

    id: Text
    boot_id: Text


@dataclass(frozen=True, slots=True)
class Isolation:
    """The scraper reaches none of its targets, after two or more groups stopped answering at about the same time."""

    common_cause: Annotated[str, Meta(max_length=128)]
    targets: Annotated[int, Meta(ge=1, le=2**53)]


@dataclass(slots=True)
class Round:
    """One scrape of every expected pod of a group, failed scrapes included."""

    group: GroupKey
    time_ms: TimeMs
    interval_ms: IntervalMs
    scraper: Scraper
    # Counts the scraper's intervals since its start, missed ones too.
    sequence: SequenceNumber
    pods: list[PodSample]
    departed: list[Departure] = field(default_factory=list)
    routers: list[RouterSample] = field(default_factory=list)
    cluster: ClusterSample | None = None
    isolation: Isolation | None = None


def pod_gauge(name: str, engines: Sequence[EngineSample]) -> float | None:
    """The value by which pods are compared, whatever their number of engines."""
    values = [value for engine in engines if (value := getattr(engine, name)) is not None]
    return ENGINE_SIGNALS[name].of_pod(values) if values else None


def pod_values(engines: Sequence[EngineSample]) -> dict[str, float | None]:
    return {name: pod_gauge(name, engines) for name in ("running", "waiting", "kv_usage")}
