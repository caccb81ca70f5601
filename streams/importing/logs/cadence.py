"""Surveys all of an engine's lines, to find how often it logs and whether the lines come from a single server."""

from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from streams.errors import InputError
from streams.importing.document import Document
from streams.importing.logs.events import Event
from streams.importing.logs.messages import OF_SGLANG, Kind

DEFAULT_INTERVAL_MS = 10_000
_LONGEST_INTERVAL_MS = 300_000
_MIN_GAPS = 3
_SHORT_GAP_MS = DEFAULT_INTERVAL_MS - 1000
# A restart or a rotated file gives one odd line. Servers that are mixed give them throughout.
_MIN_ODD_LINES, _ODD_SHARE = 4, 0.25
_PIDS_KEPT = 64
# One request may hold several prompts, so access lines overstate a wait. They are used only for a queue this deep.
_DEEP_REQUESTS, _DEEP_MS = 10, 120_000
_FIX = "put each server's log in a file with a different name, or use `kubectl logs --prefix`"


@dataclass
class Cadence:
    first_ms: int
    last_ms: int = 0
    interval_ms: int = DEFAULT_INTERVAL_MS
    is_sglang: bool = False
    # Fields that a line has only at times, or only in some releases.
    optional: set[str] = field(default_factory=set)
    role: str | None = None
    # The sums of the lines' throughputs, whose ratio tells a pod that only prefills.
    prompted: float = 0
    generated: float = 0
    has_deep_queue: bool = False


def survey(pod: str, events: Iterator[Event], answers_ms: Sequence[int], documents: Sequence[Document]) -> Cadence:
    last = next(events)
    found, gaps_ms, pids = Cadence(last.time_ms), Counter[int](), deque([last.pid], maxlen=_PIDS_KEPT)
    # The positions of the lines that a single server would not have written.
    returns, turns, crowded = (list[tuple[int, int]]() for _ in range(3))
    seconds, went_back = 0, False
    for event in chain([last], events):
        figures, place = event.figures, (event.document, event.line)
        assert figures
        found.optional.update(name for name in ("deferred", "preemptions") if getattr(figures, name) is not None)
        found.role = figures.role or found.role
        found.prompted += figures.prompt_per_second
        found.generated += figures.generated_per_second
        if figures.waiting >= _DEEP_REQUESTS and (since_ms := event.time_ms - _DEEP_MS) >= found.first_ms:
            answers = bisect_right(answers_ms, event.time_ms) - bisect_right(answers_ms, since_ms)
            found.has_deep_queue |= figures.waiting > answers
        if event.pid and event.pid != pids[-1]:
            returns += [place] if event.pid in pids else []
            pids.append(event.pid)
        if gap_ms := event.time_ms - last.time_ms:
            goes_back = place < (last.document, last.line)
            turns += [place] if goes_back != went_back else []
            seconds, went_back = seconds + 1, goes_back
        # After a line without throughput, silence is no measure of the interval.
        if event is not last and gap_ms <= _LONGEST_INTERVAL_MS and has_throughput(last):
            gaps_ms[gap_ms] += 1
            crowded += [place] if gap_ms < _SHORT_GAP_MS and event.kind is Kind.STATS else []
        last = event
    usual_ms, count = gaps_ms.most_common(1)[0] if gaps_ms.total() >= _MIN_GAPS else (DEFAULT_INTERVAL_MS, 0)
    # Only V1 keeps its interval to the second, and that can be set shorter.
    uneven = crowded[count:] if 0 < usual_ms < _SHORT_GAP_MS else crowded
    for odd, total, sign in (
        (returns, 0, "the lines of several processes take turns"),
        (turns, seconds, "different lines cover the same time"),
        (uneven, gaps_ms.total(), "lines come too often and too unevenly for one server"),
    ):
        if len(odd) >= max(_MIN_ODD_LINES, _ODD_SHARE * total):
            where = f"{documents[odd[0][0]].name}, line {odd[0][1]}"
            raise InputError(f"{where}: {pod} seems to be several servers, as {sign}; {_FIX}")
    found.last_ms, found.is_sglang = last.time_ms, last.kind in OF_SGLANG
    found.interval_ms = DEFAULT_INTERVAL_MS if found.is_sglang else max(usual_ms, 1000)
    return found


def has_throughput(event: Event) -> bool:
    return event.figures is not None and bool(event.figures.prompt_per_second or event.figures.generated_per_second)
