"""The small lines beside a group's figures. A fleet has hundreds, so each is a bare SVG path and not a chart."""

from itertools import pairwise

from inferwatch.console.store import TREND_MS, WatchedGroup

WIDTH, HEIGHT = 120, 30
# A group that has just appeared fills the width sooner than after the whole 15 minutes.
_SHORTEST_MS = 120_000
# Statuses come at least once a period, or once an interval where that is longer.
_LONGEST_STEP_MS = 30_000
_BREAK_STEPS = 2.5


def path_of(group: WatchedGroup, figure: str) -> str:
    """The recent values of one field of the group's `Load`, on a scale from zero. A gap in the data breaks the line."""
    loads = {**dict(group.trend.copy()), group.time_ms: group.status.load}
    values = [(at, getattr(load, figure)) for at, load in loads.items() if 0 <= group.time_ms - at <= TREND_MS]
    known = [(at, value) for at, value in values if value is not None]
    if len(known) < 2:
        return ""
    length_ms, highest = max(_SHORTEST_MS, group.time_ms - values[0][0]), max(value for _, value in known) or 1
    break_ms = _BREAK_STEPS * max(_LONGEST_STEP_MS, group.interval_ms)
    parts = []
    for (before_ms, before), (at, value) in pairwise([(0, None), *values]):
        if value is not None:
            command = "M" if before is None or at - before_ms > break_ms else " "
            parts.append(
                f"{command}{WIDTH * (1 - (group.time_ms - at) / length_ms):.0f},{HEIGHT * (1 - value / highest):.0f}"
            )
    return "".join(parts)
