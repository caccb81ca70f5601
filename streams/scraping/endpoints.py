"""Matches a router's endpoints with the targets that are scraped, whose ranks need not be split up alike."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping

from detectors.samples import PodSample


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
