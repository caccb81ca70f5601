"""The review in a terminal."""

from collections.abc import Iterator, Sequence
from textwrap import wrap

from detectors import phrases
from inferwatch.review import words
from inferwatch.review.model import Review, ReviewedGroup, ReviewedHour
from inferwatch.review.week import HOURS_A_DAY, NOTABLE_QUEUED_MINUTES, has_queued, week_of
from inferwatch.terminal.text import printable

_MOST_OFFENDERS, _MOST_FAULTS, _MOST_PICTURES = 5, 10, 3
_HEADING_WIDTH = 11  # Every label must fit into two lines of this width.


def lines_of(review: Review) -> Iterator[str]:
    return map(printable, _lines(review))


def _lines(review: Review) -> Iterator[str]:
    yield f"{words.headline(review)}, from {words.range_of(review)}. {words.timing(review)}".rstrip()
    yield from review.gaps
    repeats = [(f"pod {each.pod} in {words.name_of(each.group)}", each.faults) for each in review.offenders]
    repeats += [(f"node {each.node}", each.faults) for each in review.nodes]
    if repeats := sorted((each for each in repeats if each[1] > 1), key=lambda each: -each[1])[:_MOST_OFFENDERS]:
        yield from _section(words.OFFENDERS, [(name, phrases.counted(count, "fault")) for name, count in repeats])
    if review.groups:
        rows = [(words.name_of(each.group), *words.group_cells(each)) for each in review.groups]
        yield from _section("Totals for each group", [*_headings("Group", *words.GROUP_COLUMNS), *rows])
    if review.fault_list:
        yield from _faults(review)
    if review.groups or review.fault_list:
        yield from ("", *(f"  {note}" for note in words.COLUMN_NOTES))
    if len(review.groups) > _MOST_PICTURES:
        yield from ("", "To see the replicas needed in each hour, add --model NAME or --report FILE.html.")
    else:
        for group in review.groups:
            yield from _picture(group)


def _faults(review: Review) -> Iterator[str]:
    shown = review.fault_list[:_MOST_FAULTS]
    rows = [
        (f"{each.since:%a %Y-%m-%d %H:%M}", each.severity, each.rule, words.place_of(each), *words.fault_cells(each))
        for each in shown
    ]
    title = "Faults" if len(shown) == review.faults else f"The last {len(shown)} faults"
    lines = _section(title, [*_headings("Began", "Severity", "Rule", "Where", *words.FAULT_COLUMNS), *rows])
    yield from lines[: -len(shown)]
    for line, fault in zip(lines[-len(shown) :], shown, strict=True):
        yield from (line, *(f"      {words.describe_intervention(each)}" for each in fault.interventions))


def _picture(group: ReviewedGroup) -> Iterator[str]:
    week = week_of(group)
    rows = [("Hour, UTC", *(f"{hour:02}" for hour in range(HOURS_A_DAY)))]
    rows += [(f"{day:%a %m-%d}", *map(_cell, hours)) for day, hours in week.days.items()]
    rows.append(("Maximum", *(str(floor or "") for floor in week.floors)))
    yield from _section(f"Replicas that {words.name_of(group.group)} needed in each hour", rows, gap=" ")
    yield f"  Key:  * requests queued for {NOTABLE_QUEUED_MINUTES} min or more    . no requests    ? not known"
    if not any(week.floors):
        yield f"  {words.NO_LIMIT}"


def _cell(hour: ReviewedHour | None) -> str:
    if hour is None:
        return ""
    return ("." if hour.requests == 0 else str(hour.replicas_needed or "?")) + "*" * has_queued(hour)


def _headings(*labels: str) -> list[Sequence[str]]:
    """Returns two rows of column headings. A long label takes both rows, so that the table fits a terminal."""
    wrapped = (["", *wrap(label, _HEADING_WIDTH)][-2:] for label in labels)
    return list(zip(*wrapped, strict=True))


def _section(title: str, rows: Sequence[Sequence[str]], gap: str = "  ") -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["", title, *("  " + gap.join(map(str.ljust, row, widths)).rstrip() for row in rows)]
