"""Which incidents share a `fault_id`, on simulated fleets and on recordings of real servers."""

import pytest

import inferwatch
from benchmarks.simulated_scores import rounds_of
from inferwatch.simulator.faults import FAULTS
from inferwatch.simulator.scenario import Scenario
from inferwatch.simulator.world import Shape
from tests.scenes import judge
from tests.truth import recording_of


def rules_by_fault(events):
    """The rules of each fault. It also checks that an incident keeps its id, which is that of the fault's first."""
    faults, fault_of = {}, {}
    for data in (event["data"] for event in events):
        assert fault_of.setdefault(data["incident_id"], data["fault_id"]) == data["fault_id"]
        assert data["fault_id"] in (*faults, data["incident_id"])
        faults.setdefault(data["fault_id"], set()).add(data["rule"])
    return list(faults.values())


def simulated(scenario):
    return rules_by_fault(finding.to_event() for finding in judge(list(rounds_of(scenario))))


@pytest.mark.parametrize(
    "fault", ["small-cache", "load-shedding", "timeouts", "lost-prefixes", "slow-pod", "slow-transfers", "runaway"]
)
def test_the_symptoms_of_one_fault_share_its_id(fault):
    [rules] = simulated(Scenario(Shape(), fault, 5))
    assert FAULTS[fault].rule in rules


def test_a_forecast_and_the_full_cache_that_it_foresaw_are_one_fault():
    [rules] = rules_by_fault(inferwatch.replay(recording_of("ahead/ramp-kv-a")))
    assert rules >= {"saturation_forecast", "kv_pressure", "queue_growth"}


@pytest.mark.parametrize(
    ("first", "second", "delay_seconds"),
    [
        ("hang", "crash", 60),
        ("small-cache", "hang", 120),
        ("no-capacity", "nans", 100),
        ("lost-prefixes", "hang", 120),
        ("slow-decode", "crash", 100),
        ("slow-pod", "runaway", 0),
    ],
)
def test_a_pod_that_breaks_down_during_another_fault_is_a_fault_of_its_own(first, second, delay_seconds):
    scenario = Scenario(Shape(seed=1, pods=5), first, 5)
    pods = scenario.world.deployment.pods
    pods.reverse()  # A fault hits the first pod, and the second fault must hit another.
    FAULTS[second].inject(scenario.world, scenario.start + delay_seconds, scenario.end + delay_seconds)
    pods.reverse()
    faults = simulated(scenario)
    of_first, of_second = (next(each for each in faults if FAULTS[name].rule in each) for name in (first, second))
    assert of_first is not of_second
