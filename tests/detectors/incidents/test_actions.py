"""What a finding tells a program to do, and when that is safe."""

from unittest.mock import ANY

import pytest

from detectors.samples import GroupKey, PodState
from tests.detectors.cases import table, then
from tests.detectors.faults import FAULTS, with_objectives_of
from tests.detectors.test_laws import every_fault, rounds_for
from tests.scenes import REFUSED, Engine, Pod, during, judge, play, pod, ramp, rounds_of, second_of


def hung(start=100, end=9999, **values):
    return pod(pace=during(start, end, 0, 1), **values)


def is_frozen(second):
    """Twice for a short time, and then for long enough to page."""
    return 100 <= second < 130 or 160 <= second < 190 or 220 <= second < 350


def while_frozen(value, otherwise):
    return lambda second: value if is_frozen(second) else otherwise


def idle_with_clients():
    return pod(running=then(8, 0, 150), extra_clients=ramp(168, 999, 2))


def safety(findings):
    """Each event of the stall on the first pod, and whether it calls the restart safe."""
    stalls = (each for each in findings if each.rule == "engine_stall" and each.subject.pod == "chat-0")
    return [(second_of(each), each.action and each.action.safe) for each in stalls]


def test_one_hung_pod_of_three_is_safe_to_restart_once_it_has_lasted():
    rounds = rounds_of([hung(end=300, revision="v1"), pod(revision="v1"), pod(revision="v1")], 400)
    for sample in (round_.pods[0] for round_ in rounds):
        sample.state, sample.address = PodState("uid-1", owner="ReplicaSet/chat-v1"), "http://10.0.0.1:8000"
    warned, paged, ended = (each.to_event()["data"] for each in judge(rounds))
    assert (warned["action"]["safe"], ended["action"], ended["peers"]) == (False, None, {"serving": 3, "total": 3})
    assert (paged["action"], paged["peers"], paged["target"]) == (
        {
            "kind": "restart_pod",
            "pod": "chat-0",
            "safe": True,
            "reason": ANY,
            "node": None,
        },
        {"serving": 2, "total": 3},
        {"uid": "uid-1", "owner": "ReplicaSet/chat-v1", "revision": "v1", "address": "http://10.0.0.1:8000"},
    )


@table(
    ("parts", "reason"),
    {
        "all hang": (lambda: [hung(), hung(), hung()], "shared by much of the group"),
        "two of three": (lambda: [hung(), hung(), pod()], "2 of 3 pods have this fault"),
        "its peers have only just stopped": (lambda: [hung(), hung(175), hung(175)], "0 of 3"),
        "half of the group": (lambda: [hung(), hung(130), pod(), pod()], "2 of 4 pods have this fault"),
        "clients gather on its idle peers": (lambda: [hung(), idle_with_clients(), idle_with_clients()], "0 of 3"),
        "it keeps waiting for a prefill pod": (
            lambda: [
                pod(running=while_frozen(0, 8), waiting=while_frozen(5, 0), deferred=while_frozen(5, 0)),
                pod(),
                pod(),
            ],
            "another pod's cache",
        ),
        "the only pod": (lambda: [hung()], "no pod is serving"),
        "its peer is down": (lambda: [hung(), pod(problem=REFUSED)], "0 of 2"),
        "its peer fails": (lambda: [hung(), pod(server_errors_per_second=5)], "0 of 2"),
        "its peer is leaving": (lambda: [hung(), pod(terminating=True)], "no pod is serving"),
        "it waits for a prefill pod": (
            lambda: [pod(running=then(8, 0, 100), waiting=then(0, 5, 100), deferred=then(0, 5, 100)), pod(), pod()],
            "another pod's cache",
        ),
        "it reads idle": (
            lambda: [
                pod(running=then(8, 0, 60), extra_clients=then(0, 30, 100), gave_up_per_second=then(0, 1, 110)),
                pod(),
                pod(),
            ],
            "medium confidence",
        ),
    },
)
def test_it_is_never_safe_if(parts, reason):
    stalls = [each for each in play(*parts(), seconds=400) if each.rule == "engine_stall" and each.action]
    assert not any(each.action.safe for each in stalls)
    assert reason in next(each for each in stalls if each.diagnosis.severity == "critical").action.reason


def test_it_is_taken_back_at_once_and_given_again_after_a_while():
    findings = play(hung(), pod(problem=during(300, 400, REFUSED, None)), seconds=500)
    assert safety(findings) == [(115, False), (185, True), (300, False), (420, True)]


def test_it_is_not_safe_beside_another_fault_on_its_node():
    def is_safe(other, pods_per_node):
        rounds = rounds_of([hung(), other, *(pod() for _ in range(4))], 200)
        for number, sample in (each for round_ in rounds for each in enumerate(round_.pods)):
            sample.node = f"gpu-{number // pods_per_node}"
        return safety(judge(rounds))[-1][1]

    assert (is_safe(hung(), 2), is_safe(pod(problem=then(None, REFUSED, 100)), 2)) == (False, False)
    assert (is_safe(hung(), 1), is_safe(pod(), 2)) == (True, True)


def test_a_decode_pod_that_does_not_say_why_its_requests_wait_is_not_safe():
    def is_safe(role):
        waits = pod(running=then(8, 0, 100), waiting=then(0, 5, 100))
        rounds = rounds_of([waits, pod(), pod()], 200, group=GroupKey("chat", role=role))
        for round_ in rounds:
            round_.pods[0].engines[0].deferred = None
        return safety(judge(rounds))[-1][1]

    assert (is_safe("decode"), is_safe(None)) == (False, True)


def test_it_is_taken_back_from_a_pod_that_is_already_restarting():
    restarting = hung(end=400, problem=during(250, 400, REFUSED, None), restarts_at=(400,))
    assert safety(play(restarting, pod(), pod(), seconds=500))[1:] == [(185, True), (255, False), (415, None)]


def test_it_is_taken_back_between_freezes():
    findings = play(pod(pace=while_frozen(0, 1)), pod(), pod(), seconds=400)
    assert safety(findings)[-2:] == [(305, True), (350, False)]


def test_peers_that_prefill_for_a_few_scrapes_serve():
    peers = [pod(pace=lambda second: second % 15 > 3, cache=lambda second: second % 15 / 100) for _ in range(2)]
    assert safety(play(hung(), *peers, seconds=230, interval=1))[1:] == [(189, True)]


def test_one_hung_rank_restarts_its_pod():
    [*_, paged] = play(Pod([Engine(), Engine(pace=then(1, 0, 100))]), pod(), seconds=300)
    assert (paged.action.pod, paged.action.safe) == ("chat-0", True)


@pytest.mark.slow
@every_fault
def test_only_a_restart_of_one_pod_is_ever_safe(fault):
    with with_objectives_of(fault):
        findings = judge(rounds_for(fault, 15, FAULTS[fault].parts()))
    safe = [each for each in findings if each.action and each.action.safe]
    assert findings
    assert safe or fault != ("engine_stall", "no_progress")
    for finding in safe:
        assert (finding.action.kind, finding.diagnosis.severity) == ("restart_pod", "critical")
        assert 2 * finding.peers.serving >= finding.peers.total > finding.peers.serving


@pytest.mark.parametrize("odd", ["cut_off", "empty"])
def test_the_lengths_of_answers_never_make_a_restart_safe(odd):
    findings = play(pod(**{odd: then(0.02, 0.9, 200)}), pod(), pod(), seconds=3000, interval=15)
    assert {(each.rule, each.action.safe) for each in findings} == {("output_anomaly", False)}


def test_a_change_of_safety_has_the_figures_of_its_own_time():
    findings = play(hung(), pod(problem=during(640, 900, REFUSED, None)), seconds=700)
    taken_back = [each for each in findings if each.rule == "engine_stall"][-1]
    assert (second_of(taken_back), taken_back.action.safe) == (640, False)
    assert taken_back.diagnosis.evidence["flat_seconds"] == 545
    assert "9 min" in taken_back.diagnosis.summary


def test_figures_that_cannot_be_renewed_say_how_old_they_are():
    # The peers hang long after the first pod was last measured, which sends its old figures in a new event.
    findings = play(hung(problem=then(None, REFUSED, 300)), hung(500), hung(500), seconds=900)
    stalls = [each for each in findings if each.rule == "engine_stall" and each.status != "resolved"]
    assert any("evidence_age_seconds" in each.diagnosis.evidence for each in stalls)
    for each in stalls:
        numbers = each.diagnosis.evidence
        assert abs(second_of(each) - 95 - numbers["flat_seconds"] - numbers.get("evidence_age_seconds", 0)) < 20
    assert second_of(stalls[-1]) >= 300
