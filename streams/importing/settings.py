"""The `[files]` table, which supplies what imported files do not state."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, field_validator

from streams.redaction import quoted
from streams.validation import Section

_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])([01]?\d|2[0-3])(?::?([0-5]\d))?", re.I | re.A)


class FileSettings(Section):
    year: int | None = Field(default=None, ge=1971, le=9998)
    zone: str | None = None
    metric: list[str] = Field(default=[], max_length=200)

    @field_validator("zone")
    @classmethod
    def _is_zone(cls, zone: str | None) -> str | None:
        _zone_named(zone)
        return zone

    @property
    def tz(self) -> tzinfo:
        return _zone_named(self.zone)


def _zone_named(name: str | None) -> tzinfo:
    if name is None or name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    if offset := _OFFSET.fullmatch(name):
        length = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-length if offset[1] == "-" else length)
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{quoted(name)} is not a zone such as Europe/Berlin or +02:00") from None
