"""Which stretches of the past the baselines take in. Each period's hit rate here is its end, in 10,000 s."""

import pytest
from detectors.baselines.learning import learn
from detectors.baselines.levels import Floor, Level
from detectors.baselines.named import Baseline, Baselines, is_warm, of_period

from detectors.window.group import Window
from tests.detectors.cases import table
from tests.scenes import CHAT, START_MS, Router, during, pod, rounds_of, second_of

WHEN = of_period(lambda period: round(period.hit_rate * 10_000))
OF_GROUP = Baseline("when", Floor, WHEN)
OF_POD = Baseline("pod_when", Floor, WHEN, is_per_pod=True)
REQUESTS = Baseline("requests", Floor, of_period(lambda period: round(period.requests)))
TRAFFIC = Baseline("traffic", Floor, lambda lesson, _: len(lesson.traffic) or None)
ROUTED = Baseline("routed", Floor, lambda lesson, _: lesson.router and lesson.router.requests)


def clocked(**values):
    return pod(hit_rate=lambda second: second / 10_000, **values)


def learned_from(*parts, seconds=301, pauses=lambda _: []):
    window, baselines = Window(CHAT), Baselines()
    for round_ in rounds_of(parts, seconds, 30):
        window.observe(round_.time_ms, round_)
        learn(baselines, [OF_GROUP, OF_POD, REQUESTS, TRAFFIC, ROUTED], window, pauses(second_of(round_)))
    return baselines


def test_a_group_learns_the_three_periods_before_those_that_are_judged():
    learned = learned_from(clocked(), clocked(), Router(requests_per_second=lambda second: second / 30)).group
    assert learned[OF_GROUP].values == [60, 90, 120, 150, 180]
    assert learned[REQUESTS].values == [2 * 3 * 48] * 5
    assert learned[TRAFFIC].values == [3] * 5
    assert learned[ROUTED].values == [60, 90, 120, 150, 180, 210]


def test_a_pod_learns_a_period_once_two_have_followed():
    assert learned_from(clocked(), seconds=181).of_pod("chat-0")[OF_POD].values == [30, 60, 90, 120]


def test_after_an_incident_nothing_that_it_touched_is_learned():
    baselines = learned_from(clocked(), seconds=481, pauses=during(240, 241, [(None, START_MS)], []))
    assert baselines.group[OF_GROUP].values == [60, 90, 330, 360]


def test_a_pods_incident_leaves_out_that_pod_and_the_groups_traffic():
    baselines = learned_from(clocked(), clocked(), seconds=481, pauses=during(240, 241, [("chat-0", START_MS)], []))
    assert baselines.group[REQUESTS].values == [288] * 2 + [144] * 7 + [288] * 2
    assert baselines.group[TRAFFIC].samples == 4
    assert baselines.of_pod("chat-0")[OF_POD].values == [30, 60, 90, 120, 150, 390, 420]


@pytest.mark.parametrize(("age_seconds", "samples"), [(3599, 0), (3600, 5)])
def test_an_incident_of_an_hour_is_the_new_normal(age_seconds, samples):
    baselines = learned_from(clocked(), pauses=lambda second: [(None, START_MS + 1000 * (second - age_seconds))])
    assert baselines.group[OF_GROUP].samples == samples


@pytest.mark.parametrize(("running", "samples"), [(0.8, 0), (0.85, 5)])
def test_fewer_than_fifteen_requests_teach_nothing(running, samples):
    assert learned_from(clocked(running=running)).group[OF_GROUP].samples == samples


@pytest.mark.parametrize(("pods", "sampled"), [(1, 1), (7, 7), (8, 4), (30, 8)])
def test_the_step_cost_is_learned_from_at_most_eight_pods(pods, sampled):
    assert learned_from(*(clocked() for _ in range(pods)), seconds=181).step_time.cost.samples == sampled


@table(
    ("period_seconds", "samples"),
    {"seven minutes": (30, 14), "of longer periods": (60, 7), "and six at least": (300, 6)},
)
def test_warming_up_takes(period_seconds, samples):
    assert [is_warm(Level(count), period_seconds * 1000) for count in (samples - 1, samples)] == [False, True]
