"""A scraper that reaches nothing, from its scrapes to the findings."""

import json

import pytest

import inferwatch
from detectors.fleet import Fleet
from detectors.samples import GroupKey, Problem, Scraper
from detectors.settings import Settings
from streams import wire
from streams.assembler import Assembler
from streams.parsing.target_reader import TargetReader
from streams.recordings.raw import encode_scrape
from streams.scraping.grouping import DISCOVERY_LABEL, GroupLabels, PodId, RoundBuilder, Scrape
from tests.scenes import REFUSED, SCRAPER, START_MS, judge, pod, rounds_of
from tests.servers import vllm_body

LOST, BACK, NEVER = 300, 500, 10**6
FLEET = [f"{model}-{number}" for model in "abc" for number in range(3)]
READER = TargetReader((), ())


def outcomes(down, pods=FLEET, problem=REFUSED, seconds=700):
    """`down` has the seconds between which a pod, a model or, under "", anything else does not answer."""
    for second in range(0, seconds, 5):
        found = {}
        for name in pods:
            start, end = down.get(name) or down.get(name[0]) or down.get("") or (0, 0)
            body = vllm_body(4, tokens=100 * second, model=name[0]) if name != "router" else "up 1\n"
            found[name] = problem if start <= second < end else body
        yield second, found


def scrapes_of(found):
    kinds = {"router": "other"}
    return [
        Scrape(name, {}, each if isinstance(each, Problem) else READER.read(each, kinds.get(name)), kinds.get(name))
        for name, each in found.items()
    ]


def rounds_for(down, **options):
    builder = RoundBuilder(GroupLabels(), SCRAPER, 5000)
    return [
        round_
        for second, found in outcomes(down, **options)
        for round_ in builder.build(START_MS + second * 1000, second // 5, scrapes_of(found))
    ]


def told(down, **options):
    return [finding.to_event()["data"] for finding in judge(rounds_for(down, **options))]


def keys(events):
    return {event["common_cause"] for event in events}


@pytest.mark.parametrize("kind", ["refused", "timeout", "unreachable", "dns"])
def test_all_groups_share_one_cause_from_their_first_event(kind):
    events = told({"a": (LOST - 10, BACK), "": (LOST, BACK + 5)}, problem=Problem(kind, "no answer"))
    assert [(e["status"], e["severity"]) for e in events] == [("firing", "critical")] * 3 + [
        ("resolved", "critical")
    ] * 3
    (key,) = keys(events)
    assert 0 < len(key) <= 128
    assert events[0]["summary"].startswith("This scraper reaches none of its 9 targets")
    assert "exited" not in json.dumps(events)


def test_a_pod_that_stays_down_is_then_told_as_itself():
    events = [e for e in told({"a-1": (LOST, NEVER), "": (LOST, BACK)}) if e["group"]["model"] == "a"]
    assert [(e["status"], e["severity"], bool(e["common_cause"])) for e in events] == [
        ("firing", "critical", True),
        ("updated", "warning", False),
    ]
    assert events[-1]["affected"] == ["a-1"]
    assert "scraper" not in events[-1]["summary"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("down", "options"),
    [
        ({"a": (LOST, BACK)}, {}),
        ({"": (LOST, BACK)}, {"pods": FLEET[:3]}),
        ({"": (LOST, BACK)}, {"pods": [*FLEET[:3], "router"]}),
        ({"router": (NEVER, NEVER), "": (LOST, BACK)}, {"pods": [*FLEET, "router"]}),
        ({"a": (50, NEVER), "": (LOST, BACK)}, {"pods": FLEET[:6]}),
        ({"": (LOST, BACK)}, {"problem": Problem("http_error", "HTTP 503")}),
    ],
    ids=["one of three", "the only model", "with its router", "a router answers", "one died earlier", "proxies answer"],
)
def test_what_is_no_sign_of_a_lost_network(down, options):
    assert keys(told(down, **options)) == {None}


def test_a_model_that_died_earlier_keeps_its_own_incident():
    events = told({"a": (50, NEVER), "": (LOST, BACK)})
    assert [(e["status"], e["common_cause"]) for e in events if e["group"]["model"] == "a"] == [("firing", None)]
    assert None not in keys(e for e in events if e["group"]["model"] != "a")


def test_a_pod_that_died_earlier_makes_no_page_of_its_own():
    events = told({"a-0": (50, NEVER), "": (LOST, BACK)})
    (key,) = keys(e for e in events if e["severity"] == "critical")
    assert key


@pytest.mark.parametrize("down", [{"a": (LOST, LOST + 25), "": (LOST, LOST + 30)}, {"": (LOST, LOST + 10)}])
def test_a_short_loss_with_a_ragged_end_tells_nothing(down):
    assert told(down) == []


def test_a_discovery_that_fails_meanwhile_has_the_same_cause():
    builder, rounds = RoundBuilder(GroupLabels(), SCRAPER, 5000), []
    trouble = Scrape("discovery of x", {DISCOVERY_LABEL: "x"}, Problem("discovery_failed", "no answer"), "other")
    for second, found in outcomes({"": (LOST, NEVER)}):
        rounds += builder.build(START_MS + second * 1000, second // 5, scrapes_of(found) + [trouble] * (second >= LOST))
    findings = judge(rounds)
    assert {finding.rule for finding in findings} == {"target_down", "telemetry_gap"}
    assert len({finding.diagnosis.common_cause for finding in findings}) == 1


def test_a_scraper_that_starts_meanwhile_says_the_same():
    successor = RoundBuilder(GroupLabels(), Scraper("another", "2"), 5000)
    for name in FLEET:
        successor.recall(PodId(name, None, None), (GroupKey(name[0]),))
    first = successor.build(START_MS, 0, scrapes_of(dict.fromkeys(FLEET, REFUSED)))[0]
    assert first.isolation == rounds_for({"": (LOST, NEVER)})[-1].isolation is not None


@pytest.mark.slow
def test_the_wire_and_a_raw_recording_give_the_same_findings(tmp_path):
    down, assembler = {"a-1": (LOST, NEVER), "": (LOST, BACK)}, Assembler()
    parts = [wire.decode(value) for round_ in rounds_for(down) for value in wire.encode_round(round_)]
    assert [f.to_event()["data"] for f in judge(each for part in parts for each in assembler.add(part))] == told(down)
    lines = [
        encode_scrape(START_MS + second * 1000, name, {}, outcome)
        for second, found in outcomes(down)
        for name, outcome in found.items()
    ]
    (tmp_path / "raw.jsonl").write_bytes(b"\n".join(lines))
    assert [event["data"] for event in inferwatch.replay(tmp_path / "raw.jsonl")] == told(down)
    incidents = inferwatch.incidents(inferwatch.replay(tmp_path / "raw.jsonl"))
    assert [each.model for each in incidents if each.common_cause] == ["b", "c"]


def test_the_groups_of_a_scraper_that_has_stopped_share_a_cause():
    fleet, others = Fleet(Settings()), rounds_of([pod()], seconds=20)
    for round_ in others:
        round_.scraper = Scraper("another", "2")
    judge([*rounds_for({}, seconds=20), *others], fleet=fleet)
    found = [each for tick in range(20) for each in fleet.on_tick(START_MS + 20_000 + tick * 5000).findings]
    key_of = {finding.group.model: finding.diagnosis.common_cause for finding in found}
    assert key_of["a"] == key_of["b"] == key_of["c"] != key_of["chat"]
