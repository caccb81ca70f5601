"""Parses the times and durations that people type."""

import re
import time

_UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_TERM = r"(\d{1,9}(?:\.\d+)?)(ms|[smhdw])"


def duration_ms_of(text: str) -> int | None:
    if not re.fullmatch(f"(?:{_TERM})+", text):
        return None
    return round(sum(float(number) * _UNIT_MS[unit] for number, unit in re.findall(_TERM, text)))


def time_ms_of(text: str, is_ahead: bool = False, now_ms: int | None = None) -> int:
    """Parses a time, or raises ValueError. A duration means that long ago, or with `is_ahead` that long from now.

    `now_ms` stands in for the clock, as the present of a recording is its end.
    """
    from streams.recordings.raw import parse_time_ms  # --help has no need of it.

    if (away_ms := 0 if text == "now" else duration_ms_of(text)) is not None:
        now_ms = round(time.time() * 1000) if now_ms is None else now_ms
        return max(1, now_ms + (away_ms if is_ahead else -away_ms))
    try:
        return max(1, round(parse_time_ms(text)))
    except ValueError:
        way = "from now" if is_ahead else "ago"
        raise ValueError(
            f"{text!r} is not a time such as 2026-09-21T14:00Z (with a zone), Unix seconds, or 3h ({way})"
        ) from None
