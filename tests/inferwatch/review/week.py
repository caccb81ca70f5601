"""A week whose faults, queues and idle hours are known."""

from dataclasses import replace
from functools import cache
from heapq import merge

from detectors.samples import GroupKey
from tests.scenes import REFUSED, START_MS, during, pod, rounds_of

HOUR, DAY = 3600, 86_400
MONDAY_MS = 1_790_553_600_000  # 2026-09-28T00:00Z
HANGS = [9 * HOUR, 2 * DAY + 14 * HOUR + 1800, 5 * DAY + 23 * HOUR + 3300]
OUTAGE, QUEUE = 3 * DAY + 6 * HOUR, DAY + 10 * HOUR
FAULT_SECONDS, QUEUED_MINUTES, IDLE_HOURS = 600, 50, 5
# The scenes' engines finish this many at full pace.
POD_REQUESTS_PER_HOUR = 5760


def _pace(second):
    return 0 if any(start < second <= start + FAULT_SECONDS for start in HANGS) else 1


@cache
def rounds():
    """`chat` has three pods all week. `search` has two for the first day, and they are idle for its first hours."""
    waiting = during(QUEUE, QUEUE + 60 * QUEUED_MINUTES, 1, 0)
    lowered = during(QUEUE, QUEUE + 60 * QUEUED_MINUTES, 8, 16)
    down = during(OUTAGE, OUTAGE + FAULT_SECONDS, REFUSED, None)
    chat = [pod(waiting=waiting, cap=lowered), pod(pace=_pace, cap=16), pod(problem=down, cap=16)]
    search = [pod(running=during(0, IDLE_HOURS * HOUR + 1, 0, 8)) for _ in range(2)]
    both = rounds_of(chat, 7 * DAY + 1, 60), rounds_of(search, DAY + 1, 60, GroupKey("search"))
    for round_ in both[0]:
        for sample in round_.pods:
            sample.node = sample.pod.replace("chat", "gpu")
    return [
        replace(each, time_ms=each.time_ms - START_MS + MONDAY_MS)
        for each in merge(*both, key=lambda each: each.time_ms)
    ]
