"""The incidents that have lately ended, by which a fault's return and its aftermath are known."""

from dataclasses import dataclass, field

from detectors.incidents.lifecycle import Track, linger_after
from detectors.scales import AFTERMATH_MS, MAX_LISTED
from detectors.verdicts import Diagnosis, Subject
from detectors.window.group import HORIZON_MS


@dataclass(frozen=True, slots=True)
class Ended:
    rule: str
    # The pod or engine that it named, or else its subject.
    place: Subject
    cause: str
    at_ms: int
    incident_id: str | None


@dataclass(slots=True)
class History:
    ended: list[Ended] = field(default_factory=list)

    def note(self, track: Track, incident_id: str | None, now_ms: int) -> None:
        if diagnosis := track.diagnosis:
            ended = Ended(track.rule, diagnosis.culprit or track.subject, diagnosis.cause, now_ms, incident_id)
            self.ended = [
                *(each for each in self.ended[1 - MAX_LISTED :] if now_ms - each.at_ms <= AFTERMATH_MS),
                ended,
            ]

    def linger_ms(self, track: Track, verdict: Diagnosis, within_ms: int, now_ms: int) -> int:
        """Returns how much longer a recurring fault must be gone, or 0 if this fault has not ended recently."""
        fault = (track.rule, verdict.culprit or track.subject, verdict.cause)
        pauses = [now_ms - each.at_ms for each in self.ended if (each.rule, each.place, each.cause) == fault]
        return linger_after(min(pauses)) if pauses and min(pauses) < within_ms else 0

    def just_ended(self, now_ms: int) -> list[Ended]:
        return [each for each in self.ended if now_ms - each.at_ms <= HORIZON_MS]

    def ids_on(self, pods: set[str | None], now_ms: int) -> list[str]:
        lately = (each for each in self.ended if each.place.pod in pods and now_ms - each.at_ms <= AFTERMATH_MS)
        return list(dict.fromkeys(each.incident_id for each in lately if each.incident_id))
