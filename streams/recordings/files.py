"""Reads the lines of a recording, whether it is plain or compressed."""

import bz2
import codecs
import gzip
import io
import logging
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, cast

import webencodings
import zstandard

from streams.errors import InputError, describe_os_error
from streams.parsing.reading import MAX_BODY_BYTES

log = logging.getLogger(__name__)

_MAX_LINE_CHARS = 2 * MAX_BODY_BYTES
_PROGRESS_CHARS = 2**16  # Asking a file for its position is a system call.
_ZSTD_STEP_BYTES = 256  # This much input unpacks to at most 8 MiB, and damage loses no more than its own step.
_DAMAGE = (lzma.LZMAError, gzip.BadGzipFile, zlib.error, zstandard.ZstdError, zipfile.BadZipFile, EOFError)

# TextIOWrapper, which splits and bounds the lines, takes a decoder only by a codec's name.
_ENCODING = "inferwatch_text"
_CODEC = codecs.CodecInfo(
    webencodings.UTF8.codec_info.encode,
    webencodings.UTF8.codec_info.decode,
    incrementaldecoder=partial(webencodings.IncrementalDecoder, "utf-8"),
)
codecs.register({_ENCODING: _CODEC}.get)

Opener = Callable[[], io.BufferedReader]


def name_of(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def open_file(path: Path) -> io.BufferedReader:
    """Opens a file for reading. The path `-` means standard input."""
    return open(sys.stdin.fileno(), "rb", closefd=False) if str(path) == "-" else path.open("rb")


@contextmanager
def open_content(name: Path | str, opener: Opener) -> Iterator[tuple[io.BufferedReader, io.BufferedReader]]:
    """Opens a file and yields its decompressed content together with the underlying file."""
    try:
        with opener() as file:
            yield io.BufferedReader(_decompressed(file), 2**16), file
    except _DAMAGE as error:
        raise InputError(f"{name} is damaged: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {describe_os_error(error)}") from None


@contextmanager
def open_text(path: Path | str, opener: Opener | None = None) -> Iterator[tuple[IO[str], io.BufferedReader]]:
    """Opens a file and yields its text together with the underlying file. With `opener`, the path is only a name."""
    with open_content(path, opener or partial(open_file, Path(path))) as (content, file):
        yield io.TextIOWrapper(content, _ENCODING, errors="replace"), file


def read_head(name: str, opener: Opener, most_chars: int) -> str:
    """Returns the start of a file's text. Damage after the first line is left for the full read to report."""
    with open_text(name, opener) as (text, _), io.StringIO() as head:
        with suppress(EOFError):
            head.write(text.readline(most_chars))
        with suppress(*_DAMAGE):
            while head.tell() < most_chars and head.write(text.readline(most_chars - head.tell())):
                pass
        return head.getvalue()


def read_lines(
    path: Path | str, on_progress: Callable[[int], None] | None = None, opener: Opener | None = None
) -> Iterator[tuple[int, str]]:
    """Yields each line that is not blank, with its number. `on_progress` is called with the bytes read so far."""
    number = unreported_chars = 0
    with open_text(path, opener) as (text, file):
        try:
            while line := text.readline(_MAX_LINE_CHARS):
                number += 1
                if len(line) == _MAX_LINE_CHARS:
                    raise InputError(f"{path}, line {number}: longer than {_MAX_LINE_CHARS >> 20} MiB")
                unreported_chars += len(line)
                if on_progress and unreported_chars >= _PROGRESS_CHARS:
                    on_progress(file.tell())
                    unreported_chars = 0
                if not line.isspace():
                    yield number, line
            if on_progress:
                on_progress(file.tell())
        except EOFError:
            log.warning("%s is cut off after line %d; reading the lines before the cut", path, number)
        except _DAMAGE as error:
            if not number:
                raise
            log.warning("%s is damaged after line %d (%s); reading the lines before the damage", path, number, error)


class _Unbuffered(io.RawIOBase):
    """Passes on each piece as it is decompressed, so that a truncated file loses nothing before the cut."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        return self._stream.readinto1(buffer)


class _ZstdFrames(io.RawIOBase):
    """Decompresses zstd frames and detects truncation, which zstandard's own reader treats as a normal end."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self._ready = file, io.BytesIO()
        self._frame = zstandard.ZstdDecompressor().decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while not (count := self._ready.readinto(buffer)):
            packed = (self._frame.eof and self._frame.unused_data) or self._file.read1(_ZSTD_STEP_BYTES)
            if not packed:
                if self._frame.eof:
                    return 0
                raise EOFError("it ends within a frame")
            if self._frame.eof:
                self._frame = zstandard.ZstdDecompressor().decompressobj()
            self._ready = io.BytesIO(self._frame.decompress(packed))
        return count


def _decompressed(file: io.BufferedReader) -> io.RawIOBase:
    """Picks a decompressor by the file's content, as a file's name is often wrong after a download."""
    magic = file.peek(6)[:6]
    stream: object = file
    if magic.startswith(b"\x1f\x8b"):
        stream = gzip.GzipFile(fileobj=file)
    elif magic.startswith(b"\xfd7zXZ"):
        stream = lzma.LZMAFile(file)  # noqa: SIM115
    elif magic.startswith(b"BZh") and magic[4:] == b"1A":
        stream = bz2.BZ2File(file)
    elif magic.startswith(b"\x28\xb5\x2f\xfd"):
        return _ZstdFrames(file)
    return _Unbuffered(cast(io.BufferedIOBase, stream))
