"""A column of times, however they are spelled. The whole column decides what one cell leaves open."""

import re
import warnings
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial
from itertools import pairwise

from dateutil import parser

from streams.errors import InputError
from streams.importing.series.headings import words_of
from streams.importing.series.intake import epoch_ms
from streams.importing.series.numbers import Marks, is_number, parse_number
from streams.importing.settings import FileSettings

_DAY_AND_MONTH = re.compile(r"\d\d?([-/.]) ?\d")
_NAMED_OFFSET = re.compile(r"\s*(?:GMT|UTC)(?=[-+]\d)|\s*\([^()]*\)$", re.I)
_SPREADSHEET_START, _RUN_START = datetime(1899, 12, 30), datetime(2000, 1, 1, tzinfo=UTC)  # noqa: DTZ001
_SECONDS = {"ms": 1e-3, "millis": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60, "minutes": 60, "h": 3600, "hours": 3600}
# Leap years, whose difference shows what a text leaves out.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 2)  # noqa: DTZ001
_ADVICE = "write the times like 2026-03-04 13:05:00, or name another column with --metric COLUMN=time"


class _UnclearError(ValueError):
    pass


def parse_times(
    cells: Sequence[tuple[int, str]], heading: str, file: str, files: FileSettings, assume: Callable[[str], None]
) -> list[int]:
    """In milliseconds since 1970. Each cell comes with its line's number."""

    def column(parse: Callable[[str], datetime]) -> list[datetime]:
        moments: dict[str, datetime] = {}
        for line, text in cells:
            try:
                moments[text] = moments.get(text) or parse(text)
            except (ValueError, ArithmeticError) as error:
                cause = error if isinstance(error, _UnclearError) else f"cannot be read; {_ADVICE}"
                raise InputError(f"{file}, line {line}: the time {text[:60]!r} {cause}") from None
        return [moments[text] for _, text in cells]

    line, first = cells[0]
    if is_number(first) and not re.fullmatch(r"20\d{12}|\d+\.\d\d?\.\d+", first):
        moments = column(_number_parser(cells, heading, assume))
    else:
        # With dots, the day comes first everywhere.
        orders = (
            (False,) if not (match := _DAY_AND_MONTH.match(first)) else (True,) if match[1] == "." else (False, True)
        )
        moments, *others = sorted((column(partial(_from_text, order, files)) for order in orders), key=_span)
        # Past midnight, the wrong order jumps by a month.
        if others and others[0] != moments and _span(others[0]) - _span(moments) < timedelta(days=20):
            raise InputError(f"{file}, line {line}: {first!r} may have the day or the month first; {_ADVICE}")
    if files.zone is None and any(moment.tzinfo is None for moment in moments):
        assume("Times without a zone are taken as UTC; --zone sets another.")
    return _in_zone(moments, files.tz)


def _span(moments: list[datetime]) -> timedelta:
    local = [moment.replace(tzinfo=None) for moment in moments]
    return max(local) - min(local)


def _number_parser(
    cells: Sequence[tuple[int, str]], heading: str, assume: Callable[[str], None]
) -> Callable[[str], datetime]:
    """For Unix time, a spreadsheet's count of days, or the time since a run began."""
    marks = Marks()
    for line, text in cells:
        marks.note(text, line)
    # In 0.000 and 1.007 the mark is decimal, and so it is where nothing shows.
    mark = max(
        marks.decimal or ({"."} if not marks.doubtful or marks.has_bare_number else {*marks.doubtful[0]} & {*".,"})
    )
    first, last = (parse_number(cells[at][1], mark).value if is_number(cells[at][1]) else 0 for at in (0, -1))
    # The years 1982 to 2118, in steps of under a quarter of an hour.
    is_days = 30_000 < first < 80_000 and abs(last - first) < len(cells) / 100
    unit = next((_SECONDS[word] for word in words_of(heading).split() if word in _SECONDS), 1)
    is_relative = not is_days and min(first, last) < 1e8
    if is_relative:
        assume(f"{heading} gives no date, so its times are counted from {_RUN_START:%Y-%m-%d} at 00:00 UTC.")

    def parse(text: str) -> datetime:
        number = parse_number(text, mark)
        if is_days:
            return _SPREADSHEET_START + timedelta(seconds=round(number.value * 86_400))
        if is_relative:
            return _checked(_RUN_START + timedelta(seconds=number.value * (1 if number.unit else unit)))
        if number.last_digit > number.value / 10**7 and len({text for _, text in cells[:50]}) < min(len(cells), 50) / 2:
            raise _UnclearError("has lost its digits, as when a spreadsheet saves it; give the original file")
        return datetime.fromtimestamp(epoch_ms(number.value) / 1000, UTC)

    return parse


def _from_text(is_day_first: bool, files: FileSettings, text: str) -> datetime:
    if not re.search(r"\d:\d\d|T\d{4}|^\d{14}$", text):
        raise _UnclearError(f"has no time of day; {_ADVICE}")
    try:
        return _checked(datetime.fromisoformat(text if ":" in text else ""))
    except ValueError:
        # dateutil would read GMT+1 as an hour behind.
        text = " ".join(_NAMED_OFFSET.sub(" ", text).upper().split())

    def zone(name: str | None, offset_seconds: int | None) -> int | None:
        if name and offset_seconds is None and files.zone is None:
            raise _UnclearError(f"has the zone {name}, which several places use; name it, as in --zone Europe/Berlin")
        return offset_seconds

    with warnings.catch_warnings(action="ignore"):
        first, second = (parser.parse(text, default=each, dayfirst=is_day_first, tzinfos=zone) for each in _DEFAULTS)
    if (first.month, first.day) != (second.month, second.day):
        raise _UnclearError(f"has no date; {_ADVICE}")
    if first.year != second.year and files.year is None:
        raise _UnclearError("has no year; give it with --year")
    return _checked(first if first.year == second.year else first.replace(year=files.year or 0))


def _checked(moment: datetime) -> datetime:
    if not 1971 <= moment.year <= 5000 or abs(moment.utcoffset() or timedelta()) >= timedelta(days=1):
        raise ValueError
    return moment


def _in_zone(moments: list[datetime], zone: tzinfo) -> list[int]:
    """An hour comes twice when the clocks go back, and only the order of the rows tells which is meant."""
    local = [moment.replace(tzinfo=None) for moment in moments]
    order = -1 if sum((later < earlier) - (later > earlier) for earlier, later in pairwise(local)) > 0 else 1
    times_ms: list[int] = []
    for moment in moments[::order]:
        first_ms, second_ms = (
            round(moment.replace(tzinfo=moment.tzinfo or zone, fold=fold).timestamp() * 1000) for fold in (0, 1)
        )
        times_ms.append(second_ms if times_ms and first_ms < times_ms[-1] <= second_ms else first_ms)
    return times_ms[::order]
