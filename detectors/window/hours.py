"""A group's totals for each hour, which are kept for weeks and give the review its figures."""

from dataclasses import dataclass, field
from typing import NamedTuple

from detectors.samples import GroupKey
from detectors.scales import HOUR_MS


class Harm(NamedTuple):
    """The requests that were harmed in one minute."""

    at_ms: int
    failed: float
    # The requests that missed the most often missed objective.
    late: float
    # The most that stopped engines held at one time.
    held: float


@dataclass(slots=True)
class Hour:
    """The totals of the part of an hour from `first_ms` to `last_ms`, by the scraper's clock.

    An hour has several parts if its group was forgotten in between, or moved to another partition.
    """

    group: GroupKey
    first_ms: int
    last_ms: int
    watched_ms: int = 0
    # The keys are a period's columns, and `requests`. A column that no pod exports is absent.
    totals: dict[str, float] = field(default_factory=dict)
    # How many requests or tokens each objective has judged, and how many of them missed it.
    objectives: dict[str, tuple[float, float]] = field(default_factory=dict)
    # How long any pod had a queue, by the deepest queue's bottleneck.
    queued_ms: dict[str, int] = field(default_factory=dict)
    # The time of all the pods that answered, and of those among them that served nothing in this hour.
    pod_ms: int = 0
    idle_pod_ms: int = 0
    # The most that the load needed. It is None if the limit was never known.
    replicas_needed: int | None = None
    # Only the minutes with any.
    harm: list[Harm] = field(default_factory=list)

    @property
    def start_ms(self) -> int:
        return self.first_ms - self.first_ms % HOUR_MS


@dataclass(slots=True)
class Hours:
    # The hour under way. Until a period closes in it, the hour before is open too.
    open: list[Hour] = field(default_factory=list)
    # For how long each pod has served nothing in the hour of the last period. It is None once the pod has served.
    idle_ms: dict[str, int | None] = field(default_factory=dict)

    def at(self, group: GroupKey, time_ms: int) -> Hour:
        """Returns the hour that holds this time, and opens it if need be."""
        for hour in self.open:
            if hour.first_ms // HOUR_MS == time_ms // HOUR_MS:
                hour.last_ms = max(hour.last_ms, time_ms)
                return hour
        self.open.append(hour := Hour(group, time_ms, time_ms))
        return hour

    def finish_others(self, *going_on: Hour) -> list[Hour]:
        """Returns the hours that are over, and forgets them."""
        finished = [hour for hour in self.open if all(hour is not each for each in going_on)]
        if finished:
            self.open, self.idle_ms = [hour for hour in self.open if any(hour is each for each in going_on)], {}
        return finished
