"""The status topic: the latest status of each group, keyed by its id."""

from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from detectors.incidents.findings import group_from
from detectors.status import SCHEMA_VERSION, Status
from streams.kafka.bad_records import BadRecords
from streams.kafka.freshness import Freshness
from streams.kafka.log_reader import TopicRecord, read_latest
from streams.kafka.settings import KafkaSettings

REFRESH_SECONDS = 15.0


class DatedStatus(NamedTuple):
    status: Status
    # When its newest samples were taken, by the worker's clock. Its own `time` is by the scraper's.
    sampled_at_ms: int


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | msgspec.json.schema(Status)


def read_statuses(settings: KafkaSettings, bad: BadRecords) -> list[DatedStatus]:
    def decode(value: bytes, stored: TopicRecord) -> DatedStatus:
        return dated(decode_status(value), stored.time_ms, stored.freshness)

    return read_latest(settings, settings.status_topic, decode, bad, "not a status")


def dated(status: Status, written_at_ms: int, freshness: Freshness | None) -> DatedStatus:
    if freshness:
        return DatedStatus(status, written_at_ms - freshness.age_ms)
    return DatedStatus(status, round(datetime.fromisoformat(status.time).timestamp() * 1000))


def decode_status(value: bytes) -> Status:
    status = msgspec.json.decode(value, type=Status)
    if status.schema != SCHEMA_VERSION:
        raise ValueError(f"unknown schema version {status.schema}")
    group_from(status.group)
    datetime.fromisoformat(status.time)
    return status
