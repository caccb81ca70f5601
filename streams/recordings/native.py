"""The native format: a header line, then the samples topic's records, one on each line."""

import logging
import reprlib
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import orjson

from detectors.samples import Round
from streams import wire
from streams.assembler import Assembler
from streams.errors import InputError

log = logging.getLogger(__name__)

FORMAT = "inferwatch-recording"
SCHEMA_VERSION = 1
HEADER = orjson.dumps({"format": FORMAT, "schema": SCHEMA_VERSION})


class Entry(NamedTuple):
    """A record and its Kafka partition, which is None outside Kafka.

    A tick applies only to the groups of its partition.
    """

    record: Round | wire.Tick | wire.GroupMoved
    partition: int | None = None


class _Placement(msgspec.Struct):
    """The key that a recording adds to a record of the samples topic."""

    partition: int | None = None


_PLACEMENT = msgspec.json.Decoder(_Placement)


def is_header(line: str) -> bool:
    header = orjson.loads(line) if FORMAT in line[:200] and _is_json(line) else None
    return isinstance(header, dict) and header.get("format") == FORMAT


def _is_json(line: str) -> bool:
    try:
        orjson.loads(line)
    except orjson.JSONDecodeError:
        return False
    return True


def encode(entry: Entry) -> list[bytes]:
    values = wire.encode_round(entry.record) if isinstance(entry.record, Round) else [msgspec.json.encode(entry.record)]
    opening = b"{" if entry.partition is None else b'{"partition":%d,' % entry.partition
    return [opening + value[1:] for value in values]


def entries_of(record: wire.Record, partition: int | None, assembler: Assembler) -> list[Entry]:
    whole = assembler.add(record) if isinstance(record, wire.RoundPart) else [record]
    return [Entry(each, partition) for each in whole]


def read_entries(name: str, lines: Iterator[tuple[int, str]]) -> Iterator[Entry]:
    assemblers: dict[int | None, Assembler] = defaultdict(Assembler)
    for number, line in lines:
        # Files that were joined with `cat` have several headers.
        if is_header(line):
            if (version := orjson.loads(line).get("schema")) != SCHEMA_VERSION:
                shown = reprlib.repr(version)
                raise InputError(f"{name}: unknown schema version {shown}; this release reads {SCHEMA_VERSION}")
            continue
        try:
            record = wire.decode(encoded := line.encode())
        except wire.BadRecordError as error:
            if next(lines, None) or _is_json(line):
                raise InputError(f"{name}, line {number}: {error}") from None
            log.warning("%s, line %d is cut off; reading the lines before it", name, number)
            return
        try:
            partition = _PLACEMENT.decode(encoded).partition if '"partition"' in line else None
        except msgspec.ValidationError:
            raise InputError(f'{name}, line {number}: "partition" must be a whole number') from None
        yield from entries_of(record, partition, assemblers[partition])
