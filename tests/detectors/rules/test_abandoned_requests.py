"""A pod finishes 1.6 requests a second."""

import pytest

from tests.detectors.cases import counting, then
from tests.detectors.faults import fault
from tests.scenes import during, fired, judge, play, pod, ramp, rounds_of, story


@pytest.mark.parametrize(("per_second", "expected"), [(0.7, None), (1.1, "warning"), (2, "critical")])
def test_the_share_that_gives_up_decides(per_second, expected):
    findings = play(pod(waiting=6, gave_up_per_second=per_second), seconds=300)
    assert [finding.diagnosis.severity for finding in findings] == ([expected] if expected else [])


def test_its_cause_and_evidence():
    found = play(pod(waiting=16, gave_up_per_second=6.4))[0].diagnosis
    figures = [found.evidence[key] for key in ("abandoned_share", "requests", "waiting", "queue_seconds")]
    assert (found.cause, figures) == ("gave_up_waiting", [0.8, 480, 16, 2])


def test_clients_that_abort_without_waiting_are_healthy():
    assert play(pod(gave_up_per_second=fault(10, 0))) == []
    assert play(pod(waiting=3, gave_up_per_second=fault(10, 0))) == []


def test_those_who_left_during_a_hang_belong_to_the_hang():
    hung = pod(pace=fault(0, 1), waiting=during(500, 560, 20, 0), gave_up_per_second=during(500, 560, 10, 0))
    assert fired(play(hung)) == [("engine_stall", "no_progress")]


def test_releases_that_count_aborts_as_finished_are_judged_alike():
    rounds = rounds_of([pod(waiting=then(0, 6, 150))], seconds=400)
    assert story(judge(counting(rounds, aborted=then(0, 1.3, 150)))) == [
        "abandoned_requests firing gave_up_waiting critical"
    ]


def test_a_retry_storm_pages_once():
    findings = play(pod(waiting=ramp(200, 500, 1), gave_up_per_second=during(230, 500, 12, 0)))
    assert {finding.rule for finding in findings if finding.diagnosis.severity == "critical"} == {"abandoned_requests"}
