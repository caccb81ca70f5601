"""Whether a group has been watched for long enough that finding nothing means something."""

from detectors.window.group import Window

# Most faults must last this long, and for this many rounds, before a rule reports them.
_LEAST_MS, _LEAST_ROUNDS = 60_000, 3


def watched_ms(window: Window) -> int:
    """The time since the oldest of the group's pods was first seen."""
    return window.now_ms - min((pod.first_seen_ms for pod in window.pods.values()), default=window.now_ms)


def is_starting(window: Window) -> bool:
    """True for the first rounds of a group, and again after a gap in which its readings were dropped."""
    read_ms = window.now_ms - window.typical.times_ms[0] if window.typical else watched_ms(window)
    return bool(window.pods) and read_ms < max(_LEAST_MS, _LEAST_ROUNDS * window.interval_ms)
