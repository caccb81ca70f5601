"""Files that are too deep, too long or that unpack to too much are refused by name."""

import asyncio
import gzip
import json

import pytest

import inferwatch
from inferwatch import InputError
from inferwatch.config import load_config
from inferwatch.replaying.truth import read_truth
from streams.discovery.files import FileSource
from streams.discovery.source import SourceSettings
from streams.scraping.targets import TargetAuth

DEEP, LONG = "[" * 5000 + "]" * 5000, "9" * 5000
LABELS = json.dumps({f"l{n}": "" for n in range(2000)})


def cases(table):
    return pytest.mark.parametrize(("content", "words"), table.values(), ids=table)


@cases(
    {
        "lists": (f"a = {DEEP}", "nested over 100 deep"),
        "tables": ("a = " + "{a = " * 5000 + "1" + "}" * 5000, "nested over 100 deep"),
        "dotted key": ("a." * 100_000 + "a = 1", "nested over 100 deep"),
        "heading": ("[" + '"a" . ' * 100_000 + "a]", "nested over 100 deep"),
        "number": (f"kafka.partitions = {LONG}", "over 100 digits"),
        "hexadecimal": (f"kafka.partitions = 0x{LONG}", "over 100 digits"),
        "size": ("#" * (2**23 + 1), "over 8 MiB"),
    }
)
def test_a_config(tmp_path, content, words):
    (tmp_path / "a.toml").write_text(content)
    with pytest.raises(InputError, match=rf"a\.toml: .*{words}"):
        load_config(tmp_path / "a.toml")


@cases(
    {
        "bomb": (gzip.compress(b" " * 2**22) * 1000, "over 4 MiB"),
        "deep": (f'{{"about": {DEEP}}}'.encode(), "recursion limit"),
        "number": (f'{{"start": {LONG}, "expect": []}}'.encode(), "out of range"),
        "keys": (f'{{"start": 1, "expect": [], {LABELS[1:]}'.encode(), "over 1,000 unknown keys"),
    }
)
def test_a_truth_file(tmp_path, content, words):
    (tmp_path / "a.truth.json").write_bytes(content)
    with pytest.raises(InputError, match=words):
        read_truth(tmp_path / "a.truth.json")


@pytest.mark.parametrize("value", [DEEP, "[" * 1010 + "]" * 1010, LONG], ids=["deep", "too deep to print", "number"])
@pytest.mark.parametrize(
    "line",
    [
        '{"schema": %s}',
        '{"ts": %s, "pod": "a", "status": 500}',
        '{"ts": [], "pod": "a", "error": %s}',
        '{"ts": 1, "pod": "a", "status": 500, "pod_state": %s}',
        '{"format": "inferwatch-recording", "schema": %s}',
    ],
)
def test_a_recording(tmp_path, line, value):
    (tmp_path / "a.jsonl").write_text(line % value)
    with pytest.raises(InputError, match=r"a\.jsonl"):
        list(inferwatch.replay(tmp_path / "a.jsonl"))


@pytest.mark.slow
@cases(
    {
        "aliases of aliases": (
            "- &a0 [x]\n" + "".join(f"- &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(30)),
            "each use of an alias",
        ),
        "aliases of an entry": (f"- &a {{targets: [], labels: {LABELS}}}\n" + "- *a\n" * 2000, "each use of an alias"),
        "labels": (f"- {{targets: [{'a,' * 2000}], labels: {LABELS}}}", "labels in all"),
        "alias of itself": ("&a [*a]", "not YAML"),
        "deep": (DEEP, "nested over 100 deep"),
        "values": ("[" + "a," * 1_000_001 + "]", "over 1,000,000 keys and values"),
    }
)
def test_a_file_of_targets_stops_a_start_and_later_changes_nothing(tmp_path, content, words):
    path, common = tmp_path / "a.yml", SourceSettings(TargetAuth(), {}, "scraper")
    path.write_text("- {targets: [a:1], labels: &l {a: b}}\n- {targets: [b:1], labels: *l}")
    running = FileSource(str(path), common)
    asyncio.run(running.start())
    path.write_text(content)
    for _ in range(2):
        asyncio.run(running.look())
    assert words in running.failure
    assert [target.name for target in running.targets] == ["a:1", "b:1"]
    with pytest.raises(InputError, match=words):
        asyncio.run(FileSource(str(path), common).start())
