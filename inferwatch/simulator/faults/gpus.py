"""GPUs that fail or overheat. Their exporter shows it only at its next collection, up to 30 s later."""

from inferwatch.simulator.dcgm import Gpu
from inferwatch.simulator.faults.fault import BACKLOG, OVERLOAD, Fault
from inferwatch.simulator.world import World


def _gpu_of_first_pod(world: World) -> Gpu:
    _, gpus = world.add_gpus().places[world.deployment.pods[0].name]
    return world.random.choice(gpus)


def _fatal_xid(world: World, start: float, end: float, codes: tuple[int, ...] = (48, 74, 95)) -> None:
    """At the end the GPU is reset and the pod restarts. The exporter goes on showing the code."""
    gpu, code, pod = _gpu_of_first_pod(world), world.random.choice(codes), world.deployment.pods[0]
    world.at(start, lambda: setattr(gpu, "xid", code))
    world.at(end, lambda: world.deployment.restart(pod))


def _hang(world: World, start: float, end: float) -> None:
    world.change(start, end, world.deployment.pods[0].engines[0], "is_hung", True)
    _fatal_xid(world, start, end, (48, 74, 79, 95, 119))


def _failed_remap(world: World, start: float, end: float) -> None:
    world.change(start, end, _gpu_of_first_pod(world), "has_failed_remap", True)


def _overheat(world: World, start: float, end: float) -> None:
    gpu, slowdown = _gpu_of_first_pod(world), world.random.uniform(1.8, 3)
    world.change(start, end, gpu, "is_hot", True)
    world.change(start, end, gpu, "clock_share", 1 / slowdown)
    world.change(start, end, world.deployment.pods[0].engines[0], "slowdown", slowdown)


FAULTS = {
    # The code may show before the stall does, and is then a warning until the stall replaces it.
    "gpu-hang": Fault(
        "engine_stall", "no_progress", _hang, within_seconds=30, consequences=(*BACKLOG, "gpu_fault"), says="XID"
    ),
    "hot-gpu": Fault(
        "replica_outlier",
        "token_gap",
        _overheat,
        consequences=OVERLOAD,
        says="MHz",
        min_pods=2,
        shape={"engines": 1, "load": 0.25},
    ),
    "fatal-xid": Fault("gpu_fault", "xid", _fatal_xid, within_seconds=60, max_severity="warning"),
    "failed-remap": Fault("gpu_fault", "memory", _failed_remap, within_seconds=60, max_severity="warning"),
}
