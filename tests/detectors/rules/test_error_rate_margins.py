"""Each pod answers 100 requests a second, unless the case says otherwise."""

import pytest

from tests.detectors.cases import alone, counting, diagnosed, only, table, then, timeline, unmentioned
from tests.scenes import Router, at, fired, judge, pod, rounds_of

RULE = "error_rate"
BAD, FAILED = "http_client_errors", "http_server_errors"


def answering(*pods, beside=(), seconds=300):
    """For each pod: the status of its errors, their share, and perhaps its requests a second."""
    rounds = rounds_of([*(pod() for _ in pods), *beside], seconds, 30)
    for number, (status, share, rate) in enumerate((*each, 100)[:3] for each in pods):
        rates = {
            status: lambda second, share=share, rate=rate: rate * at(share, second),
            "http_requests": lambda second, share=share, rate=rate: rate * (1 - at(share, second)),
        }
        counting(rounds, f"chat-{number}", **rates)
    return judge(rounds, only(RULE))


def severity(findings):
    return findings[-1].diagnosis.severity if findings else None


@table(
    ("pods", "one", "other"),
    {
        "5xx": (lambda x: [(FAILED, x)], (0.052, None), (0.054, "warning")),
        "5xx among few requests may be chance": (lambda x: [(FAILED, x, 0.5)], (0.09, None), (0.1, "warning")),
        "a page": (lambda x: [(FAILED, x)], (0.204, "warning"), (0.206, "critical")),
        "4xx alone": (lambda x: [(BAD, x)], (0.84, None), (0.86, "warning")),
        "nothing else, after it had served": (lambda x: [(BAD, then(0, x, 90))], (0.99, "warning"), (1, "critical")),
        "nothing else, ever": (lambda x: [(BAD, x)], (0, None), (1, "warning")),
        "4xx beside a clean peer": (lambda x: [(BAD, x), (BAD, 0)], (0.154, None), (0.16, "warning")),
        "beside one with some": (lambda x: [(BAD, x), (BAD, 0.1)], (0.362, None), (0.37, "warning")),
        "by the better half": (lambda x: [(BAD, 0.5), (BAD, x), (BAD, 0.3)], (0.2, None), (0.1, "warning")),
        "most of them": (lambda x: [(BAD, x), (BAD, 0)], (0.5, "warning"), (0.52, "critical")),
        "on all pods alike": (lambda x: [(BAD, x), (BAD, x)], (0.84, None), (0.86, "warning")),
    },
)
def test_where_errors_begin_to_count(pods, one, other):
    assert [(x, severity(answering(*pods(x)))) for x, _ in (one, other)] == [one, other]


@pytest.mark.parametrize(
    "source",
    [lambda x: [pod(error_share=x)], lambda x: [pod(), Router(requests_per_second=1.6, error_share=x)]],
    ids=["engines", "router"],
)
def test_a_groups_share_over_the_limit_may_be_chance(source):
    assert [bool(alone(RULE, *source(share), seconds=400)) for share in (0.07, 0.08)] == [False, True]


def test_a_pod_that_fails_fast_is_named_with_the_traffic_that_it_draws():
    (finding,) = answering((BAD, 0.6, 30), (BAD, 0.1, 10))
    assert diagnosed(finding) == (
        0,
        "http_errors",
        {"error_share": 0.6, "errors": 1080, "requests": 1800, "window_seconds": 60}
        | {"client_errors": 1080, "peers_error_share": 0.1, "traffic_share": 0.75},
    )


def test_with_half_of_the_traffic_that_is_not_worth_saying():
    (finding,) = answering((FAILED, 0.5), (FAILED, 0))
    assert not unmentioned(finding, "chat-0", "50%", "6000", "5xx")
    assert finding.diagnosis.evidence.get("traffic_share") is None
    assert finding.diagnosis.summary.count("%") == 1


@pytest.mark.parametrize(("others", "culprit"), [(0.12, "chat-0"), (0.13, None)])
def test_errors_too_few_on_any_pod_are_the_groups_and_name_a_pod_with_four_fifths(others, culprit):
    (finding,) = answering((FAILED, 1, 0.1), (FAILED, others * 2, 0.1))
    assert (finding.scope, finding.to_event()["data"]["pod"]) == ("group", culprit)


@pytest.mark.parametrize(("at_router", "cause"), [(0.45, "http_errors"), (0.55, "router_errors")])
def test_one_fault_is_the_pods_incident_if_they_account_for_half_and_else_the_groups(at_router, cause):
    findings = answering((FAILED, 0.5), (FAILED, 0), beside=[Router(requests_per_second=200, error_share=at_router)])
    assert fired(findings) == [(RULE, cause)]


def test_a_share_that_falls_a_little_below_a_limit_changes_nothing():
    shares = [0.5, 0.16, 0.16, 0.06, 0.04, 0.04, 0.01]
    findings = answering((FAILED, lambda second: shares[second // 150]), seconds=1050)
    assert [(second // 150, state) for second, state in timeline(findings)] == [
        (0, "critical"),
        (3, "warning"),
        (6, "recovered"),
    ]


def test_a_pods_errors_that_ebb_are_no_second_incident_for_the_group():
    assert fired(answering((FAILED, then(0.11, 0.031, 300)), seconds=600)) == [(RULE, "http_errors")]


def test_pods_cannot_clear_what_a_router_that_is_gone_has_seen():
    rounds = rounds_of([pod(), Router(error_share=0.1)], 600, 30)
    for round_ in rounds[5:]:
        round_.routers = []
    assert [finding.status for finding in judge(rounds, only(RULE))] == ["firing"]
