"""Reads a range of time from the samples topic. It joins no consumer group and writes nothing."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import chain
from typing import NamedTuple

import msgspec

from detectors.samples import GroupKey, IntervalMs, Round
from streams import wire
from streams.assembler import Assembler
from streams.kafka.clients import explaining_read_errors
from streams.kafka.evidence import read_evidence
from streams.kafka.history import NoHistoryError
from streams.kafka.log_reader import LogReader, MissingTopicError
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import partition_for
from streams.recordings.merged import merge_timed, timed
from streams.recordings.native import Entry, entries_of

log = logging.getLogger(__name__)

# A record is never sent before its round, but can be sent long after it, from a scraper's buffer.
_CLOCK_SLACK_MS = 60_000
_LATEST_BACKLOG_MS = 3_600_000
_BATCH_RECORDS = 300
# A group's range ends only after this many later rounds, so that one bad timestamp cannot end it.
_LATER_ROUNDS = 3


class _Timed(msgspec.Struct):
    time_ms: int
    interval_ms: IntervalMs


class Sampled(NamedTuple):
    """A record of the samples topic that holds a round, or a part of a round."""

    group: GroupKey
    time_ms: int
    interval_ms: int
    value: bytes


def read_range(settings: KafkaSettings, since_ms: int, until_ms: int) -> Iterator[Entry]:
    topic = settings.samples_topic
    with closing(LogReader(settings, topic)) as reader, explaining_read_errors(topic):
        partitions = [timed(_of_partition(reader, n, since_ms, until_ms), n) for n in reader.partitions()]
        yield from (entry for _, entry in merge_timed(partitions))


def read_group(
    settings: KafkaSettings, group: GroupKey, since_ms: int, until_ms: int, is_wanted: Callable[[int], bool]
) -> Iterator[Round]:
    """Yields a group's rounds whose time is wanted.

    Rounds that the samples topic has dropped come from the evidence topic.
    """
    topic = settings.samples_topic
    with closing(LogReader(settings, topic)) as reader, explaining_read_errors(topic):
        try:
            number = partition_for(wire.group_key(group), len(reader.partitions()))
        except MissingTopicError as missing:
            try:
                yield from read_evidence(settings, group, since_ms, until_ms, is_wanted)
            except NoHistoryError:
                raise missing from None
            return
        kept, start = reader.offsets(number), first_offset_since(reader, number, since_ms)
        records = records_in(reader, number, range(start, kept.stop), {group: range(since_ms, until_ms + 1)})
        first = next(records, None)
        if start <= kept.start:  # The topic holds nothing older, so it may have lost the start of the range.
            try:
                yield from read_evidence(settings, group, since_ms, first.time_ms - 1 if first else until_ms, is_wanted)
            except NoHistoryError:
                if first is None and kept.start:
                    raise
        assembler = Assembler()
        for record in chain([first] if first else [], records):
            with suppress(wire.BadRecordError):
                if is_wanted(record.time_ms) and isinstance(part := wire.decode(record.value), wire.RoundPart):
                    yield from assembler.add(part)


def first_offset_since(reader: LogReader, number: int, since_ms: int) -> int:
    """Returns an offset before which there is no round from `since_ms` or later."""
    return reader.first_sent_since(number, max(0, since_ms - _CLOCK_SLACK_MS))


def records_in(reader: LogReader, number: int, offsets: range, times_ms: Mapping[GroupKey, range]) -> Iterator[Sampled]:
    """Finds each group's records of its own range of time in one pass, and decodes only their times."""
    unfinished = {wire.group_key(group): (group, wanted, set[int]()) for group, wanted in times_ms.items()}
    sent_by_ms, until_ms = 0, max(wanted.stop for wanted in times_ms.values())
    for stored in reader.read(number, offsets):
        # A rehearsal's rounds are all sent long after their time.
        sent_by_ms = sent_by_ms or max(until_ms, stored.time_ms) + _LATEST_BACKLOG_MS
        if stored.time_ms > sent_by_ms:
            return
        if stored.key not in unfinished or not stored.value:
            continue
        try:
            timed_ = msgspec.json.decode(stored.value, type=_Timed)
        except (ValueError, RecursionError):
            continue
        group, wanted, later_ms = unfinished[stored.key]
        if timed_.time_ms < wanted.stop:
            later_ms.clear()
            if timed_.time_ms in wanted:
                yield Sampled(group, timed_.time_ms, timed_.interval_ms, stored.value)
            continue
        later_ms.add(timed_.time_ms)
        if len(later_ms) > _LATER_ROUNDS:
            del unfinished[stored.key]
            if not unfinished:
                return


def _of_partition(reader: LogReader, number: int, since_ms: int, until_ms: int) -> Iterator[Entry]:
    unread = range(first_offset_since(reader, number, since_ms), reader.offsets(number).stop)
    assembler, unreadable, far_beyond = Assembler(), 0, 0
    # The read ends only after a whole batch of later records, so that neither one bad timestamp nor a redundant
    # scraper's backlog ends it early.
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
