import pytest
from detectors.analysis.freezes import Freeze, are_over, is_frozen_batch, recent, recurring

from detectors.window.engine import EngineHistory
from tests.detectors.cases import series_of, table
from tests.scenes import START_MS


def ms(second):
    return START_MS + second * 1000


def freezes(spans):
    return [Freeze(*(ms(int(second)) for second in span.split("-"))) for span in spans.split()]


@table(
    ("spans", "is_open", "count"),
    {
        "two short ones": ("0-5 100-105", False, 0),
        "three within ten minutes": ("0-5 100-105 605-610", False, 3),
        "within more": ("0-5 100-105 606-610", False, 0),
        "two stalls within fifteen": ("0-20 920-940", False, 2),
        "within more than that": ("0-20 921-941", False, 0),
        "a stall and a freeze": ("0-20 100-119", False, 0),
        "any goes on with an open incident": ("0-5 800-805", True, 2),
    },
)
def test_which_freezes_are_a_pattern(spans, is_open, count):
    assert len(recurring(freezes(spans), 20_000, is_open)) == count


@pytest.mark.parametrize(
    ("spans", "over_at"), [("0-10", 100), ("0-10 20-30", 120), ("0-10 110-120 130-140", 340), ("0-10 700-710", 1610)]
)
def test_they_are_over_after_twice_the_longest_pause_within_bounds(spans, over_at):
    assert (are_over(freezes(spans), ms(over_at) - 1), are_over(freezes(spans), ms(over_at))) == (False, True)


@pytest.mark.parametrize(("now", "restarted", "count"), [(1809, None, 2), (1810, None, 1), (200, 50, 1)])
def test_they_are_forgotten_after_half_an_hour_or_a_restart(now, restarted, count):
    assert len(recent(freezes("0-10 100-110"), ms(now), restarted and ms(restarted))) == count


@table(
    ("values", "moved_at", "expected"),
    {
        "a decoding batch": ({}, 45, True),
        "one request": ({"running": 1}, None, False),
        "the cache moves": ({}, 50, False),
        "four tokens for each request": ({"finished": [0] * 9 + [250] * 3}, None, False),
        "more": ({"finished": [0] * 9 + [249] * 3}, None, True),
        "it last decoded two readings before": ({"generation_tokens": [0] * 8 + [99] * 4}, None, True),
        "longer before": ({"generation_tokens": [0] * 7 + [99] * 5}, None, False),
        "ten steps before": ({"steps": [0] * 9 + [10] * 3}, None, True),
        "nine, so it is merely slow": ({"steps": [0] * 9 + [9] * 3}, None, False),
        "as its tokens show too": ({"running": 101}, None, False),
        "ten for each request": ({"running": 100}, None, True),
        "only steps are counted": ({"generation_tokens": None, "steps": [0] * 9 + [10] * 3}, None, True),
        "nothing is": ({"generation_tokens": None}, None, False),
    },
)
def test_whether_no_progress_since_second_45_is_a_freeze(values, moved_at, expected):
    series = series_of(12, **{"running": 2, "generation_tokens": [0] * 9 + [1000] * 3} | values)
    assert is_frozen_batch(EngineHistory(0, series, cache_moved_at_ms=moved_at and ms(moved_at)), ms(45)) is expected
