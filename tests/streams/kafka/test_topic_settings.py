"""Topics at a broker that refuses settings. The prefix chooses the rules of plugins/TopicPolicy.java."""

from contextlib import closing

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource

from streams.kafka.clients import BrokerError
from streams.kafka.settings import KafkaSettings
from streams.kafka.topic_settings import configs_to_try
from streams.kafka.topics import NotAllowedError, describe_topics, ensure_topics

DAY_MS = 86_400_000
COMPACT = {"cleanup.policy": "compact"}
DELETE = {"cleanup.policy": "delete"}
BOTH = {"cleanup.policy": "compact,delete", "segment.ms": 600_000}


def create(broker, prefix, suffix, **keys):
    """Gives the settings that the topic has of its own."""
    name = f"{prefix}.{suffix}"
    ensure_topics(KafkaSettings(brokers=[broker.address], topic_prefix=prefix, partitions=2, **keys), [name])
    with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
        configs = admin.describe_configs([ConfigResource("TOPIC", name)])["topic"][name]
    return {key: each["value"] for key, each in configs.items() if each["config_source"] == "DYNAMIC_TOPIC_CONFIG"}


@pytest.mark.parametrize(
    ("prefix", "suffix", "expected", "warning"),
    [
        ("free", "samples", DELETE | {"retention.ms": DAY_MS, "segment.ms": 3_600_000}, None),
        ("free", "silences", BOTH | {"retention.ms": 66 * DAY_MS}, None),
        ("free", "history", BOTH | {"retention.ms": 36 * DAY_MS, "segment.bytes": 50 * 2**20}, None),
        (
            "free",
            "evidence",
            DELETE | {"retention.ms": 36 * DAY_MS, "retention.bytes": 2 * 10**9, "segment.bytes": 50 * 2**20},
            None,
        ),
        ("bounded", "open", BOTH | {"retention.ms": DAY_MS}, None),
        (
            "bounded",
            "checkpoints",
            COMPACT | {"segment.ms": 600_000, "delete.retention.ms": 600_000},
            "(segment.ms is under 600000). It was created anyway: segment.ms=600000 in place of segment.ms=60000",
        ),
        ("bounded", "alerts", DELETE | {"retention.ms": 7 * DAY_MS}, "than alerts_retention_hours says"),
        # Not compact,delete, with which a month's silence would end after a week.
        ("bounded", "silences", COMPACT | {"segment.ms": 600_000}, "stays for ever"),
        ("terse", "checkpoints", COMPACT, "min.cleanable.dirty.ratio=0.01 is left out, so outdated checkpoints"),
        ("terse", "samples", DELETE, "segment.ms=3600000 is left out, so samples outstay"),
    ],
)
def test_a_topic_goes_without_only_what_is_refused(secured, caplog, prefix, suffix, expected, warning):
    assert create(secured, prefix, suffix) == {key: str(value) for key, value in expected.items()}
    warnings = [each.message for each in caplog.records if each.name.startswith("streams") and each.levelno >= 30]
    assert [warning in each for each in warnings] == ([True] if warning else [])


@pytest.mark.parametrize("suffix", ["checkpoints", "open", "status", "deliveries", "silences", "history"])
def test_no_offer_gives_up_compaction_or_leaves_its_deletion_to_the_broker(suffix):
    for configs, _ in configs_to_try(KafkaSettings(), f"inferwatch.{suffix}"):
        assert configs["cleanup.policy"] == ("compact,delete" if "retention.ms" in configs else "compact")


def test_a_topic_is_not_made_without_its_compaction(secured):
    with pytest.raises(NotAllowedError, match=r"cleanup.policy=compact, .* \(this tier has no compaction\)"):
        create(secured, "uncompacted", "checkpoints")
    assert not describe_topics(KafkaSettings(brokers=[secured.address]), ["uncompacted.checkpoints"])


def test_a_refused_number_of_replicas_names_the_key(secured):
    with pytest.raises(NotAllowedError, match=r"1 replica.*must be 3\); check replication_factor"):
        create(secured, "replicated", "alerts")
    with pytest.raises(BrokerError, match=r"refuses 2 replica.*; set replication_factor"):
        create(secured, "free", "alerts", replication_factor=2)
