"""The records on the samples topic. docs/events.md describes them, and no field may change its meaning."""

import reprlib
from dataclasses import replace
from typing import Annotated, Literal

import msgspec
import orjson
from msgspec import Meta, Struct

from detectors.samples import (
    MAX_ROUTERS,
    ClusterSample,
    Departure,
    GroupKey,
    IntervalMs,
    Isolation,
    PodSample,
    Round,
    RouterSample,
    Scraper,
    SequenceNumber,
    TimeMs,
)
from detectors.signals import SIGNALS
from streams.validation import misfit

SCHEMA_VERSION = 1
TICK_KEY = b"tick"

# A record for each pod costs a worker several times as much as these batches do.
_PODS_PER_PART = 50
_PART_BYTES = 500_000
MAX_PARTS = 10_000


class RoundPart(Struct, tag_field="kind", tag="round"):
    schema: Literal[1]
    group: GroupKey
    time_ms: TimeMs
    interval_ms: IntervalMs
    scraper: Scraper
    sequence: SequenceNumber
    part: Annotated[int, Meta(ge=1, le=MAX_PARTS)]
    parts: Annotated[int, Meta(ge=1, le=MAX_PARTS)]
    pods: list[PodSample]
    departed: list[Departure] = []
    routers: Annotated[list[RouterSample], Meta(max_length=MAX_ROUTERS)] = []
    cluster: ClusterSample | None = None
    isolation: Isolation | None = None

    def __post_init__(self) -> None:
        if self.part > self.parts:
            raise ValueError(f"part {self.part} of {self.parts}")


class Tick(Struct, tag_field="kind", tag="tick"):
    """A reading of a worker's wall clock.

    It is stored as a record so that a replay after a crash sees the same time.
    """

    schema: Literal[1]
    time_ms: TimeMs


class GroupMoved(Struct, tag_field="kind", tag="moved"):
    """A group's last record in a partition. It is written after the topic gains partitions, or by `forget`."""

    schema: Literal[1]
    group: GroupKey
    time_ms: TimeMs


Record = RoundPart | Tick | GroupMoved
_DECODER = msgspec.json.Decoder(Record)


class BadRecordError(ValueError):
    pass


def json_schema() -> dict[str, object]:
    schema = msgspec.json.schema(Record)
    for sample in ("EngineSample", "PodSample"):
        for name, of_field in schema["$defs"][sample]["properties"].items():
            if signal := SIGNALS.get(name):
                of_field["description"] = f"{signal.title} ({signal.kind})"
    del schema["discriminator"]  # This is OpenAPI's form of a discriminator, which AsyncAPI rejects.
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def group_key(group: GroupKey) -> bytes:
    return orjson.dumps([group.cluster, group.namespace, group.model, group.role, *group.labels])


def encode_tick(time_ms: int) -> bytes:
    return msgspec.json.encode(Tick(1, time_ms))


def encode_moved(group: GroupKey, time_ms: int) -> bytes:
    return msgspec.json.encode(GroupMoved(1, group, time_ms))


def encode_round(round_: Round) -> list[bytes]:
    contents: list[dict[str, object]] = [
        {"pods": pods} for pods in _batches(list(map(_encode_pod, round_.pods)), _PODS_PER_PART)
    ]
    departures = _batches([orjson.dumps(departure) for departure in round_.departed], 5 * _PODS_PER_PART)
    contents += [{"departed": departed} for departed in departures]
    if round_.routers or round_.cluster or not contents:
        contents.append({"routers": round_.routers, "cluster": round_.cluster})
    envelope = {
        "schema": SCHEMA_VERSION,
        "kind": "round",
        "group": round_.group,
        "time_ms": round_.time_ms,
        "interval_ms": round_.interval_ms,
        "scraper": round_.scraper,
        "sequence": round_.sequence,
        "parts": len(contents),
        "pods": [],
    }
    if round_.isolation:  # Every part carries it, because any part may be lost.
        envelope["isolation"] = round_.isolation
    return [orjson.dumps(envelope | {"part": number} | content) for number, content in enumerate(contents, 1)]


def _encode_pod(pod: PodSample) -> bytes:
    encoded = orjson.dumps(pod)
    if len(encoded) <= _PART_BYTES:
        return encoded
    # A pod this large has hundreds of engines. Its latency histograms are dropped to keep the gauges and counters.
    engines = [replace(e, queue_seconds=None, first_token_seconds=None, token_gap_seconds=None) for e in pod.engines]
    return orjson.dumps(replace(pod, engines=engines))


def _batches(items: list[bytes], most: int) -> list[list[orjson.Fragment]]:
    batches: list[list[orjson.Fragment]] = []
    size = 0
    for item in items:
        if not batches or len(batches[-1]) == most or size + len(item) > _PART_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(orjson.Fragment(item))
        size += len(item)
    return batches


def decode(value: bytes | None) -> Record:
    try:
        record: Record = _DECODER.decode(value or b"")
    except (ValueError, RecursionError) as error:
        raise BadRecordError(_why(value or b"", error)[:500]) from None
    return record


def _why(value: bytes, error: Exception) -> str:
    try:
        record = orjson.loads(value)
    except orjson.JSONDecodeError as reason:
        return f"not JSON: {reason}"
    if not isinstance(record, dict):
        return "not a JSON object"
    if record.get("schema") != SCHEMA_VERSION:
        # A plain repr overflows the stack on a deeply nested value.
        return f"unknown schema version {reprlib.repr(record.get('schema'))}; this release reads {SCHEMA_VERSION}"
    return misfit(error)
