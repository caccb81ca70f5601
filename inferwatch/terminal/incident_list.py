"""The lines that end a replay or a comparison."""

from collections.abc import Mapping
from datetime import datetime

from detectors import phrases
from detectors.errors import describe_failures
from inferwatch.incident import Incident, by_fault, counted_faults
from inferwatch.replaying.comparison import Change
from inferwatch.replaying.judged_rules import JudgedRules
from inferwatch.replaying.session import Replay
from inferwatch.terminal.text import printable


def reach(judged: JudgedRules, form: str) -> list[str]:
    lines = [f"From these {form}, {judged.share} could judge: {', '.join(judged.able) or 'none'}."]
    if judged.unable:
        lines += ["These could not:", *(f"  {', '.join(names)}: {reason}" for reason, names in judged.unable.items())]
    return [*map(printable, lines), ""]


def summary(replay: Replay, found: list[Incident], judged: JudgedRules | None = None) -> list[str]:
    return [*_outcome_of(replay, found, judged), *incompleteness(replay.errors)]


def incompleteness(errors: Mapping[str, str]) -> list[str]:
    return [printable(f"This result is incomplete, because {describe_failures(errors)}.")] if errors else []


def _outcome_of(replay: Replay, found: list[Incident], judged: JudgedRules | None) -> list[str]:
    seconds = max(0, replay.last_ms - (replay.first_ms or 0)) / 1000
    extent = f"{phrases.counted(replay.scrapes, 'scrape')} over {phrases.duration(seconds)}"
    if found:
        faults = by_fault(found, lambda incident: incident.fault_id)
        still_open = sum(any(incident.resolved is None for incident in fault) for fault in faults)
        total = f"{counted_faults(len(faults), len(found))} in {extent}, {still_open} still open at the end."
        rows = [[*_cells(each, is_further=each is not fault[0]), _outcome(each)] for fault in faults for each in fault]
        return ["", *_aligned(rows), total]
    if not replay.usable_scrapes:
        return [f"Nothing could be judged: none of the {extent} had engine metrics."]
    unusable = replay.scrapes - replay.usable_scrapes
    caveat = (
        [f"{judged.share} could judge this data, so that is no all-clear."] if judged and judged.blind_spots else []
    )
    return [
        f"No incidents in {extent}" + (f", of which {unusable} had no engine metrics." if unusable else "."),
        *caveat,
    ]


def comparison(changes: list[Change], other: str) -> list[str]:
    rows = [[each.kind, *_cells(each.incident), _difference(each)] for each in changes if each.kind != "same"]
    kinds = [change.kind for change in changes]
    counts = ", ".join(f"{kinds.count(kind)} {kind}" for kind in ("added", "removed", "moved", "changed"))
    return [*_aligned(rows), printable(f"With {other}: {counts}, {kinds.count('same')} the same.")]


def _cells(incident: Incident, is_further: bool = False) -> list[str]:
    """A further incident of the fault above it is marked with a plus sign."""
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
