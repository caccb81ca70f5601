"""The requests in flight at each scrape, 5 s apart. Four are served a second, unless the case says otherwise."""

import random
from itertools import accumulate

from detectors.window.batch import BatchJob, joined_level

from tests.detectors.cases import series_of, table
from tests.scenes import START_MS


def after(in_flight, per_second=4):
    job = BatchJob()
    for count in range(1, len(in_flight) + 1):
        job.observe(START_MS + 5000 * (count - 1), series_of(running=in_flight[:count][-37:]), per_second)
    return job


def is_level_now(in_flight, per_second=4):
    return after(in_flight, per_second).seen_at_ms == START_MS + 5000 * (len(in_flight) - 1)


def swinging(middle, by):
    return [0, *[middle - by, middle, middle + by] * 7]


@table(
    ("arguments", "no", "yes"),
    {
        "eight in flight": (lambda x: ([0] + [x] * 9,), 7, 8),
        "on an idle group": (lambda x: ([x] + [50] * 9,), 2, 1),
        "within two readings": (lambda x: ([0] + [5] * x + [50] * 9,), 3, 2),
        "for two readings": (lambda x: ([0] + [50] * x, 99), 1, 2),
        "the first of which may be on the way up": (lambda x: ([0, 80] + [100] * x, 99), 1, 2),
        "while twenty were served": (lambda x: ([0] + [50] * 9, x), 0.49, 0.5),
        "apart from those in transit": (lambda x: (swinging(1000, x),), 2.8, 2.6),
        "who are more if it is fast": (lambda x: (swinging(1000, x), 25), 6.8, 6.7),
        "and two if it is slow": (lambda x: (swinging(1000, x), 0.5), 1.4, 1.3),
        "steadier than chance arrivals": (lambda x: (swinging(25, x),), 1.4, 1.3),
        "its first requests end in waves": (lambda x: ([0, 8000 - x, 8000 + x], 50), 110, 106),
        "but not for long": (lambda x: ([0, *[7950, 8000, 8050] * x], 50), 3, 2),
        "with more room over few readings": (lambda x: ([0, 1000 - x, 1000 + x], 400), 20, 12.8),
    },
)
def test_what_a_batch_job_takes(arguments, no, yes):
    assert [is_level_now(*arguments(x)) for x in (no, yes)] == [False, True]


def test_independent_clients_that_return_are_seldom_taken_for_one_for_long():
    chance = random.Random(1)
    jobs = (after([0, *(chance.gauss(64, 8) for _ in range(36))], 12) for _ in range(50))
    assert sum(job.is_winding_down(START_MS + 185_000, 0) for job in jobs) <= 2


@table(
    ("lasted", "later", "in_flight", "under_way", "winding_down"),
    {
        "at its level": (120, 5, 70, True, False),
        "below it": (120, 5, 69, True, True),
        "for ten minutes": (120, 600, 0, True, True),
        "and no longer": (120, 601, 0, False, False),
        "a tenth more": (120, 5, 111, True, False),
        "something else adds to it": (120, 5, 112, False, False),
        "a short one counts for two minutes": (115, 120, 0, True, False),
        "only": (115, 121, 0, False, False),
    },
)
def test_after_a_job_of_a_hundred(lasted, later, in_flight, under_way, winding_down):
    job = after([0, 100, 100] + [100] * (lasted // 5))
    now_ms = job.seen_at_ms + 1000 * later
    assert (job.is_under_way(now_ms, in_flight), job.is_winding_down(now_ms, in_flight)) == (under_way, winding_down)


def test_a_larger_job_may_follow_at_once():
    assert after([0, *[50] * 30, 200]).is_under_way(START_MS + 155_000, 200)


def test_a_standing_queue_of_independent_clients_is_seldom_taken_for_a_job_that_has_joined():
    def is_job_after_five_minutes(seed):
        chance, level = random.Random(seed), None
        totals = [8] * 12 + list(accumulate((chance.gauss(0, 4) for _ in range(60)), initial=400))
        for count in range(13, len(totals) + 1, 6):
            level = joined_level(series_of(running=totals[:count][-37:]), 1.6, level)
        return level is not None

    assert sum(map(is_job_after_five_minutes, range(100))) <= 2
