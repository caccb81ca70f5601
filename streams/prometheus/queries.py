"""Queries Prometheus for only the series that inferwatch reads."""

import re
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

from detectors.dialects import DIALECTS, PROCESS_METRICS
from detectors.rules.threshold import Threshold
from detectors.samples import TargetKind
from streams.parsing import accelerators, cache_config, endpoint_picker, slots, vllm_router
from streams.prometheus.client import Client, StoredSeries
from streams.prometheus.errors import QueryTooLargeError
from streams.prometheus.selecting import SelectorSplitter, one_of

RUNNING = frozenset(
    prefix + source.name for dialect in DIALECTS for prefix in dialect.prefixes for source in dialect.metrics["running"]
)
STARTED = frozenset(name for dialect in DIALECTS for name in slots.start_names(dialect))
# The series that show a target to be a model server.
_ENGINE_MARKS = RUNNING | STARTED
_CAPACITY = "kube_node_status_capacity"
_ROUTER = frozenset(vllm_router.NAMES).union(*endpoint_picker.NAMES.values())
# Nearly every target has these, so they are asked for by target.
_PROCESS = frozenset(source.name for each in PROCESS_METRICS.values() for source in each)
# These name no model, so a match may miss them.
_PROCESS |= {
    prefix + source.name
    for dialect in DIALECTS
    for prefix in dialect.prefixes
    for signal in PROCESS_METRICS
    for source in dialect.metrics.get(signal, ())
}
_PROCESS |= cache_config.NAMES
_HANDLERS = ("", *(path for each in PROCESS_METRICS["http_requests"] for path in each.where["handler"]))
GPU_RESOURCES = (_CAPACITY, "kube_node_status_allocatable", "kube_pod_container_resource_requests")
_ONLY_GPUS = 'resource!~"cpu|memory|pods|ephemeral_storage|hugepages_.*|attachable_volumes_.*"'
_PHASES = 'phase=~"Pending|Succeeded|Failed"'
RECALL_MS = 3_600_000

# A target's job and instance.
Address = tuple[str, str]


class Chunk(NamedTuple):
    series: list[StoredSeries]
    ups: list[StoredSeries]
    # The `up` of every target that matches and shares a job with a model server.
    neighbours: list[StoredSeries]


def address_of(labels: dict[str, str]) -> Address:
    return labels.get("job", ""), labels.get("instance", "")


def target_kinds(thresholds: Sequence[Threshold], engine_marks: Collection[str]) -> dict[str, TargetKind]:
    """Maps the name of each series that identifies a kind of target to that kind."""
    kinds: dict[str, TargetKind] = dict.fromkeys(_watched(thresholds), "other")
    kinds |= dict.fromkeys(accelerators.NAMES, "accelerator")
    kinds |= dict.fromkeys(_ROUTER, "router")
    kinds |= dict.fromkeys(engine_marks, "model")
    return kinds | {_CAPACITY: "cluster"}


class Queries:
    def __init__(self, client: Client, match: str, thresholds: Sequence[Threshold]) -> None:
        self._client, self._match, self._gather = client, match, SelectorSplitter(client).gather
        self._names = (slots.NAMES - _PROCESS) | _ROUTER | set(accelerators.NAMES) | _watched(thresholds)
        self.kinds = target_kinds(thresholds, _ENGINE_MARKS)

    def chunk(self, after_ms: int, until_ms: int, known: Collection[Address]) -> Chunk:
        """Reads the samples of a time range.

        `known` lists the targets found so far, which have only `up` while down.
        """

        def samples(selector: str) -> list[StoredSeries]:
            return self._client.samples(selector, after_ms, until_ms)

        ask = partial(self._gather, samples)
        series = ask(self._names, self._match)
        resources = ask(GPU_RESOURCES, _ONLY_GPUS, self._match)
        # Without the node series, every Pending pod would seem to lack GPUs.
        if any(each.name == _CAPACITY for each in resources):
            series += resources + ask(["kube_pod_status_phase"], _PHASES, self._match)
        addresses = {*known, *(address_of(each.labels) for each in series if each.name in self.kinds)} - {("", "")}
        if not addresses:
            return Chunk(series, [], [])
        # The user's matchers are left out here, because they may name a label that only the engines' series have.
        own = ask({"up", *_PROCESS}, one_of("handler", _HANDLERS), **_at(addresses))
        jobs = {each.labels.get("job", "") for each in series if each.name in _ENGINE_MARKS} - {""}
        return Chunk(
            series + [each for each in own if each.name != "up"],
            [each for each in own if each.name == "up"],
            ask(["up"], self._match, job=jobs) if jobs else [],
        )

    def recall(self, until_ms: int) -> Chunk:
        """Returns the model servers of the previous hour, without samples.

        Nothing else identifies a server that is down.
        """

        def seen(selector: str) -> list[StoredSeries]:
            return self._client.lately_seen(selector, RECALL_MS, until_ms)

        try:
            series = self._gather(seen, _ENGINE_MARKS, self._match)
            addresses = {address_of(each.labels) for each in series} - {("", "")}
            return Chunk(series, self._gather(seen, ["up"], **_at(addresses)) if addresses else [], [])
        except QueryTooLargeError:
            return Chunk([], [], [])

    def signs_of_life(self, after_ms: int, until_ms: int, step_ms: int, by: Sequence[str]) -> list[StoredSeries]:
        """Returns the steps in which Prometheus scraped any target at all."""
        counted = f"count by ({','.join(map(label_name, by))}) (count_over_time(up[{step_ms}ms]))"
        return self._client.steps(counted, after_ms, until_ms, step_ms)


def label_name(name: str) -> str:
    """Spells a label as service discovery does. For example, llm-d.ai/role becomes llm_d_ai_role."""
    return re.sub(r"\W|^\d", "_", name, flags=re.A)


def _watched(thresholds: Sequence[Threshold]) -> set[str]:
    return {name for each in thresholds if each.enabled for name in each.series_names} - slots.NAMES - {"up"}


def _at(addresses: Collection[Address]) -> dict[str, set[str]]:
    return {"job": {job for job, _ in addresses}, "instance": {name for _, name in addresses}}
