"""Whether a model is in use. This is remembered while none of its pods can be seen, and after they are all gone."""

from collections.abc import Sequence
from dataclasses import dataclass

from detectors.window.engine import EngineHistory
from detectors.window.pod import PodHistory

# A lull of a minute or two is not idleness.
_IDLE_MS = 150_000
# A crash comes in a lull only by chance, but an autoscaler removes pods because of one, and some wait only this long.
_SCALED_TO_ZERO_MS = 60_000
_BUSY_MS = 15_000
_INVISIBLE_MS = 600_000


@dataclass(slots=True)
class Use:
    # For how long pods that could have had a request have had none. None if no request is known of.
    lull_ms: int | None = None
    # The last round in which any pod gave its engines' metrics, and the last in which the group had any pod.
    seen_at_ms: int = 0
    listed_at_ms: int = 0
    # The last pod to be removed, until another one answers.
    last_removed: str | None = None
    # Whether that removal ended a critical incident, which an outage must carry on.
    was_critical: bool = False

    @property
    def is_in_use(self) -> bool:
        return self.lull_ms is not None and self.lull_ms <= _IDLE_MS

    @property
    def should_have_pods(self) -> bool:
        return self.lull_ms is not None and self.lull_ms < _SCALED_TO_ZERO_MS

    @property
    def was_busy(self) -> bool:
        """Whether requests kept coming until the group was last seen."""
        return self.lull_ms is not None and self.lull_ms <= _BUSY_MS

    def has_long_been_invisible(self, now_ms: int) -> bool:
        """True if the model was in use, and nothing has been known of it for so long that someone must look."""
        return self.is_in_use and now_ms - self.seen_at_ms >= _INVISIBLE_MS

    def observe(self, now_ms: int, interval_ms: int, answering: Sequence[PodHistory], is_routed_to: bool) -> None:
        if answering:
            self.seen_at_ms = now_ms
        if any(not pod.terminating for pod in answering):
            self.last_removed, self.was_critical = None, False
        if is_routed_to or any(_is_asked(engine, now_ms) for pod in answering for engine in pod.engines.values()):
            self.lull_ms = 0
        elif self.lull_ms is not None and any(not (pod.terminating or pod.is_unready) for pod in answering):
            self.lull_ms += interval_ms

    def forget(self) -> None:
        self.lull_ms, self.last_removed, self.was_critical = None, None, False


def _is_asked(engine: EngineHistory, now_ms: int) -> bool:
    """Whether a request has come or is kept waiting. The last answers may run on long after the traffic has ended."""
    series = engine.series
    if engine.seen_at_ms != now_ms:
        return False
    if series.waiting[-1] or (series.running[-1] and not engine.progressed):
        return True
    before, now = (series.at("prompt_tokens", index) for index in (-2, -1)) if len(series) > 1 else (None, None)
    return bool(engine.progressed) if before is None or now is None else now > before
