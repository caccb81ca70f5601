"""Which of a pod's engines are worth a probe. The scraper asks, a little before a stall would be reported."""

from detectors.diagnosis.engine_state import EngineState, state_of, stopped_ms
from detectors.diagnosis.idle_clients import find_pile_up
from detectors.window.engine import EngineHistory
from detectors.window.group import Window
from detectors.window.pod import PodHistory


def suspected_engines(window: Window, pod: PodHistory, after_ms: float) -> list[str]:
    engines = {name: engine for name, engine in pod.engines.items() if engine.seen_at_ms == window.now_ms}
    still = {name: engine for name, engine in engines.items() if engine.progressed is False}
    if not still or not _may_be_probed(pod):
        return []
    if len(still) == len(engines) and not any(engine.in_flight for engine in engines.values()):
        pile = find_pile_up(window, pod)
        if pile and (pile.is_gathering or pile.is_established) and window.now_ms - pile.since_ms >= after_ms:
            return list(still)
    # One that ignored a probe is asked again, since without traffic nothing else would show that it is back.
    return [
        name
        for name, engine in still.items()
        if engine.has_ignored_probe or _is_stuck(engine, max(after_ms, pod.speaks.stale_gauges_ms))
    ]


def _may_be_probed(pod: PodHistory) -> bool:
    """Whether a probe is harmless. A request could wake a pod that sleeps, or hold up one that is leaving."""
    has_started = pod.life is None or (pod.life.state.started and pod.life.has_been_ready)
    is_awake = all(engine.awake for engine in pod.engines.values())
    return has_started and is_awake and not pod.terminating and not pod.problem


def _is_stuck(engine: EngineHistory, after_ms: float) -> bool:
    if state_of(engine) is EngineState.NOT_ADMITTING and engine.series.at("deferred", -1):
        return False  # They wait for something that a probe does not need.
    return bool(engine.flat_readings) and stopped_ms(engine) >= after_ms
