"""The simulated GPUs and their exporter, and what the detectors make of them."""

from itertools import groupby

import pytest

from benchmarks.simulated_runs import Run
from benchmarks.simulated_scores import Score, play, score_run
from inferwatch.simulator.faults import gpus
from inferwatch.simulator.scenario import Scenario
from inferwatch.simulator.world import Shape, World
from streams.parsing.accelerators import read_gpus


def cards_of(targets):
    return [card for target in targets if not target.pod for card in read_gpus(target.render())]


def test_a_fleet_has_no_exporters_unless_it_asks_for_them():
    targets = list(World(Shape()).targets())
    assert targets
    assert all(target.pod and "node" not in target.labels for target in targets)


def test_the_old_and_the_new_names_give_the_same_figures():
    figures = []
    for has_new_names in (False, True):
        world = World(Shape())
        exporter = world.add_gpus().exporters[0]
        exporter.has_new_names = has_new_names
        world.run_until(60)
        assert ("SM_CLOCK_HERTZ" in exporter.render()) == has_new_names
        figures.append([card.figures for card in read_gpus(exporter.render())])
    assert len(figures[0]) == 8
    assert figures[1] == [pytest.approx(each) for each in figures[0]]


def test_values_change_only_every_30_seconds():
    scenario = Scenario(Shape(), None, 5, 180, "harmless-gpus")
    bodies = [targets[-1].render() for _, targets, _ in scenario.scrapes()]
    assert set([len(list(same)) for _, same in groupby(bodies)][1:-1]) == {6}


def test_the_holders_follow_a_deploy():
    *_, (_, targets, _) = Scenario(Shape(deploy=True, load=0.1), None, 30, 1800, "harmless-gpus").scrapes()
    held = {(holder.pod, card.node) for card in cards_of(targets) for holder in card.holders}
    assert held == {(target.name, target.labels["node"]) for target in targets if target.pod}
    assert "chat-0" not in dict(held)


@pytest.mark.parametrize("fault", gpus.FAULTS)
def test_a_faulty_gpu_is_named_and_its_node_is_to_be_drained(fault):
    run = Run(1, fault, 3, 15, "round_robin")
    assert score_run(run).has_right_cause
    found = [each for each in play(run.scenario(), Score(run)) if each.rule == gpus.FAULTS[fault].rule]
    actions = [each.to_event()["data"]["action"] for each in found if each.status != "resolved"]
    assert (actions[-1]["kind"], actions[-1]["node"]) == ("drain_node", "node-0")
    assert not any(action and action["safe"] for action in actions)


@pytest.mark.parametrize("fault", gpus.FAULTS)
def test_a_faulty_gpu_raises_nothing_else(fault):
    assert score_run(Run(1, fault, 3, 15, "round_robin")).false_alarms == []


def test_harmless_codes_and_clocks_raise_nothing():
    run = Run(1, None, 3, 15, "round_robin")
    assert list(play(Scenario(Shape(), None, 15, 1800, "harmless-gpus"), Score(run))) == []
