"""What must hold for every rule."""

import random
from dataclasses import replace
from functools import cache

import pytest

from detectors.fleet import Fleet
from detectors.rules import RULES
from detectors.samples import EngineSample, PodSample
from detectors.settings import ModelSettings, Settings
from streams.assembler import Assembler
from streams.detect import checkpoints
from streams.judging import encode_finding
from streams.state.checkpoint import Checkpoint, Position
from tests.detectors.faults import FAULTS, with_objectives_of
from tests.scenes import REFUSED, Pod, Router, cycle, fired, judge, play, pod, rounds_of, second_of, story

every_fault = pytest.mark.parametrize("fault", FAULTS, ids="/".join)
every_interval = pytest.mark.parametrize("interval", [1, 5, 15, 30, 60])


def rounds_for(fault, interval=5, parts=None):
    described = FAULTS[fault]
    return rounds_of(parts or described.parts(), described.end + described.lingers + 5 * interval + 60, interval)


@cache
def usual_findings(fault):
    """What several laws compare with."""
    with with_objectives_of(fault):
        return tuple(judge(rounds_for(fault)))


def once_open(fault):
    """The number of a round in which the fault's incident is open."""
    return FAULTS[fault].found_by // 5 + 4


def of_its_rule(fault, findings):
    return [finding for finding in findings if finding.rule == fault[0]]


def last_words(findings):
    return {finding.incident_id: finding for finding in findings}.values()


def encoded(findings):
    return [encode_finding(finding) for finding in findings]


def restored(fleet):
    saved = Checkpoint(Position(0, 1), "", "", None, Assembler(), list(fleet.groups.values()))
    return Fleet(fleet.settings, checkpoints.load_newest(0, checkpoints.to_entries(0, saved)).groups)


def test_every_rule_has_a_fault_here():
    assert {rule for rule, _ in FAULTS} == set(RULES)


@pytest.mark.slow
@every_fault
@every_interval
def test_one_fault_is_one_incident_that_ends_with_it(fault, interval):
    findings = usual_findings(fault) if interval == 5 else judge(rounds_for(fault, interval))
    assert fired(findings) == [fault]
    assert FAULTS[fault].start <= second_of(findings[0]) <= FAULTS[fault].found_by + 3 * max(0, interval - 5) + 20
    assert findings[-1].resolution in ("recovered", "restarted")
    assert 0 <= second_of(findings[-1]) - FAULTS[fault].end <= FAULTS[fault].lingers + 4 * interval
    assert [finding.sequence for finding in findings] == list(range(len(findings)))


@pytest.mark.slow
@every_fault
def test_each_finding_has_numbers_and_advice(fault):
    for finding in usual_findings(fault):
        data = finding.to_event()["data"]
        assert all(type(number) in (int, float) for number in data["evidence"].values())
        assert all(data[key] for key in ("summary", "evidence", "likely_causes", "recommendations"))
        assert data["since"] <= finding.to_event()["time"]


@pytest.mark.slow
@every_interval
def test_a_healthy_fleet_is_quiet(interval):
    pods = [
        pod(running=cycle(*random.Random(n).choices(range(5, 12), k=23)), waiting=cycle(0, 0, 0, 1, 0))
        for n in range(8)
    ]
    assert play(*pods, Router(ready=8), interval=interval, seconds=1500) == []


@pytest.mark.slow
@every_fault
@pytest.mark.parametrize(
    "blank",
    [
        lambda _: None,
        lambda name: PodSample(name, problem=REFUSED),
        lambda name: PodSample(name, [EngineSample("0")]),
    ],
    ids=["absent", "down", "no values"],
)
def test_missing_data_resolves_nothing(fault, blank):
    rounds = rounds_for(fault)
    for round_ in rounds[once_open(fault) :]:
        round_.pods = [sample for each in round_.pods if (sample := blank(each.pod))]
        round_.routers, round_.cluster = [], None
    # An answer, even a useless one, does end an outage.
    if fault[0] != "target_down" or (rounds[-1].pods or [PodSample("", problem=REFUSED)])[0].problem:
        # When every pod goes down, the group's incident takes over from that of the first.
        findings = of_its_rule(fault, judge(rounds))
        assert {finding.resolution for finding in findings} <= {None, "superseded"}
        assert any(finding.resolution is None for finding in last_words(findings))


@pytest.mark.slow
@every_fault
def test_the_order_of_pods_changes_nothing(fault):
    shuffled, randomness = rounds_for(fault), random.Random(1)
    for round_ in shuffled:
        randomness.shuffle(round_.pods)
    assert encoded(judge(shuffled)) == encoded(usual_findings(fault))


@pytest.mark.slow
@every_fault
def test_a_time_shift_changes_only_the_times(fault):
    shifted = [replace(round_, time_ms=round_.time_ms + 1_234_567) for round_ in rounds_for(fault)]
    before, after = usual_findings(fault), judge(shifted)
    assert [(f.time_ms + 1_234_567, f.diagnosis.summary) for f in before] == [
        (f.time_ms, f.diagnosis.summary) for f in after
    ]


@pytest.mark.slow
@every_fault
def test_an_earlier_counter_reset_changes_nothing(fault):
    parts = FAULTS[fault].parts()
    for each in (part for part in parts if isinstance(part, Pod)):
        each.restarts_at = (20, *each.restarts_at)
    assert fault in fired(judge(rounds_for(fault, parts=parts)))


@pytest.mark.slow
@every_fault
def test_missed_rounds_change_no_diagnosis(fault):
    randomness = random.Random(2)
    findings = judge(round_ for round_ in rounds_for(fault) if randomness.random() > 0.25)
    assert fired(findings) == [fault]
    assert findings[-1].resolution in ("recovered", "restarted")


@pytest.mark.slow
@every_fault
def test_checkpoints_change_nothing(fault):
    fleet, findings = Fleet(Settings()), []
    rounds = rounds_for(fault)
    for start in range(0, len(rounds), 7):
        findings += judge(rounds[start : start + 7], fleet=fleet)
        fleet = restored(fleet)
    assert encoded(findings) == encoded(usual_findings(fault))


@pytest.mark.slow
@every_fault
def test_a_rule_can_be_turned_off_for_one_model(fault):
    off = ModelSettings({fault[0]: {"enabled": False}})
    assert of_its_rule(fault, judge(rounds_for(fault), Settings(models={"chat": off}))) == []
    assert fired(judge(rounds_for(fault), Settings(models={"code": off}))) == [fault]


@pytest.mark.slow
@every_fault
def test_turning_a_rule_off_ends_its_incident(fault):
    rounds, fleet = rounds_for(fault), Fleet(Settings())
    judge(rounds[: once_open(fault)], fleet=fleet)
    fleet.settings = Settings({fault[0]: replace(RULES[fault[0]].defaults, enabled=False)})
    assert story(of_its_rule(fault, judge(rounds[once_open(fault) :], fleet=fleet))) == [f"{fault[0]} superseded"]
