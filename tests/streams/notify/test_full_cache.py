"""A full KV cache, from the samples to what a person gets."""

import json

import pytest

import inferwatch
from benchmarks.simulated_scores import rounds_of
from inferwatch.simulator.scenario import Scenario
from inferwatch.simulator.world import Shape
from tests.scenes import judge
from tests.streams.notify.stand_ins import Direct
from tests.truth import recording_of


def deliver(events, slack, pagerduty):
    """Returns the titles of the Slack messages."""
    assert len({event["data"]["incident_id"] for event in events}) > 1
    with Direct(chat=slack.table(), pd=pagerduty.table()) as direct:
        direct.send(*(json.dumps(event).encode() for event in events))
    first, *later = titles = [json.loads(body)["blocks"][0]["text"]["text"] for body in slack.taken]
    assert "Warning: " in first
    assert all("(updated)" in title for title in later[:-1])
    return titles


@pytest.mark.parametrize("ends_come_first", [False, True])
@pytest.mark.parametrize("shape", [Shape(0), Shape(1), Shape(3), Shape(7, pods=1)], ids=lambda shape: shape.seed)
def test_a_small_cache_is_one_page_and_one_message_with_its_updates(shape, ends_come_first, slack, pagerduty):
    events = [finding.to_event() for finding in judge(list(rounds_of(Scenario(shape, "small-cache", 5, 650))))]
    if ends_come_first:
        events.sort(key=lambda event: (event["time"], event["data"]["status"] != "resolved"))
    assert "Critical (updated)" in deliver(events, slack, pagerduty)[-1]
    [page] = pagerduty.pages
    assert None not in page


@pytest.mark.parametrize(
    ("name", "last"),
    [("recordings/queue-kv-a", "Resolved"), ("recordings/v0.11-queue-kv", "Resolved"), ("ahead/ramp-kv-a", "updated")],
)
def test_a_real_servers_full_cache_is_one_message_with_its_updates(name, last, slack, pagerduty):
    assert last in deliver(list(inferwatch.replay(recording_of(name))), slack, pagerduty)[-1]
