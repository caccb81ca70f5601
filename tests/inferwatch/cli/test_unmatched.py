"""Tables that match nothing."""

import json
import signal

import pytest

from detectors.samples import INFRASTRUCTURE, GroupKey, PodSample, Problem, Round, Scraper
from detectors.settings import ModelSettings, Settings
from inferwatch.cli.unmatched import Unmatched
from streams.notify.settings import NotifierSettings
from tests.processes import run
from tests.servers import serving, vllm_body

TABLES = """
[models.btach]
[models.batch]
[models."bat*"]
[models."c?at*"]
[detectors.hog]
use = "tests.own_detectors:Hog"
metrics = ["heat_celsius", "heat_celsuis"]
[thresholds]
fine = { metric = "heat_celsius", above = 99 }
misspelt = { metric = "haet_celsius", above = 99 }
mislabelled = { metric = "heat_celsius", labels = { card = "9" }, above = 99 }
off = { metric = "nothing", above = 99, enabled = false }
"""
WARNINGS = [
    "[models.btach] matches no model so far; did you mean batch?",
    '[models."c?at*"] matches no model so far; the models are batch',
    '[thresholds.mislabelled] matches no series so far: heat_celsius is there, but not with card="9"',
    "[thresholds.misspelt] matches no series so far: no target has a value of haet_celsius; did you mean heat_celsius?",
    "[detectors.hog] matches no series so far: no target has a value of heat_celsuis; did you mean heat_celsius?",
]
BODY = vllm_body(0, model="batch") + 'heat_celsius{card="0"} 40\n'
UP, DOWN = PodSample("up"), PodSample("down", problem=Problem("refused", ""))


@pytest.fixture
def config(tmp_path):
    (path := tmp_path / "inferwatch.toml").write_text(TABLES)
    return path


def warnings_in(log):
    return [line.partition("warning: ")[2] for line in log.splitlines() if "matches no" in line]


@pytest.mark.parametrize("command", ["watch", "scrape"])
def test_a_service_warns_once_and_of_what_a_hangup_brings(request, processes, config, command):
    with serving(lambda _: BODY) as address:
        arguments = (command, address, "--interval", 0.3, "--config", config)
        if command == "scrape":
            service = processes.start_on(request.getfixturevalue("kafka"), *arguments)
        else:
            service = processes.start(*arguments)
        service.wait_for_log("thresholds.misspelt")
        config.write_text(f'{TABLES}new = {{ metric = "heat_celsius", above = 99 }}\n[models.zzz]')
        service.popen.send_signal(signal.SIGHUP)
        service.wait_for_log("[models.zzz]")
        assert service.stop() == 0
    expected = [*WARNINGS, "[models.zzz] matches no model so far; the models are batch"]
    assert warnings_in(service.log) == expected


def test_check_warns(config):
    with serving(lambda _: BODY) as address:
        result = run("check", address, "--interval", 1, "--duration", 3, "--config", config)
    assert warnings_in(result.stderr) == WARNINGS


def test_replay_warns_at_its_end_but_not_of_a_model_that_was_left_out(config):
    bodies = {"a": BODY, "b": vllm_body(0)}
    lines = "\n".join(json.dumps({"ts": 1, "pod": pod, "status": 200, "body": body}) for pod, body in bodies.items())
    result = run("replay", "-", "--model", "chat", "--config", config, input=lines)
    assert warnings_in(result.stderr) == WARNINGS[:1]
    assert "had no value of haet_celsius" in result.stderr


def follow(unmatched, minutes, groups):
    for minute in minutes:
        unmatched.follow(
            [Round(key, minute * 60_000, 60_000, Scraper("a", "b"), minute, pods, []) for key, pods in groups.items()]
        )


def test_a_pod_that_has_yet_to_answer_may_be_the_match(caplog):
    unmatched = Unmatched(Settings(models={"batch": ModelSettings()}))
    follow(unmatched, range(30), {GroupKey(None): [DOWN]})
    follow(unmatched, [30], {GroupKey(None): [], GroupKey("batch"): [UP]})
    follow(unmatched, range(31, 60), {GroupKey("chat"): [UP]})
    assert not caplog.messages


def test_a_notifiers_models_are_checked_too(caplog):
    notifiers = {"team": NotifierSettings(kind="slack", url="http://127.0.0.1:1", models=["btach", "batch"])}
    follow(Unmatched(Settings(), notifiers=notifiers), range(3), {GroupKey("batch"): [UP]})
    assert caplog.messages == ["'btach' in notifiers.team.models matches no model so far; did you mean batch?"]


def test_a_dead_pod_puts_the_warning_off_but_not_for_ever(caplog):
    unmatched, groups = (
        Unmatched(Settings(models={"chat": ModelSettings()})),
        {GroupKey("a/Chat"): [UP], GroupKey(None): [DOWN]},
    )
    follow(unmatched, range(15), groups)
    assert not caplog.messages
    follow(unmatched, range(15, 20), groups)
    assert caplog.messages == [
        "[models.chat] matches no model among the targets that have answered; did you mean a/Chat?"
    ]


def test_neither_a_dead_replica_nor_an_exporter_without_the_series_is_waited_for(caplog):
    exporter = PodSample("gateway", kind="other", problem=Problem("no_expected_series", ""))
    groups = {GroupKey("batch"): [UP, DOWN], GroupKey(None, None, INFRASTRUCTURE): [exporter]}
    follow(Unmatched(Settings(models={"btach": ModelSettings()})), range(3), groups)
    assert caplog.messages == WARNINGS[:1]
