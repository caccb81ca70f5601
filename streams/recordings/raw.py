"""The raw format: one JSON object for each scrape, with the body as it came."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, NamedTuple, get_args

import orjson
from msgspec import Meta, ValidationError, convert

from detectors.samples import (
    MAX_PROBES_PER_POD,
    MAX_TEXT_LENGTH,
    MAX_TIME_MS,
    PodState,
    Probe,
    Problem,
    ProblemKind,
    TargetKind,
)
from streams.documents import TOO_DEEP
from streams.errors import InputError
from streams.parsing.reading import Reading
from streams.parsing.target_reader import TargetReader
from streams.scraping.failures import described_problem, status_problem
from streams.scraping.targets import UNLISTED, Listing
from streams.validation import misfit

log = logging.getLogger(__name__)

SCHEMA_VERSION = 1
# As seconds this is the year 5138, as milliseconds 1973, so no real time is ambiguous.
_UNIT_LIMIT = 1e11
_Probes = Annotated[list[Probe], Meta(max_length=MAX_PROBES_PER_POD)]


class TimedScrape(NamedTuple):
    time_ms: float
    pod: str
    labels: dict[str, str]
    # None means that the pod has departed.
    result: Reading | Problem | None
    kind: TargetKind | None
    place: str
    listing: Listing = UNLISTED
    probes: Sequence[Probe] | None = None
    # True for a departure that says nothing about the pod's model, whose other pods may be missing from the data.
    is_retired: bool = False


def encode_scrape(
    time_ms: int,
    pod: str,
    labels: Mapping[str, str],
    outcome: str | Problem | None,
    kind: TargetKind | None = None,
    listing: Listing = UNLISTED,
    probes: Sequence[Probe] | None = None,
    is_retired: bool = False,
) -> bytes:
    """Encodes one line of a raw recording. `outcome` is the body, the reason there is none, or None for a departure."""
    line: dict[str, object] = {"schema": SCHEMA_VERSION, "ts": time_ms / 1000, "pod": pod, "labels": labels}
    if kind:
        line["kind"] = kind
    if listing.state:
        line["pod_state"] = listing.state
    if listing.address:
        line["pod_address"] = listing.address
    if listing.terminating:
        line["terminating"] = True
    if probes is not None:
        line["pod_probes"] = probes
    if is_retired:
        line["retired"] = True
    if isinstance(outcome, Problem):
        return orjson.dumps(line | {"status": None, "error": outcome.detail, "problem": outcome.kind})
    return orjson.dumps(line | ({"departed": True} if outcome is None else {"status": 200, "body": outcome}))


def read_scrapes(name: str, lines: Iterator[tuple[int, str]], reader: TargetReader) -> Iterator[TimedScrape]:
    count = 0
    for number, line in lines:
        place = f"{name}, line {number}"
        try:
            entry = orjson.loads(line)
        except orjson.JSONDecodeError as error:
            if count and next(lines, None) is None:
                log.warning("%s is cut off; reading the lines before it", place)
                return
            hint = "" if count else "; a recording has one JSON object on each line"
            raise InputError(f"{place}: not JSON ({error.msg} at column {error.colno}){hint}") from None
        try:
            scrape = _scrape(entry, place, reader)
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None
        except RecursionError:  # orjson reads deeper values than Python can print.
            raise InputError(f"{place}: {TOO_DEEP}") from None
        count += 1
        yield scrape
    if not count:
        raise InputError(f"{name} holds no scrapes")


def _scrape(entry: Any, place: str, reader: TargetReader) -> TimedScrape:
    if not isinstance(entry, dict):
        raise ValueError("expected one JSON object on each line")
    if entry.get("schema", SCHEMA_VERSION) != SCHEMA_VERSION:
        raise ValueError(f"unknown schema version {entry['schema']!r}; this release reads {SCHEMA_VERSION}")
    for key in ("ts", "pod"):
        if entry.get(key) in (None, ""):
            raise ValueError(f'"{key}" is missing')
    labels = entry.get("labels") or {}
    if not isinstance(labels, dict):
        raise ValueError('"labels" must be an object')
    labels = {name: _text(value, f"label {name}") for name, value in labels.items() if value is not None}
    # Other tools write a "kind" of their own, so an unknown value is ignored.
    kind = entry.get("kind") if entry.get("kind") in get_args(TargetKind) else None
    result = _result(entry, reader, kind)
    time_ms = parse_time_ms(entry["ts"])
    return TimedScrape(
        time_ms,
        _text(entry["pod"], "pod"),
        labels,
        result,
        kind,
        place,
        _listing(entry),
        _checked(entry, "pod_probes", _Probes),
        entry.get("retired") is True,
    )


def _checked(entry: dict[str, Any], key: str, shape: Any) -> Any:
    try:
        return None if entry.get(key) is None else convert(entry[key], shape, strict=False)
    except ValidationError as error:
        raise ValueError(f'"{key}" is not valid ({misfit(error)})') from None


def _listing(entry: dict[str, Any]) -> Listing:
    state = _checked(entry, "pod_state", PodState)
    address = None if entry.get("pod_address") is None else _text(entry["pod_address"], "pod_address")
    return Listing(state, entry.get("terminating") is True, address=address)


def _text(value: Any, what: str) -> str:
    if not isinstance(value, str | int | float) or len(str(value)) > MAX_TEXT_LENGTH:
        raise ValueError(f'"{what}" must be text of at most {MAX_TEXT_LENGTH} characters')
    return str(value)


def _result(entry: dict[str, Any], reader: TargetReader, kind: TargetKind | None) -> Reading | Problem | None:
    if entry.get("departed") is True:
        return None
    status, body, error = entry.get("status"), entry.get("body"), entry.get("error")
    # curl's %{http_code} is text, and is 000 if there was no response.
    if isinstance(status, str) and status.isdecimal():
        status = int(status)
    if status is not None and (isinstance(status, bool) or not isinstance(status, int | float)):
        raise ValueError('"status" must be an HTTP status code or null')
    if status == 200 or (status is None and body and not error):
        if isinstance(body, str):
            return reader.read(body, kind)
        if not error:
            raise ValueError('"body" must be the text of the response')
    elif status:
        return status_problem(int(status))
    elif entry.get("problem") in get_args(ProblemKind):
        return Problem(entry["problem"], str(error or "")[:MAX_TEXT_LENGTH])
    elif "status" not in entry and not error:
        raise ValueError('expected "status" and "body", or "error"')
    return described_problem(str(error or ""))


def parse_time_ms(stamp: Any) -> float:
    """Parses RFC 3339 or a Unix time in seconds, milliseconds or finer units. Returns Unix milliseconds."""
    unreadable = ValueError(f'"ts" is {str(stamp)[:40]!r}; expected Unix seconds, milliseconds or RFC 3339')
    if isinstance(stamp, bool) or not isinstance(stamp, str | int | float):
        raise unreadable
    try:
        seconds = float(stamp)
    except ValueError:
        try:
            moment = datetime.fromisoformat(str(stamp).strip().upper())
        except ValueError:
            raise unreadable from None
        if moment.tzinfo is None:
            raise ValueError(f'"ts" {stamp!r} has no time zone; add Z or an offset') from None
        seconds = moment.timestamp()
    else:
        for _ in ("milliseconds", "microseconds", "nanoseconds"):
            seconds = seconds / 1000 if seconds >= _UNIT_LIMIT else seconds
    if not 0 <= seconds * 1000 < MAX_TIME_MS:
        raise unreadable
    return seconds * 1000
