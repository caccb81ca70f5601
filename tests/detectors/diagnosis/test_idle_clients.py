"""An idle pod's open files beyond its own, and the requests that it has closed, at each scrape."""

import pytest

from detectors.diagnosis.idle_clients import PileUp, find_pile_up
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
        "clients keep coming": (("0 2 5 9 12",), True),
        "only a few": (("0 1 2 3",), False),
        "a pool opens at a stroke": (("0 0 0 30",), False),
        "in two scrapes": (("0 0 5 12",), False),
        "which is enough at a long interval": (("0 0 5 12", None, 30), True),
        "it has stopped growing": (("0 2 5 9 9",), False),
        "connections come and go": (("0 6 3 9 5 12",), False),
        "it was empty a moment ago": (("0 3 6 9 0 12",), False),
        "clients give up and others come": (("0 4 4 4", "0 0 4 8"), True),
        "a pool grows over many minutes": (("0 1 2 3 4 5 6 7 8 9", None, 60), False),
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
    [("0 1 6 12 17", True), ("0 1 3 13 18", False), ("0 1 6 11 12 12", True), ("0 1 6 11 19", False)],
)
def test_a_pool_grows_in_even_steps_but_for_its_first_and_last(files, is_regular):
    assert pile(files).is_regular is is_regular


def test_the_figures():
    assert pile("2 2 3 9 8", "0 0 0 1 4") == PileUp(
        START_MS + 10_000, 6, 4, is_established=True, is_regular=True, is_gathering=True
    )
