"""Simulated fleets in which every pod has traffic of its own, since copies would compress and cache too well."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from typing import Any, TypeVar

from benchmarks.simulated_scores import rounds_of
from detectors.samples import EngineSample, GroupKey, PodSample, Round
from detectors.signals import ENGINE_SIGNALS, POD_SIGNALS, Histogram, Signal
from inferwatch.simulator.scenario import Scenario
from inferwatch.simulator.world import Shape

Sample = TypeVar("Sample", PodSample, EngineSample)

DAY_SECONDS = 86_400
# Every tenth model has one of these once a day, so that a report has incidents to draw.
_DAILY_FAULTS = ("low-cap", "slow-pod", "runaway", "hang")
_FAULTY_EVERY = 10
_COLD_ROUNDS = 2  # The simulation starts with empty engines.


def healthy_fleet(sizes: Sequence[int], interval_seconds: int) -> Iterator[list[Round]]:
    """Each interval's rounds, for groups of these sizes."""
    shapes = (Shape(seed, pods) for seed, pods in enumerate(sizes))
    return _together([rounds_of(Scenario(shape, None, interval_seconds, DAY_SECONDS)) for shape in shapes])


def repeating_fleet(sizes: Sequence[int], interval_seconds: int) -> Iterator[list[Round]]:
    """Each interval's rounds, without end. Each group repeats its own day, as a week takes too long to simulate."""

    def rounds(seed: int, pods: int) -> Iterator[Round]:
        fault = None if seed % _FAULTY_EVERY else _DAILY_FAULTS[seed // _FAULTY_EVERY % len(_DAILY_FAULTS)]
        seconds = DAY_SECONDS + (_COLD_ROUNDS + 1) * interval_seconds
        scenario = Scenario(Shape(seed, pods, daily_cycle=True), fault, interval_seconds, seconds)
        return _repeated(list(islice(rounds_of(scenario), _COLD_ROUNDS, None)))

    return _together([rounds(seed, pods) for seed, pods in enumerate(sizes)])


def _together(groups: list[Iterator[Round]]) -> Iterator[list[Round]]:
    for rounds in zip(*groups, strict=True):
        yield [replace(round_, group=GroupKey(f"model-{number}")) for number, round_ in enumerate(rounds)]


def _repeated(rounds: list[Round]) -> Iterator[Round]:
    """Plays the rounds in a loop in which the counters keep rising. The last round stands for the next lap's first."""
    first, *_, last = rounds
    for laps in count():
        for round_ in rounds[:-1]:
            pods = []
            for pod, start, end in zip(round_.pods, first.pods, last.pods, strict=True):
                pods.append(_after(laps, POD_SIGNALS, pod, start, end))
                engines = zip(pod.engines, start.engines, end.engines, strict=True)
                pods[-1].engines = [_after(laps, ENGINE_SIGNALS, *each) for each in engines]
            time_ms = round_.time_ms + laps * (last.time_ms - first.time_ms)
            yield replace(round_, time_ms=time_ms, sequence=round_.sequence + laps * (len(rounds) - 1), pods=pods)


def _after(laps: int, signals: dict[str, Signal], sample: Sample, start: Sample, end: Sample) -> Sample:
    """The sample, plus what its counters have gained in the earlier laps."""
    changes: dict[str, Any] = {}
    for name, signal in signals.items() if laps else ():
        now, first, last = getattr(sample, name), getattr(start, name), getattr(end, name)
        if signal.kind == "counter" and last is not None:
            changes[name] = (now or 0) + laps * (last - (first or 0))
        elif signal.kind == "histogram" and now and first:
            total, events = now.sum + laps * (last.sum - first.sum), now.count + laps * (last.count - first.count)
            buckets = zip(now.buckets, first.buckets, last.buckets, strict=True)
            changes[name] = Histogram(total, events, now.bounds, [n + laps * (to - since) for n, since, to in buckets])
    return replace(sample, **changes)
