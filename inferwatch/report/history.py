"""A group's recent past: every round of the last minutes, and one a minute for some hours."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from detectors.samples import Round
from inferwatch.report.frames import Frame, Packer

# Flapping, the slowest rule, dates its onset up to two hours back.
KEPT_MS = 150 * 60_000
_COARSE_STEP_MS = 60_000
_FINE_FRAMES = 200
# A huge group keeps a shorter past: about 40 MB in each tier.
_MAX_NUMBERS = 5_000_000
_MIN_FRAMES = 8
_SMOOTHING_MS = 30_000
_BREAK_INTERVALS = 2.5


class RateWindow(NamedTuple):
    """A frame, with the earlier ones that its rates are measured from."""

    now: Frame
    previous: Frame | None
    half_minute_ago: Frame | None


class FrameHistory:
    def __init__(self, kept_ms: int = KEPT_MS) -> None:
        self._packer, self._kept_ms = Packer(), kept_ms
        self._fine: deque[Frame] = deque()
        self._coarse: deque[Frame] = deque()
        self._stretch = 0
        self.last_ms = 0

    def observe(self, round_: Round) -> RateWindow:
        step_ms, self.last_ms = round_.time_ms - self.last_ms, round_.time_ms
        if step_ms <= 0:  # The clock was set back.
            self._fine.clear()
            self._coarse.clear()
        self._stretch += step_ms <= 0 or is_break(step_ms, round_.interval_ms)
        frame = self._packer.pack(round_, self._stretch)
        most = max(_MIN_FRAMES, _MAX_NUMBERS // (1 + len(frame.engine_numbers) + len(frame.pod_numbers)))
        self._fine.append(frame)
        while len(self._fine) > min(most, _FINE_FRAMES):
            old = self._fine.popleft()
            old.derived.clear()
            if not self._coarse or old.time_ms - self._coarse[-1].time_ms >= _COARSE_STEP_MS:
                self._coarse.append(old)
        while self._coarse and (len(self._coarse) > most or self._coarse[0].time_ms < frame.time_ms - self._kept_ms):
            self._coarse.popleft()
        return _rate_window(self._fine, len(self._fine) - 1)

    @property
    def first_ms(self) -> int:
        return (self._coarse or self._fine)[0].time_ms

    def engines_of(self, pod: str) -> int:
        return len(self._fine[-1].layout.rows_of_pod.get(pod, ()))

    def since(self, time_ms: int) -> Iterator[RateWindow]:
        frames = deque([*self._coarse, *self._fine])
        return (_rate_window(frames, index) for index, frame in enumerate(frames) if frame.time_ms >= time_ms)


def is_break(step_ms: int, interval_ms: int) -> bool:
    return step_ms > _BREAK_INTERVALS * interval_ms


def _rate_window(frames: deque[Frame], index: int) -> RateWindow:
    now, start = frames[index], index
    while start and frames[start - 1].stretch == now.stretch and now.time_ms - frames[start].time_ms < _SMOOTHING_MS:
        start -= 1
    return RateWindow(now, None, None) if start == index else RateWindow(now, frames[index - 1], frames[start])
