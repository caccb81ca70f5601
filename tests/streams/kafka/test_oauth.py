"""OAUTHBEARER logins at a broker that ends a session when its token expires."""

import json
import time
from contextlib import closing

import pytest

from streams.kafka.clients import BrokerError, connect_admin
from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import ensure_topics
from tests.processes import eventually
from tests.servers import serving, vllm_body
from tests.streams.kafka.logins import CLIENT_ID, CLIENT_SECRET, EXTENSIONS, create_token, token_endpoint
from tests.streams.notify.stand_ins import stand_in, write_config


@pytest.fixture
def keys(secured, files):
    address = f"127.0.0.1:{secured.ports['SASL']}"
    login = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"}
    return {"brokers": address, "ca_file": str(files.ca)} | login


def test_the_services_outlast_their_tokens_and_an_endpoint_that_is_away(
    secured, keys, processes, monkeypatch, tmp_path
):
    kafka = KafkaSettings(brokers=[secured.address], topic_prefix="made-oauth", partitions=1)
    ensure_topics(kafka, [*kafka.topics, kafka.deliveries_topic, kafka.silences_topic])
    monkeypatch.setenv("INFERWATCH_KAFKA_PASSWORD", CLIENT_SECRET)
    pod = {"running": 1}
    with (
        token_endpoint(lifetime_seconds=16) as endpoint,
        stand_in("webhook") as receiver,
        serving(lambda _: vllm_body(**pod)) as address,
    ):
        keys |= {"topic_prefix": kafka.topic_prefix, "compression": "gzip", "username": CLIENT_ID}
        keys |= {"token_url": endpoint.url, "token_scope": "kafka"}
        lines = ["[kafka]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
        lines += ['sasl_extensions = { logicalCluster = "lkc-1" }', "[rules.engine_stall]", "warning_seconds = 1"]
        options = ["--config", write_config(tmp_path / "c.toml", "\n".join(lines), hook=receiver.table()), "--verbose"]
        processes.start("detect", *options)
        processes.start("notify", *options)
        scraper = processes.start("scrape", address, "--interval", 1, *options)
        receiver.wait_for(1)

        endpoint.is_away = True
        eventually(lambda: time.time() > endpoint.expires_at)
        eventually(lambda: all("answered HTTP 503" in process.log for process in processes.started))
        # A second model's stall is news that only logins with new tokens can carry.
        pod["model"], endpoint.lifetime_seconds, endpoint.is_away = "later", 3600, False
        eventually(lambda: any(b'"later"' in body for body in receiver.taken), "a finding of the later model")
    assert [process.popen.poll() for process in processes.started] == [None] * 3, scraper.log
    secrets = [CLIENT_SECRET, *(token.split(".")[1] for token in endpoint.issued)]
    assert not any(secret in process.log for secret in secrets for process in processes.started)


def test_the_token_file_is_read_for_each_login(keys, tmp_path):
    (file := tmp_path / "token").write_text(expired := create_token(-60))
    settings = KafkaSettings(**keys, token_file=file, sasl_extensions=EXTENSIONS)
    with pytest.raises(BrokerError, match=r"refused the login; check the expiry .* token_file") as refusal:
        connect_admin(settings)
    assert expired.split(".")[1] not in str(refusal.value)
    file.write_text(create_token(3600) + "\n")
    with closing(connect_admin(settings)) as admin:
        assert admin.describe_cluster()["brokers"]
    file.write_text(f"Bearer {expired}")
    with pytest.raises(BrokerError, match=r"should hold one token and nothing else$"):
        connect_admin(settings)
