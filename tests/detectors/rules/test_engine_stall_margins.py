"""An engine that runs 8 requests makes its last progress at second 95, unless the case says otherwise."""

import math

import pytest

from tests.detectors.cases import alone, cause_of, diagnosed, only, table, then, timeline
from tests.scenes import Engine, Pod, during, judge, pod, ramp, rounds_of

RULE = "engine_stall"
HANGS = then(1, 0, 100)


def played(one, seconds=300, **settings):
    return alone(RULE, one, seconds=seconds, interval=5, **settings)


def frozen(*spans):
    return lambda second: 0 if any(start <= second < end for start, end in spans) else 1


def gathering(*spans):
    return lambda second: sum(3 + (second - start) * 2 // 5 for start, end in spans if start <= second < end)


def test_a_gap_between_two_scrapes_is_no_stall():
    rounds = rounds_of([pod(pace=HANGS)], 200)
    seen_once = rounds[:20] + rounds[29:30]
    assert judge(seen_once, only(RULE)) == []
    assert timeline(judge(seen_once + rounds[30:31], only(RULE))) == [(150, "warning")]


def test_its_times_can_be_set():
    findings = played(pod(pace=HANGS), warning_seconds=40, critical_seconds=60)
    assert timeline(findings) == [(135, "warning"), (155, "critical")]


def test_a_moving_cache_excuses_it_up_to_the_longest_prefill():
    prefilling = pod(pace=HANGS, cache=lambda second: second / 1000)
    assert timeline(played(prefilling, max_prefill_seconds=100))[0] == (195, "warning")


@table(
    ("values", "ending", "confidence", "stuck"),
    {
        "one more client": ({"extra_clients": then(0, 1, 100)}, "8 requests running", "high", 1),
        "two": ({"extra_clients": then(0, 2, 100)}, "2 more clients are waiting for an answer", "high", 2),
        "six have gone": ({"extra_clients": then(0, -6, 100)}, "8 requests running", "high", 0),
        "seven": ({"extra_clients": then(0, -7, 100)}, "so the gauges may be stale", "low", 0),
        "some deferred": ({"running": then(8, 0, 100), "waiting": 5, "deferred": 4}, "waiting, 4 deferred", "high", 0),
        "all deferred": ({"running": then(8, 0, 100), "waiting": 5, "deferred": 5}, "waiting, all deferred", "high", 0),
    },
)
def test_what_it_says_of_the_clients(values, ending, confidence, stuck):
    bad = played(pod(pace=HANGS, **values))[0].diagnosis
    assert (bad.summary[-len(ending) :], bad.confidence, bad.evidence["stuck_clients"]) == (ending, confidence, stuck)


@pytest.mark.parametrize(("left_at", "last"), [(100, "warning"), (130, "critical")])
def test_it_pages_only_if_clients_were_seen_to_wait(left_at, last):
    assert timeline(played(pod(pace=HANGS, extra_clients=then(0, -8, left_at))))[-1][1] == last


@table(
    ("values", "ended"),
    {
        "a warning waits for the stall to come back": ({"pace": frozen((100, 150))}, (270, "recovered")),
        "for two minutes at most": ({"pace": frozen((50, 130))}, (260, "recovered")),
        "a page does not": ({"pace": frozen((100, 200))}, (210, "recovered")),
        "gauges that return to idle": ({"pace": HANGS, "running": then(8, 0, 200)}, (210, "recovered")),
        "a queue gone for a minute": (
            {"running": then(8, 0, 100), "waiting": during(100, 200, 3, 0)},
            (265, "recovered"),
        ),
        "a restart into an idle engine": (
            {"running": then(8, 0, 100), "waiting": during(100, 200, 3, 0), "restarts_at": (200,)},
            (215, "restarted"),
        ),
    },
)
def test_when_it_ends(values, ended):
    assert timeline(played(pod(**values)))[-1] == ended


THRICE = ((100, 110), (150, 165), (200, 210))
LULLS = ((100, 115), (150, 165), (200, 215))


def test_short_freezes_that_come_back_are_one_incident():
    findings = played(pod(pace=frozen(*THRICE)), 600)
    assert timeline(findings) == [(200, "warning"), (485, "recovered")]
    assert diagnosed(findings[0]) == (
        95,
        "intermittent",
        {"freezes": 3, "longest_freeze_seconds": 15, "frozen_seconds": 30},
    )


@table(
    ("values", "causes"),
    {
        "twice": ({"pace": frozen(*THRICE[:2])}, []),
        "one request at a time": ({"pace": frozen(*THRICE), "running": 1}, []),
        "one, while clients gather": (
            {"pace": frozen(*THRICE), "running": 1, "extra_clients": gathering(*THRICE)},
            ["intermittent"],
        ),
        "one long prompt, while they do": (
            {"pace": frozen(*THRICE), "running": 1, "extra_clients": gathering(*THRICE), "cache": lambda s: s / 999},
            [],
        ),
        "one long answer": ({"pace": frozen(*THRICE), "running": 1, "answer_length": math.inf}, ["intermittent"]),
        "while idle": ({"running": frozen(*LULLS), "extra_clients": gathering(*LULLS)}, ["intermittent"]),
        "a pool that grows in each lull": (
            {
                "running": frozen(*LULLS),
                "extra_clients": lambda s: 2 * sum(not frozen(*LULLS)(t) for t in range(0, int(s) + 1, 5)),
            },
            [],
        ),
        "an API server that is out of CPU": (
            {"running": frozen(*LULLS), "extra_clients": gathering(*LULLS), "cpu_share": 1},
            [],
        ),
        "embeddings": ({"running": frozen(*LULLS), "extra_clients": gathering(*LULLS), "answer_length": 1 / 150}, []),
        "gauges that may lag": ({"pace": frozen(*THRICE), "dialect": "sglang"}, []),
        "with a restart between": ({"pace": frozen(*THRICE), "restarts_at": (125,)}, []),
        "two stalls": ({"pace": frozen((50, 80), (200, 230))}, ["no_progress", "intermittent"]),
    },
)
def test_which_freezes_are_intermittent(values, causes):
    assert [f.diagnosis.cause for f in played(pod(**values)) if f.status == "firing"] == causes


def test_a_freeze_that_lasts_pages_and_after_twice_as_long_is_a_hang():
    findings = played(pod(pace=frozen(*THRICE[:2], (200, 999))), 450)
    assert timeline(findings) == [(200, "warning"), (285, "critical"), (395, "critical")]
    assert [f.diagnosis.cause for f in findings] == ["intermittent", "intermittent", "no_progress"]


def test_a_freeze_minutes_after_the_others_is_the_same_incident():
    assert timeline(played(pod(pace=frozen(*THRICE, (450, 460))), 600)) == [(200, "warning")]


def test_clients_on_an_idle_engine_are_one_more_freeze():
    one = pod(pace=frozen(*THRICE), running=during(230, 290, 0, 8), extra_clients=ramp(235, 290, 1))
    assert timeline(played(one, 500)) == [(200, "warning")]


def test_an_idle_hang_after_freezes_pages_and_is_dated_from_its_own_start():
    one = pod(pace=frozen(*THRICE), running=then(8, 0, 230), gave_up_per_second=then(0, 1, 235))
    last = played(one, 400)[-1].diagnosis
    assert (last.cause, last.severity, last.evidence["flat_seconds"]) == ("idle_with_clients", "critical", 90)


def test_a_stall_on_deferred_requests_waits_five_minutes_for_the_next():
    queue = during(100, 200, 3, 0)
    findings = played(pod(running=during(100, 200, 0, 8), waiting=queue, deferred=queue), 600)
    assert timeline(findings)[-1] == (510, "recovered")


@pytest.mark.parametrize(
    ("dialect", "is_python"), [("vllm", True), ("sglang", True), ("tgi", False), ("llama.cpp", False)]
)
def test_py_spy_is_advised_only_for_a_python_server(dialect, is_python):
    advice = played(pod(pace=HANGS, dialect=dialect))[0].diagnosis.advice
    assert ("py-spy" in " ".join(advice.recommendations)) is is_python


def idle(**values):
    return pod(running=then(8, 0, 50), **values)


UNEVENLY = during(100, 999, lambda second: (second - 95) ** 2 // 25, 0)


@table(
    ("values", "severities"),
    {
        "a pool on a timer": ({"extra_clients": ramp(100, 999, 1)}, ["info"]),
        "clients that come unevenly": ({"extra_clients": UNEVENLY}, ["warning"]),
        "and that give up": ({"http_requests": UNEVENLY}, ["warning", "critical"]),
    },
)
def test_clients_on_an_idle_engine_page_only_once_they_give_up(values, severities):
    assert [what for _, what in timeline(played(idle(**values)))] == severities


@table(
    ("values", "cause", "leads_with"),
    {
        "a hang": ({"http_requests": UNEVENLY}, "idle_with_clients", "The engine hung"),
        "a pool": ({"extra_clients": ramp(100, 999, 1)}, "idle_with_clients", "A gateway's pool"),
        "a full core": ({"http_requests": UNEVENLY, "cpu_share": 1}, "api_server_busy", "The API server is out of CPU"),
    },
)
def test_clients_on_an_idle_engine_are_put_down_to_what_the_evidence_shows(values, cause, leads_with):
    bad = played(idle(**values))[-1].diagnosis
    assert (bad.cause, bad.advice.likely_causes[0][: len(leads_with)]) == (cause, leads_with)


def test_what_an_idle_hang_tells():
    assert diagnosed(played(idle(extra_clients=UNEVENLY, http_requests=then(100, 102, 110)))[0]) == (
        100,
        "idle_with_clients",
        {"running": 0, "waiting": 0, "flat_seconds": 20, "stuck_clients": 25, "gave_up": 2},
    )


@table(
    ("values", "ends"),
    {
        "works": ({"running": then(0, 8, 200)}, True),
        "sleeps": ({"running": 0, "awake": then(True, False, 200)}, True),
        "only queues": ({"running": 0, "waiting": then(0, 1, 200)}, False),
    },
)
def test_a_pods_idle_hang_ends_once_an_engine(values, ends):
    findings = played(Pod([Engine(running=0), Engine(**values)], extra_clients=UNEVENLY))
    assert cause_of(findings) == "idle_with_clients"
    assert any(f.resolution == "recovered" for f in findings if f.subject.engine is None) is ends
