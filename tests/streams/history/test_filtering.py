"""Which incidents a filter lets through."""

import orjson
import pytest

from detectors.incidents.findings import rfc3339
from streams.errors import InputError
from streams.history.filtering import FilterBuffer, IncidentFilter


def event(incident_id, status, second, **data):
    data = {"incident_id": incident_id, "status": status, "since": rfc3339(10_000), "group": {"model": "chat"}} | data
    return orjson.dumps({"time": rfc3339(second * 1000), "data": data})


# It begins at second 10 on one pod, spreads to two at second 30, and ends at second 40.
SPREADING = [
    event("a", "firing", 20, pod="chat-0", node="gpu-0"),
    event("a", "updated", 30, affected=["chat-0", "chat-1"], affected_nodes=["gpu-0", "gpu-1"]),
    event("a", "resolved", 40),
]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"since_ms": 32_000, "until_ms": 33_000}, True),
        ({"since_ms": 40_000}, True),
        ({"since_ms": 40_001}, False),
        ({"until_ms": 10_000}, True),
        ({"until_ms": 9_999}, False),
        ({"models": ["search", "chat"]}, True),
        ({"models": ["cha"]}, False),
        ({"pods": ["chat-0"], "nodes": ["gpu-0"]}, True),
        ({"pods": ["chat-1"]}, True),
        ({"pods": ["chat-2"]}, False),
        ({"nodes": ["gpu-1"]}, True),
        ({"nodes": ["gpu-2"]}, False),
        ({"pods": ["chat-0"], "since_ms": 50_000}, False),
    ],
    ids=str,
)
def test_an_incident_matches_as_a_whole(keys, expected):
    wanted, buffer = IncidentFilter(**keys), FilterBuffer(IncidentFilter(**keys))
    for each in SPREADING:
        buffer.add(each, each)
    assert (wanted.matches(SPREADING), buffer.take()) == (expected, SPREADING * expected)


def test_an_open_incident_overlaps_every_later_range():
    assert IncidentFilter(since_ms=10**9).matches(SPREADING[:2])


def test_events_wait_until_their_incident_matches_and_keep_their_order():
    buffer = FilterBuffer(IncidentFilter(pods=["chat-1"]))
    buffer.add(SPREADING[0], "fired")
    buffer.add(b"noise", "noise")
    assert buffer.take() == []
    buffer.add(event("b", "firing", 25, starved=[{"pod": "chat-1"}]), "starved")
    buffer.add(SPREADING[1], "spread")
    assert (buffer.take(), buffer.take()) == (["fired", "starved", "spread"], [])
    buffer.add(SPREADING[2], "resolved")
    assert buffer.take() == ["resolved"]


def test_an_event_that_is_repeated_after_the_end_opens_nothing_again():
    assert not IncidentFilter(since_ms=50_000).matches([*SPREADING, SPREADING[0]])


def test_a_range_that_runs_backwards_is_refused():
    with pytest.raises(InputError, match="since must be before"):
        IncidentFilter(2_000, 1_000)
