"""Queue depths 5 s apart. A rise must last 30 s and reach 10 requests."""

import random

import pytest

from detectors.stats.trends import has_drained, is_draining, is_rising, queue_start, slope_per_second
from tests.detectors.cases import series_of, table
from tests.scenes import START_MS


def queue(depths, every=5):
    return series_of(waiting=[float(depth) for depth in depths.split()], every=every)


@table(
    ("depths", "expected"),
    {
        "a steady rise": ("0 2 4 6 8 10 12 14", True),
        "too short": ("0 0 0 5 10 15 20", False),
        "too shallow": ("0 1 2 3 4 5 6 7", False),
        "emptied on the way": ("2 4 6 0 10 12 14 16", False),
        "standing": ("40 40 40 40 40 40 40", False),
        "a deep queue that creeps": ("900 905 910 915 920 925 930", False),
        "a deep queue that grows": ("700 750 800 850 900 950 999", True),
        "within the swing of a standing queue": ("101 99 105 110 115 120 120", False),
        "the same with no step down": ("100 100 100 100 105 110 115 120 120", True),
        "an early jump that stands": ("2 2 40 40 40 40 41", False),
        "a late jump": ("2 2 2 2 3 40 40", False),
        "it has turned": ("5 10 15 20 25 30 20", False),
        "a drift within the jitter": ("20 26 22 29 25 28 30", False),
        "a rise beyond the jitter": ("20 28 28 38 38 48 54", True),
        "a slow rise, seen in the long span": (" ".join(str(2 + n // 2) for n in range(25)), True),
        "a rise too slow for any span": (" ".join(str(10 + n // 8) for n in range(60)), False),
        "a new rise after a drained burst": ("90 70 50 30 5 8 11 14 17 20 23", True),
    },
)
def test_what_counts_as_a_rise(depths, expected):
    assert is_rising(queue(depths), 30, 10) is expected


def test_at_a_long_interval_a_rise_takes_three_readings():
    assert [is_rising(queue(depths, 60), 30, 10) for depths in ("0 20 40", "0 20 40 60")] == [False, True]


def test_only_what_came_after_the_given_time_counts():
    rising = queue("2 4 6 8 10 12 14 16")
    assert [is_rising(rising, 30, 10, START_MS + ms) for ms in (0, 20_000)] == [True, False]


@pytest.mark.parametrize(("per_reading", "least", "most"), [(0, 0, 0.03), (4, 0.85, 1)])
def test_in_noise_a_standing_queue_seldom_rises_and_a_growing_queue_mostly_does(per_reading, least, most):
    chance = random.Random(1)
    queues = ([40 + per_reading * n + chance.gauss(0, 3) for n in range(25)] for _ in range(200))
    assert least <= sum(is_rising(series_of(waiting=depths), 30, 10) for depths in queues) / 200 <= most


@pytest.mark.parametrize(("depths", "start"), [("1 2 3", 0), ("4 0 1 2", 2), ("4 0 3 0", 4)])
def test_a_queue_starts_after_its_last_empty_reading(depths, start):
    assert queue_start(queue(depths)) == start


@table(
    ("depths", "start", "slope"),
    {
        "a line": ("0 10 20 30 40 50", 0, 2),
        "only from the start on": ("90 90 90 0 5 10 15 20 25", 3, 1),
        "a spike moves nothing": ("0 5 10 15 99 25 30 35 999", 0, 1),
        "two readings": ("10 5", 0, -1),
        "one reading": ("3 7", 1, 0),
    },
)
def test_slope(depths, start, slope):
    assert slope_per_second(queue(depths), start) == pytest.approx(slope)


@pytest.mark.parametrize(
    ("depths", "expected"), [("50 1 0 1 1", True), ("50 8 8 8 8", False), ("9 9 9 9 0", False), ("9 0 0 0 9 0", True)]
)
def test_a_queue_has_drained_once_it_is_mostly_near_empty(depths, expected):
    assert has_drained(queue(depths)) is expected


@table(
    ("depths", "expected"),
    {
        "gone": ("0 30 0", True),
        "never deep": ("0 4 0", False),
        "on its way down": ("50 40 35 30 20", True),
        "hardly off its peak": ("0 50 49", False),
        "up as often as down": ("50 30 40 25 35", False),
        "its peak was before the span": ("90 4 4 4 4 4 4 4 4", False),
    },
)
def test_a_burst_that_drains(depths, expected):
    assert is_draining(queue(depths), 30_000) is expected
