"""`inferwatch notify` with the least rights, and on a broker that goes away."""

import time
import uuid
from contextlib import closing
from datetime import datetime, timedelta

import msgspec
import pytest
from kafka import KafkaAdminClient
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ACLResourcePatternType, ResourcePattern, ResourceType

from streams.kafka.settings import KafkaSettings
from streams.kafka.topics import ensure_topics
from tests.conftest import create_broker
from tests.processes import eventually, http_get, run
from tests.streams.notify.site import Site
from tests.streams.notify.stand_ins import finding, write_config
from tests.streams.notify.test_silences import request
from tests.topics import read_topic

LOGIN = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_notifier="sesame";'
AS_NOTIFIER = '[kafka]\nsecurity_protocol = "SASL_PLAINTEXT"\nusername = "notifier"\npassword = "sesame"'


@pytest.fixture(scope="module")
def own_broker(tmp_path_factory):
    properties = {
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl.plain.sasl.jaas.config": LOGIN,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    folder = tmp_path_factory.mktemp("kafka")
    with create_broker(folder, properties=properties, listeners={"SASL": "SASL_PLAINTEXT"}) as broker:
        yield broker


@pytest.fixture
def site_on_own_broker(own_broker, processes, tmp_path):
    kafka = KafkaSettings(brokers=[own_broker.address], topic_prefix=f"test-{uuid.uuid4().hex[:8]}")
    with closing(Site(kafka, processes, tmp_path)) as site:
        yield site


def allow(admin, operation, kind, name, pattern=ACLResourcePatternType.LITERAL):
    resource = ResourcePattern(kind, name, pattern)
    admin.create_acls([ACL("User:notifier", "*", operation, ACLPermissionType.ALLOW, resource)])


def test_a_missing_right_is_named_and_the_documented_ones_are_enough(own_broker, processes, tmp_path, pagerduty):
    kafka = KafkaSettings(brokers=[own_broker.address], topic_prefix="rights")
    brokers = ("--brokers", f"127.0.0.1:{own_broker.ports['SASL']}")
    config = write_config(tmp_path / "inferwatch.toml", AS_NOTIFIER, pd=pagerduty.table())

    def refusal():
        refused = run("notify", *brokers, "--topic-prefix", "rights", "--config", config)
        assert refused.returncode == 2
        return refused.stderr

    with (
        closing(Site(kafka, processes, tmp_path)) as site,
        closing(KafkaAdminClient(bootstrap_servers=kafka.brokers)) as admin,
    ):
        ensure_topics(kafka, [kafka.deliveries_topic, kafka.silences_topic])
        allow(admin, ACLOperation.READ, ResourceType.TOPIC, kafka.alerts_topic)
        allow(admin, ACLOperation.READ, ResourceType.TOPIC, kafka.open_topic)
        eventually(lambda: "the topic rights.deliveries; check its ACLs" in refusal())
        allow(admin, ACLOperation.READ, ResourceType.TOPIC, kafka.deliveries_topic)
        allow(admin, ACLOperation.WRITE, ResourceType.TOPIC, kafka.deliveries_topic)
        eventually(lambda: "the topic rights.silences; check its ACLs" in refusal())
        allow(admin, ACLOperation.READ, ResourceType.TOPIC, kafka.silences_topic)
        eventually(lambda: "group rights.notify.pd; check its ACLs" in refusal())

        allow(admin, ACLOperation.READ, ResourceType.GROUP, "rights.notify.", ACLResourcePatternType.PREFIXED)
        site.write(*(finding(name, rule="target_down", node="gpu-1") for name in "ab"))
        site.notify(*brokers, preamble=AS_NOTIFIER, pd=pagerduty.table())
        pagerduty.wait_for(1)
    assert pagerduty.pages[0][0]["custom_details"]["incident_ids"] == ["a", "b"]


def test_pages_go_out_while_the_deliveries_topic_takes_no_writes_and_a_takeover_repeats_none(
    own_broker, site_on_own_broker, pagerduty
):
    site, kafka = site_on_own_broker, site_on_own_broker.kafka
    ensure_topics(kafka, [kafka.deliveries_topic, kafka.silences_topic])
    flags, tables = ("--brokers", f"127.0.0.1:{own_broker.ports['SASL']}"), {"pd": pagerduty.table()}
    with closing(KafkaAdminClient(bootstrap_servers=kafka.brokers)) as admin:
        for kind in (ResourceType.TOPIC, ResourceType.GROUP):
            allow(admin, ACLOperation.READ, kind, kafka.topic_prefix, ACLResourcePatternType.PREFIXED)
    notify = site.notify(*flags, preamble=AS_NOTIFIER, **tables)
    site.write(*(finding(name, rule="target_down", node="gpu-1") for name in "ab"))
    pagerduty.wait_for(2)
    assert f"may not read and write {kafka.deliveries_topic}, so every incident is paged by itself" in notify.log
    assert notify.stop() == 0

    site.write(finding("a", 1, "resolved", "info", rule="target_down"), finding("c"))
    site.notify(*flags, preamble=AS_NOTIFIER, **tables)
    eventually(lambda: "trigger c" in pagerduty.actions)
    assert pagerduty.actions == ["trigger a", "trigger b", "resolve a", "trigger c"]


def test_a_topic_that_grows_or_is_made_again_is_followed(site_on_own_broker, webhook):
    site, topic = site_on_own_broker, site_on_own_broker.kafka.alerts_topic
    site.notify(it=webhook.table())
    site.write(finding("a"), finding("b"), finding("c"))
    webhook.wait_for(3)
    site.delete(topic)
    with closing(KafkaAdminClient(bootstrap_servers=site.kafka.brokers)) as admin:
        admin.create_partitions({topic: 2})
        eventually(lambda: ensure_topics(site.kafka, [topic])[topic].partitions == 2)
    site.close()
    site.write(finding("d"), partition=0)
    site.write(finding("e"), partition=1)
    webhook.wait_for(5)
    assert sorted(webhook.ids) == ["a-0", "b-0", "c-0", "d-0", "e-0"]


def test_deleted_topics_are_made_again_with_the_ledger_and_the_silences(site, pagerduty):
    kafka = site.kafka
    silence = request(for_seconds=3600, model="drained").granted(time.time())
    ensure_topics(kafka, [kafka.silences_topic])
    site.write(msgspec.json.encode(silence), topic=kafka.silences_topic, key=silence.id.encode())
    site.write(*(finding(name, model=name, node="gpu-1") for name in "ab"))
    notify = site.notify(pd=pagerduty.table())
    pagerduty.wait_for(1)
    site.delete(kafka.deliveries_topic, kafka.silences_topic, kafka.open_topic)
    eventually(lambda: read_topic(kafka, kafka.deliveries_topic) and read_topic(kafka, kafka.silences_topic))
    assert notify.stop() == 0

    site.notify(pd=pagerduty.table())
    site.write(finding("a", 1, "resolved", model="a"), finding("silenced", model="drained"), finding("last"))
    eventually(lambda: "trigger last" in pagerduty.actions)
    # Without its ledger, the successor would have closed the node's page with its first incident.
    assert pagerduty.actions == ["trigger a", "trigger last"]


def test_a_deleted_topic_that_may_not_be_made_or_refilled_is_reported_and_paging_goes_on(
    own_broker, site_on_own_broker, webhook
):
    site, kafka, prefixed = site_on_own_broker, site_on_own_broker.kafka, ACLResourcePatternType.PREFIXED
    ensure_topics(kafka, [kafka.deliveries_topic, kafka.silences_topic])
    silence = request(for_seconds=3600, model="chat").granted(time.time())
    site.write(msgspec.json.encode(silence), topic=kafka.silences_topic, key=silence.id.encode())
    site.write(finding("silenced"))
    with closing(KafkaAdminClient(bootstrap_servers=kafka.brokers)) as admin:
        for kind in (ResourceType.TOPIC, ResourceType.GROUP):
            allow(admin, ACLOperation.READ, kind, kafka.topic_prefix, prefixed)
        allow(admin, ACLOperation.WRITE, ResourceType.TOPIC, kafka.deliveries_topic)
        allow(admin, ACLOperation.CREATE, ResourceType.TOPIC, kafka.silences_topic)
        notify = site.notify(
            "--brokers", f"127.0.0.1:{own_broker.ports['SASL']}", preamble=AS_NOTIFIER, it=webhook.table()
        )
        admin.delete_topics([kafka.deliveries_topic])
    eventually(lambda: "deliveries is missing, and this user may not create it" in http_get(notify.port, "/readyz")[1])
    site.delete(kafka.silences_topic)
    notify.wait_for_log(f"the silence {silence.id} on model chat was lost with its topic")
    eventually(lambda: webhook.ids == ["silenced-0"])


def test_while_kafka_is_away_alerts_last_and_nothing_is_repeated(own_broker, site_on_own_broker, alertmanager, webhook):
    site = site_on_own_broker
    notify = site.notify(am={"kind": "alertmanager", "url": alertmanager.url}, it=webhook.table())
    site.write(finding("a"))
    eventually(lambda: alertmanager.alerts() and webhook.taken)
    own_broker.kill()
    eventually(lambda: http_get(notify.port, "/readyz")[0] == 503)
    [alert] = alertmanager.alerts()
    assert datetime.fromisoformat(alert["endsAt"]) - datetime.fromisoformat(alert["updatedAt"]) > timedelta(minutes=59)
    assert http_get(notify.port, "/healthz")[0] == 200

    own_broker.start()
    site.close()
    site.write(finding("a", 1, "resolved"))
    eventually(lambda: not alertmanager.alerts() and len(webhook.taken) == 2)
    assert webhook.ids == ["a-0", "a-1"]
    eventually(lambda: http_get(notify.port, "/readyz")[0] == 200)
    own_broker.kill()
    assert notify.stop() == 0
    assert "Traceback" not in notify.log
