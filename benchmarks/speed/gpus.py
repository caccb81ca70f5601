"""What an exporter of 8 GPUs on each node adds to the cost of `watch`."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.live import HEADING, measure, rows_of, start_targets, start_watch
from inferwatch.simulator.dcgm import GPUS_PER_NODE
from tests.processes import Processes

_PODS, _GROUP_PODS = 200, 8  # A group fills whole nodes.
_PODS_PER_NODE = (8, 2)
_FILL_SECONDS = 180  # A window's length. With the minute that is measured, a run takes about four minutes.


def _config(folder: Path, pods: list[str], pods_per_node: int, exporters: list[str]) -> Path:
    tables = [
        f'[[targets]]\nurl = "{address}"\nname = "pod-{number}"\n'
        f'labels = {{ namespace = "team-{number // _GROUP_PODS}", node = "node-{number // pods_per_node}" }}\n'
        for number, address in enumerate(pods)
    ] + [
        f'[[targets]]\nurl = "{address}"\nname = "dcgm-{node}"\nkind = "accelerator"\n'
        f'labels = {{ namespace = "gpu-operator", node = "node-{node}" }}\n'
        for node, address in enumerate(exporters)
    ]
    (path := folder / f"{pods_per_node}-{len(exporters)}.toml").write_text("".join(tables))
    return path


def cost_of_exporters(folder: Path, scale: float) -> Iterator[str]:
    """All four run at the same time on the same pods. The two without exporters differ only by noise."""
    pods, watched, targets = _GROUP_PODS * max(1, round(_PODS * scale / _GROUP_PODS)), {}, {}
    with Processes(folder) as processes:
        addresses = start_targets(processes, pods)
        for size in _PODS_PER_NODE:
            exporters = start_targets(processes, pods, size, _GROUP_PODS, module="exporters")
            for name, scraped in ((f"{size} pods a node", []), (f"{size} pods a node, with exporters", exporters)):
                watched[name] = start_watch(processes, _config(folder, addresses, size, scraped))
                targets[name] = pods + len(scraped)
        costs = measure(pods, watched, targets, _FILL_SECONDS)
    yield f"`watch` on {pods} pods in groups of {_GROUP_PODS}. The exporters are simulated, and their cost counts"
    yield f"towards the pods' scrapes.\n\n{HEADING}"
    yield from rows_of(costs)
    yield ""
    for size in _PODS_PER_NODE:
        ratio = costs[f"{size} pods a node, with exporters"].micros / costs[f"{size} pods a node"].micros
        yield f"{size} pods on a node of {GPUS_PER_NODE} GPUs: CPU with exporters, as a ratio to without, {ratio:.2f}."
