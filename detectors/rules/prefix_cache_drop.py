"""A group's prefix cache hit rate has fallen well below its baseline."""

import math
from statistics import median_high

from detectors import panels, readouts
from detectors.analysis.new_normal import ending
from detectors.baselines.levels import SPREADS, Level
from detectors.baselines.named import LOG_FIRST_TOKEN, Baseline, is_warm, of_period
from detectors.panels import Charts
from detectors.readouts import Look, Readout, Standing
from detectors.rule import Condition, Context, LearnedSettings, Rule
from detectors.verdicts import GROUP, Advice, Bad, Verdicts, evidence
from detectors.window.group import Window
from detectors.window.periods import JUDGED_PERIODS, MIN_REQUESTS, Period, combined

# The mix of tenants alone moves a hit rate by less than both of these.
_MIN_FALL, _MIN_FALL_SHARE = 0.15, 0.4
_EACH_PERIOD_SHARE = 0.6  # Of the margin, in every period and on the median pod, so that no burst or outlier decides.
# A hit is all or nothing for most of a prompt, so few requests make a rough rate. But no hits at all are no chance.
_MOST_CHANCE_SHARE = 0.9
_COSTLY_FACTOR = 1.25  # On the time to the first token. With less, nobody is harmed.
_PREEMPTED_SHARE = 0.05  # Healthy servers preempt now and then.
# Prefixes are kept in the blocks that running requests leave free, so it takes a cache that is both full and fuller.
_FULL_CACHE, _FULLER_CACHE = 0.7, 0.1

_HIT_RATE = Baseline("hit_rate", Level, of_period(lambda period: period.hit_rate))
_KV_USAGE = Baseline("kv_usage", Level, of_period(lambda period: period.kv_usage))

_ADVICE = {
    "preemptions": Advice(
        ("The cache is so full that running requests are preempted, which leaves no room to keep prefixes.",),
        ("Give the cache room, or add replicas.",),
    ),
    "evictions": Advice(
        ("Running requests hold more of the cache than before, so prefixes are evicted before they are used again.",),
        ("Give the cache room, offload it to host memory, or add replicas.",),
    ),
    "fewer_shared_prefixes": Advice(
        ("Prompts no longer begin alike, as when a template gains a timestamp.", "Prefix-aware routing has stopped."),
        ("Compare the start with the last change to the clients' prompts and to the router.",),
    ),
}
_BECAUSE = {
    "preemptions": "preemptions explain it",
    "evictions": "a fuller cache, and so evictions, explain it",
    "fewer_shared_prefixes": "neither evictions nor preemptions explain it",
}


def assess(window: Window, settings: LearnedSettings, context: Context) -> Verdicts:
    learned = context.baselines.group
    usual, announced = learned[_HIT_RATE], context.open_now.get(GROUP)
    by_pod = window.calm_periods(JUDGED_PERIODS)
    if not by_pod or not is_warm(usual, window.period_ms):
        return {}
    pods = [combined(periods) for periods in by_pod]
    whole = combined(pods)
    rates = [combined(same_time).hit_rate for same_time in zip(*by_pod, strict=True)]
    if whole.hit_rate is None or whole.requests < MIN_REQUESTS or None in rates:
        return {}
    share, margin = settings.margin_share(announced is not None), max(_MIN_FALL, _MIN_FALL_SHARE * usual.mean)
    margin = max(
        margin,
        min(
            SPREADS * math.sqrt(usual.mean * (1 - min(usual.mean, 1)) / whole.requests), _MOST_CHANCE_SHARE * usual.mean
        ),
    )
    typical = median_high([pod.hit_rate for pod in pods if pod.hit_rate is not None] or [whole.hit_rate])
    best = max(typical, *(rate or 0 for rate in rates))
    if usual.score(whole.hit_rate, margin) > -share or usual.score(best, margin) > -_EACH_PERIOD_SHARE * share:
        return {
            GROUP: ending(announced, "prefix_hit_rate", whole.hit_rate, usual.mean, "the hit rate", "{:.0%}".format)
        }
    cause = _cause(learned[_KV_USAGE], whole)
    usual_first_token = math.exp(learned[LOG_FIRST_TOKEN].median)
    is_costly = (whole.first_token or 0) >= _COSTLY_FACTOR * usual_first_token
    return {
        GROUP: Bad(
            cause,
            f"The prefix cache hit rate of {window.group} has fallen "
            f"from {usual.mean:.0%} to {whole.hit_rate:.0%}; {_because(cause, whole)}",
            evidence(
                prefix_hit_rate=whole.hit_rate,
                usual_prefix_hit_rate=usual.mean,
                kv_usage=whole.kv_usage,
                preemptions=whole.work["preemptions"],
                first_token_seconds=whole.first_token,
                usual_first_token_seconds=usual_first_token if whole.first_token else None,
            ),
            _ADVICE[cause],
            window.now_ms - round(pods[0].seconds * 1000),
            "warning" if is_costly or (announced and announced.severity == "warning") else "info",
        )
    }


def _because(cause: str, whole: Period) -> str:
    if cause == "fewer_shared_prefixes" and (whole.kv_usage is None or "preemptions" not in whole.work):
        return "the metrics that would show evictions or preemptions are missing"
    return _BECAUSE[cause]


def _cause(usual_usage: Level, whole: Period) -> str:
    if whole.work["preemptions"] >= _PREEMPTED_SHARE * whole.requests:
        return "preemptions"
    usage = whole.kv_usage or 0
    return "evictions" if usage >= max(_FULL_CACHE, usual_usage.mean + _FULLER_CACHE) else "fewer_shared_prefixes"


def _figures(look: Look, settings: LearnedSettings) -> str | Standing:
    if look.whole.hit_rate is None or look.whole.requests < MIN_REQUESTS:
        return Standing("no_data", f"it takes {MIN_REQUESTS} requests that look up the cache {look.span}")
    return f"the hit rate {look.span} is {look.whole.hit_rate:.0%}, against a usual {look.usual(_HIT_RATE).mean:.0%}"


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
    baselines=(_HIT_RATE, _KV_USAGE, LOG_FIRST_TOKEN),
    pauses_learning=True,
    shows=(Condition.DELAYS,),
)
