"""Keeps a service running when its standard output or error is closed, is on a full disk, or is not read."""

import errno
import io
import logging
import os
import select
import sys
from typing import Any, TextIO

from streams.errors import describe_os_error

log = logging.getLogger(__name__)

# A slow reader loses nothing within this time, and a reader that has stopped delays a notification only once.
_PATIENCE_SECONDS = 3


class _LossyFile(io.FileIO):
    """Drops what it cannot write. It keeps trying, as a full disk may be cleared."""

    def __init__(self, descriptor: int, title: str, may_wait: bool) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._title, self._may_wait = title, may_wait
        self._is_failing = self._is_mid_line = False

    def write(self, data: Any, /) -> int:
        try:
            if self._is_failing and self._is_mid_line:
                self._write(b"\n")  # A line that was cut short must not spoil the next.
                self._is_mid_line = False
            written = self._write(data)
        except OSError as error:
            if self._title and not self._is_failing:
                log.error("cannot write to %s: %s; going on without it", self._title, describe_os_error(error))
            self._is_failing = True
            return len(data)
        self._is_failing, self._is_mid_line = False, bytes(data[written - 1 : written]) != b"\n"
        return written

    def _write(self, data: Any) -> int:
        if self._may_wait:
            return os.write(self.fileno(), data)
        # Not O_NONBLOCK, which would be set for the shell too. A pipe that is ready takes this much at once.
        if not select.select([], [self], [], 0 if self._is_failing else _PATIENCE_SECONDS)[1]:
            raise OSError(errno.EAGAIN, "nothing reads it")
        return os.write(self.fileno(), data[: select.PIPE_BUF])


def _lossy(stream: TextIO, title: str = "", may_wait: bool = True) -> TextIO:
    file = io.BufferedWriter(_LossyFile(stream.fileno(), title, may_wait))
    return io.TextIOWrapper(file, stream.encoding, "backslashreplace", line_buffering=True)


def set_up_outputs() -> None:
    """Prepares standard output and error, so that no command fails because its log cannot be written."""
    # A descriptor that is closed from the start would go to the next socket, which would then be printed to.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    sys.stdout = sys.stdout or os.fdopen(1, "w", closefd=False)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.stderr = _lossy(sys.stderr or os.fdopen(2, "w", closefd=False))


def outlive_standard_output(may_wait: bool) -> None:
    """Drops output that cannot be written, for a command that has more to do than print."""
    sys.stdout = _lossy(sys.stdout, "standard output", may_wait)


def outlive_unread_log() -> None:
    """Drops log lines that nobody reads, as happens in a container when its node's disk is full."""
    sys.stderr = _lossy(sys.stderr, may_wait=False)
