"""Writes a recording so that `kill -9` loses no more than the round being written."""

import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import IO, NamedTuple

import zstandard

from streams.errors import InputError, describe_os_error
from streams.recordings import native

_PLAIN_SUFFIXES = (".jsonl", ".ndjson", ".json")


class _Codec(NamedTuple):
    compress: Callable[[bytes], bytes]
    # Flushes all buffered data without ending the file.
    sync: Callable[[], bytes]
    finish: Callable[[], bytes]


def _codec(suffix: str) -> _Codec:
    if suffix == ".zst":
        # The compression window must reach back to the same pod's lines in the previous round.
        parameters = zstandard.ZstdCompressionParameters.from_level(3, window_log=24, write_checksum=True)
        zstd = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
        return _Codec(zstd.compress, lambda: zstd.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK), zstd.flush)
    if suffix == ".gz":
        gzip = zlib.compressobj(4, wbits=31)
        return _Codec(gzip.compress, lambda: gzip.flush(zlib.Z_SYNC_FLUSH), gzip.flush)
    if suffix == ".xz":
        streams = [lzma.LZMACompressor(preset=1)]

        def next_stream() -> bytes:  # xz cannot flush without ending its stream.
            streams.append(lzma.LZMACompressor(preset=1))
            return streams.pop(0).flush()

        return _Codec(lambda data: streams[0].compress(data), next_stream, next_stream)
    return _Codec(bytes, bytes, bytes)


@dataclass(frozen=True)
class Destination:
    path: Path
    overwrite: bool = False
    rotate_bytes: int | None = None
    rotate_ms: int | None = None

    @property
    def rotates(self) -> bool:
        return bool(self.rotate_bytes or self.rotate_ms)


class RecordingWriter:
    """Writes a recording. A bad path is rejected at once, but no file is created or replaced before the first write."""

    def __init__(self, destination: Destination, is_raw: bool = False) -> None:
        self._destination, self._header = destination, [] if is_raw else [native.HEADER]
        path = destination.path
        is_named = is_raw or path.suffix in (".gz", ".xz", *_PLAIN_SUFFIXES)
        self._suffix = path.suffix if is_named else ".zst"
        self._codec = _codec("")
        self._file: IO[bytes] | None = None
        self._opened_at_ms = self._size_bytes = 0
        self.rotates = destination.rotates
        # The first and the latest file that were written.
        self.paths: list[Path] = []
        if str(path) == "-":
            raise InputError("a recording goes to a file, not to standard output")
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"cannot write {path}: {'it is a folder' if path.is_dir() else 'no such folder'}")
        if path.exists() and not (destination.overwrite or destination.rotates):
            raise InputError(f"{path} exists: choose another name, or add --overwrite")

    def write(self, lines: Iterable[bytes], time_ms: int) -> None:
        with self._explained():
            if self._file is None:
                self._file, self._codec = self._open(time_ms), _codec(self._suffix)
                self._opened_at_ms, self._size_bytes, lines = time_ms, 0, [*self._header, *lines]
            self._size_bytes += self._file.write(self._codec.compress(b"".join(line + b"\n" for line in lines)))

    def write_entry(self, entry: native.Entry) -> None:
        self.write(native.encode(entry), entry.record.time_ms)

    def writing(self, entries: Iterable[native.Entry]) -> Iterator[native.Entry]:
        """Writes each entry and then yields it."""
        for entry in entries:
            self.write_entry(entry)
            yield entry

    def end_round(self, next_round_ms: int) -> None:
        """Flushes to the operating system, and closes the file if it is large or old enough to rotate."""
        if self._file is None:
            return
        with self._explained():
            self._size_bytes += self._file.write(self._codec.sync())
            self._file.flush()
        most_bytes, most_ms = self._destination.rotate_bytes, self._destination.rotate_ms
        if (most_bytes and self._size_bytes >= most_bytes) or (
            most_ms and next_round_ms - self._opened_at_ms >= most_ms
        ):
            self.close()

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with self._explained(), file:
                file.write(self._codec.finish())

    def _open(self, time_ms: int) -> IO[bytes]:
        path, mode = self._destination.path, "wb" if self._destination.overwrite else "xb"
        if self._destination.rotates:
            stem, dot, suffixes = path.name.partition(".")
            stem += datetime.fromtimestamp(time_ms // 1000, UTC).strftime("-%Y%m%dT%H%M%SZ")
            names = (path.with_name(f"{stem}{f'_{number}' if number else ''}{dot}{suffixes}") for number in count())
            path, mode = next(name for name in names if not name.exists()), "xb"
        self.paths = [*self.paths[:1], path]
        return path.open(mode)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot write {self._destination.path}: {describe_os_error(error)}") from None
