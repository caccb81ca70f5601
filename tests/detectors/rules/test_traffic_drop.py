"""A pod finishes 8 requests a second until second 900, when its traffic is multiplied by some share."""

import pytest

from tests.detectors.cases import (
    alone,
    by_period,
    cause_of,
    diagnosed,
    noisy,
    only,
    rescaled,
    table,
    then,
    timeline,
)
from tests.scenes import REFUSED, during, fired, judge, pod, rounds_of

RULE = "traffic_drop"


def sent(share, before=1, **values):
    """So few are in flight that their constant number is not taken for a batch job."""
    return pod(**{"running": 10, "pace": lambda second: 4 * then(before, share)(second)} | values)


def shortened(share):
    return judge(rescaled(rounds_of([sent(1)], 1200, 30), "generation_tokens", then(1, share)), only(RULE))


@table(
    ("pods", "quiet", "found"),
    {
        "by more than one large client": (lambda x: [sent(x)], 0.46, 0.44),
        "by more than chance, if it is thin": (lambda x: [sent(x, running=0.5)], 0.18, 0.15),
        "in each period": (lambda x: [sent(by_period(0.3, 0.3, x))], 0.8, 0.5),
        "far below its lowest, after a burst": (lambda x: [sent(x, during(400, 500, 5, 1))], 0.41, 0.39),
        "and than chance allows there": (lambda x: [sent(x, during(400, 500, 5, 1), running=0.5)], 0.18, 0.15),
        "unless it has paused before": (
            lambda x: [sent(0.01, during(400, 500, 5, during(600, 630, x, 1)))],
            0.19,
            0.21,
        ),
        "after the warm-up": (lambda x: [pod(running=40, pace=then(1, 0.1, x))], 420, 540),
        "which silence is no part of": (lambda x: [pod(running=during(x, 900, by_period(34, 40, 46), 0))], 600, 300),
    },
)
def test_requests_must_fall(pods, quiet, found):
    assert [cause_of(alone(RULE, *pods(x))) for x in (quiet, found)] == [None, "requests"]


def test_answers_must_shorten_by_seven_tenths():
    assert [cause_of(shortened(share)) for share in (0.31, 0.29)] == [None, "tokens"]


def test_its_cause_and_evidence():
    assert diagnosed(alone(RULE, sent(0.125))[0]) == (
        870,
        "requests",
        {"requests_per_second": 1, "usual_requests_per_second": 8},
    )
    assert diagnosed(shortened(0.1)[0]) == (
        870,
        "tokens",
        {"tokens_per_second": 120, "usual_tokens_per_second": 1200},
    )


@table(
    ("other", "is_reported"),
    {
        "is well": ({}, True),
        "queues": ({"waiting": then(0, 3)}, False),
        "has just gone down": ({"problem": then(None, REFUSED)}, False),
        "hangs": ({"pace": then(1, 0)}, False),
        "went down long ago": ({"problem": then(None, REFUSED, 120)}, True),
        "is shutting down": ({"problem": then(None, REFUSED), "terminating": then(False, True)}, True),
        "has yet to start": ({"problem": REFUSED, "present": then(False, True)}, True),
    },
)
def test_it_is_not_blamed_on_the_clients_while_a_pod_is_in_trouble(other, is_reported):
    assert bool(alone(RULE, sent(0.1), sent(0.1, **other))) is is_reported


def test_it_gives_way_to_a_finding_that_the_pods_serve_less():
    findings = judge(rounds_of([sent(0.1)], 1200, 30), only(RULE, "throughput_collapse"))
    assert fired(findings) == [("throughput_collapse", "slow_steps")]


def test_a_fall_that_was_excused_is_not_reported_once_it_is_old():
    assert alone(RULE, sent(0.1, waiting=during(900, 1050, 3, 0)), seconds=1400) == []


def test_an_open_incident_outlasts_a_queue_and_a_partial_return():
    share = then(0.1, then(0.55, 0.9, 1500), 1200)
    assert timeline(alone(RULE, sent(share, waiting=then(0, 3, 1000)), seconds=1800)) == [
        (960, "warning"),
        (1530, "recovered"),
    ]


@pytest.mark.parametrize("seed", range(4))
def test_in_noise_only_the_outage_is_reported(seed):
    findings = alone(RULE, pod(running=10, pace=noisy(then(4, 0.2, 3600), 0.3, seed)), seconds=3900)
    assert timeline(findings) == [(3660, "warning")]


def test_traffic_that_always_swings_may_swing():
    assert alone(RULE, pod(running=40, pace=by_period(*[1.7] * 5, *[0.3] * 5)), seconds=3600) == []


def test_the_end_of_a_batch_job_is_no_drop():
    assert alone(RULE, pod(running=during(90, 900, 40, 0)), seconds=2400) == []


def test_traffic_that_stays_low_has_not_recovered():
    last = alone(RULE, sent(0.25), seconds=6000, interval=60)[-1]
    assert (last.resolution, last.diagnosis.evidence["requests_per_second"]) == ("superseded", 2)
    assert "was 8 requests/s" in last.diagnosis.summary
