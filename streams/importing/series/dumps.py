"""A sample on each line, with its time: `promtool tsdb dump`, OpenMetrics, and Prometheus's text."""

import re
from itertools import islice

from streams.importing.document import Document
from streams.importing.series.intake import Intake, epoch_ms, listed
from streams.importing.series.selectors import parse_series
from streams.importing.series.store import Batch, Named, Piece
from streams.parsing.exposition import MAX_LINE_CHARS

_HEAD_LINES = 2000
_MAX_REMEMBERED_CHARS = 16_000_000
# A value, perhaps a time, and perhaps an exemplar.
_REST = re.compile(r"\s++([-+]?(?:[\d.][-+\d.e]*+|nan|inf))(?:\s++([-+\d.e]++))?(?:\s++#.*+)?\s*+", re.I)
_ENDINGS = re.compile(r"(?:\.(?:txt|prom|om|openmetrics|metrics|dump|log|gz|xz|zst))+$", re.I)


def is_dump(head: str) -> bool:
    """Most of its samples have a time. A /metrics body may have one on a few."""
    lines = (line for line in head.split("\n") if line.strip() and not line.lstrip().startswith("#"))
    rests = [
        _REST.fullmatch(line, each[2]) if (each := parse_series(line)) else None for line in islice(lines, _HEAD_LINES)
    ]
    timed = sum(1 for rest in rests if rest and rest[2])
    return timed > 0 and 2 * timed >= len(rests)


def read_dump(document: Document, intake: Intake) -> None:
    batch = Batch(document.name, is_raw=True, pod=_ENDINGS.sub("", document.path.name) if document.path else None)
    pieces: dict[str, Piece] = {}
    skipped: set[str] = set()
    skipped_chars, untimed, last_time = 0, set[str](), ""
    for number, line in document.lines():
        if line.lstrip().startswith("#"):
            continue
        try:
            if len(line) > MAX_LINE_CHARS:
                raise ValueError(f"longer than {MAX_LINE_CHARS:,} characters")
            text, *rest = line.rsplit(None, 2)
            if text in skipped:
                continue
            if (piece := pieces.get(text)) is None or len(rest) < 2:
                text, named, rest = _parse(line)
                piece = pieces.get(text) or intake.stored_piece(batch, number, named.name, named.labels)
                if piece is None:
                    skipped_chars += len(text) + 100
                    if skipped_chars > _MAX_REMEMBERED_CHARS:
                        skipped, skipped_chars = set(), 0
                    skipped.add(text)
                    continue
                pieces[text] = piece
            if len(rest) < 2:
                if not line.endswith("\n"):
                    raise ValueError("no time")
                untimed.add(piece.name)
                continue
            # Milliseconds that have lost their last digits would pass for seconds.
            if not line.endswith("\n") and len(rest[1].partition(".")[0]) < len(last_time.partition(".")[0]):
                raise ValueError("half a time")
            last_time = rest[1]
            time_ms, value = epoch_ms(float(rest[1])), float(rest[0])
        except ValueError as error:
            intake.refuse_unless_cut_off(document, number, line, error)
        else:
            intake.store.add(piece, time_ms, value)
    if untimed:
        intake.assume(f"Samples without a time in {document.name} are left out: {listed(sorted(untimed))}.")


def _parse(line: str) -> tuple[str, Named, list[str]]:
    """The series as it is written and as it is meant, and its value and time."""
    if (series := parse_series(line)) is None:
        raise ValueError('expected a sample such as name{label="text"} VALUE TIME')
    name, labels, end = series
    rest = _REST.fullmatch(line, end)
    # A native histogram, which is not read, has its value in braces.
    if rest is None and not line[end:].lstrip().startswith("{count:"):
        raise ValueError("expected a value and a time after the series")
    return line[:end], Named(name, labels), [each for each in rest.groups() if each] if rest else []
