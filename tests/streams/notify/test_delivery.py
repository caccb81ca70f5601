"""Slack, PagerDuty and the webhook, against receivers that also fail and throttle."""

import json
import logging
import ssl
import threading
import time
from email.utils import formatdate

import pytest

from streams.notify.transport import retry_after_seconds
from tests.certificates import create_certificates
from tests.processes import eventually
from tests.servers import serving, vllm_body
from tests.streams.notify.stand_ins import SECRETS, URL_SECRET, Direct, finding, is_genuine, stand_in, write_config

KINDS = ["slack", "pagerduty", "webhook"]


@pytest.mark.parametrize("kind", KINDS)
def test_failures_are_retried_in_order_and_logged_without_secrets(kind, caplog):
    caplog.set_level(logging.DEBUG)
    troubles = [500, 429, 408, 503]
    with stand_in(kind) as receiver, Direct(it=receiver.table()) as direct:
        receiver.trouble = lambda _: troubles and troubles.pop()
        direct.send(finding("a"), finding("a", 1, "resolved"))
        eventually(lambda: direct.count("it", "delivered") == 2)
        assert (direct.count("it", "retried"), direct.count("it", "dropped")) == (4, 0)
        eventually(lambda: direct.pending_seconds("it") == 0)
    assert [b"esolve" in body for body in receiver.taken] == [False, True]
    assert "HTTP 429" in caplog.text
    assert not any(secret in caplog.text for secret in (URL_SECRET, *SECRETS.values()))


@pytest.mark.parametrize("kind", KINDS)
def test_a_throttled_receiver_is_left_alone_and_holds_up_no_other(kind, webhook):
    with stand_in(kind) as busy, Direct(busy=busy.table(), well=webhook.table()) as direct:
        busy.trouble = lambda _: (429, {"Retry_After": 3000})
        direct.send(finding("a"))
        eventually(lambda: direct.count("busy", "retried") and direct.pending_seconds("busy") > 0.3)
        direct.send(finding("b"))
        webhook.wait_for(2)
    assert len(busy.requests) == 1


def test_retry_after_is_seconds_or_a_date_and_is_bounded():
    assert [retry_after_seconds(text) for text in ("7", "", "soon", "-1", "nan", "9" * 400)] == [7, 0, 0, 0, 0, 3600]
    assert 0 < retry_after_seconds(formatdate(time.time() + 3000, usegmt=True)) <= 3000


def test_a_receiver_that_hangs_is_tried_again(webhook, monkeypatch):
    monkeypatch.setattr("streams.http_client.TIMEOUT_SECONDS", 0.3)
    released = threading.Event()
    webhook.trouble = lambda _: len(webhook.requests) == 1 and released.wait() and 500
    with Direct(it=webhook.table()) as direct:
        direct.send(finding("a"))
        webhook.wait_for(1)
        released.set()


@pytest.mark.parametrize("status", [400, 403, 413])
def test_an_event_that_is_refused_for_good_blocks_no_other(webhook, status, caplog):
    webhook.trouble = lambda body: b"poison" in body and status
    with Direct(it=webhook.table()) as direct:
        direct.send(finding("poison"), finding("a"), finding("b"))
        eventually(lambda: direct.count("it", "dropped") == 1 and direct.pending_seconds("it") == 0)
    assert webhook.ids == ["a-0", "b-0"]
    assert "dropped poison-0" in caplog.text


def test_a_refused_trigger_is_not_sent_after_its_resolution(pagerduty):
    pagerduty.trouble = lambda _: len(pagerduty.requests) == 1 and 400
    with Direct(it=pagerduty.table()) as direct:
        direct.send(finding("a"), finding("a", 1, "resolved"), finding("b"))
        pagerduty.wait_for(2)
    assert pagerduty.actions == ["resolve a", "trigger b"]


def test_a_wrong_key_loses_nothing_and_its_file_can_be_mended(pagerduty, tmp_path):
    (key := tmp_path / "key").write_text("x" * 32)

    def mend():
        key.write_text(SECRETS["pagerduty"] + "\n")

    with Direct(it=pagerduty.table(secret_file=key)) as direct:
        direct.send(finding("a"), finding("a", 1, "resolved"), finding("b"))
        eventually(lambda: direct.count("it", "retried") > 12)
        assert direct.pending_seconds("it") > 0
        # Not between a's two posts, where its resolution would rightly overtake it.
        pagerduty.trouble = lambda body: b'"dedup_key":"b"' in body and mend()
        pagerduty.wait_for(3)
        assert direct.count("it", "dropped") == 0
    assert sorted(pagerduty.actions) == ["resolve a", "trigger a", "trigger b"]
    assert pagerduty.actions.index("trigger a") < pagerduty.actions.index("resolve a")


def test_a_redirect_is_not_followed(webhook, slack, caplog):
    webhook.trouble = lambda _: (307, {"Location": slack.url})
    with Direct(it=webhook.table()) as direct:
        direct.send(finding("a"))
        eventually(lambda: direct.count("it", "retried") > 1)
    assert not slack.requests
    assert "redirects are not followed" in caplog.text


def test_a_certificate_is_checked(tmp_path, caplog):
    files, tls = create_certificates(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(files.server)
    with stand_in("slack", tls) as slack, Direct(wary=slack.table(), it=slack.table(ca_file=files.ca)) as direct:
        direct.send(finding("a"))
        eventually(lambda: direct.count("wary", "retried") and direct.count("it", "delivered"))
    assert len(slack.requests) == 1
    assert "wary: cannot deliver, and will try again: its certificate was refused" in caplog.text


def test_routing_and_what_follows_a_page(pagerduty):
    with Direct(it=pagerduty.table(rules=["engine_stall"], models=["ch*t"])) as direct:
        direct.send(
            finding("mild", severity="warning"),
            finding("mild", 1, "resolved", "warning"),
            finding("rule", rule="queue_growth"),
            finding("model", model="code"),
            finding("a", 0, severity="warning"),
            finding("a", 1),
            finding("a", 1),
            finding("a", 2, severity="info"),
            finding("a", 3, "resolved", "info"),
            finding("a", 1),
            finding("last"),
        )
        pagerduty.wait_for(4)
    assert pagerduty.actions == ["trigger a", "trigger a", "resolve a", "trigger last"]


def test_a_full_queue_drops_the_oldest_but_still_says_how_each_incident_stands(webhook, monkeypatch):
    monkeypatch.setattr("streams.notify.delivery.MAX_PENDING", 3)
    with Direct(it=webhook.table()) as direct:
        direct.send(finding("open"), finding("over"), finding("over", 1, "resolved"))
        # An event keeps its place in the queue until the receiver's answer has been read.
        eventually(lambda: direct.count("it", "delivered") == 3)
        direct.send(finding("open", 1, "resolved"), finding("new"), *(finding("busy", n) for n in range(10)))
        webhook.wait_for(6)
        assert direct.count("it", "dropped") == 9
    assert webhook.ids[3:] == ["open-1", "new-0", "busy-9"]


def test_names_stay_text_and_long_ones_fit(slack, pagerduty):
    name = "<!channel> <@U1> <http://127.0.0.1/|x> & 🔥" * 12
    event = finding("a", model=name, pod=name, node=name, summary=name * 30, affected=[name] * 200)
    with Direct(slack=slack.table(), pagerduty=pagerduty.table()) as direct:
        direct.send(event)
        eventually(lambda: slack.requests and pagerduty.requests)
    assert len(slack.taken) == len(pagerduty.taken) == 1
    text = json.dumps(json.loads(slack.taken[0]), ensure_ascii=False)
    assert "&lt;!channel&gt;" in text
    assert not set("<>&") & set(text.replace("&lt;", "").replace("&gt;", "").replace("&amp;", ""))


def test_the_webhook_gets_the_same_bytes_with_a_signature_that_covers_them(webhook):
    with Direct(it=webhook.table()) as direct:
        direct.send(event := finding("a"))
        webhook.wait_for(1)
    headers = {name.lower(): value for name, value in webhook.requests[0].headers.items()}
    assert (webhook.taken, headers["content-type"]) == ([event], "application/cloudevents+json")
    assert is_genuine(SECRETS["webhook"], headers, event)
    assert not is_genuine(SECRETS["webhook"], headers, event + b" ")
    later = str(int(headers["webhook-timestamp"]) + 1)
    assert not is_genuine(SECRETS["webhook"], headers | {"webhook-timestamp": later}, event)


def test_watch_notifies_and_stops_although_a_receiver_is_dead(processes, tmp_path, webhook, slack):
    slack.trouble = lambda _: 503
    rules = "[rules.engine_stall]\nwarning_seconds = 1"
    config = write_config(tmp_path / "inferwatch.toml", rules, bot=webhook.table(), chat=slack.table())
    with serving(lambda _: vllm_body()) as address:
        watch = processes.start("watch", address, "--json", "--interval", 0.5, "--config", config)
        eventually(lambda: webhook.taken and slack.requests)
        assert watch.stop() == 0
    assert webhook.taken[0].decode() == watch.output.splitlines()[0]
    assert "chat: stopping with" in watch.log
