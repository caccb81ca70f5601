"""Exponential backoff, for loops that keep retrying."""

import random


class Backoff:
    """A delay that doubles after each failure, up to a limit. The caller does the waiting."""

    def __init__(self, first_seconds: float, max_seconds: float, *, jitter: bool = False) -> None:
        self._first_seconds, self._max_seconds, self._jitter = first_seconds, max_seconds, jitter
        self.reset()

    def reset(self) -> None:
        """Returns to the first delay, after a success."""
        self.failures, self._seconds = 0, self._first_seconds

    def next_seconds(self) -> float:
        """Counts a failure and returns the delay before the next try. Jitter takes up to half of the delay off."""
        seconds = min(self._seconds, self._max_seconds)
        self.failures, self._seconds = self.failures + 1, 2 * seconds
        return seconds * random.uniform(0.5, 1) if self._jitter else seconds
