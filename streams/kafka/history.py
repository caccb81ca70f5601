"""Reads weeks of history from the topics: each group's hours, and the events of incidents.

The history topic has the finished hours in one partition. The other has the hours that are under way, which workers
write again and again. Only its newest records are read, so a reader's cost does not depend on compaction.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from detectors.scales import HOUR_MS, MINUTE_MS
from detectors.window.hours import Hour
from streams.history import hours
from streams.history.filtering import FilterBuffer, IncidentFilter
from streams.kafka.bad_records import BadRecords
from streams.kafka.clients import BrokerError, explaining_read_errors
from streams.kafka.following import follow
from streams.kafka.log_reader import DECODING_ERRORS, LogReader, MissingTopicError, TopicRecord
from streams.kafka.settings import HISTORY_PARTITIONS, KafkaSettings
from streams.kafka.topics import ensure_topics

log = logging.getLogger(__name__)

FINISHED_PARTITION, UNFINISHED_PARTITION = range(HISTORY_PARTITIONS)
# Workers write every 2 minutes. This allows for partitions between owners, and for clocks that differ a little.
_UNFINISHED_TAIL_MS = 30 * MINUTE_MS
# A record is written after the time that it describes, unless the scraper's clock is ahead, as by a wrong time zone.
CLOCK_SLACK_MS = 14 * HOUR_MS
SEARCHED_EVENTS = 500_000


class NoHistoryError(BrokerError):
    """The workers keep no history, which must not be shown as a time in which nothing happened."""


@contextmanager
def history_reader(settings: KafkaSettings, topic: str) -> Iterator[LogReader]:
    """Opens the history topic or the evidence topic. Raises NoHistoryError if it is not there to be read."""
    with closing(LogReader(settings, topic)) as reader, explaining_read_errors(topic):
        try:
            partitions = len(reader.partitions())
        except MissingTopicError:
            raise NoHistoryError(
                f"history is unavailable: there is no topic {topic} that this user may read; "
                "check --topic-prefix, the ACLs and the log of `inferwatch detect`"
            ) from None
        if partitions < HISTORY_PARTITIONS:
            raise NoHistoryError(f"history is unavailable: {topic} needs {HISTORY_PARTITIONS} partitions")
        yield reader


def read_hours(settings: KafkaSettings, since_ms: int, until_ms: int) -> list[Hour]:
    """Returns the hours that overlap the range, with the oldest first."""
    topic, bad, found = settings.history_topic, BadRecords(), dict[bytes | None, Hour]()
    with history_reader(settings, topic) as reader:
        finished, unfinished = reader.offsets(FINISHED_PARTITION), reader.offsets(UNFINISHED_PARTITION)
        if not finished.stop and not unfinished.stop:
            raise NoHistoryError(
                f"history is unavailable: no worker has written to {topic} yet; "
                "check that `inferwatch detect` is running, gets samples and may write to that topic"
            )
        newest = next(reader.read(UNFINISHED_PARTITION, unfinished[-1:]), None)
        # The finished hours come last, so that they replace the unfinished ones, whichever were written later.
        for number, written_since_ms, stop in (
            (UNFINISHED_PARTITION, newest.time_ms - _UNFINISHED_TAIL_MS if newest else 0, unfinished.stop),
            (FINISHED_PARTITION, since_ms - CLOCK_SLACK_MS, finished.stop),
        ):
            start = reader.first_sent_since(number, max(0, written_since_ms))
            for stored in reader.read(number, range(start, stop)):
                try:
                    if since_ms - HOUR_MS < _start_ms(stored) <= until_ms:
                        found[stored.key] = hours.decode(stored.value or b"")
                except DECODING_ERRORS:
                    bad.note(topic, number, stored.offset, "not an hour's totals")
    return sorted(found.values(), key=lambda hour: hour.first_ms)


def read_events(settings: KafkaSettings, since_ms: int, until_ms: int) -> list[TopicRecord]:
    """Returns the alerts topic's records of every incident that overlaps the range, in order and with any repeats.

    An incident can be open for weeks without an event, so the search cannot start at `since_ms`.
    """
    topic, buffer = (
        settings.alerts_topic,
        FilterBuffer[TopicRecord](IncidentFilter(since_ms, max(until_ms, since_ms + 1))),
    )
    with closing(LogReader(settings, topic)) as reader, explaining_read_errors(topic):
        for number in reader.partitions():
            offsets = reader.offsets(number)
            if len(offsets) > SEARCHED_EVENTS:
                log.warning("searching only the last %d of the %d events on %s", SEARCHED_EVENTS, len(offsets), topic)
            for stored in reader.read(number, offsets[-SEARCHED_EVENTS:]):
                buffer.add(stored.value or b"", stored)
    return buffer.take()


def read_alerts(
    settings: KafkaSettings, follows: bool, bad: BadRecords, check: Callable[[bytes], object], wanted: IncidentFilter
) -> Iterator[list[bytes]]:
    """Reads the alerts topic from its start, and yields the findings that each poll brings, which may be none.

    `check` raises ValueError for a record that is not a finding.
    """
    ensure_topics(settings, [settings.alerts_topic])
    buffer = FilterBuffer[bytes](wanted)
    for records, is_current in follow(settings, settings.alerts_topic):
        findings = []
        for record in records:
            try:
                check(value := record.value or b"")
                findings.append(value)
            except ValueError:
                bad.note(settings.alerts_topic, record.partition, record.offset)
        if not wanted.is_empty:
            for finding in findings:
                buffer.add(finding, finding)
            findings = buffer.take() if is_current else []
        yield findings
        if is_current and not follows:
            return


def _start_ms(stored: TopicRecord) -> int:
    """Returns the start of a record's hour from its key, so that an hour outside the range need not be decoded."""
    return int((stored.key or b"").rpartition(b"/")[2]) // HOUR_MS * HOUR_MS
