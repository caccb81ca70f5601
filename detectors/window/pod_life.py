"""What Kubernetes has said of one pod over time."""

from dataclasses import dataclass, field

from detectors.samples import PodState
from detectors.scales import START_MS

MAX_RESTARTS_KEPT = 32  # A wild restart count must not bloat the state.


@dataclass(slots=True)
class PodLife:
    state: PodState
    # When it was first seen, or seen to get a node or to start. Each stage has a grace of its own.
    stage_since_ms: int
    has_been_ready: bool = False
    restarts_ms: list[int] = field(default_factory=list)

    def observe(self, now_ms: int, state: PodState) -> None:
        before, self.state = self.state, state
        if state.scheduled > before.scheduled or (state.started > before.started and not state.restarts):
            self.stage_since_ms = now_ms
        self.has_been_ready |= state.ready
        if (more := min(state.restarts - before.restarts, MAX_RESTARTS_KEPT)) > 0:
            self.restarts_ms = [*self.restarts_ms, *[now_ms] * more][-MAX_RESTARTS_KEPT:]

    def is_warming_up(self, now_ms: int) -> bool:
        return not self.has_been_ready and now_ms - self.stage_since_ms < START_MS
