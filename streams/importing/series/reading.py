"""Turns saved series into rounds.

It stores all samples, finds each target's scrapes, and plays them like Prometheus's.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from detectors.samples import Round
from streams.errors import InputError
from streams.importing.document import Document, ImportContext
from streams.importing.series import aiperf, answers, dumps, layout, tables
from streams.importing.series.intake import Intake
from streams.importing.series.rounds import play
from streams.importing.series.store import Store
from streams.importing.series.targets import sort_into_targets
from streams.importing.series.timeline import lay_out


def is_series(document: Document) -> bool:
    return _reader_of(document.head) is not None


def read_series(documents: Sequence[Document], importing: ImportContext) -> Iterator[Round]:
    """Reads all the files as one recording, in time order."""
    try:
        with closing(Store()) as store:
            intake = Intake(store, importing)
            # The files are sorted so that the order in which they were given does not matter.
            for document in sorted(documents, key=lambda each: each.name):
                if (read := _reader_of(document.head)) is None:
                    raise InputError(f"{document.name} is not a query API response, a series dump or a table")
                read(document, intake)
            intake.finish(documents)
            targets = sort_into_targets(store.pieces, importing)
            yield from play(store, lay_out(targets, store, importing), intake.selection.kinds, importing)
    except sqlite3.OperationalError as error:
        raise InputError(f"cannot sort the series in a temporary file: {error}; set TMPDIR to a larger disk") from None


def _reader_of(head: str) -> Callable[[Document, Intake], None] | None:
    if aiperf.is_export(head):
        return aiperf.read_export
    if aiperf.is_summary(head):
        return aiperf.pass_over_summary
    if answers.is_answer(head):
        return answers.read_answers
    if dumps.is_dump(head):
        return dumps.read_dump
    return tables.read_table if layout.find_header(head) else None
