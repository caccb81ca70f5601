"""Joins the pieces of one series that come from several files."""

import math
from bisect import bisect_left
from collections.abc import Sequence

from detectors.incidents.findings import rfc3339
from streams.errors import InputError
from streams.importing.series import counters
from streams.importing.series.lookback import LOOKBACK_MS
from streams.importing.series.selection import PROGRESS
from streams.importing.series.steps import InferredScrape
from streams.importing.series.store import Piece, Samples, Store, clash_error, grouped

# Two exports of one series may differ where the later export saw a newer sample, but not throughout.
_MOST_DIFFERING_SHARE, _FEW_DIFFERENCES = 0.25, 2


def by_series(pieces: list[Piece]) -> list[list[Piece]]:
    """Groups pieces by series, best first. A rate or a rounded counter cannot be joined to the exact counter."""

    def flaws(piece: Piece) -> tuple[bool, bool]:
        return piece.is_rate, counters.is_rounded(piece) and piece.name in PROGRESS

    in_order = sorted(pieces, key=lambda piece: (flaws(piece), piece.step_ms or 0, piece.is_claimed))
    series = grouped(in_order, lambda piece: (piece.name, frozenset(piece.labels.items())))
    return [[piece for piece in alike if flaws(piece) == flaws(alike[0])] for alike in series]


def merged(pieces: Sequence[Piece], store: Store) -> Samples:
    """Merges the samples of a series' pieces. Where they overlap, the first piece wins."""
    found = store.samples(pieces[0])
    for piece in pieces[1:]:
        samples = store.samples(piece)
        shared = samples.keys() & found.keys()
        # One of them may have been rounded.
        differing = [at for at in shared if not math.isclose(samples[at], found[at], rel_tol=0.05)]
        if piece.batch is pieces[0].batch and differing:
            raise clash_error(piece, min(differing), has_twin=True)
        if len(differing) > max(_FEW_DIFFERENCES, _MOST_DIFFERING_SHARE * len(shared)):
            raise InputError(
                f"{piece.place}: {piece.name} has other values than in {pieces[0].batch.file} at the same times, as at "
                f"{rfc3339(min(differing))}. If these are different metrics, name each with --metric FILE=NAME; "
                "if they are different pods, export them with their labels"
            )
        found.update((time_ms, value) for time_ms, value in samples.items() if time_ms not in shared)
    found = dict(sorted(found.items()))
    return counters.from_rate(found, pieces[0].step_ms or LOOKBACK_MS) if pieces[0].is_rate else found


def at_scrapes(pieces: list[Piece], scrapes: list[InferredScrape], interval_ms: int, store: Store) -> Samples:
    found: Samples = {}
    # Rates on different grids would make counters with different starts.
    for alike in grouped(pieces, lambda piece: piece.grid)[: 1 if pieces[0].is_rate else None]:
        samples, step_ms = merged(alike, store), alike[0].step_ms
        times_ms, taken = list(samples), {}
        reach_ms = times_ms[0] - LOOKBACK_MS, times_ms[-1] + LOOKBACK_MS
        first, last = (bisect_left(scrapes, each, key=lambda scrape: scrape.time_ms) for each in reach_ms)
        for scrape in scrapes[first:last]:
            if scrape.time_ms not in found and (step_ms or interval_ms) <= scrape.interval_ms:
                is_own = scrape.shown_at_ms in samples
                # Where the interval changes, one sample can be the nearest to two scrapes. It goes to the later scrape.
                if at_ms := scrape.shown_at_ms if is_own else _showing(times_ms, scrape, step_ms, interval_ms):
                    taken[at_ms] = scrape.time_ms
        found |= {time_ms: samples[at_ms] for at_ms, time_ms in taken.items()}
    return dict(sorted(found.items()))


def _showing(times_ms: list[int], scrape: InferredScrape, step_ms: int | None, interval_ms: int) -> int | None:
    """Returns the time on another grid that most surely shows this scrape, and not the scrape before or after it."""
    if step_ms is None:
        wanted_ms, reach_ms = scrape.time_ms - interval_ms // 2, interval_ms
    else:
        wanted_ms, reach_ms = scrape.time_ms + max(0, interval_ms - scrape.uncertainty_ms) // 2, step_ms
    index = bisect_left(times_ms, wanted_ms - reach_ms // 2)
    return times_ms[index] if index < len(times_ms) and times_ms[index] < wanted_ms + (reach_ms + 1) // 2 else None
