"""What an orchestrator does to a healthy deployment: rolling deploys and autoscaling."""

import math
from collections.abc import Callable

from inferwatch.simulator.deployment import Deployment
from inferwatch.simulator.pod import SimulatedPod

_LOAD_MODEL_SECONDS = 90
_READINESS_SECONDS = 10
START_UP_SECONDS = _LOAD_MODEL_SECONDS + _READINESS_SECONDS
_DRAIN_SECONDS = 30
_SURGE_SHARE = 0.25
_SCALE_EVERY_SECONDS = 300


class Orchestrator:
    def __init__(
        self,
        deployment: Deployment,
        deploy_at: float | None,
        rate_per_pod: float | None,
        surge_share: float = _SURGE_SHARE,
        on_new_pod: Callable[[SimulatedPod], None] = lambda _: None,
    ) -> None:
        """Replaces and scales a deployment's pods. With `rate_per_pod`, the number of pods follows the traffic."""
        self._surge_share, self._on_new_pod = surge_share, on_new_pod
        self._deployment, self._deploy_at, self._rate_per_pod = deployment, deploy_at, rate_per_pod
        self._wanted, self._scaled_at = len(deployment.pods), -math.inf
        self._outdated: list[SimulatedPod] = []
        self._starting: list[SimulatedPod] = []
        self._draining: list[tuple[float, SimulatedPod]] = []

    def scale_to(self, pods: int) -> None:
        self._wanted = pods

    def act(self) -> None:
        deployment, now = self._deployment, self._deployment.now
        if self._deploy_at is not None and now >= self._deploy_at:
            self._outdated, self._deploy_at = [pod for pod in deployment.pods if pod.is_ready], None
        if self._rate_per_pod and now - self._scaled_at >= _SCALE_EVERY_SECONDS:
            self._wanted, self._scaled_at = max(1, math.ceil(deployment.traffic.rate_at(now) / self._rate_per_pod)), now
        self._advance_pods(now)
        ready = [pod for pod in deployment.pods if pod.is_ready]
        for pod in (self._outdated + [pod for pod in ready[::-1] if pod not in self._outdated])[
            : max(0, len(ready) - self._wanted)
        ]:
            pod.is_ready = False
            self._outdated = [other for other in self._outdated if other is not pod]
            self._draining.append((now + _DRAIN_SECONDS, pod))
        surge = min(len(self._outdated), math.ceil(self._surge_share * self._wanted))
        for _ in range(self._wanted + surge - min(len(ready), self._wanted) - len(self._starting)):
            pod = deployment.add_pods(1).pods[-1]
            pod.is_up = pod.is_ready = False
            self._starting.append(pod)
            self._on_new_pod(pod)

    def _advance_pods(self, now: float) -> None:
        for pod in self._starting:
            pod.is_up = now - pod.started_at >= _LOAD_MODEL_SECONDS
            pod.is_ready = now - pod.started_at >= START_UP_SECONDS
        self._starting = [pod for pod in self._starting if not pod.is_ready]
        for deadline, pod in self._draining:
            if now >= deadline or not pod.clients:
                self._deployment.pods.remove(pod)
        self._draining = [(deadline, pod) for deadline, pod in self._draining if pod in self._deployment.pods]
