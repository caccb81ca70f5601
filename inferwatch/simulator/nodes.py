"""The nodes that simulated pods run on, and the GPUs that each pod holds there."""

import random
from collections.abc import Sequence

from inferwatch.simulator.dcgm import GPUS_PER_NODE, DcgmExporter, Gpu
from inferwatch.simulator.pod import SimulatedPod


class Nodes:
    def __init__(self, gpus_per_pod: int, has_new_names: bool, chance: random.Random) -> None:
        self._gpus_per_pod, self._has_new_names, self._chance = gpus_per_pod, has_new_names, chance
        self.exporters: list[DcgmExporter] = []
        # By the pod's name: its node, and its GPUs.
        self.places: dict[str, tuple[str, list[Gpu]]] = {}
        self._free: list[tuple[str, list[Gpu]]] = []

    def place(self, pods: Sequence[SimulatedPod]) -> None:
        """Frees the GPUs of pods that have left, and gives GPUs to new pods. A node is added when none are free."""
        for name in sorted(self.places.keys() - {pod.name for pod in pods}):
            self._free.append(self.places.pop(name))
        for pod in (pod for pod in pods if pod.name not in self.places):
            if not self._free:
                self._add_node()
            self.places[pod.name] = self._free.pop(0)

    def collect(self, pods: Sequence[SimulatedPod]) -> None:
        self.place(pods)
        for gpu in (gpu for _, gpus in self._free for gpu in gpus):
            gpu.holder, gpu.is_busy = None, False
        for pod in pods:
            for gpu in self.places[pod.name][1]:
                gpu.holder, gpu.is_busy = pod.name, pod.is_up and any(engine.running for engine in pod.engines)
        for exporter in self.exporters:
            exporter.collect(self._chance)

    def _add_node(self) -> None:
        exporter, size = DcgmExporter(f"node-{len(self.exporters)}", self._has_new_names), self._gpus_per_pod
        exporter.collect(self._chance)
        self.exporters.append(exporter)
        self._free += [(exporter.node, exporter.gpus[first : first + size]) for first in range(0, GPUS_PER_NODE, size)]
