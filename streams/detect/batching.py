"""Passes the records that were fetched together through Faust as one event.

Faust starts four tasks for each event, which costs about as much as judging the round of a small group.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import faust
from aiokafka import ConsumerRecord
from faust.transport.utils import DefaultSchedulingStrategy
from faust.types import TP, AppT, Message

from streams.kafka.log_reader import TopicRecord

# About one record of 50 pods. Faust's buffer counts events, so larger batches would take more memory behind a backlog.
BATCH_BYTES = 100_000

Batch = list[TopicRecord]


class BatchSchema(faust.Schema[Any, Any]):
    """The schema of a topic whose events are batches. Their values need no decoding."""

    def loads_value(self, app: AppT, message: Message, **_: Any) -> Any:
        return message.value


def scheduler_that_batches(topic: str) -> type[DefaultSchedulingStrategy]:
    """A class for Faust's `ConsumerScheduler` setting. It leaves the records of other topics as they are."""

    class BatchingScheduler(DefaultSchedulingStrategy):
        def iterate(self, records: Mapping[TP, list[Any]]) -> Iterator[tuple[TP, Any]]:
            batched = {place: list(_batches(each)) for place, each in records.items() if place.topic == topic}
            return super().iterate({**records, **batched})

    return BatchingScheduler


def _batches(records: Sequence[ConsumerRecord]) -> Iterator[ConsumerRecord]:
    """Each batch is the value of a copy of its last record, so that Faust knows how far it has read."""
    batch: Batch = []
    size_bytes = 0
    for record in records:
        batch.append(TopicRecord.of(record))
        size_bytes += len(record.value or b"")
        if size_bytes >= BATCH_BYTES or record is records[-1]:
            yield replace(record, value=batch)
            batch, size_bytes = [], 0
