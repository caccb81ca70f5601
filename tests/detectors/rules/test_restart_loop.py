import pytest

from detectors.samples import PodState
from tests.detectors.cases import alone, diagnosed, only, unmentioned
from tests.scenes import REFUSED, judge, pod, rounds_of, second_of

RULE = "restart_loop"


def test_three_restarts_in_an_hour_are_a_loop_until_the_first_is_an_hour_old():
    findings = alone(RULE, pod(restarts_at=(120, 600, 1320)), seconds=4200, interval=60)
    assert diagnosed(findings[0]) == (120, "repeated_restarts", {"restarts": 3, "window_seconds": 1200})
    assert not unmentioned(findings[0], "chat-0", "3 times", "20 min")
    assert [(second_of(f), f.status) for f in findings] == [(1320, "firing"), (120 + 3600 + 300, "resolved")]


def test_three_in_more_than_an_hour_are_none():
    assert alone(RULE, pod(restarts_at=(120, 600, 3720)), seconds=3900, interval=60) == []


@pytest.mark.parametrize(
    ("restarts", "reason", "is_loop"),
    [(3, "CrashLoopBackOff", True), (2, "CrashLoopBackOff", False), (9, "ErrImagePull", False)],
)
def test_a_loop_that_began_before_we_looked(restarts, reason, is_loop):
    rounds = rounds_of([pod(problem=REFUSED)], 60, 30)
    for round_ in rounds:
        round_.pods[0].state = PodState("u", False, restarts=restarts, waiting_reason=reason, exit_reason="OOMKilled")
    findings = judge(rounds, only(RULE))
    assert list(map(diagnosed, findings)) == [(0, "repeated_restarts", {"restarts": 3})] * is_loop
    assert not any(unmentioned(each, "chat-0", "3 times", "CrashLoopBackOff", "OOMKilled") for each in findings)
