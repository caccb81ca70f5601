"""error_rate from the pods' own HTTP statuses. A pod finishes 1.6 requests a second."""

import pytest

from tests.detectors.faults import fault, late
from tests.scenes import Router, during, fired, play, pod, story


def rejecting(when=fault):
    return pod(running=when(0, 8), client_errors_per_second=when(6, 0))


@pytest.mark.parametrize("when", [fault, late])
def test_a_pod_that_rejects_everything_is_named_and_is_neither_starved_nor_fine(when):
    (found,) = (
        f
        for f in play(pod(running=when(2, 8)), pod(running=when(2, 8)), rejecting(when), seconds=1400)
        if not f.sequence
    )
    assert (found.rule, found.subject.pod, found.diagnosis.severity) == ("error_rate", "chat-2", "critical")
    numbers = found.diagnosis.evidence
    assert (numbers["client_errors"], numbers["peers_error_share"]) == (numbers["errors"], 0)
    assert 0.69 < numbers["traffic_share"] < 0.8


def test_bad_requests_to_every_pod_are_the_clients_fault():
    assert play(*(pod(client_errors_per_second=fault(1, 0)) for _ in range(3))) == []
    assert play(pod(client_errors_per_second=fault(1, 0))) == []


def test_nothing_but_4xx_pages_only_where_the_pod_has_just_stopped_serving():
    assert story(play(rejecting()))[-2].endswith("http_errors critical")
    assert story(play(pod(running=0, client_errors_per_second=1))) == ["error_rate firing http_errors warning"]


def test_a_flood_of_bad_requests_beside_good_ones_does_not_page():
    assert {f.diagnosis.severity for f in play(pod(client_errors_per_second=fault(30, 0)))} == {"warning"}


@pytest.mark.parametrize(("per_second", "expected"), [(0.05, []), (0.25, ["warning"]), (1, ["critical"])])
def test_the_share_of_5xx_decides(per_second, expected):
    findings = play(pod(server_errors_per_second=during(0, 999, per_second, 0)), pod(), pod(), seconds=400)
    assert [(f.subject.pod, f.diagnosis.severity) for f in findings] == [("chat-0", each) for each in expected]


def test_a_burst_of_5xx_in_one_period_is_no_incident():
    assert play(pod(server_errors_per_second=during(215, 225, 5, 0))) == []


def test_the_routers_count_of_one_pods_errors_is_no_second_incident():
    findings = play(pod(server_errors_per_second=fault(1.6, 0)), pod(), Router(2, 4.8, error_share=fault(1 / 3, 0)))
    assert (fired(findings), findings[0].subject.pod) == ([("error_rate", "http_errors")], "chat-0")


def test_errors_spread_thinly_over_many_pods_are_the_groups():
    pods = [pod(running=0.3, server_errors_per_second=fault(0.02, 0)) for _ in range(20)]
    (found,) = (finding for finding in play(*pods) if not finding.sequence)
    assert (found.diagnosis.cause, found.scope, len(found.diagnosis.affected)) == ("http_errors", "group", 20)


def test_a_count_that_an_upgraded_scraper_first_reads_is_no_burst():
    assert (
        play(pod(server_errors_per_second=lambda second: 0 if second < 200 else 9000 if second == 200 else 0.06)) == []
    )


def test_bad_requests_that_a_router_counts_as_errors_open_nothing():
    def played(router_share):
        pods = [pod(client_errors_per_second=0.2), pod(client_errors_per_second=0.2)]
        return fired(play(*pods, Router(ready=2, requests_per_second=3.6, error_share=router_share)))

    assert (played(1 / 9), played(0.3)) == ([], [("error_rate", "router_errors")])
