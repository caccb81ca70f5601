"""Which stretches of the past the baselines take in. Each period's hit rate here is its end, in 10,000 s."""

import pytest

from detectors.stats.baselines import Baseline, Baselines
from detectors.stats.learning import Pause, learn
from detectors.stats.models import Floor, LongMemory
from detectors.stats.step_time import PODS_FITTED
from detectors.window.group import Window
from tests.scenes import CHAT, START_MS, Router, during, pod, rounds_of, second_of

OF_GROUP = Baseline("when", Floor, lambda period: round(period.hit_rate * 10_000))
OF_POD = Baseline("pod_when", Floor, OF_GROUP.measure, "pod")
REQUESTS = Baseline("requests", Floor, lambda period: round(period.requests))
LONG = Baseline("long", LongMemory, OF_GROUP.measure)
TRAFFIC = Baseline("traffic", Floor, len, "traffic")
ROUTED = Baseline("routed", Floor, lambda period: period.requests, "router")
DECLARED = {"group": [OF_GROUP, REQUESTS, LONG], "pod": [OF_POD], "traffic": [TRAFFIC], "router": [ROUTED]}


def clocked(**values):
    return pod(hit_rate=lambda second: second / 10_000, **values)


def learned_from(*parts, seconds=301, pauses=lambda _: []):
    window, baselines = Window(CHAT), Baselines()
    for round_ in rounds_of(parts, seconds, 30):
        window.observe(round_.time_ms, round_)
        learn(baselines, DECLARED, window, pauses(second_of(round_)))
    return baselines


def test_a_group_learns_only_the_periods_before_those_that_are_judged():
    learned = learned_from(clocked(), clocked(), Router(requests_per_second=lambda second: second / 30)).group
    assert learned[OF_GROUP].values == [60, 90, 120, 150, 180]
    assert learned[REQUESTS].values == [2 * 3 * 48] * 5
    assert learned[TRAFFIC].values == [3] * 5
    assert learned[ROUTED].values == [60, 90, 120, 150, 180, 210]


def test_a_pod_learns_sooner():
    assert learned_from(clocked(), seconds=181).of_pod("chat-0")[OF_POD].values == [30, 60, 90, 120]


def test_after_an_incident_nothing_that_it_touched_is_learned():
    baselines = learned_from(clocked(), seconds=481, pauses=during(240, 241, [Pause(None, START_MS)], []))
    assert baselines.group[OF_GROUP].values == [60, 90, 330, 360]


def test_a_pods_incident_leaves_out_that_pod_and_the_groups_traffic():
    pauses = during(240, 241, [Pause("chat-0", START_MS)], [])
    baselines = learned_from(clocked(), clocked(), seconds=481, pauses=pauses)
    assert baselines.group[REQUESTS].values == [288] * 2 + [144] * 7 + [288] * 2
    assert baselines.group[TRAFFIC].samples == 4
    assert baselines.of_pod("chat-0")[OF_POD].values == [30, 60, 90, 120, 150, 390, 420]


@pytest.mark.parametrize(("age_minutes", "is_learned"), [(20, False), (120, True)])
def test_an_old_incident_is_the_new_normal(age_minutes, is_learned):
    baselines = learned_from(clocked(), pauses=lambda _: [Pause(None, START_MS - 60_000 * age_minutes)])
    assert bool(baselines.group[OF_GROUP].samples) is is_learned


@pytest.mark.parametrize(("of_its_rule", "is_kept"), [([LONG, OF_GROUP], False), ([], True)])
def test_a_new_normal_clears_the_long_memory_of_its_own_rule(of_its_rule, is_kept):
    pauses = during(900, 901, [Pause(None, 0, of_its_rule)], [])
    learned = learned_from(clocked(), seconds=901, pauses=pauses).group
    assert (bool(learned[LONG].samples), learned[OF_GROUP].lowest) == (is_kept, 60)


@pytest.mark.parametrize(("running", "is_learned"), [(0.3, False), (2, True)])
def test_a_handful_of_requests_teaches_nothing(running, is_learned):
    assert bool(learned_from(clocked(running=running)).group[OF_GROUP].samples) is is_learned


def test_the_step_cost_is_learned_from_a_sample_of_a_large_group():
    assert 1 < learned_from(*(clocked() for _ in range(30)), seconds=181).step_time.cost.samples <= PODS_FITTED
