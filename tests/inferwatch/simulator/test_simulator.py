"""The simulator, and its patterns beside those of the real recordings."""

import json
from statistics import median

import pytest

import inferwatch
from detectors.rules import RULES
from inferwatch.simulator.exporter import cache_config_of, render_pod, sample_of
from inferwatch.simulator.faults import FAULTS
from inferwatch.simulator.scenario import Scenario
from inferwatch.simulator.traffic import read_trace
from inferwatch.simulator.world import MODEL, Shape
from streams.parsing.cache_config import read_cache_config
from streams.parsing.reading import read_body
from tests.processes import eventually, run
from tests.topics import rounds_in
from tests.truth import complaints, recording_of


def simulated(fault, **shape):
    """The first pod's samples, over the second half of the fault."""
    scenario = Scenario(Shape(**shape), fault, 5)
    return [
        sample_of(targets[0].pod)
        for second, targets, _ in scenario.scrapes()
        if scenario.start + 150 < second < scenario.end
    ]


def recorded(name):
    """The faulty pod's samples, from the time by which its fault must be found."""
    truth = json.loads(recording_of(name).with_name(f"{name.partition('/')[2]}.truth.json").read_text())
    expected = truth["expect"][0]
    return [
        sample
        for round_ in rounds_in(recording_of(name))
        if expected["from_s"] + expected["within_s"] < round_.time_ms / 1000 - truth["start"] < expected["open_until_s"]
        for sample in round_.pods
        if sample.pod == expected["pod"]
    ]


def pattern(samples):
    engines = [sample.engines[0] for sample in samples]
    first, last, running = engines[0], engines[-1], [engine.running for engine in engines]
    generated = last.generation_tokens - first.generation_tokens
    return {
        "frozen": len({(e.running, e.waiting, e.kv_usage, e.steps) for e in engines}) == 1,
        "running is level": sum(count >= max(running) - 1 for count in running) >= 0.9 * len(running),
        "cache is full": median(engine.kv_usage for engine in engines) > 0.75,
        "preempts": last.preemptions > first.preemptions,
        "mostly prompts": last.prompt_tokens - first.prompt_tokens > 20 * generated,
    }


@pytest.mark.parametrize(
    ("fault", "recording", "traits"),
    [
        ("hang", "stall-a", ["frozen"]),
        ("low-cap", "queue-cap-a", ["running is level"]),
        ("small-cache", "queue-kv-a", ["cache is full", "preempts"]),
        ("no-capacity", "queue-capacity", ["running is level", "cache is full"]),
        ("long-prompts", "queue-prefill", ["mostly prompts"]),
    ],
)
def test_a_fault_looks_as_it_does_on_real_vllm(fault, recording, traits):
    ours, real = pattern(simulated(fault, pods=1)), pattern(recorded(f"recordings/{recording}"))
    assert all(real[trait] and ours[trait] for trait in traits)
    assert [ours[trait] for trait in ("frozen", "cache is full")] == [real[t] for t in ("frozen", "cache is full")]


def test_there_is_a_fault_for_each_rule():
    """But for the one that needs a config, and then reports the others' faults."""
    assert {fault.rule for fault in FAULTS.values()} == set(RULES) - {"objective_burn"}


def test_the_seed_decides_everything():
    assert simulated("hang", seed=1) == simulated("hang", seed=1) != simulated("hang", seed=2)


def test_the_shortcut_past_the_text_gives_what_parsing_does():
    world = Scenario(Shape(engines=2, prefill_pods=1), None, 5).world
    world.run_until(60)
    targets = list(world.targets())
    assert targets
    for target in targets:
        parsed = read_body(render_pod(MODEL, target.pod)).models[MODEL]
        assert parsed == sample_of(target.pod)
        assert read_cache_config(render_pod(MODEL, target.pod)) == cache_config_of(target.pod)


def test_a_deploy_replaces_every_pod_and_keeps_enough_ready():
    scenario = Scenario(Shape(pods=4, deploy=True), None, 30, 2400)
    ready = [{target.name for target in targets if target.pod.is_ready} for _, targets, _ in scenario.scrapes()]
    assert (ready[0] & ready[-1], {len(names) for names in ready}) == (set(), {4})


def test_a_trace_with_a_bad_row_names_the_line(tmp_path):
    trace = tmp_path / "trace.csv"
    trace.write_text("TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:15:46.68,374,44\nsoon,1,1\n")
    with pytest.raises(inferwatch.InputError, match="line 3"):
        read_trace(trace)


@pytest.mark.slow
def test_a_written_recording_holds_against_its_truth(tmp_path):
    recording = tmp_path / "hang.scrapes.jsonl.zst"
    assert run("simulate", "--fault", "hang", "--output", recording).returncode == 0
    assert complaints(tmp_path / "hang.truth.json", inferwatch.replay(recording)) == []
    assert "exists" in run("simulate", "--output", recording).stderr


def test_it_serves_metrics(processes):
    server = processes.start("simulate", "--serve", 0, "--pods", 2, "--engines", 3)
    urls = eventually(lambda: server.output.split())
    assert json.loads(run("inspect", urls[1], "--json").stdout)["models"][0]["engines"] == 3
    assert server.stop() == 0
