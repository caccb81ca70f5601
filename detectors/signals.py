"""The table of signals. The samples, their schema, the window, the periods and the report follow from it.

A new signal is a row here, and its name in the table of each server that has it (`detectors.dialects`).
A row's name is stored, in samples and checkpoints: rename none.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

MAX_VALUE = 1e18  # Far above any real counter, and low enough that no sum or square overflows.
MAX_BUCKETS = 128

Count = Annotated[float, Meta(ge=0, le=MAX_VALUE)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Kind = Literal["gauge", "counter", "histogram"]
Combine = Callable[[Sequence[float]], float]


@dataclass(slots=True)
class Histogram:
    """Cumulative, as Prometheus has it. `count` is the bucket without a bound."""

    sum: Count
    count: Count
    bounds: Annotated[list[Count], Meta(max_length=MAX_BUCKETS)] = field(default_factory=list)
    buckets: Annotated[list[Count], Meta(max_length=MAX_BUCKETS)] = field(default_factory=list)


def mean_rounded_up(values: Sequence[float]) -> float:
    return float(math.ceil(sum(values) / len(values)))


class Signal(NamedTuple):
    kind: Kind
    title: str
    # Whether every reading of a gauge or a counter is kept. Counters and histograms are also known by period.
    each_round: bool = False
    # How engines give their pod's gauge. They may step together, so as a rule the worst counts.
    of_pod: Combine = max
    # For percentiles. Other histograms are read for their mean.
    has_buckets: bool = False
    # A counter whose series appears with its first event, and so has risen from 0.
    starts_absent: bool = False


def _row(kind: Kind, title: str, **options: Any) -> Any:
    return field(default=None, metadata={"signal": Signal(kind, title, **options)})


@dataclass(slots=True, kw_only=True)
class EngineSignals:
    running: Count | None = _row("gauge", "Requests running", each_round=True, of_pod=mean_rounded_up)
    waiting: Count | None = _row("gauge", "Requests waiting", each_round=True)
    deferred: Count | None = _row("gauge", "Requests deferred", each_round=True)
    kv_usage: Fraction | None = _row("gauge", "KV cache in use", each_round=True)
    max_running: Count | None = _row("gauge", "Cap on running requests")
    awake: bool | None = _row("gauge", "Awake")
    # For a server that does not count its draft tokens.
    accepted_length: Count | None = _row("gauge", "Tokens yielded by a speculative step", each_round=True)

    steps: Count | None = _row("counter", "Steps", each_round=True)
    prompt_tokens: Count | None = _row("counter", "Prompt tokens", each_round=True)
    generation_tokens: Count | None = _row("counter", "Tokens generated", each_round=True)
    preemptions: Count | None = _row("counter", "Preemptions", each_round=True)
    finished: Count | None = _row("counter", "Requests finished", each_round=True)
    failed: Count | None = _row("counter", "Requests ended by an error")
    aborted: Count | None = _row("counter", "Requests ended as aborted")
    cut_off: Count | None = _row("counter", "Answers that ran to their limit or repeated themselves")
    empty_answers: Count | None = _row("counter", "Answers of at most two tokens", each_round=True)
    corrupted: Count | None = _row("counter", "Answers with NaNs")
    prefix_queries: Count | None = _row("counter", "Tokens looked up in the prefix cache")
    prefix_hits: Count | None = _row("counter", "Tokens found in the prefix cache")
    kv_transfers_failed: Count | None = _row("counter", "KV transfers failed")
    kv_notifications_failed: Count | None = _row("counter", "KV notifications failed")
    draft_tokens: Count | None = _row("counter", "Draft tokens proposed")
    accepted_draft_tokens: Count | None = _row("counter", "Draft tokens accepted")

    queue_seconds: Histogram | None = _row("histogram", "Time in the queue", has_buckets=True)
    first_token_seconds: Histogram | None = _row("histogram", "Time to first token", has_buckets=True)
    token_gap_seconds: Histogram | None = _row("histogram", "Time between tokens", has_buckets=True)
    prefill_seconds: Histogram | None = _row("histogram", "Time in prefill")
    decode_seconds: Histogram | None = _row("histogram", "Time in decode")
    request_seconds: Histogram | None = _row("histogram", "Time for a whole request", has_buckets=True)
    kv_transfer_seconds: Histogram | None = _row("histogram", "Time for a KV transfer")


@dataclass(slots=True, kw_only=True)
class PodSignals:
    """The API server's own, and what a router and an accelerator exporter say of the pod."""

    started_at_seconds: Count | None = _row("gauge", "Start of the process")
    open_files: Count | None = _row("gauge", "Open files, which include client connections", each_round=True)
    router_waiting: Count | None = _row("gauge", "Requests waiting, says the router")
    unscraped_ranks: Count | None = _row("gauge", "Ranks that are not scraped")
    accelerator_percent: Count | None = _row("gauge", "Accelerator utilization")
    gpu_clock_mhz: Count | None = _row("gauge", "Clock of the slowest GPU, in MHz")
    gpu_celsius: Count | None = _row("gauge", "Temperature of the hottest GPU, in °C")

    # On inference routes only. A request that its client abandons is closed as 2xx too.
    http_requests: Count | None = _row("counter", "Requests closed as 2xx", each_round=True, starts_absent=True)
    http_client_errors: Count | None = _row(
        "counter", "Requests answered with 4xx", each_round=True, starts_absent=True
    )
    http_server_errors: Count | None = _row(
        "counter", "Requests answered with 5xx", each_round=True, starts_absent=True
    )
    cpu_seconds: Count | None = _row("counter", "CPU time of the API server")
    rejected: Count | None = _row("counter", "Requests rejected by a queue limit", each_round=True)


ENGINE_SIGNALS: dict[str, Signal] = {row.name: row.metadata["signal"] for row in fields(EngineSignals)}
POD_SIGNALS: dict[str, Signal] = {row.name: row.metadata["signal"] for row in fields(PodSignals)}
SIGNALS = ENGINE_SIGNALS | POD_SIGNALS


class Column(NamedTuple):
    """One number of a sample. A histogram has two: NAME_sum and NAME_count."""

    signal: Signal
    read: Callable[[Any], float | None]


def _part_of(name: str, part: str) -> Callable[[Any], float | None]:
    return lambda sample: (histogram := getattr(sample, name)) and getattr(histogram, part)


def _columns(signals: dict[str, Signal]) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for name, signal in signals.items():
        if signal.kind == "histogram":
            columns |= {f"{name}_{part}": Column(signal, _part_of(name, part)) for part in ("sum", "count")}
        else:
            columns[name] = Column(signal, attrgetter(name))
    return columns


ENGINE_COLUMNS, POD_COLUMNS = _columns(ENGINE_SIGNALS), _columns(POD_SIGNALS)
COLUMNS = ENGINE_COLUMNS | POD_COLUMNS
