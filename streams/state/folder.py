"""Named values on disk that outlast a kill at any moment, and the loss of any one file."""

import fcntl
import hashlib
import logging
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from streams.errors import InputError, describe_os_error

log = logging.getLogger(__name__)

_HEADER = b"inferwatch state 1\n"
_DIGEST_BYTES = hashlib.sha256().digest_size
_LONGEST_STEM = 160


class StateFolder:
    """Each value is in two checksummed files. The first is always written first, so it is never the older.

    Threads may use different names at once. The folder is this object's until `close`, or the end of the process.
    """

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self._unwritten: set[str] = set()
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
            self._lock = (self.path / "lock").open("ab")
        except OSError as error:
            cause = "it is not a folder" if isinstance(error, FileExistsError) else describe_os_error(error)
            raise InputError(f"cannot keep state in {path}: {cause}") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            self.close()
            cause = "another watch is using it" if isinstance(error, BlockingIOError) else describe_os_error(error)
            raise InputError(f"cannot keep state in {path}: {cause}") from None

    def close(self) -> None:
        self._lock.close()

    def write(self, name: str, content: bytes) -> str | None:
        """Saves a value, and returns the cause if it was not saved. It never raises, so a bad disk stops no page."""
        stored, is_saved = _HEADER + hashlib.sha256(content).digest() + content, False
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            for copy in _copies(self.path, name):
                _replace(copy, stored)
                is_saved = True  # The first copy is the one that is read.
        except OSError as error:
            if not self._unwritten:
                log.warning(
                    "cannot save state in %s: %s. Paging goes on, but a restart may repeat a page",
                    self.path,
                    describe_os_error(error),
                )
            self._unwritten.add(name)
            return None if is_saved else describe_os_error(error)
        if self._unwritten == {name}:
            log.info("saving state in %s again", self.path)
        self._unwritten.discard(name)
        return None

    def read(self, name: str) -> bytes | None:
        """Returns a value, or None if it has no intact copy. A damaged, missing or older copy is repaired."""
        copies = _copies(self.path, name)
        if not any(map(os.path.lexists, copies)):
            return None
        contents = [_content_of(copy) for copy in copies]
        content = next((each for each in contents if each is not None), None)
        for copy in (copy for copy, each in zip(copies, contents, strict=True) if each is None):
            fault = f"is damaged, and kept as {kept.name}" if (kept := _set_aside(copy)) else "is missing"
            outcome = "There is no intact copy, so this state is lost" if content is None else "The other copy is used"
            log.warning("%s %s. %s", copy, fault, outcome)
        if content is not None and contents[0] != contents[1]:
            self.write(name, content)
        return content

    def delete(self, name: str) -> None:
        for copy in _copies(self.path, name):
            with suppress(OSError):
                copy.unlink()


def peek(path: Path, name: str) -> bytes | None:
    """Reads a value from a folder that another process may be using. It mends nothing and takes no lock."""
    return next((content for content in map(_content_of, _copies(path, name)) if content is not None), None)


def _copies(path: Path, name: str) -> tuple[Path, Path]:
    stem = quote(name, safe="", errors="backslashreplace")
    if len(stem) > _LONGEST_STEM:
        stem = f"{stem[:_LONGEST_STEM]}-{hashlib.sha256(stem.encode()).hexdigest()[:16]}"
    return path / f"{stem}.a", path / f"{stem}.b"


def _replace(path: Path, stored: bytes) -> None:
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(stored)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise
    with suppress(OSError):  # Some network file systems cannot sync a folder, and the file is in place all the same.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _content_of(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    content = stored[len(_HEADER) + _DIGEST_BYTES :]
    return content if stored.startswith(_HEADER + hashlib.sha256(content).digest()) else None


def _set_aside(path: Path) -> Path | None:
    try:
        return path.replace(path.with_name(f"{path.name}.damaged"))
    except OSError:
        return None
