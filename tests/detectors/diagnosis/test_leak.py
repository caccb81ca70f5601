import math

import pytest
from detectors.analysis.leak import CACHE_PER_TOKEN, has_risen_steadily, unheld_cache
from detectors.baselines.levels import Level
from detectors.baselines.named import Learned, Lesson

from tests.detectors.cases import table, window_after
from tests.scenes import Engine, Pod, cycle, pod, rounds_of


def stairs(*percents, each=3):
    return [percent / 100 for percent in percents for _ in range(each)]


@table(
    ("floors", "expected"),
    {
        "a steady rise": (stairs(10, 12, 14, 16), True),
        "for less than twelve periods": (stairs(10, 20, 30, 40)[1:], False),
        "by too little": (stairs(10, 11, 13, 14), False),
        "one jump": (stairs(10, 10, 60, 60), False),
        "two bursts": (stairs(10, 17, 17, 60), True),
        "one of them slight": (stairs(10, 15, 15, 60), False),
        "it fell on the way": (stairs(10, 30, 29, 60), False),
        "slowly, over 24 minutes": (stairs(90, 10, 12, 14, 16, each=12), True),
        "over all that is remembered": (stairs(10, 12, 14, 16, each=30), True),
    },
)
def test_a_rising_floor(floors, expected):
    assert has_risen_steadily(floors, [100 * floor for floor in floors], 30_000) is expected


@pytest.mark.parametrize(
    ("first", "last", "expected"), [(1, 1.79, False), (1, 1.8, True), (4, 4.9, False), (4, 5, True)]
)
def test_a_floor_that_rises_only_with_the_load_is_no_leak(first, last, expected):
    assert has_risen_steadily(stairs(10, 20, 30, 40), [first] * 9 + [last] * 3, 30_000) is expected


def history(one):
    return window_after(rounds_of([one], 125)).pods["chat-0"]


# Each request has a prompt of 300 tokens and an answer of 150, so on average it holds 375.
@pytest.mark.parametrize(("values", "held"), [({}, 8 * 375), ({"deferred": 2}, 10 * 375), ({"running": 0.9}, None)])
def test_the_cache_for_each_token_is_learned_under_load(values, held):
    learned = CACHE_PER_TOKEN.measure(Lesson(history(pod(**values)).periods.kept[-1]), Learned())
    assert learned == (held and pytest.approx(math.log(0.2 / held)))


@table(
    ("one", "samples", "unheld"),
    {
        "the least in use while idle": (pod(running=cycle(0, 0, 8), cache=cycle(0.4, 0.3, 0.1)), 0, (0.3, 31)),
        "of the worst engine": (Pod([Engine(running=0, cache=0.1), Engine(running=0, cache=0.3)]), 0, (0.3, 31)),
        "a queue is not idle": (pod(running=0, waiting=1), 0, None),
        "under load, before the warm-up": (pod(cache=0.9), 5, None),
        "within what the estimate may err by": (pod(cache=0.27), 6, (0, 1.35)),
        "beyond it": (pod(cache=0.5), 6, (0.22, 2.5)),
    },
)
def test_cache_that_nothing_holds(one, samples, unheld):
    assert unheld_cache(history(one), Level(samples, math.log(0.2 / 3000)), 30_000) == pytest.approx(unheld)


@pytest.mark.parametrize(("samples", "learned"), [(5, math.log(3)), (6, math.log(1.15) + 0.1)])
def test_a_leak_is_hardly_learned(samples, learned):
    usual = Level(samples, math.log(0.2 / 3000), 0.01)
    lesson = Lesson(history(pod(cache=0.6)).periods.kept[-1])
    assert CACHE_PER_TOKEN.measure(lesson, Learned({CACHE_PER_TOKEN.name: usual})) - usual.mean == pytest.approx(
        learned
    )


@pytest.mark.parametrize(("period_seconds", "periods"), [(20, 18), (40, 9), (60, 8)])
def test_a_rise_takes_six_minutes_and_eight_periods(period_seconds, periods):
    rising = [[2 + n for n in range(count)] for count in (periods - 1, periods)]
    assert [has_risen_steadily(each, each, period_seconds * 1000) for each in rising] == [False, True]
