import tracemalloc
from dataclasses import replace

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detectors.fleet import Fleet
from detectors.samples import Departure, EngineSample, GroupKey, PodSample, Round
from detectors.settings import Settings
from detectors.signals import Histogram
from streams import wire
from streams.assembler import Assembler
from streams.publish.backlog import Backlog, Pending
from tests.scenes import CHAT, REFUSED, SCRAPER, pod, rounds_of

text = st.text(max_size=10)
count = st.floats(0, 1e18)
maybe = st.none() | count
engines = st.builds(
    EngineSample,
    st.sampled_from("01"),
    running=maybe,
    waiting=maybe,
    deferred=maybe,
    kv_usage=st.none() | st.floats(0, 1),
    awake=st.none() | st.booleans(),
    steps=maybe,
    prompt_tokens=maybe,
    generation_tokens=maybe,
    preemptions=maybe,
    finished=maybe,
    queue_seconds=st.none()
    | st.builds(Histogram, count, count, st.lists(count, max_size=2), st.lists(count, max_size=2)),
)
pods = st.builds(
    PodSample,
    st.sampled_from("abc"),
    st.lists(engines, max_size=2),
    st.sampled_from([None, None, None, REFUSED]),
    open_files=maybe,
    http_requests=maybe,
)


def through_the_wire(round_):
    assembler = Assembler()
    return [joined for value in wire.encode_round(round_) for joined in assembler.add(wire.decode(value))]


@given(
    st.builds(GroupKey, st.none() | text, labels=st.tuples(st.tuples(text, text))),
    st.lists(pods),
    st.lists(st.builds(Departure, text)),
)
def test_a_round_comes_back_as_it_was_sent(group, samples, departed):
    round_ = Round(group, 1_790_000_000_000, 5000, SCRAPER, 7, samples, departed)
    assert through_the_wire(round_) == [round_]


@pytest.mark.slow
@settings(max_examples=150)
@given(st.lists(st.tuples(st.lists(pods, max_size=3), st.integers(1, 25)), max_size=6))
def test_no_valid_samples_make_a_rule_fail(stretches):
    fleet, sequence = Fleet(Settings()), 0
    for samples, repeats in stretches:
        for _ in range(repeats):
            sequence += 1
            outcome = fleet.on_round(Round(CHAT, sequence * 5000, 5000, SCRAPER, sequence, samples))
            assert outcome.failures == []
            assert all(orjson.dumps(finding.to_event()) for finding in outcome.findings)


def large_round(sequence=0):
    return replace(rounds_of([pod() for _ in range(120)], seconds=5)[0], sequence=sequence)


def test_a_large_round_is_split_well_below_a_megabyte():
    buckets = Histogram(1.0, 1.0, [n / 7 for n in range(128)], [n * 1e9 / 7 for n in range(128)])
    round_ = large_round()
    round_.pods[3].engines = [EngineSample(str(n), running=1.0, waiting=1.0, queue_seconds=buckets) for n in range(256)]
    values = wire.encode_round(round_)
    assert [(part.part, part.parts) for part in map(wire.decode, values)] == [(1, 3), (2, 3), (3, 3)]
    assert max(map(len, values)) < 600_000
    assert len(through_the_wire(round_)[0].pods[3].engines) == 256


def test_parts_may_be_repeated_swapped_or_lost():
    first, second = ([wire.decode(value) for value in wire.encode_round(large_round(n))] for n in (0, 1))
    assembler = Assembler()
    arrivals = [first[0], first[0], second[2], first[2], second[0], second[1]]
    joined = [round_ for part in arrivals for round_ in assembler.add(part)]
    assert [(round_.sequence, len(round_.pods)) for round_ in joined] == [(0, 70), (1, 120)]
    assert assembler.waiting == []


GOOD = wire.encode_round(rounds_of([pod()], seconds=5)[0])[0]


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"\xff{", "not JSON"),
        (None, "not JSON"),
        (b"[]", "not a JSON object"),
        (GOOD.replace(b'"schema":1', b'"schema":2'), "unknown schema version 2"),
        (GOOD.replace(b'"running":8.0', b'"running":"8"'), "pods.0.engines.0.running"),
        (GOOD.replace(b'"running":8.0', b'"running":NaN'), "not JSON"),
        (GOOD.replace(b'"running":8.0', b'"running":-1'), "pods.0.engines.0.running"),
        (GOOD.replace(b'"part":1', b'"part":2'), "part 2 of 1"),
    ],
)
def test_a_bad_record_says_why(value, reason):
    with pytest.raises(wire.BadRecordError, match=reason):
        wire.decode(value)


def test_fields_from_a_later_release_are_ignored():
    assert wire.decode(GOOD.replace(b'"running"', b'"new":[1],"running"')) == wire.decode(GOOD)


@pytest.mark.slow
@settings(max_examples=1500)
@given(
    st.lists(
        st.tuples(
            st.integers(0, len(GOOD)),
            st.integers(0, 6),
            st.binary(max_size=3) | st.sampled_from([b"null", b"1e999", b"[]", b"9" * 30]),
        ),
        max_size=3,
    )
)
def test_fuzzed_records_are_judged_or_refused(edits):
    value = GOOD
    for position, removed, inserted in edits:
        value = value[:position] + inserted + value[position + removed :]
    try:
        part = wire.decode(value)
    except wire.BadRecordError:
        return
    assert all(Fleet(Settings()).on_round(round_).failures == [] for round_ in Assembler().add(part))


def test_a_backlog_holds_no_more_memory_than_it_counts():
    backlog, value = Backlog(max_bytes=200_000), GOOD * 20
    tracemalloc.start()
    try:
        for number in range(500):
            backlog.put(Pending(CHAT, number, value))
        held_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held_bytes < 1.5 * backlog.size_bytes


def test_a_full_backlog_drops_the_oldest_and_keeps_the_order():
    backlog = Backlog(max_bytes=20_000)
    dropped = sum(backlog.put(Pending(CHAT, n, GOOD)) for n in range(100))
    assert backlog.size_bytes <= 20_000
    assert 0 < dropped < 100
    assert backlog.take(10**9, 0) == [Pending(CHAT, n, GOOD) for n in range(dropped, 100)]
