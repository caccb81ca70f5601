"""What keeps an engine from admitting the requests in its queue."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from detectors.scales import MOST, SEVERAL
from detectors.stats.trends import MIN_READINGS, is_filling_up, queue_start
from detectors.verdicts import Bottleneck
from detectors.window.engine import EngineHistory
from detectors.window.periods import JUDGED_PERIODS, PERIOD_MS
from detectors.window.series import Series, known

# A share of the queue. Where KV loads go one at a time, the rest wait behind the one that is deferred.
DEFERRED_SHARE = 0.25
# The prompts' shares of all tokens. Ordinary chat has more prompt than output tokens too. Above the second, the token
# budget alone holds the running requests about level, at one or two.
_PROMPT_BOUND, _PROMPT_DOMINATED, _PREFILLING_AT_ONCE = 0.8, 0.95, 2
_SECONDS_PER_PREEMPTION = 15  # A stray preemption does not show a full cache.
# Use dips as requests end, so a full cache does not read full throughout. One peak alone is not full either.
_FULL_PEAK, _FULL_TYPICAL = 0.9, 0.75
_NEXT_REQUEST_SIZE = 1.2  # A multiple of the mean size. The request that blocks a queue tends to be a large one.
# Requests end between steps, so a capped engine is near its cap in only some of the readings.
_NEAR_CAP, _AT_LARGE_CAP, _AT_CAP_SHARE, _SURELY_AT_CAP_SHARE = 0.93, 0.98, 0.45, 0.75
# How far the tokens in a step may be from the cap to confirm it, and how far if the cap was read only once.
_BATCH_TOLERANCE, _ONE_HIT_TOLERANCE = 0.01, 0.002


@dataclass(frozen=True, slots=True)
class Admission:
    """The limit on an engine's admissions, and the figures that show it."""

    bottleneck: Bottleneck
    running: float
    # It is stated, or inferred from where the running requests level off. None if it was never reached.
    cap: float | None
    kv_usage: float | None
    preemptions: float | None
    prompt_share: float | None
    deferred_share: float | None
    # The share of the cache that all its requests would take, if it is not full yet but is on its way there.
    cache_needed: float | None


def find_bottleneck(engine: EngineHistory, stated_cap: int | None) -> Admission:
    series = engine.series
    recent = series.start_of_last(JUDGED_PERIODS * PERIOD_MS, MIN_READINGS + 1)
    start = min(max(queue_start(series), recent), len(series) - 1)
    running, usage = series.running[start:], known(series.since("kv_usage", start))
    preemptions, steps = series.increase("preemptions", start), series.increase("steps", start)
    prompted, generated = series.increase("prompt_tokens", start), series.increase("generation_tokens", start)
    prompt_share = None
    if prompted is not None and generated is not None and prompted + generated:
        prompt_share = prompted / (prompted + generated)
    deferred, waiting = series.mean("deferred", start), fmean(series.waiting[start:])
    deferred_share = min(1.0, deferred / waiting) if deferred is not None and waiting else None

    is_preempting = (preemptions or 0) >= max(2, series.seconds_since(start) / _SECONDS_PER_PREEMPTION)
    is_full = _is_cache_full(usage, fmean(running), is_preempting)
    known_cap = stated_cap or engine.max_running
    cap, batch = known_cap or engine.peak_running, generated / steps if generated and steps else None
    if known_cap:
        is_at_cap = is_held_at(cap, running)
    elif is_full and not _may_be_cap(cap, series.increase("finished", start)):
        is_at_cap = False
    else:
        is_at_cap = _is_level_at(cap, running, batch, is_full, is_preempting, prompt_share or 0)
    # One long prompt moves no counter until its last chunk.
    is_prefilling = generated == 0 and (engine.cache_moved_at_ms or 0) > series.times_ms[start]
    may_be_budget = not known_cap and cap <= _PREFILLING_AT_ONCE and (prompt_share or 0) >= _PROMPT_DOMINATED

    cache_needed = None if is_full or is_at_cap else _cache_needed(series, start, known_cap)

    bottleneck: Bottleneck = "unknown"
    # A full cache explains a queue too, unless most of the queue is deferred and nothing is preempted.
    if (deferred_share or 0) >= (DEFERRED_SHARE if not is_full else math.inf if is_preempting else 1 / 2):
        # Requests whose cache has arrived stay deferred while they wait for a slot, and it is they that fill the cache.
        is_cap_binding = is_at_cap and not may_be_budget and _keeps_its_pace(series, start)
        bottleneck = "concurrency_cap" if is_cap_binding else "deferred"
    elif is_full:
        bottleneck = "capacity" if is_at_cap else "kv_cache"
    elif is_at_cap:
        bottleneck = "concurrency_cap"
    elif cache_needed or _may_block_a_large_request(usage, fmean(running)):
        bottleneck = "kv_cache"
    elif (prompt_share or 0) >= _PROMPT_BOUND or is_prefilling:
        bottleneck = "prefill"
    shown_cap, kv_usage = cap if is_at_cap or known_cap else None, fmean(usage) if usage else None
    return Admission(
        bottleneck, fmean(running), shown_cap, kv_usage, preemptions, prompt_share, deferred_share, cache_needed
    )


def is_held_at(cap: float, running: Sequence[float]) -> bool:
    """Whether a cap holds back an engine whose cache has room. `running` is of readings in which requests waited."""
    return cap >= 1 and sum(count >= _NEAR_CAP * cap for count in running) >= _AT_CAP_SHARE * len(running)


def _may_block_a_large_request(usage: Sequence[float], running: float) -> bool:
    """Whether the cache is full enough to keep a large request out.

    Below the cap, that is a likelier limit than prompts.
    """
    return bool(usage) and running >= SEVERAL and (fmean(usage) >= MOST or fmean(usage) * (1 + 2 / running) >= 1)


def _may_be_cap(level: float, finished: float | None) -> bool:
    """Whether a steady number of running requests may be a cap.

    A full cache also holds that number steady, if the requests are of one size or few of them end.

    People set caps to round numbers, which is then the only sign.
    """
    is_round = level <= 2 or level % 4 == 0 or level % 10 == 0
    return is_round and (finished is None or finished >= level / 2)


def _cache_needed(series: Series, start: int, cap: float | None) -> float | None:
    """Returns the multiple of the cache that the requests will need, or None if they will fit."""
    if not is_filling_up(series, start) or not (usage := series.at("kv_usage", -1)):
        return None
    running = series.running[-1]
    needed = usage / running * min(running + series.waiting[-1], cap or math.inf)
    return needed if needed > 1 else None


def _keeps_its_pace(series: Series, start: int) -> bool:
    """Whether it yields about as many tokens as it did before that reading, as far as that is known."""
    now, overall = series.rate("generation_tokens", start), series.rate("generation_tokens", 0)
    return now is None or overall is None or now >= MOST * overall > 0


def _is_cache_full(usage: Sequence[float], running: float, is_preempting: bool) -> bool:
    if not usage:
        return is_preempting
    typical, peak = fmean(usage), max(usage)
    # A prompt must fit whole, so with large requests the cache blocks the queue well short of full.
    has_room_for_one_more = typical * (1 + _NEXT_REQUEST_SIZE / max(running, 1)) < 1
    reads_full = peak >= _FULL_PEAK and typical >= _FULL_TYPICAL
    # Scrapes miss the peaks that cause preemptions.
    return reads_full or (is_preempting and peak >= _FULL_TYPICAL) or not has_room_for_one_more


def _is_level_at(
    peak: float, running: Sequence[float], batch: float | None, is_full: bool, is_preempting: bool, prompt_share: float
) -> bool:
    """Whether the running requests are held at their peak by a cap, and not near it by the cache or the token budget.

    A capped engine's tokens in a step (`batch`) equal the cap almost exactly. But speculative decoding and several API
    servers distort them, so they can only confirm.
    """
    # Under a large cap a few requests are always between two steps. A full cache hovers just as closely, though.
    hits = sum(count >= (peak if is_full else _AT_LARGE_CAP * peak) for count in running) if peak >= 1 else 0
    # Every series touches its own peak, so a hit or two show nothing.
    share = hits / len(running) if hits >= MIN_READINGS else 0
    if is_preempting and is_full:
        return share >= _SURELY_AT_CAP_SHARE and hits >= 2 * MIN_READINGS
    tolerance = _BATCH_TOLERANCE if hits > 1 else _ONE_HIT_TOLERANCE
    is_batch_full = batch is not None and (1 - tolerance) * peak <= batch <= (1 + _ONE_HIT_TOLERANCE) * peak
    if is_full or _PROMPT_BOUND <= prompt_share < _PROMPT_DOMINATED:
        return is_batch_full or share >= (_SURELY_AT_CAP_SHARE if is_full and batch is None else _AT_CAP_SHARE)
    if prompt_share < _PROMPT_BOUND:
        return is_batch_full or is_held_at(peak, running)
    # Requests that are still in prefill yield no token.
    is_batch_near = share >= _SURELY_AT_CAP_SHARE if batch is None else batch >= MOST * peak
    return (peak > 1 and is_batch_full) or (peak > _PREFILLING_AT_ONCE and is_batch_near and share >= _AT_CAP_SHARE)
