"""The detectors' state, to bytes of the present version and from those of any released one."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import msgspec

from detectors.baselines.levels import Floor, Level, RollingMedian
from detectors.baselines.step_time import StepCost
from detectors.group import GroupDetector
from detectors.window.series import Series
from streams.assembler import Assembler
from streams.state import schema
from streams.state.migrations import MIGRATIONS

T = TypeVar("T")

# These hold river's objects or packed numbers, and are made anew from their stored numbers.
MODELS: dict[type, type] = {
    schema.Level: Level,
    schema.RollingMedian: RollingMedian,
    schema.Floor: Floor,
    schema.StepCost: StepCost,
    schema.Series: Series,
}


class Position(NamedTuple):
    """How far a partition has been read. `epoch` rises when its offsets start over."""

    epoch: int
    next_offset: int


@dataclass(slots=True)
class Checkpoint:
    position: Position
    topic_id: str
    settings_digest: str
    ticked_at_ms: int | None
    assembler: Assembler
    groups: list[GroupDetector]
    # The latest event of each open incident, by its id.
    open_events: dict[str, str] = field(default_factory=dict)


class _InParts(schema.Checkpoint, kw_only=True):
    groups: list[msgspec.Raw]  # type: ignore[assignment]


def encode(checkpoint: Checkpoint) -> bytes:
    """As MessagePack, since most of it is floats, which JSON takes several times as long to write."""
    return b"".join(encode_in_pieces(checkpoint))


def encode_in_pieces(checkpoint: Checkpoint) -> Iterator[bytes]:
    """One group at a time, here and in `decode`: as a record it takes several times the room."""
    head: Any = msgspec.convert(replace(checkpoint, groups=[]), schema.Checkpoint, from_attributes=True)
    head.groups = [msgspec.Raw(b"")] * len(checkpoint.groups)  # Writes only their number. They follow.
    yield msgspec.msgpack.encode(head)
    for group in checkpoint.groups:
        yield msgspec.msgpack.encode(msgspec.convert(group, schema.Group, from_attributes=True))


def decode(stored: bytes, version: int) -> Checkpoint:
    """Raises ValueError for what is not a checkpoint of that version."""
    try:
        if version != schema.VERSION:
            document = msgspec.json.decode(stored) if version == 1 else msgspec.msgpack.decode(stored)
            for step in range(version, schema.VERSION):
                document = MIGRATIONS[step](document)
            return _live(msgspec.convert(document, schema.Checkpoint, str_keys=True), Checkpoint)
        parts = msgspec.msgpack.decode(stored, type=_InParts)
        groups = [_live(msgspec.msgpack.decode(each, type=schema.Group), GroupDetector) for each in parts.groups]
        parts.groups = []
        return replace(_live(parts, Checkpoint), groups=groups)
    except (msgspec.MsgspecError, LookupError, TypeError) as error:
        raise ValueError(f"it does not fit version {version}: {error!r}") from None


def _live(record: object, kind: type[T]) -> T:
    return msgspec.convert(record, kind, from_attributes=True, dec_hook=_restore)


def _restore(wanted: type, stored: Any) -> object:
    return MODELS[type(stored)](**msgspec.structs.asdict(stored)) if type(stored) in MODELS else wanted(stored)
