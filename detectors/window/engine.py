"""What is remembered of one engine: its series, and the few facts that outlast them."""

from dataclasses import dataclass, field
from statistics import median

from detectors.samples import EngineSample
from detectors.window.probing import Probing
from detectors.window.series import OF_ENGINE, Series, known

CACHE_NEARLY_FULL = 0.95
# One dip, as a large request ends, must not restart the count of minutes spent nearly full.
_CACHE_SMOOTHING_MS = 30_000
_PREEMPTION_LULL_MS = 25_000  # A cache-bound engine preempts more often than this, and a healthy one less.
_CACHE_HAS_ROOM = 0.8  # Above this the cache, and not a cap, may be what holds requests back.
_NEAR_PEAK = 0.9  # Requests end between steps, so a capped engine often reads a little less.
_PROGRESS_COUNTERS = ("generation_tokens", "prompt_tokens", "steps")


@dataclass(slots=True)
class EngineHistory:
    seen_at_ms: int
    series: Series = field(default_factory=Series)
    awake: bool = True
    # The progress counters as last seen, which may be longer ago than the series reach.
    counters: dict[str, float] = field(default_factory=dict)
    # Whether a progress counter moved since the reading before. None if that cannot be told.
    progressed: bool | None = None
    progressed_at_ms: int | None = None
    # The last round in which it held requests or slept.
    busy_at_ms: int = 0
    # Since when work has been present without progress, and the readings that confirmed it.
    flat_since_ms: int | None = None
    flat_readings: int = 0
    cache_moved_at_ms: int | None = None
    cache_nearly_full_since_ms: int | None = None
    # The current run of preemptions, from its first reading to its last.
    preempting_since_ms: int | None = None
    preempted_at_ms: int = 0
    # The most requests ever seen running, which the concurrency cap cannot be below.
    peak_running: float = 0.0
    # The readings since then in which requests waited although the cache had room. At the peak, they show the cap.
    queued_at_peak: int = 0
    queued_below_peak: int = 0
    max_running: float | None = None
    # The last round in which it was stalled or asleep, or had just come back.
    disturbed_at_ms: int | None = None
    # None unless it has ever been probed.
    probing: Probing | None = None

    @property
    def has_answered_probe(self) -> bool:
        """And nothing has happened since that would put the answer in doubt."""
        return self.probing is not None and self.probing.proof == "answered"

    @property
    def has_ignored_probe(self) -> bool:
        """And has shown no sign of life since it was sent."""
        return self.probing is not None and self.probing.proof == "unanswered"

    @property
    def in_flight(self) -> float:
        return self.series.running[-1] + self.series.waiting[-1]

    def counters_fell(self, sample: EngineSample) -> bool:
        """All of them, as in a restart. One alone falls when a body is cut off within its number."""
        for name, before in self.counters.items():
            if before and ((now := getattr(sample, name)) is None or now >= before):
                return False
        return any(self.counters.values())

    def observe(self, now_ms: int, sample: EngineSample) -> None:
        running, waiting = sample.running, sample.waiting
        assert running is not None
        assert waiting is not None
        self._track_progress(sample)
        self._track_preemptions(now_ms, sample)
        cache_before = self.series.last_known("kv_usage")
        self.series.append(now_ms, running, waiting, OF_ENGINE, OF_ENGINE.row_of(sample))
        self.seen_at_ms = now_ms
        self.awake = sample.awake is not False
        self.max_running = sample.max_running
        self._track_peak(running, waiting, (sample.kv_usage or 0) < _CACHE_HAS_ROOM)
        if self.progressed:
            self.progressed_at_ms = now_ms
        if not self.awake:
            self.disturbed_at_ms = now_ms
        if running or waiting or not self.awake:
            self.busy_at_ms = now_ms
        self._track_flatness(now_ms)
        if sample.kv_usage is not None:
            if cache_before is not None and sample.kv_usage != cache_before and sample.running:
                self.cache_moved_at_ms = now_ms
            self._track_full_cache(now_ms, sample.kv_usage)

    def _track_progress(self, sample: EngineSample) -> None:
        counters, changes, has_fallen = self.counters, {}, False
        for name in _PROGRESS_COUNTERS:
            if (now := getattr(sample, name)) is None:
                continue
            if (before := counters.get(name)) is None or now >= before:
                counters[name] = now
                if before is not None:
                    changes[name] = now - before
            else:
                # One that alone has fallen was cut off, and its return to the true count is no progress.
                del counters[name]
                has_fallen = True
        if has_fallen or not changes:
            self.progressed = None
        elif "generation_tokens" in changes:  # Old releases count steps while idle, so tokens decide where they exist.
            self.progressed = bool(changes["generation_tokens"] or changes.get("prompt_tokens"))
        else:
            self.progressed = changes["steps"] > 0 if "steps" in changes else None

    def _track_peak(self, running: float, waiting: float, has_room: bool) -> None:
        if running > self.peak_running:
            self.peak_running, self.queued_at_peak, self.queued_below_peak = running, 0, 0
        if waiting and has_room and self.progressed:
            # One request may wait by chance, so several count double.
            self.queued_at_peak += (running == self.peak_running) * (1 + (waiting > 1))
            self.queued_below_peak += running < _NEAR_PEAK * self.peak_running - 1

    def _track_flatness(self, now_ms: int) -> None:
        if not self.in_flight or not self.awake:
            self.flat_since_ms, self.flat_readings = None, 0
        elif self.progressed or self.flat_since_ms is None:
            self.flat_since_ms, self.flat_readings = now_ms, 0
        elif self.progressed is False:
            self.flat_readings += 1

    def _track_preemptions(self, now_ms: int, sample: EngineSample) -> None:
        if sample.preemptions is not None and self.series.last_known("preemptions") not in (None, sample.preemptions):
            if self.preempting_since_ms is None:
                self.preempting_since_ms = now_ms
            self.preempted_at_ms = now_ms
        elif now_ms - self.preempted_at_ms >= _PREEMPTION_LULL_MS:
            self.preempting_since_ms = None

    def _track_full_cache(self, now_ms: int, kv_usage: float) -> None:
        if self.cache_nearly_full_since_ms is None:
            if kv_usage > CACHE_NEARLY_FULL:
                self.cache_nearly_full_since_ms = now_ms
        elif kv_usage <= CACHE_NEARLY_FULL:
            recent = known(self.series["kv_usage"], self.series.start_of_last(_CACHE_SMOOTHING_MS, at_least=3))
            if median(recent) <= CACHE_NEARLY_FULL:
                self.cache_nearly_full_since_ms = None
