from dataclasses import replace

import pytest

from detectors.incidents.lifecycle import Track
from detectors.incidents.merging import describe, has_new_reach, is_first_of_many, is_widespread
from detectors.rule import Merging
from detectors.samples import EngineSample, PodSample
from detectors.verdicts import GROUP, Advice, Diagnosis, Subject
from tests.detectors.cases import window_of


def group_of(pods, engines=1):
    samples = [EngineSample(str(n), running=1, waiting=0) for n in range(engines)]
    return window_of([PodSample(f"chat-{n}", samples) for n in range(pods)])


@pytest.mark.parametrize(("size", "fewest"), [(2, 2), (3, 3), (4, 3), (5, 3), (6, 4), (17, 9), (18, 10), (500, 10)])
def test_the_fewest_parts_that_are_one_incident(size, fewest):
    assert [count for count in range(size + 1) if is_widespread(count, size)] == list(range(fewest, size + 1))


def test_a_lone_part_stays_itself():
    assert not is_widespread(1, 1)


@pytest.mark.parametrize(
    ("bad", "pods", "sees_it_coming", "waits"),
    [(2, 6, False, True), (3, 9, False, True), (1, 6, False, False), (2, 5, False, False), (2, 6, True, False)],
)
def test_two_pods_of_a_large_group_wait_for_more(bad, pods, sees_it_coming, waits):
    subjects = [Subject(f"chat-{n}") for n in range(bad)]
    assert is_first_of_many(group_of(pods), Merging(sees_it_coming=sees_it_coming), subjects) is waits


@pytest.mark.parametrize(
    ("reaches", "size", "is_news"),
    [
        ([24] * 3, 40, False),
        ([25] * 3, 40, True),
        ([11] * 3, 40, False),
        ([10] * 3, 40, True),
        ([1] * 3, 40, True),
        ([0] * 3, 40, False),
        ([21] * 3, 21, True),
        ([20] * 3, 20, False),
        ([30] * 2, 40, False),
        ([30, 30, 20, 30, 30], 40, False),
    ],
)
def test_a_reach_of_twenty_is_updated_after_20_seconds_far_off(reaches, size, is_news):
    track = Track("rule", GROUP, 0, reach=20)
    assert [has_new_reach(track, reach, size, 10_000) for reach in reaches][-1] is is_news


def part(cause, since_ms, severity="critical"):
    return Diagnosis(
        cause, f"{cause} at {since_ms}", {"n": since_ms}, Advice(("own",), ("look", "both")), since_ms, severity
    )


PARTS = [part("mild", 1, "info"), part("rare", 2), part("common", 4), part("common", 3)]
MERGING = Merging("are ill", "pods_ill", Advice(("shared",), ("both", "wider")))


def test_a_group_is_told_by_the_earliest_of_the_commonest_among_the_worst():
    merged = describe(group_of(7), MERGING, GROUP, {Subject(f"chat-{n}"): bad for n, bad in enumerate(PARTS)})
    assert (merged.summary, merged.since_ms) == ("4 of 7 pods of chat are ill; for example, common at 3", 1)
    assert merged.evidence == {"n": 3, "pods_affected": 4, "pods_ill": 4, "pods": 7}
    assert merged.advice == Advice(("shared", "own"), ("look", "both", "wider"))


def test_a_pod_is_told_by_its_engines():
    parts = {Subject("chat-0", str(n)): bad for n, bad in enumerate(PARTS)}
    merged = describe(group_of(2, engines=5), MERGING, Subject("chat-0"), parts)
    assert merged.summary == "4 of 5 engines of chat-0 are ill; for example, common at 3"
    assert merged.evidence == {"n": 3, "engines_affected": 4, "engines": 5}


@pytest.mark.parametrize(
    ("summary", "example"),
    [("Clients gave up", "clients gave up"), ("Alpha is hung", "Alpha is hung"), ("GPU 1 is hot", "GPU 1 is hot")],
)
def test_the_example_continues_the_sentence_and_keeps_the_case_of_names(summary, example):
    window = window_of([PodSample(name, [EngineSample("0", running=1, waiting=0)]) for name in ("Alpha", "Beta")])
    parts = {Subject(name): replace(PARTS[1], summary=summary) for name in window.pods}
    assert describe(window, MERGING, GROUP, parts).summary.endswith(f", {example}")


@pytest.mark.parametrize(("moved_by", "is_news"), [(4, False), (5, True)])
def test_a_fault_that_moves_to_a_quarter_more_pods_has_spread(moved_by, is_news):
    pods = [Subject(str(number)) for number in range(30)]
    track = Track("rule", GROUP, 0, replace(PARTS[0], affected=tuple(pods[:20])), reach=20)
    assert [has_new_reach(track, 20, 40, 20_000, pods[moved_by : moved_by + 20]) for _ in "ab"][-1] is is_news


@pytest.mark.parametrize(("severity", "summary"), [("critical", "whole at 9"), ("warning", "1 of 7 pods")])
def test_what_is_said_of_the_whole_comes_first_unless_a_part_is_worse(severity, summary):
    parts = {GROUP: part("whole", 9, severity), Subject("chat-0"): part("one", 1)}
    assert describe(group_of(7), MERGING, GROUP, parts).summary.startswith(summary)
