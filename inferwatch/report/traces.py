"""The lines of one incident's charts, in a fixed number of points however long it lasts."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from math import isnan, nan

from detectors.panels import Measure, Panel
from inferwatch.report.frames import Member
from inferwatch.report.history import RateWindow
from inferwatch.report.panels import Data, read_line
from inferwatch.report.signals import by_member, in_order, is_of_engines, known
from inferwatch.report.time_axis import TimeAxis

MAX_POINTS = 200
# For this long after its detection, an incident keeps its detail however long it lasts.
OPENING_MS = 300_000
MAX_NAMED = 3
# Among this many, some pod is always odd, so the band leaves out a twentieth at each end.
MANY_PEERS = 20
_READINGS_PER_POINT = 4
# The lines of a panel with a measure are these, and then one for each named member.
LOW, MEDIAN, HIGH, AFFECTED, FIRST_NAMED = range(5)


class Focus:
    """Decides which pods or engines get a line of their own, and which are drawn together as peers."""

    def __init__(self, data: Data | None, affected_for: Collection[str] = (), earlier: Sequence[Member] = ()) -> None:
        pod, engine, affected = (data["pod"], data["engine"], data["affected"]) if data else (None, None, [])
        self.of_engines = engine is not None
        # An incident of a pod that names one of its engines compares that with the others of the pod.
        self.within_pod: str | None = pod if data and data["scope"] == "pod" else None
        self.named: list[Member] = list(dict.fromkeys([*([(pod, engine)] if pod else []), *earlier]))
        self.affected: set[Member] = {(name, None) for name in affected if not self.of_engines}
        self.affected -= {*self.named}
        if len(self.named) + len(self.affected) <= MAX_NAMED:
            self.named, self.affected = self.named + sorted(self.affected), set()
        elif self.named and data and data["cause"] not in affected_for:
            self.affected = set()  # They are only the overloaded pod's peers.
        # The legend shows the largest number of peers that was seen.
        self.peer_counts: dict[Measure, int] = {}
        self.has_siblings = False

    def read(self, window: RateWindow, measure: Measure) -> list[float]:
        layout, of_engines = window.now.layout, self.of_engines and is_of_engines(measure)
        values = by_member(window, measure, of_engines)
        rows = layout.engine_rows if of_engines else layout.pod_rows
        members = self.named if of_engines else [(pod, None) for pod, _ in self.named]
        named = [values[rows[member]] if member in rows else nan for member in members]
        affected = sorted(known(values[rows[member]] for member in self.affected if member in rows))
        if self.within_pod and of_engines:
            peers = array("f", sorted(known(values[row] for row in layout.rows_of_pod.get(self.within_pod, []))))
        else:
            peers = in_order(window, measure, of_engines)[:]
        for value in [*known(dict(zip(members, named, strict=True)).values()), *affected]:
            if (index := bisect_left(peers, value)) < len(peers) and peers[index] == value:
                del peers[index]
        self.peer_counts[measure] = max(self.peer_counts.get(measure, 0), len(peers))
        self.has_siblings |= layout.has_siblings
        spread = _spread(peers) if peers else [nan] * 3
        if affected and len(self.affected) >= len(layout.pods):
            spread = _spread(affected)  # There are no others, so the band is theirs.
            spread[MEDIAN] = nan
        return [*spread, _median(affected) if affected else nan, *named]


class Trace:
    """The points of a set of charts.

    When it is full, neighbouring points merge: lines into their mean, and a band into its extremes.
    """

    def __init__(self, panels: Sequence[Panel], data: Data | None, focus: Focus) -> None:
        self.focus, self._data = focus, data or {}
        self.times_ms: list[int] = []
        # Whether rounds were missing before each point.
        self.breaks: list[bool] = []
        # Each gap runs from the last round before a break to the first round after it.
        self.gaps: list[TimeAxis] = []
        self.lines: dict[Panel, list[array[float]]] = {
            panel: [array("f") for _ in range(len(panel.lines) or FIRST_NAMED + len(focus.named))] for panel in panels
        }
        # The least time between points, which is 0 until it has been thinned.
        self.step_ms = 0
        self.last_ms = -1
        self._stretch = self._readings = 0

    def follow(self, window: RateWindow) -> None:
        now = window.now
        if now.time_ms - self.last_ms < max(1, self.step_ms // _READINGS_PER_POINT):
            return
        is_break = bool(self.times_ms) and now.stretch != self._stretch
        # A break shorter than a point would not show.
        is_break &= now.time_ms - self.last_ms > self.step_ms
        if is_break:
            self.gaps.append(TimeAxis(self.last_ms, now.time_ms))
        self.last_ms, self._stretch = now.time_ms, now.stretch
        if len(self.times_ms) >= MAX_POINTS:
            self._thin()
        is_new = is_break or not self.times_ms or now.time_ms - self.times_ms[-1] >= self.step_ms
        self._readings = 1 if is_new else self._readings + 1
        if is_new:
            self.times_ms.append(now.time_ms)
            self.breaks.append(is_break)
        for panel, lines in self.lines.items():
            if panel.measure:
                values = self.focus.read(window, panel.measure)
            else:
                values = [read_line(line, window, self._data) for line in panel.lines]
            for index, (line, value) in enumerate(zip(lines, values, strict=True)):
                if is_new:
                    line.append(value)
                else:
                    line[-1] = _merge(panel, index, line[-1], value, 1 / self._readings)

    def frozen(self) -> "Trace":
        """Returns a snapshot of this trace."""
        copy = Trace((), None, self.focus)
        copy.times_ms, copy.breaks, copy.step_ms = self.times_ms[:], self.breaks[:], self.step_ms
        copy.last_ms, copy.gaps = self.last_ms, self.gaps[:]
        copy.lines = {panel: [line[:] for line in lines] for panel, lines in self.lines.items()}
        return copy

    def with_detail_of(self, earlier: "Trace") -> "Trace":
        """Returns a copy that begins with the points of an earlier snapshot, which have been thinned less."""
        copy, start = earlier.frozen(), bisect_right(self.times_ms, earlier.last_ms)
        copy.times_ms += self.times_ms[start:]
        copy.breaks += self.breaks[start:]
        copy.gaps += [gap for gap in self.gaps if gap.start_ms >= earlier.last_ms]
        copy.last_ms, copy.step_ms = self.last_ms, self.step_ms
        for panel, lines in copy.lines.items():
            for line, later in zip(lines, self.lines[panel], strict=True):
                line.extend(later[start:])
        return copy

    def _thin(self) -> None:
        """Merges points by time and not by count, so that a part which is already sparse stays as it is."""
        times_ms = self.times_ms
        steps_ms = [0 if self.breaks[n] else times_ms[n] - times_ms[n - 1] for n in range(1, len(times_ms))]
        self.step_ms = max(2 * self.step_ms, 2 * sum(steps_ms) // MAX_POINTS, 1)
        while len(starts := self._starts()) > MAX_POINTS * 3 // 4:
            self.step_ms *= 2
        runs = list(zip(starts, [*starts[1:], len(times_ms)], strict=True))
        for panel, lines in self.lines.items():
            for index, line in enumerate(lines):
                merged = array("f", (line[start] for start in starts))
                for point, (start, end) in enumerate(runs):
                    for count, value in enumerate(line[start + 1 : end], 2):
                        merged[point] = _merge(panel, index, merged[point], value, 1 / count)
                lines[index] = merged
        self.times_ms, self.breaks = [times_ms[n] for n in starts], [self.breaks[n] for n in starts]
        self.gaps = [gap for gap in self.gaps if gap.length_ms > self.step_ms]

    def _starts(self) -> list[int]:
        starts = [0]
        for index, time_ms in enumerate(self.times_ms):
            if time_ms - self.times_ms[starts[-1]] >= self.step_ms:
                starts.append(index)
        return starts


def _merge(panel: Panel, index: int, old: float, new: float, weight: float) -> float:
    if isnan(old) or isnan(new):
        return new if isnan(old) else old
    if panel.measure and index in (LOW, HIGH):
        return min(old, new) if index == LOW else max(old, new)
    return old + (new - old) * weight


def _spread(ordered: Sequence[float]) -> list[float]:
    trimmed = len(ordered) // MANY_PEERS
    return [ordered[trimmed], _median(ordered), ordered[-1 - trimmed]]


def _median(ordered: Sequence[float]) -> float:
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
