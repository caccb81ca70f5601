"""Rules, evidence, numbers and times as a person reads them."""

from datetime import UTC, datetime, timedelta

from detectors.evidence_labels import evidence_row, number, quantity, span

# The templates get this module as `wording`.
__all__ = ["RESOLUTIONS", "clock", "date_and_time", "evidence_row", "number", "parse_time_ms", "quantity", "span"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
RESOLUTIONS = {
    "recovered": "Recovered",
    "restarted": "Ended with a restart",
    "removed": "Ended when the pod or group was removed",
    "superseded": "Superseded by another incident, so the fault may have continued",
    "expired": "Expired after a day without data",
}


def clock(time_ms: int, pattern: str = "%H:%M:%S") -> str:
    return (_EPOCH + timedelta(milliseconds=time_ms)).strftime(pattern)


def date_and_time(time_ms: int) -> str:
    return clock(time_ms, "%Y-%m-%d %H:%M:%S")


def parse_time_ms(text: str) -> int:
    return (datetime.fromisoformat(text) - _EPOCH) // timedelta(milliseconds=1)
