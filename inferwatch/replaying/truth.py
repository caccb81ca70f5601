"""Truth files: which incidents a recording must give, and which it may."""

import logging
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

import orjson
from pydantic import AfterValidator, BaseModel, ConfigDict, FailFast, NonNegativeInt, ValidationError

from detectors.incidents.findings import Resolution
from detectors.verdicts import SEVERITIES, Confidence, Severity
from inferwatch.incident import Incident
from streams.errors import InputError
from streams.recordings.files import open_text
from streams.spelling import closest, did_you_mean
from streams.validation import first_problem

log = logging.getLogger(__name__)

SUFFIX = ".truth.json"
_DRAFT_SLACK_SECONDS = 15
_MAX_FILE_CHARS = 4 * 2**20  # Some 15,000 incidents. Against a small compressed file that unpacks to gigabytes.
_MAX_OTHER_KEYS = 1_000  # Each is compared with every known key, and logged.
_FOR_THE_READER = ("schema", "about", "origin", "events", "max_num_seqs")


def _checked_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_checked_pattern)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class Entry(_Table):
    """An incident that a truth file allows or expects. Its times are seconds after the file's `start`."""

    rule: str
    pod: str | None = None
    engine: str | None = None
    model: str | None = None
    from_s: float = 0
    to_s: float = math.inf
    max_severity: Severity = "critical"

    @property
    def rules(self) -> list[str]:
        """The rules that satisfy this entry. A truth file separates alternatives with "|"."""
        return self.rule.split("|")


class Expected(Entry):
    within_s: float
    cause: str | None = None
    confidence: Confidence | None = None
    min_severity: Severity = "warning"
    critical_within_s: float | None = None
    open_until_s: float = 0
    resolved_by_s: float | None = None
    stays_open: bool = False
    says: Pattern | None = None
    action: str | None = None


class Truth(_Table):
    start: float
    # This catches a truncated recording, which would otherwise pass by being quiet.
    duration_s: float = 0
    expect: Annotated[list[Expected], FailFast()]
    allow: Annotated[list[Entry], FailFast()] = []
    # The following checks apply to all the incidents together.
    never_says: Pattern | None = None
    never_ends_as: Resolution | None = None
    never_safe: bool = False
    most_incidents: NonNegativeInt | None = None
    most_pages: NonNegativeInt | None = None


class _Versioned(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: name.rstrip("_"))
    schema_: Literal[1] = 1


def read_truth(path: Path) -> Truth:
    with open_text(path) as (file, _):
        text = file.read(_MAX_FILE_CHARS + 1)
    if len(text) > _MAX_FILE_CHARS:
        raise InputError(f"{path} is over {_MAX_FILE_CHARS >> 20} MiB of text, the limit for a truth file")
    try:
        _Versioned.model_validate_json(text)
        truth = Truth.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}") from None
    _check_other_keys(path, set(truth.model_extra or ()) - set(_FOR_THE_READER), Truth.model_fields, "a truth file")
    in_lists = {key for entry in (*truth.expect, *truth.allow) for key in entry.model_extra or ()}
    _check_other_keys(path, in_lists, Expected.model_fields, "that list")
    return truth


def encode_truth(truth: object) -> bytes:
    """Returns the text of a truth file, indented so that people can edit it."""
    return orjson.dumps(truth, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def _check_other_keys(path: Path, keys: set[str], known: Iterable[str], place: str) -> None:
    """Refuses keys that look misspelt, because they would check nothing and let the test pass."""
    if len(keys) > _MAX_OTHER_KEYS:
        raise InputError(f"{path} has over {_MAX_OTHER_KEYS:,} unknown keys")
    for key in sorted(keys):
        if close := closest(key, known, 0.75):
            hint = "" if close == key else f"; {did_you_mean(close)}"
            raise InputError(f"{path}: {key} is not a key of {place}{hint}")
        log.warning("%s: %s is not a key that is checked", path, key)


def name_of_case(recording: Path) -> str:
    name = recording.name
    for suffix in (".gz", ".xz", ".zst", ".iwr", ".jsonl", ".ndjson", ".scrapes"):
        name = name.removesuffix(suffix)
    return name


def truth_path_of(recording: Path) -> Path:
    return recording.with_name(name_of_case(recording) + SUFFIX)


def draft(found: list[Incident], start_seconds: float, seconds: float) -> dict[str, object]:
    """Drafts a truth file that this replay passes, with a little slack in each time."""
    expect = [_expected(incident, start_seconds) for incident in found]
    about = "Drafted from a replay. Say here what happened, and take out any incident that should not have opened."
    return {"schema": 1, "about": about, "start": start_seconds, "duration_s": seconds, "expect": expect, "allow": []}


def _expected(incident: Incident, start_seconds: float) -> dict[str, object]:
    first, from_s = incident.events[0]["data"], math.floor(incident.since.timestamp() - start_seconds)
    names = {"pod": first["pod"], "engine": first["engine"], "model": incident.model}
    entry: dict[str, object] = {"rule": incident.rule, **{key: name for key, name in names.items() if name}}
    if len({event["data"]["cause"] for event in incident.events}) == 1:
        entry["cause"] = incident.cause
    within_s = math.ceil(incident.opened.timestamp() - start_seconds - from_s) + _DRAFT_SLACK_SECONDS
    entry |= {"from_s": from_s, "within_s": within_s}
    if incident.severity != SEVERITIES[1]:
        entry["min_severity"] = incident.severity
    if incident.resolved is None:
        return entry | {"stays_open": True}
    end_s = round(incident.resolved.timestamp() - start_seconds)
    return entry | {"open_until_s": end_s - 2 * _DRAFT_SLACK_SECONDS, "resolved_by_s": end_s + 2 * _DRAFT_SLACK_SECONDS}
