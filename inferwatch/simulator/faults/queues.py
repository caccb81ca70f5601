"""More work than the engines get through, for each of its reasons."""

from collections.abc import Callable
from typing import Literal

from inferwatch.simulator.demand import measured_capacity
from inferwatch.simulator.faults.fault import (
    BACKLOG,
    OVERLOAD,
    Fault,
    Inject,
)
from inferwatch.simulator.request import Request
from inferwatch.simulator.world import World


def _overload(prepare: Callable[[World, float], None]) -> Inject:
    """`prepare` sizes the engine so that one thing limits it, and then the load goes past that."""

    def inject(world: World, start: float, end: float) -> None:
        traffic = world.traffic
        traffic.shared_prefix_share = 0.0
        prepare(world, traffic.prompt_tokens + traffic.output_tokens / 2)
        world.set_load(0.35)
        factor = world.random.uniform(1.4, 2.0)
        world.at(start, lambda: world.set_load(factor))
        world.at(end, lambda: world.set_load(0.15))

    return inject


def _low_cap(world: World, request_tokens: float) -> None:
    world.spec.max_num_seqs = world.random.choice([8, 16, 24])


def _low_cap_and_limit(world: World, request_tokens: float) -> None:
    _low_cap(world, request_tokens)
    world.spec.max_waiting, world.spec.sheds_load = world.random.choice([32, 64]), True


def _small_cache(world: World, request_tokens: float) -> None:
    world.spec.max_num_seqs, world.spec.cache_tokens = 256, round(request_tokens * world.random.uniform(12, 30))


def _cap_fills_cache(world: World, request_tokens: float) -> None:
    traffic, spec = world.traffic, world.spec
    traffic.length_sigma, traffic.prompt_tokens = 0.03, 5 * traffic.output_tokens
    spec.max_num_seqs = world.random.choice([16, 24, 32])
    spec.cache_tokens = round(1.04 * spec.max_num_seqs * (traffic.prompt_tokens + 0.8 * traffic.output_tokens))


def _long_prompts(world: World, request_tokens: float) -> None:
    world.traffic.prompt_tokens, world.traffic.output_tokens = world.random.uniform(2500, 5000), 80
    world.spec.max_num_seqs, world.spec.token_budget = 128, world.random.choice([256, 512])


def _slow_transfers(world: World, start: float, end: float) -> None:
    """Slows some KV transfers. If all were slow, the engine would run nothing, which is a stall."""
    pod = world.deployment.pods[0]
    pod.slow_transfer_seconds = world.random.uniform(100, 200)
    world.change(start, end, pod, "slow_transfer_share", world.random.uniform(0.4, 0.7))


def _usual_request(world: World, at: float) -> Request:
    length = round(world.traffic.output_tokens * world.random.uniform(0.5, 1.5))
    return Request(at, round(world.traffic.prompt_tokens), length)


def _standing_queue(world: World, start: float, end: float) -> None:
    """A burst fills the queue up to its limit at once, and a load above capacity keeps it there."""
    traffic = world.traffic
    traffic.shared_prefix_share = 0.0
    world.spec.max_waiting = round(world.random.uniform(50, 100) * world.engine_capacity)

    def burst() -> None:
        for pod in world.deployment.pods:
            for _ in range((world.spec.max_waiting or 0) + world.spec.max_num_seqs):
                pod.receive(_usual_request(world, start), world.random)
        world.set_load(1.5)

    world.at(start, burst)
    world.at(end, lambda: world.set_load(0.2))


def _queue(cause: str, prepare: Callable[[World, float], None]) -> Fault:
    return Fault("queue_growth", cause, _overload(prepare), "all", consequences=OVERLOAD)


def _standing_deferred(world: World, start: float, end: float) -> None:
    """Slow transfers whose queue does not grow: a burst brings it to its level at once."""
    pod, chance = world.deployment.pods[0], world.random
    seconds, share = chance.uniform(60, 180), chance.uniform(0.4, 0.8)

    def burst() -> None:
        pod.slow_transfer_share = 1.0
        for _ in range(round(world.mean_rate_per_pod(world.deployment) * share * seconds)):
            pod.slow_transfer_seconds = chance.uniform(0, seconds)
            pod.receive(_usual_request(world, start), chance)
        pod.slow_transfer_seconds = seconds

    world.at(start, burst)
    world.change(start, end, pod, "slow_transfer_share", share)


def _agents(world: World, start: float, end: float) -> None:
    """A closed loop of very long, mostly cached prompts starts on an idle fleet, and its requests wait 4 to 9 min."""
    traffic, spec, uniform = world.traffic, world.spec, world.random.uniform
    traffic.prompt_tokens, traffic.output_tokens = uniform(30_000, 80_000), uniform(500, 1000)
    traffic.shared_prefix_share, traffic.length_sigma, traffic.max_tokens = 0.9, 0.3, 4096
    running = world.random.randint(12, 24)
    spec.max_num_seqs, spec.cache_tokens = 64, round(running * traffic.prompt_tokens)
    world.set_load(0)
    in_flight = running * world.shape.pods * world.shape.engines + uniform(240, 540) * measured_capacity(world, 200)
    world.change(start, end, traffic, "batch_requests", round(in_flight))


def _impatience(has_retries: bool) -> Inject:
    """With retries, a passing spike starts an overload that keeps itself up. Without, the demand stays too high."""

    def inject(world: World, start: float, end: float) -> None:
        traffic, uniform = world.traffic, world.random.uniform
        traffic.shared_prefix_share, traffic.length_sigma, traffic.output_tokens = 0.0, 0.3, uniform(80, 250)
        traffic.timeout_seconds = uniform(1.6, 3.5) * world.request_seconds
        usual, spike = uniform(0.55, 0.75), uniform(1.8, 3)
        world.set_load(usual)
        world.at(start, lambda: world.set_load(spike))
        if has_retries:
            traffic.retries = world.random.randint(3, 5)
            world.at(start + uniform(2.5, 4) * traffic.timeout_seconds / (spike - 1), lambda: world.set_load(usual))
            world.at(end, lambda: setattr(traffic, "retries", 0))
        world.at(end, lambda: world.set_load(0.3))

    return inject


def _abandoned(has_retries: bool) -> Fault:
    return Fault(
        "abandoned_requests",
        None,
        _impatience(has_retries),
        "all",
        seconds=480,
        within_seconds=300,
        consequences=OVERLOAD,
        shape={"prefill_pods": 0},
    )


def _leak(world: World, start: float, end: float) -> None:
    """By the end, when the pod is restarted, from half of the cache to all of it is lost."""
    deployment, traffic, spec = world.deployment.prefill or world.deployment, world.traffic, world.spec
    usual_tokens = world.shape.load * spec.max_num_seqs * (traffic.prompt_tokens + traffic.output_tokens / 2)
    spec.cache_tokens = round(usual_tokens / world.random.uniform(0.05, 0.3))
    request_tokens = traffic.prompt_tokens + traffic.output_tokens * (deployment.role != "prefill")
    served_tokens = world.mean_rate_per_pod(deployment) * request_tokens * (end - start)
    share = min(1.0, world.random.uniform(0.5, 1.1) * spec.cache_tokens / served_tokens)
    world.change(start, end, deployment.pods[0].engines[0], "leak_share", share)
    world.at(end, lambda: deployment.restart(deployment.pods[0]))


def _leaking(hits: Literal["one", "prefill"]) -> Fault:
    return Fault(
        "kv_pressure",
        "leak",
        _leak,
        hits,
        seconds=1500,
        within_seconds=1200,
        consequences=(*OVERLOAD, "engine_stall"),
        shape={"engines": 1, "prefill_pods": int(hits == "prefill")},
    )


FAULTS = {
    "low-cap": _queue("concurrency_cap", _low_cap),
    "load-shedding": Fault(
        "queue_growth", "concurrency_cap", _overload(_low_cap_and_limit), "all", consequences=(*OVERLOAD, "error_rate")
    ),
    "small-cache": _queue("kv_cache", _small_cache),
    "long-prompts": _queue("prefill", _long_prompts),
    "no-capacity": _queue("capacity", _cap_fills_cache),
    "slow-transfers": Fault(
        "queue_growth",
        "deferred",
        _slow_transfers,
        consequences=(*OVERLOAD, "throughput_collapse"),
        shape={"routing": "round_robin"},
    ),
    "standing-queue": Fault("queue_delay", None, _standing_queue, "all", within_seconds=240, consequences=BACKLOG),
    "agents": Fault(
        "queue_delay",
        None,
        _agents,
        "all",
        seconds=900,
        within_seconds=420,
        consequences=("queue_growth", "kv_pressure"),
        min_severity="warning",
        other_rules=("queue_growth",),
        says="cache",
        bottleneck="kv_cache",
        shape={"prefill_pods": 0, "trace": None},
    ),
    "standing-deferred": Fault(
        "queue_delay",
        "deferred",
        _standing_deferred,
        seconds=420,
        within_seconds=300,
        consequences=BACKLOG,
        shape={"routing": "round_robin", "engines": 1},
    ),
    "retry-storm": _abandoned(has_retries=True),
    "timeouts": _abandoned(has_retries=False),
    "cache-pressure": Fault("kv_pressure", "preemptions", _overload(_small_cache), "all", consequences=OVERLOAD),
    "cache-leak": _leaking("one"),
    "prefill-leak": _leaking("prefill"),
}
