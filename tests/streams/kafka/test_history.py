"""The history and evidence topics, and the search for old incidents, on a real broker."""

import json
import signal
import time
from contextlib import closing
from dataclasses import replace

import pytest

from detectors.fleet import Fleet
from detectors.samples import GroupKey
from detectors.scales import HOUR_MS
from detectors.settings import Settings
from detectors.window.hours import Hour
from inferwatch.console.kafka_feed import TopicArchive
from streams import wire
from streams.history import hours
from streams.judging import encode_finding
from streams.kafka import evidence
from streams.kafka.clients import connect_producer
from streams.kafka.history import FINISHED_PARTITION, UNFINISHED_PARTITION, NoHistoryError, read_hours
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import ensure_topics
from tests.broker import free_port
from tests.processes import eventually, http_get, run
from tests.scenes import CHAT, START_MS, during, judge, pod, rounds_of
from tests.topics import delete_records, publish, read_topic, wait_for_alerts, write_records

# The hour turns at second 2800.
HANG = rounds_of([pod(pace=during(2600, 2750, 0, 1)), pod()], 3100, 15)
EVER = (0, START_MS + 24 * HOUR_MS)


def hours_of(rounds):
    fleet = Fleet(Settings())
    return [hour for each in rounds for hour in fleet.on_round(each).hours] + fleet.open_hours()


def stored_hours(kafka):
    try:
        return read_hours(kafka, *EVER)
    except NoHistoryError:
        return []


def rounds_from(kafka, since_ms=0):
    return list(TopicArchive(kafka).rounds(CHAT, since_ms, EVER[1], lambda _: True))


def test_without_the_two_topics_a_worker_pages_and_its_successor_writes_what_was_owed(
    secured, files, processes, tmp_path
):
    kafka, port = KafkaSettings(brokers=[secured.address], topic_prefix="made-before", partitions=1), free_port()
    ensure_topics(kafka, kafka.topics)
    (config := tmp_path / "inferwatch.toml").write_text(
        f'[kafka]\nbrokers = "127.0.0.1:{secured.ports["MUTUAL"]}"\ntopic_prefix = "{kafka.topic_prefix}"\n'
        f'security_protocol = "SSL"\nca_file = "{files.ca}"\ncert_file = "{files.client}"\n'
    )
    publish(kafka, HANG)
    worker = processes.start("detect", "--config", config, "--listen", port)
    assert wait_for_alerts(kafka, 3) == [encode_finding(each) for each in judge(HANG)]
    for topic in kafka.history_topics:
        worker.wait_for_log(f"the topic {topic} is missing, and this user may not create it")
    eventually(lambda: http_get(port, "/readyz")[0] == 200)
    with pytest.raises(NoHistoryError, match="history is unavailable: there is no topic"):
        read_hours(kafka, *EVER)
    assert rounds_from(kafka) == HANG

    eventually(lambda: read_topic(kafka, kafka.checkpoints_topic))
    worker.stop(signal.SIGKILL)
    ensure_topics(kafka, kafka.history_topics)
    with pytest.raises(NoHistoryError, match="no worker has written"):
        read_hours(kafka, *EVER)
    processes.start("detect", "--config", config)
    expected = hours_of(HANG)
    assert len(expected) == 2
    # An unfinished hour that was written during the catching up may be written again only two minutes later.
    eventually(lambda: stored_hours(kafka) == expected, patience_seconds=300)
    firing, *_, resolved = judge(HANG)
    kept = [each for each in HANG if firing.since_ms - 1_200_000 <= each.time_ms <= resolved.time_ms + 180_000]
    eventually(lambda: list(evidence.read_evidence(kafka, CHAT, *EVER, lambda _: True)) == kept, patience_seconds=300)

    # Retention has reached the middle of the incident, and then its end.
    delete_records(kafka, kafka.samples_topic, before_offset=178)
    assert rounds_from(kafka) == HANG[HANG.index(kept[0]) :]
    delete_records(kafka, kafka.samples_topic)
    assert rounds_from(kafka) == kept


def test_a_worker_that_is_stopped_writes_its_unfinished_hours(kafka, processes):
    def live(rounds):
        return [replace(each, time_ms=each.time_ms + shift_ms) for each in rounds]

    # These rounds are not old, so no backlog ends and nothing but the stop makes the hour due again.
    rounds, shift_ms = rounds_of([pod(pace=during(100, 999, 0, 1))], 150), round(time.time() * 1000) - START_MS
    worker = processes.start_on(kafka, "detect")
    publish(kafka, live(rounds[:15]))
    eventually(lambda: read_topic(kafka, kafka.history_topic))
    publish(kafka, live(rounds[15:24]))
    wait_for_alerts(kafka, 1)
    assert worker.stop() == 0
    assert read_hours(kafka, shift_ms, START_MS + shift_ms + HOUR_MS) == hours_of(live(rounds[:24]))


def test_hours_are_read_once_each_and_a_finished_one_wins(kafka):
    ensure_topics(kafka, [kafka.history_topic])
    start_ms = START_MS - START_MS % HOUR_MS
    first, second, third = (Hour(CHAT, start_ms + n * HOUR_MS, start_ms + (n + 1) * HOUR_MS - 1) for n in range(3))
    with closing(connect_producer(kafka)) as producer:
        for partition, written in (
            (FINISHED_PARTITION, [first, second, second]),
            (UNFINISHED_PARTITION, [replace(third, pod_ms=1), third, replace(second, pod_ms=1)]),
        ):
            for hour in written:
                producer.send(kafka.history_topic, hours.encode(hour), hours.key_of(hour), partition=partition).get()
    write_records(kafka, kafka.history_topic, [b"noise"])
    assert read_hours(kafka, *EVER) == [first, second, third]
    assert read_hours(kafka, second.first_ms + 1, second.last_ms) == [second]


def test_a_block_in_many_chunks_is_read_once_and_a_lost_one_hides_no_other(kafka, monkeypatch):
    monkeypatch.setattr(evidence, "CHUNK_BYTES", 500)
    ensure_topics(kafka, [kafka.evidence_topic])
    rounds = rounds_of([pod() for _ in range(60)], 30)  # Each round has two parts.
    with closing(connect_producer(kafka)) as producer:
        for block in (rounds[:2], rounds[3:], rounds[2:5]):
            records = [b"noise", *(value for each in block for value in wire.encode_round(each))]
            times_ms = range(block[0].time_ms, block[-1].time_ms + 1)
            evidence.write_block(producer, kafka.evidence_topic, CHAT, times_ms, records)
    assert rounds_from(kafka) == rounds  # There is no samples topic at all.
    delete_records(kafka, kafka.evidence_topic, before_offset=1, partitions=[evidence.CHUNK_PARTITION])
    assert rounds_from(kafka) == rounds[2:]


def test_samples_that_are_gone_without_evidence_are_not_shown_as_an_empty_time(kafka):
    ensure_topics(kafka, [kafka.samples_topic])
    publish(kafka, HANG[:3])
    delete_records(kafka, kafka.samples_topic)
    with pytest.raises(NoHistoryError, match=kafka.evidence_topic):
        rounds_from(kafka)


def test_the_archive_and_the_alerts_command_give_whole_incidents_that_match(kafka):
    ended = [encode_finding(each) for each in judge(HANG)]
    search = rounds_of([pod(), pod(pace=during(100, 999, 0, 1))], 300, group=GroupKey("search"))
    lasting = [encode_finding(each) for each in judge(search)]
    ensure_topics(kafka, [kafka.alerts_topic])
    write_records(kafka, kafka.alerts_topic, [*lasting, b"noise", *ended, ended[0]])

    def archived(since_second, until_second):
        found = TopicArchive(kafka).events(START_MS + since_second * 1000, START_MS + until_second * 1000)
        return [notice.encoded for notice in found]

    def printed(*options):
        where = ("--brokers", kafka.brokers[0], "--topic-prefix", kafka.topic_prefix)
        return run("alerts", *where, "--no-follow", "--json", *options).stdout.encode().splitlines()

    assert (archived(0, 50), archived(2700, 2701), archived(3000, 4000)) == ([], lasting + ended, lasting)
    assert printed("--since", START_MS // 1000 + 3000) == lasting
    assert {json.loads(line)["data"]["group"]["model"] for line in printed("--pod", "chat-0")} == {"chat"}
