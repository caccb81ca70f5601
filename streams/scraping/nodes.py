"""Adds to each pod's sample what is known of its node: the state of the GPUs, and whether other pods there are down."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean, median_high
from typing import NamedTuple

from detectors.gpus import MAX_GPUS, Gpu, NodeGpus, is_slow_clock
from detectors.samples import ANSWERED_BUT_UNUSABLE, GroupKey, PodSample, Round
from streams.parsing.accelerators import GpuReading, Holder

_BUSY_PERCENT = 50  # A GPU that does less may have lowered its clock to save power.


class _Exporter(NamedTuple):
    name: str
    node: str | None
    readings: list[GpuReading]


class _PodLocation(NamedTuple):
    name: str
    node: str | None
    namespace: str | None


class _PodGpus(NamedTuple):
    gpus: NodeGpus
    mean_percent: float | None
    lowest_clock_mhz: float | None
    highest_celsius: float | None


class _LocatedGpu(NamedTuple):
    reading: GpuReading
    node: str
    holders: list[Holder]
    # None if the GPU shows nothing unusual.
    notable: Gpu | None


def add_down_neighbours(rounds: Sequence[Round]) -> None:
    """Marks the pods on whose node a target of another group is down."""
    down: dict[tuple[str | None, str], set[GroupKey]] = defaultdict(set)
    for round_ in rounds:
        for pod in round_.pods:
            if pod.problem and pod.node and pod.problem.kind not in ANSWERED_BUT_UNUSABLE and not pod.terminating:
                down[round_.group.cluster, pod.node].add(round_.group)
    for round_ in rounds if down else ():
        for pod in round_.pods:
            pod.has_down_neighbour = bool(down.get((round_.group.cluster, pod.node or ""), set()) - {round_.group})


class GpuMatcher:
    """Matches the GPUs of one cluster to its pods. The last match is reused while neither has changed."""

    def __init__(self) -> None:
        self._asked: tuple[list[_Exporter], list[_PodLocation]] = [], []
        self._matched: tuple[list[NodeGpus], list[_PodGpus | None]] = [], []

    def add_to(self, exporters: Sequence[tuple[PodSample, list[GpuReading]]], rounds: Sequence[Round]) -> None:
        pods = [(round_.group.namespace, pod) for round_ in rounds for pod in round_.pods if pod.kind == "model"]
        asked = (
            [_Exporter(sample.pod, sample.node, readings) for sample, readings in exporters],
            [_PodLocation(pod.pod, pod.node, namespace) for namespace, pod in pods],
        )
        if asked != self._asked:
            self._asked, self._matched = asked, _match(*asked)
        for (sample, _), gpus in zip(exporters, self._matched[0], strict=True):
            sample.gpus = gpus
        for (_, pod), found in zip(pods, self._matched[1], strict=True):
            if found:
                pod.gpus, pod.accelerator_percent, pod.gpu_clock_mhz, pod.gpu_celsius = found


def _match(
    exporters: Sequence[_Exporter], pods: Sequence[_PodLocation]
) -> tuple[list[NodeGpus], list[_PodGpus | None]]:
    usual_clocks = _usual_clocks(reading for exporter in exporters for reading in exporter.readings)
    of_exporters = [[_place(reading, each, usual_clocks) for reading in each.readings] for each in exporters]
    on_node: dict[str, dict[str, _LocatedGpu]] = defaultdict(dict)
    for placed in (placed for each in of_exporters for placed in each):
        on_node[placed.node][placed.reading.id] = placed
    held, taken = _held_by(pods, [each for readings in on_node.values() for each in readings.values()]), set[str]()
    # A pod that serves several models is listed for each.
    pods_on = Counter(node for _, node in {(pod.name, pod.node) for pod in pods})
    of_pods: list[_PodGpus | None] = []
    for place, pod in enumerate(pods):
        own, is_sure = held.get(place), True
        if not own:
            # If the exporter does not say which pod holds a GPU, only a pod that is alone on its node surely holds it.
            of_node = on_node.get(pod.node or "", {}).values()
            own = [each for each in of_node if not each.holders]
            is_sure = pods_on[pod.node] == 1 and len(own) == len(of_node)
        nodes = sorted({each.node for each in own} | ({pod.node} if pod.node in on_node else set()))
        ids = {each.reading.id for each in own}
        taken |= ids if is_sure else set()
        gpus = _shown([each for node in nodes for each in on_node[node].values()], ids, is_sure or None)
        of_pods.append(_with_figures(gpus, [each.reading.figures for each in own]) if nodes else None)
    return [
        _shown(readings, {each.reading.id for each in readings} - taken, True) for readings in of_exporters
    ], of_pods


def _usual_clocks(readings: Iterable[GpuReading]) -> dict[str | None, float]:
    clocks = defaultdict(list)
    for reading in readings:
        if clock := _busy_clock(reading):
            clocks[reading.model].append(clock)
    return {model: median_high(each) for model, each in clocks.items()}


def _busy_clock(reading: GpuReading) -> float | None:
    return reading.figures.get("clock_mhz") if reading.figures.get("percent", 0) >= _BUSY_PERCENT else None


def _place(reading: GpuReading, exporter: _Exporter, usual_clocks: dict[str | None, float]) -> _LocatedGpu:
    figures, node, clock = reading.figures, exporter.node or reading.node, _busy_clock(reading)
    # A collector may have put the exporter's own name on the GPUs that no pod holds.
    holders = [each for each in reading.holders if each.pod != exporter.name]
    if reading.shows_only_zeros and not is_slow_clock(clock, usual_clocks.get(reading.model)):
        return _LocatedGpu(reading, node or exporter.name, holders, None)
    gpu = Gpu(
        reading.id,
        reading.index,
        node,
        xids=reading.xids,
        memory_errors=figures.get("remapped_rows", 0) + figures.get("double_bit_errors", 0),
        has_bad_memory=bool(figures.get("bad_memory")),
        is_unhealthy=figures.get("health") == 0,
        link_replays=figures.get("link_replays", 0),
        throttle_bits=int(figures.get("throttle_bits", 0)),
        clock_mhz=clock,
        peers_clock_mhz=clock and (figures.get("peers_clock_mhz") or usual_clocks[reading.model]),
        celsius=figures.get("celsius"),
        slowdown_celsius=figures.get("slowdown_celsius"),
    )
    return _LocatedGpu(reading, node or exporter.name, holders, gpu if gpu.is_notable else None)


def _held_by(pods: Sequence[_PodLocation], readings: Sequence[_LocatedGpu]) -> dict[int, list[_LocatedGpu]]:
    """Returns each pod's GPUs, by its index in `pods`.

    A LeaderWorkerSet worker, named LEADER-N, counts as its leader.
    """
    places, held = defaultdict(list), defaultdict(list)
    for place, pod in enumerate(pods):
        places[pod.name].append((place, pod.namespace))
    for placed in readings:
        for holder in placed.holders:
            leader, _, number = holder.pod.rpartition("-")
            found = places.get(holder.pod) or (places.get(leader, []) if number.isdecimal() else [])
            for place, namespace in found:
                if not namespace or holder.namespace in (None, namespace):
                    held[place].append(placed)
    return held


def _with_figures(gpus: NodeGpus, of_gpus: Sequence[dict[str, float]]) -> _PodGpus:
    percents, clocks, heats = (
        [each[name] for each in of_gpus if name in each] for name in ("percent", "clock_mhz", "celsius")
    )
    return _PodGpus(gpus, fmean(percents) if percents else None, min(clocks, default=None), max(heats, default=None))


def _shown(readings: Sequence[_LocatedGpu], own: set[str], is_sure: bool | None) -> NodeGpus:
    notable = [replace(gpu, is_own=gpu.id in own and is_sure) for each in readings if (gpu := each.notable)]
    # Another pod's slow GPU is of no concern here, but a broken one is a fault of the node.
    kept = [gpu for gpu in notable if gpu.is_own is not False or gpu.has_errors]
    return NodeGpus(len(readings), kept[:MAX_GPUS])
