"""What simulated pods, their router and their cluster export, under the real names."""

from dataclasses import dataclass, field
from itertools import accumulate

from detectors.samples import EngineSample, PodSample
from detectors.signals import Histogram
from inferwatch.simulator.counters import EMPTY_ANSWER_TOKENS, LATENCY_BOUNDS, Durations, Latencies
from inferwatch.simulator.deployment import Deployment
from inferwatch.simulator.engine import Engine
from inferwatch.simulator.pod import SimulatedPod

_BOUNDS = list(LATENCY_BOUNDS)
_BLOCK_TOKENS = 16
_PLAIN = {
    "running": "num_requests_running",
    "waiting": "num_requests_waiting",
    "kv_usage": "kv_cache_usage_perc",
    "steps": "iteration_tokens_total_count",
    "prompt_tokens": "prompt_tokens_total",
    "generation_tokens": "generation_tokens_total",
    "preemptions": "num_preemptions_total",
    "prefix_queries": "prefix_cache_queries_total",
    "prefix_hits": "prefix_cache_hits_total",
    "kv_transfers_failed": "nixl_num_failed_transfers_total",
    "draft_tokens": "spec_decode_num_draft_tokens_total",
    "accepted_draft_tokens": "spec_decode_num_accepted_tokens_total",
    "corrupted": "corrupted_requests_total",
}
_HISTOGRAMS = {
    "queue_seconds": "request_queue_time_seconds",
    "first_token_seconds": "time_to_first_token_seconds",
    "token_gap_seconds": "inter_token_latency_seconds",
    "prefill_seconds": "request_prefill_time_seconds",
    "decode_seconds": "request_decode_time_seconds",
    "request_seconds": "e2e_request_latency_seconds",
    "kv_transfer_seconds": "nixl_xfer_time_seconds",
}


def sample_of(pod: SimulatedPod) -> PodSample:
    """Returns the sample that parsing `render_pod` would give. Long runs use this, because parsing is slow."""
    rejected = sum(engine.counters.rejected for engine in pod.engines)
    has_limit = pod.has_engine_metrics and pod.engines[0].spec.sheds_load
    return PodSample(
        "",
        [_engine_sample(str(rank), engine) for rank, engine in enumerate(pod.engines) if pod.has_engine_metrics],
        dialect="vllm",
        started_at_seconds=1e9 + pod.started_at,
        open_files=float(pod.open_files),
        cpu_seconds=pod.cpu_seconds,
        # A status has no series until its first request.
        http_requests=sum(engine.counters.closed for engine in pod.engines) or None,
        http_client_errors=pod.api.client_errors or None,
        http_server_errors=pod.api.server_errors + rejected or None,
        rejected=rejected if has_limit else None,
    )


def cache_config_of(pod: SimulatedPod) -> dict[str, str]:
    """Returns the settings that the pod states in the labels of `cache_config_info`."""
    spec = pod.engines[0].spec
    return {
        "block_size": str(_BLOCK_TOKENS),
        "enable_prefix_caching": str(spec.caches_prefixes),
        "kv_cache_size_tokens": str(spec.cache_tokens),
        "num_gpu_blocks": str(spec.cache_tokens // _BLOCK_TOKENS),
    }


def _with_buckets(latencies: Latencies) -> Histogram:
    *buckets, count = map(float, accumulate(latencies.counts))
    return Histogram(latencies.total_seconds, count, _BOUNDS, buckets)


def _plain(durations: Durations) -> Histogram:
    return Histogram(durations.total_seconds, durations.count)


def _engine_sample(name: str, engine: Engine) -> EngineSample:
    counters, spec = engine.counters, engine.spec
    sample = EngineSample(
        name,
        running=engine.running,
        waiting=engine.waiting,
        deferred=engine.deferred,
        kv_usage=engine.cache_usage,
        awake=True,
        steps=counters.steps,
        prompt_tokens=counters.prompt_tokens,
        generation_tokens=int(counters.generation_tokens),
        preemptions=counters.preemptions,
        finished=sum(counters.endings.values()),
        failed=counters.endings["error"],
        aborted=0,
        cut_off=counters.endings["length"],
        empty_answers=counters.empty_answers,
        corrupted=counters.corrupted if spec.counts_nans else None,
        prefix_queries=counters.prompt_tokens if spec.caches_prefixes else 0,
        prefix_hits=counters.prefix_hits,
        kv_transfers_failed=counters.transfers_failed,
        draft_tokens=counters.draft_tokens if spec.draft_tokens else None,
        accepted_draft_tokens=int(counters.accepted_tokens) if spec.draft_tokens else None,
        queue_seconds=_with_buckets(counters.queue_time),
        first_token_seconds=_with_buckets(counters.first_token_time),
        token_gap_seconds=_with_buckets(counters.token_gap),
        prefill_seconds=_plain(counters.prefill_time),
        decode_seconds=_plain(counters.decode_time),
        request_seconds=_with_buckets(counters.request_time),
        kv_transfer_seconds=_plain(counters.transfer_time) if counters.transfer_time.count else None,
    )
    if not spec.has_latencies:
        for key in _HISTOGRAMS:
            setattr(sample, key, None)
    return sample


def render_pod(model: str, pod: SimulatedPod) -> str:
    sample = sample_of(pod)
    handler = "/v1/embeddings" if pod.engines[0].spec.is_embedding else "/v1/chat/completions"
    statuses = {"2xx": sample.http_requests, "4xx": sample.http_client_errors, "5xx": sample.http_server_errors}
    series = {
        "process_open_fds": sample.open_files,
        "process_start_time_seconds": sample.started_at_seconds,
        "process_cpu_seconds_total": sample.cpu_seconds,
        f'vllm:admission_rejections_total{{model_name="{model}"}}': sample.rejected,
    }
    for status, count in statuses.items():
        series[f'http_requests_total{{handler="{handler}",method="POST",status="{status}"}}'] = count
    settings = ",".join(f'{name}="{value}"' for name, value in cache_config_of(pod).items())
    for engine, engine_sample in zip(pod.engines, sample.engines, strict=False):
        series |= _engine_series(f'engine="{engine_sample.engine}",model_name="{model}"', engine, engine_sample)
        series[f'vllm:cache_config_info{{{settings},engine="{engine_sample.engine}"}}'] = 1
    return "".join(f"{name} {value}\n" for name, value in series.items() if value is not None)


def _engine_series(labels: str, engine: Engine, sample: EngineSample) -> dict[str, float | None]:
    series = {f"vllm:{name}{{{labels}}}": getattr(sample, key) for key, name in _PLAIN.items()}
    series[f'vllm:num_requests_waiting_by_reason{{{labels},reason="deferred"}}'] = sample.deferred
    series[f'vllm:engine_sleep_state{{{labels},sleep_state="awake"}}'] = 1
    for reason, count in (engine.counters.endings | {"abort": 0}).items():
        series[f'vllm:request_success_total{{{labels},finished_reason="{reason}"}}'] = count
    for bound, answers in ((float(EMPTY_ANSWER_TOKENS), sample.empty_answers), ("+Inf", sample.finished)):
        series[f'vllm:request_generation_tokens_bucket{{{labels},le="{bound}"}}'] = answers
    for key, name in _HISTOGRAMS.items():
        if histogram := getattr(sample, key):
            buckets = [*zip(histogram.bounds, histogram.buckets, strict=True), ("+Inf", histogram.count)]
            series |= {f'vllm:{name}_bucket{{{labels},le="{bound}"}}': count for bound, count in buckets}
            series[f"vllm:{name}_count{{{labels}}}"] = histogram.count
            series[f"vllm:{name}_sum{{{labels}}}"] = histogram.sum
    return series


def render_router(deployment: Deployment) -> str:
    router, model = deployment.router, f'model_name="{deployment.model}",target_model_name="{deployment.model}"'
    pods = deployment.pods + (deployment.prefill.pods if deployment.prefill else [])
    ready = [pod for pod in pods if pod.is_up and pod.is_ready]
    lines = [f"request_total{{{model}}} {router.admitted}", f'ready_endpoints{{name="pool"}} {len(ready)}']
    lines += [f'request_error_total{{{model},error_code="{code}"}} {count}' for code, count in router.errors.items()]
    for pod in ready:
        engines = pod.engines[:1] if router.reads_first_engine_only else pod.engines
        waiting = max(engine.waiting for engine in engines)
        lines.append(f'per_endpoint_queue_size{{name="pool",model_server_endpoint="{pod.name}-rank-0"}} {waiting}')
    outcomes = {"Dispatched": router.admitted, "RejectedCapacity": router.rejected}
    lines += [f'flow_control_requests_total{{outcome="{name}"}} {count}' for name, count in outcomes.items() if count]
    lines.append(f"flow_control_queue_size{{{model}}} {len(router.queue)}")
    if router.max_in_flight:
        lines.append(f"flow_control_pool_saturation {sum(pod.clients for pod in ready) / router.max_in_flight}")
    lines.append(f"scheduler_e2e_duration_seconds_count {router.scheduling.count}")
    lines.append(f"scheduler_e2e_duration_seconds_sum {router.scheduling.total_seconds}")
    return "".join(f"llm_d_epp_{line}\n" for line in lines)


@dataclass
class Cluster:
    """A cluster whose nodes each have eight GPUs, and a pod that holds six of them."""

    allocatable: list[int] = field(default_factory=lambda: [8, 8, 8])
    pending_cards: int = 0

    def render(self) -> str:
        card, lines = 'resource="nvidia_com_gpu",unit="integer"', []
        pods = [(f"tenant-{number}", f"node-{number}", 6, "Running") for number in range(len(self.allocatable))]
        for number, cards in enumerate(self.allocatable):
            lines.append(f'kube_node_status_capacity{{node="node-{number}",{card}}} 8')
            lines.append(f'kube_node_status_allocatable{{node="node-{number}",{card}}} {cards}')
        for name, node, cards, phase in pods + [("large-0", "", self.pending_cards, "Pending")] * bool(
            self.pending_cards
        ):
            pod = f'namespace="llm",pod="{name}"'
            lines.append(f'kube_pod_container_resource_requests{{{pod},container="main",node="{node}",{card}}} {cards}')
            lines += [
                f'kube_pod_status_phase{{{pod},phase="{each}"}} {int(each == phase)}' for each in ("Pending", "Running")
            ]
        return "\n".join(lines) + "\n"
