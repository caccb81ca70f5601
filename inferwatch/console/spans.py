"""How much of the past is read for an incident. A huge group gets less, so that no request costs without bound."""

from inferwatch.console.stories import Story
from streams.history.evidence import WARM_UP_MS, span_ms

_CHART_LEAD_MS = 300_000
_CASE_SCRAPES, _CHART_SCRAPES, _CHART_ROUNDS = 300_000, 60_000, 360


def chart_span_ms(story: Story) -> range:
    return _span_ms(story, _CHART_LEAD_MS)


def case_span_ms(story: Story, pods: int = 1, interval_ms: int = 5_000) -> range:
    whole_ms, most_ms = _span_ms(story, WARM_UP_MS), _CASE_SCRAPES // max(1, pods) * interval_ms
    start_ms = max(whole_ms.start, story.detected_ms - most_ms * 2 // 3)
    return range(start_ms, min(whole_ms.stop, start_ms + most_ms))


def chart_step_ms(length_ms: int, pods: int, interval_ms: int) -> int:
    """Returns the time between a chart's points. It grows by doubling, so it seldom changes as an incident goes on."""
    step_ms = interval_ms
    while length_ms / step_ms > max(2, min(_CHART_ROUNDS, _CHART_SCRAPES / max(1, pods))):
        step_ms *= 2
    return step_ms


def _span_ms(story: Story, lead_ms: int) -> range:
    return span_ms(story.since_ms, story.detected_ms, story.resolved_ms, lead_ms)
