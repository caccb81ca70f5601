from detectors.window.backlog import Backlog
from tests.detectors.cases import table
from tests.scenes import START_MS


@table(
    ("depths", "expected"),
    {
        "it may be empty while clients come back": ([0, 0], True),
        "drained": ([50, 50, 20, 1], False),
        "still draining": ([50, 50, 20, 9], True),
        "back at its peak": ([50, 20, 30, 52], True),
        "an overload of its own": ([50, 20, 30, 120], False),
        "no new low for two minutes": ([50, 50, *[40] * 8], True),
        "however slowly it falls": (list(range(90, 40, -1)), True),
        "no new low for ten minutes": ([50, 50, *[40] * 40], False),
    },
)
def test_whether_a_queue_read_every_15_seconds_is_still_the_backlog(depths, expected):
    backlog = Backlog(START_MS)
    assert all(backlog.goes_on(START_MS + 15_000 * n, depth) for n, depth in enumerate(depths, 1)) is expected
