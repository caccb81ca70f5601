"""Decides what the baselines may learn from: the past, once it is known that no incident grew out of it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from detectors.scales import HOUR_MS
from detectors.stats.baselines import Baseline, Baselines, Learned, Source
from detectors.stats.models import HOUR_MEMORY, LongMemory
from detectors.stats.step_time import PODS_FITTED
from detectors.window.group import Window
from detectors.window.periods import JUDGED_PERIODS, KEPT_PERIODS, combined

# An incident this old is taken for the new normal, and is learned from until it resolves, unless it is critical.
NEW_NORMAL_MS = HOUR_MS


class Pause(NamedTuple):
    """An open incident that distorts the baselines of a pod, or with None those of the group."""

    pod: str | None
    since_ms: int
    # The baselines of the incident's rule.
    baselines: Sequence[Baseline[Any]] = ()


def learn(
    baselines: Baselines, declared: Mapping[Source, Sequence[Baseline[Any]]], window: Window, pauses: Iterable[Pause]
) -> None:
    """Trains the baselines. Call this as each period closes, after the rules that can pause learning."""
    now_ms, group = window.now_ms, baselines.group
    if baselines.pods.keys() != window.pods.keys():
        baselines.pods = {name: baselines.pods.get(name) or Learned() for name in window.pods}
    for pause in pauses:
        if now_ms - pause.since_ms >= NEW_NORMAL_MS:
            for baseline in (each for each in pause.baselines if each.model is LongMemory):
                group.models.pop(baseline.name, None)
        elif learned := (baselines.pods.get(pause.pod) if pause.pod else group):
            learned.paused_at_ms = now_ms
    trusted_before_ms = now_ms - KEPT_PERIODS * window.period_ms
    if group.paused_at_ms >= trusted_before_ms:
        return
    untroubled = [pod for pod in window.answering if baselines.pods[pod.name].paused_at_ms < trusted_before_ms]
    earlier = []
    for pod in untroubled:
        # A pod's own baselines are needed within minutes, so they wait for fewer periods to follow.
        if periods := pod.periods.last(KEPT_PERIODS, now_ms) or pod.periods.last(JUDGED_PERIODS, now_ms):
            baselines.pods[pod.name].learn(declared["pod"], periods[-JUDGED_PERIODS])
            if len(periods) == KEPT_PERIODS:
                earlier.append(periods[:JUDGED_PERIODS])
    if earlier:
        pooled = combined([period for periods in earlier for period in periods])
        sampled = [periods[-1] for periods in earlier[:: len(earlier) // PODS_FITTED + 1]]
        baselines.step_time.learn(sampled, pooled, HOUR_MEMORY)
        requests = pooled.requests
        group.learn([each for each in declared["group"] if requests >= each.min_requests], pooled)
    if len(window.traffic) == KEPT_PERIODS and len(untroubled) == len(window.answering):
        group.learn(declared["traffic"], window.traffic[:JUDGED_PERIODS])
    if len(window.router.periods) == KEPT_PERIODS:
        group.learn(declared["router"], window.router.periods[JUDGED_PERIODS - 1])
