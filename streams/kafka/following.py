"""Follows a topic outside any consumer group."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

from streams.backoff import Backoff
from streams.kafka.clients import BrokerError, explaining_read_errors
from streams.kafka.log_reader import POLL_MS, LogReader, TopicRecord
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import TopicLayout, describe_leaderless, describe_topics

log = logging.getLogger(__name__)

_SPREAD_TRIES, _SPREAD_PAUSE_SECONDS = 5, 0.2
_CHECK_EVERY_SECONDS = 10
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS, _LOG_EVERY_SECONDS = 1, 15, 3600


class Batch(NamedTuple):
    # A poll may bring no records.
    records: list[TopicRecord]
    # Whether all that the topic held at the start has been read.
    is_current: bool


def follow(
    settings: KafkaSettings, topic: str, last_records: int | None = None, minds_outages: bool = False
) -> Generator[Batch]:
    """Follows the topic from its start, or from `last_records` before the end of each partition.

    A recreated topic is read again. With `minds_outages`, an outage raises BrokerError and is not waited out.
    """
    layout = _layout_of(settings, topic)
    while True:
        with closing(_read(settings, topic, layout, last_records)) as batches:
            layout = yield from _until_recreated(batches, settings, topic, layout, minds_outages)


def _until_recreated(
    batches: Iterator[Batch], settings: KafkaSettings, topic: str, layout: TopicLayout, minds_outages: bool
) -> Generator[Batch, None, TopicLayout]:
    """Yields batches until the topic is recreated. A poll reveals neither that nor an outage, so this checks."""
    checked_at = time.monotonic()
    while True:
        yield next(batches)
        if time.monotonic() - checked_at > _CHECK_EVERY_SECONDS:
            try:
                if (now := _layout_of(settings, topic)).topic_id != layout.topic_id:
                    return now
                if problem := describe_leaderless({topic: now}):
                    raise BrokerError(problem)
            except BrokerError:
                if minds_outages:
                    raise
            checked_at = time.monotonic()


def _read(settings: KafkaSettings, topic: str, layout: TopicLayout, last_records: int | None) -> Generator[Batch]:
    with closing(LogReader(settings, topic, follows=True)) as reader, explaining_read_errors(topic):
        held, is_current = reader.offsets_of(range(layout.partitions)), False
        reader.seek({n: max(at.start, at.stop - last_records) if last_records else at.start for n, at in held.items()})
        while True:
            records = reader.poll(POLL_MS)
            is_current = is_current or all((reader.position(n, POLL_MS) or 0) >= at.stop for n, at in held.items())
            yield Batch(records, is_current)


def _layout_of(settings: KafkaSettings, topic: str) -> TopicLayout:
    """Returns the topic's layout. It asks several times, because a broker may not know of a new topic yet."""
    for _ in range(_SPREAD_TRIES):
        with explaining_read_errors(topic):
            if layout := describe_topics(settings, [topic]).get(topic):
                return layout
        time.sleep(_SPREAD_PAUSE_SECONDS)
    raise BrokerError(f"there is no topic {topic} that this user may read")


class Follower:
    """Follows a topic in a thread until it is closed. After any error it reads the topic again."""

    def __init__(
        self,
        settings: KafkaSettings,
        topic: str,
        on_records: Callable[[list[TopicRecord]], None],
        last_records: int | None = None,
    ) -> None:
        self._topic, self._on_records, self._is_closed = topic, on_records, threading.Event()
        self._follow = partial(follow, settings, topic, last_records, minds_outages=True)
        # This is None while the follower is up to date with the topic.
        self.problem: str | None = f"still reading {topic}"
        # This is set once the follower has reached the end of the topic, or has failed to.
        self.has_settled = threading.Event()
        threading.Thread(target=self._run, name=topic, daemon=True).start()

    def close(self) -> None:
        self._is_closed.set()

    def _run(self) -> None:
        warned_of, warned_at, backoff = None, 0.0, Backoff(_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)
        while not self._is_closed.is_set():
            try:
                for records, is_current in self._follow():
                    if self._is_closed.is_set():
                        return
                    if records:
                        self._on_records(records)
                    if is_current:
                        self.problem = None
                        backoff.reset()
                        self.has_settled.set()
            except Exception as error:  # If the thread ended, old records would look current.
                self.problem = str(error) if isinstance(error, BrokerError) else f"cannot read {self._topic}"
                is_news = self.problem != warned_of or time.monotonic() - warned_at > _LOG_EVERY_SECONDS
                if is_news and not self._is_closed.is_set():
                    log.warning("%s; trying again", self.problem, exc_info=not isinstance(error, BrokerError))
                    warned_of, warned_at = self.problem, time.monotonic()
            self.has_settled.set()
            self._is_closed.wait(backoff.next_seconds())
