"""A broker comes back with a new authority and a new password, which the running services find in their files."""

from itertools import count, repeat

from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import ensure_topics
from tests.certificates import create_certificates
from tests.conftest import create_broker
from tests.processes import eventually
from tests.servers import serving, vllm_body

LOGIN = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_watcher="old-password";'


def test_the_pipeline_goes_on_with_renewed_files(processes, tmp_path):
    files, password_file, tokens = create_certificates(tmp_path), tmp_path / "password", [repeat(0)]
    password_file.write_text("old-password")
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": files.server,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": files.ca,
        "listener.name.both.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.both.plain.sasl.jaas.config": LOGIN,
    }
    with (
        create_broker(tmp_path, properties=properties, listeners={"BOTH": "SASL_SSL"}) as broker,
        serving(lambda _: vllm_body(tokens=next(tokens[0]))) as address,
    ):
        kafka = KafkaSettings(brokers=[broker.address], partitions=1)
        ensure_topics(kafka, kafka.topics)
        (config := tmp_path / "inferwatch.toml").write_text(
            f'[kafka]\nbrokers = "127.0.0.1:{broker.ports["BOTH"]}"\nsecurity_protocol = "SASL_SSL"\n'
            f'ca_file = "{files.ca}"\ncert_file = "{files.client}"\n'
            f'username = "watcher"\npassword_file = "{password_file}"\n'
            "[rules.engine_stall]\nwarning_seconds = 1\ncritical_seconds = 2\n"
        )
        processes.start("detect", "--config", config)
        processes.start("scrape", address, "--interval", 1, "--config", config)
        reader = processes.start("alerts", "--json", "--config", config)
        eventually(lambda: '"critical"' in reader.output)

        broker.kill()
        tokens[0] = count(100, 100)
        create_certificates(tmp_path)
        for file in (password_file, tmp_path / "server.properties"):
            file.write_text(file.read_text().replace("old-password", "new-password"))
        broker.start()
        eventually(lambda: "finding.resolved" in reader.output)
    assert not any("-password" in process.log for process in processes.started)
