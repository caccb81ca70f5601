"""A group's incidents, pending and open, and what each round of verdicts does to them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from detectors.diagnosis.queue import Queue
from detectors.incidents import merging
from detectors.incidents.announcing import Ending, Instant, announce, withdraw
from detectors.incidents.history import History
from detectors.incidents.lifecycle import Step, Track, signature
from detectors.rule import Rule
from detectors.verdicts import GROUP, NEARLY_BAD, Bottleneck, Diagnosis, NewNormal, Subject, Verdict, Verdicts
from detectors.window.group import Window
from detectors.window.periods import PERIOD_MS


@dataclass(slots=True)
class Incidents:
    tracks: list[Track] = field(default_factory=list)
    history: History = field(default_factory=History)

    def announced(self) -> Iterator[tuple[Track, Diagnosis]]:
        return ((track, track.diagnosis) for track in self.tracks if track.announcement and track.diagnosis)

    def open_for(self, rule: str) -> dict[Subject, Diagnosis]:
        """Returns the rule's open diagnoses by subject, whether or not they were merged."""
        return {t.subject: t.diagnosis for t in self.tracks if t.rule == rule and t.diagnosis and not t.reach}

    def bottleneck_of(self, queue: Queue, now_ms: int) -> Bottleneck:
        """Names a queue's bottleneck so that the status and the review agree with the findings about its pod."""
        told = (track.latest for track in self.tracks if track.subject.pod == queue.pod and track.latest)
        earlier = next((said.bottleneck for said in told if said.bottleneck), None)
        return earlier if earlier and now_ms - queue.since_ms < PERIOD_MS else queue.bottleneck_after(earlier)

    def apply(self, rule: Rule[Any], verdicts: Verdicts, instant: Instant, elapsed_ms: int) -> None:
        """Advances all of a rule's tracks by one round."""
        tracks = self._tracks_for(rule, verdicts)
        if not tracks:
            return
        ready, endings = [], {}
        for track in tracks:
            verdict = verdicts.get(track.subject)
            if _has_restarted(track, instant.window):
                track.asked_linger_ms = 0
            track.refresh(verdict, instant.clock_ms)
            step = track.advance(verdict, elapsed_ms, rule.fire_after_ms, rule.resolve_after_ms)
            if step == "fire":
                ready.append(track)
            elif step not in (None, "update"):
                endings[id(track)] = _ending(step, track, verdict, instant.window)
            elif step == "update" and isinstance(verdict, Diagnosis):
                if track.announcement:
                    announce(track, verdict, instant)
                else:
                    track.diagnose(verdict, instant.clock_ms)
        if ready:
            self._open(rule, ready, [t for t in tracks if id(t) not in endings], verdicts, instant, elapsed_ms)
        if endings:
            self.close(lambda track: endings.get(id(track)), instant)
        self._update_merged(rule, instant, elapsed_ms)

    def close(
        self, ending_of: Callable[[Track], Ending | None], instant: Instant, successor: Track | None = None
    ) -> None:
        """Ends every track that is given an ending. A merged incident ends with its last part."""
        ended = [(track, ending) for track in self.tracks if not track.reach and (ending := ending_of(track))]
        if not ended:
            return
        ids = {(track.rule, track.subject): track.announcement.id for track in self.tracks if track.announcement}
        for track, ending in sorted(ended, key=lambda pair: _in_order(pair[0])):
            if ending.resolution in ("recovered", "restarted"):
                self.history.note(track, ids.get((track.rule, track.merged_into or track.subject)), instant.clock_ms)
            withdraw(track, ending, instant, successor)
        gone = {id(track) for track, _ in ended}
        self.tracks = [track for track in self.tracks if id(track) not in gone]
        self._adopt_replacements(
            {track.rule for track, ending in ended if track.merged_into == GROUP and ending.resolution == "removed"}
        )
        self._close_emptied({(track.rule, track.merged_into): ending for track, ending in ended}, instant, successor)

    def _adopt_replacements(self, rules: set[str]) -> None:
        """Keeps a group's incident open through a rollout if new pods show the fault, even during their hold."""
        for track in self.tracks:
            if track.rule in rules and track.subject.pod and not track.diagnosis:
                track.merged_into = GROUP

    def _tracks_for(self, rule: Rule[Any], verdicts: Verdicts) -> list[Track]:
        tracks = {track.subject: track for track in self.tracks if track.rule == rule.name and not track.reach}
        new = [
            Track(rule.name, subject, verdict.since_ms)
            for subject, verdict in verdicts.items()
            if isinstance(verdict, Diagnosis) and subject not in tracks
        ]
        self.tracks += sorted(new, key=_in_order)
        return sorted([*tracks.values(), *new], key=_in_order)

    def _open(
        self,
        rule: Rule[Any],
        ready: list[Track],
        tracks: list[Track],
        verdicts: Verdicts,
        instant: Instant,
        elapsed_ms: int,
    ) -> None:
        """Announces the tracks whose hold is over, alone or merged, unless they should wait for other pods."""
        # An incident that is about to end on its own is no sign that a fault is widespread.
        ending = {track.subject for track in tracks if track.is_ending and not track.merged_into}
        window, firing = instant.window, [track for track in tracks if track.diagnosis and track.subject not in ending]
        wholes = merging.wholes_of(window, [track.subject for track in (*ready, *firing)])
        # What the rule says of a whole that is merged already is no second incident of that subject.
        wholes |= {track.merged_into for track in firing if track.merged_into} & {track.subject for track in ready}
        wholes |= {track.merged_into for track in ready if track.merged_into}
        bad = {track.subject for track in tracks} - ending
        coming = merging.wholes_of(window, bad | {each for each, verdict in verdicts.items() if verdict is NEARLY_BAD})
        is_first_of_many = merging.is_first_of_many(window, rule.merging, bad)
        gathered_ms = rule.fire_after_ms + max(rule.merging.gather_ms, elapsed_ms)
        joined = set()
        for track in ready:
            verdict, whole = verdicts[track.subject], merging.whole_for(track.subject, wholes)
            assert isinstance(verdict, Diagnosis)
            is_early = merging.whole_for(track.subject, coming) != whole or (is_first_of_many and whole is None)
            if track.subject.pod and is_early and not track.has_held(gathered_ms, elapsed_ms):
                continue
            track.linger_ms = self.history.linger_ms(track, verdict, rule.recurs_within_ms, instant.clock_ms)
            if whole is None:
                announce(track, verdict, instant, self._forerunners(verdict, [track], instant))
            else:
                track.diagnose(verdict, instant.clock_ms)
                joined.add(whole)
        for whole in sorted(joined, key=lambda subject: subject.pod or ""):
            parts = [track for track in tracks if track.diagnosis and merging.whole_for(track.subject, joined) == whole]
            parts = [part for part in parts if part.subject == whole or part.subject not in ending]
            self._merge(rule, whole, parts, instant)

    def _merge(self, rule: Rule[Any], whole: Subject, parts: list[Track], instant: Instant) -> None:
        merged = next((t for t in self.tracks if t.reach and (t.rule, t.subject) == (rule.name, whole)), None)
        own = next((part for part in parts if part.subject == whole and part.merged_into is None), None)
        if merged is None:
            merged = Track(rule.name, whole, min(part.began_at_ms for part in parts))
            merged.reach = max(1, merging.reach(whole, (part.subject for part in parts)))
            self.tracks.append(merged)
            if own and own.announcement:  # The subject has an incident already, which goes on.
                merged.diagnosis, merged.latest, merged.latest_at_ms = own.diagnosis, own.latest, own.latest_at_ms
                merged.announcement, own.announcement = own.announcement, None
        if merged.diagnosis is None or own:
            verdict = _describe(rule, whole, parts, instant)
            if merged.diagnosis is None or signature(verdict) != signature(merged.diagnosis):
                announce(merged, verdict, instant, self._forerunners(verdict, parts, instant))
        for part in parts:
            withdraw(part, Ending("superseded"), instant, successor=merged)
            part.merged_into = whole
        self._close_emptied({}, instant, successor=merged)

    def _forerunners(self, verdict: Diagnosis, tracks: list[Track], instant: Instant) -> list[str]:
        pods = {track.subject.pod for track in tracks}
        return self.history.ids_on(pods, instant.clock_ms) if verdict.is_aftermath else []

    def _close_emptied(
        self, endings: dict[tuple[str, Subject | None], Ending], instant: Instant, successor: Track | None = None
    ) -> None:
        in_use = {(track.rule, track.merged_into) for track in self.tracks}
        for track in [t for t in self.tracks if t.reach and (t.rule, t.subject) not in in_use]:
            withdraw(track, endings.get((track.rule, track.subject), Ending("superseded")), instant, successor)
            self.tracks.remove(track)

    def _update_merged(self, rule: Rule[Any], instant: Instant, elapsed_ms: int) -> None:
        tracks = [track for track in self.tracks if track.rule == rule.name]
        parts_of = merging.parts_by_whole(tracks)
        for merged in (track for track in tracks if track.reach and track.subject in parts_of):
            whole, parts = merged.subject, parts_of[merged.subject]
            verdict, subjects = _describe(rule, whole, parts, instant), [p.subject for p in parts]
            reach, size = merging.reach(whole, subjects), merging.size_of(instant.window, whole, subjects)
            has_new_reach = merging.has_new_reach(merged, reach, size, elapsed_ms, verdict.affected)
            has_left_node = merging.has_left_node(instant.window, merged, verdict.affected)
            merged.refresh(verdict, instant.clock_ms)
            if merged.advance(verdict, elapsed_ms, 0, 0) == "update" or has_new_reach or has_left_node:
                merged.reach, merged.reach_off_ms = max(reach, 1), None
                announce(merged, verdict, instant)


def _describe(rule: Rule[Any], whole: Subject, parts: list[Track], instant: Instant) -> Diagnosis:
    said = {part.subject: part.as_of(instant.clock_ms) for part in sorted(parts, key=_in_order) if part.diagnosis}
    # A part that is ending, or of which nothing new is known, is the worst example.
    past = {part.subject for part in parts if part.is_ending or part.unknown_ms}
    return merging.describe(instant.window, rule.merging, whole, said, past)


def _in_order(track: Track) -> list[str]:
    """Returns a sort key, so that the order of pods in a round does not show in the findings."""
    return [track.rule, *(part or "" for part in track.subject)]


def _ending(step: Step | None, track: Track, verdict: Verdict | None, window: Window) -> Ending:
    if isinstance(verdict, NewNormal):
        return Ending("superseded", verdict)
    if step == "supersede":
        return Ending("superseded")
    if step == "expire":
        return Ending("expired")
    return Ending("restarted" if _has_restarted(track, window) else "recovered", waited_ms=track.lingers_ms)


def _has_restarted(track: Track, window: Window) -> bool:
    pod = window.pods.get(track.subject.pod or "")
    return pod is not None and pod.restarted_at_ms is not None and pod.restarted_at_ms > track.began_at_ms
