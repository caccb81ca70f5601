"""The silences topic: the latest word on each silence, keyed by its id."""

import logging
from contextlib import closing
from typing import Any

import msgspec
from kafka.errors import KafkaError

from streams.kafka.bad_records import BadRecords
from streams.kafka.clients import DELIVERY_TIMEOUT_MS, BrokerError, connect_producer
from streams.kafka.following import Follower
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import NotAllowedError, describe_topics, ensure_topics
from streams.notify.silence import Silence, decode_silence
from streams.notify.silences import Silences

log = logging.getLogger(__name__)

# Longer, and a topic in trouble would hold up a page.
_SETTLE_SECONDS = 15


class TopicSilences(Silences):
    """Making one blocks until the topic is read. What cannot be read silences nothing."""

    are_kept = True

    def __init__(self, settings: KafkaSettings, bad: BadRecords, may_be_first: bool = True) -> None:
        super().__init__()
        self._settings, self._topic, self._bad = settings, settings.silences_topic, bad
        if not may_be_first:
            self._check_prefix()
        try:
            ensure_topics(settings, [self._topic])
        except NotAllowedError as error:
            log.warning("%s. Until that changes, nothing can be silenced", error)
        self._follower = Follower(settings, self._topic, self._take_records)
        self._follower.has_settled.wait(_SETTLE_SECONDS)

    @property
    def problem(self) -> str | None:
        return self._follower.problem

    def close(self) -> None:
        self._follower.close()

    def _take_records(self, records: list[Any]) -> None:
        latest: dict[str, Silence | None] = {}
        for record in records:
            try:
                if record.value is None:
                    latest[(record.key or b"").decode()] = None
                else:
                    silence = decode_silence(record.value)
                    latest[silence.id] = silence
            except ValueError:
                self._bad.note(self._topic, record.partition, record.offset, "not a silence")
        self.take_in(filter(None, latest.values()), [name for name, each in latest.items() if each is None])

    def _check_prefix(self) -> None:
        """Under a mistyped one, a silence would be taken and would silence nothing."""
        if not describe_topics(self._settings, [topic := self._settings.alerts_topic]):
            raise BrokerError(f"there is no topic {topic} that this user may see; check --topic-prefix")

    def _store(self, silence: Silence) -> str | None:
        try:
            self._check_prefix()
            with closing(connect_producer(self._settings)) as producer:
                sent = producer.send(self._topic, key=silence.id.encode(), value=msgspec.json.encode(silence))
                sent.get(DELIVERY_TIMEOUT_MS / 1000)
        except BrokerError as error:
            return str(error)
        except KafkaError as error:
            return f"cannot write to {self._topic}: {self.problem or type(error).__name__}"
        return super()._store(silence)
