from dataclasses import replace

import pytest

from detectors.samples import GroupKey, PodState, Problem
from tests.detectors.cases import alone, diagnosed, only, table, then, timeline, unmentioned
from tests.scenes import REFUSED, Router, at, judge, pod, rounds_of

RULE = "target_down"


def down(second=100, problem=REFUSED, **values):
    return pod(problem=then(None, problem, second), **values)


def played(*parts, seconds=300, interval=5, **settings):
    return alone(RULE, *parts, seconds=seconds, interval=interval, **settings)


@pytest.mark.parametrize(("interval", "found_at"), [(5, 145), (15, 135), (60, 180)])
def test_it_takes_half_a_minute_and_two_tries(interval, found_at):
    assert timeline(played(down(120), pod(), interval=interval)) == [(found_at, "warning")]


def test_missed_rounds_make_no_outage():
    rounds = rounds_of([down(), pod()], 200)
    assert timeline(judge(rounds[:21] + rounds[29:], only(RULE))) == [(150, "warning")]


@table(
    ("problem", "severity"),
    {
        "a gateway": (Problem("http_error", "HTTP 503"), "critical"),
        "its metrics fail": (Problem("http_error", "HTTP 500"), "warning"),
        "its certificate": (Problem("tls", "expired"), "warning"),
    },
)
def test_a_server_that_is_up_pages_nobody(problem, severity):
    (finding,) = played(down(problem=problem))
    assert diagnosed(finding) == (100, problem.kind, {"down_seconds": 30, "failed_scrapes": 6})
    assert problem.detail in finding.diagnosis.summary
    assert finding.diagnosis.severity == severity


@table(
    ("parts", "severity"),
    {
        "idle": (lambda: [down(running=0)], "warning"),
        "idle, but its router is asked": (lambda: [down(running=0), Router()], "critical"),
        "thin traffic until just before": (lambda: [down(running=then(0.2, 0, 95))], "critical"),
        "busy traffic that had ended": (lambda: [down(running=then(8, 0, 80))], "warning"),
        "a busy pod went just before an idle one": (lambda: [down(90), down(running=0)], "critical"),
        "long before": (lambda: [down(35), down(running=0)], "warning"),
    },
)
def test_an_outage_pages_only_if_anyone_is_asking(parts, severity):
    bad = [finding for finding in played(*parts()) if not finding.resolution][-1].diagnosis
    assert bad.severity == severity


def test_at_a_long_interval_an_engine_that_had_just_emptied_pages_only_if_it_stays_down():
    rounds = rounds_of([down(120)], 500, 30)
    rounds[3].pods[0].engines[0].running = 0.0
    assert [each.diagnosis.severity for each in judge(rounds, only(RULE))] == ["warning", "critical"]


def test_a_group_without_a_model_is_not_named():
    rounds = [replace(each, group=GroupKey()) for each in rounds_of([down()], 200)]
    assert "no other pod of its group answers" in judge(rounds, only(RULE))[0].diagnosis.summary


def answers_one_in(count, end=280):
    timeout = Problem("timeout", "timed out")
    return lambda second: timeout if 100 <= second < end and (second - 95) // 5 % count else None


@table(
    ("count", "end", "expected"),
    {
        "half of them": (2, 280, []),
        "two of three": (3, 280, [(165, "warning"), (290, "recovered")]),
        "five of six": (6, 280, [(165, "warning"), (290, "recovered")]),
        "for only a minute": (6, 160, []),
    },
)
def test_scrapes_that_mostly_fail_are_one_warning(count, end, expected):
    assert timeline(played(pod(problem=answers_one_in(count, end)), seconds=400)) == expected


def test_a_pod_that_answered_now_and_then_pages_once_it_stops():
    findings = played(pod(problem=then(answers_one_in(3), Problem("timeout", "timed out"), 220)))
    assert timeline(findings) == [(165, "warning"), (245, "critical")]
    assert diagnosed(findings[0]) == (100, "timeout", {"failed_scrapes": 10, "failed_share": 0.714})
    assert not unmentioned(findings[0], "chat-0", "10", "14 scrapes", "70 s", "timed out")


def test_an_outage_that_harms_nobody_says_so():
    said = played(down(running=0))[0].diagnosis
    assert (said.severity, "idle" in said.summary) == ("warning", True)


@table(
    ("problem", "state", "peers", "found_at"),
    {
        "the grace": (REFUSED, None, 1, 195),
        "none for metrics that fail": (Problem("http_error", "HTTP 500"), None, 1, 25),
        "it begins anew once the pod starts": (
            REFUSED,
            then(PodState("u", False, started=False), PodState("u", False), 50),
            1,
            245,
        ),
        "no node, beside a peer": (REFUSED, PodState("u", False, scheduled=False), 1, None),
        "no node, and no peer": (REFUSED, PodState("u", False, scheduled=False), 0, 195),
        "two crashes": (REFUSED, PodState("u", False, restarts=2), 0, 195),
        "three": (REFUSED, PodState("u", False, restarts=3), 0, 25),
        "three, beside a peer": (REFUSED, PodState("u", False, restarts=3), 1, 195),
    },
)
def test_a_pod_that_has_never_answered(problem, state, peers, found_at):
    rounds = rounds_of([pod(problem=problem), *[pod()] * peers], 300)
    for number, round_ in enumerate(rounds):
        round_.pods[0].state = at(state, 5 * number)
    findings = judge(rounds, only(RULE, startup_grace_seconds=200))
    assert next((second for second, _ in timeline(findings)), None) == found_at
