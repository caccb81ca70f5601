"""Finds a CSV file's header and separator, and which cell is which series' value at which time."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from streams.errors import InputError
from streams.importing.document import HEAD_CHARS, Document
from streams.importing.series.headings import names_pod, time_rank, words_of
from streams.importing.series.intake import Intake, listed, pod_of_address
from streams.importing.series.naming import MAX_LEGEND_CHARS, VALUE
from streams.importing.series.numbers import is_missing, is_number

MAX_COLUMNS = 20_000
_MAX_ROW_CHARS = 8 * 2**20
_MAX_TITLE_ROWS, _ROWS_TO_TELL = 30, 10
_LEGENDS = ("__name__", "metric", "metric_name", "series", "field", "name")
_LABELS = {"model": "model_name", "rank": "engine", "dp_rank": "engine", "engine_id": "engine"}
_LABELS |= {name: name for name in ("model_name", "engine", "namespace", "cluster", "role", "node")}
_LABEL = re.compile(r"[a-z_]\w*", re.I | re.A)
_ZONE = re.compile(r".*[(\[ _](UTC|GMT|Z|(?:UTC|GMT)?[-+]\d\d?(?::?\d\d)?)[)\]]?", re.I)
_SUMMARY = re.compile(r"(?:#.*|(?:grand )?totals?|sum|mean|average|min|max|count|last):?", re.I)


class ColumnSeries(NamedTuple):
    """The cells of one column in the rows with the same labels."""

    header_line: int
    column: int
    legend: str
    labels: tuple[tuple[str, str], ...] = ()


class Row(NamedTuple):
    line: int
    time: str
    time_heading: str
    cells: list[tuple[ColumnSeries, str]]


def find_header(head: str) -> tuple[int, str] | None:
    """Returns the number of non-blank lines above the header, and the separator. csv.Sniffer is misled by titles."""
    lines = list(islice(filter(str.strip, head.split("\n")), _MAX_TITLE_ROWS + _ROWS_TO_TELL))
    untimed = None
    for above, line in enumerate(lines[:_MAX_TITLE_ROWS]):
        for separator in sorted(filter(line.count, ",;\t|"), key=line.find):
            headings, *rows = (_split(each, separator) for each in lines[above : above + _ROWS_TO_TELL])
            # The cells of a title such as `Date,2026-03-04` make no header.
            words = [cell for cell in headings if cell and not re.match(r"\d+[-/.]\d+[-/.]\d+(?:$|[ T])", cell)]
            has_data = [len(row) >= len(words) > 1 and any(map(is_number, row)) for row in rows if any(row)]
            # A panel can be empty, a poller can have stopped at once, and a header can fill the whole head.
            is_alone = (len(lines) == 1 and not line.startswith("{")) or len(line) > HEAD_CHARS // 2
            if len(words) > 1 and (is_alone or any(has_data) or words[0].lower() == "time") and _is_header(words):
                return above, separator
            if has_data and all(has_data) and len(set(map(is_number, words))) == 1:
                untimed = untimed or (above, separator)
    return untimed


def _split(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return []


def _is_header(filled: list[str]) -> bool:
    """Whether the cells are a header. A row of data can have a label such as `t`, but then it has a number too."""
    if filled[0].lower() == "time":
        return True
    return not any(map(is_number, filled)) and any(time_rank(cell) is not None for cell in filled)


class _Header:
    def __init__(self, line: int, cells: list[str], intake: Intake) -> None:
        if max(map(len, cells)) > MAX_LEGEND_CHARS:
            raise ValueError(f"a heading is longer than {MAX_LEGEND_CHARS:,} characters")
        self.cells, self._line, self._pod_label = cells, line, intake.pod_label
        headings = {at: cell for at, cell in enumerate(cells) if cell}
        self.width = max(headings) + 1
        roles = {at: intake.naming.roles.get(cell.lower()) for at, cell in headings.items()}
        ranks = {at: -1 if roles[at] == "time" else time_rank(cell) for at, cell in headings.items()}
        self._date = next((at for at, cell in headings.items() if cell.lower() == "date"), None)
        timed = sorted((rank, at == self._date, at) for at, rank in ranks.items() if rank is not None)
        if not timed:
            raise ValueError(
                f"none of the columns {listed(map(repr, headings.values()), 8)} is known as the time; "
                "name it with --metric COLUMN=time"
            )
        # Tables side by side repeat the heading, perhaps with a number.
        stems = {at: headings[at].rstrip("0123456789 ") for *_, at in timed}
        self._times = [at for at, stem in stems.items() if stem == stems[timed[0][2]]]
        others = {at: cell for at, cell in headings.items() if ranks[at] is None}
        values = {at: cell for at, cell in others.items() if VALUE.fullmatch(cell)}
        names = {at: cell.lower().replace(" ", "_") for at, cell in others.items() if at not in values}
        # This is the long form, which Grafana's table format and its "Series to rows" transformation write.
        is_long = bool(values) and all(map(_LABEL.fullmatch, names.values()))
        self._labels = names if is_long else {at: _LABELS[name] for at, name in names.items() if name in _LABELS}
        self._pods = [at for at in others if roles[at] == "pod"]
        if not self._pods and not (is_long and {*names.values()} & {*intake.pod_labels}):
            pods = [at for at, cell in others.items() if names_pod(cell) and len(others) > 2]
            self._pods = [at for at in pods if words_of(others[at]).startswith("pod")] or pods
        self._labels = {at: name for at, name in self._labels.items() if at not in self._pods}
        # Rows that differ only in these are still of different pods.
        if not self._pods and not is_long:
            self._pods = [at for at, name in self._labels.items() if name in ("node", "role")]
        self._values = values if is_long else {at: others[at] for at in others.keys() - {*self._labels, *self._pods}}

    def rows(self, line: int, cells: list[str]) -> Iterator[Row]:
        labels = {name: cells[at] for at, name in self._labels.items() if cells[at]}
        if pod := ":".join(pod_of_address(cells[at]) for at in self._pods if cells[at]):
            labels[self._pod_label] = pod
        legend = next((labels.pop(name) for name in _LEGENDS if name in labels), "")[:MAX_LEGEND_CHARS]
        pairs = tuple(labels.items())
        for at, start, end in zip(self._times, [0, *self._times[1:]], [*self._times[1:], self.width], strict=True):
            time, heading = cells[at], self.cells[at]
            if self._date is not None and re.match(r"\d\d?:\d\d", time):
                time = f"{cells[self._date]} {time}"
            if (zone := _ZONE.fullmatch(heading)) and re.fullmatch(r"[^:]*:[\d:.]+", time):
                time = f"{time} {zone[1]}"
            columns = (each for each in range(start, end) if each in self._values and not is_missing(cells[each]))
            own = [
                (ColumnSeries(self._line, each, legend or self._values[each], pairs), cells[each]) for each in columns
            ]
            # A row of units has no time and no number.
            if own and (any(map(str.isdigit, time)) or any(is_number(cell) for _, cell in own)):
                yield Row(line, time, heading, own)


def rows_of(document: Document, above: int, separator: str, intake: Intake) -> Iterator[Row]:
    """Yields the data rows of a CSV file. The first row is the header, and a later header starts another table."""
    number, line, header, has_told = 0, "", None, False

    def lines() -> Iterator[str]:
        nonlocal number, line
        for number, line in islice(document.lines(), above, None):  # noqa: B007
            if len(line) > _MAX_ROW_CHARS:
                raise ValueError(f"longer than {_MAX_ROW_CHARS >> 20} MiB; export fewer series")
            # Files that were joined have a byte order mark for each.
            yield line.lstrip("\ufeff")

    try:
        for row in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
            if len(row) > MAX_COLUMNS:
                raise ValueError(f"more than {MAX_COLUMNS:,} columns; export fewer series")
            cells = [cell.strip() for cell in row]
            if not (filled := [cell for cell in cells if cell]):
                continue
            if header is None or cells == header.cells or (len(filled) > 1 and _is_header(filled)):
                header = _Header(number, cells, intake)
            elif not _SUMMARY.fullmatch(filled[0]) and (len(filled) > 1 or filled[0][0].isdigit()):
                if any(cells[len(header.cells) :]):
                    raise ValueError(
                        "it has more cells than the header; a number or a date with the separator in it needs quotes"
                    )
                if len(cells) < header.width and not line.endswith("\n"):
                    # A poller that is killed may have written half of a number.
                    intake.assume(f"{document.name} is cut off in line {number}, which is left out.")
                    break
                if len(cells) < header.width and not has_told:
                    intake.assume(f"{document.name} has short rows from line {number}; their last cells are empty.")
                    has_told = True
                yield from header.rows(number, cells + [""] * (header.width - len(cells)))
    except (csv.Error, ValueError) as error:
        raise InputError(f"{document.name}, line {number}: {error}") from None
