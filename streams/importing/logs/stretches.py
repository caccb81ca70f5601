"""Infers what an engine did between one line and the next. Silence means different things in vLLM and SGLang."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from streams.importing.logs.cadence import DEFAULT_INTERVAL_MS, has_throughput
from streams.importing.logs.events import Event
from streams.importing.logs.messages import EngineStats, Kind

# A gap of up to this many intervals does not mean that a line is missing.
_LATE_INTERVALS = 1.5
# Longer silences are skipped, so that a wrong date does not make years of rounds.
_LONGEST_IDLE_MS, _LONGEST_HANG_MS = 3_600_000, 86_400_000
# A slow GPU's prefill rate, in tokens a second. That rate explains a silence of any length, if the prompt tokens are
# `_PROMPT_FACTOR` times the output tokens.
_GPU_PREFILL_RATE, _PROMPT_FACTOR = 200, 100
_MOST_PREFILLING = 2  # With more running requests than this, one would be decoding.
_CPU_PREFILL_RATE, _LONGEST_SLOW_PREFILL_MS = 20, 300_000
# SGLang logs by steps and not by time. A gap that exceeds both of these is a pause and not just slowness.
_SGLANG_PAUSE_MS, _SGLANG_PAUSE_GAPS = 15_000, 5
_SGLANG_FRESH_MS = 2000
_OVERDUE_INTERVALS = 4  # The end of a log may be only estimated.
_LINES_MISSING = "logs no statistics when they were due, and is not checked: lines were lost, or its process froze"
_UNTOLD = "logs no batch, and is not checked: nothing in SGLang's log tells whether it idles or hangs"
_PREFILLING = "is assumed to prefill one long prompt, not to hang: it had few requests, and prompt tokens follow"


class Counters(NamedTuple):
    generation_tokens: float = 0
    prompt_tokens: float = 0
    preemptions: float = 0
    finished: float = 0


class Stretch(NamedTuple):
    """A span of an engine's time, which starts where the previous stretch ended."""

    end_ms: int
    gauges: EngineStats | None  # None where the log does not show the engine.
    work: Counters = Counters()  # The counters rise evenly over the stretch.
    remark: str = ""  # A note for the user, which completes the sentence "From ... to ... POD".


class ProcessEnd(NamedTuple):
    """Until when a process is known to have lived."""

    own_ms: int
    # A later time, for which only the other logs or the process's own restart show that time went on.
    presumed_ms: int
    by_watchdog: bool = False


def idle(like: EngineStats) -> EngineStats:
    return EngineStats(like.kind, like.engine, 0, 0, None if like.kv_usage is None else 0)


def is_stuck(event: Event) -> bool:
    """Whether the line shows requests but no throughput, as vLLM's last line before a hang does."""
    figures = event.figures
    return figures is not None and not has_throughput(event) and bool(figures.running or figures.waiting)


def held(since_ms: int, until_ms: int, gauges: EngineStats) -> Iterator[Stretch]:
    longest_ms = _LONGEST_HANG_MS if gauges.running or gauges.waiting else _LONGEST_IDLE_MS
    yield Stretch(min(until_ms, since_ms + longest_ms), gauges)
    yield Stretch(until_ms, None)


class VllmLines:
    """Interprets vLLM's lines.

    Each gives the mean throughput of the last interval, and is omitted only if that interval and the one before had
    none.
    """

    def __init__(self, interval_ms: int) -> None:
        self._interval_ms = interval_ms
        # V0 logs every 5 s while it steps, and every 10 s while it does not.
        self._late_ms = round(_LATE_INTERVALS * max(interval_ms, DEFAULT_INTERVAL_MS))
        self._earlier: EngineStats | None = None

    def between(self, last: Event, line: Event) -> Iterable[Stretch]:
        before, after, gap_ms = last.figures, line.figures, line.time_ms - last.time_ms
        assert before
        assert after
        earlier, self._earlier = self._earlier, before
        if gap_ms <= self._late_ms:
            return [Stretch(line.time_ms, before, _work(after, gap_ms))]
        if has_throughput(last):
            # A line was due. It is lost, or the whole process stood still: the log does not say.
            return [
                Stretch(last.time_ms + 1, before),
                Stretch(line.time_ms, None, _work(after, gap_ms), _LINES_MISSING),
            ]
        work, resumed_ms = _work(after, self._interval_ms), line.time_ms - self._interval_ms
        if is_stuck(last) and _was_prefilling(earlier, before, work, gap_ms):
            prefill = Counters(prompt_tokens=work.prompt_tokens * (resumed_ms - last.time_ms) / gap_ms)
            rest = work._replace(prompt_tokens=work.prompt_tokens - prefill.prompt_tokens)
            return [Stretch(resumed_ms, before, prefill, _PREFILLING), Stretch(line.time_ms, before, rest)]
        return [*held(last.time_ms, resumed_ms, before), Stretch(line.time_ms, before, work)]

    def after(self, last: Event, ending: ProcessEnd) -> Iterable[Stretch]:
        assert last.figures
        if has_throughput(last):
            is_overdue = ending.own_ms - last.time_ms > _OVERDUE_INTERVALS * self._late_ms
            rest = Stretch(ending.own_ms, None, remark=_LINES_MISSING if is_overdue else "")
            return [Stretch(last.time_ms + 1, last.figures), rest]
        until_ms = ending.presumed_ms if is_stuck(last) else ending.own_ms
        return held(last.time_ms, max(until_ms, last.time_ms) + 1, last.figures)


def _work(figures: EngineStats, span_ms: int) -> Counters:
    seconds = span_ms / 1000
    return Counters(
        figures.generated_per_second * seconds, figures.prompt_per_second * seconds, figures.preemptions or 0
    )


def _was_prefilling(earlier: EngineStats | None, stuck: EngineStats, work: Counters, gap_ms: int) -> bool:
    """Whether a silence was one long prefill.

    Its tokens are counted only at its end, and until then only the KV cache usage moves, which a hang would freeze.
    """
    rate = work.prompt_tokens / gap_ms * 1000
    is_only_prompts = work.prompt_tokens >= _PROMPT_FACTOR * work.generation_tokens
    has_moved = earlier.kv_usage != stuck.kv_usage if earlier else rate >= _CPU_PREFILL_RATE
    is_explained = (is_only_prompts and rate >= _GPU_PREFILL_RATE) or (has_moved and gap_ms <= _LONGEST_SLOW_PREFILL_MS)
    return 0 < stuck.running <= _MOST_PREFILLING and rate > 0 and is_explained


class SglangLines:
    """Interprets SGLang's lines.

    Nothing is logged when the last request ends, so only what follows a silence tells a hang from idleness.
    """

    def __init__(self) -> None:
        self._decoded_at_ms: int | None = None
        # The time between the last two decode lines that had no idleness between them.
        self._decode_gap_ms = 0
        self._has_idled = False

    def between(self, last: Event, line: Event) -> Iterable[Stretch]:
        before, after, gap_ms = last.figures, line.figures, line.time_ms - last.time_ms
        assert before
        assert after
        if last.kind is not Kind.PREFILL:
            self._decoded_at_ms = last.time_ms
        # The throughput is the mean since the last decode line, idle time included.
        span_ms = line.time_ms - (self._decoded_at_ms or last.time_ms)
        work = Counters(after.generated_per_second * span_ms / 1000, after.prompt_tokens)
        usual_ms = self._decode_gap_ms
        if line.kind is not Kind.PREFILL:
            self._decode_gap_ms, self._has_idled = usual_ms if self._has_idled else span_ms, False
        is_pause = gap_ms > max(_SGLANG_PAUSE_MS, _SGLANG_PAUSE_GAPS * usual_ms)
        fresh_until_ms = last.time_ms + max(_SGLANG_FRESH_MS, min(usual_ms, _SGLANG_PAUSE_MS))
        if line.kind is Kind.PREFILL and after.running == after.new_requests:
            # Nothing else runs, so the requests of the last line ended soon after it, or are prefilled in chunks.
            self._has_idled = True
            if line.time_ms <= fresh_until_ms or (not is_pause and before.waiting):
                return [Stretch(line.time_ms, before, work)]
            if before.waiting:
                return [Stretch(last.time_ms + 1, before), Stretch(line.time_ms, None, work, _UNTOLD)]
            quiet = held(fresh_until_ms, line.time_ms - 1, idle(before))
            return [Stretch(fresh_until_ms, before), *quiet, Stretch(line.time_ms, idle(before), work)]
        if not is_pause:
            return [Stretch(line.time_ms, before, work)]
        if line.kind is Kind.REMOTE_DECODE or (not usual_ms and self._decoded_at_ms is None):
            return [Stretch(last.time_ms + 1, before), Stretch(line.time_ms, None, work, _UNTOLD)]
        # No request was admitted in between, so those that run now ran all along.
        return [*held(last.time_ms, line.time_ms - 1, before), Stretch(line.time_ms, before, work)]

    def after(self, last: Event, ending: ProcessEnd) -> Iterable[Stretch]:
        assert last.figures
        # A request in the queue would have been given a line. Side queues hold some at any time, which may be aborted.
        if ending.by_watchdog or last.figures.waiting > last.figures.side_queues:
            return held(last.time_ms, max(ending.own_ms, last.time_ms) + 1, last.figures)
        remark = _UNTOLD if ending.own_ms - last.time_ms > _SGLANG_PAUSE_MS else ""
        return [Stretch(last.time_ms + 1, last.figures), Stretch(ending.own_ms, None, remark=remark)]
