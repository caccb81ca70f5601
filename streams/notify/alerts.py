"""Reads the alerts topic from its start."""

from collections.abc import Callable, Iterator

from streams.history.filtering import IncidentFilter, Sieve
from streams.kafka import following
from streams.kafka.bad_records import BadRecords
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import ensure_topics


def read_alerts(
    settings: KafkaSettings, follow: bool, bad: BadRecords, check: Callable[[bytes], object], wanted: IncidentFilter
) -> Iterator[list[bytes]]:
    """The findings that each poll brings, which may be none. `check` raises ValueError for any other record."""
    ensure_topics(settings, [settings.alerts_topic])
    sieve = Sieve[bytes](wanted)
    for records, is_current in following.follow(settings, settings.alerts_topic):
        findings = []
        for record in records:
            try:
                check(record.value or b"")
                findings.append(record.value)
            except ValueError:
                bad.note(settings.alerts_topic, record.partition, record.offset)
        if not wanted.is_empty:
            for finding in findings:
                sieve.add(finding, finding)
            findings = sieve.take() if is_current else []
        yield findings
        if is_current and not follow:
            return
