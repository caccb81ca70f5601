"""Models of what is usual for one number. river does their statistics, and each can be made again from what it stores.

river is imported only when it is needed, since that takes 0.4 s and a scraper learns nothing.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING

from detectors.scales import SEVERAL
from detectors.stats.departure import Reference

if TYPE_CHECKING:
    from river.stats.base import Univariate

# These memories are in periods. Hit rates and the shape of requests change slowly, while traffic follows the time of
# day.
HOUR_MEMORY, SHORT_MEMORY = 120, 30
_IQR_PER_SPREAD = 1.349  # The interquartile range of a normal distribution, in standard deviations.
# The long memory keeps one value in ten, so one in five minutes, for a day. It uses each only when six hours old.
_LONG_STEP, _LONG_VALUES, _LONG_DELAY = 10, 288, 72


@cache
def _river() -> ModuleType:
    from river import stats

    return stats


class FadingMean:
    """A plain mean until its memory is full, and an exponentially weighted one from then on.

    river's `EWMean` alone would give the first value the weight of a whole memory.
    """

    __slots__ = ("_memory", "_statistic", "samples", "value")

    def __init__(self, samples: int = 0, value: float = 0.0) -> None:
        self.samples, self.value, self._memory = samples, value, 0

    def learn(self, value: float, memory: int) -> None:
        if memory != self._memory or self.samples == memory:
            self._start(memory)
        self._statistic.update(value)
        self.samples, self.value = self.samples + 1, self._statistic.get() or 0.0

    def _start(self, memory: int) -> None:
        """Gives the mean so far to a new statistic, which then goes on exactly as the old one would have."""
        self._memory = memory
        if self.samples >= memory:
            self._statistic: Univariate = _river().EWMean(1 / memory)
            self._statistic.update(self.value)
        else:
            self._statistic = mean = _river().Mean()
            if self.samples:
                mean.update(self.value, self.samples)


class Model(ABC):
    __slots__ = ()
    # It is stored with the model's numbers.
    kind: str

    @property
    @abstractmethod
    def samples(self) -> int: ...

    @abstractmethod
    def learn(self, value: float, memory: int) -> None: ...


class FadingNormal(Model):
    """The fading mean of a signal, and how far the signal usually strays from it."""

    __slots__ = ("_mean", "_variance")
    kind = "level"

    def __init__(self, samples: int = 0, mean: float = 0.0, variance: float = 0.0) -> None:
        self._mean, self._variance = FadingMean(samples, mean), FadingMean(samples, variance)

    @property
    def samples(self) -> int:
        return self._mean.samples

    @property
    def mean(self) -> float:
        return self._mean.value

    @property
    def variance(self) -> float:
        return self._variance.value

    @property
    def reference(self) -> Reference:
        return Reference(self._mean.value, math.sqrt(max(0.0, self._variance.value)))

    def learn(self, value: float, memory: int) -> None:
        deviation = value - self._mean.value
        self._mean.learn(value, memory)
        self._variance.learn(deviation * (value - self._mean.value), memory)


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
        self.values.append(value)
        del self.values[:-memory]
        for statistic in self._statistics:
            statistic.update(value)

    def _start(self, values: Sequence[float], memory: int) -> None:
        self.values: list[float] = []
        self.memory = memory
        self._statistics = self._create_statistics()
        for value in values:
            self.learn(value, memory)


class RollingMedian(_Rolling):
    """The median of a signal's latest values. A blip or a cold start hardly moves it or widens its spread."""

    kind = "rolling_median"

    def _create_statistics(self) -> tuple["Univariate", ...]:
        return _river().RollingQuantile(0.5, self.memory), _river().RollingIQR(self.memory)

    @property
    def median(self) -> float:
        return self._statistics[0].get() or 0.0

    @property
    def reference(self) -> Reference:
        return Reference(self.median, (self._statistics[1].get() or 0.0) / _IQR_PER_SPREAD)


class Floor(_Rolling):
    """How low a signal has been lately. A burst or a rise widens a mean's spread, but leaves this alone."""

    kind = "floor"

    def _create_statistics(self) -> tuple["Univariate", ...]:
        return (_river().RollingMin(self.memory),)

    @property
    def lowest(self) -> float:
        return self._statistics[0].get() or 0.0


class LongMemory(Model):
    """How low a signal used to go, hours ago. A short memory follows a slow decay, and this one does not.

    It is the lower quartile of a day, so that the night's lower values are usual too. The newest values are held back:
    half of them at first, and six hours of them in the end. Its spread is that within five minutes, which a slow change
    does not widen.
    """

    kind = "long_memory"

    def __init__(
        self, older: Sequence[float] = (), newer: Sequence[float] = (), seen: int = 0, variance: float = 0.0
    ) -> None:
        self.older, self.newer, self._variance = list(older), list(newer), FadingMean(seen, variance)
        self._quartile = _lower_quartile(self.older)

    @property
    def seen(self) -> int:
        return self._variance.samples

    @property
    def variance(self) -> float:
        return self._variance.value

    @property
    def samples(self) -> int:
        return len(self.older) * _LONG_STEP

    @property
    def reference(self) -> Reference:
        """The earlier level and its spread. With only a few values the level is 0, which nothing falls below."""
        return Reference(self._quartile if len(self.older) >= SEVERAL else 0.0, math.sqrt(self.variance))

    def learn(self, value: float, memory: int) -> None:
        self._variance.learn((value - self.newer[-1]) ** 2 / 2 if self.newer else 0.0, memory)
        if self.seen % _LONG_STEP:
            return
        self.newer.append(value)
        if len(self.newer) > min(len(self.older), _LONG_DELAY):
            self.older = [*self.older[1 - _LONG_VALUES :], self.newer.pop(0)]
            self._quartile = _lower_quartile(self.older)


def _lower_quartile(values: Sequence[float]) -> float:
    """Returns the lower quartile. The statistic takes 5 kB and is seldom needed, so it is not kept."""
    quartile = _river().RollingQuantile(0.25, _LONG_VALUES)
    for value in values:
        quartile.update(value)
    return quartile.get() or 0.0
