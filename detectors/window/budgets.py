"""Objectives, and how many requests have missed each."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Signal = Literal["first_token", "token_gap", "queue", "request", "errors"]


@dataclass(frozen=True, slots=True)
class Objective:
    name: str
    signal: Signal
    target: float
    under_seconds: float | None = None


class Tally(NamedTuple):
    """The counts of one period. For inter-token latency, all fields but `requests` count tokens."""

    at_ms: int
    requests: float
    total: float
    missed: float
    # The count in the bucket that the limit lies in.
    unsure: float
    # Still waiting at its end, and for too long already. They are in no other count yet.
    overdue: float


@dataclass(slots=True)
class Budget:
    objective: Objective
    since_ms: int
    tallies: list[Tally] = field(default_factory=list)
    # The bucket bounds around the limit, unless it is one itself. None is the one without a bound.
    between_seconds: tuple[float, float | None] | None = None
