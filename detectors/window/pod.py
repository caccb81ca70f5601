"""What is remembered of one pod: its engines, whether it answers, and its clients."""

from dataclasses import dataclass, field
from operator import attrgetter
from typing import TypeVar

from detectors.dialects import Dialect, dialect_named
from detectors.samples import (
    ANSWERED_BUT_UNUSABLE,
    MAX_ENGINES_PER_POD,
    EngineSample,
    PodSample,
    PodState,
    Problem,
    TargetKind,
    pod_gauge,
)
from detectors.scales import HARMLESS_LOST_SCRAPES
from detectors.signals import ENGINE_SIGNALS, Histogram
from detectors.verdicts import GROUP, Subject
from detectors.window.backlog import BUSY_QUEUE, Backlog
from detectors.window.engine import EngineHistory, row_of
from detectors.window.gpus import Gpus
from detectors.window.own_traffic import OwnStatuses
from detectors.window.periods import PERIOD_MS, SHORT_PERIODS, Periods
from detectors.window.pod_life import MAX_RESTARTS_KEPT, PodLife
from detectors.window.probing import Probing, Signs
from detectors.window.processes import START_TIME_JITTER_SECONDS, Processes
from detectors.window.series import OF_ENGINE, OF_POD, Readings, Series, known

_NO_GAUGES = Problem("invalid_metrics", "no engine has valid counts of running and waiting requests")
_SEVERAL_PROCESSES = Problem("several_processes", "two or more processes answer in turn behind its URL")
# The last reading with progress may be from after a hang began, and a burst inflates any single one.
_BEFORE_A_HANG = slice(-5, -2)
_read_server_row = attrgetter(*OF_POD)

T = TypeVar("T")


@dataclass(slots=True, eq=False)
class PodHistory:
    name: str
    first_seen_ms: int
    seen_at_ms: int
    engines: dict[str, EngineHistory] = field(default_factory=dict)
    # Pod-level values. Left empty for a single engine, whose own series says the same.
    combined: Series = field(default_factory=lambda: Series(OF_ENGINE))
    # The pod's own signals, which go on moving when an engine hangs, beside the requests in all of its engines.
    server: Series = field(default_factory=lambda: Series(OF_POD))
    # The spare files just before progress stopped. A stall can outlast the series.
    usual_spare_files: float | None = None
    node: str | None = None
    dialect: str | None = None
    terminating: bool = False
    has_answered: bool = False
    problem: Problem | None = None
    failing_since_ms: int | None = None
    failed_scrapes: int = 0
    started_at_seconds: float | None = None
    restarted_at_ms: int | None = None
    # The last round in which it was new, restarted, back from being down, or had a disturbed engine.
    disturbed_at_ms: int | None = None
    kind: TargetKind = "model"
    restarts_ms: list[int] = field(default_factory=list)
    periods: Periods = field(default_factory=Periods)
    router_waiting: float | None = None
    accelerator_percent: float | None = None
    watched: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    watched_counts: dict[str, list[tuple[int, Histogram]]] = field(default_factory=dict)
    life: PodLife | None = None
    # How many of its ranks are not scraped, if that is known, and since when it has had such ranks.
    unscraped_ranks: float | None = None
    unscraped_since_ms: int | None = None
    backlog: Backlog | None = None
    processes: Processes = field(default_factory=Processes)
    # The discovery setting that found it.
    origin: str | None = None
    address: str | None = None
    labels: dict[str, str] | None = None
    revision: str | None = None
    revision_since_ms: int = 0
    # How long the pod has had traffic since it started with its revision.
    served_ms: int = 0
    # Whether its scraper sends probes.
    gets_probes: bool = False
    # This is None until the pod is first probed.
    own_statuses: OwnStatuses | None = None
    # This is None until an exporter shows the pod's node.
    gpus: Gpus | None = None
    has_down_neighbour: bool = False
    # Its values of the settings on which the group's pods disagree.
    settings: dict[str, str] | None = None
    # What its log shows its last exit to have come from.
    fatal_error: str | None = None
    # What rules keep of this pod (see `detectors.rule.Context`).
    memory: dict[str, list[float]] = field(default_factory=dict)
    # Not stored.
    subject: Subject = field(default=GROUP, init=False)
    cache_tokens: float | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.subject = Subject(self.name)

    @property
    def speaks(self) -> Dialect:
        return dialect_named(self.dialect)

    @property
    def is_unready(self) -> bool:
        return self.life is not None and not self.life.state.ready

    @property
    def has_served(self) -> bool:
        """Whether it has ever been fit to serve. A pod in a crash loop can answer for a moment without being ready."""
        is_used = any(engine.progressed_at_ms for engine in self.engines.values())
        return self.has_answered and (self.life is None or self.life.has_been_ready or is_used)

    @property
    def is_warming_up(self) -> bool:
        """Whether it has started while we watched, and is not yet meant to get traffic."""
        return self.life is not None and self.disturbed_at_ms is not None and self.life.is_warming_up(self.seen_at_ms)

    @property
    def series(self) -> Series:
        if len(self.engines) == 1:
            (engine,) = self.engines.values()
            return engine.series
        return self.combined

    @property
    def is_down(self) -> bool:
        return self.problem is not None and self.problem.kind not in ANSWERED_BUT_UNUSABLE

    def observe(self, now_ms: int, sample: PodSample, closes_period: bool) -> None:
        self.seen_at_ms, self.node, self.terminating = now_ms, sample.node, sample.terminating
        self.kind, self.router_waiting, self.origin = sample.kind, sample.router_waiting, sample.origin
        self.accelerator_percent, self.address = sample.accelerator_percent, sample.address
        self.cache_tokens, self.has_down_neighbour = sample.cache_tokens, sample.has_down_neighbour
        self.settings = sample.settings
        if sample.gpus:
            self.gpus = self.gpus or Gpus()
            self.gpus.observe(now_ms, sample.gpus)
        if sample.state or self.life:
            self._observe_state(now_ms, sample.state)
        if sample.watched:
            self.watched = _with(self.watched, now_ms, sample.watched, PERIOD_MS)
        if sample.watched_counts:
            self.watched_counts = _with(self.watched_counts, now_ms, sample.watched_counts, SHORT_PERIODS * PERIOD_MS)
        usable = {e.engine: e for e in sample.engines if e.running is not None and e.waiting is not None}
        problem = sample.problem or (None if usable or sample.kind != "model" else _NO_GAUGES)
        # A recording may leave the labels off a failed scrape.
        if sample.labels or not problem:
            self.labels = sample.labels
        if sample.revision != self.revision and (sample.revision or not problem):
            self.revision, self.revision_since_ms, self.served_ms = sample.revision, now_ms, 0
        if problem:
            self._record_failure(now_ms, problem)
            return
        was_away = self.problem is not None and self.is_down
        if self.failed_scrapes > HARMLESS_LOST_SCRAPES:
            self.disturbed_at_ms, self.backlog = now_ms, Backlog(now_ms) if was_away and self.engines else None
        self.problem, self.failing_since_ms, self.failed_scrapes = None, None, 0
        self.has_answered, self.dialect, self.unscraped_ranks = True, sample.dialect, sample.unscraped_ranks
        if not usable:
            return
        if not sample.unscraped_ranks:
            self.unscraped_since_ms = None
        elif self.unscraped_since_ms is None or self.is_warming_up:  # A starting pod's ranks come up one by one.
            self.unscraped_since_ms = now_ms
        self._forget_restarted(now_ms, sample, usable, was_away)
        self.gets_probes = sample.probes is not None
        if sample.probes or self.own_statuses:
            sample, usable = self._without_probes(sample, usable)
        for name, reading in usable.items():
            self._observe_engine(now_ms, name, reading)
        if self.own_statuses:
            self._weigh_probes(now_ms, sample)
        if len(self.engines) > 1:
            engines = list(usable.values())
            running, waiting = pod_gauge("running", engines) or 0.0, pod_gauge("waiting", engines) or 0.0
            self.combined.append(now_ms, running, waiting, _row_of_all(engines))
        self._observe_server(now_ms, sample)
        if self.backlog:
            self._observe_backlog(now_ms, self.backlog)
        if self.restarted_at_ms and self.processes.are_several(now_ms):
            # Its counters are those of one process after another, so nothing can be judged by them.
            self.problem, self.failing_since_ms = _SEVERAL_PROCESSES, self.processes.several_since_ms
            self.failed_scrapes, self.restarts_ms = HARMLESS_LOST_SCRAPES + 1, []
        if closes_period:
            is_calm = self.disturbed_at_ms is None or self.disturbed_at_ms < self.periods.closed_at_ms
            series = [self.engines[name].series for name in usable]
            self.periods.close(now_ms, sample, list(usable.values()), series, self.series, self.server, is_calm)

    def spare_files(self, readings: slice) -> Readings:
        """Returns the open files beyond one for each request that the engines report."""
        server = self.server
        columns = server["open_files"][readings], server.running[readings], server.waiting[readings]
        return [
            None if files is None else files - running - waiting
            for files, running, waiting in zip(*columns, strict=True)
        ]

    def drop_before(self, time_ms: int) -> None:
        for engine in self.engines.values():
            engine.series.drop_before(time_ms)
        if self.combined.times_ms:
            self.combined.drop_before(time_ms)
        self.server.drop_before(time_ms)

    def _observe_backlog(self, now_ms: int, backlog: Backlog) -> None:
        waiting = self.server.waiting[-1]
        if not backlog.goes_on(now_ms, waiting):
            self.backlog = None
        elif waiting > BUSY_QUEUE:
            self.disturbed_at_ms = now_ms

    def _observe_state(self, now_ms: int, state: PodState | None) -> None:
        if state is None or self.life is None:
            self.life = PodLife(state, now_ms, state.ready) if state else None
            return
        if state.ready and not self.life.has_been_ready:
            self.disturbed_at_ms = now_ms  # Only now do routers learn of it.
        self.life.observe(now_ms, state)

    def _record_failure(self, now_ms: int, problem: Problem) -> None:
        was_down, self.problem, self.fatal_error = self.is_down, problem, problem.fatal_error
        if self.failing_since_ms is None or was_down != self.is_down:
            self.failing_since_ms, self.failed_scrapes = now_ms, 0
        self.failed_scrapes += 1
        self.has_answered |= not self.is_down

    def _forget_restarted(
        self, now_ms: int, sample: PodSample, usable: dict[str, EngineSample], was_away: bool
    ) -> None:
        started, self.started_at_seconds = self.started_at_seconds, sample.started_at_seconds
        new_process = bool(
            started and self.started_at_seconds and abs(started - self.started_at_seconds) > START_TIME_JITTER_SECONDS
        )
        restarted = [
            name
            for name, engine in self.engines.items()
            if new_process or (name in usable and engine.counters_fell(usable[name]))
        ]
        if restarted:
            self.restarted_at_ms = self.disturbed_at_ms = now_ms
            landing = None if was_away else sum(each.generation_tokens or each.steps or 0 for each in usable.values())
            self.processes.note_change(now_ms, started, self.started_at_seconds if new_process else None, landing)
            self.backlog, self.served_ms, self.fatal_error = None, 0, self.fatal_error if was_away else None
            # An engine that is gone after its siblings restarted will not come back.
            self.engines = {
                name: each for name, each in self.engines.items() if name in usable and name not in restarted
            }
            self.combined, self.server = Series(OF_ENGINE), Series(OF_POD)
            self.periods, self.usual_spare_files = Periods(), None
            self.restarts_ms = [*self.restarts_ms[1 - MAX_RESTARTS_KEPT :], now_ms]
            if not self.engines:
                self.own_statuses = None

    def _without_probes(
        self, sample: PodSample, usable: dict[str, EngineSample]
    ) -> tuple[PodSample, dict[str, EngineSample]]:
        """Takes our probes out of a sample, so that every rule and baseline sees only the clients' traffic."""
        probes = {probe.engine: probe for probe in sample.probes or ()}
        readings, sent = dict(usable), 0
        for name in usable.keys() & self.engines.keys():
            engine, probe = self.engines[name], probes.get(name)
            if probing := engine.probing or (Probing() if probe else None):
                engine.probing = probing
                sent += probing.follow(probe)
                readings[name] = probing.own.taken_from(usable[name])
        self.own_statuses = self.own_statuses or OwnStatuses()
        return self.own_statuses.taken_from(sample, sent, self.server), readings

    def _weigh_probes(self, now_ms: int, sample: PodSample) -> None:
        # Where other engines serve, closed requests are theirs.
        is_quiet = not any(engine.progressed for engine in self.engines.values())
        closed = (sample.http_requests or 0) - (self.server.last_known("http_requests") or 0)
        gave_up = max(0.0, closed) if is_quiet and self.server else 0.0
        more_clients = 0.0
        if is_quiet and sample.open_files is not None and self.usual_spare_files is not None:
            in_flight = sum(engine.in_flight for engine in self.engines.values() if engine.seen_at_ms == now_ms)
            more_clients = sample.open_files - in_flight - self.usual_spare_files
        for probe in sample.probes or ():
            if (engine := self.engines.get(probe.engine)) and not engine.probing:
                # It was sent before the engine was first seen, perhaps to the process before a restart.
                engine.probing = Probing(probe.sent_at_ms, is_spent=True)
        for engine in self.engines.values():
            if engine.probing and engine.seen_at_ms == now_ms:
                is_prefilling = engine.cache_moved_at_ms == now_ms
                works_or_sleeps = bool(engine.progressed) or not engine.awake
                signs = Signs(works_or_sleeps, is_prefilling, engine.in_flight, gave_up, more_clients)
                engine.probing.weigh(now_ms, signs, has_siblings=len(self.engines) > 1)
                if engine.has_answered_probe and engine.in_flight:
                    # To the other rules, stale gauges would be requests that get no tokens.
                    engine.disturbed_at_ms = self.disturbed_at_ms = now_ms

    def _observe_engine(self, now_ms: int, name: str, reading: EngineSample) -> None:
        engine = self.engines.get(name)
        if engine is None:
            if len(self.engines) >= MAX_ENGINES_PER_POD:
                del self.engines[min(self.engines, key=lambda other: self.engines[other].seen_at_ms)]
            is_late = now_ms > self.first_seen_ms or self.disturbed_at_ms == now_ms
            engine = self.engines[name] = EngineHistory(now_ms, disturbed_at_ms=now_ms if is_late else None)
        engine.observe(now_ms, reading)
        if engine.disturbed_at_ms == now_ms:
            self.disturbed_at_ms = now_ms

    def _observe_server(self, now_ms: int, sample: PodSample) -> None:
        running, waiting, all_progressed = 0.0, 0.0, True
        for engine in self.engines.values():
            if engine.seen_at_ms == now_ms:
                running += engine.series.running[-1]
                waiting += engine.series.waiting[-1]
                all_progressed &= engine.progressed is True
        self.server.append(now_ms, running, waiting, _read_server_row(sample))
        if all_progressed:
            self.usual_spare_files = None
        elif self.usual_spare_files is None:
            earlier = known(self.spare_files(_BEFORE_A_HANG))
            self.usual_spare_files = min(earlier) if earlier else None


def _with(
    kept: dict[str, list[tuple[int, T]]], now_ms: int, values: dict[str, T], span_ms: int
) -> dict[str, list[tuple[int, T]]]:
    """Adds the values, and keeps enough readings for an increase over that span."""
    before = {name: kept.get(name, []) for name in values}
    return {
        name: [*([each for each in readings if now_ms - each[0] <= span_ms] or readings[-1:]), (now_ms, values[name])]
        for name, readings in before.items()
    }


def _row_of_all(engines: list[EngineSample]) -> Readings:
    """Combines the engines' readings. Counters become means per engine, so that pods of any size compare."""
    row: list[float | None] = []
    for name, values in zip(OF_ENGINE, zip(*map(row_of, engines), strict=True), strict=True):
        if ENGINE_SIGNALS[name].kind == "gauge":
            row.append(pod_gauge(name, engines))
        else:
            row.append(None if None in values else sum(values) / len(values))
    return row
