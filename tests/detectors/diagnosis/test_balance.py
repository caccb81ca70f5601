"""Three minutes of peers whose requests are so short that chance explains no gap, unless the case says otherwise."""

import pytest
from detectors.analysis.balance import BalanceSettings, comparable, find_imbalance
from detectors.analysis.balance_report import judge_balance
from detectors.analysis.load import Peer

from detectors.verdicts import FINE, NO_ADVICE, Subject
from tests.detectors.cases import series_of, table
from tests.scenes import START_MS

NOW_MS = START_MS + 180_000
CAUSES = ("uneven_routing", "starved_replica", "long_contexts", "long_answers", "slow_replica", "unknown")


def peer(running, sent=100, tokens=1000, joined_ago=None, is_unready=False, engines=1, **columns):
    def rising(rate):
        return None if rate is None else [9000 + 5 * rate * n for n in range(37)]

    counters = {"finished": rising(sent), "generation_tokens": rising(tokens), "steps": rising(30)}
    series = series_of(37, running=running, **counters | columns)
    return Peer(Subject(), series, engines, joined_ago and NOW_MS - 1000 * joined_ago, is_unready)


def named(peers):
    return [each._replace(subject=Subject(name)) for name, each in zip("abcde", peers, strict=False)]


def judged(*peers, announced=None, **settings):
    advice = dict.fromkeys(CAUSES, NO_ADVICE)
    return judge_balance(named(peers), NOW_MS, BalanceSettings(**settings), announced, lambda each: each.pod, advice)


def lately(value, readings, before):
    return [before] * (37 - readings) + [value] * readings


@table(
    ("peers", "quiet", "found"),
    {
        "twice the requests": (lambda x: [peer(x, 200), peer(10)], 19.9, 20),
        "two more at least": (lambda x: [peer(x, 200), peer(1.5), peer(1.5)], 3.4, 3.5),
        "five in all": (lambda x: [peer(x, 200), peer(1)], 3.9, 4),
        "over all engines": (lambda x: [peer(3, 200), peer(1, engines=x)], 1, 2),
        "thirty points of cache": (lambda x: [peer(10, kv_usage=x), peer(10, kv_usage=0.4)], 0.69, 0.7),
        "a queue beside none": (lambda x: [peer(10, waiting=x), peer(10)], 1.9, 2),
        "the other hardly ever queues": (lambda x: [peer(10, 200, waiting=5), peer(10, waiting=lately(1, x, 0))], 2, 1),
        "in each of three slices": (lambda x: [peer(lately(90, x, 10), 200), peer(10)], 6, 7),
        "by half of the margin": (lambda x: [peer(lately(x, 3, 90), 200), peer(10)], 14.9, 15),
        "beyond chance, with long requests": (lambda x: [peer(x, 0.1), peer(10, 0.1)], 40, 41),
        "a mild gap, over two minutes": (lambda x: [peer(lately(20, x, 10), 1.5), peer(10, 1.5)], 18, 24),
    },
)
def test_where_an_imbalance_begins(peers, quiet, found):
    assert [judged(*peers(x)) is FINE for x in (quiet, found)] == [True, False]


def test_the_factor_can_be_set():
    assert [judged(peer(x, 200), peer(10), imbalance_factor=5) is FINE for x in (49, 50)] == [True, False]


SLOW, STARVED, UNEVEN = "slow_replica", "starved_replica", "uneven_routing"


@table(
    ("peers", "one", "other"),
    {
        "a quarter more arrivals": (lambda x: [peer(40, x), peer(10)], (124, SLOW), (126, UNEVEN)),
        "too few to tell": (lambda x: [peer(400, 1.3 * x, 2000), peer(100, x)], (0.5, "unknown"), (0.7, UNEVEN)),
        "more tokens for as many": (lambda x: [peer(40, tokens=x), peer(10)], (1340, SLOW), (1360, "long_answers")),
        "arrivals are not counted": (lambda x: [peer(90, x, 2000), peer(10)], (None, "unknown"), (100, "long_answers")),
        "nor tokens": (lambda x: [peer(40, tokens=x), peer(10)], (None, "unknown"), (900, SLOW)),
        "a queue, and more running": (lambda x: [peer(x, waiting=9), peer(10)], (14.9, "unknown"), (15, SLOW)),
        "more cache": (lambda x: [peer(x, kv_usage=0.9), peer(10, kv_usage=0.1)], (19, "long_contexts"), (30, SLOW)),
        "of two, next to nothing": (lambda x: [peer(100, 200), peer(x)], (3.1, UNEVEN), (2.9, STARVED)),
        "but not if it is sent nearly as many": (lambda x: [peer(100, 200), peer(1, x)], (121, UNEVEN), (119, STARVED)),
        "longer for each answer": (lambda x: [peer(40, x, 1500), peer(10)], (112, "unknown"), (110, "long_answers")),
        "or no arrivals": (lambda x: [peer(100, 200), peer(20, x)], (1, UNEVEN), (0, STARVED)),
        "unready": (lambda x: [peer(40, 200), peer(15, is_unready=x)], (False, UNEVEN), (True, STARVED)),
        "a newcomer": (lambda x: [peer(40, 200), peer(10, joined_ago=x)], (901, UNEVEN), (900, STARVED)),
        "with a quarter at most": (lambda x: [peer(40, 200), peer(x, joined_ago=300)], (10.1, UNEVEN), (10, STARVED)),
        "beside an older pod": (
            lambda x: [peer(40, 200, joined_ago=x), peer(9, joined_ago=300)],
            (300, UNEVEN),
            (999, STARVED),
        ),
        "one hot pod starves nobody": (lambda x: [peer(x, 200), peer(20), peer(1)], (50, UNEVEN), (49, STARVED)),
        "far below the rest": (lambda x: [peer(40, 200), peer(20), peer(x)], (6.1, UNEVEN), (5.9, STARVED)),
    },
)
def test_where_the_cause_changes(peers, one, other):
    assert [(x, judged(*peers(x)).cause) for x, _ in (one, other)] == [one, other]


def test_routing_that_was_uneven_stays_so_on_less_proof():
    announced = judged(peer(400, 200), peer(100))
    assert judged(peer(400, 0.65, 2000), peer(100, 0.5), announced=announced).cause == UNEVEN


@table(
    ("peers", "gone", "stays"),
    {
        "running": (lambda x: [peer(x), peer(10)], 14.9, 15),
        "and by more than chance": (lambda x: [peer(16, x), peer(10, x)], 1, 3),
        "cache": (lambda x: [peer(10, kv_usage=x), peer(10, kv_usage=0.4)], 0.54, 0.55),
        "queue": (lambda x: [peer(10, waiting=lately(3, x, 0)), peer(10)], 3, 4),
        "its depth": (lambda x: [peer(10, waiting=x), peer(10)], 0.4, 0.5),
        "the other's queue": (lambda x: [peer(10, waiting=5), peer(10, waiting=lately(1, x, 0))], 4, 3),
    },
)
def test_an_open_imbalance_stays_down_to_half_of_the_margin(peers, gone, stays):
    announced = judged(peer(40, 200), peer(10))
    assert [judged(*peers(x), announced=announced) is FINE for x in (gone, stays)] == [True, False]


def test_while_the_busy_peer_cannot_be_compared_nothing_has_recovered():
    announced = judged(peer(40, 200), peer(10), peer(10))
    assert judged(peer(10, joined_ago=5), peer(10), peer(10), announced=announced) is None


@pytest.mark.parametrize(
    ("readings", "every", "joined_ago", "is_comparable"),
    [
        (10, 5, None, True),
        (9, 5, None, False),
        (3, 60, None, True),
        (2, 60, None, False),
        (1, 60, None, False),
        (30, 5, 90, True),
        (30, 5, 89, False),
    ],
)
def test_a_peer_must_have_settled_and_been_watched(readings, every, joined_ago, is_comparable):
    series = series_of(readings, every)
    now_ms = series.times_ms[-1]
    assert (
        bool(comparable([Peer(Subject(), series, 1, joined_ago and now_ms - 1000 * joined_ago)], now_ms))
        is is_comparable
    )


def test_what_it_tells_with_all_three_signals():
    bad = judged(
        peer(12, kv_usage=0.2),
        peer(40, 200, 3000, waiting=7, kv_usage=0.9),
        peer(10, kv_usage=0.1),
        peer(30, kv_usage=0.8, waiting=1),
    )
    assert bad.summary == (
        "b has 40 running, 7 waiting, 90% cache against as few as 10 running, 0 waiting, 10% cache on c and a; "
        "it is being sent more of the traffic"
    )
    assert (bad.confidence, bad.since_ms, bad.culprit.pod) == ("high", NOW_MS - 45_000, "b")
    assert bad.evidence == {
        "signals": 3,
        "peers": 4,
        "total_running": 92,
        "running_high": 40,
        "running_low": 10,
        "waiting_high": 7,
        "waiting_low": 0,
        "kv_usage_high": 0.9,
        "kv_usage_low": 0.1,
        "tokens_per_second_high": 3000,
        "tokens_per_second_low": 1000,
    }


@pytest.mark.parametrize(
    ("second", "summary"),
    [
        (peer(11), "c is starved of traffic, with 0 running, while a has 40 running; c is unready"),
        (peer(10), "c and b are starved of traffic, with as few as 0 running, while a has 40 running; c is unready"),
    ],
)
def test_only_those_with_a_quarter_or_less_are_called_starved(second, summary):
    bad = judged(peer(40, 200), second, peer(0, 0, is_unready=True))
    assert (bad.summary, bad.evidence["pods_unready"], bad.confidence) == (summary, 1, "low")


def test_like_peers_are_in_balance():
    assert find_imbalance(named([peer(10), peer(10)]), BalanceSettings(), None) is None
