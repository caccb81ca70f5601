"""New revisions that are worse than the old."""

from inferwatch.simulator.faults.fault import OVERLOAD, Fault
from inferwatch.simulator.rollouts import Rollout
from inferwatch.simulator.world import World


def _slow_canary(world: World, start: float, end: float) -> None:
    Rollout(world, world.random.uniform(1.25, 1.8)).add_canaries(start, end, 1, world.random.choice([0.25, 0.5, 1]))


def _slow_rollout(world: World, start: float, end: float) -> None:
    """A slower revision replaces every pod, and is never rolled back."""
    Rollout(world, world.random.uniform(1.25, 1.6)).replace_all(start, world.random.choice([0.25, 1]))


FAULTS = {
    name: Fault(
        "rollout_regression",
        "token_gap",
        inject,
        "none",
        seconds=720,
        within_seconds=600,
        consequences=OVERLOAD,
        shape={"prefill_pods": 0, "deploy": False, "autoscale": False},
    )
    for name, inject in {"slow-canary": _slow_canary, "slow-rollout": _slow_rollout}.items()
}
