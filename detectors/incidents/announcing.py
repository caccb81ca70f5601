"""Turns each change to an incident into a finding."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from detectors import phrases
from detectors.diagnosis.differences import CONFIG, differences_of, healthy_pods, in_words
from detectors.incidents.actions import GroupState, Peers, action_for, peers_of, restart_advice
from detectors.incidents.changes import recent_change
from detectors.incidents.findings import Finding, Resolution, Starved, Status, Target, incident_id
from detectors.incidents.inhibition import Rules
from detectors.incidents.lifecycle import Announcement, Track
from detectors.planning.rollouts import OF_REVISION
from detectors.rule import Rule
from detectors.samples import MAX_LABELS
from detectors.scales import MAX_LISTED, WOBBLE_MS
from detectors.verdicts import Advice, Diagnosis, NewNormal, evidence
from detectors.window.group import Window
from detectors.window.pod import PodHistory

_ENDINGS: dict[Resolution, str] = {
    "recovered": "ended after {lasted}",
    "restarted": "ended with a restart after {lasted}",
    "removed": "was closed after {lasted} because the pod was removed",
    "superseded": "was closed after {lasted} because another incident or setting replaces it",
    "expired": "was closed because there has been no data on it for a day",
}
_NEW_NORMAL = "has not recovered, and after {lasted} is accepted as the new normal"


class Ending(NamedTuple):
    resolution: Resolution
    new_normal: NewNormal | None = None
    # The time spent waiting for the fault to come back, which is not part of its duration.
    waited_ms: int = 0


class Instant(NamedTuple):
    """The round or tick being judged."""

    window: Window
    rules: Rules
    time_ms: int
    # The same instant by the group's own clock, and how often the scraper's was set back.
    clock_ms: int
    clock_steps: int
    # Each is added as the state changes, so that no later error can lose it.
    findings: list[Finding]


def announce(track: Track, verdict: Diagnosis, instant: Instant, related: Sequence[str] = ()) -> None:
    """Fires the incident, or updates it with a new diagnosis."""
    pod = instant.window.pods.get((verdict.culprit or track.subject).pod or "")
    status: Status = "updated" if track.announcement else "firing"
    if track.announcement is None:
        new_id = incident_id(track.rule, instant.window.group, track.subject, instant.time_ms, instant.clock_steps)
        since_ms = max(0, instant.time_ms - (instant.clock_ms - track.began_at_ms))
        track.announcement = Announcement(
            new_id, new_id, sequence=-1, since_ms=since_ms, node=None, related=list(related[-MAX_LISTED:])
        )
        track.announcement.labels = _labels(track, verdict, instant.window)
    shared_node = instant.window.node_of(verdict.affected) if track.reach else None
    track.diagnose(verdict, instant.clock_ms)
    track.announcement.node = (pod.node or verdict.faulty_node or None) if pod else track.subject.node or shared_node
    if verdict.explained_by:
        track.announcement.relate(verdict.explained_by)
    _send(track, status, _in_context(track, verdict, instant.window), instant)


def _in_context(track: Track, said: Diagnosis, window: Window) -> Diagnosis:
    """Adds differing settings and recent changes to an event. The stored diagnosis stays without them."""
    pod = window.pods.get((said.culprit or track.subject).pod or "")
    summary = said.summary
    if pod and pod.settings and said.variant != CONFIG and (found := differences_of(pod, healthy_pods(window))):
        summary += f"; {in_words(pod, found)}"
    return replace(
        said,
        summary=summary + recent_change(window, track.began_at_ms, said.variant == OF_REVISION),
        evidence=said.evidence | evidence(accelerator_percent=pod.accelerator_percent if pod else None),
    )


def withdraw(track: Track, ending: Ending, instant: Instant, successor: Track | None = None) -> None:
    announcement, diagnosis = track.announcement, track.latest
    if announcement is None or diagnosis is None:
        return
    if successor and successor.announcement:
        announcement.relate(successor.announcement.id)
    resolution, new_normal = ending.resolution, ending.new_normal
    seconds = max(0, instant.time_ms - announcement.since_ms - ending.waited_ms) / 1000
    noun = instant.rules[track.rule].noun if track.rule in instant.rules else track.rule
    name = track.subject.pod or track.subject.node
    place = f"on {name}" if name else f"in {instant.window.group}"
    words = _NEW_NORMAL if new_normal else _ENDINGS[resolution]
    noun = " ".join(filter(None, (noun, track.subject.objective)))
    summary = f"The {noun} {place} {words.format(lasted=phrases.duration(seconds))}"
    numbers = diagnosis.evidence | evidence(duration_seconds=seconds)
    if new_normal:
        summary, numbers = f"{summary}: {new_normal.comparison}", numbers | new_normal.evidence
    ended = replace(diagnosis, summary=summary, evidence=numbers)
    _send(track, "resolved", ended, instant, resolution)
    track.announcement = None


def for_programs(findings: Sequence[Finding], tracks: Collection[Track], instant: Instant) -> list[Finding]:
    """Returns the findings with their action, peers and target, as they stand at the end of the round."""
    group = GroupState(instant.window, instant.rules, tracks)
    open_now = {track.announcement.id: track for track in tracks if track.announcement}
    peers = peers_of(group) if findings else Peers(0, 0)
    completed = []
    for finding in findings:
        action, said = None, finding.diagnosis
        if (track := open_now.get(finding.incident_id)) and track.announcement:
            action = action_for(track, said, group, peers)
            if first := restart_advice(track, said, action, group, peers):
                said = replace(said, advice=Advice(said.advice.likely_causes, (first, *said.advice.recommendations)))
            track.announcement.was_safe, track.announcement.safe_since_ms = action.safe if action else None, None
        pod = instant.window.pods.get((said.culprit or finding.subject).pod or "")
        # After a removal, a pod of that name is another one.
        target = _target(pod) if pod and finding.resolution != "removed" else None
        completed.append(
            replace(finding, diagnosis=said, action=action, peers=peers if peers.total else None, target=target)
        )
    return completed


def revise_actions(tracks: Collection[Track], instant: Instant) -> None:
    """Says at once that an action is no longer safe, and after a while that it has become so."""
    group, peers = GroupState(instant.window, instant.rules, tracks), None
    told = {finding.incident_id for finding in instant.findings}
    for track in tracks:
        announcement, said = track.announcement, track.latest
        if not (announcement and said) or announcement.was_safe is None or said.severity != "critical":
            continue
        # One that is about to end needs no word of its own.
        if announcement.id in told or track.is_ending:
            continue
        action = action_for(track, said, group, peers := peers or peers_of(group))
        is_safe = action is not None and action.safe
        announcement.safe_since_ms = (announcement.safe_since_ms or instant.clock_ms) if is_safe else None
        has_settled = instant.clock_ms - (announcement.safe_since_ms or instant.clock_ms) >= WOBBLE_MS
        if (announcement.was_safe and not is_safe) or (has_settled and not announcement.was_safe):
            _send(track, "updated", _in_context(track, track.as_of(instant.clock_ms), instant.window), instant)


def _target(pod: PodHistory) -> Target:
    state = pod.life.state if pod.life else None
    return Target(state.uid if state else None, state.owner if state else None, pod.revision, pod.address)


def _labels(track: Track, verdict: Diagnosis, window: Window) -> dict[str, str]:
    """Returns the labels on which the incident's pods agree, or the group's pods if it names none."""
    subjects = [track.subject] if track.subject.pod or not track.reach else verdict.affected
    pods = [window.pods[each.pod] for each in subjects if each.pod in window.pods] or window.pods.values()
    pairs = sorted({pair for pod in pods for pair in (pod.labels or {}).items()})
    counts = Counter(name for name, _ in pairs)
    return dict([(name, text) for name, text in pairs if counts[name] == 1][:MAX_LABELS])


def _nodes_of(diagnosis: Diagnosis, window: Window) -> tuple[str, ...]:
    nodes = {window.node_of([each]) for each in diagnosis.affected}
    return () if None in nodes else tuple(sorted(filter(None, nodes)))


def _starved(rule: Rule[Any] | None, diagnosis: Diagnosis, window: Window) -> tuple[Starved, ...]:
    subjects = diagnosis.affected if rule and diagnosis.cause in rule.starves_affected else ()
    return tuple(Starved(each.pod, window.node_of([each])) for each in subjects[:MAX_LISTED] if each.pod)


def _send(
    track: Track, status: Status, diagnosis: Diagnosis, instant: Instant, resolution: Resolution | None = None
) -> None:
    announcement = track.announcement
    assert announcement is not None
    announcement.sequence, announcement.sent_at_ms = announcement.sequence + 1, instant.clock_ms
    # The incident holds, yields and ends by its symptom. People are told the cause behind that.
    if track.diagnosis and track.diagnosis.variant == CONFIG and track.diagnosis.faulty_node is None:
        diagnosis = replace(diagnosis, cause=CONFIG)
    instant.findings.append(
        Finding(
            rule=track.rule,
            group=instant.window.group,
            subject=track.subject,
            incident_id=announcement.id,
            fault_id=announcement.fault_id,
            sequence=announcement.sequence,
            status=status,
            time_ms=instant.time_ms,
            since_ms=announcement.since_ms,
            diagnosis=diagnosis,
            node=announcement.node,
            related=tuple(announcement.related),
            scope=_scope(track, instant.rules),
            resolution=resolution,
            affected_nodes=_nodes_of(diagnosis, instant.window) if track.reach else (),
            starved=_starved(instant.rules.get(track.rule), diagnosis, instant.window),
            labels=announcement.labels,
        )
    )


def _scope(track: Track, rules: Rules) -> str:
    pod, engine, node, _ = track.subject
    if pod is not None:
        return "pod" if engine is None else "engine"
    if node is not None:
        return "node"
    return rules[track.rule].group_scope if track.rule in rules else "group"
