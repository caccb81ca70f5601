"""A pod finishes 1.6 requests a second, so a queue of 48 means a wait of 30 s."""

import pytest

from detectors.signals import Histogram
from tests.detectors.cases import alone, by_period, cause_of, counting, diagnosed, only, table, then, timeline
from tests.scenes import cycle, during, judge, pod, rounds_of

RULE = "queue_delay"


def played(seconds=400, interval=30, **values):
    return alone(RULE, pod(**values), seconds=seconds, interval=interval)


def about(depth):
    """As independent clients make it, and not a batch job."""
    return lambda second: (depth(second) if callable(depth) else depth) + by_period(-5, 5)(second)


@table(
    ("values", "one", "other"),
    {
        "half a minute": (lambda x: {"waiting": x}, (47, None), (49, "warning")),
        "in a queue that never empties": (
            lambda x: {"waiting": cycle(99, 99, x), "interval": 5},
            (0, None),
            (1, "warning"),
        ),
        "two minutes": (lambda x: {"waiting": about(x)}, (191, "warning"), (193, "critical")),
        "a batch job's wait is only noted": (
            lambda x: {"running": then(x, 8, 60), "waiting": then(0, 100, 60)},
            (0, "info"),
            (2, "warning"),
        ),
        "unless it is minutes behind many batches": (
            lambda x: {"running": then(0, 80, 60), "waiting": then(0, x, 60), "pace": 0.1},
            (240, "info"),
            (241, "warning"),
        ),
        "five must have left in three minutes": (
            lambda x: {"waiting": 50, "pace": x, "seconds": 270},
            (0.017, "warning"),
            (0.018, "critical"),
        ),
        "nor is a queue that drains": (lambda x: {"waiting": lambda s: 900 - x * s}, (1, "warning"), (0.2, "critical")),
        "with few served, only after 5 min": (
            lambda x: {"waiting": about(50), "pace": 0.01, "seconds": x},
            (270, "warning"),
            (400, "critical"),
        ),
    },
)
def test_where_a_wait_begins_to_count(values, one, other):
    def severity(x):
        return next((finding.diagnosis.severity for finding in reversed(played(**values(x)))), None)

    assert [severity(one[0]), severity(other[0])] == [one[1], other[1]]


def test_a_wait_that_falls_a_little_below_a_limit_changes_nothing():
    depths = [260, 150, 70, 38, 10]
    findings = played(1500, waiting=about(lambda second: depths[second // 300]))
    assert [(second // 300, state) for second, state in timeline(findings)] == [
        (0, "critical"),
        (2, "warning"),
        (4, "recovered"),
    ]


@pytest.mark.parametrize(
    ("deferred", "running", "prompt_ratio", "cause"),
    [
        (19, 2, 30, "standing_queue"),
        (20, 2, 30, "deferred"),
        (80, 2, 2, "standing_queue"),
        (80, 8, 2, "standing_queue"),
    ],
)
def test_a_quarter_deferred_is_the_cause_unless_a_cap_holds_them(deferred, running, prompt_ratio, cause):
    assert cause_of(played(waiting=80, deferred=deferred, running=running, prompt_ratio=prompt_ratio)) == cause


def observed(slow_share, waiting=1):
    """That share of the requests waits between 20 and 60 s."""
    rounds = rounds_of([pod(running=4, waiting=waiting)], 300, 30)
    for engine in (round_.pods[0].engines[0] for round_ in rounds):
        count = engine.finished
        engine.queue_seconds = Histogram(0, count, [20.0, 60.0], [count * (1 - slow_share), count])
    return judge(rounds, only(RULE))


def test_the_slowest_tenth_counts_while_any_still_wait():
    assert observed(0.13) == observed(0.2, waiting=0) == []
    assert diagnosed(observed(0.2)[0]) == (
        0,
        "slow_queue",
        {"queue_p90_seconds": 40, "expected_wait_seconds": 1.25, "waiting": 1},
    )


def test_the_backlog_of_a_stall_is_named_as_such_and_pages_nobody():
    recovering = pod(pace=during(100, 200, 0, 1), waiting=then(0, lambda second: 900 - second // 2, 200))
    stall, *_, delay = judge(rounds_of([recovering], 500, 10), only(RULE, "engine_stall"))
    assert (delay.diagnosis.cause, delay.diagnosis.severity, delay.related) == (
        "backlog",
        "warning",
        (stall.incident_id,),
    )


@pytest.mark.parametrize(("deferred", "incidents"), [(0, 2), (60, 1)])
def test_a_deferred_queue_that_is_back_within_minutes_is_the_same_incident(deferred, incidents):
    values = {"running": then(8, 4, 30), "waiting": during(400, 640, 0, 60)}
    findings = played(1200, deferred=during(400, 640, 0, deferred), **values)
    assert sum(finding.status == "firing" for finding in findings) == incidents


@table(
    ("values", "severities"),
    {
        "it joins other traffic": ({"waiting": then(0, 400, 120)}, {"warning"}),
        "it ramps up": ({"waiting": lambda second: min(400, max(0, 5 * (second - 120)))}, {"warning"}),
        "others wait behind it": ({"waiting": then(0, cycle(400, 385, 410, 390, 415), 120)}, {"critical"}),
        "a limit turns them away": ({"waiting": then(0, 400, 120), "server_errors_per_second": 1}, {"critical"}),
        "more is added": ({"waiting": then(0, then(400, about(600), 400), 120)}, {"warning", "critical"}),
        "nobody saw it begin": ({"waiting": 400}, {"critical"}),
    },
)
def test_a_fixed_number_in_flight_does_not_page(values, severities):
    assert {finding.diagnosis.severity for finding in played(700, 5, **values)} == severities


@pytest.mark.parametrize(("per_call", "lasts", "opens"), [(1, 200, True), (8, 200, False), (8, 400, True)])
def test_a_wait_behind_calls_of_many_inputs_must_last_longer(per_call, lasts, opens):
    rounds = rounds_of([pod(waiting=during(200, 200 + lasts, about(80), 0))], 700, 30)
    assert bool(judge(counting(rounds, http_requests=1.6 / per_call), only(RULE))) == opens
