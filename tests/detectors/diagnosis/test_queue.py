from dataclasses import replace

import pytest

from detectors.diagnosis.queue import is_running_dry, longest_queue, mean_wait_seconds, queueing_pods, steady_rejections
from detectors.window.periods import period_of
from tests.detectors.cases import counting, series_of, table, then
from tests.detectors.diagnosis.watching import facts_after, watched
from tests.scenes import START_MS, Engine, Pod, during, pod, ramp, rounds_of


def longest(facts, for_ms=0):
    return longest_queue(facts, facts.window.answering, for_ms)


def test_the_figures_of_a_growing_queue():
    queue = longest(watched(pod(), pod(running=10, waiting=ramp(60, 999, 1))))
    assert (queue.pod, queue.depth, queue.growth_per_second, queue.since_ms) == ("chat-1", 60, 1, START_MS + 65_000)
    assert (queue.wait_seconds, queue.admission.bottleneck) == (30, "concurrency_cap")


@table(
    ("rates", "seconds"),
    {
        "by the requests that finish": ({"finished": 2, "http_requests": 1}, 20),
        "by the engine's share of those that are given up on": ({"finished": 2, "http_requests": 10}, 8),
        "too few leave to tell": ({"finished": 0.01, "http_requests": 0}, None),
    },
)
def test_the_wait_in_a_queue_of_forty(rates, seconds):
    rounds = counting(rounds_of([Pod([Engine(waiting=40), Engine()])], 121), **rates)
    assert longest(facts_after(rounds)).wait_seconds == seconds


def test_the_longest_queue_is_the_deepest_of_those_that_have_lasted():
    facts = watched(pod(waiting=5), pod(waiting=then(0, 50, 110)), pod())
    assert (longest(facts).pod, longest(facts, 60_000).pod, longest(facts, 600_000)) == ("chat-1", "chat-0", None)


def test_a_sleeping_engines_queue_does_not_count():
    facts = watched(pod(), pod(waiting=5), Pod([Engine(), Engine(0, waiting=5, awake=False)]))
    assert [each.name for each in queueing_pods(facts)] == ["chat-1"]


@table(
    ("earlier", "found", "changes", "named"),
    {
        "the first diagnosis": (None, "prefill", {"is_draining": True}, "prefill"),
        "a first clear diagnosis": ("unknown", "prefill", {"is_draining": True}, "prefill"),
        "another limit on a growing queue": ("kv_cache", "prefill", {}, "prefill"),
        "another limit on a level queue": ("prefill", "kv_cache", {"growth_per_second": -0.1}, "kv_cache"),
        "no limit shows": ("kv_cache", "unknown", {}, "kv_cache"),
        "the queue drains": ("kv_cache", "prefill", {"is_draining": True}, "kv_cache"),
        "answers are cut short": ("kv_cache", "prefill", {"is_cut_short": True}, "kv_cache"),
        "most requests are still deferred": ("deferred", "concurrency_cap", {}, "deferred"),
    },
)
def test_when_the_named_bottleneck_changes(earlier, found, changes, named):
    queue = longest(watched(pod(waiting=ramp(0, 999, 1), deferred=ramp(0, 999, 0.9))))
    assert (
        replace(queue, admission=replace(queue.admission, bottleneck=found), **changes).bottleneck_after(earlier)
        == named
    )


@pytest.mark.parametrize(("left", "seconds"), [({"finished": 60}, 10), ({"http_requests": 30}, 20), ({}, 600)])
def test_the_mean_wait_is_known_even_if_nothing_gets_through(left, seconds):
    assert mean_wait_seconds(period_of({"waiting": 600, **left})) == seconds


@table(
    ("values", "expected"),
    {
        "nothing is admitted as requests end": ({}, True),
        "prompts are still admitted": ({"prompt_tokens": list(range(12))}, False),
        "no request has ended": ({"running": 12}, False),
        "nothing waits": ({"waiting": 0}, False),
        "a long answer has run for minutes": ({"every": 30}, False),
    },
)
def test_whether_an_engine_is_running_dry(values, expected):
    series = series_of(12, **{"running": list(range(12, 0, -1)), "waiting": 9, "prompt_tokens": 5} | values)
    assert is_running_dry(series) is expected


@pytest.mark.parametrize(("per_second", "count"), [(2, 120), (during(100, 105, 50, 0), 0), (0, 0)])
def test_a_short_burst_of_rejections_does_not_count(per_second, count):
    facts = facts_after(counting(rounds_of([pod()], 121), rejected=per_second))
    assert steady_rejections(*facts.window.answering) == count
