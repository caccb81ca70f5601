"""Detectors that the user has written, from their table to their findings and their state."""

import asyncio
import sys
from dataclasses import replace

import pytest

from detectors.fleet import Fleet
from detectors.samples import PodSample, Problem
from detectors.status import status_of
from inferwatch.config import load_config
from streams.state import watch
from tests.scenes import CHAT, START_MS, Engine, Pod, during, judge, pod, rounds_of, second_of, story

HOG = {"options": {"limit": 10}, "for_seconds": 20}


def settings_with(use, table=None, name="hog", **tables):
    return load_config({"detectors": {name: {"use": f"tests.own_detectors:{use}", **(table or {})}}, **tables}).rules


def scripted(**options):
    return settings_with("Scripted", {"options": options, "for_seconds": 0})


def hogging(*others, seconds=300):
    return rounds_of([pod(running=during(60, 200, 20, 8)), *others], seconds)


def played(rounds, fleet):
    """Unlike `judge`, it lets rules fail."""
    return [finding for round_ in rounds for finding in fleet.on_round(round_).findings]


def timeline(findings):
    return [(second_of(each), each.resolution or each.diagnosis.severity) for each in findings if each.rule == "hog"]


def errors_in(findings):
    return [each.diagnosis.summary for each in findings if each.diagnosis.cause == "detector_error"][:1]


def failed(message):
    return [f"{CHAT} is not fully watched, because the detector hog has failed ({message})"]


def status_in(fleet):
    return status_of(fleet.groups[CHAT], fleet.settings)


def restarted(fleet, settings=None):
    return Fleet(
        settings or fleet.settings, watch.decode(watch.encode(watch.WatchState([*fleet.groups.values()]))).groups
    )


def raising(error):
    def fail(*_):
        raise error

    return fail


def test_it_has_the_lifecycle_and_the_status_of_any_rule():
    fleet, findings, states = Fleet(settings_with("Hog", HOG)), [], []
    for round_ in hogging():
        findings += judge([round_], fleet=fleet)
        states.append(status_in(fleet).rules["hog"].state)
    assert timeline(findings) == [(80, "warning"), (230, "recovered")]
    assert (story(findings)[0], findings[0].diagnosis.summary) == ("hog firing detected warning", "chat-0 has 20")
    assert [states[second // 5] for second in (0, 70, 100, 250)] == ["ok", "pending", "firing", "ok"]


def test_many_bad_pods_are_one_incident():
    findings = judge(rounds_of([pod(running=20) for _ in range(4)], 100), settings_with("Hog", HOG))
    assert [each.diagnosis.summary for each in findings] == [
        f"4 of 4 pods of {CHAT} are affected; for example, chat-0 has 20"
    ]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"for_seconds": 50, "severity": "critical"}, [(110, "critical"), (230, "recovered")]),
        ({"options": {"limit": 30}}, []),
        ({"options": {"key": "running"}}, [(80, "warning"), (230, "recovered")]),
        ({"enabled": False}, []),
    ],
)
def test_a_model_changes_only_the_keys_that_it_sets(keys, expected):
    assert timeline(judge(hogging(), settings_with("Hog", HOG, models={"ch*": {"rules": {"hog": keys}}}))) == expected


def test_what_it_is_given():
    seen = []
    settings = settings_with("Scripted", {"options": {"judge": lambda pods: seen.append(pods) or {}}, "metrics": ["m"]})
    engines = Pod([Engine(running=2, waiting=1), Engine(running=5, waiting=7)])
    *_, round_ = rounds_of([engines, pod(problem=Problem("refused", ""))], 20)
    round_.pods += [PodSample("exporter", kind="other", watched={"series:m": 3.0}), PodSample("router", kind="router")]
    judge([round_], settings)
    [pods], tokens = seen, sum(engine.generation_tokens for engine in round_.pods[0].engines)
    assert (list(pods), pods["exporter"]) == (["chat-0", "exporter"], {"m": 3})
    assert [pods["chat-0"].get(key) for key in ("running", "waiting", "generation_tokens", "m")] == [4, 7, tokens, None]


def test_each_group_has_its_own_instance_and_the_time_of_its_round():
    calls = []

    class Recorder:
        def judge(self, time, pods):
            calls.append((self, time))
            return {}

    settings = settings_with("Hog")
    settings = replace(settings, rules={}, detectors=(replace(settings.detectors[0], load=lambda: Recorder),))
    judge([*rounds_of([pod()], 10), *rounds_of([pod()], 10, group=replace(CHAT, model="code"))], settings)
    assert [time - START_MS / 1000 for _, time in calls] == [0, 5, 0, 5]
    assert calls[0][0] is calls[1][0] is not calls[2][0] is calls[3][0]


def test_a_pod_that_gives_no_metrics_is_never_fine():
    fleet = Fleet(scripted(judge=lambda pods: {"chat-0": "It is bad." if "chat-0" in pods else None}))
    rounds = rounds_of([pod(problem=during(30, 200, Problem("timeout", ""), None)), pod()], 150)
    assert timeline(judge(rounds, fleet=fleet)) == [(0, "warning")]


def test_one_that_judges_no_pod_has_no_data():
    judge(hogging(seconds=20), fleet=(fleet := Fleet(scripted())))
    assert status_in(fleet).rules["hog"].state == "no_data"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"judge": lambda pods: pods["chat-0"]["heat"]}, "judge raised KeyError: 'heat'"),
        ({"judge": lambda pods: sys.exit(1)}, "judge raised SystemExit: 1"),
        ({"judge": raising(asyncio.CancelledError())}, "judge raised CancelledError"),
        ({"judge": raising(ValueError("a\n\ud800"))}, "judge raised ValueError: a ?"),
        ({"create": raising(OSError("no file"))}, "its constructor raised OSError: no file"),
        ({"judge": lambda pods: None}, "judge returned None, and must return a dict by pod name"),
        ({"judge": list}, "judge returned a value of type list, and must return a dict by pod name"),
        (
            {"judge": lambda pods: {"chat-0": False}},
            "judge returned a value of type bool for chat-0, and must return a summary or None",
        ),
        (
            {"judge": lambda pods: {"chat-0": " "}},
            "judge returned an empty summary for chat-0, and must return a summary or None",
        ),
        (
            {"judge": lambda pods: {0: "x"}},
            "judge returned a value of type int as a key, and the keys must be pod names",
        ),
        (
            {"judge": lambda pods: {"x": "y"}},
            'judge returned the key "x", which is not the name of a pod of this group',
        ),
        ({"get_state": lambda: 1 / 0}, "get_state raised ZeroDivisionError: division by zero"),
        ({"get_state": lambda: "x" * 2**18}, "get_state returned over 256 KiB, which is not checkpointed"),
        (
            {"get_state": set},
            "get_state returned what is not plain data: Object of type set is not JSON serializable",
        ),
    ],
)
def test_a_broken_detector_is_named_with_the_cause_and_the_checkpoint_survives(options, message):
    fleet = Fleet(scripted(**options))
    assert errors_in(played(hogging(seconds=90), fleet)) == failed(message)
    assert status_in(fleet).rules["hog"].state == "no_data"
    assert status_in(restarted(fleet)).rules["telemetry_gap"] == status_in(fleet).rules["telemetry_gap"]


def spoil(pods):
    pods["chat-0"]["running"] = 99
    pods.clear()
    raise RuntimeError


def test_a_broken_detector_changes_nothing_of_the_others():
    """It has the name of one of inferwatch's own steps, and it runs before the sound detector."""
    sound = {"hog": {"use": "tests.own_detectors:Hog", **HOG}}
    broken = {"capacity": {"use": "tests.own_detectors:Scripted", "options": {"judge": spoil}}}

    def outcome(detectors):
        fleet = Fleet(load_config({"detectors": detectors}).rules)
        findings = played(hogging(pod(pace=during(100, 250, 0, 1)), pod(), pod(), seconds=900), fleet)
        rules = {
            name: each for name, each in status_in(fleet).rules.items() if name not in ("capacity", "telemetry_gap")
        }
        told = [each.to_event()["data"] | {"related": []} for each in findings if each.rule != "telemetry_gap"]
        return told, rules, fleet.groups[CHAT].baselines.service.sizing

    assert any(each["action"] and each["action"]["safe"] for each in outcome(sound)[0])
    assert outcome(sound | broken) == outcome(sound)


def test_a_broken_detector_does_not_hide_that_most_pods_give_no_metrics():
    blind = [pod(problem=during(100, 300, Problem("no_engine_series", ""), None)) for _ in range(3)]
    findings = played(rounds_of([*blind, pod()], 500), Fleet(scripted(judge=list)))
    causes = [each.diagnosis.cause for each in findings if each.rule == "telemetry_gap"]
    assert causes == ["detector_error", "no_engine_series", "detector_error"]


def test_a_broken_detector_does_not_hide_the_page_for_an_invisible_model():
    problems = Problem("refused", ""), Problem("no_engine_series", "")
    rounds = rounds_of([pod(problem=during(100, 900, each, None)) for each in problems], 800)
    assert "telemetry_gap updated no_engine_series critical" in story(played(rounds, Fleet(scripted(get_state=set))))


@pytest.mark.parametrize(
    ("before", "after", "options", "ends_at"),
    [
        ("CheckpointedAboveFirst", "CheckpointedAboveFirst", {}, 230),
        ("AboveFirst", "AboveFirst", {}, 130),
        ("CheckpointedAboveFirst", "CheckpointedAboveFirst", {"factor": 2.1}, 130),
        ("CheckpointedAboveFirst", "Scripted", {"judge": dict.fromkeys, "set_state": raising(ValueError())}, 130),
    ],
)
def test_a_restart_keeps_the_incident_and_the_state_of_the_same_detector(before, after, options, ends_at):
    fleet, rounds = Fleet(settings_with(before, {"for_seconds": 20})), hogging()
    [opened] = judge(rounds[:20], fleet=fleet)
    # The second checkpoint is written before the detector has been made.
    fleet = restarted(restarted(fleet, settings_with(after, {"for_seconds": 20, "options": options})))
    [ended] = judge(rounds[20:], fleet=fleet)
    assert (ended.incident_id, second_of(ended)) == (opened.incident_id, ends_at)


def test_state_that_does_not_load_is_reported_and_the_detector_starts_afresh():
    fleet, rounds = Fleet(scripted(judge=dict.fromkeys, set_state=lambda _: sys.exit("old"))), hogging()
    judge(rounds[:20], fleet=fleet)
    findings = played(rounds[20:], fleet := restarted(fleet))
    assert errors_in(findings) == failed("set_state raised SystemExit: old")
    assert (findings[-1].resolution, status_in(fleet).rules["hog"].state) == ("recovered", "ok")


def test_a_detector_that_is_removed_ends_its_incident_and_leaves_no_state():
    fleet, rounds = Fleet(settings_with("CheckpointedAboveFirst", {"for_seconds": 20})), hogging()
    judge(rounds[:20], fleet=fleet)
    fleet = restarted(fleet, load_config(None).rules)
    assert story(judge(rounds[20:], fleet=fleet)) == ["hog superseded"]
    assert fleet.groups[CHAT].window.instances == {}
