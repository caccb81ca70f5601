"""Finds the steps at which a query only repeats the last sample of a target that is gone.

Prometheus does so for five minutes where nothing marked the end of a series: after a backfill, behind a collector,
or when it stopped itself. A busy pod that repeats every value looks just like one that hangs.
"""

from bisect import insort
from collections.abc import Callable, Iterator
from itertools import pairwise

from detectors.incidents.findings import rfc3339
from streams.importing.series.intake import listed
from streams.importing.series.selection import PROGRESS
from streams.importing.series.targets import SeriesTarget
from streams.importing.series.tracks import Track, within

LOOKBACK_MS = 300_000
# The CPU time of an idle server may stand still for a scrape or two.
_STILL_INTERVALS = 3
_CPU_MOVING_SHARE = 0.9


def mark_lookbacks(servers: list[SeriesTarget], assume: Callable[[str], None]) -> None:
    """Fills in `gone_ms` for each server."""
    last_change_ms = max((at for each in servers for track in each.tracks for at in track.changes_ms[-1:]), default=0)
    last_ms = max((track.times_ms[-1] for each in servers for track in each.tracks), default=0)
    # The final span of unchanged values, for each busy pod whose series end that way.
    ends: dict[SeriesTarget, tuple[int, int]] = {}
    for target in servers:
        tracks, interval_ms = target.tracks, target.interval_ms
        lead = max(tracks, key=lambda track: (len(track.changes_ms), -track.step_ms))
        # The API server keeps working while its engine hangs, and even a scrape takes CPU time.
        has_pulse = len(lead.cpu_changes_ms) >= max(_STILL_INTERVALS, _CPU_MOVING_SHARE * len(lead.changes_ms))
        has_progress = any(each.names & PROGRESS for each in tracks)
        for after_ms, until_ms, is_last in () if lead.is_raw or lead.is_polled else _stillnesses(target, lead):
            length_ms = until_ms - after_ms
            is_busy = has_progress and any(within(each.busy_ms, after_ms - 1, until_ms) for each in tracks)
            # Other tracks' steps can go on a little longer.
            until_ms += max(each.step_ms for each in tracks) if is_last and len(tracks) > 1 else 0
            is_as_long = is_last and LOOKBACK_MS - 2 * lead.step_ms < length_ms <= LOOKBACK_MS
            # The span's length means nothing if the export itself ended while other pods were still working.
            is_cut = is_busy and until_ms >= last_ms and last_change_ms > last_ms - LOOKBACK_MS // 2
            could_be = _STILL_INTERVALS * interval_ms <= length_ms <= LOOKBACK_MS + interval_ms + lead.step_ms
            if (has_pulse and could_be) or (is_as_long and not is_cut):
                target.gone_ms.append((after_ms, until_ms))
            elif is_last and is_busy and (is_as_long or until_ms - after_ms < LOOKBACK_MS):
                ends[target] = after_ms, until_ms
    # Where several busy pods stand still at once and nothing moves after, it is the data that has ended.
    together = [each for each, (after_ms, _) in ends.items() if last_change_ms - after_ms <= each.interval_ms]
    for target in together if len({each.name for each in together}) > 1 else ():
        insort(target.gone_ms, ends.pop(target))
    if gone := [f"{each.name} after {rfc3339(after_ms)}" for each in servers for after_ms, _ in each.gone_ms]:
        assume(
            "A query repeats a pod's last scrape for five minutes, so these repeated values are left out: "
            f"{listed(gone)}. A hang can look the same; raw samples tell them apart."
        )
    if ambiguous := [each.name for each, span_ms in ends.items() if span_ms[1] - span_ms[0] > 2 * each.interval_ms]:
        assume(
            f"The last values of {listed(ambiguous)} do not change, and are assumed to be real scrapes. "
            "However, a query also repeats the last values of a pod that is gone, for up to five minutes."
        )


def _stillnesses(target: SeriesTarget, lead: Track) -> Iterator[tuple[int, int, bool]]:
    """Yields the start and end of each span in which no value changes, and whether the series end with it."""
    for run in lead.runs():
        for after_ms, next_ms in pairwise([*within(lead.changes_ms, run[0], run[-1]), run[-1] + lead.step_ms]):
            until_ms = next_ms - lead.step_ms
            # Failed scrapes repeat nothing, and a coarser track shows the same change later.
            if until_ms - after_ms >= target.interval_ms and not any(
                within(each.down_ms, after_ms, until_ms)
                or within(each.changes_ms, after_ms + each.step_ms + target.interval_ms, until_ms)
                for each in target.tracks
            ):
                yield after_ms, until_ms, next_ms > run[-1]
