"""A pod beside two peers. Each runs 8 requests and finishes 1.6 a second, unless the case says otherwise."""

import pytest

from detectors.signals import Histogram
from tests.detectors.cases import alone, by_period, cause_of, diagnosed, noisy, only, table, then, timeline
from tests.scenes import cycle, during, fired, judge, pod, ramp, rounds_of, story

RULE = "replica_outlier"


def slower(factor):
    return {"gap_seconds": 0.03 * factor, "pace": 1 / factor}


def beside_peers(own, peers=(), **options):
    peers = dict(peers)
    return alone(RULE, pod(**peers | own), pod(**peers), pod(**peers), **{"seconds": 300} | options)


@table(
    ("cause", "values", "quiet", "found"),
    {
        "half as slow again": ("token_gap", lambda x: [slower(x)], 1.49, 1.51),
        "far more load explains some": ("token_gap", lambda x: [slower(x) | {"running": 128}], 2.95, 3.05),
        "few tokens": ("token_gap", lambda x: [{"gap_seconds": 0.12}, {"running": 1, "pace": x}], 0.07, 0.08),
        "steps slow in each period": ("token_gap", lambda x: [{"gap_seconds": by_period(0.1, 0.1, x)}], 0.041, 0.042),
        "twice the prefill and 50 ms": ("first_token", lambda x: [{"first_token_seconds": x}], 0.44, 0.46),
        "longer prompts": ("first_token", lambda x: [{"first_token_seconds": x, "prompt_ratio": 4}], 0.84, 0.86),
        "shorter prompts": ("first_token", lambda x: [{"first_token_seconds": x, "prompt_ratio": 1}], 0.44, 0.46),
        "fuller steps": ("first_token", lambda x: [{"first_token_seconds": x} | slower(1.25)], 0.54, 0.56),
        "few first tokens": ("first_token", lambda x: [{"first_token_seconds": 2}, {"running": x}], 1.6, 1.7),
        "a third is queueing": ("first_token", lambda x: [{"first_token_seconds": 3, "waiting": x}], 1.7, 1.5),
        "late in each period": ("first_token", lambda x: [{"first_token_seconds": by_period(1, 1, x)}], 0.25, 0.5),
        "five seconds in the queue": ("queue_time", lambda x: [{"waiting": x}], 7.9, 8.1),
        "ten times the peers' wait": ("queue_time", lambda x: [{"waiting": x}, {"waiting": 1.6}], 15.9, 16.1),
        "it is sent more": ("queue_time", lambda x: [{"waiting": 20, "running": x}], 8.9, 8.7),
        "queued in each of six periods": ("queue_time", lambda x: [{"waiting": by_period(*[30] * 5, x)}], 7.9, 8.1),
        "half of the hits": ("prefix_hit_rate", lambda x: [{"hit_rate": x}, {"running": 40}], 0.31, 0.29),
        "twenty points": ("prefix_hit_rate", lambda x: [{"hit_rate": x}, {"running": 40, "hit_rate": 0.3}], 0.11, 0.09),
        "a rough rate": ("prefix_hit_rate", lambda x: [{"hit_rate": x}, {"running": 4}], 0.2, 0.18),
        "next to no hits": ("prefix_hit_rate", lambda x: [{"hit_rate": x}, {"running": 2}], 0.07, 0.05),
        "few lookups": ("prefix_hit_rate", lambda x: [{"hit_rate": 0}, {"running": x}], 1.6, 1.7),
        "misses in each period": ("prefix_hit_rate", lambda x: [{"hit_rate": by_period(0, 0, x)}], 0.43, 0.41),
    },
)
def test_where_a_difference_begins_to_count(cause, values, quiet, found):
    assert [cause_of(beside_peers(*values(x))) for x in (quiet, found)] == [None, cause]


@table(
    ("own", "since", "cause", "numbers"),
    {
        "token_gap": (
            slower(2),
            0,
            "token_gap",
            {"token_gap_seconds": 0.06, "peers_token_gap_seconds": 0.03},
        ),
        "first_token": (
            {"first_token_seconds": 1.5},
            0,
            "first_token",
            {"first_token_seconds": 1.5, "peers_first_token_seconds": 0.2},
        ),
        "queue_time": (
            {"waiting": 32},
            90,
            "queue_time",
            {"queue_time_seconds": 20, "peers_queue_time_seconds": 0},
        ),
        "prefix_hit_rate": (
            {"hit_rate": 0.05},
            0,
            "prefix_hit_rate",
            {"prefix_hit_rate": 0.05, "peers_prefix_hit_rate": 0.6},
        ),
    },
)
def test_the_evidence_for_each_cause(own, since, cause, numbers):
    (finding,) = beside_peers(own)
    assert diagnosed(finding) == (since, cause, numbers | {"peers": 2})
    assert finding.diagnosis.confidence == "high"


def test_of_two_pods_the_worse_is_named_with_less_confidence():
    for own in (slower(2), {"hit_rate": 0.05}):
        (finding,) = alone(RULE, pod(), pod(**own), seconds=200)
        assert (finding.subject.pod, finding.diagnosis.confidence) == ("chat-1", "medium")
        assert " on its peer, " in finding.diagnosis.summary


def test_the_evidence_has_the_last_minutes_90th_percentile():
    rounds = rounds_of([pod(**slower(2)), pod()], 100, 30)
    for round_, (quick, count) in zip(rounds, [(0, 0), (100, 100), (200, 200), (200, 300)], strict=True):
        round_.pods[0].engines[0].first_token_seconds = Histogram(count / 5, count, [1.0, 2.0], [quick, count])
    assert judge(rounds, only(RULE))[0].diagnosis.evidence["first_token_p90_seconds"] == 1.8


def test_a_queue_that_empties_now_and_then_is_bursts():
    assert beside_peers({"waiting": cycle(60, 60, 60, 60, 60, 0)}, interval=5) == []


def test_a_long_wait_is_left_to_the_finding_that_the_queue_grows():
    rounds = rounds_of([pod(waiting=then(20, lambda second: 20 + ramp(300, 999, 1)(second), 300)), pod(), pod()], 480)
    findings = judge(rounds, only(RULE, "queue_growth"))
    assert [rule for rule, _ in fired(findings)] == [RULE, "queue_growth"]
    assert f"{RULE} superseded" in story(findings)


def test_a_restarted_pod_has_ten_minutes_to_fill_its_cache():
    assert timeline(beside_peers({"hit_rate": 0.05, "restarts_at": (60,)}, seconds=800)) == [(660, "warning")]


@pytest.mark.parametrize(
    ("name", "bad", "half_way", "nearly_well"),
    [("first_token_seconds", 0.8, 0.34, 0.32), ("hit_rate", 0, 0.44, 0.46), ("waiting", 20, 4.1, 3.9)],
)
def test_it_ends_only_within_half_of_the_margin(name, bad, half_way, nearly_well):
    findings = beside_peers({name: during(300, 600, half_way, then(bad, nearly_well, 600))}, seconds=800)
    assert [what for _, what in timeline(findings)] == ["warning", "recovered"]
    assert timeline(findings)[1][0] >= 600


@pytest.mark.parametrize("seed", range(4))
def test_in_noise_only_the_slow_pod_is_named(seed):
    def noisy_pod(number, gap):
        means = {
            "running": (8, 0.2),
            "gap_seconds": (gap, 0.08),
            "first_token_seconds": (0.2, 0.2),
            "hit_rate": (0.5, 0.15),
        }
        return pod(**{name: noisy(*mean, f"{seed}/{number}/{name}") for name, mean in means.items()})

    findings = alone(RULE, noisy_pod(0, then(0.03, 0.07, 1800)), *(noisy_pod(n, 0.03) for n in (1, 2, 3)), seconds=2400)
    assert [(f.subject.pod, f.diagnosis.cause) for f in findings] == [("chat-0", "token_gap")]
    assert 1800 < timeline(findings)[0][0] <= 1920


@pytest.mark.parametrize(("running", "cause"), [(16, None), (15, "queue_time")])
def test_under_a_batch_job_a_queue_counts_only_on_a_pod_that_runs_fewer(running, cause):
    own = {"running": then(0, running, 60), "waiting": then(0, 60, 60)}
    assert cause_of(beside_peers(own, {"running": then(0, 20, 60)}, seconds=400)) == cause


@pytest.mark.parametrize(("late_until", "cause"), [(240, None), (600, "first_token")])
def test_first_tokens_are_not_compared_as_a_batch_job_begins(late_until, cause):
    late, job = {"first_token_seconds": during(100, late_until, 1, 0.2)}, {"running": then(0, 32, 100)}
    assert cause_of(beside_peers(late, job, seconds=600)) == cause
