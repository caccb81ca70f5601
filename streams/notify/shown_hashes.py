"""Which incidents a receiver shows, small enough to be committed with its offset.

The hashes stand in for the ledger while the deliveries topic is down, so that a takeover loses and repeats no page.
"""

import base64
import hashlib
from collections.abc import Collection

_HASH_BYTES = 5
# A broker takes 4,096 characters with an offset unless it is set otherwise.
MAX_HASHES = 600


def hash_of(incident_id: str) -> bytes:
    return hashlib.sha256(incident_id.encode()).digest()[:_HASH_BYTES]


def encode_hashes(hashes: Collection[bytes], is_complete: bool) -> str:
    state = "all" if is_complete and len(hashes) <= MAX_HASHES else "some"
    return f"1:{state}:{base64.b64encode(b''.join(sorted(hashes)[:MAX_HASHES])).decode()}"


def decode_hashes(note: str) -> tuple[set[bytes], bool]:
    """And whether they are complete. An offset that was set with Kafka's own tools has no such note."""
    try:
        version, state, encoded = note.split(":")
        packed = base64.b64decode(encoded, validate=True) if version == "1" else b""
    except ValueError:
        return set(), False
    return {packed[n : n + _HASH_BYTES] for n in range(0, len(packed), _HASH_BYTES)}, state == "all"
