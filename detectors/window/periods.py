"""What a pod did in each half minute. Latencies, rates and baselines are judged by these periods."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import isnan, nan
from operator import attrgetter

from detectors.samples import EngineSample, PodSample
from detectors.signals import ENGINE_SIGNALS, POD_SIGNALS, SIGNALS, Histogram, Signal
from detectors.window.histograms import Snapshot, observed_between, summed
from detectors.window.series import OF_ENGINE, OF_POD, Floats, Series

PERIOD_MS = 30_000
# One period can be a burst, so the quickest rules judge two. Most judge three.
SHORT_PERIODS, JUDGED_PERIODS = 2, 3
# The periods before the judged ones are learned from, once it is known that no incident followed them.
KEPT_PERIODS = 2 * JUDGED_PERIODS
MIN_REQUESTS = 15  # The mean of fewer is decided by one long prompt.
# The two counters of a hit rate can be out of step. Beyond this factor one of them is wrong.
_OUT_OF_STEP = 1.5
_SURELY_ASKED = 3  # A prompt is looked up as it starts, which for one or two may have been in the period before.
_MOST_AT_FIRST_SIGHT = 200  # A counter that appears with more was there before, and an upgrade has begun to read it.
_LEAST_PREFILL_SHARE = 0.1  # Where the queue takes more of the time, what is left is the error of its estimate.


def _names(signals: Mapping[str, Signal], kind: str) -> list[str]:
    return [name for name, signal in signals.items() if signal.kind == kind]


_HISTOGRAMS, _ENGINE_COUNTERS, _POD_COUNTERS = (
    _names(ENGINE_SIGNALS, "histogram"),
    _names(ENGINE_SIGNALS, "counter"),
    _names(POD_SIGNALS, "counter"),
)
_ENGINE_GAUGES, _POD_GAUGES = ([name for name in each if SIGNALS[name].kind == "gauge"] for each in (OF_ENGINE, OF_POD))
_WITH_BUCKETS = [name for name in _HISTOGRAMS if SIGNALS[name].has_buckets]
_read_histograms, _read_engine, _read_pod = (attrgetter(*n) for n in (_HISTOGRAMS, _ENGINE_COUNTERS, _POD_COUNTERS))

COUNTERS = (*_ENGINE_COUNTERS, *(f"{name}_{part}" for name in _HISTOGRAMS for part in ("sum", "count")), *_POD_COUNTERS)
COLUMNS = (*COUNTERS, "running", "waiting", *_ENGINE_GAUGES, *_POD_GAUGES, "seconds", "engine_seconds")
PLACES = {name: place for place, name in enumerate(COLUMNS)}
_START_ABSENT = [PLACES[name] for name in _POD_COUNTERS if SIGNALS[name].starts_absent]


@dataclass(slots=True)
class Period:
    """The totals of one pod's half minute, or of several added up, by column.

    A counter's column holds its increase, and a gauge's its mean times the seconds, both summed over the engines.
    A column that the pod does not export is not `in` the period, and reads as 0.
    """

    row: Floats
    # A bit for each column that was given.
    given: int
    fewest_waiting: float = 0.0
    # The mean use of the fullest engine's cache.
    kv_usage: float | None = None
    # False if the pod was new, stalled, asleep or just back in that time.
    is_calm: bool = True

    def __getitem__(self, column: str) -> float:
        return self.row[PLACES[column]]

    def __contains__(self, column: str) -> bool:
        return bool(self.given >> PLACES[column] & 1)

    def ratio(self, column: str, per: str) -> float | None:
        return self.row[PLACES[column]] / total if (total := self.row[PLACES[per]]) else None

    @property
    def seconds(self) -> float:
        return self.row[-2]

    @property
    def engine_seconds(self) -> float:
        return self.row[-1]

    @property
    def in_flight(self) -> float:
        """The mean number of requests that ran or waited on a pod."""
        return (self["running"] + self["waiting"]) / self.row[-2]

    @property
    def requests(self) -> float:
        return self.row[PLACES["first_token_seconds_count"]] or self.row[PLACES["finished"]]

    @property
    def counts_requests(self) -> bool:
        return "first_token_seconds_count" in self or "finished" in self

    @property
    def token_gap(self) -> float | None:
        """The mean inter-token latency."""
        return self.ratio("token_gap_seconds_sum", "token_gap_seconds_count")

    @property
    def first_token(self) -> float | None:
        """The mean time to first token."""
        return self.ratio("first_token_seconds_sum", "first_token_seconds_count")

    @property
    def queue_seconds(self) -> float:
        """The mean queue time. It is observed only as requests end, so Little's law may give a higher figure."""
        observed, waiting = self.ratio("queue_seconds_sum", "queue_seconds_count") or 0.0, self["waiting"]
        return max(observed, waiting / max(self.requests, 1)) if waiting else observed

    @property
    def prefill_seconds(self) -> float | None:
        """The time to first token that was not spent in the queue."""
        first_token = self.first_token
        return max(first_token - self.queue_seconds, _LEAST_PREFILL_SHARE * first_token) if first_token else None

    @property
    def hit_rate(self) -> float | None:
        """The prefix cache hit rate, or None where the server counts a waiting prompt's queries over and over."""
        hits, queries = self["prefix_hits"], self["prefix_queries"]
        if not queries and "prefix_queries" in self and self["prompt_tokens"] and self.requests >= _SURELY_ASKED:
            return 0.0  # With prefix caching off, the counters are given and stand still.
        is_sound = 0 < queries <= _OUT_OF_STEP * self["prompt_tokens"] and hits <= _OUT_OF_STEP * queries
        return min(1.0, hits / queries) if is_sound else None

    @property
    def computed_prompt_tokens(self) -> float:
        return max(0.0, self["prompt_tokens"] - self["prefix_hits"])

    @property
    def tokens_per_second(self) -> float:
        """The tokens that one engine computed, for prompts and answers."""
        return (self["generation_tokens"] + self.computed_prompt_tokens) / self.row[-1]

    @property
    def tokens_per_step(self) -> float:
        """The tokens in a step. This comes from the inter-token latency, since each API server counts the steps."""
        return self.tokens_per_second * (self.token_gap or 0)


def period_of(amounts: Mapping[str, float]) -> Period:
    """Returns a period that has these columns."""
    return Period(array("d", [amounts.get(name, 0.0) for name in COLUMNS]), bits_of(amounts))


def bits_of(columns: Iterable[str]) -> int:
    return sum(1 << PLACES[name] for name in columns if name in PLACES)


def combined(periods: Sequence[Period], weights: Sequence[float] | None = None) -> Period:
    """Adds up the periods of one pod after another, or of several pods."""
    import numpy as np  # A scraper closes no periods, and need not load it.

    rows, given, fewest_waiting, usages, is_calm = [], 0, periods[0].fewest_waiting, [], True
    for period in periods:
        rows.append(period.row)
        given |= period.given
        is_calm &= period.is_calm
        if period.fewest_waiting < fewest_waiting:
            fewest_waiting = period.fewest_waiting
        if period.kv_usage is not None:
            usages.append(period.kv_usage)
    table = np.frombuffer(b"".join(rows)).reshape(len(rows), -1)
    totals = np.add.reduce(table if weights is None else table * np.array(weights)[:, None])
    usage = sum(usages) / len(usages) if usages else None
    return Period(array("d", totals.tobytes()), given, fewest_waiting, usage, is_calm)


@dataclass(slots=True)
class Periods:
    """A pod's last periods without a break between them, the newest last."""

    kept: list[Period] = field(default_factory=list)
    # The time, the number of engines and the counters as the last period closed. A missing counter is NaN.
    closed_at_ms: int = 0
    engines: int = 0
    counters: Floats = field(default_factory=lambda: array("d"))
    # The histograms at the last few closes. They are large, and percentiles are asked of the last minute only.
    snapshots: list[Snapshot] = field(default_factory=list)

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
        if self.engines == len(engines):
            length_ms, before = now_ms - self.closed_at_ms, self.counters
            for place in _START_ABSENT:
                if isnan(before[place]) and counters[place] <= _MOST_AT_FIRST_SIGHT:
                    before[place] = 0.0
            gauges, kv_usage = _gauges(of_engines, server, length_ms)
            amounts = [now - earlier for now, earlier in zip(counters, before, strict=True)] + gauges
            amounts += length_ms / 1000, length_ms / 1000 * len(engines)
            row = array("d", [amount if amount > 0 else 0.0 for amount in amounts])
            fewest_waiting = min(of_pod.waiting[of_pod.start_of_last(length_ms) :])
            period = Period(row, _given(bytes(map(isnan, amounts))), fewest_waiting, kv_usage, is_calm)
            self.kept = [*self.kept[1 - KEPT_PERIODS :], period]
        else:
            self.kept, self.snapshots = [], []
        self.closed_at_ms, self.engines, self.counters = now_ms, len(engines), array("d", counters)
        totals = [(name, summed([getattr(engine, name) for engine in engines])) for name in _WITH_BUCKETS]
        self.snapshots = [*self.snapshots[-SHORT_PERIODS:], Snapshot.of(totals)]

    def last(self, count: int, now_ms: int) -> list[Period]:
        """Returns that many calm periods up to now, or none."""
        periods = self.kept[-count:]
        if self.closed_at_ms != now_ms or len(periods) != count:
            return []
        for period in periods:
            if not period.is_calm:
                return []
        return periods

    def observed(self, histogram: str, count: int) -> Histogram | None:
        """Returns what a histogram has observed in the last one or two periods."""
        if len(self.snapshots) <= count:
            return None
        return observed_between(self.snapshots[-1 - count].get(histogram), self.snapshots[-1].get(histogram))


@lru_cache(maxsize=256)
def _given(is_missing: bytes) -> int:
    return sum(1 << place for place, missing in enumerate(is_missing) if not missing)


def _counters(pod: PodSample, engines: Sequence[EngineSample]) -> list[float]:
    """Returns the pod's counters. A counter is known if the pod gives it, or all of its engines do."""
    rows = []
    for engine in engines:
        row = [nan if count is None else count for count in _read_engine(engine)]
        for histogram in _read_histograms(engine):
            row += (nan, nan) if histogram is None else (histogram.sum, histogram.count)
        rows.append(row)
    totals = rows[0] if len(rows) == 1 else list(map(sum, zip(*rows, strict=True)))
    return totals + [nan if count is None else count for count in _read_pod(pod)]


def _gauges(engines: Sequence[Series], server: Series, length_ms: int) -> tuple[list[float], float | None]:
    """Returns the gauges' columns, and the mean use of the fullest engine's cache."""
    seconds, totals, fullest = length_ms / 1000, [nan] * (2 + len(_ENGINE_GAUGES)), None
    for series in engines:
        start = series.start_of_last(length_ms)
        count = len(series) - start
        means: list[float | None] = [sum(series.running[start:]) / count, sum(series.waiting[start:]) / count]
        means += [series.mean(name, start) for name in _ENGINE_GAUGES]
        for place, level in enumerate(means):
            if level is not None:
                totals[place] = level * seconds if isnan(totals[place]) else totals[place] + level * seconds
        if (usage := means[2 + _ENGINE_GAUGES.index("kv_usage")]) is not None and usage >= (fullest or 0):
            fullest = usage
    start = server.start_of_last(length_ms)
    return totals + [nan if (level := server.mean(n, start)) is None else level * seconds for n in _POD_GAUGES], fullest
