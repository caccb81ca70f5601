"""Each model server's names for the signals, its quirks, and its words for advice. A new server is one more table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Metric(NamedTuple):
    """A metric's name, and the values that some of its labels must have. "" is a missing label."""

    name: str
    where: Mapping[str, tuple[str, ...]] = {}
    # Whether it is a further part of its signal, and not another name for the whole.
    is_added: bool = False


@dataclass(frozen=True)
class Dialect:
    name: str
    prefixes: tuple[str, ...]
    # The metrics of each signal. Of several prefixes or names, the first found is used, and the added ones go on top.
    metrics: Mapping[str, tuple[Metric, ...]]
    # The server's words for the places marked {like_this} in the rules' advice.
    words: Mapping[str, str]
    model_labels: tuple[str, ...] = ("model_name",)
    engine_label: str = "engine"
    # How long an idle engine's gauges may still show its last batch.
    stale_gauges_ms: int = 0
    # A label whose value says that the server only prefills or only decodes.
    role_label: str | None = None
    # Engines' signals that it counts once for all of its engines.
    of_all_engines: tuple[str, ...] = ()
    # Counters that appear with their first event: each is 0 where the signal beside it is there.
    zero_beside: Mapping[str, str] = field(default_factory=dict)
    # A series that it has from its start, if its gauges appear only with its first request.
    start_metric: str | None = None


def _named(*names: str) -> tuple[Metric, ...]:
    return tuple(Metric(name) for name in names)


def _added(*names: str) -> tuple[Metric, ...]:
    return tuple(Metric(name, is_added=True) for name in names)


# Other routes, such as /v1/models and /tokenize, answer without the engine.
INFERENCE_ROUTES = (
    "/v1/completions",
    "/v1/chat/completions",
    "/v1/responses",
    "/v1/messages",
    "/v1/embeddings",
    "/v1/audio/transcriptions",
    "/invocations",
    "/generate",
    "/v1/chat/completions/batch",
    "/v1/audio/translations",
    "/inference/v1/generate",
    "/rerank",
    "/v1/rerank",
    "/v2/rerank",
    "/score",
    "/v1/score",
    "/classify",
    "/pooling",
    "/v2/embed",
)


_STATUSES = {
    "http_requests": ("2xx", "200"),
    "http_client_errors": ("4xx", *map(str, range(400, 499))),
    "http_server_errors": ("5xx", *map(str, range(500, 600))),
}


def _by_status(name: str, route_label: str, status_label: str) -> dict[str, tuple[Metric, ...]]:
    return {
        signal: (Metric(name, {route_label: INFERENCE_ROUTES, status_label: statuses}),)
        for signal, statuses in _STATUSES.items()
    }


VLLM = Dialect(
    name="vllm",
    prefixes=("vllm:", "vllm_", "kserve_vllm:", "ray_vllm:", "ray_vllm_", ""),
    metrics={
        "running": _named("num_requests_running"),
        "waiting": _named("num_requests_waiting"),
        "deferred": (Metric("num_requests_waiting_by_reason", {"reason": ("deferred",)}),),
        "kv_usage": _named("kv_cache_usage_perc", "gpu_cache_usage_perc"),
        "max_running": _named("num_request_max"),  # NVIDIA NIM only
        "awake": (Metric("engine_sleep_state", {"sleep_state": ("awake",)}),),
        "steps": _named("iteration_tokens_total_count"),
        "prompt_tokens": _named("prompt_tokens_total"),
        "generation_tokens": _named("generation_tokens_total"),
        "preemptions": _named("num_preemptions_total"),
        "finished": _named("request_success_total"),
        "failed": (Metric("request_success_total", {"finished_reason": ("error",)}),),
        "aborted": (Metric("request_success_total", {"finished_reason": ("abort",)}),),
        "cut_off": (Metric("request_success_total", {"finished_reason": ("length", "repetition")}),),
        "empty_answers": (Metric("request_generation_tokens_bucket", {"le": ("2.0", "2")}),),
        "corrupted": _named("corrupted_requests_total"),
        "prefix_queries": _named("prefix_cache_queries_total", "gpu_prefix_cache_queries_total"),
        "prefix_hits": _named("prefix_cache_hits_total", "gpu_prefix_cache_hits_total"),
        "kv_transfers_failed": (
            *_named("nixl_num_failed_transfers_total"),
            # Mooncake counts the sender's failures and the receiver's apart.
            *_added("mooncake_num_failed_transfers_total", "mooncake_num_failed_recvs_total"),
        ),
        "kv_notifications_failed": _named("nixl_num_failed_notifications_total"),
        "draft_tokens": _named("spec_decode_num_draft_tokens_total"),
        "accepted_draft_tokens": _named("spec_decode_num_accepted_tokens_total"),
        "queue_seconds": _named("request_queue_time_seconds", "time_in_queue_requests"),
        "first_token_seconds": _named("time_to_first_token_seconds"),
        "token_gap_seconds": _named("inter_token_latency_seconds", "time_per_output_token_seconds"),
        "prefill_seconds": _named("request_prefill_time_seconds"),
        "decode_seconds": _named("request_decode_time_seconds"),
        "request_seconds": _named("e2e_request_latency_seconds"),
        "kv_transfer_seconds": _named("nixl_xfer_time_seconds", "mooncake_xfer_time_seconds"),
        "rejected": _named("admission_rejections_total"),
    },
    words={
        "cap": "--max-num-seqs",
        "context_limit": "--max-model-len",
        "quantized_cache": "--kv-cache-dtype fp8",
        "token_budget": "--max-num-batched-tokens",
        "adapter_limit": "--max-loras",
    },
)

SGLANG = Dialect(
    name="sglang",
    prefixes=("sglang:", "sglang_"),
    metrics={
        "running": _named("num_running_reqs"),
        "waiting": (
            *_named("num_queue_reqs"),
            # A pod that only prefills or only decodes keeps most of its queue in these.
            *_added(
                "num_prefill_bootstrap_queue_reqs", "num_decode_prealloc_queue_reqs", "num_decode_transfer_queue_reqs"
            ),
        ),
        "deferred": _named("num_decode_transfer_queue_reqs"),
        "kv_usage": _named("token_usage"),
        # Not generation_tokens_total: it moves only when a request ends, which would look like a stall.
        "generation_tokens": (Metric("realtime_tokens_total", {"mode": ("decode", "")}),),
        "prompt_tokens": (Metric("realtime_tokens_total", {"mode": ("prefill_compute", "prefill_cache", "prefill")}),),
        "preemptions": _named("num_retracted_requests_total"),
        "queue_seconds": _named("queue_time_seconds"),
        "first_token_seconds": _named("time_to_first_token_seconds"),
        "token_gap_seconds": _named("inter_token_latency_seconds", "time_per_output_token_seconds"),
        "request_seconds": _named("e2e_request_latency_seconds"),
        "finished": _named("num_requests_total"),
        # Both move when a request ends, so their ratio is true.
        "prefix_queries": _named("prompt_tokens_total"),
        "prefix_hits": _named("cached_tokens_total"),
        "accepted_length": _named("spec_accept_length"),
        "kv_transfers_failed": _named("num_transfer_failed_reqs_total"),
        **_by_status("http_responses_total", "endpoint", "status_code"),
    },
    words={
        "cap": "--max-running-requests",
        "context_limit": "--context-length",
        "quantized_cache": "--kv-cache-dtype fp8_e5m2",
        "token_budget": "--chunked-prefill-size",
        "adapter_limit": "--max-device-loras (formerly --max-loras-per-batch)",
    },
    model_labels=("model_name", "name"),
    engine_label="dp_rank",
    stale_gauges_ms=31_000,  # It refreshes them every 30 s.
    role_label="engine_type",
    of_all_engines=(
        "first_token_seconds",
        "token_gap_seconds",
        "request_seconds",
        "finished",
        "prefix_queries",
        "prefix_hits",
    ),
    # A prefill pod never decodes.
    zero_beside={
        "generation_tokens": "prompt_tokens",
        "prefix_hits": "prefix_queries",
        "kv_transfers_failed": "running",
    },
)

TGI = Dialect(
    name="tgi",
    prefixes=("tgi_",),
    metrics={
        "running": _named("batch_current_size"),
        "waiting": _named("queue_size"),
        "steps": _named("batch_inference_success", "batch_inference_success_total"),
        "finished": _named("request_success", "request_success_total"),
        "queue_seconds": _named("request_queue_duration"),
        "request_seconds": _named("request_duration"),
    },
    words={
        "cap": "--max-batch-size",
        "context_limit": "--max-total-tokens",
        "quantized_cache": "--kv-cache-dtype fp8_e5m2",
        "token_budget": "--max-batch-prefill-tokens",
        "adapter_limit": "--lora-adapters",
    },
    start_metric="batch_max_total_tokens",
)

LLAMA_CPP = Dialect(
    name="llama.cpp",
    prefixes=("llamacpp:", "llamacpp_"),
    metrics={
        "running": _named("requests_processing"),
        "waiting": _named("requests_deferred"),
        # Not tokens_predicted_total: it moves only when a request ends, which would look like a stall.
        "steps": _named("n_decode_total"),
        "prompt_tokens": _named("prompt_tokens_total"),
    },
    words={
        "cap": "--parallel",
        "context_limit": "--ctx-size",
        "quantized_cache": "--cache-type-k q8_0",
        "token_budget": "--batch-size",
        "adapter_limit": "--lora",
    },
)

DIALECTS = (VLLM, SGLANG, TGI, LLAMA_CPP)
GAUGE_LAG_MS = max(dialect.stale_gauges_ms for dialect in DIALECTS)


def dialect_named(name: str | None) -> Dialect:
    """Returns the dialect of that name, or vLLM's if only a later release knows the name."""
    return next((dialect for dialect in DIALECTS if dialect.name == name), VLLM)


# These have no prefix, and are the same for every server.
PROCESS_METRICS = {
    "open_files": _named("process_open_fds"),
    "started_at_seconds": _named("process_start_time_seconds"),
    "cpu_seconds": _named("process_cpu_seconds_total"),
    **_by_status("http_requests_total", "handler", "status"),
}
