import math
import random
from statistics import fmean, stdev

import pytest
from detectors.baselines.levels import Floor, Level, RollingMedian

from tests.detectors.cases import table


def taught(model, values, memory=120):
    for value in values:
        model.learn(value, memory)
    return model


def noise(count, mean=0.0, spread=0.05, seed=1):
    chance = random.Random(seed)
    return [chance.gauss(mean, spread) for _ in range(count)]


def test_a_young_level_is_the_plain_mean_and_spread():
    values = noise(40, 10, 2)
    level = taught(Level(), values)
    assert (level.samples, level.mean) == (40, pytest.approx(fmean(values)))
    assert level.spread == pytest.approx(stdev(values))


@pytest.mark.parametrize(("model", "middle"), [(Level, "mean"), (RollingMedian, "median")])
@pytest.mark.parametrize("spread", [0.02, 0.1, 0.4])
def test_the_spread_of_noise_is_learned_and_the_noise_is_then_no_alarm(model, middle, spread):
    level = taught(model(), noise(600, 3, spread))
    assert getattr(level, middle) == pytest.approx(3, abs=spread / 4)
    assert level.spread == pytest.approx(spread, rel=0.2)
    assert max(abs(level.score(value, 0.001)) for value in noise(500, 3, spread, seed=2)) < 1
    assert level.score(3 + 7 * spread, 0.001) > 1


def test_an_old_level_gives_each_new_value_one_share_of_its_memory():
    assert taught(Level(1000, 10), [20, 20], memory=10).mean == pytest.approx(11.9)


@table(
    ("level", "value", "score"),
    {
        "a steady signal, by the least margin": (Level(50, 10, 0), 16, 2),
        "a noisy one, by five spreads": (Level(50, 10, 9), 40, 2),
        "below the usual": (Level(50, 10, 9), 2.5, -0.5),
    },
)
def test_score(level, value, score):
    assert level.score(value, least_margin=3) == pytest.approx(score)


@pytest.mark.parametrize("stop", [1, 9, 33, 80])
@pytest.mark.parametrize(
    ("model", "stored"), [(Level, ("samples", "mean", "variance")), (RollingMedian, ("values", "memory"))]
)
def test_a_model_goes_on_exactly_from_what_is_stored(model, stored, stop):
    values = noise(30) + noise(60, 1)
    before = taught(model(), values[:stop], 20)
    after, unbroken = taught(model(*(getattr(before, name) for name in stored)), values[stop:], 20), model()
    assert after.score(3, 0.001) == taught(unbroken, values, 20).score(3, 0.001)


def test_a_signal_that_never_moves_has_no_spread():
    assert taught(Level(), [0.1] * 500).spread == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("at", [0, 6, 20])
def test_a_blip_hides_a_doubling_from_a_mean_but_not_from_a_median(at):
    values = noise(30)
    values[at : at + 3] = [math.log(4)] * 3
    plain, robust = (taught(model(), values).score(math.log(2), math.log(1.4)) for model in (Level, RollingMedian))
    assert plain < 1 < robust


@pytest.mark.parametrize("shift", [1, -1])
def test_a_median_takes_a_shift_for_normal_once_it_fills_most_of_the_window(shift):
    level = taught(RollingMedian(), noise(200) + noise(10, shift), memory=30)
    assert abs(level.median) < 0.1
    taught(level, noise(15, shift), memory=30)
    assert (level.median, level.spread) == (pytest.approx(shift, abs=0.1), pytest.approx(0.05, abs=0.05))


def test_a_floor_is_the_lowest_within_its_memory():
    floor = taught(Floor(), [1, 5, 90, 4], memory=3)
    assert (floor.lowest, floor.samples, floor.values, floor.score(3)) == (4, 3, [5, 90, 4], 0.75)
    assert taught(floor, [7, 8], memory=2).lowest == 7


def test_nothing_is_below_an_empty_floor_or_one_of_zero():
    assert Floor().score(0) == Floor([0.0]).score(0) == math.inf
