"""What the probes of one engine have shown, and for how long that holds."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from detectors.dialects import GAUGE_LAG_MS
from detectors.samples import Probe
from detectors.scales import SEVERAL
from detectors.window.own_traffic import OwnWork

ANSWER_HOLDS_MS = 600_000  # The scraper asks again within half of this while the suspicion lasts.
_BYPASSED = "only the health route answered, which does not ask the scheduler, and clients are not served"


class Signs(NamedTuple):
    """What one reading shows of an engine's activity, without what the probes added."""

    works_or_sleeps: bool
    is_prefilling: bool
    in_flight: float
    gave_up: float
    # Connected since its pod stopped working, beyond the requests that the engines show.
    more_clients: float


@dataclass(slots=True)
class Probing:
    # When the latest probe was sent, and whether it has nothing more to tell.
    sent_at_ms: int | None = None
    is_spent: bool = False
    own: OwnWork = field(default_factory=OwnWork)
    # The probe as it stands in this round.
    probe: Probe | None = None
    # The last one that ended, since the engine last worked.
    result: Probe | None = None
    # What still stands of the results, since when, and the last round that bore it out.
    proof: Literal["answered", "unanswered"] | None = None
    proved_at_ms: int = 0
    holds_until_ms: int = 0
    # How long the probe that gave the proof was waited for.
    waited_seconds: float = 0.0
    # The last round in which an answer stood. No stall is older.
    cleared_until_ms: int = 0
    # The requests that the engine showed as it answered, and the clients that have left since.
    in_flight: float = 0.0
    gave_up: float = 0.0

    @property
    def is_waiting(self) -> bool:
        return self.probe is not None and self.probe.outcome == "pending" and not self.is_spent

    def follow(self, probe: Probe | None) -> bool:
        """Notes the round's probe, and returns whether it is new. Call this before the reading is added."""
        self.probe = probe and replace(probe, before=None)
        if probe is None:
            self.own.expected = {}
        if probe is None or probe.sent_at_ms == self.sent_at_ms:
            return False
        self.sent_at_ms, self.is_spent = probe.sent_at_ms, False
        self.own.expect(probe.before)
        return True

    def weigh(self, now_ms: int, signs: Signs, has_siblings: bool) -> None:
        """Decides what the probe has proved. Call this after the reading is added."""
        if signs.works_or_sleeps or (signs.is_prefilling and self.proof != "answered" and not self._is_answered):
            # A probe that waits behind real work proves nothing.
            self.is_spent, self.proof, self.result = True, None, None
        is_out_of_gauges = self.probe is None and self.proof == "answered" and now_ms - self.proved_at_ms > GAUGE_LAG_MS
        if signs.works_or_sleeps or is_out_of_gauges:
            self.own.in_flight = 0.0
        self.gave_up += signs.gave_up
        if self.proof == "answered" and (self._is_in_doubt(now_ms, signs) or self._is_belied(self.result, signs)):
            self.proof = None
        if self.probe and not self.is_spent:
            self._take(now_ms, self.probe, signs, has_siblings)
        if self.proof == "answered" and not self.is_waiting:
            self.cleared_until_ms = now_ms

    @property
    def _is_answered(self) -> bool:
        return self.probe is not None and self.probe.outcome == "answered"

    def _is_in_doubt(self, now_ms: int, signs: Signs) -> bool:
        has_new_work, self.in_flight = signs.in_flight > self.in_flight, min(self.in_flight, signs.in_flight)
        return has_new_work or self.gave_up >= SEVERAL or now_ms - self.proved_at_ms > ANSWER_HOLDS_MS

    def _is_belied(self, probe: Probe | None, signs: Signs) -> bool:
        """Whether the clients contradict an answered probe.

        A health route goes on answering while the scheduler, or the way to it, is stuck.
        """
        if probe is None or not probe.bypassed_scheduler:
            return False
        last = self.result
        have_left_since = last is not None and last.bypassed_scheduler and last.outcome != "unanswered"
        return (have_left_since and self.gave_up >= SEVERAL) or (signs.in_flight > 0 and signs.more_clients >= SEVERAL)

    def _take(self, now_ms: int, probe: Probe, signs: Signs, has_siblings: bool) -> None:
        if probe.outcome == "pending":
            if self.proof == "unanswered":
                self.holds_until_ms = now_ms
            return
        if probe.outcome == "answered" and has_siblings and not self.own.has_served:
            # Older releases ignore the rank that is asked for. Its counters may yet follow.
            self.result = replace(probe, outcome="inconclusive", detail="another engine may have answered")
            return
        if probe.outcome == "answered" and self._is_belied(probe, signs):
            self.result, self.is_spent = replace(probe, outcome="inconclusive", detail=_BYPASSED), True
            return
        self.result, self.is_spent = probe, True
        if probe.outcome != "inconclusive":
            self.proof, self.proved_at_ms, self.holds_until_ms = probe.outcome, now_ms, now_ms
            self.waited_seconds, self.in_flight, self.gave_up = probe.seconds or 0.0, signs.in_flight, 0.0
