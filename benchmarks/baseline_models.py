"""Compares the models of our baselines with river's other models, as detectors of a latency regression.

Run `python -m benchmarks.baseline_models`. Each model is taken through `alarms` on the same simulated series:
the logarithm of a group's mean time to the first token in each half minute.
"""

import argparse
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple, Protocol

from river import anomaly, drift, stats

from benchmarks.simulated_runs import ROUTINGS, Run
from detectors.stats.models import HOUR_MEMORY, SHORT_MEMORY, FadingNormal, RollingMedian
from detectors.stats.noise import RARE
from detectors.window.periods import JUDGED_PERIODS, KEPT_PERIODS
from inferwatch.simulator.counters import Latencies
from inferwatch.simulator.faults.fault import LEARNED_SECONDS

_PERIOD_SECONDS = 30
_RUNS = 21
_HOUR = 3600 // _PERIOD_SECONDS
_ONSET = LEARNED_SECONDS // _PERIOD_SECONDS
_FOUND_WITHIN = 10
# As latency_regression has them for prefill.
_WARM_UP = 14
_LEAST_MARGIN = math.log(1.6)


class Candidate(Protocol):
    def learn(self, value: float) -> None: ...

    def is_high(self, value: float) -> bool: ...


def _is_high(value: float, usual: float, spread: float) -> bool:
    return value - usual >= max(_LEAST_MARGIN, RARE * spread)


class Ours:
    def __init__(self, model: type[FadingNormal | RollingMedian], memory: int) -> None:
        self._level, self._memory = model(), memory

    def learn(self, value: float) -> None:
        self._level.learn(value, self._memory)

    def is_high(self, value: float) -> bool:
        return self._level.reference.rise(value, _LEAST_MARGIN) >= 1


class Fading:
    def __init__(self, memory: int) -> None:
        self._mean, self._variance = stats.EWMean(1 / memory), stats.EWVar(1 / memory)

    def learn(self, value: float) -> None:
        self._mean.update(value)
        self._variance.update(value)

    def is_high(self, value: float) -> bool:
        return _is_high(value, self._mean.get(), math.sqrt(max(0.0, self._variance.get())))


class Gaussian:
    """Its score has no side and no least margin, so its mean and spread are read instead."""

    def __init__(self, memory: int) -> None:
        self._scorer: Any = anomaly.GaussianScorer(memory)

    def learn(self, value: float) -> None:
        self._scorer.learn_one(None, value)

    def is_high(self, value: float) -> bool:
        return _is_high(value, self._scorer.gaussian.mu, self._scorer.gaussian.sigma)


class Drift:
    """These cannot judge a value without learning it, so after the warm-up they learn as they judge."""

    def __init__(self, create: Callable[[], Any]) -> None:
        self._detector, self._is_judging = create(), False

    def learn(self, value: float) -> None:
        if not self._is_judging:
            self._detector.update(value)

    def is_high(self, value: float) -> bool:
        self._is_judging = True
        self._detector.update(value)
        return bool(self._detector.drift_detected)


def _page_hinkley(threshold: float) -> Drift:
    return Drift(lambda: drift.PageHinkley(_WARM_UP, delta=_LEAST_MARGIN / 2, threshold=threshold, mode="up"))


MODELS: dict[str, Callable[[], Candidate]] = {
    **{f"Rolling median and IQR, window {n}": partial(Ours, RollingMedian, n) for n in (SHORT_MEMORY, HOUR_MEMORY)},
    f"Fading mean and variance, memory {HOUR_MEMORY}": partial(Ours, FadingNormal, HOUR_MEMORY),
    **{f"`EWMean` and `EWVar`, memory {n}": partial(Fading, n) for n in (HOUR_MEMORY, 30)},
    **{f"`GaussianScorer`, window {n}": partial(Gaussian, n) for n in (HOUR_MEMORY, 30)},
    **{f"`PageHinkley`, threshold {n}": partial(_page_hinkley, n) for n in (1, 3)},
    "`ADWIN`": partial(Drift, partial(drift.ADWIN, clock=1)),
}


class Case(NamedTuple):
    """A healthy hour in which latency doubles at `onset`, and was multiplied by `factor` in the `earlier` periods."""

    earlier: range = range(0)
    factor: float = 1
    onset: int = _ONSET

    def laid_over(self, series: Sequence[float]) -> list[float]:
        return [
            value + math.log((self.factor if at in self.earlier else 1) * (2 if at > self.onset else 1))
            for at, value in enumerate(series)
        ]


CASES = {
    "Doubling": Case(),
    "After a blip": Case(range(10, 12), 3),
    "After a cold start": Case(range(3), 3),
    "After a speed-up": Case(range(40, _HOUR), 0.5, onset=80),
}


def series_of(run: Run) -> list[float]:
    scenario = run.scenario()
    series: list[float] = []
    before: dict[int, tuple[Latencies, float, int]] = {}
    for _ in scenario.scrapes():
        times = [engine.counters.first_token_time for pod in scenario.world.deployment.pods for engine in pod.engines]
        now = {id(each): (each, each.total_seconds, sum(each.counts)) for each in times}
        changes = [(now[key][1] - before[key][1], now[key][2] - before[key][2]) for key in now if key in before]
        seconds, count = sum(change[0] for change in changes), sum(change[1] for change in changes)
        series += [math.log(seconds / count)] if count else series[-1:] or [math.nan]
        before = now
    first = next(value for value in series if not math.isnan(value))
    return [first if math.isnan(value) else value for value in series]


def alarms(model: Candidate, series: Sequence[float]) -> Iterator[int]:
    """As the detectors do: judge the last three periods, and learn the three before unless an alarm was near."""
    learned, alarmed_at = 0, -math.inf
    for at in range(KEPT_PERIODS - 1, len(series)):
        kept = series[at + 1 - KEPT_PERIODS : at + 1]
        if learned >= _WARM_UP and model.is_high(fmean(kept[JUDGED_PERIODS:])):
            alarmed_at = at
            yield at
        if at - alarmed_at > KEPT_PERIODS:
            model.learn(fmean(kept[:JUDGED_PERIODS]))
            learned += 1


def delay_seconds(model: Candidate, series: Sequence[float], onset: int) -> int | None:
    """An alarm that was sounding already has found nothing."""
    first = next((at for at in alarms(model, series[: onset + _FOUND_WITHIN + 1]) if at >= onset), onset)
    return (first - onset) * _PERIOD_SECONDS or None


def row_of(create: Callable[[], Candidate], faulty: list[list[float]], hours: list[list[float]]) -> Iterator[str]:
    delays = [delay for series in faulty if (delay := delay_seconds(create(), series, _ONSET))]
    yield str(len(delays))
    yield f"{median(delays):.0f}" if delays else "-"
    for case in CASES.values():
        yield str(sum(bool(delay_seconds(create(), case.laid_over(hour), case.onset)) for hour in hours))
    yield str(sum(any(alarms(create(), hour)) for hour in hours))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=Path, help="a folder of CSV traces")
    parser.add_argument("--seed", type=int, default=0, help="of the first run")
    options = parser.parse_args()
    folder = options.traces
    traces = [None, *sorted(folder.glob("*.csv") if folder else ())]
    faulty, hours = [], []
    for seed in range(options.seed, options.seed + _RUNS):
        trace, routing = traces[seed % len(traces)], ROUTINGS[seed // 3 % 3]
        faulty.append(series_of(Run(seed, "slow-prefill", 3, _PERIOD_SECONDS, routing, trace)))
        healthy = series_of(Run(seed, None, 3, _PERIOD_SECONDS, routing, trace))
        hours += [healthy[start : start + _HOUR] for start in range(0, len(healthy), _HOUR)]
    columns = ["Model", "Slow prefill", "Median s", *CASES, "False alarm"]
    print(f"Simulated. Slow prefill is of {len(faulty)} runs, and the other counts are of {len(hours)} hours.\n")
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for name, create in MODELS.items():
        print(f"| {name} | {' | '.join(row_of(create, faulty, hours))} |")


if __name__ == "__main__":
    main()
