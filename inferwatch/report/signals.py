"""Gauges, rates and means, worked out from frames for each pod, each engine or the whole group."""

from array import array
from collections.abc import Iterable, Sequence
from math import isnan, nan

from detectors.panels import Measure
from detectors.signals import ENGINE_COLUMNS, Combine
from detectors.window.histograms import observed_between, quantile
from inferwatch.report.frames import Frame
from inferwatch.report.history import RateWindow


def is_of_engines(measure: Measure) -> bool:
    return not measure.is_watched and measure.column in ENGINE_COLUMNS


def by_member(window: RateWindow, measure: Measure, of_engines: bool) -> "array[float]":
    """Returns a value for each engine if `of_engines` is set, and otherwise for each pod."""
    key = (measure, of_engines)
    if key not in window.now.derived:
        tops, bottoms = _parts(window, measure)
        layout = window.now.layout
        if is_of_engines(measure) and not of_engines:
            combine: Combine = measure.combine if measure.kind == "gauge" else sum
            rows = [layout.rows_of_pod[pod] for pod, _ in layout.pods]
            tops, bottoms = _by_pod(tops, rows, combine), bottoms and _by_pod(bottoms, rows, sum)
        window.now.derived[key] = array("f", map(_divide, tops, bottoms) if bottoms else tops)
    return window.now.derived[key]


def in_order(window: RateWindow, measure: Measure, of_engines: bool) -> "array[float]":
    """Returns the known values of the pods or engines, sorted."""
    key = (measure, of_engines, "sorted")
    if key not in window.now.derived:
        window.now.derived[key] = array("f", sorted(known(by_member(window, measure, of_engines))))
    return window.now.derived[key]


def total(window: RateWindow, measure: Measure) -> float:
    tops, bottoms = _parts(window, measure)
    if bottoms:
        pairs = [pair for pair in zip(tops, bottoms, strict=True) if not isnan(sum(pair))]
        return _divide(sum(top for top, _ in pairs), sum(bottom for _, bottom in pairs))
    return sum(known(tops) or [nan])


def arrivals_per_second(window: RateWindow) -> float:
    """Estimates the arrival rate from finished and in-flight requests, for when the status gives no figure."""
    now, before = window.now, window.half_minute_ago
    if before is None or before.layout is not now.layout:
        return nan
    earlier, later = (sum(known([*each.column("running"), *each.column("waiting")])) for each in (before, now))
    rate = total(window, Measure("finished", "rate")) + (later - earlier) * 1000 / (now.time_ms - before.time_ms)
    return 0.0 if rate < 0 else rate


def of_router(window: RateWindow, measure: Measure) -> float:
    now, before = window.now, window.half_minute_ago
    if measure.kind == "gauge":
        return now.group_numbers.get(measure.column, nan)
    if before is None:
        return nan
    top, bottom = (
        now.group_numbers.get(name, nan) - before.group_numbers.get(name, nan) for name in (measure.column, measure.per)
    )
    return _divide(top, bottom if measure.kind == "ratio" else (now.time_ms - before.time_ms) / 1000)


def known(values: Iterable[float]) -> list[float]:
    return [value for value in values if not isnan(value)]


def _parts(window: RateWindow, measure: Measure) -> tuple[Sequence[float], Sequence[float]]:
    """Returns each row's value and, for a ratio, each row's denominator."""
    now, before = window.now, window.previous if measure.is_sharp else window.half_minute_ago
    if measure.kind == "gauge":
        return _column(now, measure, measure.column), _column(now, measure, measure.per) if measure.per else ()
    if measure.kind == "quantile":
        return [_quantile(now, before, measure, pod) for pod, _ in now.layout.pods], ()
    gains = _increases(now, before, measure, measure.column)
    if measure.kind == "ratio":
        return gains, _increases(now, before, measure, measure.per)
    seconds = (now.time_ms - before.time_ms) / 1000 if before else nan
    return [gain / seconds for gain in gains], ()


def _quantile(now: Frame, before: Frame | None, measure: Measure, pod: str) -> float:
    counts = (frame.watched_counts.get(pod, {}).get(measure.column) if frame else None for frame in (before, now))
    value = quantile(measure.quantile, observed_between(*counts))
    return nan if value is None else value


def _column(frame: Frame, measure: Measure, name: str) -> Sequence[float]:
    if measure.is_watched:
        return [frame.watched.get(pod, {}).get(name, nan) for pod, _ in frame.layout.pods]
    return frame.column(name)


def _increases(now: Frame, before: Frame | None, measure: Measure, name: str) -> list[float]:
    """Returns each counter's increase. It is NaN where a counter fell, as its value before the reset is unknown."""
    counts = _column(now, measure, name)
    if before is None:
        return [nan] * len(counts)
    earlier = _column(before, measure, name)
    if before.layout is not now.layout:
        rows = before.layout.engine_rows if is_of_engines(measure) else before.layout.pod_rows
        members = now.layout.engines if is_of_engines(measure) else now.layout.pods
        earlier = [earlier[rows[member]] if member in rows else nan for member in members]
    return [count - old if count >= old else nan for count, old in zip(counts, earlier, strict=True)]


def _by_pod(values: Sequence[float], rows_by_pod: list[list[int]], combine: Combine) -> list[float]:
    def combined(rows: list[int]) -> float:
        present = known(values[row] for row in rows)
        return combine(present) if present else nan

    return [values[rows[0]] if len(rows) == 1 else combined(rows) for rows in rows_by_pod]


def _divide(top: float, bottom: float) -> float:
    # Sums of floats can leave a trace of an increase where there was none.
    return top / bottom if bottom > 1e-9 else nan
