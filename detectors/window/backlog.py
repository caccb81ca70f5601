"""The queue that a hang or an outage leaves behind, which belongs to that fault for as long as it drains."""

from dataclasses import dataclass

from detectors.scales import REACTION_MS
from detectors.window.periods import PERIOD_MS

BUSY_QUEUE = 2  # A busy engine often has a request or two waiting for its next step.
# A queue that grows this far past what was left is an overload of its own.
_REGROWN_FACTOR, _REGROWN_REQUESTS = 1.2, 10


@dataclass(slots=True)
class Backlog:
    # The last round of the fault that left it.
    since_ms: int
    peak: float = 0.0
    lowest: float = 0.0
    lowest_at_ms: int = 0

    def goes_on(self, now_ms: int, waiting: float) -> bool:
        # The clients that were held up reach the scheduler over a few scrapes.
        if now_ms - self.since_ms <= PERIOD_MS or not self.lowest_at_ms:
            self.peak, self.lowest, self.lowest_at_ms = max(self.peak, waiting), waiting, now_ms
            return True
        if waiting < self.lowest:
            self.lowest, self.lowest_at_ms = waiting, now_ms
        has_regrown = waiting > _REGROWN_FACTOR * self.peak + _REGROWN_REQUESTS
        # Without a new low for minutes, there is no end to it in sight.
        return waiting > BUSY_QUEUE and not has_regrown and now_ms - self.lowest_at_ms < REACTION_MS
