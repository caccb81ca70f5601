"""A rule bears on another only as the two declare, and no error loses a finding."""

from dataclasses import replace

import pytest

from detectors import group
from detectors.fleet import Fleet
from detectors.rule import MAX_REMEMBERED
from detectors.rules import RULES
from detectors.rules.threshold import Threshold
from detectors.settings import ModelSettings, Settings
from detectors.verdicts import NO_ADVICE
from tests.detectors.faults import FAULTS, late
from tests.detectors.test_laws import every_fault, of_its_rule, restored, rounds_for, usual_findings
from tests.scenes import CHAT, during, fired, judge, pod, rounds_of, story

HOT = Threshold(name="hot", metric="m", limit=1, severity="info", advice=NO_ADVICE)


def with_hot_pods(rounds):
    for sample in (sample for round_ in rounds for sample in round_.pods):
        sample.watched = {"hot": 2.0}
    return rounds


def unlinked(findings):
    """`related` and `fault_id` are there to name the others."""
    return [replace(finding, related=(), fault_id="") for finding in findings]


def is_related(rule, other):
    yields = {condition for each in rule.yields for condition in each.to}
    return bool(yields & set(other.shows)) or (other.pauses_learning and bool(rule.baselines))


def only(*names):
    return Settings({name: replace(rule.defaults, enabled=name in names) for name, rule in RULES.items()})


@pytest.mark.slow
@every_fault
def test_a_users_open_incident_changes_no_other_finding(fault):
    findings = judge(with_hot_pods(rounds_for(fault)), Settings(thresholds=(HOT,)))
    assert ("hot", "above") in fired(findings)
    assert unlinked(each for each in findings if each.rule != "hot") == unlinked(usual_findings(fault))


@pytest.mark.slow
@every_fault
def test_unrelated_rules_change_nothing_even_if_they_always_fire(fault, monkeypatch):
    alone = judge(rounds_for(fault), only(fault[0]))
    bad = replace(alone[0].diagnosis, culprit=None, affected=(), since_ms=0)

    def always(facts, *_):
        names = (None, *facts.window.pods)
        return {alone[0].subject._replace(pod=name, engine=None, node=None): bad for name in names}

    unrelated = [name for name, rule in RULES.items() if name != fault[0] and not is_related(RULES[fault[0]], rule)]
    for name in (name for name in unrelated if not RULES[name].sidelines):
        monkeypatch.setitem(RULES, name, replace(RULES[name], assess=always, is_worth_asking=bool))
    together = judge(rounds_for(fault), only(fault[0], *unrelated))
    assert len({finding.rule for finding in together}) > 3
    assert unlinked(of_its_rule(fault, together)) == unlinked(alone)


def test_a_regression_and_a_fall_in_traffic_are_found_beside_a_users_incident():
    for values, expected in [
        ({"gap_seconds": late(0.066, 0.03)}, "latency_regression"),
        ({"running": late(1, 12)}, "traffic_drop"),
    ]:
        findings = judge(with_hot_pods(rounds_of([pod(**values)], 1300)), Settings(thresholds=(HOT,)))
        assert [name for name, _ in fired(findings)] == ["hot", expected]


@pytest.mark.slow
@every_fault
def test_max_severity_caps_a_rule_for_one_model(fault):
    capped = ModelSettings({fault[0]: {"max_severity": "info"}})
    findings = judge(rounds_for(fault), Settings(models={"chat": capped}))
    assert (fired(findings), {finding.diagnosis.severity for finding in findings}) == ([fault], {"info"})


@pytest.mark.parametrize("step", ["learn", "linked"])
def test_an_error_after_the_rules_loses_no_finding(step, monkeypatch):
    fault = ("throughput_collapse", "slow_steps")
    rounds, fleet = rounds_for(fault), Fleet(Settings())
    judge(rounds[: FAULTS[fault].start // 5], fleet=fleet)
    monkeypatch.setattr(group, step, lambda *_: 1 / 0)
    outcomes = [fleet.on_round(round_) for round_ in rounds[FAULTS[fault].start // 5 :]]
    firing = next(outcome for outcome in outcomes if of_its_rule(fault, outcome.findings))
    assert (fired(firing.findings), len(firing.failures)) == ([fault], 1)
    assert story([finding for outcome in outcomes for finding in outcome.findings])[-1].endswith("recovered")


def test_a_rule_keeps_bounded_state_of_its_own_across_a_checkpoint(monkeypatch):
    def count_rounds(facts, _, context):
        for holder in (facts.window, *facts.window.pods.values()):
            context.remember(holder, "seen", [*context.recall(holder, "seen"), facts.window.now_ms])
        return {}

    monkeypatch.setitem(RULES, "kv_pressure", replace(RULES["kv_pressure"], assess=count_rounds, is_worth_asking=bool))
    rounds, fleet = rounds_of([pod(), pod(present=during(0, 15, True, False))], 1000), Fleet(Settings())
    judge(rounds[:2], fleet=fleet)
    fleet = restored(fleet)
    judge(rounds[2:3], fleet=fleet)
    window = fleet.groups[CHAT].window
    assert (
        window.memory["kv_pressure/seen"]
        == window.pods["chat-1"].memory["kv_pressure/seen"]
        == [r.time_ms for r in rounds[:3]]
    )
    judge(rounds[3:], fleet=fleet)
    assert len(window.memory["kv_pressure/seen"]) == MAX_REMEMBERED
