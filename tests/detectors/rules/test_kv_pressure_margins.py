import pytest

from tests.detectors.cases import alone, cause_of, diagnosed, table, then, timeline, unmentioned
from tests.scenes import Engine, Pod, during, pod

RULE = "kv_pressure"


def played(one, seconds=300, interval=10, **settings):
    return alone(RULE, one, seconds=seconds, interval=interval, **settings)


def preempting(cache=0.9, rate=1, until=9999):
    return {"cache": cache, "preemptions_per_second": during(100, until, rate, 0)}


@table(
    ("cause", "values", "quiet", "found"),
    {
        "about full": ("preemptions", lambda x: preempting(cache=x), 0.79, 0.81),
        "for a minute": ("preemptions", lambda x: preempting(until=x), 160, 170),
        "five times": ("preemptions", lambda x: preempting(rate=x, until=170), 0.08, 0.09),
        "nearly full": ("sustained_full", lambda x: {"cache": x}, 0.95, 0.96),
        "for ten minutes": ("sustained_full", lambda x: {"cache": then(0.99, 0.5, x)}, 600, 610),
    },
)
def test_where_pressure_begins(cause, values, quiet, found):
    assert [cause_of(played(pod(**values(x)), 640)) for x in (quiet, found)] == [None, cause]


@pytest.mark.parametrize(("cache", "ended_at"), [(0.5, 270), (0.9, 310), (0.97, None)])
def test_a_lull_is_no_relief_while_the_cache_stays_full(cache, ended_at):
    findings = played(pod(**preempting(then(0.9, cache, 200), until=200)), 400)
    assert next((second for second, what in timeline(findings) if what == "recovered"), None) == ended_at


def test_the_engine_that_preempts_most_is_told():
    engines = [Engine(), Engine(**preempting()), Engine(**preempting(rate=2), waiting=3)]
    finding = played(Pod(engines))[0]
    numbers = {"kv_usage": 0.9, "running": 8, "waiting": 3, "preemptions": 120, "window_seconds": 60}
    assert diagnosed(finding) == (100, "preemptions", numbers)
    assert not unmentioned(finding, "engine 2 of chat-0", "90%", "120 requests", "60 s")


def test_what_a_full_cache_tells():
    finding = played(pod(cache=then(0.5, 0.98, 50)), full_seconds=180)[0]
    numbers = {"kv_usage": 0.98, "running": 8, "waiting": 0, "full_seconds": 180}
    assert diagnosed(finding) == (50, "sustained_full", numbers)
    assert not unmentioned(finding, "chat-0", "95%", "3 min")


def leaking(second):
    return max(0, second - 300) / 3000 + 0.001


def test_cache_that_an_idle_engine_holds_ever_more_of_is_a_leak_until_half_of_it_is_back():
    findings = played(pod(running=0, cache=then(leaking, then(0.065, 0.055, 1200), 900)), 1500, 30)
    assert timeline(findings) == [(720, "warning"), (1320, "recovered")]
    assert diagnosed(findings[0]) == (
        300,
        "leak",
        {"kv_usage": 0.141, "running": 0, "waiting": 0, "leaked_share": 0.141, "window_seconds": 420},
    )


def test_a_floor_that_stands_is_no_leak_and_a_restart_forgets_a_rise():
    assert played(pod(running=0, cache=0.4), 900, 30) == []
    assert played(pod(running=then(8, 0, 30), cache=leaking, restarts_at=(660,)), 900, 30) == []


def test_a_leak_over_hours_is_seen_from_its_beginning():
    findings = played(pod(running=0, cache=lambda second: 0.02 + second / 80_000), 10_600, 60)
    assert "up from 2% in 2 h" in findings[0].diagnosis.summary
