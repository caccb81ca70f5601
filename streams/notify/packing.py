"""The stored form of a ledger: a version byte, then MessagePack under zstd."""

from typing import TypeVar

import msgspec
import zstandard

T = TypeVar("T")

_MAX_BYTES = 256 * 2**20


def pack(content: object, version: int) -> bytes:
    return bytes([version]) + zstandard.compress(msgspec.msgpack.encode(content))


def unpack(stored: bytes, version: int, kind: type[T]) -> T:
    """Decodes what `pack` wrote. Raises ValueError with the reason if that is not possible."""
    if stored[:1] != bytes([version]):
        raise ValueError("its format is not one that this release reads")
    try:
        if not 0 <= zstandard.frame_content_size(stored[1:]) <= _MAX_BYTES:
            raise ValueError("it is too large")
        return msgspec.msgpack.decode(zstandard.decompress(stored[1:]), type=kind)
    except (zstandard.ZstdError, msgspec.MsgspecError, RecursionError):
        raise ValueError("it is damaged") from None
