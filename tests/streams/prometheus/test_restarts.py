"""`watch --state --prometheus`, on a real Prometheus that holds the past, by a clock that the test sets."""

import asyncio
import json
from contextlib import closing

import pytest

from detectors.settings import Settings
from inferwatch.cli.persistent_fleet import PersistentFleet
from streams.prometheus.client import Client
from streams.prometheus.poller import PrometheusPoller
from streams.prometheus.settings import PrometheusSettings
from streams.scraping.grouping import GroupLabels
from streams.scraping.targets import ScrapeSettings
from streams.state.folder import StateFolder
from streams.telemetry import Telemetry
from tests.prometheus_server import Backfill, Prometheus
from tests.scenes import judge
from tests.servers import vllm_body
from tests.streams.prometheus.reading import START
from tests.streams.prometheus.test_catching_up import ClockEndedError

HOURS_LATER = 9000
HANDED_OVER = [("target_down", "chat", None, "critical"), ("engine_stall", "chat", "gpu-1", "superseded")]
after_any_pause = pytest.mark.parametrize("second", [600, HOURS_LATER])


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """Each job has a pod that hangs, and at 400 s stays so, goes down or leaves."""
    backfill = Backfill()
    for second in [*range(0, 900, 15), *range(HOURS_LATER - 300, HOURS_LATER + 300, 15)]:
        hung = vllm_body(4, tokens=min(second, 200))
        for job, pod, body in [
            ("stays", "hung", hung),
            ("down", "hung", hung if second < 400 else None),
            *[(job, "other", vllm_body(4, tokens=second, model="other")) for job in ("leaves", "other")],
            *[("leaves", "hung", hung), ("empties", "hung", hung)] * (second < 400),
        ]:
            backfill.scrape(START + second + 3, {"job": job, "instance": pod, "node": "gpu-1"}, body)
    with Prometheus(tmp_path_factory.mktemp("prometheus"), backfill=backfill) as running:
        yield running.url


@pytest.fixture
def watch(url, monkeypatch, tmp_path):
    def watched(job, *seconds):
        clock, told = list(seconds), []

        def now_ms(_):
            if not clock:
                raise ClockEndedError
            return (START + clock.pop(0)) * 1000

        async def follow(folder):
            settings = PrometheusSettings(url=url, delay_seconds=0, match=f'job="{job}"')
            poller = PrometheusPoller(settings, ScrapeSettings(interval_seconds=0.1), GroupLabels(), Telemetry())
            kept = PersistentFleet(folder, Settings(), poller)
            async with poller:
                async for rounds in poller.rounds():
                    kept.publish(judge(rounds, fleet=kept.fleet), told.append)

        monkeypatch.setattr(Client, "now_ms", now_ms)
        with closing(StateFolder(tmp_path)) as folder, pytest.raises(ClockEndedError):
            asyncio.run(follow(folder))
        events = [json.loads(each)["data"] for each in told]
        return [(e["rule"], e["group"]["model"], e["node"], e["resolution"] or e["severity"]) for e in events]

    return watched


@after_any_pause
@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ("stays", []),
        ("down", [("target_down", "chat", "gpu-1", "critical")]),
        ("leaves", HANDED_OVER),
        ("empties", HANDED_OVER),
    ],
)
def test_a_restart_tells_only_what_has_changed(watch, job, expected, second):
    assert watch(job, 180, 390, 390)[-1] == ("engine_stall", "chat", "gpu-1", "critical")
    assert watch(job, second, second + 150, second + 150) == expected


def test_rounds_that_were_judged_before_the_restart_are_not_judged_again(watch):
    watch("stays", 180, 390, 390)
    assert watch("stays", 300, 450, 450) == []


def test_a_model_whose_series_all_end_is_an_outage_that_takes_over_its_page(watch):
    assert watch("empties", 180, 390, 600, 800, 800)[-2:] == HANDED_OVER


def test_a_model_that_a_new_selector_leaves_out_is_no_outage(watch):
    watch("stays", 180, 390, 390)
    assert watch("other", 600, 750, 750) == [("engine_stall", "chat", "gpu-1", "removed")]
