"""The nearest that Prometheus has to the three core rules, with well-tuned settings."""

from typing import NamedTuple

from streams.parsing import cache_config, slots

_RUNNING, _WAITING = "vllm:num_requests_running", "vllm:num_requests_waiting"
_SMOOTHED = f"avg by (namespace, model_name, pod) (avg_over_time({_RUNNING}[1m]))"


class Alert(NamedTuple):
    expression: str
    for_seconds: int


ALERTS = {
    "engine_stall": Alert(
        f"{_RUNNING} + {_WAITING} > 0 and increase(vllm:iteration_tokens_total_count[25s]) == 0"
        " and changes(vllm:kv_cache_usage_perc[25s]) == 0",
        0,
    ),
    "replica_imbalance": Alert(
        f"max by (namespace, model_name) ({_SMOOTHED}) >= 2 * min by (namespace, model_name) ({_SMOOTHED})"
        f" and sum by (namespace, model_name) ({_SMOOTHED}) >= 5"
        f" and count by (namespace, model_name) ({_SMOOTHED}) > 1",
        30,
    ),
    "queue_growth": Alert(f"deriv({_WAITING}[1m]) > 0.1 and {_WAITING} > 5", 20),
}
# Plain alternatives, which Prometheus matches fastest.
_READ = slots.NAMES | cache_config.NAMES
KEEP_LIST = "|".join(sorted(name for name in _READ if name.startswith(("vllm:", "process_", "http_"))))


def rule_file() -> dict[str, object]:
    rules = [{"alert": name, "expr": each.expression, "for": f"{each.for_seconds}s"} for name, each in ALERTS.items()]
    return {"groups": [{"name": "vllm", "rules": rules}]}
