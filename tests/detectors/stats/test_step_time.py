"""The engine here takes 10 ms for a step, and 0.1 ms more for each token in it."""

import math
import random
from statistics import linear_regression

import pytest
from detectors.baselines.step_time import StepCost, StepTime
from detectors.window.work import Work

from detectors.window.periods import Period, combined
from tests.detectors.cases import table


def true_gap(tokens):
    return 0.01 + 0.0001 * tokens


def points(count, spread=0.0, seed=1):
    chance = random.Random(seed)
    loads = [chance.uniform(100, 300) for _ in range(count)]
    return [(tokens, true_gap(tokens) * chance.gauss(1, spread)) for tokens in loads]


def cost_of(some):
    cost = StepCost()
    for point in some:
        cost.learn(*point, memory=1000)
    return cost


def period(tokens, gap):
    generated = 30 * tokens / gap
    work = Work(
        {"generation_tokens": generated, "token_gap_seconds_count": generated, "token_gap_seconds_sum": generated * gap}
    )
    return Period(work, 30, 30, 0, None, True)


def taught(model, some, factor=1):
    for tokens, gap in some:
        model.learn([period(tokens, gap * factor)], combined([period(tokens, gap * factor)]), 120)
    return model


@pytest.mark.parametrize("tokens", [20, 200, 900])
def test_an_exact_line_is_learned(tokens):
    assert cost_of(points(10)).expected_gap(tokens) == pytest.approx(true_gap(tokens))


@pytest.mark.parametrize("count", [5, 40, 400])
@pytest.mark.parametrize("away", [-150, 300])
def test_in_noise_the_gap_errs_high_by_two_standard_errors_of_the_slope(count, away):
    some = points(count, spread=0.05)
    cost, (slope, fixed) = cost_of(some), linear_regression(*zip(*some, strict=True))
    residual = sum((gap - fixed - slope * tokens) ** 2 for tokens, gap in some)
    error = math.sqrt(residual / sum((tokens - cost.tokens) ** 2 for tokens, _ in some) / (min(count, 100) - 2))
    tokens = cost.tokens + away
    assert cost.expected_gap(tokens) == pytest.approx(fixed + slope * tokens + 2 * error * abs(away))


@table(
    ("learned", "tokens", "gap"),
    {
        "one load: a fuller step costs a little more": ([(100, 0.02)] * 9, 1600, 0.04),
        "and an emptier one no less": ([(100, 0.02)] * 9, 10, 0.02),
        "two points make no line": ([(50, 0.01), (150, 0.03)], 1600, 0.04),
        "no tokens at all": ([(0, 0.02)] * 9, 100, 0.02),
        "load never makes steps quicker": ([(100, 0.03), (200, 0.02), (300, 0.01)], 900, 0.02),
        "a twentieth of a step is always fixed": ([(150, 0.01), (200, 0.02), (250, 0.03)], 0, 0.001),
    },
)
def test_expected_gap_where_no_line_can_be_trusted(learned, tokens, gap):
    assert cost_of(learned).expected_gap(tokens) == pytest.approx(gap)


LINE = [(100, 0.02), (200, 0.03), (300, 0.04)]


@table(
    ("tokens", "gap", "score"),
    {
        "on the line": (600, 0.07, 1),
        "twice as slow": (200, 0.06, 2),
        "fuller steps without more throughput excuse only a tenth": (600, 0.09, 3 / 1.1),
        "a tenth more throughput excuses its fourth power": (660, 0.09, 3 / 1.1 / 1.1**4),
    },
)
def test_score(tokens, gap, score):
    assert cost_of(LINE).score(tokens, gap) == pytest.approx(score)


@pytest.mark.parametrize(
    ("slower", "busier", "surprise"),
    [
        *[(1.39, 1, 0), (1.41, 1, 1), (1.39, 0.5, 0), (2.7, 2, 0), (2.9, 2, 1)],
        *[(0.72, 1, 0), (0.7, 1, -1), (0.72, 2, 0), (0.36, 0.5, 0), (0.35, 0.5, -1)],
    ],
)
def test_a_surprise_is_a_change_in_step_time_beyond_that_in_throughput(slower, busier, surprise):
    assert cost_of(LINE).surprise(200 * slower * busier, 0.03 * slower) == surprise


@pytest.mark.parametrize("tokens", [50, 500])
def test_a_scaled_cost_is_that_of_a_slower_engine(tokens):
    some = points(20, spread=0.05)
    slower = cost_of([(load, 3 * gap) for load, gap in some])
    assert cost_of(some).scaled(3).expected_gap(tokens) == pytest.approx(slower.expected_gap(tokens))


def scores(model, factor):
    return [model.score(period(tokens, gap * factor), math.log(1.4)) for tokens, gap in points(50, 0.03, seed=2)]


@pytest.mark.parametrize("seed", range(3))
def test_in_noise_load_is_no_regression_and_a_doubling_is(seed):
    model = taught(StepTime(), points(60, 0.03, seed))
    assert max(scores(model, 1)) < 1 < min(scores(model, 2))


@table(
    ("history", "normal"),
    {
        "a cold start is forgotten": ([(4, 3), (20, 1)], 1),
        "a short regression is not learned": ([(40, 1), (10, 2.5)], 1),
        "a lasting one is": ([(40, 1), (20, 2.5)], 2.5),
        "and so is a speed-up": ([(40, 1), (20, 0.4)], 0.4),
    },
)
def test_what_becomes_the_normal(history, normal):
    model = StepTime()
    for count, factor in history:
        taught(model, [(200, 0.03)] * count, factor)
    assert model.cost.expected_gap(200) == pytest.approx(0.03 * normal)
    # The spread is wide until the values of the other level have left most of the window.
    taught(model, [(200, 0.03)] * 25, normal)
    assert model.score(period(200, 0.06 * normal), math.log(1.4)) > 1


def test_nothing_is_scored_before_anything_is_learned():
    assert StepTime().score(period(200, 9), 0.3) == 0
