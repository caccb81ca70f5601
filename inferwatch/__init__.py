"""inferwatch's Python API. These names are public; all other modules and packages are internal."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from os import PathLike
from typing import Any

from inferwatch.incident import Incident, incidents
from streams.errors import InputError

__all__ = ["Incident", "InputError", "incidents", "replay", "status"]


def replay(
    recording: str | PathLike[str],
    *more: str | PathLike[str],
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    since: datetime | str | float | None = None,
    until: datetime | str | float | None = None,
) -> Iterator[dict[str, Any]]:
    """Yield the findings, each as the CloudEvent that `inferwatch replay --json` prints.

    It takes the files, folders and archives that the command does, or the URL of a Prometheus.
    Raises `InputError` for a source, a config or a time that cannot be read.
    """
    # Imported here so that `inferwatch --help` loads none of it.
    from inferwatch.replaying.calls import begin

    session, entries = begin((recording, *more), config, since, until)
    return (finding.to_event() for finding in session.findings(entries))


def status(
    recording: str | PathLike[str],
    *more: str | PathLike[str],
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    since: datetime | str | float | None = None,
    until: datetime | str | float | None = None,
) -> list[dict[str, Any]]:
    """Return each group's status at the end of a replay, as `inferwatch replay --status --json` prints it."""
    from inferwatch.replaying.calls import final_statuses

    return final_statuses((recording, *more), config, since, until)
