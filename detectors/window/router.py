"""What the routers in front of a group report, added up over their replicas."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from detectors.samples import RouterSample
from detectors.window.periods import KEPT_PERIODS


@dataclass(slots=True)
class RouterPeriod:
    requests: float | None = None
    errors: dict[str, float] = field(default_factory=dict)
    outcomes: dict[str, float] = field(default_factory=dict)
    scheduled: float = 0.0
    scheduling_seconds: float = 0.0
    queue_sizes: list[float] = field(default_factory=list)
    saturations: list[float] = field(default_factory=list)

    @property
    def mean_scheduling_seconds(self) -> float | None:
        return self.scheduling_seconds / self.scheduled if self.scheduled else None


@dataclass(slots=True)
class RouterHistory:
    # This round's samples, and no older ones: a router that does not answer says nothing.
    latest: list[RouterSample] = field(default_factory=list)
    current: RouterPeriod | None = None
    periods: list[RouterPeriod] = field(default_factory=list)

    @property
    def is_asked(self) -> bool:
        """Whether requests came to the routers in the last period."""
        return any(period.requests or period.errors for period in self.periods[-1:])

    def observe(self, samples: list[RouterSample]) -> bool:
        """Returns whether requests have come to the routers since the last round."""
        earlier_samples, self.latest = self.latest, samples
        if not samples:
            return False
        before = {sample.router: sample for sample in earlier_samples}
        period = self.current = self.current or RouterPeriod()
        counted = period.requests or 0, dict(period.errors)
        if queues := [sample.queue_size for sample in samples if sample.queue_size is not None]:
            period.queue_sizes.append(sum(queues))
        # An empty pool reads as saturated.
        filled = [sample for sample in samples if sample.ready_endpoints != 0]
        if saturations := [sample.saturation for sample in filled if sample.saturation is not None]:
            period.saturations.append(max(saturations))
        for sample in samples:
            earlier = before.get(sample.router)
            if earlier is None or (sample.requests or 0) < (earlier.requests or 0):
                continue
            if sample.requests is not None and earlier.requests is not None:
                period.requests = (period.requests or 0) + sample.requests - earlier.requests
            _add_increase(period.errors, earlier.errors, sample.errors)
            _add_increase(period.outcomes, earlier.outcomes, sample.outcomes)
            now, then = sample.scheduling_seconds, earlier.scheduling_seconds
            if now and then and now.count > then.count:
                period.scheduled += now.count - then.count
                period.scheduling_seconds += max(0.0, now.sum - then.sum)
        return counted != (period.requests or 0, period.errors)

    def close_period(self) -> None:
        self.periods = [*self.periods[1 - KEPT_PERIODS :], self.current] if self.current else []
        self.current = None


def ready_endpoints(samples: Iterable[RouterSample]) -> float | None:
    """Returns the ready endpoints of all pools. Where a pool has several routers, the lowest count is used."""
    by_pool: dict[str | None, float] = {}
    for sample in samples:
        if (ready := sample.ready_endpoints) is not None:
            by_pool[sample.pool] = min(ready, by_pool.get(sample.pool, ready))
    return sum(by_pool.values()) if by_pool else None


def has_no_endpoint(samples: Iterable[RouterSample]) -> bool:
    """Whether every router that counts its ready endpoints has none."""
    return {sample.ready_endpoints for sample in samples} - {None} == {0}


def shed(outcomes: dict[str, float], kind: str) -> float:
    """Returns the requests that flow control has `Rejected` or `Evicted`, less those whose client left."""
    return sum(count for name, count in outcomes.items() if name.startswith(kind) and name != "EvictedContextCancelled")


def _add_increase(totals: dict[str, float], before: dict[str, float], after: dict[str, float]) -> None:
    """Adds each label's increase to the totals.

    A label's series appears with its first event, so one that is new has risen from 0.
    """
    for label, increase in (Counter(after) - Counter(before)).items():
        totals[label] = totals.get(label, 0.0) + increase
