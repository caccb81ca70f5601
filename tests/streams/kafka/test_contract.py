"""What bots build on: the schemas, the open topic, and outside clients."""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import jsonschema
import pytest
import yaml
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition
from referencing import Registry, Resource

from streams.detect.open_records import OpenRecords
from streams.judging import encode_finding
from streams.kafka.open_incidents import EXPIRY_MS, REFRESH_MS, read_open
from tests.conftest import program
from tests.detectors.faults import FAULTS, fault
from tests.processes import eventually, run
from tests.scenes import START_MS, judge, pod, rounds_of
from tests.topics import publish, read_topic, rounds_in, wait_for_alerts, write_records
from tests.truth import recording_of

DOCS = Path(__file__).parents[3] / "docs"
SCHEMAS = {path.name: json.loads(path.read_text()) for path in (DOCS / "schemas").glob("*-v?.json")}
REGISTRY = Registry().with_resources((name, Resource.from_contents(schema)) for name, schema in SCHEMAS.items())
STALL = list(rounds_of([pod(pace=fault(0, 1))], seconds=600))
DRAIN = ("--node", "gpu-1", "--for", "30m", "--reason", "drain")
FIRING, CRITICAL, RESOLVED = judge(STALL)


def validate(value, schema):
    jsonschema.Draft202012Validator(schema, registry=REGISTRY).validate(json.loads(value))


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS, ids="/".join)
def test_the_schema_has_every_field_of_every_rules_findings(fault):
    schema = SCHEMAS["finding-v1.json"]
    findings = judge(rounds_of(FAULTS[fault].parts(), FAULTS[fault].end + 200, interval=15))
    assert findings
    for finding in findings:
        validate(encode_finding(finding), schema)
        assert list(finding.to_event()["data"]) == list(schema["definitions"]["data"]["properties"])


def test_kcat_reads_every_topic_as_the_asyncapi_document_has_it(kafka, processes):
    kcat = [program("kcat", "apt-get install kcat"), "-C", "-e", "-q", "-b", kafka.brokers[0], "-t"]
    publish(kafka, rounds_in(recording_of("cases/stall-then-unreachable")))
    write_records(kafka, kafka.samples_topic, [b"noise"])
    processes.start_on(kafka, "detect")
    eventually(lambda: len(read_open(kafka).events) == 2 and read_topic(kafka, kafka.dead_letters_topic))
    added = run("silence", "add", "--brokers", kafka.brokers[0], "--topic-prefix", kafka.topic_prefix, *DRAIN)
    assert added.returncode == 0, added.stderr
    channels = yaml.safe_load((DOCS / "schemas" / "asyncapi.yaml").read_text())["channels"].values()
    topics = {channel["address"].replace("inferwatch", kafka.topic_prefix): channel for channel in channels}
    assert set(topics) == {*kafka.topics, kafka.silences_topic, kafka.history_topic} - {kafka.checkpoints_topic}
    eventually(lambda: read_topic(kafka, kafka.status_topic) and read_topic(kafka, kafka.history_topic))
    for topic, channel in topics.items():
        (message,) = channel["messages"].values()
        values = [line for line in subprocess.check_output([*kcat, topic]).splitlines() if line not in (b"", b"noise")]
        assert values
        for value in values:
            validate(value, message["payload"])
            if "cloudevents" in message.get("contentType", ""):
                assert JSONFormat().read(CloudEvent, value).get_id() == json.loads(value)["id"]


def test_open_incidents_are_refreshed_until_they_are_deleted():
    records, key = OpenRecords({}), FIRING.incident_id.encode()
    records.note(FIRING, encode_finding(FIRING))
    first, soon, later = (records.take_due(START_MS + passed_ms) for passed_ms in (0, 5000, REFRESH_MS))
    assert soon == {}
    assert json.loads(first[key])["expirytime"] < json.loads(later[key])["expirytime"]
    records.note(RESOLVED, encode_finding(RESOLVED))
    assert (records.take_due(START_MS + REFRESH_MS), records.take_due(START_MS + EXPIRY_MS)) == ({key: None}, {})


def test_a_late_bot_learns_of_an_incident_that_the_alerts_topic_has_forgotten(kafka, processes):
    worker = processes.start_on(kafka, "detect")
    publish(kafka, STALL[:70])
    eventually(lambda: [event["data"]["sequence"] for event in read_open(kafka).events] == [1])
    with closing(KafkaAdminClient(bootstrap_servers=kafka.brokers)) as admin:
        admin.delete_records({TopicPartition(kafka.alerts_topic, 0): 2})
    worker.stop()
    processes.start_on(kafka, "detect")

    shown = processes.start_on(kafka, "alerts", "--open")
    assert (shown.popen.wait(), "CRITICAL engine_stall" in shown.output) == (0, True)
    elsewhere = processes.start_on(kafka, "alerts", "--open", "--pod", "chat-9")
    assert (elsewhere.popen.wait(), "engine_stall" in elsewhere.output) == (0, False)
    assert "The filters left out" in elsewhere.output
    bot = processes.start(kafka.brokers[0], kafka.topic_prefix, program=[sys.executable, DOCS / "examples" / "bot.py"])
    eventually(lambda: "following" in bot.output)
    write_records(kafka, kafka.alerts_topic, [encode_finding(FIRING), encode_finding(CRITICAL)])
    publish(kafka, STALL[70:])
    wait_for_alerts(kafka, 3)
    eventually(lambda: "resolved" in bot.output)
    assert [line.split()[0] for line in bot.output.splitlines()][:3] == ["updated", "following", "resolved"]
    eventually(lambda: not any(event["data"]["rule"] == "engine_stall" for event in read_open(kafka).events))


def test_a_stale_write_dies_out_and_is_not_passed_off_as_health(kafka, processes):
    read_open(kafka)
    records = OpenRecords({})
    records.note(FIRING, encode_finding(FIRING))
    with closing(KafkaProducer(bootstrap_servers=kafka.brokers)) as producer:
        for key, value in records.take_due(REFRESH_MS).items():
            producer.send(kafka.open_topic, key=key, value=value).get()
    shown = processes.start_on(kafka, "alerts", "--open", "--json")
    assert (shown.popen.wait(), shown.output, "check that the workers are running" in shown.log) == (0, "", True)


def test_a_group_that_is_no_longer_scraped_can_be_forgotten(kafka, processes):
    processes.start_on(kafka, "detect")
    publish(kafka, STALL[:50])
    eventually(lambda: read_open(kafka).events)
    mistyped = processes.start_on(kafka, "forget", "chta")
    assert (mistyped.popen.wait(), "open incidents are: chat" in mistyped.log) == (2, True)
    assert processes.start_on(kafka, "forget", "chat").popen.wait() == 0
    eventually(lambda: not read_open(kafka).events)
    assert json.loads(wait_for_alerts(kafka, 2)[1])["data"]["resolution"] == "superseded"
