"""Finds the files in the given files, folders, archives and pipes. An archive is never unpacked to disk."""

import io
import os
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import datetime, tzinfo
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple, cast

import zstandard

from streams.errors import InputError, describe_os_error
from streams.recordings.files import Opener, name_of, open_content, open_file

MAX_FILES = 200_000
MAX_UNPACKED_BYTES, MAX_HELD_BYTES = 4 * 2**30, 256 * 2**20
_STEP_BYTES, _DICTIONARY_BYTES = 2**20, 2**17
_TAR_MARK = slice(257, 262)
_ZIP_MARKS = (b"PK\x03\x04", b"PK\x05\x06")


class InputFile(NamedTuple):
    name: str
    path: PurePath | None
    modified_ms: int | None
    size_bytes: int
    open: Opener
    # Whether the user named this file itself, and not just its folder or archive.
    is_named: bool = False
    is_pipe: bool = False


class Unpacker:
    """Lists the input files of one replay, within limits that apply to all of them.

    Zips stay open until `stack` closes.
    """

    def __init__(self, zone: tzinfo, stack: ExitStack, streams_on: Callable[[bytes], bool]) -> None:
        """`streams_on` decides from a pipe's first line whether one pass is enough.

        Any other pipe is held in memory.
        """
        self._zone, self._stack, self._streams_on = zone, stack, streams_on
        self._files = self._unpacked_bytes = self._held_bytes = 0
        self._dictionary: zstandard.ZstdCompressionDict | None = None

    def files_in(self, path: Path) -> Iterator[InputFile]:
        if str(path) != "-" and path.is_dir():
            for file in _walk(path):
                yield from self._opened_up(self._on_disk(file, PurePath(path.resolve().name, file.relative_to(path))))
        elif str(path) != "-" and path.is_file():
            place = PurePath(path.absolute().parent.name, path.name)
            yield from self._opened_up(self._on_disk(path, place)._replace(is_named=True))
        else:
            found = self._piped(path)
            yield from [found] if found.is_pipe else self._opened_up(found)

    def _on_disk(self, file: Path, place: PurePath) -> InputFile:
        self._count(str(file), 0)
        stat = file.stat()
        return InputFile(str(file), place, stat.st_mtime_ns // 10**6, stat.st_size, partial(open_file, file))

    def _piped(self, path: Path) -> InputFile:
        name = name_of(path)
        content, _ = self._stack.enter_context(open_content(name, partial(open_file, path)))
        if self._streams_on(content.peek().partition(b"\n")[0]):
            return InputFile(name, None, None, 0, lambda: content, is_named=True, is_pipe=True)
        return InputFile(name, place_of_pipe(path), None, *self._held(name, content), is_named=True)

    def _opened_up(self, found: InputFile) -> Iterator[InputFile]:
        try:
            with open_content(found.name, found.open) as (content, _):
                start = content.read(_TAR_MARK.stop)
        except InputError:
            start = b""  # The file's reader will report what is wrong.
        if start[_TAR_MARK] == b"ustar":
            members = self._of_tar(found)
        elif start.startswith(_ZIP_MARKS):
            members = self._of_zip(found)
        else:
            yield found
            return
        try:
            yield from (each for each in members if each.path and not _is_hidden(each.path))
        except (tarfile.TarError, zipfile.BadZipFile, UnicodeError) as error:
            raise InputError(f"{found.name} is damaged: {error}") from None

    def _of_tar(self, archive: InputFile) -> Iterator[InputFile]:
        """Yields a tar's members. A tar can be read only from its start, so they are held in memory."""
        with open_content(archive.name, archive.open) as (content, _), tarfile.open(fileobj=content, mode="r|") as tar:
            while member := tar.next():
                cast(Any, tar).members.clear()  # tarfile would keep them all.
                self._count(archive.name, member.size)
                if member.isfile() and (file := tar.extractfile(member)):
                    held = self._held(archive.name, file, is_counted=True)
                    yield _member(archive, member.name, round(member.mtime * 1000), *held)

    def _of_zip(self, archive: InputFile) -> Iterator[InputFile]:
        file = self._stack.enter_context(archive.open())
        opened = zipfile.ZipFile(file if file.seekable() else io.BytesIO(file.read(MAX_HELD_BYTES)))
        if "xl/workbook.xml" in opened.namelist():
            if archive.is_named:
                raise InputError(f"{archive.name} is an Excel workbook: save its sheet as CSV, and give that")
            yield archive
            return
        for member in opened.infolist():
            self._count(archive.name, member.file_size)
            if not member.is_dir():
                opener = partial(_open_member, archive.name, opened, member)
                yield _member(archive, member.filename, self._time_of(member), member.file_size, opener)

    def _time_of(self, member: zipfile.ZipInfo) -> int | None:
        try:
            return round(datetime(*member.date_time, tzinfo=self._zone).timestamp() * 1000)
        except ValueError:
            return None

    def _held(self, name: str, file: IO[bytes], is_counted: bool = False) -> tuple[int, Opener]:
        piece = file.read(_STEP_BYTES)
        # Bodies differ in little but their numbers, and shrink to a fifth with an earlier body as the dictionary.
        if self._dictionary is None and b"# TYPE" in piece:
            self._dictionary = zstandard.ZstdCompressionDict(piece[:_DICTIONARY_BYTES], zstandard.DICT_TYPE_RAWCONTENT)
        dictionary, held, size_bytes = self._dictionary, bytearray(), 0
        compressor = zstandard.ZstdCompressor(dict_data=dictionary).compressobj()
        while piece:
            size_bytes += len(piece)
            held += compressor.compress(piece)
            self._count(name, 0 if is_counted else len(piece), files=0)
            if self._held_bytes + len(held) > MAX_HELD_BYTES:
                raise InputError(
                    f"{name} needs over {MAX_HELD_BYTES >> 20} MiB of memory, which is the limit; unpack it first"
                )
            piece = file.read(_STEP_BYTES)
        packed = bytes(held + compressor.flush())
        self._held_bytes += len(packed)

        def reopen() -> io.BufferedReader:
            return io.BufferedReader(cast(io.RawIOBase, zstandard.ZstdDecompressor(dictionary).stream_reader(packed)))

        return size_bytes, reopen

    def _count(self, name: str, size_bytes: int, files: int = 1) -> None:
        self._files, self._unpacked_bytes = self._files + files, self._unpacked_bytes + size_bytes
        if self._files > MAX_FILES:
            raise InputError(
                f"{name}: there are over {MAX_FILES:,} files, which is the limit; give only those of the incident"
            )
        if self._unpacked_bytes > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{name} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB, which is the limit; unpack it first"
            )


def place_of_pipe(path: Path) -> PurePath | None:
    """Returns the path that names a pipe's pod. Each `<(…)` of the shell gets a different name."""
    if str(path) in ("-", "/dev/stdin"):
        return None
    return PurePath(f"pipe-{path.name}" if path.name.isdecimal() else path.name)


def _member(archive: InputFile, name: str, modified_ms: int | None, size_bytes: int, opener: Opener) -> InputFile:
    folder = archive.path.name.partition(".")[0] if archive.path else ""
    return InputFile(
        f"{archive.name}/{name}", PurePath(folder, name.replace("\\", "/").lstrip("/")), modified_ms, size_bytes, opener
    )


def _open_member(name: str, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> io.BufferedReader:
    try:
        return io.BufferedReader(cast(io.RawIOBase, archive.open(member)))
    except RuntimeError:
        raise InputError(f"{name} has a password, or uses an unsupported compression; unpack it") from None


def _is_hidden(path: PurePath) -> bool:
    return path.name.startswith(".") or "__MACOSX" in path.parts


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {describe_os_error(error)}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        yield from (
            file for name in sorted(names) if not name.startswith(".") and (file := Path(parent, name)).is_file()
        )
