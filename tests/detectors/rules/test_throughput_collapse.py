"""A pod yields 240 tokens a second for 8 requests, and changes at second 300."""

import pytest

from tests.detectors.cases import alone, by_period, cause_of, diagnosed, noisy, table, then, timeline
from tests.scenes import pod

RULE = "throughput_collapse"


def changed(seconds=420, interval=30, settings=(), **values):
    usual = pod().engines[0]
    after = {name: then(getattr(usual, name), value, 300) for name, value in values.items()}
    return alone(RULE, pod(**after), seconds=seconds, interval=interval, **dict(settings))


def filling(per_second):
    return lambda second: 0.2 + per_second * (second - 270)


@table(
    ("values", "quiet", "found"),
    {
        "a quarter of the tokens": (lambda x: {"pace": x}, 0.26, 0.24),
        "for each request too": (lambda x: {"pace": x, "running": 4}, 0.26, 0.24),
        "and in all": (lambda x: {"pace": x, "running": 16}, 0.13, 0.12),
        "waiting requests count": (lambda x: {"running": 1, "waiting": x}, 2.9, 3.1),
        "in two periods": (lambda x: {"pace": by_period(0.01, x)}, 0.26, 0.24),
        "with a request in flight": (lambda x: {"pace": 0.1, "gap_seconds": 0.3, "running": x}, 0.9, 1),
        "a few requests, by the gaps between tokens": (
            lambda x: {"pace": 0.1, "running": 3, "gap_seconds": x},
            0.06,
            0.07,
        ),
        "more than a few, by the gauges": (lambda x: {"pace": 0.1, "running": x}, 2, 6),
        "not for prompts": (lambda x: {"pace": 0.1, "prompt_ratio": x}, 22, 15),
        "the fraction can be set": (lambda x: {"pace": x, "settings": {"fraction": 0.1}}, 0.11, 0.09),
        "and so can the sensitivity": (lambda x: {"pace": x, "settings": {"sensitivity": 2}}, 0.51, 0.49),
        "within reason": (lambda x: {"pace": x, "settings": {"sensitivity": 4, "fraction": 0.5}}, 0.81, 0.79),
    },
)
def test_where_a_collapse_begins(values, quiet, found):
    assert [bool(changed(**values(x))) for x in (quiet, found)] == [False, True]


@table(
    ("values", "is_collapse"),
    {
        "the cache rises fast": ({"cache": filling(0.002)}, False),
        "as slowly as decoding fills it": ({"cache": filling(0.0005)}, True),
        "because more requests run": ({"cache": filling(0.002), "running": lambda second: second / 30 - 2}, True),
        "it rose once": ({"cache": 0.6}, True),
    },
)
def test_a_long_prompt_shows_in_the_cache_before_it_is_counted(values, is_collapse):
    assert bool(changed(pace=0.05, seconds=331, **values)) is is_collapse


@table(
    ("values", "cause"),
    {
        "little of the queue is deferred": ({"waiting": 10, "deferred": 1}, "slow_steps"),
        "most of it": ({"waiting": 10, "deferred": 6}, "deferred"),
        "a few preemptions": ({"pace": 0.01, "preemptions_per_second": 0.08}, "slow_steps"),
        "more than five": ({"pace": 0.01, "preemptions_per_second": 0.09}, "preemptions"),
        "fewer than requests finish": ({"preemptions_per_second": 0.15}, "slow_steps"),
        "more than finish": ({"preemptions_per_second": 0.17}, "preemptions"),
    },
)
def test_cause(values, cause):
    assert cause_of(changed(**{"pace": 0.1} | values)) == cause


def test_its_cause_and_evidence():
    assert diagnosed(changed(pace=0.1, waiting=13)[0]) == (
        270,
        "slow_steps",
        {"tokens_per_second": 24, "usual_tokens_per_second": 240, "running": 8, "waiting": 13},
    )


def test_it_turns_critical_and_ends_only_above_twice_the_fraction():
    findings = changed(pace=then(0.1, then(0.49, 0.51, 750), 600), seconds=900)
    assert timeline(findings) == [(330, "warning"), (420, "critical"), (780, "recovered")]


@pytest.mark.parametrize(("running", "is_found"), [(0.4, False), (0.6, True)])
def test_a_mostly_idle_pod_has_no_usual_rate(running, is_found):
    crawling = pod(running=then(running, 8, 300), pace=then(1, 0.005, 300))
    assert bool(alone(RULE, crawling, seconds=361)) is is_found


@pytest.mark.parametrize("seed", range(4))
def test_in_noise_only_the_collapse_is_reported(seed):
    uneven = pod(
        running=noisy(8, 0.4, seed), pace=noisy(then(1, 0.04, 3000), 0.2, -seed - 1), gap_seconds=then(0.03, 0.8, 3000)
    )
    assert timeline(alone(RULE, uneven, seconds=3100)) == [(3030, "warning")]


def test_a_warning_of_output_that_stays_low_ends_as_the_new_normal():
    low = then(0.1, by_period(0.1, 0.11), 600)
    last = changed(pace=low, seconds=7000, settings={"critical_seconds": 9000})[-1]
    assert (last.resolution, last.diagnosis.evidence["tokens_per_second"]) == (
        "superseded",
        round(240 * by_period(0.1, 0.11)(timeline([last])[0][0]), 3),
    )
