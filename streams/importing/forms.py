"""Detects the format of each input file, and reads the files of one replay as rounds."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal, NoReturn, get_args

from detectors import phrases
from detectors.samples import Round
from streams.errors import InputError
from streams.importing.bodies import is_body, read_bodies, shape_of
from streams.importing.document import HEAD_CHARS, Document, ImportContext
from streams.importing.logs import has_stats, is_log, read_logs
from streams.importing.series import is_series, read_series
from streams.importing.unpacking import InputFile, Unpacker
from streams.recordings import native
from streams.recordings.files import name_of, read_head, read_lines
from streams.recordings.merged import Recording, read_recordings

# The formats, from the most informative to the least.
Form = Literal["recordings", "/metrics bodies", "saved series", "logs"]

FORMS_READ = (
    "inferwatch's recordings; vLLM's and SGLang's logs with their lines of statistics; /metrics bodies, one in each "
    "file; answers of Prometheus's query API, `promtool tsdb dump` and OpenMetrics with timestamps; Grafana's CSV; "
    "a poller's CSV; AIPerf's server_metrics_export.jsonl; and folders, zips and tars of these"
)
_READERS = {"/metrics bodies": read_bodies, "saved series": read_series, "logs": read_logs}
_OF_PRESENCE = ("target_down", "telemetry_gap", "replica_flapping")
_KEY = re.compile(r'"(ts|pod|body|status|error|departed)"\s*:')
# This is limited because the start of each file is kept in memory, and all may be open at once.
_MAX_LONG_FILES = 1_000


def read_any(
    paths: Sequence[Path],
    importing: ImportContext,
    on_form: Callable[[Form], None] = lambda _: None,
    on_progress: Callable[[float], None] | None = None,
) -> Iterator[native.Entry]:
    """Reads the paths in the best format among them. `on_progress` is called with the share that has been read."""
    with ExitStack() as stack:
        unpacker = Unpacker(importing.files.tz, stack, lambda line: _is_recording(line.decode(errors="replace")))
        progress = _Progress(on_progress)
        by_form = _by_form((each for path in dict.fromkeys(paths) for each in unpacker.files_in(path)), progress)
        forms = [each for each in get_args(Form) if by_form.get(each)]
        for form in forms:
            if form == "recordings":
                chosen = _choose(form, by_form, importing, progress)
                recordings = [Recording(found.name, document.lines, not found.is_pipe) for found, document in chosen]
                entries = read_recordings(recordings, importing.groups, importing.reader)
            elif (rounds := _begin(form, by_form, importing, form == forms[-1], progress)) is not None:
                entries = map(native.Entry, rounds)
            else:
                continue
            on_form(form)
            yield from entries
            return
        _refuse(by_form, paths)


_Sorted = dict[Form | Literal["empty", "unknown"], list[tuple[InputFile, Document]]]


def _begin(
    form: Form, by_form: _Sorted, importing: ImportContext, is_last: bool, progress: "_Progress"
) -> Iterator[Round] | None:
    """Starts reading one format.

    Returns None if its files are unusable and another format remains, as with a CSV among logs.
    """
    held: list[str] = []
    tell = importing.assume if is_last else held.append
    # Assumptions about files that end up unused are not shown. `tell` changes once the files are known to be usable.
    trial = replace(importing, assume=lambda sentence: tell(sentence))
    documents = [document for _, document in _choose(form, by_form, trial, progress)]
    if form == "logs":
        importing.blind_rules.update(dict.fromkeys(_OF_PRESENCE, "a log does not say when its pod answers or is ready"))
    try:
        rounds = _READERS[form](documents, trial)
        first = [] if is_last else _first_minute(rounds)
    except InputError as error:
        if is_last:
            raise
        importing.assume(f"The {form} are left out: {error}.")
        importing.blind_rules.clear()
        del by_form[form]
        return None
    tell = importing.assume
    for sentence in held:
        tell(sentence)
    return chain(first, rounds)


def _first_minute(rounds: Iterator[Round]) -> list[Round]:
    first = []
    for round_ in rounds:
        first.append(round_)
        if round_.time_ms - first[0].time_ms >= 60_000:
            return first
    raise InputError("they cover less than a minute")


def _by_form(files: Iterator[InputFile], progress: "_Progress") -> _Sorted:
    by_form: _Sorted = defaultdict(list)
    for found in files:
        on_read = None if found.is_pipe else partial(progress.note, found.name)
        lines = partial(read_lines, found.name, on_read, found.open)
        head = "" if found.is_pipe else read_head(found.name, found.open, HEAD_CHARS)
        document = Document(found.name, found.path, found.modified_ms, head, lines)
        form = "recordings" if found.is_pipe else _form_of(document, found.is_named)
        is_long = form in ("saved series", "logs")
        by_form[form].append((found, document if is_long else replace(document, head="")))
        if is_long and len(by_form[form]) > _MAX_LONG_FILES:
            raise InputError(
                f"there are over {_MAX_LONG_FILES:,} files of {form}, which is the limit; join some of them"
            )
    return by_form


def _form_of(document: Document, is_named: bool) -> Form | Literal["empty", "unknown"]:
    first = document.head.lstrip().partition("\n")[0]
    if not first and len(document.head) < HEAD_CHARS:
        return "empty"
    if _is_recording(first):
        return "recordings"
    # Logs are checked first, as a log may be exported as CSV or pasted beside a few metrics.
    if has_stats(document) and not first.startswith("{"):
        return "logs"
    if is_series(document):
        return "saved series"
    if is_body(document):
        return "/metrics bodies"
    if is_log(document):
        return "logs"
    # A damaged recording goes to the reader of recordings, which explains what is wrong with it.
    is_near_miss = first.startswith("{") and {"ts", "pod"} & set(_KEY.findall(first))
    return "recordings" if is_named and (is_near_miss or not first) else "unknown"


def _is_recording(line: str) -> bool:
    keys = set(_KEY.findall(line)) if line.lstrip("\ufeff ").startswith("{") else set()
    return native.is_header(line.lstrip("\ufeff")) or "body" in keys or (len(keys) > 2 and keys >= {"ts", "pod"})


def _choose(
    form: Form, by_form: _Sorted, importing: ImportContext, progress: "_Progress"
) -> list[tuple[InputFile, Document]]:
    """Returns the files of one format and reports the rest as skipped.

    A pod's counters from two formats would not agree.
    """
    chosen, empty, unknown = by_form[form], by_form["empty"], by_form["unknown"]
    if form == "/metrics bodies":
        shapes = {shape_of(found.path) for found, _ in chosen}
        chosen = chosen + [each for each in (*empty, *unknown) if shape_of(each[0].path) in shapes]
        empty, unknown = ([each for each in some if shape_of(each[0].path) not in shapes] for some in (empty, unknown))
    _refuse_named(unknown)
    left_out = {"empty": empty, "not in a supported format": unknown}
    left_out |= {
        f"{other}, which have less detail than {form}": by_form[other] for other in get_args(Form) if other != form
    }
    for why, files in left_out.items():
        if names := [found.name for found, _ in files]:
            importing.assume(f"Left out as {why}: {phrases.listed(names)}.")
    progress.begin([found for found, _ in chosen])
    return chosen


def _refuse_named(unknown: list[tuple[InputFile, Document]]) -> None:
    if named := next((found.name for found, _ in unknown if found.is_named), None):
        raise InputError(f"{named} holds nothing that can be replayed. The supported formats are: {FORMS_READ}")


def _refuse(by_form: _Sorted, paths: Sequence[Path]) -> NoReturn:
    empty, unknown, given = by_form["empty"], by_form["unknown"], phrases.listed([name_of(path) for path in paths])
    _refuse_named(unknown)
    if empty and all(found.is_named for found, _ in empty) and not unknown:
        raise InputError(f"{given} holds no scrapes")
    raise InputError(f"{given} holds nothing that can be replayed. The supported formats are: {FORMS_READ}")


class _Progress:
    def __init__(self, on_progress: Callable[[float], None] | None) -> None:
        self._on_progress, self._total_bytes, self._read_bytes = on_progress, 0, 0
        self._positions: dict[str, int] = {}

    def begin(self, files: Sequence[InputFile]) -> None:
        self._total_bytes, self._read_bytes = sum(each.size_bytes for each in files), 0

    def note(self, name: str, position: int) -> None:
        if self._on_progress and self._total_bytes and position != (before := self._positions.get(name, 0)):
            self._read_bytes, self._positions[name] = self._read_bytes + position - before, position
            self._on_progress(min(1.0, self._read_bytes / self._total_bytes))
