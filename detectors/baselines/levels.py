"""Models of what is usual for one number. Each has `learn` and `score`, and can be made again from what is stored."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from detectors.baselines.moments import FadingMoments

if TYPE_CHECKING:
    from river.stats.base import Univariate

SPREADS = 5  # Real signals have heavy tails: four spreads are crossed by chance several times a day.
_IQR_PER_SPREAD = 1.349  # The interquartile range of a normal distribution, in standard deviations.


class Model(ABC):
    __slots__ = ()
    # Stored with its numbers.
    kind: str

    @property
    @abstractmethod
    def samples(self) -> int: ...

    @abstractmethod
    def learn(self, value: float, memory: int) -> None: ...


class Level(Model):
    """The fading mean of a signal, and how far the signal usually strays from it."""

    __slots__ = ("_moments",)
    kind = "level"

    def __init__(self, samples: int = 0, mean: float = 0.0, variance: float = 0.0) -> None:
        self._moments = FadingMoments(samples, mean, mean, variance)

    @property
    def samples(self) -> int:
        return self._moments.samples

    @property
    def mean(self) -> float:
        return self._moments.mean_x

    @property
    def variance(self) -> float:
        return max(0.0, self._moments.covariance)

    @property
    def spread(self) -> float:
        return math.sqrt(self.variance)

    def learn(self, value: float, memory: int) -> None:
        self._moments = self._moments.including(value, value, memory)

    def score(self, value: float, least_margin: float, spreads: float = SPREADS) -> float:
        """How far above the mean a value lies. At 1 or -1 it is both far off and rare."""
        return (value - self.mean) / max(least_margin, spreads * self.spread)


class _Rolling(Model):
    """A model made of river's rolling statistics. It is stored as the values in their window."""

    def __init__(self, values: Sequence[float] = (), memory: int = 1) -> None:
        self._start(values, memory)

    @abstractmethod
    def _create_statistics(self) -> tuple["Univariate", ...]: ...

    @property
    def samples(self) -> int:
        return len(self.values)

    def learn(self, value: float, memory: int) -> None:
        if memory != self.memory:
            self._start(self.values, memory)
        self.values: list[float] = [*self.values, value][-memory:]
        for statistic in self._statistics:
            statistic.update(value)

    def _start(self, values: Sequence[float], memory: int) -> None:
        self.values, self.memory = [], memory
        self._statistics = self._create_statistics()
        for value in values:
            self.learn(value, memory)


class RollingMedian(_Rolling):
    """The median of a signal's latest values. A blip or a cold start hardly moves it or widens its spread."""

    kind = "rolling_median"

    def _create_statistics(self) -> tuple["Univariate", ...]:
        from river.stats import RollingIQR, RollingQuantile

        return RollingQuantile(0.5, self.memory), RollingIQR(self.memory)

    @property
    def median(self) -> float:
        return self._statistics[0].get() or 0.0

    @property
    def spread(self) -> float:
        return (self._statistics[1].get() or 0.0) / _IQR_PER_SPREAD

    def score(self, value: float, least_margin: float, spreads: float = SPREADS) -> float:
        """How far above the median a value lies. At 1 or -1 it is both far off and rare."""
        return (value - self.median) / max(least_margin, spreads * self.spread)


class Floor(_Rolling):
    """How low a signal has been lately. A burst or a rise widens a level's spread, but leaves this alone."""

    kind = "floor"

    def _create_statistics(self) -> tuple["Univariate", ...]:
        from river.stats import RollingMin

        return (RollingMin(self.memory),)

    @property
    def lowest(self) -> float:
        return self._statistics[0].get() or 0.0

    def score(self, value: float) -> float:
        """The value as a share of the lowest."""
        return value / self.lowest if self.lowest else math.inf
