"""Whatever valid samples come, no rule, step or status raises an error."""

import random
from dataclasses import replace

import pytest

from detectors.fleet import Fleet
from detectors.samples import Departure, PodSample, PodState, Problem, ProblemKind
from detectors.settings import Settings
from detectors.signals import ENGINE_SIGNALS, MAX_VALUE, POD_SIGNALS, Histogram
from detectors.status import status_of
from detectors.window.budgets import Objective
from streams import wire
from streams.judging import encode_finding
from tests.detectors.faults import FAULTS
from tests.detectors.test_laws import restored, rounds_for

SETTINGS = Settings(
    objectives=tuple(
        (Objective(signal, signal, 0.95, under), None)
        for signal, under in (("first_token", 1.0), ("token_gap", 0.1), ("request", 10.0))
    )
)
ROUTER_SIGNALS = ("requests", "ready_endpoints", "queue_size", "saturation", "scheduling_seconds")


def distorted(value, way, kept):
    """As a server with a bug, or a body that was cut off, might give it."""
    if way == "missing" or value is None:
        return None
    if way == "frozen":
        return kept
    if isinstance(value, bool):
        return way != "zero"
    if isinstance(value, Histogram):
        total, count = (distorted(each, way, each) for each in (value.sum, value.count))
        return {"zero": replace(value, sum=total), "tiny": replace(value, sum=total)}.get(
            way, replace(value, count=count)
        )
    return {"zero": 0.0, "tiny": value * 1e-12, "huge": min(MAX_VALUE, (value + 1) * 1e9), "one": 1.0}[way]


def distort_a_signal(rounds, names, chance):
    signal = chance.choice([*ENGINE_SIGNALS, *POD_SIGNALS, *ROUTER_SIGNALS])
    way, kept = chance.choice(["missing", "missing", "frozen", "frozen", "zero", "tiny", "huge", "one"]), {}
    way = "zero" if signal == "kv_usage" and way == "huge" else way
    for round_ in rounds:
        pods = [each for each in round_.pods if each.pod in names]
        holders = [*pods, *(engine for each in pods for engine in each.engines), *round_.routers]
        for number, holder in enumerate(each for each in holders if hasattr(each, signal)):
            value = getattr(holder, signal)
            setattr(holder, signal, distorted(value, way, kept.setdefault(number, value)))


def disturb_pods(rounds, names, chance):
    way = chance.choice(["fails", "absent", "departs", "terminates", "replaced", "relabelled", "loses engines"])
    problem = Problem(chance.choice(ProblemKind.__args__), "it went wrong")
    state = PodState("new", ready=chance.random() < 0.5, restarts=chance.randrange(5), exit_reason="OOMKilled")
    for round_ in rounds:
        own, others = ([each for each in round_.pods if (each.pod in names) == is_own] for is_own in (True, False))
        changed = {
            "fails": [PodSample(each.pod, problem=problem, state=each.state) for each in own],
            "terminates": [replace(each, terminating=True) for each in own],
            "replaced": [replace(each, state=state) for each in own],
            "relabelled": [replace(each, revision="v3") for each in own],
            "loses engines": [replace(each, engines=each.engines[1:]) for each in own],
        }
        round_.pods = others + changed.get(way, [])
        round_.departed += [Departure(each.pod) for each in own if way == "departs"]


def odd_rounds(seed):
    """A fault's rounds, in which signals and pods misbehave for stretches of time."""
    chance = random.Random(seed)
    fault = sorted(FAULTS)[seed % len(FAULTS)]
    rounds = rounds_for(fault, chance.choice([15, 30, 30, 60]))[:100]
    names = sorted({each.pod for round_ in rounds for each in round_.pods})
    for _ in range(chance.choice([1, 3, 10, 25])):
        start = chance.choice([0, chance.randrange(len(rounds))])
        stretch = rounds[start : start + chance.choice([1, 3, 10, 100])][:: chance.choice([1, 1, 2])]
        change = distort_a_signal if chance.random() < 0.85 else disturb_pods
        change(stretch, chance.sample(names, chance.randint(1, len(names))), chance)
    return [round_ for round_ in rounds if chance.random() > 0.02]


def errors_on(seed):
    fleet = Fleet(SETTINGS)
    for number, round_ in enumerate(odd_rounds(seed)):
        assert all(wire.decode(part) for part in wire.encode_round(round_)), "the samples are valid"
        outcome = fleet.on_round(round_)
        yield from outcome.failures
        assert all(map(encode_finding, outcome.findings))
        for group in fleet.groups.values() if number % 3 == 0 else ():
            reasons = (rule.reason for rule in status_of(group, SETTINGS).rules.values())
            yield from (("status", AssertionError(each)) for each in reasons if "inferwatch itself" in each)
        if number == 40:
            fleet = restored(fleet)


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", range(0, 600, 100))
def test_no_valid_samples_make_anything_raise(first_seed):
    for seed in range(first_seed, first_seed + 100):
        for step, error in errors_on(seed):
            raise AssertionError(f"{step} raised with the seed {seed}") from error
