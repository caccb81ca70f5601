import pytest
from detectors.window.work import Work

from detectors.samples import EngineSample, PodSample
from detectors.window.periods import Period, combined, hit_rate_of
from tests.detectors.cases import table, window_of


def period(**work):
    return Period(Work(work), 30, 60, 0, None, True)


def pod_at(number, engines=2, **values):
    def engine(n):
        return EngineSample(str(n), running=3 + n, waiting=number, kv_usage=0.2 + n / 2, finished=1000 + 7 * number)

    return [PodSample("a", [engine(n) for n in range(engines)], **values)]


def test_a_period_adds_up_its_engines():
    closed = window_of(*map(pod_at, range(5)), every=15).pods["a"].periods.kept[-1]
    assert (closed.seconds, closed.engine_seconds, closed.fewest_waiting, closed.kv_usage) == (30, 60, 3, 0.7)
    assert (closed.requests, closed.running_seconds, closed.waiting_seconds) == (28, 210, 210)
    assert ("finished" in closed.work, "failed" in closed.work, closed.work["failed"]) == (True, False, 0)


def test_only_a_counter_that_appears_with_its_first_event_has_risen_from_zero():
    window = window_of(pod_at(0), pod_at(1, http_server_errors=3, cpu_seconds=900), every=30)
    work = window.pods["a"].periods.kept[-1].work
    assert (work["http_server_errors"], "cpu_seconds" in work) == (3, False)


@table(
    ("rounds", "count"),
    {
        "six are kept": ([pod_at(n) for n in range(9)], 6),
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
    ("work", "queue", "prefill"),
    {
        "as observed": ({"queue_seconds_sum": 15, "queue_seconds_count": 30, "waiting": 3}, 0.5, 1.5),
        "the queue's length tells of more": (
            {"queue_seconds_sum": 3, "queue_seconds_count": 30, "waiting": 25},
            1.25,
            0.75,
        ),
        "a tenth is always left": ({"waiting": 200}, 10, 0.2),
        "no queue": ({}, 0, 2),
    },
)
def test_two_seconds_to_the_first_token_are_split(work, queue, prefill):
    split = period(first_token_seconds_sum=40, first_token_seconds_count=20, **work)
    assert (split.queue_seconds, split.prefill_seconds) == pytest.approx((queue, prefill))


def test_a_step_holds_generated_tokens_and_prompt_tokens_that_missed_the_cache():
    tokens = {"generation_tokens": 6000, "prompt_tokens": 9000, "prefix_hits": 3000}
    assert period(**tokens, token_gap_seconds_sum=5, token_gap_seconds_count=100).tokens_per_step == pytest.approx(10)
    assert period(**tokens).tokens_per_step == 0


@pytest.mark.parametrize(("queries", "rate"), [(0, None), (100, 0.3), (150, 0.2), (151, None)])
def test_queries_counted_over_and_over_give_no_hit_rate(queries, rate):
    assert hit_rate_of(30, queries, prompted=100) == rate


def test_periods_add_up():
    both = combined(
        [Period(Work({"finished": 3}), 30, 60, 5, 0.2, True), Period(Work({"finished": 7}), 20, 20, 2, 0.6, False)]
    )
    assert (both.requests, both.seconds, both.engine_seconds) == (10, 50, 80)
    assert (both.fewest_waiting, both.kv_usage, both.is_calm) == (2, 0.4, False)


def test_a_misspelt_column_is_an_error():
    with pytest.raises(KeyError):
        period().work["finsihed"]


@pytest.mark.parametrize(("count", "is_new"), [(200, True), (201, False)])
def test_a_counter_that_appears_with_hundreds_was_there_before(count, is_new):
    window = window_of(pod_at(0), pod_at(1, http_server_errors=count), every=30)
    assert ("http_server_errors" in window.pods["a"].periods.kept[-1].work) is is_new
