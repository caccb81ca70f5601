"""Topics are deleted under running services, on a broker that creates any topic that a client asks for."""

import json
from contextlib import closing, suppress
from itertools import count, repeat

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.errors import KafkaError

from streams.kafka.recreation import keep_topics
from streams.kafka.settings import KafkaSettings
from streams.kafka.topic_settings import configs_to_try
from streams.kafka.topics import describe_topics, ensure_topics
from tests.broker import free_port
from tests.conftest import create_broker
from tests.processes import eventually, http_get
from tests.scenes import pod, rounds_of
from tests.servers import serving, vllm_body
from tests.topics import publish, read_topic, write_records


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with create_broker(tmp_path_factory.mktemp("eager"), properties={"auto.create.topics.enable": "true"}) as running:
        yield running


def admin_of(kafka):
    return closing(KafkaAdminClient(bootstrap_servers=kafka.brokers))


def own_settings(kafka, topic):
    with admin_of(kafka) as admin:
        configs = admin.describe_configs([ConfigResource("TOPIC", topic)])["topic"][topic]
    return {key: each["value"] for key, each in configs.items() if each["config_source"] == "DYNAMIC_TOPIC_CONFIG"}


def delete(kafka, topics):
    """Returns once all are there again."""
    old_ids = {layout.topic_id for layout in describe_topics(kafka, topics).values()}
    with admin_of(kafka) as admin:
        admin.delete_topics(topics)
    eventually(
        lambda: len({each.topic_id for each in describe_topics(kafka, topics).values()} - old_ids) == len(topics)
    )


def test_the_services_make_their_topics_again_and_go_on(kafka: KafkaSettings, processes, tmp_path):
    config, port, console_port, tokens = tmp_path / "inferwatch.toml", free_port(), free_port(), [repeat(0)]
    config.write_text("[rules.engine_stall]\nwarning_seconds = 1\ncritical_seconds = 2\n")
    topics = [*kafka.topics, *kafka.history_topics]
    layouts = ensure_topics(kafka, topics)
    with serving(lambda _: vllm_body(tokens=next(tokens[0]))) as address:
        worker = processes.start_on(kafka, "detect", "--config", config, "--listen", port)
        processes.start_on(kafka, "scrape", address, "--interval", 1)
        processes.start_on(kafka, "console", "--console", console_port)
        reader = processes.start_on(kafka, "alerts", "--json")
        incident = json.loads(eventually(lambda: reader.output).splitlines()[0])["data"]["incident_id"]

        delete(kafka, topics)
        for topic, layout in describe_topics(kafka, topics).items():
            assert (topic, layout.partitions) == (topic, layouts[topic].partitions)
            assert own_settings(kafka, topic) == next(configs_to_try(kafka, topic)).configs
        worker.wait_for_log("starting again from the checkpoints")
        eventually(lambda: incident.encode() in {record.key for record in read_topic(kafka, kafka.open_topic)})
        eventually(lambda: read_topic(kafka, kafka.status_topic))
        eventually(lambda: read_topic(kafka, kafka.history_topic))
        assert "broker's defaults" not in worker.log

        tokens[0] = count(100, 100)
        ended = eventually(lambda: [line for line in reader.output.splitlines() if "finding.resolved" in line])
        assert json.loads(ended[0])["data"]["incident_id"] == incident
        eventually(lambda: '"resolved"' in http_get(console_port, f"/api/v1/incidents/{incident}")[1])
        eventually(lambda: '"stale":false' in http_get(console_port, "/api/v1/groups")[1])
        eventually(lambda: http_get(port, "/readyz")[0] == 200)


def test_a_worker_that_may_not_make_the_status_topic_again_is_not_ready(secured, files, processes, tmp_path):
    kafka, port = KafkaSettings(brokers=[secured.address], topic_prefix="made-lost", partitions=1), free_port()
    ensure_topics(kafka, kafka.topics)
    publish(kafka, rounds_of([pod()], 20))
    (config := tmp_path / "inferwatch.toml").write_text(
        f'[kafka]\nbrokers = "127.0.0.1:{secured.ports["MUTUAL"]}"\ntopic_prefix = "{kafka.topic_prefix}"\n'
        f'security_protocol = "SSL"\nca_file = "{files.ca}"\ncert_file = "{files.client}"\n'
    )
    processes.start("detect", "--config", config, "--listen", port)
    eventually(lambda: http_get(port, "/readyz")[0] == 200)
    with admin_of(kafka) as admin:
        admin.delete_topics([kafka.status_topic])
    eventually(lambda: f"{kafka.status_topic} is missing" in http_get(port, "/readyz")[1])
    ensure_topics(kafka, [kafka.status_topic])
    eventually(lambda: read_topic(kafka, kafka.status_topic) and http_get(port, "/readyz")[0] == 200)


def test_a_topic_that_another_client_had_the_broker_create_gets_its_settings(kafka):
    known = ensure_topics(kafka, [kafka.status_topic, kafka.open_topic])
    with admin_of(kafka) as admin:
        admin.delete_topics(list(known))
        eventually(lambda: not describe_topics(kafka, list(known)))
        chosen = {"cleanup.policy": "compact"}
        admin.create_topics({kafka.open_topic: {"num_partitions": 1, "replication_factor": 1, "configs": chosen}})
    with suppress(KafkaError):
        write_records(kafka, kafka.status_topic, [b"{}"])
    keep_topics(kafka, known)
    eventually(
        lambda: own_settings(kafka, kafka.status_topic) == next(configs_to_try(kafka, kafka.status_topic)).configs
    )
    assert own_settings(kafka, kafka.open_topic) == chosen
