"""Version 3 of the stored state. docs/schemas/state-v3.json is made from it.

Each record is filled from the attributes of the same names, and fills them again. If a class renames one, rename it
here too and keep what is stored with `field(name="old")`. A new field needs a default.
Any other change is a new version, with a step in `migrations`. The types from `detectors.samples` and
`streams.wire` are the samples' format, which has a version of its own.
"""

from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct, field, json

from detectors.gpus import Gpu
from detectors.samples import (
    ClusterSample,
    EngineSample,
    GroupKey,
    Isolation,
    PodState,
    Probe,
    Problem,
    RouterSample,
    Scraper,
)
from detectors.signals import Histogram
from streams.wire import RoundPart

VERSION = 3

Memory = dict[str, list[float]]
# An array as it lies in memory, which is `bytes` once it has been read.
Packed = Annotated[Any, Meta(description="Binary: little-endian 64-bit numbers. Times are integers, the rest floats.")]


class Columns(Struct, frozen=True):
    """The names of the values in each kind of packed row."""

    engine: tuple[str, ...] = ()
    pod: tuple[str, ...] = ()
    period: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()


class Subject(NamedTuple):
    pod: str | None
    engine: str | None
    node: str | None
    objective: str | None = None


class Series(Struct):
    times_ms: Packed
    running: Packed
    waiting: Packed
    rows: Packed


class EngineSeries(Series):
    """Its rows have the `engine` columns, with NaN for gaps."""


class PodSeries(Series):
    """Its rows have the `pod` columns, with NaN for gaps."""


class OwnWork(Struct):
    counters: dict[str, float] = {}
    histograms: dict[str, Histogram] = {}
    in_flight: float = 0.0
    expected: dict[str, float] = {}
    last: EngineSample | None = None


class OwnStatuses(Struct):
    counters: dict[str, float] = {}
    expected: dict[str, float] = {}


class Probing(Struct):
    sent_at_ms: int | None = None
    is_spent: bool = False
    own: OwnWork = field(default_factory=OwnWork)
    probe: Probe | None = None
    result: Probe | None = None
    proof: str | None = None
    proved_at_ms: int = 0
    holds_until_ms: int = 0
    waited_seconds: float = 0.0
    cleared_until_ms: int = 0
    in_flight: float = 0.0
    gave_up: float = 0.0


class Engine(Struct):
    seen_at_ms: int
    series: EngineSeries
    awake: bool
    counters: dict[str, float]
    progressed: bool | None
    progressed_at_ms: int | None
    busy_at_ms: int
    flat_since_ms: int | None
    flat_readings: int
    cache_moved_at_ms: int | None
    cache_nearly_full_since_ms: int | None
    preempting_since_ms: int | None
    preempted_at_ms: int
    peak_running: float
    max_running: float | None
    disturbed_at_ms: int | None
    kv_usage: float | None
    preemptions: float | None
    freezes: list[tuple[int, int]]
    gathered: tuple[int, int, float] | None
    probing: Probing | None = None


class Snapshot(Struct):
    # Each histogram's name and bounds. The numbers are its sum, its count and its buckets.
    shapes: Annotated[Any, Meta(description="Pairs of a name and a list of bounds.")]
    numbers: Packed


class Period(Struct):
    row: Packed
    # A bit for each of the `period` columns that was given.
    given: int
    fewest_waiting: float
    kv_usage: float | None
    is_calm: bool


class Periods(Struct):
    kept: list[Period]
    closed_at_ms: int
    engines: int
    counters: Packed
    snapshots: list[Snapshot]


class PodLife(Struct):
    state: PodState
    stage_since_ms: int
    has_been_ready: bool
    restarts_ms: list[int]


class Backlog(Struct):
    since_ms: int
    peak: float
    lowest: float
    lowest_at_ms: int


class Processes(Struct):
    earlier_starts_seconds: list[float] = []
    landings: list[float] = []
    changed_at_ms: int = 0
    several_since_ms: int | None = None


class GpuHistory(Struct):
    latest: Gpu
    first_seen_ms: int
    xids_at_ms: dict[str, int | None]
    last_xids: dict[str, float]
    last_xids_at_ms: int
    memory_error_at_ms: int | None
    broken_since_ms: int | None
    slow_since_ms: int | None
    slow_at_ms: int
    slow: Gpu | None
    replays_at: tuple[int, float]
    replays_per_minute: float
    replaying_since_ms: int | None


class Gpus(Struct):
    seen_at_ms: int
    count: int
    missing: int
    node: str | None
    notable: dict[str, GpuHistory]


class Pod(Struct):
    name: str
    first_seen_ms: int
    seen_at_ms: int
    engines: dict[str, Engine]
    combined: EngineSeries
    server: PodSeries
    usual_spare_files: float | None
    node: str | None
    dialect: str | None
    terminating: bool
    has_answered: bool
    problem: Problem | None
    failing_since_ms: int | None
    failed_scrapes: int
    started_at_seconds: float | None
    restarted_at_ms: int | None
    disturbed_at_ms: int | None
    kind: str
    restarts_ms: list[int]
    periods: Periods
    router_waiting: float | None
    accelerator_percent: float | None
    watched: dict[str, list[tuple[int, float]]]
    life: PodLife | None
    memory: Memory
    unscraped_ranks: float | None = None
    unscraped_since_ms: int | None = None
    backlog: Backlog | None = None
    processes: Processes = field(default_factory=Processes)
    origin: str | None = None
    revision: str | None = None
    revision_since_ms: int = 0
    served_ms: int = 0
    address: str | None = None
    watched_counts: dict[str, list[tuple[int, Histogram]]] = {}
    labels: dict[str, str] | None = None
    gets_probes: bool = False
    own_statuses: OwnStatuses | None = None
    gpus: Gpus | None = None
    has_down_neighbour: bool = False
    settings: dict[str, str] | None = None
    fatal_error: str | None = None


class Traffic(Struct):
    requests_per_second: float
    tokens_per_second: float


class RouterPeriod(Struct):
    requests: float | None
    errors: dict[str, float]
    outcomes: dict[str, float]
    scheduled: float
    scheduling_seconds: float
    queue_sizes: list[float]
    saturations: list[float]


class Routers(Struct):
    latest: list[RouterSample]
    current: RouterPeriod | None
    periods: list[RouterPeriod]


class Cluster(Struct):
    latest: ClusterSample | None
    withheld_since_ms: dict[str, int]
    pending_since_ms: dict[str, int]


class Sizes(Struct):
    size: int | None
    candidate: int | None
    candidate_since_ms: int
    changes: list[tuple[int, int]]


class QueuedTime(Struct):
    ms_by_hour: dict[int, int]


class Unwatched(Struct):
    scraper: str
    since_ms: int
    forget_at_ms: int


class Split(Struct):
    pods: dict[str, Unwatched]


class ClosedLoop(Struct):
    level: float = 0.0
    since_ms: int = 0
    seen_at_ms: int = 0
    possible_level: float | None = None


class Served(Struct):
    at_ms: int
    pods: dict[str, Period]
    cap: float | None = None
    cache_tokens: float | None = None


class Revision(Struct):
    name: str
    since_ms: int
    spread_at_ms: int
    baseline: str | None
    pods: int
    image: str | None
    cache_config: dict[str, str]
    served: list[Served]
    alone_ms: int
    settled: list[Served]
    shrank_at_ms: int = 0


class Revisions(Struct):
    known: dict[str, Revision] = {}


class Objective(Struct):
    name: str
    signal: str
    target: float
    under_seconds: float | None


class Budget(Struct):
    objective: Objective
    since_ms: int
    # Each is a period's end, and its requests, total, missed, unsure and overdue.
    tallies: list[tuple[int, float, float, float, float, float]]
    between_seconds: tuple[float, float | None] | None


class Use(Struct):
    lull_ms: int | None = None
    seen_at_ms: int = 0
    listed_at_ms: int = 0
    last_removed: str | None = None
    had_requests: bool = False


class Harm(NamedTuple):
    at_ms: int
    failed: float
    late: float
    held: float


class Hour(Struct, kw_only=True):
    group: GroupKey
    first_ms: int
    last_ms: int
    watched_ms: int
    totals: dict[str, float]
    objectives: dict[str, tuple[float, float]]
    queued_ms: dict[str, int]
    pod_ms: int
    idle_pod_ms: int
    replicas_needed: int | None
    harm: list[Harm]


class Hours(Struct):
    open: list[Hour] = []
    idle_ms: dict[str, int | None] = {}


class Instance(Struct):
    identity: str
    state: Annotated[str | None, Meta(description="What the user's detector gave from get_state, as JSON.")]
    pods_judged: int


class Window(Struct):
    group: GroupKey
    now_ms: int
    interval_ms: int
    pods: dict[str, Pod]
    totals: Series
    period_closed_at_ms: int | None
    traffic: list[Traffic]
    router: Routers
    cluster: Cluster
    sizes: Sizes
    queued: QueuedTime
    split: Split
    memory: Memory
    closed_loop: ClosedLoop
    isolation: Isolation | None = None
    revisions: Revisions = field(default_factory=Revisions)
    budgets: dict[str, Budget] = {}
    use: Use = field(default_factory=Use)
    hours: Hours = field(default_factory=Hours)
    instances: dict[str, Instance] = {}


class Heard(Struct):
    scraper: Scraper
    sequence: int
    time_ms: int
    pods_reached: int
    rounds_alone: int


class Admission(Struct):
    followed: Scraper | None
    heard: list[Heard]
    time_ms: int
    clock_ms: int
    clock_steps: int
    pods_reached: int
    jumped: bool


class FadingNormal(Struct, tag_field="kind", tag="level"):
    samples: int
    mean: float
    variance: float


class RollingMedian(Struct, tag_field="kind", tag="rolling_median"):
    values: list[float]
    memory: int


class Floor(Struct, tag_field="kind", tag="floor"):
    values: list[float]
    memory: int


class LongMemory(Struct, tag_field="kind", tag="long_memory"):
    older: list[float]
    newer: list[float]
    seen: int
    variance: float


class StepCost(Struct):
    samples: int
    tokens: float
    gap: float
    tokens_variance: float
    gap_variance: float
    covariance: float


class StepTime(Struct):
    cost: StepCost
    log_slowness: RollingMedian


class Learned(Struct):
    models: dict[str, FadingNormal | RollingMedian | Floor | LongMemory]
    paused_at_ms: int


class Saturation(Struct):
    served: Period
    periods: int
    at_ms: int
    cause: str


class Sizing(Struct):
    size: int = 0
    estimate: int | None = None
    floor: int = 0
    held_until_ms: int = 0
    had_incident: bool = False


class Service(Struct):
    recent: Period | None = None
    saturation: Saturation | None = None
    stated_cap: int | None = None
    plateau: float | None = None
    revision: str | None = None
    demand: list[float] = []
    demand_at_ms: int = 0
    periods_since_overload: int = 0
    whole_demand: float = 0.0
    sizing: Sizing = field(default_factory=Sizing)


class Baselines(Struct):
    group: Learned
    pods: dict[str, Learned]
    step_time: StepTime
    service: Service = field(default_factory=Service)


class Advice(Struct):
    likely_causes: tuple[str, ...]
    recommendations: tuple[str, ...]


class Diagnosis(Struct):
    cause: str
    summary: str
    evidence: dict[str, int | float]
    advice: Advice
    since_ms: int
    severity: str
    confidence: str
    culprit: Subject | None
    affected: tuple[Subject, ...]
    is_aftermath: bool = False
    linger_ms: int = 0
    common_cause: str | None = None
    explained_by: str | None = None
    bottleneck: str | None = None
    gpu: str | None = None
    faulty_node: str | None = None
    variant: str = ""
    # A value, and what it was compared with.
    comparison: tuple[float, float] | None = None


class Announcement(Struct):
    id: str
    fault_id: str
    sequence: int
    since_ms: int
    node: str | None
    related: list[str]
    sent_at_ms: int | None = None
    was_safe: bool | None = None
    safe_since_ms: int | None = None
    labels: dict[str, str] = {}


class Signature(Struct):
    severity: str
    cause: str
    confidence: str
    culprit: Subject | None
    common_cause: str | None = None
    explained_by: str | None = None
    bottleneck: str | None = None
    gpu: str | None = None
    faulty_node: str | None = None


class Track(Struct):
    rule: str
    subject: Subject
    began_at_ms: int
    diagnosis: Diagnosis | None
    announcement: Announcement | None
    merged_into: Subject | None
    holding: Signature | None
    held_ms: int | None
    unknown_ms: int
    reach: int
    reach_off_ms: int | None
    linger_ms: int = 0
    asked_linger_ms: int = 0
    latest: Diagnosis | None = None
    latest_at_ms: int = 0


class Ended(Struct):
    rule: str
    place: Subject
    cause: str
    at_ms: int
    incident_id: str | None


class History(Struct):
    ended: list[Ended] = []


class Incidents(Struct):
    tracks: list[Track]
    history: History = field(default_factory=History)


class StepError(Struct):
    message: str
    since_ms: int
    raised_at_ms: int


class Errors(Struct):
    recent: dict[str, StepError] = {}


class Group(Struct):
    window: Window
    admission: Admission
    baselines: Baselines
    incidents: Incidents
    silent_ms: int
    held_back: dict[str, str] = {}
    errors: Errors = field(default_factory=Errors)


class Assembler(Struct):
    waiting: list[RoundPart]


class Span(Struct):
    group: GroupKey
    pods: int
    next_ms: int
    due_ms: int
    stop_ms: int


class Unwritten(Struct):
    hours: list[Hour] = []
    spans: dict[str, Span] = {}


class Checkpoint(Struct, kw_only=True):
    schema: Literal[3] = 3
    # The epoch, and the next offset.
    position: tuple[int, int]
    topic_id: str
    settings_digest: str
    ticked_at_ms: int | None
    assembler: Assembler
    open_events: dict[str, str]
    unwritten: Unwritten = field(default_factory=Unwritten)
    columns: Columns = Columns()
    # Keep it last: `encode` writes the groups after all else.
    groups: list[Group]


def json_schema() -> dict[str, object]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **json.schema(Checkpoint)}
