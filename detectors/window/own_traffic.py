"""Takes what our own probes added out of a pod's readings.

A probe is expected to add a little to some counters. While it is reported, their first rise up to that much is put
down to it, and is taken off for as long as the process lives.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from detectors.samples import EngineSample, PodSample
from detectors.signals import Histogram
from detectors.window.series import Series

_PROMPT_TOKENS = 8.0  # One word, and what a tokenizer puts around it.
_OF_ENGINE = {
    **dict.fromkeys(("prompt_tokens", "prefix_queries", "prefix_hits"), _PROMPT_TOKENS),
    **dict.fromkeys(("generation_tokens", "finished", "aborted", "failed", "cut_off", "empty_answers"), 1.0),
    "steps": 2.0,  # Some servers count the prefill and the token apart.
}
_LATENCIES = ("queue_seconds", "first_token_seconds", "prefill_seconds", "decode_seconds", "request_seconds")
# Two routes may be refused before one answers. A probe that we give up on is closed as 2xx.
_OF_POD = {"http_requests": 1.0, "http_client_errors": 2.0, "http_server_errors": 2.0, "rejected": 1.0}
_DIGITS = 9  # So that a sum which stands still does not seem to fall by a rounding error.
_IN_FLIGHT = "in_flight"


@dataclass(slots=True)
class OwnWork:
    """The work that our probes have caused on one engine."""

    counters: dict[str, float] = field(default_factory=dict)
    histograms: dict[str, Histogram] = field(default_factory=dict)
    # A probe that timed out can stay in the gauges.
    in_flight: float = 0.0
    # What the present probe may still add.
    expected: dict[str, float] = field(default_factory=dict)
    # The last sample as the engine gave it. It is kept only while it is needed.
    last: EngineSample | None = None

    @property
    def has_served(self) -> bool:
        """Whether the present probe has shown in this engine's counters."""
        return any(self.expected.get(name, 0) < _OF_ENGINE[name] for name in ("generation_tokens", "prompt_tokens"))

    def expect(self, before: EngineSample | None) -> None:
        self.expected, self.last = _OF_ENGINE | dict.fromkeys((*_LATENCIES, _IN_FLIGHT), 1.0), before

    def taken_from(self, reading: EngineSample) -> EngineSample:
        if self.last:
            self._count(self.last, reading)
        self.last = reading if self.expected or self.in_flight else None
        changes: dict[str, Any] = _less(reading, self.counters)
        for name, own in self.histograms.items():
            if (whole := getattr(reading, name)) and whole.bounds == own.bounds and whole.count >= own.count:
                changes[name] = _added(whole, own, -1)
        waiting = min(self.in_flight, reading.waiting or 0)
        running = min(self.in_flight - waiting, reading.running or 0)
        changes |= {"running": (reading.running or 0) - running, "waiting": (reading.waiting or 0) - waiting}
        return replace(reading, **changes)

    def _count(self, last: EngineSample, reading: EngineSample) -> None:
        for name in _OF_ENGINE:
            if own := _claim(self.expected, name, (getattr(reading, name) or 0) - (getattr(last, name) or 0)):
                self.counters[name] = self.counters.get(name, 0) + own
        for name in _LATENCIES:
            new = _observed(getattr(last, name), getattr(reading, name))
            # Among several latencies nothing says which is ours.
            if new and _claim(self.expected, name, new.count) == new.count > 0:
                kept = self.histograms.get(name)
                self.histograms[name] = _added(new, kept, 1) if kept and kept.bounds == new.bounds else new
        change = _in_flight(reading) - _in_flight(last)
        self.in_flight = max(0.0, self.in_flight + min(change, _claim(self.expected, _IN_FLIGHT, change)))


@dataclass(slots=True)
class OwnStatuses:
    """The HTTP statuses that our probes have caused on one API server."""

    counters: dict[str, float] = field(default_factory=dict)
    expected: dict[str, float] = field(default_factory=dict)

    def taken_from(self, sample: PodSample, new_probes: int, server: Series) -> PodSample:
        """Returns the sample without our probes. `server` holds the earlier readings, as this method returned them."""
        if not sample.probes:
            self.expected = {}
        elif new_probes:
            self.expected = {name: new_probes * most for name, most in _OF_POD.items()}
        for name in self.expected if server else ():
            rise = (getattr(sample, name) or 0) - self.counters.get(name, 0) - (server.last_known(name) or 0)
            if own := _claim(self.expected, name, rise):
                self.counters[name] = self.counters.get(name, 0) + own
        changes: dict[str, Any] = _less(sample, self.counters)
        if (files := sample.open_files) is not None:
            connections = sum(probe.outcome == "pending" for probe in sample.probes or ())
            # It may have ended just before the scrape, and a fall would be taken for a client that left.
            changes["open_files"] = max(files - connections, min(files, server.last_known("open_files") or 0))
        return replace(sample, **changes)


def _claim(expected: dict[str, float], name: str, rise: float) -> float:
    if own := max(0.0, min(rise, expected.get(name, 0.0))):
        expected[name] -= own
    return own


def _less(sample: object, own: dict[str, float]) -> dict[str, float]:
    return {
        name: max(0.0, round(whole - part, _DIGITS))
        for name, part in own.items()
        if (whole := getattr(sample, name, None)) is not None
    }


def _in_flight(reading: EngineSample) -> float:
    return (reading.running or 0) + (reading.waiting or 0)


def _observed(before: Histogram | None, now: Histogram | None) -> Histogram | None:
    if now is None or len(now.bounds) != len(now.buckets):
        return None
    # Some have no series until their first request.
    before = before or Histogram(0, 0, now.bounds, [0.0] * len(now.buckets))
    return _added(now, before, -1) if before.bounds == now.bounds else None


def _added(one: Histogram, other: Histogram, sign: int) -> Histogram:
    pairs = zip((one.sum, one.count, *one.buckets), (other.sum, other.count, *other.buckets), strict=False)
    total, count, *buckets = (max(0.0, round(left + sign * right, _DIGITS)) for left, right in pairs)
    return Histogram(total, count, one.bounds, buckets)
