"""The open topic: the latest event of each incident that is open now, keyed by its id.

A worker that has lost its partition can still write, after the deletion. So each record has an
expiry, which only the partition's owner keeps putting off.
"""

import time
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

import orjson

from detectors.incidents.findings import Event, group_from
from detectors.samples import GroupKey
from streams.kafka.bad_records import BadRecords
from streams.kafka.log_reader import read_latest
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import ensure_topics

REFRESH_MS = 60_000
EXPIRY_MS = 900_000


class OpenIncidents(NamedTuple):
    """Each list has the oldest incident first."""

    events: list[Event]
    # These are stale writes, unless the workers have stopped or are far behind.
    expired: list[Event]


class _Entry(NamedTuple):
    since_seconds: float
    expiry_seconds: float
    event: Event


def read_open(
    settings: KafkaSettings, bad: BadRecords | None = None, check: Callable[[bytes], object] = bool
) -> OpenIncidents:
    """Reads the open incidents. `check` raises ValueError for a record that the caller cannot use, which is skipped."""
    ensure_topics(settings, [settings.open_topic])
    entries = read_latest(
        settings, settings.open_topic, lambda value, _: _read_entry(value, check), bad or BadRecords(), "not a finding"
    )
    found = OpenIncidents([], [])
    for entry in sorted(entries, key=lambda entry: entry.since_seconds):
        (found.expired if entry.expiry_seconds < time.time() else found.events).append(entry.event)
    return found


def split_expiry(event: Event) -> tuple[bytes, float]:
    """Returns a record's finding as the alerts topic has it, and the Unix time at which the record expires."""
    finding = {key: value for key, value in event.items() if key != "expirytime"}
    return orjson.dumps(finding), datetime.fromisoformat(event["expirytime"]).timestamp()


def group_of(event: Event) -> GroupKey:
    return group_from(event["data"]["group"])


def _read_entry(value: bytes, check: Callable[[bytes], object]) -> _Entry:
    check(value)
    event = orjson.loads(value)
    _, expiry_seconds = split_expiry(event)  # Also refuses nesting that orjson reads but cannot write.
    group_of(event)
    return _Entry(datetime.fromisoformat(event["data"]["since"]).timestamp(), expiry_seconds, event)
