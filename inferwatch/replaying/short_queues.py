"""Collects the queues that opened no incident. They are tracked during the replay, as most are gone by its end."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from detectors.diagnosis.queue import longest_queue
from detectors.diagnosis.workload import departed_in
from detectors.dialects import VLLM, Dialect
from detectors.group import GroupDetector
from detectors.samples import GroupKey
from detectors.scales import SEVERAL
from detectors.stats.noise import FEW_EVENTS
from detectors.verdicts import Bottleneck
from detectors.window.group import HORIZON_MS
from detectors.window.periods import PERIOD_MS

_RULES_THAT_TELL = ("queue_growth", "queue_delay", "engine_stall", "latency_regression")
_UNNOTICED_WAIT_SECONDS = 1


@dataclass
class Queueing:
    """The totals of the periods in which a group had a lasting queue, each taken from the pod with the deepest."""

    seconds: float = 0
    deepest: float = 0
    waited_seconds: float = 0
    departed: float = 0
    bottlenecks: Counter[Bottleneck] = field(default_factory=Counter)
    dialect: Dialect = VLLM

    def add(self, other: "Queueing") -> None:
        self.seconds += other.seconds
        self.waited_seconds += other.waited_seconds
        self.departed += other.departed
        self.bottlenecks += other.bottlenecks
        self.deepest, self.dialect = max(self.deepest, other.deepest), other.dialect

    @property
    def wait_seconds(self) -> float | None:
        """The mean wait by Little's law, or None if too few requests were seen to leave the queue."""
        return self.waited_seconds / self.departed if self.departed >= FEW_EVENTS else None

    @property
    def is_noticeable(self) -> bool:
        return self.deepest >= SEVERAL if self.wait_seconds is None else self.wait_seconds >= _UNNOTICED_WAIT_SECONDS

    @property
    def bottleneck(self) -> Bottleneck:
        """The most frequent bottleneck, or "unknown" if it was named in under a quarter of the periods."""
        name, count = max(self.bottlenecks.items(), key=lambda item: (item[0] != "unknown", item[1]))
        return name if 4 * count >= self.bottlenecks.total() else "unknown"


class ShortQueues:
    def __init__(self) -> None:
        # For each group, the queues that have ended, and the one that goes on. That is None once it is an incident.
        self._ended: dict[GroupKey, Queueing] = defaultdict(Queueing)
        self._current: dict[GroupKey, Queueing | None] = {}
        self._queued_at_ms: dict[GroupKey, int] = {}

    def observe(self, group: GroupDetector) -> None:
        window, key = group.window, group.window.group
        if not window.closes_period:
            return
        waiting = [pod for pod in window.answering if pod.server and pod.server.waiting[-1]]
        if not (queue := longest_queue(group.facts, waiting, PERIOD_MS)):
            # A queue often empties once or twice as an incident builds up or ends.
            if window.now_ms - self._queued_at_ms.get(key, 0) >= HORIZON_MS:
                self._end(key)
            return
        pod, self._queued_at_ms[key] = window.pods[queue.pod], window.now_ms
        if any(said.bottleneck or track.rule in _RULES_THAT_TELL for track, said in group.incidents.announced()):
            self._current[key] = None
        elif current := self._current.setdefault(key, Queueing()):
            for period in pod.periods.last(1, window.now_ms):
                found, departed = Counter([queue.admission.bottleneck]), departed_in(period)
                current.add(Queueing(period.seconds, queue.depth, period["waiting"], departed, found, pod.speaks))

    def finish(self) -> dict[GroupKey, Queueing]:
        """Returns each group's noticeable queueing, starting with the group that queued for longest."""
        for key in list(self._current):
            self._end(key)
        longest_first = sorted(self._ended.items(), key=lambda item: (-item[1].seconds, str(item[0])))
        return {key: each for key, each in longest_first if each.is_noticeable}

    def _end(self, key: GroupKey) -> None:
        if (current := self._current.pop(key, None)) and current.seconds:
            self._ended[key].add(current)
