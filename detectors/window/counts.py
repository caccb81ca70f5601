"""A group's counts over hours and days, which outlast its window."""

from dataclasses import dataclass, field

from detectors.scales import HOUR_MS

SIZE_SETTLES_MS = 25_000  # A rolling deploy's extra pod comes and goes faster.
SIZE_CHANGES_SPAN_MS = 2 * HOUR_MS  # Holds several slow autoscaler cycles, yet keeps the list short.
_QUEUED_HOURS = 7 * 24  # Less than a week would miss a queue that forms on one weekday.


@dataclass(slots=True)
class SizeChanges:
    size: int | None = None
    candidate: int | None = None
    candidate_since_ms: int = 0
    # When, and by how many pods.
    changes: list[tuple[int, int]] = field(default_factory=list)

    def observe(self, now_ms: int, size: int) -> None:
        if size != self.candidate:
            self.candidate, self.candidate_since_ms = size, now_ms
        if size != self.size and now_ms - self.candidate_since_ms >= SIZE_SETTLES_MS:
            if self.size is not None:
                self.changes.append((now_ms, size - self.size))
            self.size = size
        while self.changes and now_ms - self.changes[0][0] > SIZE_CHANGES_SPAN_MS:
            del self.changes[0]


@dataclass(slots=True)
class QueuedTime:
    """How long any pod had a queue, by hour."""

    ms_by_hour: dict[int, int] = field(default_factory=dict)

    def observe(self, time_ms: int, queued_ms: int) -> None:
        hour = time_ms // HOUR_MS
        if hour not in self.ms_by_hour:
            self.ms_by_hour = {h: ms for h, ms in self.ms_by_hour.items() if 0 <= hour - h < _QUEUED_HOURS}
        self.ms_by_hour[hour] = self.ms_by_hour.get(hour, 0) + queued_ms

    @property
    def minutes(self) -> float:
        return sum(self.ms_by_hour.values()) / 60_000
