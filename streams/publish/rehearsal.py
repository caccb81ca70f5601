"""Writes a recording's rounds to a samples topic, as fast as the broker takes them."""

from collections.abc import Iterable

from detectors.samples import Round
from streams.kafka.clients import BrokerError
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import ensure_topics
from streams.publish.publisher import Publisher
from streams.telemetry import Telemetry

_AHEAD_RECORDS = 200
_PATIENCE_SECONDS = 60


def publish_rounds(rounds: Iterable[Round], settings: KafkaSettings) -> int:
    """Writes the rounds and returns their number. Unlike the scraper it waits for the broker, and so drops none."""
    ensure_topics(settings, [settings.samples_topic])
    publisher, count = Publisher(settings, 2**40, Telemetry(), {}, is_rehearsal=True), 0
    for round_ in rounds:
        if not publisher.wait_for_room(_AHEAD_RECORDS, _PATIENCE_SECONDS):
            raise BrokerError(f"Kafka has accepted no record for {_PATIENCE_SECONDS} s, after about {count} rounds")
        publisher.publish([round_])
        count += 1
    if lost := publisher.close(_PATIENCE_SECONDS):
        raise BrokerError(f"Kafka did not take the last {lost} record(s)")
    return count
