"""An idle pod's open files beyond its own, and the requests that it has closed, at each scrape."""

import pytest
from detectors.analysis.pile_up import PileUp, find_pile_up

from tests.detectors.cases import table, window_after
from tests.scenes import START_MS, pod, rounds_of


def pile(files, closed=None, every=5, running=0):
    def each(counts, base):
        return lambda second: base + int(counts.split()[second // every]) if counts else base

    idle = pod(running=running, extra_clients=each(files, 0), http_requests=each(closed, 100))
    window = window_after(rounds_of([idle], every * len(files.split()), every))
    return find_pile_up(window, window.pods["chat-0"])


@table(
    ("arguments", "expected"),
    {
        "five clients in three steps": (("0 1 3 5",), True),
        "four": (("0 1 3 4",), False),
        "in two steps": (("0 0 3 9",), False),
        "which is enough at a long interval": (("0 0 3 9", None, 15), True),
        "but one is not": (("0 0 0 9", None, 15), False),
        "it has stopped growing": (("0 1 3 5 5",), False),
        "three rises and a fall": (("0 3 6 5 9",), False),
        "four rises and a fall": (("0 3 6 5 9 10",), True),
        "since it was last empty": (("0 3 6 0 3 9",), False),
        "three have given up": (("0 3 2 2", "0 0 3 3"), True),
        "two": (("0 3 3 3", "0 0 2 2"), False),
        "only the last two minutes count": (("0 1 2 3 4 5", None, 30), False),
        "or three rounds": (("0 2 4 5", None, 60), True),
    },
)
def test_when_a_pile_is_established(arguments, expected):
    assert pile(*arguments).is_established is expected


@pytest.mark.parametrize("files", ["3 3 3", "5 3 0"])
def test_without_a_rise_there_is_none(files):
    assert pile(files) is None


def test_files_that_opened_while_the_engine_worked_do_not_count():
    assert pile("0 20 40 40 40", running=lambda second: 2 * (second <= 10)) is None


@pytest.mark.parametrize(
    ("files", "is_regular"),
    [("0 1 6 12 17", True), ("0 1 6 13 18", False), ("0 1 6 11 12 12", True), ("0 1 6 11 19", False)],
)
def test_a_pool_grows_in_even_steps_but_for_its_first_and_last(files, is_regular):
    assert pile(files).is_regular is is_regular


def test_the_figures():
    assert pile("2 2 3 9 8", "0 0 0 1 4") == PileUp(
        START_MS + 10_000, 6, 4, is_established=True, is_regular=True, is_gathering=True
    )
