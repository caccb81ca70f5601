"""What is wrong with the GPUs on a pod's node."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from detectors.gpus import Gpu
from detectors.scales import REACTION_MS, START_MS
from detectors.verdicts import Evidence, evidence
from detectors.window.gpus import GpuHistory
from detectors.window.pod import PodHistory


class Gravity(IntEnum):
    # A fatal code from before the pod last served. If it came again, the exporter's last value would not change.
    PAST = 0
    # It is worth a mention beside an incident: an error of the application, or a grave code of unknown age.
    LEAD = 1
    # It explains a slow pod, but may be meant, as a lowered power limit is.
    SLOW = 2
    DEGRADED = 3
    # The GPU needs a reset or a repair, so a restart of the pod on that node cannot help.
    FATAL = 4


# The codes are grouped by their immediate action in NVIDIA's catalog of XIDs. A code that is not listed is ignored.
_XIDS = {
    str(code): (gravity, meaning)
    for gravity, meaning, codes in (
        (Gravity.FATAL, "it has fallen off the bus", [79]),
        (Gravity.FATAL, "its memory has failed", [48, 64, 95, 140]),
        (Gravity.FATAL, "its NVLink has failed", [74, *range(144, 151), 155]),
        (Gravity.FATAL, "it needs a reset", [46, 62, 109, 110, 119, 120, 136, 143, 151, 156, 158]),
        (Gravity.LEAD, "an application error, which a restart should clear", [8, 11, 13, 25, 31, 32, 94]),
        (Gravity.LEAD, "this code follows an earlier XID, which the node's dmesg shows", [45, 154]),
    )
    for code in codes
}
_FOLLOWS_ANOTHER = ("45", "154")


class GpuFault(NamedTuple):
    gravity: Gravity
    since_ms: int
    cause: str
    gpu: Gpu
    # The evidence as a clause, such as "GPU 1 of node-1 reports XID 79 (it has fallen off the bus)".
    words: str
    numbers: Evidence
    # Whether a restart of the pod on this node needs a person.
    bars_restart: bool = True
    # When it was last seen, if it comes and goes with the GPU's load.
    until_ms: int | None = None


def gpu_faults(pod: PodHistory) -> list[GpuFault]:
    """Returns the faults of all the GPUs on its node, the gravest and oldest first."""
    if not (gpus := pod.gpus):
        return []
    found = [fault for history in gpus.notable.values() for fault in (*_errors(pod, history), *_slowness(history))]
    if gpus.missing:
        words = f"its exporter no longer shows {gpus.missing} of the {gpus.count} GPUs on its node"
        found.append(GpuFault(Gravity.LEAD, gpus.seen_at_ms, "missing", Gpu("missing", ""), words, {}))
    return sorted(found, key=lambda fault: (-fault.gravity, fault.since_ms, fault.gpu.id, fault.words))


def _errors(pod: PodHistory, history: GpuHistory) -> Iterator[GpuFault]:
    gpu, name = history.latest, _name(history.latest)
    progressed_at_ms = max((engine.progressed_at_ms or 0 for engine in pod.engines.values()), default=0)
    may_hold = pod.kind == "model" and gpu.is_own is not False

    def has_recovered(at_ms: int, is_shown: bool = True) -> bool:
        """Whether the GPU has been reset since the error.

        A code stays on show after a reset, and can vanish without one. A GPU cannot be reset while it is held.
        """
        if not may_hold:
            return not is_shown
        restarted_at_ms = pod.restarted_at_ms or 0
        return at_ms < restarted_at_ms < progressed_at_ms - (START_MS if is_shown else 0)

    for code, at_ms in history.xids_at_ms.items():
        if code not in _XIDS:
            continue
        (gravity, meaning), numbers, is_shown = _XIDS[code], evidence(xid=int(code)), bool(history.last_xids)
        if at_ms is not None and not has_recovered(at_ms, is_shown):
            if gravity is Gravity.FATAL or (may_hold and progressed_at_ms - at_ms <= REACTION_MS):
                bars_restart = gravity is Gravity.FATAL or code in _FOLLOWS_ANOTHER
                words = f"{name} reports XID {code} ({meaning})"
                yield GpuFault(gravity, at_ms, "xid", gpu, words, numbers, bars_restart)
        elif gravity is Gravity.FATAL and is_shown and may_hold:
            gravity = Gravity.LEAD if progressed_at_ms <= history.first_seen_ms else Gravity.PAST
            words = f"{name} shows XID {code}, which may be old"
            yield GpuFault(gravity, history.first_seen_ms, "xid", gpu, words, numbers)
    if history.broken_since_ms is not None:
        cause = "memory" if gpu.has_bad_memory or gpu.memory_errors else "unhealthy"
        state = "has bad memory that has not been remapped" if gpu.has_bad_memory else "reports itself unhealthy"
        numbers = evidence(gpu_memory_errors=gpu.memory_errors)
        yield GpuFault(Gravity.FATAL, history.broken_since_ms, cause, gpu, f"{name} {state}", numbers)
    if (at_ms := history.memory_error_at_ms) is not None and not has_recovered(at_ms):
        words = f"{name} has had an uncorrectable memory error"
        yield GpuFault(Gravity.FATAL, at_ms, "memory", gpu, words, evidence(gpu_memory_errors=gpu.memory_errors))


def _slowness(history: GpuHistory) -> Iterator[GpuFault]:
    name = _name(history.latest)
    if (gpu := history.slow) and history.slow_since_ms is not None:
        figures = [f"{value:,.0f} {unit}" for value, unit in ((gpu.clock_mhz, "MHz"), (gpu.celsius, "°C")) if value]
        states = ["is throttled"] * gpu.is_throttled + [f"runs at {' and '.join(figures)}"] * bool(figures)
        words, whose = f"{name} {' and '.join(states)}", "at full speed" if gpu.slowdown_celsius else "on its peers"
        words += f", compared with {gpu.peers_clock_mhz:,.0f} MHz {whose}" if gpu.has_slow_clock else ""
        numbers = evidence(
            gpu_clock_mhz=gpu.clock_mhz, peers_gpu_clock_mhz=gpu.peers_clock_mhz, gpu_celsius=gpu.celsius
        )
        gravity = Gravity.DEGRADED if gpu.is_throttled else Gravity.SLOW
        yield GpuFault(
            gravity, history.slow_since_ms, "throttled", history.latest, words, numbers, until_ms=history.slow_at_ms
        )
    if history.replaying_since_ms is not None:
        rate = history.replays_per_minute
        words, numbers = (
            f"the PCIe link of {name} replays {rate:,.0f} packets a minute",
            evidence(replays_per_minute=rate),
        )
        yield GpuFault(Gravity.DEGRADED, history.replaying_since_ms, "link", history.latest, words, numbers)


def _name(gpu: Gpu) -> str:
    return f"GPU {gpu.index} of {gpu.node}" if gpu.node else f"GPU {gpu.index}"
