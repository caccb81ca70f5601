"""Finds the groups and the pool behind each router, and gives each group its share of the router's metrics."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from detectors.samples import INFRASTRUCTURE, MAX_LABEL_VALUES, MAX_ROUTERS, GroupKey, PodSample, Round, RouterSample
from detectors.signals import MAX_VALUE
from streams.parsing.router import RouterReading


class RouterScrape(NamedTuple):
    name: str
    group: GroupKey
    model_label: str | None
    reading: RouterReading


class _RouterPool(NamedTuple):
    """The groups and endpoints that a router was last known to send requests to."""

    groups: frozenset[GroupKey] = frozenset()
    endpoints: frozenset[str] = frozenset()
    pool_name: str | None = None

    def is_same_pool(self, other: "_RouterPool") -> bool:
        """Whether two routers serve the same pool.

        Endpoints decide, because two releases of one chart share a pool name.
        """
        if self.groups.isdisjoint(other.groups):
            return False
        if self.endpoints and other.endpoints:
            return not self.endpoints.isdisjoint(other.endpoints)
        return self.pool_name == other.pool_name


class Routing:
    def __init__(self) -> None:
        # These are remembered because a router names no pods when it has no ready endpoint, which is when they matter
        # most.
        self._reaches: dict[tuple[str, GroupKey], _RouterPool] = {}

    def add_to(self, rounds: Sequence[Round], routers: Sequence[RouterScrape]) -> None:
        silent = self._forget_departed(rounds, routers)
        pools: dict[str, _RouterPool] = {}
        for router in routers:
            reading, before = router.reading, self._reaches.get((router.name, router.group), _RouterPool())
            served = _served(router, rounds, before.groups)
            groups, endpoints = frozenset(round_.group for round_ in served), frozenset(reading.endpoints)
            reach = self._reaches[router.name, router.group] = _RouterPool(
                groups, endpoints or before.endpoints, reading.pool
            )
            pool = next((name for name, other in pools.items() if other.is_same_pool(reach)), router.name)
            pools.setdefault(pool, reach)
            _add_router(router, pool, _ready_targets(reading, served, bool(before.endpoints)), served)
        for reach in silent:
            if not any(reach.is_same_pool(other) for other in pools.values()):
                # Without this router's pool, the other pools' endpoints would be compared with the pods of all pools.
                for sample in (each for round_ in rounds if round_.group in reach.groups for each in round_.routers):
                    sample.ready_endpoints = None

    def _forget_departed(self, rounds: Sequence[Round], routers: Sequence[RouterScrape]) -> list[_RouterPool]:
        """Forgets the routers that are no longer targets.

        Returns the pools of the remaining routers that did not answer.
        """
        answered = {(router.name, router.group) for router in routers}
        targets = {(pod.pod, each.group) for each in rounds if each.group.role == INFRASTRUCTURE for pod in each.pods}
        self._reaches = {key: reach for key, reach in self._reaches.items() if key in targets}
        return [reach for key, reach in self._reaches.items() if key not in answered]


def _served(router: RouterScrape, rounds: Sequence[Round], before: frozenset[GroupKey]) -> list[Round]:
    """Returns the rounds of the groups behind a router.

    Its `model` label decides, or else its endpoints or model names.
    """
    nearby = [
        round_
        for round_ in rounds
        if round_.group.role != INFRASTRUCTURE
        and round_.pods
        and (round_.group.model or any(pod.engines for pod in round_.pods))
        and router.group.cluster in (None, round_.group.cluster)
        and router.group.namespace in (None, round_.group.namespace)
    ]
    if router.model_label:
        return [round_ for round_ in nearby if round_.group.model == router.model_label]
    named = {name for counts in router.reading.models for name in (counts.model, counts.target_model)}
    return (
        [each for each in nearby if each.group in before or targets_by_endpoint(router.reading.endpoints, each.pods)]
        or [round_ for round_ in nearby if round_.group.model in named]
        or (nearby if len({round_.group.model for round_ in nearby}) == 1 else [])
    )


def _ready_targets(reading: RouterReading, served: list[Round], has_listed: bool) -> float | None:
    if not reading.ready_endpoints:
        return reading.ready_endpoints
    if not reading.endpoints:
        # When the last pod turns unready, older pickers drop its series and leave their gauge as it was.
        return 0.0 if has_listed else reading.ready_endpoints
    split = [targets_by_endpoint(reading.endpoints, round_.pods).values() for round_ in served]
    targets = len(reading.endpoints) + sum(len(of_pod) - 1 for of_group in split for of_pod in of_group)
    return min(reading.ready_endpoints * targets // len(reading.endpoints), MAX_VALUE)


def _add_router(router: RouterScrape, pool: str, ready: float | None, served: list[Round]) -> None:
    reading = router.reading
    for round_ in served:
        for endpoint, targets in targets_by_endpoint(reading.endpoints, round_.pods).items():
            add_queues(reading.endpoints[endpoint], targets)
    # A model's prefill and decode pods share its requests, so only one group gets the counts and raises the finding.
    leads: dict[str | None, Round] = {}
    for round_ in sorted(served, key=lambda round_: round_.group.role == "prefill"):
        leads.setdefault(round_.group.model, round_)
    for index, (model, round_) in enumerate(leads.items()):
        # If the router has only one model behind it, every alias and adapter belongs to that model.
        counts = [each for each in reading.models if len(leads) == 1 or model in (each.model, each.target_model)]
        errors: Counter[str] = Counter()
        for each in counts:
            errors.update(each.errors)
        requests = min(sum(each.requests for each in counts), MAX_VALUE) if counts else None
        sample = RouterSample(router.name, requests, _bounded(dict(errors)), pool=pool)
        if index == 0:
            others = (pod for other in served if other is not round_ for pod in other.pods)
            others = (pod for pod in others if pod.state is None or pod.state.ready)
            sample.other_pods = float(sum(bool(pod.engines) and not pod.terminating for pod in others))
            sample.ready_endpoints, sample.queue_size = ready, reading.queue_size
            sample.saturation, sample.outcomes = reading.saturation, _bounded(reading.outcomes)
            sample.scheduling_seconds = reading.scheduling_seconds
        if len(round_.routers) < MAX_ROUTERS:
            round_.routers.append(sample)


def _bounded(counts: dict[str, float]) -> dict[str, float]:
    return {label[:100]: min(count, MAX_VALUE) for label, count in sorted(counts.items())[:MAX_LABEL_VALUES]}


def targets_by_endpoint(endpoints: Container[str], pods: Iterable[PodSample]) -> dict[str, list[PodSample]]:
    """Returns each endpoint's targets.

    A pod's ranks may be separate targets named POD:PORT, which are sorted by port.
    """
    found: dict[str, list[PodSample]] = defaultdict(list)
    for pod in sorted(pods, key=lambda pod: (len(pod.pod), pod.pod)):
        name, _, port = pod.pod.rpartition(":")
        if pod.pod in endpoints:
            found[pod.pod].append(pod)
        elif port.isdecimal() and name in endpoints:
            found[name].append(pod)
    return dict(found)


def add_queues(queues: Mapping[str, float], targets: list[PodSample]) -> None:
    """Sets `router_waiting` on each target of one pod, to the longest queue among the ranks that the target exposes."""
    by_rank = {int(rank): size for rank, size in queues.items()}
    if not by_rank:
        return
    unscraped = len(by_rank) - sum(len(target.engines) for target in targets)
    if all(target.engines for target in targets):
        targets[0].unscraped_ranks = max(float(unscraped), targets[0].unscraped_ranks or 0.0)
    if len(targets) == len(by_rank):
        for target, rank in zip(targets, sorted(by_rank), strict=True):
            target.router_waiting = by_rank[rank]
        return
    for target in targets:
        if len(targets) == 1 and (unscraped <= 0 or not target.engines):
            target.router_waiting = max(by_rank.values())
            continue
        # Engines are numbered across all pods, but a router numbers its endpoints within each pod.
        own = [int(each.engine) % (max(by_rank) + 1) for each in target.engines if each.engine.isdecimal()]
        target.router_waiting = max((by_rank[rank] for rank in own if rank in by_rank), default=None)
