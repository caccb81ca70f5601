"""Queue depths 5 s apart. A rise must last 30 s and reach 10 requests."""

import random

import pytest
from detectors.analysis.trend import has_drained, is_draining, is_rising, queue_start, slope_per_second

from tests.detectors.cases import series_of, table
from tests.scenes import START_MS


def queue(depths, every=5):
    return series_of(waiting=[float(depth) for depth in depths.split()], every=every)


@table(
    ("depths", "expected"),
    {
        "a steady rise": ("0 2 4 6 8 10 12 14", True),
        "one reading too short": ("0 4 6 8 10 12 14", False),
        "just deep enough": ("0 1 3 4 6 7 9 10", True),
        "too shallow": ("0 1 3 4 6 7 8 9", False),
        "emptied on the way": ("2 4 6 0 10 12 14 16", False),
        "down to one on the way": ("2 1 6 8 10 12 14 16", True),
        "standing": ("40 40 40 40 40 40 40", False),
        "grown by half of the least depth": ("1 2 3 5 6 4 10", True),
        "grown by less": ("1 3 3 4 5 3 10", False),
        "a deep queue that creeps": ("900 920 940 960 980 999 1010", False),
        "a deep queue that grows by a tenth": ("860 880 900 920 940 960 980", True),
        "within the swing of a standing queue": ("101 99 107 114 121 127 127", False),
        "beyond it": ("101 99 107 114 121 128 128", True),
        "or six steps with none down": ("100 100 107 114 121 127 127", True),
        "an early jump that stands": ("2 2 40 40 40 40 41", False),
        "a late jump": ("2 2 2 2 3 40 40", False),
        "a rise that is mostly early": ("10 10 44 44 44 50 50", True),
        "a rise that is nearly all early": ("10 10 47 47 47 50 50", False),
        "a rise that is mostly late": ("10 10 15 15 15 50 50", True),
        "a rise that is nearly all late": ("10 10 13 13 13 50 50", False),
        "turned at the last reading": ("5 10 15 20 25 30 28", False),
        "a little under an earlier peak": ("5 10 15 20 32 28 30", True),
        "well under an earlier peak": ("5 10 15 20 34 28 30", False),
        "a drift within the jitter": ("20 26 22 29 25 28 32", False),
        "a rise beyond the jitter": ("20 26 26 33 33 40 44", True),
        "a slow rise, seen in the long span": (" ".join(str(2 + n // 3) for n in range(25)), True),
        "a rise too slow for any span": (" ".join(str(10 + n // 5) for n in range(60)), False),
        "a new rise after a drained burst": ("90 70 50 30 5 8 11 14 17 20 23", True),
    },
)
def test_what_counts_as_a_rise(depths, expected):
    assert is_rising(queue(depths), 30, 10) is expected


def test_at_a_long_interval_a_rise_takes_three_readings():
    assert [is_rising(queue(depths, 60), 30, 10) for depths in ("0 20 40", "0 20 40 60")] == [False, True]


def test_only_what_came_after_the_given_time_counts():
    rising = queue("2 4 6 8 10 12 14 16")
    assert [is_rising(rising, 30, 10, START_MS + ms) for ms in (4999, 5000)] == [True, False]


def test_in_noise_a_standing_queue_seldom_rises_and_a_growing_one_mostly_does():
    def share_rising(per_reading):
        chance = random.Random(1)
        queues = ([40 + per_reading * n + chance.gauss(0, 3) for n in range(25)] for _ in range(200))
        return sum(is_rising(series_of(waiting=depths), 30, 10) for depths in queues) / 200

    assert share_rising(0) <= 0.02
    assert share_rising(3) >= 0.85


@pytest.mark.parametrize(("depths", "start"), [("1 2 3", 0), ("4 0 1 2", 2), ("4 0 3 0", 4)])
def test_a_queue_starts_after_its_last_empty_reading(depths, start):
    assert queue_start(queue(depths)) == start


@table(
    ("depths", "start", "slope"),
    {
        "a line": ("0 10 20 30 40 50", 0, 2),
        "only from the start on": ("90 90 90 0 5 10 15 20 25", 3, 1),
        "a spike moves nothing": ("0 5 10 15 99 25 30 35 999", 0, 1),
        "a curve, by its outer thirds": ("7 7 0 0 0 0 10 30", 2, 1),
        "two readings": ("10 5", 0, -1),
        "one reading": ("3 7", 1, 0),
    },
)
def test_slope(depths, start, slope):
    assert slope_per_second(queue(depths), start) == pytest.approx(slope)


@pytest.mark.parametrize(
    ("depths", "expected"), [("50 2 2 2 2", True), ("50 3 3 3 3", False), ("9 9 9 9 0", False), ("9 9 0 0 9 0", True)]
)
def test_a_queue_has_drained_once_it_is_mostly_down_to_two(depths, expected):
    assert has_drained(queue(depths)) is expected


@table(
    ("depths", "expected"),
    {
        "gone": ("0 10 0", True),
        "never deep": ("0 9 0", False),
        "a tenth off its peak": ("0 50 45", True),
        "less": ("0 50 46", False),
        "three steps down of four": ("50 40 42 42 30 20", True),
        "two of three": ("50 40 42 30", False),
        "down to two, however": ("50 1 2", True),
        "its peak was before the span": ("90 9 9 9 9 9 9 9", False),
        "just within it": ("90 9 9 9 9 9 9", True),
    },
)
def test_a_burst_that_drains(depths, expected):
    assert is_draining(queue(depths), 30_000) is expected
