import json
import os
import pty
import re
import signal
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner
from rich.console import Console

from detectors.fleet import Fleet
from detectors.samples import GroupKey
from detectors.settings import Settings
from inferwatch.cli import cli
from inferwatch.simulator.faults import FAULTS
from inferwatch.simulator.faults.descriptions import DESCRIPTIONS
from inferwatch.terminal.fleet_view import render
from streams.telemetry import Telemetry
from tests.broker import free_port
from tests.processes import INFERWATCH, eventually, http_get, metric, run
from tests.scenes import REFUSED, START_MS, during, judge, pod, rounds_of
from tests.servers import serving, vllm_body
from tests.truth import DATA, recording_of


def test_the_demo_finds_and_resolves_its_three_faults():
    result = run("demo", "--json")
    events = [json.loads(line)["data"] for line in result.stdout.splitlines()]
    assert result.returncode == 0
    assert [(e["rule"], e["pod"], e["status"]) for e in events if e["status"] != "updated"] == [
        (rule, name, status)
        for rule, name in [
            ("engine_stall", "chat-1"),
            ("replica_imbalance", "code-2"),
            ("queue_growth", "search-0"),
        ]
        for status in ("firing", "resolved")
    ]


def test_replay_for_people():
    result = run("replay", recording_of("cases/stall-then-unreachable"))
    assert "WARNING engine_stall (no_progress) chat/chat-0/0: chat-0 has made no progress" in result.stdout
    assert result.stdout.endswith(", 1 still open at the end.\n")


def test_replay_does_not_call_a_recording_without_metrics_healthy():
    line = json.dumps({"ts": 1, "pod": "a", "status": 200, "body": "up 1\n"})
    result = run("replay", "-", input=line)
    assert result.stdout.startswith("No rule could be evaluated")
    assert "no vLLM, SGLang, TGI or llama.cpp engine series" in result.stderr


def test_inspect_a_url_a_file_and_standard_input(tmp_path):
    body, file = vllm_body(3, 14), tmp_path / "body.prom"
    file.write_text(body)
    with serving(lambda _: body) as address:
        results = [run("inspect", source, "--json", input=body).stdout for source in (address, file, "-")]
    assert len(set(results)) == 1
    found = json.loads(results[0])
    assert found["dialect"] == "vllm"
    assert (
        found["models"][0].items()
        >= {"model": "chat", "engines": 1, "running": 3, "waiting": 14, "kv_usage": None}.items()
    )
    assert "cache pressure cannot be detected" in run("inspect", file).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["replay", "missing.jsonl"], "cannot read missing.jsonl: no such file"),
        (["replay", str(DATA.parents[1] / "deploy")], "nothing that can be replayed"),
        (["replay", "x", "--config", "missing.toml"], "cannot read missing.toml"),
        (["inspect", "http://127.0.0.1:CLOSED"], "connection refused"),
        (["inspect", str(recording_of("cases/not-admitting"))], "use `inferwatch replay`"),
        (["watch"], "nothing to scrape"),
        (["watch", "ftp://pod"], "the scheme must be http or https"),
        (["watch", "127.0.0.1:CLOSED", "--interval", "0"], "--interval should be greater"),
        (["watch", "127.0.0.1:CLOSED", "--listen", "web"], "give PORT or HOST:PORT"),
        (["detect", "--brokers", "a b"], "--brokers: 'a b' is not HOST:PORT"),
        (["detect", "--brokers", "127.0.0.1:CLOSED"], "connection refused"),
        (["scrape", "127.0.0.1:CLOSED", "--brokers", "127.0.0.1:CLOSED"], "cannot connect to Kafka"),
    ],
)
def test_bad_input_is_one_line_and_exit_2(arguments, message):
    result = run(*(argument.replace("CLOSED", str(free_port())) for argument in arguments))
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.stderr
    assert message in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_watch_finds_a_stall_keeps_names_as_text_and_stops_cleanly(processes, tmp_path, number):
    config = tmp_path / "inferwatch.toml"
    config.write_text("[rules.engine_stall]\nwarning_seconds = 1\n")
    with serving(lambda _: vllm_body(model="[red]\x1b[2J\\n")) as address:
        watch = processes.start("watch", address, "--interval", 0.5, "--config", config, "--log-format", "json")
        eventually(lambda: "engine_stall" in watch.output)
        assert watch.stop(number) == 0
    assert "[red]\\x1b[2J\\n" in watch.output
    assert json.loads(watch.log.splitlines()[0])["message"].startswith("watching 1 target")


def test_a_target_removed_from_the_config_departs_and_takes_its_series_along(processes, tmp_path):
    config, port, rules = (
        tmp_path / "inferwatch.toml",
        free_port(),
        "[rules.engine_stall]\nwarning_seconds = 1\n",
    )
    with serving(lambda _: vllm_body()) as address:
        config.write_text(f'{rules}[[targets]]\nurl = "{address}"\n')
        watch = processes.start("watch", "--json", "--interval", 0.5, "--config", config, "--listen", port)
        eventually(lambda: metric(port, "inferwatch_open_findings{") == metric(port, "inferwatch_target_up{") == 1)
        assert http_get(port, "/readyz") == (200, "ok\n")
        config.write_text(rules)
        watch.popen.send_signal(signal.SIGHUP)
        eventually(lambda: '"resolution":"removed"' in watch.output)
        eventually(lambda: not any(name in http_get(port, "/metrics")[1] for name in (address, '"chat"')))


def test_liveness_fails_when_the_loop_stops(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("streams.telemetry.time.monotonic", lambda: now[0])
    telemetry = Telemetry()
    now[0] = 61
    assert telemetry.not_alive == "no progress for 61 s"
    telemetry.beat()
    assert telemetry.not_alive is None


def test_the_demo_shows_the_live_view_in_a_terminal_and_stops_on_ctrl_c():
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [*INFERWATCH, "demo"], stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as demo:
        os.close(theirs)
        screen = b""
        while b"serving" not in screen:
            screen += os.read(ours, 4096)
        demo.send_signal(signal.SIGINT)
        with pytest.raises(OSError, match="Input/output"):
            screen += b"".join(iter(lambda: os.read(ours, 4096), None))
    os.close(ours)
    assert demo.returncode == 0


def screen_of(fleet):
    console = Console(width=80, record=True)
    console.print(render(fleet, "title", 80, 24))
    return console.export_text().splitlines()


def test_the_live_view_shows_groups_first_and_the_worst_first_on_a_small_screen():
    fleet = Fleet(Settings())
    for number in range(18):
        hangs = during(10, 999, 0, 1) if number == 17 else 1
        pods = [pod(), pod(pace=hangs), pod(problem=during(145, 999, REFUSED, None) if number == 9 else None)]
        rounds = rounds_of(
            pods, 150, group=GroupKey(f"[b]meta-llama/Llama-3.1-70B-Instruct-{number}", "llm-production")
        )
        for sample in (sample for round_ in rounds for sample in round_.pods):
            sample.pod = f"ms-inference-scheduling-llm-d-modelservice-decode-7d9f8b6c5d-{number}{sample.pod[-1]}x"
        judge(rounds, fleet=fleet)
    lines = screen_of(fleet)
    assert (len(lines) <= 18, max(map(len, lines)) <= 80) == (True, True)
    assert [re.search(r"Instruct-(\d+) +(\S+) +(\S+)", line).groups() for line in lines[3:6]] == [
        ("17", "engine_stall", "2/3"),
        ("9", "pending", "2/3"),
        ("0", "ok", "3/3"),
    ]
    pods = [re.search(r"-(\d+x) +(\S+)", line) for line in lines]
    assert [each.groups() for each in pods if each][:2] == [("171x", "engine_stall"), ("92x", "refused")]
    assert lines[-1].startswith(" critical engine_stall: ")


def test_the_live_view_shows_nothing_stale_as_well():
    judge(rounds_of([pod()], 150), fleet=(fleet := Fleet(Settings())))
    for second in range(150, 175, 5):
        fleet.on_tick(START_MS + second * 1000)
    assert [line.split()[1:] for line in screen_of(fleet)[3:6:2]] == [
        ["no", "data", "0/1", "-", "-"],
        ["unknown", *"---"],
    ]


def test_help_loads_no_heavy_library():
    code = "import sys, inferwatch.cli; print({'faust', 'river', 'kafka', 'aiohttp', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_help_lists_every_command_once_and_cuts_nothing_off():
    for group, path in ((cli, []), (cli.commands["silence"], ["silence"])):
        shown = CliRunner().invoke(cli, [*path, "--help"], terminal_width=78).output
        rows = re.findall(r"^  ([a-z]+)  +(.*(?:\n   .*)*)", shown.partition("Options:")[2], re.M)
        assert sorted(name for name, _ in rows) == sorted(group.commands)
        assert all(text.endswith(".") and not text.endswith("...") for _, text in rows), shown


def test_every_option_has_help():
    silence = cli.commands["silence"]
    commands = [*cli.commands.values(), *silence.commands.values()]
    helps = {(each.name, o.name): o.help for each in commands for o in each.params if isinstance(o, click.Option)}
    assert helps
    assert [key for key, text in helps.items() if not text] == []


def test_the_list_of_faults_describes_each_one():
    assert DESCRIPTIONS.keys() == FAULTS.keys()
    listed = run("simulate", "--fault", "list").stdout.splitlines()
    assert [line.split()[0] for line in listed] == list(FAULTS)
