"""Runs blocking calls in threads that never delay the exit of the process."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def in_daemon_thread(call: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but Ctrl-C does not have to wait for the thread."""
    return await asyncio.wrap_future(start_daemon_thread(call))


def start_daemon_thread(call: Callable[[], T]) -> Future[T]:
    """Starts the call in a new daemon thread, and returns a future of its result."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
