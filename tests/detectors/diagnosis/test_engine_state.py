import pytest

from detectors.diagnosis.engine_state import (
    EngineState,
    has_stopped,
    pods_without_progress,
    state_of,
    stopped_ms,
    working_pods,
)
from detectors.samples import EngineSample, PodSample
from tests.detectors.cases import table, then, window_of
from tests.detectors.diagnosis.watching import history, watched
from tests.scenes import Engine, Pod, pod

HUNG = then(1, 0, 65)  # The last progress is at second 60 of 120.


def engine(**values):
    return history(pod(**values)).engines["0"]


def filling(second):
    return second / 200


@table(
    ("values", "state", "is_stopped"),
    {
        "it yields tokens": ({}, EngineState.SERVING, False),
        "it has no requests": ({"running": 0}, EngineState.IDLE, False),
        "only its cache moves": ({"pace": HUNG, "cache": filling}, EngineState.PREFILLING, False),
        "nothing moves": ({"pace": HUNG}, EngineState.STALLED, True),
        "for only one scrape": ({"pace": then(1, 0, 120)}, EngineState.STALLED, False),
        "requests wait and none runs": ({"running": 0, "waiting": 5}, EngineState.NOT_ADMITTING, True),
        "it sleeps": ({"pace": 0, "awake": False}, EngineState.ASLEEP, False),
        "its requests have only just come": ({"running": then(0, 8, 120), "pace": 0}, EngineState.UNKNOWN, False),
    },
)
def test_each_state(values, state, is_stopped):
    seen = engine(**values)
    assert (state_of(seen), has_stopped(seen)) == (state, is_stopped)


def test_without_a_progress_counter_the_state_is_unknown():
    window = window_of(*[[PodSample("a", [EngineSample("0", running=8, waiting=0)])]] * 9)
    assert state_of(window.pods["a"].engines["0"]) is EngineState.UNKNOWN


@pytest.mark.parametrize(
    ("values", "longest_prefill_ms", "expected"),
    [
        ({}, 300_000, 0),
        ({"pace": HUNG}, 300_000, 60_000),
        ({"pace": HUNG, "cache": filling}, 300_000, 0),
        ({"pace": HUNG, "cache": then(filling, 0.5, 100)}, 300_000, 20_000),
        ({"pace": HUNG, "cache": filling}, 15_000, 45_000),
    ],
)
def test_the_time_stopped_leaves_out_a_prefill_of_plausible_length(values, longest_prefill_ms, expected):
    assert stopped_ms(engine(**values), longest_prefill_ms) == expected


def test_which_pods_lack_progress_and_which_work():
    facts = watched(pod(), pod(running=0), pod(running=0, awake=False), Pod([Engine(), Engine(0, awake=False)]))
    assert [each.name for each in pods_without_progress(facts)] == ["chat-1", "chat-2", "chat-3"]
    assert [each.name for each in working_pods(facts)] == ["chat-0", "chat-1", "chat-3"]
