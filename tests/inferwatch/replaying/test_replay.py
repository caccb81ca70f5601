"""`replay` with its options, `test`, and the Python API."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import inferwatch
from inferwatch.cli.commands import replay as replay_command
from inferwatch.replaying.truth import Truth, draft
from inferwatch.replaying.verification import verify
from streams.recordings.native import Entry
from tests.processes import run
from tests.scenes import pod, rounds_of
from tests.truth import TRUTH_FILES, recording_of

ROOT = Path(__file__).parents[3]
STALL = recording_of("recordings/stall-a")
EVENTS = list(inferwatch.replay(STALL))
(INCIDENT,) = inferwatch.incidents(EVENTS)
OPENED, RESOLVED = INCIDENT.opened.timestamp(), INCIDENT.resolved.timestamp()


def events(*arguments):
    result = run("replay", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.slow
def test_a_range_tells_of_what_is_open_in_it_and_of_nothing_before():
    assert events(STALL, "--since", OPENED + 30) == EVENTS
    assert events(STALL, "--since", RESOLVED + 5) == []
    assert events(STALL, "--until", INCIDENT.opened.isoformat()) == EVENTS[:1]
    assert events(STALL, "--since", OPENED + 30, "--warmup", "0s")[0]["time"] > EVENTS[0]["time"]


@pytest.mark.slow
def test_a_model_is_picked_and_saved(tmp_path):
    ladder, saved = recording_of("cases/confidence-ladder"), tmp_path / "one.iwr"
    whole = list(inferwatch.replay(ladder))
    model = whole[0]["data"]["group"]["model"]
    wanted = [event for event in whole if event["data"]["group"]["model"] == model]
    assert events(ladder, "--model", model, "--record", saved) == list(inferwatch.replay(saved)) == wanted != whole


def test_the_summary_lists_what_is_still_open():
    lines = run("replay", STALL, "--until", OPENED + 10).stdout.splitlines()
    assert lines[-2].split()[1:] == ["warning", "engine_stall", "(no_progress)", "chat/chat-1/0", "still", "open"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--since", "3h", "--until", "4h"], "--since must be before --until"),
        (["--since", "2020-01-01 10:00"], "with a zone"),
        (["--until", "2020-01-01T10:00Z"], "the data covers chat, from 2026-"),
        (["--model", "code"], "the data covers chat"),
        (["--warmup", "soon"], "not a duration"),
        (["--report", STALL], "an input file"),
        (["--record", "no/such/file"], "no such folder"),
    ],
)
def test_bad_options_are_explained(arguments, message):
    result = run("replay", STALL, *arguments)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


def test_speed_sets_the_pace(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(replay_command.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(replay_command.time, "sleep", lambda seconds: now.append(now.pop() + seconds))
    assert [now[0] for _ in replay_command._paced(map(Entry, rounds_of([pod()], 20)), 10, 0)] == [0, 0.5, 1, 1.5]


@pytest.mark.parametrize(
    ("config", "line"),
    [
        ("[rules.engine_stall]\nwarning_seconds = 10", r"moved .* opens 10 s earlier"),
        ("[rules.engine_stall]\nenabled = false", r"removed .* engine_stall"),
        ('[rules.engine_stall]\nmax_severity = "warning"', r"changed .* was critical"),
        ('[thresholds.files]\nmetric = "process_open_fds"\nabove = 100', r"added .* files"),
    ],
)
def test_compare_from_standard_input(tmp_path, config, line):
    (other := tmp_path / "other.toml").write_text(config)
    result = run("replay", "-", "--compare", other, input=STALL.read_bytes())
    assert result.returncode == 0, result.stderr
    assert re.match(line, result.stdout)


def test_from_a_recording_to_a_test_that_can_fail(tmp_path):
    shutil.copy(STALL, tmp_path)
    assert run("test", tmp_path).returncode == 2
    assert run("test", tmp_path, "--draft").returncode == run("test", tmp_path).returncode == 0
    assert run("test", tmp_path, "--draft").returncode == 2
    (config := tmp_path / "lax.toml").write_text("[rules.engine_stall]\nwarning_seconds = 60")
    late = run("test", tmp_path, "--config", config)
    assert (late.returncode, "engine_stall on chat-1 came after 60 s, not within 35 s" in late.stdout) == (1, True)
    (tmp_path / STALL.name).write_bytes(STALL.read_bytes()[:-9000])
    assert "the recording ends at" in run("test", tmp_path).stdout
    truth = tmp_path / "stall-a.truth.json"
    truth.write_text(truth.read_text().replace("resolved_by_s", "resolve_by_s"))
    assert "did you mean resolved_by_s?" in run("test", tmp_path).stderr


@pytest.mark.slow
@pytest.mark.parametrize("truth", [path for path in TRUTH_FILES if path.parent.name == "cases"], ids=lambda p: p.name)
def test_a_draft_holds(truth):
    found = inferwatch.incidents(inferwatch.replay(str(truth).replace("truth.json", "scrapes.jsonl.xz")))
    assert verify(Truth.model_validate(draft(found, 1e9, 0)), found).failures == []


@pytest.mark.parametrize(
    ("change", "failure"),
    [
        ({"pod": "chat-0"}, "missed"),
        ({"cause": "not_admitting"}, "has the cause no_progress"),
        ({"confidence": "low"}, "has high confidence"),
        ({"critical_within_s": 10}, "is not critical within"),
        ({"stays_open": True}, "while the fault lasted"),
        ({"open_until_s": 900}, "while the fault lasted"),
        ({"resolved_by_s": 100}, "is not resolved by"),
    ],
)
def test_each_shortfall_fails(change, failure):
    expected = {"rule": "engine_stall", "from_s": 0, "within_s": 30} | change
    assert failure in verify(Truth(start=OPENED - 20, expect=[expected]), [INCIDENT]).failures[0]


def test_an_allowance_has_limits():
    def failures(times, **limits):
        truth = Truth(start=OPENED - 20, expect=[], allow=[{"rule": "engine_stall", **limits}])
        return len(verify(truth, [INCIDENT] * times).failures)

    assert (failures(2), failures(3), failures(1, to_s=10), failures(1, max_severity="warning")) == (0, 1, 1, 1)


def test_incidents_are_folded_from_events_in_any_order():
    assert inferwatch.incidents([*reversed(EVENTS), *EVENTS]) == [INCIDENT]


@pytest.mark.slow
def test_the_documented_python_runs():
    blocks = re.findall(r"```python\n(.*?)```\s+```text\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    assert len(blocks) == 2
    for code, printed in blocks:
        assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == printed
