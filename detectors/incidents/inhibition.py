"""Where one rule's incident explains what another sees. Rules declare it, and it is applied here."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from detectors.incidents.history import Ended
from detectors.incidents.lifecycle import Track
from detectors.rule import Explanation, Rule, Yield
from detectors.verdicts import SEVERITIES, SUPERSEDED, UNCHANGED, Diagnosis, Severity, Subject, Verdict, Verdicts

Rules = Mapping[str, Rule[Any]]


def pods_named(track: Track) -> set[str]:
    """Returns the pods that an open incident names. An incident of the group or of a node may name no pod."""
    assert track.diagnosis is not None
    return _pods_in(track.subject, track.diagnosis)


def _pods_in(subject: Subject, verdict: Diagnosis) -> set[str]:
    return (
        {subject.pod}
        if subject.pod
        else {each.pod for each in (verdict.culprit, *verdict.affected) if each and each.pod}
    )


def left_out(rule: Rule[Any], tracks: Collection[Track], rules: Rules) -> set[str]:
    leaving = (each for each in rule.yields if each.effect == "leave_out")
    return {pod for each in leaving for track in _showing(each, tracks, rules) for pod in pods_named(track)}


def explanations(
    rule: Rule[Any], tracks: Collection[Track], ended: Sequence[Ended], rules: Rules
) -> dict[str, Explanation]:
    """Returns the incident that explains each cause.

    That is the most severe one, and among equals the one whose rule runs first. If none is open, it is the last that
    ended.
    """
    found: dict[str, Explanation] = {}
    for yield_ in (each for each in rule.yields if each.effect == "explain"):
        shown = [
            Explanation(track.rule, track.announcement.id, said.severity, said.summary, said.is_aftermath)
            for track in sorted(tracks, key=lambda track: list(rules).index(track.rule))
            if track.announcement and (said := track.diagnosis) and _shows(rules[track.rule], said.cause, yield_)
        ]
        shown = shown or [
            Explanation(each.rule, each.incident_id)
            for each in reversed(ended)
            if each.incident_id and each.rule in rules and _shows(rules[each.rule], each.cause, yield_)
        ]
        if shown:
            found |= dict.fromkeys(yield_.causes, max(shown, key=lambda each: SEVERITIES.index(each.severity)))
    return found


def inhibited(rule: Rule[Any], verdicts: Verdicts, tracks: Collection[Track], rules: Rules) -> Verdicts:
    """Returns the verdicts without those that another incident explains."""
    for yield_ in rule.yields:
        if yield_.effect in ("leave_out", "explain") or not (
            named := list(map(pods_named, _showing(yield_, tracks, rules)))
        ):
            continue
        pods, is_everywhere = set().union(*named), not all(named)
        open_now = {track.subject: track.diagnosis for track in tracks if track.rule == rule.name and track.diagnosis}
        # An open incident gives way also while its own rule cannot tell.
        said: Mapping[Subject, Verdict] = {**open_now, **{s: v for s, v in verdicts.items() if v is not UNCHANGED}}
        explained = {
            subject
            for subject, verdict in said.items()
            if isinstance(verdict, Diagnosis)
            and _applies(yield_, verdict)
            and (is_everywhere or not (own := _pods_in(subject, verdict)) or own & pods)
        }
        if yield_.effect == "supersede":
            verdicts = verdicts | dict.fromkeys(explained, SUPERSEDED)
        else:
            verdicts = {
                each: verdict for each, verdict in verdicts.items() if each in open_now or each not in explained
            }
    return verdicts


def inhibitors(rule: Rule[Any], tracks: Collection[Track], rules: Rules) -> list[str]:
    return sorted({track.rule for each in rule.yields for track in _showing(each, tracks, rules)})


def capped(verdicts: Verdicts, most: Severity) -> Verdicts:
    if most == SEVERITIES[-1]:
        return verdicts
    return {
        subject: replace(verdict, severity=most)
        if isinstance(verdict, Diagnosis) and _exceeds(verdict, most)
        else verdict
        for subject, verdict in verdicts.items()
    }


def _showing(yield_: Yield, tracks: Iterable[Track], rules: Rules) -> Iterable[Track]:
    """Returns the tracks that show the condition. A merged incident is represented by its parts."""
    return (
        track
        for track in tracks
        if track.diagnosis and not track.reach and _shows(rules[track.rule], track.diagnosis.cause, yield_)
    )


def _shows(rule: Rule[Any], cause: str, yield_: Yield) -> bool:
    if cause in rule.shows_nothing_by:
        return False
    return any(each in yield_.to and rule.shown_only_by.get(each, cause) == cause for each in rule.shows)


def _applies(yield_: Yield, verdict: Diagnosis) -> bool:
    if _exceeds(verdict, yield_.up_to):
        return False
    return not yield_.causes or verdict.cause in yield_.causes or verdict.variant in yield_.causes


def _exceeds(verdict: Diagnosis, severity: Severity) -> bool:
    return SEVERITIES.index(verdict.severity) > SEVERITIES.index(severity)
