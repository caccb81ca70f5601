"""Reads withheld GPUs and Pending pods from kube-state-metrics. Only a few lines of its large body are parsed."""

import re
from collections import defaultdict
from collections.abc import Sequence

from detectors.samples import MAX_CLUSTER_ENTRIES, ClusterSample, NodeCards, PendingPod
from detectors.signals import MAX_VALUE
from streams.parsing.exposition import select_series

MARKERS = ("kube_node_status_capacity", "kube_pod_status_phase")
_CAPACITY, _ALLOCATABLE = "kube_node_status_capacity", "kube_node_status_allocatable"
_REQUESTS, _PHASE = "kube_pod_container_resource_requests", "kube_pod_status_phase"
# Each pod has a series for every phase, and only the current one is 1. The group is atomic, or a line that repeats
# the label would take time by the square of its length.
_PHASE_LINES = re.compile(rf'^{_PHASE}\{{(?>.*phase="(?:Pending|Succeeded|Failed)").*\}} 1\b.*', re.M)

PodKey = tuple[str, str]


class ClusterReader:
    def __init__(self, resources: Sequence[str]) -> None:
        # kube-state-metrics writes nvidia.com/gpu as nvidia_com_gpu.
        names = "|".join(re.sub(r"\W", "_", resource) for resource in resources)
        self._gpu_lines = re.compile(rf'^(?:{_CAPACITY}|{_ALLOCATABLE}|{_REQUESTS})\{{.*resource="(?:{names})".*', re.M)

    def read(self, body: str) -> ClusterSample:
        phases = {_pod_of(series.labels): series.labels.get("phase") for series in select_series(body, _PHASE_LINES)}
        nodes: dict[str, dict[tuple[str, str], float]] = {_CAPACITY: {}, _ALLOCATABLE: {}}
        asked: dict[tuple[PodKey, str, str], float] = defaultdict(float)
        for name, labels, value in select_series(body, self._gpu_lines):
            node, resource = labels.get("node", ""), labels.get("resource", "")
            if name != _REQUESTS:
                nodes[name][node, resource] = max(0.0, value)
            elif value > 0 and phases.get(_pod_of(labels)) in (None, "Pending"):
                asked[_pod_of(labels), node, resource] += value
        withheld = [
            NodeCards(node, resource, capacity, allocatable)
            for (node, resource), capacity in sorted(nodes[_CAPACITY].items())
            if (allocatable := nodes[_ALLOCATABLE].get((node, resource), capacity)) < capacity
        ]
        return ClusterSample(
            withheld[:MAX_CLUSTER_ENTRIES] if f"{_ALLOCATABLE}{{" in body and f"{_CAPACITY}{{" in body else None,
            _pending(asked, phases, nodes[_ALLOCATABLE]) if f"{_PHASE}{{" in body else None,
        )


def _pod_of(labels: dict[str, str]) -> PodKey:
    return labels.get("namespace", ""), labels.get("pod", "")


def _pending(
    asked: dict[tuple[PodKey, str, str], float],
    phases: dict[PodKey, str | None],
    allocatable: dict[tuple[str, str], float],
) -> list[PendingPod]:
    free = dict(allocatable)
    for (_, node, resource), gpus in asked.items():
        if (node, resource) in free:
            free[node, resource] = max(0.0, free[node, resource] - gpus)
    by_resource: dict[str, list[float]] = defaultdict(list)
    for (_, resource), gpus in free.items():
        by_resource[resource].append(gpus)
    waiting = sorted(key for key in asked if phases.get(key[0]) == "Pending")[:MAX_CLUSTER_ENTRIES]
    return [
        PendingPod(
            pod[1],
            pod[0],
            resource,
            min(asked[pod, node, resource], MAX_VALUE),
            node or None,
            min(sum(by_resource[resource], 0.0), MAX_VALUE),
            max(by_resource[resource], default=0.0),
        )
        for pod, node, resource in waiting
    ]
