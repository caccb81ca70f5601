"""SIGHUP."""

import os
import pty
import signal
import subprocess
from dataclasses import asdict

import pytest

from detectors.fleet import Fleet
from inferwatch.cli.reloading import Reloader, change_rules, changed_keys, with_own_rules
from inferwatch.config import load_config
from inferwatch.config.errors import spelled
from tests.broker import free_port
from tests.processes import INFERWATCH, PATIENCE_SECONDS, eventually, http_get
from tests.scenes import judge, pod, rounds_of
from tests.servers import serving, vllm_body

HOT = '[thresholds.hot]\nmetric = "heat"\nfor_seconds = 0\nabove = 5\n'
HOG = '[detectors.hog]\nuse = "my_rules:Hog"\n'
HOOK = f'[notifiers.hook]\nkind = "webhook"\nsecret = "{"c2Vj" * 10}"\n'
GAP = "[rules.telemetry_gap]\ngap_seconds = "
OWN_GAP = '[models."a/b".rules.telemetry_gap]\ngap_seconds = '


@pytest.fixture
def config(tmp_path):
    return tmp_path / "inferwatch.toml"


def loaded(path, text):
    path.write_text(text)
    return load_config(path)


def hang_up(process, config, text, logged):
    config.write_text(text)
    process.popen.send_signal(signal.SIGHUP)
    process.wait_for_log(logged)


@pytest.mark.parametrize(
    ("old", "new", "keys"),
    [
        ("", "[scrape]\ninterval_seconds = 5", []),
        ('[scrape.auth]\nbearer_token = "a"', '[scrape.auth]\nbearer_token = "b"', ["scrape.auth.bearer_token"]),
        ("", HOT, ["thresholds.hot"]),
        (HOT, HOT.replace("5", "6") + "rate = true", ["thresholds.hot.rate", "thresholds.hot.above"]),
        (f"{OWN_GAP}70", f"{OWN_GAP}70\n{GAP}70", ["rules.telemetry_gap.gap_seconds"]),
        ("", '[models."a*"]\nmax_severity = "info"', ['models."a*".max_severity']),
        (f"{HOG}options = {{ a = 1, b = 1 }}", f"{HOG}options = {{ a = 1, b = 2 }}", ["detectors.hog.options.b"]),
        ("[models.a]", f"[models.a]\n{GAP}70", ["rules.telemetry_gap.gap_seconds"]),
        (f"{OWN_GAP}70", "", ['models."a/b".rules.telemetry_gap.gap_seconds']),
    ],
)
def test_changed_keys_are_named_as_in_the_file(config, old, new, keys):
    assert list(map(spelled, changed_keys(loaded(config, old), loaded(config, new)))) == keys


def test_watch_takes_up_rules_and_thresholds_and_survives_a_bad_file(processes, config):
    config.write_text("[rules.engine_stall]\nwarning_seconds = 3000\ncritical_seconds = 6000\n")
    with serving(lambda _: vllm_body() + "heat 9\n") as address:
        watch = processes.start("watch", address, "--json", "--interval", 0.2, "--config", config)
        watch.wait_for_log("watching")
        quick = "[rules.engine_stall]\nwarning_seconds = 1\ncritical_seconds = 6000\n"
        hang_up(watch, config, quick, "took up: rules.engine_stall.warning_seconds\n")
        hang_up(watch, config, "[rules.engine_stal]", "keeping the config as it is")
        hang_up(watch, config, "", "is empty, as if half written")
        eventually(lambda: "engine_stall" in watch.output)
        hang_up(watch, config, f'{quick}{HOT}[groups]\nextra = ["card"]', "restart is needed for: groups.extra\n")
        eventually(lambda: '"rule":"hot"' in watch.output)
        hang_up(watch, config, quick, "took up: thresholds.hot\n")
        eventually(lambda: '"resolution":"superseded"' in watch.output)
        assert watch.stop() == 0
    assert (watch.output.count('"status":"firing"'), watch.output.count('"status":"resolved"')) == (2, 1)
    assert "Traceback" not in watch.log


def test_every_other_service_names_its_own_keys(kafka, processes, config, tmp_path):
    with serving(lambda _: vllm_body(0)) as address:
        config.write_text(f'{HOOK}url = "http://{address}/old"\n')
        ports = [free_port() for _ in range(4)]
        options = [("--config", config, "--listen", port) for port in ports]
        services = {
            processes.start_on(kafka, "scrape", address, *options[0]): "kafka.alerts_retention_hours, scrape.id",
            processes.start("record", address, "-o", tmp_path / "a.iwr", *options[1]): "scrape.id",
            processes.start_on(kafka, "detect", *options[2]): "kafka.alerts_retention_hours, thresholds.hot",
            processes.start_on(kafka, "notify", *options[3]): "kafka.alerts_retention_hours, notifiers.hook.url",
        }
        eventually(lambda: all(http_get(port, "/healthz")[0] for port in ports))
        new = f'{HOOK}url = "http://{address}/new"\n{HOT}[scrape]\nid = "b"\n[kafka]\nalerts_retention_hours = 1\n'
        for number, (service, keys) in enumerate(services.items()):
            hang_up(service, config, new, f"a restart is needed for: {keys}\n")
            assert ("took up: thresholds.hot\n" in service.log) == (number < 2)
            hang_up(service, config, "[", "keeping the config as it is")
        assert [service.popen.poll() for service in services] == [None] * 4


@pytest.mark.slow
def test_without_a_file_only_a_command_in_a_terminal_ends(processes):
    with serving(lambda _: vllm_body(0)) as address:
        watch = processes.start("watch", address)
        ours, theirs = pty.openpty()
        with subprocess.Popen(
            [*INFERWATCH, "watch", address, "--json"],
            stdout=theirs,
            stderr=theirs,
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # The tests may run under nohup.
        ) as attended:
            try:
                os.read(ours, 100)
                attended.send_signal(signal.SIGHUP)
                assert attended.wait(PATIENCE_SECONDS) == -signal.SIGHUP
            finally:
                attended.kill()
                os.close(ours)
                os.close(theirs)
        watch.wait_for_log("watching")
        watch.popen.send_signal(signal.SIGHUP)
        watch.wait_for_log("no --config file")
        assert watch.stop() == 0


def test_a_pipe_is_not_read_again(config, caplog):
    os.mkfifo(config)
    Reloader(load_config(None), config, {}, reads=(), apply=pytest.fail)()
    assert "is a pipe" in caplog.text


@pytest.mark.parametrize(("new", "is_kept"), [(HOT.replace("5", "6"), True), (HOT.replace("heat", "cold"), False)])
def test_a_threshold_keeps_its_readings_only_of_the_same_series(config, new, is_kept):
    fleet = Fleet(loaded(config, HOT).rules)
    judge(rounds_of([pod()], seconds=10), fleet=fleet)
    [history] = [each for group in fleet.groups.values() for each in group.window.pods.values()]
    history.watched = {"hot": [(0, 1.0)]}
    change_rules(fleet, loaded(config, new).rules)
    assert bool(history.watched) == is_kept


def test_rules_can_change_while_thresholds_stay(config):
    own = '[models.a.rules.hot]\nmax_severity = "info"\n'
    old, new = (loaded(config, f"{text}{own}{GAP}70").rules for text in (HOT, HOT.replace("heat", "cold")))
    assert asdict(with_own_rules(new, old)) == asdict(old)
