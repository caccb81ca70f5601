"""What a program may do about an incident, and whether it can do so without a person."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from detectors import phrases
from detectors.analysis.pile_up import find_pile_up
from detectors.analysis.stall_advice import is_of_deferral
from detectors.analysis.statuses import is_failing
from detectors.incidents.lifecycle import Track
from detectors.rule import ActionKind, Condition, Rule
from detectors.verdicts import Bad
from detectors.window.engine import EngineHistory
from detectors.window.group import Window
from detectors.window.pod import PodHistory

_LASTING_MS = 90_000  # Longer than a pause for kernel compilation.
_LOST_SCRAPES = 2  # One may be lost by chance.
_UNATTENDED = {
    "add_replicas": "more replicas cost money, and there may be no cards for them",
    "roll_back": "the loss may be the price of a change that is wanted",
}


class Peers(NamedTuple):
    serving: int
    total: int


@dataclass(frozen=True, slots=True)
class Action:
    kind: ActionKind
    pod: str | None
    safe: bool
    reason: str


class Scene(NamedTuple):
    """A group, as far as it bears on what is safe."""

    window: Window
    rules: Mapping[str, Rule[Any]]
    tracks: Collection[Track]


def peers_of(scene: Scene) -> Peers:
    """A pod that is leaving is neither. One that has a fault for which it might be restarted does not serve."""
    faulty = set(map(_pod_of, _of_restarts(scene)))
    pods = [pod for pod in scene.window.present_pods() if pod.kind == "model" and not pod.terminating]
    return Peers(sum(pod.name not in faulty and _serves(scene.window, pod) for pod in pods), len(pods))


def action_for(track: Track, said: Bad, scene: Scene, peers: Peers) -> Action | None:
    rule, pod = scene.rules.get(track.rule), (said.culprit or track.subject).pod
    if rule is None or (kind := rule.actions.get(said.cause)) is None:
        return None
    if kind != "restart_pod":
        return Action(kind, None, False, _UNATTENDED[kind])
    if pod is None or pod not in scene.window.pods:
        return Action(kind, None, False, "the fault is shared by much of the group, so its cause may lie elsewhere")
    if doubt := rule.never_safe.get(said.cause) or _doubt(track, said, scene, scene.window.pods[pod], peers):
        return Action(kind, pod, False, doubt)
    return Action(kind, pod, True, f"the fault lasts and is this pod's own, and {_serving(peers)}")


def _of_restarts(scene: Scene) -> list[Track]:
    return [
        track
        for track in scene.tracks
        if track.diagnosis and track.rule in scene.rules
        if scene.rules[track.rule].actions.get(track.diagnosis.cause) == "restart_pod" and not track.is_ending
    ]


def _pod_of(track: Track) -> str | None:
    return ((track.diagnosis and track.diagnosis.culprit) or track.subject).pod


def _serves(window: Window, pod: PodHistory) -> bool:
    if pod.problem or pod.is_unready or not pod.engines or is_failing(pod):
        return False
    # One that has only just stopped counts too: the faults of a group reach its pods one by one.
    engines = pod.engines.values()
    if any(not engine.awake or _has_stopped(engine) for engine in engines):
        return False
    pile = None if all(engine.has_answered_probe for engine in engines) else find_pile_up(window, pod)
    return not (pile and (pile.is_gathering or pile.is_established))


def _has_stopped(engine: EngineHistory) -> bool:
    """A prefill moves only the cache, and at a short interval it spans several scrapes."""
    return engine.has_ignored_probe or (engine.flat_readings >= 2 and engine.cache_moved_at_ms != engine.seen_at_ms)


def _doubt(track: Track, said: Bad, scene: Scene, pod: PodHistory, peers: Peers) -> str | None:
    window, faults = scene.window, _of_restarts(scene)
    alike = {pod.name, *(_pod_of(each) for each in faults if each.rule == track.rule)} - {None}
    restarts_ms = [pod.restarted_at_ms or 0, *(pod.life.restarts_ms if pod.life else ())]
    is_blind = any(each.diagnosis and each.diagnosis.cause == "detector_error" for each in scene.tracks)
    doubts = {
        "inferwatch itself has an error, and may not see a fault of the other pods": is_blind,
        "the pod is already being removed": pod.terminating,
        "the fault seems to be over": track.is_ending,
        "its requests wait for another pod's cache or for the network": _may_wait_for_upstream(said, window),
        "the fault has a cause beyond this group": said.common_cause is not None,
        "the pod has restarted since the fault began": max(restarts_ms) > track.began_at_ms,
        "the pod no longer answers, and may be restarting": pod.failed_scrapes >= _LOST_SCRAPES,
        f"the diagnosis has {said.confidence} confidence": said.confidence != "high",
        "it may yet pass, or nobody is harmed so far": (
            said.severity != "critical" or window.now_ms - _unbroken_since_ms(track, scene, pod) < _LASTING_MS
        ),
        f"only {_serving(peers)}": not peers.serving or 2 * peers.serving < peers.total,
        f"{len(alike)} of {peers.total} pods have this fault": len(alike) > 1 and 2 * len(alike) >= peers.total,
        "another pod on its node has a fault too": _has_faulty_neighbour(window, pod, faults),
    }
    return next((words for words, holds in doubts.items() if holds), None)


def _may_wait_for_upstream(said: Bad, window: Window) -> bool:
    # Some releases do not say why requests wait, and on a decode pod it is often for their cache.
    only_wait = bool(said.evidence.get("waiting")) and not said.evidence.get("running")
    is_untold = window.group.role == "decode" and only_wait and "deferred" not in said.evidence
    return bool(said.evidence.get("deferred")) or is_of_deferral(said.advice) or is_untold


def _unbroken_since_ms(track: Track, scene: Scene, pod: PodHistory) -> int:
    """An incident of recurring freezes stays open while the engine works."""
    engine = pod.engines.get(track.subject.engine or "")
    is_stall = Condition.STALLED in scene.rules[track.rule].shows
    return max(track.began_at_ms, (engine.progressed_at_ms or 0) if engine and is_stall else 0)


def _has_faulty_neighbour(window: Window, pod: PodHistory, faults: Collection[Track]) -> bool:
    faulty = set(map(_pod_of, faults))
    neighbours = (each for each in window.present_pods() if pod.node and each.node == pod.node and each is not pod)
    return any(
        not each.terminating and (each.name in faulty or (each.has_answered and each.is_down)) for each in neighbours
    )


def _serving(peers: Peers) -> str:
    return f"{peers.serving} of {phrases.counted(peers.total, 'pod')} {'serves' if peers.serving == 1 else 'serve'}"
