"""What a worker has to write to the open topic, and when."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import orjson

from detectors.incidents.findings import Finding, rfc3339
from detectors.samples import GroupKey
from streams.kafka.open_incidents import EXPIRY_MS, REFRESH_MS, group_of

_OUTDATED = "the pod's newest samples are too old to act on"


class GroupLag(NamedTuple):
    """How far the worker is behind a group's newest samples."""

    # Whether its newest round is recent enough to act on.
    is_current: bool = True
    # How much of its past the worker has yet to read.
    backlog_ms: int = 0


class OpenRecords:
    """One partition's part of the topic."""

    def __init__(self, events: dict[str, str]) -> None:
        self.events = events
        self._changed: set[str] = set()
        self._refreshed_at_ms = 0
        self._groups: dict[str, GroupKey] = {}
        # For each incident whose action is safe, whether the record on the topic says so.
        self._safe: dict[str, bool] = {}
        for key, event in events.items():
            self._index(key, event)

    def note(self, finding: Finding, encoded: bytes) -> None:
        key = finding.incident_id
        self._changed.add(key)
        for index in (self._groups, self._safe):
            index.pop(key, None)
        if finding.status == "resolved":
            self.events.pop(key, None)
        else:
            self.events[key] = encoded.decode()
            self._index(key, self.events[key])

    def group_of(self, key: bytes) -> GroupKey | None:
        return self._groups.get(key.decode())

    def groups_with_unsent_safe_actions(self) -> list[GroupKey]:
        return [self._groups[key] for key in self._safe if key in self._changed]

    def put_back(self, keys: Iterable[bytes]) -> None:
        """Makes records due again, after the broker has failed to take them."""
        self._changed.update(key.decode() for key in keys)

    def refresh_all(self) -> None:
        self._refreshed_at_ms = 0

    def take_due(
        self, now_ms: int, lag_of: Callable[[GroupKey], GroupLag] = lambda _: GroupLag()
    ) -> dict[bytes, bytes | None]:
        """Returns the records to write now, by key. A value of None deletes its key."""
        due, self._changed = self._changed, set()
        if not 0 <= now_ms - self._refreshed_at_ms < REFRESH_MS:
            due, self._refreshed_at_ms = due | self.events.keys(), now_ms
        for key, was_safe in self._safe.items():
            self._safe[key] = lag_of(self._groups[key]).is_current
            if self._safe[key] != was_safe:
                due.add(key)
        return {
            key.encode(): self._value(key, now_ms, lag_of(self._groups[key])) if key in self.events else None
            for key in sorted(due)
        }

    def _index(self, key: str, encoded: str) -> None:
        event = orjson.loads(encoded)
        self._groups[key] = group_of(event)
        if (event["data"].get("action") or {}).get("safe"):
            self._safe[key] = False

    def _value(self, key: str, now_ms: int, lag: GroupLag) -> bytes:
        event = orjson.loads(self.events[key])
        if key in self._safe and not lag.is_current:
            event["data"]["action"] |= {"safe": False, "reason": _OUTDATED}
        return orjson.dumps(event | {"expirytime": rfc3339(now_ms - lag.backlog_ms + EXPIRY_MS)})
