import pytest

from detectors.rules.queue_growth import Settings
from tests.detectors.faults import POD_FAULTS
from tests.scenes import Engine, Pod, cycle, during, fired, judge, play, pod, ramp, rounds_of, second_of, story


def queue_findings(*pods, **options):
    return [finding for finding in play(*pods, **options) if finding.rule == "queue_growth"]


@pytest.mark.parametrize(
    "waiting",
    [
        during(200, 500, lambda second: max(0, 150 - (second - 200)), 0),
        during(200, 500, lambda second: max(0, min(3 * (second - 195), 90 - (second - 225))), 0),
        during(200, 500, cycle(40, 44, 38, 41, 45, 39, 42), 0),
        cycle(0, 14, 30, 12, 0, 0),
        ramp(200, 500, 0.02),
    ],
    ids=["shrinking backlog", "burst that drains", "standing queue", "repeated bursts", "shallow"],
)
def test_what_is_no_growth(waiting):
    assert play(pod(waiting=waiting)) == []


def test_a_slow_rise_is_found_too():
    assert fired(play(pod(waiting=ramp(100, 800, 0.05)))) == [("queue_growth", "concurrency_cap")]


def test_it_stays_open_until_drained_and_keeps_its_cause():
    waiting = during(200, 800, lambda second: max(0, min(second - 200, 700 - second)) // 2, 0)
    findings = play(pod(waiting=waiting, running=during(200, 450, 3, 8), prompt_ratio=during(200, 450, 100, 2)))
    assert {finding.diagnosis.cause for finding in findings} == {"prefill"}
    assert 700 < second_of(findings[-1]) < 750


def test_a_wait_of_minutes_is_critical():
    first, page, *_ = play(pod(waiting=ramp(200, 500, 1)))
    assert (first.diagnosis.severity, page.diagnosis.severity) == ("warning", "critical")
    assert page.diagnosis.evidence["expected_wait_seconds"] == pytest.approx(page.diagnosis.evidence["waiting"] / 1.6)


def test_a_full_cache_warns_against_a_higher_cap():
    advice = play(*POD_FAULTS["queue_growth", "kv_cache"]())[0].diagnosis.advice
    assert any("Do not raise --max-num-seqs" in line for line in advice.recommendations)


def test_large_prompts_are_cache_bound_well_short_of_full():
    bound = pod(waiting=ramp(200, 500, 0.5), running=during(200, 500, 2, 8), cache=during(200, 500, 0.7, 0.2))
    assert fired(queue_findings(bound)) == [("queue_growth", "kv_cache")]


def test_a_stated_cap_beats_the_inferred_one():
    pods = POD_FAULTS["queue_growth", "capacity"]()
    assert fired(play(*pods, rules={"queue_growth": Settings(max_num_seqs=64)})) == [("queue_growth", "kv_cache")]


def test_the_cause_is_judged_on_the_engine_that_holds_the_queue():
    engines = [Engine(running=2, cache=0.95), Engine(running=16, waiting=ramp(200, 500, 0.5))]
    found = queue_findings(Pod(engines))[0].diagnosis
    assert (found.cause, found.evidence["max_num_seqs"]) == ("concurrency_cap", 16)
    assert found.summary.startswith("engine 1 of chat-0")


def test_the_advice_depends_on_whether_peers_queue():
    alone = queue_findings(pod(waiting=ramp(200, 500, 0.5)), pod())[0].diagnosis
    together = queue_findings(*(pod(waiting=ramp(200, 500, 0.5)) for _ in range(2)))[0].diagnosis
    assert "Route" in alone.advice.recommendations[0]
    assert "replica" in together.advice.recommendations[0]


def test_most_of_a_large_group_is_one_incident():
    pods = [pod(waiting=ramp(200 + n, 500, 0.3 + n % 5 / 10) if n < 18 else 0) for n in range(24)]
    findings = queue_findings(*pods)
    assert (fired(findings), findings[-1].resolution) == ([("queue_growth", "concurrency_cap")], "recovered")
    data = findings[1].to_event()["data"]
    assert (data["scope"], data["pod"], len(data["affected"])) == ("group", None, 18)


def test_one_pod_of_a_large_group_is_still_named():
    findings = queue_findings(pod(waiting=ramp(200, 500, 0.5)), *(pod(waiting=cycle(0, 1, 2)) for _ in range(11)))
    assert [finding.subject.pod for finding in findings] == ["chat-0", "chat-0"]


def test_a_queue_at_its_limit_grows_in_rejections():
    rounds = rounds_of([pod(running=16, waiting=during(200, 500, 8, 0))])
    assert judge(rounds) == []
    for round_ in rounds:
        round_.pods[0].rejected = float(min(max(round_.sequence - 40, 0), 60) * 4)
    assert story(judge(rounds)) == ["queue_growth firing concurrency_cap warning", "queue_growth recovered"]


def test_a_sleeping_sibling_does_not_keep_it_open():
    engines = [Engine(running=16, waiting=ramp(200, 500, 0.5)), Engine(running=0, awake=False)]
    assert story(play(Pod(engines)))[-1] == "queue_growth recovered"
