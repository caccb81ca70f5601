"""What probes say of a stall, in verdicts and in words."""

from collections.abc import Sequence

from detectors import phrases
from detectors.diagnosis.api_server import full_cpu_share
from detectors.diagnosis.idle_clients import PileUp
from detectors.verdicts import Diagnosis, RuleState
from detectors.window.engine import EngineHistory
from detectors.window.pod import PodHistory

_FRESH_MS = 10_000  # An older probe may have met a pause for kernel compilation that is over now.


def ignored_seconds(engines: Sequence[EngineHistory]) -> float | None:
    """Returns how long a probe waited in vain, if one did and its engine has done nothing since."""
    return max((e.probing.waited_seconds for e in engines if e.probing and e.has_ignored_probe), default=None)


def is_ignored_now(engines: Sequence[EngineHistory], now_ms: int) -> bool:
    return any(e.probing and e.has_ignored_probe and now_ms - e.probing.holds_until_ms <= _FRESH_MS for e in engines)


def cleared_until_ms(engines: Sequence[EngineHistory]) -> int:
    """Returns the time up to which probes have cleared all of these engines. Clients may wait for any of them."""
    return min((engine.probing.cleared_until_ms if engine.probing else 0 for engine in engines), default=0)


def clear_idle_pod(pod: PodHistory, announced: Diagnosis | None) -> bool:
    if not all(engine.has_answered_probe for engine in pod.engines.values()) or full_cpu_share(pod):
        return False
    if announced is None or announced.cause != "not_admitting":
        return True
    return not any(e.probing and e.probing.result and e.probing.result.bypassed_scheduler for e in pod.engines.values())


def pile_that_has_settled(pod: PodHistory, announced: Diagnosis | None) -> PileUp | None:
    """Returns the waiting clients of a hang that only a probe still shows, because no more clients arrive."""
    if announced and announced.cause == "idle_with_clients" and any(e.has_ignored_probe for e in pod.engines.values()):
        return PileUp(announced.since_ms, 0, 0, is_established=False, is_regular=False)
    return None


def probe_state(pods: Sequence[PodHistory]) -> RuleState | None:
    """Returns, for the status, the most pressing thing that probes have to say of these pods."""
    found = [
        said
        for pod in pods
        if pod.own_statuses
        for name, engine in sorted(pod.engines.items())
        if (said := _state_of(engine, phrases.engine_name(pod, name), pod.seen_at_ms))
    ]
    return min(found, key=lambda said: said.state == "ok", default=None)


def _state_of(engine: EngineHistory, who: str, now_ms: int) -> RuleState | None:
    if (probing := engine.probing) is None:
        return None
    if engine.has_ignored_probe:
        return RuleState("pending", f"{who} did not answer a probe within {phrases.duration(probing.waited_seconds)}")
    if engine.has_answered_probe:
        ago = phrases.duration((now_ms - probing.proved_at_ms) / 1000)
        so = ", so its gauges are taken to be stale" if engine.series.running[-1] else ""
        return RuleState("ok", f"{who} answered a probe {ago} ago{so}")
    if probing.is_waiting:
        return RuleState("pending", f"{who} has yet to answer a probe")
    if probing.result and probing.result.outcome == "inconclusive":
        return RuleState(
            "ok", f"the last probe of {who} was inconclusive: {probing.result.detail or 'no reason given'}"
        )
    return None
