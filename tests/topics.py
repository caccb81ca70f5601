"""Writes to and reads from Kafka with a plain client, as an outside program would."""

import json
import time
from contextlib import closing, suppress
from dataclasses import replace

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaConnectionError

from inferwatch.config import load_config
from inferwatch.replaying.session import read_files
from streams.kafka.topics import describe_topics
from streams.publish.publisher import Publisher
from streams.telemetry import Telemetry
from tests.processes import PATIENCE_SECONDS, eventually


def read_topic(kafka, topic):
    """A broker that has just been killed is still listed, and a request that goes to it is made again."""

    def attempt():
        with suppress(KafkaConnectionError):
            return [_read_once(kafka, topic)]

    return eventually(attempt, f"an answer about {topic}")[0]


def _read_once(kafka, topic):
    with closing(
        KafkaConsumer(bootstrap_servers=kafka.brokers, auto_offset_reset="earliest", fetch_max_wait_ms=100)
    ) as consumer:
        if topic not in consumer.topics():
            return []
        places = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
        consumer.assign(places)
        ends, records = consumer.end_offsets(places), []
        while any(consumer.position(place) < ends[place] for place in places):
            records += [record for batch in consumer.poll(200).values() for record in batch]
        return records


def write_records(kafka, topic, values, partition=0):
    with closing(KafkaProducer(bootstrap_servers=kafka.brokers)) as producer:
        for value in values:
            producer.send(topic, key=b"key", value=value, partition=partition).get()


def delete_records(kafka, topic, before_offset=-1, partitions=None):
    """As retention would. By default it deletes every record."""
    numbers = partitions or range(describe_topics(kafka, [topic])[topic].partitions)
    with closing(KafkaAdminClient(bootstrap_servers=kafka.brokers)) as admin:
        admin.delete_records({TopicPartition(topic, number): before_offset for number in numbers})


def rounds_in(recording):
    return (entry.record for entry in read_files([recording], load_config(None)))


def ending_now(rounds, seconds_ago=0):
    """The same rounds, as if the last had just been scraped."""
    shift_ms = round((time.time() - seconds_ago) * 1000) - rounds[-1].time_ms
    return [replace(each, time_ms=each.time_ms + shift_ms) for each in rounds]


def publish(kafka, rounds, partition_of=None):
    publisher = Publisher(kafka, 2**30, Telemetry(), {} if partition_of is None else partition_of)
    publisher.publish(rounds)
    assert publisher.close(PATIENCE_SECONDS) == 0


def distinct(values):
    """Each event once, in the order in which they first came. One that comes twice must be the same bytes."""
    by_id = {}
    for value in values:
        assert by_id.setdefault(json.loads(value)["id"], value) == value
    return list(by_id.values())


def is_from_ticks(value):
    return json.loads(value)["data"]["cause"] == "no_rounds"


def alerts(kafka):
    """Without the gaps that follow when a test's rounds have run out."""
    return distinct(r.value for r in read_topic(kafka, kafka.alerts_topic) if not is_from_ticks(r.value))


def wait_for_alerts(kafka, count):
    return eventually(lambda: len(found := alerts(kafka)) >= count and found, f"{count} alerts")
