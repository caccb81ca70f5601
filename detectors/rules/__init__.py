"""The rules, in the order in which they run. Each sees the incidents that those before it have opened."""

from typing import Any

from detectors.rule import Rule
from detectors.rules import (
    abandoned_requests,
    cards_withheld,
    endpoints_unready,
    engine_imbalance,
    engine_stall,
    error_rate,
    gpu_fault,
    kv_pressure,
    kv_transfer_failures,
    latency_regression,
    objective_burn,
    output_anomaly,
    pods_pending,
    prefix_cache_drop,
    queue_delay,
    queue_growth,
    replica_flapping,
    replica_imbalance,
    replica_outlier,
    restart_loop,
    rollout_regression,
    router_saturation,
    router_view_mismatch,
    saturation_forecast,
    speculation_drop,
    target_down,
    telemetry_gap,
    throughput_collapse,
    traffic_drop,
)

_IN_ORDER: tuple[Rule[Any], ...] = (
    engine_stall.RULE,  # First: it hides stalled engines from the rest.
    target_down.RULE,
    restart_loop.RULE,
    replica_flapping.RULE,
    error_rate.RULE,
    abandoned_requests.RULE,
    output_anomaly.RULE,
    queue_growth.RULE,
    queue_delay.RULE,
    kv_pressure.RULE,
    kv_transfer_failures.RULE,
    speculation_drop.RULE,
    replica_imbalance.RULE,
    engine_imbalance.RULE,
    throughput_collapse.RULE,
    rollout_regression.RULE,
    replica_outlier.RULE,
    prefix_cache_drop.RULE,
    latency_regression.RULE,
    endpoints_unready.RULE,
    router_saturation.RULE,
    router_view_mismatch.RULE,
    gpu_fault.RULE,
    cards_withheld.RULE,
    pods_pending.RULE,
    traffic_drop.RULE,  # It yields to most of the others.
    # These pause no learning, and so see what the baselines have learned from this period.
    saturation_forecast.RULE,
    objective_burn.RULE,
    telemetry_gap.RULE,  # Last: it reports the errors of the others.
)
RULES = {rule.name: rule for rule in _IN_ORDER}
