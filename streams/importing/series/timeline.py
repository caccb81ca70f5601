"""Lays the series of every target on the times of its scrapes, with each sample once."""

from collections.abc import Callable, Iterator

from detectors import phrases
from streams.errors import InputError
from streams.importing.document import Importing
from streams.importing.series import counters
from streams.importing.series.joining import at_scrapes, by_series, merged
from streams.importing.series.schedule import gauge_moves_ms, schedule
from streams.importing.series.selection import CACHE_USE, ENGINE_MARKS, PROGRESS, RUNNING, WAITING, WAITING_BESIDE
from streams.importing.series.steps import note_steps
from streams.importing.series.store import Labels, Piece, Samples, Store
from streams.importing.series.survey import Survey, survey
from streams.importing.series.targets import Target
from streams.importing.series.tracks import tracks_of
from streams.scraping.targets import MAX_INTERVAL_SECONDS

# From here on, a fault of a minute or two can fall between two steps.
_COARSE_STEP_MS = 60_000


def lay_out(targets: list[Target], store: Store, importing: Importing) -> list[tuple[str, Labels]]:
    """Fills the store's timeline, and gives the series that its numbers stand for."""
    pieces, assume = [piece for target in targets for piece in target.pieces], importing.assume
    note_steps(pieces, store)
    kept = set(counters.believable(_fine_enough(pieces, assume), store, assume))
    for target in targets:
        target.pieces = [piece for piece in target.pieces if piece in kept]
    surveys = survey([each for each in targets if any(piece.step_ms for piece in each.pieces)], store, assume)
    names = {piece.name for piece in kept}
    lacks_queue = bool(names & RUNNING) and not names & WAITING
    if lacks_queue:
        assume("No series counts waiting requests, so they are taken as 0, and no fault of the queue can be seen.")
        importing.blind_rules.update(
            dict.fromkeys(("queue_growth", "queue_delay"), "no series counts waiting requests")
        )
    if names & PROGRESS and not names & CACHE_USE:
        assume("No series gives the cache's use, so the prefill of one long prompt looks like a stall.")
    series: list[tuple[str, Labels]] = []
    for target in targets:
        laid = _Laid(target, surveys.get(target), store)
        for name, labels, samples in laid.series():
            found = [(name, samples)]
            if lacks_queue and name in RUNNING:
                found.append((WAITING_BESIDE[name], dict.fromkeys(samples, 0.0)))
            for each, values in found:
                number = len(series)
                store.put_in_timeline((at, number, value, laid.intervals_ms.get(at)) for at, value in values.items())
                series.append((each, labels))
    return series


class _Laid:
    """One target. Without a survey, all its samples have the times of their scrapes already."""

    def __init__(self, target: Target, found: Survey | None, store: Store) -> None:
        self._target, self._survey, self._store = target, found, store
        tracks = tracks_of(target.pieces, store) if found else []
        self._scrapes = schedule(tracks, found) if found else []
        self._gauges_moved_ms = gauge_moves_ms(tracks, self._scrapes)
        self.intervals_ms = {scrape.time_ms: scrape.interval_ms for scrape in self._scrapes}
        if not found and any(piece.batch.is_polled for piece in target.pieces):
            # A busy server answers a poller late, which must not look like a change of its interval.
            (track,) = tracks_of(target.pieces, store)
            self.intervals_ms = dict.fromkeys(track.times_ms, max(1000, round(track.step_ms, -3)))

    def series(self) -> Iterator[tuple[str, Labels, Samples]]:
        of_series = list(by_series(self._target.pieces))
        beside_up = {piece.batch for piece in self._target.pieces if piece.name != "up"}
        counted_ms = self._counted_ms(of_series)
        for alike in of_series:
            first, samples = alike[0], self._samples(alike)
            if first.name in PROGRESS and counters.is_rounded(first):
                samples = counters.without_doubtful_repeats(samples, first, self._gauges_moved_ms)
            elif first.name in ENGINE_MARKS and counted_ms:
                samples = {at: value for at, value in samples.items() if at in counted_ms}
            elif first.name == "up" and beside_up and any(piece.batch not in beside_up for piece in alike):
                # Beyond the range of the other files, it would seem to answer without engine series.
                samples = {at: value for at, value in samples.items() if not value}
            yield first.name, first.labels, samples

    def _samples(self, alike: list[Piece]) -> Samples:
        if self._survey is None:
            return merged(alike, self._store)
        return at_scrapes(alike, self._scrapes, self._survey.interval_ms, self._store)

    def _counted_ms(self, of_series: list[list[Piece]]) -> set[int]:
        """Where running and waiting requests come from files with different ranges, the times that have both."""
        running, waiting = ([each for each in of_series if each[0].name in names] for names in (RUNNING, WAITING))
        batches = [{piece.batch for alike in some for piece in alike} for some in (running, waiting)]
        if batches[0] == batches[1]:
            return set()
        times_ms = [{at for alike in some for at in self._samples(alike)} for some in (running, waiting)]
        return times_ms[0] & times_ms[1]


def _fine_enough(pieces: list[Piece], assume: Callable[[str], None]) -> list[Piece]:
    most_ms = MAX_INTERVAL_SECONDS * 1000
    kept = [piece for piece in pieces if (piece.step_ms or 0) <= most_ms]
    for piece in {each.batch.file: each for each in pieces if (each.step_ms or 0) >= _COARSE_STEP_MS}.values():
        step_ms = piece.step_ms or 0
        has = f"{piece.batch.file} has a step of {phrases.duration(step_ms / 1000)}"
        fix = "export a shorter range, or set the step to the scrape interval"
        if step_ms > most_ms and not any(each.name in RUNNING for each in kept):
            raise InputError(
                f"{has}, and {phrases.duration(MAX_INTERVAL_SECONDS)} is the most that can be judged; {fix}"
            )
        assume(f"{has}, so {'it is left out' if step_ms > most_ms else 'a short fault can go unseen'}; {fix}.")
    return kept
