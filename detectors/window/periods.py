"""What a pod did in each half minute: the grain at which latencies, rates and baselines are judged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from detectors.samples import EngineSample, PodSample
from detectors.signals import COLUMNS, ENGINE_SIGNALS, POD_SIGNALS
from detectors.window.histograms import NO_HISTOGRAMS, Histograms, summed
from detectors.window.series import OF_ENGINE, OF_POD, WHOLE, Series, known, mean
from detectors.window.table import Table
from detectors.window.work import AddedWork, Work

PERIOD_MS = 30_000
# The last three are judged. The three before are learned from, once it is known that nothing followed them.
JUDGED_PERIODS = 3
KEPT_PERIODS = 2 * JUDGED_PERIODS
PERIODS_WITH_BUCKETS = 2  # Buckets are most of a period's size, and percentiles are asked of the last minute only.
MIN_REQUESTS = 15  # The mean of fewer is decided by one long prompt.
# Under cache pressure some releases count a waiting prompt's queries over and over.
_MOST_QUERIES_PER_PROMPT_TOKEN = 1.5
_MOST_HITS_PER_QUERY = 1.01  # A scrape can fall between the updates of the two counters.
_MOST_AT_FIRST_SIGHT = 200  # A counter that appears with more was there before, and an upgrade has begun to read it.
_LEAST_PREFILL_SHARE = 0.1  # Where the queue takes more of the time, what is left is the error of its estimate.

_ENGINE_COUNTERS = Table({name: signal for name, signal in ENGINE_SIGNALS.items() if signal.kind != "gauge"})
_POD_COUNTERS = Table({name: signal for name, signal in POD_SIGNALS.items() if signal.kind != "gauge"})
_GAUGES = [name for name in OF_ENGINE.names if COLUMNS[name].signal.kind == "gauge"]
_POD_GAUGES = [name for name in OF_POD.names if COLUMNS[name].signal.kind == "gauge"]
_START_ABSENT = [name for name, column in COLUMNS.items() if column.signal.starts_absent]
_WITH_BUCKETS = [name for name, signal in ENGINE_SIGNALS.items() if signal.has_buckets]


@dataclass(slots=True)
class Period:
    """One pod's half minute, or several added up."""

    work: Work
    seconds: float
    engine_seconds: float
    fewest_waiting: float
    # Of its fullest engine.
    kv_usage: float | None
    # False if the pod was new, stalled, asleep or just back in that time.
    is_calm: bool
    histograms: Histograms = field(default_factory=lambda: NO_HISTOGRAMS)

    def ratio(self, column: str, per: str) -> float | None:
        return self.work[column] / total if (total := self.work[per]) else None

    @property
    def running_seconds(self) -> float:
        return self.work["running"]

    @property
    def waiting_seconds(self) -> float:
        return self.work["waiting"]

    @property
    def gap(self) -> float | None:
        return self.ratio("token_gap_seconds_sum", "token_gap_seconds_count")

    @property
    def first_token(self) -> float | None:
        return self.ratio("first_token_seconds_sum", "first_token_seconds_count")

    @property
    def queue_seconds(self) -> float:
        """Queue time is observed only when a request ends, so the queue's length may tell of more, by Little's law."""
        observed = self.ratio("queue_seconds_sum", "queue_seconds_count")
        return max(observed or 0.0, self.waiting_seconds / max(self.requests, 1))

    @property
    def prefill_seconds(self) -> float | None:
        """The time to the first token, outside the queue."""
        first_token = self.first_token
        return max(first_token - self.queue_seconds, _LEAST_PREFILL_SHARE * first_token) if first_token else None

    @property
    def hit_rate(self) -> float | None:
        return hit_rate_of(self.work["prefix_hits"], self.work["prefix_queries"], self.work["prompt_tokens"])

    @property
    def requests(self) -> float:
        return self.work["first_token_seconds_count"] or self.work["finished"]

    @property
    def counts_requests(self) -> bool:
        return "first_token_seconds_count" in self.work or "finished" in self.work

    @property
    def computed_prompt_tokens(self) -> float:
        return max(0.0, self.work["prompt_tokens"] - self.work["prefix_hits"])

    @property
    def tokens_per_step(self) -> float:
        """From the time between tokens, since several API servers each count the steps."""
        return (self.work["generation_tokens"] + self.computed_prompt_tokens) / self.engine_seconds * (self.gap or 0)


def hit_rate_of(hits: float, queries: float, prompted: float) -> float | None:
    # More hits than queries means that one of the two counters was missing or frozen for a part of the time.
    is_sound = 0 < queries <= _MOST_QUERIES_PER_PROMPT_TOKEN * prompted and hits <= _MOST_HITS_PER_QUERY * queries
    return min(1.0, hits / queries) if is_sound else None


_addable_fields = attrgetter("work", "seconds", "engine_seconds", "fewest_waiting", "kv_usage", "is_calm")


def combined(periods: Sequence[Period]) -> Period:
    """Periods of one pod after another, or of several pods. Percentiles are not carried over."""
    work, seconds, engine_seconds, fewest_waiting, kv_usage, is_calm = zip(*map(_addable_fields, periods), strict=True)
    return Period(AddedWork(work), sum(seconds), sum(engine_seconds), min(fewest_waiting), mean(kv_usage), all(is_calm))


@dataclass(slots=True)
class Periods:
    """A pod's last periods without a break between them, the newest last."""

    kept: list[Period] = field(default_factory=list)
    # How things stood as the last period closed.
    closed_at_ms: int = 0
    engines: int = 0
    counters: Work = field(default_factory=lambda: Work({}))
    histograms: Histograms = field(default_factory=lambda: NO_HISTOGRAMS)

    def close(
        self,
        now_ms: int,
        pod: PodSample,
        engines: Sequence[EngineSample],
        of_engines: Sequence[Series],
        of_pod: Series,
        server: Series,
        is_calm: bool,
    ) -> None:
        counters = _counters(pod, engines)
        totals = ((name, summed(map(attrgetter(name), engines))) for name in _WITH_BUCKETS)
        histograms = Histograms({name: total for name, total in totals if total})
        if self.engines == len(engines):
            length_ms, before = now_ms - self.closed_at_ms, _appeared(counters) | dict(self.counters)
            seconds, engine_seconds = (WHOLE.get(n, n) for n in (length_ms / 1000, length_ms / 1000 * len(engines)))
            work = {
                name: count - earlier if count > earlier else 0.0
                for name, count in counters.items()
                if (earlier := before.get(name)) is not None
            }
            kv_usage = _add_gauges(work, of_engines, length_ms)
            for name in _POD_GAUGES:
                if (level := mean(server.since(name, server.start_of_last(length_ms)))) is not None:
                    work[name] = level * seconds
            observed = histograms.since(self.histograms)
            fewest_waiting = min(of_pod.waiting[of_pod.start_of_last(length_ms) :])
            period = Period(Work(work), seconds, engine_seconds, fewest_waiting, kv_usage, is_calm, observed)
            self.kept = [*self.kept[1 - KEPT_PERIODS :], period]
            for older in self.kept[:-PERIODS_WITH_BUCKETS]:
                older.histograms = NO_HISTOGRAMS
        else:
            self.kept = []
        self.closed_at_ms, self.engines = now_ms, len(engines)
        self.counters, self.histograms = Work(counters), histograms

    def last(self, count: int, now_ms: int) -> list[Period]:
        """That many calm periods up to now, or none."""
        periods = self.kept[-count:]
        is_whole = self.closed_at_ms == now_ms and len(periods) == count
        return periods if is_whole and all(period.is_calm for period in periods) else []


def _counters(pod: PodSample, engines: Sequence[EngineSample]) -> dict[str, float]:
    """Those that the pod has, or all of its engines."""
    of_engines = _ENGINE_COUNTERS.row_of(engines[0])
    for engine in engines[1:]:
        pairs = zip(of_engines, _ENGINE_COUNTERS.row_of(engine), strict=True)
        of_engines = [None if total is None or count is None else total + count for total, count in pairs]
    counts = zip(_ENGINE_COUNTERS.names + _POD_COUNTERS.names, (*of_engines, *_POD_COUNTERS.row_of(pod)), strict=True)
    return {name: count for name, count in counts if count is not None}


def _appeared(counters: dict[str, float]) -> dict[str, float]:
    """What stood before, for the counters that have no series until their first event."""
    return {name: 0.0 for name in _START_ABSENT if counters.get(name, math.inf) <= _MOST_AT_FIRST_SIGHT}


def _add_gauges(work: dict[str, float], engines: Sequence[Series], length_ms: int) -> float | None:
    """Returns the fullest engine's mean cache use."""
    usages = []
    for series in engines:
        start = series.start_of_last(length_ms)
        means = {"running": mean(series.running, start), "waiting": mean(series.waiting, start)}
        means |= {name: mean(series.since(name, start)) for name in _GAUGES}
        for name, level in means.items():
            if level is not None:
                work[name] = work.get(name, 0.0) + level * length_ms / 1000
        usages.append(means["kv_usage"])
    return max(known(usages), default=None)
