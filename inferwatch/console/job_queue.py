"""Limits costly work: in each queue one job runs, a few wait, and the rest are refused."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from streams.threads import in_daemon_thread

T = TypeVar("T")


class BusyError(Exception):
    pass


class JobQueue:
    def __init__(self, most_jobs: int) -> None:
        self._most_jobs, self._turn = most_jobs, asyncio.Lock()
        self._jobs: dict[Hashable, asyncio.Task[Any]] = {}

    def start(self, key: Hashable, call: Callable[[], T]) -> "asyncio.Task[T]":
        """Starts a job, or returns the job that is already under way for the same key."""
        if key not in self._jobs:
            if len(self._jobs) >= self._most_jobs:
                raise BusyError("The console is busy with other such requests. Try again in a moment.")
            self._jobs[key] = asyncio.create_task(self._run(key, call))
        return self._jobs[key]

    async def run(self, key: Hashable, call: Callable[[], T]) -> T:
        # A thread cannot be stopped, so its job blocks the queue even if nobody waits for it.
        return await asyncio.shield(self.start(key, call))

    async def _run(self, key: Hashable, call: Callable[[], T]) -> T:
        try:
            async with self._turn:
                return await in_daemon_thread(call)
        finally:
            del self._jobs[key]
