from dataclasses import replace

import pytest

from detectors.samples import EngineSample, PodSample
from detectors.window.periods import KEPT_PERIODS, combined, period_of
from tests.detectors.cases import table, window_of


def period(**amounts):
    return period_of({"seconds": 30, "engine_seconds": 60} | amounts)


def pod_at(number, engines=2, **values):
    def engine(n):
        return EngineSample(str(n), running=3 + n, waiting=number, kv_usage=0.2 + n / 2, finished=1000 + 7 * number)

    return [PodSample("a", [engine(n) for n in range(engines)], **values)]


def test_a_period_adds_up_its_engines():
    closed = window_of(*map(pod_at, range(5)), every=15).pods["a"].periods.kept[-1]
    assert (closed.seconds, closed.engine_seconds, closed.fewest_waiting, closed.kv_usage) == (30, 60, 3, 0.7)
    assert (closed.requests, closed["running"], closed["waiting"]) == (28, 210, 210)
    assert ("finished" in closed, "failed" in closed, closed["failed"]) == (True, False, 0)


def test_only_a_counter_that_appears_with_its_first_event_has_risen_from_zero():
    window = window_of(pod_at(0), pod_at(1, http_server_errors=3, cpu_seconds=900), every=30)
    closed = window.pods["a"].periods.kept[-1]
    assert (closed["http_server_errors"], "cpu_seconds" in closed) == (3, False)


@table(
    ("rounds", "count"),
    {
        "only the last are kept": ([pod_at(n) for n in range(12)], KEPT_PERIODS),
        "fewer have passed": ([pod_at(n) for n in range(3)], 2),
        "an engine went": ([pod_at(n, 2 if n < 3 else 1) for n in range(6)], 2),
        "an engine came, which disturbs the next too": ([pod_at(n, 1 if n < 3 else 2) for n in range(6)], 1),
        "the pod is missing now": ([pod_at(0), pod_at(1), []], 0),
    },
)
def test_how_many_calm_periods_can_be_had(rounds, count):
    window = window_of(*rounds, every=30)
    assert max(len(window.pods["a"].periods.last(n, window.now_ms)) for n in range(1, 9)) == count


@table(
    ("amounts", "queue", "prefill"),
    {
        "as observed": ({"queue_seconds_sum": 15, "queue_seconds_count": 30, "waiting": 3}, 0.5, 1.5),
        "the queue's length tells of more": ({"queue_seconds_count": 30, "waiting": 25}, 1.25, 0.75),
        "a little is always left for the prefill": ({"waiting": 200}, 10, 0.2),
        "no queue": ({}, 0, 2),
    },
)
def test_two_seconds_to_the_first_token_are_split(amounts, queue, prefill):
    split = period(first_token_seconds_sum=40, first_token_seconds_count=20, **amounts)
    assert (split.queue_seconds, split.prefill_seconds) == pytest.approx((queue, prefill), abs=0.1)


def test_a_step_holds_generated_tokens_and_prompt_tokens_that_missed_the_cache():
    tokens = {"generation_tokens": 6000, "prompt_tokens": 9000, "prefix_hits": 3000}
    assert period(**tokens, token_gap_seconds_sum=5, token_gap_seconds_count=100).tokens_per_step == pytest.approx(10)
    assert period(**tokens).tokens_per_step == 0


@pytest.mark.parametrize(("queries", "rate"), [(0, None), (100, 0.3), (120, 0.25), (900, None)])
def test_queries_counted_over_and_over_give_no_hit_rate(queries, rate):
    assert period(prefix_hits=30, prefix_queries=queries, prompt_tokens=100).hit_rate == rate


def test_periods_add_up():
    first = replace(period(finished=3), fewest_waiting=5, kv_usage=0.2)
    both = combined([first, replace(period(finished=7), fewest_waiting=2, kv_usage=0.6, is_calm=False)])
    assert (both.requests, both.seconds, both.engine_seconds) == (10, 60, 120)
    assert (both.fewest_waiting, both.kv_usage, both.is_calm) == (2, 0.4, False)


def test_a_misspelt_column_is_an_error():
    with pytest.raises(KeyError):
        period()["finsihed"]


@pytest.mark.parametrize(("count", "is_new"), [(30, True), (5000, False)])
def test_a_counter_that_appears_with_thousands_was_there_before(count, is_new):
    window = window_of(pod_at(0), pod_at(1, http_server_errors=count), every=30)
    assert ("http_server_errors" in window.pods["a"].periods.kept[-1]) is is_new
