import pytest

from detectors.samples import RouterSample
from detectors.signals import Histogram
from detectors.window.periods import KEPT_PERIODS
from detectors.window.router import RouterHistory, RouterPeriod, has_no_endpoint, ready_endpoints, shed


def period_of(*rounds):
    history = RouterHistory()
    for samples in rounds:
        history.observe(samples)
    history.close_period()
    return history.periods[-1]


def router(name, count):
    return RouterSample(
        name,
        1000 + 10 * count,
        {"E": 50 + count},
        queue_size=count,
        saturation=count / 10,
        outcomes={"RejectedCapacity": 3 * count},
        scheduling_seconds=Histogram(7 + count, 100 + 4 * count),
    )


def test_replicas_add_up_and_the_most_saturated_counts():
    period = period_of(*([router("a", n), router("b", 2 * n)] for n in (1, 2, 3)))
    assert period == RouterPeriod(60, {"E": 6}, {"RejectedCapacity": 18}, 24, 6, [3, 6, 9], [0.2, 0.4, 0.6])
    assert period.mean_scheduling_seconds == 0.25


@pytest.mark.parametrize("between", [[router("a", 9)], []], ids=["a restart", "a lost scrape"])
def test_nothing_is_counted_across(between):
    period = period_of([router("a", 9)], between, [router("a", 1)], [router("a", 2)])
    assert (period.requests, period.errors, period.scheduled) == (10, {"E": 1}, 4)


def test_a_new_label_has_risen_from_zero():
    assert period_of([RouterSample("a", 5)], [RouterSample("a", 9, {"E": 3})]).errors == {"E": 3}


def test_the_last_periods_are_kept_and_a_silent_period_ends_them():
    history, counts = RouterHistory(), []
    for samples in [[router("a", 1)]] * 12 + [[]]:
        history.observe(samples)
        history.close_period()
        counts.append(len(history.periods))
    assert (counts[0], *counts[-2:]) == (1, KEPT_PERIODS, 0)


@pytest.mark.parametrize(
    ("counts", "ready", "has_none"),
    [
        ([("x", 3), ("x", 2), ("y", 5)], 7, False),
        ([("x", 0), ("y", 1)], 1, False),
        ([("x", 0), ("x", None)], 0, True),
        ([("x", None)], None, False),
    ],
)
def test_ready_endpoints_are_the_fewest_of_each_pool(counts, ready, has_none):
    samples = [RouterSample("r", pool=pool, ready_endpoints=count) for pool, count in counts]
    assert (ready_endpoints(samples), has_no_endpoint(samples)) == (ready, has_none)


def test_a_client_that_left_was_not_shed():
    assert (
        shed({"EvictedTTL": 1, "EvictedContextCancelled": 2, "EvictedOther": 4, "RejectedCapacity": 8}, "Evicted") == 5
    )
