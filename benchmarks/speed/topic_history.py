"""Reading a week from the history topic, and an incident from the evidence topic, before any compaction."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

from benchmarks.speed.fleets import healthy_fleet
from detectors.fleet import Fleet
from detectors.samples import GroupKey, Round
from detectors.scales import HOUR_MS, MINUTE_MS
from detectors.settings import Settings
from streams import wire
from streams.history import hours
from streams.kafka.clients import connect_producer
from streams.kafka.evidence import CHUNK_PARTITION, read_evidence, write_block
from streams.kafka.history import FINISHED_PARTITION, UNFINISHED_PARTITION, read_hours
from streams.kafka.log_reader import LogReader
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import ensure_topics
from tests.broker import Broker

_MODELS, _PODS, _HOURS, _WEEK_MS = 40, 10, 5 * 7 * 24, 7 * 24 * HOUR_MS
_REFRESH_MS, _BLOCK_ROUNDS, _INCIDENT_ROUNDS = 2 * MINUTE_MS, 60, 360
_OTHER_BLOCKS = 5_000


def reading(folder: Path) -> Iterator[str]:
    rounds = [each for (each,) in islice(healthy_fleet([_PODS], 5), _INCIDENT_ROUNDS)]
    now_ms = round(time.time() * 1000) // HOUR_MS * HOUR_MS
    yield "| Read | Records on the topic | Seconds, with connecting |\n|---|---|---|"
    with Broker(folder) as broker:
        for name, is_live in (("live", True), ("rehearsed", False)):
            kafka = KafkaSettings(brokers=[broker.address], topic_prefix=name)
            ensure_topics(kafka, kafka.history_topics)
            count = _write_hours(kafka, rounds, now_ms, is_live)
            seconds = _timed(lambda: len(read_hours(kafka, now_ms - _WEEK_MS, now_ms - 1)), _MODELS * 7 * 24)  # noqa: B023
            yield f"| A week of {_MODELS} models, of five that were {name} | {count:,} | {seconds:.2f} |"
        size_bytes, group = _write_evidence(kafka, rounds), rounds[0].group
        seconds = _timed(lambda: len(list(read_evidence(kafka, group, 0, now_ms, bool))), _INCIDENT_ROUNDS)
        yield f"| Half an hour of evidence of {_PODS} pods | {2 * _OTHER_BLOCKS:,} | {seconds:.2f} |"
    yield f"\nThat evidence takes {size_bytes / 1000:.0f} kB."


def _timed(read: Callable[[], int], expected: int) -> float:
    """The median of three tries."""
    seconds = []
    for _ in range(3):
        started = time.monotonic()
        assert read() == expected
        seconds.append(time.monotonic() - started)
    return sorted(seconds)[1]


def _write_hours(kafka: KafkaSettings, rounds: Sequence[Round], now_ms: int, is_live: bool) -> int:
    """Live workers write each hour many times while it lasts. A rehearsal's hours are all written at one time."""
    fleet, count = Fleet(Settings()), 0
    for each in rounds:
        fleet.on_round(each)
    with closing(connect_producer(kafka)) as producer:
        for start_ms in range(now_ms - _HOURS * HOUR_MS, now_ms, HOUR_MS):
            hour = replace(fleet.open_hours()[0], first_ms=start_ms, last_ms=start_ms + HOUR_MS - 1)
            of_models = [replace(hour, group=GroupKey(f"model-{n}")) for n in range(_MODELS)]
            records = [(hours.key_of(each), hours.encode(each)) for each in of_models]
            writes = [(UNFINISHED_PARTITION, at_ms) for at_ms in range(start_ms, hour.last_ms, _REFRESH_MS) if is_live]
            for partition, at_ms in [*writes, (FINISHED_PARTITION, hour.last_ms if is_live else now_ms)]:
                for key, value in records:
                    producer.send(kafka.history_topic, value, key, partition=partition, timestamp_ms=at_ms)
                count += len(records)
            producer.flush()
    return count


def _write_evidence(kafka: KafkaSettings, rounds: Sequence[Round]) -> int:
    """Writes one incident and then many blocks of other groups, and returns the incident's size in bytes."""
    topic = kafka.evidence_topic
    with closing(connect_producer(kafka)) as producer, closing(LogReader(kafka, topic)) as reader:
        for start in range(0, len(rounds), _BLOCK_ROUNDS):
            block = rounds[start : start + _BLOCK_ROUNDS]
            records = [value for each in block for value in wire.encode_round(each)]
            write_block(producer, topic, block[0].group, range(block[0].time_ms, block[-1].time_ms + 1), records)
        size_bytes = sum(len(each.value or b"") for each in reader.read(CHUNK_PARTITION, reader.offsets(0)))
        for _ in range(_OTHER_BLOCKS):
            write_block(producer, topic, GroupKey("other"), range(1, 2), records[:1])
    return size_bytes
