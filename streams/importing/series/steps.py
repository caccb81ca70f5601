"""Finds the scrapes behind a query's steps.

At each step a query gives the latest sample, so a step finer than the scrape interval repeats values:

    scrapes   a . . b . . c . . c . . c . . d      every 15 s; the engine stalls after c
    steps     a a a b b b c c c c c c c c c d      every 5 s

Values change only on the beat of the scrapes. That beat is found, and one step is read for each.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from streams.importing.series.store import Piece, Store, grouped

_INTERVALS_SECONDS = (300, 180, 120, 90, 60, 45, 40, 30, 25, 20, 15, 12, 10, 8, 7, 6, 5, 4, 3, 2, 1)
# With fewer changes than this, a beat may be a coincidence, so no interval beyond the usual slowest is accepted.
ENOUGH_CHANGES, _USUAL_SLOWEST_MS = 8, 60_000
# A beat shifts when a scraper restarts, so it need only hold in most stretches of this many changes.
_STRETCH, _HOLDING_SHARE = 12, 0.75
_SAMPLES_FOR_OWN_STEP = 5
# Samples closer than this are not the steps of a query, and a round for each would take hours.
_LEAST_STEP_MS = 100


class InferredScrape(NamedTuple):
    time_ms: int
    # The time of the step that shows it.
    shown_at_ms: int
    interval_ms: int
    # How much earlier than `time_ms` the scrape may have been.
    uncertainty_ms: int


def note_steps(pieces: Sequence[Piece], store: Store) -> None:
    """Sets the step of each piece whose batch keeps exactly to one grid.

    Real scrapes have jitter, and targets are staggered.
    """
    for of_batch in grouped((piece for piece in pieces if not piece.batch.is_raw), lambda piece: piece.batch):
        steps_ms = _steps_ms(of_batch, store)
        grids = {(step_ms, piece.first_ms % step_ms) for piece, step_ms in steps_ms.items()}
        if len(grids) == len(set(steps_ms.values())):
            for piece, step_ms in steps_ms.items():
                piece.step_ms = step_ms


def _steps_ms(pieces: list[Piece], store: Store) -> dict[Piece, int]:
    """Returns each piece's step, or nothing if any piece has no regular step.

    Each query of a panel may have its own step.
    """
    own, least_ms = {}, []
    for piece in pieces:
        times_ms = list(store.samples(piece))
        piece.first_ms = times_ms[0]
        if gaps_ms := [later - earlier for earlier, later in pairwise(times_ms)]:
            least_ms.append(step_ms := min(gaps_ms))
            if step_ms < _LEAST_STEP_MS or (piece.batch.is_polled and step_ms % 1000):
                return {}
            if len(times_ms) >= _SAMPLES_FOR_OWN_STEP:
                if any(gap_ms % step_ms for gap_ms in gaps_ms):
                    return {}
                if 2 * gaps_ms.count(step_ms) > len(gaps_ms):
                    own[piece] = step_ms
    return {piece: own.get(piece) or min(least_ms) for piece in pieces} if least_ms else {}


def scrape_interval_ms(changes_ms: Sequence[int], step_ms: int, usual_ms: int = 0) -> int:
    """Returns the longest interval that fits the changes, or else the step.

    `usual_ms` is the interval of similar targets.
    """
    is_enough = len(changes_ms) >= ENOUGH_CHANGES
    slowest_ms = _INTERVALS_SECONDS[0] * 1000 if is_enough else usual_ms or _USUAL_SLOWEST_MS
    candidates_ms = (each * 1000 for each in _INTERVALS_SECONDS if step_ms < each * 1000 <= slowest_ms)
    return next((each for each in candidates_ms if _keeps_beat(changes_ms, step_ms, each)), step_ms)


def _keeps_beat(changes_ms: Sequence[int], step_ms: int, interval_ms: int) -> bool:
    starts = range(0, max(1, len(changes_ms) - _STRETCH // 2), _STRETCH)
    holding = sum(_is_on_beat(changes_ms[start : start + _STRETCH], step_ms, interval_ms) for start in starts)
    return holding >= _HOLDING_SHARE * len(starts)


def _is_on_beat(changes_ms: Sequence[int], step_ms: int, interval_ms: int) -> bool:
    """Whether the changes fit the interval. Each must show within a step of its scrape, and no scrape may cause two."""
    if len(changes_ms) < 2:
        return True
    phases_ms = sorted(time_ms % interval_ms for time_ms in changes_ms)
    free_ms, start_ms = max((b - a, b) for a, b in pairwise([phases_ms[-1] - interval_ms, *phases_ms]))
    # Jitter moves a scrape that falls on a step to the next, which tells nothing where the step is half the interval.
    most_ms = step_ms if 2 * step_ms < interval_ms else step_ms - 1
    beats = {(time_ms - start_ms) // interval_ms for time_ms in changes_ms}
    return interval_ms - free_ms <= most_ms and len(beats) == len(changes_ms)


def scrapes_of(
    times_ms: Sequence[int], changes_ms: Sequence[int], step_ms: int, interval_ms: int
) -> list[InferredScrape]:
    """Infers the scrapes behind a run of steps without a gap, given the steps at which values changed."""
    if interval_ms <= step_ms:
        return [InferredScrape(time_ms, time_ms, step_ms, step_ms) for time_ms in times_ms]
    scrapes: list[InferredScrape] = []
    for time_ms in _beats_ms(times_ms[0], times_ms[-1], changes_ms, step_ms, interval_ms):
        index = min(bisect_left(times_ms, time_ms), len(times_ms) - 1)
        if scrapes and scrapes[-1].shown_at_ms == times_ms[index]:
            scrapes.pop()
        scrapes.append(InferredScrape(time_ms, times_ms[index], interval_ms, step_ms))
    return scrapes


def _beats_ms(first_ms: int, last_ms: int, changes_ms: Sequence[int], step_ms: int, interval_ms: int) -> Iterator[int]:
    """Yields scrape times: one within the step before each change, and one in every interval between changes."""
    beat_ms = changes_ms[0] if changes_ms else first_ms
    if changes_ms:
        yield from reversed(range(beat_ms - 2 * interval_ms, first_ms - 1, -interval_ms))
        yield beat_ms - interval_ms
    yield beat_ms
    for earlier_ms, change_ms in pairwise(changes_ms):
        # This is the smallest count that fits, since one too many would be a scrape without progress.
        count = max(1, math.ceil((change_ms - earlier_ms - step_ms) / interval_ms))
        yield from range(beat_ms + interval_ms, beat_ms + count * interval_ms, interval_ms)
        beat_ms = max(change_ms - step_ms + 1, min(beat_ms + count * interval_ms, change_ms))
        yield beat_ms
    yield from range(beat_ms + interval_ms, last_ms + 1, interval_ms)
