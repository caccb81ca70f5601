"""A group's prefix cache hit rate has fallen well below its baseline."""

import math

from detectors import panels, readouts
from detectors.diagnosis import prompts
from detectors.diagnosis.facts import Facts, group_span
from detectors.panels import Charts
from detectors.readouts import Readout
from detectors.rule import Condition, Context, LearnedSettings, Rule
from detectors.scales import SLIGHT
from detectors.stats.baselines import LOG_FIRST_TOKEN, Baseline, is_warm
from detectors.stats.departure import Reference, departure, furthest
from detectors.stats.models import FadingNormal, LongMemory
from detectors.stats.noise import margin_of_fall, share_error
from detectors.verdicts import (
    GROUP,
    SHARE_TO_STAY,
    Advice,
    Assessment,
    Comparison,
    Diagnosis,
    RuleState,
    Within,
    evidence,
)
from detectors.window.periods import JUDGED_PERIODS, MIN_REQUESTS, Period

# The mix of tenants alone moves a hit rate by less than both of these.
_MIN_FALL, _MIN_FALL_SHARE = 0.15, 0.4
_COSTLY_FACTOR = 1.25  # If time to first token rises by a smaller factor, nobody is harmed.
_PREEMPTED_SHARE = 0.05  # Healthy servers preempt now and then.
# Prefixes are kept in the blocks that running requests leave free, so it takes a cache that is both full and fuller.
_FULL_CACHE = 0.7

_HIT_RATE = Baseline("hit_rate", FadingNormal, lambda period: period.hit_rate)
_EARLIER_HIT_RATE = Baseline("earlier_hit_rate", LongMemory, lambda period: period.hit_rate)
_KV_USAGE = Baseline("kv_usage", FadingNormal, lambda period: period.kv_usage)

_ADVICE = {
    "preemptions": Advice(
        ("The cache is so full that running requests are preempted, which leaves no room to keep prefixes.",),
        ("Give the cache more memory, or add replicas.",),
    ),
    "evictions": Advice(
        ("Running requests hold more of the cache than before, so prefixes are evicted before they are used again.",),
        ("Give the cache more memory, offload it to host memory, or add replicas.",),
    ),
    "fewer_shared_prefixes": Advice(
        (
            "Prompts no longer share a prefix, as when a template gains a timestamp.",
            "Prefix-aware routing has stopped.",
        ),
        ("Check whether the drop began with the last change to the clients' prompts or to the router.",),
    ),
}
_BECAUSE = {
    "preemptions": "preemptions explain the drop",
    "evictions": "the cache is fuller, so evictions explain the drop",
    "fewer_shared_prefixes": "neither evictions nor preemptions explain the drop",
}


def assess(facts: Facts, settings: LearnedSettings, context: Context) -> Assessment:
    window, learned, span = facts.window, facts.baselines.group, group_span(facts)
    if span is None or not is_warm(learned[_HIT_RATE], window.period_ms):
        return {}
    whole, rate = span.whole, span.whole.hit_rate
    if rate is None or whole.requests < MIN_REQUESTS:
        return {}

    def fall_from(usual: Reference) -> float:
        # A hit is all or nothing for most of a prompt, so few requests make a rough rate.
        least = max(_MIN_FALL, _MIN_FALL_SHARE * usual.value)
        margin = margin_of_fall(usual.value, least, share_error(usual.value, whole.requests))
        return departure(
            span, lambda p: None if p.hit_rate is None else usual.fall(p.hit_rate, margin), settings.sensitivity
        )

    references = (learned[_HIT_RATE].reference, learned[_EARLIER_HIT_RATE].reference)
    excess, usual = furthest((fall_from(each), each) for each in references)
    if excess < SHARE_TO_STAY:
        return {
            GROUP: Within(Comparison(rate, learned[_HIT_RATE].mean), "the hit rate", "prefix_hit_rate", "{:.0%}".format)
        }
    cause, usual_first_token = _cause(learned[_KV_USAGE], whole), math.exp(learned[LOG_FIRST_TOKEN].median)
    said = Diagnosis(
        cause,
        f"The prefix cache hit rate of {window.group} has fallen from {usual.value:.0%} to {rate:.0%}; "
        f"{_because(cause, whole)}",
        evidence(
            prefix_hit_rate=rate,
            usual_prefix_hit_rate=usual.value,
            kv_usage=whole.kv_usage,
            preemptions=whole["preemptions"],
            first_token_seconds=whole.first_token,
            usual_first_token_seconds=usual_first_token if whole.first_token else None,
        ),
        _ADVICE[cause],
        window.now_ms - round(span.pods[0].seconds * 1000),
        "warning" if (whole.first_token or 0) >= _COSTLY_FACTOR * usual_first_token else "info",
        bottleneck=None if cause == "fewer_shared_prefixes" else "kv_cache",
        comparison=Comparison(rate, usual.value),
        excess=excess,
        # Much longer prompts dilute the rate, though the same prefixes are hit as before.
        may_open=all(period.hit_rate is not None for period in span.periods)
        and prompts.growth_excess(facts.baselines, whole) < 1,
    )
    return {GROUP: said}


def _because(cause: str, whole: Period) -> str:
    if cause == "fewer_shared_prefixes" and (whole.kv_usage is None or "preemptions" not in whole):
        return "the metrics that would show evictions or preemptions are missing"
    return _BECAUSE[cause]


def _cause(usual_usage: FadingNormal, whole: Period) -> str:
    if whole["preemptions"] >= _PREEMPTED_SHARE * whole.requests:
        return "preemptions"
    usage = whole.kv_usage or 0
    return "evictions" if usage >= max(_FULL_CACHE, usual_usage.mean + SLIGHT) else "fewer_shared_prefixes"


def _figures(facts: Facts, settings: LearnedSettings) -> str | RuleState:
    whole, usual = readouts.whole(facts), facts.baselines.group[_HIT_RATE].mean
    if whole.hit_rate is None or whole.requests < MIN_REQUESTS:
        return RuleState(
            "no_data", f"fewer than {MIN_REQUESTS} requests looked up the prefix cache {readouts.span(facts)}"
        )
    return f"the hit rate {readouts.span(facts)} is {whole.hit_rate:.0%} (usually {usual:.0%})"


RULE = Rule(
    "prefix_cache_drop",
    title="Prefix cache hits down",
    noun="fall in prefix cache hits",
    defaults=LearnedSettings(),
    assess=assess,
    readout=Readout(
        _figures, (readouts.series("prefix_queries"), readouts.periods(JUDGED_PERIODS), readouts.learned(_HIT_RATE))
    ),
    charts=Charts(
        (
            panels.HITS.for_whole_group().against("usual_prefix_hit_rate"),
            panels.FIRST_TOKEN,
            panels.CACHE,
            panels.PREEMPTIONS,
        )
    ),
    resolve_after_ms=30_000,
    is_periodic=True,
    baselines=(_HIT_RATE, _EARLIER_HIT_RATE, _KV_USAGE, LOG_FIRST_TOKEN, prompts.LOG_PROMPT_LENGTH),
    pauses_learning=True,
    shows=(Condition.DELAYS,),
)
