"""Builds the smallest request that makes one engine of a server do work."""

from typing import NamedTuple

from yarl import URL

from detectors.dialects import SGLANG, TGI, VLLM, dialect_named
from detectors.samples import GroupKey, PodSample
from streams.scraping.targets import Target

_PROMPT = "Hi"
_RANK_HEADER = "X-data-parallel-rank"
# This exceeds the probe's own timeout, so that a hang always shows as a timeout and never as an HTTP status.
_HEALTH_TIMEOUT_SECONDS = 30


class Route(NamedTuple):
    url: URL
    headers: dict[str, str]
    # None for a health route.
    body: dict[str, object] | None


def routes_to(target: Target, group: GroupKey, sample: PodSample, engine: str) -> list[Route]:
    """Returns the routes to try, in order, until one is accepted.

    The list is empty if the engine cannot be addressed.
    """
    dialect, names = dialect_named(sample.dialect), [each.engine for each in sample.engines]
    url, headers = target.url, {}
    if target.more_ports:
        if sample.unscraped_ranks or len(names) != len(target.urls):
            return []
        url = target.urls[names.index(engine)]
    elif len(names) > 1:
        if not all(name.isascii() and name.isdecimal() for name in names):
            return []
        # A vLLM server that hosts only some of the ranks numbers them from its own first rank.
        headers = {_RANK_HEADER: str(int(engine) - (min(map(int, names)) if dialect is VLLM else 0))}
    if not (path := url.path.rstrip("/")).endswith("/metrics"):
        return []  # Nothing says where its API is, and a guess could reach another server behind the same proxy.
    prefix = path.removesuffix("/metrics").removesuffix("/v1")  # NVIDIA NIM has /v1/metrics.

    def route(path: str, body: dict[str, object] | None) -> Route:
        return Route(url.with_path(prefix + path, keep_query=True), headers, body)

    if dialect is TGI:
        return [route("/generate", {"inputs": _PROMPT, "parameters": {"max_new_tokens": 1}})]
    model: dict[str, object] = {"model": group.model} if group.model else {}
    requests = [
        route("/v1/completions", model | {"prompt": _PROMPT, "max_tokens": 1}),
        route("/v1/embeddings", model | {"input": _PROMPT}),
    ]
    # The health route needs no key, but cannot tell one rank from another.
    health = [route("/health_generate", None)] if dialect in (VLLM, SGLANG) and not headers else []
    if dialect is VLLM:
        health = [each._replace(url=each.url.update_query(timeout_s=_HEALTH_TIMEOUT_SECONDS)) for each in health]
    if dialect is SGLANG and group.role in ("prefill", "decode"):
        return health  # One half of a prefill and decode pair cannot serve a request by itself.
    return requests + health
