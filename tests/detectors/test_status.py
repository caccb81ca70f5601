"""Why each rule is or is not firing."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jsonschema
import msgspec
import orjson
import pytest

from detectors.fleet import Fleet
from detectors.rules import RULES
from detectors.settings import Settings
from detectors.status import Status, status_of
from streams.assembler import Assembler
from streams.kafka import statuses
from streams.state.checkpoint import Checkpoint, Position, encode
from tests.detectors.faults import FAULTS
from tests.detectors.test_laws import restored
from tests.processes import run
from tests.scenes import REFUSED, START_MS, during, judge, pod, ramp, rounds_of
from tests.test_formats import DOCS, blocks
from tests.truth import recording_of

SCHEMA = json.loads((DOCS / "schemas" / "status-v1.json").read_text())


def status_in(fleet):
    [group] = fleet.groups.values()
    return status_of(group, fleet.settings)


def after(seconds, *parts, rules=None):
    judge(rounds_of(parts, seconds), fleet=(fleet := Fleet(Settings(rules or {}))))
    return fleet


def said(fleet, rule):
    found = status_in(fleet).rules[rule]
    return found.state, found.reason


def stored(fleet):
    return encode(Checkpoint(Position(0, 1), "", "", None, Assembler(), list(fleet.groups.values())))


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS, ids="/".join)
def test_it_agrees_with_the_findings_in_every_round_and_changes_nothing(fault):
    fleet, open_now = Fleet(Settings()), {}
    for number, round_ in enumerate(rounds_of(FAULTS[fault].parts(), FAULTS[fault].end + 60, interval=15)):
        for finding in judge([round_], fleet=fleet):
            open_now[finding.incident_id] = None if finding.status == "resolved" else finding.rule
        before = stored(fleet) if number % 20 == 0 else None
        status = status_in(fleet)
        firing = {each: name for name, rule in status.rules.items() for each in rule.incident_ids}
        assert firing == {name: rule for name, rule in open_now.items() if rule}
        assert all(
            rule.reason and (rule.state == "firing") == bool(rule.incident_ids) for rule in status.rules.values()
        )
        if before:
            assert stored(fleet) == before
            assert status_in(restored(fleet)) == status == msgspec.json.decode(orjson.dumps(status), type=Status)
    assert open_now


def test_it_has_the_documented_schema():
    assert statuses.json_schema() == SCHEMA
    jsonschema.validate(json.loads(orjson.dumps(status_in(after(60, pod(), pod(problem=REFUSED))))), SCHEMA)


def figures(fleet, rule):
    """Returns the rule's state, and the numbers in its reason with their units."""
    state, reason = said(fleet, rule)
    return state, re.findall(r"(?<![\w-])\d+(?: (?:ms|s|min)\b)?", reason)


def test_a_healthy_group_warms_up_and_is_then_ok():
    cold, warm = after(300, pod(), pod()), after(900, pod(), pod())
    assert figures(cold, "latency_regression") == ("warming_up", ["2 min", "7 min", "5 min"])
    assert {rule.state for rule in status_in(warm).rules.values()} == {"ok", "no_data", "disabled"}
    assert figures(warm, "latency_regression")[1][:2] == ["30 ms", "30 ms"]
    state, reason = said(warm, "speculation_drop")
    assert (state, "spec_decode_num_draft_tokens_total" in reason) == ("no_data", True)


def test_a_deep_queue_that_is_no_incident_says_why():
    fleet = after(320, pod(waiting=during(300, 900, 139, 0)))
    assert figures(fleet, "queue_growth") == ("pending", ["139", "0", "45 s", "10", "15 s", "45 s"])


@pytest.mark.parametrize(
    ("rule", "seconds", "values", "state", "unmet"),
    [
        ("queue_growth", 400, {"waiting": during(300, 900, 139, 0)}, "ok", "no engine's queue has risen steadily"),
        ("queue_delay", 335, {"waiting": during(300, 900, 700, 0)}, "pending", "the queue has lasted"),
        ("kv_pressure", 420, {"cache": during(300, 900, 0.99, 0.2)}, "pending", "cache use has been above 95%"),
        (
            "error_rate",
            335,
            {"server_errors_per_second": during(310, 900, 2, 0)},
            "pending",
            "the error rate",
        ),
        ("abandoned_requests", 420, {"gave_up_per_second": during(300, 900, 2, 0)}, "ok", "no pod has a queue"),
        ("replica_imbalance", 310, {"running": during(300, 900, 40, 8)}, "ok", "the difference has not lasted"),
    ],
)
def test_a_figure_past_its_threshold_names_the_condition_that_is_unmet(rule, seconds, values, state, unmet):
    found, reason = said(after(seconds, pod(**values), pod()), rule)
    assert (found, f"is reached, but {unmet}" in reason) == (state, True), reason


def test_what_is_on_its_way_is_pending_with_its_time():
    fleet = after(115, pod(), pod(problem=during(100, 900, REFUSED, None)))
    assert figures(fleet, "target_down") == ("pending", ["15 s", "30 s"])
    state, reason = said(after(115, pod(), pod(pace=during(100, 900, 0, 1))), "engine_stall")
    assert (state, reason.startswith("chat-1 has made no progress for 1")) == ("pending", True)


def test_what_another_incident_explains_names_that():
    fleet = after(500, pod(waiting=ramp(100, 900, 1)))
    state, reason = said(fleet, "queue_delay")
    assert (state, reason.startswith("an open incident of queue_growth explains this: ")) == ("inhibited", True)
    assert said(after(200, pod(pace=during(100, 900, 0, 1))), "queue_growth")[0] == "inhibited"


def test_a_rule_that_is_off_says_so():
    off = {"engine_stall": replace(RULES["engine_stall"].defaults, enabled=False)}
    assert said(after(200, pod(pace=during(100, 900, 0, 1)), rules=off), "engine_stall")[0] == "disabled"


def test_without_samples_nothing_is_ok():
    fleet = after(900, pod(), pod())
    for second in range(900, 930, 5):
        fleet.on_tick(START_MS + second * 1000)
    status = status_in(fleet)
    assert {rule.reason for rule in status.rules.values()} == {"no samples have arrived for 25 s"}
    assert {(each.state, each.running) for each in status.pods} == {("unknown", None)}
    assert status.capacity.requests_per_second is None


@pytest.mark.parametrize(("name", "is_whole"), [("chat-7d9f8b6c5d-", True), ("\x01🔥" * 250, False)])
def test_two_thousand_pods_fit_a_record_with_those_in_trouble_first(name, is_whole):
    fleet = Fleet(Settings())
    for round_ in rounds_of([pod(), pod(problem=REFUSED)], 15):
        well, down = round_.pods
        pods = [replace(down if n == 1999 else well, pod=f"{name}{n}", node=name) for n in range(2000)]
        fleet.on_round(replace(round_, pods=pods))
    status = status_in(fleet)
    assert len(orjson.dumps(status)) < 900_000
    assert (status.pods[0].state, len(status.pods) + status.pods_left_out) == ("refused", 2000)
    assert is_whole == (not status.pods_left_out)


def test_replay_prints_it_in_place_of_the_findings():
    arguments = ("replay", recording_of("recordings/stall-a"), "--status", "--until", "2026-12-25T05:22:00Z")
    [status] = map(json.loads, run(*arguments, "--json").stdout.splitlines())
    assert (status["time"], status["rules"]["engine_stall"]["state"]) == ("2026-12-25T05:22:00Z", "firing")
    assert (status["pods"][0]["pod"], status["pods"][0]["rules"]) == ("chat-1", ["engine_stall"])
    assert "  warning     engine_stall          chat-1 has made no progress" in run(*arguments).stdout


@pytest.mark.slow
def test_the_documented_commands_print_what_is_documented():
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    examples = [block.partition("\n") for block in blocks("status.md", "console")]
    assert len(examples) > 4
    for command, _, output in examples:
        ran = subprocess.run(
            ["bash", "-c", command[2:]], cwd=DOCS.parent, env=environment, capture_output=True, text=True, check=False
        )
        assert ran.stdout == output
