"""The command line's times, durations and sizes."""

import re
from typing import Any

import click

from inferwatch.times import duration_ms_of, time_ms_of


class Duration(click.ParamType):
    """Converts a duration such as 90s to milliseconds."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        found = duration_ms_of(value if value[-1:].isalpha() else f"{value}s")
        return self.fail(f"{value!r} is not a duration such as 90s, 15m or 1h30m") if found is None else found


class Time(click.ParamType):
    """Converts a time to Unix milliseconds."""

    name = "time"

    def __init__(self, is_ahead: bool = False) -> None:
        self._is_ahead = is_ahead

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return time_ms_of(value, self._is_ahead)
        except ValueError as error:
            self.fail(str(error))


class Size(click.ParamType):
    """Converts a size such as 100MB to bytes."""

    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([kmg])(i?)b?", value.lower())
        if not match:
            self.fail(f"{value!r} is not a size such as 500kB, 100MB or 1GiB")
        return max(1, round(float(match[1]) * float((1024 if match[3] else 1000) ** (1 + "kmg".index(match[2])))))
