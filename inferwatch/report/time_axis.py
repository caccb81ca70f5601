"""A range of time, and where times lie along it."""

from typing import NamedTuple

from inferwatch.report.wording import clock

_MAX_TICKS = 5
_DAY_SECONDS = 86_400
_STEPS_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 180, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)
# A label this near an end, in percent, would stick out.
_MARGIN_PERCENT = 3


class Tick(NamedTuple):
    percent: float
    label: str


class TimeAxis(NamedTuple):
    start_ms: int
    end_ms: int

    @property
    def length_ms(self) -> int:
        return self.end_ms - self.start_ms

    def percent(self, time_ms: int) -> float:
        """Returns how far along the axis a time lies, clamped to the range from 0 to 100."""
        return round(min(100.0, max(0.0, 100 * (time_ms - self.start_ms) / max(1, self.length_ms))), 2)

    def holds(self, time_ms: int) -> bool:
        return self.start_ms <= time_ms <= self.end_ms

    def ticks(self) -> list[Tick]:
        least_seconds = self.length_ms / 1000 / _MAX_TICKS
        days = int(least_seconds // _DAY_SECONDS) + 1
        seconds = next((step for step in _STEPS_SECONDS if step >= least_seconds), days * _DAY_SECONDS)
        step_ms, pattern = seconds * 1000, "%H:%M:%S" if seconds < 60 else "%H:%M"
        ticks = [
            Tick(self.percent(time_ms), clock(time_ms, pattern if time_ms % (_DAY_SECONDS * 1000) else "%m-%d"))
            for time_ms in range(-(-self.start_ms // step_ms) * step_ms, self.end_ms + 1, step_ms)
        ]
        return [tick for tick in ticks if _MARGIN_PERCENT <= tick.percent <= 100 - _MARGIN_PERCENT]
