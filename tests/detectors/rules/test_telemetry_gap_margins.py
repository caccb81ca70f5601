from dataclasses import replace

import pytest

from detectors.fleet import Fleet
from detectors.samples import PodSample, Problem, Scraper
from tests.detectors.cases import alone, diagnosed, only, then, timeline, unmentioned
from tests.scenes import START_MS, at, during, judge, pod, rounds_of, second_of

RULE = "telemetry_gap"
BLANK = Problem("no_engine_series", "off")


@pytest.mark.parametrize(("interval", "found_at"), [(5, 175), (30, 150), (60, 180)])
def test_it_takes_a_minute_and_two_scrapes(interval, found_at):
    assert timeline(alone(RULE, pod(problem=then(None, BLANK, 120)), seconds=300, interval=interval)) == [
        (found_at, "warning")
    ]


def test_a_pod_that_is_shutting_down_may_go_blank():
    assert alone(RULE, pod(problem=BLANK, terminating=True), seconds=300) == []


@pytest.mark.parametrize(("interval", "seconds"), [(5, 60), (25, 100)])
def test_silence_takes_a_minute_and_four_rounds(interval, seconds):
    fleet = Fleet(only(RULE))
    judge(rounds_of([pod(), pod()], 101, interval), fleet=fleet)
    (finding,) = (f for second in range(100, 300, 5) for f in fleet.on_tick(START_MS + second * 1000).findings)
    assert diagnosed(finding) == (100, "no_rounds", {"blind_seconds": seconds, "pods": 2})
    assert not unmentioned(finding, "chat", f"{seconds} s", "2 pods")


def with_ranks(unscraped):
    rounds = rounds_of([pod()], 400, 10)
    for round_ in rounds:
        round_.pods[0].unscraped_ranks = at(unscraped, second_of(round_))
    return judge(rounds, only(RULE))


def test_unscraped_ranks_count_from_when_they_were_last_all_seen():
    assert diagnosed(with_ranks(during(40, 50, 0, 3))[0]) == (
        50,
        "unscraped_ranks",
        {"blind_seconds": 60, "unscraped_ranks": 3},
    )


def test_ranks_are_not_seen_again_just_because_nothing_is_said_of_them():
    assert timeline(with_ranks(then(3, then(None, 0, 300), 100))) == [(60, "warning"), (310, "recovered")]


@pytest.mark.parametrize(("interval", "seconds"), [(5, 60), (20, 100)])
def test_a_split_takes_a_minute_and_five_rounds(interval, seconds):
    rounds = rounds_of([pod(), pod()], 200, interval)
    others = [replace(each, scraper=Scraper("b", "1"), pods=[PodSample("far")]) for each in rounds]
    (finding,) = judge([each for pair in zip(rounds, others, strict=True) for each in pair], only(RULE))
    assert diagnosed(finding) == (
        0,
        "split_group",
        {"blind_seconds": seconds, "pods_unwatched": 1, "pods_watched": 2},
    )
