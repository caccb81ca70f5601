"""What a fault is, and the simplest ways to inject one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from inferwatch.simulator.world import World

EARLY_SECONDS = 300
LEARNED_SECONDS = 960  # After the baselines' warm-up.
# What overload, or the backlog after a fault, rightly brings with it.
OVERLOAD = (
    "queue_growth",
    "queue_delay",
    "kv_pressure",
    "replica_imbalance",
    "engine_imbalance",
    "replica_outlier",
    "latency_regression",
)
BACKLOG = tuple(rule for rule in OVERLOAD if rule != "queue_growth")

Inject = Callable[[World, float, float], None]


@dataclass(frozen=True)
class Fault:
    rule: str
    cause: str | None
    inject: Inject
    # Whether it hits the first pod, the first prefill pod, every pod, or nothing that a finding would name as its pod.
    hits: Literal["one", "prefill", "all", "none"] = "one"
    start_seconds: int = EARLY_SECONDS
    seconds: int = 300
    within_seconds: int = 180
    consequences: tuple[str, ...] = ()
    min_severity: str = "info"
    max_severity: str | None = None
    # Other rules that may report it instead.
    other_rules: tuple[str, ...] = ()
    # A regular expression that the finding must match. With other rules, it takes the place of the cause.
    says: str = ""
    # The limit that the finding must name, whichever rule reports it.
    bottleneck: str | None = None
    # How long after its start the cause can first be told, if not when its incident opens.
    cause_after_seconds: int = 0
    # It is what an earlier fault leaves, which began up to this long before. It then ends by itself.
    lead_seconds: int = 0
    # With rarer scrapes the metrics do not show it.
    max_interval_seconds: int | None = None
    # What the fleet must be like for the fault to be possible.
    min_pods: int = 1
    shape: dict[str, Any] = field(default_factory=dict)


def on_engine(name: str, value: Callable[[World], object]) -> Inject:
    return lambda world, start, end: world.change(start, end, world.deployment.pods[0].engines[0], name, value(world))


def on_pod(name: str, value: Callable[[World], object]) -> Inject:
    return lambda world, start, end: world.change(start, end, world.deployment.pods[0], name, value(world))


def on_router(name: str, value: Callable[[World], object]) -> Inject:
    def inject(world: World, start: float, end: float) -> None:
        world.has_router = True
        world.change(start, end, world.deployment.router, name, value(world))

    return inject


def learned(rule: str, cause: str | None, inject: Inject, consequences: tuple[str, ...] = (), **shape: Any) -> Fault:
    return Fault(rule, cause, inject, "none", LEARNED_SECONDS, consequences=consequences, shape=shape)
