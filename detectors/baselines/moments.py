"""Means and a covariance that forget, on which the levels and the step cost are built."""

import math
from typing import NamedTuple


class FadingMoments(NamedTuple):
    """A plain mean and covariance until the memory is full, and fading ones from then on.

    river's `EWMean` gives the first value the weight of a whole memory, and its `EWVar` cannot be restored. So only
    the results are kept, and they are given to river's weighted statistics again with each new value.
    """

    samples: int = 0
    mean_x: float = 0.0
    mean_y: float = 0.0
    covariance: float = 0.0

    def including(self, x: float, y: float, memory: int) -> "FadingMoments":
        from river.stats import Cov, Mean  # Takes 0.4 s, which a scraper need not pay.

        mean_x, mean_y, covariance = Mean(), Mean(), Cov()
        if weight := min(self.samples, memory - 1):
            mean_x.update(self.mean_x, weight)
            mean_y.update(self.mean_y, weight)
            # Two points on either side of the means have the same covariance as all the earlier values.
            dx = math.sqrt(abs(self.covariance) * (weight - 1) / weight)
            dy = math.copysign(dx, self.covariance)
            covariance.update(self.mean_x - dx, self.mean_y - dy, weight / 2)
            covariance.update(self.mean_x + dx, self.mean_y + dy, weight / 2)
        mean_x.update(x)
        mean_y.update(y)
        covariance.update(x, y)
        return FadingMoments(self.samples + 1, mean_x.get(), mean_y.get(), covariance.get())
