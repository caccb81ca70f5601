"""Turns each change to an incident into a finding."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from detectors import phrases
from detectors.incidents.actions import Peers, Scene, action_for, peers_of
from detectors.incidents.changes import with_recent_change
from detectors.incidents.findings import MAX_LISTED, Finding, Resolution, Starved, Status, Target, incident_id
from detectors.incidents.inhibition import Rules
from detectors.incidents.lifecycle import SETTLE_MS, Announcement, Track
from detectors.rule import Rule
from detectors.samples import MAX_LABELS
from detectors.verdicts import Bad, NewNormal, evidence
from detectors.window.group import Window
from detectors.window.pod import PodHistory

_SAME_FAULT_MS = 300_000  # The slowest rules take about this much longer than the quickest to see one fault.
_ENDINGS: dict[Resolution, str] = {
    "recovered": "ended after {lasted}",
    "restarted": "ended with a restart after {lasted}",
    "removed": "was closed after {lasted} because the pod was removed",
    "superseded": "was closed after {lasted} because another incident or setting replaces it",
    "expired": "was closed because there has been no data on it for a day",
}
_NEW_NORMAL = "has not recovered, and after {lasted} is taken for the new normal"


class Ending(NamedTuple):
    resolution: Resolution
    new_normal: NewNormal | None = None
    # For the fault to come back, which is no part of its duration.
    waited_ms: int = 0


class Moment(NamedTuple):
    """The round or tick being judged."""

    window: Window
    rules: Rules
    time_ms: int
    # The same instant by the group's own clock, and how often the scraper's was set back.
    clock_ms: int
    clock_steps: int
    # Each is added as the state changes, so that no later error can lose it.
    findings: list[Finding]


def announce(track: Track, verdict: Bad, moment: Moment, related: Sequence[str] = ()) -> None:
    """Fire, or update with a new diagnosis."""
    pod = moment.window.pods.get((verdict.culprit or track.subject).pod or "")
    status: Status = "updated" if track.announcement else "firing"
    if track.announcement is None:
        new_id = incident_id(track.rule, moment.window.group, track.subject, moment.time_ms, moment.clock_steps)
        since_ms = max(0, moment.time_ms - (moment.clock_ms - track.began_at_ms))
        track.announcement = Announcement(
            new_id, sequence=-1, since_ms=since_ms, node=None, related=list(related[-MAX_LISTED:])
        )
        track.announcement.labels = _labels(track, verdict, moment.window)
    shared_node = moment.window.node_of(verdict.affected) if track.reach else None
    track.diagnose(verdict, moment.clock_ms)
    track.announcement.node = pod.node if pod else track.subject.node or shared_node
    if verdict.explained_by:
        _relate(track.announcement, verdict.explained_by)
    _send(track, status, _in_context(track, verdict, moment.window), moment)


def _in_context(track: Track, said: Bad, window: Window) -> Bad:
    """What an event adds is not in the stored diagnosis, which rules and merged incidents repeat."""
    pod = window.pods.get((said.culprit or track.subject).pod or "")
    return replace(
        said,
        summary=with_recent_change(said.summary, window, track.began_at_ms),
        evidence=said.evidence | evidence(accelerator_percent=pod.accelerator_percent if pod else None),
    )


def withdraw(track: Track, ending: Ending, moment: Moment, successor: Track | None = None) -> None:
    announcement, diagnosis = track.announcement, track.latest
    if announcement is None or diagnosis is None:
        return
    if successor and successor.announcement:
        _relate(announcement, successor.announcement.id)
    resolution, new_normal = ending.resolution, ending.new_normal
    seconds = max(0, moment.time_ms - announcement.since_ms - ending.waited_ms) / 1000
    noun = moment.rules[track.rule].noun if track.rule in moment.rules else track.rule
    name = track.subject.pod or track.subject.node
    place = f"on {name}" if name else f"in {moment.window.group}"
    words = _NEW_NORMAL if new_normal else _ENDINGS[resolution]
    noun = " ".join(filter(None, (noun, track.subject.objective)))
    summary = f"The {noun} {place} {words.format(lasted=phrases.duration(seconds))}"
    numbers = diagnosis.evidence | evidence(duration_seconds=seconds)
    if new_normal:
        summary, numbers = f"{summary}: {new_normal.comparison}", numbers | new_normal.evidence
    ended = replace(diagnosis, summary=summary, evidence=numbers)
    _send(track, "resolved", ended, moment, resolution)
    track.announcement = None


def linked(findings: Sequence[Finding], tracks: Collection[Track]) -> list[Finding]:
    """Note which incidents share a fault with those that have just fired, and say so in this round's findings."""
    fired = {finding.incident_id for finding in findings if finding.status == "firing"}
    if not fired:
        return list(findings)
    open_now = [(track, track.announcement, _pods_of(track)) for track in tracks if track.announcement]
    for track, ours, pods in (entry for entry in open_now if entry[1].id in fired):
        for other, theirs, their_pods in open_now:
            # One that names no pod concerns them all, if it began at about the same time.
            is_about_then = abs(track.began_at_ms - other.began_at_ms) <= _SAME_FAULT_MS
            is_group_wide = not (pods and their_pods) and not (track.subject.node or other.subject.node)
            if other is not track and (pods & their_pods or (is_group_wide and is_about_then)):
                _relate(ours, theirs.id)
                _relate(theirs, ours.id)
    related = {announcement.id: tuple(announcement.related) for _, announcement, _ in open_now}
    return [replace(finding, related=related.get(finding.incident_id, finding.related)) for finding in findings]


def for_programs(findings: Sequence[Finding], tracks: Collection[Track], moment: Moment) -> list[Finding]:
    """With each one's action, peers and target, as the whole round has left them."""
    scene = Scene(moment.window, moment.rules, tracks)
    open_now = {track.announcement.id: track for track in tracks if track.announcement}
    peers = peers_of(scene) if findings else Peers(0, 0)
    completed = []
    for finding in findings:
        action = None
        if (track := open_now.get(finding.incident_id)) and track.announcement:
            action = action_for(track, finding.diagnosis, scene, peers)
            track.announcement.was_safe, track.announcement.safe_since_ms = action.safe if action else None, None
        pod = moment.window.pods.get((finding.diagnosis.culprit or finding.subject).pod or "")
        # After a removal, a pod of that name is another one.
        target = _target(pod) if pod and finding.resolution != "removed" else None
        completed.append(replace(finding, action=action, peers=peers if peers.total else None, target=target))
    return completed


def revise_actions(tracks: Collection[Track], moment: Moment) -> None:
    """Says at once that an action is no longer safe, and after a while that it has become so."""
    scene, peers = Scene(moment.window, moment.rules, tracks), None
    told = {finding.incident_id for finding in moment.findings}
    for track in tracks:
        announcement, said = track.announcement, track.latest
        if not (announcement and said) or announcement.was_safe is None or said.severity != "critical":
            continue
        # One that is about to end needs no word of its own.
        if announcement.id in told or track.is_ending:
            continue
        action = action_for(track, said, scene, peers := peers or peers_of(scene))
        is_safe = action is not None and action.safe
        announcement.safe_since_ms = (announcement.safe_since_ms or moment.clock_ms) if is_safe else None
        has_settled = moment.clock_ms - (announcement.safe_since_ms or moment.clock_ms) >= SETTLE_MS
        if (announcement.was_safe and not is_safe) or (has_settled and not announcement.was_safe):
            _send(track, "updated", _in_context(track, track.as_of(moment.clock_ms), moment.window), moment)


def _target(pod: PodHistory) -> Target:
    state = pod.life.state if pod.life else None
    return Target(state.uid if state else None, state.owner if state else None, pod.revision, pod.address)


def _labels(track: Track, verdict: Bad, window: Window) -> dict[str, str]:
    """Those on which its pods agree, or with none named the group's."""
    subjects = [track.subject] if track.subject.pod or not track.reach else verdict.affected
    pods = [window.pods[each.pod] for each in subjects if each.pod in window.pods] or window.pods.values()
    pairs = sorted({pair for pod in pods for pair in (pod.labels or {}).items()})
    counts = Counter(name for name, _ in pairs)
    return dict([(name, text) for name, text in pairs if counts[name] == 1][:MAX_LABELS])


def _nodes_of(diagnosis: Bad, window: Window) -> tuple[str, ...]:
    nodes = {window.node_of([each]) for each in diagnosis.affected}
    return () if None in nodes else tuple(sorted(filter(None, nodes)))


def _starved(rule: Rule[Any] | None, diagnosis: Bad, window: Window) -> tuple[Starved, ...]:
    subjects = diagnosis.affected if rule and diagnosis.cause in rule.starves_affected else ()
    return tuple(Starved(each.pod, window.node_of([each])) for each in subjects[:MAX_LISTED] if each.pod)


def _relate(announcement: Announcement, other_id: str) -> None:
    announcement.related = [*(each for each in announcement.related if each != other_id), other_id][-MAX_LISTED:]


def _send(track: Track, status: Status, diagnosis: Bad, moment: Moment, resolution: Resolution | None = None) -> None:
    announcement = track.announcement
    assert announcement is not None
    announcement.sequence, announcement.sent_at_ms = announcement.sequence + 1, moment.clock_ms
    moment.findings.append(
        Finding(
            rule=track.rule,
            group=moment.window.group,
            subject=track.subject,
            incident_id=announcement.id,
            sequence=announcement.sequence,
            status=status,
            time_ms=moment.time_ms,
            since_ms=announcement.since_ms,
            diagnosis=diagnosis,
            node=announcement.node,
            related=tuple(announcement.related),
            scope=_scope(track, moment.rules),
            resolution=resolution,
            affected_nodes=_nodes_of(diagnosis, moment.window) if track.reach else (),
            starved=_starved(moment.rules.get(track.rule), diagnosis, moment.window),
            labels=announcement.labels,
        )
    )


def _pods_of(track: Track) -> set[str]:
    assert track.diagnosis is not None
    return {each.pod for each in (track.diagnosis.culprit or track.subject, *track.diagnosis.affected) if each.pod}


def _scope(track: Track, rules: Rules) -> str:
    pod, engine, node, _ = track.subject
    if pod is not None:
        return "pod" if engine is None else "engine"
    if node is not None:
        return "node"
    return rules[track.rule].group_scope if track.rule in rules else "group"
