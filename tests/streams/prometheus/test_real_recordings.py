"""Real recordings give the same incidents from a real Prometheus as from their files."""

import json
from datetime import datetime

import pytest

import inferwatch
from tests.processes import run
from tests.prometheus_server import Backfill, Prometheus, find_prometheus
from tests.truth import entries_of

EXPECTED = {"stall-a": {"engine_stall"}, "queue-kv-a": {"kv_pressure", "queue_growth"}, "healthy-a": set()}
INTERVALS_SECONDS = (5, 15, 30)


def thinned(name, interval_seconds):
    entries = entries_of(f"recordings/{name}")
    return [entry for entry in entries if round((entry["ts"] - entries[0]["ts"]) / 5) % (interval_seconds // 5) == 0]


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    find_prometheus()
    backfill = Backfill()
    for name in EXPECTED:
        for seconds in INTERVALS_SECONDS:
            for entry in thinned(name, seconds):
                target = {"job": f"{name}-{seconds}", "instance": f"{entry['pod']}:8000", "pod": entry["pod"]}
                backfill.scrape(entry["ts"], target, entry["body"])
    with Prometheus(tmp_path_factory.mktemp("prometheus"), backfill=backfill) as running:
        yield running


def outline(events):
    keys = ("rule", "pod", "engine", "cause", "status", "severity", "resolution", "fingerprint")
    what = [{key: event["data"][key] for key in keys} for event in events]
    return what, [datetime.fromisoformat(event["time"]).timestamp() for event in events]


@pytest.mark.parametrize("seconds", INTERVALS_SECONDS)
@pytest.mark.parametrize("name", EXPECTED)
def test_same_incidents_as_the_file(prometheus, tmp_path, name, seconds):
    entries, file = thinned(name, seconds), tmp_path / "scrapes.jsonl"
    file.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    span = ("--since", int(entries[0]["ts"]), "--until", int(entries[-1]["ts"]) + 2 * seconds)
    done = run("replay", "--json", "--prometheus", prometheus.url, "--match", f'job="{name}-{seconds}"', *span)
    assert done.returncode == 0, done.stderr
    found, times = outline([json.loads(line) for line in done.stdout.splitlines()])
    expected, expected_times = outline(list(inferwatch.replay(file)))
    assert {event["rule"] for event in found} >= EXPECTED[name]
    assert found == expected
    # A round is timed at the end of its interval.
    assert times == pytest.approx(expected_times, abs=seconds + 1)
