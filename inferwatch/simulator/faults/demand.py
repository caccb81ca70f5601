"""Demand that outgrows the fleet."""

from inferwatch.simulator.demand import follow, measured_capacity, ramp, shrink_cache
from inferwatch.simulator.faults.fault import OVERLOAD, Fault
from inferwatch.simulator.world import World


def _rising_demand(world: World, start: float, end: float) -> None:
    """Demand reaches the limit as the fault ends, and then falls back."""
    shrink_cache(world)
    capacity = measured_capacity(world)
    usual = world.shape.load * capacity
    rising = ramp(start, end - start, usual, capacity)
    follow(world, end + 20, lambda second: rising(second) if second < end else usual)


FAULTS = {
    "rising-demand": Fault(
        "saturation_forecast",
        "kv_cache",
        _rising_demand,
        "none",
        seconds=900,
        within_seconds=900,
        consequences=OVERLOAD,
        shape={"prefill_pods": 0, "deploy": False, "autoscale": False, "daily_cycle": False, "trace": None},
    )
}
