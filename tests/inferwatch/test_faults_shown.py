"""Each view counts the incidents of one fault as one, and shows what holds a group's queue."""

import json
import re
from functools import cache

import pytest

import inferwatch
from benchmarks.simulated_scores import rounds_of
from inferwatch.simulator.scenario import Scenario
from inferwatch.simulator.world import Shape
from inferwatch.terminal.findings import FindingPrinter
from tests.inferwatch.console.site import console_of
from tests.inferwatch.test_unjudged import live_view
from tests.processes import run
from tests.scenes import judge
from tests.truth import recording_of

RECORDING = recording_of("recordings/queue-kv-a")
QUEUE = re.compile(r"requests wait about \d+ \w+ \(bottleneck: kv_cache\)")


@cache
def full_cache():
    """It ends with a critical queue and a warning of cache pressure."""
    return list(rounds_of(Scenario(Shape(), "small-cache", 5, 550)))


def test_the_console_lists_a_fault_once_and_links_its_other_incidents():
    with console_of(full_cache()) as console:
        incidents = console("/api/v1/incidents").json
        fleet, group = console("/").text, console(f"/groups/{console.group_id}").text
        related = console(f"/incidents/{incidents[0]['id']}").text
    assert len({each["fault_id"] for each in incidents}) == 1
    assert [each["state"] for each in incidents].count("open") == 2
    assert "1 open fault (2 incidents): 1 critical" in fleet
    for page in (fleet, group):
        assert re.findall(r'<li class="(critical|warning)', page) == ["critical"]
        assert all(f"incidents/{each['id']}" in page for each in incidents if each["state"] == "open")
        assert QUEUE.search(page)
        assert "Recently closed" not in page
    assert all(f"incidents/{each['id']}" in related for each in incidents[1:])


def test_the_live_view_counts_faults_and_shows_the_queue():
    screen = live_view(full_cache())
    assert "1 open fault (2 findings)" in screen
    assert QUEUE.search(screen)


def test_the_terminal_does_not_call_a_superseded_incident_resolved(capsys):
    for finding in judge(full_cache()):
        FindingPrinter(as_json=False).show(json.dumps(finding.to_event()).encode())
    printed = capsys.readouterr().out
    assert "CLOSED kv_pressure (superseded)" in printed
    assert "RESOLVED" not in printed


def test_a_replay_lists_a_faults_incidents_together():
    result = run("replay", RECORDING)
    *_, first, further, total = (result.stdout + result.stderr).splitlines()
    assert ("  kv_pressure" in first, "+ queue_growth" in further) == (True, True)
    assert total.startswith("1 fault (2 incidents) in ")


def test_the_status_says_what_holds_the_queue():
    result = run("replay", recording_of("ahead/ramp-kv-a"), "--status")
    assert re.search(f"Queue: {QUEUE.pattern}", result.stdout)


@pytest.mark.parametrize(("dropped_field", "faults"), [(None, 1), ("fault_id", 2)])
def test_an_incident_without_a_fault_id_is_a_fault_of_its_own(dropped_field, faults):
    events = list(inferwatch.replay(RECORDING))
    for event in events:
        event["data"].pop(dropped_field, None)
    found = inferwatch.incidents(events)
    assert len({each.fault_id for each in found}) == faults
    assert (found[0].fault_id, found[0].bottleneck) == (found[0].id, "kv_cache")
