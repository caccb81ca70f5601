"""Against a real Alertmanager."""

import json

import pytest

from tests.alertmanager_server import Alertmanager
from tests.processes import eventually
from tests.streams.notify.stand_ins import URL_SECRET, Direct, finding, stand_in


def showing(alertmanager):
    return sorted((alert["labels"]["incident_id"], alert["labels"]["severity"]) for alert in alertmanager.alerts())


@pytest.mark.parametrize("age_seconds", [0, 10**8, -(10**8)])
def test_one_alert_shows_at_a_time_whatever_the_findings_clock(alertmanager, age_seconds):
    steps = [
        (("a", 0, "firing", "warning"), [("a", "warning")]),
        (("a", 1, "updated", "critical"), [("a", "critical")]),
        (("a", 2, "updated", "warning"), [("a", "warning")]),
        (("a", 3, "resolved", "warning"), []),
        (("b", 0, "firing", "warning"), [("b", "warning")]),  # The same fingerprint.
        (("b", 1, "resolved", "critical"), []),
    ]
    with Direct(it={"kind": "alertmanager", "url": alertmanager.url}) as direct:
        for count, (event, expected) in enumerate(steps, 1):
            direct.send(finding(*event, age_seconds=age_seconds))
            eventually(lambda count=count: direct.count("it", "delivered") == count)
            assert showing(alertmanager) == expected


def test_what_changes_is_no_label(alertmanager):
    group = {"model": "<b>\n", "labels": {"llm-d.ai/card": "h100", "1st": "x", "severity": "mine", "pod": "mine"}}
    with Direct(it={"kind": "alertmanager", "url": f"{alertmanager.url}/api/v2/alerts"}) as direct:
        direct.send(
            finding("a", 0, scope="group", group=group, pod="chat-0", cause="one", node="gpu-0"),
            finding("a", 1, scope="group", group=group, pod="chat-1", cause="another", node="gpu-1"),
        )
        eventually(lambda: direct.count("it", "delivered") == 2)
    [alert] = alertmanager.alerts(alertname="engine_stall", severity="critical", model="<b>\n", llm_d_ai_card="h100")
    assert (alert["annotations"]["pod"], alert["annotations"]["cause"]) == ("chat-1", "another")
    assert "pod" not in alert["labels"]


def test_a_label_to_group_by_comes_only_with_a_new_alert(alertmanager):
    with Direct(it={"kind": "alertmanager", "url": alertmanager.url}) as direct:
        direct.send(finding("a", severity="warning"), finding("a", 1, severity="warning", common_cause="blind"))
        eventually(lambda: direct.count("it", "delivered") == 2)
        assert [alert["labels"].get("common_cause") for alert in alertmanager.alerts()] == [None]
        direct.send(finding("a", 2, common_cause="blind"), finding("a", 3, common_cause="another"))
        eventually(lambda: direct.count("it", "delivered") == 4)
        assert [alert["labels"].get("common_cause") for alert in alertmanager.alerts()] == ["blind"]
        direct.send(finding("a", 4))  # It has outlasted its common cause, and so escalates.
        eventually(lambda: direct.count("it", "delivered") == 5)
        assert [
            (each["labels"].get("common_cause"), each["labels"]["escalation"]) for each in alertmanager.alerts()
        ] == [(None, "1")]
        direct.send(finding("a", 5, "resolved"))
        eventually(lambda: not alertmanager.alerts())


def test_an_alert_that_began_without_a_fault_id_does_not_gain_one(alertmanager):
    with Direct(it={"kind": "alertmanager", "url": alertmanager.url}) as direct:
        direct.send(finding("old"), finding("old", 1, fault_id="old"), finding("new", fault_id="old"))
        eventually(lambda: direct.count("it", "delivered") == 3)
    labels = [each["labels"] for each in alertmanager.alerts()]
    assert sorted((each["incident_id"], each.get("fault_id")) for each in labels) == [("new", "old"), ("old", None)]


def test_a_fault_that_spreads_on_its_node_is_not_grouped_with_its_first_pod(alertmanager):
    first = finding("pod", node="gpu-1", age_seconds=600)
    merged = {"scope": "group", "pod": None, "affected": [*"abcd"], "since": json.loads(first)["data"]["since"]}
    with Direct(it={"kind": "alertmanager", "url": alertmanager.url}) as direct:
        direct.send(first, finding("all", node="gpu-1", **merged))
        eventually(lambda: direct.count("it", "delivered") == 2)
    assert len({each["labels"]["node_since"] for each in alertmanager.alerts()}) == 2


def test_each_replica_gets_what_is_open_even_after_its_own_restart(alertmanager, tmp_path):
    with (
        Alertmanager(tmp_path) as second,
        Direct(it={"kind": "alertmanager", "url": [second.url, alertmanager.url]}) as direct,
    ):
        direct.send(*(finding(f"n{number}") for number in range(70)))
        eventually(lambda: len(showing(second)) == len(showing(alertmanager)) == 70)
        second.stop()
        eventually(lambda: direct.count("it", "retried") and direct.pending_seconds("it") > 0)
        direct.send(finding("n0", 1, "resolved"))
        eventually(lambda: len(showing(alertmanager)) == 69)
        second.start()
        eventually(lambda: showing(second) == showing(alertmanager) and direct.pending_seconds("it") == 0)


def test_a_path_prefix_and_credentials_reach_a_proxy():
    with stand_in("alertmanager") as proxy:
        basic = proxy.table(url=proxy.url.replace("://", "://me:pw@"))
        with Direct(bearer=proxy.table(secret="token"), basic=basic) as direct:
            direct.send(finding("a"))
            eventually(lambda: direct.count("bearer", "delivered") and direct.count("basic", "delivered"))
    assert {request.headers["Authorization"] for request in proxy.requests} == {"Bearer token", "Basic bWU6cHc="}
    assert {request.path for request in proxy.requests} == {f"/{URL_SECRET}/api/v2/alerts"}
    assert len(json.loads(proxy.taken[0])) == 1
