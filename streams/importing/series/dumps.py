"""Reads files with a timestamped sample on each line: `promtool tsdb dump`, OpenMetrics and Prometheus text."""

import re
from functools import lru_cache
from itertools import islice

from streams.importing.document import Document, without_endings
from streams.importing.series.intake import Intake, epoch_ms, listed
from streams.importing.series.naming import BRACES, without_labels
from streams.importing.series.store import MAX_SERIES, Batch, Piece
from streams.parsing.exposition import MAX_LINE_CHARS

_HEAD_LINES = 2000
# A series, a value, perhaps a time, and perhaps an exemplar. A native histogram, not read, has its value in braces.
_SAMPLE = re.compile(
    rf"\s*+((?:[a-z_:][\w:]*+)?\s*+{BRACES.pattern}|[a-z_:][\w:]*+)\s++"
    r"(?:([-+]?(?:[\d.][-+\d.e]*+|nan|inf))(?:\s++([-+\d.e]++))?(?:\s++#.*+)?|\{count:.*+)\s*+",
    re.I,
)


def is_dump(head: str) -> bool:
    """Whether most samples in the file have a timestamp. A /metrics body may have timestamps on a few."""
    lines = (line for line in head.split("\n") if line.strip() and not line.lstrip().startswith("#"))
    timed = [bool(sample and sample[3]) for sample in map(_SAMPLE.fullmatch, islice(lines, _HEAD_LINES))]
    return any(timed) and 2 * sum(timed) >= len(timed)


def read_dump(document: Document, intake: Intake) -> None:
    batch = Batch(document.name, is_raw=True, pod=without_endings(document.path.name) if document.path else None)
    untimed, last_time = set[str](), ""

    # The cache is bounded because a dump may have any number of series that are not read.
    @lru_cache(MAX_SERIES)
    def piece_of(series: str) -> Piece | None:
        return intake.stored_piece(batch, number, *without_labels(series))

    for number, line in document.lines():
        if line.lstrip().startswith("#"):
            continue
        try:
            if len(line) > MAX_LINE_CHARS:
                raise ValueError(f"longer than {MAX_LINE_CHARS:,} characters")
            if (sample := _SAMPLE.fullmatch(line)) is None:
                raise ValueError('expected a value and a time after the series, as in name{label="text"} VALUE TIME')
            series, value, time = sample.groups("")
            # Milliseconds that have lost their last digits would pass for seconds.
            if not line.endswith("\n") and len(time.partition(".")[0]) < len(last_time.partition(".")[0]):
                raise ValueError("half a time")
            if (piece := piece_of(series)) and time:
                intake.store.add(piece, epoch_ms(float(last_time := time)), float(value))
            elif piece:
                untimed.add(piece.name)
        except ValueError as error:
            intake.refuse_unless_cut_off(document, number, line, error)
    if untimed:
        intake.assume(f"Samples without a time in {document.name} are left out: {listed(sorted(untimed))}.")
