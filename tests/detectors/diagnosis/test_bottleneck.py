"""Twenty readings 5 s apart, of an engine with a queue of 50 that once ran 100 requests."""

import pytest

from detectors.diagnosis.bottleneck import Admission, find_bottleneck
from detectors.window.engine import EngineHistory
from tests.detectors.cases import series_of, table

CAP, FULL = "concurrency_cap", 0.99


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


@table(
    ("seen", "bottleneck"),
    {
        "mostly near its peak": (engine(hits(14, 99)), CAP),
        "seldom near it": (engine(hits(3)), "unknown"),
        "seldom, but the tokens in a step equal the peak": (engine(hits(2), batch=100), CAP),
        "more tokens than that are speculation": (engine(hits(2), batch=150), "unknown"),
        "it has never run anything": (engine(0, peak=0), "unknown"),
        "prompts take most tokens": (engine(prompt_share=0.93), "prefill"),
        "near the peak is then not enough": (engine(95, prompt_share=0.93), "prefill"),
        "within a fiftieth of the peak is": (engine(99, prompt_share=0.93), CAP),
        "but not in two readings": (engine(100, prompt_share=0.93, waiting=hits(2, 50, 0)), "prefill"),
        "prompts dominate, and most requests decode": (engine(100, prompt_share=0.99, batch=97), CAP),
        "prompts dominate, and most requests prefill": (engine(100, prompt_share=0.99, batch=30), "prefill"),
        "one long prompt at a time is no cap": (engine(1, peak=1, batch=1, prompt_share=0.99), "prefill"),
        "a full cache": (engine(kv_usage=FULL), "kv_cache"),
        "a cache that was full once": (engine(kv_usage=hits(1, FULL, 0.4)), "unknown"),
        "preemptions in a cache that reads less than full": (
            engine(kv_usage=hits(3, 0.88, 0.6), preempted=30),
            "kv_cache",
        ),
        "preemptions in a cache with room": (engine(kv_usage=0.4, preempted=30), "unknown"),
        "preemptions, and no cache gauge": (engine(kv_usage=None, preempted=30), "kv_cache"),
        "a stray preemption": (engine(kv_usage=None, preempted=1), "unknown"),
        "no room for one more large request": (engine(2, kv_usage=0.75), "kv_cache"),
        "full and at the cap": (engine(hits(12), batch=80, kv_usage=FULL), "capacity"),
        "without a count of steps, that takes more proof": (engine(hits(12), kv_usage=FULL), "kv_cache"),
        "preemptions call for more proof of a cap": (engine(hits(10), kv_usage=FULL, preempted=30), "kv_cache"),
        "always at the cap, and preempting": (engine(100, kv_usage=FULL, preempted=30), "capacity"),
        "mostly deferred": (engine(deferred=40), "deferred"),
        "stray preemptions in a cache with room": (engine(deferred=50, kv_usage=0.6, preempted=30), "deferred"),
        "a full decode pod defers some": (engine(deferred=15, kv_usage=0.99), "kv_cache"),
        "a few are deferred": (engine(deferred=3), "unknown"),
        "deferred requests wait for a slot, and fill the cache": (engine(100, deferred=50, kv_usage=FULL), CAP),
        "until it preempts": (engine(100, deferred=50, kv_usage=FULL, preempted=30), "capacity"),
        "deferred at the cap, with no tokens": (engine(100, deferred=50, generation_tokens=5), "deferred"),
    },
)
def test_what_limits_admission(seen, bottleneck):
    assert find_bottleneck(seen, None).bottleneck == bottleneck


@pytest.mark.parametrize(("running", "bottleneck"), [(hits(14, 64, 58), CAP), (40, "unknown")])
def test_a_stated_cap_needs_no_inference(running, bottleneck):
    found = find_bottleneck(engine(running), 64)
    assert (found.bottleneck, found.cap) == (bottleneck, 64)


@pytest.mark.parametrize(("reading", "bottleneck"), [(0, "unknown"), (18, "prefill")])
def test_one_long_prompt_shows_only_in_the_cache(reading, bottleneck):
    prefilling = engine(generation_tokens=5, prompt_tokens=5)
    prefilling.cache_moved_at_ms = prefilling.series.times_ms[reading]
    assert find_bottleneck(prefilling, None).bottleneck == bottleneck


def test_the_figures_are_of_the_time_since_the_queue_began():
    seen = engine(hits(2, 20, 10), preempted=1, waiting=hits(4, 50, 0), deferred=5)
    assert find_bottleneck(seen, None) == Admission("unknown", 15, None, 0.3, 1, 0.5, 0.1, None)
