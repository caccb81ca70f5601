"""Keeps the console's state current from the topics. It joins no consumer group, and writes only silences."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress

import orjson

from detectors.samples import GroupKey, Round
from detectors.status import Status
from detectors.window.hours import Hour
from inferwatch.config import Config
from inferwatch.console.store import ConsoleStore
from streams.kafka.bad_records import BadRecords
from streams.kafka.following import Follower, follow
from streams.kafka.history import SEARCHED_EVENTS, read_events, read_hours
from streams.kafka.log_reader import DECODING_ERRORS, TopicRecord
from streams.kafka.open_incidents import EXPIRY_MS, split_expiry
from streams.kafka.settings import KafkaSettings
from streams.kafka.statuses import dated, decode_status
from streams.notify.notice import Notice
from streams.notify.silence_topic import TopicSilences
from streams.recordings.from_kafka import read_group
from streams.telemetry import Telemetry

# These are read at the start. Older incidents are searched for when they are asked for.
_RECENT_EVENTS = 5_000
_MAX_EVENTS_OF_ONE = 1_000


class TopicArchive:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings

    def rounds(
        self, group: GroupKey, since_ms: int, until_ms: int, is_wanted: Callable[[int], bool]
    ) -> Iterator[Round]:
        return read_group(self._settings, group, since_ms, until_ms, is_wanted)

    def notices(self, incident_id: str) -> list[Notice]:
        found: list[Notice] = []
        with closing(follow(self._settings, self._settings.alerts_topic, SEARCHED_EVENTS)) as batches:
            for records, is_current in batches:
                for record in (each for each in records if incident_id.encode() in (each.value or b"")):
                    with suppress(ValueError):
                        if (notice := Notice(record.value or b"", record.time_ms / 1000)).id == incident_id:
                            found[_MAX_EVENTS_OF_ONE:] = [notice]
                if is_current:
                    break
        return found

    def events(self, since_ms: int, until_ms: int) -> list[Notice]:
        found: dict[str, Notice] = {}
        for stored in read_events(self._settings, since_ms, until_ms):
            with suppress(ValueError):
                notice = Notice(stored.value or b"", stored.time_ms / 1000)
                found.setdefault(notice.event_id, notice)
        return list(found.values())

    def hours(self, since_ms: int, until_ms: int) -> list[Hour]:
        return read_hours(self._settings, since_ms, until_ms)


class KafkaFeed:
    def __init__(self, config: Config, telemetry: Telemetry) -> None:
        kafka, self._bad = config.kafka, BadRecords(telemetry)
        self._silences = TopicSilences(kafka, self._bad)
        self.store = ConsoleStore(config, f"topics {kafka.topic_prefix}.*", TopicArchive(kafka), self._silences)
        self._followers = [
            Follower(kafka, kafka.status_topic, self._take_statuses),
            Follower(kafka, kafka.alerts_topic, self._take_events, _RECENT_EVENTS),
            Follower(kafka, kafka.open_topic, self._take_open),
        ]
        self.store.problems = lambda: list(dict.fromkeys(each.problem for each in self._followers if each.problem))

    def close(self) -> None:
        self._silences.close()
        for each in self._followers:
            each.close()

    def _take_statuses(self, records: list[TopicRecord]) -> None:
        statuses: dict[str, Status | None] = {}
        sampled_at_ms: dict[str, int] = {}
        for record in records:
            try:
                status = decode_status(record.value) if record.value else None
                statuses[status.id if status else record.key_text] = status
                if status:
                    _, sampled_at_ms[status.id] = dated(status, record.time_ms, record.freshness)
            except DECODING_ERRORS:
                self._bad.note(record.topic, record.partition, record.offset, "not a status")
        self.store.take_statuses(statuses, sampled_at_ms)

    def _take_events(self, records: list[TopicRecord]) -> None:
        for record in records:
            try:
                notice = Notice(record.value or b"", record.time_ms / 1000)
            except ValueError:
                self._bad.note(record.topic, record.partition, record.offset)
            else:
                self.store.incidents.take(notice, notice.written_at_seconds + EXPIRY_MS / 1000)

    def _take_open(self, records: list[TopicRecord]) -> None:
        for record in records:
            try:
                if not record.value:
                    self.store.incidents.doubt(record.key_text)
                    continue
                encoded, expiry_seconds = split_expiry(orjson.loads(record.value))
                self.store.incidents.take(Notice(encoded, record.time_ms / 1000), expiry_seconds)
            except DECODING_ERRORS:
                self._bad.note(record.topic, record.partition, record.offset)
