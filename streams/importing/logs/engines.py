"""Reconstructs one engine's state at any time, from its lines and from its process's starts and exits."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from streams.importing.logs.cadence import Cadence, has_throughput
from streams.importing.logs.events import Event
from streams.importing.logs.messages import EngineStats, Kind
from streams.importing.logs.stretches import Counters, ProcessEnd, SglangLines, Stretch, VllmLines, held, idle, is_stuck

# A pod that was killed leaves no line, so a hang is not presumed to last for long after its last one.
_PRESUMED_MS = 300_000
_EXITS = (Kind.EXIT, Kind.CRASH, Kind.WATCHDOG)
_FAILING_MS = 20_000  # Shorter runs of failures also come as a process exits.
_FIRST_FAILURE_MS = 120_000  # Failures that begin later say nothing of the silence before them.
_COUNTING_MS = 5000  # SGLang's gauges flicker from one line to the next.
_BURST = 10  # Fewer requests than this can arrive together by coincidence.


@dataclass
class _Run:
    """What one process has logged so far."""

    lines: VllmLines | SglangLines
    pid: str = ""
    last: Event | None = None
    alive: Event | None = None
    ready_at_ms: int | None = None
    # V0 goes on logging while it hangs.
    stuck_since_ms: int | None = None
    # The pod's failures since the last line, and its answers since the line at which departures were last counted.
    failures: list[Event] = field(default_factory=list)
    answers: int = 0
    counted: Event | None = None


@dataclass
class Engine:
    pod: str
    cadence: Cadence
    # The cadences of all of the pod's engines, and the first and last times in each pod's log.
    of_pod: Collection[Cadence]
    spans: Sequence[tuple[int, int]]
    has_requests: bool
    # Takes a topic and a sentence that states an assumption about it.
    assume: Callable[[str, str], None]
    events: Iterator[Event]

    def __post_init__(self) -> None:
        self._stretches, self._began_ms, self._done, self.has_exited = self._follow(), 0, Counters(), False
        self._stretch: Stretch | None = Stretch(0, None)

    def at(self, time_ms: int) -> tuple[EngineStats, Counters] | None:
        """Returns the engine's gauges, and its counters since the process started.

        `time_ms` must not decrease between calls.
        """
        while self._stretch and self._stretch.end_ms <= time_ms:
            if remark := self._stretch.remark:
                span = f"From {_clock(self._began_ms)} to {_clock(self._stretch.end_ms)}"
                self.assume(remark, f"{span} {self.pod} {remark}.")
            self._began_ms = max(self._began_ms, self._stretch.end_ms)
            self._done = _plus(self._done, self._stretch.work, 1)
            self._stretch = next(self._stretches, None)
        if self._stretch is None or self._stretch.gauges is None:
            return None
        share = (time_ms - self._began_ms) / (self._stretch.end_ms - self._began_ms)
        return self._stretch.gauges, _plus(self._done, self._stretch.work, share)

    @property
    def unseen_until_ms(self) -> int | None:
        """After `at` has returned None, this is the time to call it again. None means never."""
        return self._stretch.end_ms if self._stretch else None

    def _follow(self) -> Iterator[Stretch]:
        run, like = _Run(self._new_lines()), None
        for event in self.events:
            is_new = event.kind is Kind.START or bool(run.pid and event.pid and event.pid != run.pid)
            if is_new or event.kind in _EXITS:
                yield from self._end(run, like, event)
                run = _Run(self._new_lines(), "" if is_new else run.pid)
                self.has_exited = not is_new
                # The detectors recognize a restart by this drop in the counters. A draining server keeps logging after
                # its exit line.
                self._done = Counters() if is_new else self._done
            if event.figures:
                yield from self._until_line(run, event, event.figures)
                run.last, run.alive, run.pid, like = event, None, event.pid or run.pid, event.figures
                run.stuck_since_ms = (run.stuck_since_ms or event.time_ms) if is_stuck(event) else None
            elif event.kind is Kind.READY:
                run.ready_at_ms = event.time_ms
            elif event.kind in (Kind.ALIVE, Kind.ESTIMATED_ALIVE):
                run.alive = event
            elif event.kind in (Kind.FAILED, Kind.UNHEALTHY):
                run.failures.append(event)
            run.answers += event.kind is Kind.ANSWERED
        yield from self._end(run, like, None)

    def _until_line(self, run: _Run, line: Event, figures: EngineStats) -> list[Stretch]:
        if run.last is None:
            run.counted, run.answers, run.failures = line, 0, []
            return list(_unused(run, figures, line.time_ms))
        *before, final = self._with_failures(run, run.last, run.lines.between(run.last, line), line.time_ms)
        if run.counted and line.time_ms - run.counted.time_ms >= _COUNTING_MS and (earlier := run.counted.figures):
            rise = figures.running + figures.waiting - earlier.running - earlier.waiting
            finished = _departures(run.answers / len(self.of_pod), rise)
            final = final._replace(work=final.work._replace(finished=finished))
            run.counted, run.answers = line, 0
        return [*before, final]

    def _with_failures(self, run: _Run, last: Event, silence: Iterable[Stretch], end_ms: int) -> Iterable[Stretch]:
        """Treats an ambiguous silence as a stall, if the server fails requests or health checks during it."""
        failures, run.failures, is_sglang = run.failures, [], self.cadence.is_sglang
        is_unhealthy = any(each.kind is Kind.UNHEALTHY for each in failures)
        if not (last.figures and (is_sglang or has_throughput(last)) and len(failures) > 1):
            return silence
        first_ms, until_ms = failures[0].time_ms, failures[-1].time_ms
        is_overdue = until_ms - last.time_ms > self.cadence.interval_ms + _FAILING_MS
        if not (is_overdue and (is_unhealthy or len(failures) > run.answers)):
            return silence
        since_ms = last.time_ms if first_ms - last.time_ms <= _FIRST_FAILURE_MS else first_ms
        # SGLang's last requests may have ended without a line, and then only the errors are known.
        stopped = held(since_ms, until_ms + 1, idle(last.figures) if is_sglang and not is_unhealthy else last.figures)
        *_, final = silence
        return [Stretch(since_ms, None), *stopped, Stretch(end_ms, None, final.work)]

    def _end(self, run: _Run, like: EngineStats | None, end: Event | None) -> Iterator[Stretch]:
        if run.last:
            ending = self._ending(run, run.last, end)
            yield from self._with_failures(run, run.last, run.lines.after(run.last, ending), ending.own_ms)
        elif like and run.ready_at_ms and (seen := end if end and end.kind in _EXITS else run.alive):
            yield from _unused(run, like, seen.time_ms)

    def _new_lines(self) -> VllmLines | SglangLines:
        return SglangLines() if self.cadence.is_sglang else VllmLines(self.cadence.interval_ms)

    def _ending(self, run: _Run, last: Event, end: Event | None) -> ProcessEnd:
        alive, own_ms = run.alive, (run.alive or last).time_ms
        if self.has_exited:
            return ProcessEnd(last.time_ms, last.time_ms)
        if end is None:
            own_ms = max(own_ms, *(each.last_ms for each in self.of_pod))
            # A log of another day says nothing of this one.
            others_ms = max(last_ms for first_ms, last_ms in self.spans if first_ms <= own_ms + _PRESUMED_MS)
            presumed_ms = min(others_ms, own_ms + _PRESUMED_MS)
            basis = "the other logs continue"
        elif end.kind in _EXITS:
            self.assume(
                "exit", f"{self.pod} exits at about {_clock(end.time_ms)}, and is not checked while it is down."
            )
            return ProcessEnd(end.time_ms, end.time_ms, end.kind is Kind.WATCHDOG)
        else:
            # If requests are logged, the process is taken to end with its last access line.
            presumed_ms = own_ms if self.has_requests else min(end.time_ms, own_ms + _PRESUMED_MS)
            basis = "it restarts only later"
        if run.stuck_since_ms is not None and not self.cadence.is_sglang:
            if presumed_ms <= own_ms and alive and alive.kind is Kind.ESTIMATED_ALIVE:
                basis = "its access lines, which have no times, continue for about that long at their earlier rate"
            elif presumed_ms <= own_ms:
                basis = ""
            until_ms = max(own_ms, presumed_ms)
            stops = f"{self.pod}'s statistics stop at {_clock(last.time_ms)} with requests in flight and no throughput"
            if basis:
                self.assume("hang", f"{stops}. It is assumed hung until {_clock(until_ms)}, since {basis}.")
            elif own_ms - run.stuck_since_ms <= 2 * self.cadence.interval_ms:
                self.assume("end", f"{stops}. This may be a hang, but the log ends too soon to tell.")
        return ProcessEnd(own_ms, max(own_ms, presumed_ms))


def _departures(answers: float, rise: float) -> float:
    """Estimates how many requests finished.

    A response is logged when it ends, but a streamed response when it begins, and the rise of requests in flight tells
    which happened.
    """
    is_burst_of_streams = answers >= rise > max(_BURST, answers / 2)
    return answers - rise if is_burst_of_streams else max(answers, -rise)


def _unused(run: _Run, like: EngineStats, until_ms: int) -> Iterator[Stretch]:
    """Yields the idle time after startup, during which a server logs nothing until it has work."""
    yield Stretch(run.ready_at_ms or until_ms, None)
    if run.ready_at_ms:
        yield from held(run.ready_at_ms, until_ms, idle(like))


def _plus(done: Counters, more: Counters, share: float) -> Counters:
    return Counters(*(total + share * part for total, part in zip(done, more, strict=True)))


def _clock(time_ms: int) -> str:
    return f"{datetime.fromtimestamp(time_ms / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
