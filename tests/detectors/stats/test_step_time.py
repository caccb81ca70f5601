"""The engine here takes 10 ms for a step, and 0.1 ms more for each token in it."""

import random
from statistics import linear_regression

import pytest

from detectors.stats.step_time import StepCost, StepTime
from detectors.window.periods import period_of
from tests.detectors.cases import table

LINE = [(100, 0.02), (200, 0.03), (300, 0.04)]


def points(count, spread=0.0, seed=1):
    chance = random.Random(seed)
    loads = [chance.uniform(150, 250) for _ in range(count)]
    return [(tokens, (0.01 + 0.0001 * tokens) * chance.gauss(1, spread)) for tokens in loads]


def cost_of(some):
    cost = StepCost()
    cost.learn(some, memory=1000)
    return cost


def period(tokens, gap):
    generated = 30 * tokens / gap
    gaps = {"token_gap_seconds_count": generated, "token_gap_seconds_sum": generated * gap}
    return period_of({"generation_tokens": generated, "seconds": 30, "engine_seconds": 30, **gaps})


def taught(model, some, factor=1):
    for tokens, gap in some:
        model.learn([period(tokens, gap * factor)], period(tokens, gap * factor), 120)
    return model


def test_an_exact_line_is_learned():
    assert [cost_of(points(10)).expected_gap(tokens) for tokens in (20, 900)] == pytest.approx([0.012, 0.1])


@pytest.mark.parametrize("tokens", [50, 500])
def test_in_noise_the_expected_gap_errs_high_and_less_so_with_more_points(tokens):
    def beyond_the_fit(some):
        slope, fixed = linear_regression(*zip(*some, strict=True))
        return cost_of(some).expected_gap(tokens) - fixed - slope * tokens

    assert beyond_the_fit(points(8, 0.05)) > beyond_the_fit(points(400, 0.05)) > 0


@table(
    ("learned", "tokens", "least", "most"),
    {
        "one load: a fuller step costs a little more": ([(100, 0.02)] * 9, 1600, 0.03, 0.06),
        "and an emptier step no less": ([(100, 0.02)] * 9, 10, 0.02, 0.02),
        "two points make no line": ([(50, 0.01), (150, 0.03)], 1600, 0.03, 0.06),
        "no tokens at all": ([(0, 0.02)] * 9, 100, 0.02, 0.02),
        "load never makes steps quicker": ([(100, 0.03), (200, 0.02), (300, 0.01)], 900, 0.02, 0.02),
        "an empty step still takes time": ([(150, 0.01), (200, 0.02), (250, 0.03)], 0, 0.0001, 0.01),
    },
)
def test_the_expected_gap_where_no_line_can_be_trusted(learned, tokens, least, most):
    assert least <= round(cost_of(learned).expected_gap(tokens), 6) <= most


@table(
    ("tokens", "gap", "is_slow", "surprise"),
    {
        "as usual": (200, 0.03, False, 0),
        "slower, with much more throughput": (400, 0.045, False, 0),
        "quicker, with much less throughput": (40, 0.014, False, 0),
        "twice as slow": (200, 0.06, True, 1),
        "steps that are fuller only because they are slow": (800, 0.12, True, 1),
        "twice as quick": (100, 0.015, False, -1),
    },
)
def test_only_more_throughput_excuses_slower_steps(tokens, gap, is_slow, surprise):
    assert (cost_of(LINE).score(tokens, gap) > 1.5, cost_of(LINE).surprise(tokens, gap)) == (is_slow, surprise)


@pytest.mark.parametrize("tokens", [50, 500])
def test_a_scaled_cost_is_that_of_a_slower_engine(tokens):
    some = points(20, spread=0.05)
    slower = cost_of([(load, 3 * gap) for load, gap in some])
    assert cost_of(some).scaled(3).expected_gap(tokens) == pytest.approx(slower.expected_gap(tokens))


@pytest.mark.parametrize("seed", range(3))
def test_in_noise_load_is_no_regression_and_a_doubling_is(seed):
    model, later = taught(StepTime(), points(60, 0.03, seed)), points(50, 0.03, seed=9)
    usual, doubled = ([model.score(period(tokens, gap * factor)) for tokens, gap in later] for factor in (1, 2))
    assert max(usual) < 1 < min(doubled)


@table(
    ("history", "normal"),
    {
        "a cold start is forgotten": ([(4, 3), (20, 1)], 1),
        "a short regression is not learned": ([(40, 1), (8, 2.5)], 1),
        "a lasting regression is": ([(40, 1), (30, 2.5)], 2.5),
        "and so is a speed-up": ([(40, 1), (30, 0.4)], 0.4),
    },
)
def test_what_becomes_the_normal(history, normal):
    model = StepTime()
    for count, factor in history:
        taught(model, [(200, 0.03)] * count, factor)
    assert model.cost.expected_gap(200) == pytest.approx(0.03 * normal)
    # The spread is wide until the values of the other level have left most of the window.
    assert taught(model, [(200, 0.03)] * 40, normal).score(period(200, 0.06 * normal)) > 1


def test_nothing_is_scored_before_anything_is_learned():
    assert StepTime().score(period(200, 9)) == 0
