"""The replicas that are advised, as an autoscaler reads them."""

from dataclasses import replace
from itertools import pairwise

import pytest
import yaml

from benchmarks.simulated_scores import rounds_of as simulated_rounds
from detectors.figures import figures_of
from detectors.fleet import Fleet
from detectors.rules import RULES
from detectors.samples import Departure, GroupKey
from detectors.settings import Settings
from inferwatch.simulator.operations import Orchestrator
from inferwatch.simulator.rollouts import Rollout
from inferwatch.simulator.scenario import Scenario
from inferwatch.simulator.world import Shape
from streams.telemetry import Telemetry
from tests.detectors.cases import by_period, table, then
from tests.detectors.test_capacity import BUSY, rising, server
from tests.scenes import CHAT, REFUSED, START_MS, Router, during, judge, pod, rounds_of
from tests.test_formats import DOCS

QUIET = by_period(20, 20, 24, 24)
NEEDED = "inferwatch_group_replicas_needed"


def samples_of(telemetry, name):
    return [each for family in telemetry.registry.collect() for each in family.samples if each.name == name]


class Watcher:
    """Judges rounds, and checks after each that the metric agrees with the status."""

    def __init__(self):
        self.fleet, self.telemetry = Fleet(Settings()), Telemetry()

    def advice_after(self, round_):
        self.outcome = self.fleet.on_round(round_)
        return self.advice()

    def advice(self):
        (self.group,) = self.fleet.groups.values()
        self.capacity = figures_of(self.group, self.fleet.settings).capacity
        self.telemetry.show_groups([self.group], self.fleet.settings)
        (sample,) = samples_of(self.telemetry, NEEDED)
        assert sample.value == (self.capacity.replicas_needed or self.capacity.size)
        return sample.value

    def follow(self, parts, seconds):
        """The advice by second."""
        return {(each.time_ms - START_MS) // 1000: self.advice_after(each) for each in rounds_of(parts, seconds, 15)}


def between(advice, start, end):
    return {count for second, count in advice.items() if start <= second < end}


@table(
    "fault",
    {
        "they stop answering": {"problem": during(600, 1050, REFUSED, None)},
        "they hang": {"pace": during(600, 1050, 0, 1)},
    },
)
def test_lost_pods_lower_neither_the_demand_nor_the_advice_until_they_are_back(fault):
    pods, watcher = [server(by_period(24, 24, 28, 28), **(fault if n < 6 else {})) for n in range(8)], Watcher()
    advice, demands = {}, set()
    for round_ in rounds_of(pods, 1500, 15):
        advice[second := (round_.time_ms - START_MS) // 1000] = watcher.advice_after(round_)
        demands |= {watcher.capacity.requests_per_second} if 750 <= second < 1050 else set()
    assert (advice[585], advice[1485]) == (6, 6)
    assert min(between(advice, 585, 1500)) == 6
    assert between(advice, 660, 1050) == {8}
    assert min(demands) == pytest.approx(8 * 5.2, rel=0.15)


def test_demand_that_has_moved_to_the_other_pods_is_not_counted_twice():
    watcher = Watcher()
    watcher.follow([server(then(20, 40, 600)), server(20, problem=then(None, REFUSED, 600))], 900)
    assert watcher.capacity.requests_per_second == pytest.approx(8, rel=0.05)


@table(
    ("parts", "needed"),
    {
        "no queue": (lambda: [server(BUSY), server(BUSY)], 2),
        # This queue also shows a limit of 6 a second, at which the demand alone takes 3 replicas.
        "in the pods": (lambda: [server(BUSY, waiting=then(0, 250, 420)) for _ in range(2)], 4),
        "in the router": (lambda: [server(BUSY), server(BUSY), Router(2, queue_size=then(0, 600, 450))], 3),
    },
)
def test_a_standing_backlog_counts(parts, needed):
    watcher = Watcher()
    watcher.follow(parts(), 800)
    assert watcher.group.baselines.service.sizing.estimate == needed <= watcher.capacity.replicas_needed


def test_while_the_limit_is_unknown_the_metric_follows_the_size():
    pods = [pod(running=0), pod(running=0, present=during(0, 600, True, False))]
    pods += [pod(running=0, present=during(300, 600, True, False))]
    watcher = Watcher()
    advice = watcher.follow(pods, 800)
    assert (advice[0], advice[285], advice[585], advice[795], watcher.capacity.replicas_needed) == (2, 2, 3, 1, None)


@pytest.mark.parametrize("trouble", ["stale", "down", "removed", "raising", "behind"])
def test_what_cannot_be_seen_keeps_its_size(trouble, monkeypatch):
    problem = then(None, REFUSED, 600) if trouble == "down" else None
    rounds, watcher = rounds_of([server(QUIET, problem=problem) for _ in range(4)], 900, 15), Watcher()
    assert [watcher.advice_after(each) for each in rounds[:40]][-1] == 3
    rest = [] if trouble in ("stale", "behind") else rounds[40:]
    if trouble == "removed":
        # The group outlasts its pods only while it has an incident.
        monkeypatch.setattr(type(watcher.group), "is_finished", False)
        rest = [replace(each, pods=[], departed=[Departure(p.pod, "removed") for p in each.pods]) for each in rest]
    if trouble == "raising":
        monkeypatch.setitem(RULES, "engine_stall", replace(RULES["engine_stall"], is_worth_asking=lambda _: 1 / 0))
        watcher.fleet.settings = replace(watcher.fleet.settings)
    for second in range(600, 700, 5) if trouble == "stale" else ():
        watcher.fleet.on_tick(START_MS + second * 1000)
    if trouble == "behind":
        watcher.telemetry.lag_records.rows = {("0",): 5_000}
        watcher.telemetry.show_groups([watcher.group], watcher.fleet.settings)
        assert [each.value for each in samples_of(watcher.telemetry, NEEDED)] == [4]
    else:
        assert {*map(watcher.advice_after, rest), watcher.advice()} == {4}


def test_the_pods_of_a_scale_down_do_not_undo_it():
    leaving = {"problem": then(None, REFUSED, 600), "present": during(0, 615, True, False)}
    pods = [server(QUIET) for _ in range(3)] + [server(QUIET, **leaving)]
    rounds, watcher = rounds_of(pods, 900, 15), Watcher()
    rounds[41].departed = [Departure("chat-3", "removed")]
    assert max([watcher.advice_after(each) for each in rounds][39:]) == 3


@table(
    ("fault", "second"), {"dead": ({"problem": then(None, REFUSED, 15)}, 45), "hung": ({"pace": then(1, 0, 15)}, 120)}
)
def test_the_replacements_of_lost_pods_that_stay_listed_are_not_asked_for_again(fault, second):
    pods = [pod(revision="a"), *(pod(revision="a", **fault) for _ in range(3))]
    later = {"present": during(second, 999, True, False), "problem": then(REFUSED, None, 300)}
    assert set(Watcher().follow(pods + [pod(revision="a", **later) for _ in range(3)], 600).values()) == {4}


def test_a_forecast_names_the_replicas_that_the_status_needs():
    watcher, named = Watcher(), []
    for round_ in rounds_of([server(lambda second: min(rising(second), 46)) for _ in range(6)], 1100, 15):
        needed = watcher.advice_after(round_)
        for said in (each.diagnosis for each in watcher.outcome.findings if each.rule == "saturation_forecast"):
            named.append((said.evidence["replicas"] + said.evidence["replicas_to_add"], needed))
    assert named
    assert all(said == needed > 7 for said, needed in named)


def test_a_groups_series_have_its_labels_and_the_keda_example_finds_them():
    watcher = Watcher()
    for round_ in rounds_of([pod(pace=then(1, 0, 30))], 150, 15, GroupKey("chat", "llm")):
        watcher.advice_after(round_)
    labels = {"group": "llm/chat", "model": "chat", "namespace": "llm", "role": "", "cluster": ""}
    for name in (NEEDED, "inferwatch_open_findings", "inferwatch_group_queued_minutes"):
        (sample,) = samples_of(watcher.telemetry, name)
        assert labels.items() <= sample.labels.items()
    (trigger,) = yaml.safe_load((DOCS / "examples" / "keda.yaml").read_text())["spec"]["triggers"]
    assert f'{NEEDED}{{group="{labels["group"]}"}}' in trigger["metadata"]["query"]
    assert trigger["metadata"]["ignoreNullValues"] == "false"


def test_figures_that_raise_are_counted_and_leave_only_the_size(monkeypatch):
    fleet, telemetry = Fleet(Settings()), Telemetry()
    rounds = rounds_of([server(QUIET) for _ in range(4)], 660, 15)
    judge(rounds[:40], fleet=fleet)
    telemetry.show_groups([fleet.groups[CHAT]], fleet.settings)
    assert samples_of(telemetry, "inferwatch_group_requests_per_second")
    judge(rounds[40:], fleet=fleet)
    monkeypatch.setattr("streams.telemetry.figures_of", lambda *_: 1 / 0)
    telemetry.show_groups([fleet.groups[CHAT]], fleet.settings)
    assert not samples_of(telemetry, "inferwatch_group_requests_per_second")
    assert [each.value for each in samples_of(telemetry, NEEDED)] == [4]
    assert telemetry.registry.get_sample_value("inferwatch_rule_failures_total", {"rule": "figures"}) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "seed"), [("small-cache", 2), ("hang", 1), ("crash", 3), ("slow-canary", 2)])
def test_no_simulated_incident_is_met_with_fewer_replicas(fault, seed):
    watcher, seen = Watcher(), []
    for round_ in simulated_rounds(Scenario(Shape(seed), fault, 15)):
        seen.append((watcher.advice_after(round_), watcher.capacity.replicas, any(watcher.group.incidents.announced())))
    steps = [(before[0], now) for before, now in pairwise(seen) if now[2]]
    assert steps
    assert all(needed >= max(before, serving, 3) for before, (needed, serving, _) in steps)


def followed(scenario):
    """The advice in each round, while an orchestrator scales to it."""
    watcher, advice = Watcher(), []
    for round_ in simulated_rounds(scenario):
        advice.append(round(watcher.advice_after(round_)))
        scenario.world.orchestrator.scale_to(advice[-1])
    return advice


@pytest.mark.slow
def test_an_autoscaler_that_follows_serves_an_overload_and_then_scales_down():
    scenario = Scenario(Shape(2), "small-cache", 15, 1500)
    scenario.world.orchestrator = Orchestrator(scenario.world.deployment, None, None)
    advice = followed(scenario)
    # At its worst the demand is 3.5 requests a second, which takes 8 replicas without the backlog.
    assert 8 <= max(advice) <= 13
    assert advice[-1] <= 2


@pytest.mark.slow
@pytest.mark.parametrize("has_revisions", [True, False])
def test_an_autoscaler_does_not_chase_a_rollouts_extra_pods(has_revisions):
    scenario = Scenario(Shape(1, pods=4, load=0.2), None, 15, 900)
    world = scenario.world
    if has_revisions:
        Rollout(world, 1).replace_all(90, 0.25)
    else:
        world.orchestrator = Orchestrator(world.deployment, 90, None)
    assert set(followed(scenario)) == {4}
