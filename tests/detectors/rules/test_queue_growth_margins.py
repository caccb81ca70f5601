"""From second 100 a pod's queue grows by a request a second. It finishes 1.6 a second, unless the case says so."""

import pytest

from detectors.signals import Histogram
from tests.detectors.cases import alone, counting, only, table, then, timeline, told
from tests.scenes import Engine, Pod, cycle, during, judge, pod, ramp, rounds_of, second_of

RULE = "queue_growth"
GROWS = ramp(100, 9999, 1)


def played(*pods, seconds=200, **settings):
    return alone(RULE, *pods, seconds=seconds, interval=5, **settings)


@table(
    ("values", "paged_at"),
    {
        "at a wait of two minutes": ({}, 295),
        "which it must have lasted": ({"pace": 0.25}, 225),
        "with next to nothing served, after five": ({"pace": 0.001}, 405),
        "as behind long prompts": ({"pace": 0.25, "running": then(20, 8, 50), "prompt_ratio": 100}, 405),
    },
)
def test_when_it_pages(values, paged_at):
    assert timeline(played(pod(waiting=GROWS, **values), seconds=420)) == [(150, "warning"), (paged_at, "critical")]


@table(
    ("seconds", "expected"),
    {"noise is no growth": (400, ["warning"]), "but a long wait that lasts pages": (1000, ["warning", "critical"])},
)
def test_a_level_queue_pages_only_after_five_minutes(seconds, expected):
    slowing = pod(waiting=then(GROWS, lambda second: 100 + second // 40 % 4, 200), pace=then(1, 0.4, 250))
    assert [f.diagnosis.severity for f in played(slowing, seconds=seconds)] == expected


@pytest.mark.parametrize(("gave_up", "causes"), [(0, ["concurrency_cap", "prefill"]), (9, ["concurrency_cap"])])
def test_answers_that_are_cut_short_are_no_long_prompts(gave_up, causes):
    storm = pod(
        waiting=GROWS, running=then(8, 5, 160), prompt_ratio=then(2, 30, 160), pace=3, gave_up_per_second=gave_up
    )
    assert [f.diagnosis.cause for f in played(storm, seconds=300)] == causes


def test_a_page_stays_down_to_half_of_the_wait_and_the_incident_until_the_queue_is_gone():
    depth = then(GROWS, then(97, then(95, 0, 500), 400), 300)
    assert timeline(played(pod(waiting=depth), seconds=600))[1:] == [
        (295, "critical"),
        (420, "warning"),
        (535, "recovered"),
    ]


def test_a_draining_queue_keeps_the_cause_that_made_it():
    depth = then(GROWS, lambda second: 300 - second, 200)
    findings = played(pod(waiting=depth, cache=then(0.2, 0.95, 260)), seconds=300)
    assert [f.diagnosis.cause for f in findings] == ["concurrency_cap"]


@table(
    ("values", "quiet", "found"),
    {
        "ten rejections in a minute": (lambda x: (5, x), 0.16, 0.17),
        "in more than a third of the readings": (lambda x: (5, cycle(*[9] * x, *[0] * (12 - x))), 4, 5),
        "with a queue for 45 s": (lambda x: (during(100, x, 5, 0), 9), 145, 150),
    },
)
def test_a_queue_limit_turns_growth_into_rejections(values, quiet, found):
    def is_found(waiting, rejected):
        return bool(judge(counting(rounds_of([pod(running=2, waiting=waiting)], 200), rejected=rejected), only(RULE)))

    assert [is_found(*values(x)) for x in (quiet, found)] == [False, True]


def test_a_full_queue_that_rejects_requests_is_no_batch_job():
    rounds = rounds_of([pod(running=then(8, 32, 100), waiting=then(0, 64, 100))], 400)
    assert judge(counting(rounds, rejected=then(0, 5, 100)), only(RULE)) != []


@table(
    ("peers", "queueing", "first_advice"),
    {
        "alone": ([], 0, "Add "),
        "no peer queues": ([0, 0], 0, "Route new requests away"),
        "one does": ([3, 0], 1, "Add "),
        "all do": ([3, 3, 3], 3, "Add "),
    },
)
def test_what_it_says_of_the_peers(peers, queueing, first_advice):
    bad = played(pod(waiting=GROWS), *(pod(waiting=each) for each in peers))[0].diagnosis
    assert (bad.evidence["peers"], bad.evidence["peers_queueing"], len(bad.affected)) == (
        len(peers),
        queueing,
        queueing,
    )
    assert bad.advice.recommendations[0].startswith(first_advice)


def test_of_several_engines_the_longest_queue_is_told():
    bad = played(Pod([Engine(waiting=GROWS), Engine(waiting=ramp(100, 999, 2)), Engine()]))[0].diagnosis
    assert (bad.evidence["waiting"], bad.evidence["growth_per_second"], "engine 1" in bad.summary) == (100, 2, True)


def test_the_evidence_splits_a_requests_time():
    rounds = rounds_of([pod(waiting=GROWS)], 200)
    for engine in (round_.pods[0].engines[0] for round_ in rounds):
        engine.queue_seconds, engine.request_seconds = (
            Histogram(n * engine.finished, engine.finished) for n in (3, 10)
        )
    numbers = told(judge(rounds, only(RULE))[0])[2]
    assert (numbers["queue_seconds"], numbers["service_seconds"]) == (3, 7)


@pytest.mark.parametrize(("pods", "is_found"), [(5, False), (6, True)])
def test_the_median_of_a_large_group_shows_a_rise_that_is_lost_in_each_pod(pods, is_found):
    def jittery(number):
        return lambda second: GROWS(second) and (0 if second // 5 % 6 == number else GROWS(second))

    assert bool(played(*(pod(waiting=jittery(number)) for number in range(pods)))) is is_found


@pytest.mark.parametrize(("depth", "announced_at"), [(1, 150), (2, 180)])
def test_the_first_pod_waits_for_a_peer_whose_queue_is_filling(depth, announced_at):
    assert second_of(played(pod(waiting=GROWS), pod(waiting=then(0, depth, 150)))[0]) == announced_at


@pytest.mark.parametrize(("admits", "found_at"), [(2, 150), (0, 255)])
def test_an_engine_that_runs_dry_is_left_to_become_a_stall_for_a_while(admits, found_at):
    running_dry = pod(waiting=GROWS, running=then(8, 3, 100), prompt_ratio=then(2, admits, 100))
    assert second_of(played(running_dry, seconds=300)[0]) == found_at


def test_an_engine_at_its_cap_is_not_running_dry():
    capped = pod(waiting=GROWS, running=then(100, 99, 100), prompt_ratio=0)
    assert second_of(played(capped)[0]) == 150


def test_a_growing_queue_takes_a_new_cause_but_not_an_unknown_one():
    changing = pod(waiting=GROWS, running=then(8, 3, 160), cache=then(0.2, 0.95, 300), pace=9)
    assert [f.diagnosis.cause for f in played(changing, seconds=450)] == ["concurrency_cap", "kv_cache"]


@pytest.mark.parametrize(("pace", "wait"), [(0.069, None), (0.07, 446.429)])
def test_a_wait_is_projected_from_five_departures(pace, wait):
    assert played(pod(waiting=GROWS, pace=pace))[0].diagnosis.evidence.get("expected_wait_seconds") == wait


@pytest.mark.parametrize(("calls_per_second", "opens"), [(1.6, True), (0.2, False)])
def test_a_few_calls_of_many_inputs_are_no_queue(calls_per_second, opens):
    rounds = rounds_of([pod(waiting=lambda second: min(max(0, second - 100) / 2, 50))], 240)
    assert bool(judge(counting(rounds, http_requests=calls_per_second), only(RULE))) == opens


@pytest.mark.parametrize("pods", [1, 8])
@pytest.mark.parametrize(("depth", "opens"), [(45, False), (60, True)])
def test_calls_of_two_inputs_take_five_times_the_depth_alone_or_in_a_large_group(pods, depth, opens):
    def growing():
        return pod(waiting=lambda second: min(max(0, second - 100) / 2, depth), http_requests=lambda s: 0.8 * s)

    assert bool(judge(rounds_of([growing() for _ in range(pods)], 240), only(RULE))) == opens
