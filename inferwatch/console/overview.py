"""Summarizes the health of each group and of the whole fleet, and sorts them with the worst first."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from detectors import phrases
from detectors.samples import INFRASTRUCTURE
from detectors.status import PodStatus, RuleStatus
from detectors.unjudged import why_unjudged
from detectors.verdicts import SEVERITIES
from inferwatch.console.incidents import TrackedIncident
from inferwatch.console.store import ConsoleStore, WatchedGroup
from inferwatch.incident import by_fault, counted_faults
from inferwatch.report.verdict import Verdict
from inferwatch.report.wording import span

# This maps each level of health to its colour, worst first. Missing data ranks just below a known outage.
HEALTH_TONES = {
    "critical": "critical",
    "stale": "unknown",
    "warning": "warning",
    "no data": "unknown",
    "starting": "unknown",
    "info": "info",
    "pending": "info",
    "ok": "clear",
}
RULE_TONES = {
    "firing": "warning",
    "pending": "info",
    "inhibited": "info",
    "ok": "clear",
    "warming_up": "unknown",
    "no_data": "unknown",
    "disabled": "unknown",
}
_NOUNS = {"critical": "critical incident", "warning": "warning", "info": "minor incident"}
_NOT_JUDGED = {
    "stale": "There is no current data for {}.",
    "no data": "There is too little data to check {} for faults.",
    "starting": "Watching has only just started for {}. Most faults take a minute to show.",
}
_WELL = ("serving", "busy", "idle", "asleep", "answering", "terminating")


class Row(NamedTuple):
    group: WatchedGroup
    health: str
    incidents: list[TrackedIncident]

    @property
    def pod_states(self) -> list[tuple[str, int]]:
        return Counter(pod.state.replace("_", " ") for pod in self.group.status.pods).most_common()

    @property
    def pending(self) -> list[str]:
        return [name for name, rule in self.group.status.rules.items() if rule.state == "pending"]


def worst_first(incidents: Iterable[TrackedIncident]) -> list[TrackedIncident]:
    return sorted(incidents, key=lambda each: (SEVERITIES.index(each.data.severity), each.detected_ms), reverse=True)


def faults_of(incidents: Iterable[TrackedIncident]) -> list[list[TrackedIncident]]:
    """Groups incidents by fault and keeps their order, so that the first incident represents its fault."""
    return by_fault(incidents, lambda each: each.data.fault)


def rows_of(
    store: ConsoleStore, groups: Iterable[WatchedGroup], open_incidents: Iterable[TrackedIncident]
) -> list[Row]:
    by_group = defaultdict(list)
    for incident in worst_first(open_incidents):
        by_group[incident.group_id].append(incident)
    rows = [Row(each, _health(store, each, own := by_group[each.status.id]), own) for each in groups]
    order = list(HEALTH_TONES)
    return sorted(
        rows, key=lambda row: (order.index(row.health), row.group.key.role == INFRASTRUCTURE, str(row.group.key))
    )


def _health(store: ConsoleStore, group: WatchedGroup, incidents: Sequence[TrackedIncident]) -> str:
    status = group.status
    # The status counts too, in case the alerts topic cannot be read.
    unheard_of = [rule for rule in status.rules.values() if not all(map(store.incidents.get, rule.incident_ids))]
    found: set[str | None] = {each.data.severity for each in incidents} | {rule.severity for rule in unheard_of}
    if store.is_stale(group):
        found.add("stale")
    if unjudged := why_unjudged(status):
        found.add(unjudged.state)
    if store.problems():
        found.add("no data")
    if any(rule.state == "pending" for rule in status.rules.values()):
        found.add("pending")
    return next((each for each in HEALTH_TONES if each in found), "ok")


def verdict_of(store: ConsoleStore, rows: Sequence[Row], open_incidents: Sequence[TrackedIncident]) -> Verdict:
    names = defaultdict[str | None, list[str]](list)
    for row in rows:
        unjudged = why_unjudged(row.group.status)
        names["stale" if store.is_stale(row.group) else unjudged and unjudged.state].append(str(row.group.key))
    sentences = [words.format(phrases.listed(names[state])) for state, words in _NOT_JUDGED.items() if names[state]]
    if store.blind_spots:
        sentences.append(f"There is not enough data to evaluate {phrases.listed(store.blind_spots)}.")
    faults = faults_of(worst_first(open_incidents))
    severities = Counter(fault[0].data.severity for fault in faults)
    if present := [each for each in reversed(SEVERITIES) if severities[each]]:
        counts = phrases.listed([f"{severities[each]:,} {each}" for each in present])
        headline = f"{counted_faults(len(faults), len(open_incidents), 'open')}: {counts}"
        if len(present) == 1 and len(faults) == len(open_incidents):
            headline = phrases.counted(len(open_incidents), f"open {_NOUNS[present[0]]}")
        return Verdict(present[0], headline, sentences)
    if not rows:
        where = "the pods answer" if store.source == "watch" else "`inferwatch scrape` and `inferwatch detect` run"
        return Verdict("unknown", "No group is known yet", [f"Groups appear within half a minute if {where}."])
    if len(names["starting"]) == len(rows):
        return Verdict("unknown", "Just started: it is too early to tell", sentences)
    if sentences or store.problems() or rows[0].health in SEVERITIES:
        return Verdict("unknown", "No open incident is known, but some data is missing", sentences)
    pods = phrases.counted(sum(row.group.size for row in rows), "pod")
    return Verdict("clear", "No open incidents", [f"Watching {pods} in {phrases.counted(len(rows), 'group')}."])


def staleness_of(store: ConsoleStore, group: WatchedGroup) -> str | None:
    return f"No samples for {span(store.age_ms(group))}" if store.is_stale(group) else None


def unjudged_note(store: ConsoleStore, group: WatchedGroup) -> str | None:
    """Returns why a group with current samples cannot be judged, or None."""
    unjudged = None if store.is_stale(group) else why_unjudged(group.status)
    return f"Not checked for faults: {unjudged.reason}" if unjudged else None


def pod_tone(pod: PodStatus, rules: dict[str, RuleStatus]) -> str:
    severities = [rule.severity for name in pod.rules if (rule := rules.get(name)) and rule.severity]
    return max(severities, key=SEVERITIES.index) if severities else "" if pod.state in _WELL else "unknown"
