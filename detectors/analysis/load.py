"""How loaded a peer (a pod of a group, or an engine of a pod) has been over some span."""

from dataclasses import dataclass
from typing import NamedTuple

from detectors.verdicts import Subject
from detectors.window.series import Series, increase, mean

MIN_READINGS = 3  # With fewer, one odd reading decides.
# A peer that has just joined or come back has yet to be registered, warmed up or rid of its backlog.
SETTLE_MS = 90_000


class Peer(NamedTuple):
    subject: Subject
    series: Series
    engines: int
    disturbed_at_ms: int | None
    is_unready: bool = False
    # See `detectors.analysis.waiting.dispersion`.
    dispersion: float = 1.0


@dataclass(slots=True)
class Load:
    """A peer's means over the readings from `start` on."""

    peer: Peer
    start: int
    running: float
    waiting: float
    kv_usage: float | None
    queued_share: float

    @property
    def _before(self) -> int:
        """Counters are read from the reading before, so that they cover the same time as the gauges."""
        return max(0, self.start - 1)

    @property
    def seconds(self) -> float:
        return self.peer.series.seconds_since(self._before)

    @property
    def finished(self) -> float | None:
        return increase(self.peer.series["finished"], self._before)

    @property
    def arrived(self) -> float | None:
        series, before, finished = self.peer.series, self._before, self.finished
        gained = series.running[-1] + series.waiting[-1] - series.running[before] - series.waiting[before]
        return None if finished is None else max(0.0, finished + gained)

    @property
    def tokens_per_second(self) -> float | None:
        return self.peer.series.rate("generation_tokens", self._before)


def load_between(peer: Peer, start: int, end: int | None = None) -> Load:
    series = peer.series
    running, waiting = series.running[start:end], series.waiting[start:end]
    count, queued = len(running), sum(waiting, 0.0)
    queued_share = 1 - waiting.count(0.0) / count if queued else 0.0
    kv_usage = mean(series.since("kv_usage", start)[:count])
    return Load(peer, start, sum(running, 0.0) / count, queued / count, kv_usage, queued_share)


def recent_load(peer: Peer, span_ms: int, at_least: int = MIN_READINGS) -> Load:
    return load_between(peer, recent_start(peer, span_ms, at_least))


def recent_start(peer: Peer, span_ms: int, at_least: int) -> int:
    series = peer.series
    start = series.start_of_last(span_ms, at_least)
    if peer.disturbed_at_ms is not None:
        calm_ms = series.times_ms[-1] - peer.disturbed_at_ms - SETTLE_MS // 2
        start = max(start, series.start_of_last(calm_ms, MIN_READINGS))
    return start
