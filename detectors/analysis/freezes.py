"""An engine's recent freezes, and whether they keep coming back."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from detectors.window.engine import EngineHistory
from detectors.window.series import Series, increase

SHORTEST_MS = 4_500  # One step can take seconds. Just under the usual interval, which is never exact.
_SPAN_MS = 600_000
_STALLS_SPAN_MS = 900_000
_FREEZES, _STALLS = 3, 2  # Kernel compilation pauses a new engine once or twice.
# They are over after this many of their longest pause, within these bounds.
_QUIET_PAUSES, _LEAST_QUIET_MS, _MOST_QUIET_MS = 2, 90_000, 900_000
_MIN_STEPS = 10  # In the two intervals before. An engine whose steps outlast a scrape is slow, not frozen.
_DECODING_TOKENS = 4  # For each finished request. Embedding servers and prefill pods yield one at most.
_HELD_CLIENTS = 2  # One may have sent the long prompt that the engine is busy with.


class Freeze(NamedTuple):
    began_ms: float
    ended_ms: float


def is_frozen_batch(engine: EngineHistory, flat_since_ms: int, new_clients: float = 0) -> bool:
    """Whether a short time without progress is a freeze. A lone prompt, or an embedding, looks the same."""
    series = engine.series
    if not series.running[-1] or (engine.cache_moved_at_ms or 0) > flat_since_ms:
        return False
    flat_from = series.start_of_last(series.times_ms[-1] - flat_since_ms + 1)
    if series.running[-1] <= 1 and not _is_lone_request_frozen(series, max(0, flat_from - 1), new_clients):
        return False
    start = max(0, flat_from - 2)
    generated, steps = increase(series["generation_tokens"], start), increase(series["steps"], start)
    if generated is None:
        return (steps or 0) >= _MIN_STEPS
    return is_decoding(series, start) and (generated / series.running[-1] if steps is None else steps) >= _MIN_STEPS


def _is_lone_request_frozen(series: Series, before: int, new_clients: float) -> bool:
    """A still cache must show that it is no prefill. And it was itself decoding, or others cannot get in."""
    if series.at("kv_usage", -1) is None:
        return False
    was_decoding = bool(increase(series["generation_tokens"], before)) and increase(series["finished"], before) == 0
    return was_decoding or new_clients >= _HELD_CLIENTS


def is_decoding(series: Series, start: int) -> bool:
    return (increase(series["generation_tokens"], start) or 0) > _DECODING_TOKENS * (
        increase(series["finished"], start) or 0
    )


def recent(freezes: Sequence[Freeze], now_ms: int, restarted_at_ms: int | None) -> list[Freeze]:
    after_ms = max(now_ms - _STALLS_SPAN_MS - _MOST_QUIET_MS, restarted_at_ms or 0)
    return [freeze for freeze in freezes if freeze.ended_ms > after_ms]


def recurring(freezes: Sequence[Freeze], stall_ms: float, is_open: bool) -> list[Freeze]:
    """Those that make a pattern up to the last one, if any do."""
    last_ms = freezes[-1].began_ms
    near = [freeze for freeze in freezes if last_ms - freeze.ended_ms <= _SPAN_MS]
    wide = [freeze for freeze in freezes if last_ms - freeze.ended_ms <= _STALLS_SPAN_MS]
    if len(near) >= _FREEZES:
        return near
    return wide if is_open or sum(each.ended_ms - each.began_ms >= stall_ms for each in wide) >= _STALLS else []


def are_over(freezes: Sequence[Freeze], now_ms: int) -> bool:
    pause_ms = max((after.began_ms - before.ended_ms for before, after in pairwise(freezes)), default=0)
    return now_ms - freezes[-1].ended_ms >= min(max(_QUIET_PAUSES * pause_ms, _LEAST_QUIET_MS), _MOST_QUIET_MS)
