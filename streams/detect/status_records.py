"""What a worker has to write to the status topic."""

import logging

import orjson

from detectors.fleet import Fleet
from detectors.samples import GroupKey
from detectors.status import status_of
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
        """None deletes a group that is gone."""
        records: dict[bytes, bytes | None] = {}
        before, self._written = self._written, {}
        for group in fleet.groups.values():
            try:
                status = status_of(group, fleet.settings)
                records[status.id.encode()] = orjson.dumps(status)
                self._written[status.id.encode()] = group.window.group
            except Exception:  # Detection matters more than its explanation.
                self._telemetry.rule_failures.labels("status").inc()
                if not self._has_failed:
                    log.exception("the status of %s failed; the rest goes on", group.window.group)
                self._has_failed = True
        return records | dict.fromkeys(before.keys() - records.keys())
