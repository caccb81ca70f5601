import random

import pytest

from detectors.rules._imbalance import BalanceSettings
from tests.scenes import REFUSED, Engine, Pod, cycle, during, fired, play, pod, story


@pytest.mark.parametrize(
    ("values", "confidence"),
    [
        ({"running": 24}, "low"),
        ({"cache": 0.7}, "low"),
        ({"waiting": 4}, "low"),
        ({"running": 24, "cache": 0.7}, "medium"),
        ({"running": 24, "cache": 0.7, "waiting": 4}, "high"),
    ],
)
def test_confidence_counts_the_signals(values, confidence):
    data = play(pod(), pod(**values))[0].to_event()["data"]
    assert (data["confidence"], data["scope"], data["pod"], data["affected"]) == (
        confidence,
        "group",
        "chat-1",
        ["chat-0"],
    )


@pytest.mark.parametrize(
    "pods",
    [
        [pod(running=60, cache=0.8)],
        [pod(running=n) for n in (1, 1, 1, 1, 1, 0)],
        [pod(running=4), pod(running=0)],
        [pod(running=15), pod()],
        [pod(waiting=cycle(0, 1, 1, 0)), pod()],
        [pod(running=during(200, 225, 40, 8)), pod()],
        [pod(running=20), pod(running=during(0, 260, 0, 20), present=during(200, 900, True, False))],
        [pod(running=20), pod(running=during(200, 260, 0, 20), restarts_at=(200,))],
        [Pod([Engine() for _ in range(4)]), pod()],
    ],
    ids=[
        "lone",
        "1/1/1/1/1/0",
        "light load",
        "below the factor",
        "passing queue",
        "burst",
        "new",
        "restarted",
        "more engines",
    ],
)
def test_what_is_no_imbalance(pods):
    assert play(*pods) == []


@pytest.mark.slow
def test_the_extremes_of_200_pods_are_no_imbalance():
    randomness = random.Random(3)

    def about_six(_):
        return sum(randomness.random() < 0.06 for _ in range(100))

    assert play(*(pod(running=about_six) for _ in range(200)), seconds=400) == []


def test_a_new_pod_that_never_gets_traffic_is_starved():
    findings = play(pod(running=20), pod(running=0, present=during(200, 900, True, False)))
    assert fired(findings) == [("replica_imbalance", "starved_replica")]
    assert findings[0].to_event()["data"]["affected"] == ["chat-1"]


def test_the_settings_move_the_thresholds():
    def found(**keys):
        return bool(play(pod(running=24), pod(), rules={"replica_imbalance": BalanceSettings(**keys)}))

    assert (found(), found(imbalance_factor=4), found(min_total_running=40)) == (True, False, False)


def test_it_stays_open_while_the_overloaded_pod_is_down():
    findings = play(pod(running=24, problem=during(200, 900, REFUSED, None)), pod(), pod())
    assert story(findings) == [
        "replica_imbalance firing uneven_routing warning",
        "target_down firing refused warning",
    ]


def test_the_incident_follows_the_load_to_another_pod():
    findings = play(pod(running=during(0, 300, 30, 8)), pod(running=during(300, 900, 30, 8)), pod())
    assert [(f.status, f.diagnosis.culprit.pod) for f in findings] == [
        ("firing", "chat-0"),
        ("updated", "chat-1"),
    ]


def test_between_engines_the_overloaded_one_is_named():
    data = play(Pod([Engine(), Engine(waiting=100, cache=0.94), Engine()]))[0].to_event()["data"]
    assert (data["rule"], data["scope"], data["pod"], data["engine"]) == (
        "engine_imbalance",
        "pod",
        "chat-0",
        "1",
    )


@pytest.mark.parametrize("values", [{"cache": 0.85}, {"waiting": cycle(5, 12, 7, 15, 9, 6, 11)}])
def test_a_standing_gap_is_found_at_a_high_level_or_with_noise(values):
    assert fired(play(pod(**{"cache": 0.5} | values), pod(cache=0.5), pod(cache=0.5), seconds=100))


def test_a_lone_long_prefill_is_not_starved():
    prefill = pod(running=during(200, 400, 1, 8), pace=during(200, 400, 0, 1), cache=lambda second: 0.1 + second / 5000)
    assert play(prefill, pod(), pod()) == []
