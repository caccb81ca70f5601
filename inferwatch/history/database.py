"""An SQLite database of bounded size. A write that fails is logged and never raises, because paging must go on."""

import logging
import math
import sqlite3
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from streams.errors import InputError

log = logging.getLogger(__name__)

VERSION = 1
_DAMAGED = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
_LOG_BYTES, _WARN_EVERY_SECONDS = 8 * 2**20, 3600
# An event is written before its page is sent, so another program's lock must not be waited out.
_WAIT_MS = 10
# The rest leaves room for the write-ahead log and for the write that is under way.
_USED_SHARE = 0.9


class Layout(NamedTuple):
    file_name: str
    tables: str
    # Statements that delete a little of the oldest. They run until the database is small enough.
    shrinking: Sequence[str]
    most_bytes_on_disk: int
    most_bytes_in_memory: int


class Database:
    """A database that any thread may use. Without a folder, it is kept in memory."""

    def __init__(self, layout: Layout, folder: Path | None, is_read_only: bool = False) -> None:
        self._layout, self._path = layout, folder / layout.file_name if folder else None
        self._lock, self._warned_at = threading.Lock(), -math.inf
        if is_read_only and self._path:
            self._connection = _open_to_read(self._path)
        else:
            self._connection = self._open()

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def read(self, query: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                return self._connection.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise InputError(f"cannot read {self._path or 'the history'}: {error}") from None

    def write(self, *statements: tuple[str, Iterable[Sequence[object]]]) -> bool:
        """Runs each statement for each of its rows, in one transaction. Returns whether that worked."""
        with self._lock:
            try:
                with self._connection:
                    for statement, rows in statements:
                        self._connection.executemany(statement, rows)
                    self._shrink()
            except sqlite3.Error as error:
                self._note_failure(error)
                return False
            return True

    def _shrink(self) -> None:
        """Deletes the oldest rows until the data fits. SQLite reuses the freed pages, so the file stops growing."""
        connection, layout = self._connection, self._layout
        most_bytes = _USED_SHARE * (layout.most_bytes_on_disk if self._path else layout.most_bytes_in_memory)
        used = "SELECT (page_count - freelist_count) * page_size "
        used += "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        while connection.execute(used).fetchone()[0] > most_bytes:
            if not sum(connection.execute(statement).rowcount for statement in layout.shrinking):
                return

    def _open(self) -> sqlite3.Connection:
        try:
            return self._connect()
        except sqlite3.Error as error:
            cause = error
        if _is_damage(cause) and self._set_aside():
            with suppress(sqlite3.Error):
                return self._connect()
        log.warning("cannot use %s: %s. New history is kept in memory, and lost at a restart", self._path, cause)
        self._path = None
        return self._connect()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path or ":memory:", timeout=1, check_same_thread=False)
        try:
            _check_version(connection)
            # With a write-ahead log a commit survives a kill without waiting for the disk, and readers hold up nothing.
            connection.executescript(
                f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = {_LOG_BYTES};"
                f"PRAGMA temp_store = MEMORY; {self._layout.tables}; PRAGMA user_version = {VERSION};"
                f"PRAGMA busy_timeout = {_WAIT_MS}"
            )
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _note_failure(self, error: sqlite3.Error) -> None:
        if _is_damage(error):
            self._connection.close()
            self._set_aside()
            self._connection = self._open()
        elif time.monotonic() - self._warned_at > _WARN_EVERY_SECONDS:
            self._warned_at = time.monotonic()
            log.warning("cannot save history in %s: %s. Paging goes on, with a gap in the history", self._path, error)

    def _set_aside(self) -> bool:
        assert self._path is not None
        try:
            kept = self._path.replace(f"{self._path}.damaged")
        except OSError:
            return False
        log.warning("%s is damaged, and kept as %s. A new one takes its place", self._path, kept.name)
        return True


def _open_to_read(path: Path) -> sqlite3.Connection:
    if not path.is_file():
        if (path.parent / "lock").is_file():
            raise InputError(
                f"{path.parent} holds no history yet; run `inferwatch watch --state` of this release on it"
            )
        raise InputError(f"{path.parent} holds no history; give the folder of `inferwatch watch --state`")
    try:
        connection = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, check_same_thread=False)
        _check_version(connection)
    except sqlite3.Error as error:
        raise InputError(f"cannot read {path}: {error}") from None
    return connection


def _check_version(connection: sqlite3.Connection) -> None:
    if connection.execute("PRAGMA user_version").fetchone()[0] > VERSION:
        raise sqlite3.DatabaseError("a later release wrote it")


def _is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(_DAMAGED)
