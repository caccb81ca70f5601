"""The links and labels that findings carry, from the config to the event."""

import json

import pytest

import inferwatch
from inferwatch.config import load_config
from streams.errors import InputError
from tests.processes import run
from tests.scenes import during, judge, pod, rounds_of
from tests.truth import entries_of


def config_of(tmp_path, text):
    (path := tmp_path / "inferwatch.toml").write_text(text)
    return path


def labelled(rounds, **teams):
    for sample in (sample for round_ in rounds for sample in round_.pods):
        sample.node, sample.labels = f"node-of-{sample.pod}", {"tier": "gold", "team": teams.get(sample.pod[-1], "x")}
    return rounds


def test_a_recordings_labels_are_passed_on_and_filled_into_links(tmp_path):
    lines = [entry | {"labels": {"team": "a/b c", "secret": "x"}} for entry in entries_of("recordings/stall-a")]
    (recording := tmp_path / "stall.jsonl").write_text("\n".join(map(json.dumps, lines)))
    config = config_of(
        tmp_path,
        '[groups]\npass_on = ["team", "absent"]\n[console]\nurl = "https://c.example/llm/"\n[links]\n'
        """logs = 'https://g.example/{labels.team}?p={pod}&n={node}&q={"from":{since_ms}}'""",
    )
    events = [event["data"] for event in inferwatch.replay(recording, config=config)]
    assert [data["labels"] for data in events] == [{"team": "a/b c"}] * len(events)
    assert events[0]["links"] == {
        "runbook": "https://c.example/llm/runbooks/engine_stall",
        "console": f"https://c.example/llm/incidents/{events[0]['incident_id']}",
        "logs": 'https://g.example/a%2Fb%20c?p=chat-1&n=&q={"from":1798176085000}',
    }


def test_an_incident_has_the_labels_on_which_its_pods_agree_until_its_end():
    def labels(pods):
        findings = judge(labelled(rounds_of(pods, 400), **{"0": "ads"}))
        assert findings[-1].status == "resolved"
        return {tuple(each.labels.items()) for each in findings}

    def hanging():
        return pod(pace=during(100, 200, 0, 1))

    assert labels([hanging(), pod()]) == {(("team", "ads"), ("tier", "gold"))}
    assert labels([hanging() for _ in range(6)]) == {(("tier", "gold"),)}


def test_a_merged_incident_has_its_pods_nodes():
    findings = judge(labelled(rounds_of([pod(pace=during(100, 999, 0, 1)) for _ in range(6)], 200)))
    assert findings[0].affected_nodes == tuple(f"node-of-chat-{number}" for number in range(6))


def test_an_imbalance_names_the_pod_that_a_drain_has_emptied_with_its_node():
    pods = [
        pod(running=during(200, 999, 30, 20)),
        pod(running=during(200, 999, 30, 20)),
        pod(running=during(200, 999, 0, 20)),
    ]
    (data,) = (each.to_event()["data"] for each in judge(labelled(rounds_of(pods, 400))))
    assert (data["rule"], data["starved"]) == ("replica_imbalance", [{"pod": "chat-2", "node": "node-of-chat-2"}])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[links]\na = "https://g.example/{pdo}"', "{pdo} is not a known placeholder"),
        ('[links]\na = "javascript:alert(1)"', "not a URL"),
        ('[links]\na = "https://u:hush@g.example/"', "leave out its user and password"),
        ('[links]\n"a b" = "https://g.example/"', "lower-case letters"),
        ('[links]\nconsole = "https://g.example/"', "console.url"),
        ('[console]\nurl = "c.example"', "not a URL"),
        ('[console]\nurl = "https://c.example/?token=hush"', "without a query"),
    ],
)
def test_a_bad_link_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError) as raised:
        load_config(config_of(tmp_path, text))
    assert (cause in str(raised.value), "hush" in str(raised.value)) == (True, False), raised.value


def test_routing_by_a_label_that_is_not_passed_on_is_warned_of(tmp_path):
    config = config_of(tmp_path, '[notifiers.a]\nkind = "slack"\nurl = "http://127.0.0.1:1"\nlabels = {team = "ads"}')
    assert "no finding has the label team" in run("watch", "--config", config).stderr
