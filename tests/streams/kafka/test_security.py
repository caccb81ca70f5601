"""A broker with TLS, SASL and ACLs."""

import pytest

from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import ensure_topics
from tests.certificates import create_certificates
from tests.processes import eventually, run
from tests.servers import serving, vllm_body
from tests.streams.kafka.logins import PASSWORD
from tests.topics import wait_for_alerts


@pytest.fixture
def config(secured, files, tmp_path):
    def write(login, prefix="made", ca_file=files.ca):
        if login == "certificate":
            port, keys = secured.ports["MUTUAL"], f'security_protocol = "SSL"\ncert_file = "{files.client}"'
        else:
            port, keys = (
                secured.ports["SASL"],
                f'security_protocol = "SASL_SSL"\nsasl_mechanism = "{login}"\nusername = "watcher"',
            )
        path = tmp_path / "inferwatch.toml"
        path.write_text(
            f'[kafka]\nbrokers = "127.0.0.1:{port}"\ntopic_prefix = "{prefix}"\nca_file = "{ca_file}"\n{keys}\n'
            "[rules.engine_stall]\nwarning_seconds = 1\n"
        )
        return path

    return write


@pytest.mark.parametrize("login", ["PLAIN", "SCRAM-SHA-512", "certificate"])
def test_the_pipeline_runs_on_topics_made_beforehand(secured, config, processes, monkeypatch, login):
    kafka = KafkaSettings(brokers=[secured.address], topic_prefix=f"made-{login}", partitions=2)
    ensure_topics(kafka, kafka.topics)
    monkeypatch.setenv("INFERWATCH_KAFKA_PASSWORD", PASSWORD)
    options = ["--config", config(login, kafka.topic_prefix), "--verbose"]
    with serving(lambda _: vllm_body()) as address:
        processes.start("detect", *options)
        processes.start("scrape", f"http://user:{PASSWORD}@{address}", "--interval", 1, *options)
        reader = processes.start("alerts", *options)
        assert PASSWORD.encode() not in wait_for_alerts(kafka, 1)[0]
        eventually(lambda: "engine_stall" in reader.output)
    assert not any(PASSWORD in process.log for process in processes.started)


@pytest.mark.parametrize("login", ["PLAIN", "SCRAM-SHA-512"])
def test_a_wrong_password_is_named(config, monkeypatch, login):
    monkeypatch.setenv("INFERWATCH_KAFKA_PASSWORD", "not-the-password")
    result = run("detect", "--config", config(login))
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "refused the login; check username, password" in result.stderr


def test_an_untrusted_broker_and_missing_rights_are_named(config, tmp_path):
    stranger = create_certificates(tmp_path).ca
    assert "certificate was refused" in run("alerts", "--config", config("certificate", ca_file=stranger)).stderr
    assert "is missing, and this user may not create it" in run("alerts", "--config", config("certificate")).stderr
    assert "check its ACLs" in run("alerts", "--config", config("certificate", prefix="other")).stderr


def test_a_worker_does_not_start_without_the_status_topic(secured, config):
    kafka = KafkaSettings(brokers=[secured.address], topic_prefix="made-in-part", partitions=1)
    ensure_topics(kafka, [name for name in kafka.topics if name != kafka.status_topic])
    result = run("detect", "--config", config("certificate", kafka.topic_prefix))
    assert (result.returncode, f"{kafka.status_topic} is missing" in result.stderr) == (2, True)
