import pytest

from detectors.samples import EngineSample
from detectors.signals import Histogram
from detectors.window.engine import EngineHistory
from tests.detectors.cases import table


def after(**columns):
    """Readings 5 s apart, the first at second 100. Each column is a list, or one value for all."""
    engine = EngineHistory(0)
    for number in range(max(len(column) for column in columns.values() if isinstance(column, list))):
        values = {name: column[number] if isinstance(column, list) else column for name, column in columns.items()}
        engine.observe(100_000 + number * 5000, EngineSample("0", **{"running": 4, "waiting": 0} | values))
    return engine


@table(
    ("counters", "progressed"),
    {
        "tokens": ({"generation_tokens": [5, 6]}, True),
        "prompt tokens alone": ({"generation_tokens": [5, 5], "prompt_tokens": [5, 9]}, True),
        "steps that yield nothing": ({"generation_tokens": [5, 5], "steps": [5, 9]}, False),
        "steps, where there are no tokens to go by": ({"steps": [5, 6]}, True),
        "no steps": ({"steps": [5, 5]}, False),
        "the first reading": ({"generation_tokens": [5]}, None),
        "a counter that fell": ({"generation_tokens": [5, 9], "steps": [5, 4]}, None),
        "across a missing value": ({"generation_tokens": [5, None, 6]}, True),
        "only a prompt counter": ({"prompt_tokens": [5, 5]}, None),
    },
)
def test_progress(counters, progressed):
    assert after(**counters).progressed is progressed


@table(
    ("columns", "since_ms", "readings"),
    {
        "since the last progress": ({"steps": [1, 2, 2, 2]}, 105_000, 2),
        "a reading without counters confirms nothing": ({"steps": [1, 2, None, 2]}, 105_000, 1),
        "since work came": ({"steps": 1, "running": 0, "waiting": [0, 0, 3, 3]}, 110_000, 1),
        "not while idle": ({"steps": 1, "running": [4, 4, 0]}, None, 0),
        "nor asleep": ({"steps": 1, "awake": [True, True, False]}, None, 0),
    },
)
def test_time_without_progress(columns, since_ms, readings):
    engine = after(**columns)
    assert (engine.flat_since_ms, engine.flat_readings) == (since_ms, readings)


@pytest.mark.parametrize(
    ("steps", "tokens", "is_restart"), [(1, 1, True), (1, 900, False), (50, 1, False), (None, 1, False)]
)
def test_only_all_counters_falling_is_a_restart(steps, tokens, is_restart):
    engine = after(steps=[50], generation_tokens=500, prompt_tokens=0)
    assert engine.counters_fell(EngineSample("0", steps=steps, generation_tokens=tokens)) is is_restart


@pytest.mark.parametrize(("counts", "since_ms"), [([7, 7], None), ([7, 8, 8, 9, 9], 105_000), ([7] + [8] * 12, None)])
def test_a_run_of_preemptions_ends_after_a_lull(counts, since_ms):
    assert after(preemptions=counts).preempting_since_ms == since_ms


@pytest.mark.parametrize(
    ("usage", "since_ms"),
    [([0.7, 0.7], None), ([0.5, 0.99], 105_000), ([0.99, 0.99, 0.5], 100_000), ([0.99, 0.5, 0.5], None)],
)
def test_one_dip_does_not_end_a_nearly_full_cache(usage, since_ms):
    assert after(kv_usage=usage).cache_nearly_full_since_ms == since_ms


@pytest.mark.parametrize(
    ("usage", "running", "at_ms"), [([0.1, 0.2, 0.2], 1, 105_000), ([0.2, 0.1], 1, 105_000), ([0.1, 0.2], 0, None)]
)
def test_the_cache_moves_only_for_running_requests(usage, running, at_ms):
    assert after(kv_usage=usage, running=running).cache_moved_at_ms == at_ms


def test_without_a_count_of_finished_requests_those_that_left_the_queue_will_do():
    assert after(queue_seconds=[Histogram(1, 10), Histogram(2, 25)]).series["finished"] == [10, 25]
