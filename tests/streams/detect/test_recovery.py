"""What a worker does when it comes back to a world that has changed."""

import json
import signal
import sys
from contextlib import closing
from dataclasses import replace

from kafka import KafkaAdminClient, TopicPartition

from detectors.samples import GroupKey
from streams.assembler import Assembler
from streams.detect import checkpoints
from streams.judging import encode_finding
from streams.kafka.topics import ensure_topics
from tests.broker import free_port
from tests.conftest import create_broker
from tests.processes import eventually, http_get, metric
from tests.scenes import during, judge, pod, rounds_of
from tests.servers import serving, vllm_body
from tests.topics import alerts, publish, read_topic, wait_for_alerts


def stall(**options):
    """Fires in round 23, is critical in round 37, and resolves in round 82."""
    return rounds_of([pod(pace=during(100, 400, 0, 1)), pod()], seconds=500, **options)


EXPECTED = [encode_finding(finding) for finding in judge(stall())]
# The command itself, with an error in place of its first delivery.
FAILS_ONCE = """
from inferwatch.cli import main
from streams.detect.agent import DetectAgent
deliver = DetectAgent._deliver
async def fail(*_):
    DetectAgent._deliver = deliver
    raise RuntimeError("planted")
DetectAgent._deliver = fail
main()
"""
# The command itself, with a first consumer that fetches nothing after its first record.
STOPS_FETCHING = """
import sys
from inferwatch.cli import main
from streams.detect import agent, worker
agent.TICK_INTERVAL_MS, worker._POLL_WHILE_READY_SECONDS = 500, 1
process = agent.DetectAgent._process
async def pause(self, *arguments, **options):
    agent.DetectAgent._process = process
    self._app.consumer.pause_partitions(self._app.consumer.assignment())
    print("planted", file=sys.stderr, flush=True)
    await process(self, *arguments, **options)
agent.DetectAgent._process = pause
main()
"""


def admin_of(kafka):
    return closing(KafkaAdminClient(bootstrap_servers=kafka.brokers))


def statuses(found):
    return [(json.loads(value)["data"]["status"], json.loads(value)["data"]["resolution"]) for value in found]


def open_the_incident(kafka, processes):
    """Returns the worker, once a checkpoint holds the open incident."""
    worker = processes.start_on(kafka, "detect")
    publish(kafka, stall()[:30])

    def is_saved():
        table = {record.key: record.value for record in read_topic(kafka, kafka.checkpoints_topic)}
        table = {key: value for key, value in table.items() if value}
        saved = (checkpoints.load_newest(number, table) for number in range(kafka.partitions))
        return any(group.incidents.tracks for each in saved if each for group in each.groups)

    eventually(is_saved, "a checkpoint")
    return worker


def test_an_incident_survives_kill_9_and_nothing_is_sent_twice(kafka, processes):
    open_the_incident(kafka, processes).stop(signal.SIGKILL)
    publish(kafka, stall()[30:])
    processes.start_on(kafka, "detect")
    assert wait_for_alerts(kafka, 3) == EXPECTED
    assert [record.value for record in read_topic(kafka, kafka.alerts_topic)].count(EXPECTED[0]) == 1


def test_a_worker_whose_agent_fails_starts_again_and_loses_nothing(kafka, processes):
    publish(kafka, stall())
    worker = processes.start_on(kafka, "detect", program=[sys.executable, "-c", FAILS_ONCE])
    assert wait_for_alerts(kafka, 3) == EXPECTED
    assert "the consumer failed: RuntimeError('planted'); starting again" in worker.log


def test_a_worker_whose_consumer_stops_fetching_starts_again_and_loses_nothing(kafka, processes):
    worker = processes.start_on(kafka, "detect", program=[sys.executable, "-c", STOPS_FETCHING])
    publish(kafka, stall()[:1])
    worker.wait_for_log("planted")
    publish(kafka, stall()[1:])
    assert wait_for_alerts(kafka, 3) == EXPECTED
    assert "no longer reads the ticks" in worker.log
    assert "starting again" in worker.log


def test_retention_past_the_checkpoint(kafka, processes):
    open_the_incident(kafka, processes).stop()
    publish(kafka, stall()[30:60])
    last = max(read_topic(kafka, kafka.samples_topic), key=lambda record: record.offset)
    with admin_of(kafka) as admin:
        admin.delete_records({TopicPartition(last.topic, last.partition): last.offset + 1})
    publish(kafka, stall()[60:])
    worker = processes.start_on(kafka, "detect")
    assert statuses(wait_for_alerts(kafka, 3)) == statuses(EXPECTED)
    assert "are gone, most likely to retention" in worker.log


def test_a_recreated_topic(kafka, processes):
    worker = open_the_incident(kafka, processes)
    with admin_of(kafka) as admin:
        admin.delete_topics([kafka.samples_topic])
    worker.wait_for_log("was recreated")
    publish(kafka, stall()[30:])
    assert wait_for_alerts(kafka, 3) == EXPECTED


def test_changed_settings(kafka, processes, tmp_path):
    open_the_incident(kafka, processes).stop()
    config = tmp_path / "inferwatch.toml"
    config.write_text("[rules.engine_stall]\nenabled = false\n")
    worker = processes.start_on(kafka, "detect", "--config", config)
    publish(kafka, stall()[30:])
    assert statuses(wait_for_alerts(kafka, 2))[-1] == ("resolved", "superseded")
    assert "settings have changed" in worker.log


def test_more_partitions(kafka, processes):
    kafka = kafka.model_copy(update={"partitions": 1})
    ensure_topics(kafka, [kafka.samples_topic])
    groups = [GroupKey(f"model-{number}") for number in range(6)]
    rounds, placed = (
        [round_ for same_time in zip(*(stall(group=g) for g in groups), strict=True) for round_ in same_time],
        {},
    )
    worker = processes.start_on(kafka, "detect")
    publish(kafka, rounds[: 6 * 30], placed)
    wait_for_alerts(kafka, 6)
    with admin_of(kafka) as admin:
        admin.create_partitions({kafka.samples_topic: 3})
    worker.wait_for_log("now has 3 partitions")
    publish(kafka, rounds[6 * 30 :], placed)
    moved = sum(partition != 0 for partition in placed.values())
    ends = [resolution for _, resolution in statuses(wait_for_alerts(kafka, 6 * 3 + 2 * moved)) if resolution]
    assert moved > 0
    assert sorted(ends) == ["recovered"] * 6 + ["superseded"] * moved


def test_a_half_written_checkpoint_falls_back_to_the_last_whole_one(monkeypatch):
    monkeypatch.setattr(checkpoints, "CHUNK_BYTES", 10)
    older = checkpoints.Checkpoint(checkpoints.Position(0, 9), "id", "digest", None, Assembler(), [])
    newer = replace(older, position=checkpoints.Position(0, 10))
    table = checkpoints.to_entries(0, older) | checkpoints.to_entries(0, newer)
    assert checkpoints.load_newest(0, table) == newer
    assert checkpoints.load_newest(0, table, after=newer.position) is checkpoints.load_newest(1, table) is None
    for lost in checkpoints.to_entries(0, newer):
        assert checkpoints.load_newest(0, {key: value for key, value in table.items() if key != lost}) == older


def test_the_scraper_buffers_while_the_broker_is_away(kafka, processes, tmp_path):
    port = free_port()
    with create_broker(tmp_path) as broker, serving(lambda _: vllm_body()) as address:
        kafka = kafka.model_copy(update={"brokers": [broker.address]})
        processes.start_on(kafka, "detect").wait_for_log("detecting")
        scraper = processes.start_on(kafka, "scrape", address, "--interval", 1, "--listen", port)
        eventually(lambda: http_get(port, "/readyz")[0] == 200)
        broker.kill()
        eventually(lambda: http_get(port, "/readyz")[0] == 503)
        assert http_get(port, "/healthz")[0] == 200
        broker.start()
        eventually(lambda: http_get(port, "/readyz")[0] == 200)
        scraped = metric(port, "inferwatch_scrapes_total")
        assert scraper.stop() == 0
        parts = [json.loads(record.value) for record in read_topic(kafka, kafka.samples_topic) if record.key != b"tick"]
        sequences = list(dict.fromkeys(part["sequence"] for part in parts if part["pods"]))
        assert sequences == sorted(sequences)
        assert len(sequences) >= scraped
        eventually(lambda: alerts(kafka), "the worker to find the stall after the outage")
