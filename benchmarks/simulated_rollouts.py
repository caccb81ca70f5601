"""How often a simulated rollout gets the right verdict. A run follows from its seed, given the same traces."""

import math
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.simulated_runs import INTERVALS, ROUTINGS, load_trace
from benchmarks.simulated_scores import rounds_of
from detectors.fleet import Fleet
from detectors.rollout import rollout_of
from detectors.settings import Settings
from inferwatch.simulator.habits import speculate
from inferwatch.simulator.operations import START_UP_SECONDS
from inferwatch.simulator.rollouts import Rollout
from inferwatch.simulator.scenario import START_SECONDS, Scenario
from inferwatch.simulator.world import Shape

DEADLINE_SECONDS = 600
# An equal revision is watched for longer, since every period is another chance to be wrong.
_EQUAL_SECONDS = 1800
_START_SECONDS = 600
_FLEETS = (3, 1, 2, 4, 8, 3, 2, 6, 12, 4)


class Kind(NamedTuple):
    is_canary: bool
    # How many times as long its steps take.
    slowdown: float
    # Its runs, as a share of the canaries asked for.
    share: float
    # A third of the runs follow a trace, from the steadiest to the burstiest: one of these.
    traces: slice


_BURSTY = "Canary, 20% slower, on the burstiest trace"
KINDS = {
    "Canary, 20% slower": Kind(True, 1.2, 1, slice(1)),
    "Canary, equal": Kind(True, 1.0, 1, slice(None)),
    "Full rollout, 20% slower": Kind(False, 1.2, 0.2, slice(1)),
    "Full rollout, equal": Kind(False, 1.0, 0.2, slice(None)),
    _BURSTY: Kind(True, 1.2, 0.1, slice(-1, None)),
}


class RolloutRun(NamedTuple):
    kind: str
    seed: int
    trace: Path | None


class RolloutScore(NamedTuple):
    run: RolloutRun
    about: str
    # From the new revision's first traffic. None if it was never called worse.
    worse_after_seconds: float | None
    last_verdict: str | None
    other_incidents: list[str]


def rollout_runs(first_seed: int, canaries: int, traces: list[Path]) -> Iterator[RolloutRun]:
    traces = sorted(traces, key=lambda path: load_trace(path).burstiness)
    for place, (name, kind) in enumerate(KINDS.items()):
        for number in range(math.ceil(kind.share * canaries) if traces or name != _BURSTY else 0):
            seed = first_seed + number * len(KINDS) + place
            chance = random.Random(f"trace/{seed}")
            follows_trace = traces and (name == _BURSTY or chance.random() < 1 / 3)
            yield RolloutRun(name, seed, chance.choice(traces[kind.traces]) if follows_trace else None)


def score_rollout(run: RolloutRun) -> RolloutScore:
    (is_canary, slowdown, *_), chance = KINDS[run.kind], random.Random(f"rollouts/{run.seed}")
    pods, routing, interval_seconds = chance.choice(_FLEETS), chance.choice(ROUTINGS), chance.choice(INTERVALS)
    trace = load_trace(run.trace) if run.trace else None
    shape = Shape(
        run.seed, pods, routing=routing, load=chance.uniform(0.25, 0.65), trace=trace, daily_cycle=chance.random() < 0.3
    )
    start = _START_SECONDS + chance.uniform(0, 30)
    serves_at = start + (0 if is_canary else START_UP_SECONDS)
    seconds = math.ceil(serves_at) + (_EQUAL_SECONDS if slowdown == 1 else DEADLINE_SECONDS)
    scenario = Scenario(shape, None, interval_seconds, seconds)
    if chance.random() < 0.15:
        speculate(scenario.world)
    rollout, weight = Rollout(scenario.world, slowdown), chance.choice([0.1, 0.25, 0.5]) if routing == "random" else 1
    if is_canary:
        rollout.add_canaries(start, math.inf, max(1, pods // 4), weight)
    else:
        rollout.replace_all(start, chance.choice([0.25, 1]))
    fleet, worse_after_seconds, verdict, others = Fleet(Settings()), None, None, []
    for round_ in rounds_of(scenario):
        outcome = fleet.on_round(round_)
        for _, error in outcome.failures:
            raise error
        for finding in (each for each in outcome.findings if each.status == "firing"):
            if finding.rule != "rollout_regression":
                others.append(f"{finding.rule}: {finding.diagnosis.summary}")
            elif worse_after_seconds is None:
                worse_after_seconds = finding.time_ms / 1000 - START_SECONDS - serves_at
    for group in fleet.groups.values():
        verdict = found.verdict if (found := rollout_of(group.facts, group.incidents, fleet.settings)) else None
    about = f"{pods} pods, {interval_seconds} s, {routing}{f', weight {weight}' * is_canary}"
    return RolloutScore(run, f"{about}, {run.trace.stem}" if run.trace else about, worse_after_seconds, verdict, others)
