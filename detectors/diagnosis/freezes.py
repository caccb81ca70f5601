"""An engine's recent freezes, and whether they keep coming back."""

from collections.abc import Sequence
from itertools import pairwise

from detectors.diagnosis.api_server import full_cpu_share
from detectors.diagnosis.idle_clients import PileUp, were_let_in
from detectors.diagnosis.stalls import extra_clients
from detectors.scales import AFTERMATH_MS, MAX_LISTED, SETTLE_MS, START_MS
from detectors.window.engine import EngineHistory
from detectors.window.pod import PodHistory
from detectors.window.series import Series

# When a freeze began, and when it was last seen.
Freeze = tuple[int, int]

_SHORTEST_MS = 4_500  # One step can take seconds. This is just under the usual interval, which is never exact.
# The steps needed in the two intervals before a freeze. An engine whose steps outlast a scrape is slow, and not frozen.
_MIN_STEPS = 10
_DECODING_TOKENS = 4  # Tokens per finished request. Embedding servers and prefill pods yield one at most.


def note_freeze(pod: PodHistory, engine: EngineHistory, is_stall: bool) -> None:
    """Records a freeze of an engine that holds requests without progress. A short freeze needs more evidence."""
    since_ms = engine.flat_since_ms
    if since_ms is not None and (is_stall or _is_short_freeze(pod, engine, since_ms)):
        earlier = [each for each in engine.freezes[1 - MAX_LISTED :] if each[0] != since_ms]
        engine.freezes = [*earlier, (since_ms, engine.seen_at_ms)]


def note_gathering(pod: PodHistory, clients: PileUp) -> None:
    """Clients that gather on an idle pod may show a freeze. Only its end tells it from a pool of connections."""
    is_long_enough = _is_long_enough(pod, clients.since_ms)
    if clients.is_gathering and is_long_enough and len(pod.engines) == 1 and not full_cpu_share(pod):
        (engine,) = pod.engines.values()
        engine.gathered = clients.since_ms, pod.seen_at_ms, clients.connected


def recurring_freezes(pod: PodHistory, engine: EngineHistory, stall_ms: float, is_open: bool) -> list[Freeze]:
    """Brings the engine's freezes up to date. Returns those that make a pattern which has not ended."""
    now_ms = engine.seen_at_ms
    if engine.has_answered_probe and engine.series.running[-1]:
        # What has looked like a freeze since its last progress was stale gauges.
        engine.freezes = [each for each in engine.freezes if each[0] < (engine.progressed_at_ms or 0)]
    if engine.gathered:
        (*freeze, clients), engine.gathered = engine.gathered, None
        if engine.progressed and _is_decoding(engine.series, 0) and were_let_in(pod, clients):
            engine.freezes.append((round(freeze[0]), round(freeze[1])))
    freezes = engine.freezes = [each for each in engine.freezes if now_ms - each[1] < 2 * AFTERMATH_MS]
    if not freezes:
        return []
    # Kernel compilation pauses a new engine once or twice, so a pattern is three freezes or two stalls.
    near, wide = ([f for f in freezes if freezes[-1][0] - f[1] <= span] for span in (START_MS, AFTERMATH_MS))
    has_stalled_twice = sum(ended - began >= stall_ms for began, ended in wide) > 1
    pattern = near if len(near) > 2 else wide if is_open or has_stalled_twice else []
    return [] if not pattern or _are_over(pattern, now_ms) else pattern


def _are_over(freezes: Sequence[Freeze], now_ms: int) -> bool:
    pause_ms = max((after[0] - before[1] for before, after in pairwise(freezes)), default=0)
    return now_ms - freezes[-1][1] >= min(max(2 * pause_ms, SETTLE_MS), AFTERMATH_MS)


def _is_long_enough(pod: PodHistory, since_ms: int) -> bool:
    return pod.seen_at_ms - since_ms >= max(_SHORTEST_MS, pod.speaks.stale_gauges_ms)


def _is_short_freeze(pod: PodHistory, engine: EngineHistory, since_ms: int) -> bool:
    """Whether a short pause is a freeze.

    A lone prompt or an embedding looks the same, so the engine must have been decoding, and its cache be still.
    """
    series, running = engine.series, engine.series.running[-1]
    if not (running and engine.flat_readings and _is_long_enough(pod, since_ms)):
        return False
    flat_from = series.start_of_last(series.times_ms[-1] - since_ms + 1)
    if (engine.cache_moved_at_ms or 0) > since_ms:
        return False
    if running <= 1 and not _is_lone_request_frozen(pod, series, max(0, flat_from - 1)):
        return False
    start = max(0, flat_from - 2)
    generated, steps = series.increase("generation_tokens", start), series.increase("steps", start)
    if generated is None:
        return (steps or 0) >= _MIN_STEPS
    return _is_decoding(series, start) and (generated / running if steps is None else steps) >= _MIN_STEPS


def _is_lone_request_frozen(pod: PodHistory, series: Series, before: int) -> bool:
    """The request was itself decoding, or other clients cannot get in. One client may have sent a long prompt."""
    if series.at("kv_usage", -1) is None:
        return False
    was_decoding = bool(series.increase("generation_tokens", before)) and series.increase("finished", before) == 0
    return was_decoding or (extra_clients(pod) or 0) > 1


def _is_decoding(series: Series, start: int) -> bool:
    finished = series.increase("finished", start) or 0
    return (series.increase("generation_tokens", start) or 0) > _DECODING_TOKENS * finished
