"""Three minutes of peers whose requests are so short that chance explains no gap, unless the case says otherwise."""

import pytest

from detectors.diagnosis.balance import comparable, find_imbalance, may_be_apart
from detectors.diagnosis.load import Peer
from detectors.rules._imbalance import BalanceSettings
from detectors.verdicts import NO_ADVICE, Diagnosis, Subject
from tests.detectors.cases import series_of, table
from tests.scenes import START_MS

NOW_MS = START_MS + 180_000
SLOW, STARVED, UNEVEN = "slow_replica", "starved_replica", "uneven_routing"
OPEN = Diagnosis(UNEVEN, "", {}, NO_ADVICE, 0, culprit=Subject("a"), affected=(Subject("b"),))


def peer(running, sent=100, tokens=1000, joined_ago=None, is_unready=False, engines=1, **columns):
    def rising(rate):
        return None if rate is None else [9000 + 5 * rate * n for n in range(37)]

    counters = {"finished": rising(sent), "generation_tokens": rising(tokens), "steps": rising(30)}
    series = series_of(37, running=running, **counters | columns)
    return Peer(Subject(), series, engines, joined_ago and NOW_MS - 1000 * joined_ago, is_unready)


def found(*peers, open_as=None, **settings):
    named = [each._replace(subject=Subject(name)) for name, each in zip("abcde", peers, strict=False)]
    return find_imbalance(named, BalanceSettings(**settings), open_as)


def lately(value, readings, before):
    return [before] * (37 - readings) + [value] * readings


@table(
    ("peers", "even", "uneven"),
    {
        "more requests": (lambda x: [peer(x, 200), peer(10)], 14, 30),
        "a gap of one request": (lambda x: [peer(x, 200), *[peer(1)] * 4], 2.2, 6),
        "a nearly idle group": (lambda x: [peer(3, 200), peer(0.5, engines=x)], 1, 8),
        "a fuller cache": (lambda x: [peer(10, kv_usage=x), peer(10, kv_usage=0.4)], 0.55, 0.9),
        "a queue beside none": (lambda x: [peer(10, waiting=x), peer(10)], 1, 6),
        "both queue": (lambda x: [peer(10, 200, waiting=9), peer(10, waiting=x)], 2, 0),
        "one burst": (lambda x: [peer(lately(90, x, 10), 200), peer(10)], 3, 12),
        "it is over": (lambda x: [peer(lately(x, 5, 90), 200), peer(10)], 10, 40),
        "long requests need a wider gap": (lambda x: [peer(x, 0.1), peer(10, 0.1)], 28, 70),
        "a mild gap needs longer": (lambda x: [peer(lately(22, x, 10), 1.5), peer(10, 1.5)], 9, 36),
    },
)
def test_what_is_an_imbalance(peers, even, uneven):
    assert found(*peers(even)) is None
    assert found(*peers(uneven)).busiest.peer.subject == Subject("a")
    assert may_be_apart([each.series for each in peers(uneven)], BalanceSettings())


def test_equal_peers_need_no_closer_look():
    assert not may_be_apart([peer(10).series, peer(11).series], BalanceSettings())


def test_the_factor_can_be_set():
    assert [bool(found(peer(x, 200), peer(10), imbalance_factor=5)) for x in (40, 60)] == [False, True]


@table(
    ("peers", "cause"),
    {
        "it is sent more": ([peer(40, 200), peer(10)], UNEVEN),
        "too few arrivals to tell": ([peer(400, 0.04, 2000), peer(100, 0.02)], "unknown"),
        "as many arrivals and tokens": ([peer(40), peer(10)], SLOW),
        "more tokens for as many arrivals": ([peer(40, tokens=2500), peer(10)], "long_answers"),
        "arrivals are not counted": ([peer(90, None, 2000), peer(10)], "unknown"),
        "tokens are not counted": ([peer(40, tokens=None), peer(10)], "unknown"),
        "a queue, and no more running": ([peer(10, waiting=9), peer(10)], "unknown"),
        "more cache for as many requests": ([peer(11, kv_usage=0.9), peer(10, kv_usage=0.1)], "long_contexts"),
        "one of two runs next to nothing": ([peer(100, 200), peer(1, 2)], STARVED),
        "though it is sent nearly as many": ([peer(100, 200), peer(1, 195)], SLOW),
        "one of two is sent nothing": ([peer(100, 200), peer(10, 0)], STARVED),
        "it is unready": ([peer(40, 200), peer(15, is_unready=True)], STARVED),
        "it is new": ([peer(40, 200), peer(5, 50, joined_ago=300)], STARVED),
        "it joined an hour ago": ([peer(40, 200), peer(5, 50, joined_ago=3600)], UNEVEN),
        "it is new and gets a fair part": ([peer(40, 200), peer(16, 50, joined_ago=300)], UNEVEN),
        "both are new": ([peer(40, 200, joined_ago=300), peer(5, 50, joined_ago=300)], UNEVEN),
        "one of three is far below the rest": ([peer(40, 200), peer(35, 180), peer(2, 10)], STARVED),
        "one hot pod starves nobody": ([peer(90, 200), peer(15, 40), peer(2, 10)], UNEVEN),
    },
)
def test_the_cause(peers, cause):
    assert found(*peers).cause == cause


def test_routing_that_was_uneven_stays_so_on_less_proof():
    assert found(peer(400, 0.04, 2000), peer(100, 0.02), open_as=OPEN).cause == UNEVEN


@table(
    ("peers", "gone", "stays"),
    {
        "running": (lambda x: [peer(x), peer(10)], 12, 18),
        "within chance": (lambda x: [peer(18, x), peer(10, x)], 0.2, 20),
        "cache": (lambda x: [peer(10, kv_usage=x), peer(10, kv_usage=0.4)], 0.48, 0.62),
        "queue": (lambda x: [peer(10, waiting=lately(3, x, 0)), peer(10)], 1, 6),
    },
)
def test_an_open_imbalance_lasts_on_a_gap_that_would_not_open_it(peers, gone, stays):
    assert [bool(found(*peers(x), open_as=OPEN)) for x in (gone, stays)] == [False, True]
    assert found(*peers(stays)) is None


@pytest.mark.parametrize(
    ("readings", "every", "joined_ago", "expected"),
    [(30, 5, None, True), (5, 5, None, False), (2, 60, None, False), (30, 5, 200, True), (30, 5, 30, False)],
)
def test_a_peer_must_have_settled_and_been_watched(readings, every, joined_ago, expected):
    series = series_of(readings, every)
    now_ms = series.times_ms[-1]
    assert bool(comparable([Peer(Subject(), series, 1, joined_ago and now_ms - 1000 * joined_ago)], now_ms)) is expected


def names(imbalance):
    return "".join(load.peer.subject.pod for load in (imbalance.busiest, *imbalance.starved))


def test_it_names_the_busiest_peer_and_then_those_that_fall_short_of_it():
    hot, warm = peer(40, 200, waiting=7, kv_usage=0.9), peer(30, kv_usage=0.8, waiting=1)
    imbalance = found(peer(12, kv_usage=0.2), hot, peer(10, kv_usage=0.1), warm)
    assert (names(imbalance), imbalance.total_running, imbalance.peers) == ("bca", 92, 4)
    assert imbalance.signals == ("cache_gap", "running_spread", "waiting_skew")


@pytest.mark.parametrize(("running", "expected"), [(18, "ac"), (4, "acb")])
def test_only_nearly_empty_peers_are_called_starved(running, expected):
    assert names(found(peer(40, 200), peer(running), peer(0, 0, is_unready=True))) == expected
