"""Adds the metrics of routers and exporters to each group's round, so that workers never need a join."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from detectors.samples import GroupKey, PodSample, Round
from streams.parsing.accelerators import GpuReading
from streams.parsing.reading import Reading
from streams.scraping.nodes import GpuMatcher, add_down_neighbours
from streams.scraping.routing import RouterScrape, Routing


class AuxiliaryScrape(NamedTuple):
    """The scrape of a target that answered and is not a model server."""

    sample: PodSample
    group: GroupKey
    model_label: str | None
    reading: Reading


class Enricher:
    def __init__(self) -> None:
        self._routing = Routing()
        self._gpus: dict[str | None, GpuMatcher] = {}

    def enrich(self, auxiliaries: Sequence[AuxiliaryScrape], rounds: Sequence[Round]) -> None:
        routers = []
        exporters: dict[str | None, list[tuple[PodSample, list[GpuReading]]]] = defaultdict(list)
        for auxiliary in sorted(auxiliaries, key=lambda auxiliary: auxiliary.sample.pod):
            reading = auxiliary.reading
            if reading.cluster:
                next(round_ for round_ in rounds if round_.group == auxiliary.group).cluster = reading.cluster
            if reading.cards:
                exporters[auxiliary.group.cluster].append((auxiliary.sample, reading.cards))
            if reading.router:
                routers.append(
                    RouterScrape(auxiliary.sample.pod, auxiliary.group, auxiliary.model_label, reading.router)
                )
        self._routing.add_to(rounds, routers)
        self._gpus = {cluster: self._gpus.get(cluster) or GpuMatcher() for cluster in exporters}
        for cluster, of_cluster in exporters.items():
            self._gpus[cluster].add_to(of_cluster, [round_ for round_ in rounds if round_.group.cluster == cluster])
        add_down_neighbours(rounds)
