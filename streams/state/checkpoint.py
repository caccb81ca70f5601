"""Encodes the detectors' state in the present version, and decodes it from any released version."""

from array import array
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec

from detectors.group import GroupDetector
from detectors.samples import GroupKey
from detectors.stats.models import FadingNormal, Floor, LongMemory, RollingMedian
from detectors.stats.step_time import StepCost
from detectors.window.hours import Hour
from detectors.window.instance import Instance
from detectors.window.series import OF_ENGINE, OF_POD, Series
from streams.assembler import Assembler
from streams.state import columns, schema
from streams.state.migrations import MIGRATIONS

T = TypeVar("T")

# These hold river's objects, the user's objects or packed numbers, and are made anew from what is stored.
MODELS: dict[type, Any] = {
    schema.FadingNormal: FadingNormal,
    schema.RollingMedian: RollingMedian,
    schema.Floor: Floor,
    schema.LongMemory: LongMemory,
    schema.StepCost: StepCost,
    schema.Instance: Instance,
    schema.Series: partial(Series, {}),
    schema.EngineSeries: partial(Series, OF_ENGINE),
    schema.PodSeries: partial(Series, OF_POD),
}
_ENCODER = msgspec.msgpack.Encoder(enc_hook=memoryview)


class Position(NamedTuple):
    """How far a partition has been read. `epoch` rises when its offsets start over."""

    epoch: int
    next_offset: int


@dataclass(slots=True)
class Span:
    """The part of an incident's samples that is still to be copied, from `next_ms` to just before `stop_ms`."""

    group: GroupKey
    # The group's size when the incident fired, which decides how its rounds are thinned.
    pods: int
    next_ms: int
    # The rounds before this time may be copied now.
    due_ms: int
    stop_ms: int


@dataclass(slots=True)
class Unwritten:
    """The records that a worker has yet to write to the history and evidence topics."""

    hours: list[Hour] = field(default_factory=list)
    # By the incident's id.
    spans: dict[str, Span] = field(default_factory=dict)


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
    unwritten: Unwritten = field(default_factory=Unwritten)


class _InParts(schema.Checkpoint, kw_only=True):
    """The groups are converted one at a time, since as records they take several times the room."""

    groups: list[msgspec.Raw]  # type: ignore[assignment]


def encode(checkpoint: Checkpoint) -> bytearray:
    head: Any = msgspec.convert(replace(checkpoint, groups=[]), schema.Checkpoint, from_attributes=True)
    head.columns = columns.PRESENT
    head.groups = [msgspec.Raw(b"")] * len(checkpoint.groups)  # This writes only their number. They follow.
    stored = bytearray(_ENCODER.encode(head))
    for group in checkpoint.groups:
        _ENCODER.encode_into(msgspec.convert(group, schema.Group, from_attributes=True), stored, -1)
    return stored


def decode(stored: bytes | bytearray, version: int) -> Checkpoint:
    """Decodes and migrates a checkpoint. Raises ValueError if the bytes are not a checkpoint of that version."""
    try:
        if version != schema.VERSION:
            document = msgspec.json.decode(stored) if version == 1 else msgspec.msgpack.decode(stored)
            for step in range(version, schema.VERSION):
                document = MIGRATIONS[step](document)
            head = msgspec.convert(document, schema.Checkpoint, str_keys=True)
            records = iter(head.groups)
        else:
            head = parts = msgspec.msgpack.decode(stored, type=_InParts)
            records = (msgspec.msgpack.decode(each, type=schema.Group) for each in parts.groups)
        groups = []
        for record in records:
            if head.columns != columns.PRESENT:
                columns.rearrange(record, head.columns, columns.PRESENT)
            groups.append(_live(record, GroupDetector))
        head.groups = []
        return replace(_live(head, Checkpoint), groups=groups)
    except (msgspec.MsgspecError, LookupError, TypeError) as error:
        raise ValueError(f"it does not fit version {version}: {error!r}") from None


def _live(record: object, kind: type[T]) -> T:
    return msgspec.convert(record, kind, from_attributes=True, dec_hook=_restore)


def _restore(wanted: type, stored: Any) -> object:
    return array("d", stored) if wanted is array else MODELS[type(stored)](**msgspec.structs.asdict(stored))
