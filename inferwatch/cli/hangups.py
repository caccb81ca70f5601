"""Keeps SIGHUP from ending a service, also while it starts and stops."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


def hold_hangups(config_path: Path | None) -> None:
    """Blocks SIGHUP, so that a signal which arrives during the imports waits for `answering_hangups`."""
    # Without a file there is nothing to read again, and closing the terminal should end the command.
    if config_path or not (os.isatty(1) or os.isatty(2)):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])


@contextmanager
def answering_hangups(loop: "AbstractEventLoop", answer: Callable[[], None] | None) -> Iterator[None]:
    """Calls `answer` on each SIGHUP. It does nothing unless `hold_hangups` has blocked the signal."""
    if not answer or signal.SIGHUP not in signal.pthread_sigmask(signal.SIG_BLOCK, []):
        yield
        return
    loop.add_signal_handler(signal.SIGHUP, answer)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
    try:
        yield
    finally:
        loop.remove_signal_handler(signal.SIGHUP)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
