"""What an engine is doing. Whatever needs to know whether an engine has stopped asks here."""

from enum import Enum

from detectors.diagnosis.facts import Facts, once_a_round
from detectors.window.engine import EngineHistory
from detectors.window.pod import PodHistory


class EngineState(Enum):
    SERVING = "serving"
    IDLE = "idle"
    # A lone chunked prefill moves no counter, only the cache, whereas a hang freezes every gauge.
    PREFILLING = "in a long prefill"
    STALLED = "stalled"
    NOT_ADMITTING = "not admitting"
    ASLEEP = "asleep"
    # It has no progress counter, or its requests have only just come.
    UNKNOWN = "unknown"


STOPPED = (EngineState.STALLED, EngineState.NOT_ADMITTING)


def state_of(engine: EngineHistory) -> EngineState:
    if not engine.awake:
        return EngineState.ASLEEP
    if engine.progressed:
        return EngineState.SERVING
    if engine.progressed is None or not engine.series:
        return EngineState.UNKNOWN
    if not engine.in_flight:
        return EngineState.IDLE
    if not engine.flat_readings:
        return EngineState.UNKNOWN
    if engine.cache_moved_at_ms == engine.seen_at_ms:
        return EngineState.PREFILLING
    return EngineState.STALLED if engine.series.running[-1] else EngineState.NOT_ADMITTING


def stopped_ms(engine: EngineHistory, longest_prefill_ms: float = float("inf")) -> float:
    """Returns for how long the engine has held requests without progress, not counting a prefill."""
    if (since_ms := engine.flat_since_ms) is None or not engine.flat_readings:
        return 0
    return engine.seen_at_ms - max(since_ms, min(engine.cache_moved_at_ms or 0, since_ms + longest_prefill_ms))


def yields_nothing(engine: EngineHistory) -> bool:
    """Whether the engine has had work and no output for more than one scrape. It may be in a long prefill."""
    return engine.flat_readings > 1 and not engine.has_answered_probe


def has_stopped(engine: EngineHistory) -> bool:
    return engine.has_ignored_probe or (yields_nothing(engine) and state_of(engine) in STOPPED)


@once_a_round
def pods_without_progress(facts: Facts) -> list[PodHistory]:
    """Returns the answering pods with an engine that is idle, has made no progress, or has recently frozen."""
    now_ms, found = facts.window.now_ms, []
    for pod in facts.window.answering:
        for engine in pod.engines.values():
            if engine.progressed_at_ms != now_ms or engine.freezes or engine.gathered:
                found.append(pod)
                break
    return found


@once_a_round
def working_pods(facts: Facts) -> list[PodHistory]:
    """Returns the answering pods with an engine that is neither stalled nor asleep."""
    window = facts.window
    return [pod for pod in window.answering if pod.disturbed_at_ms != window.now_ms or window.working_engines(pod)]
