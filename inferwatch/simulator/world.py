"""A simulated fleet with everything around it, and what is to happen to it when."""

import random
from bisect import insort
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from inferwatch.simulator.dcgm import COLLECT_SECONDS
from inferwatch.simulator.deployment import Deployment
from inferwatch.simulator.engine import EngineSpec
from inferwatch.simulator.exporter import Cluster, render_pod, render_router
from inferwatch.simulator.nodes import Nodes
from inferwatch.simulator.operations import Orchestrator
from inferwatch.simulator.pod import SimulatedPod
from inferwatch.simulator.router import Routing
from inferwatch.simulator.traffic import Trace, Traffic

MODEL = "chat"
_STEP_SECONDS = 5


@dataclass(frozen=True)
class Shape:
    """The user's choices for a fleet. The engines' speed and the requests' lengths are drawn from the seed."""

    seed: int = 0
    pods: int = 3
    engines: int = 1
    prefill_pods: int = 0
    routing: Routing = "round_robin"
    load: float = 0.4
    trace: Trace | None = None
    daily_cycle: bool = False
    deploy: bool = False
    autoscale: bool = False
    # A reasoning model's answers, several times as long as a chat model's.
    reasons: bool = False
    model: str = MODEL


class SimulatedTarget(NamedTuple):
    name: str
    labels: dict[str, str]
    # None while it refuses connections.
    render: Callable[[], str] | None
    pod: SimulatedPod | None = None


class World:
    def __init__(self, shape: Shape) -> None:
        self.shape, self.random = shape, random.Random(f"world/{shape.seed}")
        choose, trace = self.random.choice, shape.trace
        self.spec = EngineSpec(choose([32, 48, 64]), 400_000, 4096, choose([0.03, 0.05]), choose([0.0001, 0.0002]))
        self.traffic = Traffic(
            0.0,
            trace.prompt_tokens if trace else choose([300, 600, 1000]),
            trace.output_tokens if trace else choose([200, 300, 450]),
            length_sigma=choose([0.3, 0.5, 0.7]),
            shared_prefix_share=choose([0.0, 0.5, 0.9]),
            trace=trace,
            has_daily_cycle=shape.daily_cycle,
            offset_seconds=self.random.uniform(0, 86_400),
        )
        if shape.reasons and not trace:
            self.traffic.output_tokens *= choose([3, 4, 6])
        self.traffic.max_tokens = round(choose([3, 5, 8]) * self.traffic.output_tokens)
        self.spec.counts_nans = self.random.random() < 0.3
        self.deployment = self._deployment(shape.pods, None, None)
        if shape.prefill_pods:
            self.deployment = self._deployment(
                shape.pods, "decode", self._deployment(shape.prefill_pods, "prefill", None)
            )
        self.has_router = False
        self.cluster: Cluster | None = None
        self.nodes: Nodes | None = None
        self.set_load(shape.load)
        self._events: list[tuple[float, Callable[[], object]]] = []
        self.orchestrator: Orchestrator | None = None
        if shape.deploy or shape.autoscale:
            rate_per_pod = self.traffic.requests_per_second / shape.pods if shape.autoscale else None
            self.orchestrator = Orchestrator(self.deployment, 1200 if shape.deploy else None, rate_per_pod)

    def _deployment(self, pods: int, role: str | None, prefill: Deployment | None) -> Deployment:
        shape = self.shape
        return Deployment(
            shape.model, self.traffic, self.spec, shape.routing, shape.engines, shape.seed, role, prefill
        ).add_pods(pods)

    @property
    def engine_capacity(self) -> float:
        return self.spec.capacity(self.traffic.prompt_tokens, self.traffic.output_tokens)

    @property
    def request_seconds(self) -> float:
        """How long an average request runs on a full engine."""
        return self.spec.batch_size(self.traffic.prompt_tokens, self.traffic.output_tokens) / self.engine_capacity

    def mean_rate_per_pod(self, deployment: Deployment) -> float:
        burstiness = self.traffic.trace.burstiness if self.traffic.trace else 1
        return self.traffic.requests_per_second / burstiness / len(deployment.pods)

    def set_load(self, share: float) -> None:
        """Sets the load, as a share of what the fleet can serve without help from the prefix cache."""
        capacity = self.shape.pods * self.engine_capacity
        if self.shape.prefill_pods:
            capacity = min(capacity, self.shape.prefill_pods * self.spec.capacity(self.traffic.prompt_tokens, 1))
        self.traffic.requests_per_second = share * capacity * self.deployment.engines_per_pod

    def add_gpus(self) -> Nodes:
        """Puts the pods on nodes that each have a DCGM exporter. Only the runs that ask for this pay for it."""
        if self.nodes is None:
            chance = random.Random(f"gpus/{self.shape.seed}")
            self.nodes = Nodes(chance.choice([1, 2, 4]), chance.random() < 0.5, chance)
            self._collect(self.nodes, chance.uniform(0, COLLECT_SECONDS))
        return self.nodes

    def _collect(self, nodes: Nodes, next_second: float) -> None:
        nodes.collect(self._pods())
        self.at(next_second, partial(self._collect, nodes, next_second + COLLECT_SECONDS))

    def _pods(self) -> list[SimulatedPod]:
        return [pod for each in filter(None, [self.deployment.prefill, self.deployment]) for pod in each.pods]

    def at(self, second: float, act: Callable[[], object]) -> None:
        insort(self._events, (second, act), key=lambda event: event[0])

    def change(self, start: float, end: float, owner: object, name: str, value: object) -> None:
        """Sets an attribute at `start`, and at `end` gives it back the value that it has now."""
        before = getattr(owner, name)
        self.at(start, lambda: setattr(owner, name, value))
        self.at(end, lambda: setattr(owner, name, before))

    def run_until(self, until: float) -> None:
        deployment = self.deployment
        while deployment.now < until or (self._events and self._events[0][0] <= until):
            next_event = self._events[0][0] if self._events else until
            deployment.run_until(min(until, next_event, deployment.now + _STEP_SECONDS))
            if self._events and self._events[0][0] <= deployment.now:
                self._events.pop(0)[1]()
            if self.orchestrator:
                self.orchestrator.act()

    def targets(self) -> list[SimulatedTarget]:
        found = [
            SimulatedTarget(
                pod.name,
                {"model": each.model}
                | ({"role": each.role} if each.role else {})
                | ({"pod-template-hash": pod.revision} if pod.revision else {}),
                partial(render_pod, each.model, pod) if pod.is_up else None,
                pod,
            )
            for each in filter(None, [self.deployment.prefill, self.deployment])
            for pod in each.pods
        ]
        if self.nodes:
            self.nodes.place(self._pods())
            for target in found:
                target.labels["node"], _ = self.nodes.places[target.name]
            found += [SimulatedTarget(f"dcgm-{e.node}", {"node": e.node}, e.render) for e in self.nodes.exporters]
        if self.has_router:
            found.append(SimulatedTarget("router", {}, partial(render_router, self.deployment)))
        if self.cluster:
            found.append(SimulatedTarget("kube-state-metrics", {}, self.cluster.render))
        return found
