"""The shipped route and Slack template, with their own timings, on a real Alertmanager."""

import json
import re
import shutil
from contextlib import contextmanager

import pytest
import yaml

from tests.alertmanager_server import Alertmanager
from tests.processes import eventually
from tests.streams.notify.stand_ins import ROOT, Direct, finding, stand_in

SHIPPED = ROOT / "deploy/compose/alertmanager.yml"
# Alertmanager's default group_interval is 5 minutes, so a notification that waits for it fails the test.
PATIENCE_SECONDS = 60
LINKS = {"console": "https://c.example/incidents/a", "runbook": "https://c.example/runbooks/engine_stall"}


def test_the_docs_point_to_the_shipped_route_and_have_no_copy_of_it():
    page = (ROOT / "docs/notifiers.md").read_text()
    assert f"](../{SHIPPED.relative_to(ROOT)})" in page
    assert "group_by" not in page


class Person:
    """Gets each notification twice: as Alertmanager's webhook, and as the Slack message of the shipped example."""

    def __init__(self, direct, webhook, slack):
        self.send, self._webhook, self._slack = direct.send, webhook, slack

    def notifications(self, prefix):
        """The group key and the firing critical incidents of each notification about incidents with this prefix."""
        found = []
        for body in map(json.loads, self._webhook.taken):
            labels = [each["labels"] for each in body["alerts"] if each["status"] == "firing"]
            ids = {each["incident_id"] for each in labels if each["severity"] == "critical"}
            found += [(body["groupKey"], ids)] if any(each.startswith(prefix) for each in ids) else []
        return found

    def wait_for(self, *ids):
        def is_told():
            return {*ids} <= {each for _, told in self.notifications("") for each in told}

        eventually(is_told, f"notifications of {ids}", PATIENCE_SECONDS)

    def slack_message(self, title):
        def found():
            messages = (json.loads(body)["attachments"][0] for body in self._slack.taken)
            return next((each for each in messages if each["title"] == title), None)

        return eventually(found, f"the Slack message {title!r}", PATIENCE_SECONDS)


@contextmanager
def _routed(folder, webhook, slack):
    text = re.sub(r"^#(?=  )", " ", SHIPPED.read_text(), flags=re.M)
    config = yaml.safe_load(text)
    (receiver,), url_file = config["receivers"], folder / "slack-url"
    url_file.write_text(slack.url)
    receiver["slack_configs"][0]["api_url_file"], receiver["webhook_configs"] = str(url_file), [{"url": webhook.url}]
    shutil.copy(SHIPPED.with_name("slack.tmpl"), folder)
    (path := folder / "alertmanager.yml").write_text(json.dumps(config))
    with Alertmanager(folder, config_file=path) as alertmanager:
        yield alertmanager


@pytest.fixture(scope="module")
def person(tmp_path_factory):
    with (
        stand_in("alertmanager") as webhook,
        stand_in("alertmanager") as slack,
        _routed(tmp_path_factory.mktemp("route"), webhook, slack) as alertmanager,
        Direct(it={"kind": "alertmanager", "url": alertmanager.url}) as direct,
    ):
        yield Person(direct, webhook, slack)


def test_each_critical_is_notified_at_once_and_by_itself(person):
    person.send(finding("own-a", severity="warning", links=LINKS))
    person.slack_message("Warning: engine_stall in chat")
    person.send(finding("own-a", 1, links=LINKS, summary="<!channel> & chat-0 hang"))
    person.wait_for("own-a")
    person.send(finding("own-b", pod="chat-1"), finding("own-c", model="code"))
    person.wait_for("own-b", "own-c")
    assert sorted(sorted(ids) for _, ids in person.notifications("own")) == [["own-a"], ["own-b"], ["own-c"]]

    message = person.slack_message("Critical: engine_stall in chat")
    assert (message["title_link"], message["color"]) == (LINKS["console"], "danger")
    assert message["text"].startswith("&lt;!channel&gt; &amp; chat-0 hang\n\nThe engine process is hung")
    assert message["text"].endswith(f"\n<{LINKS['runbook']}|Runbook>")
    person.send(finding("own-c", 1, "resolved", model="code", resolution="recovered"))
    assert person.slack_message("Resolved: engine_stall in code")["color"] == "good"
    replaced = person.slack_message("Replaced: engine_stall in chat")
    assert "not over" in replaced["text"]
    assert "critical" in replaced["text"]


def test_one_cause_shares_a_notification_and_nothing_else_does(person):
    on_node, lost = [f"node{n}" for n in range(6)], [f"lost{n}" for n in range(150)]
    person.send(finding("node-old", model="old", node="gpu-1", age_seconds=7200))
    person.send(finding(on_node[0], model=on_node[0], node="gpu-1"))
    person.wait_for("node-old", on_node[0])
    person.send(*(finding(name, model=name, node="gpu-1") for name in on_node[1:]))
    person.send(finding("node-far", node="gpu-1", group={"model": "far", "cluster": "west"}))
    person.send(*(finding(name, model=name, node=name, common_cause="blind", summary="x" * 900) for name in lost))
    person.wait_for(*on_node, *lost, "node-far")
    latest = dict(person.notifications("node") + person.notifications("lost"))
    assert sorted(map(len, latest.values())) == [1, 1, 6, 150]
    person.slack_message("Critical: engine_stall on node gpu-1 (6 incidents)")
    *lines, rest = person.slack_message("Critical: engine_stall (150 incidents)")["text"].splitlines()
    assert (len(lines), rest) == (8, "and 142 more")
    assert all(re.fullmatch(r"• lost\d+: x{180}", line) for line in lines)


def test_a_fault_is_one_notification_until_it_spreads(person):
    fault = {"model": "full", "fault_id": "full-a", "bottleneck": "kv_cache"}
    queue, clients = fault | {"rule": "queue_growth"}, fault | {"rule": "abandoned_requests"}
    person.send(finding("full-a", **queue), finding("full-other", model="full", fault_id="full-other", pod="chat-1"))
    person.wait_for("full-a", "full-other")
    person.send(finding("full-b", **clients))
    person.wait_for("full-b")
    assert sorted(map(sorted, dict(person.notifications("full")).values())) == [["full-a", "full-b"], ["full-other"]]

    person.send(finding("full-b", 1, "resolved", resolution="recovered", **clients))
    person.send(finding("full-a", 1, "resolved", resolution="superseded", **queue))
    person.send(finding("full-c", scope="group", pod=None, affected=[*"abcd"], **queue))
    person.slack_message("Critical (escalated): queue_growth in full")
    eventually(lambda: len(dict(person.notifications("full"))) == 3)


def test_the_end_of_one_incident_of_a_fault_is_not_called_resolved(person):
    cache = {"model": "part", "fault_id": "part-a", "rule": "kv_pressure", "severity": "warning"}
    person.send(finding("part-a", **cache), finding("part-b", model="part", fault_id="part-a"))
    person.slack_message("Warning: kv_pressure in part")
    person.send(finding("part-a", 1, "resolved", resolution="recovered", **cache))
    assert person.slack_message("Replaced: kv_pressure in part")["text"].startswith("The fault is not over.")


def test_an_incident_that_takes_its_whole_model_is_a_new_notification(person):
    def hang(sequence, pods):
        of_group = {"scope": "group", "pod": None, "affected": [*pods], "peers": {"serving": 4 - len(pods), "total": 4}}
        return finding("wide", sequence, model="wide", **of_group)

    person.send(hang(0, "abc"))
    person.wait_for("wide")
    person.send(hang(1, "abcd"))
    person.slack_message("Critical (escalated): engine_stall in wide")
    eventually(lambda: len(dict(person.notifications("wide"))) == 2)
