"""A checkpoint of each released version, with every stored field in use, goes on as an unbroken run does."""

import base64
import json
import lzma
import shutil
from contextlib import closing
from functools import cache

import pytest

from inferwatch.config import load_config
from streams.assembler import Assembler
from streams.detect import checkpoints
from streams.detect.partition import Context, Partition
from streams.kafka.log_reader import TopicRecord
from streams.kafka.settings import KafkaSettings
from streams.notify.silence_store import FolderSilences
from streams.state import watch
from streams.state.checkpoint import Checkpoint, Position
from streams.state.folder import StateFolder
from streams.telemetry import Telemetry
from tests.truth import DATA

# It has an open incident of nearly every rule and cause, and the fields in use that the other folders lack.
EVERY_RULE = DATA / "formats" / "upgrade-v2-every-rule"
WORDS = ("summary", "evidence", "likely_causes", "recommendations", "bottleneck")
every_version = pytest.mark.parametrize("folder", sorted(DATA.glob("formats/upgrade-*")), ids=lambda path: path.name)


def lines_of(path):
    return lzma.decompress(path.read_bytes()).splitlines()


def table_in(folder):
    stored = json.loads((folder / "checkpoint.json").read_text())
    return {key.encode(): base64.b64decode(value) for key, value in stored.items()}


def partition_for(folder, saved):
    rules = load_config(folder / "inferwatch.toml").rules
    return Partition(0, Context(KafkaSettings(), rules, Telemetry(), "topic-id"), saved)


def events_of(partition, records):
    for offset in range(partition.position.next_offset, len(records)):
        partition.apply(TopicRecord(offset, None, records[offset]))
    sent, partition.outbox = partition.outbox, []
    return [json.loads(outgoing.value) for outgoing in sent]


@cache
def resumed(folder):
    partition = partition_for(folder, checkpoints.load_newest(0, table_in(folder)))
    return partition.position.next_offset, events_of(partition, lines_of(folder / "samples.jsonl.xz"))


@pytest.mark.slow
@pytest.mark.parametrize("folder", sorted(DATA.glob("formats/upgrade-v?")), ids=lambda path: path.name)
def test_going_on_gives_the_findings_of_an_unbroken_run(folder):
    (offset, events), records, unbroken = (
        resumed(folder),
        lines_of(folder / "samples.jsonl.xz"),
        partition_for(folder, None),
    )
    events_of(unbroken, records[:offset])
    expected = events_of(unbroken, records)
    assert len(events) == len(expected) > 30
    for event, other in zip(events, expected, strict=True):
        # An incident that was open keeps the words that its release gave it.
        worded = WORDS if event["data"]["resolution"] else ()
        # It also stays a fault of its own.
        assert event | {"data": event["data"] | {key: other["data"][key] for key in (*worded, "fault_id")}} == other


@pytest.mark.slow
@every_version
def test_every_incident_that_the_release_found_is_found_and_ended(folder):
    def outline(events):
        return {(e["data"]["incident_id"], e["data"]["status"]) for e in events if e["data"]["status"] != "updated"}

    _, events = resumed(folder)
    released = [json.loads(line) for line in lines_of(folder / "findings.jsonl.xz")]
    assert outline(events) == outline(each for each in released if each["time"] >= events[0]["time"])


@pytest.mark.slow
def test_a_restart_that_the_release_wrongly_called_safe_is_taken_back_at_once():
    first = resumed(EVERY_RULE)[1][0]["data"]
    assert (first["cause"], first["status"], first["action"]["safe"]) == ("runaway_length", "updated", False)


@pytest.mark.slow
def test_the_state_folder_of_the_last_release_goes_on_as_its_checkpoint_does(tmp_path):
    offset, expected = resumed(EVERY_RULE)
    with closing(StateFolder(shutil.copytree(EVERY_RULE / "state", tmp_path / "state"))) as folder:
        state, silences = watch.decode(folder.read("detectors")), FolderSilences(folder).listed()
    assert (len(state.open_events), len(silences)) == (70, 2)
    saved = Checkpoint(Position(0, offset), "topic-id", "", None, Assembler(), state.groups, state.open_events)
    assert events_of(partition_for(EVERY_RULE, saved), lines_of(EVERY_RULE / "samples.jsonl.xz")) == expected
