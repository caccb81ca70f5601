"""Writing recordings, and reading several as one."""

import json
from contextlib import closing
from dataclasses import replace

import pytest

import inferwatch
from detectors.samples import Scraper
from streams import wire
from streams.recordings.native import Entry
from streams.recordings.writer import Destination, RecordingWriter
from tests.topics import rounds_in
from tests.truth import DATA, entries_of, recording_of

RAW = recording_of("cases/stall-then-unreachable")
ROUNDS, EVENTS = list(rounds_in(RAW)), list(inferwatch.replay(RAW))


def write(destination, rounds=ROUNDS, partition=None):
    writer = RecordingWriter(destination)
    for round_ in rounds:
        writer.write_entry(Entry(round_, partition))
        writer.end_round(round_.time_ms + round_.interval_ms)
    return writer


@pytest.mark.parametrize("name", ["a.iwr", "a.jsonl", "a.gz", "a.xz"])
def test_a_file_that_was_never_closed_holds_every_round(tmp_path, name):
    with closing(write(Destination(tmp_path / name))):
        assert list(rounds_in(tmp_path / name)) == ROUNDS
    assert list(inferwatch.replay(tmp_path / name)) == EVENTS


def test_a_cut_off_file_loses_its_last_round_and_says_so(tmp_path, caplog):
    with closing(write(Destination(tmp_path / "a.iwr"))):
        (tmp_path / "cut").write_bytes((tmp_path / "a.iwr").read_bytes()[:-5])
    assert list(rounds_in(tmp_path / "cut")) == ROUNDS[:-1]
    assert "is cut off" in caplog.text


def test_an_existing_file_is_replaced_only_when_asked_and_only_by_something(tmp_path):
    (path := tmp_path / "a.iwr").write_text("kept")
    with pytest.raises(inferwatch.InputError, match="--overwrite"):
        RecordingWriter(Destination(path))
    RecordingWriter(Destination(path, overwrite=True)).close()
    assert path.read_text() == "kept"
    write(Destination(path, overwrite=True)).close()
    assert list(rounds_in(path)) == ROUNDS


@pytest.mark.parametrize("rotation", [{"rotate_ms": 10_000}, {"rotate_bytes": 3000}])
def test_rotated_files_replay_as_one_in_any_order_or_joined(tmp_path, rotation):
    write(Destination(tmp_path / "a.iwr", **rotation)).close()
    files = sorted(tmp_path.iterdir())
    (tmp_path / "joined").write_bytes(b"".join(file.read_bytes() for file in files))
    assert len(files) > 3
    assert list(inferwatch.replay(*reversed(files))) == list(inferwatch.replay(tmp_path / "joined")) == EVENTS


def test_raw_files_of_one_pod_each_replay_as_one_despite_a_wild_timestamp(tmp_path):
    entries = entries_of("cases/stall-then-unreachable")
    entries.insert(10, entries[10] | {"ts": 2e9})
    for name in {entry["pod"] for entry in entries}:
        (tmp_path / name).write_text("".join(json.dumps(e) + "\n" for e in entries if e["pod"] == name))
    assert list(inferwatch.replay(*tmp_path.iterdir())) == EVENTS


def test_ticks_speak_only_for_their_own_partition(tmp_path):
    def causes(partition):
        with closing(write(Destination(tmp_path / f"{partition}.iwr"), ROUNDS[:3], 0)) as writer:
            for number in range(20):
                writer.write_entry(Entry(wire.Tick(1, ROUNDS[2].time_ms + 5000 * number), partition))
        return [event["data"]["cause"] for event in inferwatch.replay(tmp_path / f"{partition}.iwr")]

    assert (causes(0), causes(3)) == (["no_rounds"], [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": "inferwatch-recording", "schema": 2}\n', "unknown schema version 2"),
        ('{"format": "inferwatch-recording", "schema": 1}\n{"schema": 1}\n', "line 2"),
        (
            '{"format": "inferwatch-recording", "schema": 1}\n'
            '{"schema": 1, "kind": "tick", "time_ms": 1, "partition": "0"}\n',
            'line 2: "partition" must be a whole number',
        ),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, content, message):
    (tmp_path / "a").write_text(content)
    with pytest.raises(inferwatch.InputError, match=message):
        list(inferwatch.replay(tmp_path / "a"))


def test_a_version_1_recording_opens():
    (incident,) = inferwatch.incidents(inferwatch.replay(DATA / "formats" / "recording-v1.iwr"))
    assert (incident.rule, incident.cause) == ("engine_stall", "no_progress")


def by(name, rounds, pods=slice(None)):
    return [replace(r, scraper=Scraper(name, name), sequence=n, pods=r.pods[pods]) for n, r in enumerate(rounds)]


@pytest.mark.parametrize(
    "files",
    [
        (by("a", ROUNDS, slice(1)), by("b", ROUNDS, slice(1, None))),
        (by("a", ROUNDS[:30]), by("b", ROUNDS[10:])),
        (by("a", ROUNDS[:20]), by("b", ROUNDS[20:40]), by("c", ROUNDS[40:])),
    ],
    ids=["other pods", "twins", "restarts"],
)
def test_several_scrapers_recordings_replay_as_one(tmp_path, files):
    for number, rounds in enumerate(files):
        write(Destination(tmp_path / str(number)), rounds).close()
    (tmp_path / "empty").touch()
    assert list(inferwatch.replay(*tmp_path.iterdir())) == EVENTS


def test_a_tail_of_zeros_after_a_power_cut_costs_only_the_last_rounds(tmp_path, caplog):
    with closing(write(Destination(tmp_path / "a.iwr"))):
        (tmp_path / "cut").write_bytes((tmp_path / "a.iwr").read_bytes()[:-5] + bytes(4096))
    # Damage costs the step of 256 bytes that it is in, which may begin within one round and end within another.
    at_risk = 2 + 256 * len(ROUNDS) // (tmp_path / "a.iwr").stat().st_size
    assert at_risk < len(ROUNDS) / 10
    assert list(rounds_in(tmp_path / "cut"))[: len(ROUNDS) - at_risk] == ROUNDS[:-at_risk]
    assert "lines before" in caplog.text
