"""Parses the timestamps in logs, and supplies the year and the time zone that most of them lack."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo

from streams.importing.document import ImportContext

_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
DATED = rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{_TIME}(?:Z| ?UTC| ?[+-]\d\d:?\d\d)?"
SYSLOG = rf"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) [ \d]?\d {_TIME}"
YEARLESS = rf"\d\d-\d\d {_TIME}"
_SPELLING = re.compile(rf"(?P<dated>{DATED})|(?P<yearless>{YEARLESS})|(?P<syslog>{SYSLOG})|[1-9]\d{{15}}")
_NOT_ISO = re.compile(r"[.,]\d+| (?=[U+-])")
_NO_YEAR = 4  # A leap year, which has every date.
# A file's time is in UTC, and its lines may be in any zone.
_AHEAD_OF_FILE = timedelta(days=1)
# A date that goes back by less than `_DISORDER` means lines out of order. A larger jump means the next year.
_DISORDER, _YEAR = timedelta(days=90), timedelta(days=366)
_YEARS_BETWEEN_LEAPS = 8
_EARLIEST_FILE_MS = 1_600_000_000_000  # Archives that hide their files' times say 1970 or 1980.
_SUMMER_TIME_STEP_MS = range(3_000_000, 3_600_001)  # This is an hour, less the time between two lines.
_LATE_LINE_MS = 60_000


def parse_stamp(text: str) -> datetime:
    """Parses a timestamp in one of the formats above, or in the journal's microseconds, to the second."""
    if spelling := _SPELLING.fullmatch(text):
        plain = _NOT_ISO.sub("", text).replace("/", "-").replace("UTC", "Z")
        with suppress(ValueError):
            if spelling["yearless"]:
                return datetime.fromisoformat(f"{_NO_YEAR:04}-{plain}")
            if spelling["syslog"]:
                return datetime.strptime(f"{_NO_YEAR:04} {plain}", "%Y %b %d %H:%M:%S")  # noqa: DTZ007
            stamp = datetime.fromisoformat(plain) if spelling["dated"] else datetime.fromtimestamp(int(text[:10]), UTC)
            if 1970 < stamp.year < 9998:
                return stamp
    raise ValueError(f"{text[:40]!r} is not a time")


def _in_years(stamp: datetime, zone: tzinfo, *years: int) -> list[datetime]:
    """Returns the timestamp in each of the years, except those that do not have its date."""
    moments = []
    for year in years:
        with suppress(ValueError):
            moments.append(stamp.replace(year=year, tzinfo=zone))
    return moments


class Calendar:
    """Completes timestamps with a year and a zone.

    A replay has a single calendar, so that its logs agree on the year.
    """

    def __init__(self, first_stamps: Sequence[datetime], modified_ms: int, importing: ImportContext) -> None:
        self._importing, self._zone = importing, importing.files.tz
        self._first_stamps, self._modified_ms = first_stamps, modified_ms
        self._start: datetime | None = None
        self._has_told_zone = importing.files.zone is not None

    def time_ms(self, stamp: datetime, previous_ms: int | None) -> int:
        """Converts a timestamp to Unix milliseconds. `previous_ms` is the time of the same server's previous line."""
        if stamp.tzinfo:
            return int(stamp.timestamp()) * 1000
        moment = self._with_year(stamp, previous_ms) if stamp.year == _NO_YEAR else stamp.replace(tzinfo=self._zone)
        time_ms = int(moment.timestamp()) * 1000
        if not self._has_told_zone:
            self._has_told_zone = True
            self._importing.assume("The logs' times have no time zone, so they are read as UTC; --zone sets it.")
        if previous_ms is None or time_ms >= previous_ms - _LATE_LINE_MS:
            return time_ms
        if self._importing.files.zone is None and previous_ms - time_ms in _SUMMER_TIME_STEP_MS:
            raise ValueError("time goes back by an hour, as when summer time ends; name the log's zone with --zone")
        return int(moment.replace(fold=1).timestamp()) * 1000

    def _with_year(self, stamp: datetime, previous_ms: int | None) -> datetime:
        self._start = self._start or self._find_start(stamp)
        earliest = (self._start if previous_ms is None else datetime.fromtimestamp(previous_ms / 1000, UTC)) - _DISORDER
        for moment in _in_years(stamp, self._zone, earliest.year, earliest.year + 1):
            if timedelta() <= moment - earliest < _YEAR:
                return moment
        raise ValueError("29 February is not in the assumed year; set the year with --year")

    def _find_start(self, stamp: datetime) -> datetime:
        yearless = sorted(each for each in self._first_stamps if each.year == _NO_YEAR) or [stamp]
        # The year is treated as a circle, and the logs start after its widest gap. So 31 December comes before 1
        # January.
        first = yearless[max(range(len(yearless)), key=lambda at: (yearless[at] - yearless[at - 1]) % _YEAR)]
        if year := self._importing.files.year:
            if starts := _in_years(first, self._zone, year):
                return starts[0]
            raise ValueError(f"the logs begin on 29 February, which {year} does not have; correct --year")
        if dated := [each.replace(tzinfo=UTC) for each in self._first_stamps if each.year != _NO_YEAR]:
            latest, basis = min(dated) + _YEAR / 2, "the logs that have one"
        elif self._modified_ms > _EARLIEST_FILE_MS:
            latest, basis = datetime.fromtimestamp(self._modified_ms / 1000, UTC) + _AHEAD_OF_FILE, "the files' times"
        else:
            latest, basis = datetime.now(UTC) + _AHEAD_OF_FILE, "today's date"
        years = range(latest.year - _YEARS_BETWEEN_LEAPS, latest.year + 1)
        start = max(moment for moment in _in_years(first, self._zone, *years) if moment <= latest)
        self._importing.assume(
            f"The logs' times have no year, so they are assumed to begin in {start.year}, based on {basis}; "
            "--year sets it."
        )
        return start
