"""A pod takes 30 ms between tokens and 200 ms to the first, for 1.6 requests a second. It changes at second 900."""

import pytest

from detectors.signals import Histogram
from tests.detectors.cases import alone, by_period, cause_of, counting, noisy, only, table, then, timeline, told
from tests.scenes import Router, at, during, fired, judge, pod, ramp, rounds_of

RULE = "latency_regression"


def changed(**values):
    usual = pod()
    return pod(**{n: then(getattr(usual, n, None) or getattr(usual.engines[0], n, 0), v) for n, v in values.items()})


def slower(factor):
    return {"gap_seconds": lambda s: 0.03 * at(factor, s), "pace": lambda s: 1 / at(factor, s)}


def picking(usual, seconds):
    return [pod(), Router(scheduling_seconds=then(usual, seconds))]


@table(
    ("cause", "parts", "quiet", "found"),
    {
        "two fifths slower": ("decode", lambda x: [changed(**slower(x))], 1.39, 1.41),
        "in each period": ("decode", lambda x: [changed(**slower(by_period(3, 3, x)))], 1.21, 1.24),
        "on the median pod": ("decode", lambda x: [changed(**slower(4)), changed(**slower(x))], 1.21, 1.24),
        "three fifths later": ("prefill", lambda x: [changed(first_token_seconds=x)], 0.315, 0.325),
        "beyond slower steps": ("prefill", lambda x: [changed(first_token_seconds=x, **slower(1.25))], 0.395, 0.405),
        "over enough requests": ("prefill", lambda x: [changed(first_token_seconds=1, pace=x)], 0.1, 0.11),
        "two seconds in the queue": (
            "queue",
            lambda x: [changed(waiting=1.6 * x, first_token_seconds=x + 0.2)],
            1.9,
            2.1,
        ),
        "and two first tokens": (
            "queue",
            lambda x: [pod(waiting=then(0, 1.6 * x), first_token_seconds=then(2, x + 2))],
            3.9,
            4.1,
        ),
        "50 ms for a pick": ("router", lambda x: picking(0.001, x), 0.05, 0.052),
        "and three times the usual": ("router", lambda x: picking(0.1, x), 0.29, 0.31),
        "for every pick": ("router", lambda x: picking(0.001, by_period(1, 1, x)), 0.05, 0.052),
    },
)
def test_where_a_regression_begins(cause, parts, quiet, found):
    assert [cause_of(alone(RULE, *parts(x), seconds=991)) for x in (quiet, found)] == [None, cause]


def before_the_engine(cpu=0.3, in_prefill=None, **values):
    rounds = counting(rounds_of([changed(**values)], 991, 30), cpu_seconds=then(0.3, cpu))
    for engine in (round_.pods[0].engines[0] for round_ in rounds if in_prefill):
        engine.prefill_seconds = Histogram(in_prefill * engine.finished, engine.finished)
    return judge(rounds, only(RULE))


LATE = {"first_token_seconds": 1}


@table(
    ("values", "one", "other"),
    {
        "its core is full": (lambda x: {"cpu": x, **LATE}, (0.84, "prefill"), (0.86, "api_server")),
        "it holds ten clients": (lambda x: {"extra_clients": x, **LATE}, (9.9, "prefill"), (10.1, "api_server")),
        "more than the engine": (
            lambda x: {"extra_clients": x, "running": 20, **LATE},
            (19, "prefill"),
            (21, "api_server"),
        ),
        "unless prefill takes half": (
            lambda x: {"cpu": 1, "in_prefill": x, **LATE},
            (0.51, "prefill"),
            (0.49, "api_server"),
        ),
        "unclocked, by both signs": (lambda x: {"cpu": x, "extra_clients": 12}, (0.84, None), (0.86, "api_server")),
        "for two seconds each": (lambda x: {"cpu": 1, "extra_clients": x, "pace": 5}, (15, None), (17, "api_server")),
    },
)
def test_when_the_api_server_is_blamed(values, one, other):
    assert [(x, cause_of(before_the_engine(**values(x)))) for x, _ in (one, other)] == [one, other]


def test_what_a_busy_api_server_tells():
    (finding,) = before_the_engine(cpu=0.95, extra_clients=25, **LATE)
    keys = ("first_token_seconds", "usual_first_token_seconds", "held_clients")
    assert (finding.diagnosis.cause, [finding.diagnosis.evidence[key] for key in keys]) == ("api_server", [1, 0.2, 25])
    assert (told(finding)[0], finding.diagnosis.evidence["api_server_cpu_share"]) == (870, 0.95)


def test_a_queue_is_left_to_the_rule_that_says_why():
    def beside(*others):
        queueing = changed(waiting=lambda second: 5 + ramp(900, 9999, 0.5)(second), first_token_seconds=9)
        return fired(judge(rounds_of([queueing], 1100, 15), only(RULE, *others)))

    assert (beside(), [rule for rule, _ in beside("queue_growth")]) == ([(RULE, "queue")], ["queue_growth"])


def test_slow_steps_are_told_beside_a_growing_queue():
    rounds = rounds_of([changed(waiting=ramp(900, 9999, 0.5), **slower(2))], 1100, 15)
    assert (RULE, "decode") in fired(judge(rounds, only(RULE, "queue_growth")))


def test_a_pod_that_is_unlike_its_peers_hides_no_regression_of_the_rest():
    outliers = [pod(**slower(then(1, 3, 700))) for _ in range(2)]
    rounds = rounds_of([*outliers, changed(**slower(1.5)), changed(**slower(1.5))], 1100, 30)
    (finding,) = (each for each in judge(rounds, only(RULE, "replica_outlier")) if each.rule == RULE)
    assert finding.diagnosis.evidence["token_gap_seconds"] == 0.045


def test_a_burst_that_is_being_worked_off_is_no_regression():
    assert alone(RULE, changed(waiting=lambda second: max(0, 1100 - second), first_token_seconds=9), seconds=1090) == []


def test_it_ends_only_within_half_of_the_margin():
    findings = alone(RULE, changed(**slower(then(2, then(1.2, 1.17, 1500), 1200))), seconds=1800)
    assert timeline(findings) == [(960, "warning"), (1560, "recovered")]


@table(
    ("parts", "key", "before", "now"),
    {
        "decode": (lambda: [changed(**slower(2))], "token_gap_seconds", "30 ms", 0.06),
        "prefill": (lambda: [changed(**LATE)], "first_token_seconds", "200 ms", 1),
        "queue": (lambda: [changed(waiting=8, first_token_seconds=5.2)], "first_token_seconds", "200 ms", 5.2),
        "router": (lambda: picking(0.001, 0.3), "router_seconds", "1 ms", 0.3),
    },
)
def test_what_is_learned_as_the_new_normal_has_not_recovered(parts, key, before, now):
    last = alone(RULE, *parts(), seconds=6000, interval=60)[-1]
    assert (last.resolution, last.diagnosis.evidence[key]) == ("superseded", now)
    assert f"was {before}" in last.diagnosis.summary


@pytest.mark.parametrize("seed", range(3))
def test_the_learned_spread_tells_a_regression_from_a_latency_that_always_swings(seed):
    def found_at(usual):
        first_token = during(0, 2400, noisy(usual, 0.05, seed), 0.4)
        return [second for second, _ in timeline(alone(RULE, pod(first_token_seconds=first_token), seconds=2600))]

    assert (found_at(0.2), found_at(by_period(*[0.15] * 5, *[0.27] * 5))) == ([2460], [])


def test_the_api_server_keeps_the_blame_while_its_last_clients_wait():
    rounds = counting(rounds_of([changed(**LATE)], 1400, 30), cpu_seconds=during(900, 1100, 0.95, 0.3))
    assert [finding.diagnosis.cause for finding in judge(rounds, only(RULE))] == ["api_server"]


def test_a_queue_that_is_gone_or_a_batch_jobs_own_is_no_regression():
    gone = changed(waiting=lambda second: 9 * (second % 30 != 0), first_token_seconds=5)
    job = pod(running=then(during(780, 900, 0, 8), 8), waiting=then(0, 9), first_token_seconds=then(0.2, 5.8))
    assert alone(RULE, gone, interval=10) == alone(RULE, job) == []


def test_an_idle_period_is_no_recovery():
    assert timeline(alone(RULE, pod(running=during(1200, 1230, 0, 8), **slower(then(1, 2))), seconds=1800)) == [
        (960, "warning")
    ]


def test_a_busy_api_servers_evidence_is_what_its_summary_says():
    (finding,) = before_the_engine(cpu=0.95, extra_clients=25, first_token_seconds=by_period(1, 2, 3))
    _, summary, numbers = told(finding)
    assert f"{numbers['first_token_seconds']:.1f} s" in summary
    assert numbers["held_clients"] == 25
