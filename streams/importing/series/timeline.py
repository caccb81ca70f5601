"""Lays the series of every target on the times of its scrapes, with each sample once."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from statistics import median_high

from detectors import phrases
from streams.errors import InputError
from streams.importing.document import ImportContext
from streams.importing.series import counters
from streams.importing.series.joining import at_scrapes, by_series, merged
from streams.importing.series.lookback import mark_lookbacks
from streams.importing.series.selection import CACHE_USE, ENGINE_MARKS, PROGRESS, RUNNING, WAITING, WAITING_BESIDE
from streams.importing.series.steps import ENOUGH_CHANGES, InferredScrape, note_steps, scrape_interval_ms
from streams.importing.series.store import Labels, Piece, Samples, Store
from streams.importing.series.targets import SeriesTarget
from streams.importing.series.tracks import Track, schedule, tracks_of, within
from streams.scraping.targets import MAX_INTERVAL_SECONDS

# With a step this long or longer, a fault of a minute or two can fall between two steps.
_COARSE_STEP_MS = 60_000


def lay_out(targets: list[SeriesTarget], store: Store, importing: ImportContext) -> list[tuple[str, Labels]]:
    """Fills the store's timeline. Returns the series, in the order of their numbers in the timeline."""
    pieces, assume = [piece for target in targets for piece in target.pieces], importing.assume
    note_steps(pieces, store)
    kept = set(counters.plausible(_fine_enough(pieces, assume), store, assume))
    for target in targets:
        target.pieces = [piece for piece in target.pieces if piece in kept]
        # Raw samples have the times of their scrapes already.
        if any(piece.step_ms or piece.batch.is_polled for piece in target.pieces):
            target.tracks = tracks_of(target.pieces, store)
    _find_intervals([each for each in targets if each.tracks], assume)
    mark_lookbacks([each for each in targets if each.tracks and each.is_model_server], assume)
    names = {piece.name for piece in kept}
    if lacks_queue := bool(names & RUNNING) and not names & WAITING:
        assume("No series counts waiting requests, so they are taken as 0, and no fault of the queue can be seen.")
        for rule in ("queue_growth", "queue_delay"):
            importing.blind_rules[rule] = "no series counts waiting requests"
    if names & PROGRESS and not names & CACHE_USE:
        assume("No series gives the KV cache usage, so the prefill of one long prompt looks like a stall.")
    series: list[tuple[str, Labels]] = []
    for target in targets:
        scrapes = [each for each in schedule(target.tracks, target.interval_ms) if not target.is_gone(each.shown_at_ms)]
        paces_ms = {scrape.time_ms: scrape.interval_ms for scrape in scrapes}
        for piece, samples in _series(target, scrapes, store):
            found = {piece.name: samples}
            if lacks_queue and piece.name in RUNNING:
                found[WAITING_BESIDE[piece.name]] = dict.fromkeys(samples, 0.0)
            for name, values in found.items():
                rows = ((at, len(series), value, paces_ms.get(at, target.interval_ms)) for at, value in values.items())
                store.put_in_timeline(rows)
                series.append((name, piece.labels))
    return series


def _find_intervals(targets: list[SeriesTarget], assume: Callable[[str], None]) -> None:
    """Sets each target's scrape interval.

    If its values seldom change, the interval is at most that of the others in its job.
    """

    def merit(track: Track) -> tuple[int, bool, int]:
        return min(len(track.changes_ms), ENOUGH_CHANGES), track.is_raw, -track.step_ms

    leads, usual_ms = {each: max(each.tracks, key=merit) for each in targets}, defaultdict[str, list[int]](list)
    for target, lead in leads.items():
        if lead.is_raw or len(lead.changes_ms) >= ENOUGH_CHANGES:
            target.interval_ms = lead.step_ms if lead.is_raw else scrape_interval_ms(lead.changes_ms, lead.step_ms)
            usual_ms[target.job].append(target.interval_ms)
    for target, lead in leads.items():
        if not target.interval_ms and any(piece.name in PROGRESS and not piece.is_rate for piece in target.pieces):
            of_job_ms = median_high(usual_ms[target.job] or [0])
            target.interval_ms = scrape_interval_ms(lead.changes_ms, lead.step_ms, of_job_ms)
        # Without counters, a repeat does no harm.
        target.interval_ms = target.interval_ms or lead.step_ms
    slower_ms = {each.interval_ms for each in leads if each.is_model_server and each.interval_ms > leads[each].step_ms}
    if every := " or ".join(phrases.duration(each / 1000) for each in sorted(slower_ms)):
        assume(f"Values change only every {every}, which is taken as the scrape interval; finer steps repeat them.")


def _series(target: SeriesTarget, scrapes: list[InferredScrape], store: Store) -> Iterator[tuple[Piece, Samples]]:
    def samples_of(alike: list[Piece]) -> Samples:
        if any(not track.is_raw for track in target.tracks):
            return at_scrapes(alike, scrapes, target.interval_ms, store)
        return merged(alike, store)

    def gauges_move(after_ms: int, until_ms: int) -> bool:
        after_ms, until_ms = (shown_at_ms.get(each, each) for each in (after_ms, until_ms))
        return any(within(track.gauge_changes_ms, after_ms, until_ms) for track in target.tracks)

    of_series, shown_at_ms = by_series(target.pieces), {each.time_ms: each.shown_at_ms for each in scrapes}
    # Running and waiting requests may come from files with different ranges, and only the times with both are read.
    counts = [[alike for alike in of_series if alike[0].name in names] for names in (RUNNING, WAITING)]
    counted_ms = set.intersection(*({at for alike in some for at in samples_of(alike)} for some in counts))
    beside_up = {piece.batch for piece in target.pieces if piece.name != "up"}
    for alike in of_series:
        first, samples = alike[0], samples_of(alike)
        if first.name in PROGRESS and counters.is_rounded(first):
            samples = counters.without_rounding_repeats(samples, first, gauges_move)
        elif first.name in ENGINE_MARKS and counted_ms:
            samples = {at: value for at, value in samples.items() if at in counted_ms}
        elif first.name == "up" and beside_up and any(piece.batch not in beside_up for piece in alike):
            # Beyond the time range of the other files, the target would seem to answer without engine series.
            samples = {at: value for at, value in samples.items() if not value}
        yield first, samples


def _fine_enough(pieces: list[Piece], assume: Callable[[str], None]) -> list[Piece]:
    most_ms = MAX_INTERVAL_SECONDS * 1000
    kept = [piece for piece in pieces if (piece.step_ms or 0) <= most_ms]
    for piece in {each.batch.file: each for each in pieces if (each.step_ms or 0) >= _COARSE_STEP_MS}.values():
        step_ms = piece.step_ms or 0
        has = f"{piece.batch.file} has a step of {phrases.duration(step_ms / 1000)}"
        fix = "export a shorter range, or set the step to the scrape interval"
        if step_ms > most_ms and not any(each.name in RUNNING for each in kept):
            raise InputError(
                f"{has}, but the rules need a sample at least every {phrases.duration(MAX_INTERVAL_SECONDS)}; {fix}"
            )
        assume(f"{has}, so {'it is left out' if step_ms > most_ms else 'a short fault can go unseen'}; {fix}.")
    return kept
