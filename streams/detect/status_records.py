"""What a worker has to write to the status topic."""

import logging

import orjson

from detectors.fleet import Fleet
from detectors.samples import GroupKey
from detectors.unjudged import status_or_failure
from streams.telemetry import Telemetry

log = logging.getLogger(__name__)


class StatusRecords:
    """One partition's part of the topic."""

    def __init__(self, telemetry: Telemetry) -> None:
        self._telemetry, self._has_failed = telemetry, False
        self._written: dict[bytes, GroupKey] = {}

    def group_of(self, key: bytes) -> GroupKey | None:
        return self._written.get(key)

    def take(self, fleet: Fleet) -> dict[bytes, bytes | None]:
        """Returns a record for each group, by key. A group that is gone gets None, which deletes its status."""
        records: dict[bytes, bytes | None] = {}
        before, self._written = self._written, {}
        for group in fleet.groups.values():
            status = status_or_failure(group, fleet.settings, self._note_failure)
            records[status.id.encode()] = orjson.dumps(status)
            self._written[status.id.encode()] = group.window.group
        return records | dict.fromkeys(before.keys() - records.keys())

    def _note_failure(self, error: Exception) -> None:
        self._telemetry.rule_failures.labels("status").inc()
        if not self._has_failed:
            log.error(
                "could not work out the status of a group; detection and the other statuses continue", exc_info=error
            )
        self._has_failed = True
