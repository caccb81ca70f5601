"""The evidence topic, which keeps the samples around each incident after the samples topic has dropped them.

A block is a few minutes of one group's records, one on each line and compressed together. Its chunks go to one
partition, and then an entry with their offsets goes to the other. A reader scans only those small entries.
"""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Annotated, Literal

import msgspec
import zstandard
from kafka import KafkaProducer

from detectors.incidents.findings import group_id
from detectors.samples import GroupKey, Round, Scraper, TimeMs
from streams import wire
from streams.assembler import Assembler
from streams.kafka.bad_records import BadRecords
from streams.kafka.history import CLOCK_SLACK_MS, history_reader
from streams.kafka.log_reader import DECODING_ERRORS, LogReader
from streams.kafka.settings import HISTORY_PARTITIONS, KafkaSettings

CHUNK_PARTITION, INDEX_PARTITION = range(HISTORY_PARTITIONS)
CHUNK_BYTES = 500_000
# Anyone may write to a topic, and a few bytes can unpack to gigabytes.
_MOST_UNPACKED_BYTES = 256 * 2**20


class _Entry(msgspec.Struct):
    """A block's index entry, keyed by the group's id. `schema` is also the version of the block's format."""

    schema: Literal[1]
    first_ms: TimeMs
    last_ms: TimeMs
    offsets: Annotated[list[Annotated[int, msgspec.Meta(ge=0, le=2**62)]], msgspec.Meta(min_length=1)]


def write_block(
    producer: KafkaProducer, topic: str, group: GroupKey, times_ms: range, records: Iterable[bytes]
) -> None:
    """Writes records of the samples topic as one block, and returns once Kafka has acknowledged it."""
    # In JSON a line break can only be white space.
    packed = zstandard.compress(b"\n".join(record.replace(b"\n", b" ") for record in records))
    key, starts = group_id(group).encode(), range(0, len(packed), CHUNK_BYTES)
    sent = [producer.send(topic, packed[at : at + CHUNK_BYTES], key, partition=CHUNK_PARTITION) for at in starts]
    entry = _Entry(1, times_ms[0], times_ms[-1], [each.get().offset for each in sent])
    producer.send(topic, msgspec.json.encode(entry), key, partition=INDEX_PARTITION).get()


def read_evidence(
    settings: KafkaSettings, group: GroupKey, since_ms: int, until_ms: int, is_wanted: Callable[[int], bool]
) -> Iterator[Round]:
    """Yields each stored round once, although a worker that was killed copies some of them again."""
    seen: set[tuple[Scraper, int]] = set()
    with history_reader(settings, settings.evidence_topic) as reader:
        for entry in _entries(reader, group, since_ms, until_ms):
            assembler = Assembler()
            for part in _parts(reader, entry):
                is_new = part.group == group and (part.scraper, part.time_ms) not in seen
                if is_new and since_ms <= part.time_ms <= until_ms and is_wanted(part.time_ms):
                    for round_ in assembler.add(part):
                        seen.add((round_.scraper, round_.time_ms))
                        yield round_


def _entries(reader: LogReader, group: GroupKey, since_ms: int, until_ms: int) -> list[_Entry]:
    key, bad, entries = group_id(group).encode(), BadRecords(), []
    start = reader.first_sent_since(INDEX_PARTITION, max(0, since_ms - CLOCK_SLACK_MS))
    for stored in reader.read(INDEX_PARTITION, range(start, reader.offsets(INDEX_PARTITION).stop)):
        if stored.key == key:
            try:
                entries.append(msgspec.json.decode(stored.value or b"", type=_Entry))
            except DECODING_ERRORS:
                bad.note(reader.topic, INDEX_PARTITION, stored.offset, "not an entry that this release reads")
    # The size limit removes the oldest chunks long before their entries.
    kept = reader.offsets(CHUNK_PARTITION)
    overlapping = (each for each in entries if each.first_ms <= until_ms and each.last_ms >= since_ms)
    whole = (each for each in overlapping if all(offset in kept for offset in each.offsets))
    return sorted(whole, key=lambda each: each.first_ms)


def _parts(reader: LogReader, entry: _Entry) -> Iterator[wire.RoundPart]:
    around = reader.read(CHUNK_PARTITION, range(min(entry.offsets), max(entry.offsets) + 1))
    chunks = {stored.offset: stored.value for stored in around if stored.offset in entry.offsets}
    packed = b"".join(chunks.get(offset) or b"" for offset in entry.offsets)
    with suppress(zstandard.ZstdError):
        lines, left_bytes = io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(packed)), _MOST_UNPACKED_BYTES
        while line := lines.readline(left_bytes):
            left_bytes -= len(line)
            with suppress(wire.BadRecordError):
                if isinstance(part := wire.decode(line), wire.RoundPart):
                    yield part
