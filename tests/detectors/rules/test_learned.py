"""The rules with learned baselines. That each fires and resolves is among the laws."""

import math
from dataclasses import replace

import pytest

from detectors.rules import RULES
from tests.detectors.faults import fault, late
from tests.scenes import REFUSED, Router, during, fired, play, pod, second_of


@pytest.mark.parametrize(
    "values",
    [{"gap_seconds": 0.09}, {"first_token_seconds": 0.9}, {"hit_rate": 0.05}, {"running": 1}],
    ids=lambda values: next(iter(values)),
)
def test_nothing_is_said_while_warming_up(values):
    ((name, value),) = values.items()
    assert play(pod(**{name: during(150, 900, value, getattr(pod().engines[0], name))}), seconds=500) == []


def test_a_small_change_is_no_regression():
    assert play(pod(gap_seconds=late(0.036, 0.03), hit_rate=late(0.5, 0.6), running=late(6, 8)), seconds=1500) == []


def test_slower_steps_that_load_explains_are_no_regression():
    def running(second):
        return round(30 if 1500 <= second < 1900 else 10 + 5 * math.sin(second / 60))

    def gap(second):
        return 0.01 + 0.002 * running(second)

    busy = pod(running=running, gap_seconds=gap, pace=lambda second: 1 / 30 / gap(second))
    assert "latency_regression" not in dict(fired(play(busy, seconds=1900)))


def test_a_lasting_regression_is_not_learned_at_once_but_is_in_the_end():
    firing, resolved = play(pod(gap_seconds=during(900, 10**6, 0.06, 0.03)), seconds=12_000, interval=30)
    assert (firing.rule, resolved.resolution) == ("latency_regression", "superseded")
    assert "has not recovered" in resolved.diagnosis.summary
    assert resolved.diagnosis.evidence["token_gap_seconds"] == 0.06
    assert second_of(resolved) > 900 + 3600


def test_a_slow_decline_in_traffic_is_no_drop():
    assert play(pod(running=lambda second: round(40 - second / 300)), seconds=9000, interval=30) == []


def test_less_traffic_because_a_pod_hangs_is_the_stall_alone():
    assert fired(play(pod(pace=late(0, 1)), seconds=1500)) == [("engine_stall", "no_progress")]


def test_little_traffic_is_no_collapse():
    assert play(pod(running=fault(1, 20)), seconds=480) == []


def test_a_collapse_that_lasts_is_critical():
    assert [f.diagnosis.severity for f in play(pod(pace=fault(0.05, 1)))][:2] == ["warning", "critical"]


def test_a_lone_pod_is_no_outlier_and_pods_that_are_slow_alike_are_none():
    assert play(pod(gap_seconds=fault(0.09, 0.03)), seconds=480) == []
    assert play(*(pod(gap_seconds=0.2) for _ in range(3))) == []


def test_a_restarted_pods_cold_cache_is_no_outlier():
    assert play(pod(restarts_at=(200,), hit_rate=fault(0.05, 0.6)), pod(), pod()) == []


def test_a_fall_in_hits_is_a_warning_only_if_it_costs_latency():
    def severity(first_token):
        changed = pod(hit_rate=late(0.1, 0.6), first_token_seconds=late(first_token, 0.2))
        return next(f.diagnosis.severity for f in play(changed, seconds=1300) if f.rule == "prefix_cache_drop")

    assert (severity(0.2), severity(0.3)) == ("info", "warning")


def test_a_router_that_was_always_slow_is_no_regression():
    assert play(pod(), Router(scheduling_seconds=0.3), seconds=1500) == []


def slowed(factor):
    """Each request stays for longer, so the same traffic keeps more of them running."""
    return pod(
        running=lambda second: 8 * factor(second),
        pace=lambda second: 1 / factor(second),
        gap_seconds=lambda second: 0.03 * factor(second),
        first_token_seconds=lambda second: 0.2 * factor(second),
    )


@pytest.mark.parametrize("blip", [(0, 70), (400, 430), (250, 295)])
def test_an_earlier_blip_hides_no_regression(blip):
    assert fired(play(slowed(during(*blip, 3, late(2, 1))), seconds=1300)) == [("latency_regression", "decode")]


@pytest.mark.parametrize(("shifted", "later", "incidents"), [(2, 4, 2), (0.5, 1, 1)])
def test_a_regression_is_found_against_a_new_normal(shifted, later, incidents):
    factor = during(0, 1200, 1, during(1200, 7000, shifted, later))
    findings = play(slowed(factor), seconds=7300, interval=30)
    assert (len(fired(findings)), findings[-1].status) == (incidents, "firing")


@pytest.mark.parametrize("before", [during(400, 490, 30, 10), during(500, 900, 20, 10)], ids=["burst", "rise"])
def test_an_outage_is_found_after_uneven_traffic(before):
    assert fired(play(pod(running=late(0, before)), seconds=1300)) == [("traffic_drop", "requests")]


def test_an_outage_is_found_beside_a_pod_that_is_long_dead():
    findings = play(pod(running=late(0, 12)), pod(problem=during(60, 9999, REFUSED, None)), seconds=1300)
    assert fired(findings) == [("target_down", "refused"), ("traffic_drop", "requests")]


def test_many_outliers_are_one_finding():
    pods = [pod(gap_seconds=fault(0.06, 0.03) if number < 12 else 0.03) for number in range(40)]
    assert fired(play(*pods, seconds=480, interval=15)) == [("replica_outlier", "token_gap")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "mild", "plain"),
    [
        ("latency_regression", {"gap_seconds": late(0.042, 0.03)}, {"gap_seconds": late(0.055, 0.03)}),
        ("prefix_cache_drop", {"hit_rate": late(0.42, 0.6)}, {"hit_rate": late(0.25, 0.6)}),
        ("traffic_drop", {"running": late(12, 20)}, {"running": late(6, 20)}),
        ("throughput_collapse", {"pace": late(0.4, 1)}, {"pace": late(0.15, 1)}),
        ("replica_outlier", {"gap_seconds": late(0.042, 0.03)}, {"gap_seconds": late(0.06, 0.03)}),
    ],
)
def test_sensitivity_moves_the_margin(rule, mild, plain):
    def fires(values, sensitivity):
        peers = [pod(), pod()] if rule == "replica_outlier" else []
        tuned = {rule: replace(RULES[rule].defaults, sensitivity=sensitivity)}
        return rule in dict(fired(play(pod(**values), *peers, rules=tuned, seconds=1300)))

    assert (fires(mild, 1), fires(mild, 2), fires(plain, 1), fires(plain, 0.5)) == (False, True, True, False)
