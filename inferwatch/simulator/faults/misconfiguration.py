"""One pod that is restarted with other settings than its peers."""

from collections.abc import Callable
from dataclasses import replace

from inferwatch.simulator.engine import EngineSpec
from inferwatch.simulator.faults.fault import Fault, Inject
from inferwatch.simulator.world import World

# A router that looks at the load would spare the pod, and no queue would form.
_EVEN_LOAD = {"routing": "round_robin", "prefill_pods": 0}


def _restarted_with(wrong_spec: Callable[[World], EngineSpec]) -> Inject:
    """Restarts the first pod with the wrong settings. A second restart ends the fault."""

    def inject(world: World, start: float, end: float) -> None:
        deployment, spec = world.deployment, wrong_spec(world)
        pod = deployment.pods[0]
        world.at(start, lambda: deployment.restart(pod, spec))
        world.at(end, lambda: deployment.restart(pod))

    return inject


def _too_few_requests(world: World) -> int:
    """Returns 30 to 60% of the requests that an engine must run at once to keep up."""
    needed = world.shape.load * world.engine_capacity * world.traffic.output_tokens * world.spec.step_seconds
    return max(2, round(needed * world.random.uniform(0.3, 0.6)))


def _low_cap(world: World) -> EngineSpec:
    return replace(world.spec, max_num_seqs=_too_few_requests(world))


def _small_cache(world: World) -> EngineSpec:
    request_tokens = world.traffic.prompt_tokens + world.traffic.output_tokens / 2
    return replace(world.spec, cache_tokens=round(_too_few_requests(world) * request_tokens))


def _no_prefix_caching(world: World) -> EngineSpec:
    world.traffic.shared_prefix_share = world.random.uniform(0.6, 0.95)
    return replace(world.spec, caches_prefixes=False)


FAULTS = {
    "wrong-cap": Fault("queue_growth", "concurrency_cap", _restarted_with(_low_cap), min_pods=2, shape=_EVEN_LOAD),
    "wrong-cache": Fault(
        "queue_growth",
        "kv_cache",
        _restarted_with(_small_cache),
        consequences=("kv_pressure",),
        min_pods=2,
        shape=_EVEN_LOAD,
    ),
    "wrong-prefix": Fault(
        "replica_outlier",
        "config",
        _restarted_with(_no_prefix_caching),
        seconds=480,
        within_seconds=270,
        min_pods=2,
        shape={"prefill_pods": 0},
    ),
}
