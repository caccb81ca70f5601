"""Pods that serve more slowly, or less, than they did."""

from dataclasses import replace

from inferwatch.simulator.faults.fault import (
    LEARNED_SECONDS,
    OVERLOAD,
    Fault,
    learned,
    on_engine,
    on_pod,
    on_router,
)
from inferwatch.simulator.habits import speculate
from inferwatch.simulator.traffic import Traffic
from inferwatch.simulator.world import World


def _slow_fleet(world: World, start: float, end: float) -> None:
    slowdown = world.random.uniform(1.7, 2.5)
    for pod in world.deployment.pods:
        for engine in pod.engines:
            world.change(start, end, engine, "slowdown", slowdown)


def _slow_prefill(world: World, start: float, end: float) -> None:
    world.traffic.shared_prefix_share = 0.0
    world.change(start, end, world.spec, "prefill_slowdown", world.random.uniform(3.5, 6))


def _slow_prefill_in_bursts(world: World, start: float, end: float) -> None:
    """Requests come only in a burst every 60 to 120 s. A prompt takes a few steps' time, so TTFT about triples."""
    traffic, spec, uniform = world.traffic, world.spec, world.random.uniform
    traffic.prompt_tokens = uniform(2, 3) * spec.step_seconds / spec.seconds_per_token
    world.set_load(world.shape.load)
    rate, traffic.requests_per_second = traffic.requests_per_second, 0
    every_seconds, burst_seconds = world.random.randint(60, 120), uniform(15, 30)
    for second in range(0, round(2 * end), every_seconds):
        world.change(second, second + burst_seconds, traffic, "requests_per_second", rate)
    _slow_prefill(world, start, end)


def _long_prompt_tenant(world: World, start: float, end: float) -> None:
    """Each of the tenant's prompts takes seconds, and together they take over half of every engine's time."""
    prefill_seconds, time_share = world.random.uniform(2, 4), world.random.uniform(0.55, 0.75)
    rate = time_share / prefill_seconds * world.shape.pods * world.shape.engines
    tenant = Traffic(rate, prefill_seconds / world.spec.seconds_per_token, output_tokens=40, length_sigma=0.2)
    world.change(start, end, world.traffic, "tenant", tenant)


_TENANT = Fault(
    "latency_regression",
    "prefill",
    _long_prompt_tenant,
    "none",
    LEARNED_SECONDS,
    within_seconds=210,
    consequences=("queue_growth", "queue_delay", "kv_pressure", "latency_regression", "saturation_forecast"),
    min_severity="warning",
    other_rules=("queue_growth", "queue_delay"),
    says="prompt",
    shape={"prefill_pods": 0},
)


def _short_queues(world: World, start: float, end: float) -> None:
    """A cap that is too low, with a queue limit that keeps the queue short."""
    usual_running = world.shape.load * world.engine_capacity * world.traffic.output_tokens * world.spec.step_seconds
    world.change(start, end, world.spec, "max_num_seqs", max(1, round(usual_running * world.random.uniform(0.4, 0.7))))
    world.change(start, end, world.spec, "max_waiting", 8)


def _lose_prefixes(world: World, start: float, end: float) -> None:
    world.traffic.shared_prefix_share = world.random.uniform(0.6, 0.95)
    world.change(start, end, world.traffic, "shared_prefix_share", world.random.uniform(0, 0.15))


def _spoil_drafts(world: World, start: float, end: float) -> None:
    speculate(world)
    world.change(start, end, world.deployment.pods[0].engines[0], "draft_quality", world.random.uniform(0, 0.4))


def _lose_traffic(world: World, start: float, end: float) -> None:
    traffic = world.traffic
    world.change(
        start, end, traffic, "requests_per_second", traffic.requests_per_second * world.random.uniform(0, 0.25)
    )


def _busy_api_servers(world: World, start: float, end: float) -> None:
    """Requests that are costly to prepare, as with images, ask for more than the one core of each API server."""
    seconds = world.random.uniform(1.05, 1.6) / world.mean_rate_per_pod(world.deployment)
    for pod in world.deployment.pods:
        world.change(start, end, pod.api, "seconds_per_request", seconds)


FAULTS = {
    "failed-transfers": Fault(
        "kv_transfer_failures",
        "transfers",
        on_pod("transfer_failure_share", lambda w: w.random.uniform(0.15, 0.8)),
        consequences=("replica_outlier",),
        shape={"prefill_pods": 1},
    ),
    "crawl": Fault(
        "throughput_collapse",
        None,
        on_engine("slowdown", lambda w: w.random.uniform(20, 60)),
        consequences=OVERLOAD,
        shape={"engines": 1},
    ),
    "slow-pod": Fault(
        "replica_outlier",
        "token_gap",
        on_engine("slowdown", lambda w: w.random.uniform(1.8, 3)),
        consequences=OVERLOAD,
        min_pods=2,
        shape={"engines": 1, "load": 0.25},
    ),
    "slow-decode": learned("latency_regression", "decode", _slow_fleet, OVERLOAD, load=0.25),
    "slow-prefill": learned("latency_regression", "prefill", _slow_prefill, OVERLOAD, load=0.25),
    "bursty-prefill": Fault(
        "latency_regression",
        "prefill",
        _slow_prefill_in_bursts,
        "none",
        start_seconds=2400,  # Baselines learn only during the bursts.
        seconds=900,
        within_seconds=600,
        shape={"load": 0.3, "trace": None},
    ),
    "long-tenant": _TENANT,
    "long-tenant-early": replace(_TENANT, start_seconds=120),
    "short-queues": learned("latency_regression", "queue", _short_queues, OVERLOAD),
    "slow-router": learned(
        "latency_regression", "router", on_router("scheduling_seconds", lambda w: w.random.uniform(0.1, 1))
    ),
    "busy-api-server": learned("latency_regression", "api_server", _busy_api_servers, ("replica_outlier",)),
    "lost-prefixes": learned("prefix_cache_drop", None, _lose_prefixes, ("latency_regression",)),
    "lost-traffic": learned("traffic_drop", None, _lose_traffic),
    "bad-drafts": Fault(
        "speculation_drop",
        "below_baseline",
        _spoil_drafts,
        start_seconds=LEARNED_SECONDS,
        consequences=(*OVERLOAD, "throughput_collapse"),
        shape={"engines": 1, "prefill_pods": 0},
    ),
    "bad-drafts-early": Fault(
        "speculation_drop",
        "below_peers",
        _spoil_drafts,
        start_seconds=120,
        consequences=(*OVERLOAD, "throughput_collapse"),
        min_pods=2,
        shape={"engines": 1, "prefill_pods": 0},
    ),
}
