"""A partition's state as values small enough for a Faust table.

Each checkpoint has keys of its own: numbered chunks, then a manifest with their digest. So one that
a crash left half written, or that a worker wrote after losing the partition, spoils no other.
"""

import hashlib
import logging
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

import orjson
import zstandard

from streams.state.checkpoint import Checkpoint, Position, decode, encode
from streams.state.schema import VERSION

log = logging.getLogger(__name__)

CHUNK_BYTES = 500_000  # A table value over 1,000,000 bytes kills a Faust worker.
_FAST_LEVEL = -1
_EVERY_SECONDS = 60
_MOST_TIME_SHARE = 0.1
_KEY = re.compile(rb"(\d{1,19})/(\d{1,19})/(\d{1,19})/(\w+)/(manifest|\d+)")


def is_due(age_seconds: float, has_unsaved_findings: bool, save_seconds: Iterable[float]) -> bool:
    """Whether to write a checkpoint now.

    `save_seconds` has the cost for each of the worker's partitions, since an outage gives findings in all at once.
    """
    is_wanted = has_unsaved_findings or age_seconds >= _EVERY_SECONDS
    return is_wanted and age_seconds * _MOST_TIME_SHARE >= sum(save_seconds)


def to_entries(partition: int, checkpoint: Checkpoint) -> dict[bytes, bytes]:
    """Returns the table entries in the order to write them, with the manifest last."""
    packed = zstandard.compress(encode(checkpoint), _FAST_LEVEL)
    digest = hashlib.sha256(packed).hexdigest()
    stem = f"{partition}/{checkpoint.position.epoch}/{checkpoint.position.next_offset}/{digest[:8]}"
    starts = range(0, len(packed), CHUNK_BYTES)
    entries = {f"{stem}/{n}".encode(): packed[start : start + CHUNK_BYTES] for n, start in enumerate(starts)}
    manifest = {"schema": VERSION, "chunks": len(entries), "sha256": digest}
    return entries | {f"{stem}/manifest".encode(): orjson.dumps(manifest)}


def keys_of(partition: int, keys: Iterable[bytes]) -> dict[bytes, Position]:
    matches = (_KEY.fullmatch(key) for key in keys if isinstance(key, bytes))
    return {m[0]: Position(int(m[2]), int(m[3])) for m in matches if m and int(m[1]) == partition}


def outdated_keys(partition: int, keys: Iterable[bytes], now: Position) -> list[bytes]:
    """Returns the keys of the partition's checkpoints from before `now`."""
    return [key for key, position in keys_of(partition, keys).items() if position < now]


def load_newest(
    partition: int,
    table: Mapping[bytes, bytes],
    after: Position | None = None,
    on_bad: Callable[[], None] = lambda: None,
) -> Checkpoint | None:
    """Returns the newest complete checkpoint, if there is one beyond `after`."""
    manifests = [(at, key) for key, at in keys_of(partition, table).items() if key.endswith(b"manifest")]
    for position, key in sorted(manifests, reverse=True):
        if after is not None and position <= after:
            break
        try:
            return _load(key, table)
        except (ValueError, RecursionError, zstandard.ZstdError) as error:
            on_bad()
            log.warning(
                "partition %d: skipping the checkpoint at offset %d: %s",
                partition,
                position.next_offset,
                error,
            )
    return None


def _load(manifest_key: bytes, table: Mapping[bytes, bytes]) -> Checkpoint:
    manifest = orjson.loads(table[manifest_key])
    version = _version_of(table[manifest_key])
    if version not in range(1, VERSION + 1):
        raise ValueError("its format is not one that this release reads")
    stem = manifest_key.removesuffix(b"manifest")
    chunks = sorted((key for key in table if key.startswith(stem) and key != manifest_key), key=lambda k: (len(k), k))
    packed = b"".join(table[key] or b"" for key in chunks)
    if hashlib.sha256(packed).hexdigest() != manifest.get("sha256"):
        raise ValueError("it is incomplete")
    return decode(zstandard.decompress(packed), version)


def _version_of(manifest: bytes | None) -> int:
    """Returns a manifest's schema version, or 0 if the value is not a manifest."""
    with suppress(ValueError, LookupError, TypeError):
        return int(orjson.loads(manifest or b"")["schema"])
    return 0
