"""No screen says that all is well with a group that is not being judged."""

from dataclasses import replace

import pytest
from rich.console import Console

from detectors.fleet import Fleet
from detectors.group import GroupDetector
from detectors.samples import Departure
from detectors.settings import Settings
from detectors.status import RuleStatus
from inferwatch.console.local_feed import LocalFeed
from inferwatch.terminal.fleet_view import render
from streams.telemetry import Telemetry
from tests.inferwatch.console.site import console_of
from tests.scenes import REFUSED, judge, pod, rounds_of


def live_view(rounds):
    judge(rounds, fleet=(fleet := Fleet(Settings())))
    console = Console(width=100, record=True)
    console.print(render(fleet, "title", 100, 24))
    return console.export_text()


def after_a_gap():
    rounds = rounds_of([pod()], 900, 15)
    return rounds[:10] + rounds[-3:]


def without_progress_counters():
    rounds = rounds_of([pod()], 150, 15)
    for engine in (engine for round_ in rounds for engine in round_.pods[0].engines):
        engine.generation_tokens = engine.steps = None
    return rounds


def without_pods():
    *rounds, last = rounds_of([pod()], 150, 15)
    return [*rounds, replace(last, pods=[], departed=[Departure("chat-0", "removed")])]


@pytest.mark.parametrize(
    ("rounds", "in_console", "in_terminal"),
    [
        (list, "No group is known yet", "no group is known yet"),
        (lambda: rounds_of([pod()], 5), "Just started", "just started"),
        (lambda: rounds_of([pod()], 55), "Just started", "just started"),
        (after_a_gap, "Just started", "just started"),
        (lambda: rounds_of([pod(problem=REFUSED)], 150, 15), "none of its pods returns", "1 group not checked"),
        (without_progress_counters, "engine_stall has no data", "1 group not checked"),
        (without_pods, "Not checked for faults: the group has no pods", "no data"),
    ],
    ids=["no round", "one round", "the first minute", "after a gap", "no answer", "no counters", "no pods"],
)
def test_the_console_its_api_and_the_terminal_say_why(rounds, in_console, in_terminal, monkeypatch):
    monkeypatch.setattr(GroupDetector, "is_finished", False)
    with console_of(rounds()) as console:
        page = console("/").text
        assert (in_console in page, "No open incidents" in page, "badge clear" in page) == (True, False, False)
        answer = console("/api/v1/incidents")
        assert answer.status == 503 or [each["state"] for each in answer.json] == ["open"]
        assert console.store.groups or rounds is list
        assert all("Not checked" in console(f"/groups/{each}").text for each in console.store.groups)
    screen = live_view(rounds())
    assert (in_terminal in screen, "0 open findings" in screen, " ok " in screen) == (True, False, False)


def test_after_a_minute_silence_means_health():
    with console_of(rounds := rounds_of([pod()], 65)) as console:
        assert ("No open incidents" in console("/").text, console("/api/v1/incidents").json) == (True, [])
    assert "0 open findings" in live_view(rounds)


def test_a_gap_that_only_the_status_has_is_no_health():
    with console_of(rounds_of([pod()], 150, 15)) as console:
        rules = console.store.groups[console.group_id].status.rules
        rules["telemetry_gap"] = RuleStatus("firing", "error_rate raises an error", "warning", ["an-id"])
        page = console("/").text
        assert ("badge warning" in page, "No open incidents" in page, "badge clear" in page) == (True, False, False)


def test_a_group_whose_status_raises_stays_in_sight(monkeypatch):
    rounds = rounds_of([pod()], 150, 15)
    judge(rounds, fleet=(fleet := Fleet(Settings())))
    monkeypatch.setattr("detectors.status.figures_of", lambda *_: 1 / 0)
    assert "1 group not checked" in live_view(rounds)
    with console_of([]) as console:
        feed = LocalFeed(console.store.config, "watch", None, Telemetry())
        feed.store, console.store.own_time_ms = console.store, rounds[-1].time_ms
        feed.take_fleet(fleet)
        for path in ("/", f"/groups/{console.group_id}"):
            assert "working out its status raised ZeroDivisionError" in console(path).text
