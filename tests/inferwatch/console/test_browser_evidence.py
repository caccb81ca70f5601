"""A page's link on the Kafka path, in Chromium, after the samples are gone and every service has restarted."""

import json
import signal
from itertools import groupby

from playwright.sync_api import expect

from streams.kafka.evidence import read_evidence
from streams.kafka.topics import ensure_topics
from tests.broker import free_port
from tests.browser import find_chromium, opened_page
from tests.charts import chart_set, drawn_plot, series
from tests.processes import eventually, http_get
from tests.scenes import CHAT, during, pod, rounds_of
from tests.topics import delete_records, ending_now, publish, wait_for_alerts


def test_a_pages_link_shows_the_hang_after_its_samples_are_gone(kafka, processes, tmp_path):
    find_chromium()
    port, config = free_port(), tmp_path / "inferwatch.toml"
    config.write_text(f'[console]\nurl = "http://localhost:{port}"\n')
    rounds = ending_now(rounds_of([pod(), pod(pace=during(300, 500, 0, 1)), pod()], 600), seconds_ago=2 * 86_400)
    ensure_topics(kafka, [*kafka.topics, *kafka.history_topics])
    worker = processes.start_on(kafka, "detect", "--config", config)
    publish(kafka, rounds)
    link = json.loads(wait_for_alerts(kafka, 3)[0])["data"]["links"]["console"]
    eventually(lambda: list(read_evidence(kafka, CHAT, 0, rounds[-1].time_ms, bool)) == rounds)

    # No console has run so far, so none can have kept anything.
    worker.stop(signal.SIGKILL)
    delete_records(kafka, kafka.samples_topic)
    processes.start_on(kafka, "detect", "--config", config)
    processes.start_on(kafka, "console", "--config", config, "--console", port)
    path = link.removeprefix(f"http://localhost:{port}")
    eventually(lambda: "data-chart" in http_get(port, path)[1])
    with opened_page() as page:
        page.goto(link)
        expect(page.locator("h1")).to_contain_text("Engine stalled: chat-1")
        drawn_plot(page).hover()
        expect(page.locator(".readings.named")).to_contain_text("chat-1")
        expect(page.locator("main")).not_to_contain_text("There is no data")
        html = http_get(port, path)[1]
        start_ms, end_ms = chart_set(html)["axis"]
        assert start_ms < rounds[60].time_ms < rounds[100].time_ms < end_ms
        # The first chart has each pod's tokens per second. Only the pod that hung falls to none, and then recovers.
        (hung,) = (each for each in series(html) if 0 in each["values"])
        assert [is_flat for is_flat, _ in groupby(each == 0 for each in hung["values"])] == [False, True, False]
        assert page.complaints == []
        assert {url.split("/")[2] for url in page.requested} == {f"localhost:{port}"}
