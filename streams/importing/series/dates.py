"""Parses a column of times in any format. The whole column is used to resolve what one cell leaves ambiguous."""

import re
import warnings
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise
from statistics import median
from typing import TypeVar

from dateutil import parser

from streams.errors import InputError
from streams.importing.series.headings import words_of
from streams.importing.series.intake import epoch_ms
from streams.importing.series.numbers import SECONDS_IN, Number, is_number, other_mark, parse_number
from streams.importing.settings import FileSettings

T = TypeVar("T")

_DAY_AND_MONTH = re.compile(r"\d\d?([-/.]) ?\d")
_NAMED_OFFSET = re.compile(r"\s*(?:GMT|UTC)(?=[-+]\d)|\s*\([^()]*\)$", re.I)
_DAY_ZERO, _RUN_START = datetime(1899, 12, 30), datetime(2000, 1, 1, tzinfo=UTC)  # noqa: DTZ001
# A text is parsed with each of these defaults, in leap years. The results differ in the fields that the text lacks.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 2)  # noqa: DTZ001
_ADVICE = "write the times like 2026-03-04 13:05:00, or name another column with --metric COLUMN=time"


class _UnclearError(ValueError):
    pass


def parse_times(
    cells: dict[str, int], heading: str, file: str, files: FileSettings, assume: Callable[[str], None]
) -> dict[str, datetime]:
    """Parses a column of times. `cells` maps each distinct text to the first line that has it."""

    def column(parse: Callable[[str], T]) -> dict[str, T]:
        found = {}
        for text, line in cells.items():
            try:
                found[text] = parse(text)
            except (ValueError, ArithmeticError) as error:
                cause = error if isinstance(error, _UnclearError) else f"cannot be read; {_ADVICE}"
                raise InputError(f"{file}, line {line}: the time {text[:60]!r} {cause}") from None
        return found

    first = next(iter(cells))
    if is_number(first) and not re.fullmatch(r"20\d{12}|\d+\.\d\d?\.\d+", first):
        # In a time, a mark that occurs only once is a decimal mark, as in 1,007 seconds.
        mark = next((each for text in cells for each in ".," if text.count(each) == 1), ".")
        mark = other_mark(mark) if any(text.count(mark) > 1 for text in cells) else mark
        numbers = column(lambda text: parse_number(text, mark))
        least, most = min(numbers.values()).value, max(numbers.values()).value
        # These are a spreadsheet's day numbers, for the years 1982 to 2118, in steps of under a quarter of an hour.
        if 30_000 < least < 80_000 and most - least < len(cells) / 100:
            return column(lambda text: _DAY_ZERO + timedelta(seconds=round(numbers[text].value * 86_400)))
        # Elapsed times start near 0. The median is used so that one damaged cell cannot make Unix times look like
        # elapsed times.
        if median(each.value for each in numbers.values()) >= 1e8 and next(iter(numbers.values())).value:
            return column(lambda text: _from_unix(numbers[text], len(cells)))
        assume(f"{heading} gives no date, so its times are counted from {_RUN_START:%Y-%m-%d} at 00:00 UTC.")
        unit = next((SECONDS_IN[word] for word in words_of(heading).split() if word in SECONDS_IN), 1)
        seconds = {text: each.value * (1 if each.unit else unit) for text, each in numbers.items()}
        return column(lambda text: _checked(_RUN_START + timedelta(seconds=seconds[text])))
    # With dots, the day comes first everywhere.
    orders = [match[1] == ".", True] if (match := _DAY_AND_MONTH.match(first)) else [False]
    moments, *others = sorted((column(partial(_from_text, order, files)) for order in set(orders)), key=_span)
    # Past midnight, the wrong order jumps by a month.
    if others and others[0] != moments and _span(others[0]) - _span(moments) < timedelta(days=20):
        raise InputError(f"{file}, line {cells[first]}: {first!r} may have the day or the month first; {_ADVICE}")
    return moments


def _span(moments: dict[str, datetime]) -> timedelta:
    local = [moment.replace(tzinfo=None) for moment in moments.values()]
    return max(local) - min(local)


def _from_unix(number: Number, distinct_times: int) -> datetime:
    if number.last_digit > number.value / 1e8 and distinct_times < 10:
        raise _UnclearError("has lost its digits, as when a spreadsheet saves it; give the original file")
    return datetime.fromtimestamp(epoch_ms(number.value) / 1000, UTC)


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


def in_zone(moments: list[datetime], files: FileSettings, assume: Callable[[str], None]) -> list[int]:
    """Converts times to Unix milliseconds.

    An hour repeats when the clocks go back, and the rows' order decides which it is.
    """
    if files.zone is None and any(moment.tzinfo is None for moment in moments):
        assume("Times without a time zone are read as UTC; --zone changes that.")
    zone = files.tz
    local = [moment.replace(tzinfo=None) for moment in moments]
    order = -1 if sum((later < earlier) - (later > earlier) for earlier, later in pairwise(local)) > 0 else 1
    times_ms: list[int] = []
    for moment in moments[::order]:
        first_ms, second_ms = (
            round(moment.replace(tzinfo=moment.tzinfo or zone, fold=fold).timestamp() * 1000) for fold in (0, 1)
        )
        times_ms.append(second_ms if times_ms and first_ms < times_ms[-1] <= second_ms else first_ms)
    return times_ms[::order]
