import pytest

from inferwatch.config import load_config
from streams.errors import InputError
from streams.notify.registry import create_receivers
from tests.broker import free_port
from tests.processes import run
from tests.streams.notify.stand_ins import write_config

URL = "http://127.0.0.1:1/hush"


def receivers(folder, preamble="", **tables):
    config = load_config(write_config(folder / "inferwatch.toml", preamble, **tables))
    return create_receivers(config.notifiers, config.rules)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kind": "email"}, "should be 'alertmanager', 'slack'"),
        ({"url": []}, "url or url_file is missing"),
        ({"url": "127.0.0.1/hush"}, "it is not a URL"),
        ({"url": "http://127.0.0.1:hush/"}, "it is not a URL"),
        ({"url": 7}, "give a URL"),
        ({"url": [URL, URL + "2"]}, "only Alertmanager"),
        ({"url_file": "file"}, "not both"),
        ({"url": [], "url_file": "file"}, "file: it is not a URL"),
        ({"secret": "hush"}, "Slack takes no secret"),
        ({"kind": "pagerduty"}, "give the integration key"),
        ({"kind": "pagerduty", "secret": "hush"}, "32 characters"),
        ({"kind": "webhook", "secret_file": "file"}, "openssl rand"),
        ({"kind": "alertmanager", "secret": "hush\nhush"}, "one word"),
        ({"rules": ["engine_stal"]}, "did you mean engine_stall?"),
        ({"rules": []}, "at least 1 item"),
        ({"severity": "critical"}, "did you mean min_severity?"),
        ({"ca_file": "file"}, "cannot be read as PEM"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause_and_without_its_secrets(tmp_path, keys, message):
    (tmp_path / "file").write_text("hush")
    with pytest.raises(InputError) as raised:
        receivers(tmp_path, it={"kind": "slack", "url": URL} | keys)
    assert "notifiers.it" in str(raised.value)
    assert message in str(raised.value)
    assert "hush" not in str(raised.value)


def test_a_rule_of_ones_own_can_be_routed(tmp_path):
    own = '[thresholds.hot]\nmetric = "heat"\nabove = 1'
    [receiver] = receivers(tmp_path, own, it={"kind": "slack", "url": URL, "rules": ["hot"]})
    assert "hush" not in repr(receiver.settings)


def test_a_name_must_fit_a_consumer_group(tmp_path):
    with pytest.raises(InputError, match="cannot be a name"):
        receivers(tmp_path, **{'"a.2"': {"kind": "slack", "url": URL}})


def test_notify_needs_a_notifier_and_kafka(tmp_path):
    brokers = ("--brokers", f"127.0.0.1:{free_port()}")
    config = write_config(tmp_path / "inferwatch.toml", it={"kind": "slack", "url": URL})
    for arguments, message in (((), "nobody to notify"), (("--config", config), "cannot connect to Kafka")):
        done = run("notify", *brokers, *arguments)
        assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False)
