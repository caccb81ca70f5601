from tests.detectors.cases import alone, cause_of, diagnosed, table
from tests.scenes import Engine, Pod

STALE, FIRST = "stale_view", "engine_zero_only"


def played(seen, *queues):
    return alone(
        "router_view_mismatch", Pod([Engine(waiting=each) for each in queues], router_waiting=seen), seconds=120
    )


@table(
    ("seen", "queues", "cause"),
    {
        "two apart": (2, [0], None),
        "three": (3, [0], STALE),
        "under two fifths": (61, [100], None),
        "two fifths": (60, [100], STALE),
        "too high by under two fifths": (100, [61], None),
        "the longest queue": (30, [30, 30, 30], None),
        "their sum": (90, [30, 30, 30], None),
        "the first engine's": (1, [0, 30], FIRST),
        "another's": (1, [30, 0], STALE),
    },
)
def test_which_views_differ(seen, queues, cause):
    assert cause_of(played(seen, *queues)) == cause


def test_its_cause_and_evidence():
    assert diagnosed(played(1, 2, 30)[0]) == (
        0,
        "engine_zero_only",
        {"router_waiting": 1, "waiting": 30, "first_engine_waiting": 2},
    )
