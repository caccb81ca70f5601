import pytest

from detectors.samples import PodState
from detectors.scales import HOUR_MS, MINUTE_MS
from detectors.window.pod_life import MAX_RESTARTS_KEPT, PodLife
from tests.detectors.cases import table


def state(**values):
    return PodState("uid", **{"ready": False} | values)


@table(
    ("before", "after", "is_new_stage"),
    {
        "it gets a node": (state(scheduled=False, started=False), state(started=False), True),
        "it starts": (state(started=False), state(), True),
        "it starts after a crash": (state(started=False), state(restarts=1), False),
        "it stops": (state(), state(scheduled=False, started=False), False),
        "nothing changes": (state(), state(), False),
    },
)
def test_each_stage_has_a_grace_of_its_own(before, after, is_new_stage):
    life = PodLife(before, 0)
    life.observe(HOUR_MS, after)
    assert (life.is_warming_up(HOUR_MS + 5 * MINUTE_MS), life.is_warming_up(2 * HOUR_MS)) == (is_new_stage, False)


def test_a_pod_that_was_once_ready_never_warms_up_again():
    life = PodLife(state(), 0)
    for ready in (True, True, False):
        life.observe(1000, state(ready=ready))
        assert not life.is_warming_up(2000)


@pytest.mark.parametrize(
    ("counts", "noted"), [([5, 6, 6, 9], [1, 3, 3, 3]), ([2, 3], [1]), ([6, 2**53], [1] * MAX_RESTARTS_KEPT)]
)
def test_only_restarts_before_our_eyes_are_noted(counts, noted):
    life = PodLife(state(restarts=5), 0)
    for time_ms, count in enumerate(counts):
        life.observe(time_ms, state(restarts=count))
    assert life.restarts_ms == noted
