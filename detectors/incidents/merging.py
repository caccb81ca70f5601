"""One fault on many engines is one incident for their pod, and on many pods one for their group.

Each part keeps its track, with its own holds. The merged incident speaks for the parts, and ends with the last.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from detectors.errors import ONLY_DETECTORS
from detectors.incidents.lifecycle import Track
from detectors.rule import Merging
from detectors.scales import SEVERAL, WOBBLE_MS
from detectors.verdicts import GROUP, SEVERITIES, Advice, Diagnosis, Subject, evidence
from detectors.window.group import LARGE_GROUP_PODS, Window

_MANY = 10  # Nobody reads more pages than this, however large the group.
# The changes in reach that are worth an update. A fault that recedes is the less urgent news.
_SPREAD_FACTOR, _RECEDED_FACTOR = 1.25, 0.5


def is_widespread(count: int, size: int) -> bool:
    # Two of three may be two faults, and are better named.
    return count >= _MANY or 1 < size <= count or (count >= SEVERAL and count > size / 2)


def wholes_of(window: Window, parts: Collection[Subject]) -> set[Subject]:
    """Returns the group and the pods in which these subjects are widespread."""
    wholes = {GROUP} if is_widespread(reach(GROUP, parts), size_of(window, GROUP, parts)) else set()
    engines = Counter(Subject(part.pod) for part in parts if part.engine is not None)
    return wholes | {pod for pod, count in engines.items() if is_widespread(count, size_of(window, pod, ()))}


def whole_for(part: Subject, wholes: Collection[Subject]) -> Subject | None:
    """Returns the widest of the wholes that the subject is in."""
    return next((whole for whole in (GROUP, Subject(part.pod)) if whole in wholes and not part.node), None)


def is_first_of_many(window: Window, merging: Merging, bad: Collection[Subject]) -> bool:
    """Whether these pods are likely the first of many, for a rule that cannot tell which pods are next."""
    return not merging.sees_it_coming and reach(GROUP, bad) > 1 and len(window.pods) >= LARGE_GROUP_PODS


def reach(whole: Subject, parts: Iterable[Subject]) -> int:
    return len({part.pod if whole == GROUP else part.engine for part in parts} - {None})


def has_new_reach(track: Track, reach_now: int, size: int, elapsed_ms: int, affected: Iterable[Subject] = ()) -> bool:
    # A fault that moves from pod to pod spreads too, though its count stays.
    announced = track.diagnosis.affected if track.diagnosis else ()
    newcomers = len({*affected} - {*announced}) if announced else 0
    has_spread = max(reach_now, track.reach + newcomers) >= _SPREAD_FACTOR * track.reach
    has_spread |= track.reach < size <= reach_now
    if has_spread or 0 < reach_now <= _RECEDED_FACTOR * track.reach:
        track.reach_off_ms = 0 if track.reach_off_ms is None else track.reach_off_ms + elapsed_ms
    else:
        track.reach_off_ms = None
    return (track.reach_off_ms or 0) >= WOBBLE_MS


def has_left_node(window: Window, track: Track, affected: Collection[Subject]) -> bool:
    """Whether the incident names a node, and has spread beyond it."""
    named = track.announcement.node if track.announcement else None
    return named is not None and bool(affected) and window.node_of(affected) != named


def parts_by_whole(tracks: Iterable[Track]) -> dict[Subject, list[Track]]:
    parts = defaultdict(list)
    for track in tracks:
        if track.merged_into is not None and track.diagnosis:
            parts[track.merged_into].append(track)
    return parts


def describe(
    window: Window,
    merging: Merging,
    whole: Subject,
    parts: Mapping[Subject, Diagnosis],
    ending: Collection[Subject] = (),
) -> Diagnosis:
    """Describes a merged incident by an example.

    The example is the earliest part with the commonest cause among the most severe, and if possible a part that is not
    ending.
    """
    # A bug in the user's detector must not hide that pods give no metrics.
    parts = {subject: bad for subject, bad in parts.items() if bad.variant != ONLY_DETECTORS} or parts
    severity = max((bad.severity for bad in parts.values()), key=SEVERITIES.index)
    if whole in parts and parts[whole].severity == severity:  # What the rule says of the whole itself comes first.
        return parts[whole]
    parts = {subject: bad for subject, bad in parts.items() if subject != whole}
    in_order = sorted(parts, key=lambda subject: (subject in ending, parts[subject].since_ms))
    worst = [parts[subject] for subject in in_order if parts[subject].severity == severity]
    worst = [bad for bad in worst if bad.common_cause] or worst
    cause = Counter(bad.cause for bad in worst).most_common(1)[0][0]
    example = next(bad for bad in worst if bad.cause == cause)
    count = reach(whole, parts)
    size = max(count, size_of(window, whole, parts))
    merged = replace(example, since_ms=min(bad.since_ms for bad in parts.values()), culprit=None)
    for_example = f"for example, {_mid_sentence(example.summary, window)}"
    if whole != GROUP:
        return replace(
            merged,
            summary=f"{count} of {size} engines of {whole.pod} {merging.state}; {for_example}",
            evidence=example.evidence | evidence(engines_affected=count, engines=size),
        )
    advice = Advice(
        (*merging.advice.likely_causes, *example.advice.likely_causes),
        tuple(dict.fromkeys((*example.advice.recommendations, *merging.advice.recommendations))),
    )
    extent = f"{count} of {size} pods of {window.group} {merging.state}"
    return replace(
        merged,
        # A cause beyond the group is the news, and leaves no room for guesses at one within it.
        summary=f"{example.summary}; {extent}" if example.common_cause else f"{extent}; {for_example}",
        evidence=example.evidence | evidence(**{"pods_affected": count, merging.count_key: count}, pods=size),
        advice=example.advice if example.common_cause else advice,
        affected=tuple(Subject(name) for name in sorted({part.pod or "" for part in parts})),
    )


def _mid_sentence(summary: str, window: Window) -> str:
    """Returns a summary with its first word in lower case, unless that word is a pod's name or an abbreviation."""
    first = summary.partition(" ")[0]
    is_plain_word = first.isalpha() and first.istitle() and first not in window.pods
    return first.lower() + summary[len(first) :] if is_plain_word else summary


def size_of(window: Window, whole: Subject, parts: Iterable[Subject]) -> int:
    """Counts the group's pods or a pod's engines. A pod that is shutting down counts only if it has the fault."""
    if whole == GROUP:
        faulty = {part.pod for part in parts}
        return sum(not pod.terminating or pod.name in faulty for pod in window.present)
    pod = window.pods.get(whole.pod or "")
    return len(pod.engines) if pod else 0
