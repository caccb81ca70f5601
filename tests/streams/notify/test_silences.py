"""What a silence or an acknowledgement holds back, and what a page carries."""

import json
import time

import msgspec
import pytest

from streams.notify.ledger import Ledger
from streams.notify.notice import Notice
from streams.notify.settings import NotifierSettings
from streams.notify.silence import SilenceRequest, covering, decode_silence
from streams.notify.silence_store import FolderSilences, Silences
from streams.notify.tracker import Tracker
from streams.state.folder import StateFolder
from tests.broker import free_port
from tests.processes import eventually, metric, run
from tests.streams.notify.stand_ins import Direct, finding
from tests.truth import DATA

ALL = NotifierSettings(kind="slack", url="http://127.0.0.1:1")
ON_ONE = {"pod": "a", "node": "n1", "labels": {"team": "search"}}
MERGED = {"scope": "group", "pod": None, "affected": ["a", "b"], "node": None}
OF_GROUP = {"scope": "group", "pod": None, "node": None}
IMBALANCE = {"scope": "group", "pod": "b", "node": "n2", "affected": ["a"], "starved": [{"pod": "a", "node": "n1"}]}
LINKS = {"runbook": "https://c.example/runbooks/x", "console": "https://c.example/incidents/a"}


def request(kind="silence", for_seconds=100, **match):
    fields = {"match": match, "for_seconds": for_seconds, "reason": "drain", "kind": kind, "author": "ann"}
    return msgspec.convert(fields, SilenceRequest)


def silences_of(*made):
    (silences := Silences()).take_in(made)
    return silences


def notice(*arguments, at_seconds=0, **data):
    return Notice(finding(*arguments, **data), at_seconds)


@pytest.mark.parametrize(
    ("data", "matches", "is_covered"),
    [
        (ON_ONE, [{"pod": "a"}], True),
        (ON_ONE, [{"pod": "a-1"}], False),
        (ON_ONE, [{"node": "n1", "model": "chat", "rule": "engine_stall", "labels": {"team": "search"}}], True),
        (ON_ONE, [{"node": "n1", "namespace": "other"}], False),
        (ON_ONE, [{"labels": {"team": "ads"}}, {"incident_id": "other"}, {"rule": "target_down"}], False),
        (ON_ONE | {"affected": ["b"]}, [{"pod": "b"}], False),
        (MERGED, [{"pod": "a"}], False),
        (MERGED, [{"pod": "a"}, {"pod": "b"}], True),
        (MERGED, [{"node": "n1"}], False),
        (MERGED | {"node": "n1"}, [{"node": "n1"}], True),
        (MERGED | {"affected": ["a"] * 200}, [{"pod": "a"}], False),
        (MERGED | {"affected": ["a"] * 200}, [{"model": "chat"}], True),
        (MERGED | {"pod": "a", "node": "n1", "affected": ["b"]}, [{"node": "n1"}], False),
        (OF_GROUP, [{"pod": "a"}, {"node": "n1"}], False),
        (MERGED | {"affected_nodes": ["n1", "n2"]}, [{"node": "n1"}], False),
        (MERGED | {"affected_nodes": ["n1", "n2"]}, [{"node": "n1"}, {"node": "n2"}], True),
        (OF_GROUP, [{"incident_id": "it"}], True),
        (IMBALANCE, [{"pod": "a"}], True),
        (IMBALANCE, [{"node": "n1"}], True),
        (IMBALANCE, [{"pod": "c"}], False),
        (IMBALANCE | {"starved": [{"pod": "a"}, {"pod": "c"}]}, [{"pod": "a"}], False),
        (IMBALANCE | {"starved": []}, [{"pod": "a"}], False),
    ],
)
def test_a_silence_covers_only_what_it_accounts_for(data, matches, is_covered):
    silences = [request(**match).granted(0) for match in matches]
    assert bool(covering(silences, notice("it", **data).data)) == is_covered


def test_what_outlasts_its_silence_is_then_sent_and_what_ends_within_it_never():
    tracker = Tracker(ALL, Ledger(), silences_of(request(model="chat").granted(0)))
    events = [notice("short"), notice("long"), notice("short", 1, "resolved"), notice("long", 1)]
    assert not any(map(tracker.admit, events))
    assert tracker.admit(notice("other", model="code"))
    assert [[each.event_id for each in tracker.release(second)] for second in (99, 100, 101)] == [[], ["long-1"], []]


def test_what_was_sent_gets_no_update_while_silenced_but_its_end_or_its_latest():
    silences = Silences()
    tracker = Tracker(ALL, Ledger(), silences)
    assert all(tracker.admit(notice(name, severity="warning")) for name in ("ends", "lasts", "quiet"))
    silences.take_in([request(model="chat").granted(10)])
    assert not any(tracker.admit(notice(name, n, at_seconds=20)) for n in (1, 2) for name in ("ends", "lasts"))
    assert tracker.admit(notice("ends", 3, "resolved", at_seconds=30))
    released = [[each.event_id for each in tracker.release_updates(second)] for second in (109, 110, 111)]
    assert released == [[], ["lasts-2"], []]


def test_an_acknowledgement_holds_updates_until_it_turns_worse_and_nothing_new():
    tracker = Tracker(ALL, Ledger(), silences_of(request("acknowledgement", model="chat").granted(10)))
    steps = [("a", 0, "warning", 5), ("a", 1, "info", 20), ("a", 2, "warning", 30), ("a", 3, "critical", 40)]
    steps += [("a", 4, "critical", 50), ("b", 0, "warning", 60), ("b", 1, "warning", 70)]
    sent = [bool(tracker.admit(notice(name, n, severity=level, at_seconds=at))) for name, n, level, at in steps]
    assert sent == [True, False, False, True, True, True, True]


def test_an_acknowledged_incident_that_spreads_is_news():
    tracker = Tracker(ALL, Ledger(), silences_of(request("acknowledgement", model="chat").granted(10)))
    steps = enumerate([(5, "abc"), (20, "ab"), (30, "abc"), (40, "abcd")])
    sent = [
        bool(tracker.admit(notice("a", n, at_seconds=at, **MERGED | {"affected": [*pods]}))) for n, (at, pods) in steps
    ]
    assert sent == [True, False, False, True]


def test_a_silence_for_later_holds_nothing_yet():
    later = request(model="chat").granted(time.time() + 3600)
    assert Tracker(ALL, Ledger(), silences_of(later)).admit(notice("a", at_seconds=time.time()))


def test_watch_sends_what_outlasts_a_silence_however_old_its_last_event(pagerduty, monkeypatch):
    monkeypatch.setattr("streams.notify.tracker._ANNOUNCE_WITHIN_SECONDS", 0.5)
    (silences := Silences()).add(request(for_seconds=2, model="chat"))
    with Direct(silences=silences, pd=pagerduty.table()) as direct:
        direct.send(finding("a"))
        eventually(lambda: pagerduty.actions == ["trigger a"])


@pytest.mark.parametrize(
    ("first", "spread"),
    [
        (MERGED | {"node": "n1"}, MERGED),
        (IMBALANCE, IMBALANCE | {"starved": [{"pod": "a", "node": "n1"}, {"pod": "c"}]}),
    ],
    ids=["merged", "an imbalance"],
)
def test_an_alert_loses_the_place_that_it_has_outgrown(alertmanager, first, spread):
    with Direct(am={"kind": "alertmanager", "url": alertmanager.url}) as direct:
        direct.send(finding("a", **first), finding("a", 1, **first))
        eventually(lambda: direct.count("am", "delivered") == 2)
        assert len(alertmanager.alerts(node="n1")) == len(alertmanager.alerts()) == 1
        direct.send(finding("a", 2, **spread))
        eventually(lambda: direct.count("am", "delivered") == 3)
    (alert,) = alertmanager.alerts()
    assert not {"node", "pod"} & alert["labels"].keys()


def test_a_digest_is_acknowledged_only_as_a_whole(pagerduty):
    silences = Silences()
    with Direct(silences=silences, pd=pagerduty.table(max_pages=1)) as direct:
        direct.send(*(finding(name, model=name) for name in "abc"))
        pagerduty.wait_for(2)
        silences.add(request("acknowledgement", model="b"))
        silences.add(request("acknowledgement", model="a"))
        eventually(lambda: "acknowledge a" in pagerduty.actions)
        assert "acknowledge b" not in pagerduty.actions
        silences.add(request("acknowledgement", model="c"))
        eventually(lambda: "acknowledge b" in pagerduty.actions)


def test_a_notifier_without_a_ledger_loses_neither_a_silenced_page_nor_its_end():
    tracker = Tracker(ALL, Ledger(guesses_shown=True), silences_of(request(model="chat").granted(0)))
    tracker.recall(notice("lasts"))
    tracker.recall(notice("ends"))
    assert tracker.admit(notice("ends", 1, "resolved"))
    assert [each.id for each in tracker.release_updates(100)] == ["lasts"]


def test_a_silence_holds_for_every_kind_of_notifier(alertmanager, pagerduty, slack, webhook):
    silences, stand_ins = Silences(), (pagerduty, slack, webhook)
    tables = {each.kind: each.table() for each in stand_ins} | {"am": {"kind": "alertmanager", "url": alertmanager.url}}
    made = silences.add(request(for_seconds=3600, pod="a"))
    with Direct(silences=silences, **tables) as direct:
        direct.send(finding("silenced", pod="a"), finding("other", pod="b"))
        eventually(lambda: all(each.taken for each in stand_ins) and alertmanager.alerts())
        assert not alertmanager.alerts(incident_id="silenced")
        assert [b"silenced" in body for each in stand_ins for body in each.taken] == [False] * 3
        silences.end(made)
        eventually(lambda: all(b"silenced" in each.taken[-1] for each in stand_ins))
        eventually(lambda: alertmanager.alerts(incident_id="silenced"))


def test_a_folded_page_is_acknowledged_once_with_any_of_its_incidents(pagerduty, slack):
    silences = Silences()
    with Direct(silences=silences, pd=pagerduty.table(), slack=slack.table()) as direct:
        direct.send(finding("a", node="n1"), finding("b", model="code", node="n1"))
        eventually(lambda: pagerduty.taken and slack.taken)
        silences.add(request("acknowledgement", incident_id="b"))
        eventually(lambda: b"Acknowledged" in slack.taken[-1] and "acknowledge a" in pagerduty.actions)
        direct.send(finding("a", 1, "resolved", node="n1"), finding("b", 1, "resolved", model="code", node="n1"))
        eventually(lambda: "resolve a" in pagerduty.actions)
    assert pagerduty.actions == ["trigger a", "acknowledge a", "resolve a"]
    assert sum(b"ann: drain" in body for body in slack.taken) == 1


def test_every_notifier_carries_the_links_and_labels_and_routes_by_them(alertmanager, pagerduty, slack):
    links = LINKS | {
        "grafana": 'https://g.example/?a=1&b={"x":"<!channel>|"}',
        "bad": "javascript:1",
        "b|d": "https://x",
    }
    grafana = "https://g.example/?a=1&b=%7B%22x%22:%22%3C!channel%3E%7C%22%7D"
    am = {"kind": "alertmanager", "url": alertmanager.url}
    with Direct(
        am=am, pd=pagerduty.table(labels={"team": "ads"}), slack=slack.table(labels={"team": ["ads", ""]})
    ) as direct:
        direct.send(finding("search", labels={"team": "search"}), finding("nobodys"))
        direct.send(finding("a", links=links, labels={"team": "ads"}, **IMBALANCE))
        eventually(lambda: pagerduty.taken and len(slack.taken) == 2 and len(alertmanager.alerts()) == 3)
    (trigger,), (alert,) = map(json.loads, pagerduty.taken), alertmanager.alerts(team="ads", pod="a", node="n1")
    assert [each["href"] for each in trigger["links"]] == [LINKS["console"], LINKS["runbook"], grafana]
    assert trigger["client_url"] == alert["generatorURL"] == LINKS["console"]
    assert trigger["payload"]["custom_details"]["labels"] == {"team": "ads"}
    assert (alert["annotations"]["runbook_url"], alert["annotations"]["grafana_url"]) == (LINKS["runbook"], grafana)
    message = next(body.decode() for body in slack.taken if b"team=ads" in body)
    assert (
        f"<{LINKS['console']}|console> · <{LINKS['runbook']}|runbook> · <{grafana.replace('&', '&amp;')}|grafana>"
        in message
    )


def test_a_digest_leads_to_the_fleet(pagerduty):
    with Direct(pd=pagerduty.table(max_pages=1)) as direct:
        direct.send(*(finding(name, model=name, links=LINKS) for name in "abc"))
        pagerduty.wait_for(2)
    assert json.loads(pagerduty.taken[1])["links"] == [{"href": "https://c.example/", "text": "console"}]


def test_version_1_opens_from_a_state_folder_and_a_bad_line_costs_no_other(tmp_path):
    stored, folder = (DATA / "formats" / "silences-v1.jsonl").read_bytes(), StateFolder(tmp_path)
    folder.write("silences", b"{\n" + stored)
    made = FolderSilences(folder).add(request(node="gpu-1"))
    assert {each.id: each for each in FolderSilences(folder).listed()} == {
        each.id: each for each in (made, *map(decode_silence, stored.splitlines()))
    }


def test_silences_on_the_topic_hold_whoever_wrote_them(site, webhook):
    kafka = site.kafka
    where = ("--brokers", kafka.brokers[0], "--topic-prefix", kafka.topic_prefix)
    added = run("silence", "add", "--label", "team=ads", "--for", "1h", "--reason", "drain\x1b[2J", *where)
    assert "silence on team=ads, until " in added.stdout
    assert "\x1b" not in added.stdout
    own = msgspec.to_builtins(request(for_seconds=3600, pod="a").granted(time.time()))
    wider = own | {"id": "later", "match": {"model": "chat", "zone": "x"}}
    site.write(b"[" * 1000, json.dumps(wider).encode(), topic=kafka.silences_topic, key=b"later")
    site.write(json.dumps(own).encode(), topic=kafka.silences_topic, key=own["id"].encode())

    notify = site.notify(hook=webhook.table())
    site.write(finding("by-label", labels={"team": "ads"}), finding("by-pod", pod="a"), finding("other"))
    webhook.wait_for(1)
    assert webhook.ids == ["other-0"]
    assert metric(notify.port, f'inferwatch_bad_records_total{{topic="{kafka.silences_topic}"}}') == 2
    site.write(None, topic=kafka.silences_topic, key=own["id"].encode())
    eventually(lambda: webhook.ids == ["other-0", "by-pod-0"])

    mistyped = run("silence", "add", "--pod", "a", "--for", "1h", "--reason", "x", *where[:3], "mistyped")
    assert (mistyped.returncode, "check --topic-prefix" in mistyped.stderr) == (2, True)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "--pod"),
        (("--label", "team"), "NAME=VALUE"),
        (("--pod", "a", "--for", "31d"), "30 days"),
        (("--pod", "a", "--brokers", "x"), "give either"),
        (("--pod", "a"), "cannot connect"),
    ],
)
def test_a_silence_that_cannot_be_added_is_explained(flags, cause):
    result = run("silence", "add", "--for", "1h", "--reason", "drain", "--console", free_port(), *flags)
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
