"""The errors that inferwatch's own rules and steps have lately raised in a group, which leave it partly unwatched."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from detectors import phrases
from detectors.window.instance import DetectorError

_MAX_MESSAGE_LENGTH = 200
_OF_DETECTOR = "detectors."
# The variant of a `detector_error` in which only detectors of the user's have failed.
ONLY_DETECTORS = "only_detectors"


@dataclass(slots=True)
class StepError:
    message: str
    since_ms: int
    raised_at_ms: int


@dataclass(slots=True)
class Errors:
    # The keys are the names of rules and steps.
    recent: dict[str, StepError] = field(default_factory=dict)

    def note(self, step: str, error: Exception, now_ms: int) -> None:
        since_ms = self.recent[step].since_ms if step in self.recent else now_ms
        self.recent[step] = StepError(message_of(error), since_ms, now_ms)

    def forget_before(self, time_ms: int) -> None:
        self.recent = {step: error for step, error in self.recent.items() if error.raised_at_ms >= time_ms}


def step_of_detector(name: str) -> str:
    """Returns the step name of a user's detector, which cannot collide with a step such as `capacity`."""
    return _OF_DETECTOR + name


def are_of_detectors(steps: Iterable[str]) -> bool:
    """Whether inferwatch itself is sound, because any step that has failed is a detector of the user's."""
    return all(step.startswith(_OF_DETECTOR) for step in steps)


def message_of(error: Exception) -> str:
    kind = "" if isinstance(error, DetectorError) else f"{type(error).__name__}: "
    return phrases.clipped(f"{kind}{error}".removesuffix(": "), _MAX_MESSAGE_LENGTH)


def describe_failure(step: str, message: str) -> str:
    if step.startswith(_OF_DETECTOR):
        return f"the detector {step.removeprefix(_OF_DETECTOR)} has failed ({message})"
    return f"inferwatch itself has failed in {step} ({message})"


def describe_failures(messages: Mapping[str, str]) -> str:
    """Describes the first failure with its message, and names the other failed steps."""
    (step, message), *others = messages.items()
    return describe_failure(step, message) + (f", and in {phrases.listed(list(dict(others)))}" if others else "")
