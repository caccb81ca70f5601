"""Collects the series from the readers of all formats."""

import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from streams.errors import InputError
from streams.importing.document import Document, ImportContext
from streams.importing.series.naming import LegendResolver
from streams.importing.series.selection import RUNNING, Selection
from streams.importing.series.store import Batch, NamedMetric, Piece, Store
from streams.prometheus.queries import STARTED

# As Unix seconds these are the years 1973 and 5138, so the unit of a real time is never ambiguous.
_LEAST_SECONDS, _MOST_SECONDS = 1e8, 1e11


class Intake:
    def __init__(self, store: Store, importing: ImportContext) -> None:
        self.store, self.files, self.assume = store, importing.files, importing.assume
        self._match, self.pod_labels = importing.prometheus.match, importing.prometheus.pod_labels
        self.pod_label = importing.pod_label
        self.selection = Selection(self._match, importing.thresholds)
        self.naming = LegendResolver(importing.files.metric, self.selection, self.pod_label)
        # Why files are not read, and by file the legends that name no metric. Either may be an unrelated panel's, and
        # so is an error only if no other file has the running requests.
        self.problems: list[str] = []
        self._unnamed: dict[str, dict[str, None]] = {}

    def piece(self, batch: Batch, line: int, named: NamedMetric | None, is_claimed: bool = False) -> Piece | None:
        """Returns a new piece for a series, or None if the series is not read."""
        if named is None or (name := self.selection.known(named.name)) is None:
            return None
        labels = {label.lower() if label.isupper() else label: text for label, text in named.labels.items() if text}
        if not self.selection.matches(name, labels):
            return None
        return Piece(batch, line, name, labels, is_claimed, named.is_rate, named.is_percent)

    def stored_piece(self, batch: Batch, line: int, name: str, labels: dict[str, str]) -> Piece | None:
        """Like `piece`, but for a series from Prometheus, whose name a query may have dropped."""
        if name:
            return self.piece(batch, line, NamedMetric(name, labels))
        if (named := self.naming.of_legend("", batch.file, labels)) is None:
            self.note_unnamed(batch.file, "")
        return self.piece(batch, line, named, is_claimed=True)

    def note_unnamed(self, file: str, legend: str) -> None:
        self._unnamed.setdefault(file, {})[repr(legend[:60]) if legend else "the series"] = None

    def refuse_unless_cut_off(self, document: Document, number: int, line: str, error: Exception) -> None:
        if line.endswith("\n"):
            raise InputError(f"{document.name}, line {number}: {str(error)[:200]}") from None
        self.assume(f"{document.name} is cut off in line {number}, which is left out.")

    def finish(self, documents: Sequence[Document]) -> None:
        self.store.flush()
        for flag in self.naming.unused_flags:
            self.assume(f"--metric {flag} names no series of these files, and has no effect.")
        if pods := self.naming.pods_by_legend:
            self.assume(f"Legends are taken as the names of pods: {listed(pods)}.")
        names = {piece.name for piece in self.store.pieces}
        unnamed = listed(f"{listed(legends, 8)} in {PurePath(file).name}" for file, legends in self._unnamed.items())
        if not names.isdisjoint(RUNNING | STARTED):
            if unnamed:
                self.assume(f"Left out, as they name no metric: {unnamed}. --metric FILE=NAME names one.")
            for problem in self.problems[:3]:
                self.assume(f"Left out: {problem}.")
            return
        if self.problems and not names and not unnamed:
            raise InputError(self.problems[0])
        fix = "Add an export of vllm:num_requests_running and vllm:num_requests_waiting, or your server's equivalents"
        if unnamed:
            file = PurePath(next(iter(self._unnamed))).name if len(self._unnamed) == 1 else "FILE"
            fix = (
                f"No metric is known for {unnamed}. Name a column with --metric COLUMN=vllm:num_requests_running, "
                f"or all of a file with --metric {shlex.quote(f'{file}=vllm:num_requests_running')}"
            )
        matching = f" that matches {{{self._match}}}" if self._match else ""
        found = f", only {listed(sorted(names))}" if names else ""
        lack = (
            f"{listed(PurePath(each.name).name for each in documents)}: no sample of running requests{matching}{found}"
        )
        raise InputError(". ".join([lack, fix, *self.problems[:1]]))


def pod_of_address(text: str) -> str:
    """`http://chat-0:8000/metrics` gives `chat-0:8000`, as Prometheus would call it."""
    return re.sub(r"^https?://(?:[^/@]*@)?|(?:/metrics)?/?(?:\?.*)?$", "", text, flags=re.I)


def epoch_ms(number: float) -> int:
    """Converts a Unix time in seconds, milliseconds, microseconds or nanoseconds to milliseconds."""
    for per_second in (1, 1e3, 1e6, 1e9):
        if _LEAST_SECONDS <= number / per_second < _MOST_SECONDS:
            return round(number * 1000 / per_second)
    raise ValueError(f"{number:g} is not a time since 1970 in seconds or milliseconds")


def listed(names: Iterable[str], most: int = 3) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:most]) + (f" and {len(distinct) - most} more" if len(distinct) > most else "")
