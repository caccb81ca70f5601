"""Reads saved /metrics bodies, one in each file. Pods and times come from file names or modification times."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from operator import attrgetter
from pathlib import PurePath
from statistics import median
from typing import NamedTuple

from detectors import phrases
from detectors.samples import MAX_TEXT_LENGTH, Problem, Round
from streams.errors import InputError
from streams.importing.document import Document, ImportContext, without_endings
from streams.importing.series.selection import RUNNING
from streams.importing.series.store import grouped
from streams.parsing.reading import MAX_BODY_BYTES, Reading
from streams.recordings.raw import TimedScrape, parse_time_ms
from streams.recordings.rounds import form_rounds
from streams.scraping.failures import described_problem
from streams.scraping.targets import MAX_INTERVAL_SECONDS

_SAMPLE = re.compile(r"^(?:# TYPE [\w:]+ \w+|[a-zA-Z_]\w*[:_][\w:]+(?:\{.*\})? [-+]?[\d.]+(?:e[-+]?\d+)?)\s*$", re.M)
_TYPE = re.compile(r"^# TYPE [\w:]+ \w+\s*$", re.M)
_EPOCH = re.compile(r"(?<!\d)[12]\d{9}(?:\d{3}){0,3}(?:\.\d{1,9})?(?!\d)")
_DATE = re.compile(
    r"(?<!\d)(20\d\d)[-_./]?(\d\d)[-_./]?(\d\d)[-_.T /]?(\d\d)[-_.:h/]?(\d\d)(?:[-_.:m/]?(\d\d)(\.\d{1,9})?s?)?"
    r"(Z|[-_ ]?UTC|\+\d\d[:_]?\d\d|-\d\d:\d\d|-(?:0\d|1[0-2])[03]0)?(?!\d)",
    re.I,
)
_DAY = re.compile(r"20\d\d([-_.]?)[01]\d\1[0-3]\d")
_FILLER = re.compile(r"(?<![^\W_])(metrics?|scrapes?|snapshots?)(?![^\W_])", re.I)
# The parts of a path that can change between a pod's scrapes: a time of day, alone or as `date` prints it, or a
# counter. Each pattern comes with the index of the path component that it applies to.
_CLOCK = (
    r"(?:[A-Z][a-z]{2}[ _]+[A-Z][a-z]{2}[ _]+\d\d?[ _]+)?(?<!\d)\d\d([-_.:])\d\d\1\d\d(?:[ _][A-Z]{3,5}[ _]20\d\d)?"
)
_CHANGING = (
    (-1, re.compile(rf"{_CLOCK}(?![-_.:]?\d)")),
    (-1, re.compile(r"\d+(?=\D*$)")),
    (-1, re.compile(r"\d+")),
    (-2, re.compile(r"(?:(?:round|run)[-_ ]?)?\d[-_.:\d]*(?=\D*$)")),
)
# Files whose times are closer than this were copied, not scraped.
_LEAST_GAP_MS = 200
_RUNNING = re.compile(rf"\n((?:{'|'.join(map(re.escape, sorted(RUNNING)))})(?:\{{.*\}})?) ")


class _TimedBody(NamedTuple):
    time_ms: float
    pod: str
    folder: str
    document: Document


def is_body(document: Document) -> bool:
    """Whether the file is a /metrics body.

    One matching line is not enough, since any text can contain `world_size 8`.
    """
    head = document.head
    if _TYPE.search(head):
        return True
    samples = len(_SAMPLE.findall(head))
    return samples > 0 and 2 * samples >= sum(1 for line in head.splitlines() if line.strip() and line[0] != "#")


def shape_of(path: PurePath | None) -> str:
    """Returns a path with its numbers masked.

    An empty file or error page of the same shape counts as a failed scrape.
    """
    return re.sub(r"\d+", "0", str(path))


def read_bodies(documents: Sequence[Document], importing: ImportContext) -> Iterator[Round]:
    _text(documents[0])  # This rejects a file of several bodies for that reason, before its name is checked.
    placed = _told_apart(_by_names(documents, importing) or _by_times(documents, importing))
    pods = _timelines(placed, "pod")
    if not (gaps_ms := [b.time_ms - a.time_ms for of_pod in pods for a, b in pairwise(of_pod)]):
        fix = "give a folder of them" if len(documents) < 2 else "give several of each pod, named like POD_EPOCH.prom"
        raise InputError(
            f"{documents[0].name}: one /metrics body of a pod shows no change, so {fix}; "
            "to see what a single body contains, use `inferwatch inspect`"
        )
    if (gap_seconds := min(gaps_ms) / 1000) > MAX_INTERVAL_SECONDS:
        raise InputError(
            f"{documents[0].name}: a pod's /metrics bodies are {phrases.duration(gap_seconds)} apart or more, "
            f"but the rules need a sample at least every {phrases.duration(MAX_INTERVAL_SECONDS)}"
        )
    names = sorted(of_pod[0].pod for of_pod in pods)
    importing.assume(f"The files' names give {phrases.counted(len(names), 'pod')}: {phrases.listed(names, 6)}.")
    scrapes = (
        TimedScrape(
            each.time_ms, each.pod[-MAX_TEXT_LENGTH:], {}, _result(each.document, importing), None, each.document.name
        )
        for each in sorted(placed, key=lambda each: each[:2])
    )
    return form_rounds(scrapes, importing.groups)


def _timelines(placed: list[_TimedBody], *fields: str) -> list[list[_TimedBody]]:
    """Groups the files by these fields, and sorts each group by time."""
    return grouped(sorted(placed, key=attrgetter("time_ms")), attrgetter(*fields))


def _result(document: Document, importing: ImportContext) -> Reading | Problem:
    body = _text(document)
    if _SAMPLE.search(body):
        return importing.reader.read(body, None)
    return described_problem(body.strip().rpartition("\n")[2].strip())


def _text(document: Document) -> str:
    lines, size = [], 0
    for _, line in document.lines():
        lines.append(line)
        if (size := size + len(line)) > MAX_BODY_BYTES:
            break
    body = "".join(lines)
    if len(running := _RUNNING.findall(f"\n{body}")) > len(set(running)):
        raise InputError(
            f"{document.name} holds several /metrics bodies, as after `curl >> FILE`; "
            "split it into a file for each, named like POD_EPOCH.prom"
        )
    if size > MAX_BODY_BYTES:
        raise InputError(f"{document.name} is over {MAX_BODY_BYTES >> 20} MiB, the limit for a /metrics body")
    return body


def _by_names(documents: Sequence[Document], importing: ImportContext) -> list[_TimedBody] | None:
    timed = [(each, _split_time(each, importing)) for each in documents]
    # If all names have the same time, it is the time of the run and not of each scrape.
    if len({found[0] for _, found in timed if found}) < 2:
        return None
    if untimed := [each.name for each, found in timed if found is None]:
        importing.assume(f"These files are left out because their names have no time: {phrases.listed(untimed)}.")
    paths = [(*found, each) for each, found in timed if found]
    placed = [_TimedBody(time_ms, *_pod_and_folder(parts), each) for time_ms, parts, each in paths]
    # A name can have a counter beside its time.
    return placed if any(_spans_ms(placed)) else _without_changing(paths)


def _split_time(document: Document, importing: ImportContext) -> tuple[float, list[str]] | None:
    """Returns the last time in the file's path, and the parts of the path without it."""
    text = "/".join(_parts(document))
    within = [match for part in re.finditer("[^/]+", text) for match in _DATE.finditer(text, *part.span())]
    # A time can span folders, as in 2026-09-21/14-00-05.txt. A day's folder can also hold counters or addresses, which
    # are not times.
    across = [each for each in _DATE.finditer(text) if each[6] and text[each.end(4)] in "-_:h/"]
    for match in sorted([*_EPOCH.finditer(text), *within, *across], key=lambda each: (-each.end(), each.re is _EPOCH)):
        if (time_ms := _time_ms(match, importing)) is not None:
            return time_ms, f"{text[: match.start()]}\0{text[match.end() :]}".split("/")
    return None


def _time_ms(match: re.Match[str], importing: ImportContext) -> float | None:
    if match.re is _EPOCH:
        return parse_time_ms(match[0])
    year, month, day, hour, minute, second, fraction, zone = match.groups("")
    offset = "Z" if zone[-1:].isalpha() else zone.replace("_", ":")
    try:
        moment = datetime.fromisoformat(f"{year}-{month}-{day}T{hour}:{minute}:{second or '00'}{fraction}{offset}")
    except ValueError:
        return None
    if moment.tzinfo is None and importing.files.zone is None:
        importing.assume(
            "The times in the files' names have no time zone, so they are read as UTC; --zone changes that."
        )
    return moment.replace(tzinfo=moment.tzinfo or importing.files.tz).timestamp() * 1000


def _by_times(documents: Sequence[Document], importing: ImportContext) -> list[_TimedBody]:
    placed = _without_changing([(each.modified_ms or 0, _parts(each), each) for each in documents])
    for of_pod in _timelines(placed, "folder", "pod"):
        for before, after in pairwise(of_pod):
            if after.time_ms - before.time_ms < _LEAST_GAP_MS:
                raise InputError(
                    f"{before.document.name} and {after.document.name} have no time in their names, and the same "
                    "modification time, as after a copy; name each like POD_EPOCH.prom, "
                    "or copy them with their times"
                )
    importing.assume("The files' names have no time, so their modification times are used.")
    return placed


def _without_changing(paths: list[tuple[float, list[str], Document]]) -> list[_TimedBody]:
    """Removes the part of each name that numbers the scrapes.

    A pod's number looks the same, so the choice is the part whose removal makes each pod's files cover the longest
    time.
    """

    def without(index: int, pattern: re.Pattern[str]) -> Iterator[_TimedBody]:
        for time_ms, parts, document in paths:
            rest = ["", *parts]
            rest[index] = pattern.sub("\0", rest[index], count=1)
            yield _TimedBody(time_ms, *_pod_and_folder(rest), document)

    ways = (list(without(*each)) for each in _CHANGING)
    return max(ways, key=lambda placed: (median(spans_ms := _spans_ms(placed)), -len(spans_ms)))


def _spans_ms(placed: list[_TimedBody]) -> list[float]:
    """Returns the time span that each pod's files cover, separately for each folder."""
    return [alike[-1].time_ms - alike[0].time_ms for alike in _timelines(placed, "folder", "pod")]


def _parts(document: Document) -> list[str]:
    *folders, name = document.path.parts if document.path else ("",)
    return [*folders, without_endings(name)]


def _pod_and_folder(parts: list[str]) -> tuple[str, str]:
    """Returns the pod and its folder. The pod is the last part of the path that contains more than a time."""
    *folders, pod = [name for part in parts if (name := _tidied(part)) and not _DAY.fullmatch(name)] or ["pod"]
    return pod, "/".join(folders)


def _tidied(part: str) -> str:
    return "_".join(filter(None, (piece.strip("-_.@ ") for piece in _FILLER.sub("\0", part).split("\0"))))


def _told_apart(placed: list[_TimedBody]) -> list[_TimedBody]:
    """Separates files of the same name in different folders.

    They are one pod if their times follow each other, and two if they overlap.
    """
    pods = grouped(_timelines(placed, "folder", "pod"), lambda of_folder: of_folder[0].pod)
    shared = {a[0].pod for folders in pods for a, b in pairwise(folders) if b[0].time_ms < a[-1].time_ms}
    return [each._replace(pod=f"{each.folder}/{each.pod}") if each.pod in shared else each for each in placed]
