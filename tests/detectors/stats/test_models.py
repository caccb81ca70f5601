import math
import random
from statistics import fmean, pstdev

import pytest

from detectors.stats.models import FadingNormal, Floor, LongMemory, RollingMedian

HOUR = 120  # In periods.


def taught(model, values, memory=HOUR):
    for value in values:
        model.learn(value, memory)
    return model


def noise(count, mean=0.0, spread=0.05, seed=1):
    chance = random.Random(seed)
    return [chance.gauss(mean, spread) for _ in range(count)]


def test_a_young_model_has_the_plain_mean_and_spread():
    values = noise(40, 10, 2)
    assert taught(FadingNormal(), values).reference == pytest.approx((fmean(values), pstdev(values)))


def test_an_old_model_gives_each_new_value_one_share_of_its_memory():
    assert taught(FadingNormal(1000, 10), [20, 20], memory=10).mean == pytest.approx(11.9)


@pytest.mark.parametrize("model", [FadingNormal, RollingMedian])
@pytest.mark.parametrize("spread", [0, 0.02, 0.4])
def test_the_spread_of_noise_is_learned_and_the_noise_is_then_no_alarm(model, spread):
    usual = taught(model(), noise(600, 3, spread)).reference
    assert usual == pytest.approx((3, spread), abs=spread / 4 + 1e-6)
    assert max(abs(usual.rise(value, 0.001)) for value in noise(500, 3, spread, seed=2)) < 1
    assert usual.rise(3.01 + 9 * spread, 0.001) > 1


@pytest.mark.parametrize("stop", [1, 9, 33, 1505, 4500])
@pytest.mark.parametrize(
    ("model", "stored"),
    [
        (FadingNormal, ("samples", "mean", "variance")),
        (RollingMedian, ("values", "memory")),
        (LongMemory, ("older", "newer", "seen", "variance")),
    ],
)
def test_a_model_goes_on_exactly_from_what_is_stored(model, stored, stop):
    values = noise(stop + 60)
    unbroken = taught(model(), values[:stop], 20)
    restored = model(*(getattr(unbroken, name) for name in stored))
    for value in values[stop:]:
        assert taught(restored, [value], 20).reference == taught(unbroken, [value], 20).reference


@pytest.mark.parametrize("at", [0, 20])
def test_a_blip_hides_a_doubling_from_a_mean_but_not_from_a_median(at):
    values = noise(30)
    values[at : at + 3] = [math.log(4)] * 3
    plain, robust = (taught(model(), values).reference for model in (FadingNormal, RollingMedian))
    assert plain.rise(math.log(2), math.log(1.4)) < 1 < robust.rise(math.log(2), math.log(1.4))


@pytest.mark.parametrize("shift", [1, -1])
def test_a_median_takes_a_shift_for_normal_once_it_fills_most_of_the_window(shift):
    model = taught(RollingMedian(), noise(200) + noise(10, shift), memory=30)
    assert abs(model.median) < 0.1
    assert taught(model, noise(15, shift), memory=30).reference == pytest.approx((shift, 0), abs=0.1)


def test_a_floor_is_the_lowest_within_its_memory():
    floor = taught(Floor(), [1, 5, 90, 4], memory=3)
    assert (floor.lowest, floor.values) == (4, [5, 90, 4])
    assert taught(floor, [7, 8], memory=2).lowest == 7


def test_a_long_memory_does_not_learn_a_slow_decay():
    values = [0.8] * 12 * HOUR + [0.8 - 0.1 * n / HOUR for n in range(4 * HOUR)]
    assert taught(FadingNormal(), values).mean < 0.55
    assert taught(LongMemory(), values).reference.value == 0.8


def test_a_long_memory_takes_the_nights_lower_values_for_usual():
    assert taught(LongMemory(), ([0.8] * 14 * HOUR + [0.5] * 10 * HOUR) * 2).reference.value == 0.5


def test_a_long_memory_learns_a_lasting_change_and_stays_small():
    model = taught(LongMemory(), [0.4] * 48 * HOUR + [0.8] * 48 * HOUR)
    assert model.reference.value == 0.8
    assert len(model.older + model.newer) < 500
