"""Polling a real Prometheus that holds the past, by a clock that the test sets."""

import asyncio
from itertools import pairwise

import pytest

from detectors.fleet import Fleet
from inferwatch.config import load_config
from streams.prometheus.client import Client
from streams.prometheus.errors import UnavailableError
from streams.prometheus.poller import PrometheusPoller
from streams.prometheus.settings import PrometheusSettings
from streams.scraping.grouping import GroupLabels
from streams.scraping.targets import ScrapeSettings
from streams.telemetry import Telemetry
from tests.prometheus_server import Backfill, Prometheus
from tests.servers import vllm_body
from tests.streams.prometheus.reading import START, history

AWAY = None


class ClockEndedError(Exception):
    pass


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    backfill = Backfill()
    for second in range(0, 1200, 15):
        backfill.scrape(START + second + 3, {"job": "vllm", "instance": "fine"}, vllm_body(tokens=second))
        if second < 400:
            backfill.scrape(START + second + 9, {"job": "vllm", "instance": "hung"}, vllm_body(tokens=min(second, 200)))
    with Prometheus(tmp_path_factory.mktemp("prometheus"), backfill=backfill) as running:
        yield running.url


@pytest.fixture
def poll(url, monkeypatch):
    def polled(*seconds, telemetry=None):
        """Each poll is at the next of these times."""
        clock, found = list(seconds), []

        def now_ms(_):
            if not clock:
                raise ClockEndedError
            if (second := clock.pop(0)) is AWAY:
                raise UnavailableError("away")
            return (START + second) * 1000

        async def follow():
            settings, scrape = PrometheusSettings(url=url, delay_seconds=0), ScrapeSettings(interval_seconds=0.1)
            async with PrometheusPoller(settings, scrape, GroupLabels(), telemetry or Telemetry()) as poller:
                async for rounds in poller.rounds():
                    found.extend(rounds)

        monkeypatch.setattr(Client, "now_ms", now_ms)
        with pytest.raises(ClockEndedError):
            asyncio.run(follow())
        return found

    return polled


def judged(rounds):
    fleet, outcomes = Fleet(load_config(None).rules), []
    for before, round_ in pairwise([rounds[0], *rounds]):
        # As a worker's timer would while no scraper runs.
        for tick_ms in range(before.time_ms + 20_000, round_.time_ms, 5000):
            fleet.on_tick(tick_ms)
        outcomes.append((round_, fleet.on_round(round_)))
    events = [finding.to_event()["data"] for _, outcome in outcomes for finding in outcome.findings]
    admitted = [round_.time_ms // 1000 - START for round_, outcome in outcomes if not outcome.dropped]
    return admitted, [(each["pod"], each["resolution"]) for each in events if each["status"] != "updated"]


def contents(rounds):
    return [(round_.time_ms, round_.pods, round_.departed) for round_ in rounds]


def test_an_outage_loses_no_round(poll, url):
    rounds = poll(180, 187, 200, AWAY, AWAY, 600, 600, 600, 600)
    assert contents(rounds) == contents(history(url, since=150))


def test_a_pair_gives_each_round_once(poll):
    first, twin = poll(180, 300), poll(200, 450, 450, 450)
    admitted, found = judged(sorted(first + twin, key=lambda round_: round_.time_ms))
    assert all(before < after for before, after in pairwise(admitted))
    assert admitted[-1] == 450
    assert found[0] == ("hung", None)


def test_a_pod_that_left_during_a_restart_has_departed(poll):
    _, found = judged(poll(180, 330, 330) + poll(800, 900, 900))
    assert [resolution for pod, resolution in found if pod == "hung"] == [None, "removed"]


def test_a_clock_that_is_set_back_leaves_no_group_blind(poll):
    admitted, _ = judged(poll(900, 930, 600, 600, 700, 700))
    assert admitted[-1] == 690


def test_it_is_not_ready_without_new_samples(poll):
    poll(1150, 1400, 1400, 1400, telemetry=(telemetry := Telemetry()))
    assert "no new samples" in telemetry.not_ready
