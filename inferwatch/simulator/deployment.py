"""One model's pods, the traffic sent to them, and the router between."""

import random
import re
from dataclasses import dataclass, field

from inferwatch.simulator.engine import Engine, EngineSpec
from inferwatch.simulator.pod import ApiServer, SimulatedPod
from inferwatch.simulator.request import Request
from inferwatch.simulator.router import Router, Routing
from inferwatch.simulator.traffic import Traffic

# How soon a router or a client reacts to what the pods have done.
_REACTION_SECONDS = 1.0


def pod_prefix(model: str) -> str:
    """A model's name as Kubernetes would allow it in a pod's name, such as `qwen-qwen3-8b` for `Qwen/Qwen3-8B`."""
    return re.sub(r"[^a-z0-9]+", "-", model.lower())


@dataclass
class Deployment:
    model: str
    traffic: Traffic
    spec: EngineSpec = field(default_factory=EngineSpec)
    routing: Routing = "round_robin"
    engines_per_pod: int = 1
    seed: int = 0
    role: str | None = None
    # A decode deployment's requests are those that this one has prefilled.
    prefill: "Deployment | None" = None
    pods: list[SimulatedPod] = field(default_factory=list)
    now: float = 0.0

    def __post_init__(self) -> None:
        self._random = random.Random(f"{self.seed}/{self.model}/{self.role}")
        self.router = Router(self.routing, self._random)
        self._pods_made = 0
        self._prefilled: list[tuple[float, Request]] = []

    def add_pods(self, count: int) -> "Deployment":
        for _ in range(count):
            name = "-".join(filter(None, [pod_prefix(self.model), self.role, str(self._pods_made)]))
            transfer_seconds = 0.02 if self.prefill else 0
            self.pods.append(
                SimulatedPod(name, self._new_engines(), self.now, now=self.now, kv_transfer_seconds=transfer_seconds)
            )
            self._pods_made += 1
        return self

    def restart(self, pod: SimulatedPod, spec: EngineSpec | None = None) -> None:
        """Restarts a pod. With `spec`, it comes back with other settings than its peers."""
        pod.engines, pod.api, pod.started_at, pod.is_up = self._new_engines(spec), ApiServer(), self.now, True

    def run_until(self, until: float) -> None:
        while self.now < until:
            reacts = self.router.watches_load or self.traffic.retries or self.traffic.batch_requests
            end = min(until, self.now + _REACTION_SECONDS) if reacts else until
            self.router.dispatch(self._retries() + self._new_requests(end), self.pods, self.now)
            for pod in self.pods:
                pod.run_until(end)
            self.now = end

    def _new_engines(self, spec: EngineSpec | None = None) -> list[Engine]:
        engines = [Engine(spec or self.spec, self.now) for _ in range(self.engines_per_pod)]
        for engine in engines:
            engine.handed_over = self._prefilled if self.role == "prefill" else None
        return engines

    def _retries(self) -> list[Request]:
        """Clients that have run out of patience hang up, and some try again."""
        if self.traffic.timeout_seconds is None:
            return []
        gone = [request for pod in self.pods for engine in pod.engines for request in engine.time_out(self.now)]
        return [self.traffic.retry_of(request, self.now) for request in gone if request.retries < self.traffic.retries]

    def _new_requests(self, end: float) -> list[Request]:
        if self.prefill:
            self.prefill.run_until(end)
            prefilled = sorted(self.prefill._prefilled, key=lambda pair: pair[0])
            self.prefill._prefilled.clear()
            return [_to_decode(done, min(at, end)) for at, done in prefilled]
        in_flight = sum(pod.clients for pod in self.pods) if self.traffic.batch_requests else 0
        requests = self.traffic.requests(self.now, end, in_flight, self.spec.cache_tokens // 2, self._random)
        for request in requests if self.role == "prefill" else ():
            request.later, request.output_tokens, request.ending = (request.output_tokens, request.ending), 1, "length"
        return requests


def _to_decode(done: Request, at: float) -> Request:
    return Request(
        at,
        done.prompt_tokens,
        *done.later,
        cached_tokens=done.prompt_tokens - 1,
        acceptance=done.acceptance,
        gives_up_at=done.gives_up_at,
    )
