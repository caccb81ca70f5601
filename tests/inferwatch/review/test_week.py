"""The review gives a known week's figures, wherever the week was kept."""

import json
from contextlib import closing

import pytest

from detectors.fleet import Fleet
from detectors.settings import Settings
from detectors.status import status_of
from inferwatch.config import load_config
from inferwatch.console.local_feed import LocalFeed
from inferwatch.console.server import Listener, serving
from inferwatch.history.store import History
from streams.judging import encode_finding
from streams.recordings.native import Entry
from streams.recordings.writer import Destination, RecordingWriter
from streams.telemetry import Telemetry
from tests.inferwatch.review import week
from tests.processes import eventually, run
from tests.scenes import CHAT, judge
from tests.topics import publish, read_topic

pytestmark = pytest.mark.slow
RANGE = "--since", "2026-09-28T00:00Z", "--until", "2026-10-05T00:00Z"


def review(*arguments):
    result = run("review", "--json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("week") / "week.iwr"
    with closing(RecordingWriter(Destination(path))) as writer:
        list(writer.writing(map(Entry, week.rounds())))
    return review(path)


def test_a_recording_gives_the_faults_and_the_offenders(recorded):
    assert (recorded["since"], recorded["until"]) == ("2026-09-28T00:00:00Z", "2026-10-05T00:00:00Z")
    assert (recorded["schema"], recorded["faults"], recorded["gaps"]) == (1, 4, [])
    offenders = [(each["pod"], each["node"], each["group"]["model"], each["faults"]) for each in recorded["offenders"]]
    assert offenders == [("chat-1", "gpu-1", "chat", 3), ("chat-2", "gpu-2", "chat", 1)]
    assert [(each["node"], each["faults"]) for each in recorded["nodes"]] == [("gpu-1", 3), ("gpu-2", 1)]
    assert 0 < recorded["median_seconds_to_detect"] <= 120
    assert week.FAULT_SECONDS <= recorded["median_seconds_to_resolve"] <= week.FAULT_SECONDS + 120
    harmed = {(each["rule"], each["requests_harmed"]) for each in recorded["fault_list"]}
    assert harmed == {("engine_stall", 8), ("target_down", None)}


def test_a_recording_gives_the_requests_queues_and_idle_hours(recorded):
    chat, search = recorded["groups"]
    assert chat["group"] == {"model": "chat", "namespace": None, "role": None, "cluster": None}
    # The pod that could not be scraped went on serving, which its counters show afterwards.
    lost_hours = len(week.HANGS) * week.FAULT_SECONDS / week.HOUR
    assert chat["requests"] == pytest.approx((3 * 168 - lost_hours) * week.POD_REQUESTS_PER_HOUR, abs=200)
    assert (chat["faults"], chat["requests_harmed"], chat["idle_pod_hours"]) == (4, 24, 0)
    assert (chat["queued_minutes"], next(iter(chat["bottlenecks"]))) == (week.QUEUED_MINUTES, "concurrency_cap")
    assert chat["first_token_seconds"] == pytest.approx(0.2)
    assert len(chat["hours"]) == 168
    queued = {number: hour["queued_minutes"] for number, hour in enumerate(chat["hours"]) if hour["queued_minutes"]}
    assert queued == {week.QUEUE // week.HOUR: week.QUEUED_MINUTES}
    assert {hour["replicas"] for hour in chat["hours"]} == {3}
    assert chat["hours"][3]["requests"] == 3 * week.POD_REQUESTS_PER_HOUR
    fleet = Fleet(Settings())
    judge(week.rounds()[:240], fleet=fleet)
    assert chat["hours"][1]["replicas_needed"] == status_of(fleet.groups[CHAT], Settings()).capacity.replicas_needed

    assert (search["faults"], search["median_seconds_to_resolve"]) == (0, None)
    assert search["idle_pod_hours"] == 2 * week.IDLE_HOURS
    assert [hour["requests"] for hour in search["hours"][4:6]] == [0, 2 * week.POD_REQUESTS_PER_HOUR]
    unwatched = search["hours"][24]
    assert [unwatched[name] for name in ("requests", "queued_minutes", "replicas", "idle_pod_hours")] == [None] * 4


def test_a_state_folder_and_its_console_give_the_same(recorded, tmp_path):
    config = load_config(None)
    with closing(History(tmp_path)) as history:
        feed, fleet = LocalFeed(config, "watch", None, Telemetry(), history), Fleet(config.rules)
        for round_ in week.rounds():
            outcome = fleet.on_round(round_)
            history.add_hours(outcome.hours)
            for finding in outcome.findings:
                feed.take_event(encode_finding(finding))
            feed.take_round(round_)
        history.follow(fleet)
        assert review("--state", tmp_path, *RANGE) == recorded
        listener = Listener("0", config.console)
        with serving(listener, feed.store):
            assert review("--console", listener.own_url, *RANGE) == recorded
    day = review("--state", tmp_path, "--since", "2026-09-30T00:00Z", "--until", "2026-10-01T00:00Z", "--model", "chat")
    assert (day["faults"], len(day["groups"]), len(day["groups"][0]["hours"])) == (1, 1, 24)


def test_kafka_gives_the_same(recorded, kafka, processes):
    processes.start_on(kafka, "detect").wait_for_log("detecting")
    publish(kafka, week.rounds())
    source = "--brokers", kafka.brokers[0], "--topic-prefix", kafka.topic_prefix
    eventually(lambda: len(read_topic(kafka, kafka.history_topic)) > 168 + 24, "the hours", patience_seconds=300)
    eventually(lambda: review(*source, *RANGE) == recorded, "the same review", patience_seconds=300)
