from itertools import pairwise

from detectors.window.processes import Processes
from tests.detectors.cases import table
from tests.scenes import START_MS


def starts(*seconds):
    return [(left, found, None) for left, found in pairwise(seconds)]


def landings(*counts):
    return [(None, None, count) for count in counts]


def after(changes, every_ms=10_000):
    processes = Processes()
    for number, change in enumerate(changes):
        processes.note_change(START_MS + number * every_ms, *change)
    return processes


@table(
    ("changes", "since_seconds"),
    {
        "restarts": (starts(100, 200, 300, 400), None),
        "an earlier process is back": (starts(100, 200, 101, 200), 10),
        "one that started a little later": (starts(100, 200, 130), None),
        "three in turn": (starts(100, 200, 300, 100), 20),
        "counters that land ever higher": (landings(9, 5, 6, 7, 8), 30),
        "twice is chance": (landings(5, 6), None),
        "on the same count": (landings(0, 0, 0), None),
        "with an outage between": (landings(5, 6, None, 7), None),
    },
)
def test_when_several_processes_are_seen(changes, since_seconds):
    assert after(changes).several_since_ms == (since_seconds and START_MS + since_seconds * 1000)


def test_it_ends_once_one_process_has_answered_for_long():
    processes = after(starts(100, 200, 100))
    assert [processes.are_several(START_MS + ms) for ms in (120_000, 900_000)] == [True, False]


def test_restarts_that_are_far_apart_may_land_ever_higher():
    assert after(landings(5, 6, 7, 8), every_ms=900_000).several_since_ms is None
