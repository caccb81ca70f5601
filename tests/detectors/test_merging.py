"""One fault on many engines or pods is one incident, at any size and for every rule."""

import pytest

from detectors.fleet import Fleet
from detectors.rules.threshold import Threshold
from detectors.samples import Departure, Problem
from detectors.settings import Settings
from detectors.verdicts import NO_ADVICE
from tests.detectors.faults import fault
from tests.scenes import (
    CHAT,
    REFUSED,
    START_MS,
    Engine,
    Pod,
    during,
    fired,
    judge,
    play,
    pod,
    ramp,
    rounds_of,
    second_of,
    story,
)

ACROSS_A_GROUP = {
    "engine_stall": {"pace": fault(0, 1)},
    "target_down": {"problem": fault(REFUSED, None)},
    "telemetry_gap": {"problem": fault(Problem("no_engine_series", "off"), None)},
    "queue_growth": {"waiting": ramp(200, 500, 0.5)},
    "kv_pressure": {"cache": fault(0.94, 0.4), "preemptions_per_second": fault(1, 0)},
    "kv_transfer_failures": {"transfers_failed_per_second": fault(0.2, 0)},
    "throughput_collapse": {"pace": fault(0.05, 1)},
}


def down(start=200, end=500):
    return pod(problem=during(start, end, REFUSED, None))


def reaches(findings):
    return [finding.diagnosis.evidence["pods_affected"] for finding in findings if not finding.resolution]


@pytest.mark.parametrize("rule", ACROSS_A_GROUP)
@pytest.mark.parametrize(
    ("count", "size"),
    [(2, 2), (3, 4), (4, 4), *(pytest.param(*large, marks=pytest.mark.slow) for large in [(13, 40), (200, 200)])],
)
def test_a_widespread_fault_is_one_incident(rule, count, size):
    pods = [pod(**ACROSS_A_GROUP[rule]) if number < count else pod() for number in range(size)]
    findings = [finding for finding in play(*pods, seconds=620) if finding.rule == rule or count == size]
    assert [name for name, _ in fired(findings)] == [rule]
    data = findings[0].to_event()["data"]
    assert (data["scope"], data["pod"], len(data["affected"])) == ("group", None, count)
    assert data["summary"].startswith(f"{count} of {size} pods of chat ")
    assert (data["evidence"]["pods_affected"], data["evidence"]["pods"]) == (count, size)
    assert findings[-1].resolution == "recovered"


@pytest.mark.parametrize(("count", "size"), [(2, 3), (2, 4), (3, 6), (9, 40)])
def test_a_few_pods_are_each_named(count, size):
    findings = play(*(down() if number < count else pod() for number in range(size)), seconds=300)
    assert [(finding.subject.pod, second_of(finding)) for finding in findings] == [
        (f"chat-{n}", 225) for n in range(count)
    ]


def test_all_engines_of_a_pod_are_one_incident():
    hung = Pod([Engine(pace=during(200 + number % 2 * 5, 500, 0, 1)) for number in range(8)])
    findings = play(hung, pod())
    assert fired(findings) == [("engine_stall", "no_progress")]
    data = findings[0].to_event()["data"]
    assert (data["scope"], data["pod"], data["engine"]) == ("pod", "chat-0", None)
    assert (data["evidence"]["engines_affected"], data["evidence"]["engines"]) == (8, 8)
    assert "engine 0 of chat-0" in data["summary"]
    assert story(findings)[1:] == ["engine_stall updated no_progress critical", "engine_stall recovered"]


def test_pods_that_are_merged_go_on_into_their_group():
    findings = play(*(Pod([Engine(pace=during(start, 500, 0, 1)) for _ in range(2)]) for start in (100, 200)))
    of_pod, of_group = (finding for finding in findings if finding.status == "firing")
    assert (of_pod.scope, of_group.scope) == ("pod", "group")
    assert [(f.incident_id, f.resolution) for f in findings if f.resolution] == [
        (of_pod.incident_id, "superseded"),
        (of_group.incident_id, "recovered"),
    ]
    assert of_group.incident_id in next(f for f in findings if f.resolution).related


@pytest.mark.slow
def test_the_first_pods_wait_for_those_that_are_on_their_way():
    assert fired(play(*(down(200 + 2 * number) for number in range(13)), *(pod() for _ in range(27)))) == [
        ("target_down", "refused")
    ]


def test_the_wait_for_them_is_bounded():
    def blinking(second):
        return REFUSED if second >= 200 and second % 25 else None

    findings = play(down(), pod(problem=blinking), pod(problem=blinking), pod(), seconds=265)
    assert [finding.subject.pod for finding in findings] == ["chat-0"]
    assert second_of(findings[0]) <= 255


@pytest.mark.slow
def test_a_fault_that_spreads_or_recedes_much_is_updated():
    pods = [down(200, 900) if n < 10 else down(400, 700) if n < 30 else pod() for n in range(40)]
    findings = play(*pods, seconds=1000)
    assert (reaches(findings), len({finding.incident_id for finding in findings})) == ([10, 30, 10], 1)
    assert len(findings[1].diagnosis.affected) == 30
    assert findings[1].diagnosis.summary.startswith("30 of 40 pods")


@pytest.mark.slow
def test_one_more_pod_is_no_news():
    assert reaches(play(*(down(200 if n else 300) for n in range(12)), *(pod() for _ in range(28)))) == [12 - 1]


def test_a_straggler_is_no_second_page_and_a_later_fault_is_not_hidden():
    pods = [down(200, 300 if n else 9999) for n in range(4)]
    findings = play(*pods, down(600, 9999))
    assert [(f.status, f.subject.pod, len(f.diagnosis.affected)) for f in findings] == [
        ("firing", None, 4),
        ("updated", None, 1),
        ("firing", "chat-4", 0),
    ]


def test_it_stays_open_while_a_part_is_unknown():
    pods = [pod(pace=fault(0, 1), present=during(300, 9999, number > 0, True)) for number in range(4)]
    assert not any(finding.resolution for finding in play(*pods))


def test_it_ends_as_removed_when_its_pods_are():
    rounds = rounds_of([down(), down(), down(), pod()], seconds=300)
    rounds[-1].pods, rounds[-1].departed = rounds[-1].pods[3:], [Departure(f"chat-{n}") for n in range(3)]
    assert story(judge(rounds)) == ["target_down firing refused warning", "target_down removed"]


def test_a_users_rule_merges_too():
    rounds = rounds_of([pod(), pod(), pod()], seconds=200)
    for sample in (sample for round_ in rounds for sample in round_.pods):
        sample.watched = {"hot": 2.0}
    findings = judge(rounds, Settings(thresholds=(Threshold(name="hot", metric="m", limit=1, advice=NO_ADVICE),)))
    assert reaches(findings) == [3]


def test_a_warning_of_the_group_hides_no_page_of_its_pods():
    rounds = rounds_of([pod(running=30, error_share=during(100, 9999, 0.08, 0)) for _ in range(4)], seconds=800)
    for second, round_ in zip(range(0, 800, 5), rounds, strict=False):
        for sample in round_.pods:
            sample.http_requests, sample.http_server_errors = 1000 + 6 * min(second, 600), 0
            sample.http_client_errors = 6 * max(0, second - 600)
    findings = judge(rounds)
    assert story(findings) == ["error_rate firing engine_errors warning", "error_rate updated http_errors critical"]
    assert len({finding.incident_id for finding in findings}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 4])
def test_what_never_ends_is_no_recovery(size):
    findings = play(*(pod(acceptance=during(1500, 1e9, 0.2, 0.7)) for _ in range(size)), seconds=7000, interval=30)
    assert [finding.resolution for finding in findings] == [None, "superseded"]


def test_a_merged_gap_in_telemetry_does_not_hide_that_rounds_have_stopped():
    fleet, blind = Fleet(Settings()), during(50, 999, Problem("no_engine_series", "off"), None)
    findings = judge(rounds_of([*(pod(problem=blind) for _ in range(4)), pod()], seconds=200), fleet=fleet)
    for second in range(200, 300, 5):
        findings += fleet.on_tick(START_MS + second * 1000).findings
    assert [finding.diagnosis.cause for finding in findings] == ["no_engine_series", "no_rounds"]


def test_the_healthy_pods_go_on_learning():
    def learned(faulty):
        fleet, pods = Fleet(Settings()), [down(50, 9999) if n < faulty else pod() for n in range(20)]
        judge(rounds_of(pods, seconds=600, interval=30), fleet=fleet)
        return fleet.groups[CHAT].baselines.group.models["log_first_token"].samples

    assert learned(10) == learned(9) > 10


def test_a_fault_that_moves_names_the_pods_that_have_it_now():
    pods = [down(100, 300) if n < 10 else down(290, 9999) if n < 20 else pod() for n in range(40)]
    last = play(*pods, seconds=450)[-1]
    assert (last.status, {each.pod for each in last.diagnosis.affected}) == (
        "updated",
        {f"chat-{n}" for n in range(10, 20)},
    )
    assert "for example, chat-10 " in last.diagnosis.summary


def test_a_fault_that_has_just_ended_and_a_new_one_are_not_widespread():
    findings = play(pod(pace=during(100, 160, 0, 1)), pod(pace=during(230, 999, 0, 1)), seconds=300)
    assert [finding.subject.pod for finding in findings if finding.status == "firing"] == ["chat-0", "chat-1"]


def test_a_terminating_pod_is_in_both_counts_or_in_neither():
    leaving = pod(problem=during(100, 999, REFUSED, None), terminating=during(200, 999, True, False))
    findings = play(leaving, down(220, 999), pod(), seconds=400)
    assert [finding.subject.pod for finding in findings] == ["chat-0", "chat-1"]


def test_it_outlasts_a_rollout_whose_new_pods_have_the_fault():
    old, new = during(0, 300, True, False), during(250, 9999, True, False)
    rounds = rounds_of([pod(present=old if n < 6 else new) for n in range(12)], seconds=600)
    rounds[60].departed = [Departure(f"chat-{n}") for n in range(6)]
    for number, round_ in enumerate(rounds):
        for sample in round_.pods:
            sample.watched = {"hot": 2.0 if 20 <= number < 100 else 0.0}
    hot = Threshold(name="hot", metric="m", limit=1, for_seconds=60, advice=NO_ADVICE)
    findings = judge(rounds, Settings(thresholds=(hot,)))
    assert [finding.resolution or finding.status for finding in findings] == ["firing", "updated", "recovered"]
