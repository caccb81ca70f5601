"""Measures how much usable data a replay had, so that missing data is not taken for health."""

from dataclasses import dataclass

from detectors.samples import INFRASTRUCTURE, GroupKey, Round
from inferwatch.report.frames import is_usable
from inferwatch.report.history import is_break

_MAX_GROUPS = 100


@dataclass(slots=True)
class GroupCoverage:
    last_ms: int
    interval_ms: int
    most_pods: int = 0
    scrapes: int = 0
    usable_scrapes: int = 0
    # Time between rounds that had a usable scrape, and time in which rounds were missing.
    usable_ms: int = 0
    missing_ms: int = 0
    has_departed: bool = False


class Coverage:
    def __init__(self) -> None:
        self.groups: dict[GroupKey, GroupCoverage] = {}
        self.has_more_groups = False
        self.first_ms: int | None = None
        self.last_ms = 0
        # These count only model servers, because a router's answer says nothing of the engines.
        self.scrapes = self.usable_scrapes = 0

    def observe(self, round_: Round) -> None:
        time_ms, usable = round_.time_ms, sum(map(is_usable, round_.pods))
        self.first_ms = time_ms if self.first_ms is None else min(self.first_ms, time_ms)
        self.last_ms = max(self.last_ms, time_ms)
        if round_.group.role != INFRASTRUCTURE:
            self.scrapes += len(round_.pods)
            self.usable_scrapes += usable
        group = self.groups.get(round_.group)
        if group is None:
            if len(self.groups) >= _MAX_GROUPS:
                self.has_more_groups = True
                return
            group = self.groups[round_.group] = GroupCoverage(time_ms, round_.interval_ms)
        step_ms = 0 if group.has_departed else max(0, time_ms - group.last_ms)
        if is_break(step_ms, round_.interval_ms):
            group.missing_ms += step_ms - round_.interval_ms
        elif usable:
            group.usable_ms += step_ms
        group.last_ms, group.interval_ms, group.has_departed = time_ms, round_.interval_ms, not round_.pods
        group.most_pods = max(group.most_pods, len(round_.pods))
        group.scrapes += len(round_.pods)
        group.usable_scrapes += usable

    def unseen_ms(self, group: GroupCoverage) -> int:
        """Returns the time for which a group has no rounds, including the end if it stopped before the other groups."""
        silent_ms = self.last_ms - group.last_ms
        is_silent = not group.has_departed and silent_ms > 60_000 and is_break(silent_ms, group.interval_ms)
        return group.missing_ms + silent_ms * is_silent
