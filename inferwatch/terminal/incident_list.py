"""The lines that end a replay or a comparison."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import islice

from detectors import phrases
from detectors.errors import describe_failures
from detectors.relief import RELIEF
from detectors.samples import GroupKey
from detectors.verdicts import Bottleneck
from inferwatch.incident import Incident, by_fault, counted_faults
from inferwatch.replaying.comparison import Change
from inferwatch.replaying.judged_rules import JudgedRules
from inferwatch.replaying.session import Replay
from inferwatch.replaying.short_queues import Queueing
from inferwatch.terminal.text import printable

_MOST_QUEUES, _MOST_REASONS = 5, 4
_LIMITS: dict[Bottleneck, str] = {
    "concurrency_cap": "The bottleneck was the limit on running requests.",
    "kv_cache": "The bottleneck was the KV cache.",
    "capacity": "Both the limit on running requests and the KV cache were used up.",
    "prefill": "The bottleneck was the time spent on prompts.",
    "deferred": "The requests were deferred, as for a KV transfer.",
    "unknown": "The data does not show the bottleneck.",
}


def summary(
    replay: Replay, found: list[Incident], judged: JudgedRules | None = None, further: Sequence[str] = ()
) -> list[str]:
    """Returns the lines that end a replay: the outcome, the `further` lines, and then any caveats."""
    is_doubtful = judged is not None and judged.blind_spots and replay.usable_scrapes and not found
    caveat = ["This data cannot show some common faults, so this result is not an all-clear."] if is_doubtful else []
    return [*_outcome_of(replay, found), *further, *caveat, *incompleteness(replay.errors)]


def short_queues(queues: Mapping[GroupKey, Queueing]) -> list[str]:
    lines = []
    for key, queue in islice(queues.items(), _MOST_QUEUES):
        wait = queue.wait_seconds
        waited = "for a time that the data does not show" if wait is None else f"about {phrases.duration(wait)} each"
        lines += [
            f"{key} had a queue for {phrases.duration(queue.seconds)} that opened no incident: up to "
            f"{phrases.counted(queue.deepest, 'request')} waited, {waited}. {_LIMITS[queue.bottleneck]}",
            f"  do: {RELIEF[queue.bottleneck].format_map(queue.dialect.words)}",
        ]
    if others := [str(key) for key in queues][_MOST_QUEUES:]:
        lines.append(f"There were also shorter queues in {phrases.listed(others)}.")
    return ["", *map(printable, lines)] if lines else []


def rule_coverage(judged: JudgedRules, form: str) -> list[str]:
    lines = [f"With these {form}, {judged.share} could be evaluated: {', '.join(judged.able) or 'none'}."]
    reasons = [f"  {', '.join(names)}: {reason}" for reason, names in judged.worst_lacks.items()]
    if judged.unable:
        lines.append("Add --status or --report to see what the others need." + " The main gaps are:" * bool(reasons))
        lines += reasons[:_MOST_REASONS]
    return ["", *map(printable, lines)]


def incompleteness(errors: Mapping[str, str]) -> list[str]:
    return [printable(f"This result is incomplete, because {describe_failures(errors)}.")] if errors else []


def _outcome_of(replay: Replay, found: list[Incident]) -> list[str]:
    seconds = max(0, replay.last_ms - (replay.first_ms or 0)) / 1000
    extent = f"{phrases.counted(replay.scrapes, 'scrape')} over {phrases.duration(seconds)}"
    if found:
        faults = by_fault(found, lambda incident: incident.fault_id)
        still_open = sum(any(incident.resolved is None for incident in fault) for fault in faults)
        total = f"{counted_faults(len(faults), len(found))} in {extent}, {still_open} still open at the end."
        rows = [[*_cells(each, is_further=each is not fault[0]), _outcome(each)] for fault in faults for each in fault]
        return ["", *_aligned(rows), total]
    if not replay.usable_scrapes:
        return [f"No rule could be evaluated: none of the {extent} had engine metrics."]
    unusable = replay.scrapes - replay.usable_scrapes
    return [f"No incidents in {extent}" + (f", of which {unusable} had no engine metrics." if unusable else ".")]


def comparison(changes: list[Change], other: str) -> list[str]:
    rows = [[each.kind, *_cells(each.incident), _difference(each)] for each in changes if each.kind != "same"]
    kinds = [change.kind for change in changes]
    counts = ", ".join(f"{kinds.count(kind)} {kind}" for kind in ("added", "removed", "moved", "changed"))
    return [*_aligned(rows), printable(f"With {other}: {counts}, {kinds.count('same')} the same.")]


def _cells(incident: Incident, is_further: bool = False) -> list[str]:
    """Returns an incident's row. A plus sign marks an incident that belongs to the same fault as the row above."""
    first, subject = incident.events[0], incident.events[0]["subject"]
    if incident.pod and first["data"]["scope"] in ("group", "cluster"):
        subject += f" ({incident.pod})"
    return [first["time"], incident.severity, f"{'+ ' * is_further}{incident.rule} ({incident.cause})", subject]


def _outcome(incident: Incident) -> str:
    if incident.resolved is None:
        return "still open"
    lasted = phrases.duration(max(0, (incident.resolved - incident.since).total_seconds()))
    return f"{incident.events[-1]['data']['resolution']} after {lasted}"


def _difference(change: Change) -> str:
    old, new = change.before, change.after
    if old is None or new is None:
        return _outcome(change.incident)
    parts = [_shift("opens", old.opened, new.opened)]
    if old.resolved and new.resolved:
        parts.append(_shift("ends", old.resolved, new.resolved))
    elif old.resolved or new.resolved:
        parts.append("now ends" if new.resolved else "now stays open")
    if old.severity == new.severity == "critical":
        parts.append(_shift("is critical", _critical_at(old), _critical_at(new)))
    parts += [f"was {was}" for was, now in ((old.severity, new.severity), (old.cause, new.cause)) if was != now]
    return ", ".join(filter(None, parts)) or "has other updates"


def _critical_at(incident: Incident) -> datetime:
    return min(datetime.fromisoformat(e["time"]) for e in incident.events if e["data"]["severity"] == "critical")


def _shift(verb: str, before: datetime, after: datetime) -> str:
    seconds = (after - before).total_seconds()
    return f"{verb} {phrases.duration(abs(seconds))} {'later' if seconds > 0 else 'earlier'}" if seconds else ""


def _aligned(rows: list[list[str]]) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [min(48, max(map(len, column))) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
