"""Checks a replay's incidents against a truth file."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from detectors.verdicts import SEVERITIES
from inferwatch.incident import Incident
from inferwatch.replaying.truth import Entry, Expected, Truth

_CAUSE_SETTLES_SECONDS = 30
_MOST_ALLOWED_PER_SUBJECT = 2


class Result(NamedTuple):
    found: list[str]
    failures: list[str]


def verify(truth: Truth, incidents: list[Incident]) -> Result:
    result, unexplained = Result([], []), list(incidents)
    for expected in truth.expect:
        place = expected.pod or expected.model
        name = f"{expected.rule} on {place}" if place else expected.rule
        incident = next((each for each in unexplained if _is_about(each, expected, truth.start)), None)
        if incident is None:
            result.failures.append(f"missed {name}, from {expected.from_s:g} s")
            continue
        unexplained.remove(incident)
        result.failures.extend(f"{name} {defect}" for defect in _defects(incident, expected, truth.start))
        result.found.append(f"{name} after {incident.opened.timestamp() - truth.start - expected.from_s:.0f} s")
    for incident in unexplained:
        limits = [entry.max_severity for entry in truth.allow if _is_about(incident, entry, truth.start)]
        if not any(_rank(incident.severity) <= _rank(limit) for limit in limits):
            second = incident.opened.timestamp() - truth.start
            result.failures.append(f"false alarm at {second:.0f} s: {incident.rule}: {incident.summary}")
    firsts = (incident.events[0]["data"] for incident in unexplained)
    for (rule, pod, _), times in Counter((data["rule"], data["pod"], data["engine"]) for data in firsts).items():
        if times > _MOST_ALLOWED_PER_SUBJECT:
            result.failures.append(f"{rule} flaps{f' on {pod}' if pod else ''}: {times} incidents")
    result.failures.extend(_defects_of_all(incidents, truth))
    return result


def _defects_of_all(incidents: list[Incident], truth: Truth) -> Iterator[str]:
    if truth.never_says is not None and (said := _search(truth.never_says, incidents)):
        yield f"an incident says {said[0]!r}, which never_says rules out"
    for incident in incidents if truth.never_ends_as else ():
        if incident.events[-1]["data"]["resolution"] == truth.never_ends_as:
            yield f"{incident.rule} ends as {truth.never_ends_as}"
    for incident in incidents if truth.never_safe else ():
        if any((event["data"].get("action") or {}).get("safe") for event in incident.events):
            yield f"{incident.rule} calls its action safe"
    pages = [each.rule for each in incidents if each.severity == "critical"]
    if truth.most_pages is not None and len(pages) > truth.most_pages:
        yield f"there are more critical incidents than {truth.most_pages}: {', '.join(pages)}"
    if truth.most_incidents is not None and len(incidents) > truth.most_incidents:
        yield f"there are more incidents than {truth.most_incidents}: {', '.join(each.rule for each in incidents)}"


def _search(pattern: str, incidents: list[Incident]) -> re.Match[str] | None:
    """Searches the summaries, causes and recommendations of the incidents, with one text on each line."""
    lines: list[str] = []
    for data in (event["data"] for incident in incidents for event in incident.events):
        lines += [data["summary"], *data["likely_causes"], *data["recommendations"]]
    return re.search(pattern, "\n".join(lines), re.IGNORECASE)


def _rank(severity: str) -> int:
    return SEVERITIES.index(severity)


def _is_about(incident: Incident, entry: Entry, start: float) -> bool:
    names = incident.events[0]["data"] | {"model": incident.model}
    stated = entry.model_dump(include={"pod", "engine", "model"}, exclude_unset=True)
    is_in_time = entry.from_s - 1 <= incident.opened.timestamp() - start <= entry.to_s
    return incident.rule in entry.rules and is_in_time and all(names[key] == name for key, name in stated.items())


def _defects(incident: Incident, expected: Expected, start: float) -> Iterator[str]:
    timed: list[tuple[float, dict[str, Any]]] = [
        (datetime.fromisoformat(event["time"]).timestamp() - start - expected.from_s, event["data"])
        for event in incident.events
    ]
    if timed[0][0] > expected.within_s:
        yield f"came after {timed[0][0]:.0f} s, not within {expected.within_s:g} s"
    settled = max(0, sum(age <= expected.within_s + _CAUSE_SETTLES_SECONDS for age, _ in timed) - 1)
    later = [data for age, data in timed[settled + 1 :] if expected.from_s + age < expected.open_until_s]
    if expected.cause and (wrong := {data["cause"] for data in (timed[settled][1], *later)} - {expected.cause}):
        yield f"has the cause {min(wrong)}, not {expected.cause}"
    if expected.confidence not in (None, confidence := timed[settled][1]["confidence"]):
        yield f"has {confidence} confidence, not {expected.confidence}"
    if _rank(incident.severity) < _rank(expected.min_severity):
        yield f"is only {incident.severity}, not {expected.min_severity}"
    if _rank(incident.severity) > _rank(expected.max_severity):
        yield f"is {incident.severity}, not at most {expected.max_severity}"
    if expected.says is not None and not _search(expected.says, [incident]):
        yield f"says nothing that matches {expected.says!r}"
    kinds = [data["action"]["kind"] for _, data in timed if data.get("action")]
    if expected.action is not None and kinds[-1:] != [expected.action]:
        yield f"has the action {kinds[-1] if kinds else 'none'}, not {expected.action}"
    critical_after = min((age for age, data in timed if data["severity"] == "critical"), default=math.inf)
    if expected.critical_within_s is not None and critical_after > expected.critical_within_s:
        yield f"is not critical within {expected.critical_within_s:g} s"
    end = incident.resolved.timestamp() - start if incident.resolved else math.inf
    if end < (math.inf if expected.stays_open else expected.open_until_s):
        yield f"was resolved at {end:.0f} s, while the fault lasted"
    elif not expected.stays_open and expected.resolved_by_s is not None and end > expected.resolved_by_s:
        yield f"is not resolved by {expected.resolved_by_s:g} s"
