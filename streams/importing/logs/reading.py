"""Recognizes log files, and turns the logs of a replay into rounds."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

from detectors.samples import Round
from streams.errors import InputError
from streams.importing.document import HEAD_CHARS, Document, ImportContext
from streams.importing.logs.clock import Calendar, parse_stamp
from streams.importing.logs.following import Stream
from streams.importing.logs.messages import ACCESS, MARKER
from streams.importing.logs.pods import find_pods
from streams.importing.logs.prefixes import Source, unwrap
from streams.importing.logs.scrapes import scrapes_of
from streams.recordings.rounds import form_rounds

_SEARCHED_CHARS = 8 * 2**20
_MAX_STREAMS = 20_000
# A log without statistics is still a log. It may be one rotated file, or all that a pod in a crash loop leaves.
_OTHER_SIGNS = re.compile(
    r"vLLM API server version|server_args=(?:ServerArgs\(|\{)|\((?:APIServer|RustFrontend|EngineCore\w*) pid=\d+\)"
    r"|INFO \d\d-\d\d \d\d:\d\d:\d\d \[?\w+\.py:\d+\]|INFO: +\S+ - \\?\"(?:GET /(?:metrics|health)|POST /v1/)"
)
_RAY_FOLDED = re.compile(r"\[repeated \d+x across cluster\]")


def has_stats(document: Document) -> bool:
    return MARKER.search(document.head) is not None


def is_log(document: Document) -> bool:
    head = document.head
    if has_stats(document) or _OTHER_SIGNS.search(head):
        return True
    if '"MESSAGE"' in head and any(MARKER.search(unwrap(text).message) for text in head.splitlines()):
        return True  # The journal has written coloured lines as numbers.
    if len(head) < HEAD_CHARS or "# TYPE " in head:
        return False
    left_chars = _SEARCHED_CHARS
    for _, text in document.lines():
        if MARKER.search(text, 0, left_chars):
            return True
        if (left_chars := left_chars - len(text)) <= 0:
            break
    return False


def read_logs(documents: Sequence[Document], importing: ImportContext) -> Iterator[Round]:
    openings = [_opening(document) for document in documents]
    first_stamps = [stamp for stamp, _ in openings if stamp]
    calendar = Calendar(first_stamps, max(document.modified_ms or 0 for document in documents), importing)
    streams: list[Stream] = []
    for number, (document, (_, is_outer)) in enumerate(zip(documents, openings, strict=True)):
        begin = partial(Stream, number, calendar=calendar, has_outer_stamps=is_outer)
        streams += _read(document, begin, _MAX_STREAMS - len(streams), importing.assume)
    if not (pods := find_pods(streams, documents, importing.assume)):
        raise InputError(
            f"{documents[0].name}: no line has an engine's statistics, such as vLLM's `Avg prompt throughput` or "
            "SGLang's `Decode batch`; the server had no requests, or does not log them (--disable-log-stats)"
        )
    importing.blind_rules["abandoned_requests"] = "a log does not say which clients gave up"
    for round_ in form_rounds(scrapes_of(pods, documents, importing), importing.groups):
        importing.reader.watch_signals(round_)
        yield round_


def _opening(document: Document) -> tuple[datetime | None, bool]:
    """Returns the time of the first statistics line, or else the file's first time, and whether a prefix gave it."""
    found: tuple[datetime | None, bool] = None, False
    for _, text in document.lines():
        has_stats = MARKER.search(text) is not None
        if has_stats or found[0] is None:
            line = unwrap(text)
            with suppress(ValueError):
                found = parse_stamp(line.outer_stamp or line.own_stamp or ""), line.outer_stamp is not None
        if has_stats:
            break
    return found


def _read(
    document: Document, begin: Callable[[Source], Stream], most: int, assume: Callable[[str], None]
) -> list[Stream]:
    streams: dict[Source, Stream] = {}
    for number, text in document.lines():
        line = unwrap(text)
        if line.source not in streams:
            # A prompt's own lines can look as if they had a prefix.
            if not (line.outer_stamp or line.own_stamp or MARKER.search(text) or ACCESS.search(text)):
                continue
            if len(streams) >= most:
                raise InputError(f"{document.name}: more than {_MAX_STREAMS} files and sources of lines")
            streams[line.source] = begin(line.source)
        stream = streams[line.source]
        try:
            stream.read(number, line)
        except ValueError as error:
            if text.endswith("\n") or not stream.engines:
                raise InputError(f"{document.name}, line {number}: {error}") from None
            assume(f"{document.name} is cut off in line {number}, which is left out.")
        if line.source.details and _RAY_FOLDED.search(text) and MARKER.search(text):
            assume(f"Ray has left similar lines out of {document.name}; RAY_DEDUP_LOGS=0 keeps them.")
    for stream in streams.values():
        stream.finish()
    return list(streams.values())
