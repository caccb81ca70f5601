from types import SimpleNamespace

import pytest

from detectors.stats.departure import Reference, departure, of_peers
from tests.detectors.cases import table


def test_a_steady_signal_is_judged_by_the_margin():
    usual = Reference(10)
    assert (usual.rise(16, 3), usual.fall(4, 3), usual.rise(4, 3)) == (2, 2, -2)


def test_a_noisy_signal_must_also_leave_its_usual_spread():
    usual = Reference(100, spread=10)
    assert usual.rise(120, 3) < 1 < usual.rise(190, 3)
    assert usual.fall(80, 3) < 1 < usual.fall(10, 3)


def excess(whole, periods=(), pods=(), sensitivity=1):
    """Each part is given as its own score."""
    return departure(SimpleNamespace(whole=whole, periods=periods, pods=pods), lambda score: score, sensitivity)


@table(
    ("arguments", "has_departed"),
    {
        "all of the time, on all pods": ((2, [2, 2, 2], [2, 2]), True),
        "one period is a little weaker": ((2, [0.85, 2, 3]), True),
        "a burst in one period": ((2, [0.1, 0.1, 6]), False),
        "it is already over": ((2, [3, 3, 0.1]), False),
        "one pod of three": ((2, [2, 2, 2], [0, 0, 6]), False),
        "one pod of two": ((2, [2, 2, 2], [0, 4]), False),
        "two pods of three": ((2, [2, 2, 2], [0, 3, 3]), True),
        "parts that cannot tell are left out": ((2, [None, 2, 2], [None]), True),
        "the whole cannot tell": ((None, [2, 2, 2]), False),
        "a mild change": ((0.7, [0.7] * 3), False),
        "the same at twice the sensitivity": ((0.7, [0.7] * 3, (), 2), True),
    },
)
def test_a_departure_must_last_and_be_shared(arguments, has_departed):
    assert (excess(*arguments) >= 1) is has_departed


def test_an_even_departure_is_as_large_as_its_whole():
    assert [excess(score, [score] * 3, [score]) for score in (0.2, 0.8, 3)] == [0.2, 0.8, 3]


@pytest.mark.parametrize(
    ("values", "options", "reference"),
    [
        ([9, 1, 2], {}, 2),
        ([9, 1], {}, 1),
        ([9, 1], {"is_high_good": True}, 9),
        ([9, 9, 9, 1, 2], {"may_most_be_bad": True}, 1),
        ([9], {"may_most_be_bad": True}, 9),
    ],
)
def test_a_bad_pod_is_not_the_reference_for_its_peers(values, options, reference):
    assert of_peers(values, **options) == reference
