"""A group's demand against its limit."""

import math
from typing import NamedTuple

from detectors.diagnosis.facts import Facts, once_a_period, once_a_round
from detectors.diagnosis.workload import runs_batch_job
from detectors.planning.capacity import Limit, Unknown, limit_of, replicas_for, serving_pods
from detectors.planning.demand import Proof, Rise, level_of, rise_of
from detectors.window.periods import SHORT_PERIODS

# Further from the limit, or further ahead, a line through the last minutes says nothing.
_LEAST_SHARE, _MOST_SECONDS = 0.5, 3600
# In thin traffic a rise and a step look alike. Close to the limit, the rise gets the benefit of the doubt.
_CLOSE_SHARES = (0.9, 1.1)
_DRAIN_SECONDS = 120  # The replicas that are needed also serve the waiting requests within this time.
# A share of the demand. A queue can grow without end while new pods start, and the advice must not grow with it.
_MOST_DRAIN_SHARE = 0.5
_USUAL, _CLOSE, _KNOWN = Proof(16, 0.5), Proof(9, -2), Proof(9, -math.inf)


class Headroom(NamedTuple):
    requests_per_second: float | None
    limit: Limit | Unknown
    pods: int
    # The requests that wait in the pods that serve, and in the routers.
    backlog: float
    rise: Rise | None = None
    seconds_to_saturation: float | None = None

    def replicas_for(self, requests_per_second: float | None, utilization: float) -> int | None:
        if requests_per_second is None or isinstance(self.limit, Unknown):
            return None
        of_one_replica = utilization * self.limit.estimate / self.pods
        draining = min(self.backlog / _DRAIN_SECONDS, max(_MOST_DRAIN_SHARE * requests_per_second, of_one_replica))
        return replicas_for(requests_per_second + draining, self.limit, self.pods, utilization)


@once_a_round
def headroom_of(facts: Facts, is_rise_known: bool) -> Headroom:
    """Returns the group's demand, limit and trend. A rise that has been warned of needs less proof."""
    window, service, limit, serving = facts.window, facts.baselines.service, limit_of(facts), serving_pods(facts)
    queues = [pod.server.waiting[-1] for pod in serving] + [each.queue_size or 0 for each in window.router.latest]
    pods, backlog = len(serving), math.fsum(queues)
    if not service.demand or window.now_ms - service.demand_at_ms > SHORT_PERIODS * window.period_ms:
        return Headroom(None, limit, pods, backlog)
    demand, period_seconds = level_of(service.demand), window.period_ms / 1000
    # A batch job sends as much as is served, whatever the limit.
    if isinstance(limit, Unknown) or demand < _LEAST_SHARE * limit.estimate or runs_batch_job(facts):
        return Headroom(demand, limit, pods, backlog)
    is_close = _CLOSE_SHARES[0] <= demand / limit.estimate < _CLOSE_SHARES[1]
    rise = _rise(facts, _KNOWN if is_rise_known else _CLOSE if is_close else _USUAL)
    periods = 0.0 if demand >= limit.estimate else rise.periods_until(limit.estimate) if rise else None
    seconds = None if periods is None or periods * period_seconds > _MOST_SECONDS else periods * period_seconds
    return Headroom(demand, limit, pods, backlog, rise, seconds)


@once_a_period
def _rise(facts: Facts, proof: Proof) -> Rise | None:
    service = facts.baselines.service
    rates = service.demand[len(service.demand) - service.periods_since_overload :]
    return rise_of(rates, facts.window.period_ms / 1000, proof)
