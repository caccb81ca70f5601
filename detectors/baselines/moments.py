"""Means and a covariance that forget, on which the levels and the step cost are built."""


class FadingMoments:
    """river's `Cov`, with its count held down to the memory: a plain mean at first, and from then on a fading one.

    `EWMean` and `EWVar` give the first value the weight of a whole memory, and `EWVar` cannot be read back.
    """

    __slots__ = ("_cov", "samples")

    def __init__(self, samples: int = 0, mean_x: float = 0.0, mean_y: float = 0.0, covariance: float = 0.0) -> None:
        from river.stats import Cov  # Takes 0.4 s, which a scraper need not pay.

        self.samples, self._cov = samples, Cov()
        if samples:
            self._cov.update(mean_x, mean_y)
            self._cov.cov = covariance

    @property
    def mean_x(self) -> float:
        return self._cov.mean_x.get()

    @property
    def mean_y(self) -> float:
        return self._cov.mean_y.get()

    @property
    def covariance(self) -> float:
        return self._cov.get()

    def learn(self, x: float, y: float, memory: int) -> None:
        self._cov.mean_x.n = self._cov.mean_y.n = min(self.samples, memory - 1)
        self._cov.update(x, y)
        self.samples += 1
