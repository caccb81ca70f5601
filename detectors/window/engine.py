"""What is remembered of one engine: its series, and the few facts that outlast them."""

from dataclasses import dataclass, field
from operator import attrgetter
from statistics import median

from detectors.samples import EngineSample
from detectors.scales import NEARLY_ALL
from detectors.window.periods import PERIOD_MS
from detectors.window.probing import Probing
from detectors.window.series import OF_ENGINE, Series, known

# A cache-bound engine swings between about 0.73 and 1.0, so a cache that is about full has a mean well below 1.
ABOUT_FULL = 0.8
_PREEMPTION_LULL_MS = 25_000  # A cache-bound engine preempts more often than this, and a healthy one less.
_PROGRESS_COUNTERS = ("generation_tokens", "prompt_tokens", "steps")
_read_row = attrgetter(*OF_ENGINE)


def row_of(sample: EngineSample) -> tuple[float | None, ...]:
    """Returns a sample's values.

    Where finished requests are not counted, those whose queue time was observed stand in for them.
    """
    row: tuple[float | None, ...] = _read_row(sample)
    if sample.finished is None and sample.queue_seconds:
        place = OF_ENGINE["finished"]
        return (*row[:place], sample.queue_seconds.count, *row[place + 1 :])
    return row


@dataclass(slots=True)
class EngineHistory:
    seen_at_ms: int
    series: Series = field(default_factory=lambda: Series(OF_ENGINE))
    awake: bool = True
    # These are as last given, which may be longer ago than the series reach.
    counters: dict[str, float] = field(default_factory=dict)
    kv_usage: float | None = None
    preemptions: float | None = None
    # Whether a progress counter has moved since the reading before. None if that cannot be told.
    progressed: bool | None = None
    progressed_at_ms: int | None = None
    # The last round in which it held requests or slept.
    busy_at_ms: int = 0
    # Since when the engine has had work without progress, and how many readings have confirmed that.
    flat_since_ms: int | None = None
    flat_readings: int = 0
    # When each of its recent freezes began and ended.
    freezes: list[tuple[int, int]] = field(default_factory=list)
    # The start, end and number of clients that gathered while the engine read idle. This may prove to be a freeze.
    gathered: tuple[int, int, float] | None = None
    cache_moved_at_ms: int | None = None
    cache_nearly_full_since_ms: int | None = None
    # The current run of preemptions, from its first reading to its last.
    preempting_since_ms: int | None = None
    preempted_at_ms: int = 0
    # The most requests ever seen running. The concurrency cap cannot be lower.
    peak_running: float = 0.0
    max_running: float | None = None
    # The last round in which it was stalled or asleep, or had just come back.
    disturbed_at_ms: int | None = None
    # This is None until the engine is first probed.
    probing: Probing | None = None

    @property
    def has_answered_probe(self) -> bool:
        """Whether it has answered a probe, and nothing has since put that answer in doubt."""
        return self.probing is not None and self.probing.proof == "answered"

    @property
    def has_ignored_probe(self) -> bool:
        """Whether it has left a probe unanswered, and has shown no sign of life since."""
        return self.probing is not None and self.probing.proof == "unanswered"

    @property
    def in_flight(self) -> float:
        return self.series.running[-1] + self.series.waiting[-1]

    def counters_fell(self, sample: EngineSample) -> bool:
        """Whether all the counters fell, as in a restart. One alone falls when a body is cut off within its number."""
        for name, before in self.counters.items():
            if before and ((now := getattr(sample, name)) is None or now >= before):
                return False
        return any(self.counters.values())

    def observe(self, now_ms: int, sample: EngineSample) -> None:
        running, waiting = sample.running or 0.0, sample.waiting or 0.0
        self.series.append(now_ms, running, waiting, row_of(sample))
        self.seen_at_ms, self.awake, self.max_running = now_ms, sample.awake is not False, sample.max_running
        self.progressed = self._has_progressed(sample)
        if self.progressed:
            self.progressed_at_ms = now_ms
        if running > self.peak_running:
            self.peak_running = running
        if not self.awake:
            self.disturbed_at_ms = self.busy_at_ms = now_ms
        if self.awake and (running or waiting):
            self.busy_at_ms = now_ms
            if self.progressed or self.flat_since_ms is None:
                self.flat_since_ms, self.flat_readings = now_ms, 0
            elif self.progressed is False:
                self.flat_readings += 1
        else:
            self.flat_since_ms, self.flat_readings = None, 0
        if sample.preemptions != self.preemptions or self.preempting_since_ms is not None:
            self._track_preemptions(now_ms, sample.preemptions)
        if (usage := sample.kv_usage) is not None:
            if running and usage != self.kv_usage and self.kv_usage is not None:
                self.cache_moved_at_ms = now_ms
            self.kv_usage = usage
            if (usage > NEARLY_ALL) != (self.cache_nearly_full_since_ms is not None):
                self._track_full_cache(now_ms)

    def _has_progressed(self, sample: EngineSample) -> bool | None:
        counters, rises, has_fallen = self.counters, dict[str, bool](), False
        for name in _PROGRESS_COUNTERS:
            if (now := getattr(sample, name)) is None:
                continue
            before, counters[name] = counters.get(name), now
            if before is None:
                continue
            if now < before:
                # A counter that alone has fallen was cut off, and its return to the true count is no progress.
                del counters[name]
                has_fallen = True
            rises[name] = now > before
        if has_fallen:
            return None
        if "generation_tokens" in rises:  # Old releases count steps while idle, so tokens decide where they exist.
            return rises["generation_tokens"] or rises.get("prompt_tokens", False)
        return rises.get("steps")

    def _track_preemptions(self, now_ms: int, count: float | None) -> None:
        if count is not None and self.preemptions not in (None, count):
            self.preempting_since_ms, self.preempted_at_ms = self.preempting_since_ms or now_ms, now_ms
        elif now_ms - self.preempted_at_ms >= _PREEMPTION_LULL_MS:
            self.preempting_since_ms = None
        if count is not None:
            self.preemptions = count

    def _track_full_cache(self, now_ms: int) -> None:
        """Tracks since when the cache has been nearly full.

        One dip, as a large request ends, must not restart the count of minutes spent nearly full.
        """
        if self.cache_nearly_full_since_ms is None:
            self.cache_nearly_full_since_ms = now_ms
        elif median(known(self.series.since("kv_usage", self.series.start_of_last(PERIOD_MS, 3)))) <= NEARLY_ALL:
            self.cache_nearly_full_since_ms = None
