"""The silences topic: the latest record of each silence, keyed by its id."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress

import msgspec
from kafka.errors import KafkaError

from streams.kafka.bad_records import BadRecords
from streams.kafka.clients import DELIVERY_TIMEOUT_MS, BrokerError, connect_producer
from streams.kafka.following import Follower
from streams.kafka.log_reader import TopicRecord, read_latest
from streams.kafka.recreation import keep_topics, recreated
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import TopicLayout, describe_topics, ensure_topics
from streams.notify.silence import Silence, decode_silence
from streams.notify.silence_store import Silences

log = logging.getLogger(__name__)

# With a longer wait at startup, a topic in trouble would hold up a page.
_SETTLE_SECONDS = 15
CHECK_EVERY_SECONDS = 5.0
_BAD = "not a silence"


class TopicSilences(Silences):
    """Silences kept in Kafka. The constructor blocks until the topic is read. An unreadable record silences nothing."""

    are_kept = True

    def __init__(self, settings: KafkaSettings, bad: BadRecords, may_be_first: bool = True) -> None:
        super().__init__()
        self._settings, self._topic, self._bad = settings, settings.silences_topic, bad
        if not may_be_first:
            self._check_prefix()
        self._is_closed = threading.Event()
        layouts = ensure_topics(settings, [self._topic])
        threading.Thread(target=self._keep_topic, args=(layouts,), name=f"keep {self._topic}", daemon=True).start()
        self._follower = Follower(settings, self._topic, self._take_records)
        self._follower.has_settled.wait(_SETTLE_SECONDS)

    @property
    def problem(self) -> str | None:
        return self._follower.problem

    def close(self) -> None:
        self._is_closed.set()
        self._follower.close()

    def _keep_topic(self, known: dict[str, TopicLayout]) -> None:
        while not self._is_closed.wait(CHECK_EVERY_SECONDS):
            with suppress(BrokerError, KafkaError):  # The follower reports that the topic cannot be read.
                found = keep_topics(self._settings, known)
                if recreated(known, found):
                    self._refill()
                known = found

    def _refill(self) -> None:
        """Writes the silences back to a recreated topic. Any that fail are dropped, since nobody could end them."""
        held = self.unended(time.time())
        stored = set(
            read_latest(self._settings, self._topic, lambda value, _: decode_silence(value).id, BadRecords(), _BAD)
        )
        missing = [each for each in held if each.id not in stored]
        if not (missing and (cause := self._write(missing))):
            return
        with self._changing:
            # Another process may have written one back meanwhile, which the follower has then replaced.
            lost = [each for each in missing if self.get(each.id) is each]
            self.take_in((), [each.id for each in lost])
        for each in lost:
            log.warning("the %s %s on %s was lost with its topic: %s", each.kind, each.id, each.match, cause)

    def _take_records(self, records: list[TopicRecord]) -> None:
        latest: dict[str, Silence | None] = {}
        for record in records:
            try:
                if record.value is None:
                    latest[(record.key or b"").decode()] = None
                else:
                    silence = decode_silence(record.value)
                    latest[silence.id] = silence
            except ValueError:
                self._bad.note(self._topic, record.partition, record.offset, _BAD)
        self.take_in(filter(None, latest.values()), [name for name, each in latest.items() if each is None])

    def _check_prefix(self) -> None:
        """Checks the topic prefix, because a silence under a mistyped prefix would be stored and silence nothing."""
        if not describe_topics(self._settings, [topic := self._settings.alerts_topic]):
            raise BrokerError(f"there is no topic {topic} that this user may see; check --topic-prefix")

    def _store(self, silence: Silence) -> str | None:
        return self._write([silence]) or super()._store(silence)

    def _write(self, silences: Sequence[Silence]) -> str | None:
        """Writes the silences to the topic. Returns the cause of a failure, or None."""
        try:
            self._check_prefix()
            with closing(connect_producer(self._settings)) as producer:
                for sent in [
                    producer.send(self._topic, msgspec.json.encode(each), each.id.encode()) for each in silences
                ]:
                    sent.get(DELIVERY_TIMEOUT_MS / 1000)
        except BrokerError as error:
            return str(error)
        except KafkaError as error:
            return f"cannot write to {self._topic}: {self.problem or type(error).__name__}"
        return None
