"""Keeps a receiver's ledger on the deliveries topic.

A record counts only once the note of a committed offset points to it, and Kafka takes no commit from a process
that has lost the lease. Each process writes under a key of its own, so compaction keeps what is pointed to.
"""

import logging
import math
import re
import time
import uuid
from contextlib import closing

from kafka import KafkaProducer
from kafka.errors import AuthorizationError, KafkaError, MessageSizeTooLargeError

from streams.kafka.bad_records import BadRecords
from streams.kafka.clients import BrokerError
from streams.kafka.log_reader import LogReader
from streams.kafka.settings import KafkaSettings
from streams.notify.ledger import (
    Ledger,
    decode_hashes,
    decode_ledger,
    encode_hashes,
    encode_ledger,
    escalated_id,
    hash_of,
)

log = logging.getLogger(__name__)

# This outlasts the election of a new leader. After that, paging matters more than folding.
PATIENCE_SECONDS = 60.0
# An unchanged ledger is rewritten this often, which is well within the topic's retention.
_REWRITE_SECONDS = 86_400
_POINTER = re.compile(r"2:(?P<writer>\w+):(?P<offset>\d{1,19})")


class LedgerTopic:
    def __init__(self, settings: KafkaSettings, name: str, producer: KafkaProducer, bad: BadRecords) -> None:
        self._settings, self._name, self._producer, self._bad = settings, name, producer, bad
        self._writer = ""
        self._failing_since: float | None = None
        self._written_at = -math.inf
        self.is_kept = True
        self._has_leader = True
        self._topic_id: str | None = None

    def follow_topic(self, topic_id: str, has_leader: bool) -> None:
        """Notes the topic's current state. A recreated topic is empty, so the ledger is then due at once."""
        if topic_id != self._topic_id:
            self._written_at, self._failing_since = -math.inf, None
        self._topic_id, self._has_leader = topic_id, has_leader

    @property
    def is_due(self) -> bool:
        """Whether to store a ledger that has not changed."""
        pause_seconds = _REWRITE_SECONDS if self.is_kept else PATIENCE_SECONDS
        return self._has_leader and time.monotonic() - self._written_at > pause_seconds

    def load(self, note: str | None) -> Ledger:
        """Loads the ledger that a commit's note points to, as this process takes the lease."""
        self._writer = uuid.uuid4().hex[:12]
        if note is None:
            return Ledger()
        pointer = _POINTER.match(note)
        if pointer and (ledger := self._read(pointer["writer"], int(pointer["offset"]))):
            return ledger
        hashes, is_complete = decode_hashes(note.rpartition(" ")[2])
        return Ledger(inherited_hashes=hashes, guesses_shown=not is_complete)

    def store(self, ledger: Ledger) -> str:
        """Writes the ledger, and returns the note to commit: its offset, and hashes in case it cannot be read."""
        escalated = (
            name for name, each in ledger.alarms.items() if escalated_id(name, each.escalations) in ledger.shown
        )
        shown = {*ledger.shown, *escalated}
        folded = [member.id for name, page in ledger.pages.items() if name in shown for member in page.open_members]
        hashes = {*map(hash_of, [*shown, *folded]), *ledger.inherited_hashes}
        return " ".join(filter(None, (self._write(ledger), encode_hashes(hashes, not ledger.guesses_shown))))

    def _write(self, ledger: Ledger) -> str | None:
        if not self._has_leader:
            self._give_up(f"{self._settings.deliveries_topic} has no leader")
        # Each try that fails holds up a page.
        elif self.is_kept or self.is_due:
            try:
                topic, key = self._settings.deliveries_topic, self._key(self._writer)
                offset = self._producer.send(topic, encode_ledger(ledger), key, partition=0).get().offset
            except KafkaError as error:
                self._go_on_without(error)
            else:
                if not self.is_kept:
                    log.info("%s: its delivery state (the ledger) is being saved again", self._name)
                self.is_kept, self._failing_since = True, None
                return f"2:{self._writer}:{offset}"
            finally:
                self._written_at = time.monotonic()
        return None

    def _read(self, writer: str, offset: int) -> Ledger | None:
        """Reads the ledger at the offset, or a later ledger of the same writer if compaction has removed it."""
        topic, key = self._settings.deliveries_topic, self._key(writer)
        try:
            with closing(LogReader(self._settings, topic)) as reader:
                records = reader.read(0, range(offset, reader.offsets(0).stop))
                found = next((each for each in records if each.key == key), None)
        except (KafkaError, BrokerError) as error:
            self._go_on_without(error)
            found = None
        else:
            self._failing_since = None
        try:
            if found:
                return decode_ledger(found.value or b"")
        except ValueError as error:
            self._bad.note(topic, 0, found.offset if found else offset, str(error))
        log.warning(
            "%s: its delivery state (the ledger) cannot be read, "
            "so any open page of several incidents will close when its first incident ends",
            self._name,
        )
        return None

    def _go_on_without(self, error: Exception) -> None:
        """Stops keeping the ledger if the error is permanent or has lasted. Otherwise the error is raised."""
        topic = self._settings.deliveries_topic
        if isinstance(error, AuthorizationError):
            why = f"this user may not read and write {topic}"
        elif isinstance(error, MessageSizeTooLargeError):
            why = f"its delivery state (the ledger) is too large for a record of {topic}"
        else:
            self._failing_since = self._failing_since or time.monotonic()
            if self._has_leader and self.is_kept and time.monotonic() - self._failing_since < PATIENCE_SECONDS:
                raise error
            why = f"{topic} cannot be used"
        self._give_up(why)

    def _give_up(self, why: str) -> None:
        if self.is_kept:
            log.warning(
                "%s: %s, so every incident is paged by itself, with no folding and no labels to group by",
                self._name,
                why,
            )
        self.is_kept = False

    def _key(self, writer: str) -> bytes:
        return f"{self._name}/{writer}".encode()
