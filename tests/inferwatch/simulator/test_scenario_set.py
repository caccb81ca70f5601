"""Several named models in one simulation."""

import json

import pytest

from inferwatch.simulator.scenario import Scenario
from inferwatch.simulator.scenario_set import ScenarioSet
from inferwatch.simulator.world import Shape
from streams.errors import InputError
from tests.processes import eventually, run
from tests.streams.notify.stand_ins import stand_in, write_config

QWEN = "Qwen/Qwen3-8B"
TWO = ("--model", "chat", "--model", QWEN, "--fault-model", QWEN, "--pods", 2)


def bodies(simulation):
    return [{each.name: each.render() for each in targets} for _, targets, _ in simulation.scrapes()]


def test_a_model_runs_the_same_alone_and_beside_others():
    shape = Shape(seed=3, pods=1)
    alone, beside = Scenario(shape, "hang", 30, 90), ScenarioSet(["chat", "code"], shape, "hang", 30, 90)
    found = bodies(beside)
    assert [each["chat-0"] for each in found] == [each["chat-0"] for each in bodies(alone)]
    assert found[-1]["code-0"].replace('"code"', '"chat"') != found[-1]["chat-0"]
    assert ScenarioSet(["chat"], shape, "hang", 30, None).truth() == Scenario(shape, "hang", 30).truth()


@pytest.mark.parametrize(("models", "words"), [(['a"b'], "cannot be a model's name"), (["a.b", "A/b"], "named a-b-0")])
def test_names_that_cannot_be_served_are_refused(models, words):
    with pytest.raises(InputError, match=words):
        ScenarioSet(models, Shape(), None, 5, None)


def test_the_model_with_the_fault_has_to_be_one_of_those_given():
    result = run("simulate", "--model", "chat", "--fault", "hang", "--fault-model", "code", "--serve", 0)
    assert (result.returncode, "one of the models" in result.stderr) == (2, True)


def test_a_recording_meets_a_truth_that_names_the_model(tmp_path):
    recording = tmp_path / "two.scrapes.jsonl"
    assert run("simulate", *TWO, "--fault", "hang", "--interval", 15, "--output", recording).returncode == 0
    (expected,) = json.loads((tmp_path / "two.truth.json").read_text())["expect"]
    assert (expected["model"], expected["pod"]) == (QWEN, "qwen-qwen3-8b-0")
    assert run("test", recording).returncode == 0


@pytest.mark.slow
def test_watch_pages_only_the_team_whose_model_has_the_fault(processes, tmp_path):
    server = processes.start("simulate", *TWO, "--fault", "hang", "--fault-after", 0, "--serve", 0)
    urls = eventually(lambda: server.output.split())
    # Every pod that answers crosses this threshold, which shows that the other team's route works too.
    quick = """
        [rules.engine_stall]
        warning_seconds = 2
        [thresholds.answers]
        metric = "vllm:num_requests_running"
        above = -1
        for_seconds = 0
    """
    with stand_in("webhook") as chat, stand_in("webhook") as qwen:
        tables = {"chat": chat.table(models=["chat"]), "qwen": qwen.table(models=[QWEN])}
        watch = processes.start(
            "watch", *urls, "--interval", 0.5, "--config", write_config(tmp_path / "c.toml", quick, **tables)
        )

        def told(receiver):
            return {(each["data"]["group"]["model"], each["data"]["rule"]) for each in map(json.loads, receiver.taken)}

        eventually(lambda: (QWEN, "engine_stall") in told(qwen) and told(chat))
        assert watch.stop() == 0
    assert (told(chat), {model for model, _ in told(qwen)}) == ({("chat", "answers")}, {QWEN})
