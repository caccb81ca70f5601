"""Tells the workers to drop a group whose removal no scraper will report."""

import time
from contextlib import closing

from kafka.errors import KafkaError

from detectors import phrases
from streams import wire
from streams.errors import InputError
from streams.kafka.bad_records import BadRecords
from streams.kafka.clients import BrokerError, connect_producer
from streams.kafka.open_incidents import group_of, read_open
from streams.kafka.settings import KafkaSettings


def forget_group(settings: KafkaSettings, name: str) -> int:
    """Tells the workers to drop the named group, and returns how many open incidents it had."""
    bad = BadRecords()
    found = read_open(settings, bad)
    bad.log_total()
    groups = [group_of(event) for event in (*found.events, *found.expired)]
    if not (named := [group for group in groups if str(group) == name]):
        others = (
            f"; the groups with open incidents are: {phrases.listed(sorted(set(map(str, groups))), 20)}"
            if groups
            else ""
        )
        raise InputError(f"no group {name} has an open incident{others}")
    topic, now_ms = settings.samples_topic, round(time.time() * 1000)
    with closing(connect_producer(settings)) as producer:
        try:
            for group in set(named):
                # To every partition, as their number may have changed since the group was written.
                for number in producer.partitions_for(topic):
                    value = wire.encode_moved(group, now_ms)
                    producer.send(topic, key=wire.group_key(group), value=value, partition=number).get()
        except KafkaError as error:
            raise BrokerError(f"cannot write to {topic}: {error}") from None
    return len(named)
