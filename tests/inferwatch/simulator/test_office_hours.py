"""Several simulated days, which are too long for the healthy runs of `make accuracy`."""

from functools import partial

import pytest

from benchmarks.simulated_scores import rounds_of, second_of
from inferwatch.simulator.scenario import Scenario
from inferwatch.simulator.world import Shape
from tests.scenes import judge

HOUR, DAY = 3600, 86_400
BUSY_RATE, THIN_RATE = 1.5, 0.1
LOSS_AT = 3 * DAY + 13 * HOUR


def office_days(seed):
    """Traffic is busy from 9 to 18 h and thin otherwise. On the fourth day it is lost for half an hour at 13 h."""
    scenario = Scenario(Shape(seed, pods=2), None, 60, 4 * DAY)
    world = scenario.world
    world.traffic.output_tokens, world.traffic.requests_per_second = 80, THIN_RATE
    for midnight in range(0, scenario.seconds, DAY):
        world.change(midnight + 9 * HOUR, midnight + 18 * HOUR, world.traffic, "requests_per_second", BUSY_RATE)
    world.at(LOSS_AT, partial(setattr, world.traffic, "requests_per_second", 0))
    world.at(LOSS_AT + HOUR / 2, partial(setattr, world.traffic, "requests_per_second", BUSY_RATE))
    return scenario


@pytest.mark.slow
def test_the_evening_fall_is_quiet_from_the_third_day_and_a_loss_at_midday_is_found():
    opened = {}
    for finding in judge(list(rounds_of(office_days(seed=0)))):
        assert finding.rule == "traffic_drop"
        opened.setdefault(finding.incident_id, second_of(finding))
    [second] = (second for second in opened.values() if second >= 2 * DAY)
    assert LOSS_AT < second <= LOSS_AT + 600
