"""Says of an incident that it began just after its group changed. That is a lead, and no proof of a cause."""

from detectors import phrases
from detectors.scales import AFTERMATH_MS, REACTION_MS, START_MS
from detectors.window.counts import SIZE_SETTLES_MS
from detectors.window.group import Window
from detectors.window.periods import PERIOD_MS


def recent_change(window: Window, began_at_ms: int, names_revision: bool) -> str:
    """Returns the words to end a summary with. Most rules know an incident's start only to within a period."""
    if window.now_ms - began_at_ms > AFTERMATH_MS:
        return ""
    revision = window.revisions.newest
    if revision and revision.since_ms - PERIOD_MS <= began_at_ms <= revision.spread_at_ms + START_MS:
        if names_revision:
            return ""
        if (after_ms := began_at_ms - revision.since_ms) > START_MS:
            return f"; this began during or just after the rollout of revision {revision.name}"
        return f"; this began {_after(after_ms)} the rollout of revision {revision.name} started"
    size = window.sizes.size or 0
    # Of a group that keeps changing its size, only the last two changes are leads.
    for settled_at_ms, pods in reversed(window.sizes.changes[-2:]):
        if -PERIOD_MS <= (after_ms := began_at_ms - settled_at_ms + SIZE_SETTLES_MS) <= REACTION_MS:
            change = f"from {size - pods} to {phrases.counted(size, 'pod')}"
            return f"; this began {_after(after_ms)} the group was scaled {change}"
        size -= pods
    return ""


def _after(after_ms: int) -> str:
    return f"{phrases.duration(after_ms / 1000)} after" if after_ms > PERIOD_MS else "about when"
