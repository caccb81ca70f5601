"""Demand as a share of what a simulated fleet can really serve, and fleets with each kind of limit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from inferwatch.simulator.deployment import Deployment
from inferwatch.simulator.world import World

_MEASURED_REQUESTS, _SETTLING_BATCHES = 2500, 3
_STEP_SECONDS = 10


def shrink_cache(world: World) -> None:
    """Shrinks the KV cache until it holds about half as many requests as max_num_seqs allows."""
    spec, traffic = world.spec, world.traffic
    held = world.random.uniform(0.35, 0.65) * spec.max_num_seqs
    spec.cache_tokens = round(held * (traffic.prompt_tokens + traffic.output_tokens / 2))


def lengthen_prompts(world: World) -> None:
    """Makes prompts so long that most of an engine's time goes to prefill."""
    traffic, spec = world.traffic, world.spec
    traffic.prompt_tokens, traffic.output_tokens = world.random.uniform(2000, 5000), world.random.uniform(30, 60)
    traffic.shared_prefix_share, spec.token_budget = 0.0, world.random.choice([512, 1024, 2048])


def measured_capacity(world: World, requests: int = _MEASURED_REQUESTS) -> float:
    """Measures the capacity in requests per second, by running one engine whose queue never empties."""
    traffic = replace(world.traffic, requests_per_second=0, trace=None, batch_requests=2 * world.spec.max_num_seqs)
    alone = Deployment(world.shape.model, traffic, world.spec, seed=world.shape.seed).add_pods(1)
    endings, marks = alone.pods[0].engines[0].counters.endings, []
    settled = _SETTLING_BATCHES * world.spec.max_num_seqs
    for wanted in (settled, settled + requests):
        while sum(endings.values()) < wanted:
            alone.run_until(alone.now + _STEP_SECONDS)
        marks.append((alone.now, sum(endings.values())))
    (start, before), (end, after) = marks
    return (after - before) / (end - start) * world.shape.pods * world.shape.engines


def follow(world: World, seconds: float, rate_at: Callable[[float], float]) -> None:
    world.traffic.requests_per_second = rate_at(0)
    for second in range(0, round(seconds), _STEP_SECONDS):
        world.at(second, partial(setattr, world.traffic, "requests_per_second", rate_at(second + _STEP_SECONDS / 2)))


def ramp(start: float, seconds: float, low: float, high: float) -> Callable[[float], float]:
    """Returns a function of time that rises from `low` to `high`, and then keeps rising at the same pace."""
    return lambda second: low + (high - low) * max(0.0, second - start) / seconds
