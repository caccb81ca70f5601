"""From one verdict a round to one incident: hold, fire, update, resolve."""

from dataclasses import dataclass, field, replace
from typing import Literal

from detectors import phrases
from detectors.errors import ONLY_DETECTORS
from detectors.scales import AFTERMATH_MS, DAY_MS, MAX_LISTED, MINUTE_MS, WOBBLE_MS
from detectors.verdicts import NEARLY_BAD, SEVERITIES, SUPERSEDED, UNCHANGED, Diagnosis, Subject, Verdict, evidence

_PENDING_EXPIRY_MS = 120_000  # What was seen before a longer gap says nothing of now.

Step = Literal["fire", "update", "resolve", "supersede", "expire", "drop"]


@dataclass(frozen=True, slots=True)
class Signature:
    """What must change in a diagnosis for an update."""

    severity: str
    cause: str
    confidence: str
    culprit: Subject | None
    common_cause: str | None = None
    explained_by: str | None = None
    bottleneck: str | None = None
    gpu: str | None = None
    faulty_node: str | None = None


_PENDING = Signature("", "", "", None)


@dataclass(slots=True)
class Announcement:
    """The published identity and state of an incident."""

    id: str
    # The id of the first incident of its fault. It never changes after the incident's first event.
    fault_id: str
    sequence: int
    # This time is by the scraper's clock, unlike the diagnosis's `since_ms`.
    since_ms: int
    node: str | None
    related: list[str] = field(default_factory=list)
    # The time of the latest event, by the group's own clock.
    sent_at_ms: int | None = None
    # Whether that event called its action safe, and if not, since when the action has been safe.
    was_safe: bool | None = None
    safe_since_ms: int | None = None
    # The labels stay as they were when the incident fired, because receivers route and identify alerts by them.
    labels: dict[str, str] = field(default_factory=dict)

    def relate(self, other_id: str) -> None:
        self.related = [*(each for each in self.related if each != other_id), other_id][-MAX_LISTED:]


@dataclass(slots=True)
class Track:
    """The state of one rule for one subject, from the first diagnosis on.

    Holds add up only the time that was observed, so a gap in the data completes none.
    """

    rule: str
    subject: Subject
    began_at_ms: int
    # None until its hold is over. From then on it has an announcement of its own, or is part of a merged one.
    diagnosis: Diagnosis | None = None
    announcement: Announcement | None = None
    # If this is set before the hold is over, the track keeps the merged incident open meanwhile.
    merged_into: Subject | None = None
    # The state that verdicts have kept to for `held_ms`: a bad one's signature, or None for fine.
    holding: Signature | None = None
    held_ms: int | None = None
    unknown_ms: int = 0
    # How much longer a fault that has come back must be gone.
    linger_ms: int = 0
    # The extra time that the rule last asked for.
    asked_linger_ms: int = 0
    # How many parts a merged incident announced, and for how long the true number has been far from that.
    reach: int = 0
    reach_off_ms: int | None = None
    # The last verdict that agreed with `diagnosis`, and its time. `diagnosis` itself keeps the figures that were
    # announced, by which a recovery is judged.
    latest: Diagnosis | None = None
    latest_at_ms: int = 0

    def diagnose(self, verdict: Diagnosis, now_ms: int) -> None:
        self.diagnosis = self.latest = verdict
        self.latest_at_ms = now_ms

    def refresh(self, verdict: Verdict | None, now_ms: int) -> None:
        if self.diagnosis and isinstance(verdict, Diagnosis) and _is_no_news(verdict, self.diagnosis):
            self.latest, self.latest_at_ms = verdict, now_ms

    def as_of(self, now_ms: int) -> Diagnosis:
        """Returns the diagnosis with its latest figures, and with their age if they are old."""
        assert self.latest is not None
        if (age_ms := now_ms - self.latest_at_ms) < WOBBLE_MS:
            return self.latest
        return replace(
            self.latest,
            summary=f"{self.latest.summary} (as last seen {phrases.duration(age_ms / 1000)} ago)",
            evidence=self.latest.evidence | evidence(evidence_age_seconds=age_ms / 1000),
        )

    def advance(
        self, verdict: Verdict | None, elapsed_ms: int, fire_after_ms: int, resolve_after_ms: int
    ) -> Step | None:
        if verdict is None or verdict is NEARLY_BAD:
            return self._wait(elapsed_ms)
        self.unknown_ms = 0
        if verdict is UNCHANGED and self.diagnosis:
            verdict = self.diagnosis
        if not isinstance(verdict, Diagnosis):
            if self.diagnosis is None:
                return "drop"
            if verdict is SUPERSEDED:
                return "supersede"
            return "resolve" if self._hold(None, elapsed_ms) >= resolve_after_ms + self.lingers_ms else None
        self.asked_linger_ms = verdict.linger_ms
        if self.diagnosis is None:
            self._hold(_PENDING, elapsed_ms)
            return "fire" if self.has_held(fire_after_ms, elapsed_ms) else None
        announced = self.diagnosis
        if self.linger_ms and self.holding is None:
            self.linger_ms = max(self.linger_ms, linger_after(self.held_ms or 0))
        held_ms = self._hold(signature(verdict), elapsed_ms)
        if _is_no_news(verdict, announced):
            return None
        is_worse = SEVERITIES.index(verdict.severity) > SEVERITIES.index(announced.severity)
        is_worse |= verdict.faulty_node is not None and announced.faulty_node is None
        # A page must not wait, unless it would name a cause that has yet to settle.
        return "update" if held_ms >= WOBBLE_MS or (is_worse and verdict.cause == announced.cause) else None

    @property
    def lingers_ms(self) -> int:
        return max(self.linger_ms, self.asked_linger_ms)

    @property
    def is_of_broken_detector(self) -> bool:
        """Whether it only reports a bug in a detector of the user's, which says nothing of the pods or other rules."""
        return self.latest is not None and self.latest.variant == ONLY_DETECTORS

    @property
    def is_ending(self) -> bool:
        """Whether the incident is open although its subject was fine when last seen."""
        return self.diagnosis is not None and self.holding is None and self.held_ms is not None

    def has_held(self, for_ms: int, elapsed_ms: int) -> bool:
        """Whether the hold is over, to the nearest round. A short hold is not worth a whole long interval."""
        return (self.held_ms or 0) + elapsed_ms / 2 >= for_ms

    def _wait(self, elapsed_ms: int) -> Step | None:
        """Lets time pass in which nothing is known of the subject."""
        self.unknown_ms += elapsed_ms
        if self.diagnosis is None:
            return "drop" if self.unknown_ms >= _PENDING_EXPIRY_MS else None
        return "expire" if self.unknown_ms >= DAY_MS else None

    def _hold(self, state: Signature | None, elapsed_ms: int) -> int:
        continues = self.held_ms is not None and state == self.holding
        self.holding, self.held_ms = state, (self.held_ms or 0) + elapsed_ms if continues else 0
        return self.held_ms


def linger_after(pause_ms: int) -> int:
    # A fault that comes and goes is over after twice its pause, within these bounds.
    return min(max(2 * pause_ms, MINUTE_MS), AFTERMATH_MS)


def _is_no_news(verdict: Diagnosis, announced: Diagnosis) -> bool:
    """Whether the verdict needs no update. A changed bottleneck needs one, but a first bottleneck does not."""
    now = signature(verdict)
    return (now if announced.bottleneck else replace(now, bottleneck=None)) == signature(announced)


def signature(said: Diagnosis) -> Signature:
    return Signature(
        said.severity,
        said.cause,
        said.confidence,
        said.culprit,
        said.common_cause,
        said.explained_by,
        said.bottleneck,
        said.gpu,
        said.faulty_node,
    )
