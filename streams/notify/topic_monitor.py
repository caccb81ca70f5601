"""Monitors the topics for all receivers: their partitions, and which incidents are open.

It also recreates a topic that has been deleted.
"""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import NamedTuple

from kafka.errors import KafkaError

from streams.kafka.bad_records import BadRecords
from streams.kafka.clients import BrokerError
from streams.kafka.log_reader import LogReader
from streams.kafka.open_incidents import EXPIRY_MS, read_open, split_expiry
from streams.kafka.recreation import keep_topics, recreated
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import TopicLayout, describe_leaderless, describe_topics
from streams.notify.notice import Notice, check_finding
from streams.threads import in_daemon_thread

log = logging.getLogger(__name__)

SNAPSHOT_EVERY_SECONDS = 60.0
_CHECK_EVERY_SECONDS = 5


class TopicSnapshot(NamedTuple):
    begun_at: float
    # The open incidents, each dated from its last refresh by a worker. None while the open topic has no leader.
    open_notices: list[Notice] | None
    # The end offsets of the alerts topic, just after the open incidents were read.
    ends: dict[int, int]


class TopicMonitor:
    def __init__(self, settings: KafkaSettings, layouts: Mapping[str, TopicLayout], bad: BadRecords) -> None:
        self._settings, self._layouts, self._bad = settings, layouts, bad
        self._is_wanted = asyncio.Event()
        self.latest: TopicSnapshot | None = None
        self.problem = describe_leaderless(layouts)

    @property
    def alerts(self) -> TopicLayout:
        return self._layouts[self._settings.alerts_topic]

    def has_leader(self, topic: str) -> bool:
        return not self._layouts[topic].leaderless

    def id_of(self, topic: str) -> str:
        return self._layouts[topic].topic_id

    def hurry(self) -> None:
        self._is_wanted.set()

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(_CHECK_EVERY_SECONDS, SNAPSHOT_EVERY_SECONDS)):
                    await self._is_wanted.wait()
            if self._is_wanted.is_set():
                self._is_wanted.clear()
                self.latest = None
            try:
                problem = await in_daemon_thread(self._check)
            except (BrokerError, KafkaError) as error:
                problem = describe_problem(error)
            if problem and not self.problem:
                log.warning("%s", problem)
            self.problem = problem

    def _check(self) -> str | None:
        """Checks the topics and returns any problem. A poll reveals neither an outage nor a recreated topic."""
        found = describe_topics(self._settings, list(self._layouts))
        problem = self._recreate_deleted(found)
        # A topic that is gone for good has no leader, so nothing waits for it.
        gone = {
            name: each._replace(leaderless=frozenset(range(each.partitions))) for name, each in self._layouts.items()
        }
        self._layouts = gone | found
        if self._settings.alerts_topic not in found:
            return problem
        if self.latest is None or time.monotonic() - self.latest.begun_at > SNAPSHOT_EVERY_SECONDS:
            self.latest = self._take_snapshot()
        return problem or describe_leaderless(found)

    def _recreate_deleted(self, found: dict[str, TopicLayout]) -> str | None:
        """Recreates the deleted topics and adds them to `found`. Returns the reason if any cannot be created."""
        problem = None
        for name in (*(self._layouts.keys() - found), *recreated(self._layouts, found)):
            try:
                found |= keep_topics(self._settings, {name: self._layouts[name]})
            except BrokerError as error:
                problem = str(error)
        return problem

    def _take_snapshot(self) -> TopicSnapshot:
        begun_at = time.monotonic()
        notices = self._read_open() if self.has_leader(self._settings.open_topic) else None
        with closing(LogReader(self._settings, self._settings.alerts_topic)) as reader:
            return TopicSnapshot(begun_at, notices, {number: reader.offsets(number).stop for number in self.alerts.led})

    def _read_open(self) -> list[Notice]:
        found, notices = read_open(self._settings, self._bad, check_finding), []
        for encoded, expiry_seconds in map(split_expiry, (*found.events, *found.expired)):
            with suppress(ValueError):  # Encoding it again can change a number's type.
                notices.append(Notice(encoded, expiry_seconds - EXPIRY_MS / 1000))
        return notices


def describe_problem(error: Exception) -> str:
    return f"cannot use Kafka: {error if isinstance(error, BrokerError) else type(error).__name__}"
