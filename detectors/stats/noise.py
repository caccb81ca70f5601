"""How far counts and shares stray by chance. Every test of "more than noise" is made from these."""

import math

# These levels are in standard deviations. Signals are judged thousands of times a day and have heavy tails, so a
# learned or compared signal must be RARE. A count against a fixed limit needs less, and so does a second question about
# a known fault.
RARE, CLEAR, LIKELY = 5, 3, 2
FEW_EVENTS = 5  # Fewer errors, preemptions or requests happen anywhere, and give no rate.
_ANSCOMBE = 3 / 8
_MOST_NOISE_SHARE = 0.9  # However few the requests, a fall to a tenth is no noise.


def count_error(count: float) -> float:
    """Returns the standard deviation of a count of independent events."""
    return math.sqrt(count)


def relative_error(count: float) -> float:
    """Returns the standard error of a rate or a mean that rests on so many events, as a share of itself."""
    return 1 / math.sqrt(max(count, 1))


def share_error(share: float, count: float) -> float:
    """Returns the standard error of a share that is measured among so many events."""
    return math.sqrt(max(0.0, share * (1 - share)) / count) if count > 0 else math.inf


def counts_apart(high: float, low: float, independent_readings: float = 1) -> float:
    """Returns how many standard deviations two mean counts lie apart, by Anscombe's transform."""
    return (math.sqrt(high + _ANSCOMBE) - math.sqrt(low + _ANSCOMBE)) * math.sqrt(2 * independent_readings)


def is_share_above(share: float, count: float, limit: float, deviations: float) -> bool:
    """Whether a share of so many events is above a limit by more than chance would put it."""
    return count > 0 and share > limit + deviations * share_error(limit, count)


def margin_of_fall(reference: float, least_margin: float, error: float) -> float:
    """Returns how far a share must fall from its reference to be both large and rare."""
    return max(least_margin, min(RARE * error, _MOST_NOISE_SHARE * reference))
