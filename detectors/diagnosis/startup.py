"""Whether a group has been watched for long enough that finding nothing means something."""

from detectors.scales import MINUTE_MS
from detectors.stats.trends import MIN_READINGS
from detectors.window.group import Window


def watched_ms(window: Window) -> int:
    """Returns the time since the oldest of the group's pods was first seen."""
    return window.now_ms - min((pod.first_seen_ms for pod in window.pods.values()), default=window.now_ms)


def is_starting(window: Window) -> bool:
    """Whether there is under a minute of data since a start or a gap. Most faults take that long to show."""
    read_ms = window.now_ms - window.totals.times_ms[0] if window.totals else watched_ms(window)
    return bool(window.pods) and read_ms < max(MINUTE_MS, MIN_READINGS * window.interval_ms)
