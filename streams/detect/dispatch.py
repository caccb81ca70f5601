"""Decides when a partition's findings, open incidents and statuses are written, and states each record's age."""

from functools import partial
from typing import NamedTuple

from detectors.samples import GroupKey
from streams.detect.open_records import GroupLag
from streams.detect.partition import Context, Partition
from streams.detect.timeliness import Timeliness
from streams.kafka.freshness import Freshness
from streams.kafka.log_reader import TopicRecord

# Findings wait for no longer than they are late already, within these bounds: a worker may never catch up.
_SHORTEST_HOLD_MS, _LONGEST_HOLD_MS = 30_000, 300_000
_MOST_HELD_RECORDS = 5_000


class Record(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    freshness: Freshness | None = None


class Dispatch:
    def __init__(self, partition: Partition, context: Context) -> None:
        self._partition, self._kafka = partition, context.kafka
        self._timeliness = Timeliness(context.clocks)
        self._held_since_ms: int | None = None
        self._undelivered: dict[bytes, bytes | None] = {}

    def apply(self, stored: TopicRecord, is_at_end: bool, now_ms: int) -> None:
        was_catching_up = self._timeliness.is_catching_up
        self._timeliness.note(self._partition.apply(stored), stored.freshness, is_at_end, now_ms)
        if was_catching_up and not self._timeliness.is_catching_up:
            self._partition.open.refresh_all()
            self._partition.history.refresh_all()

    def should_hold(self, now_ms: int) -> bool:
        """Whether the findings so far end in a safe action that the rest of a backlog may take back.

        They are then written together with that news, so a bot that reads to the end of the topic never sees it alone.
        """
        partition, timeliness = self._partition, self._timeliness
        keys = partition.open.groups_with_unsent_safe_actions() if timeliness.is_catching_up else []
        groups = [group for key in keys if (group := partition.fleet.groups.get(key))]
        ages_ms = [timeliness.freshness_of(g, now_ms).age_ms for g in groups if not timeliness.is_current(g, now_ms)]
        since_ms, self._held_since_ms = self._held_since_ms or now_ms, None
        if ages_ms and len(partition.outbox) < _MOST_HELD_RECORDS:
            longest_ms = min(max(_SHORTEST_HOLD_MS, *ages_ms), _LONGEST_HOLD_MS)
            self._held_since_ms = since_ms if 0 <= now_ms - since_ms < longest_ms else None
        return self._held_since_ms is not None

    def outbox_records(self, now_ms: int) -> list[Record]:
        return [
            Record(topic, key, value, stamp and self._timeliness.freshness(stamp, now_ms))
            for topic, key, value, stamp in self._partition.outbox
        ]

    def open_records(self, now_ms: int) -> list[Record]:
        """Returns the open topic's records that are due. They stay due until `note_delivery`."""
        records = self._partition.open
        records.put_back(self._undelivered)
        self._undelivered = records.take_due(now_ms, partial(self._lag_of, now_ms=now_ms))
        return [
            Record(self._kafka.open_topic, key, value, self._freshness_of(records.group_of(key), now_ms))
            for key, value in self._undelivered.items()
        ]

    def note_delivery(self) -> None:
        self._undelivered = {}

    def take_status_records(self, now_ms: int) -> list[Record]:
        statuses = self._partition.statuses
        return [
            Record(self._kafka.status_topic, key, value, self._freshness_of(statuses.group_of(key), now_ms))
            for key, value in statuses.take(self._partition.fleet).items()
        ]

    def _freshness_of(self, key: GroupKey | None, now_ms: int) -> Freshness | None:
        group = self._partition.fleet.groups.get(key) if key is not None else None
        return self._timeliness.freshness_of(group, now_ms) if group else None

    def _lag_of(self, key: GroupKey, now_ms: int) -> GroupLag:
        timeliness = self._timeliness
        if (group := self._partition.fleet.groups.get(key)) is None:
            return GroupLag(is_current=False)
        # In a rehearsal, the recording's last round counts as the present.
        has_played = timeliness.freshness_of(group, now_ms).is_rehearsal and not timeliness.is_catching_up
        return GroupLag(has_played or timeliness.is_current(group, now_ms), timeliness.backlog_ms(group, now_ms))
