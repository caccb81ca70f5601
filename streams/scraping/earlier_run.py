"""Recovers the pods of the previous run from the detectors' restored state, for a scraper that has restarted."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from detectors.group import GroupDetector
from detectors.samples import GroupKey, TargetKind


@dataclass(frozen=True, slots=True)
class KnownPod:
    name: str
    # A pod that serves several models has several groups, all in the same namespace and cluster.
    groups: tuple[GroupKey, ...]
    kind: TargetKind
    origin: str | None
    interval_ms: int
    # When the pod last answered, by the scraper's clock. None if it never has.
    reached_at_ms: int | None
    # True for the last pod of a model that has none left. Stating its departure again keeps that model's rounds going.
    is_removed: bool = False


def known_pods(detectors: Iterable[GroupDetector]) -> list[KnownPod]:
    known: dict[tuple[str | None, ...], KnownPod] = {}
    for detector in detectors:
        window, group = detector.window, detector.window.group
        if not window.pods and (name := window.use.last_removed):
            key = name, group.namespace, group.cluster
            found = known.get(key) or KnownPod(name, (), "model", None, window.interval_ms, None, is_removed=True)
            known[key] = replace(found, groups=(*found.groups, group))
        for pod in window.pods.values():
            clock_ms = (pod.failing_since_ms or 0) if pod.is_down else pod.seen_at_ms
            reached_at_ms = detector.admission.time_ms - (window.now_ms - clock_ms) if pod.has_answered else None
            key = pod.name, group.namespace, group.cluster
            found = known.get(key) or KnownPod(pod.name, (), pod.kind, pod.origin, window.interval_ms, reached_at_ms)
            known[key] = replace(found, groups=(*found.groups, group))
    return list(known.values())
