import math

import pytest

from detectors.diagnosis.leak import CACHE_PER_TOKEN, has_risen_steadily, unheld_cache
from detectors.stats.baselines import Learned
from detectors.stats.models import FadingNormal
from tests.detectors.cases import table
from tests.detectors.diagnosis.watching import history
from tests.scenes import Engine, Pod, cycle, pod

# Each of 8 requests has a prompt of 300 tokens and an answer of 150, so on average it holds 375.
USUAL = math.log(0.2 / (8 * 375))


def stairs(*percents, each=4):
    return [percent / 100 for percent in percents for _ in range(each)]


@table(
    ("floors", "expected"),
    {
        "a steady rise": (stairs(10, 20, 30, 40), True),
        "for only four minutes": (stairs(10, 20, 30, 40, each=2), False),
        "by too little": (stairs(1, 2, 3, 4), False),
        "one jump": (stairs(10, 10, 60, 60), False),
        "two bursts": (stairs(10, 30, 30, 60), True),
        "it fell on the way": (stairs(30, 60, 10, 40), False),
        "slowly, over an hour": (stairs(10, 13, 16, 19, each=30), True),
        "slowly, after an earlier high": (stairs(90, 10, 13, 16, 19, each=12), True),
    },
)
def test_a_rising_floor(floors, expected):
    assert has_risen_steadily(floors, [100 * floor for floor in floors], 30_000) is expected


@pytest.mark.parametrize(("first", "last", "expected"), [(1, 1.3, False), (1, 3, True), (4, 4, False), (4, 8, True)])
def test_a_floor_that_rises_only_with_the_load_is_no_leak(first, last, expected):
    assert has_risen_steadily(stairs(10, 20, 30, 40), [first] * 12 + [last] * 4, 30_000) is expected


@pytest.mark.parametrize(("periods", "expected"), [(3, False), (12, True)])
def test_a_rise_takes_several_periods_however_long_they_are(periods, expected):
    assert has_risen_steadily(range(2, 2 + periods), range(2, 2 + periods), 300_000) is expected


@pytest.mark.parametrize(("values", "held"), [({}, 8 * 375), ({"deferred": 2}, 10 * 375), ({"running": 0.3}, None)])
def test_the_cache_for_each_token_is_learned_under_load(values, held):
    learned = CACHE_PER_TOKEN.measure(history(pod(**values)).periods.kept[-1])
    assert learned == (held and pytest.approx(math.log(0.2 / held)))


@table(
    ("one", "samples", "floor"),
    {
        "the least in use while idle": (pod(running=cycle(0, 0, 8), cache=cycle(0.4, 0.3, 0.1)), 0, 0.3),
        "of the worst engine": (Pod([Engine(running=0, cache=0.1), Engine(running=0, cache=0.3)]), 0, 0.3),
        "a queue is not idle": (pod(running=0, waiting=1), 0, None),
        "under load, before the warm-up": (pod(cache=0.9), 2, None),
        "about what the load explains": (pod(cache=0.22), 20, 0),
        "far beyond it": (pod(cache=0.9), 20, pytest.approx(0.6, abs=0.1)),
    },
)
def test_cache_that_nothing_holds(one, samples, floor):
    seen = history(one)
    unheld = unheld_cache(seen, seen.periods.kept[-1], FadingNormal(samples, USUAL), 30_000)
    assert (unheld and unheld.floor) == floor


@pytest.mark.parametrize(("samples", "least", "most"), [(2, 2.9, 3.1), (20, 1, 1.5)])
def test_a_tripled_use_is_hardly_learned_once_the_baseline_is_known(samples, least, most):
    learned = Learned({CACHE_PER_TOKEN.name: FadingNormal(samples, USUAL)})
    assert least < math.exp(CACHE_PER_TOKEN.vet(USUAL + math.log(3), learned) - USUAL) < most
