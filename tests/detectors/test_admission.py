"""Time that misbehaves, redundant scrapers, and rounds that stop."""

from dataclasses import replace

import pytest

from detectors.fleet import Fleet
from detectors.samples import PodSample, Scraper
from detectors.settings import Settings
from tests.scenes import REFUSED, START_MS, during, fired, judge, pod, rounds_of, second_of, story

YEAR_MS = 365 * 86_400_000
TWIN = Scraper("scraper-b", "boot-1")
STALL = [
    "engine_stall firing no_progress warning",
    "engine_stall updated no_progress critical",
    "engine_stall recovered",
]


def rounds():
    """A stall from 500 to 700 s. Beside it, a long prefill and a few lost scrapes that a jump could inflate."""
    prefill = pod(pace=during(150, 300, 0, 1), cache=during(150, 300, lambda second: second / 1000, 0.2))
    return rounds_of([pod(pace=during(500, 700, 0, 1)), prefill, pod(problem=during(195, 210, REFUSED, None))])


def shifted(some, by_ms):
    return [replace(round_, time_ms=round_.time_ms + by_ms) for round_ in some]


def from_twin(some, blind=False):
    return [
        replace(r, scraper=TWIN, pods=[PodSample(p.pod, problem=REFUSED) for p in r.pods] if blind else r.pods)
        for r in some
    ]


def interleaved(first, second):
    return [round_ for pair in zip(first, second, strict=True) for round_ in pair]


def test_duplicate_late_and_swapped_rounds_are_dropped():
    clean = rounds()
    messy = [*clean[:50], clean[49], *clean[10:30], clean[51], clean[50], *clean[52:120], *clean[100:]]
    assert [f.to_event() for f in judge(messy)] == [f.to_event() for f in judge(clean)]


@pytest.mark.parametrize("index", [0, 40, 110])
@pytest.mark.parametrize("by_ms", [5 * YEAR_MS, -5 * YEAR_MS, 45_000])
def test_one_wild_timestamp_blinds_nothing(index, by_ms):
    some = rounds()
    some[index : index + 1] = shifted(some[index : index + 1], by_ms)
    findings = judge(some)
    assert story(findings) == STALL
    assert all(500 < second_of(finding) < 800 for finding in findings)


@pytest.mark.slow
@pytest.mark.parametrize("index", [40, 110])
@pytest.mark.parametrize("by_ms", [YEAR_MS, 3_600_000, 50_000, -5_000, -20_000, -3_600_000, -YEAR_MS])
def test_detection_goes_on_after_a_clock_is_stepped(index, by_ms):
    some = rounds()
    assert story(judge(some[:index] + shifted(some[index:], by_ms))) == STALL


def test_one_wild_sequence_number_blinds_nothing():
    some = rounds()
    some[40] = replace(some[40], sequence=10**9)
    assert story(judge(some)) == STALL


def test_a_restarted_scraper_resolves_nothing_and_repeats_nothing():
    some = rounds()
    again = [replace(r, scraper=Scraper("scraper-a", "boot-2"), sequence=r.sequence - 130) for r in some[130:]]
    assert story(judge(some[:110] + again)) == STALL


@pytest.mark.slow
@pytest.mark.parametrize("skew_ms", [0, 5_000, -5_000, 3_600_000, -3_600_000])
def test_a_pair_gives_each_finding_once(skew_ms):
    both = interleaved(rounds(), shifted(from_twin(rounds()), skew_ms))
    assert [f.to_event() for f in judge(both)] == [f.to_event() for f in judge(rounds())]


def test_a_twin_that_reaches_no_pod_is_not_followed_although_it_finishes_first():
    assert story(judge(interleaved(from_twin(rounds(), blind=True), rounds()))) == STALL


def test_the_twin_takes_over_when_the_followed_scraper_loses_the_pods():
    failing = from_twin(rounds()[:60]) + from_twin(rounds()[60:], blind=True)
    assert story(judge(interleaved(failing, rounds()))) == STALL


def test_the_twin_takes_over_when_the_followed_scraper_dies():
    assert story(judge(interleaved(rounds()[:105], from_twin(rounds()[:105])) + from_twin(rounds()[105:]))) == STALL


@pytest.mark.parametrize("blind", [False, True])
def test_a_late_backlog_changes_nothing(blind):
    some, twin = rounds(), from_twin(rounds(), blind)
    mixed = some[:150] + twin[:150] + interleaved(some[150:], twin[150:])
    assert [f.to_event() for f in judge(mixed)] == [f.to_event() for f in judge(some)]


def test_a_blind_twin_that_is_first_with_its_backlog_after_an_outage_is_not_followed():
    some = rounds()
    assert story(judge(some[:60] + from_twin(some[60:160], blind=True) + some[60:])) == STALL


def tick(fleet, first_second, last_second):
    return [
        f for second in range(first_second, last_second, 5) for f in fleet.on_tick(START_MS + second * 1000).findings
    ]


def test_silence_is_a_gap_that_keeps_incidents_open():
    some, fleet = rounds(), Fleet(Settings())
    findings = judge(some[:110], fleet=fleet) + tick(fleet, 550, 650) + judge(some[130:], fleet=fleet)
    assert story(findings)[:3] == [
        STALL[0],
        "telemetry_gap firing no_rounds warning",
        "telemetry_gap recovered",
    ]
    assert story(findings)[-1] == STALL[-1]
    assert len(fired(findings)) == 2


def test_time_without_ticks_is_no_silence():
    fleet = Fleet(Settings())
    judge(rounds()[:20], fleet=fleet)
    assert tick(fleet, 100, 105) + tick(fleet, 4000, 4030) == []


@pytest.mark.slow
def test_a_day_of_silence_expires_everything():
    fleet = Fleet(Settings())
    judge(rounds()[:110], fleet=fleet)
    assert story(tick(fleet, 550, 87_500))[1:] == [
        "telemetry_gap updated no_rounds critical",
        "engine_stall expired",
        "telemetry_gap expired",
    ]
    assert fleet.groups == {}


def test_a_twin_whose_clock_is_behind_takes_over_after_silence():
    some, fleet = rounds(), Fleet(Settings())
    findings = judge(some[:60], fleet=fleet)
    for round_ in from_twin(some[60:]):
        findings += judge(shifted([round_], -3_600_000), fleet=fleet) + fleet.on_tick(round_.time_ms).findings
    assert story(findings) == STALL
