"""An error in a rule or in any other step is a finding, and nothing that depends on that step reads as healthy."""

from dataclasses import replace

import pytest

from detectors.fleet import Fleet
from detectors.rules import RULES
from detectors.settings import Settings
from detectors.status import status_of
from detectors.window.group import Window
from tests.detectors.cases import then
from tests.detectors.test_laws import restored
from tests.scenes import CHAT, START_MS, fired, pod, rounds_of, second_of, story

ERROR = ("telemetry_gap", "detector_error")


def broken(*_):
    raise ValueError("a bug")


def break_rule(monkeypatch, name, start=0, end=10**9):
    sound = RULES[name].assess

    def assess(facts, *rest):
        return (broken if start * 1000 <= facts.window.now_ms - START_MS < end * 1000 else sound)(facts, *rest)

    monkeypatch.setitem(RULES, name, replace(RULES[name], assess=assess, is_worth_asking=bool))


def run(rounds, fleet=None):
    """Returns the findings, and each rule's status at the end."""
    fleet = fleet or Fleet(Settings())
    findings = [finding for round_ in rounds for finding in fleet.on_round(round_).findings]
    return findings, status_of(fleet.groups[CHAT], fleet.settings).rules


@pytest.mark.parametrize("name", RULES)
def test_a_rule_that_raises_is_reported_and_has_no_data(name, monkeypatch):
    break_rule(monkeypatch, name)
    [finding], rules = run(rounds_of([pod(), pod()], 300, 15))
    assert (fired([finding]), finding.diagnosis.severity) == ([ERROR], "warning")
    assert f"{name} (ValueError: a bug)" in finding.diagnosis.summary
    assert rules[name].state == ("firing" if name == "telemetry_gap" else "no_data")
    assert "ValueError: a bug" in rules[name].reason


@pytest.mark.parametrize(
    ("step", "blinded"),
    [
        ("learn", "latency_regression"),
        ("learn_service", "saturation_forecast"),
        ("tally_period", "objective_burn"),
        ("advise_replicas", None),
    ],
)
def test_so_is_any_other_step(step, blinded, monkeypatch):
    monkeypatch.setattr(f"detectors.group.{step}", broken)
    findings, rules = run(rounds_of([pod(), pod()], 900, 15))
    assert (fired(findings), findings[-1].resolution, rules["engine_stall"].state) == ([ERROR], None, "ok")
    assert blinded is None or (rules[blinded].state, "a bug" in rules[blinded].reason) == ("no_data", True)


@pytest.mark.parametrize("step", ["close_orphans", "linked", "revise_actions"])
def test_so_is_a_step_that_runs_only_during_incidents(step, monkeypatch):
    monkeypatch.setattr(f"detectors.group.{step}", broken)
    findings, _ = run(rounds_of([pod(error_share=0.7)], 900, 15))
    assert fired(findings) == [("error_rate", "engine_errors"), ERROR]


def test_an_error_in_the_window_blinds_every_rule_and_pages_after_ten_minutes(monkeypatch):
    fleet, rounds = Fleet(Settings()), rounds_of([pod(), pod()], 1200, 15)
    run(rounds[:20], fleet)
    monkeypatch.setattr(Window, "observe", broken)
    findings, rules = run(rounds[20:], fleet)
    assert story(findings) == [
        "telemetry_gap firing detector_error warning",
        "telemetry_gap updated detector_error critical",
    ]
    assert {rule.state for name, rule in rules.items() if name != "telemetry_gap"} == {"no_data"}


@pytest.mark.parametrize("name", ["engine_stall", "replica_outlier"], ids=["each round", "each period"])
def test_it_is_one_incident_that_ends_when_the_errors_do(name, monkeypatch):
    break_rule(monkeypatch, name, 100, 400)
    findings, rules = run(rounds_of([pod(), pod()], 600))
    assert story(findings) == ["telemetry_gap firing detector_error warning", "telemetry_gap recovered"]
    assert (second_of(findings[1]) > 400, rules[name].state) == (True, "ok")


def test_the_failing_rules_own_incident_stays_open(monkeypatch):
    break_rule(monkeypatch, "error_rate", 300)
    findings, rules = run(rounds_of([pod(error_share=0.7)], 900))
    assert (fired(findings), any(each.resolution for each in findings)) == (
        [("error_rate", "engine_errors"), ERROR],
        False,
    )
    assert (rules["error_rate"].state, "a bug" in rules["error_rate"].reason) == ("firing", True)


def test_other_rules_go_on_but_call_no_restart_safe(monkeypatch):
    break_rule(monkeypatch, "error_rate")
    findings, _ = run(rounds_of([pod(pace=then(1, 0, 100)), pod(), pod()], 400))
    stall = [finding for finding in findings if finding.rule == "engine_stall"][-1]
    assert (stall.diagnosis.severity, stall.action.safe) == ("critical", False)


def test_an_error_is_remembered_through_a_restart(monkeypatch):
    break_rule(monkeypatch, "replica_outlier")
    fleet, rounds = Fleet(Settings()), rounds_of([pod(), pod()], 300)
    run(rounds[:20], fleet)
    findings, rules = run(rounds[20:22], restored(fleet))
    assert (findings, rules["replica_outlier"].state) == ([], "no_data")


def test_a_status_that_raises_hides_only_its_own_rule(monkeypatch):
    rule = RULES["error_rate"]
    monkeypatch.setitem(RULES, "error_rate", replace(rule, readout=replace(rule.readout, figures=broken)))
    _, rules = run(rounds_of([pod()], 300))
    assert (rules["error_rate"].state, rules["engine_stall"].state) == ("no_data", "ok")
