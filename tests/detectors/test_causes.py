"""Findings name the true cause, and their advice leads with what can be done now."""

from dataclasses import replace

import pytest

from detectors.diagnosis.calendar import Fall, expected_level, with_fall
from detectors.planning.demand import Proof, rise_of
from detectors.scales import DAY_MS, HOUR_MS, MINUTE_MS
from tests.scenes import cycle, during, fired, judge, play, pod, ramp, rounds_of, second_of, story


def first(findings, rule):
    return next(each.diagnosis for each in findings if each.rule == rule)


def from_(start, value, otherwise):
    return during(start, 10**6, value, otherwise)


WAVERING = cycle(22, 20, 23, 19, 21, 22, 18)


@pytest.mark.parametrize(
    ("engine", "bottleneck", "change"),
    [
        ({"running": WAVERING, "cache": 0.97, "prompt_ratio": 25}, "kv_cache", "Make room in the cache"),
        ({"running": 16, "cache": 0.1}, "concurrency_cap", "Raise --max-num-seqs"),
    ],
)
def test_a_level_queue_has_a_bottleneck_and_its_advice(engine, bottleneck, change):
    said = first(play(pod(waiting=cycle(300, 280, 310, 290), **engine)), "queue_delay")
    assert said.bottleneck == bottleneck
    assert "cache" in said.summary
    assert said.advice.recommendations[0].startswith("Add ")
    assert said.advice.recommendations[1].startswith(change)


def test_a_lone_queue_is_routed_around_before_anything_is_added():
    said = first(play(pod(waiting=ramp(300, 600, 1)), pod(), pod()), "queue_growth")
    assert said.advice.recommendations[0].startswith("Route new requests away from chat-0")


def filling(waiting):
    """Agents with long prompts arrive at once. One is admitted every 5 s, and none ends for minutes."""
    running = lambda second: min(23, 1 + second // 5)  # noqa: E731
    cache = lambda second: 0.042 * running(second)  # noqa: E731
    return pod(running=running, cache=cache, waiting=waiting, prompt_ratio=200, answer_length=from_(240, 50, 10**9))


def test_a_cache_that_is_filling_up_is_the_limit_from_the_first_finding():
    said = first(play(filling(lambda second: min(50, second))), "queue_growth")
    assert (said.bottleneck, "filling up" in said.summary) == ("kv_cache", True)


def test_no_wait_is_given_before_requests_have_left():
    said = first(play(filling(40)), "queue_delay")
    assert "expected_wait_seconds" not in said.evidence
    assert "too few requests have finished" in said.summary


def test_a_level_of_running_requests_is_no_cap_while_few_of_them_end():
    findings = play(pod(running=25, cache=0.97, waiting=40, answer_length=60))
    assert {each.diagnosis.bottleneck for each in findings if each.rule == "queue_delay"} == {"kv_cache"}


def test_a_page_for_a_stall_leads_with_the_restart_and_does_not_hope_that_it_resumes():
    warning, page, *_ = (each.diagnosis for each in play(pod(pace=from_(300, 0, 1)), pod(), pod()))
    assert "resumes" in " ".join(warning.advice.likely_causes)
    assert page.severity == "critical"
    assert page.advice.recommendations[0].startswith("Restart chat-0")
    assert "2 of 3" in page.advice.recommendations[0]
    assert "resume" not in " ".join(page.advice.likely_causes + page.advice.recommendations)


def test_no_restart_is_advised_first_where_every_pod_has_stalled():
    findings = play(*(pod(pace=from_(300, 0, 1)) for _ in range(2)))
    assert "critical" in {each.diagnosis.severity for each in findings}
    assert not any(each.diagnosis.advice.recommendations[0].startswith("Restart") for each in findings)


def with_prompts(start, factor, **more):
    return pod(prompt_ratio=from_(start, 2 * factor, 2), hit_rate=from_(start, 0.6 / factor, 0.6), **more)


@pytest.mark.parametrize("start", [120, 900])
def test_long_prompts_that_hold_up_the_others_are_blamed_at_once(start):
    harm = {"first_token_seconds": from_(start, 5, 0.2), "gap_seconds": from_(start, 0.09, 0.03)}
    (finding,) = play(with_prompts(start, 10, **harm), seconds=start + 300)
    assert story([finding]) == ["latency_regression firing prefill warning"]
    assert "long prompts" in finding.diagnosis.summary
    assert second_of(finding) <= start + 120


def test_longer_prompts_explain_a_first_token_that_is_later_in_proportion():
    assert play(with_prompts(900, 10, first_token_seconds=from_(900, 1.5, 0.2)), seconds=1500) == []


def test_longer_prompts_explain_no_more_than_that():
    findings = play(with_prompts(900, 1.5, first_token_seconds=from_(900, 1.5, 0.2)), seconds=1500)
    assert fired(findings) == [("latency_regression", "prefill")]


@pytest.mark.parametrize(("slow_seconds", "found"), [(900, True), (90, False)])
def test_a_slowdown_in_bursts_is_found_but_one_slow_burst_is_not(slow_seconds, found):
    bursts = pod(
        running=lambda second: 16 if second % 90 < 20 else 0,
        first_token_seconds=during(1800, 1800 + slow_seconds, 0.6, 0.2),
    )
    expected = ["latency_regression firing prefill warning", "latency_regression recovered"]
    assert story(play(bursts, seconds=3300)) == expected * found


@pytest.mark.parametrize(("sizes", "found"), [((None, None), True), ((9000, 9000), True), ((3000, 9000), False)])
def test_shares_of_caches_are_compared_with_their_sizes_in_mind(sizes, found):
    rounds = rounds_of([pod(cache=0.75), pod(cache=0.25)])
    for round_ in rounds:
        round_.pods = [replace(each, cache_tokens=size) for each, size in zip(round_.pods, sizes, strict=True)]
    assert fired(judge(rounds)) == [("replica_imbalance", "long_contexts")] * found


def test_a_pod_with_a_lower_cap_is_one_incident():
    findings = play(pod(running=from_(300, 4, 8), waiting=ramp(300, 900, 0.3), restarts_at=(300,)), pod(), pod())
    assert fired(findings) == [("queue_growth", "concurrency_cap")]


@pytest.mark.parametrize(
    ("days_ago", "hours_off", "is_expected"),
    [((1, 2), 0, True), ((1, 4), 0.5, True), ((7,), 0, True), ((1,), 0, False), ((1, 2), 2, False), ((0,), 0.5, False)],
)
def test_a_fall_is_expected_if_it_came_at_that_hour_before(days_ago, hours_off, is_expected):
    now_ms = 100 * DAY_MS
    falls = [Fall(now_ms - days * DAY_MS - hours_off * HOUR_MS, 0.2) for days in days_ago]
    assert expected_level(falls, now_ms) == (0.2 if is_expected else None)


def test_a_fall_is_kept_once_with_its_lowest_level_for_a_week():
    falls = with_fall([Fall(0, 1.0)], Fall(5 * MINUTE_MS, 0.2))
    assert falls == [Fall(0, 0.2)]
    assert with_fall(falls, Fall(8 * DAY_MS, 3.0)) == [Fall(8 * DAY_MS, 3.0)]


def test_a_rise_does_not_start_below_any_rate_that_was_seen():
    rates = [0.06, 0.13, 0.23, 0.26, 0.4, 0.4, 1.06, 1.06, 1.6, 1.6]
    assert rise_of(rates, 30, Proof(9, -2)).start == 0.06


@pytest.mark.parametrize(
    ("engine", "bottleneck"),
    [
        ({"running": cycle(512, 509, 507, 510, 508, 511), "cache": 0.3, "prompt_ratio": 5}, "concurrency_cap"),
        ({"running": WAVERING, "cache": 0.85, "prompt_ratio": 25}, "kv_cache"),
        ({"running": WAVERING, "cache": 0.4, "prompt_ratio": 25}, "prefill"),
    ],
)
def test_long_prompts_are_the_limit_only_where_the_cap_and_the_cache_are_not(engine, bottleneck):
    findings = play(pod(waiting=cycle(9000, 8800, 9100, 8900), **engine))
    assert [each.diagnosis.bottleneck for each in findings if each.rule == "queue_delay"][-1] == bottleneck


def test_a_queue_that_levels_off_at_a_long_wait_pages():
    findings = play(pod(waiting=lambda second: max(0, min(400 + second % 70, 6 * (second - 200)))))
    assert story(findings)[-1] == "queue_growth updated concurrency_cap critical"


def test_a_loss_of_traffic_soon_after_the_usual_fall_is_found():
    def running(second):
        day, at = divmod(second, 86_400)
        return 40 if at < 7200 else 0 if day == 2 and at > 8100 else 10

    findings = play(pod(running=running), seconds=2 * 86_400 + 9000, interval=60)
    late = [second_of(each) - 2 * 86_400 for each in findings if each.status == "firing" and second_of(each) > 172_800]
    assert len(late) == 1
    assert 8100 < late[0] <= 8400
