"""The inter-token latency that a load explains."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from detectors.scales import NEARLY_ALL, SLIGHT
from detectors.stats.models import HOUR_MEMORY, SHORT_MEMORY, FadingMean, RollingMedian
from detectors.stats.noise import LIKELY
from detectors.window.periods import KEPT_PERIODS, Period

FELT_FACTOR = 1.4  # A user begins to feel a latency that is longer by this. It must not be learned as load.
PODS_FITTED = 8  # More would add cost and no knowledge.
# Near saturation, step time rises about as the fourth power of throughput.
_LOAD_POWER = 4


class StepCost:
    """The inter-token latency as a line over the tokens in a step: a fixed part, and a part that load explains."""

    def __init__(
        self,
        samples: int = 0,
        tokens: float = 0.0,
        gap: float = 0.0,
        tokens_variance: float = 0.0,
        gap_variance: float = 0.0,
        covariance: float = 0.0,
    ) -> None:
        self._means = [FadingMean(samples, each) for each in (tokens, gap, tokens_variance, gap_variance, covariance)]
        self._publish()

    def _publish(self) -> None:
        self.samples = self._means[0].samples
        self.tokens, self.gap, self.tokens_variance, self.gap_variance, self.covariance = [m.value for m in self._means]

    @property
    def slope(self) -> tuple[float, float] | None:
        """The seconds that each token adds, and how far that may be off. It is None while all loads were alike."""
        # Neighbouring periods are alike, so more of them add no certainty.
        freedom = min(self.samples, HOUR_MEMORY) - 2
        if freedom <= 0 or math.isclose(self.tokens**2 + self.tokens_variance, self.tokens**2):
            return None
        slope = self.covariance / self.tokens_variance
        unexplained = max(0.0, self.gap_variance - slope * self.covariance)
        return slope, LIKELY * math.sqrt(unexplained / self.tokens_variance / freedom)

    def learn(self, points: Sequence[tuple[float, float]], memory: int) -> None:
        """Each point is the tokens in a step and the inter-token latency."""
        mean_tokens, mean_gap, tokens_variance, gap_variance, covariance = self._means
        for tokens, gap in points:
            more_tokens, longer = tokens - mean_tokens.value, gap - mean_gap.value
            mean_tokens.learn(tokens, memory)
            mean_gap.learn(gap, memory)
            tokens_variance.learn(more_tokens * (tokens - mean_tokens.value), memory)
            gap_variance.learn(longer * (gap - mean_gap.value), memory)
            covariance.learn(more_tokens * (gap - mean_gap.value), memory)
        self._publish()

    def score(self, tokens: float, gap: float) -> float:
        """Returns the gap as a multiple of the longest that this load explains."""
        most = (1 + SLIGHT) * self.gap * math.prod([max(1.0, self._busier(tokens, gap))] * _LOAD_POWER)
        expected = min(self.expected_gap(tokens), most)
        return gap / expected if expected > 0 else 0.0

    def surprise(self, tokens: float, gap: float) -> int:
        """Returns 1 or -1 if steps are much slower or faster than usual, without as large a change in throughput.

        Slow steps gather more tokens each, so a line through such a point would blame the load.
        """
        if not self.samples:
            return 0
        slower, busier = gap / self.gap, self._busier(tokens, gap)
        return (slower > FELT_FACTOR * max(1, busier)) - (slower * FELT_FACTOR < min(1, busier))

    def expected_gap(self, tokens: float) -> float:
        """Returns the expected inter-token latency. It errs high, the more so the less is known of the slope."""
        if (known := self.slope) is None:
            return self.gap * max(1.0, tokens / self.tokens) ** (1 / _LOAD_POWER) if self.tokens > 0 else self.gap
        slope = known[0] + (known[1] if tokens > self.tokens else -known[1])
        return self.gap + min(max(slope, 0.0), NEARLY_ALL * self.gap / self.tokens) * (tokens - self.tokens)

    def scaled(self, factor: float) -> "StepCost":
        gap, gap_variance, covariance = self.gap * factor, self.gap_variance * factor**2, self.covariance * factor
        return StepCost(self.samples, self.tokens, gap, self.tokens_variance, gap_variance, covariance)

    def _busier(self, tokens: float, gap: float) -> float:
        """Returns the throughput as a multiple of the usual."""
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
        points = [(period.tokens_per_step, gap) for period in of_pods if (gap := period.token_gap)]
        surprises = [self.cost.surprise(*point) for point in points]
        # Kernels are compiled and caches filled in a pod's first minutes, which must not become the baseline.
        if self.samples < KEPT_PERIODS and set(surprises) == {-1}:
            self.cost, self.log_slowness, surprises = StepCost(), RollingMedian(), [0] * len(points)
        usual = [point for point, surprise in zip(points, surprises, strict=True) if not surprise]
        self.cost.learn(usual, memory * len(of_pods))
        if slowness := self._slowness(pooled):
            self.log_slowness.learn(math.log(slowness), SHORT_MEMORY)
            # The cost learns nothing from surprising steps, so it must be moved when those have become the usual.
            if abs(shift := self.log_slowness.median) > math.log(FELT_FACTOR):
                self.cost = self.cost.scaled(math.exp(shift))
                self.log_slowness = RollingMedian([each - shift for each in self.log_slowness.values], SHORT_MEMORY)

    def score(self, period: Period) -> float:
        """Scores a period. At 1, steps are both much and unusually slower than their load explains."""
        slowness = self._slowness(period)
        return self.log_slowness.reference.rise(math.log(slowness), math.log(FELT_FACTOR)) if slowness else 0.0

    def _slowness(self, period: Period) -> float:
        return self.cost.score(period.tokens_per_step, gap) if self.cost.samples and (gap := period.token_gap) else 0.0
