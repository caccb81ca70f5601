from dataclasses import replace

from detectors.verdicts import Subject
from tests.scenes import REFUSED, Engine, Pod, cycle, during, fired, judge, play, pod, ramp, rounds_of, second_of, story


def frozen(start=200, end=500):
    return during(start, end, 0, 1)


def test_a_warning_after_20_s_and_a_page_after_90():
    warning, page, _ = play(pod(pace=frozen(), extra_clients=ramp(195, 500, 1)))
    assert (second_of(warning), second_of(page), page.diagnosis.severity) == (215, 285, "critical")
    figures = [warning.diagnosis.evidence[key] for key in ("flat_seconds", "running", "stuck_clients")]
    assert (warning.diagnosis.cause, figures) == ("no_progress", [20, 8, 20])


def test_a_compile_pause_pages_nobody():
    assert story(play(pod(pace=frozen(200, 270)))) == [
        "engine_stall firing no_progress warning",
        "engine_stall recovered",
    ]


def test_an_idle_or_sleeping_engine_is_not_stalled():
    assert play(pod(running=during(200, 500, 0, 8))) == []
    assert play(pod(pace=frozen(), awake=during(200, 500, False, True)), pod(running=during(200, 500, 24, 8))) == []


def test_rising_cache_use_is_a_prefill_for_a_bounded_time():
    def prefill(end):
        return pod(running=1, pace=frozen(200, end), cache=lambda second: 0.1 + second // 15 * 0.002)

    assert play(prefill(450)) == []
    assert 490 <= second_of(play(prefill(800))[0]) <= 500


def test_a_hang_in_the_middle_of_a_prefill():
    hung = pod(running=1, pace=frozen(), cache=lambda second: min(second, 260) / 1000)
    assert second_of(play(hung)[0]) == 280


def test_only_the_hung_engine_of_a_pod_is_named_and_it_is_no_imbalance():
    findings = play(Pod([Engine(running=during(200, 500, 30, 8)), Engine(pace=frozen())]), pod())
    assert [(f.rule, f.subject) for f in findings if f.status == "firing"] == [("engine_stall", Subject("chat-0", "1"))]


def test_stale_gauges_lower_the_confidence():
    found = play(pod(pace=frozen(), extra_clients=during(200, 500, -8, 0)))[0].diagnosis
    assert found.confidence == "low"
    assert "one request" in found.advice.recommendations[0]


def test_a_queue_that_is_all_deferred_points_at_kv_transfer():
    queue = ramp(200, 500, 1)
    findings = play(pod(running=during(200, 500, 0, 8), waiting=queue, deferred=queue, cache=ramp(200, 500, 0.001)))
    assert fired(findings) == [("engine_stall", "not_admitting")]
    assert "KV transfer" in findings[0].diagnosis.advice.recommendations[0]


def test_steps_that_tick_without_tokens_are_no_progress():
    rounds = rounds_of([pod(pace=frozen())])
    for round_ in rounds:
        round_.pods[0].engines[0].steps = float(round_.sequence)
    assert fired(judge(rounds)) == [("engine_stall", "no_progress")]


def test_without_a_progress_counter_nothing_is_claimed():
    rounds = rounds_of([pod()])
    for round_ in rounds:
        engines = round_.pods[0].engines
        engines[0] = replace(engines[0], steps=None, generation_tokens=None, prompt_tokens=None)
    assert judge(rounds) == []


def test_sglang_gauges_may_lag_by_30_s():
    assert play(pod(pace=frozen(200, 230), running=during(230, 500, 0, 8), dialect="sglang")) == []
    assert second_of(play(pod(pace=frozen(), dialect="sglang"))[0]) == 230


def test_an_idle_hang_shows_by_clients_that_give_up():
    gave_up = during(200, 900, lambda second: second - 100, 100)
    assert fired(play(pod(running=during(100, 900, 0, 8), http_requests=gave_up))) == [
        ("engine_stall", "idle_with_clients")
    ]


def test_an_idle_hang_stays_open_when_its_clients_leave():
    findings = play(
        pod(running=during(100, 900, 0, 8), extra_clients=ramp(200, 300, 1), gave_up_per_second=during(260, 300, 2, 0))
    )
    assert (findings[-1].status, findings[-1].diagnosis.severity) == ("updated", "critical")


def test_an_idle_hang_of_several_engines_is_one_finding_for_the_pod():
    engines = [Engine(running=during(100, 500, 0, 8)) for _ in range(4)]
    findings = play(Pod(engines, extra_clients=ramp(200, 500, 1)))
    assert {finding.subject for finding in findings} == {Subject("chat-0")}
    assert findings[-1].resolution == "recovered"


def test_a_connection_pool_or_a_slow_leak_is_no_hang():
    assert play(pod(running=0, extra_clients=during(200, 900, 30, 0))) == []
    assert play(pod(running=0, extra_clients=lambda second: second // 60)) == []


def test_open_files_that_wander_or_level_off_are_no_hang():
    assert play(pod(running=0, extra_clients=lambda second: min(6, max(0, second - 200) * 2 // 5))) == []
    assert play(pod(running=0, extra_clients=cycle(0, 3, 1, 6, 2, 5, 4, 6, 1))) == []


def test_clients_that_retry_on_a_timeout_show_an_idle_hang():
    retries = pod(
        running=during(100, 900, 0, 8),
        extra_clients=during(200, 900, 8, 0),
        http_requests=lambda second: 8 * (max(0, second - 200) // 60),
    )
    assert fired(play(retries)) == [("engine_stall", "idle_with_clients")]


def test_a_restart_is_seen_after_a_long_outage_without_process_metrics():
    stuck = pod(
        running=during(0, 200, 8, 0),
        waiting=during(200, 400, 3, 0),
        problem=during(350, 700, REFUSED, None),
        restarts_at=(700,),
    )
    assert "engine_stall restarted" in story(play(stuck))


def test_one_counter_that_reads_too_low_is_no_restart_and_no_recovery():
    rounds = rounds_of([pod(pace=frozen(200, 900))])
    rounds[80].pods[0].engines[0].generation_tokens = 7.0
    assert [finding.status for finding in judge(rounds)] == ["firing", "updated"]


def test_the_backlog_of_a_scheduler_that_admits_again_is_no_growing_queue():
    backlog = during(200, 700, lambda second: min(second - 200, 1250 - 1.5 * second - 200) // 2, 0)
    assert fired(play(pod(running=during(200, 500, 0, 32), waiting=backlog))) == [("engine_stall", "not_admitting")]
