"""What follows from a fault opens no incident of its own, unless it is worth a page."""

from tests.detectors.cases import only, table, then
from tests.scenes import fired, judge, play, pod, ramp, rounds_of, second_of


def rules_of(findings):
    return [rule for rule, _ in fired(findings)]


def pages(findings):
    return [(f.rule, second_of(f)) for f in findings if f.diagnosis.severity == "critical" and not f.resolution]


@table(
    ("values", "cause"),
    {
        "slow steps": ({"gap_seconds": then(0.03, 0.09, 200)}, "replica_outlier"),
        "rejected drafts": ({"acceptance": then(0.6, 0.1, 200)}, "speculation_drop"),
    },
)
def test_a_slow_pods_queue_is_told_only_as_it_pages(values, cause):
    pods = [pod(waiting=ramp(250, 9999, 0.5), **values), pod(acceptance=0.6), pod(acceptance=0.6)]
    findings = judge(rounds_of(pods, 800), only(cause, "queue_growth", "queue_delay"))
    first = next(f for f in findings if f.rule != cause)
    assert (findings[0].rule, first.rule, first.diagnosis.severity) == (cause, "queue_growth", "critical")


def test_a_slow_pods_queue_is_told_where_nothing_names_the_pod():
    pods = [pod(waiting=ramp(250, 9999, 0.5), gap_seconds=then(0.03, 0.09, 200)), pod(), pod()]
    assert second_of(judge(rounds_of(pods, 400), only("queue_growth"))[0]) == 375


def test_long_answers_hold_back_the_queue_and_the_cache_but_no_page_for_long():
    rambling = pod(
        running=then(8, 40, 200),
        answer_length=then(1, 20, 200),
        waiting=ramp(320, 9999, 0.5),
        cache=then(0.2, 0.95, 320),
        preemptions_per_second=then(0, 1, 320),
    )
    findings = judge(rounds_of([rambling, pod(), pod()], 560), only("replica_imbalance", "queue_growth", "kv_pressure"))
    assert fired(findings) == [("replica_imbalance", "long_answers"), ("queue_growth", "capacity")]
    assert 490 <= pages(findings)[0][1] <= 510


def test_junk_answers_explain_slow_steps():
    junk = pod(cut_off=then(0.05, 0.9, 200), gap_seconds=then(0.03, 0.09, 400))
    assert rules_of(play(junk, pod(), pod(), seconds=700)) == ["output_anomaly"]


def test_a_leak_explains_the_queue_for_its_cache():
    leaking = pod(
        running=then(0, 2, 1400),
        cache=then(0, lambda second: (second - 200) / 1300, 200),
        waiting=ramp(1400, 9999, 0.3),
    )
    assert fired(judge(rounds_of([leaking], 1480), only("kv_pressure", "queue_growth"))) == [("kv_pressure", "leak")]


def test_a_stuck_transfer_is_one_stall_although_long_answers_run_on():
    stuck = pod(
        running=then(40, then(20, then(1, 0, 520), 430), 400),
        prompt_ratio=then(2, 0, 400),
        waiting=ramp(400, 9999, 1),
        deferred=ramp(400, 9999, 1),
    )
    findings = judge(rounds_of([stuck], 700), only("engine_stall", "queue_growth", "throughput_collapse"))
    assert rules_of(findings) == ["engine_stall"]


@table(("drains_per_second", "expected"), {"draining": (1, []), "standing": (0, ["kv_pressure"])})
def test_a_burst_fills_the_cache_only_until_it_is_worked_off(drains_per_second, expected):
    depth = then(0, lambda second: 300 - drains_per_second * (second - 200), 200)
    burst = pod(waiting=depth, cache=then(0.2, 0.95, 200), preemptions_per_second=then(0, 1, 200))
    assert rules_of(judge(rounds_of([burst], 450), only("kv_pressure"))) == expected


def test_a_batch_jobs_queue_asks_for_no_replicas():
    (finding,) = play(pod(running=then(0, 16, 30), waiting=then(0, 40, 30), pace=0.3), seconds=400)
    assert finding.diagnosis.severity == "info"
    assert "batch job" in finding.diagnosis.advice.likely_causes[0]
    assert "replica" not in " ".join(finding.diagnosis.advice.recommendations)
