"""Remembers when the GPUs on a pod's node began to show what they show. An exporter gives only last values."""

from dataclasses import dataclass, field

from detectors.gpus import MAX_GPUS, MAX_XIDS, Gpu, NodeGpus
from detectors.scales import DAY_MS, MINUTE_MS, SETTLE_MS, START_MS

# A sound link replays a packet now and then. This is ten times the rate at which DCGM's own health check warns.
_REPLAYS_PER_MINUTE = 80


@dataclass(slots=True)
class GpuHistory:
    latest: Gpu
    first_seen_ms: int
    # When each code last occurred. None if it was already there at first sight, and so may be weeks old.
    xids_at_ms: dict[str, int | None] = field(default_factory=dict)
    # The codes that it last showed, and when. An exporter that restarts forgets them, for a while or for good.
    last_xids: dict[str, float] = field(default_factory=dict)
    last_xids_at_ms: int = 0
    memory_error_at_ms: int | None = None
    broken_since_ms: int | None = None
    # Since when the GPU has been slow or throttled, and when it last was. A GPU that is idle for a moment shows
    # neither.
    slow_since_ms: int | None = None
    slow_at_ms: int = 0
    slow: Gpu | None = None
    # The count of replays at the start of the minute under way, and the rate in the one before.
    replays_at: tuple[int, float] = (0, 0.0)
    replays_per_minute: float = 0.0
    replaying_since_ms: int | None = None

    def observe(self, now_ms: int, gpu: Gpu, is_first_sight: bool) -> None:
        before, self.latest = self.latest, gpu
        self._observe_xids(now_ms, gpu.xids, is_first_sight)
        if gpu.memory_errors != before.memory_errors:
            self.memory_error_at_ms = (
                now_ms if gpu.memory_errors > before.memory_errors and not is_first_sight else None
            )
        self.broken_since_ms = (self.broken_since_ms or now_ms) if gpu.has_bad_memory or gpu.is_unhealthy else None
        if gpu.has_slow_clock or gpu.is_throttled:
            self.slow, self.slow_since_ms, self.slow_at_ms = gpu, self.slow_since_ms or now_ms, now_ms
        elif gpu.clock_mhz or now_ms - self.slow_at_ms > SETTLE_MS:
            self.slow, self.slow_since_ms = None, None
        self._observe_link(now_ms, gpu.link_replays, is_first_sight)

    @property
    def is_blank(self) -> bool:
        return not (self.xids_at_ms or self.slow)

    def _observe_xids(self, now_ms: int, xids: dict[str, float], is_first_sight: bool) -> None:
        for code, count in xids.items():
            is_new = code not in self.last_xids or 0 < self.last_xids[code] < count
            if is_new and (code in self.xids_at_ms or len(self.xids_at_ms) < MAX_XIDS):
                self.xids_at_ms[code] = None if is_first_sight else now_ms
        if xids:
            self.last_xids, self.last_xids_at_ms = xids, now_ms
        elif now_ms - self.last_xids_at_ms > START_MS:
            self.last_xids = {}
            self.xids_at_ms = {code: at for code, at in self.xids_at_ms.items() if at and now_ms - at <= DAY_MS}

    def _observe_link(self, now_ms: int, replays: float, is_first_sight: bool) -> None:
        at_ms, before = self.replays_at
        if not is_first_sight and at_ms:
            if now_ms - at_ms < MINUTE_MS:
                return
            self.replays_per_minute = max(0.0, replays - before) * MINUTE_MS / (now_ms - at_ms)
            is_replaying = self.replays_per_minute >= _REPLAYS_PER_MINUTE
            self.replaying_since_ms = (self.replaying_since_ms or at_ms) if is_replaying else None
        self.replays_at = now_ms, replays


@dataclass(slots=True)
class Gpus:
    seen_at_ms: int = 0
    # The most that have been shown at once, and how many of those are not shown now.
    count: int = 0
    missing: int = 0
    # Where the last notable GPU was. An exporter's target need not have a label for its node.
    node: str | None = None
    notable: dict[str, GpuHistory] = field(default_factory=dict)

    def are_seen(self, now_ms: int) -> bool:
        """Whether the GPUs were seen in the last minute. Prometheus may scrape an exporter less often than the pods."""
        return now_ms - self.seen_at_ms <= MINUTE_MS

    def observe(self, now_ms: int, shown: NodeGpus) -> None:
        is_first_sight, is_whole = shown.count > self.count, shown.count >= self.count
        self.seen_at_ms, self.count = now_ms, max(self.count, shown.count)
        self.missing = self.count - shown.count
        if not (shown.notable or self.notable):
            return
        current = {gpu.id: gpu for gpu in shown.notable}
        for key, history in list(self.notable.items()):
            # A GPU that has fallen off the bus may be missing altogether, which is no recovery.
            if key not in current and is_whole:
                history.observe(now_ms, _plain(history.latest), is_first_sight=False)
                if history.is_blank:
                    del self.notable[key]
        for key, gpu in current.items():
            self.node = gpu.node
            if key in self.notable:
                self.notable[key].observe(now_ms, gpu, is_first_sight=False)
            elif len(self.notable) < MAX_GPUS:
                self.notable[key] = GpuHistory(_plain(gpu), now_ms)
                self.notable[key].observe(now_ms, gpu, is_first_sight)


def _plain(gpu: Gpu) -> Gpu:
    return Gpu(gpu.id, gpu.index, gpu.node, gpu.is_own)
