from aiokafka import ConsumerRecord
from faust.types import TP

from streams.detect.batching import BATCH_BYTES, scheduler_that_batches
from streams.kafka.freshness import Freshness


def fetched(topic, partition, values):
    headers = Freshness(7).to_headers()
    return {
        TP(topic, partition): [
            ConsumerRecord(topic, partition, offset, 0, 0, b"key", value, None, 0, 0, headers)
            for offset, value in enumerate(values)
        ]
    }


def scheduled(records):
    return list(scheduler_that_batches("samples")().iterate(records))


def test_each_partitions_records_become_one_event_with_the_last_offset():
    (_, first), (_, second) = scheduled(fetched("samples", 0, [b"a", None, b"c"]) | fetched("samples", 1, [b"d"]))
    assert [(each.partition, each.offset) for each in (first, second)] == [(0, 2), (1, 0)]
    assert [(each.offset, each.value) for each in first.value] == [(0, b"a"), (1, None), (2, b"c")]
    assert {each.freshness for each in first.value} == {Freshness(7)}


def test_a_batch_ends_once_it_is_large():
    half = b"x" * (BATCH_BYTES // 2)
    batches = [record.value for _, record in scheduled(fetched("samples", 0, [half, half, half * 4, half]))]
    assert [[each.offset for each in batch] for batch in batches] == [[0, 1], [2], [3]]


def test_the_records_of_the_checkpoints_topic_pass_unchanged():
    records = fetched("checkpoints", 0, [b"a", b"b"])
    assert [record for _, record in scheduled(records)] == records[TP("checkpoints", 0)]
