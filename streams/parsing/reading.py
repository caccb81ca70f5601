"""Reads the engines in one /metrics body, by model."""

from dataclasses import dataclass, field

from detectors.samples import (
    ClusterSample,
    PodSample,
    Problem,
    TargetKind,
)
from detectors.signals import Histogram
from streams.parsing.accelerators import GpuReading
from streams.parsing.exposition import ExpositionError, SelectiveParser, looks_like_exposition
from streams.parsing.layouts import LayoutCache
from streams.parsing.plans import Plan
from streams.parsing.router import RouterReading
from streams.parsing.slots import NAMES, slots_of

MAX_BODY_BYTES = 32 * 2**20  # A pod with 256 engines sends about 11 MB.

_LAYOUTS = LayoutCache(SelectiveParser(NAMES, slots_of), Plan)


@dataclass(slots=True)
class Reading:
    """What one body contains. For a model server, that is a sample for each model, still without the pod's name."""

    models: dict[str | None, PodSample] = field(default_factory=dict)
    kind: TargetKind = "model"
    # These fields are for targets that are not model servers.
    router: RouterReading | None = None
    cluster: ClusterSample | None = None
    cards: list[GpuReading] = field(default_factory=list)
    watched: dict[str, float] | None = None
    watched_counts: dict[str, Histogram] | None = None
    # Set if a model server reports that it only prefills or only decodes.
    role: str | None = None
    cache_config: dict[str, str] | None = None


def read_body(body: str) -> Reading | Problem:
    try:
        plan, values = _LAYOUTS.read(body.removeprefix("\ufeff"))
    except ExpositionError as error:
        return Problem("invalid_metrics", str(error))
    if models := plan.samples(values):
        return Reading(models, role=plan.role)
    if plan.has_counts:
        return Problem("invalid_metrics", "its counts of running and waiting requests are not valid numbers")
    if plan.has_engine_series:
        return Problem("no_engine_series", "it has no counts of running and waiting requests")
    if not body.strip():
        return Problem("no_engine_series", "the response is empty")
    if looks_like_exposition(body):
        return Problem(
            "no_engine_series",
            "it has no vLLM, SGLang, TGI or llama.cpp engine series; either it is not a model server, "
            "or its metrics are off (vLLM: --disable-log-stats)",
        )
    what = {"<": "HTML", "{": "JSON"}.get(body.lstrip()[:1], "something else")
    return Problem("invalid_metrics", f"the response is {what}, not Prometheus metrics; check the path and port")
