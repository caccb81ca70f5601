"""The hit rate is 60% until second 900, unless the case says otherwise."""

import pytest

from tests.detectors.cases import alone, by_period, cause_of, diagnosed, noisy, table, then, timeline
from tests.scenes import during, pod

RULE = "prefix_cache_drop"
FALL = then(0.6, 0.1)


@table(
    ("pods", "quiet", "found"),
    {
        "by two fifths": (lambda x: [pod(hit_rate=then(0.6, x))], 0.37, 0.35),
        "and by fifteen points": (lambda x: [pod(hit_rate=then(0.3, x), running=40)], 0.16, 0.14),
        "and by more than chance, of 36": (lambda x: [pod(hit_rate=then(0.6, x), running=2)], 0.2, 0.18),
        "or to next to nothing, of 18": (lambda x: [pod(hit_rate=then(0.6, x), running=1)], 0.07, 0.05),
        "in each period": (lambda x: [pod(hit_rate=then(0.6, by_period(0.3, 0.3, x)))], 0.46, 0.45),
        "on the median pod": (lambda x: [pod(hit_rate=then(0.6, 0.2)), pod(hit_rate=then(0.6, x))], 0.46, 0.45),
        "over enough requests": (lambda x: [pod(hit_rate=then(0.6, 0), pace=then(1, x))], 0.1, 0.11),
        "after the warm-up": (lambda x: [pod(hit_rate=then(0.6, 0.1, x))], 420, 540),
    },
)
def test_the_rate_must_fall(pods, quiet, found):
    assert [bool(alone(RULE, *pods(x))) for x in (quiet, found)] == [False, True]


@table(
    ("values", "cause"),
    {
        "a stray preemption": ({"preemptions_per_second": 0.07}, "fewer_shared_prefixes"),
        "one request in twenty preempted": ({"preemptions_per_second": 0.09, "cache": then(0.4, 0.9)}, "preemptions"),
        "fuller, but not full": ({"cache": then(0.4, 0.69)}, "fewer_shared_prefixes"),
        "full": ({"cache": then(0.4, 0.71)}, "evictions"),
        "full, but hardly fuller": ({"cache": then(0.75, 0.84)}, "fewer_shared_prefixes"),
        "full and fuller": ({"cache": then(0.75, 0.86)}, "evictions"),
    },
)
def test_cause(values, cause):
    assert cause_of(alone(RULE, pod(hit_rate=FALL, **values))) == cause


def test_its_cause_and_evidence():
    (finding,) = alone(RULE, pod(hit_rate=FALL, first_token_seconds=then(0.2, 0.3), preemptions_per_second=1))
    assert diagnosed(finding) == (
        870,
        "preemptions",
        {
            "prefix_hit_rate": 0.1,
            "usual_prefix_hit_rate": 0.6,
            "kv_usage": 0.2,
            "preemptions": 90,
            "first_token_seconds": 0.3,
            "usual_first_token_seconds": 0.2,
        },
    )


@pytest.mark.parametrize(("first_token", "severity"), [(0.245, "info"), (0.255, "warning")])
def test_a_quarter_more_latency_makes_it_a_warning_for_good(first_token, severity):
    costly = pod(hit_rate=FALL, first_token_seconds=during(900, 1000, first_token, 0.2))
    assert timeline(alone(RULE, costly)) == [(960, severity)]


def test_it_ends_only_within_half_of_the_margin():
    rate = then(FALL, then(0.47, 0.49, 1500), 1200)
    assert timeline(alone(RULE, pod(hit_rate=rate), seconds=1800)) == [(960, "info"), (1560, "recovered")]


@pytest.mark.parametrize("seed", range(4))
def test_the_learned_spread_tells_a_fall_from_a_rate_that_always_swings(seed):
    def is_found(usual):
        return bool(alone(RULE, pod(hit_rate=then(noisy(usual, 0.05, seed), 0.3, 1800)), seconds=2100))

    assert (is_found(0.6), is_found(by_period(*[0.45] * 6, *[0.75] * 6))) == (True, False)
