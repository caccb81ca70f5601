"""A restart of `watch --state`, without its clock: each run is given its rounds."""

import asyncio
import itertools
import json
from contextlib import closing
from dataclasses import replace

import msgspec
import pytest
import zstandard
from yarl import URL

from detectors.samples import Problem, Scraper
from detectors.settings import Settings
from inferwatch.cli.persistent_fleet import PersistentFleet
from streams.scraping.fetch import Fetcher
from streams.scraping.grouping import DISCOVERY_LABEL, GroupLabels
from streams.scraping.scraper import FleetScraper
from streams.scraping.targets import Listing, ScrapeSettings, Target, TargetAuth
from streams.state.folder import StateFolder
from streams.telemetry import Telemetry
from tests.detectors.test_laws import encoded, every_fault, once_open, rounds_for, usual_findings
from tests.scenes import REFUSED, START_MS, judge
from tests.servers import vllm_body
from tests.truth import DATA

DAY_SECONDS = 86_400
after_any_pause = pytest.mark.parametrize("pause", [10, 3 * DAY_SECONDS])


@pytest.fixture
def folder(tmp_path):
    with closing(StateFolder(tmp_path)) as made:
        yield made


def scraper_of(targets=(), finder=None):
    return FleetScraper(targets, ScrapeSettings(), GroupLabels(), Telemetry(), finder=finder)


def restarted(folder, rounds, at, pause_ms=0):
    """The findings before, and those after."""
    first = PersistentFleet(folder, Settings(), scraper_of())
    before = judge(rounds[:at], fleet=first.fleet)
    first.publish(before, lambda _: None)
    later = [
        replace(each, scraper=Scraper("another", "2"), sequence=number, time_ms=each.time_ms + pause_ms)
        for number, each in enumerate(rounds[at:])
    ]
    return before, judge(later, fleet=PersistentFleet(folder, Settings(), scraper_of()).fleet)


@pytest.mark.slow
@every_fault
def test_a_restart_changes_no_finding(folder, fault):
    rounds = rounds_for(fault)
    before, after = restarted(folder, rounds, once_open(fault))
    assert encoded(before + after) == encoded(usual_findings(fault))


@pytest.mark.slow
@every_fault
def test_after_a_long_pause_it_is_the_same_incident_and_ends_no_sooner(folder, fault):
    rounds, pause_ms = rounds_for(fault), DAY_SECONDS * 3000
    before, after = restarted(folder, rounds, once_open(fault), pause_ms)
    assert {finding.incident_id for finding in after} == {before[0].incident_id}
    assert [finding.sequence for finding in before + after] == list(range(len(before + after)))
    assert after[-1].status == "resolved"
    assert after[-1].time_ms - pause_ms >= usual_findings(fault)[-1].time_ms - 30_000


class Finder:
    def __init__(self, *names, is_failing=False):
        labels = {"workload": "chat", "node": "gpu-1"}
        self._targets = [Target(name, URL(), labels, TargetAuth(), listing=Listing(origin="pods")) for name in names]
        self._is_failing = is_failing
        if is_failing:
            problem = Problem("discovery_failed", "no answer")
            self._targets.append(
                Target("discovery", URL(), {DISCOVERY_LABEL: "x"}, TargetAuth(), "other", problem=problem)
            )

    def targets(self):
        return self._targets

    def current_origins(self):
        return set() if self._is_failing else {"pods"}


@pytest.fixture
def run(folder, monkeypatch):
    def ran(start, finder, answer):
        """Two minutes of `watch`, ended by a kill."""
        scraper, told = scraper_of(finder=finder), []
        kept = PersistentFleet(folder, Settings(), scraper)

        async def fetch(_, target):
            return target.problem or answer(target.name)

        async def scrape():
            for number in range(24):
                rounds = await scraper.scrape_round(START_MS + start * 1000 + number * 5000, number)
                kept.publish(judge(rounds, fleet=kept.fleet), told.append)

        monkeypatch.setattr(Fetcher, "fetch", fetch)
        asyncio.run(scrape())
        ran.fleet = kept.fleet
        return [json.loads(each)["data"] for each in told]

    return ran


def hung(name):
    return vllm_body(4, tokens=7, model=name.partition("-")[0])


def down(_):
    return REFUSED


def outline(events):
    return [(event["rule"], event["group"]["model"], event["resolution"] or event["severity"]) for event in events]


@after_any_pause
def test_pods_that_are_down_at_the_restart_keep_their_group_and_incident(run, pause):
    run(0, Finder("chat-0"), hung)
    assert outline(run(120 + pause, Finder("chat-0"), down)) == [("target_down", "chat", "critical")]


@after_any_pause
def test_an_outage_of_everything_goes_on_unchanged(run, pause):
    fleet = Finder("a-0", "a-1", "b-0")
    run(0, fleet, hung)
    events = run(120 + pause, fleet, down)
    assert [(bool(each["common_cause"]), each["node"]) for each in events] == [(True, "gpu-1")] * 2
    assert run(240 + 2 * pause, fleet, down) == []


@after_any_pause
def test_the_page_of_a_pod_that_left_meanwhile_goes_on_while_its_successor_is_down(run, pause):
    run(0, Finder("chat-0"), hung)
    assert run(120 + pause, Finder("chat-1"), down) == []
    (group,) = run.fleet.groups.values()
    assert [(track.rule, said.severity) for track, said in group.incidents.announced()] == [
        ("engine_stall", "critical")
    ]
    assert (group.window.group.model, list(group.window.pods)) == ("chat", ["chat-1"])


def busy():
    counts = itertools.count(0, 100)
    return lambda _: vllm_body(4, tokens=next(counts))


@after_any_pause
def test_a_busy_model_that_discovery_loses_is_one_outage_through_restarts(run, pause):
    assert run(0, Finder("chat-0"), busy()) == []
    [lost] = run(120 + pause, Finder(), down)
    assert (lost["cause"], lost["severity"]) == ("all_removed", "critical")
    assert run(250 + pause, Finder(), down) == []
    [back] = run(380 + pause, Finder("chat-1"), busy())
    assert (back["incident_id"], back["resolution"]) == (lost["incident_id"], "recovered")


def test_a_busy_model_that_is_left_out_of_the_config_at_a_restart_is_no_outage(run):
    assert run(0, Finder("chat-0"), busy()) == run(130, None, down) == run(260, None, down) == []


@pytest.mark.parametrize(("is_discovered", "causes"), [(False, []), (True, ["all_removed"])])
def test_targets_that_go_while_it_runs_are_an_outage_only_if_discovery_lost_them(is_discovered, causes, monkeypatch):
    finder, answer = Finder(*["chat-0"] * is_discovered), busy()
    scraper = scraper_of([] if is_discovered else [Target("chat-0", URL(), {}, TargetAuth())], finder)

    async def fetch(_, target):
        return answer(target.name)

    async def scrape():
        rounds = []
        for number in range(100):
            if number == 24:
                finder.targets().clear()
                scraper.set_targets([])
            rounds += await scraper.scrape_round(START_MS + number * 5000, number)
        return rounds

    monkeypatch.setattr(Fetcher, "fetch", fetch)
    assert [finding.diagnosis.cause for finding in judge(asyncio.run(scrape()))] == causes


def test_no_pod_has_left_while_its_discovery_fails(run):
    run(0, Finder("chat-0"), hung)
    assert outline(run(130, Finder(is_failing=True), down)) == [("telemetry_gap", None, "warning")]
    assert outline(run(260, Finder("chat-0"), hung)) == [("telemetry_gap", None, "recovered")]


def test_findings_that_were_saved_and_never_told_are_handed_on_once(folder):
    def killed(_):
        raise SystemExit

    first, printed = PersistentFleet(folder, Settings(), scraper_of()), []
    findings = judge(rounds_for(("engine_stall", "no_progress")), fleet=first.fleet)
    with pytest.raises(SystemExit):
        first.publish(findings, killed)
    for _ in range(2):
        kept = PersistentFleet(folder, Settings(), scraper_of())
        kept.print_missed(printed.append)
        kept.save()
        assert kept.known_events == printed == encoded(findings)


@pytest.mark.parametrize(
    "content", [b"rubbish", zstandard.compress(msgspec.msgpack.encode({"schema": 2, "checkpoint_schema": 2}))]
)
def test_state_that_cannot_be_read_is_kept_aside(folder, caplog, content):
    folder.write("detectors", content)
    assert not PersistentFleet(folder, Settings(), scraper_of()).fleet.groups
    assert "starting afresh" in caplog.text
    assert folder.read("detectors.unreadable") == content


def test_the_state_of_version_1_goes_on(run, folder):
    (folder.path / "detectors.a").write_bytes((DATA / "formats" / "watch-state-v1.bin").read_bytes())
    (event,) = run(130, Finder("chat-1"), down)
    assert (event["rule"], event["resolution"], event["sequence"]) == ("engine_stall", "removed", 2)
