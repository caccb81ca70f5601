"""Tells several processes that answer in turn behind one URL from one that restarts."""

from dataclasses import dataclass, field
from itertools import pairwise

from detectors.scales import REACTION_MS, SEVERAL

START_TIME_JITTER_SECONDS = 5  # A process's start time is worked out from the host's boot time, which drifts.
_KEPT = 8


@dataclass(slots=True)
class Processes:
    earlier_starts_seconds: list[float] = field(default_factory=list)
    # What the counters fell to, each time that they fell with no scrape lost.
    landings: list[float] = field(default_factory=list)
    changed_at_ms: int = 0
    several_since_ms: int | None = None

    def note_change(self, now_ms: int, left: float | None, found: float | None, landing: float | None) -> None:
        """Records that another process has answered.

        `left` and `found` are start times. A restart never brings an earlier process back.
        """
        if now_ms - self.changed_at_ms > REACTION_MS:
            self.landings, self.several_since_ms = [], None
        self.changed_at_ms = now_ms
        if left and found:
            is_back = any(abs(found - each) <= START_TIME_JITTER_SECONDS for each in self.earlier_starts_seconds)
            self.earlier_starts_seconds = [*self.earlier_starts_seconds[1 - _KEPT :], left]
        else:
            self.landings = [] if landing is None else [*self.landings[1 - SEVERAL :], landing]
            # Two restarts land in rising order half of the time.
            is_back = len(self.landings) == SEVERAL and all(a < b for a, b in pairwise(self.landings))
        if is_back and self.several_since_ms is None:
            self.several_since_ms = now_ms

    def are_several(self, now_ms: int) -> bool:
        # A balancer may stay with one backend for minutes.
        return self.several_since_ms is not None and now_ms - self.changed_at_ms <= REACTION_MS
