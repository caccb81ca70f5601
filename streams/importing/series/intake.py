"""What the reader of each form hands its series to."""

from collections.abc import Iterable, Sequence

from streams.errors import InputError
from streams.importing.document import Document, Importing
from streams.importing.series.naming import Named, Naming
from streams.importing.series.selection import RUNNING, Selection
from streams.importing.series.store import Batch, Piece, Store
from streams.prometheus.queries import STARTED

# 1973 and 5138 as seconds, so that no real time could be in either of two units.
_LEAST_SECONDS, _MOST_SECONDS = 1e8, 1e11
_NAMES_SHOWN = 3


class Intake:
    def __init__(self, store: Store, importing: Importing) -> None:
        self.store, self.files, self.assume = store, importing.files, importing.assume
        self._match = importing.prometheus.match
        self.selection = Selection(self._match, importing.thresholds)
        self.naming = Naming(importing.files.metric, self.selection, pod_label(importing))

    def piece(self, batch: Batch, line: int, named: Named, is_claimed: bool = False) -> Piece | None:
        """None for a series that is not read."""
        if (name := self.selection.known(named.name)) is None:
            return None
        labels = {label.lower() if label.isupper() else label: text for label, text in named.labels.items() if text}
        if not self.selection.matches(name, labels):
            return None
        return Piece(batch, line, name, labels, is_claimed, named.is_rate)

    def finish(self, documents: Sequence[Document]) -> None:
        self.store.flush()
        for flag in self.naming.unused_flags:
            self.assume(f"--metric {flag} names no series of these files, and has no effect.")
        if pods := self.naming.pods_by_legend:
            self.assume(f"Legends are taken as the names of pods: {listed(pods)}.")
        names = {piece.name for piece in self.store.pieces}
        if names.isdisjoint(RUNNING | STARTED):
            matching = f" that matches {{{self._match}}}" if self._match else ""
            found = f", only {listed(sorted(names))}" if names else ""
            raise InputError(
                f"{listed(each.name for each in documents)}: no sample of running requests{matching}"
                f"{found}; add an export of vllm:num_requests_running and vllm:num_requests_waiting, "
                "or of your server's metrics for these"
            )


def pod_label(importing: Importing) -> str:
    labels = importing.prometheus.pod_labels
    return "pod" if "pod" in labels else labels[0]


def epoch_ms(number: float) -> int:
    """From seconds, milliseconds, microseconds or nanoseconds since 1970."""
    for per_second in (1, 1e3, 1e6, 1e9):
        if _LEAST_SECONDS <= number / per_second < _MOST_SECONDS:
            return round(number * 1000 / per_second)
    raise ValueError(f"{number:g} is no time since 1970 in seconds or milliseconds")


def listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _NAMES_SHOWN
    return ", ".join(distinct[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
