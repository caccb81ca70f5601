"""Models of what is usual for one number. Each has `learn` and `score`, and is made anew from a few stored numbers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from statistics import fmean, median

from detectors.baselines.moments import FadingMoments

SPREADS = 5  # Real signals have heavy tails: four spreads are crossed by chance several times a day.

# Of a robust level.
_SETTLING_SAMPLES = 14  # Seven minutes. A shorter run of odd values is a blip.
_STRAY_SPREADS = 3
_ORDINARY_STRAY = math.log(1.2)  # What a signal that has been very steady may still do.
_LEAST_SHIFT = math.log(1.4)  # A smaller shift is followed little by little.
_STRAY_DEVIATIONS = 4.5  # In median absolute deviations: about three spreads.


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
    """The usual value of a signal, and how far it usually strays."""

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
        return self._moments.covariance

    @property
    def spread(self) -> float:
        return math.sqrt(self.variance)

    def learn(self, value: float, memory: int) -> None:
        self._moments.learn(value, value, memory)

    def score(self, value: float, least_margin: float, spreads: float = SPREADS) -> float:
        """How far above the usual a value lies. At 1 or -1 it is both far off and rare."""
        return (value - self.mean) / max(least_margin, spreads * self.spread)


class RobustLevel(Level):
    """Of a logarithm. A passing blip hardly moves it, and a lasting shift replaces it: river has no such model."""

    __slots__ = ("unsettled",)
    kind = "robust_level"

    def __init__(self, samples: int = 0, mean: float = 0.0, variance: float = 0.0, unsettled: Sequence[float] = ()):
        super().__init__(samples, mean, variance)
        # The first values, and later on the current run of those that are far off.
        self.unsettled = list(unsettled)

    def learn(self, value: float, memory: int) -> None:
        is_settled = self.samples >= _SETTLING_SAMPLES
        if is_settled and abs(self.score(value, _LEAST_SHIFT, _STRAY_SPREADS)) <= 1:
            self.unsettled = []
        else:
            self.unsettled.append(value)
        if is_settled and len(self.unsettled) < _SETTLING_SAMPLES:
            reach = max(_STRAY_SPREADS * self.spread, _ORDINARY_STRAY)
            super().learn(min(max(value, self.mean - reach), self.mean + reach), memory)
            return
        middle = median(self.unsettled)
        strays = [abs(each - middle) for each in self.unsettled]
        reach = max(_STRAY_DEVIATIONS * median(strays), _ORDINARY_STRAY)
        self._moments = FadingMoments(len(strays), middle, middle, fmean(min(stray, reach) ** 2 for stray in strays))
        if self.samples == _SETTLING_SAMPLES:
            self.unsettled = []


class Floor(Model):
    """How low a signal has been lately. A burst or a rise widens a level's spread, but leaves this alone."""

    kind = "floor"

    def __init__(self, values: Sequence[float] = (), memory: int = 1) -> None:
        self._start(values, memory)

    def _start(self, values: Sequence[float], memory: int) -> None:
        from river.stats import RollingMin

        self._lowest = RollingMin(memory)
        for value in values:
            self._lowest.update(value)

    @property
    def memory(self) -> int:
        return self._lowest.window_size

    @property
    def values(self) -> list[float]:
        return list(self._lowest.window.unsorted_window)

    @property
    def samples(self) -> int:
        return len(self._lowest.window)

    @property
    def lowest(self) -> float:
        return self._lowest.get() or 0.0

    def learn(self, value: float, memory: int) -> None:
        if memory != self.memory:
            self._start(self.values, memory)
        self._lowest.update(value)

    def score(self, value: float) -> float:
        """As a share of the lowest."""
        return value / self.lowest if self.lowest else math.inf
