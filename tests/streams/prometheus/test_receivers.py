"""Series as Thanos Receive places them, in a real VictoriaMetrics, give the rounds of the series that were written."""

import asyncio
import json
import time
from collections import defaultdict
from functools import cache
from itertools import count

import pytest

import inferwatch
from streams.prometheus.client import Client
from tests.processes import eventually, run
from tests.prometheus_server import Backfill
from tests.streams.prometheus.reading import START, findings_of, history, in_order, polled
from tests.streams.prometheus.test_fleets import fill, hanging, working
from tests.streams.prometheus.test_real_recordings import EXPECTED, outline
from tests.truth import entries_of, recording_of
from tests.victoria_server import VictoriaMetrics, find_victoria

RECORDINGS = ("stall-a", "queue-kv-a")
FACTORS = (1, 2, 3)
CASES = ("down", "last", "twice", "pair", "ranks", "rules", "collector", "around")
PLACEMENTS = {
    **{f"{label}-{factor}": (label, factor) for label in ("replica", "receive_replica") for factor in FACTORS},
    "everywhere": ("replica", 3, lambda _: 3),
}
# The label's name says nothing here, so only `up` can show it.
UNNAMED = {f"unnamed-{factor}": ("ingester", factor) for factor in (1, 3)}
UPSETS = {
    "restarts": (3, lambda _: 3, lambda receiver, seconds: (seconds - START) // 200 == receiver),
    "grows": (1, lambda seconds: 3 if seconds < START + 250 else 5),
}


def recorded(name):
    written = Backfill()
    for entry in entries_of(f"recordings/{name}"):
        target = {"job": name, "instance": f"{entry['pod']}:8000", "pod": entry["pod"]}
        written.scrape(entry["ts"], target, entry["body"])
    return written


def present():
    """Far enough into the future for any test run."""
    written, now = Backfill(), int(time.time())
    for second in range(-400, 1800, 5):
        for pod, tokens in (("fine", second + 400), ("hung", 7)):
            written.scrape(now + second + 0.3, {"job": "live", "instance": pod}, working(tokens))
    return written


def own_replicas():
    written = Backfill()
    for second in range(0, 600, 15):
        # A pair with Thanos's own name for the label, as sidecars serve it. One loses the pod, and later ends.
        if second < 400:
            target = {"case": "sidecars", "job": "vllm", "instance": "chat", "replica": "a"}
            written.scrape(START + second, target, None if 100 < second < 200 else working(second))
        target = {"case": "sidecars", "job": "vllm", "instance": "chat", "replica": "b"}
        written.scrape(START + second + 6, target, working(second + 6))
        for replica in "ab":
            target = {"case": "in-step", "job": "in-step", "instance": "chat", "replica": replica}
            written.scrape(START + second, target, None if replica == "a" and second > 100 else working(second))
        for ruler, late in (("a", 0), ("b", 4)):
            target = {"case": "rulers", "pod": "chat", "thanos_ruler_replica": ruler}
            written.scrape(START + second + late, target, working(second + late), up=False)
        exposed = "".join(hanging(second).replace("{", f'{{replica="{replica}",') for replica in "ab")
        written.scrape(START + second, {"case": "exposed", "job": "exposed", "instance": "chat"}, exposed)
    return written


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    find_victoria()
    fill(fleets := Backfill())
    stored, stall, live = own_replicas(), recorded("stall-a"), present()

    def receive(written, store, *placement):
        # Each is at addresses of its own, as those of one store are asked for together.
        apart = [(name, labels | {"job": f"{labels.get('job')}-{store}"}, samples) for name, labels, samples in written]
        stored.receive(apart, *placement, store=store)

    chosen = [each for each in fleets if each[1]["case"] in CASES]
    receive(chosen, "plain", None, 1)
    for store, placement in (PLACEMENTS | UNNAMED).items():
        receive(chosen, store, *placement)
    for store, placement in UPSETS.items():
        receive([each for each in chosen if each[1]["case"] == "down"], store, "replica", *placement)
    for name in RECORDINGS:
        receive(stall if name == "stall-a" else recorded(name), name, None, 1)
    for factor in FACTORS:
        receive(stall, f"stall-a-{factor}", "replica", factor)
        receive(live, f"live-{factor}", "replica", factor)
    with VictoriaMetrics(tmp_path_factory.mktemp("victoria")) as running:
        running.fill(stored)
        yield running.url


def read(url, store, case):
    return in_order(history(url, match=f'store="{store}",case="{case}"'))


@cache
def from_the_file(name):
    return outline(list(inferwatch.replay(recording_of(f"recordings/{name}"))))


@pytest.mark.parametrize(
    ("name", "store"), [*((name, name) for name in RECORDINGS), *(("stall-a", f"stall-a-{each}") for each in FACTORS)]
)
def test_same_incidents_as_the_recording(url, name, store):
    entries = entries_of(f"recordings/{name}")
    span = ("--since", int(entries[0]["ts"]), "--until", int(entries[-1]["ts"]) + 10)
    done = run("replay", "--json", "--prometheus", url, "--match", f'store="{store}"', *span)
    assert done.returncode == 0, done.stderr
    found, times = outline([json.loads(line) for line in done.stdout.splitlines()])
    expected, expected_times = from_the_file(name)
    assert {event["rule"] for event in found} >= EXPECTED[name]
    assert found == expected
    assert times == pytest.approx(expected_times, abs=6)


def test_polling_gives_the_incidents_of_the_recording(url, monkeypatch):
    entries = entries_of("recordings/stall-a")
    first_ms, last_ms = (round(entry["ts"] * 1000) for entry in (entries[0], entries[-1]))
    clocks = defaultdict(lambda: count(first_ms + 10_000, 47_000))
    monkeypatch.setattr(Client, "now_ms", lambda client: next(clocks[client]))

    def poll(factor):
        match = f'store="stall-a-{factor}"'
        return polled(url, lambda rounds: rounds[-1].time_ms >= last_ms, match=match, delay_seconds=0)

    async def poll_all():
        return await asyncio.gather(*map(poll, FACTORS))

    events = [event for event in from_the_file("stall-a")[0] if event["status"] != "updated"]
    for rounds in asyncio.run(poll_all()):
        assert findings_of(rounds) == [(event["rule"], event["pod"], event["resolution"]) for event in events]


@pytest.mark.parametrize("case", CASES)
def test_each_series_is_taken_once(url, case):
    expected = read(url, "plain", case)
    for store in PLACEMENTS:
        assert read(url, store, case) == expected, store


@pytest.mark.parametrize("case", ["down", "pair", "ranks"])
def test_a_receivers_label_may_have_any_name(url, case):
    for store in UNNAMED:
        assert read(url, store, case) == read(url, "plain", case), store


@pytest.mark.parametrize("store", UPSETS)
def test_receivers_that_come_and_go(url, store):
    rounds, expected = read(url, store, "down"), read(url, "plain", "down")
    assert findings_of(rounds) == findings_of(expected)
    samples = {(round_.time_ms, pod.pod): pod for round_ in expected for pod in round_.pods}
    assert all(pod == samples[round_.time_ms, pod.pod] for round_ in rounds for pod in round_.pods)


@pytest.mark.parametrize("case", ["sidecars", "in-step", "rulers"])
def test_a_pair_is_still_a_pair(url, case):
    rounds = history(url, since=60, match=f'case="{case}"')
    assert {(round_.interval_ms, pod.engines[0].running) for round_ in rounds for pod in round_.pods} == {(15_000, 4)}
    assert findings_of(rounds) == []


def test_a_targets_own_replica_label_is_kept(url):
    assert history(url, match='case="exposed"')[-1].pods[0].engines[0].generation_tokens == 2 * 20_000


def test_watch_finds_a_stall_and_nothing_else(url, processes, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text("[rules.engine_stall]\nwarning_seconds = 10\n")
    options = "--json", "--prometheus", url, "--interval", 0.2, "--config", config
    watches = [processes.start("watch", *options, "--match", f'store="live-{factor}"') for factor in FACTORS]
    for watch in watches:
        eventually(lambda watch=watch: watch.output or watch.popen.poll() is not None, "a finding")
        assert watch.stop() == 0, watch.log
        found = [json.loads(line)["data"] for line in watch.output.splitlines()]
        assert {(each["rule"], each["pod"]) for each in found} == {("engine_stall", "hung")}
        assert found[0]["evidence"]["running"] == 4
