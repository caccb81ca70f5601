"""A page needs harm, a cause needs evidence, and a fault is one story that is honestly ended."""

import random
import re

import pytest

from detectors.samples import Problem
from tests.detectors.faults import fault, late
from tests.scenes import REFUSED, cycle, during, fired, judge, play, pod, ramp, rounds_of, second_of, story


def severities(findings):
    return {finding.diagnosis.severity for finding in findings}


def words(findings):
    return " ".join(
        text
        for f in findings
        for text in (f.diagnosis.summary, *f.diagnosis.advice.likely_causes, *f.diagnosis.advice.recommendations)
    )


def uneven_arrivals(second):
    return sum(random.Random(step).choice([0, 1, 6]) for step in range(40, int(second) // 5 + 1))


@pytest.mark.parametrize(("files", "expected"), [(ramp(200, 900, 0.35), "info"), (uneven_arrivals, "warning")])
def test_open_files_alone_never_page(files, expected):
    assert play(pod(running=during(100, 900, 0, 8), extra_clients=files))[-1].diagnosis.severity == expected


def test_gauges_that_froze_as_the_clients_left_do_not_page():
    assert severities(play(pod(pace=fault(0, 1), extra_clients=fault(-8, 0)))) == {"warning"}
    assert "critical" in severities(play(pod(pace=fault(0, 1), extra_clients=during(260, 500, -8, 0))))


@pytest.mark.parametrize(("idle_from", "expected"), [(200, "critical"), (170, "warning")])
def test_pods_that_go_away_page_only_if_they_had_traffic(idle_from, expected):
    pods = [pod(running=during(idle_from, 900, 0, 8), problem=fault(REFUSED, None)) for _ in range(2)]
    assert severities(play(*pods, seconds=400)) == {expected}


def test_metrics_that_fail_are_no_outage_and_no_wrong_address():
    (found,) = play(pod(problem=Problem("http_error", "HTTP 500")), seconds=100)
    assert (found.diagnosis.cause, found.diagnosis.severity, "address" in words([found])) == (
        "http_error",
        "warning",
        False,
    )
    assert play(pod(problem=Problem("http_error", "HTTP 503")), seconds=500) == []
    assert severities(play(pod(problem=fault(Problem("http_error", "HTTP 503"), None)))) == {"critical"}


def test_a_queue_behind_long_prompts_is_not_projected_until_it_has_lasted():
    def findings(end):
        return play(
            pod(
                waiting=ramp(200, end, 0.3),
                running=during(200, end, 2, 8),
                pace=during(200, end, 0.05, 1),
                prompt_ratio=during(200, end, 4000, 2),
            )
        )

    assert (
        severities(findings(440)),
        any("expected_wait_seconds" in each.diagnosis.evidence for each in findings(440)),
    ) == ({"warning"}, False)
    assert "critical" in severities(findings(800))


def test_a_burst_that_drains_is_no_regression():
    def depth(second):
        return max(0, 900 - 8 * (second - 900)) if second >= 900 else 0

    assert (
        play(
            pod(waiting=depth, running=during(900, 1015, 48, 8), first_token_seconds=during(900, 1015, 60, 0.2)),
            seconds=1300,
        )
        == []
    )


def test_deferred_is_not_the_cause_where_the_cap_binds():
    assert fired(play(pod(waiting=ramp(200, 500, 0.5), deferred=ramp(200, 500, 0.45)))) == [
        ("queue_growth", "concurrency_cap")
    ]


@pytest.mark.parametrize(("dialect", "flag"), [("sglang", "--max-running-requests"), ("tgi", "--max-batch-size")])
def test_advice_names_the_servers_own_flags(dialect, flag):
    said = words(play(pod(waiting=ramp(200, 500, 0.5), dialect=dialect)))
    assert (flag in said, "--max-num-" in said) == (True, False)


def test_uneven_routing_needs_uneven_arrivals():
    found = play(pod(running=fault(32, 8), answer_length=fault(4, 1)), pod(), pod())[0].diagnosis
    assert (found.cause, "sent more" in found.summary) == ("long_answers", False)


def test_the_starved_pod_is_named_first_and_in_the_advice():
    found = play(pod(running=12), pod(running=11), pod(running=fault(0, 12)))[0].diagnosis
    assert found.summary.startswith("chat-2 is starved of traffic")
    assert found.advice.recommendations[0].startswith("Look at chat-2")


@pytest.mark.parametrize("has_start_times", [True, False])
def test_two_processes_behind_one_url_are_no_restart_loop(has_start_times):
    old, young = (
        pod(started_at=1e9 if has_start_times else None),
        pod(started_at=1.1e9 if has_start_times else None, restarts_at=(0,)),
    )
    turns = random.Random(3)
    rounds = [turns.choice(pair) for pair in zip(rounds_of([old]), rounds_of([young]), strict=True)]
    assert fired(judge(rounds)) == [("telemetry_gap", "several_processes")]


def hung_then_behind(depth):
    return pod(pace=fault(0, 1), running=during(500, 1700, 24, 8), waiting=during(500, 1700, depth, 0))


def test_the_backlog_after_a_hang_belongs_to_that_hang():
    findings = play(hung_then_behind(lambda second: round(0.75 * (1700 - second))), pod(), pod(), seconds=1900)
    stall, backlog = (finding for finding in findings if not finding.sequence)
    assert (backlog.diagnosis.cause, backlog.related) == ("backlog", (stall.incident_id,))
    assert severities(finding for finding in findings if finding.rule == "queue_delay") == {"warning"}
    assert "add replicas" not in words(findings).lower()
    assert findings[-1].resolution == "recovered"


@pytest.mark.parametrize(
    ("depth", "rule"), [(900, "queue_delay"), (lambda second: second - 400, "queue_growth")], ids=["stands", "grows"]
)
def test_a_backlog_with_no_end_in_sight_does_page(depth, rule):
    assert rule in {f.rule for f in play(hung_then_behind(depth), seconds=1200) if f.diagnosis.severity == "critical"}


def freezing(frozen_seconds, every_seconds, **values):
    return pod(
        pace=during(200, 1400, lambda second: int((second - 200) % every_seconds >= frozen_seconds), 1), **values
    )


@pytest.mark.parametrize(("frozen", "every"), [(10, 40), (15, 120), (30, 70), (60, 150)])
def test_freezes_that_keep_coming_back_are_one_incident(frozen, every):
    findings = play(freezing(frozen, every), seconds=2100)
    assert (len(fired(findings)), findings[-1].diagnosis.cause, findings[-1].resolution) == (
        1,
        "intermittent",
        "recovered",
    )
    assert second_of(findings[-1]) > 1400


def test_rare_freezes_and_a_lone_prompt_are_no_pattern():
    assert play(freezing(10, 400), seconds=1500) == []
    assert play(freezing(10, 40, running=1), seconds=600) == []


def test_any_fault_that_comes_and_goes_opens_one_more_incident_at_most():
    findings = play(
        pod(problem=during(200, 2000, lambda second: REFUSED if second % 200 < 60 else None, None)), pod(), seconds=2600
    )
    assert (len(fired(findings)), findings[-1].resolution) == (2, "recovered")
    assert findings[-1].diagnosis.evidence["duration_seconds"] == pytest.approx(1860 - 400, abs=30)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "rule", "figures"),
    [
        ({"hit_rate": (0.1, 0.6)}, "prefix_cache_drop", "was 60% .* is 10%"),
        ({"running": (2, 12)}, "traffic_drop", "was 2.4 requests/s .* is 0.4 requests/s"),
        ({"acceptance": (0.1, 0.6)}, "speculation_drop", "was 60% .* is 10%"),
        ({"first_token_seconds": (0.8, 0.2)}, "latency_regression", "was 200 ms .* is 800 ms"),
    ],
)
def test_what_is_taken_for_the_new_normal_has_not_recovered(values, rule, figures):
    lasting = pod(**{name: during(900, 10**6, *pair) for name, pair in values.items()})
    last = [finding for finding in play(lasting, seconds=14_000, interval=30) if finding.rule == rule][-1]
    assert last.resolution == "superseded"
    assert re.search(figures, last.diagnosis.summary)


def test_a_busy_api_server_shows_by_its_clients_where_the_first_token_hides_it():
    held = pod(running=late(2, 8), cpu_share=late(1, 0.1), extra_clients=late(60, 0))
    assert fired(play(held, seconds=1300)) == [("latency_regression", "api_server")]
    assert play(pod(extra_clients=late(60, 0)), seconds=1300) == play(pod(cpu_share=late(1, 0.1)), seconds=1300) == []


def test_a_leak_is_found_under_load_but_rising_load_or_one_step_is_none():
    def rising(start, per_second):
        return lambda second: start + max(0, second - 900) * per_second

    assert fired(play(pod(cache=rising(0.1, 0.0004)), seconds=2100)) == [("kv_pressure", "leak")]
    assert (
        play(pod(cache=rising(0.1, 0.0004), running=lambda second: round(rising(8, 0.032)(second))), seconds=2100) == []
    )
    assert play(pod(cache=during(900, 9999, 0.6, 0.1)), seconds=2400) == []


def test_a_batch_job_is_information_from_its_queue_to_its_end():
    job = pod(running=during(100, 1500, cycle(16, 16, 15), 0), waiting=during(100, 1500, 120, 0), pace=0.5)
    findings = play(job, seconds=1800)
    assert ([rule for rule, _ in fired(findings)], severities(findings)) in [
        (["queue_delay"], {"info"}),
        (["queue_delay", "traffic_drop"], {"info"}),
    ]
    assert story(findings)[1] == "queue_delay recovered"
