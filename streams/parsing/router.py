"""The data that is read from any kind of router."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from detectors.signals import Histogram
from streams.parsing.exposition import MAX_SELECTED_SERIES, ExpositionError, Series, select_series


@dataclass(slots=True)
class ModelCounts:
    # The requested name may be an alias or an adapter, and the name that it was rewritten to may be an adapter.
    model: str
    target_model: str
    # This includes requests that were not admitted, so that the errors are a share of it.
    requests: float = 0.0
    errors: dict[str, float] = field(default_factory=dict)


@dataclass(slots=True)
class RouterReading:
    models: list[ModelCounts]
    # This counts pods, even if the router treats each rank as an endpoint.
    ready_endpoints: float | None
    # The pods that it sends to, by name or by host:port, each with the queues of its ranks where it knows them.
    endpoints: dict[str, dict[str, float]]
    # The name that it gives its pool.
    pool: str | None = None
    queue_size: float | None = None
    saturation: float | None = None
    outcomes: dict[str, float] = field(default_factory=dict)
    scheduling_seconds: Histogram | None = None


def series_by_name(body: str, lines: re.Pattern[str]) -> defaultdict[str, list[Series]]:
    by_name: defaultdict[str, list[Series]] = defaultdict(list)
    for count, series in enumerate(select_series(body, lines)):
        if count >= MAX_SELECTED_SERIES:
            raise ExpositionError(f"more than {MAX_SELECTED_SERIES:,} router series")
        if series.value >= 0:
            by_name[series.name].append(series)
    return by_name


def totals_by(label: str, several: Iterable[Series]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for _, labels, value in several:
        totals[labels.get(label) or "unknown"] += value
    return dict(totals)
