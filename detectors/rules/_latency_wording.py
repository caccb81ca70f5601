"""What `latency_regression` tells the reader of each phase."""

from dataclasses import replace

from detectors import phrases
from detectors.diagnosis import api_server, prompts
from detectors.diagnosis.facts import Facts, GroupSpan
from detectors.diagnosis.latency import SPARE_FILES, comparison
from detectors.relief import FIND_LONG_PROMPTS, RELIEF, scale_out
from detectors.stats.baselines import LOG_FIRST_TOKEN
from detectors.verdicts import (
    Advice,
    Diagnosis,
    evidence,
)

LONG_PROMPTS = "long_prompts"
ADVICE = {
    "decode": Advice(
        (
            "Every engine step has slowed. Usual causes are a new release or flag, throttled GPUs, or speculative "
            "decoding that accepts fewer tokens.",
        ),
        ("Check whether the slowdown began with the last rollout, and check the GPUs' clocks and power limits.",),
    ),
    "prefill": Advice(
        ("Prefix cache hits have fallen, or prefill itself or tokenizing has slowed.",),
        ("Check the prefix hit rate, then the token budget per step and the API server's CPU.",),
    ),
    "queue": Advice(
        (
            "The engines are as fast as before, but requests wait to start, because load has risen or capacity has "
            "fallen.",
        ),
        ("Add replicas, and check whether the cap or the cache was made smaller.",),
    ),
    "api_server": Advice(
        (
            "The API server in front of the engine cannot keep up. It is busy with tokenizing, images or audio, or "
            "is at its CPU limit.",
        ),
        (
            "Give the pod more CPU or more API server processes, or prepare images and audio elsewhere.",
            "The engine has room, so a higher cap or more cache will not help.",
        ),
    ),
    "router": Advice(
        ("The router is slow to pick an endpoint, because a scoring plugin is slow or the router has too little CPU.",),
        ("Find the plugin in llm_d_epp_plugin_duration_seconds, and check the router's CPU limit.",),
    ),
}


def signs(cpu: float, held: float) -> str:
    """Describes the evidence against the API server, as words that follow "the API server"."""
    seen = [f"uses {cpu:.0%} of a CPU core"] if cpu >= api_server.FULL_CPU else []
    if held >= api_server.MIN_HELD_CLIENTS:
        seen.append(f"holds about {held:.0f} clients whose requests have not reached the engine")
    return " and ".join(seen) or "is falling behind"


def describe(facts: Facts, span: GroupSpan, cause: str) -> Diagnosis:
    window, usual = facts.window, facts.baselines.group
    shown = span.periods[-1] if cause == "api_server" else span.whole
    gaps, firsts = comparison(usual, shown, "decode"), comparison(usual, shown, "prefill")
    cpu, held = api_server.cpu_share(shown), api_server.held_clients(shown, usual[SPARE_FILES])
    gap = f"inter-token latency is {phrases.latency(gaps.value)} (usually {phrases.latency(gaps.reference)})"
    first = f"time to first token is {phrases.latency(firsts.value)} (usually {phrases.latency(firsts.reference)})"
    state = {
        "decode": f"{gap}, and load does not explain the rise",
        "api_server": f"{first}, and the time is lost before the engine: the API server {signs(cpu, held)}",
        "queue": f"{first}, because requests wait {phrases.latency(shown.queue_seconds)} in the queue",
        "prefill": f"{first}, and {gap}",
    }[cause]
    numbers = evidence(
        token_gap_seconds=shown.token_gap,
        usual_token_gap_seconds=gaps.reference,
        first_token_seconds=shown.first_token,
        usual_first_token_seconds=firsts.reference if usual[LOG_FIRST_TOKEN].samples else None,
        queue_seconds=shown.queue_seconds,
        api_server_cpu_share=cpu if "cpu_seconds" in shown else None,
        held_clients=round(held) if cause == "api_server" and held else None,
        prompt_tokens_per_request=shown["prompt_tokens"] / shown.requests if shown.requests else None,
    )
    since_ms, compared = window.now_ms - round(span.pods[0].seconds * 1000), gaps if cause == "decode" else firsts
    return Diagnosis(cause, f"{window.group}: {state}", numbers, ADVICE[cause], since_ms, comparison=compared)


def describe_long_prompts(facts: Facts, span: GroupSpan) -> Diagnosis:
    said, grown = describe(facts, span, "queue"), prompts.lengths(facts.baselines, span.whole)
    relief = RELIEF["prefill"].format_map(next(iter(span.by_pod)).speaks.words)
    return replace(
        said,
        cause="prefill",
        variant=LONG_PROMPTS,
        summary=f"{said.summary} behind long prompts, which average {grown.value:,.0f} tokens "
        f"(usually {grown.reference:,.0f})",
        evidence=said.evidence | evidence(usual_prompt_tokens_per_request=grown.reference),
        advice=Advice(
            ("A client has begun to send long prompts, and the steps that compute them hold up all other requests.",),
            (FIND_LONG_PROMPTS, scale_out(facts), relief),
        ),
    )
