"""What `watch --state` stores: a checkpoint like a worker's, and what Kafka would hold beside it."""

from dataclasses import dataclass, field

import msgspec
import zstandard

from detectors.group import GroupDetector
from detectors.samples import GroupKey
from streams.assembler import Assembler
from streams.state import checkpoint, schema

VERSION = 1

# The group by a pod's labels, its workload, and the groups that such pods have turned out to be in.
Inference = tuple[GroupKey, str | None, tuple[GroupKey, ...]]


@dataclass(slots=True)
class WatchState:
    groups: list[GroupDetector] = field(default_factory=list)
    # The latest event of each open incident, by its id.
    open_events: dict[str, str] = field(default_factory=dict)
    # The findings of the last save that had any. They were saved before they were sent, so they may be undelivered.
    last_findings: list[bytes] = field(default_factory=list)
    inferences: list[Inference] = field(default_factory=list)


class _Versions(msgspec.Struct):
    schema: int
    checkpoint_schema: int


class _Stored(_Versions):
    """A new field needs a default."""

    checkpoint: bytes
    last_findings: list[bytes]
    inferences: list[Inference]


def encode(state: WatchState) -> bytes:
    inner = checkpoint.Checkpoint(checkpoint.Position(0, 0), "", "", None, Assembler(), state.groups, state.open_events)
    stored = _Stored(VERSION, schema.VERSION, bytes(checkpoint.encode(inner)), state.last_findings, state.inferences)
    return zstandard.compress(msgspec.msgpack.encode(stored), 1)


def decode(content: bytes) -> WatchState:
    """Decodes the saved state. Raises ValueError if this release cannot read it."""
    try:
        packed = zstandard.decompress(content)
        versions = msgspec.msgpack.decode(packed, type=_Versions)
        if versions.schema != VERSION or not 1 <= versions.checkpoint_schema <= schema.VERSION:
            raise ValueError("a later release wrote it")
        stored = msgspec.msgpack.decode(packed, type=_Stored)
    except (msgspec.MsgspecError, zstandard.ZstdError) as error:
        raise ValueError(f"it does not fit version {VERSION}: {error}") from None
    inner = checkpoint.decode(stored.checkpoint, stored.checkpoint_schema)
    return WatchState(inner.groups, inner.open_events, stored.last_findings, stored.inferences)
