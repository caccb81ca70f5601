"""Twenty readings 5 s apart, of an engine with a queue of 50. The last 18 are judged."""

import pytest
from detectors.analysis.bottleneck import Bottleneck, find_bottleneck

from detectors.window.engine import EngineHistory
from tests.detectors.cases import series_of, table

CAP, FULL = "concurrency_cap", {"kv_usage": 0.92}


def engine(running=50, peak=100, batch=None, prompt_share=0.5, preempted=0, **columns):
    tokens = [5000 + 1000 * n for n in range(20)]
    columns = {
        "waiting": 50,
        "kv_usage": 0.3,
        "generation_tokens": tokens,
        "prompt_tokens": [count * prompt_share / (1 - prompt_share) for count in tokens],
        "steps": batch and [count / batch for count in tokens],
        "preemptions": [7] * 19 + [7 + preempted],
    } | columns
    return EngineHistory(0, series_of(20, running=running, **columns), peak_running=peak)


def hits(count, level=100, otherwise=50):
    return [otherwise] * (20 - count) + [level] * count


def last(count):
    """A queue that is only this many readings old."""
    return hits(count, 50, 0)


@table(
    ("values", "one", "other"),
    {
        "near the peak in two readings of five": (lambda x: {"running": hits(x, 94)}, (7, "unknown"), (8, CAP)),
        "how near": (lambda x: {"running": x}, (92, "unknown"), (94, CAP)),
        "tokens per step confirm two hits": (
            lambda x: {"running": hits(2), "batch": x},
            (98.9, "unknown"),
            (99.1, CAP),
        ),
        "and one, if they match closely": (lambda x: {"running": hits(1), "batch": x}, (99.7, "unknown"), (99.9, CAP)),
        "more than the peak are speculation": (lambda x: {"batch": x}, (100.2, "unknown"), (100.05, CAP)),
        "an engine that never ran anything": (lambda x: {"running": x, "peak": x}, (0, "unknown"), (1, CAP)),
        "prompts take most tokens": (lambda x: {"prompt_share": x}, (0.79, "unknown"), (0.81, "prefill")),
        "near the peak is then not enough": (
            lambda x: {"running": 95, "prompt_share": x},
            (0.79, CAP),
            (0.81, "prefill"),
        ),
        "it takes exact hits": (lambda x: {"running": hits(x), "prompt_share": 0.9}, (7, "prefill"), (8, CAP)),
        "three at least": (
            lambda x: {"running": hits(x), "prompt_share": 0.9, "waiting": last(4)},
            (2, "prefill"),
            (3, CAP),
        ),
        "more where prompts dominate": (
            lambda x: {"running": hits(8), "prompt_share": x},
            (0.94, CAP),
            (0.96, "prefill"),
        ),
        "three in four": (lambda x: {"running": hits(x), "prompt_share": 0.99}, (13, "prefill"), (14, CAP)),
        "or half": (lambda x: {"running": hits(x), "prompt_share": 0.99, "batch": 90}, (8, "prefill"), (9, CAP)),
        "with a batch nearly full": (
            lambda x: {"running": 100, "prompt_share": 0.99, "batch": x},
            (84, "prefill"),
            (86, CAP),
        ),
        "two prompts at once are no cap": (
            lambda x: {"running": x, "peak": x, "prompt_share": 0.99},
            (2, "prefill"),
            (3, CAP),
        ),
        "nor is a batch of one": (
            lambda x: {"running": x, "peak": x, "batch": x, "prompt_share": 0.99},
            (1, "prefill"),
            (2, CAP),
        ),
        "a cache that peaks": (lambda x: {"kv_usage": hits(1, x, 0.8)}, (0.89, "unknown"), (0.9, "kv_cache")),
        "and is mostly full": (lambda x: {"kv_usage": hits(1, 0.9, x)}, (0.73, "unknown"), (0.75, "kv_cache")),
        "or preempts every 15 s": (lambda x: {"kv_usage": 0.7, "preempted": x}, (5, "unknown"), (6, "kv_cache")),
        "twice at least": (
            lambda x: {"kv_usage": None, "preempted": x, "waiting": last(3)},
            (1, "unknown"),
            (2, "kv_cache"),
        ),
        "while fairly full": (lambda x: {"kv_usage": x, "preempted": 50}, (0.69, "unknown"), (0.7, "kv_cache")),
        "no room for one more large request": (
            lambda x: {"running": 3, "kv_usage": x},
            (0.71, "unknown"),
            (0.72, "kv_cache"),
        ),
        "full and at the cap": (lambda x: {"running": hits(x), **FULL}, (8, "kv_cache"), (9, "capacity")),
        "in three readings": (
            lambda x: {"running": hits(x), "waiting": last(4), **FULL},
            (2, "kv_cache"),
            (3, "capacity"),
        ),
        "while preempting": (
            lambda x: {"running": hits(x), "preempted": 50, **FULL},
            (13, "kv_cache"),
            (14, "capacity"),
        ),
        "in six readings": (
            lambda x: {"running": 100, "preempted": 9, "waiting": last(x), **FULL},
            (5, "kv_cache"),
            (6, "capacity"),
        ),
        "mostly deferred": (lambda x: {"deferred": x}, (25, "unknown"), (26, "deferred")),
        "unless a cap holds them": (
            lambda x: {"deferred": 50, "running": x, "peak": x, "batch": x, "prompt_share": 0.96},
            (2, "deferred"),
            (3, CAP),
        ),
        "as even a cap of two does, unless prompts dominate": (
            lambda x: {"deferred": 50, "running": 2, "peak": 2, "batch": 2, "prompt_share": x},
            (0.96, "deferred"),
            (0.94, CAP),
        ),
        "a cache that they fill themselves is no limit, until it preempts": (
            lambda x: {"deferred": 50, "running": 100, "preempted": x} | FULL,
            (0, CAP),
            (9, "capacity"),
        ),
        "at its usual pace": (
            lambda x: {"deferred": 50, "running": 100, "generation_tokens": [0, 0, *(x + 100 * n for n in range(18))]},
            (700, "deferred"),
            (650, CAP),
        ),
    },
)
def test_where_the_cause_changes(values, one, other):
    assert [(x, find_bottleneck(engine(**values(x)), None).cause) for x, _ in (one, other)] == [one, other]


@pytest.mark.parametrize(("running", "cause"), [(hits(8, 61), CAP), (hits(7, 61), "unknown"), (60, "unknown")])
def test_a_stated_cap_needs_no_inference(running, cause):
    found = find_bottleneck(engine(running), 64)
    assert (found.cause, found.cap) == (cause, 64)


@pytest.mark.parametrize(("reading", "cause"), [(2, "unknown"), (3, "prefill")])
def test_one_long_prompt_shows_only_in_the_cache(reading, cause):
    prefilling = engine(generation_tokens=5, prompt_tokens=5)
    prefilling.cache_moved_at_ms = prefilling.series.times_ms[reading]
    assert find_bottleneck(prefilling, None).cause == cause


def test_the_figures_are_of_the_time_since_the_queue_began():
    found = find_bottleneck(engine(hits(2, 20, 10), prompt_share=0.75, preempted=1, waiting=last(4), deferred=10), None)
    assert found == Bottleneck("unknown", 15, None, 0.3, 1, 0.75, 0.2, is_cap_binding=False)
