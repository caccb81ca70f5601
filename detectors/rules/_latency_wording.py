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
    Bad,
    evidence,
)

LONG_PROMPTS = "long_prompts"
ADVICE = {
    "decode": Advice(
        ("Every step has slowed: a new release or flag, throttled cards, or speculative decoding that misses more.",),
        ("Compare the start with the last rollout, and check the cards' clocks and power limits.",),
    ),
    "prefill": Advice(
        ("Prefix cache hits have fallen, or prefill itself or tokenizing has slowed.",),
        ("Check the prefix hit rate, then the step's token budget and the API server's CPU.",),
    ),
    "queue": Advice(
        ("The engines are as fast as before, but requests wait to start: more load, or less capacity.",),
        ("Add replicas, and check whether the cap or the cache was made smaller.",),
    ),
    "api_server": Advice(
        ("The API server cannot keep up before the engine: with tokenizing, images or audio, or under a CPU limit.",),
        (
            "Give the pod more CPU or more API server processes, or prepare images and audio elsewhere.",
            "The engine has room, so a higher cap or more cache will not help.",
        ),
    ),
    "router": Advice(
        ("The router is slow to pick an endpoint: a slow scoring plugin, or too little CPU.",),
        ("Find the plugin in llm_d_epp_plugin_duration_seconds, and check the router's CPU limit.",),
    ),
}


def signs(cpu: float, held: float) -> str:
    """Completes "the API server ..."."""
    seen = [f"uses {cpu:.0%} of a core"] if cpu >= api_server.FULL_CPU else []
    if held >= api_server.MIN_HELD_CLIENTS:
        seen.append(f"holds about {held:.0f} clients that the engine has yet to see")
    return " and ".join(seen) or "is behind"


def describe(facts: Facts, span: GroupSpan, cause: str) -> Bad:
    window, usual = facts.window, facts.baselines.group
    shown = span.periods[-1] if cause == "api_server" else span.whole
    gaps, firsts = comparison(usual, shown, "decode"), comparison(usual, shown, "prefill")
    cpu, held = api_server.cpu_share(shown), api_server.held_clients(shown, usual[SPARE_FILES])
    gap = f"{phrases.latency(gaps.value)} between tokens (usually {phrases.latency(gaps.reference)})"
    first = f"{phrases.latency(firsts.value)} to the first token (usually {phrases.latency(firsts.reference)})"
    state = {
        "decode": f"{gap}, and its load does not explain that",
        "api_server": f"{first}, and loses time before the engine: the API server {signs(cpu, held)}",
        "queue": f"{first}, as requests wait {phrases.latency(shown.queue_seconds)} in its queues",
        "prefill": f"{first}, with {gap}",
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
    return Bad(cause, f"{window.group} takes {state}", numbers, ADVICE[cause], since_ms, comparison=compared)


def describe_long_prompts(facts: Facts, span: GroupSpan) -> Bad:
    said, grown = describe(facts, span, "queue"), prompts.lengths(facts.baselines, span.whole)
    relief = RELIEF["prefill"].format_map(next(iter(span.by_pod)).speaks.words)
    return replace(
        said,
        cause="prefill",
        variant=LONG_PROMPTS,
        summary=f"{said.summary} behind long prompts, of {grown.value:,.0f} tokens on average "
        f"(usually {grown.reference:,.0f})",
        evidence=said.evidence | evidence(usual_prompt_tokens_per_request=grown.reference),
        advice=Advice(
            ("A client has begun to send long prompts, and the steps that compute them hold up all other requests.",),
            (FIND_LONG_PROMPTS, scale_out(facts), relief),
        ),
    )
