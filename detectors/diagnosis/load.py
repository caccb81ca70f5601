"""How loaded a peer has been, and whether two peers differ by more than random routing would make them.

A peer is a pod of a group, or an engine of a pod. Under random routing its arrivals are Poisson. So, roughly, is the
number of requests that it runs, which takes on a new value about once in two requests' duration.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from statistics import pstdev
from typing import NamedTuple

from detectors.scales import SETTLE_MS
from detectors.stats.noise import CLEAR, counts_apart
from detectors.stats.trends import MIN_READINGS
from detectors.verdicts import Subject
from detectors.window.backlog import BUSY_QUEUE
from detectors.window.series import Series, known

# These limits are in standard deviations. The more peers, the further apart their extremes lie by chance. Beyond ten
# peers the limit rises faster, since so far out real counts have a heavier tail than Poisson's.
_BASE_LIMIT, _LIMIT_PER_LOG_PEER, _LIMIT_PER_LOG_BEYOND_TEN = 4.2, 0.35, 0.6
# These stand in for missing counters. Both are cautious, so that a lack of data does not make a gap look rare.
_ASSUMED_REQUEST_SECONDS, _ASSUMED_HEADROOM = 10.0, 0.8
_TURNOVERS_PER_READING = 2  # Readings closer together see the same requests, and would count one gap twice.
# Requests differ in size, and the large ones stay longest, so cache use varies more than their number.
_CACHE_DISPERSION = 3.0
# A gap that chance made would not hold still while the requests behind it are replaced many times over. These are the
# most that a still cache and a still queue may wobble, as a share of the gap.
_CACHE_WOBBLE, _QUEUE_WOBBLE = 1 / 8, 1 / 2
_DRAINING_SHARE = 0.6  # A queue drains once its last few readings all lie under this share of its peak.


class Peer(NamedTuple):
    subject: Subject
    series: Series
    engines: int
    disturbed_at_ms: int | None
    is_unready: bool = False
    # See `detectors.diagnosis.workload.dispersion`.
    dispersion: float = 1.0
    cache_tokens: float | None = None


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
        """The index of the reading before the span, from which counters cover the same time as the gauges."""
        return max(0, self.start - 1)

    @property
    def seconds(self) -> float:
        return self.peer.series.seconds_since(self._before)

    @property
    def finished(self) -> float | None:
        return self.peer.series.increase("finished", self._before)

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
    count, queued = len(running), sum(waiting)
    queued_share = 1 - waiting.count(0.0) / count if queued else 0.0
    return Load(peer, start, sum(running) / count, queued / count, series.mean("kv_usage", start, end), queued_share)


def recent_load(peer: Peer, span_ms: int) -> Load:
    return load_between(peer, recent_start(peer, span_ms, MIN_READINGS))


def recent_start(peer: Peer, span_ms: int, at_least: int) -> int:
    series = peer.series
    start = series.start_of_last(span_ms, at_least)
    if peer.disturbed_at_ms is not None:
        calm_ms = series.times_ms[-1] - peer.disturbed_at_ms - SETTLE_MS // 2
        start = max(start, series.start_of_last(calm_ms, MIN_READINGS))
    return start


def noise_limit(peer_count: int) -> float:
    beyond_ten = math.log(max(1, peer_count / 10))
    return _BASE_LIMIT + _LIMIT_PER_LOG_PEER * math.log(peer_count) + _LIMIT_PER_LOG_BEYOND_TEN * beyond_ten


def running_differs(high: Load, low: Load, limit: float) -> bool:
    if _is_sent_more(high, low, limit):
        return True
    apart = running_deviations(high, low)
    return apart >= limit and not _is_draining(high) and apart * _headroom(low.peer.series) >= limit


def cache_differs(high: Load, low: Load, limit: float) -> bool:
    if _is_sent_more(high, low, limit):
        return True
    high_usage, low_usage = high.kv_usage or 0, low.kv_usage or 0
    per_request = (high_usage + low_usage) / max(1.0, high.running + low.running)
    apart = counts_apart(high_usage / per_request, low_usage / per_request, _independent_readings(high, low))
    wobble = max(pstdev(known(load.peer.series.since("kv_usage", load.start))) for load in (high, low))
    is_steady = wobble <= _CACHE_WOBBLE * (high_usage - low_usage) and _has_turned_over(high, low, limit)
    is_rare = apart * _headroom(low.peer.series) / math.sqrt(_CACHE_DISPERSION) >= limit
    return not _is_draining(high) and (is_steady or is_rare)


def queue_differs(high: Load, low: Load, limit: float) -> bool:
    dispersion, waiting = high.peer.dispersion, high.peer.series.waiting
    if high.waiting < BUSY_QUEUE * dispersion or high.queued_share < 1:
        return False
    # An embedding server takes a call's inputs one by one, so a scrape often finds a few waiting.
    if high.tokens_per_second == 0 and not all(waiting):
        return False
    if _is_sent_more(high, low, limit):
        return True
    # Where all run near their limit, one or another has a queue by chance. That queue wanders.
    if _is_draining(high) or max(low.peer.series.waiting) > BUSY_QUEUE:
        return False
    most_wobble = _QUEUE_WOBBLE / 2 if any(low.peer.series.waiting) else _QUEUE_WOBBLE
    # A few large calls keep a queue standing for minutes, however many requests pass through it.
    is_steady = dispersion == 1 and _has_turned_over(high, low, limit)
    if is_steady and pstdev(waiting[high.start :]) <= most_wobble * high.waiting:
        return True
    # Queues vary far more than Poisson counts, so the plain limit would report bursts.
    in_flight, readings = high.running + high.waiting, _independent_readings(high, low)
    return counts_apart(in_flight / dispersion, low.running / dispersion, readings) >= CLEAR * limit


def running_deviations(high: Load, low: Load) -> float:
    return counts_apart(high.running, low.running, _independent_readings(high, low))


def _is_sent_more(high: Load, low: Load, limit: float) -> bool:
    to_high, to_low = high.arrived, low.arrived
    if to_high is None or to_low is None:
        return False
    seconds = min(high.seconds, low.seconds) / high.peer.dispersion
    return counts_apart(to_high * seconds / high.seconds, to_low * seconds / low.seconds) >= limit


def _is_draining(load: Load) -> bool:
    """Whether the peer's queue is draining.

    A backlog that is being worked off says nothing of how requests are shared out now.
    """
    waiting = load.peer.series.waiting
    is_past_peak = max(waiting[-MIN_READINGS:]) < _DRAINING_SHARE * max(waiting)
    return load.waiting >= BUSY_QUEUE and is_past_peak and waiting[-1] < load.waiting


def _independent_readings(high: Load, low: Load) -> float:
    return max(1.0, min(_turnovers(high, low) / _TURNOVERS_PER_READING, len(high.peer.series) - high.start))


def _has_turned_over(high: Load, low: Load, limit: float) -> bool:
    return _turnovers(high, low) >= _TURNOVERS_PER_READING * limit


def _turnovers(high: Load, low: Load) -> float:
    """Returns how many requests' durations the span lasts, by Little's law."""
    seconds = min(high.seconds, low.seconds)
    if high.finished is None or low.finished is None:
        return seconds / _ASSUMED_REQUEST_SECONDS
    finished_per_second = high.finished / high.seconds + low.finished / low.seconds
    return seconds * finished_per_second / max(high.running + low.running, 1 / _ASSUMED_REQUEST_SECONDS)


def _headroom(series: Series) -> float:
    """Returns an engine's usual pace of steps as a share of its best, squared.

    Where load slows the steps, a pod that is ahead by chance falls further behind. That widens the gaps that chance
    makes by about the inverse of this share.
    """
    readings = zip(series.times_ms, series["steps"], series.running, strict=True)
    paces = [
        (after[1] - before[1]) / (after[0] - before[0])
        for before, after in pairwise(readings)
        if before[1] is not None and after[1] is not None and before[2] and after[2]
    ]
    return (sum(paces) / len(paces) / max(paces)) ** 2 if any(paces) else _ASSUMED_HEADROOM
