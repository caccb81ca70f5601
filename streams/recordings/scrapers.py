"""Makes the recordings of several scrapers read as one's.

A group follows one scraper and drops the others' rounds. Live, ticks tell it when to change over. Files have no
ticks, and each may hold other pods of the same group.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from detectors.samples import GroupKey, Round, Scraper
from streams.recordings.native import Entry


@dataclass(slots=True)
class _PendingRound:
    round_: Round
    files: set[int]

    def is_over(self, time_ms: int) -> bool:
        return not 0 <= time_ms - self.round_.time_ms < 0.9 * self.round_.interval_ms


def merge_rounds(entries: Iterable[tuple[int, Entry]]) -> Iterator[Entry]:
    """Joins a group's rounds of the same interval from different files.

    Each entry comes with the number of its file.
    """
    held: dict[GroupKey, _PendingRound] = {}
    for file, entry in entries:
        round_ = entry.record
        if entry.partition is not None or not isinstance(round_, Round):
            yield entry
            continue
        while held and next(iter(held.values())).is_over(round_.time_ms):
            yield Entry(held.pop(next(iter(held))).round_)
        same = held.get(round_.group)
        if same and file not in same.files and not same.is_over(round_.time_ms):
            same.round_, same.files = _union(same.round_, round_), same.files | {file}
            continue
        if same:
            yield Entry(held.pop(round_.group).round_)
        held[round_.group] = _PendingRound(round_, {file})
    yield from (Entry(each.round_) for each in held.values())


def _union(first: Round, second: Round) -> Round:
    failures_first = sorted([*second.pods, *first.pods], key=lambda pod: pod.problem is None)
    pods = {pod.pod: pod for pod in failures_first}
    return replace(
        first,
        pods=[pods[name] for name in sorted(pods)],
        departed=[each for each in dict.fromkeys([*first.departed, *second.departed]) if each.pod not in pods],
        routers=list({router.router: router for router in [*second.routers, *first.routers]}.values()),
        cluster=first.cluster or second.cluster,
        isolation=second.isolation and first.isolation,
    )


@dataclass(slots=True)
class _Numbering:
    """The scraper, sequence number and time of a group's latest round."""

    scraper: Scraper
    sequence: int
    time_ms: int
    is_rewritten: bool = False

    def next(self, round_: Round) -> Round:
        self.is_rewritten = self.is_rewritten or round_.scraper != self.scraper or round_.sequence <= self.sequence
        if self.is_rewritten:
            steps = max(1, round((round_.time_ms - self.time_ms) / round_.interval_ms))
            round_ = replace(round_, scraper=self.scraper, sequence=self.sequence + steps)
        self.sequence, self.time_ms = round_.sequence, round_.time_ms
        return round_


def from_one_scraper(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Renumbers the rounds as if one scraper had made them all. A recording from a single scraper is unchanged."""
    numberings: dict[GroupKey, _Numbering] = {}
    for entry in entries:
        round_ = entry.record
        if entry.partition is None and isinstance(round_, Round):
            if numbering := numberings.get(round_.group):
                entry = Entry(numbering.next(round_))
            else:
                numberings[round_.group] = _Numbering(round_.scraper, round_.sequence, round_.time_ms)
        yield entry
