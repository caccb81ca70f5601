"""Joins the parts on the samples topic into rounds again."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from detectors.samples import GroupKey, Round, Scraper
from streams.wire import RoundPart

_MAX_OPEN_ROUNDS_PER_GROUP = 2
_MAX_WAITING_PARTS = 2_000


@dataclass(slots=True)
class Assembler:
    """Collects the parts of each round. An incomplete round is released once later rounds overtake it."""

    waiting: list[RoundPart] = field(default_factory=list)

    def add(self, part: RoundPart) -> Iterator[Round]:
        stream = [held for held in self.waiting if (held.group, held.scraper) == (part.group, part.scraper)]
        if not stream and part.parts == 1:
            yield _joined([part])
            return
        siblings = [held for held in stream if held.sequence == part.sequence]
        if any(held.part == part.part for held in siblings):
            return
        self.waiting.append(part)
        sequences = sorted({held.sequence for held in stream} | {part.sequence})
        if len(siblings) + 1 >= part.parts:
            ready = [sequence for sequence in sequences if sequence <= part.sequence]
        else:
            ready = sequences[:-_MAX_OPEN_ROUNDS_PER_GROUP]
        for sequence in ready:
            yield self._take(part.group, part.scraper, sequence)
        if len(self.waiting) > _MAX_WAITING_PARTS:
            oldest = self.waiting[0]
            yield self._take(oldest.group, oldest.scraper, oldest.sequence)

    def _take(self, group: GroupKey, scraper: Scraper, sequence: int) -> Round:
        parts: list[RoundPart] = []
        others: list[RoundPart] = []
        for held in self.waiting:
            is_part = held.sequence == sequence and held.group == group and held.scraper == scraper
            (parts if is_part else others).append(held)
        self.waiting = others
        return _joined(sorted(parts, key=lambda held: held.part))


def _joined(parts: list[RoundPart]) -> Round:
    first = parts[0]
    whole = Round(first.group, first.time_ms, first.interval_ms, first.scraper, first.sequence, [])
    whole.isolation = first.isolation
    for part in parts:
        whole.pods += part.pods
        whole.departed += part.departed
        whole.routers += part.routers
        whole.cluster = whole.cluster or part.cluster
    return whole
