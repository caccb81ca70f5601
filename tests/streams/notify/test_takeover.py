"""A receiver passes from one `notify` to another, on a real broker."""

import asyncio
import signal
import ssl
from contextlib import closing

import pytest
from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from yarl import URL

from streams.http_client import create_session
from streams.kafka.clients import connect
from streams.notify import lease
from streams.notify.transport import Post, send
from tests.processes import eventually, metric
from tests.streams.notify.stand_ins import finding

# The note of a commit without a ledger, once the incidents "paged" and "calmed" have been delivered.
NOTE_WITHOUT_LEDGER = "1:all:ZrRHDmn7l21SoA=="


def commit(kafka, receiver, offset, note):
    with closing(connect(KafkaConsumer, kafka, group_id=f"{kafka.topic_prefix}.notify.{receiver}")) as consumer:
        consumer.commit({TopicPartition(kafka.alerts_topic, 0): OffsetAndMetadata(offset, note)})


def roles(process):
    return [line for line in process.log.splitlines() if "delivering from" in line or "standing by" in line]


@pytest.mark.parametrize("is_stopped", [False, True], ids=["woken", "woken-by-SIGTERM"])
def test_one_that_was_frozen_with_a_trigger_waiting_sends_nothing(site, pagerduty, is_stopped):
    pagerduty.trouble = lambda _: 503
    frozen = site.notify(pd=pagerduty.table())
    site.write(finding("a"))
    eventually(lambda: metric(frozen.port, 'inferwatch_notifications_total{notifier="pd",outcome="retried"}'))
    frozen.popen.send_signal(signal.SIGSTOP)
    site.notify(pd=pagerduty.table())
    pagerduty.trouble = lambda _: None
    site.write(finding("a", 1, "resolved"))
    pagerduty.wait_for(2)

    if is_stopped:
        frozen.popen.send_signal(signal.SIGTERM)
    frozen.popen.send_signal(signal.SIGCONT)
    eventually(lambda: frozen.popen.poll() == 0 if is_stopped else len(roles(frozen)) > 1)
    site.write(finding("b"))
    eventually(lambda: "trigger b" in pagerduty.actions)
    assert pagerduty.actions == ["trigger a", "resolve a", "trigger b"]


def test_a_lease_that_runs_out_while_connecting_withholds_the_post(slack):
    async def post():
        async with create_session() as session:
            return await send(session, Post(URL(slack.url), b"page", {}), ssl.create_default_context(), lambda: False)

    bodies = []
    slack.trouble = lambda body: bodies.append(body) or 400
    assert asyncio.run(post()).kind == "withheld"
    assert not any(bodies)


def test_a_folded_page_outlasts_its_first_incident_and_a_kill(site, pagerduty, alertmanager):
    tables = {"pd": pagerduty.table(), "am": {"kind": "alertmanager", "url": alertmanager.url}}
    notify = site.notify(**tables)
    site.write(*(finding(f"n{number}", model=f"m{number}", node="gpu-1") for number in range(6)))
    pagerduty.wait_for(1)
    site.write(*(finding(f"n{number}", 1, "resolved", model=f"m{number}") for number in range(5)))
    eventually(lambda: [alert["labels"]["incident_id"] for alert in alertmanager.alerts()] == ["n5"])
    [before] = alertmanager.alerts(node="gpu-1")
    notify.stop(signal.SIGKILL)

    site.notify(**tables)
    site.write(finding("n0", model="m0", node="gpu-1"), finding("unrelated", node="gpu-2"))
    eventually(lambda: len(pagerduty.pages) == 2)
    eventually(lambda: alertmanager.alerts(incident_id="n5")[0]["endsAt"] > before["endsAt"])
    assert [alert["labels"] for alert in alertmanager.alerts(incident_id="n5")] == [before["labels"]]
    assert "resolve n0" not in pagerduty.actions
    site.write(finding("n5", 1, "resolved", model="m5"))
    eventually(lambda: "resolve n0" in pagerduty.actions and not alertmanager.alerts(node="gpu-1"))
    assert ("gpu-1" in pagerduty.pages[0][0]["summary"], len(pagerduty.pages)) == (True, 2)


def test_a_takeover_without_a_ledger_sends_what_was_missed_and_no_second_page(site, pagerduty, alertmanager):
    calmed = finding("calmed", 1, severity="warning")
    site.write(finding("paged", node="gpu-1"), finding("calmed"), calmed, finding("missed", node="gpu-1"))
    site.keep_open(calmed)
    for receiver in ("pd", "am"):
        commit(site.kafka, receiver, 4, NOTE_WITHOUT_LEDGER)
    site.write(finding("calmed", 2, "resolved", "warning"))

    site.notify(pd=pagerduty.table(), am={"kind": "alertmanager", "url": alertmanager.url})
    eventually(lambda: len(pagerduty.taken) == len(alertmanager.alerts()) == 2)
    # With a label that the predecessor did not give, it would be a new alert.
    assert {each["labels"]["incident_id"]: each["labels"].get("node") for each in alertmanager.alerts()} == {
        "paged": None,
        "missed": "gpu-1",
    }
    site.write(finding("paged", 1, "resolved", node="gpu-1"))
    pagerduty.wait_for(3)
    assert pagerduty.actions == ["resolve calmed", "trigger missed", "resolve paged"]


def test_a_start_reads_no_more_of_a_long_history_than_its_end(site, webhook):
    site.write(b"too old to be read", old := finding("old"), *(finding(f"n{n}", 1, "resolved") for n in range(5000)))
    site.keep_open(old)
    notify = site.notify(it=webhook.table())
    webhook.wait_for(1)
    site.write(b"read once", finding("old", 1))
    webhook.wait_for(2)
    assert (notify.stop(), notify.log.count("not a finding")) == (0, 1)

    notify = site.notify(it=webhook.table())
    site.write(finding("old", 2, "resolved"))
    webhook.wait_for(3)
    assert (webhook.ids, "not a finding" in notify.log) == (["old-0", "old-1", "old-2"], False)


def test_a_spoiled_ledger_is_counted_and_loses_no_page_nor_repeats_one(site, pagerduty):
    notify = site.notify(pd=pagerduty.table())
    site.write(finding("sent"), *(finding(name, model=name, node="gpu-1") for name in ("first", "second")))
    pagerduty.wait_for(2)
    pagerduty.trouble = lambda _: 503
    site.write(finding("first", 1, "resolved"), finding("waiting", node="gpu-2"))
    eventually(lambda: metric(notify.port, 'inferwatch_notifications_total{notifier="pd",outcome="retried"}'))
    assert notify.stop() == 0
    with closing(connect(KafkaConsumer, site.kafka, group_id=f"{site.kafka.topic_prefix}.notify.pd")) as consumer:
        offset, note, *_ = consumer.committed(TopicPartition(site.kafka.alerts_topic, 0), metadata=True)
    site.write(b"\x01" + b"[" * 1000, topic=site.kafka.deliveries_topic, key=b"pd/spoiler")
    commit(site.kafka, "pd", offset, f"2:spoiler:0 {note.split()[1]}")

    pagerduty.trouble = lambda _: None
    notify = site.notify(pd=pagerduty.table())
    pagerduty.wait_for(4)
    assert pagerduty.actions == ["trigger sent", "trigger first", "resolve first", "trigger waiting"]
    assert metric(notify.port, f'inferwatch_bad_records_total{{topic="{site.kafka.deliveries_topic}"}}') == 1


def test_a_backlog_pages_for_nothing_that_has_long_been_over(site, pagerduty):
    mild = (finding(f"n{number}", severity="info", age_seconds=4000) for number in range(1200))
    site.write(
        finding("over", age_seconds=4000), *mild, finding("over", 1, "resolved", age_seconds=4000), age_seconds=4000
    )
    commit(site.kafka, "pd", 0, "1:all:")
    site.notify(pd=pagerduty.table())
    pagerduty.wait_for(1)
    assert pagerduty.actions == ["resolve over"]


def test_a_page_that_no_finding_will_end_is_closed_after_a_day(site, pagerduty, webhook):
    site.write(finding("stranded", age_seconds=90_000), age_seconds=90_000)
    for receiver in ("pd", "bot"):
        commit(site.kafka, receiver, 1, "")
    notify = site.notify(pd=pagerduty.table(), bot=webhook.table())
    notify.wait_for_log("bot: closing stranded")
    site.write(finding("a"))
    eventually(lambda: webhook.taken and len(pagerduty.taken) == 2)
    assert (sorted(pagerduty.actions), webhook.ids) == (["resolve stranded", "trigger a"], ["a-0"])


def test_a_consumer_that_never_joins_is_replaced(site, monkeypatch):
    site.write(finding("a"))
    with closing(held := lease.Lease(site.kafka, "pd")):
        with monkeypatch.context() as patch:
            patch.setattr(lease, "_JOIN_MS", 0)
            held._consumer.poll = lambda timeout_ms: {}
            assert not held.join()
        eventually(lambda: held.join() and held.is_assigned, "the lease")
