"""Whether a model is in use. This is remembered while none of its pods can be seen, and after they are all gone."""

from collections.abc import Sequence
from dataclasses import dataclass

from detectors.window.engine import EngineHistory
from detectors.window.pod import PodHistory

_BUSY_MS = 15_000
# A crash comes in a lull only by chance, but an autoscaler removes pods because of one, and some wait only this long.
_SCALED_TO_ZERO_MS = 60_000
_IDLE_MS = 150_000  # A lull of a minute or two is not idleness.
INVISIBLE_MS = 600_000


@dataclass(slots=True)
class Use:
    # For how long pods that could have had a new request have had none. None if no request is known of.
    lull_ms: int | None = None
    # Whether those pods were still working on requests when they were last seen.
    had_requests: bool = False
    # The last round in which a pod that is fit to serve gave its metrics, and the last in which the group had any pod.
    seen_at_ms: int = 0
    listed_at_ms: int = 0
    # The last pod to be removed, until another one serves.
    last_removed: str | None = None

    @property
    def is_in_use(self) -> bool:
        return self.has_had_request_within(_IDLE_MS)

    @property
    def should_have_pods(self) -> bool:
        """Whether the model is too busy to have been scaled to zero.

        An autoscaler may go by new requests alone, and let the last long answers drain.
        """
        return self.had_requests if self.lull_ms is None else self.lull_ms < _SCALED_TO_ZERO_MS

    @property
    def was_busy(self) -> bool:
        """Whether the group had requests until it was last seen."""
        return self.has_had_request_within(_BUSY_MS)

    def has_long_been_invisible(self, now_ms: int) -> bool:
        """Whether the model was in use, and nothing has been known of it for so long that someone must look."""
        return self.is_in_use and now_ms - self.seen_at_ms >= INVISIBLE_MS

    def observe(self, now_ms: int, interval_ms: int, answering: Sequence[PodHistory], is_routed_to: bool) -> None:
        if any(pod.has_served for pod in answering):
            self.seen_at_ms = now_ms
        if self.last_removed and any(pod.has_served and not pod.terminating for pod in answering):
            self.last_removed = None
        is_asked = is_routed_to or any(_is_asked(each, now_ms) for pod in answering for each in pod.engines.values())
        if is_asked:
            # With nothing in flight, the traffic may have ended early in a long interval.
            is_under_way = not answering or any(pod.server.running[-1] or pod.server.waiting[-1] for pod in answering)
            self.lull_ms, self.had_requests = 0 if is_under_way else min(interval_ms, 2 * _BUSY_MS), False
        elif ready := [pod for pod in answering if not (pod.terminating or pod.is_unready)]:
            self.had_requests = any(pod.server.running[-1] for pod in ready)
            self.lull_ms = None if self.lull_ms is None else self.lull_ms + interval_ms

    def forget(self) -> None:
        self.lull_ms, self.had_requests, self.last_removed = None, False, None

    def has_had_request_within(self, span_ms: int) -> bool:
        return self.had_requests or (self.lull_ms is not None and self.lull_ms <= span_ms)


def _is_asked(engine: EngineHistory, now_ms: int) -> bool:
    """Whether a request has come or is kept waiting. The last answers may run on long after the traffic has ended."""
    series = engine.series
    if engine.seen_at_ms != now_ms:
        return False
    if series.waiting[-1] or (series.running[-1] and not engine.progressed):
        return True
    prompted = series.increase("prompt_tokens", -2) if len(series) > 1 else None
    return bool(engine.progressed if prompted is None else prompted)
