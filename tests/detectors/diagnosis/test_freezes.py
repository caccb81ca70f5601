import pytest

from detectors.diagnosis.freezes import note_freeze, recurring_freezes
from detectors.window.engine import EngineHistory
from detectors.window.pod import PodHistory
from tests.detectors.cases import table, then
from tests.detectors.diagnosis.watching import history
from tests.scenes import START_MS, pod


def recurring(spans, now, is_open=False):
    """Returns the number of freezes in the pattern, and of those that are remembered. A stall takes 20 s."""
    freezes = [tuple(1000 * int(second) for second in span.split("-")) for span in spans.split()]
    engine = EngineHistory(1000 * now, freezes=freezes)
    return len(recurring_freezes(PodHistory("a", 0, 0), engine, 20_000, is_open)), len(engine.freezes)


@table(
    ("spans", "now", "is_open", "count"),
    {
        "two short freezes": ("0-5 100-105", 110, False, 0),
        "three within minutes": ("0-5 100-105 300-305", 310, False, 3),
        "three that are far apart": ("0-5 500-505 1000-1005", 1010, False, 0),
        "two stalls": ("0-30 600-630", 640, False, 2),
        "two stalls that are far apart": ("0-30 1400-1430", 1440, False, 0),
        "a stall and a freeze": ("0-30 100-105", 110, False, 0),
        "any freeze goes on with an open incident": ("0-5 600-605", 610, True, 2),
        "quick freezes are soon over": ("0-5 20-25 40-45", 200, True, 0),
        "but not at once": ("0-5 20-25 40-45", 100, True, 3),
        "rarer freezes take longer to be over": ("0-5 200-205 400-405", 650, True, 3),
        "and are over in the end": ("0-5 200-205 400-405", 1000, True, 0),
    },
)
def test_which_freezes_are_a_pattern(spans, now, is_open, count):
    assert recurring(spans, now, is_open)[0] == count


def test_old_freezes_are_forgotten():
    assert recurring("0-10 3000-3010", 3600) == (0, 1)


def noted(one, is_stall=False):
    seen = history(one, 55)
    for _ in range(2):
        note_freeze(seen, seen.engines["0"], is_stall)
    return seen.engines["0"].freezes


@table(
    ("values", "is_freeze"),
    {
        "a decoding batch": ({}, True),
        "the cache moves, as in a prefill": ({"cache": lambda second: second / 100}, False),
        "one request, which may be a new long prompt": ({"running": 1}, False),
        "one request, while other clients cannot get in": ({"running": 1, "extra_clients": then(0, 5, 50)}, True),
        "each request yields one token": ({"answer_length": 1 / 150}, False),
        "its steps outlast a scrape": ({"pace": then(0.005, 0, 50)}, False),
        "it was idle before": ({"running": then(0, 8, 50)}, False),
    },
)
def test_whether_ten_seconds_without_progress_are_a_freeze(values, is_freeze):
    assert bool(noted(pod(**{"pace": then(1, 0, 50)} | values))) is is_freeze


@pytest.mark.parametrize("running", [1, 8])
def test_a_stall_is_always_noted_and_only_once(running):
    assert noted(pod(running=running, pace=then(1, 0, 30)), is_stall=True) == [(START_MS + 25_000, START_MS + 55_000)]
