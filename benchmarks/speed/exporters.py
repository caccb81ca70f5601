"""Serves a simulated DCGM exporter for each node: python -m benchmarks.speed.exporters PODS PODS_PER_NODE GROUP_PODS

It prints the ports. Every GPU is busy, and is held by a pod.
"""

import asyncio
import random
import sys
from functools import partial

from benchmarks.speed.targets import INTERVAL_SECONDS, Playback, response_of, serve
from inferwatch.simulator.dcgm import COLLECT_SECONDS, GPUS_PER_NODE, DcgmExporter

_COLLECTIONS = 10  # They outlast the benchmark.


def _responses(node: int, pods_per_node: int, group_pods: int) -> list[bytes]:
    """Returns a response for each round. Half of the nodes have the new names, and nodes collect in turn."""
    first_pod, chance, responses = node * pods_per_node, random.Random(node), []
    exporter = DcgmExporter(f"node-{node}", bool(node % 2), f"team-{first_pod // group_pods}")
    for index, gpu in enumerate(exporter.gpus):
        gpu.holder, gpu.is_busy = f"pod-{first_pod + index * pods_per_node // GPUS_PER_NODE}", True
    rounds = COLLECT_SECONDS // INTERVAL_SECONDS
    for _ in range(_COLLECTIONS):
        exporter.collect(chance)
        responses += [response_of(exporter.render())] * rounds
    return responses[node % rounds :]


if __name__ == "__main__":
    pods, pods_per_node, group_pods = map(int, sys.argv[1:])
    of_nodes = [_responses(node, pods_per_node, group_pods) for node in range(pods // pods_per_node)]
    # Unlike vLLM, the exporter keeps a connection open between scrapes.
    asyncio.run(serve([partial(Playback, each, idle_seconds=60) for each in of_nodes]))
