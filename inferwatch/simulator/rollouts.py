"""A new revision: as a canary beside the old one, or in its place."""

import random
from functools import partial

from inferwatch.simulator.operations import Orchestrator
from inferwatch.simulator.pod import SimulatedPod
from inferwatch.simulator.world import World

OLD, NEW = "old", "new"
_CARD_SPREAD = 0.02  # Like cards are not quite alike.
_COLD_SECONDS, _COLD_SLOWDOWN = (30, 150), (1.2, 2.0)
_LOOK_SECONDS = 5


class Rollout:
    """Steps of the new revision take `slowdown` times as long, and longer still in each pod's first traffic."""

    def __init__(self, world: World, slowdown: float) -> None:
        self._world, self._slowdown = world, slowdown
        self._random = random.Random(f"rollout/{world.shape.seed}")
        for pod in world.deployment.pods:
            pod.revision = OLD
            _slow(pod, self._card())

    def add_canaries(self, start: float, end: float, count: int, weight: float) -> None:
        """Adds canary pods from `start` to `end`. Their weight has an effect only with random routing."""
        deployment = self._world.deployment

        def add() -> None:
            for pod in deployment.add_pods(count).pods[-count:]:
                pod.revision, pod.weight = NEW, weight
                self._start_cold(pod)

        def remove() -> None:
            deployment.pods[:] = [pod for pod in deployment.pods if pod.revision != NEW]

        self._world.at(start, add)
        self._world.at(end, remove)

    def replace_all(self, start: float, surge_share: float) -> None:
        self._world.orchestrator = Orchestrator(self._world.deployment, start, None, surge_share, self._adopt)

    def _adopt(self, pod: SimulatedPod) -> None:
        pod.revision = NEW
        self._start_cold(pod)

    def _card(self) -> float:
        return self._random.uniform(1 - _CARD_SPREAD, 1 + _CARD_SPREAD)

    def _start_cold(self, pod: SimulatedPod) -> None:
        world, warm = self._world, self._slowdown * self._card()
        if not pod.is_ready:
            world.at(world.deployment.now + _LOOK_SECONDS, partial(self._start_cold, pod))
            return
        _slow(pod, warm * self._random.uniform(*_COLD_SLOWDOWN))
        world.at(world.deployment.now + self._random.uniform(*_COLD_SECONDS), partial(_slow, pod, warm))


def _slow(pod: SimulatedPod, slowdown: float) -> None:
    for engine in pod.engines:
        engine.slowdown = slowdown
