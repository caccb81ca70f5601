"""A group's recent past, which is all that a rule sees."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from statistics import median_low

from detectors.samples import GroupKey, Isolation, Round
from detectors.verdicts import Subject
from detectors.window.backlog import Backlog
from detectors.window.batch import BatchJob
from detectors.window.budgets import Budget
from detectors.window.cluster import ClusterHistory
from detectors.window.counts import QueuedTime, SizeChanges
from detectors.window.engine import EngineHistory
from detectors.window.periods import KEPT_PERIODS, PERIOD_MS, Period, Periods
from detectors.window.pod import PodHistory
from detectors.window.revisions import Revisions
from detectors.window.router import RouterHistory
from detectors.window.series import OF_NOTHING, Series
from detectors.window.split import Split
from detectors.window.use import Use

HORIZON_MS = 180_000  # Long enough for a slow rise to stand out from noise.
_HORIZON_ROUNDS = 6  # At long intervals the horizon stretches, so that a trend has enough points.
_FORGET_ABSENT_POD_MS = 3_600_000  # For pods whose departure nobody states.
_PARTIAL_ROUNDS = 3  # A pod that is missing from more in a row is gone, not late.
MAX_PODS = 10_000
LARGE_GROUP_PODS = 6  # From here on the median pod speaks for the group.


@dataclass(frozen=True, slots=True)
class Traffic:
    """A whole group's, in one period."""

    requests_per_second: float
    tokens_per_second: float


@dataclass(slots=True)
class Window:
    """Times here are the group's own clock, which only moves forward (see `detectors.admission`)."""

    group: GroupKey
    now_ms: int = 0
    interval_ms: int = 0
    pods: dict[str, PodHistory] = field(default_factory=dict)
    # As `waiting` the median pod's queue, to tell a queueing group from a queueing pod. As `running`, all in flight.
    typical: Series = field(default_factory=Series)
    period_closed_at_ms: int | None = None
    traffic: list[Traffic] = field(default_factory=list)
    router: RouterHistory = field(default_factory=RouterHistory)
    cluster: ClusterHistory = field(default_factory=ClusterHistory)
    sizes: SizeChanges = field(default_factory=SizeChanges)
    queued: QueuedTime = field(default_factory=QueuedTime)
    batch: BatchJob = field(default_factory=BatchJob)
    split: Split = field(default_factory=Split)
    revisions: Revisions = field(default_factory=Revisions)
    budgets: dict[str, Budget] = field(default_factory=dict)
    isolation: Isolation | None = None
    use: Use = field(default_factory=Use)
    # What rules keep of this group (see `detectors.rule.Context`).
    memory: dict[str, list[float]] = field(default_factory=dict)

    @property
    def period_ms(self) -> int:
        return max(1, round(PERIOD_MS / self.interval_ms)) * self.interval_ms

    @property
    def closes_period(self) -> bool:
        return self.period_closed_at_ms == self.now_ms

    @property
    def runs_batch_job(self) -> bool:
        return bool(self.typical) and self.batch.is_under_way(self.now_ms, self.typical.running[-1])

    @property
    def starts_batch_job(self) -> bool:
        return self.runs_batch_job and self.batch.has_just_begun(self.typical)

    @property
    def ends_batch_job(self) -> bool:
        return bool(self.typical) and self.batch.is_winding_down(self.now_ms, self.typical.running[-1])

    def observe(self, now_ms: int, round_: Round) -> None:
        self.now_ms, self.interval_ms, self.isolation = now_ms, round_.interval_ms, round_.isolation
        if (
            self.period_closed_at_ms is None
            or now_ms - self.period_closed_at_ms > self.period_ms - self.interval_ms / 2
        ):
            self.period_closed_at_ms = now_ms
        self._observe_pods(round_)
        self._observe_revisions(round_)
        self.split.note_followed(now_ms, self.pods)
        self.router.observe(round_.routers)
        self.cluster.observe(now_ms, round_.cluster)
        answering = self.answering_pods()
        is_routed_to = any(period.requests or period.errors for period in self.router.periods[-1:])
        self.use.observe(now_ms, self.interval_ms, answering, is_routed_to and bool(round_.routers))
        if answering or self.remaining_pods():
            self.use.listed_at_ms = now_ms
        if queues := [pod.series.waiting[-1] for pod in answering]:
            in_flight = math.fsum([pod.server.running[-1] + pod.server.waiting[-1] for pod in answering])
            self.typical.append(now_ms, in_flight, median_low(queues), OF_NOTHING, ())
            self.queued.observe(round_.time_ms, self.interval_ms if any(queues) else 0)
        self.sizes.observe(now_ms, self._size())
        if self.closes_period:
            self._close_period(answering)
        if queues and self.traffic and (self.closes_period or any(queues)):
            self.batch.observe(now_ms, self.typical, self.traffic[-1].requests_per_second)
        self._drop_before(now_ms - max(HORIZON_MS, _HORIZON_ROUNDS * self.interval_ms))

    def forget_recent_past(self) -> None:
        """After a jump in time, when no rate across it would be true."""
        self._drop_before(self.now_ms + 1)
        self.router, self.traffic = RouterHistory(), []
        for pod in self.pods.values():
            pod.periods, pod.watched, pod.watched_counts = Periods(), {}, {}

    def _size(self) -> int:
        """A pod that is down still counts. One that is loading does only where Kubernetes says that it is meant to."""
        pods = [pod for pod in self.expected_pods() if pod.kind == "model"]
        if self.sizes.size is not None and any(pod.terminating and pod.life for pod in pods):
            return self.sizes.size  # Its successor may come only once it is gone.
        return sum((pod.has_answered or pod.life is not None) and not pod.terminating for pod in pods)

    def _observe_pods(self, round_: Round) -> None:
        now_ms, joined_at_ms = self.now_ms, self.now_ms if self.pods else None
        for sample in round_.pods:
            pod = self.pods.get(sample.pod)
            if pod is None:
                if len(self.pods) >= MAX_PODS:
                    del self.pods[min(self.pods, key=lambda name: (self.pods[name].seen_at_ms, name))]
                pod = self.pods[sample.pod] = PodHistory(sample.pod, now_ms, now_ms, disturbed_at_ms=joined_at_ms)
            elif pod.seen_at_ms == now_ms:
                continue
            pod.observe(now_ms, sample, self.closes_period)

    def _observe_revisions(self, round_: Round) -> None:
        if not (self.revisions.known or any(sample.revision for sample in round_.pods)):
            return
        self.revisions.observe(self.now_ms, round_.time_ms, self.present_pods())
        described = (sample for sample in round_.pods if sample.image or sample.cache_config)
        for sample in sorted(described, key=lambda sample: sample.pod):
            self.revisions.describe(sample.revision or "", sample.image, sample.cache_config)

    def _close_period(self, answering: list[PodHistory]) -> None:
        self.revisions.close_period(self.now_ms, self.period_ms, answering)
        self.router.close_period()
        latest = [period for pod in answering for period in pod.periods.kept[-1:]]
        if counted := [period for period in latest if period.counts_requests]:
            # fsum, so that the order of the pods does not show in the last digit.
            requests = math.fsum(period.requests / period.seconds for period in counted)
            tokens = math.fsum(period.work["generation_tokens"] / period.seconds for period in counted)
            self.traffic = [*self.traffic[1 - KEPT_PERIODS :], Traffic(requests, tokens)]
        else:
            self.traffic = []

    def _drop_before(self, time_ms: int) -> None:
        self.typical.drop_before(time_ms)
        for pod in self.pods.values():
            pod.drop_before(time_ms)

    def forget_absent_pods(self, keep: Collection[str | None]) -> None:
        cutoff_ms = self.now_ms - _FORGET_ABSENT_POD_MS
        for name in [name for name, pod in self.pods.items() if pod.seen_at_ms < cutoff_ms]:
            if name not in keep:
                del self.pods[name]

    def sideline(self, subject: Subject) -> None:
        """Keep an engine, or all of a pod's, from the rules that run after this one."""
        pod = self.pods.get(subject.pod or "")
        if pod is None:
            return
        pod.disturbed_at_ms, pod.backlog = self.now_ms, Backlog(self.now_ms)
        for period in pod.periods.kept[-1:]:
            period.is_calm = False
        for name, engine in pod.engines.items():
            if subject.engine in (None, name):
                engine.disturbed_at_ms = self.now_ms

    def expected_pods(self) -> list[PodHistory]:
        """The pods in this round, answering or not."""
        return [pod for pod in self.pods.values() if pod.seen_at_ms == self.now_ms]

    def present_pods(self) -> list[PodHistory]:
        """Those too that a partial round has left out."""
        lately_ms = self.now_ms - _PARTIAL_ROUNDS * self.interval_ms
        return [pod for pod in self.pods.values() if pod.seen_at_ms >= lately_ms]

    def remaining_pods(self) -> list[PodHistory]:
        """The present pods, except those that are being removed and have stopped answering."""
        return [pod for pod in self.present_pods() if not (pod.terminating and pod.is_down)]

    def node_of(self, subjects: Iterable[Subject]) -> str | None:
        """The node that all their pods are known to be on."""
        nodes = {pod.node if (pod := self.pods.get(subject.pod or "")) else None for subject in subjects}
        return nodes.pop() if len(nodes) == 1 else None

    def answering_pods(self) -> list[PodHistory]:
        """The model servers that gave engines in this round."""
        return [
            pod
            for pod in self.pods.values()
            if pod.seen_at_ms == self.now_ms and pod.problem is None and pod.kind == "model" and pod.engines
        ]

    def working_engines(self, pod: PodHistory) -> Iterator[tuple[str, EngineHistory]]:
        """The pod's engines that reported in this round and are neither stalled nor asleep."""
        for name, engine in pod.engines.items():
            if engine.seen_at_ms == self.now_ms and engine.disturbed_at_ms != self.now_ms:
                yield name, engine

    def has_unjudged_engine(self, pod: PodHistory) -> bool:
        """One that is stalled, or missing just now. One that sleeps or is long gone holds nothing up."""
        working = dict(self.working_engines(pod))
        return any(name not in working and engine.awake and engine.series for name, engine in pod.engines.items())

    def all_engines_work(self, pod: PodHistory) -> bool:
        return sum(1 for _ in self.working_engines(pod)) == len(pod.engines)

    def calm_periods(self, count: int, left_out: Collection[str] = ()) -> list[list[Period]]:
        """The last periods of each pod that has had that many calm ones."""
        pods = sorted((pod for pod in self.answering_pods() if pod.name not in left_out), key=lambda pod: pod.name)
        return [periods for pod in pods if (periods := pod.periods.last(count, self.now_ms))]
