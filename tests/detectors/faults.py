"""A fault for each rule and cause, for the laws that hold over all rules."""

from contextlib import nullcontext
from typing import NamedTuple
from unittest.mock import patch

from detectors.gpus import Gpu, NodeGpus
from detectors.samples import ClusterSample, NodeCards, PendingPod, Problem
from detectors.settings import Settings
from detectors.window.budgets import Objective
from tests.scenes import REFUSED, Cluster, Engine, Pod, Router, cycle, during, pod, ramp


def fault(value, otherwise):
    return during(200, 500, value, otherwise)


def queue(**values):
    return [pod(waiting=ramp(200, 500, 0.5), **values)]


# From second 200 to 500.
POD_FAULTS = {
    ("engine_stall", "no_progress"): lambda: [pod(pace=fault(0, 1)), pod()],
    ("engine_stall", "not_admitting"): lambda: [pod(running=fault(0, 8), waiting=fault(3, 0), cache=fault(0.0, 0.2))],
    ("engine_stall", "idle_with_clients"): lambda: [
        pod(running=during(100, 500, 0, 8), extra_clients=ramp(200, 500, 1), gave_up_per_second=during(260, 500, 1, 0))
    ],
    ("target_down", "refused"): lambda: [pod(problem=fault(REFUSED, None)), pod()],
    ("telemetry_gap", "unscraped_ranks"): lambda: [pod(unscraped_ranks=fault(7, 0))],
    ("telemetry_gap", "no_engine_series"): lambda: [pod(problem=fault(Problem("no_engine_series", "off"), None))],
    ("queue_growth", "concurrency_cap"): lambda: queue(running=fault(16, 8)),
    ("queue_growth", "capacity"): lambda: queue(running=fault(16, 8), cache=fault(0.93, 0.4)),
    ("queue_growth", "kv_cache"): lambda: queue(
        running=fault(cycle(14, 17, 12, 15, 13, 16, 11), 20), cache=fault(0.93, 0.4)
    ),
    ("queue_growth", "prefill"): lambda: queue(running=fault(5, 8), prompt_ratio=fault(100, 2)),
    ("queue_growth", "deferred"): lambda: queue(running=fault(3, 8), deferred=ramp(200, 500, 0.45)),
    ("queue_growth", "unknown"): lambda: queue(running=fault(4, 8)),
    ("kv_pressure", "preemptions"): lambda: [pod(cache=fault(0.94, 0.4), preemptions_per_second=fault(1, 0))],
    ("replica_imbalance", "uneven_routing"): lambda: [pod(running=fault(24, 8)), pod(), pod()],
    ("replica_imbalance", "starved_replica"): lambda: [
        pod(running=12),
        pod(running=11),
        pod(running=fault(0, 12)),
    ],
    ("replica_imbalance", "long_contexts"): lambda: [pod(cache=fault(0.8, 0.2)), pod()],
    ("replica_imbalance", "slow_replica"): lambda: [
        pod(running=fault(32, 8), pace=fault(0.25, 1)),
        pod(),
        pod(),
    ],
    ("engine_imbalance", "uneven_routing"): lambda: [Pod([Engine(), Engine(running=fault(24, 8)), Engine()])],
}


class Fault(NamedTuple):
    parts: object
    start: int = 200
    # When it must have been found, at a 5 s interval, and when it ends.
    found_by: int = 290
    end: int = 500
    # How long its incident may outlast it.
    lingers: int = 120
    objectives: tuple = ()


def with_objectives_of(fault):
    """The laws build their own settings, and in this context each has the fault's objectives."""
    objectives = FAULTS[fault].objectives if fault in FAULTS else ()
    return patch.object(Settings, "objectives_of", lambda *_: list(objectives)) if objectives else nullcontext()


def rising_demand():
    running = during(300, 900, lambda second: 20 + (second - 300) / 24, 20)
    return [pod(running=running, gap_seconds=1 / 30, cache=lambda second: running(second) / 50)]


def late(value, otherwise):
    return during(900, 1300, value, otherwise)


def learned(parts):
    return Fault(parts, start=900, found_by=1010, end=1300)


def canary(usual=None, **faulty):
    """It joins at second 200, and from 900 serves as the old revision does."""
    usual = {"running": 40, "gap_seconds": 0.03, "first_token_seconds": 0.2} | (usual or {})
    own = usual | {name: during(200, 900, value, usual.get(name, 0)) for name, value in faulty.items()}

    def parts():
        return [pod(revision="v1", **usual), pod(revision="v2", present=lambda second: second >= 200, **own)]

    return Fault(parts, found_by=620, end=900, lingers=600)


def long(value):
    return lambda: [pod(), Cluster(during(200, 2400, value, ClusterSample([], [])))]


WITHHELD = ClusterSample([NodeCards("node-1", "nvidia_com_gpu", 8, 6)], [])
BAD_MEMORY = NodeGpus(8, [Gpu("GPU-1", "1", "node-1", True, has_bad_memory=True)])
PENDING = ClusterSample([], [PendingPod("large-0", "llm", "nvidia_com_gpu", 4, None, 6, 2)])
FAULTS = {key: Fault(parts) for key, parts in POD_FAULTS.items()} | {
    ("queue_delay", "standing_queue"): Fault(lambda: [pod(waiting=during(200, 700, 80, 0))], found_by=380, end=700),
    ("queue_delay", "deferred"): Fault(
        lambda: [
            pod(running=during(200, 700, 4, 8), waiting=during(200, 700, 40, 0), deferred=during(200, 700, 38, 0))
        ],
        found_by=380,
        end=700,
        lingers=420,
    ),
    ("abandoned_requests", "gave_up_waiting"): Fault(
        lambda: [pod(waiting=fault(8, 0), gave_up_per_second=fault(3, 0))]
    ),
    ("error_rate", "http_errors"): Fault(lambda: [pod(server_errors_per_second=fault(1, 0)), pod()]),
    ("output_anomaly", "runaway_length"): Fault(lambda: [pod(cut_off=fault(0.9, 0.05)), pod(), pod()], lingers=180),
    ("output_anomaly", "empty_answers"): Fault(lambda: [pod(empty=fault(0.9, 0)), pod(), pod()], lingers=180),
    ("output_anomaly", "corrupted"): Fault(lambda: [pod(corrupted=fault(0.3, 0))], lingers=180),
    ("kv_pressure", "leak"): Fault(
        lambda: [pod(running=0, cache=during(200, 1500, lambda second: (second - 200) / 1500, 0.0))],
        found_by=600,
        end=1500,
        lingers=180,
    ),
    ("latency_regression", "api_server"): learned(
        lambda: [pod(first_token_seconds=late(6, 0.2), cpu_share=late(1, 0.1))]
    ),
    ("restart_loop", "repeated_restarts"): Fault(
        lambda: [pod(restarts_at=(200, 330, 460))], found_by=490, end=460, lingers=3700
    ),
    ("replica_flapping", "size_changes"): Fault(
        lambda: [pod(), pod(present=during(200, 1700, lambda second: second // 120 % 2, True))],
        found_by=1500,
        end=1700,
        lingers=7200,
    ),
    ("throughput_collapse", "slow_steps"): Fault(lambda: [pod(pace=fault(0.05, 1))]),
    ("replica_outlier", "token_gap"): Fault(lambda: [pod(gap_seconds=fault(0.06, 0.03)), pod(), pod()]),
    ("replica_outlier", "first_token"): Fault(lambda: [pod(first_token_seconds=fault(0.8, 0.2)), pod(), pod()]),
    ("replica_outlier", "prefix_hit_rate"): learned(lambda: [pod(hit_rate=late(0.05, 0.6)), pod(), pod()]),
    ("latency_regression", "decode"): learned(
        lambda: [pod(gap_seconds=late(0.06, 0.03), first_token_seconds=late(0.4, 0.2))]
    ),
    ("latency_regression", "prefill"): learned(lambda: [pod(first_token_seconds=late(0.6, 0.2))]),
    ("latency_regression", "queue"): learned(lambda: [pod(waiting=late(8, 0), first_token_seconds=late(5.2, 0.2))]),
    ("latency_regression", "router"): learned(lambda: [pod(), Router(scheduling_seconds=late(0.3, 0.001))]),
    ("prefix_cache_drop", "fewer_shared_prefixes"): learned(lambda: [pod(hit_rate=late(0.1, 0.6))]),
    ("prefix_cache_drop", "evictions"): learned(lambda: [pod(hit_rate=late(0.1, 0.6), cache=late(0.85, 0.4))]),
    ("speculation_drop", "below_baseline"): learned(lambda: [pod(acceptance=late(0.1, 0.6))]),
    ("speculation_drop", "below_peers"): Fault(lambda: [pod(acceptance=fault(0.1, 0.6)), pod(acceptance=0.6)]),
    ("rollout_regression", "token_gap"): canary(gap_seconds=0.06),
    ("rollout_regression", "first_token"): canary(first_token_seconds=0.5),
    ("rollout_regression", "errors"): canary(error_share=0.04),
    ("rollout_regression", "output"): canary(cut_off=0.2),
    ("rollout_regression", "draft_acceptance"): canary({"acceptance": 0.75}, acceptance=0.5),
    ("rollout_regression", "capacity"): canary({"running": 20, "cap": 64}, cap=32),
    ("saturation_forecast", "kv_cache"): Fault(rising_demand, start=300, found_by=820, end=900, lingers=300),
    ("objective_burn", "first_token"): Fault(
        lambda: [pod(bounds=(0.25, 1, 5), first_token_seconds=during(200, 380, 2, 0.2))],
        found_by=330,
        end=380,
        lingers=200,
        objectives=(Objective("fast-start", "first_token", 0.95, 1.0),),
    ),
    ("traffic_drop", "requests"): learned(lambda: [pod(running=late(1, 12))]),
    ("error_rate", "engine_errors"): Fault(lambda: [pod(error_share=fault(0.3, 0))]),
    ("error_rate", "router_errors"): Fault(lambda: [pod(), Router(error_share=fault(0.12, 0.01))]),
    ("router_saturation", "rejecting"): Fault(lambda: [pod(), Router(rejected_per_second=fault(1, 0))]),
    ("router_saturation", "evicting"): Fault(lambda: [pod(), Router(evicted_per_second=fault(1, 0))]),
    ("router_saturation", "queueing"): Fault(lambda: [pod(), Router(queue_size=fault(20, 0))]),
    ("router_saturation", "saturated"): Fault(lambda: [pod(), Router(saturation=fault(1.1, 0.4))]),
    ("endpoints_unready", "some_unready"): Fault(lambda: [pod(), pod(), Router(ready=fault(1, 2))]),
    ("endpoints_unready", "none_ready"): Fault(lambda: [pod(), Router(ready=fault(0, 1))]),
    ("router_view_mismatch", "stale_view"): Fault(lambda: [pod(router_waiting=fault(30, 0))]),
    ("kv_transfer_failures", "transfers"): Fault(lambda: [pod(transfers_failed_per_second=fault(0.2, 0))]),
    ("gpu_fault", "memory"): Fault(lambda: [pod(gpus=fault(BAD_MEMORY, NodeGpus(8)))]),
    ("cards_withheld", "unallocatable"): Fault(long(WITHHELD), found_by=2005, end=2400),
    ("pods_pending", "fragmentation"): Fault(long(PENDING), found_by=2005, end=2400),
}
