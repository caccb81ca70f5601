"""Sets up a replay from the arguments of the Python API."""

import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

import orjson

from detectors.incidents.findings import group_from
from detectors.samples import MAX_TIME_MS
from inferwatch.config import load_config
from inferwatch.replaying.session import WARM_UP_MS, Provenance, Replay, Selection, read_files, read_prometheus
from inferwatch.times import time_ms_of
from streams.errors import InputError
from streams.recordings.native import Entry
from streams.redaction import address_in


def begin(
    sources: Sequence[str | PathLike[str]],
    config: str | PathLike[str] | Mapping[str, Any] | None,
    since: datetime | str | float | None,
    until: datetime | str | float | None,
    provenance: Provenance | None = None,
) -> tuple[Replay, Iterator[Entry]]:
    url = next((each for each in sources if isinstance(each, str) and re.match("https?://", each, re.I)), None)
    if url and (len(sources) > 1 or since is None):
        raise InputError(
            f"{address_in(url)}: no such file; a Prometheus URL must be the only source, "
            'and needs a start like since="3h"'
        )
    selection = Selection(_time_ms("since", since, 0), _time_ms("until", until, MAX_TIME_MS), WARM_UP_MS)
    if selection.since_ms >= selection.until_ms:
        raise InputError("since must be before until")
    loaded = load_config(config if config is None or isinstance(config, Mapping) else Path(config), prometheus=url)
    entries = (
        read_prometheus(selection, loaded)
        if url
        else read_files(list(map(Path, sources)), loaded, provenance=provenance)
    )
    # Without a range, a recording that holds no scrapes has no findings, and is no error.
    is_whole = since is None and until is None
    return Replay(loaded.rules, selection.since_ms), entries if is_whole else selection.of(entries)


def final_statuses(
    sources: Sequence[str | PathLike[str]],
    config: str | PathLike[str] | Mapping[str, Any] | None,
    since: datetime | str | float | None,
    until: datetime | str | float | None,
) -> list[dict[str, Any]]:
    provenance = Provenance()
    replay, entries = begin(sources, config, since, until, provenance)
    deque(replay.findings(entries), maxlen=0)
    statuses = sorted(replay.statuses(provenance.blind_rules), key=lambda each: str(group_from(each.group)))
    return [orjson.loads(orjson.dumps(each)) for each in statuses]


def _time_ms(name: str, given: datetime | str | float | None, otherwise_ms: int) -> int:
    try:
        return otherwise_ms if given is None else time_ms_of(str(given))
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
