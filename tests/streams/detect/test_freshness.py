"""What a worker writes, and when, while its samples are old or only look old. Time is an argument here."""

import json
from dataclasses import replace
from datetime import datetime
from types import SimpleNamespace

import pytest

from detectors.samples import GroupKey
from detectors.settings import Settings
from inferwatch.config import load_config
from inferwatch.console.kafka_feed import KafkaFeed
from inferwatch.console.store import ConsoleStore
from streams import wire
from streams.detect.dispatch import Dispatch
from streams.detect.partition import Context, Partition
from streams.judging import encode_finding
from streams.kafka.freshness import Freshness, freshness_in
from streams.kafka.log_reader import TopicRecord
from streams.kafka.settings import KafkaSettings
from streams.telemetry import Telemetry
from tests.scenes import SCRAPER, during, judge, pod, rounds_of

KAFKA, MINUTE_MS = KafkaSettings(), 60_000
# One pod of three hangs from round 10 to round 80.
STALL = rounds_of([pod(pace=during(50, 400, 0, 1)), pod(), pod()], seconds=600)
HUNG = STALL[:70]


class Worker:
    """The agent's loop, with a list in place of the broker."""

    def __init__(self):
        self.context = Context(KAFKA, Settings(), Telemetry(), "id")
        self.partition = Partition(0, self.context, None)
        self.dispatch = Dispatch(self.partition, self.context)
        # Each with its time and what was written together.
        self.writes = []

    def read(self, value, now_ms, is_at_end=True, sent=None):
        dispatch = self.dispatch
        dispatch.apply(TopicRecord(self.partition.position.next_offset, None, value, freshness=sent), is_at_end, now_ms)
        if not dispatch.should_hold(now_ms):
            self.writes.append((now_ms, dispatch.outbox_records(now_ms) + dispatch.open_records(now_ms)))
            self.partition.outbox.clear()
            dispatch.note_delivery()

    def follow(self, rounds, skew_ms=0):
        for round_ in rounds:
            self.read(*wire.encode_round(round_), round_.time_ms - skew_ms, sent=Freshness(0))

    def catch_up(self, rounds, now_ms):
        for round_ in rounds:
            self.read(*wire.encode_round(round_), now_ms, is_at_end=round_ is rounds[-1])

    def tick(self, now_ms):
        self.read(wire.encode_tick(now_ms), now_ms)

    def records(self, topic):
        return [record for _, records in self.writes for record in records if record.topic == topic]

    def is_ever_safe(self, topic):
        """To a bot that reads to the end of the topic after each write, and ignores what has expired."""
        for now_ms, records in self.writes:
            events = [json.loads(record.value) for record in records if record.topic == topic and record.value]
            if events and is_safe(events[-1]) and not has_expired(events[-1], now_ms):
                return True
        return False


def is_safe(event):
    return event["data"]["status"] != "resolved" and (event["data"]["action"] or {}).get("safe", False)


def has_expired(event, now_ms):
    return "expirytime" in event and datetime.fromisoformat(event["expirytime"]).timestamp() * 1000 < now_ms


def last_open(worker):
    return json.loads(worker.records(KAFKA.open_topic)[-1].value)


@pytest.mark.parametrize("skew_minutes", [0, -6, -90, 6])
def test_a_live_finding_is_fresh_whatever_the_scrapers_clock_says(skew_minutes, caplog):
    worker, skew_ms = Worker(), skew_minutes * MINUTE_MS
    worker.follow(HUNG, skew_ms)
    now_ms = HUNG[-1].time_ms - skew_ms
    assert {record.freshness for record in worker.records(KAFKA.alerts_topic)} == {Freshness(0)}
    assert worker.is_ever_safe(KAFKA.alerts_topic)
    assert is_safe(last_open(worker))
    assert not has_expired(last_open(worker), now_ms + 13 * MINUTE_MS)
    assert worker.context.clocks.recent_skews_ms(now_ms) == {SCRAPER.id: skew_ms}
    assert caplog.text.count("clock skew") == bool(skew_ms)


@pytest.mark.parametrize("minutes_later", [-60, 2, 10, 45], ids="{} min by the clocks".format)
def test_a_worker_that_catches_up_never_leaves_an_old_safe_action_standing(minutes_later, caplog):
    worker = Worker()
    worker.catch_up(STALL, STALL[-1].time_ms + minutes_later * MINUTE_MS)
    assert [record.value for record in worker.records(KAFKA.alerts_topic)] == list(map(encode_finding, judge(STALL)))
    assert not worker.is_ever_safe(KAFKA.alerts_topic)
    assert not worker.is_ever_safe(KAFKA.open_topic)
    assert all(record.freshness.age_ms > minutes_later * MINUTE_MS for record in worker.records(KAFKA.alerts_topic))
    assert "clock skew" not in caplog.text


@pytest.mark.parametrize(("pace", "has_headers"), [(100, False), (2, False), (100, True), (1.1, True)])
def test_a_scrapers_buffer_is_a_backlog_though_the_worker_keeps_up(pace, has_headers):
    worker, start_ms = Worker(), STALL[0].time_ms
    for round_ in STALL:
        now_ms = start_ms + 60 * MINUTE_MS + round((round_.time_ms - start_ms) / pace)
        sent = Freshness(now_ms - round_.time_ms) if has_headers else None
        worker.read(*wire.encode_round(round_), now_ms, sent=sent)
    assert min(record.freshness.age_ms for record in worker.records(KAFKA.alerts_topic)) > 50 * MINUTE_MS
    assert not worker.is_ever_safe(KAFKA.alerts_topic)
    assert not worker.is_ever_safe(KAFKA.open_topic)
    assert worker.context.clocks.skew_ms(SCRAPER.id) == 0


def test_a_pod_that_still_hangs_is_safe_as_soon_as_the_worker_has_caught_up():
    worker = Worker()
    worker.catch_up(HUNG, HUNG[-1].time_ms)
    assert is_safe(last_open(worker))
    assert worker.records(KAFKA.open_topic)[-1].freshness == Freshness(0)


def test_nothing_stays_safe_once_the_samples_have_stopped():
    worker = Worker()
    worker.follow(HUNG)
    key, now_ms = worker.records(KAFKA.open_topic)[-1].key, HUNG[-1].time_ms + 60 * MINUTE_MS
    worker.tick(now_ms)
    event = json.loads({record.key: record.value for record in worker.records(KAFKA.open_topic)}[key])
    assert (is_safe(event), has_expired(event, now_ms)) == (False, False)
    assert "too old" in event["data"]["action"]["reason"]


@pytest.mark.parametrize("is_rehearsal", [False, True])
def test_old_rounds_that_end_in_a_stall_are_announced_at_the_next_tick(is_rehearsal):
    worker, now_ms = Worker(), HUNG[-1].time_ms + 60 * MINUTE_MS
    for round_ in HUNG:
        worker.read(*wire.encode_round(round_), now_ms, sent=Freshness(0, is_rehearsal))
    assert has_expired(last_open(worker), now_ms)
    worker.tick(now_ms + 5000)
    alerts = worker.records(KAFKA.alerts_topic)
    assert [record.value for record in alerts] == list(map(encode_finding, judge(HUNG)))
    assert {record.freshness.is_rehearsal for record in alerts} == {is_rehearsal}
    assert (is_safe(last_open(worker)), has_expired(last_open(worker), now_ms)) == (is_rehearsal, False)


def test_a_held_finding_of_a_rehearsal_stays_marked_when_a_live_round_follows_it():
    worker, now_ms = Worker(), HUNG[-1].time_ms + 60 * MINUTE_MS
    for round_ in HUNG:
        worker.read(*wire.encode_round(round_), now_ms, sent=Freshness(0, is_rehearsal=True))
    written = len(worker.records(KAFKA.alerts_topic))
    live = replace(HUNG[0], group=GroupKey("live"), time_ms=now_ms + 5000)
    worker.read(*wire.encode_round(live), live.time_ms, sent=Freshness(0))
    assert {record.freshness.is_rehearsal for record in worker.records(KAFKA.alerts_topic)[written:]} == {True}


def test_a_worker_that_never_catches_up_holds_findings_for_no_longer_than_they_are_late():
    worker = Worker()
    for round_ in HUNG:
        worker.read(*wire.encode_round(round_), round_.time_ms + 2 * MINUTE_MS, is_at_end=False)
    assert max(record.freshness.age_ms for record in worker.records(KAFKA.alerts_topic)) == 4 * MINUTE_MS
    assert not worker.is_ever_safe(KAFKA.open_topic)


def test_a_record_that_the_broker_did_not_take_is_made_anew():
    worker = Worker()
    worker.follow(HUNG)
    now_ms = HUNG[-1].time_ms
    worker.partition.open.refresh_all()
    first, second = (worker.dispatch.open_records(now_ms + wait_ms) for wait_ms in (0, 1000))
    assert [record.freshness.age_ms for record in first + second] == [0, 1000]


@pytest.mark.parametrize(("skew_minutes", "silent_minutes"), [(-6, 0), (-6, 2), (6, 0), (6, 2)])
def test_the_console_goes_by_the_age_of_the_samples(skew_minutes, silent_minutes):
    worker, skew_ms = Worker(), skew_minutes * MINUTE_MS
    worker.follow(STALL[:5], skew_ms)
    now_ms = STALL[4].time_ms - skew_ms + silent_minutes * MINUTE_MS
    ((_, key, value, freshness),) = worker.dispatch.take_status_records(now_ms)
    store = replace(ConsoleStore(load_config(None), "", None, None), own_time_ms=now_ms)
    record = TopicRecord(0, key, value, now_ms, freshness)
    KafkaFeed._take_statuses(SimpleNamespace(store=store), [record])
    assert [store.is_stale(group) for group in store.groups.values()] == [bool(silent_minutes)]


@pytest.mark.parametrize("age", [None, b"", b"-1", b"1e3", b"9" * 5000, b"\xff"])
def test_an_odd_header_counts_as_none(age):
    assert freshness_in([("age_ms", age)]) is None
