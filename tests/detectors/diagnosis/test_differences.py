"""A finding about one pod says how its settings differ from its peers'."""

import pytest

from tests.scenes import REFUSED, during, judge, pod, ramp, rounds_of, story

CACHING, EAGER = "enable_prefix_caching", "--enforce-eager"


def play_with(name, values, *pods, more=None):
    rounds = rounds_of(pods, 1500)
    for round_ in rounds:
        for sample, value in zip(round_.pods, values, strict=True):
            sample.settings = dict.fromkeys([name, *(more or ())], value)
    return judge(rounds)


def fault(value, otherwise):
    return during(700, 1100, value, otherwise)


def slow():
    return pod(gap_seconds=fault(0.06, 0.03))


def test_a_difference_that_harms_nobody_raises_nothing():
    assert play_with(CACHING, ("False", "True", "True"), pod(), pod(), pod()) == []


def test_a_setting_that_explains_the_symptom_is_the_cause_to_the_end():
    firing, resolved = play_with(CACHING, ("False", "True", "True"), pod(hit_rate=fault(0, 0.6)), pod(), pod())
    assert (firing.diagnosis.cause, resolved.diagnosis.cause, resolved.resolution) == ("config", "config", "recovered")
    assert firing.diagnosis.summary.endswith("chat-0 has prefix caching off; its peers have it on")
    assert "peers' settings" in firing.diagnosis.advice.recommendations[0]


@pytest.mark.parametrize(
    ("name", "values", "cause", "words"),
    [
        (EAGER, ("(present)", "(absent)", "(absent)"), "config", f"has {EAGER}; its peers have no {EAGER}"),
        (EAGER, ("(absent)", "(present)", "(present)"), "token_gap", f"has no {EAGER}; its peers have {EAGER}"),
        (EAGER, ("(present)", "(present)", "(absent)", "(absent)"), "token_gap", f"most of its peers have no {EAGER}"),
        (EAGER, ("(present)", "(present)", "(absent)"), "token_gap", "does not explain the difference"),
        ("--tensor-parallel-size", ("1", "2", "2"), "config", "its peers have --tensor-parallel-size 2"),
        ("--tensor-parallel-size", ("4", "2", "2"), "token_gap", "its peers have --tensor-parallel-size 2"),
        ("image", ("vllm:2", "vllm:1", "vllm:1"), "token_gap", "has image vllm:2; its peers have image vllm:1"),
    ],
)
def test_any_other_difference_is_only_a_lead(name, values, cause, words):
    findings = play_with(name, values, slow(), *(pod() for _ in values[1:]))
    assert story(findings) == [f"replica_outlier firing {cause} warning", "replica_outlier recovered"]
    assert findings[0].diagnosis.summary.endswith(words)


def test_a_setting_is_named_once_though_a_flag_repeats_it():
    queued = pod(running=during(700, 1100, 4, 8), waiting=ramp(700, 1100, 0.3), restarts_at=(700,))
    first = play_with("max_num_seqs", ("4", "16", "16"), queued, pod(), pod(), more=["--max-num-seqs"])[0]
    assert first.rule == "queue_growth"
    assert first.diagnosis.summary.endswith("; chat-0 has max_num_seqs 4; its peers have max_num_seqs 16")


@pytest.mark.parametrize(
    ("name", "values", "words"),
    [
        ("kv_cache_max_concurrency", ("1.0", "12.0137", "12.0137"), "room for 12.01 maximum-length requests"),
        ("kv_cache_max_concurrency", ("1.0", "4096.0", "4096.0"), "room for 4,096 maximum-length requests"),
        ("kv_cache_size_tokens", ("8192", "16384", "16384"), "a KV cache of 16,384 tokens"),
        ("num_gpu_blocks", ("256", "None", "None"), "num_gpu_blocks None"),
    ],
)
def test_a_figure_that_the_server_derives_is_said_in_words(name, values, words):
    assert play_with(name, values, slow(), pod(), pod())[0].diagnosis.summary.endswith(words)


def test_pods_that_are_down_are_no_peers():
    down = [pod(problem=during(start, 1100, REFUSED, None)) for start in (300, 700)]
    findings = play_with("image", ("b", "b", "a"), *down, pod(), more=["p", "q", "r"])
    summary = next(each.diagnosis.summary for each in findings if each.subject.pod == "chat-1")
    assert summary.endswith("has image b, p b and q b; its peers have image a, p a and q a (and 1 more difference)")
