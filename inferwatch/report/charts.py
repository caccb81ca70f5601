"""Turns traces into the charts that `static/charts.js` draws: their lines, their time axis and its gaps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import isfinite, nan
from statistics import median
from typing import NamedTuple

from detectors.panels import Panel, Unit
from detectors.phrases import counted
from inferwatch.report.history import is_break
from inferwatch.report.incidents import ReportedIncident
from inferwatch.report.panels import Data, panels_for
from inferwatch.report.signals import is_of_engines, known
from inferwatch.report.time_axis import TimeAxis
from inferwatch.report.traces import AFFECTED, FIRST_NAMED, HIGH, LOW, MANY_PEERS, MEDIAN, OPENING_MS, Trace
from inferwatch.report.wording import quantity, span

# The style sheet gives each of these names a colour.
_COLOURS, _PEER_COLOUR = ("first", "second", "third"), "peers"
# An incident that is this many times longer than its start is first shown at its start, or the onset would be a sliver.
_LONG_FACTOR = 5
_LAST_RANGES_MS = (3_600_000, 900_000, 300_000)

# None is a value that is not known.
Values = list[float | None]


class Series(NamedTuple):
    label: str
    colour: str
    values: Values
    # The band holds the lowest and the highest values of the pods that this line summarizes.
    band: tuple[Values, Values] | None = None
    # A broad line shows from under the first line, where the two agree.
    is_broad: bool = False

    @property
    def has_data(self) -> bool:
        return any(value is not None for value in self.values)


class Level(NamedTuple):
    value: float
    label: str


class Chart(NamedTuple):
    title: str
    unit: Unit
    series: list[Series]
    level: Level | None
    least_top: float

    @property
    def has_data(self) -> bool:
        return any(each.has_data for each in self.series)

    @property
    def for_script(self) -> dict[str, object]:
        """The chart's data for the script. It holds no names of pods, because plotly would read markup in them."""
        series = [
            {"colour": each.colour, "values": each.values, "band": each.band, "isBroad": each.is_broad}
            for each in self.series
        ]
        level = self.level.value if self.level else None
        return {"unit": self.unit, "series": series, "level": level, "leastTop": self.least_top}


@dataclass
class ChartSet:
    """Charts that share a time axis, a cursor and a zoom."""

    axis: TimeAxis
    times_ms: list[int]
    charts: list[Chart]
    # The parts of the axis that have no samples.
    gaps: list[TimeAxis]
    # The ranges that a reader can choose, by label. The first is shown at first.
    ranges: dict[str, TimeAxis]
    # The part of the axis in which the incident lasted, and when it "began", was "detected" and "closed".
    incident: TimeAxis | None = None
    marks: dict[str, int] = field(default_factory=dict)

    @property
    def missing(self) -> list[TimeAxis]:
        """The parts of the incident's own time that have no samples."""
        own = self.incident
        if own is None:
            return []
        parts = (TimeAxis(max(gap.start_ms, own.start_ms), min(gap.end_ms, own.end_ms)) for gap in self.gaps)
        return [part for part in parts if part.length_ms > 0 or part == own]

    @property
    def for_script(self) -> dict[str, object]:
        return {
            "axis": self.axis,
            "times": self.times_ms,
            "gaps": self.gaps,
            "ranges": list(self.ranges.items()),
            "incident": self.incident,
            "marks": list(self.marks.items()),
        }


def charts_of(incident: ReportedIncident, within: TimeAxis) -> ChartSet:
    """Builds an incident's charts. The axis covers the incident's time `within` the bounds, even without samples."""
    start_ms = max(incident.since_ms, within.start_ms)
    own = TimeAxis(start_ms, max(start_ms, min(incident.resolved_ms or within.end_ms, within.end_ms)))
    if incident.trace is None or not incident.trace.times_ms:
        return ChartSet(own, [], [], [own], {}, own)
    trace = incident.trace.with_detail_of(incident.opening) if incident.opening else incident.trace
    found = charts_from(trace, panels_for(incident.charts, incident.data), own, incident.data["evidence"])
    axis = found.axis
    marks = {"began": incident.since_ms, "detected": incident.detected_ms, "closed": incident.resolved_ms}
    found.marks = {name: at for name, at in marks.items() if at is not None and axis.holds(at)}
    found.incident = TimeAxis(own.start_ms, axis.end_ms) if incident.is_open else own
    opening = TimeAxis(axis.start_ms, incident.detected_ms + OPENING_MS)
    if opening.holds(trace.times_ms[0]) and opening.end_ms < axis.end_ms:
        start = {"The start": opening}
        is_long = axis.length_ms > _LONG_FACTOR * opening.length_ms
        found.ranges = start | found.ranges if is_long else {"All": axis} | start | found.ranges
    return found


def charts_from(
    trace: Trace, panels: Iterable[Panel], covering: TimeAxis | None = None, evidence: Data | None = None
) -> ChartSet:
    """Builds charts from a trace that has at least one point. The axis is widened to include `covering`."""
    sampled = TimeAxis(trace.times_ms[0], max(trace.times_ms[-1], trace.last_ms))
    wanted = covering or sampled
    axis = TimeAxis(min(sampled.start_ms, wanted.start_ms), max(sampled.end_ms, wanted.end_ms))
    step_ms = max(trace.step_ms, round(median([b - a for a, b in pairwise(trace.times_ms)] or [0])))
    before, after = TimeAxis(axis.start_ms, sampled.start_ms), TimeAxis(sampled.end_ms, axis.end_ms)
    gaps = sorted([*trace.gaps, *(end for end in (before, after) if is_break(end.length_ms, step_ms))])
    charts = [
        _chart(trace, panel, evidence or {})
        for panel in panels
        if panel in trace.lines and not (panel.is_optional and not any(any(known(x)) for x in trace.lines[panel]))
    ]
    # A break is a point without a value, just before the point that follows it.
    pairs = zip(trace.breaks, trace.times_ms, strict=True)
    times_ms = [each for has_break, at in pairs for each in ((at - 1, at) if has_break else (at,))]
    ranges = {"All": axis} | {
        f"Last {span(length_ms)}": TimeAxis(axis.end_ms - length_ms, axis.end_ms)
        for length_ms in _LAST_RANGES_MS
        if 1.2 * length_ms < axis.length_ms
    }
    return ChartSet(axis, times_ms, charts, gaps, ranges)


def _chart(trace: Trace, panel: Panel, evidence: Data) -> Chart:
    level = None
    if panel.level and (value := evidence.get(panel.level[0])) is not None:
        level = Level(value, f"{panel.level[1]}: {quantity(value, panel.unit)}")
    return Chart(panel.title, panel.unit, _series(trace, panel), level, panel.least_top)


def _values(trace: Trace, line: Sequence[float]) -> Values:
    pairs = zip(trace.breaks, line, strict=True)
    return [_short(each) for has_break, value in pairs for each in ((nan, value) if has_break else (value,))]


def _short(value: float) -> float | None:
    """Rounds a value to the digits that a reader is shown, which keeps the page small."""
    if not isfinite(value):
        return None
    return round(value) if abs(value) >= 1000 or value.is_integer() else float(f"{value:.4g}")


def _series(trace: Trace, panel: Panel) -> list[Series]:
    focus, raw = trace.focus, trace.lines[panel]
    lines = [_values(trace, line) for line in raw]
    if not panel.measure:
        return [Series(line.label, _COLOURS[n], lines[n], is_broad=n > 0) for n, line in enumerate(panel.lines)]
    of_engines = focus.of_engines and focus.has_siblings and is_of_engines(panel.measure)
    band = lines[LOW], lines[HIGH]
    series = [
        Series(f"{pod}, engine {engine}" if of_engines else pod, _COLOURS[n], lines[FIRST_NAMED + n])
        for n, (pod, engine) in enumerate(focus.named)
    ]
    if count := len(focus.affected):
        colour = _COLOURS[min(len(series), len(_COLOURS) - 1)]
        has_band = bool(known(raw[LOW])) and not known(raw[MEDIAN])
        label = counted(count, "affected pod") + (_band_words(count) if has_band else ", median")
        series.append(Series(label, colour, lines[AFFECTED], band if has_band else None))
    if known(raw[MEDIAN]):
        count, noun = focus.peer_counts[panel.measure], "engine" if of_engines else "pod"
        label = counted(count, f"other {noun}" if series else noun) + (_band_words(count) if count > 1 else "")
        series.append(
            Series(label, _PEER_COLOUR if series else _COLOURS[1], lines[MEDIAN], band if count > 1 else None)
        )
    return series


def _band_words(count: int) -> str:
    return ", median and middle 90%" if count >= MANY_PEERS else ", median and range"
