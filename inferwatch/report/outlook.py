"""Collects each group's objectives, headroom and rollouts over a replay."""

from dataclasses import dataclass, field

from detectors.figures import Attainment, Capacity, Figures
from detectors.rollout import Rollout
from detectors.samples import INFRASTRUCTURE, GroupKey
from detectors.window.group import Window

MAX_GROUPS = 200
_MAX_ROLLOUTS = 10


@dataclass
class ObjectiveRecord:
    latest: Attainment
    requests: float = 0.0
    total: float = 0.0
    missed: float = 0.0
    overdue: float = 0.0
    worst_burn_rate: float | None = None

    @property
    def attained(self) -> float | None:
        total = self.total + self.overdue
        return 1 - (self.missed + self.overdue) / total if total else None


@dataclass
class GroupOutlook:
    # This is the capacity when the load was nearest to a known limit, or the latest if no limit was known.
    tightest: Capacity
    tightest_ms: int
    objectives: dict[str, ObjectiveRecord] = field(default_factory=dict)
    # This holds the latest verdict for each pair of revisions.
    rollouts: dict[tuple[str, str], Rollout] = field(default_factory=dict)


def used_share(capacity: Capacity) -> float | None:
    demand, limit = capacity.requests_per_second, capacity.limit
    return demand / limit.estimate if demand is not None and limit and limit.estimate else None


class Outlook:
    def __init__(self) -> None:
        self.groups: dict[GroupKey, GroupOutlook] = {}

    def observe(self, time_ms: int, window: Window, figures: Figures) -> None:
        """Takes a group's figures at the end of each period."""
        key, (capacity, objectives, rollout) = window.group, figures
        if (group := self.groups.get(key)) is None:
            if key.role == INFRASTRUCTURE or len(self.groups) >= MAX_GROUPS:
                return
            group = self.groups[key] = GroupOutlook(capacity, time_ms)
        if (most := used_share(group.tightest)) is None or (used_share(capacity) or 0) > most:
            group.tightest, group.tightest_ms = capacity, time_ms
        for each in objectives:
            record = group.objectives.setdefault(each.name, ObjectiveRecord(each))
            record.latest = each
            if each.burn_rate is not None:
                record.worst_burn_rate = max(each.burn_rate, record.worst_burn_rate or 0.0)
            for tally in (tally for tally in window.budgets[each.name].tallies[-1:] if tally.at_ms == window.now_ms):
                record.requests += tally.requests
                record.total += tally.total
                record.missed += tally.missed
                record.overdue = tally.overdue
        if rollout and (
            (names := (rollout.baseline, rollout.candidate)) in group.rollouts or len(group.rollouts) < _MAX_ROLLOUTS
        ):
            group.rollouts[names] = rollout
