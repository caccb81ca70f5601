"""Maps each series to a field of a sample, using the dialects' tables."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from detectors.dialects import DIALECTS, PROCESS_METRICS, Dialect, Metric
from detectors.signals import ENGINE_SIGNALS, SIGNALS

Kind = Literal["gauge", "counter", "sum", "count", "bucket"]

# Series that differ only in these repeat one value: once for each process, or each parallel rank.
_REPEATS = frozenset({"pid", "tp_rank", "pp_rank", "moe_ep_rank", "attn_tp_rank", "attn_cp_rank", "le"})
# One Ray endpoint serves the metrics of every replica on its node.
_RAY_REPLICA_LABELS = ("ReplicaId", "WorkerId")
_ROLES = ("prefill", "decode")

# This engine name stands for values that a server counts once for all engines. No real label value is empty.
ALL_ENGINES = ""
# This field name stands for a dialect's `start_metric`.
STARTED = "started"


class Place(NamedTuple):
    """One field of one engine, or of the pod where `engine` is None."""

    model: str | None
    engine: str | None
    field: str


class Slot(NamedTuple):
    place: Place
    dialect: str | None
    # Where a signal has several names, only the series with the lowest rank are read.
    rank: int
    kind: Kind
    bound: str
    # Series with different shares are summed. Among series with the same share, the highest value is used.
    share: tuple[tuple[str, str], ...]
    role: str | None
    # The name of a metric that is added to the signal. It is ranked only against its own other spellings.
    addend: str = ""


class _Use(NamedTuple):
    dialect: Dialect | None
    field: str
    per_engine: bool
    rank: int
    kind: Kind
    metric: Metric


def _uses() -> Iterator[tuple[str, _Use]]:
    for server in DIALECTS:
        for name in start_names(server):
            yield name, _Use(server, STARTED, True, 0, "gauge", Metric(name))
    for dialect, metrics in ((None, PROCESS_METRICS), *((each, each.metrics) for each in DIALECTS)):
        for field, candidates in metrics.items():
            names = [(prefix, each) for each in candidates for prefix in (dialect.prefixes if dialect else ("",))]
            for rank, (prefix, metric) in enumerate(names):
                for suffix, kind in _series_of(field).items():
                    yield (
                        prefix + metric.name + suffix,
                        _Use(dialect, field, field in ENGINE_SIGNALS, rank, kind, metric),
                    )


def start_names(dialect: Dialect) -> list[str]:
    return [prefix + dialect.start_metric for prefix in dialect.prefixes] if dialect.start_metric else []


def _series_of(field: str) -> dict[str, Kind]:
    signal = SIGNALS[field]
    if signal.kind != "histogram":
        return {"": signal.kind}
    parts: dict[str, Kind] = {"_sum": "sum", "_count": "count"}
    if signal.has_buckets:
        parts["_bucket"] = "bucket"
    return parts


_USES: dict[str, list[_Use]] = defaultdict(list)
for _name, _use in _uses():
    _USES[_name].append(_use)

NAMES = frozenset(_USES)


def signals_named(name: str, dialect: str | None) -> list[tuple[str, Kind, Metric]]:
    """Returns the signals that a series of this name is read into."""
    uses = (use for use in _USES.get(name, ()) if use.field != STARTED)
    return [(use.field, use.kind, use.metric) for use in uses if use.dialect is None or use.dialect.name == dialect]


def slots_of(name: str, labels: dict[str, str]) -> tuple[Slot, ...] | None:
    matching = (
        use
        for use in _USES[name]
        if all(labels.get(label, "") in allowed for label, allowed in use.metric.where.items())
    )
    return tuple(_slot(name, labels, use) for use in matching) or None


def _slot(name: str, labels: dict[str, str], use: _Use) -> Slot:
    dialect, model, engine, role = use.dialect, None, None, None
    if dialect:
        model = next(filter(None, map(labels.get, dialect.model_labels)), None)
        role = labels.get(dialect.role_label or "")
    if dialect and use.per_engine:
        engine = labels.get(dialect.engine_label) or (ALL_ENGINES if use.field in dialect.of_all_engines else "0")
        if name.startswith("ray_") and (replica := next(filter(None, map(labels.get, _RAY_REPLICA_LABELS)), None)):
            engine = f"{replica}/{engine}"
    # SGLang's gauge without a priority is the total of those with one. Its other series count each request once.
    priority = labels.get("priority", "") if use.kind == "gauge" else ""
    if use.kind == "gauge":
        share: tuple[tuple[str, str], ...] = (("priority", priority),) if use.field != "kv_usage" else ()
    else:
        share = tuple(sorted(item for item in labels.items() if item[0] not in _REPEATS))
    return Slot(
        Place(model, engine, use.field),
        dialect.name if dialect else None,
        2 * use.rank + bool(priority),
        use.kind,
        labels.get("le", "") if use.kind == "bucket" else "",
        share,
        role if role in _ROLES else None,
        use.metric.name if use.metric.is_added else "",
    )
