"""The requests in flight at each scrape, 5 s apart. Four are served a second, unless the case says otherwise."""

import random
from itertools import accumulate

from detectors.window.closed_loop import ClosedLoop
from tests.detectors.cases import series_of, table
from tests.scenes import START_MS


def after(in_flight, per_second=4):
    loop = ClosedLoop()
    for number in range(len(in_flight)):
        totals = series_of(running=in_flight[: number + 1][-37:])
        loop.observe(START_MS + 5000 * number, totals, per_second)
        if number % 6 == 0:
            loop.observe_period(totals, per_second)
    return loop


def swinging(middle, by):
    return [0, *[middle - by, middle, middle + by] * 7]


@table(
    ("in_flight", "per_second", "expected"),
    {
        "level, on an idle group": ([0] + [50] * 12, 4, True),
        "a health check was in flight before": ([1] + [50] * 12, 4, True),
        "its first reading is on the way up": ([0, 80, 100, 100], 99, True),
        "a few clients are between two requests": (swinging(1000, 4), 25, True),
        "its first requests end in waves": ([0, 7950, 8050], 50, True),
        "a handful of requests": ([0] + [4] * 12, 4, False),
        "the group was in use": ([9] + [50] * 12, 4, False),
        "it ramps up": ([0, *range(5, 50, 5)] + [50] * 12, 4, False),
        "one reading": ([0, 50], 99, False),
        "hardly any were served": ([0] + [50] * 12, 0.1, False),
        "it wanders as independent arrivals do": (swinging(25, 4), 4, False),
        "it wanders by more than the clients between two requests": (swinging(1000, 9), 4, False),
    },
)
def test_what_is_a_closed_loop(in_flight, per_second, expected):
    assert (after(in_flight, per_second).seen_at_ms == START_MS + 5000 * (len(in_flight) - 1)) is expected


def test_independent_clients_that_return_are_seldom_taken_for_a_loop_for_long():
    chance = random.Random(1)
    loops = (after([0, *(chance.gauss(64, 8) for _ in range(36))], 12) for _ in range(50))
    assert sum(loop.is_finishing(series_of(1)) for loop in loops) <= 10


@table(
    ("lasted", "later", "in_flight", "is_running", "is_finishing"),
    {
        "at its level": (200, 5, 98, True, False),
        "far below it": (200, 5, 30, True, True),
        "its last answers take minutes": (200, 300, 2, True, True),
        "long after": (200, 1200, 2, False, False),
        "something else adds to it": (200, 5, 150, False, False),
        "a short loop is not known to finish": (30, 30, 0, True, False),
        "and is soon forgotten": (30, 300, 0, False, False),
    },
)
def test_after_a_loop_of_a_hundred(lasted, later, in_flight, is_running, is_finishing):
    loop, totals = after([0] + [100] * (lasted // 5)), series_of(running=[in_flight])
    assert loop.is_running(loop.seen_at_ms + 1000 * later, totals) is is_running
    assert (is_running and loop.is_finishing(totals)) is is_finishing


def test_a_larger_loop_may_follow_at_once():
    assert after([0, *[50] * 30, 200]).is_running(START_MS + 155_000, series_of(running=[200]))


def test_a_loop_that_joins_other_traffic_is_seen_but_a_standing_queue_is_seldom_taken_for_one():
    def level_after_five_minutes(wander, seed=0):
        chance = random.Random(seed)
        queue = accumulate((chance.gauss(0, wander) for _ in range(60)), initial=400)
        return after([8] * 12 + list(queue), 1.6).possible_level

    assert level_after_five_minutes(0) == 400
    assert sum(bool(level_after_five_minutes(4, seed)) for seed in range(40)) <= 2
