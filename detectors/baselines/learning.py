"""Decides what the baselines may learn from: the past, once it is known that no incident grew out of it."""

from collections.abc import Iterable, Sequence
from typing import Any

from detectors.baselines.named import LONG_MEMORY, Baseline, Baselines, Lesson
from detectors.window.group import Window
from detectors.window.periods import JUDGED_PERIODS, KEPT_PERIODS, combined

# An incident this old is taken for the new normal, and learned from until it resolves, unless it is critical.
NEW_NORMAL_MS = 3_600_000
_PODS_SAMPLED = 8  # For the step cost. More would add cost and no knowledge.


def learn(
    baselines: Baselines, declared: Sequence[Baseline[Any]], window: Window, pauses: Iterable[tuple[str | None, int]]
) -> None:
    """Call as each period closes, after the rules. A pause is a pod, or None for the group, and since when."""
    now_ms, kept_ms = window.now_ms, KEPT_PERIODS * window.period_ms
    for name, since_ms in pauses:
        if now_ms - since_ms < NEW_NORMAL_MS:
            (baselines.of_pod(name) if name else baselines.group).paused_at_ms = now_ms
    baselines.pods = {name: learned for name, learned in baselines.pods.items() if name in window.pods}
    if now_ms - baselines.group.paused_at_ms <= kept_ms:
        return
    pods = sorted(window.answering_pods(), key=lambda pod: pod.name)
    untroubled = [pod for pod in pods if now_ms - baselines.of_pod(pod.name).paused_at_ms > kept_ms]
    per_pod = [baseline for baseline in declared if baseline.is_per_pod]
    for pod in untroubled:
        # A pod's own normal is needed within minutes, so it waits for fewer periods to follow.
        if periods := pod.periods.last(JUDGED_PERIODS, now_ms):
            baselines.of_pod(pod.name).learn(per_pod, Lesson(periods[0]))
    earlier = [periods[:JUDGED_PERIODS] for pod in untroubled if (periods := pod.periods.last(KEPT_PERIODS, now_ms))]
    pooled = combined([period for periods in earlier for period in periods]) if earlier else None
    if pooled:
        sampled = [periods[-1] for periods in earlier[:: len(earlier) // _PODS_SAMPLED + 1]]
        baselines.step_time.learn(sampled, pooled, LONG_MEMORY)
    has_traffic = len(window.traffic) == KEPT_PERIODS and len(untroubled) == len(pods)
    routed = window.router.periods
    lesson = Lesson(
        pooled,
        window.traffic[:JUDGED_PERIODS] if has_traffic else (),
        routed[JUDGED_PERIODS - 1] if len(routed) == KEPT_PERIODS else None,
    )
    baselines.group.learn([baseline for baseline in declared if not baseline.is_per_pod], lesson)
