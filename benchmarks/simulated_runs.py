"""The simulated runs behind `make accuracy`. A run follows from its seed alone, given the same traces."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from pathlib import Path

from inferwatch.simulator.faults import FAULTS
from inferwatch.simulator.faults.fault import LEARNED_SECONDS
from inferwatch.simulator.habits import HABITS
from inferwatch.simulator.router import Routing
from inferwatch.simulator.scenario import Scenario
from inferwatch.simulator.traffic import read_trace
from inferwatch.simulator.world import Shape

INTERVALS = (5, 15, 30)
ROUTINGS: tuple[Routing, ...] = ("random", "round_robin", "least_loaded")
# The table's rows: each rule and cause that has a fault.
ROWS = list(dict.fromkeys((fault.rule, fault.cause) for fault in FAULTS.values()))
# A seed's last two digits say which row its run is for, or that it is healthy. The others number the run.
_KINDS, _HEALTHY_KIND = 100, 99
# One of these for each run of a row, in turn.
_FLEETS = (3, 1, 2, 4, 8, 3, 2, 12, 1, 6, 3, 2, 4, 20, 3, 1, 2, 8, 4, 60)
# Pods and interval. Their number shares no factor with that of the habits, so that each meets each.
_HEALTHY_FLEETS = (
    *((3, 5), (8, 15), (2, 30), (40, 30), (4, 15), (1, 5), (12, 30), (100, 30), (3, 30)),
    *((6, 5), (2, 5), (24, 15), (1, 15), (60, 30), (2, 15), (4, 30), (50, 30)),
)
_HEALTHY_HABITS = (None, None, None, None, *HABITS)
_HEALTHY_HOURS = 3
# From here on a fleet is scraped rarely, and serves long answers, which is what makes its hours affordable.
_LARGE_PODS = 20
load_trace = cache(read_trace)


@dataclass(frozen=True)
class Run:
    seed: int
    fault: str | None
    pods: int
    interval_seconds: int
    routing: Routing
    trace: Path | None = None
    habit: str | None = None

    def __str__(self) -> str:
        parts = [
            f"{self.pods} pods",
            f"{self.interval_seconds} s",
            self.routing,
            self.habit,
            self.trace.stem if self.trace else None,
        ]
        return f"{self.fault or 'healthy'} seed {self.seed}, {', '.join(filter(None, parts))}"

    def scenario(self) -> Scenario:
        chance = random.Random(f"run/{self.seed}")
        shape = Shape(self.seed, self.pods, routing=self.routing, trace=load_trace(self.trace) if self.trace else None)
        if self.fault:
            return Scenario(replace(shape, load=chance.uniform(0.3, 0.5)), self.fault, self.interval_seconds)
        shape = replace(
            shape,
            engines=2 if self.pods <= 4 and chance.random() < 0.3 else 1,
            prefill_pods=self.pods // 2 if chance.random() < 0.15 else 0,
            load=chance.uniform(0.25, 0.65),
            daily_cycle=chance.random() < 0.6,
            deploy=chance.random() < 0.5,
            autoscale=chance.random() < 0.4,
            reasons=chance.random() < (0.7 if self.pods >= _LARGE_PODS else 0.1),
        )
        scenario = Scenario(shape, None, self.interval_seconds, _HEALTHY_HOURS * 3600, self.habit)
        scenario.world.has_router = chance.random() < 0.3
        return scenario


def run_of(seed: int, traces: list[Path]) -> Run | None:
    kind = seed % _KINDS
    if kind == _HEALTHY_KIND:
        return _healthy_run(seed, traces)
    return _fault_run(seed, traces) if kind < len(ROWS) else None


def fault_runs(first_seed: int, per_row: int, traces: list[Path]) -> Iterator[Run]:
    for kind in range(len(ROWS)):
        for number in range(per_row):
            yield _fault_run((first_seed // _KINDS + number) * _KINDS + kind, traces)


def healthy_runs(first_seed: int, traces: list[Path]) -> Iterator[Run]:
    """Without end."""
    return (_healthy_run(number * _KINDS + _HEALTHY_KIND, traces) for number in count(first_seed // _KINDS))


def _fault_run(seed: int, traces: list[Path]) -> Run:
    (number, kind), chance = divmod(seed, _KINDS), random.Random(seed)
    names = [name for name, fault in FAULTS.items() if (fault.rule, fault.cause) == ROWS[kind]]
    name = names[(number + number // len(_FLEETS)) % len(names)]
    fault, pods = FAULTS[name], _FLEETS[number % len(_FLEETS)]
    interval_seconds = max(INTERVALS[(number + number // 3) % 3], 15 if pods > _LARGE_PODS else 0)
    # What is learned from real arrivals is less tidy than what is learned from a generator's.
    follows_trace = chance.random() < 1 / 3 and fault.start_seconds == LEARNED_SECONDS
    trace = min(traces, key=lambda path: load_trace(path).burstiness) if traces and follows_trace else None
    interval_seconds = min(interval_seconds, fault.max_interval_seconds or interval_seconds)
    return Run(
        seed,
        name,
        max(pods, fault.min_pods),
        interval_seconds,
        fault.shape.get("routing", chance.choice(ROUTINGS)),
        trace,
    )


def _healthy_run(seed: int, traces: list[Path]) -> Run:
    number, chance = seed // _KINDS, random.Random(seed)
    pods, interval_seconds = _HEALTHY_FLEETS[number % len(_HEALTHY_FLEETS)]
    habit, routing = _HEALTHY_HABITS[number % len(_HEALTHY_HABITS)], chance.choice(ROUTINGS)
    interval_seconds = (habit and HABITS[habit].interval_seconds) or interval_seconds
    takes_trace = not (habit and "trace" in HABITS[habit].shape) and chance.random() < (
        0.2 if pods >= _LARGE_PODS else 0.6
    )
    return Run(
        seed, None, pods, interval_seconds, routing, chance.choice(traces) if traces and takes_trace else None, habit
    )
