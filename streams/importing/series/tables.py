"""Reads a CSV file from Grafana or a poller.

A first pass learns its time and number formats, and a second reads the values.
"""

import math
import shlex
from collections import defaultdict
from collections.abc import Collection
from itertools import pairwise

from streams.errors import InputError
from streams.importing.document import Document
from streams.importing.series.counters import magnitude
from streams.importing.series.dates import in_zone, parse_times
from streams.importing.series.headings import guess_metrics
from streams.importing.series.intake import Intake, listed
from streams.importing.series.layout import ColumnSeries, find_header, rows_of
from streams.importing.series.numbers import DecimalMarks, Number, other_mark, parse_number
from streams.importing.series.selection import CACHE_USE, COUNTERS, OF_PODS, PROGRESS, RUNNING, SECONDS, WHOLE_NUMBERS
from streams.importing.series.store import MAX_SAMPLES, MAX_SERIES, Batch, Piece, check_limit

MAX_ROWS = 1_000_000


def read_table(document: Document, intake: Intake) -> None:
    found, file = find_header(document.head), document.name
    assert found
    marks: dict[ColumnSeries, DecimalMarks] = defaultdict(DecimalMarks)
    times, time_lines, heading, cell_count = [], dict[str, int](), "", 0
    try:
        for row in rows_of(document, *found, intake):
            for series, cell in row.cells:
                marks[series].note(cell, row.line)
            times.append(row.time[:100])
            time_lines.setdefault(times[-1], row.line)
            heading, cell_count = row.time_heading, cell_count + len(row.cells)
            check_limit(file, len(times), MAX_ROWS, "rows")
            check_limit(file, len(marks), MAX_SERIES, "series")
            check_limit(file, cell_count, MAX_SAMPLES, "cells")
    except InputError as error:
        # An error in an unrelated table need not stop the other files from being read.
        if _pieces(marks, file, heading, intake):
            raise
        intake.problems.append(str(error))
        return
    if not times:
        intake.problems.append(f"{file} has no rows of values under a header")
    if not (pieces := _pieces(marks, file, heading, intake)):
        return
    _tell_of_turns(marks, file, intake)
    moments = parse_times(time_lines, heading, file, intake.files, intake.assume)
    times_ms = in_zone([moments[each] for each in times], intake.files, intake.assume)
    of_file = {mark for each in marks.values() for mark in each.decimal}
    decimal_marks = {series: _decimal_mark(piece, marks[series], of_file, found[1]) for series, piece in pieces.items()}
    for row, time_ms in zip(rows_of(document, *found, intake), times_ms, strict=False):
        for series, cell in row.cells:
            if piece := pieces.get(series):
                try:
                    intake.store.add(piece, time_ms, _value(parse_number(cell, decimal_marks[series]), piece))
                except ValueError as error:
                    place = f"{file}, line {row.line}, column {series.column + 1}"
                    raise InputError(f"{place}: {cell[:40]!r} {error}") from None


def _tell_of_turns(marks: dict[ColumnSeries, DecimalMarks], file: str, intake: Intake) -> None:
    """Warns if the rows seem to alternate between pods whose column is not recognized, as they would be read as one
    pod.
    """
    for series, words in ((series, each.words) for series, each in marks.items()):
        takes_turns = 4 * len(set(words)) <= len(words) < 2 * sum(a != b for a, b in pairwise(words))
        if takes_turns and intake.pod_label not in dict(series.labels):
            flag = shlex.quote(f"{series.legend[:60]}=pod")
            intake.assume(f"{file}: the rows take turns between {listed(words)}. For pods, add --metric {flag}.")


def _pieces(
    columns: Collection[ColumnSeries], file: str, time_heading: str, intake: Intake
) -> dict[ColumnSeries, Piece]:
    legends = dict.fromkeys(series.legend for series in sorted(columns))
    given = {legend: name for legend in legends if (name := intake.naming.given(legend, file))}
    guessed = guess_metrics(legends, given)
    read = {legend: named for legend, named in guessed.items() if named.name in OF_PODS}
    if pairs := [f"{legend} as {'the rate of ' * named.is_rate}{named.name}" for legend, named in read.items()]:
        intake.assume(
            f"Columns are read by their headings: {listed(pairs, 12)}. To override, use --metric COLUMN=NAME."
        )
    names = {*given.values(), *(each.name for each in guessed.values())}
    # Grafana's time column is always headed "Time", and a query's metric names have a prefix.
    is_polled = time_heading != "Time" and len(names) > 1 and bool(names & RUNNING) and ":" not in "".join(legends)
    batches: dict[int, Batch] = defaultdict(lambda: Batch(file, is_polled=is_polled))
    pieces, unread = {}, []
    for series in sorted(columns):
        labels, guess = dict(series.labels), guessed.get(series.legend)
        named = guess._replace(labels=labels) if guess else intake.naming.of_legend(series.legend, file, labels)
        # A poller often has other columns, and the message above already says which are read.
        if named is None and not guessed:
            intake.note_unnamed(file, series.legend)
        elif named and not named.name:
            unread.append(series.legend.partition("{")[0][:60] or "others")
        elif piece := intake.piece(batches[series.header_line], series.header_line, named, is_claimed=True):
            pieces[series] = piece
    # Unread metrics are common and are not reported. A formula is reported, since its author expects it to be used.
    if told := [legend for legend in unread if not pieces or not legend.replace(":", "").isidentifier()]:
        intake.assume(f"{file}: left out, as no rule reads them: {listed(told)}.")
    return pieces


def _decimal_mark(piece: Piece, own: DecimalMarks, of_file: set[str], separator: str) -> str:
    if own.decimal or not own.ambiguous:
        return max(own.decimal, default=".")
    cell, line = own.ambiguous
    mark = "." if "." in cell else ","
    # In a count, 1,002 after 987 has a thousands separator.
    if piece.name in WHOLE_NUMBERS and not piece.is_rate and own.has_bare_number:
        return other_mark(mark)
    if len(of_file) == 1:
        return max(of_file)
    if separator == "," and (mark == "." or piece.name in WHOLE_NUMBERS):
        return "."
    raise InputError(
        f"{piece.batch.file}, line {line}: the {mark!r} in {cell[:40]!r} may mark decimals or thousands, and no other "
        "cell tells which; export with Formatted data switched off"
    )


def _value(number: Number, piece: Piece) -> float:
    name, unit = piece.name, number.unit
    if unit == "%" and name in CACHE_USE:
        piece.is_percent = False
        return float(f"{number.value / 100:.15g}")
    if unit == "/s" and name in PROGRESS:
        piece.is_rate = True
    elif unit == "/s" and name in COUNTERS:
        raise ValueError(f"is a rate, but {name} is a counter; export the counter itself")
    elif unit and name in OF_PODS and not (unit == "s" and name in SECONDS):
        raise ValueError(f"has a unit that {name} does not have; export with Formatted data switched off")
    if name in COUNTERS and number.value and math.isfinite(number.value):
        digits = magnitude(number.value)
        piece.last_digits[digits] = min(number.last_digit, piece.last_digits.get(digits, math.inf))
    return number.value
