"""Merges any number of recordings, raw or native, into one stream in time order."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple, TypeVar

from detectors.samples import Round
from streams.errors import InputError
from streams.parsing.target_reader import TargetReader
from streams.recordings import native
from streams.recordings.raw import TimedScrape, read_scrapes
from streams.recordings.rounds import form_rounds, tidied
from streams.recordings.scrapers import from_one_scraper, merge_rounds
from streams.scraping.grouping import GroupLabels

T = TypeVar("T")

_WILD_MS = 60_000
_MOST_OPEN_AT_ONCE = 16
Lines = Iterator[tuple[int, str]]
Timed = tuple[int, int, native.Entry]


class Recording(NamedTuple):
    name: str
    lines: Callable[[], Lines]
    can_reread: bool = True


def read_recordings(files: Sequence[Recording], labels: GroupLabels, reader: TargetReader) -> Iterator[native.Entry]:
    def entries(number: int, name: str, lines: Lines) -> Iterator[Timed]:
        return timed(map(watched, native.read_entries(name, lines)), number)

    def watched(entry: native.Entry) -> native.Entry:
        if isinstance(entry.record, Round):
            reader.watch_signals(entry.record)
        return entry

    def scrapes(name: str, lines: Lines) -> Iterator[TimedScrape]:
        found = read_scrapes(name, lines, reader)
        return tidied(found) if len(files) > 1 else found

    natives: list[Iterator[Timed]] = []
    raws: list[Iterator[TimedScrape]] = []
    for number, (name, open_lines, can_reread) in enumerate(files):
        lines, reopen = open_lines(), open_lines if len(files) > _MOST_OPEN_AT_ONCE and can_reread else None
        if (first := next(lines, None)) is None:
            raise InputError(f"{name} holds no scrapes")
        if native.is_header(first[1]):
            natives.append(_when_due(partial(entries, number, name), chain([first], lines), reopen))
        else:
            raws.append(_when_due(partial(scrapes, name), chain([first], lines), reopen))
    if raws:
        # Raw files are merged before rounds are formed, as each may hold one pod of the same rounds.
        rounds = form_rounds(heapq.merge(*raws, key=lambda scrape: scrape.time_ms), labels)
        natives.append(timed(map(native.Entry, rounds), len(files)))
    numbered = merge_timed(natives)
    yield from from_one_scraper(merge_rounds(numbered) if len(natives) > 1 else (entry for _, entry in numbered))


def _when_due(read: Callable[[Lines], Iterator[T]], lines: Lines, reopen: Callable[[], Lines] | None) -> Iterator[T]:
    """Keeps a file closed until its first item is due. A merge asks for a stream's second item only at that point."""
    if reopen is None:
        return read(lines)

    def rest() -> Iterator[T]:
        yield from islice(read(reopen()), 1, None)

    return chain(list(islice(read(lines), 1)), rest())


def merge_timed(streams: Sequence[Iterator[Timed]]) -> Iterator[tuple[int, native.Entry]]:
    """Merges streams by time and keeps each stream's own order. Each entry comes with the number of its stream."""
    return ((number, entry) for _, number, entry in heapq.merge(*streams, key=lambda each: each[0]))


def timed(entries: Iterator[native.Entry], number: int) -> Iterator[Timed]:
    """Adds a sort key to each entry.

    An entry that is far ahead of the next sorts first, so that it cannot block the rest.
    """
    held = next(entries, None)
    while held is not None:
        following = next(entries, None)
        time_ms = held.record.time_ms
        is_wild = following is not None and time_ms - following.record.time_ms > _WILD_MS
        yield (0 if is_wild else time_ms), number, held
        held = following
