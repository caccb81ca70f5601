"""Reads a range of time from the samples topic. It joins no consumer group and writes nothing."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

import msgspec

from detectors.samples import GroupKey, Round
from streams import wire
from streams.assembler import Assembler
from streams.kafka.clients import explaining_read_errors
from streams.kafka.log_reader import LogReader
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import partition_for
from streams.recordings.merged import merge_timed, timed
from streams.recordings.native import Entry, entries_of

log = logging.getLogger(__name__)

# A record is never sent before its round, but can be sent long after it, from a scraper's buffer.
_CLOCK_SLACK_MS = 60_000
_LATEST_BACKLOG_MS = 3_600_000
_BATCH_RECORDS = 300
# So that one wild timestamp does not end a group's range.
_LATER_ROUNDS = 3


class _Timed(msgspec.Struct):
    time_ms: int


def read_range(settings: KafkaSettings, since_ms: int, until_ms: int) -> Iterator[Entry]:
    topic = settings.samples_topic
    with closing(LogReader(settings, topic)) as reader, explaining_read_errors(topic):
        partitions = [timed(_of_partition(reader, n, since_ms, until_ms), n) for n in reader.partitions()]
        yield from (entry for _, entry in merge_timed(partitions))


def read_group(
    settings: KafkaSettings, group: GroupKey, since_ms: int, until_ms: int, is_wanted: Callable[[int], bool]
) -> Iterator[Round]:
    """Decodes only this group's records, and of those only the rounds whose time is wanted."""
    topic, key, assembler = settings.samples_topic, wire.group_key(group), Assembler()
    with closing(LogReader(settings, topic)) as reader, explaining_read_errors(topic):
        number = partition_for(key, len(reader.partitions()))
        start = reader.first_sent_since(number, max(0, since_ms - _CLOCK_SLACK_MS))
        sent_by_ms, later_ms = 0, set[int]()
        for stored in reader.read(number, range(start, reader.offsets(number).stop)):
            # A rehearsal's rounds are all sent long after their time.
            sent_by_ms = sent_by_ms or max(until_ms, stored.time_ms) + _LATEST_BACKLOG_MS
            if stored.time_ms > sent_by_ms or len(later_ms) > _LATER_ROUNDS:
                return
            if stored.key != key:
                continue
            with suppress(ValueError, RecursionError):
                time_ms = msgspec.json.decode(stored.value or b"", type=_Timed).time_ms
                later_ms = {*later_ms, time_ms} if time_ms > until_ms else set()
                is_read = since_ms <= time_ms <= until_ms and is_wanted(time_ms)
                if is_read and isinstance(part := wire.decode(stored.value), wire.RoundPart):
                    yield from assembler.add(part)


def _of_partition(reader: LogReader, number: int, since_ms: int, until_ms: int) -> Iterator[Entry]:
    unread = range(reader.first_sent_since(number, max(0, since_ms - _CLOCK_SLACK_MS)), reader.offsets(number).stop)
    assembler, unreadable, far_beyond = Assembler(), 0, 0
    # A whole batch's worth, so that neither one wild timestamp nor a twin's backlog ends the range early.
    while unread and far_beyond < _BATCH_RECORDS:
        for stored in list(reader.read(number, unread[:_BATCH_RECORDS])):
            try:
                record = wire.decode(stored.value)
            except wire.BadRecordError:
                unreadable += 1
                continue
            if isinstance(record, wire.RoundPart):
                far_beyond = far_beyond + 1 if record.time_ms > until_ms + _LATEST_BACKLOG_MS else 0
            if since_ms <= record.time_ms <= until_ms:
                yield from entries_of(record, number, assembler)
        unread = unread[_BATCH_RECORDS:]
    if unreadable:
        log.warning("partition %d: left out %d record(s) that cannot be read, as the workers do", number, unreadable)
