"""Wherever a verdict is shown, an error in a rule is shown too."""

import json
import shutil
import sys
import time
from dataclasses import replace

import pytest

from detectors.rules import RULES
from inferwatch import incidents, replay
from tests.broker import free_port
from tests.inferwatch.console.site import console_of
from tests.inferwatch.report.test_report import headline, words
from tests.processes import PATIENCE_SECONDS, eventually, metric
from tests.scenes import pod, rounds_of
from tests.servers import serving, vllm_body
from tests.truth import entries_of, recording_of

HEALTHY = recording_of("recordings/healthy-a")
WITH_A_BUG = [
    sys.executable,
    "-c",
    "from dataclasses import replace; from detectors.rules import RULES; from inferwatch.cli.app import main\n"
    "RULES['error_rate'] = replace(RULES['error_rate'], assess=lambda *_: 1 / 0); main()",
]
SAID = "inferwatch itself has failed in error_rate (ZeroDivisionError"


@pytest.fixture
def run(processes):
    def run(*arguments):
        process = processes.start(*arguments, program=WITH_A_BUG)
        return process.popen.wait(PATIENCE_SECONDS), process.output

    return run


def working(_):
    return vllm_body(4, tokens=round(time.monotonic() * 100))


def test_a_replay_and_its_report_say_that_they_are_incomplete(run, tmp_path):
    status, output = run("replay", HEALTHY, "--report", tmp_path / "report.html")
    assert (status, f"This result is incomplete, because {SAID}" in output) == (3, True)
    page = (tmp_path / "report.html").read_text()
    assert (headline(page).startswith("Incomplete"), SAID in words(page)) == (True, True)


def test_a_comparison_and_a_test_exit_3_and_no_truth_is_drafted(run, tmp_path):
    (tmp_path / "other.toml").write_text("[rules.engine_stall]\nwarning_seconds = 25\n")
    assert run("replay", HEALTHY, "--compare", tmp_path / "other.toml")[0] == 3
    status, output = run("test", HEALTHY)
    assert (status, SAID in output) == (3, True)
    assert run("test", "--draft", shutil.copy(HEALTHY, tmp_path))[0] == 3
    assert list(tmp_path.glob("*.truth.json")) == []


def test_check_is_not_healthy(run):
    with serving(working) as address:
        status, output = run("check", address, "--interval", 0.2, "--duration", "2s")
    assert (status, SAID in output, "Healthy" in output) == (3, True, False)


def test_watch_counts_the_error_in_its_metrics(processes):
    with serving(working) as address:
        watch = processes.start(
            "watch", address, "--interval", 0.2, "--listen", port := free_port(), program=WITH_A_BUG
        )
        eventually(lambda: metric(port, 'inferwatch_rule_failures_total{rule="error_rate"}'))
        eventually(lambda: "detector_error" in watch.output)


def test_the_console_is_not_green(monkeypatch):
    monkeypatch.setitem(RULES, "error_rate", replace(RULES["error_rate"], assess=lambda *_: 1 / 0))
    with console_of(rounds_of([pod(), pod()], 300, 15)) as console:
        page = console("/").text
        assert ("badge warning" in page, "No open incidents" in page, "badge clear" in page) == (True, False, False)
        assert all(SAID in words(console(path).text) for path in ("/", f"/groups/{console.group_id}"))
        assert console(f"/incidents/{console.incident_id}").status == 200


@pytest.mark.parametrize("every", [1, 7, 40])
def test_a_counter_that_is_at_times_nan_blinds_no_rule(every, tmp_path):
    entries = entries_of("recordings/healthy-a")
    spoiled = [each for number, each in enumerate(entries) if number // 15 % every == 0 and each.get("body")]
    assert spoiled
    for entry in spoiled:
        lines = entry["body"].splitlines()
        is_hit = [line.startswith("vllm:prefix_cache_queries_total") for line in lines]
        assert any(is_hit)
        entry["body"] = "\n".join(f"{a.rpartition(' ')[0]} NaN" if b else a for a, b in zip(lines, is_hit, strict=True))
    (path := tmp_path / "scrapes.jsonl").write_text("\n".join(map(json.dumps, entries)))
    assert incidents(replay(path)) == []
