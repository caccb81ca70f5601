"""Patterns of models' names, and a model's `max_severity`."""

import pytest

from detectors.patterns import matches
from detectors.rules import RULES
from inferwatch.config import load_config
from tests.scenes import during, judge, pod, rounds_of, second_of

GAP, STALL = RULES["telemetry_gap"], RULES["engine_stall"]


def gap(seconds):
    return {"rules": {"telemetry_gap": {"gap_seconds": seconds}}}


@pytest.mark.parametrize(
    ("wanted", "name", "expected"),
    [
        ("llama-*", "llama-70b", True),
        ("llama-*", "meta/llama-70b", False),
        ("llama-*", "Llama-70b", False),
        ("*llama-?b", "meta/llama-8b", True),
        ("chat[1m]", "chat[1m]", True),
        ("chat[1m]", "chat1", False),
        ("a.b", "a-b", False),
        ("chat[1m]*", "chat[1m]*", True),
        ("*", None, False),
    ],
)
def test_what_a_name_matches(wanted, name, expected):
    assert matches(wanted, name) == expected


@pytest.mark.parametrize("order", [list, reversed])
def test_the_most_specific_table_wins_in_any_order(order):
    tables = [("*", gap(61)), ("llama-*", gap(62)), ("*-chat", gap(63)), ("llama-8b*", gap(64)), ("llama-8b", gap(65))]
    settings = load_config({"rules": gap(70)["rules"], "models": dict(order(tables))}).rules
    models = (None, "qwen", "llama-1b", "llama-1b-chat", "qwen-chat", "llama-8b-chat", "llama-8b")
    assert [settings.of(GAP, model).gap_seconds for model in models] == [70, 61, 62, 62, 63, 64, 65]


def test_an_exact_name_keeps_the_keys_that_only_a_pattern_sets():
    settings = load_config({"models": {"a*": {"max_severity": "info"} | gap(61), "ab": gap(62)}}).rules
    assert (settings.of(GAP, "ab").gap_seconds, settings.of(GAP, "ab").max_severity) == (62, "info")


def test_a_models_cap_and_its_exceptions():
    pages = {"rules": {"engine_stall": {"max_severity": "critical"}}}
    models = {"a*": {"max_severity": "warning"}, "ab": {"max_severity": "critical"}, "ac": pages}
    models |= {"b*": {"max_severity": "info"} | pages, "bc": {"max_severity": "warning"}}
    settings = load_config({"rules": {"telemetry_gap": {"max_severity": "info"}}, "models": models}).rules
    caps = {model: settings.of(STALL, model).max_severity for model in ("a", "ab", "ac", "b", "bc", "c")}
    assert [model for model, cap in caps.items() if cap == "warning"] == ["a", "bc"]
    assert [model for model, cap in caps.items() if cap == "critical"] == ["ab", "ac", "b", "c"]
    assert {settings.of(GAP, model).max_severity for model in caps} == {"info"}


def test_a_models_table_reaches_the_findings_of_built_in_and_own_rules():
    hot = {"metric": "heat", "above": 5, "severity": "critical"}
    table = {"max_severity": "warning", "rules": {"hot": {"for_seconds": 10}}}
    rounds = rounds_of([pod(pace=during(100, 400, 0, 1)), pod()], 300)
    for round_ in rounds:
        round_.pods[1].watched = {"hot": 9.0}
    findings = judge(rounds, load_config({"thresholds": {"hot": hot}, "models": {"ch*": table}}).rules)
    assert {(each.rule, each.diagnosis.severity) for each in findings} == {("hot", "warning"), (STALL.name, "warning")}
    assert second_of(findings[0]) == 10


def test_an_objective_takes_patterns():
    objective = {"signal": "errors", "target": 0.99, "models": ["llama-*", "qwen"]}
    settings = load_config({"objectives": {"sound": objective}}).rules
    assert [len(settings.objectives_of(model)) for model in ("llama-8b", "qwen", "qwen-2", None)] == [1, 1, 0, 0]
