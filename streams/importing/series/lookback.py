"""Finds the steps at which a query only repeats the last sample of a target that is gone.

Prometheus does so for five minutes where nothing marked the end of a series: after a backfill, behind a collector,
or when it stopped itself. A busy pod that repeats every value looks just like one that hangs.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from streams.importing.series.tracks import Track

LOOKBACK_MS = 300_000
# The CPU time of an idle server may stand still for a scrape or two.
_STILL_INTERVALS = 3
_CPU_MOVING_SHARE = 0.9


class Stillness(NamedTuple):
    """No value changes after the first of these times, up to and including the second."""

    after_ms: int
    until_ms: int
    # Whether it would be taken for a stall.
    is_busy: bool
    # Whether the series end with it, and whether it is known to be the lookback.
    is_last: bool
    is_lookback: bool
    # Whether the series end after just as long as the lookback lasts.
    is_as_long: bool


def stillnesses(tracks: Sequence[Track], interval_ms: int) -> Iterator[Stillness]:
    """Of one target."""
    lead = max(tracks, key=lambda track: (len(track.changes_ms), -track.step_ms))
    if lead.is_raw or lead.pieces[0].batch.is_polled:
        return
    has_progress = any(track.has_progress for track in tracks)
    # The API server works on while its engine hangs, and even a scrape takes CPU time.
    has_pulse = len(lead.cpu_changes_ms) >= max(_STILL_INTERVALS, _CPU_MOVING_SHARE * len(lead.changes_ms))
    slack_ms = interval_ms + lead.step_ms
    for run in lead.runs():
        changes_ms = _within(lead.changes_ms, run[0], run[-1])
        for after_ms, next_ms in pairwise([*changes_ms, run[-1] + lead.step_ms]):
            until_ms, is_last = next_ms - lead.step_ms, next_ms > run[-1]
            length_ms = until_ms - after_ms
            if length_ms < interval_ms or not (is_last or has_pulse):
                continue
            # Failed scrapes repeat nothing, and are to be seen.
            if any(_within(each.down_ms, after_ms, until_ms) for each in tracks):
                continue
            # A coarser track shows the same change later.
            if any(_within(each.changes_ms, after_ms + each.step_ms + interval_ms, until_ms) for each in tracks):
                continue
            is_as_long = is_last and LOOKBACK_MS - 2 * lead.step_ms < length_ms <= LOOKBACK_MS
            is_lookback = has_pulse and _STILL_INTERVALS * interval_ms <= length_ms <= LOOKBACK_MS + slack_ms
            is_busy = has_progress and any(_is_busy(each, after_ms, until_ms) for each in tracks)
            # Other tracks' steps can go on a little longer.
            until_ms += max(each.step_ms for each in tracks) if is_last and len(tracks) > 1 else 0
            yield Stillness(after_ms, until_ms, is_busy, is_last, is_lookback, is_as_long)


def _within(times_ms: list[int], after_ms: int, until_ms: int) -> list[int]:
    return times_ms[bisect_right(times_ms, after_ms) : bisect_right(times_ms, until_ms)]


def _is_busy(track: Track, after_ms: int, until_ms: int) -> bool:
    index = bisect_left(track.times_ms, after_ms)
    return index < len(track.times_ms) and track.times_ms[index] <= until_ms and track.times_ms[index] in track.busy_ms
