"""`GET /api/v1/incidents`, narrowed by time, model, pod and node."""

from dataclasses import replace

import pytest

import inferwatch
from detectors.samples import GroupKey
from inferwatch.console.incidents import IncidentTracker
from tests.inferwatch.console.site import console_of
from tests.scenes import START_MS, during, pod, rounds_of

START = START_MS // 1000
GROUP = GroupKey("chat", namespace="llm", cluster="east")
# chat-0 hangs from second 100 to 200, and chat-1 from second 700 on.
ROUNDS = [
    replace(each, pods=[replace(sample, node=f"gpu-{n}") for n, sample in enumerate(each.pods)])
    for each in rounds_of([pod(pace=during(100, 200, 0, 1)), pod(pace=during(700, 999, 0, 1)), pod()], group=GROUP)
]


@pytest.fixture(scope="module")
def console():
    with console_of(ROUNDS) as running:
        running.store.is_recording = True
        yield running


@pytest.mark.parametrize(
    ("query", "pods"),
    [
        ("model=chat", ["chat-1", "chat-0"]),
        ("model=search", []),
        ("pod=chat-0", ["chat-0"]),
        ("node=gpu-1", ["chat-1"]),
        (f"since={START + 150}&until={START + 160}", ["chat-0"]),
        (f"since={START + 600}", ["chat-1"]),
        ("since=1m&state=open", ["chat-1"]),
        (f"until={START + 50}", []),
    ],
)
def test_the_list_is_narrowed(console, query, pods):
    assert [each["pod"] for each in console(f"/api/v1/incidents?{query}").json] == pods


@pytest.mark.parametrize(("query", "words"), [("since=soon", "is not a time"), ("since=1h&until=2h", "must be before")])
def test_a_wrong_time_is_explained(console, query, words):
    answer = console(f"/api/v1/incidents?{query}")
    assert (answer.status, words in answer.json["error"]) == (400, True)


def test_since_finds_incidents_that_have_left_the_store(console, monkeypatch):
    monkeypatch.setattr(console.store, "incidents", IncidentTracker())
    assert console("/api/v1/incidents?pod=chat-0").json == []
    (found,) = console(f"/api/v1/incidents?pod=chat-0&since={START}").json
    assert found["state"] == "resolved"


def test_a_console_that_is_blind_now_still_answers_about_the_past(console, monkeypatch):
    monkeypatch.setattr(console.store, "problems", lambda: ["Kafka is away"])
    assert console("/api/v1/incidents?pod=chat-2").status == 503
    assert console(f"/api/v1/incidents?until={START + 300}").json[0]["pod"] == "chat-0"


def test_pythons_incident_says_where_it_was(console):
    first, _ = inferwatch.incidents(event for incident in console.store.incidents.listed() for event in incident.events)
    assert (first.namespace, first.cluster, first.node) == ("llm", "east", "gpu-0")
