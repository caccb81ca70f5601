"""Which of a group's rounds are kept as the evidence of an incident."""

from detectors.scales import HOUR_MS, MINUTE_MS

# This is enough for a replay to learn the baselines again.
WARM_UP_MS = 20 * MINUTE_MS
_TAIL_MS, _MOST_BEFORE_DETECTION_MS, _MOST_AFTER_DETECTION_MS = 3 * MINUTE_MS, 45 * MINUTE_MS, HOUR_MS
# Beyond this many scrapes in a span, one huge group's incident would push out the evidence of all others.
_MOST_SCRAPES = 300_000


def span_ms(since_ms: int, detected_ms: int, resolved_ms: int | None, lead_ms: int = WARM_UP_MS) -> range:
    """Returns the times to keep: from before the incident until just after it, and at most an hour past detection."""
    latest_ms = detected_ms + _MOST_AFTER_DETECTION_MS
    start_ms = max(0, min(since_ms, detected_ms) - lead_ms, detected_ms - _MOST_BEFORE_DETECTION_MS)
    return range(start_ms, min(latest_ms, (resolved_ms or latest_ms) + _TAIL_MS) + 1)


def is_kept(time_ms: int, interval_ms: int, pods: int) -> bool:
    """Whether to keep a round. A huge group keeps every second, fourth or eighth, and charts skip the same rounds."""
    step_ms = interval_ms
    while (WARM_UP_MS + _MOST_AFTER_DETECTION_MS) / step_ms * pods > _MOST_SCRAPES:
        step_ms *= 2
    return time_ms % step_ms < interval_ms
