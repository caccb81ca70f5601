from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from detectors.fleet import Fleet
from detectors.incidents.announcing import Instant
from detectors.incidents.register import Incidents
from detectors.rules import RULES
from detectors.samples import Departure, GroupKey
from detectors.scales import DAY_MS
from detectors.settings import Settings
from detectors.verdicts import FINE, Advice, Diagnosis, Subject
from detectors.window.group import Window
from tests.scenes import CHAT, START_MS, during, judge, play, pod, rounds_of, story

SUBJECT = Subject("chat-0")
RULE = replace(RULES["kv_pressure"], fire_after_ms=10_000, resolve_after_ms=10_000)


def bad(cause="a", severity="warning"):
    return Diagnosis(cause, "summary", {}, Advice((), ()), since_ms=0, severity=severity)


LETTERS = {"a": bad(), "b": bad("b"), "A": bad(severity="critical"), ".": FINE, "?": None}


def events(verdicts):
    """One letter for each 5 s round, and in the result the first letter of what was sent."""
    incidents, sent = Incidents(), []
    for index, letter in enumerate(verdicts):
        instant = Instant(Window(CHAT), RULES, index * 5000, index * 5000, 0, [])
        said = {SUBJECT: LETTERS[letter]} if LETTERS[letter] else {}
        incidents.apply(RULE, said, instant, 5000)
        sent.append(instant.findings)
    return "".join(found[0].status[0] if found else " " for found in sent), [f for found in sent for f in found]


def test_timelines():
    for verdicts, expected in [
        ("aa.aa.", "      "),  # too short to fire
        ("aaa...", "  f  r"),
        ("aaa..a..a", "  f      "),  # too short to resolve
        ("aaa?????", "  f     "),
        ("aaa.?.?.", "  f    r"),  # only observed time counts
        ("aaabbabbbbb", "  f       u"),  # a cause must settle
        ("aaaAaaaaa", "  fu    u"),  # a page does not wait
    ]:
        assert events(verdicts)[0] == expected, verdicts


@given(st.text("abA.?", max_size=80))
def test_any_verdicts_give_well_formed_incidents(verdicts):
    marks, findings = events(verdicts)
    is_open, sequence = False, 0
    for finding in findings:
        assert (finding.status == "firing") != is_open
        sequence = 0 if finding.status == "firing" else sequence + 1
        assert finding.sequence == sequence
        is_open = finding.status != "resolved"
    assert len({finding.to_event()["id"] for finding in findings}) == len(findings)
    assert all(letter == "." for letter, mark in zip(verdicts, marks, strict=True) if mark == "r")


def hung_rounds(**options):
    return rounds_of([pod(pace=during(50, 10**9, 0, 1)), pod()], **options)


def test_a_stated_departure_ends_the_pods_incidents():
    rounds = hung_rounds(seconds=120)
    rounds[-1] = replace(rounds[-1], pods=rounds[-1].pods[1:], departed=[Departure("chat-0")])
    assert story(judge(rounds))[-1] == "engine_stall removed"


def test_a_group_that_is_taken_out_of_the_config_is_forgotten():
    rounds, fleet = hung_rounds(seconds=120), Fleet(Settings())
    rounds[-1] = replace(rounds[-1], pods=[], departed=[Departure(f"chat-{n}", retired=True) for n in range(2)])
    assert story(judge(rounds, fleet=fleet))[-1] == "engine_stall removed"
    assert fleet.groups == {}


@pytest.mark.slow
def test_an_incident_without_data_expires_after_a_day_and_its_pod_is_forgotten():
    pods = [pod(pace=during(50, 10**9, 0, 1), present=during(0, 600, True, False)), pod()]
    fleet = Fleet(Settings())
    findings = judge(rounds_of(pods, seconds=90_000, interval=60), fleet=fleet)
    assert story(findings)[-1] == "engine_stall expired"
    assert findings[-1].time_ms == START_MS + 540_000 + DAY_MS
    window = fleet.groups[CHAT].window
    assert list(window.pods) == ["chat-1"]
    assert len(window.pods["chat-1"].series) <= 7


def test_a_restart_is_named_as_the_resolution():
    assert story(play(pod(pace=during(50, 100, 0, 1), restarts_at=(100,))))[-1] == "engine_stall restarted"


def test_the_fingerprint_names_the_whole_group():
    groups = [
        CHAT,
        GroupKey("chat", namespace="a"),
        GroupKey("chat", role="a"),
        GroupKey("chat", labels=(("gpu", "a"),)),
    ]
    events_ = [judge(hung_rounds(seconds=100, group=group))[0].to_event() for group in groups]
    assert len({event["data"]["fingerprint"] for event in events_}) == len({event["id"] for event in events_}) == 4
