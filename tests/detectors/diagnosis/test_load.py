"""A peer's load, and which gaps between two peers over a minute are beyond chance."""

from itertools import accumulate

import pytest

from detectors.diagnosis.load import (
    Peer,
    cache_differs,
    load_between,
    noise_limit,
    queue_differs,
    recent_load,
    running_differs,
)
from detectors.verdicts import Subject
from tests.detectors.cases import series_of, table

LIMIT = 4
EVEN = [1000 + 150 * n for n in range(13)]
UNEVEN = list(accumulate([1000, *[150, 75] * 6]))
DRAINING = [200] * 9 + [60] * 4


def peer(series, disturbed_at_ms=None, dispersion=1):
    return Peer(Subject(), series, 1, disturbed_at_ms, dispersion=dispersion)


def load(running=10, per_second=None, steps=EVEN, start=1, dispersion=1, **columns):
    finished = per_second and [500 + 5 * per_second * n for n in range(13)]
    series = series_of(13, running=running, finished=finished, steps=steps, **columns)
    return load_between(peer(series, dispersion=dispersion), start)


def swinging(middle, by):
    return [middle + by * (-1) ** n for n in range(13)]


def test_gauges_are_means_and_counters_cover_the_same_time():
    busy = series_of(
        running=[9, 7, 4, 6, 8, 14],
        waiting=[5, 3, 0, 2, 4, 10],
        kv_usage=[0.9, 0.9, 0.2, None, 0.3, 0.4],
        finished=[0, 100, 110, 120, 130, 140],
        generation_tokens=[0, 5000, 6000, 7000, 8000, 9000],
    )
    early, late = load_between(peer(busy), 0, 2), load_between(peer(busy), 2)
    assert (early.running, early.waiting, early.queued_share, early.kv_usage) == (8, 4, 1, 0.9)
    assert (late.running, late.waiting, late.queued_share, late.kv_usage) == pytest.approx((8, 4, 0.75, 0.3))
    assert (late.seconds, late.finished, late.tokens_per_second, late.arrived) == (20, 40, 200, 40 + 24 - 10)


def test_requests_that_vanish_are_no_negative_arrivals():
    assert load_between(peer(series_of(running=[9, 0], finished=3)), 1).arrived == 0


def test_what_the_server_does_not_give_is_unknown():
    assert load().kv_usage is load().arrived is load().tokens_per_second is None


@pytest.mark.parametrize(("disturbed_seconds_ago", "running"), [(90, 10), (900, 25)])
def test_a_recent_load_leaves_out_the_time_around_a_disturbance(disturbed_seconds_ago, running):
    series = series_of(running=[40] * 24 + [10] * 12)
    assert recent_load(peer(series, series.times_ms[-1] - 1000 * disturbed_seconds_ago), 120_000).running == running


def test_the_limit_rises_with_the_number_of_peers():
    assert 3 < noise_limit(2) < noise_limit(10) < noise_limit(200) < 10


@table(
    ("pair", "chance", "beyond"),
    {
        "a wider gap": (lambda x: (load(x), load()), 16, 35),
        "beside an idle peer": (lambda x: (load(x), load(0)), 3, 12),
        "long requests": (lambda x: (load(24, x), load(10, x)), 0.5, 50),
        "load slows the steps": (lambda x: (load(30), load(steps=x)), UNEVEN, EVEN),
        "one is sent more": (lambda x: (load(10, x), load(10, 1)), 1.3, 3),
        "in calls of several inputs": (lambda x: (load(10, 3, dispersion=x), load(10, 1, dispersion=x)), 10, 1),
        "one was watched for longer": (lambda x: (load(10, x), load(10, 4, start=7)), 4, 10),
        "a backlog drains": (lambda x: (load(60, waiting=x), load()), DRAINING, 200),
    },
)
def test_running(pair, chance, beyond):
    assert [running_differs(*pair(x), LIMIT) for x in (chance, beyond)] == [False, True]


@table(
    ("pair", "chance", "beyond"),
    {
        "many requests": (lambda x: (load(40, kv_usage=x), load(40, kv_usage=0.1)), 0.16, 0.5),
        "few, but often replaced": (lambda x: (load(2, x, kv_usage=0.5), load(2, x, kv_usage=0.1)), 0.1, 1),
        "a gap that wobbles": (lambda x: (load(2, 1, kv_usage=swinging(0.5, x)), load(2, 1, kv_usage=0.1)), 0.2, 0.01),
        "one is sent more": (lambda x: (load(10, x, kv_usage=swinging(0.3, 0.1)), load(10, 1, kv_usage=0.2)), 1, 3),
        "a backlog drains": (lambda x: (load(40, kv_usage=0.9, waiting=x), load(40, kv_usage=0.1)), DRAINING, 200),
    },
)
def test_cache(pair, chance, beyond):
    assert [cache_differs(*pair(x), LIMIT) for x in (chance, beyond)] == [False, True]


@table(
    ("pair", "chance", "beyond"),
    {
        "a deep queue": (lambda x: (load(waiting=x), load()), 20, 150),
        "a short queue that outlasts many requests": (lambda x: (load(10, x, waiting=5), load(10, x)), 0.5, 5),
        "a single request": (lambda x: (load(10, 5, waiting=x), load(10, 5)), 1, 5),
        "calls stand by chance": (lambda x: (load(1, 5, waiting=30, dispersion=x), load(1, 5, dispersion=x)), 10, 1),
        "it was empty once": (lambda x: (load(waiting=[150] * 6 + [x] + [150] * 6), load()), 0, 50),
        "it wanders": (lambda x: (load(10, 5, waiting=swinging(10, x)), load(10, 5)), 8, 2),
        "the other has had a queue": (lambda x: (load(waiting=150), load(waiting=[x] + [0] * 12)), 9, 0),
        "one is sent more": (lambda x: (load(10, x, waiting=5), load(10, 1, waiting=4)), 1, 3),
        "a backlog drains": (lambda x: (load(waiting=x), load()), DRAINING, 200),
        "an embedding server": (lambda x: (load(waiting=[x] + [150] * 12, generation_tokens=5), load()), 0, 150),
    },
)
def test_queue(pair, chance, beyond):
    assert [queue_differs(*pair(x), LIMIT) for x in (chance, beyond)] == [False, True]
