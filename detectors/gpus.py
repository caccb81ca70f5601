"""What a round says of the GPUs on a pod's node. Like `detectors.samples`, this is a part of the samples' format."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from detectors.signals import Count

MAX_GPUS, MAX_XIDS, MAX_NAME_LENGTH = 64, 16, 256
# Hardware slowdown, the two thermal slowdowns and the power brake. An idle clock and the power cap are normal.
_THROTTLE_BITS = 0x8 | 0x20 | 0x40 | 0x80
_SLOW_CLOCK_SHARE = 0.7  # Under a power cap, busy GPUs run up to a quarter slower than their peers.
_HOT_CELSIUS = 83  # Data centre GPUs begin to slow down at about this temperature.

Name = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]


@dataclass(frozen=True, slots=True)
class Gpu:
    id: Name
    # Its number on its node.
    index: Name
    node: Name | None = None
    # Whether the pod holds it, or None if the exporter does not say. An exporter's own are those of no watched pod.
    is_own: bool | None = None
    # How often each XID code has occurred. The default series gives only the last code, and its count is 0.
    xids: Annotated[dict[Name, Count], Meta(max_length=MAX_XIDS)] = field(default_factory=dict)
    # Double-bit errors and the rows that were remapped for them.
    memory_errors: Count = 0
    # States that last until the GPU is reset or replaced.
    has_bad_memory: bool = False
    is_unhealthy: bool = False
    link_replays: Count = 0
    throttle_bits: Annotated[int, Meta(ge=0, le=2**53)] = 0
    # The clocks are given only while it is busy. That of its peers is the median of busy GPUs of its model.
    clock_mhz: Count | None = None
    peers_clock_mhz: Count | None = None
    celsius: Count | None = None
    slowdown_celsius: Count | None = None

    @property
    def has_errors(self) -> bool:
        return bool(self.xids or self.memory_errors or self.has_bad_memory or self.is_unhealthy)

    @property
    def has_slow_clock(self) -> bool:
        return is_slow_clock(self.clock_mhz, self.peers_clock_mhz)

    @property
    def is_throttled(self) -> bool:
        """Whether it has slowed down to protect itself."""
        is_hot = (self.celsius or 0) >= (self.slowdown_celsius or _HOT_CELSIUS)
        return bool(self.throttle_bits & _THROTTLE_BITS) or (
            is_hot and (self.has_slow_clock or bool(self.slowdown_celsius))
        )

    @property
    def is_notable(self) -> bool:
        return self.has_errors or bool(self.link_replays) or self.has_slow_clock or self.is_throttled


@dataclass(frozen=True, slots=True)
class NodeGpus:
    """The GPUs that exporters show on a pod's node, and on the nodes of its workers."""

    count: Annotated[int, Meta(ge=0, le=2**53)]
    # The others have nothing to show, and are left out to keep rounds small.
    notable: Annotated[list[Gpu], Meta(max_length=MAX_GPUS)] = field(default_factory=list)


def is_slow_clock(mhz: float | None, peers_mhz: float | None) -> bool:
    return bool(mhz and peers_mhz and mhz <= _SLOW_CLOCK_SHARE * peers_mhz)
