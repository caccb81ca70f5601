"""What every finding about a queue or a full cache says of its bottleneck: the evidence, the cause and the advice."""

from statistics import fmean

from detectors import phrases
from detectors.diagnosis.bottleneck import Admission
from detectors.diagnosis.facts import Facts
from detectors.diagnosis.prompts import grown_prompts
from detectors.diagnosis.queue import queueing_pods
from detectors.diagnosis.workload import workload_of
from detectors.planning.capacity import serving_pods
from detectors.verdicts import Advice, Bottleneck
from detectors.window.pod import PodHistory

_CAUSES: dict[Bottleneck, str] = {
    "concurrency_cap": "The engine runs as many requests as its cap allows, while its cache has room for more.",
    "kv_cache": (
        "The KV cache is too small for these requests, so they wait for free blocks although the concurrency cap is "
        "not reached."
    ),
    "prefill": "Long prompts use up each step's token budget, so few requests can start.",
    "capacity": (
        "The engine is at its concurrency cap and its cache is full, so it gets more requests than it can serve."
    ),
    "deferred": "Requests wait for something other than capacity: a KV transfer or offload, a grammar or a LoRA slot.",
    "unknown": "There is no sign of the concurrency cap, a full cache, long prompts or deferred requests.",
}
# The change that lifts each limit. The places in braces take a server's own names for its options.
RELIEF: dict[Bottleneck, str] = {
    "concurrency_cap": "Raise {cap}, and watch cache use and inter-token latency as you do.",
    "kv_cache": (
        "Make room in the cache with a shorter {context_limit}, a quantized cache ({quantized_cache}) or more shards. "
        "Do not raise {cap}: that only adds preemptions."
    ),
    "prefill": "Raise the token budget per step ({token_budget}), or reuse prefixes with prefix-aware routing.",
    "capacity": "Set a queue limit or a timeout, so that an overload turns requests away instead of delaying them all.",
    "deferred": (
        "Check the KV transfer path: the prefill pods or the offload store, the connector's log and the network."
    ),
    "unknown": (
        "Check whether engine steps have slowed, because of a throttled GPU, a starved CPU, or a slow rank that "
        "others wait for."
    ),
}
FIND_LONG_PROMPTS = "Find the client that sends the long prompts, and limit it or route it to pods of its own."
_OTHER_DEFERRALS = "Look for slow grammar compilation, and compare {adapter_limit} with the adapters in use."
_MOVE_PREFILL = " Or move prefill to pods of its own."


def advice_for(facts: Facts, pod: PodHistory, bottleneck: Bottleneck) -> Advice:
    """Leads with what can be done now. The change that needs a deployment comes second."""
    if bottleneck == "deferred":
        return Advice((_CAUSES[bottleneck],), (RELIEF[bottleneck], _OTHER_DEFERRALS)).worded(pod.speaks.words)
    if len(facts.window.answering) > 1 and queueing_pods(facts) == [pod]:
        now = (
            f"Route new requests away from {pod.name}, and compare its traffic and flags with those of its less busy "
            "peers."
        )
    else:
        now = scale_out(facts)
    cause, relief = _CAUSES[bottleneck], RELIEF[bottleneck].format_map(pod.speaks.words)
    relief += _MOVE_PREFILL if bottleneck == "prefill" and facts.window.group.role != "prefill" else ""
    if grown := grown_prompts(facts):
        prompts = f"Prompts have grown from {grown.reference:,.0f} to {grown.value:,.0f} tokens on average."
        return Advice((prompts, cause), (FIND_LONG_PROMPTS, now, relief))
    return Advice((cause,), (now, relief))


def scale_out(facts: Facts) -> str:
    """Advises more replicas. The number is the status's, and is left out while the group's limit is unknown."""
    sizing, totals = facts.baselines.service.sizing, facts.window.totals
    if workload_of(facts) and totals.waiting[-1]:
        # Such clients send as much as is served, so their rate says nothing of what they need.
        each = fmean(pod.server.running[-1] for pod in facts.window.answering)
        runs = f"each replica runs {each:.0f} of the {totals.running[-1]:.0f} running requests"
        return f"Add replicas, or have the clients send fewer requests at once: {runs}."
    more = sizing.needed - len(serving_pods(facts)) if sizing.estimate else 0
    return f"Add {phrases.counted(more, 'replica') if more > 0 else 'replicas'}, or shed load."


def because(bottleneck: Bottleneck, found: Admission) -> str:
    """Returns the end of a summary. It is empty if today's figures no longer show the bottleneck that was named."""
    if bottleneck != found.bottleneck and not (bottleneck == "deferred" and found.deferred_share):
        return ""
    cache = "unknown KV cache use" if found.kv_usage is None else f"the KV cache {found.kv_usage:.0%} full"
    running = f"about {phrases.counted(found.running, 'request')} running"
    match bottleneck:
        case "concurrency_cap":
            return f": the engine is at its cap of {found.cap:.0f} running requests, with {cache}"
        case "capacity":
            return f": the engine is at its cap of {found.cap:.0f} running requests and low on cache, with {cache}"
        case "kv_cache" if found.cache_needed:
            return f": its KV cache is filling up, and these requests need {found.cache_needed:.1f} times its size"
        case "kv_cache":
            preempted = [phrases.counted(found.preemptions, "preemption")] if found.preemptions else []
            return f": the bottleneck is cache space, with {phrases.listed([cache, running, *preempted])}"
        case "prefill":
            prompts = f"{found.prompt_share or 1:.0%} of the tokens are prompt tokens"
            return f": the bottleneck is prefill ({prompts}), with {running} and {cache}"
        case "deferred":
            return f": {found.deferred_share:.0%} of the waiting requests are deferred"
        case "unknown":
            return f": the metrics do not show the bottleneck, with {running} and {cache}"
