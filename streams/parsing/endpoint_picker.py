"""The metrics of llm-d's endpoint picker."""

import re
from collections import defaultdict
from collections.abc import Callable

from detectors.signals import MAX_VALUE, Histogram
from streams.parsing.exposition import Series, lines_named
from streams.parsing.router import ModelCounts, RouterReading, series_by_name, totals_by

PREFIXES = ("llm_d_epp_", "inference_objective_", "inference_model_", "inference_pool_", "inference_extension_")
# Each value's current metric name, followed by older names that may be emitted beside it.
NAMES = {
    "requests": ("llm_d_epp_request_total", "inference_objective_request_total", "inference_model_request_total"),
    "errors": (
        "llm_d_epp_request_error_total",
        "inference_objective_request_error_total",
        "inference_model_request_error_total",
    ),
    "ready": ("llm_d_epp_ready_endpoints", "inference_pool_ready_pods"),
    "queues": ("llm_d_epp_per_endpoint_queue_size", "inference_pool_per_pod_queue_size"),
    "held": ("llm_d_epp_flow_control_queue_size", "inference_extension_flow_control_queue_size"),
    "saturation": ("llm_d_epp_flow_control_pool_saturation", "inference_extension_flow_control_pool_saturation"),
    "outcomes": ("llm_d_epp_flow_control_requests_total", "inference_extension_flow_control_requests_total"),
    "scheduled": (
        "llm_d_epp_scheduler_e2e_duration_seconds_count",
        "inference_extension_scheduler_e2e_duration_seconds_count",
    ),
    "scheduling": (
        "llm_d_epp_scheduler_e2e_duration_seconds_sum",
        "inference_extension_scheduler_e2e_duration_seconds_sum",
    ),
}
_LINES = lines_named(name for names in NAMES.values() for name in names)
# Each data-parallel rank is an endpoint, and some releases put the namespace first.
_ENDPOINT = re.compile(r"(?:.*/)?(.*?)(?:-rank-(\d{1,4}))?", re.S | re.A)
# This is the only error that occurs after admission, so its request is already in the count of requests.
_AFTER_ADMISSION = "ModelServerError"


def read_picker(body: str) -> RouterReading:
    by_name = series_by_name(body, _LINES)
    found = {signal: next(filter(None, map(by_name.get, names)), []) for signal, names in NAMES.items()}

    def total(signal: str, combine: Callable[[list[float]], float] = sum) -> float | None:
        return min(combine([series.value for series in found[signal]]), MAX_VALUE) if found[signal] else None

    endpoints: dict[str, dict[str, float]] = defaultdict(dict)
    for _, labels, value in found["queues"]:
        if named := _ENDPOINT.fullmatch(labels.get("model_server_endpoint") or labels.get("model_server_pod", "")):
            endpoints[named[1]][named[2] or "0"] = value
    ready, ranks = total("ready"), sum(map(len, endpoints.values()))
    if ready and ranks > len(endpoints):
        # The count must not round down to zero while any rank is ready.
        ready = float(max(1, ready * len(endpoints) // ranks))
    seconds, scheduled = total("scheduling"), total("scheduled")
    return RouterReading(
        _counts(found["requests"], found["errors"]),
        ready,
        dict(endpoints),
        pool=next((series.labels.get("name") for series in found["ready"]), None),
        queue_size=total("held"),
        saturation=total("saturation", max),
        outcomes=totals_by("outcome", found["outcomes"]),
        scheduling_seconds=None if seconds is None or scheduled is None else Histogram(seconds, scheduled),
    )


def _counts(admitted: list[Series], errors: list[Series]) -> list[ModelCounts]:
    models: dict[tuple[str, str], ModelCounts] = {}

    def of_model(labels: dict[str, str]) -> ModelCounts:
        names = labels.get("model_name", ""), labels.get("target_model_name", "")
        return models.setdefault(names, ModelCounts(*names))

    for _, labels, value in admitted:
        of_model(labels).requests += value
    for _, labels, value in errors:
        counts, code = of_model(labels), labels.get("error_code") or "unknown"
        counts.errors[code] = counts.errors.get(code, 0.0) + value
        counts.requests += 0.0 if code == _AFTER_ADMISSION else value
    return list(models.values())
