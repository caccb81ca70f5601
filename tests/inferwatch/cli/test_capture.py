"""`record`, `watch --record` and `check`, on live targets."""

import itertools
import json
import signal

import pytest

import inferwatch
from tests.broker import free_port
from tests.processes import eventually, run
from tests.servers import serving, vllm_body
from tests.topics import alerts, publish, read_topic, rounds_in
from tests.truth import recording_of


@pytest.fixture
def quick(tmp_path):
    (config := tmp_path / "quick.toml").write_text("[rules.engine_stall]\nwarning_seconds = 1\ncritical_seconds = 3\n")
    return config


def replayed(recording, config):
    return run("replay", recording, "--json", "--config", config).stdout.splitlines()


def test_a_killed_watch_leaves_a_recording_of_all_it_found(processes, tmp_path, quick):
    with serving(lambda _: vllm_body()) as address:
        options = ("--json", "--interval", 0.5, "--config", quick, "--record", tmp_path / "a.iwr")
        watch = processes.start("watch", address, *options)
        eventually(lambda: "critical" in watch.output)
        watch.stop(signal.SIGKILL)
    assert replayed(tmp_path / "a.iwr", quick) == watch.output.splitlines()


def test_live_recorded_and_cut_from_kafka_are_the_same(kafka, processes, tmp_path, quick):
    with serving(lambda request: vllm_body(model=request.path[1:])) as address:
        processes.start_on(kafka, "detect", "--config", quick)
        targets = (f"{address}/{model}" for model in ("chat", "code", "search"))
        scraper = processes.start_on(kafka, "scrape", *targets, "--interval", 0.5, "--record", tmp_path / "made.iwr")
        live = eventually(lambda: len(found := alerts(kafka)) == 6 and found)
        assert scraper.stop() == 0
    cut = processes.start_on(kafka, "record", "--since", "1h", "-o", tmp_path / "cut.iwr")
    assert cut.popen.wait() == 0, cut.log

    def by_group(lines):
        return sorted((line for line in lines if "no_rounds" not in line), key=lambda line: json.loads(line)["subject"])

    recordings = [by_group(replayed(tmp_path / name, quick)) for name in ("made.iwr", "cut.iwr")]
    assert recordings == [by_group(value.decode() for value in live)] * 2


def test_a_cut_holds_its_range_and_writes_nothing_to_kafka(kafka, processes, tmp_path):
    rounds = list(rounds_in(recording_of("cases/not-admitting")))
    publish(kafka, rounds)
    times = ("--since", rounds[5].time_ms, "--until", rounds[20].time_ms)
    assert processes.start_on(kafka, "record", *times, "-o", tmp_path / "a.iwr").popen.wait() == 0
    assert list(rounds_in(tmp_path / "a.iwr")) == rounds[5:21]
    assert (len(read_topic(kafka, kafka.samples_topic)), read_topic(kafka, kafka.checkpoints_topic)) == (
        len(rounds),
        [],
    )
    empty = processes.start_on(kafka, "record", "--since", 1, "--until", 2, "-o", tmp_path / "b.iwr")
    assert (empty.popen.wait(), "has no rounds" in empty.log, (tmp_path / "b.iwr").exists()) == (2, True, False)


def test_a_raw_recording_keeps_bodies_and_failures_and_no_secret(tmp_path, quick):
    path, closed = tmp_path / "a.jsonl", f"127.0.0.1:{free_port()}"
    with serving(lambda _: vllm_body()) as address:
        options = ("--raw", "-o", path, "--interval", 0.5, "--duration", "3s")
        assert run("record", f"http://me:hunter2@{address}", closed, *options).returncode == 0
    lines = {line["pod"]: line for line in map(json.loads, path.read_text().splitlines())}
    assert (lines[address]["body"], lines[closed]["error"]) == (vllm_body(), "connection refused")
    assert "hunter2" not in path.read_text()
    assert next(inferwatch.replay(path, config=quick))["data"]["rule"] == "engine_stall"


def test_a_full_disk_ends_the_recording_and_not_the_watch(processes, quick):
    with serving(lambda _: vllm_body()) as address:
        options = ("--interval", 0.5, "--config", quick, "--record", "/dev/full", "--overwrite")
        watch = processes.start("watch", address, *options)
        eventually(lambda: "engine_stall" in watch.output)
        assert watch.stop() == 0
    assert "no space left on device; going on without recording" in watch.log


TOKENS = itertools.count()
BODIES = {
    "/fine": lambda: vllm_body(tokens=next(TOKENS)),
    "/idle": lambda: vllm_body(0),
    "/hung": vllm_body,
    "/mute": lambda: "up 1\n",
}


@pytest.mark.parametrize(
    ("paths", "status", "verdict"),
    [
        (["/fine"], 0, "Healthy: no finding on 1 pod"),
        (["/idle"], 0, "a hang there would not be detected"),
        (["/fine", "/hung"], 1, "Not healthy: 1 incident"),
        (["/fine", "/mute"], 2, "no vLLM, SGLang, TGI or llama.cpp engine series"),
    ],
)
def test_check(quick, paths, status, verdict):
    with serving(lambda request: BODIES[request.path]()) as address:
        result = run(
            "check", *(address + path for path in paths), "--interval", 0.5, "--duration", 1, "--config", quick
        )
    assert (result.returncode, verdict in result.stdout) == (status, True), result.stdout


def test_check_gives_up_early_where_nothing_answers():
    result = run("check", f"127.0.0.1:{free_port()}", "--interval", 0.2, "--duration", "1h")
    assert (result.returncode, "connection refused" in result.stdout) == (2, True)
