"""Real recordings give the same incidents in every form. A real Prometheus and promtool make those that they can."""

import json
import subprocess
from functools import cache
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest

import inferwatch
from streams.parsing.slots import NAMES
from tests.conftest import program
from tests.prometheus_server import Backfill, Prometheus, find_prometheus
from tests.streams.importing.saved_series import (
    CACHE,
    RUNNING,
    TOKENS,
    WAITING,
    incidents,
    outline,
    read,
    selector,
    short,
    table,
)
from tests.truth import entries_of

CORE = {"stall-a": {"engine_stall"}, "queue-kv-a": {"kv_pressure", "queue_growth"}, "healthy-a": set()}
FEW = (RUNNING, WAITING, CACHE, TOKENS, "vllm:prompt_tokens_total", "vllm:num_preemptions_total")
ONLY_FEW = '{__name__=~"' + "|".join(FEW) + '"}'


@cache
def entries(name):
    """With the series that are read and one that is not, as the others would only cost time."""

    def is_kept(line):
        return line.partition("{")[0].partition(" ")[0] in NAMES or line.startswith("python_info")

    return [
        entry | {"body": "".join(filter(is_kept, entry["body"].splitlines(keepends=True)))}
        for entry in entries_of(f"recordings/{name}")
    ]


class Saved:
    def __init__(self, name, folder):
        self.name, self.backfill, self.folder = name, Backfill(), folder
        for entry in entries(name):
            target = {"job": "vllm", "instance": f"{entry['pod']}:8000", "pod": entry["pod"]}
            self.backfill.scrape(entry["ts"], target, entry["body"])
        self.start, self.end = int(entries(name)[0]["ts"]), int(entries(name)[-1]["ts"]) + 2
        (folder / "scrapes.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries(name)))
        self.expected = outline(inferwatch.replay(folder / "scrapes.jsonl"))
        self.url = None

    def ask(self, path, **form):
        with urlopen(f"{self.url}/api/v1/{path}?{urlencode(form)}") as response:
            return response.read().decode()

    def range(self, query='{job="vllm"}', step=5, beyond=0):
        return self.ask("query_range", query=query, start=self.start, end=self.end + beyond, step=step)

    def series(self, query='{job="vllm"}', step=5):
        found = {}
        for each in json.loads(self.range(query, step))["data"]["result"]:
            name = each["metric"].pop("__name__", "")
            found[name, tuple(each["metric"].items())] = each["values"]
        return found


@pytest.fixture(scope="module", params=CORE)
def saved(request, tmp_path_factory):
    find_prometheus()
    found = Saved(request.param, tmp_path_factory.mktemp("prometheus"))
    with Prometheus(found.folder, backfill=found.backfill) as running:
        found.url = running.url
        yield found


def dump(saved):
    command = [program("promtool", "apt-get install prometheus"), "tsdb", "dump", saved.folder / "data"]
    return [subprocess.run(command, capture_output=True, check=True).stdout]


def open_metrics(saved):
    saved.backfill.write(saved.folder / "samples.om")
    return [(saved.folder / "samples.om").read_text()]


def text_for_each_pod(saved):
    texts = {}
    for entry in entries(saved.name):
        lines = (f"{line} {round(entry['ts'] * 1000)}\n" for line in entry["body"].splitlines() if line.startswith(FEW))
        texts.setdefault(f"{entry['pod']}.prom", []).extend(lines)
    return [(name, "".join(lines)) for name, lines in texts.items()]


def excel(saved):
    text = table(
        saved.series(ONLY_FEW), lambda name, labels: selector("", (("__name__", name), *labels)), separator="\t"
    )
    return [text.encode("utf-16")]


WHOLE = {
    "dump": dump,
    "OpenMetrics": open_metrics,
    "range vector": lambda saved: [saved.ask("query", query='{job="vllm"}[1h]', time=saved.end)],
    "range query, finer and past the end": lambda saved: [saved.range(step=3, beyond=400)],
    "CSV": lambda saved: [table(saved.series())],
}


@pytest.mark.parametrize("form", WHOLE)
def test_same_incidents_as_the_recording(saved, tmp_path, form):
    assert {rule for rule, _, _ in saved.expected} >= CORE[saved.name]
    assert incidents(read(tmp_path, *WHOLE[form](saved))) == saved.expected


def formatted(saved, name):
    spell = (lambda text: f"{float(text):.1%}") if name == CACHE else lambda text: short(float(text))
    return table(saved.series(name), lambda _, labels: dict(labels)["pod"], value=spell)


THIN = {
    "coarser step": lambda saved: [saved.range(step=15)],
    "text for each pod": text_for_each_pod,
    "CSV for Excel": excel,
    "pretty files with different steps": lambda saved: [
        json.dumps(json.loads(saved.range(name, step)), indent=2)
        for name, step in zip(FEW, (1, 5, 10, 3, 5, 2), strict=True)
    ],
    "sums": lambda saved: [(f"{index}.x", saved.range(f"sum by (pod) ({name})")) for index, name in enumerate(FEW)],
    "formatted panels": lambda saved: [(f"{index}.x", formatted(saved, name)) for index, name in enumerate(FEW)],
}


@pytest.mark.parametrize("form", THIN)
def test_same_core_incidents_from_less(saved, tmp_path, form):
    found = incidents(read(tmp_path, *THIN[form](saved), metric=[f"{at}.x={name}" for at, name in enumerate(FEW)]))
    core = {each[:2] for each in saved.expected if each[0] in CORE[saved.name]}
    assert core <= {each[:2] for each in found} <= {each[:2] for each in saved.expected}
