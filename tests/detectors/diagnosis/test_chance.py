"""Two peers over a minute. Each case gives a gap that chance explains, and the next that it does not."""

import random
from itertools import accumulate
from statistics import fmean, pstdev

import pytest
from detectors.analysis.chance import cache_differs, limit_for, queue_differs, running_deviations, running_differs
from detectors.analysis.load import Peer, load_between

from detectors.verdicts import Subject
from tests.detectors.cases import series_of, table

LIMIT = 4
EVEN = [1000 + 150 * n for n in range(13)]
UNEVEN = list(accumulate([1000, *[150, 75] * 6]))
DRAINING = [200] * 10 + [110] * 3


def load(running=10, per_second=None, steps=EVEN, start=1, dispersion=1, **columns):
    finished = per_second and [500 + 5 * per_second * n for n in range(13)]
    series = series_of(13, running=running, finished=finished, steps=steps, **columns)
    return load_between(Peer(Subject(), series, 1, None, dispersion=dispersion), start)


def swinging(middle, by):
    return [middle + by * (-1) ** n for n in range(13)]


def test_the_limit_rises_with_the_number_of_peers():
    assert [round(limit_for(count), 1) for count in (2, 10, 200)] == [4.4, 5.0, 7.9]


def test_between_like_peers_the_deviations_are_standard():
    chance = random.Random(1)

    def poisson_of_ten():
        return sum(moment < 10 for moment in accumulate(chance.expovariate(1) for _ in range(40)))

    drawn = [running_deviations(*(load([poisson_of_ten() for _ in range(13)], 50) for _ in "ab")) for _ in range(200)]
    assert (fmean(drawn), pstdev(drawn)) == pytest.approx((0, 1), abs=0.15)


@table(
    ("pair", "chance", "beyond"),
    {
        "nothing known of the requests' length": (lambda x: (load(x), load()), 23, 24),
        "nor of the steps": (lambda x: (load(x), load(steps=None)), 27, 28),
        "load slows the steps": (lambda x: (load(x), load(steps=UNEVEN)), 37, 38),
        "long requests": (lambda x: (load(x, 0.5), load(10, 0.5)), 36, 37),
        "middling requests": (lambda x: (load(x, 2), load(10, 2)), 21, 22),
        "short requests": (lambda x: (load(x, 50), load(10, 50)), 15, 16),
        "against an idle peer": (lambda x: (load(x), load(0)), 6.6, 6.7),
        "one is sent more": (lambda x: (load(10, x / 60), load(10, 1)), 111, 113),
        "in calls of several": (lambda x: (load(10, x / 6, dispersion=10), load(10, 10, dispersion=10)), 111, 113),
        "and was watched for longer": (lambda x: (load(10, x / 30), load(10, 2, start=7)), 111, 113),
        "or for less long": (lambda x: (load(10, x / 30, start=7), load(10, 2)), 111, 113),
        "a backlog drains": (lambda x: (load(60, waiting=[200] * 10 + [x] * 3), load()), 119, 121),
        "for three readings": (lambda x: (load(60, waiting=[200] * (13 - x) + [50] * x), load()), 3, 2),
    },
)
def test_running(pair, chance, beyond):
    assert [running_differs(*pair(x), LIMIT) for x in (chance, beyond)] == [False, True]


@table(
    ("pair", "chance", "beyond"),
    {
        "many requests": (lambda x: (load(40, kv_usage=x), load(40, kv_usage=0.1)), 0.25, 0.26),
        "load slows the steps": (lambda x: (load(40, kv_usage=x), load(40, steps=UNEVEN, kv_usage=0.1)), 0.6, 0.7),
        "few, often replaced": (lambda x: (load(2, x, kv_usage=0.5), load(2, x, kv_usage=0.1)), 0.26, 0.27),
        "a gap that wobbles": (
            lambda x: (load(2, 1, kv_usage=swinging(0.5, x)), load(2, 1, kv_usage=0.1)),
            0.051,
            0.049,
        ),
        "one is sent more": (lambda x: (load(10, x, kv_usage=swinging(0.3, 0.1)), load(10, 1, kv_usage=0.2)), 1.8, 1.9),
        "a backlog drains": (lambda x: (load(40, kv_usage=0.9, waiting=x), load(40, kv_usage=0.1)), DRAINING, 200),
    },
)
def test_cache(pair, chance, beyond):
    assert [cache_differs(*pair(x), LIMIT) for x in (chance, beyond)] == [False, True]


@table(
    ("pair", "chance", "beyond"),
    {
        "a deep queue": (lambda x: (load(waiting=x), load()), 55, 56),
        "a short one that outlasts many requests": (lambda x: (load(10, x, waiting=5), load(10, x)), 1.6, 1.7),
        "a request or two": (lambda x: (load(10, 5, waiting=x), load(10, 5)), 1.9, 2),
        "or a call or two": (lambda x: (load(10, 50, waiting=x, dispersion=10), load(10, 1, dispersion=10)), 19, 20),
        "calls stand by chance": (lambda x: (load(1, 5, waiting=30, dispersion=x), load(1, 5, dispersion=x)), 10, 1),
        "it was empty once": (lambda x: (load(waiting=[99] * 6 + [x] + [99] * 6), load()), 0, 1),
        "it wanders": (lambda x: (load(10, 5, waiting=swinging(10, x)), load(10, 5)), 5.1, 4.9),
        "beside one that queues": (lambda x: (load(10, 5, waiting=swinging(10, x)), load(10, 5, waiting=1)), 2.6, 2.4),
        "the other has had a queue": (lambda x: (load(waiting=99), load(waiting=[x] + [0] * 12)), 3, 2),
        "one is sent more": (lambda x: (load(10, x, waiting=5), load(10, 1, waiting=3)), 1.8, 1.9),
        "a backlog drains": (lambda x: (load(waiting=x), load()), DRAINING, 200),
    },
)
def test_queue(pair, chance, beyond):
    assert [queue_differs(*pair(x), LIMIT) for x in (chance, beyond)] == [False, True]


@pytest.mark.parametrize(("tokens", "at_first", "expected"), [(5, 0, False), (5, 99, True), (EVEN, 0, True)])
def test_an_embedding_servers_queue_counts_only_if_it_never_emptied(tokens, at_first, expected):
    assert queue_differs(load(waiting=[at_first] + [99] * 12, generation_tokens=tokens), load(), LIMIT) is expected
