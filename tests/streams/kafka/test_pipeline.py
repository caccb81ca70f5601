"""The scraper and the worker as processes, against real Kafka."""

import json
import signal
import threading
from collections import defaultdict
from contextlib import closing

from kafka import KafkaAdminClient

from streams.kafka.topics import describe_topics
from tests.broker import free_port
from tests.processes import eventually, http_get, metric, run
from tests.servers import serving, vllm_body
from tests.topics import publish, read_topic, rounds_in, wait_for_alerts, write_records
from tests.truth import entries_of, recording_of


def test_a_real_stall_goes_from_http_to_the_alerts_topic(kafka, processes, tmp_path):
    """The bodies are served in order, one for each scrape, up to the middle of the hang."""
    bodies, lock = defaultdict(list), threading.Lock()
    for entry in entries_of("recordings/stall-a"):
        bodies[f"/{entry['pod']}"].append(entry["body"])
    served = dict.fromkeys(bodies, 14)

    def next_body(request):
        with lock:
            served[request.path] = min(served[request.path] + 1, 50)
            return bodies[request.path][served[request.path]]

    with serving(next_body) as address:
        config = tmp_path / "inferwatch.toml"
        config.write_text("".join(f'[[targets]]\nurl = "{address}{path}"\nname = "{path[1:]}"\n' for path in bodies))
        worker = processes.start_on(kafka, "detect")
        scraper = processes.start_on(kafka, "scrape", "--config", config, "--interval", 1)
        event = json.loads(wait_for_alerts(kafka, 1)[0])
        assert (scraper.stop(), worker.stop(signal.SIGINT)) == (0, 0)
    data = event["data"]
    assert (data["rule"], data["cause"], data["pod"], data["evidence"]["running"]) == (
        "engine_stall",
        "no_progress",
        "chat-1",
        8,
    )
    assert read_topic(kafka, kafka.alerts_topic)[0].key.decode() == data["fingerprint"]
    assert b'[null,null,"chat",null]' in {record.key for record in read_topic(kafka, kafka.samples_topic)}
    assert "Traceback" not in scraper.log + worker.log


def test_kafka_and_replay_give_the_same_bytes(kafka, processes):
    processes.start_on(kafka, "detect")
    for number, name in enumerate(["recordings/queue-kv-a", "cases/confidence-ladder"]):
        recording = recording_of(name)
        replayed = run("replay", recording, "--json").stdout.encode().splitlines()
        before = wait_for_alerts(kafka, 1) if number else []
        publish(kafka, rounds_in(recording))
        found = wait_for_alerts(kafka, len(before) + len(replayed))[len(before) :]
        assert len(replayed) > 3
        assert sorted(found, key=model_of) == sorted(replayed, key=model_of)
    printed = run(
        "alerts", "--brokers", kafka.brokers[0], "--topic-prefix", kafka.topic_prefix, "--json", "--no-follow"
    )
    assert set(found) <= set(printed.stdout.encode().splitlines())


def model_of(value):
    return json.loads(value)["data"]["group"]["model"]


def test_topics_are_made_with_partitions_and_retention(kafka, processes):
    processes.start_on(kafka, "detect").wait_for_log("detecting")
    eventually(lambda: len(describe_topics(kafka, kafka.history_topics)) == 2)
    with closing(KafkaAdminClient(bootstrap_servers=kafka.brokers)) as admin:
        names = [name for name in admin.list_topics() if name.startswith(kafka.topic_prefix)]
        counts = {topic["name"].partition(".")[2]: len(topic["partitions"]) for topic in admin.describe_topics(names)}
    single = dict.fromkeys(("alerts", "open", "status", "dead-letters"), 1)
    assert counts == {"samples": 6, "checkpoints": 6, "history": 2, "evidence": 2, **single}


def test_bad_records_become_dead_letters_and_the_worker_goes_on(kafka, processes):
    port = free_port()
    processes.start_on(kafka, "detect", "--listen", port).wait_for_log("detecting")
    for partition in range(kafka.partitions):
        write_records(kafka, kafka.samples_topic, [b"\xff", b'{"schema": 9}', None], partition)
    publish(kafka, rounds_in(recording_of("cases/not-admitting")))
    assert len(wait_for_alerts(kafka, 3)) == 3
    records = eventually(lambda: len(found := read_topic(kafka, kafka.dead_letters_topic)) == 18 and found)
    letters = [json.loads(record.value) for record in records]
    assert {letter["reason"].split(":")[0].split(";")[0] for letter in letters} == {
        "not JSON",
        "unknown schema version 9",
    }
    assert {letter.get("value", letter.get("value_base64")) for letter in letters} == {
        "/w==",
        '{"schema": 9}',
        "",
    }
    assert metric(port, "inferwatch_dead_letters_total") == 18
    assert http_get(port, "/healthz") == http_get(port, "/readyz") == (200, "ok\n")


def test_a_dead_scraper_is_a_gap_and_a_restarted_one_remembers_the_groups(kafka, processes, tmp_path):
    config, is_up = tmp_path / "inferwatch.toml", True
    config.write_text("[rules.telemetry_gap]\ngap_seconds = 15\n[rules.target_down]\ndown_seconds = 1\n")
    processes.start_on(kafka, "detect", "--config", config)

    def events():
        found = [json.loads(record.value)["data"] for record in read_topic(kafka, kafka.alerts_topic)]
        return [(data["rule"], data["status"], data["group"]["model"]) for data in found]

    with serving(lambda request: vllm_body(0) if is_up else request.reply(503)) as address:
        scraper = processes.start_on(kafka, "scrape", address, "--interval", 1)
        eventually(lambda: any(b'"model":"chat"' in r.value for r in read_topic(kafka, kafka.samples_topic)))
        is_up = False
        eventually(lambda: ("target_down", "firing", "chat") in events())
        scraper.stop(signal.SIGKILL)
        eventually(lambda: ("telemetry_gap", "firing", "chat") in events())
        processes.start_on(kafka, "scrape", address, "--interval", 1)
        eventually(lambda: ("telemetry_gap", "resolved", "chat") in events())
    assert [event for event in events() if event[0] == "target_down"] == [("target_down", "firing", "chat")]


def test_alerts_follows_until_it_is_stopped(kafka, processes):
    reader = processes.start_on(kafka, "alerts")
    reader.wait_for_log("created the topic")
    event = run("replay", recording_of("cases/not-admitting"), "--json").stdout.encode().splitlines()[0]
    write_records(kafka, kafka.alerts_topic, [b"noise", event])
    eventually(lambda: "has not admitted" in reader.output)
    assert reader.stop() == 0
    assert "not a finding" in reader.log


def test_a_rehearsal_is_published_but_never_to_the_live_prefix(kafka, processes):
    recording, brokers = recording_of("cases/not-admitting"), ("--brokers", kafka.brokers[0])
    assert "live topic prefix" in run("replay", recording, "--publish", *brokers).stderr
    assert run("replay", recording, "--publish", *brokers, "--topic-prefix", kafka.topic_prefix).returncode == 0
    processes.start_on(kafka, "detect")
    assert wait_for_alerts(kafka, 3) == run("replay", recording, "--json").stdout.encode().splitlines()
