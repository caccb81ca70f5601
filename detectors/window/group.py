"""A group's recent past, from which every fact and verdict is worked out."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median_low

from detectors.samples import GroupKey, Isolation, PodSample, Round
from detectors.scales import HARMLESS_LOST_SCRAPES, HOUR_MS
from detectors.verdicts import Subject
from detectors.window.backlog import Backlog
from detectors.window.budgets import Budget
from detectors.window.closed_loop import ClosedLoop
from detectors.window.cluster import ClusterHistory
from detectors.window.counts import QueuedTime, SizeChanges
from detectors.window.engine import EngineHistory
from detectors.window.hours import Hours
from detectors.window.instance import Instance
from detectors.window.periods import KEPT_PERIODS, PERIOD_MS, Periods
from detectors.window.pod import PodHistory
from detectors.window.revisions import Revisions
from detectors.window.router import RouterHistory
from detectors.window.series import Series
from detectors.window.split import Split
from detectors.window.use import Use

HORIZON_MS = KEPT_PERIODS * PERIOD_MS  # Long enough for a slow rise to stand out from noise.
MAX_PODS = 10_000
LARGE_GROUP_PODS = 6  # From this size on, the median pod speaks for the group.


def horizon_ms(interval_ms: int) -> int:
    """Returns how long readings are kept.

    At long intervals the horizon stretches, so that a trend has enough readings.
    """
    return max(HORIZON_MS, KEPT_PERIODS * interval_ms)


@dataclass(frozen=True, slots=True)
class Traffic:
    """The traffic of a whole group in one period."""

    requests_per_second: float
    tokens_per_second: float


@dataclass(slots=True)
class Window:
    """A group's recent past.

    Its times are by the group's own clock, which only moves forward (see `detectors.admission`).
    """

    group: GroupKey
    now_ms: int = 0
    interval_ms: int = 0
    # The pods are sorted by name, so that the order of the pods in a round changes no sum and no finding.
    pods: dict[str, PodHistory] = field(default_factory=dict)
    # Its running requests are all those in flight, and its waiting ones are the median pod's queue.
    totals: Series = field(default_factory=lambda: Series({}))
    period_closed_at_ms: int | None = None
    traffic: list[Traffic] = field(default_factory=list)
    router: RouterHistory = field(default_factory=RouterHistory)
    cluster: ClusterHistory = field(default_factory=ClusterHistory)
    sizes: SizeChanges = field(default_factory=SizeChanges)
    queued: QueuedTime = field(default_factory=QueuedTime)
    closed_loop: ClosedLoop = field(default_factory=ClosedLoop)
    split: Split = field(default_factory=Split)
    revisions: Revisions = field(default_factory=Revisions)
    budgets: dict[str, Budget] = field(default_factory=dict)
    isolation: Isolation | None = None
    use: Use = field(default_factory=Use)
    hours: Hours = field(default_factory=Hours)
    # What rules keep of this group (see `detectors.rule.Context`).
    memory: dict[str, list[float]] = field(default_factory=dict)
    # The user's detectors, by name.
    instances: dict[str, Instance] = field(default_factory=dict)

    # The rest follows from the fields above, and is not stored.
    period_ms: int = field(default=PERIOD_MS, init=False)
    closes_period: bool = field(default=False, init=False)
    # This round's time by the scraper's clock, for the time of day.
    wall_ms: int = field(default=0, init=False, compare=False)
    # The samples of the round that is being judged. They are let go afterwards, because they are large.
    samples: Sequence[PodSample] = field(default=(), init=False, compare=False, repr=False)
    # The pods of this round, whether or not they answer, and the model servers among them that gave their engines.
    expected: list[PodHistory] = field(default_factory=list, init=False)
    answering: list[PodHistory] = field(default_factory=list, init=False)
    # The expected pods, and those that a partial round has left out.
    present: list[PodHistory] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self.pods = dict(sorted(self.pods.items()))
        self._set_clock(self.now_ms, self.interval_ms)
        self.list_pods()

    def observe(self, now_ms: int, round_: Round) -> None:
        self._set_clock(now_ms, round_.interval_ms)
        closed_at_ms, self.isolation, self.wall_ms = self.period_closed_at_ms, round_.isolation, round_.time_ms
        if closed_at_ms is None or now_ms - closed_at_ms > self.period_ms - self.interval_ms / 2:
            self.period_closed_at_ms, self.closes_period = now_ms, True
        self.samples = round_.pods
        self._observe_pods(round_)
        self._observe_revisions(round_)
        if self.split.pods:
            self.split.note_followed(now_ms, self.pods)
        is_routed_to = self.router.observe(round_.routers)
        self.cluster.observe(now_ms, round_.cluster)
        self.use.observe(now_ms, self.interval_ms, self.answering, is_routed_to)
        if self.answering or self.remaining_pods():
            self.use.listed_at_ms = now_ms
        has_queue = self._observe_totals(round_.time_ms)
        self.sizes.observe(now_ms, self._size())
        if self.closes_period:
            self._close_period()
        if self.answering and self.traffic and (self.closes_period or has_queue):
            self.closed_loop.observe(now_ms, self.totals, self.traffic[-1].requests_per_second)
        self._drop_before(now_ms - horizon_ms(self.interval_ms))

    def list_pods(self) -> None:
        """Rebuilds the lists of pods. Call this whenever pods have been observed or forgotten."""
        now_ms = self.now_ms
        lately_ms = now_ms - (HARMLESS_LOST_SCRAPES + 1) * self.interval_ms
        self.present = [pod for pod in self.pods.values() if pod.seen_at_ms >= lately_ms]
        self.expected = [pod for pod in self.present if pod.seen_at_ms == now_ms]
        self.answering = [pod for pod in self.expected if pod.problem is None and pod.engines and pod.kind == "model"]

    def forget_recent_past(self) -> None:
        """Drops the recent readings after a jump in time, because no rate across the jump would be true."""
        self._drop_before(self.now_ms + 1)
        self.router, self.traffic = RouterHistory(), []
        for pod in self.pods.values():
            pod.periods, pod.watched, pod.watched_counts = Periods(), {}, {}

    def forget_absent_pods(self, keep: Collection[str | None]) -> None:
        """Forgets the pods whose departure nobody has stated, and that have not been seen for an hour."""
        if len(self.present) < len(self.pods):
            cutoff_ms = self.now_ms - HOUR_MS
            self.pods = {name: pod for name, pod in self.pods.items() if pod.seen_at_ms >= cutoff_ms or name in keep}
            self.list_pods()

    def sideline(self, subject: Subject) -> None:
        """Hides an engine, or all of a pod's engines, from the rules that are yet to run."""
        if (pod := self.pods.get(subject.pod or "")) is None:
            return
        pod.disturbed_at_ms, pod.backlog = self.now_ms, Backlog(self.now_ms)
        for period in pod.periods.kept[-1:]:
            period.is_calm = False
        for name, engine in pod.engines.items():
            if subject.engine in (None, name):
                engine.disturbed_at_ms = self.now_ms

    def remaining_pods(self) -> list[PodHistory]:
        """Returns the present pods, except those that are being removed and have stopped answering."""
        return [pod for pod in self.present if not (pod.terminating and pod.is_down)]

    def node_of(self, subjects: Iterable[Subject]) -> str | None:
        """Returns the node that all the subjects' pods are known to be on."""
        nodes = {pod.node if (pod := self.pods.get(subject.pod or "")) else None for subject in subjects}
        return nodes.pop() if len(nodes) == 1 else None

    def working_engines(self, pod: PodHistory) -> dict[str, EngineHistory]:
        """Returns the pod's engines that reported in this round and are neither stalled nor asleep."""
        now_ms = self.now_ms
        return {name: each for name, each in pod.engines.items() if each.seen_at_ms == now_ms != each.disturbed_at_ms}

    def has_unjudged_engine(self, pod: PodHistory) -> bool:
        """Whether an engine is stalled, or missing just now. One that sleeps or is long gone holds nothing up."""
        working = self.working_engines(pod)
        return any(name not in working and engine.awake and engine.series for name, engine in pod.engines.items())

    def all_engines_work(self, pod: PodHistory) -> bool:
        return len(self.working_engines(pod)) == len(pod.engines)

    def _set_clock(self, now_ms: int, interval_ms: int) -> None:
        self.now_ms, self.interval_ms, self.closes_period = now_ms, interval_ms, self.period_closed_at_ms == now_ms
        self.period_ms = max(1, round(PERIOD_MS / interval_ms)) * interval_ms if interval_ms else PERIOD_MS

    def _observe_pods(self, round_: Round) -> None:
        now_ms, joined_at_ms, has_new = self.now_ms, self.now_ms if self.pods else None, False
        for sample in round_.pods:
            pod = self.pods.get(sample.pod)
            if pod is None:
                if len(self.pods) >= MAX_PODS:
                    del self.pods[min(self.pods, key=lambda name: (self.pods[name].seen_at_ms, name))]
                pod = self.pods[sample.pod] = PodHistory(sample.pod, now_ms, now_ms, disturbed_at_ms=joined_at_ms)
                has_new = True
            elif pod.seen_at_ms == now_ms:
                continue
            pod.observe(now_ms, sample, self.closes_period)
        if has_new:
            self.pods = dict(sorted(self.pods.items()))
        self.list_pods()

    def _observe_revisions(self, round_: Round) -> None:
        if not (self.revisions.known or [sample for sample in round_.pods if sample.revision]):
            return
        self.revisions.observe(self.now_ms, round_.time_ms, self.present)
        described = [sample for sample in round_.pods if sample.image or sample.cache_config]
        for sample in sorted(described, key=lambda sample: sample.pod):
            self.revisions.describe(sample.revision or "", sample.image, sample.cache_config)

    def _observe_totals(self, time_ms: int) -> bool:
        """Returns whether any pod has a queue."""
        if not self.answering:
            return False
        waiting = sum([pod.server.waiting[-1] for pod in self.answering])
        running = sum([pod.server.running[-1] for pod in self.answering])
        typical = median_low([pod.series.waiting[-1] for pod in self.answering]) if waiting else 0.0
        self.totals.append(self.now_ms, running + waiting, typical)
        self.queued.observe(time_ms, self.interval_ms if waiting else 0)
        return bool(waiting)

    def _size(self) -> int:
        """Counts the group's pods. A pod that is down counts, and a loading pod counts only if Kubernetes lists it."""
        size = 0
        for pod in self.expected:
            if pod.kind != "model":
                continue
            if not pod.terminating:
                size += pod.has_answered or pod.life is not None
            elif pod.life and self.sizes.size is not None:
                return self.sizes.size  # Its successor may come only once it is gone.
        return size

    def _close_period(self) -> None:
        self.revisions.close_period(self.now_ms, self.period_ms, self.answering)
        self.router.close_period()
        if latest := [period for pod in self.answering for period in pod.periods.kept[-1:] if period.counts_requests]:
            requests = math.fsum([period.requests / period.seconds for period in latest])
            tokens = math.fsum([period["generation_tokens"] / period.seconds for period in latest])
            self.traffic = [*self.traffic[1 - KEPT_PERIODS :], Traffic(requests, tokens)]
        else:
            self.traffic = []
        # The queue that a stall leaves comes at a stroke too.
        if self.traffic and not any(pod.backlog for pod in self.answering):
            self.closed_loop.observe_period(self.totals, self.traffic[-1].requests_per_second)
        else:
            self.closed_loop.possible_level = None

    def _drop_before(self, time_ms: int) -> None:
        self.totals.drop_before(time_ms)
        for pod in self.pods.values():
            pod.drop_before(time_ms)
