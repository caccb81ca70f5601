"""Reads the lines that one source wrote to one file, and keeps the relevant lines as events."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from detectors.samples import MAX_ENGINES_PER_POD
from streams.importing.logs import messages
from streams.importing.logs.clock import Calendar, parse_stamp
from streams.importing.logs.events import PROCESS, Event, pack
from streams.importing.logs.messages import ACCESS, FATAL, OF_SGLANG, EngineStats, Kind, ServerSettings
from streams.importing.logs.prefixes import Line, Source

_ANY_REQUEST = "any"
# The routes whose pace can date untimed lines. The scraper and the kubelet keep their pace during a hang. Clients do
# not, so they come last.
_PACEMAKERS = ("/metrics", "/health", "/ping", _ANY_REQUEST)
_MIN_LINES_FOR_A_PACE = 3
_SLOWEST_PACE_MS = 90_000  # Rarer requests are manual ones, and each would stand for hours.


@dataclass
class Stream:
    document: int
    source: Source
    calendar: Calendar
    # Whether its statistics lines get their time from a collector's prefix. The other kind of timestamp is ignored, as
    # it may be in another zone or part of a prompt.
    has_outer_stamps: bool
    settings: set[ServerSettings] = field(default_factory=set)
    # For each engine, the ranks whose lines are read. Its other tensor and pipeline ranks repeat them.
    engines: dict[str, str] = field(default_factory=dict)
    events: dict[str, list[bytes]] = field(default_factory=lambda: defaultdict(list))
    has_requests: bool = False
    has_fatal_error: bool = False
    _stamp: str | None = None
    _time_ms: int | None = None
    _line: int = 0
    _this_second: Counter[EngineStats | Kind] = field(default_factory=Counter)
    # Access lines often have no time. Their number, against their earlier pace, tells how much time has passed.
    _untimed: Counter[str] = field(default_factory=Counter)
    _paced: Counter[str] = field(default_factory=Counter)
    _paced_ms: int = 0
    _untimed_errors: list[Kind] = field(default_factory=list)

    def read(self, number: int, line: Line) -> None:
        figures = messages.stats_in(line.message, line.ranks)
        kind = None if figures else messages.life_event_in(line.message)
        if figures:
            self.has_outer_stamps = line.outer_stamp is not None
        elif settings := messages.settings_in(line.message):
            self.settings.add(settings)
        stamp = line.outer_stamp if self.has_outer_stamps else line.own_stamp
        time_ms = self._time_of(stamp, is_needed=figures is not None)
        if kind is Kind.START:
            self.finish(time_ms)
        if time_ms is not None:
            self._advance(time_ms, stamp)
        self._line = number
        if figures:
            self._add_figures(figures, line, time_ms)
        elif kind and self._time_ms is not None:
            self._add(self._time_ms + self._elapsed_ms(), kind)
            self.has_fatal_error |= kind in FATAL
        elif (access := ACCESS.search(line.message)) and "prompt: " not in line.message[: access.start()]:
            self._add_request(access["route"], messages.answer_in(access), is_timed=time_ms is not None)

    def finish(self, before_ms: int | None = None) -> None:
        """Records the last time at which the process is known to have been alive."""
        if self._time_ms is not None:
            elapsed_ms = self._elapsed_ms()
            if before_ms is not None:
                elapsed_ms = max(0, min(elapsed_ms, before_ms - self._time_ms))
            self._spread_errors(self._time_ms, elapsed_ms)
            self._add(self._time_ms + elapsed_ms, Kind.ESTIMATED_ALIVE if elapsed_ms else Kind.ALIVE)

    def _time_of(self, stamp: str | None, is_needed: bool) -> int | None:
        if stamp is None or stamp == self._stamp:
            return self._time_ms if stamp else None
        try:
            return self.calendar.time_ms(parse_stamp(stamp), self._time_ms)
        except ValueError:
            if is_needed:
                raise
            return None

    def _advance(self, time_ms: int, stamp: str | None) -> None:
        if time_ms != self._time_ms:
            self._this_second.clear()
        if self._time_ms is not None:
            self._spread_errors(self._time_ms, max(0, time_ms - self._time_ms))
            # No request is answered while the model loads, so that time does not count towards the pace.
            if self.engines and time_ms >= self._time_ms:
                self._paced_ms += time_ms - self._time_ms
                self._paced.update(self._untimed)
        self._untimed.clear()
        self._time_ms, self._stamp = time_ms, stamp

    def _elapsed_ms(self) -> int:
        least = max(_MIN_LINES_FOR_A_PACE, self._paced_ms / _SLOWEST_PACE_MS)
        route = next((each for each in _PACEMAKERS if self._paced[each] >= least), None)
        # The first request may have come immediately, so it adds no time.
        return max(0, self._untimed[route] - 1) * self._paced_ms // self._paced[route] if route else 0

    def _add_request(self, route: str, kind: Kind | None, is_timed: bool) -> None:
        self.has_requests = True
        if not is_timed:
            self._untimed.update((route, _ANY_REQUEST) if route in _PACEMAKERS else (_ANY_REQUEST,))
        if kind is None or self._time_ms is None:
            return
        if is_timed or kind is Kind.ANSWERED:
            # The event sorts after that second's statistics, whichever of two overlapping files has them.
            self._add(self._time_ms + 1, kind, repeat=self._this_second[kind])
            self._this_second[kind] += 1
        else:
            self._untimed_errors.append(kind)

    def _spread_errors(self, since_ms: int, span_ms: int) -> None:
        for number, kind in enumerate(self._untimed_errors, 1):
            self._add(since_ms + span_ms * number // (len(self._untimed_errors) + 1), kind, repeat=number)
        self._untimed_errors.clear()

    def _add_figures(self, figures: EngineStats, line: Line, time_ms: int | None) -> None:
        if time_ms is None:
            raise ValueError(
                "a line of statistics has no time in a known format; fetch the log with timestamps, "
                "as `kubectl logs --timestamps` gives them"
            )
        if self.engines.setdefault(figures.engine, line.ranks) != line.ranks:
            return
        if len(self.engines) > MAX_ENGINES_PER_POD:
            raise ValueError(f"more than {MAX_ENGINES_PER_POD} engines")
        self._add(time_ms, figures.kind, figures, line.pid, self._this_second[figures])
        self._this_second[figures] += figures.kind in OF_SGLANG

    def _add(
        self, time_ms: int, kind: Kind, figures: EngineStats | None = None, pid: str = "", repeat: int = 0
    ) -> None:
        event = Event(time_ms, self.document, self._line, kind, figures, pid, repeat)
        self.events[figures.engine if figures else PROCESS].append(pack(event))
