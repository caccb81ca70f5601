"""Reads the values for the user's threshold rules, from a body's series or from a sample's signals."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from detectors.dialects import Metric, dialect_named
from detectors.rules.threshold import Threshold
from detectors.samples import PodSample
from detectors.signals import ENGINE_SIGNALS, MAX_BUCKETS, MAX_VALUE, Histogram
from streams.parsing.exposition import Series
from streams.parsing.slots import Kind, signals_named

Labels = Sequence[tuple[str, str]]
# Returns the series that have a given name and labels, or None if that cannot be determined.
Select = Callable[[str, Labels], list[Series] | None]
Watched = tuple[dict[str, float], dict[str, Histogram]]

_ROUTE_LABELS = {"handler", "endpoint"}


def read_watched(thresholds: Iterable[Threshold], select: Select) -> Watched:
    """Reads each threshold's value. If several series match, counters are summed and the worst gauge is used."""
    values, counts = {}, {}
    for threshold in thresholds:
        if (own := select(threshold.series_names[0], threshold.labels)) is None:
            continue
        if threshold.per:
            # An error counter has no series until the first error.
            if (whole := select(threshold.per, threshold.per_labels)) and (own or threshold.is_rate):
                counts[threshold.name] = Histogram(_total(own), _total(whole))
        elif threshold.quantile is not None:
            if histogram := _histogram(own):
                counts[threshold.name] = histogram
        elif own:
            furthest = max if threshold.is_upper_limit else min
            values[threshold.name] = _total(own) if threshold.is_rate else furthest(each.value for each in own)
    return values, counts


def matching(every: Iterable[Series], name: str, labels: Labels) -> list[Series]:
    named = (series for series in every if series.name == name)
    return [series for series in named if all(series.labels.get(label, "") == text for label, text in labels)]


def _total(several: Iterable[Series]) -> float:
    return min(max(sum(each.value for each in several), 0.0), MAX_VALUE)


def _histogram(buckets: Iterable[Series]) -> Histogram | None:
    by_bound = defaultdict(list)
    try:
        for series in buckets:
            by_bound[float(series.labels.get("le", ""))].append(series)
    except ValueError:
        return None
    bounds = sorted(bound for bound in by_bound if 0 <= bound <= MAX_VALUE)
    if math.inf not in by_bound or not 0 < len(bounds) <= MAX_BUCKETS:
        return None
    return Histogram(0.0, _total(by_bound[math.inf]), bounds, [_total(by_bound[bound]) for bound in bounds])


def held_by(model: str | None, pod: PodSample, name: str, labels: Labels) -> list[Series] | None:
    """Reconstructs, as far as possible, the series that a sample's signals were read from."""
    dialect, wanted = dialect_named(pod.dialect), dict(labels)
    engine = wanted.pop(dialect.engine_label, None)
    bound = wanted.pop("le", None) if any(kind == "bucket" for _, kind, _ in signals_named(name, pod.dialect)) else None
    if {wanted.pop(label) for label in dialect.model_labels if label in wanted} - {model}:
        return []
    held = [(signal, kind) for signal, kind, metric in signals_named(name, pod.dialect) if _selects(metric, wanted)]
    found = []
    for signal, kind in held:
        for sample in (
            [each for each in pod.engines if engine in (None, each.engine)] if signal in ENGINE_SIGNALS else [pod]
        ):
            found += [Series(name, own, value) for own, value in _values(getattr(sample, signal), kind)]
    return matching(found, name, [("le", bound)] if bound else []) if held else None


def _selects(metric: Metric, wanted: Mapping[str, str]) -> bool:
    """Whether the labels select the series behind a signal.

    Without a status, all three counts of HTTP responses match.
    """
    where = {label: allowed for label, allowed in metric.where.items() if label not in _ROUTE_LABELS}
    if where != metric.where and not wanted:
        return True
    return not metric.is_added and wanted == {label: allowed[0] for label, allowed in where.items()}


def _values(value: float | Histogram | None, kind: Kind) -> list[tuple[dict[str, str], float]]:
    if not isinstance(value, Histogram):
        return [] if value is None else [({}, float(value))]
    if kind != "bucket":
        return [({}, getattr(value, kind))]
    buckets = [*zip(map(float, value.bounds), value.buckets, strict=False), ("+Inf", value.count)]
    return [({"le": str(bound)}, count) for bound, count in buckets]
