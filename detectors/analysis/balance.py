"""Finds the overloaded one among peers, by three signals, and why it is so."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from operator import mul
from statistics import median, median_low
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le

from detectors.analysis import chance
from detectors.analysis.load import MIN_READINGS, SETTLE_MS, Load, Peer, load_between, recent_load, recent_start
from detectors.rule import RuleSettings
from detectors.verdicts import Bad, Subject
from detectors.window.series import known, mean

Signal = Literal["running_spread", "cache_gap", "waiting_skew"]
Cause = Literal["uneven_routing", "starved_replica", "long_contexts", "long_answers", "slow_replica", "unknown"]

# A stark gap is beyond chance in the short span, a mild one only in the long.
_SPANS_MS = (45_000, 60_000, 75_000, 120_000, 180_000)
_REPORT_SPAN_MS = 30_000  # Longer, and the reported figures would mix in the time before the gap.
_SLICE_MS = 15_000  # A gap must show in several of these, so that a short interval does not report one burst.
_NEWCOMER_MS = 900_000  # Clients keep old connections this long, which must not be blamed on the busy peer.
_MIN_RUNNING_GAP = 2.0  # 1/1/1/1/1/0 is as even as five requests can be.
# The share of each threshold at which a signal still counts, once established, so that it does not flap.
_RELAXED = 0.5
_RELAXED_DEVIATIONS = 2.0  # Under light load, chance alone would keep a finding open.
_LATEST_LIMIT_SHARE = 0.6  # A long span can owe its gap to an imbalance that is over.
# One peer must queue in most readings and the other in hardly any, or both are simply near their limit.
_MOSTLY_QUEUED = 0.75
_HARDLY_QUEUED = 0.1
_MORE_TOKENS = 1.35  # A slow peer's larger batch yields a few more tokens too, which is not more traffic.
# Arrivals differ if they do by this factor, and by this many standard deviations. The gap itself is beyond chance.
_MORE_ARRIVALS, _ARRIVAL_DEVIATIONS = 1.25, 2.0
_SLOW_RUNNING = 1.5  # A peer that holds only a few more requests than the rest is not to be called slow.
_STARVED_SHARE = 0.25  # Of the busiest. A peer that runs more still gets real traffic.
_STARVED_SHARE_OF_PAIR = 0.03  # With no third peer to compare, a hot peer would pass for a starved one.
# Against the median of the rest: one hot peer must not make all the others look starved.
_STARVED_SHARE_OF_REST = 0.3
# A peer that gets this share of the busiest's requests, and more than a few, is empty because it is quick with them.
_STARVED_ARRIVALS, _FEW_ARRIVALS = 0.6, 5
_HOT_FACTOR = 2.5
_BEYOND_CHANCE = {
    "running_spread": chance.running_differs,
    "cache_gap": chance.cache_differs,
    "waiting_skew": chance.queue_differs,
}


@dataclass(frozen=True)
class BalanceSettings(RuleSettings):
    imbalance_factor: Annotated[float, Gt(1), Le(1000)] = 2.0
    min_total_running: Annotated[float, Ge(0), Le(1e9)] = 5.0
    cache_gap: Annotated[float, Gt(0), Le(1)] = 0.30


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


def comparable(peers: list[Peer], now_ms: int) -> list[Peer]:
    """The peers that have settled and have been watched for long enough, in a fixed order."""
    return sorted(
        (
            peer
            for peer in peers
            if (peer.disturbed_at_ms is None or now_ms - peer.disturbed_at_ms >= SETTLE_MS)
            and len(peer.series) >= MIN_READINGS
            and now_ms - peer.series.times_ms[0] >= MIN_READINGS * _SLICE_MS
        ),
        key=lambda peer: peer.subject,
    )


def find_imbalance(peers: list[Peer], settings: BalanceSettings, announced: Bad | None) -> Imbalance | None:
    """An imbalance beyond chance, or what remains of the announced one."""
    pair = (announced and _still_apart(peers, settings, announced)) or _newly_apart(peers, settings)
    if pair is None:
        return None
    loads = [recent_load(peer, _REPORT_SPAN_MS) for peer in peers]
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
        announced.cause if announced and announced.culprit == busiest.peer.subject else None,
    )
    if cause == "starved_replica":
        # The rest are as busy as each other, whatever their distance from the busiest by chance.
        starved = [load for load in starved if load is emptiest or load.running <= _STARVED_SHARE * busiest.running]
    since_ms = now_ms - MIN_READINGS * _SLICE_MS
    return Imbalance(cause, tuple(sorted(signals)), busiest, starved, total, len(peers), since_ms)


def _total_running(loads: Sequence[Load]) -> float:
    return sum(load.running * load.peer.engines for load in loads)


def _signals(high: Load, low: Load, total: float, settings: BalanceSettings, share: float = 1.0) -> Iterator[Signal]:
    """The signals between two peers, with each threshold scaled by `share`."""
    if (
        total >= share * settings.min_total_running
        and high.running >= (1 + share * (settings.imbalance_factor - 1)) * low.running
        and high.running - low.running >= share * _MIN_RUNNING_GAP
    ):
        yield "running_spread"
    cache_gap = 0.0 if high.kv_usage is None or low.kv_usage is None else high.kv_usage - low.kv_usage
    if round(cache_gap, 6) >= share * settings.cache_gap:
        yield "cache_gap"
    if (
        high.queued_share >= _MOSTLY_QUEUED * share
        and high.waiting >= share
        and low.queued_share <= _HARDLY_QUEUED / share**2
    ):
        yield "waiting_skew"


def _newly_apart(peers: list[Peer], settings: BalanceSettings) -> tuple[Peer, Peer] | None:
    limit = chance.limit_for(len(peers))
    columns = _telling_columns(peers, settings)
    engines = [peer.engines for peer in peers]
    for starts in zip(*_span_starts(peers), strict=True):
        means = {signal: _means(of_peers, starts) for signal, of_peers in columns.items()}
        total = sum(map(mul, means["running_spread"], engines))
        for signal, highest, lowest in _extremes(means):
            high, low = load_between(peers[highest], starts[highest]), load_between(peers[lowest], starts[lowest])
            if (
                signal in _signals(high, low, total, settings)
                and _has_lasted(signal, high.peer, low.peer, total, settings)
                and _BEYOND_CHANCE[signal](high, low, limit)
                and _BEYOND_CHANCE[signal](_latest(high.peer), _latest(low.peer), _LATEST_LIMIT_SHARE * limit)
            ):
                return high.peer, low.peer
    return None


def _span_starts(peers: list[Peer]) -> Iterator[list[int]]:
    """Where each span begins in each peer's series. Most peers have been read in the same rounds, undisturbed."""
    basis, starts = None, []
    for peer in peers:
        times_ms, disturbed_at_ms = peer.series.times_ms, peer.disturbed_at_ms
        has_long_settled = (disturbed_at_ms or 0) + SETTLE_MS < times_ms[0]
        own = (times_ms, None if has_long_settled else disturbed_at_ms)
        if own != basis:
            basis, starts = own, [recent_start(peer, span_ms, MIN_READINGS + n) for n, span_ms in enumerate(_SPANS_MS)]
        yield starts


def _means(columns: list[Any], starts: Sequence[int]) -> list[float | None]:
    try:
        return [sum(column[start:]) / (len(column) - start) for column, start in zip(columns, starts, strict=True)]
    except TypeError:  # A reading is missing.
        return list(map(mean, columns, starts))


def _latest(peer: Peer) -> Load:
    return recent_load(peer, _SPANS_MS[0])


def _telling_columns(peers: list[Peer], settings: BalanceSettings) -> dict[Signal, list[Sequence[float | None]]]:
    """This runs in every round, so it leaves out a signal that the latest readings rule out."""
    columns: dict[Signal, list[Sequence[float | None]]] = {"running_spread": [peer.series.running for peer in peers]}
    if any(peer.series.waiting[-1] for peer in peers):
        columns["waiting_skew"] = [peer.series.waiting for peer in peers]
    latest = known([usage for peer in peers for usage in peer.series.since("kv_usage", -MIN_READINGS)])
    if latest and max(latest) - min(latest) >= _RELAXED**2 * settings.cache_gap:
        columns["cache_gap"] = [peer.series["kv_usage"] for peer in peers]
    return columns


def _extremes(means: dict[Signal, list[float | None]]) -> Iterator[tuple[Signal, int, int]]:
    """For each signal, the places of its highest peer and its lowest. A tie goes by the requests running."""
    running = means["running_spread"]
    for signal, values in means.items():
        if ranked := [each for each in zip(values, running, count()) if each[0] is not None]:
            yield signal, max(ranked)[-1], min(ranked)[-1]


def _has_lasted(signal: Signal, high: Peer, low: Peer, total: float, settings: BalanceSettings) -> bool:
    """Whether the gap shows in each of the last slices, so that it is neither one burst nor already over."""
    slices = zip(_slices(high), _slices(low), strict=True)
    return all(signal in _signals(above, below, total, settings, _RELAXED) for above, below in slices)


def _slices(peer: Peer) -> Iterator[Load]:
    end = len(peer.series)
    for number in range(1, MIN_READINGS + 1):
        start = max(MIN_READINGS - number, min(peer.series.start_of_last(number * _SLICE_MS), end - 1))
        yield load_between(peer, start, end)
        end = start


def _still_apart(peers: list[Peer], settings: BalanceSettings, announced: Bad) -> tuple[Peer, Peer] | None:
    """Only the two that were named count: among many peers, some pair is always apart."""
    loads = {peer.subject: _latest(peer) for peer in peers}
    high = loads.get(announced.culprit or Subject())
    low = next((loads[subject] for subject in announced.affected if subject in loads), None)
    if high is None or low is None:
        return None
    total = _total_running(list(loads.values()))
    signals = set(_signals(high, low, total, settings, _RELAXED))
    if chance.running_deviations(high, low) < _RELAXED_DEVIATIONS:
        signals.discard("running_spread")
    return (high.peer, low.peer) if signals or any(_signals(high, low, total, settings)) else None


def _cause(
    busiest: Load, emptiest: Load, others: list[Load], signals: set[Signal], now_ms: int, announced: str | None
) -> Cause:
    if "running_spread" in signals:
        if _is_starved(busiest, emptiest, others, now_ms):
            return "starved_replica"
    elif "cache_gap" in signals:
        return "long_contexts"
    is_sent_more = _is_sent_more(busiest, others, 0 if announced == "uneven_routing" else _ARRIVAL_DEVIATIONS)
    if is_sent_more:
        return "uneven_routing"
    rates = [rate for load in others if (rate := load.tokens_per_second) is not None]
    own_rate = busiest.tokens_per_second
    if not own_rate or not rates:
        return "unknown"
    if own_rate > _MORE_TOKENS * median(rates):
        return "long_answers" if is_sent_more is False and _has_longer_answers(busiest, others) else "unknown"
    return "slow_replica" if busiest.running >= _SLOW_RUNNING * median(load.running for load in others) else "unknown"


def _has_longer_answers(busiest: Load, others: list[Load]) -> bool:
    """By the tokens for each finished request, since a pod that is catching up yields more of both."""
    own, *rest = (
        (load.tokens_per_second or 0) * load.seconds / max(load.finished or 0, 1) for load in (busiest, *others)
    )
    return own > _MORE_TOKENS * median(rest)


def _is_sent_more(busiest: Load, others: list[Load], deviations: float) -> bool | None:
    """Than the median of the others, over any span. None if arrivals are not counted, or are too few to say no."""
    is_clearly_not = False
    for span_ms in _SPANS_MS:
        own, *rest = (recent_load(load.peer, span_ms) for load in (busiest, *others))
        rates = [arrived / load.seconds for load in rest if (arrived := load.arrived) is not None and load.seconds]
        if own.arrived is None or not rates:
            return None
        usual = median_low(rates) * own.seconds
        apart = chance.deviations(own.arrived / own.peer.dispersion, usual / own.peer.dispersion, 1)
        if own.arrived > _MORE_ARRIVALS * usual and apart >= deviations:
            return True
        is_clearly_not |= own.arrived <= _MORE_ARRIVALS * usual
    return False if is_clearly_not else None


def _is_starved(busiest: Load, emptiest: Load, others: list[Load], now_ms: int) -> bool:
    def is_newcomer(load: Load) -> bool:
        return load.peer.disturbed_at_ms is not None and now_ms - load.peer.disturbed_at_ms <= _NEWCOMER_MS

    if emptiest.peer.is_unready:
        return True
    if emptiest.running > _STARVED_SHARE * busiest.running:
        return False
    if (emptiest.arrived or 0) > max(_STARVED_ARRIVALS * (busiest.arrived or 0), _FEW_ARRIVALS):
        return False
    if is_newcomer(emptiest) and not is_newcomer(busiest):
        return True
    rest = [load.running for load in others if load is not emptiest]
    if not rest:
        return emptiest.running <= _STARVED_SHARE_OF_PAIR * busiest.running or emptiest.arrived == 0
    # Where the rest are about as busy as the busiest, it is the empty one that stands out.
    return busiest.running < _HOT_FACTOR * median(rest) and emptiest.running <= _STARVED_SHARE_OF_REST * median(rest)
