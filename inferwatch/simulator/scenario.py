"""One simulated run: its scrapes, and the truth about it, which is settled before it starts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from inferwatch.simulator.faults import FAULTS
from inferwatch.simulator.habits import HABITS
from inferwatch.simulator.world import Shape, SimulatedTarget, World

START_SECONDS = 1_790_000_000
_HEALTHY_SECONDS = 1800
_AFTERMATH_SECONDS = 240


class Scenario:
    def __init__(
        self,
        shape: Shape,
        fault_name: str | None,
        interval_seconds: int,
        seconds: int | None = None,
        habit_name: str | None = None,
    ) -> None:
        """One simulated run. Without a fault the fleet is healthy, but may have a habit that looks like a fault."""
        self.fault_name, self.interval_seconds = fault_name, interval_seconds
        self.fault = fault = FAULTS[fault_name] if fault_name else None
        if fault is None:
            habit, self.seconds = HABITS[habit_name] if habit_name else None, seconds or _HEALTHY_SECONDS
            self.world = World(replace(shape, **habit.shape) if habit else shape)
            if habit:
                habit.adopt(self.world, self.seconds)
            return
        shape = replace(shape, pods=max(shape.pods, fault.min_pods), **fault.shape)
        self.world = World(replace(shape, prefill_pods=shape.prefill_pods and max(shape.prefill_pods, shape.pods // 2)))
        # Anywhere between two scrapes, as a real fault is.
        self.start = fault.start_seconds + round(self.world.random.uniform(0, 30), 1)
        self.end = self.start + fault.seconds
        self.seconds = seconds or round(self.end) + _AFTERMATH_SECONDS
        deployment = self.world.deployment
        self._first_pod = (
            (deployment.prefill if fault.hits == "prefill" and deployment.prefill else deployment).pods[0].name
        )
        fault.inject(self.world, self.start, self.end)

    def scrapes(self) -> Iterator[tuple[int, list[SimulatedTarget], list[SimulatedTarget]]]:
        """Yields each round's second, its targets, and the targets that have left since the previous round."""
        before: list[SimulatedTarget] = []
        for second in range(0, self.seconds, self.interval_seconds):
            self.world.run_until(second)
            targets = self.world.targets()
            names = {target.name for target in targets}
            yield second, targets, [target for target in before if target.name not in names]
            before = targets

    def truth(self) -> dict[str, Any]:
        fault, shape = self.fault, self.world.shape
        truth: dict[str, Any] = {
            "about": (
                f"{self.fault_name or 'No fault'}: {shape.pods} pod(s) of {shape.model}, "
                f"{shape.routing} routing, seed {shape.seed}."
            ),
            "origin": "simulated",
            "start": START_SECONDS,
            "expect": [],
            "allow": [],
        }
        if fault is None or self.start >= self.seconds:
            return truth
        expected: dict[str, Any] = {
            "rule": "|".join((fault.rule, *fault.other_rules)),
            "from_s": self.start,
            "within_s": fault.within_seconds + 2 * self.interval_seconds,
            "min_severity": fault.min_severity,
        }
        # A fault on all of several pods is their group's incident, which one pod's may come before.
        if fault.hits in ("one", "prefill") or (fault.hits == "all" and shape.pods == 1):
            expected["pod"] = self._first_pod
        if fault.says:
            expected["says"] = fault.says
        if fault.cause and not fault.other_rules:
            expected["cause"] = fault.cause
        if fault.max_severity:
            expected["max_severity"] = fault.max_severity
        allowed = {*fault.consequences, *([fault.rule] if fault.hits == "all" else [])}
        is_cut_short = self.start + expected["within_s"] > self.seconds
        truth["expect"] = [] if is_cut_short else [expected]
        truth["allow"] = [
            {"rule": rule, "from_s": self.start - fault.lead_seconds}
            for rule in sorted(allowed | {fault.rule, *fault.other_rules} if is_cut_short else allowed)
        ]
        return truth
