"""What `watch --state` keeps of a receiver, in each released format."""

from contextlib import closing
from threading import Event

import pytest

from streams.notify.ledger import decode_ledger
from streams.notify.notice import Notice
from streams.notify.packing import pack
from streams.state.folder import StateFolder
from tests.processes import eventually
from tests.streams.notify.stand_ins import ROOT, Direct, finding

# "a" and "b" were paged as one, "a" has ended, "waiting" is queued, and a predecessor had paged for "inherited".
VERSION_1 = (ROOT / "tests/data/formats/ledger-v1.bin").read_bytes()


@pytest.fixture
def state(tmp_path):
    with closing(StateFolder(tmp_path)) as folder:
        yield folder


def test_version_1_goes_on_where_it_was(state, pagerduty):
    state.write("notifier.pd", VERSION_1)
    known = [finding("b", model="code", node="gpu-1"), finding("waiting")]
    with Direct(state, known, pd=pagerduty.table()) as direct:
        direct.send(
            finding("a", node="gpu-1"), finding("b", 1, "resolved"), finding("inherited", 3, "resolved", "info")
        )
    assert pagerduty.actions == ["trigger waiting", "resolve a", "resolve inherited"]


def test_a_page_that_a_wider_incident_took_over_in_the_last_release_goes_on(state, pagerduty):
    whole = {"scope": "group", "pod": None, "affected": ["chat-0", "chat-1"], "summary": "2 pods hang"}
    pod, wider = Notice(finding("pod", 1, "resolved", resolution="superseded"), 0), Notice(finding("all", **whole), 0)
    page = {"id": "pod", "reason": "node", "key": "gpu-1", "members": {"pod": pod, "all": wider}, "replaced": ["pod"]}
    stored = {
        "incidents": {"all": {"latest": wider, "confirmed_at_seconds": 0, "is_announced": True}},
        "pages": {"pod": page | {"told_severity": "critical", "has_news": False}},
        "shown": {"pod": {"severity": "critical"}},
    }
    state.write("notifier.pd", pack(stored, 1))
    with Direct(state, [wider.encoded], pd=pagerduty.table()) as direct:
        direct.send(finding("all", 1, fault_id="all", **whole), finding("all", 2, "resolved", fault_id="all", **whole))
    assert pagerduty.actions == ["trigger pod", "resolve pod"]
    assert pagerduty.pages[0][0]["summary"] == "2 pods hang (chat)"


def test_what_a_dead_receiver_missed_is_sent_after_a_restart_and_only_once(state, webhook):
    events, webhook.trouble = [finding("a"), finding("a", 1, "resolved"), finding("b")], lambda _: 503
    with Direct(state, it=webhook.table()) as direct:
        direct.send(*events)
        eventually(lambda: direct.count("it", "retried"))
    webhook.trouble = lambda _: None
    for _ in range(2):
        with Direct(state, events[1:], it=webhook.table()):
            webhook.wait_for(3)
    assert webhook.taken == events


def test_what_arrives_during_a_post_that_hangs_is_saved_at_once(state, webhook, monkeypatch):
    released, saved = Event(), []
    monkeypatch.setattr(state, "write", lambda _, content: saved.append(content))
    webhook.trouble = lambda _: released.wait() and None
    with Direct(state, it=webhook.table()) as direct:
        direct.send(finding("a"))
        eventually(lambda: webhook.requests)
        direct.send(finding("b"), finding("b", 1, "resolved"))
        eventually(lambda: saved and len(decode_ledger(saved[-1]).queue) == 3)
        released.set()


def test_a_page_whose_incident_the_restart_has_lost_is_closed_as_such(state, slack):
    with Direct(state, it=slack.table()) as direct:
        direct.send(finding("a"))
        slack.wait_for(1)
    with Direct(state, it=slack.table()):
        slack.wait_for(2)
    assert b"may not be over" in slack.taken[1]


@pytest.mark.parametrize("stored", [b"", b"\x02later", VERSION_1[:-9], VERSION_1[:1] + b"[" * 999])
def test_what_is_no_ledger_is_refused_with_the_reason(stored):
    with pytest.raises(ValueError, match=r"format is not|damaged"):
        decode_ledger(stored)
