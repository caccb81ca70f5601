"""Puts each group's slice of the routers' and exporters' metrics into its round, so that no worker needs a join."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from detectors.samples import GroupKey, PodSample, Round
from streams.parsing.reading import Reading
from streams.scraping.nodes import Exporter, add_down_neighbours, add_gpus
from streams.scraping.routing import RouterScrape, Routing


class AuxiliaryScrape(NamedTuple):
    """A target that answered and is no model server."""

    sample: PodSample
    group: GroupKey
    model_label: str | None
    reading: Reading


class Enricher:
    def __init__(self) -> None:
        self._routing = Routing()

    def enrich(self, auxiliaries: Sequence[AuxiliaryScrape], rounds: Sequence[Round]) -> None:
        routers = []
        exporters: dict[str | None, list[Exporter]] = defaultdict(list)
        for auxiliary in sorted(auxiliaries, key=lambda auxiliary: auxiliary.sample.pod):
            reading = auxiliary.reading
            if reading.cluster:
                next(round_ for round_ in rounds if round_.group == auxiliary.group).cluster = reading.cluster
            if reading.cards:
                exporters[auxiliary.group.cluster].append(Exporter(auxiliary.sample, reading.cards))
            if reading.router:
                routers.append(
                    RouterScrape(auxiliary.sample.pod, auxiliary.group, auxiliary.model_label, reading.router)
                )
        self._routing.add_to(rounds, routers)
        for cluster, of_cluster in exporters.items():
            add_gpus(of_cluster, [round_ for round_ in rounds if round_.group.cluster == cluster])
        add_down_neighbours(rounds)
