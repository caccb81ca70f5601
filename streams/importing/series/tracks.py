"""The series of one target that share their times, and the scrapes that those times stand for."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import median_low

from streams.importing.series.selection import COUNTERS, CPU_SECONDS, OF_PROCESS, PROGRESS, RUNNING, WAITING
from streams.importing.series.steps import InferredScrape, scrapes_of
from streams.importing.series.store import Piece, Store, grouped
from streams.prometheus.feeds import round_interval_ms

_GAP_STEPS = 1.5
_USUAL_SLIPS, _BRIEF_MS = 3, 15_000


class Track:
    """The series of one target that share a query's steps or the scrapes' times.

    Times are packed, as a fleet has millions.
    """

    def __init__(self, pieces: list[Piece], store: Store) -> None:
        self.names = {piece.name for piece in pieces}
        self.is_raw, self.is_polled = pieces[0].step_ms is None, pieces[0].batch.is_polled
        times, changes, of_gauges, of_cpu, busy, down = found = [set[int]() for _ in range(6)]
        for piece in pieces:
            samples = store.samples(piece)
            times.update(samples)
            if piece.name in RUNNING or piece.name in WAITING:
                busy.update(time_ms for time_ms, value in samples.items() if value)
            elif piece.name == "up":
                down.update(time_ms for time_ms, value in samples.items() if not value)
            # A rate changes as its window moves, between scrapes too.
            moved = [at for (_, a), (at, b) in pairwise(samples.items()) if a != b and not piece.is_rate]
            changes.update(moved)
            of_cpu.update(moved if piece.name in CPU_SECONDS else ())
            of_gauges.update(() if piece.name in COUNTERS or piece.name in OF_PROCESS else moved)
        self.times_ms, self.changes_ms, self.gauge_changes_ms, self.cpu_changes_ms, self.busy_ms, self.down_ms = (
            array("q", sorted(each)) for each in found
        )
        gaps_ms = [later - earlier for earlier, later in pairwise(self.times_ms)]
        self.step_ms = pieces[0].step_ms or round_interval_ms(median_low(gaps_ms or [1000]))
        if self.is_raw and self.is_polled:
            # A poller usually sleeps for whole seconds, and then waits for a response.
            self.step_ms = max(1000, round(self.step_ms, -3))

    def runs(self) -> list[Sequence[int]]:
        """Returns the track's times, split at each gap."""
        cuts = (at for at, (a, b) in enumerate(pairwise(self.times_ms), 1) if b - a > _GAP_STEPS * self.step_ms)
        return [self.times_ms[start:end] for start, end in pairwise([0, *cuts, len(self.times_ms)])]

    def scrapes(self, interval_ms: int) -> list[InferredScrape]:
        if self.is_raw:
            return [InferredScrape(time_ms, time_ms, self.step_ms, 0) for time_ms in self.times_ms]
        runs = ((run, within(self.changes_ms, run[0], run[-1])) for run in self.runs())
        scrapes = [scrape for run in runs for scrape in scrapes_of(*run, self.step_ms, interval_ms)]
        # Where scrapes fall on the steps, jitter makes a step miss one now and then, and repeat the one before.
        counts = [bisect_right(self.changes_ms, scrape.shown_at_ms) for scrape in scrapes if self.names & PROGRESS]
        fours = zip(counts, counts[1:], counts[2:], counts[3:], scrapes[2:], strict=False)
        slips = {scrape for earlier, before, own, after, scrape in fours if earlier < before == own < after}
        # A rare repeat at a long interval is more likely a real stall, unless even the CPU time stood still.
        is_jitter = len(slips) >= _USUAL_SLIPS or bool(self.cpu_changes_ms)
        return [each for each in scrapes if each not in slips or not (is_jitter or each.interval_ms <= _BRIEF_MS)]


def tracks_of(pieces: Iterable[Piece], store: Store) -> list[Track]:
    return [Track(alike, store) for alike in grouped(pieces, lambda piece: piece.grid)]


def within(times_ms: Sequence[int], after_ms: int, until_ms: int) -> Sequence[int]:
    return times_ms[bisect_right(times_ms, after_ms) : bisect_right(times_ms, until_ms)]


def schedule(tracks: list[Track], interval_ms: int) -> list[InferredScrape]:
    """Returns a target's scrapes.

    At each time they follow the coarsest track that has a series which no finer track has.
    """

    def merit(track: Track) -> tuple[int, bool, bool, int]:
        # Tracks with progress counters are preferred, because reading those twice would look like a stall.
        return max(track.step_ms, interval_ms), not track.is_raw, not track.names & PROGRESS, -len(track.changes_ms)

    own = {track: track.scrapes(interval_ms) for track in sorted(tracks, key=merit)}
    # For each track, the alternating start and end times of its runs.
    edges_ms = {track: [at for run in track.runs() for at in (run[0], run[-1] + track.step_ms)] for track in own}
    scrapes: list[InferredScrape] = []
    for span_ms in pairwise(sorted({at for of_track in edges_ms.values() for at in of_track})):
        lead, seen = None, {"up"}
        for track in (each for each in own if bisect_right(edges_ms[each], span_ms[0]) % 2):
            if lead is None or (track.step_ms > max(lead.step_ms, interval_ms) and not track.names <= seen):
                lead = track
            seen |= track.names
        of_lead = own[lead] if lead else []
        start, end = (bisect_left(of_lead, each, key=lambda scrape: scrape.shown_at_ms) for each in span_ms)
        for scrape in of_lead[start:end]:
            last = scrapes[-1] if scrapes else None
            if last is None or 2 * (scrape.time_ms - last.time_ms) > min(scrape.interval_ms, last.interval_ms):
                scrapes.append(scrape)
    return scrapes
