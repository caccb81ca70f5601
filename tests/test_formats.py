"""What each released format version wrote must still open, and mean the same."""

import base64
import json
import re
import tomllib
from dataclasses import fields
from pathlib import Path

import jsonschema
import pytest

import inferwatch
from detectors.rule import LearnedSettings
from detectors.rules import RULES
from detectors.settings import Settings
from inferwatch.config import ConfigFile
from inferwatch.terminal.findings import FindingPrinter
from streams import wire
from streams.detect import checkpoints
from streams.detect.partition import Context, Partition
from streams.kafka.log_reader import TopicRecord
from streams.kafka.settings import KafkaSettings
from streams.telemetry import Telemetry
from tests.topics import rounds_in
from tests.truth import DATA, recording_of

DOCS = Path(__file__).parents[1] / "docs"
CONTEXT = Context(KafkaSettings(), Settings(), Telemetry(), "topic-id")
SAMPLES = (DATA / "formats" / "samples-v1.jsonl").read_bytes().splitlines()
FINDINGS = (DATA / "formats" / "findings-v1.jsonl").read_bytes().splitlines()


def findings_from(partition):
    for offset in range(partition.position.next_offset, len(SAMPLES)):
        partition.apply(TopicRecord(offset, None, SAMPLES[offset]))
    assert {outgoing.topic for outgoing in partition.outbox} == {CONTEXT.kafka.alerts_topic}
    return [json.loads(outgoing.value) for outgoing in partition.outbox]


def assert_same_meaning(events, stored):
    """Later releases may add fields and reword the text."""
    assert len(events) == len(stored) > 0
    for event, old in zip(events, map(json.loads, stored), strict=True):
        assert event.items() >= {key: value for key, value in old.items() if key != "data"}.items()
        for key, value in old["data"].items():
            assert type(event["data"][key]) is type(value)
            assert key in ("summary", "evidence", "likely_causes", "recommendations") or event["data"][key] == value


def test_version_1_samples_give_the_version_1_findings():
    assert {type(wire.decode(value)) for value in SAMPLES} == {wire.RoundPart, wire.Tick, wire.GroupMoved}
    assert_same_meaning(findings_from(Partition(0, CONTEXT, None)), FINDINGS)


def test_a_version_1_checkpoint_goes_on_with_its_open_incident():
    stored = json.loads((DATA / "formats" / "checkpoint-v1.json").read_text())
    saved = checkpoints.load_newest(0, {key.encode(): base64.b64decode(value) for key, value in stored.items()})
    assert_same_meaning(findings_from(Partition(0, CONTEXT, saved)), FINDINGS[1:])


def test_version_1_findings_are_printed(capsys):
    assert FINDINGS
    for value in FINDINGS:
        FindingPrinter(as_json=False).show(value)
        assert json.loads(value)["data"]["summary"] in capsys.readouterr().out


def test_the_published_schema_is_the_one_in_use():
    published = json.loads((DOCS / "schemas" / "samples-v1.json").read_text())
    assert published == json.loads(json.dumps(wire.json_schema())), "run `make schemas`"
    validator = jsonschema.Draft202012Validator(published)
    for value in [*SAMPLES[::9], *wire.encode_round(next(rounds_in(recording_of("recordings/dp-stall"))))]:
        validator.validate(json.loads(value))


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.S)
    assert found, f"{page} has no {language} block"
    return found


def test_the_documented_event_is_a_real_one():
    documented, real = (
        json.loads(blocks("events.md", "json")[0]),
        next(inferwatch.replay(recording_of("recordings/stall-a"))),
    )
    real["data"] |= {"likely_causes": ["…"], "recommendations": ["…"]}
    assert documented == real


def test_the_documented_configs_load():
    assert all(ConfigFile.model_validate(tomllib.loads(block)) for block in blocks("configuration.md", "toml"))


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_each_rule_and_key_is_documented(rule):
    (section,) = [
        part for part in (DOCS / "rules.md").read_text().split("\n## ") if f"`{rule.name}`" in part.split("\n")[0]
    ]
    own_keys = {key.name for key in fields(rule.defaults)} - {key.name for key in fields(LearnedSettings)}
    assert [key for key in own_keys if f"`{key}" not in section] == []
