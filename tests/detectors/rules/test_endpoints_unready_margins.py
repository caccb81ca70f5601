import pytest

from tests.detectors.cases import alone, diagnosed, only, then, timeline
from tests.scenes import Router, judge, pod, rounds_of

RULE = "endpoints_unready"


@pytest.mark.parametrize(
    ("idle_from", "asked", "severity"), [(390, 0, "critical"), (360, 0, "warning"), (0, 1, "critical")]
)
def test_an_outage_pages_if_the_model_is_asked_for_or_was_within_ten_minutes(idle_from, asked, severity):
    parts = pod(running=then(8, 0, idle_from)), Router(ready=then(1, 0, 930), requests_per_second=asked)
    assert timeline(alone(RULE, *parts)) == [(960, severity)]


def test_a_new_pod_has_90_seconds_to_be_listed():
    assert timeline(alone(RULE, pod(), pod(present=then(False, True, 60)), Router(), seconds=300)) == [(180, "warning")]


@pytest.mark.parametrize(("views", "named"), [([0, 0, None, None], ["chat-2", "chat-3"]), ([0, None, None, None], [])])
def test_pods_are_named_only_if_they_account_for_the_gap(views, named):
    (finding,) = alone(RULE, *(pod(router_waiting=view) for view in views), Router(ready=2), seconds=100)
    assert diagnosed(finding) == (0, "some_unready", {"ready_endpoints": 2, "pods": 4})
    assert [each.pod for each in finding.diagnosis.affected] == named
    assert ("chat-2" in finding.diagnosis.summary) == bool(named)


@pytest.mark.parametrize(("ready", "is_short"), [(4, True), (5, False), (6, False)])
def test_the_pools_other_pods_count(ready, is_short):
    rounds = rounds_of([pod(), pod(), Router(ready=ready)], 100, 30)
    for round_ in rounds:
        round_.routers[0].other_pods = 3
    assert bool(judge(rounds, only(RULE))) is is_short
