import random

import pytest

from detectors.diagnosis.failures import Counts, at_router, by_period, failing_unlike_peers, is_failing, server_errors
from detectors.window.router import RouterPeriod
from tests.detectors.cases import alone, counting, table, then
from tests.detectors.cases import by_period as in_turn
from tests.detectors.diagnosis.watching import facts_after
from tests.scenes import pod, rounds_of


def answering(*rates):
    """For each pod: its 2xx, 4xx and 5xx a second."""
    rounds = rounds_of([pod() for _ in rates], 130, 10)
    for number, (good, bad, failed) in enumerate(rates):
        counting(rounds, f"chat-{number}", http_requests=good, http_client_errors=bad, http_server_errors=failed)
    return facts_after(rounds)


def test_counts_add_up_over_pods_and_name_those_with_errors():
    pods = answering((8, 1, 1), (10, 0, 0)).window.answering
    assert by_period(pods, server_errors) == [Counts(600, {"chat-0": 30})] * 4


def test_a_routers_errors_leave_out_the_4xx_that_it_passed_on():
    routed = [RouterPeriod(300, {"ModelServerError": 40, "NoEndpoint": 5}), RouterPeriod(300, {"ModelServerError": 30})]
    found = at_router(routed, answering((9, 1, 0)).window.answering)
    assert found == [Counts(300, {"ModelServerError": 10, "NoEndpoint": 5}), Counts(300, {})]


@table(
    ("rates", "expected"),
    {
        "4xx and 5xx count together": ((7, 1.5, 1.5), True),
        "a small share": ((19, 1, 0), False),
        "all of a few requests": ((0, 0, 0.2), True),
        "one or two requests": ((0, 0, 0.04), False),
        "more than a minute ago": ((1, then(9, 0, 40), 0), False),
    },
)
def test_whether_a_pod_is_failing(rates, expected):
    assert is_failing(*answering(rates).window.answering) is expected


@pytest.mark.parametrize(
    ("errors", "unlike"), [((80, 30, 30), {"chat-0"}), ((40, 30, 30), set()), ((0, 50), {"chat-1"})]
)
def test_errors_that_all_pods_have_single_out_none(errors, unlike):
    facts = answering(*((100 - each, each, 0) for each in errors))
    assert {each.name for each in failing_unlike_peers(facts)} == unlike


@pytest.mark.parametrize(("empty", "finished", "unlike"), [(5, 10, True), (0.5, 10, False), (0.04, 0.04, False)])
def test_answers_that_end_at_once_count_as_failures(empty, finished, unlike):
    rounds = counting(rounds_of([pod(), pod()], 130, 10), empty_answers=empty, finished=finished)
    assert bool(failing_unlike_peers(facts_after(rounds))) is unlike


def opens(requests, *shares):
    """Whether these shares of failures, one for each period, open an incident. The limit is 5%."""
    one = pod(running=requests / 6, error_share=in_turn(0, *shares))
    return bool(alone("error_rate", one, seconds=30 * len(shares) + 1))


@table(
    ("requests", "shares", "expected"),
    {
        "over the limit, but by chance": (50, [0.07] * 2, False),
        "beyond chance": (50, [0.2] * 2, True),
        "a little is enough among many requests": (10_000, [0.07] * 2, True),
        "a mild share shows over more periods": (200, [0.07] * 6, True),
        "one burst": (50, [0, 1, 0], False),
        "too few requests": (3, [1, 1], False),
    },
)
def test_which_counts_of_failures_open_an_incident(requests, shares, expected):
    assert opens(requests, *shares) is expected


@pytest.mark.parametrize(("share", "least", "most"), [(0.025, 0, 2), (0.25, 38, 40)])
def test_in_noise_a_low_share_seldom_opens_an_incident_and_a_high_share_mostly_does(share, least, most):
    chance = random.Random(1)
    runs = ([sum(chance.random() < share for _ in range(30)) / 30 for _ in range(6)] for _ in range(40))
    assert least <= sum(opens(30, *run) for run in runs) <= most
