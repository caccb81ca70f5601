"""One partition's state: a pure function of the records before its offset, and of the settings."""

import base64
import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from detectors.fleet import Fleet
from detectors.incidents.findings import Finding, fingerprint
from detectors.samples import Round
from detectors.settings import Settings
from streams import wire
from streams.assembler import Assembler
from streams.detect.clocks import ScraperClocks
from streams.detect.history_records import HistoryRecords
from streams.detect.open_records import OpenRecords
from streams.detect.status_records import StatusRecords
from streams.detect.timeliness import Arrival, Stamp
from streams.judging import encode_finding, judge_record
from streams.kafka.log_reader import TopicRecord
from streams.kafka.settings import KafkaSettings
from streams.state.checkpoint import Checkpoint, Position, Unwritten
from streams.telemetry import Telemetry

log = logging.getLogger(__name__)

DEAD_LETTER_SCHEMA_VERSION = 1
_DEAD_LETTER_BYTES = 100_000  # Escaping can make it six times as long, which must still fit a record.


class Outgoing(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    # The time of the round or tick that decided a finding.
    stamp: Stamp | None = None


@dataclass(frozen=True, slots=True)
class Context:
    kafka: KafkaSettings
    settings: Settings
    telemetry: Telemetry
    topic_id: str
    clocks: ScraperClocks = field(default_factory=ScraperClocks)

    @property
    def settings_digest(self) -> str:
        return hashlib.sha256(repr(self.settings).encode()).hexdigest()[:16]


class Partition:
    def __init__(self, number: int, context: Context, saved: Checkpoint | None) -> None:
        self.number, self._context = number, context
        self.position = saved.position if saved else Position(0, 0)
        self.fleet = Fleet(context.settings, saved.groups, saved.ticked_at_ms) if saved else Fleet(context.settings)
        self._assembler = saved.assembler if saved else Assembler()
        self.open = OpenRecords(saved.open_events if saved else {})
        self.statuses = StatusRecords(context.telemetry)
        self.history = HistoryRecords(saved.unwritten if saved else Unwritten(), self.fleet)
        # The findings and dead letters that the broker has yet to acknowledge.
        self.outbox: list[Outgoing] = []
        self._dead_letters = 0
        if saved and saved.settings_digest != context.settings_digest:
            log.warning(
                "partition %d: the rules' settings have changed, and apply from offset %d",
                number,
                saved.position.next_offset,
            )
        if saved and saved.topic_id != context.topic_id:
            self.start_over("the samples topic was recreated")

    def start_over(self, reason: str) -> None:
        log.warning("partition %d: %s; reading from its start, with the open incidents kept", self.number, reason)
        self.position = Position(self.position.epoch + 1, 0)
        self.history.forget_offsets()

    def skip_to(self, offset: int) -> None:
        missing = offset - self.position.next_offset
        if missing and self.position.next_offset:
            log.warning(
                "partition %d: %d record(s) before offset %d are gone, most likely to retention; "
                "detection continues, and the open incidents are kept",
                self.number,
                missing,
                offset,
            )
        self.position = self.position._replace(next_offset=offset)

    def apply(self, stored: TopicRecord) -> list[Arrival]:
        """Applies one record to the state, and returns the rounds that it has completed."""
        if stored.offset != self.position.next_offset:
            self.skip_to(stored.offset)
        arrivals: list[Arrival] = []
        try:
            is_rehearsal = bool(stored.freshness and stored.freshness.is_rehearsal)
            arrivals.extend(self._judge(wire.decode(stored.value), is_rehearsal))
        except wire.BadRecordError as error:
            self._reject(stored, str(error))
        except Exception as error:
            # Raising would meet the same record after every restart, and blind the partition's other groups.
            log.exception("partition %d: the record at offset %d could not be evaluated", self.number, stored.offset)
            self._reject(stored, f"the detectors failed on it: {error!r}"[:500])
        self.position = Position(self.position.epoch, stored.offset + 1)
        return arrivals

    def checkpoint(self) -> Checkpoint:
        context, groups = self._context, list(self.fleet.groups.values())
        return Checkpoint(
            self.position,
            context.topic_id,
            context.settings_digest,
            self.fleet.ticked_at_ms,
            self._assembler,
            groups,
            self.open.events,
            self.history.unwritten,
        )

    def _judge(self, record: wire.Record, is_rehearsal: bool) -> Iterator[Arrival]:
        """Judges the rounds that a record completes, one by one, so an error in one loses no findings of another."""
        whole = self._assembler.add(record) if isinstance(record, wire.RoundPart) else [record]
        for each in whole:
            stamp = Stamp(each.time_ms, each.scraper.id if isinstance(each, Round) else None, is_rehearsal)
            judged = judge_record(self.fleet, each, self._context.telemetry)
            for finding in judged.findings:
                self._announce(finding, stamp)
            self.history.note_hours(judged.hours)
            if isinstance(each, Round):
                if judged.is_admitted:
                    self.history.note_round(each, self.position.next_offset)
                yield Arrival(stamp, each.interval_ms, judged.is_admitted)

    def _announce(self, finding: Finding, stamp: Stamp) -> None:
        key = fingerprint(finding.rule, finding.group, finding.subject).encode()
        encoded = encode_finding(finding)
        self.outbox.append(Outgoing(self._context.kafka.alerts_topic, key, encoded, stamp))
        self.open.note(finding, encoded)
        self.history.note_finding(finding)

    def _reject(self, stored: TopicRecord, reason: str) -> None:
        kafka = self._context.kafka
        self._context.telemetry.dead_letters.inc()
        self._context.telemetry.bad_records.labels(kafka.samples_topic).inc()
        self._dead_letters += 1
        if self._dead_letters.bit_count() == 1:  # Only the 1st, 2nd, 4th, 8th and so on are logged.
            log.warning(
                "partition %d: the record at offset %d cannot be used, and is copied to %s: %s",
                self.number,
                stored.offset,
                kafka.dead_letters_topic,
                reason,
            )
        value = stored.value or b""
        letter: dict[str, object] = {
            "schema": DEAD_LETTER_SCHEMA_VERSION,
            "reason": reason,
            "topic": kafka.samples_topic,
            "partition": self.number,
            "offset": stored.offset,
            "size_bytes": len(value),
        }
        try:
            letter["value"] = value[:_DEAD_LETTER_BYTES].decode()
        except UnicodeDecodeError:
            letter["value_base64"] = base64.b64encode(value[:_DEAD_LETTER_BYTES]).decode()
        self.outbox.append(Outgoing(kafka.dead_letters_topic, stored.key and stored.key[:1000], orjson.dumps(letter)))
