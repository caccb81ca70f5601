"""What a group's requests cost its engines, and how many have come."""

from dataclasses import dataclass, field

from detectors.window.periods import Period


@dataclass(slots=True)
class Saturation:
    """What the engines served while requests were waiting for them."""

    served: Period
    periods: int
    at_ms: int
    # The bottleneck, as it was last diagnosed.
    cause: str


@dataclass(slots=True)
class Sizing:
    """What `detectors.replicas` remembers of a group's size, and of its own advice."""

    # The pods that the group is meant to have, whether or not they answer.
    size: int = 0
    # What the demand and the backlog took as the last period closed. None while the limit is not known.
    estimate: int | None = None
    # The advice does not go below this.
    floor: int = 0
    held_until_ms: int = 0
    had_incident: bool = False

    @property
    def needed(self) -> int:
        return max(self.estimate or self.size, self.floor)


@dataclass(slots=True)
class Service:
    # The periods of the last minutes with requests, the older ones faded.
    recent: Period | None = None
    saturation: Saturation | None = None
    # The cap on each engine's running requests: from the config, and from where they have levelled off.
    stated_cap: int | None = None
    plateau: float | None = None
    # The newest revision. What has been seen of an earlier one's limits is void.
    revision: str | None = None
    # Requests a second that arrived in each of the last periods, without a break.
    demand: list[float] = field(default_factory=list)
    demand_at_ms: int = 0
    # How many of them have followed the last long overload. What led up to that one says nothing of the next.
    periods_since_overload: int = 0
    # The demand when every pod's requests were last counted.
    whole_demand: float = 0.0
    sizing: Sizing = field(default_factory=Sizing)
