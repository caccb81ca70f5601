"""What a program may do about an incident, and whether it can do so without a person."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from detectors import phrases
from detectors.diagnosis.engine_state import has_stopped
from detectors.diagnosis.failures import is_failing
from detectors.diagnosis.gpu_health import gpu_faults
from detectors.diagnosis.idle_clients import find_pile_up
from detectors.incidents.lifecycle import Track
from detectors.rule import ActionKind, Condition, Rule
from detectors.scales import HARMLESS_LOST_SCRAPES, SETTLE_MS
from detectors.verdicts import Diagnosis
from detectors.window.group import Window
from detectors.window.pod import PodHistory

_UNATTENDED = {
    "drain_node": "a drain moves every pod off the node, and there may be no other GPUs for them",
    "add_replicas": "more replicas cost money, and there may be no GPUs for them",
    "roll_back": "the regression may be an accepted cost of the change",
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
    # The one to drain.
    node: str | None = None


class GroupState(NamedTuple):
    """A group, as far as it bears on what is safe."""

    window: Window
    rules: Mapping[str, Rule[Any]]
    tracks: Collection[Track]


def peers_of(group: GroupState) -> Peers:
    """Counts the pods that are staying, and those that serve. A pod that needs a restart does not serve."""
    faulty = set(map(_pod_of, _of_restarts(group)))
    pods = [pod for pod in group.window.present if pod.kind == "model" and not pod.terminating]
    return Peers(sum(pod.name not in faulty and _serves(group.window, pod) for pod in pods), len(pods))


def action_for(track: Track, said: Diagnosis, group: GroupState, peers: Peers) -> Action | None:
    rule, pod = group.rules.get(track.rule), (said.culprit or track.subject).pod
    if said.faulty_node is not None:
        return Action("drain_node", pod, False, _UNATTENDED["drain_node"], said.faulty_node or None)
    if rule is None or (kind := rule.actions.get(said.cause)) is None:
        return None
    if kind != "restart_pod":
        return Action(kind, None, False, _UNATTENDED[kind])
    if pod is not None and pod not in group.window.pods:
        return Action(kind, pod, False, "the pod has been removed")
    if pod is None:
        return Action(kind, None, False, "the fault is shared by much of the group, so its cause may lie elsewhere")
    case = track, said, group, group.window.pods[pod], peers
    if reason := _may_not_help(*case) or _needs_a_person(*case):
        return Action(kind, pod, False, reason)
    return Action(kind, pod, True, f"the fault has lasted and affects only this pod, and {_serving(peers)}")


def restart_advice(track: Track, said: Diagnosis, action: Action | None, group: GroupState, peers: Peers) -> str | None:
    """Returns what to tell a person first, if a restart is what helps. A person may do what is not safe for a bot."""
    pod = group.window.pods.get(action.pod or "") if action and said.severity == "critical" else None
    if pod is None or said.faulty_node is not None or _may_not_help(track, said, group, pod, peers):
        return None
    return f"Restart {pod.name}. In its group, {_serving(peers)}."


def _of_restarts(group: GroupState) -> list[Track]:
    return [
        track
        for track in group.tracks
        if track.diagnosis and track.rule in group.rules
        if group.rules[track.rule].actions.get(track.diagnosis.cause) == "restart_pod" and not track.is_ending
    ]


def _pod_of(track: Track) -> str | None:
    return ((track.diagnosis and track.diagnosis.culprit) or track.subject).pod


def _serves(window: Window, pod: PodHistory) -> bool:
    if pod.problem or pod.is_unready or not pod.engines or is_failing(pod):
        return False
    # One that has only just stopped counts too: the faults of a group reach its pods one by one.
    engines = pod.engines.values()
    if any(not engine.awake or has_stopped(engine) for engine in engines):
        return False
    pile = None if all(engine.has_answered_probe for engine in engines) else find_pile_up(window, pod)
    return not (pile and (pile.is_gathering or pile.is_established))


def _may_not_help(track: Track, said: Diagnosis, group: GroupState, pod: PodHistory, peers: Peers) -> str | None:
    alike = {pod.name, *(_pod_of(each) for each in _of_restarts(group) if each.rule == track.rule)} - {None}
    restarts_ms = [pod.restarted_at_ms or 0, *(pod.life.restarts_ms if pod.life else ())]
    may_wait = _may_wait_for_upstream(said, group.window, pod, track)
    doubts = {
        "the pod is already being removed": pod.terminating,
        "the fault seems to be over": track.is_ending,
        "its requests wait for another pod's cache or for the network": may_wait,
        "the fault has a cause outside this group": said.common_cause is not None,
        "the pod has restarted since the fault began": max(restarts_ms) > track.began_at_ms,
        "the pod no longer answers, and may be restarting": pod.failed_scrapes >= HARMLESS_LOST_SCRAPES,
        f"the diagnosis has {said.confidence} confidence": said.confidence != "high",
        f"{len(alike)} of {peers.total} pods have this fault": len(alike) > 1 and 2 * len(alike) >= peers.total,
    }
    return group.rules[track.rule].never_safe.get(said.cause) or _first_that_holds(doubts)


def _needs_a_person(track: Track, said: Diagnosis, group: GroupState, pod: PodHistory, peers: Peers) -> str | None:
    window = group.window
    is_blind = any(
        each.diagnosis and each.diagnosis.cause == "detector_error" and not each.is_of_broken_detector
        for each in group.tracks
    )
    is_young = window.now_ms - _unbroken_since_ms(track, group, pod) < SETTLE_MS
    return _first_that_holds(
        {
            "inferwatch itself has an error, and may not see a fault of the other pods": is_blind,
            "the fault may still pass by itself, or has harmed no client so far": said.severity != "critical"
            or is_young,
            _serving(peers): not peers.serving,
            f"only {_serving(peers)}": 2 * peers.serving < peers.total,
            "another pod on its node has a fault too": _has_faulty_neighbour(window, pod, _of_restarts(group)),
            "a target of another group is down on its node": pod.has_down_neighbour,
            "a GPU on its node shows a fault": any(fault.bars_restart for fault in gpu_faults(pod)),
            "the GPUs on its node can no longer be seen": bool(pod.gpus and not pod.gpus.are_seen(window.now_ms)),
        }
    )


def _first_that_holds(reasons: Mapping[str, bool]) -> str | None:
    return next((words for words, holds in reasons.items() if holds), None)


def _may_wait_for_upstream(said: Diagnosis, window: Window, pod: PodHistory, track: Track) -> bool:
    if said.bottleneck == "deferred" or not (series := pod.engines.get(track.subject.engine or "", pod).series):
        return said.bottleneck == "deferred"
    # Some releases do not say why requests wait, and on a decode pod it is often for their cache.
    if (deferred := series.at("deferred", -1)) is None:
        return window.group.role == "decode" and bool(series.waiting[-1]) and not series.running[-1]
    return bool(deferred)


def _unbroken_since_ms(track: Track, group: GroupState, pod: PodHistory) -> int:
    """Returns since when the fault has lasted without a break.

    An incident of recurring freezes stays open while the engine works.
    """
    engine = pod.engines.get(track.subject.engine or "")
    is_stall = Condition.STALLED in group.rules[track.rule].shows
    return max(track.began_at_ms, (engine.progressed_at_ms or 0) if engine and is_stall else 0)


def _has_faulty_neighbour(window: Window, pod: PodHistory, faults: Collection[Track]) -> bool:
    faulty = set(map(_pod_of, faults))
    neighbours = (each for each in window.present if pod.node and each.node == pod.node and each is not pod)
    return any(
        not each.terminating and (each.name in faulty or (each.has_answered and each.is_down)) for each in neighbours
    )


def _serving(peers: Peers) -> str:
    if not peers.serving and peers.total <= 1:
        return "no pod is serving"
    verb = "is" if peers.serving == 1 else "are"
    return f"{peers.serving} of {phrases.counted(peers.total, 'pod')} {verb} serving"
