"""The errors that inferwatch's own rules and steps have lately raised in a group, which leave it partly unwatched."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from detectors import phrases

_MAX_MESSAGE_LENGTH = 200


@dataclass(slots=True)
class StepError:
    message: str
    since_ms: int
    raised_at_ms: int


@dataclass(slots=True)
class Errors:
    # By the name of the rule or step.
    recent: dict[str, StepError] = field(default_factory=dict)

    def note(self, step: str, error: Exception, now_ms: int) -> None:
        since_ms = self.recent[step].since_ms if step in self.recent else now_ms
        self.recent[step] = StepError(message_of(error), since_ms, now_ms)

    def forget_before(self, time_ms: int) -> None:
        self.recent = {step: error for step, error in self.recent.items() if error.raised_at_ms >= time_ms}


def message_of(error: Exception) -> str:
    return phrases.clipped(f"{type(error).__name__}: {error}".removesuffix(": "), _MAX_MESSAGE_LENGTH)


def describe_failure(step: str, message: str) -> str:
    return f"inferwatch itself has failed in {step} ({message})"


def describe_failures(messages: Mapping[str, str]) -> str:
    """The first with its message, and the others by name."""
    (step, message), *others = messages.items()
    return describe_failure(step, message) + (f", and in {phrases.listed(list(dict(others)))}" if others else "")
