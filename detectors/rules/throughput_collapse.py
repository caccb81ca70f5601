"""An engine has work and still steps, but yields a small fraction of its usual tokens."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from typing import Annotated

from annotated_types import Gt, Le

from detectors import panels, readouts
from detectors.diagnosis.facts import Facts
from detectors.diagnosis.queue import is_running_dry, longest_queue
from detectors.panels import Charts
from detectors.readouts import Readout, Requirement
from detectors.rule import Condition, Context, LearnedSettings, Rule, Seconds, Yield
from detectors.scales import AFTERMATH_MS, MOST, SEVERAL
from detectors.stats.baselines import Baseline, Learned
from detectors.stats.models import SHORT_MEMORY, FadingNormal
from detectors.stats.noise import FEW_EVENTS
from detectors.stats.trends import MIN_READINGS
from detectors.verdicts import (
    FINE,
    SHARE_TO_STAY,
    Advice,
    Assessment,
    Comparison,
    Diagnosis,
    RuleState,
    Verdict,
    Within,
    evidence,
)
from detectors.window.periods import JUDGED_PERIODS, MIN_REQUESTS, SHORT_PERIODS, Period, combined
from detectors.window.pod import PodHistory
from detectors.window.series import known


@dataclass(frozen=True)
class Settings(LearnedSettings):
    fraction: Annotated[float, Gt(0), Le(0.5)] = 0.25
    critical_seconds: Seconds = 150.0


_PREFILL_CACHE_RISE = 1.25  # Decoding alone fills the cache more slowly.
_FULL_ENGINE = ("concurrency_cap", "kv_cache", "capacity")
_SEEN_AT = "seen_at_ms"
_ADVICE = {
    "deferred": Advice(
        ("Most requests are deferred, and the scheduler spends its time on them: a KV transfer path is failing.",),
        ("Check the prefill pods, the connector's log and the network between them. Route around this pod.",),
    ),
    "preemptions": Advice(
        ("The cache is so full that the engine recomputes more than it produces.",),
        ("Shed load from the pod, then give its cache more memory. Do not raise {cap}.",),
    ),
    "slow_steps": Advice(
        (
            "Each step takes many times longer than usual. Usual causes are a throttled or failing GPU, a slow link, "
            "or swapping on the host.",
        ),
        ("Take the pod out of rotation. Check its GPU's clocks and errors, its links, and the host's memory.",),
    ),
}


def _while_busy(name: str, rate: Callable[[Period], float]) -> Baseline[FadingNormal]:
    """Makes a baseline that learns only from busy periods. A mostly idle pod does not show what it can do."""

    def measure(period: Period) -> float | None:
        return rate(period) if period["generation_tokens"] and period.in_flight >= 1 / 2 else None

    return Baseline(name, FadingNormal, measure, "pod", SHORT_MEMORY, min_requests=0)


def _tokens_per_second(period: Period) -> float:
    return period["generation_tokens"] / period.seconds


_TOKENS = _while_busy("pod_tokens_per_second", _tokens_per_second)
_PROMPTS = _while_busy("pod_prompt_tokens_per_second", lambda period: period["prompt_tokens"] / period.seconds)
_TOKENS_PER_REQUEST = _while_busy(
    "pod_tokens_per_request_second", lambda each: _tokens_per_second(each) / each.in_flight
)
_OF_PODS = (_TOKENS, _PROMPTS, _TOKENS_PER_REQUEST)
_OF_MEAN_POD = tuple(replace(each, source="group") for each in _OF_PODS)


def assess(facts: Facts, settings: Settings, context: Context) -> Assessment:
    window, verdicts = facts.window, {}
    if context.open_now:
        context.remember(window, _SEEN_AT, [window.now_ms])
    # A pod that replaces one with this fault must not learn the fault as its own normal.
    is_under_way = any(window.now_ms - at_ms <= AFTERMATH_MS for at_ms in context.recall(window, _SEEN_AT))
    for pod in window.answering:
        usual = facts.baselines.of_pod(pod.name)
        # The margin is so wide that a rough mean will do.
        if usual[_TOKENS].samples < JUDGED_PERIODS:
            usual = facts.baselines.group if is_under_way else usual
        if usual[_TOKENS].samples >= JUDGED_PERIODS and (periods := pod.periods.last(SHORT_PERIODS, window.now_ms)):
            verdicts[pod.subject] = _assess_pod(facts, pod, periods, usual, settings, context.open_now.get(pod.subject))
    return verdicts


def _assess_pod(
    facts: Facts, pod: PodHistory, periods: list[Period], usual: Learned, settings: Settings, open_as: Diagnosis | None
) -> Verdict | None:
    usual_rate, latest = usual[_TOKENS].mean, _tokens_per_second(periods[-1])
    if "generation_tokens" not in periods[-1]:
        return None
    # However sensitive the rule is, a usual dip is no collapse.
    if latest > MOST * usual_rate and open_as is None:
        return FINE
    # One long prompt can take up a single period, so both must be slow.
    shares = [_share_of_usual(usual, period) for period in periods]
    share, fraction = max(known(shares), default=0.0), settings.fraction ** (1 / settings.sensitivity)
    if share > min(fraction / SHARE_TO_STAY, MOST):
        return Within(Comparison(latest, usual_rate), "throughput", "tokens_per_second", "{:.1f} tokens/s".format)
    # A lull shows no recovery. No tokens at all are a stall or a lone prefill, which engine_stall tells apart.
    if None in shares or not all(period["generation_tokens"] for period in periods):
        return None
    both, now_ms = combined(periods), facts.window.now_ms
    since_ms = open_as.since_ms if open_as else now_ms - round(both.seconds * 1000)
    rate, running, waiting = _tokens_per_second(both), both["running"] / both.seconds, both["waiting"] / both.seconds
    queue = longest_queue(facts, [pod])
    cause = "deferred" if queue and queue.admission.bottleneck == "deferred" else "slow_steps"
    if both["preemptions"] > max(both["finished"], FEW_EVENTS):
        cause = "preemptions"
    # Where the few running requests keep their pace, the fault is in what limits admission, and the queue tells of it.
    keeps_pace = bool(running) and rate / running >= usual[_TOKENS_PER_REQUEST].mean / 2
    is_limited = keeps_pace and queue is not None and queue.admission.bottleneck in _FULL_ENGINE
    return Diagnosis(
        cause,
        f"{pod.name} generates {rate:.1f} tokens/s (usually {usual_rate:.0f}), "
        f"with about {running:.0f} requests running and {waiting:.0f} waiting",
        evidence(tokens_per_second=rate, usual_tokens_per_second=usual_rate, running=running, waiting=waiting),
        _ADVICE[cause].worded(pod.speaks.words),
        since_ms,
        "critical" if now_ms - since_ms >= settings.critical_seconds * 1000 else "warning",
        bottleneck="kv_cache" if cause == "preemptions" else None,
        comparison=Comparison(rate, usual_rate),
        excess=fraction / share,
        may_open=_was_surely_busy(facts, pod, usual, fraction)
        and not is_limited
        and not (_is_busy_with_prompts(pod, usual, both) or (cause == "deferred" and is_running_dry(pod.series))),
    )


def _was_surely_busy(facts: Facts, pod: PodHistory, usual: Learned, fraction: float) -> bool:
    """Whether the pod really had work while it was slow.

    A gauge is one instant. Rare scrapes of thin traffic can each catch a request or two, with idle time between.
    """
    slow = list(takewhile(lambda each: (_share_of_usual(usual, each) or 1) <= fraction, reversed(pod.periods.kept)))
    sightings = sum(each["running"] + each["waiting"] for each in slow) * 1000 / facts.window.interval_ms
    return sightings >= MIN_REQUESTS or any(each["token_gap_seconds_count"] for each in slow)


def _share_of_usual(usual: Learned, period: Period) -> float | None:
    """Returns the output as a share of the usual, in all or for each request, whichever is more.

    Few tokens in all are only little traffic. Returns None if there was too little work to show a collapse.
    """
    in_flight, rate = period.in_flight, _tokens_per_second(period)
    if period["token_gap_seconds_count"] and not period["waiting"] and in_flight <= SEVERAL:
        # A scrape can catch one short request by chance. The gaps between tokens add up to about half the true time.
        in_flight = min(in_flight, 2 * period["token_gap_seconds_sum"] / period.seconds)
    for_each = rate / in_flight / usual[_TOKENS_PER_REQUEST].mean if in_flight else math.inf if rate else 0.0
    share = max(rate / usual[_TOKENS].mean, for_each)
    return share if in_flight >= 1 or share > MOST else None


def _is_busy_with_prompts(pod: PodHistory, usual: Learned, period: Period) -> bool:
    if period["prompt_tokens"] / period.seconds > usual[_PROMPTS].mean:
        return True
    # A long prompt is counted only at its end. Until then the cache rises with no more requests running.
    series = pod.series
    start = series.start_of_last(round(period.seconds * 1000), MIN_READINGS)
    usage = known(series.since("kv_usage", start))
    has_risen = len(usage) >= MIN_READINGS and all(after > before for before, after in pairwise(usage))
    return has_risen and series.running[-1] <= series.running[start] and usage[-1] > _PREFILL_CACHE_RISE * usage[0]


def _figures(facts: Facts, settings: Settings) -> RuleState:
    lately = [(facts.baselines.of_pod(name), period) for name, period in readouts.lately(facts).items()]
    usual = sum(learned[_TOKENS].mean for learned, _ in lately)
    now, fraction = (
        sum(_tokens_per_second(period) for _, period in lately),
        settings.fraction ** (1 / settings.sensitivity),
    )
    shares = known(_share_of_usual(*each) for each in lately if each[0][_TOKENS].samples >= JUDGED_PERIODS)
    is_any_slow, lasts = any(share <= fraction for share in shares), readouts.of_periods(facts, SHORT_PERIODS)
    return readouts.against_threshold(
        f"throughput is {now:.0f} tokens/s {readouts.span(facts)}, and usually {usual:.0f} when busy",
        f"a pod under {fraction:.0%} of its usual rate",
        is_any_slow or now < fraction * usual,
        Requirement("low traffic explains it, since no pod is that slow per request", is_any_slow),
        Requirement(f"the pod must be that slow for {lasts}, and not because of long prompts or a full engine"),
    )


RULE = Rule(
    "throughput_collapse",
    title="Throughput collapsed",
    noun="throughput collapse",
    may_be_its_node=True,
    may_be_its_gpu=True,
    slow_gpu_causes=("slow_steps",),
    defaults=Settings(),
    assess=assess,
    readout=Readout(
        _figures,
        (
            readouts.series("generation_tokens"),
            readouts.periods(SHORT_PERIODS),
            readouts.learned(_TOKENS, JUDGED_PERIODS),
        ),
    ),
    charts=Charts(
        (panels.TOKENS, panels.RUNNING, panels.GAP, panels.WAITING, *panels.GPU),
        {
            "deferred": (panels.TOKENS, panels.DEFERRED, panels.RUNNING, panels.WAITING),
            "preemptions": (panels.TOKENS, panels.PREEMPTIONS, panels.CACHE, panels.RUNNING),
        },
    ),
    resolve_after_ms=30_000,
    is_periodic=True,
    baselines=(*_OF_PODS, *_OF_MEAN_POD),
    about_queues=("deferred",),
    pauses_learning=True,
    shows=(Condition.SERVES_LESS, Condition.DELAYS),
    yields=(Yield((Condition.STALLED,), "supersede", ("deferred",)),),
)
