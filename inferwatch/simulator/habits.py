"""What healthy fleets and their clients do that looks like a fault. Sizes and times are drawn from the seed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from inferwatch.simulator.demand import follow
from inferwatch.simulator.operations import START_UP_SECONDS, Orchestrator
from inferwatch.simulator.world import World

_EBB_SECONDS = (900, 1800)


@dataclass(frozen=True)
class Habit:
    # Given the world and the length of the run in seconds.
    adopt: Callable[[World, float], None]
    shape: dict[str, Any] = field(default_factory=dict)
    # The scrape interval, if it is part of the habit.
    interval_seconds: int | None = None


def speculate(world: World) -> None:
    world.spec.draft_tokens, world.traffic.acceptance = world.random.randint(2, 5), world.random.uniform(0.45, 0.85)


def _spells(
    world: World, seconds: float, pause_seconds: tuple[int, int], length_seconds: tuple[int, int]
) -> Iterator[tuple[float, float]]:
    end = 0.0
    while (start := end + world.random.uniform(*pause_seconds)) < seconds:
        end = start + world.random.uniform(*length_seconds)
        yield start, end


def _idle_spells(
    world: World, seconds: float, pause_seconds: tuple[int, int], length_seconds: tuple[int, int], least_rate: float = 0
) -> Iterator[tuple[float, float]]:
    """Traffic fades before each idle spell. Steady traffic that stops at once is the fault `lost-traffic`."""
    rate, shortest, longest = world.traffic.requests_per_second, *pause_seconds
    for start, end in _spells(world, seconds, (shortest + _EBB_SECONDS[1], longest), length_seconds):
        minutes = round(world.random.uniform(*_EBB_SECONDS) / 60)
        for left in range(minutes):
            ebbed = max(least_rate, rate * left / minutes)
            world.at(start - 60 * left, partial(setattr, world.traffic, "requests_per_second", ebbed))
        world.at(end, partial(setattr, world.traffic, "requests_per_second", rate))
        yield start, end


def _batch_jobs(world: World, seconds: float) -> None:
    """The fleet serves only jobs, each of which keeps from half to three times its slots in flight."""
    slots = world.shape.pods * world.shape.engines * world.spec.max_num_seqs
    world.set_load(0)
    for start, end in _spells(world, seconds, (30, 1800), (300, 2400)):
        world.change(start, end, world.traffic, "batch_requests", round(slots * world.random.uniform(0.5, 3)))


def _steady_aborts(world: World, seconds: float) -> None:
    world.traffic.abort_share = world.random.uniform(0.03, 0.4)


def _abort_bursts(world: World, seconds: float) -> None:
    """Many clients hang up at once, as when their gateway restarts, and for a while many more follow."""

    def hang_up(share: float) -> None:
        for engine in (engine for pod in world.deployment.pods for engine in pod.engines):
            engine.abandon(lambda _: world.random.random() < share)

    for start, end in _spells(world, seconds, (300, 1800), (10, 90)):
        share = world.random.uniform(0.4, 1)
        world.at(start, partial(hang_up, share))
        world.change(start, end, world.traffic, "abort_share", share)


def _bad_requests(world: World, seconds: float) -> None:
    world.traffic.invalid_share = world.random.uniform(0.005, 0.04)


def _benchmark(world: World, seconds: float) -> None:
    world.traffic.ignores_end, world.traffic.length_sigma = True, world.random.choice([0, 0.1, 0.3])


def _connection_pool(world: World, seconds: float) -> None:
    """While no requests come, a gateway opens ever more connections to one pod. They close once traffic is back."""
    api = world.deployment.pods[0].api
    for start, end in _idle_spells(world, seconds, (600, 5400), (300, 900)):
        opened_at, every_seconds = start + world.random.uniform(20, 120), world.random.uniform(1.5, 10)
        for number in range(min(world.random.randint(20, 200), int((end - opened_at) / every_seconds))):
            world.at(opened_at + number * every_seconds, partial(setattr, api, "idle_connections", number + 1))
        world.at(end + 120, partial(setattr, api, "idle_connections", 0))


def _embeddings(world: World, seconds: float) -> None:
    spec, traffic = world.spec, world.traffic
    spec.is_embedding, spec.seconds_per_token, spec.token_budget = True, 0.0005, world.random.choice([1024, 2048])
    traffic.prompt_tokens, traffic.output_tokens, traffic.shared_prefix_share = world.random.uniform(200, 800), 0, 0.0
    traffic.most_inputs = world.random.choice([1, 4, 12])
    world.set_load(world.shape.load / ((1 + traffic.most_inputs) / 2))


def _scale_to_zero(world: World, seconds: float) -> None:
    """Traffic ends, the idle pods are removed, and traffic is back when new ones are ready."""
    world.orchestrator = orchestrator = Orchestrator(world.deployment, None, None)
    for start, end in _idle_spells(world, seconds, (900, 5400), (900, 1800)):
        world.at(start + world.random.uniform(60, 600), partial(orchestrator.scale_to, 0))
        world.at(end - START_UP_SECONDS - 15, partial(orchestrator.scale_to, world.shape.pods))


def _longer_prompts(world: World, seconds: float) -> None:
    """For spells, prompts are 5 to 10 times as long. Even then they take at most a third of the fleet's capacity."""
    traffic, usual_tokens = world.traffic, world.traffic.prompt_tokens
    traffic.prompt_tokens = long_tokens = usual_tokens * world.random.uniform(5, 10)
    world.set_load(world.shape.load / 2)
    traffic.prompt_tokens = usual_tokens
    for start, end in _spells(world, seconds, (900, 3600), (900, 3600)):
        world.change(start, end, traffic, "prompt_tokens", long_tokens)


def _thin_traffic(world: World, seconds: float) -> None:
    """Traffic ebbs to 2 to 10 short requests a minute for each pod, which the gauges show only by chance."""
    traffic, pods, uniform = world.traffic, world.shape.pods, world.random.uniform
    traffic.output_tokens, traffic.requests_per_second = uniform(40, 150), pods * uniform(0.5, 1)
    world.spec.has_latencies = world.random.random() < 0.5  # Without them, only the gauges say how busy a pod is.
    list(_idle_spells(world, seconds, (0, 2700), (3600, 7200), least_rate=pods * uniform(2, 10) / 60))


def _unlike_caches(world: World, seconds: float) -> None:
    """Every other pod has a cache 2 to 6 times as large. Even the smaller one holds a full batch."""
    spec, traffic = world.spec, world.traffic
    spec.cache_tokens = round(1.2 * spec.max_num_seqs * (traffic.prompt_tokens + traffic.output_tokens))
    larger = replace(spec, cache_tokens=round(spec.cache_tokens * world.random.uniform(2, 6)))
    for pod in world.deployment.pods[::2]:
        world.deployment.restart(pod, larger)


def _stopped_ramps(world: World, seconds: float) -> None:
    """Demand rises for 5 to 30 minutes to 50 to 65% of the capacity, stays there, and ebbs away again."""
    world.set_load(1)
    capacity, uniform = world.traffic.requests_per_second, world.random.uniform
    low, high = uniform(0.15, 0.3), uniform(0.5, 0.65)
    start, rise_seconds, ebb_seconds = uniform(600, 1200), uniform(300, 1800), _EBB_SECONDS[1]
    cycle_seconds = start + rise_seconds + uniform(600, 1200) + ebb_seconds

    def rate_at(second: float) -> float:
        second %= cycle_seconds
        height = min(1, (second - start) / rise_seconds, (cycle_seconds - second) / ebb_seconds)
        return capacity * (low + (high - low) * max(0, height))

    follow(world, seconds, rate_at)


def _harmless_gpus(world: World, seconds: float) -> None:
    """GPUs show old codes, get harmless ones, correct errors and reach their power cap. Free ones clock down."""
    gpus, chance = [gpu for exporter in world.add_gpus().exporters for gpu in exporter.gpus], world.random
    for gpu in gpus:
        gpu.xid, gpu.link_replays = chance.choice([0, 0, 0, 31, 43, 48, 79]), chance.choice([0, 0, 0, 12])
    for exporter in world.add_gpus().exporters:
        exporter.collect(chance)  # The old codes are there at the first scrape.
    for number, (start, end) in enumerate(_spells(world, seconds, (60, 600), (60, 900))):
        world.at(start, partial(setattr, chance.choice(gpus), "xid", chance.choice([13, 31, 43, 63])))
        world.at(start, partial(setattr, chance.choice(gpus), "correctable_rows", number + 1))
        world.change(start, end, chance.choice(gpus), "clock_share", chance.uniform(0.75, 0.95))


_FIXED_FLEET = {"autoscale": False, "deploy": False, "prefill_pods": 0}
_OWN_DEMAND = {"trace": None, "autoscale": False}

HABITS = {
    "batch-jobs": Habit(_batch_jobs, {"trace": None, "autoscale": False, "prefill_pods": 0}),
    "steady-aborts": Habit(_steady_aborts),
    "abort-bursts": Habit(_abort_bursts),
    "bad-requests": Habit(_bad_requests),
    "benchmark": Habit(_benchmark, {"trace": None}),
    "speculation": Habit(lambda world, _: speculate(world)),
    "connection-pool": Habit(_connection_pool, _FIXED_FLEET),
    "embeddings": Habit(_embeddings, {"trace": None, "autoscale": False, "prefill_pods": 0}),
    "scale-to-zero": Habit(_scale_to_zero, _FIXED_FLEET),
    "longer-prompts": Habit(_longer_prompts, _OWN_DEMAND),
    "thin-traffic": Habit(_thin_traffic, _OWN_DEMAND, interval_seconds=60),
    "unlike-caches": Habit(_unlike_caches, _FIXED_FLEET),
    "stopped-ramps": Habit(_stopped_ramps, _OWN_DEMAND | {"daily_cycle": False}),
    "harmless-gpus": Habit(_harmless_gpus),
}
