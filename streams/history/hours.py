"""The stored form of an hour's totals, on the history topic and in the state folder. A new field needs a default."""

from typing import Literal

import msgspec

from detectors.incidents.findings import group_id
from detectors.samples import TimeMs
from detectors.window.hours import Hour
from streams.state import schema


class _Stored(schema.Hour, kw_only=True):
    schema: Literal[1] = 1
    first_ms: TimeMs
    last_ms: TimeMs


_DECODER = msgspec.json.Decoder(_Stored)


def json_schema() -> dict[str, object]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(_Stored)}


def key_of(hour: Hour) -> bytes:
    """Returns the hour's key. A later record with the same key replaces the earlier record."""
    return f"{group_id(hour.group)}/{hour.first_ms}".encode()


def encode(hour: Hour) -> bytes:
    return msgspec.json.encode(msgspec.convert(hour, _Stored, from_attributes=True))


def decode(value: bytes) -> Hour:
    """Decodes a stored hour. Raises ValueError if the value is not an hour of this version."""
    try:
        return msgspec.convert(_DECODER.decode(value), Hour, from_attributes=True)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(f"not an hour's totals: {error}") from None
