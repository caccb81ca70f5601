"""Finds the overloaded one among peers by three signals, and says why it is overloaded."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median, median_low
from typing import Literal, Protocol

from detectors.diagnosis.load import (
    Load,
    Peer,
    cache_differs,
    load_between,
    noise_limit,
    queue_differs,
    recent_load,
    recent_start,
    running_deviations,
    running_differs,
)
from detectors.scales import AFTERMATH_MS, MOST, SETTLE_MS, SLIGHT
from detectors.stats.noise import FEW_EVENTS, LIKELY, counts_apart
from detectors.stats.trends import MIN_READINGS
from detectors.verdicts import SHARE_TO_STAY, Diagnosis, Subject
from detectors.window.periods import PERIOD_MS
from detectors.window.series import Series

Signal = Literal["running_spread", "cache_gap", "waiting_skew"]
Cause = Literal["uneven_routing", "starved_replica", "long_contexts", "long_answers", "slow_replica", "unknown"]

# A stark gap is beyond noise in the short span, and a mild one only in the long. It must show in each third of the
# shortest, so that one burst is not reported.
SPANS_MS = (45_000, 60_000, 75_000, 120_000, 180_000)
_MIN_RUNNING_GAP = 2.0  # 1/1/1/1/1/0 is as even as five requests can be.
_MOST_SHARE = 0.6  # A share of the noise limit in the latest span, and of the busiest peer's arrivals.
# One peer must queue in most readings and the other in hardly any, or both are simply near their limit.
_MOSTLY_QUEUED = 0.75
_MORE = 1.3  # Arrivals and tokens differ if they do by this factor. A slow peer's larger batch yields a few more too.
_SLOW_RUNNING = 1.5  # A peer that holds only a few more requests than the rest is not to be called slow.
# A starved peer runs at most this share of what the others do. With no third peer to compare, a hot peer would pass
# for a starved one, so the share of a pair is smaller.
_STARVED_SHARE, _STARVED_SHARE_OF_PAIR = 0.25, 0.03
_HOT_FACTOR = 2.5
_BEYOND_NOISE = {
    "running_spread": running_differs,
    "cache_gap": cache_differs,
    "waiting_skew": queue_differs,
}


class Thresholds(Protocol):
    @property
    def imbalance_factor(self) -> float: ...
    @property
    def min_total_running(self) -> float: ...
    @property
    def cache_gap(self) -> float: ...


@dataclass(frozen=True, slots=True)
class Imbalance:
    cause: Cause
    signals: tuple[Signal, ...]
    busiest: Load
    # The peers that fall short of it, the emptiest first.
    starved: list[Load]
    total_running: float
    peers: int
    since_ms: int


def comparable(peers: Sequence[Peer], now_ms: int) -> list[Peer]:
    """Returns the peers that have settled and have been watched for long enough."""
    return [
        peer
        for peer in peers
        if (peer.disturbed_at_ms is None or now_ms - peer.disturbed_at_ms >= SETTLE_MS)
        and len(peer.series) >= MIN_READINGS
        and now_ms - peer.series.times_ms[0] >= SPANS_MS[0]
    ]


def may_be_apart(peers: Sequence[Series], settings: Thresholds) -> bool:
    """Whether any signal has lately shown between any two peers. Without one, no new imbalance can have lasted."""
    if len(peers) < 2:
        return False
    start = peers[0].start_of_last(SPANS_MS[0], MIN_READINGS) - len(peers[0])
    if any(any(series.waiting[start // MIN_READINGS :]) for series in peers):
        return True
    running = [sum(lately := series.running[start:]) / len(lately) for series in peers]
    if _is_spread(max(running), min(running), settings, SHARE_TO_STAY):
        return True
    return _has_cache_gap(peers, settings)


def _has_cache_gap(peers: Iterable[Series], settings: Thresholds) -> bool:
    usages = [usage for series in peers if (usage := series.at("kv_usage", -1)) is not None]
    return bool(usages) and max(usages) - min(usages) >= SHARE_TO_STAY**2 * settings.cache_gap


def find_imbalance(peers: list[Peer], settings: Thresholds, open_as: Diagnosis | None) -> Imbalance | None:
    """Returns an imbalance that is beyond noise, or what remains of the one that is open."""
    pair = (open_as and _still_apart(peers, settings, open_as)) or _newly_apart(peers, settings)
    if pair is None:
        return None
    loads = [recent_load(peer, PERIOD_MS) for peer in peers]
    busiest, emptiest = (next(load for load in loads if load.peer is peer) for peer in pair)
    others = [load for load in loads if load is not busiest]
    total = _total_running(loads)
    starved = [load for load in others if load is emptiest or any(_signals(busiest, load, total, settings))]
    starved.sort(key=lambda load: (load is not emptiest, load.running))
    signals = {signal for load in starved for signal in _signals(busiest, load, total, settings)}
    now_ms = busiest.peer.series.times_ms[-1]
    cause = _cause(
        busiest,
        emptiest,
        others,
        signals,
        now_ms,
        open_as.cause if open_as and open_as.culprit == busiest.peer.subject else None,
    )
    if cause == "starved_replica":
        # The rest are as busy as each other, whatever their distance from the busiest by chance.
        starved = [load for load in starved if load is emptiest or load.running <= _STARVED_SHARE * busiest.running]
    since_ms = now_ms - SPANS_MS[0]
    return Imbalance(cause, tuple(sorted(signals)), busiest, starved, total, len(peers), since_ms)


def _total_running(loads: Sequence[Load]) -> float:
    return sum(load.running * load.peer.engines for load in loads)


def _signals(high: Load, low: Load, total: float, settings: Thresholds, share: float = 1.0) -> Iterator[Signal]:
    """Gives the signals between two peers, with each threshold scaled by `share`."""
    if total >= share * settings.min_total_running and _is_spread(high.running, low.running, settings, share):
        yield "running_spread"
    if round(_cache_gap(high, low), 6) >= share * settings.cache_gap:
        yield "cache_gap"
    is_skewed = high.queued_share >= _MOSTLY_QUEUED * share and low.queued_share <= SLIGHT / share**2
    # A peer that queues while it runs fewer requests has a lower limit, and not more of the load.
    if is_skewed and high.waiting >= share and high.running >= MOST * low.running:
        yield "waiting_skew"


def _cache_gap(high: Load, low: Load) -> float:
    """Returns the difference in cache use between two peers, measured in the larger of their caches."""
    if high.kv_usage is None or low.kv_usage is None:
        return 0.0
    own, other = high.peer.cache_tokens, low.peer.cache_tokens
    return high.kv_usage * (min(1.0, own / other) if own and other else 1.0) - low.kv_usage


def _is_spread(high: float, low: float, settings: Thresholds, share: float = 1.0) -> bool:
    return high >= (1 + share * (settings.imbalance_factor - 1)) * low and high - low >= share * _MIN_RUNNING_GAP


def _newly_apart(peers: list[Peer], settings: Thresholds) -> tuple[Peer, Peer] | None:
    limit = noise_limit(len(peers))
    has_cache_gap = _has_cache_gap((peer.series for peer in peers), settings)
    has_queue = any(peer.series.waiting[-1] for peer in peers)
    for starts in zip(*_span_starts(peers), strict=True):
        spans = [(peer.series, start) for peer, start in zip(peers, starts, strict=True)]
        running = [sum(lately := series.running[start:]) / len(lately) for series, start in spans]
        means: dict[Signal, Sequence[float | None]] = {}
        if _is_spread(max(running), min(running), settings):
            means["running_spread"] = running
        if has_queue:
            means["waiting_skew"] = [sum(lately := series.waiting[start:]) / len(lately) for series, start in spans]
        if has_cache_gap:
            means["cache_gap"] = [series.mean("kv_usage", start) for series, start in spans]
        for signal, values in means.items():
            # A tie goes by the requests running.
            if not (
                ranked := [each for each in zip(values, running, range(len(peers)), strict=True) if each[0] is not None]
            ):
                continue
            high, low = (load_between(peers[place], starts[place]) for *_, place in (max(ranked), min(ranked)))
            total = sum([count * peer.engines for count, peer in zip(running, peers, strict=True)])
            if (
                signal in _signals(high, low, total, settings)
                and _BEYOND_NOISE[signal](high, low, limit)
                and _has_lasted(signal, high.peer, low.peer, total, settings)
                # A long span can owe its gap to an imbalance that is over.
                and _BEYOND_NOISE[signal](_latest(high.peer), _latest(low.peer), _MOST_SHARE * limit)
            ):
                return high.peer, low.peer
    return None


def _span_starts(peers: list[Peer]) -> Iterator[list[int]]:
    """Gives where each span begins in each peer's series. Most peers have been read in the same rounds, undisturbed."""
    basis, starts = None, []
    for peer in peers:
        times_ms, disturbed_at_ms = peer.series.times_ms, peer.disturbed_at_ms
        has_long_settled = (disturbed_at_ms or 0) + SETTLE_MS < times_ms[0]
        own = (times_ms, None if has_long_settled else disturbed_at_ms)
        if own != basis:
            basis, starts = own, [recent_start(peer, span_ms, MIN_READINGS + n) for n, span_ms in enumerate(SPANS_MS)]
        yield starts


def _latest(peer: Peer) -> Load:
    return recent_load(peer, SPANS_MS[0])


def _has_lasted(signal: Signal, high: Peer, low: Peer, total: float, settings: Thresholds) -> bool:
    """Whether the gap shows in each of the last slices, so that it is neither one burst nor already over."""
    slices = zip(_slices(high), _slices(low), strict=True)
    return all(signal in _signals(above, below, total, settings, SHARE_TO_STAY) for above, below in slices)


def _slices(peer: Peer) -> Iterator[Load]:
    end = len(peer.series)
    for number in range(1, MIN_READINGS + 1):
        start = max(
            MIN_READINGS - number, min(peer.series.start_of_last(number * SPANS_MS[0] // MIN_READINGS), end - 1)
        )
        yield load_between(peer, start, end)
        end = start


def _still_apart(peers: list[Peer], settings: Thresholds, open_as: Diagnosis) -> tuple[Peer, Peer] | None:
    """Returns the incident's two peers if they still differ. Among many peers, some other pair always differs."""
    loads = {peer.subject: _latest(peer) for peer in peers}
    high = loads.get(open_as.culprit or Subject())
    low = next((loads[subject] for subject in open_as.affected if subject in loads), None)
    if high is None or low is None:
        return None
    total = _total_running(list(loads.values()))
    signals = set(_signals(high, low, total, settings, SHARE_TO_STAY))
    if running_deviations(high, low) < LIKELY:
        signals.discard("running_spread")
    return (high.peer, low.peer) if signals or any(_signals(high, low, total, settings)) else None


def _cause(
    busiest: Load, emptiest: Load, others: list[Load], signals: set[Signal], now_ms: int, open_as: str | None
) -> Cause:
    if "running_spread" in signals:
        if _is_starved(busiest, emptiest, others, now_ms):
            return "starved_replica"
    elif "cache_gap" in signals:
        return "long_contexts"
    is_sent_more = _is_sent_more(busiest, others, 0 if open_as == "uneven_routing" else LIKELY)
    if is_sent_more:
        return "uneven_routing"
    rates = [rate for load in others if (rate := load.tokens_per_second) is not None]
    own_rate = busiest.tokens_per_second
    if not own_rate or not rates:
        return "unknown"
    if own_rate > _MORE * median(rates):
        return "long_answers" if is_sent_more is False and _has_longer_answers(busiest, others) else "unknown"
    return "slow_replica" if busiest.running >= _SLOW_RUNNING * median(load.running for load in others) else "unknown"


def _has_longer_answers(busiest: Load, others: list[Load]) -> bool:
    """Whether the busiest peer generates more tokens per finished request than the others do."""
    own, *rest = (
        (load.tokens_per_second or 0) * load.seconds / max(load.finished or 0, 1) for load in (busiest, *others)
    )
    return own > _MORE * median(rest)


def _is_sent_more(busiest: Load, others: list[Load], deviations: float) -> bool | None:
    """Compares with the median of the others. Returns None if arrivals are not counted, or are too few to say no."""
    is_clearly_not = False
    for span_ms in SPANS_MS:
        own, *rest = (recent_load(load.peer, span_ms) for load in (busiest, *others))
        rates = [arrived / load.seconds for load in rest if (arrived := load.arrived) is not None and load.seconds]
        if own.arrived is None or not rates:
            return None
        usual = median_low(rates) * own.seconds
        apart = counts_apart(own.arrived / own.peer.dispersion, usual / own.peer.dispersion)
        if own.arrived > _MORE * usual and apart >= deviations:
            return True
        is_clearly_not |= own.arrived <= _MORE * usual
    return False if is_clearly_not else None


def _is_starved(busiest: Load, emptiest: Load, others: list[Load], now_ms: int) -> bool:
    def is_newcomer(load: Load) -> bool:
        # Clients keep their old connections for a while, which must not be blamed on the busy peer.
        return load.peer.disturbed_at_ms is not None and now_ms - load.peer.disturbed_at_ms <= AFTERMATH_MS

    if emptiest.peer.is_unready:
        return True
    if emptiest.running > _STARVED_SHARE * busiest.running:
        return False
    if (emptiest.arrived or 0) > max(_MOST_SHARE * (busiest.arrived or 0), FEW_EVENTS):
        return False
    if is_newcomer(emptiest) and not is_newcomer(busiest):
        return True
    rest = [load.running for load in others if load is not emptiest]
    if not rest:
        return emptiest.running <= _STARVED_SHARE_OF_PAIR * busiest.running or emptiest.arrived == 0
    # Where the rest are about as busy as the busiest, it is the empty one that stands out.
    return busiest.running < _HOT_FACTOR * median(rest) and emptiest.running <= _STARVED_SHARE * median(rest)
