"""The time between tokens that a load explains."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from detectors.baselines.levels import RollingMedian
from detectors.baselines.moments import FadingMoments
from detectors.window.periods import Period

_SURPRISING_FACTOR = 1.4  # The least that counts as a regression, which must not be learned as load.
# Near saturation, step time rises about as the fourth power of throughput. The margin is for noise.
_LOAD_POWER, _LOAD_MARGIN, _MOST_LOAD_FACTOR = 4, 1.1, 10
# While all loads were alike there is no slope, and a fuller step is taken to cost a little more.
_UNKNOWN_SLOPE_POWER = 0.25
_NO_VARIANCE = 1e-9
_LINE_PARAMETERS = 2
_SLOPE_ERRORS = 2  # The slope is taken at the unfavourable end of its confidence interval.
_MOST_INDEPENDENT_SAMPLES = 100  # Neighbouring periods are alike, so more add no certainty.
MOST_LOAD_SHARE = 0.95  # Some of a step's time is fixed, whatever the line says.
_COLD_START_PERIODS = 6  # Kernels are compiled and caches filled in a pod's first minutes.
_SLOWNESS_PERIODS = 30  # As for the other latencies.


class StepCost:
    """The time between tokens as a line over the tokens in a step: a fixed part, and a part that load explains."""

    def __init__(
        self,
        samples: int = 0,
        tokens: float = 0.0,
        gap: float = 0.0,
        tokens_variance: float = 0.0,
        gap_variance: float = 0.0,
        covariance: float = 0.0,
    ) -> None:
        self._tokens = FadingMoments(samples, tokens, tokens, tokens_variance)
        self._gaps = FadingMoments(samples, gap, gap, gap_variance)
        self._both = FadingMoments(samples, tokens, gap, covariance)

    @property
    def samples(self) -> int:
        return self._both.samples

    @property
    def tokens(self) -> float:
        return self._both.mean_x

    @property
    def gap(self) -> float:
        return self._both.mean_y

    @property
    def tokens_variance(self) -> float:
        return self._tokens.covariance

    @property
    def gap_variance(self) -> float:
        return self._gaps.covariance

    @property
    def covariance(self) -> float:
        return self._both.covariance

    @property
    def slope(self) -> tuple[float, float] | None:
        """The seconds that each token adds, and how far that may be off. None while all loads were alike."""
        if self.tokens_variance <= _NO_VARIANCE * self.tokens**2 or self.samples <= _LINE_PARAMETERS:
            return None
        slope = self.covariance / self.tokens_variance
        unexplained = max(0.0, self.gap_variance - slope * self.covariance)
        freedom = min(self.samples, _MOST_INDEPENDENT_SAMPLES) - _LINE_PARAMETERS
        return slope, _SLOPE_ERRORS * math.sqrt(unexplained / self.tokens_variance / freedom)

    def learn(self, tokens: float, gap: float, memory: int) -> None:
        self._tokens = self._tokens.including(tokens, tokens, memory)
        self._gaps = self._gaps.including(gap, gap, memory)
        self._both = self._both.including(tokens, gap, memory)

    def score(self, tokens: float, gap: float) -> float:
        """The gap as a multiple of the longest that this load explains."""
        most = _LOAD_MARGIN * self.gap * min(max(1.0, self._busier(tokens, gap)), _MOST_LOAD_FACTOR) ** _LOAD_POWER
        expected = min(self.expected_gap(tokens), most)
        return gap / expected if expected > 0 else 0.0

    def surprise(self, tokens: float, gap: float) -> int:
        """1 or -1 if steps are much slower or faster than usual, without as large a change in throughput.

        Slow steps gather more tokens each, so a line through such a point would blame the load.
        """
        if not self.samples:
            return 0
        slower, busier = gap / self.gap, self._busier(tokens, gap)
        return (slower > _SURPRISING_FACTOR * max(1, busier)) - (slower * _SURPRISING_FACTOR < min(1, busier))

    def expected_gap(self, tokens: float) -> float:
        """Errs on the high side, the more so the less is known of the slope."""
        if self.slope is None:
            return self.gap * max(1.0, tokens / self.tokens) ** _UNKNOWN_SLOPE_POWER if self.tokens > 0 else self.gap
        slope, doubt = self.slope
        slope += doubt if tokens > self.tokens else -doubt
        return self.gap + min(max(slope, 0.0), MOST_LOAD_SHARE * self.gap / self.tokens) * (tokens - self.tokens)

    def scaled(self, factor: float) -> "StepCost":
        gap, gap_variance, covariance = self.gap * factor, self.gap_variance * factor**2, self.covariance * factor
        return StepCost(self.samples, self.tokens, gap, self.tokens_variance, gap_variance, covariance)

    def _busier(self, tokens: float, gap: float) -> float:
        """Throughput as a multiple of the usual."""
        return tokens / gap * self.gap / self.tokens if self.tokens else 1.0


@dataclass(slots=True)
class StepTime:
    """A group's step cost, and how far its steps usually stray from that."""

    cost: StepCost = field(default_factory=StepCost)
    log_slowness: RollingMedian = field(default_factory=RollingMedian)

    @property
    def samples(self) -> int:
        return self.log_slowness.samples

    def learn(self, of_pods: Sequence[Period], pooled: Period, memory: int) -> None:
        """The cost is learned from single pods' periods, whose loads differ more than the group's."""
        points = [(period.tokens_per_step, gap) for period in of_pods if (gap := period.gap)]
        surprises = [self.cost.surprise(*point) for point in points]
        if self.samples < _COLD_START_PERIODS and set(surprises) == {-1}:
            self.cost, self.log_slowness, surprises = StepCost(), RollingMedian(), [0] * len(points)
        for point, surprise in zip(points, surprises, strict=True):
            if not surprise:
                self.cost.learn(*point, memory * len(of_pods))
        if slowness := self._slowness(pooled):
            self.log_slowness.learn(math.log(slowness), _SLOWNESS_PERIODS)
            # The cost learns nothing from surprising steps, so it must be moved when those have become the usual.
            if abs(shift := self.log_slowness.median) > math.log(_SURPRISING_FACTOR):
                self.cost = self.cost.scaled(math.exp(shift))
                self.log_slowness = RollingMedian(
                    [each - shift for each in self.log_slowness.values], _SLOWNESS_PERIODS
                )

    def score(self, period: Period, least_log_factor: float) -> float:
        """As a level's: at 1, steps are both much and unusually slower than their load explains."""
        slowness = self._slowness(period)
        return self.log_slowness.score(math.log(slowness), least_log_factor) if slowness else 0.0

    def _slowness(self, period: Period) -> float:
        return self.cost.score(period.tokens_per_step, gap) if self.cost.samples and (gap := period.gap) else 0.0
