"""The API, as its OpenAPI document has it."""

import io
import json
import re
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import takewhile

import jsonschema
import pytest
import yaml
from aiohttp import BasicAuth
from yarl import URL

from detectors.samples import GroupKey
from inferwatch.config import load_config
from inferwatch.console import api, openapi
from inferwatch.history import recent_rounds, store
from streams.notify import silence
from streams.notify.silence import SilenceRequest, WrongRequest
from tests.inferwatch.console.site import READ_TOKEN, TOKEN, console_of, stall
from tests.processes import eventually, run
from tests.scenes import REFUSED, during, pod, rounds_of
from tests.test_formats import DOCS
from tests.topics import rounds_in
from tests.truth import recording_of

DOCUMENT = json.loads((DOCS / "schemas" / "openapi.json").read_text())
DRAIN = {"match": {"pod": "chat-1"}, "for_seconds": 1800, "reason": "drain"}


@pytest.fixture
def console():
    with console_of(stall()) as running:
        yield running


def test_the_published_schemas_are_the_ones_in_use(console):
    assert DOCUMENT == openapi.document() == console("/api/v1/openapi.json").json, "run `make schemas`"
    assert json.loads((DOCS / "schemas" / "silence-v1.json").read_text()) == silence.json_schema()


@pytest.mark.parametrize("route", api.ROUTES, ids=lambda route: route.handler.__name__)
def test_each_route_answers_as_documented(console, route):
    made = console("/api/v1/silences", "POST", DRAIN).json
    ids = {"groups": console.group_id, "incidents": console.incident_id, "silences": made["id"]}
    path = (
        api.PREFIX + route.path.format(id=ids.get(route.path.split("/")[1])) + "?model=chat" * ("rollout" in route.path)
    )
    answer = console(
        path, route.method, {SilenceRequest: DRAIN, WrongRequest: {"reason": "a load test"}}.get(route.body)
    )
    responses = DOCUMENT["paths"][api.PREFIX + route.path][route.method.lower()]["responses"]
    content = responses[str(answer.status)]["content"][answer.headers.get_content_type()]
    assert answer.body not in (b"", b"[]")
    if "schema" in content:
        jsonschema.validate(answer.json, content["schema"] | {"components": DOCUMENT["components"]})


def test_an_incident_has_its_events_and_what_silences_it(console):
    made = console("/api/v1/silences", "POST", DRAIN).json
    (listed,) = console("/api/v1/incidents?state=open").json
    whole = console(f"/api/v1/incidents/{listed['id']}").json
    assert (listed["pod"], listed["severity"], listed["silence_ids"]) == ("chat-1", "critical", [made["id"]])
    assert [event["data"]["sequence"] for event in whole["events"]] == [0, 1]
    assert listed == whole | {"events": whole["events"][-1:]}
    assert console("/api/v1/incidents?state=resolved").json == []
    assert console(f"/api/v1/groups/{listed['group_id']}").json["load"]["running"] == 24

    console(f"/api/v1/silences/{made['id']}", "DELETE")
    assert console("/api/v1/silences").json == console("/api/v1/incidents").json[0]["silence_ids"] == []
    assert [each["id"] for each in console("/api/v1/silences?ended=true").json] == [made["id"]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"match": {}}, "say what is to match"),
        ({"match": {"nod": "gpu-1"}}, "unknown field `nod`"),
        ({"match": {"pod": ""}}, "match.pod"),
        ({"match": {"rule": "engine_stal"}}, "did you mean engine_stall?"),
        ({"for_seconds": 0}, "for_seconds"),
        ({"for_seconds": 31 * 86_400}, "for_seconds"),
        ({"for_seconds": "1h"}, "for_seconds"),
        ({"reason": " "}, "give a reason"),
        ({"reason": "\ud800"}, ""),
        ("{", "truncated"),
        ("[" * 5_000, "object"),
        (b'{"reason": "\xff"}', "UTF-8"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_silence_is_refused_with_its_cause(console, change, cause):
    answer = console("/api/v1/silences", "POST", DRAIN | change if isinstance(change, dict) else change)
    assert (answer.status, cause in answer.json["error"]) == (400, True), answer
    assert console.store.silences.listed() == []


def test_what_is_missing_or_too_much_is_named(console, monkeypatch):
    monkeypatch.setattr("streams.notify.silence_store.MAX_ACTIVE", 1)
    assert [console("/api/v1/silences", "POST", DRAIN).status for _ in range(2)] == [201, 400]
    assert console("/api/v1/silences", "POST", " " * 70_000).status == 413
    for path in ("groups/x", "incidents/x", "incidents/x/case", "nothing"):
        assert (answer := console(f"/api/v1/{path}")).status == 404
        assert answer.json["error"]
    assert "state" in console("/api/v1/incidents?state=firing").json["error"]
    console.store.silences = None
    assert console("/api/v1/silences", "POST", DRAIN).status == 409


def test_a_group_without_samples_is_stale_and_never_well():
    with console_of(rounds_of([pod(), pod()], 200)) as console:
        assert "No open incidents" in console("/").text
        console.store.own_time_ms += 120_000
        assert console("/api/v1/groups").json[0]["stale"]
        assert "no current data for chat" in console("/").text
        assert "No samples for 2 min" in console(f"/groups/{console.group_id}").text
        assert console("/api/v1/rollout?model=chat").json["verdict"] == "unknown"
        assert console("/api/v1/incidents").status == 503


def test_a_console_that_cannot_read_its_topics_gives_no_empty_lists():
    with console_of([]) as console:
        assert (console("/api/v1/groups").json, "No group is known yet" in console("/").text) == ([], True)
        console.store.problems = lambda: ["cannot read x.status"]
        assert [console(f"/api/v1/{each}").status for each in ("groups", "incidents")] == [503, 503]
        assert "cannot read x.status" in console("/").text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("finding", "status", "said"), [("right", 0, "engine_stall on chat-1"), ("wrong", 1, "false alarm")]
)
def test_a_case_passes_if_the_finding_was_right_and_fails_if_it_was_wrong(console, tmp_path, finding, status, said):
    case = console(f"/api/v1/incidents/{console.incident_id}/case?finding={finding}").body
    (tmp_path / "case.zip").write_bytes(case)
    zipfile.ZipFile(io.BytesIO(case)).extractall(tmp_path / "unpacked")
    for result in (run("test", tmp_path / "case.zip"), run("test", tmp_path / "unpacked")):
        assert (result.returncode, said in result.stdout) == (status, True), result


def test_a_case_is_made_without_the_module_of_a_detector(console):
    rules = load_config({"detectors": {"hog": {"use": "absent:Hog"}}}).rules
    console.store.config = replace(console.store.config, rules=rules)
    case = zipfile.ZipFile(io.BytesIO(console(f"/api/v1/incidents/{console.incident_id}/case").body))
    assert [each["rule"] for each in json.loads(case.read(case.namelist()[1]))["expect"]] == ["engine_stall"]


def test_a_zip_that_is_no_case_is_named(tmp_path):
    (tmp_path / "text.zip").write_text("no zip")
    zipfile.ZipFile(tmp_path / "empty.zip", "w").close()
    assert "cannot be unpacked" in run("test", tmp_path / "text.zip").stderr
    assert "empty.zip holds no NAME.truth.json" in run("test", tmp_path / "empty.zip").stderr


def test_a_case_that_a_replay_does_not_give_says_so_and_fails(console, tmp_path):
    rules = console.store.config.rules
    rules = replace(rules, rules=rules.rules | {"engine_stall": replace(rules.rules["engine_stall"], enabled=False)})
    console.store.config = replace(console.store.config, rules=rules)
    case = zipfile.ZipFile(io.BytesIO(console(f"/api/v1/incidents/{console.incident_id}/case").body))
    truth = json.loads(case.read(case.namelist()[1]))
    assert "A replay does not give it" in truth["about"]
    assert "engine_stall" in [each["rule"] for each in truth["expect"]]


@pytest.mark.slow
def test_the_samples_around_an_incident_outlast_the_others_and_then_go_too(monkeypatch):
    monkeypatch.setattr(recent_rounds, "BUDGET_BYTES", 100_000)
    with console_of(stall(end=200, seconds=3000)) as console:
        kept = list(console.store.archive.rounds(GroupKey("chat"), 0, 2**62, lambda _: True))
        assert len(kept) < 300
        assert console(f"/api/v1/incidents/{console.incident_id}/case").status == 200
        assert "data-chart" in console(f"/api/v1/incidents/{console.incident_id}/report").text
    monkeypatch.setattr(recent_rounds, "BUDGET_BYTES", 2_000)
    monkeypatch.setattr(store, "EVIDENCE", store.EVIDENCE._replace(most_bytes_in_memory=1))
    with console_of(stall(end=200, seconds=600)) as console:
        assert console(f"/api/v1/incidents/{console.incident_id}/case").status == 410


def test_costly_requests_are_shared_or_refused_and_hold_up_no_other(console, monkeypatch):
    may_end, calls = threading.Event(), []

    def slow(store, incident, judgement="report"):
        calls.append(judgement)
        may_end.wait()
        return "" if judgement == "report" else b""

    monkeypatch.setattr(api, "case_of", slow)
    monkeypatch.setattr(api, "report_of", slow)
    base = f"/api/v1/incidents/{console.incident_id}"
    with ThreadPoolExecutor(4) as pool:
        try:
            first = pool.submit(console, f"{base}/case")
            eventually(lambda: calls)
            others = [pool.submit(console, f"{base}/{each}") for each in ("report", "case?finding=wrong")]
            refused = eventually(lambda: next((each.result() for each in others if each.done()), None))
            assert (refused.status, refused.headers["Retry-After"]) == (429, "5")
            assert (console("/").status, calls) == (200, ["right"])
        finally:
            may_end.set()
        assert sorted(each.result().status for each in (first, *others)) == [200, 200, 429]


def canary(**values):
    old = [pod(revision="old", pace=values.pop("old_pace", 1) if number == 0 else 1) for number in range(3)]
    return [*old, pod(revision="new", present=during(300, 9999, True, False), **values)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ({}, "same"),
        ({"pace": during(1200, 9999, 0, 1)}, "worse"),
        ({"pace": during(300, 9999, 0, 1)}, "worse"),
        ({"problem": during(1200, 9999, REFUSED, None)}, "worse"),
        ({"problem": during(1490, 9999, REFUSED, None)}, "too_early"),
        ({"pace": during(1470, 9999, 0, 1)}, "too_early"),
        ({"pace": during(1200, 9999, 0, 1), "old_pace": during(1200, 9999, 0, 1)}, "too_early"),
    ],
    ids=["well", "hung", "hung from its start", "dead", "just gone", "just hung", "hung as an old one is"],
)
def test_a_canary_that_has_stopped_is_not_promoted_on_its_past(values, verdict):
    with console_of(rounds_of(canary(**values), 1500)) as console:
        assert console("/api/v1/rollout?model=chat").json["verdict"] == verdict


def test_one_namespaces_rollout_does_not_gate_anothers():
    staging, prod = GroupKey("chat", "staging"), GroupKey("chat", "prod")
    with console_of(rounds_of(canary(), 1500, group=staging) + rounds_of([pod()], 1500, group=prod)) as console:
        asked = [console(f"/api/v1/rollout?model=chat&namespace={name}") for name in ("staging", "prod", "")]
        assert [each.json["verdict"] for each in asked] == ["same", "too_early", "unknown"]


def gates_in(name):
    return re.findall(r"url: (\S+)", (DOCS / "examples" / name).read_text())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "seconds", "verdict", "statuses"),
    [
        ("slower", 30, "too_early", [412, 412]),
        ("slower", 9999, "worse", [412, 200]),
        ("same", 9999, "same", [200, 412]),
    ],
)
def test_the_example_gates_follow_a_real_rollout(name, seconds, verdict, statuses):
    rounds = list(rounds_in(recording_of(f"ahead/canary-{name}")))
    rounds = list(takewhile(lambda each: each.time_ms <= rounds[0].time_ms + seconds * 1000, rounds))
    rounds = [replace(each, group=replace(each.group, namespace="llm")) for each in rounds]
    with console_of(rounds, token=TOKEN, read_token=READ_TOKEN, hosts=["inferwatch-console.llm"]) as console:
        status = next(iter(console.store.groups.values())).status
        model, revision = status.group["model"], status.rollout.candidate if status.rollout else "new"

        def called(template, method, revision=revision):
            words = {
                "{{args.model}}": model,
                "=chat": f"={model}",
                "{{args.revision}}": revision,
                "READ_TOKEN": READ_TOKEN,
            }
            words["{{args.namespace}}"] = "llm"
            url = URL(re.sub("|".join(map(re.escape, words)), lambda match: words[match[0]], template))
            login = BasicAuth.from_url(url).encode() if url.user else f"Bearer {READ_TOKEN}"
            body = {"name": "chat", "namespace": "llm", "phase": "Progressing"} if method == "POST" else None
            return console(url.path_qs, method, body, Host=url.host_port_subcomponent, Authorization=login)

        (argo,) = gates_in("argo-rollouts.yaml")
        assert (called(argo, "GET").status, called(argo, "GET").json["verdict"]) == (200, verdict)
        assert called(argo, "GET", "a-later-one").json["verdict"] == "too_early"
        assert [called(each, "POST").status for each in gates_in("flagger.yaml")] == statuses
        mistyped = [called(each.replace("=chat", "=chta"), "POST").status for each in gates_in("flagger.yaml")]
        assert mistyped == [412, 412]
    assert all(yaml.safe_load_all((DOCS / "examples" / "argo-rollouts.yaml").read_text()))
