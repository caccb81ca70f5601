import random

import pytest

from tests.detectors.cases import only
from tests.detectors.faults import fault, late
from tests.scenes import during, fired, judge, play, pod, rounds_of, story


def noisy(mean, seed):
    return lambda second: mean * random.Random(f"{seed}/{second // 30}").uniform(0.3, 1.7)


def runaway(when=late):
    return pod(cut_off=when(1, 0.05), answer_length=when(4, 1), running=when(32, 8))


def test_junk_is_one_story_that_does_not_blame_the_router():
    findings = play(runaway(), pod(cut_off=0.05), pod(cut_off=0.05), seconds=1290)
    assert not any("sent more" in finding.diagnosis.summary for finding in findings)
    assert {f.rule for f in findings if not f.sequence} - {f.rule for f in findings if f.resolution} == {
        "output_anomaly"
    }
    assert next(f for f in reversed(findings) if f.rule == "output_anomaly").diagnosis.severity == "critical"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_tenants_that_differ_are_no_anomaly(seed):
    assert (
        play(
            *(pod(cut_off=noisy(0.1 * n + 0.05, seed + n), empty=noisy(0.05, seed - n)) for n in range(3)), seconds=2400
        )
        == []
    )


def test_a_benchmark_is_no_anomaly_whenever_and_wherever_it_runs():
    assert play(pod(cut_off=1), pod(), pod(), seconds=1300) == []
    assert (
        play(*(pod(cut_off=late(1, 0), answer_length=late(2, 1), running=late(16, 8)) for _ in range(3)), seconds=1300)
        == []
    )
    assert play(pod(cut_off=late(0.75, 0), running=late(32, 8)), seconds=1300) == []


def test_a_lone_pod_is_a_warning_and_only_with_longer_answers():
    found = play(runaway(), seconds=1290)[0].diagnosis
    assert (found.cause, found.severity, found.confidence) == ("runaway_length", "warning", "medium")
    assert play(pod(cut_off=late(1, 0.05)), seconds=1290) == []


def test_a_new_pod_is_judged_by_its_peers():
    findings = play(pod(), pod(), pod(empty=1, present=during(600, 9999, True, False)), seconds=900)
    assert (fired(findings), findings[0].subject.pod) == ([("output_anomaly", "empty_answers")], "chat-2")


@pytest.mark.slow
def test_beside_healthy_peers_junk_never_becomes_normal():
    findings = play(pod(empty=during(900, 10**6, 1, 0)), pod(), seconds=12_000, interval=30)
    assert not any(finding.resolution for finding in findings)


def test_answers_that_were_asked_to_be_short_are_not_empty():
    assert "empty_answers" not in dict(
        map(reversed, fired(play(pod(empty=fault(0.5, 0), cut_off=fault(0.5, 0)), pod())))
    )


@pytest.mark.parametrize(("share", "expected"), [(0.01, []), (0.03, ["warning"]), (0.1, ["critical"])])
def test_the_share_of_nans_decides(share, expected):
    assert [each.rsplit(" ", 1)[1] for each in story(play(pod(corrupted=share), seconds=400))] == expected


@pytest.mark.parametrize(("left_running", "expected"), [(7, []), (9, [("output_anomaly", "runaway_length")])])
def test_the_last_answers_of_a_draining_pod_are_its_longest(left_running, expected):
    draining = pod(cut_off=late(1, 0.05), running=late(left_running, 32))
    rounds = rounds_of([draining, pod(running=32), pod(running=32)], 1050)
    assert fired(judge(rounds, only("output_anomaly"))) == expected
