"""Seeded draws. A normal variable exceeds 2 standard deviations 2.3% of the time, and 3 of them 0.13% of the time."""

import numpy as np
import pytest

from detectors.stats import noise

DRAWS = 20_000


@pytest.fixture
def chance():
    return np.random.default_rng(1)


@pytest.mark.parametrize("mean", [5, 400])
def test_the_errors_are_those_of_random_counts_and_shares(chance, mean):
    counts, shares = chance.poisson(mean, DRAWS), chance.binomial(mean, 0.3, DRAWS) / mean
    stated = noise.count_error(mean), noise.relative_error(mean), noise.share_error(0.3, mean)
    assert stated == pytest.approx((counts.std(), counts.std() / mean, shares.std()), rel=0.05)


@pytest.mark.parametrize(("mean", "readings"), [(5, 1), (200, 1), (10, 12)])
def test_equal_counts_lie_a_standard_normal_distance_apart(chance, mean, readings):
    pairs = chance.poisson(mean * readings, (DRAWS, 2)) / readings
    apart = np.array([noise.counts_apart(*pair, readings) for pair in pairs.tolist()])
    assert (apart.mean(), apart.std()) == pytest.approx((0, 1), abs=0.05)
    assert 0.015 < (apart > 2).mean() < 0.03
    assert (apart > 3).mean() < 0.003
    assert apart.max() < 5


@pytest.mark.parametrize(
    ("true_share", "count", "deviations", "least", "most"),
    [(0.05, 2000, 2, 0.015, 0.03), (0.05, 2000, 3, 0, 0.003), (0.05, 60, 2, 0, 0.05), (0.25, 60, 2, 0.98, 1)],
)
def test_how_often_a_share_is_above_a_limit_of_5_percent(chance, true_share, count, deviations, least, most):
    shares = (chance.binomial(count, true_share, DRAWS) / count).tolist()
    assert least <= np.mean([noise.is_share_above(share, count, 0.05, deviations) for share in shares]) <= most


def test_no_events_prove_nothing():
    assert not noise.is_share_above(1, 0, 0.05, 0)
    assert (noise.share_error(0.5, 0), noise.relative_error(0)) == (np.inf, 1)


@pytest.mark.parametrize("count", [30, 3000])
def test_noise_never_makes_a_fall_and_a_collapse_always_does(chance, count):
    margin = noise.margin_of_fall(0.6, 0.1, noise.share_error(0.6, count))
    assert 0.6 - chance.binomial(count, 0.6, DRAWS).min() / count < margin < 0.6


def test_a_fall_must_be_large_however_many_the_events_and_a_collapse_counts_however_few():
    assert noise.margin_of_fall(0.6, 0.1, error=0) == 0.1
    assert noise.margin_of_fall(0.6, 0.1, error=9) < 0.6
