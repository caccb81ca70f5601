"""A recording gives the same incidents however it was written."""

import gzip
import json
import random
from datetime import UTC, datetime
from functools import partial

import pytest
import zstandard

import inferwatch
from tests.truth import entries_of

ENTRIES = entries_of("cases/stall-then-unreachable")


def lines(entries, **options):
    return "".join(json.dumps(entry, **options) + "\n" for entry in entries)


def changed(**changes):
    return lines(entry | {key: change(entry) for key, change in changes.items()} for entry in ENTRIES)


def replay_in(folder, content):
    path = folder / "recording"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return [
        (e["time"], e["data"]["rule"], e["data"]["status"], e["data"]["resolution"]) for e in inferwatch.replay(path)
    ]


@pytest.fixture
def replay(tmp_path):
    return partial(replay_in, tmp_path)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return replay_in(tmp_path_factory.mktemp("clean"), CLEAN)


CLEAN = lines(ENTRIES)
SAME = {
    "gzip": gzip.compress(CLEAN.encode()),
    "zstd in two frames": zstandard.compress(CLEAN[:999].encode()) + zstandard.compress(CLEAN[999:].encode()),
    "crlf, bom and blank lines": "\ufeff" + CLEAN.replace("}\n", "}\r\n\r\n"),
    "utf-16-le": ("\ufeff" + CLEAN).encode("utf-16-le"),
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16 in gzip, its mark split over two members": b"".join(
        map(gzip.compress, [b"\xff", b"\xfe" + CLEAN.encode("utf-16-le")])
    ),
    "carriage returns only": CLEAN.replace("\n", "\r"),
    "invalid bytes": changed(note=lambda _: "BYTES").encode().replace(b"BYTES", b"\xe9\xff"),
    "other key order": lines(ENTRIES, sort_keys=True),
    "extra keys": changed(url=lambda _: "x"),
    "milliseconds": changed(ts=lambda entry: entry["ts"] * 1000),
    "strings": changed(ts=lambda entry: str(entry["ts"]), status=lambda entry: str(entry["status"] or "000")),
    "rfc 3339": changed(ts=lambda entry: datetime.fromtimestamp(entry["ts"], UTC).isoformat()),
    "jitter": changed(ts=lambda entry: entry["ts"] + random.Random(str(entry)).uniform(0, 0.4)),
    "staggered": changed(ts=lambda entry: entry["ts"] + 3.7 * (entry["pod"] == "chat-1")),
    "out of order": lines(sorted(ENTRIES, key=lambda entry: entry["ts"] + random.Random(str(entry)).uniform(0, 9))),
    "every line twice": lines(entry for entry in ENTRIES for _ in range(2)),
    "a wild timestamp": lines([*ENTRIES[:21], ENTRIES[21] | {"ts": 2_000_000_000}, *ENTRIES[22:]]),
    "a wild first timestamp": lines([ENTRIES[0] | {"ts": 2_000_000_000}, *ENTRIES[1:]]),
    "a cut-off line": CLEAN[:-200],
    "a cut-off line, saved by an editor": CLEAN[:-200] + "\n",
    "a cut-off archive": gzip.compress(CLEAN.encode())[:-300],
}


@pytest.mark.parametrize("form", SAME)
def test_the_same_incidents(replay, clean, form):
    assert replay(SAME[form]) == clean != []


@pytest.mark.parametrize("by_seconds", [-3600, 3600, 86_400 * 400])
def test_detection_goes_on_after_a_clock_step(replay, clean, by_seconds):
    stepped = changed(ts=lambda entry: entry["ts"] + by_seconds * (entry["ts"] > 1_790_000_100))
    assert [event[1:] for event in replay(stepped)] == [event[1:] for event in clean]


def test_a_stated_departure(replay):
    gone = {"ts": ENTRIES[-1]["ts"] + 5, "pod": "chat-0", "departed": True}
    assert [event[3] for event in replay(lines([*ENTRIES, gone]))[-2:]] == ["removed", "removed"]


def test_pods_of_one_name_in_two_namespaces_are_kept_apart(replay):
    both = lines(entry | {"labels": {"namespace": space}} for entry in ENTRIES for space in "ab")
    assert sorted(replay(both)) == sorted(replay(CLEAN) * 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no scrapes"),
        ("# HELP x\n", "nothing that can be replayed"),
        (lines(ENTRIES[:2]) + "oops\n" + CLEAN, "line 3: not JSON"),
        (lines(ENTRIES[:2]) + "[1]\n" + CLEAN, "line 3: expected one JSON object"),
        ('{"ts": 1, "status": 200, "body": ""}\n', 'line 1: "pod" is missing'),
        ('{"ts": "2026-01-02T03:04:05", "pod": "a", "error": "x"}\n', "no time zone"),
        ('{"ts": "01/02/2026", "pod": "a", "error": "x"}\n', "expected Unix seconds"),
        ('{"ts": 1, "pod": "a", "status": 200}\n', '"body" must be'),
        ('{"schema": 2, "ts": 1, "pod": "a"}\n', "unknown schema version 2"),
        (b"\xfd7zXZ\x00" + bytes(100), "is damaged"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_cannot_be_read_is_named(replay, content, message):
    with pytest.raises(inferwatch.InputError, match=message):
        replay(content)


@pytest.mark.parametrize("entries", [ENTRIES[::-1], sorted(ENTRIES, key=lambda entry: entry["pod"])])
def test_a_file_in_another_order_is_refused(replay, entries):
    with pytest.raises(inferwatch.InputError, match="sort the file by ts"):
        replay(lines(entries))
