"""A pod's queue rises steadily, alone or with most of a large group's."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median, median_low
from typing import Annotated

from annotated_types import Ge, Le

from detectors import panels, phrases, readouts
from detectors.analysis.bottleneck import MOSTLY_DEFERRED, Bottleneck, find_bottleneck
from detectors.analysis.trend import has_drained, is_rising, queue_start, slope_per_second
from detectors.analysis.waiting import (
    MIN_DEPARTURES,
    UNPROVEN_WAIT_FACTOR,
    abandoned_share,
    departures,
    dispersion,
    is_running_dry,
)
from detectors.panels import Charts, Measure, Panel
from detectors.readouts import Look, Readout, Standing
from detectors.rule import Condition, Context, Merging, Rule, RuleSettings, Seconds, Yield
from detectors.verdicts import (
    FINE,
    NEARLY_BAD,
    Advice,
    Bad,
    Evidence,
    Subject,
    Verdict,
    Verdicts,
    evidence,
)
from detectors.window.group import LARGE_GROUP_PODS, Window
from detectors.window.pod import PodHistory
from detectors.window.series import Series, increase, known


@dataclass(frozen=True)
class Settings(RuleSettings):
    rising_seconds: Annotated[float, Ge(10), Le(150)] = 45.0
    min_waiting: Annotated[float, Ge(3), Le(1e9)] = 10.0
    critical_wait_seconds: Seconds = 120.0
    # No vLLM metric gives it. Left out, it is inferred from where `running` levels off.
    max_num_seqs: Annotated[int, Ge(1), Le(1_000_000)] | None = None


_RECENT_MS = 60_000  # For rates: long enough to hold a few finished requests.
_MAX_PEERS_NAMED = 10  # With more, they are one incident.
_GROWTH_DEVIATIONS = 2  # A level queue swings by the square root of its depth.
_CUT_SHORT_SHARE = 0.5  # Of the requests. Healthy clients abort up to a quarter.
_SLOW_GAP_FACTOR = 2  # Against its peers. A full batch alone seldom slows steps this much.
_SLOW_POD_SECONDS = 120  # Long enough for a comparison with its peers to name a slow pod.
_FILLING_DEPTH = 2  # A busy engine often has one request waiting for its next step.
_REJECTING_SHARE = 1 / 3  # Of the readings. Fewer are a burst that the limit has absorbed.
_SHARE_TO_STAY_CRITICAL = 0.5  # So that a wait near the limit does not page over and over.
_NOT_ADMITTING = ("unknown", "deferred")
_FULL_ENGINE = ("concurrency_cap", "kv_cache", "capacity", "unknown")

_ADVICE = {
    "concurrency_cap": Advice(
        ("The engine runs as many requests as its cap allows, while its cache has room for more.",),
        ("Raise {cap}, and watch cache use and the time between tokens as you do.",),
    ),
    "kv_cache": Advice(
        ("The KV cache is full, so requests wait for blocks although the concurrency cap is not reached.",),
        (
            "Give the cache room: a shorter {context_limit}, a quantized cache ({quantized_cache}), "
            "more shards or more replicas.",
            "Do not raise {cap}: that only adds preemptions.",
        ),
    ),
    "prefill": Advice(
        ("Long prompts use up each step's token budget, so few requests can start.",),
        (
            "Raise the step's token budget, {token_budget}.",
            "Reuse prefixes (prefix caching and prefix-aware routing), or move prefill to pods of its own.",
        ),
    ),
    "capacity": Advice(
        ("The engine is at its concurrency cap and its cache is full: it gets more than it can serve.",),
        ("Add replicas, or shed load with a queue limit or a timeout.",),
    ),
    "deferred": Advice(
        ("Requests wait for something other than capacity: a KV transfer, a grammar or a LoRA slot.",),
        (
            "Check the KV transfer path: the prefill pods, the connector's log and the network between them.",
            "Look for slow grammar compilation, and compare {adapter_limit} with the adapters in use.",
        ),
    ),
    "unknown": Advice(
        ("No sign of the concurrency cap, a full cache, long prompts or deferred requests.",),
        ("Check whether steps have slowed: a throttled card, a starved CPU, or a slow rank that others wait for.",),
    ),
}
_ALL_QUEUE = "Its peers queue too, so the group is short of capacity: scale out."
_ONLY_ONE_QUEUES = "Its peers have no queue: check the routing to this pod, and its node."


def assess(window: Window, settings: Settings, context: Context) -> Verdicts:
    answering = sorted(window.answering_pods(), key=lambda pod: pod.name)
    queueing = [pod for pod in answering if _has_queue(window, pod)]
    min_depth = settings.min_waiting * (dispersion(answering) if queueing else 1)
    # The median queue of many pods shows a rise that is lost in the noise of each.
    is_shared = (
        len(answering) >= LARGE_GROUP_PODS
        and len(queueing) > len(answering) / 2
        and is_rising(window.typical, settings.rising_seconds, min_depth)
    )
    verdicts: Verdicts = {}
    for pod in answering:
        announced = context.open_now.get(pod.subject)
        verdict = _assess_pod(window, pod, settings, context, announced, is_shared, min_depth)
        if isinstance(verdict, Bad) and announced is None and _is_left_to_others(window, pod, verdict, context):
            continue
        if isinstance(verdict, Bad) and verdict is not announced:
            verdict = _with_peers(verdict, pod, queueing, len(answering))
        elif verdict is FINE and announced is None and _is_filling(pod.series):
            verdict = NEARLY_BAD
        if verdict:
            verdicts[pod.subject] = verdict
    return verdicts


def _has_queue(window: Window, pod: PodHistory) -> bool:
    """The pod's own count is the quicker to read, and is as a rule 0."""
    return bool(pod.server.waiting[-1]) and any(e.series.waiting[-1] for _, e in window.working_engines(pod))


def _is_left_to_others(window: Window, pod: PodHistory, verdict: Bad, context: Context) -> bool:
    lasted_seconds = (window.now_ms - verdict.since_ms) / 1000
    # Under a batch job one pod's queue grows only as the others' shrink.
    if verdict.cause != "deferred" and window.runs_batch_job:
        return True
    # Long answers are known for junk only as they end. A page waits until the queue is as old as the window.
    if pod.name in context.left_out and verdict.cause != "deferred":
        return verdict.severity != "critical" or queue_start(pod.series) > 0
    if verdict.cause == "concurrency_cap":
        return lasted_seconds < _SLOW_POD_SECONDS and _is_slower_than_peers(window, pod)
    return verdict.cause in _NOT_ADMITTING and is_running_dry(pod.series)


def _is_slower_than_peers(window: Window, pod: PodHistory) -> bool:
    gaps = {each.name: gap for each in window.answering_pods() for last in each.periods.kept[-1:] if (gap := last.gap)}
    return pod.name in gaps and gaps[pod.name] >= _SLOW_GAP_FACTOR * median_low(gaps.values())


def _is_filling(series: Series) -> bool:
    depth = series.waiting[-1]
    return depth >= _FILLING_DEPTH and depth > median(series.waiting[series.start_of_last(_RECENT_MS, at_least=3) :])


def _assess_pod(
    window: Window,
    pod: PodHistory,
    settings: Settings,
    context: Context,
    announced: Bad | None,
    is_shared: bool,
    min_depth: float,
) -> Verdict | None:
    if (
        announced is None
        and pod.disturbed_at_ms != window.now_ms
        and len(pod.engines) == 1
        and not pod.series.waiting[-1]
    ):
        return FINE  # By far the most common case.
    if announced is None and pod.backlog:
        return None  # It belongs to the fault that left it.
    engines = dict(window.working_engines(pod))
    if announced:
        holding = [name for name, engine in engines.items() if not has_drained(engine.series)]
    else:
        holding = [
            name
            for name, engine in engines.items()
            if (is_shared and engine.series.waiting[-1])
            or is_rising(engine.series, settings.rising_seconds, min_depth, engine.disturbed_at_ms)
            or _overflows(pod, engine.series, settings)
        ]
    if not holding:
        return None if window.has_unjudged_engine(pod) else FINE
    longest = max(holding, key=lambda name: (engines[name].series.waiting[-1], name))
    return _describe(pod, longest, settings, context, announced)


def _overflows(pod: PodHistory, series: Series, settings: Settings) -> bool:
    """A queue limit holds the queue level, and its growth shows as rejections instead."""
    if not series.waiting[-1] or series.seconds_since(queue_start(series)) < settings.rising_seconds:
        return False
    server = pod.server
    rejected = known(server["rejected"], bisect_left(server.times_ms, server.times_ms[-1] - _RECENT_MS))
    rises = sum(after > before for before, after in pairwise(rejected))
    return rises > _REJECTING_SHARE * len(rejected) and rejected[-1] - rejected[0] >= settings.min_waiting


def _describe(pod: PodHistory, name: str, settings: Settings, context: Context, announced: Bad | None) -> Bad:
    engine = pod.engines[name]
    series = engine.series
    began = min(queue_start(series), len(series) - 1)
    start = max(began, series.start_of_last(_RECENT_MS + 1, at_least=3))
    if announced and start == len(series) - 1:
        return announced
    bottleneck = find_bottleneck(engine, settings.max_num_seqs)
    depth, growth = series.waiting[-1], slope_per_second(series, start)
    cause: str = bottleneck.cause
    # What limits a draining queue is not what made it.
    if announced and (cause == "unknown" or (growth <= 0 and announced.cause != "unknown")):
        cause = announced.cause
    # Answers that are cut short leave prompts as most of the tokens.
    is_cut_short = any(abandoned_share(last) >= _CUT_SHORT_SHARE for last in pod.periods.kept[-1:])
    if announced and cause == "prefill" and announced.cause != "unknown" and is_cut_short:
        cause = announced.cause
    # The pace that it had before has left the window, and without that any level looks like a cap.
    if announced and announced.cause == "deferred" and (bottleneck.deferred_share or 0) > MOSTLY_DEFERRED:
        cause, bottleneck = "deferred", replace(bottleneck, cause="deferred")
    since_ms = min(series.times_ms[began], announced.since_ms) if announced else series.times_ms[began]
    lasted_seconds = (series.times_ms[-1] - since_ms) / 1000
    # The requests behind long prompts need not be long themselves.
    is_passing = cause == "prefill" and lasted_seconds < UNPROVEN_WAIT_FACTOR * settings.critical_wait_seconds
    wait_seconds = None if is_passing else _expected_wait_seconds(pod, series, (start, began), lasted_seconds, settings)
    if announced and announced.severity == "critical":
        is_critical = wait_seconds is None or wait_seconds >= _SHARE_TO_STAY_CRITICAL * settings.critical_wait_seconds
    else:
        is_long = min(wait_seconds or 0, lasted_seconds) >= settings.critical_wait_seconds
        is_critical = is_long and (_still_grows(pod, depth, growth, context) or _overflows(pod, series, settings))
    if announced is None or (wait_seconds or 0) < _SHARE_TO_STAY_CRITICAL * settings.critical_wait_seconds:
        context.remember(pod, "long_at_depth", ())
    trend = f"{'growing' if growth >= 0 else 'shrinking'} by {abs(growth) * 60:.0f} a minute"
    summary = f"{phrases.engine_name(pod, name)} has {phrases.counted(depth, 'request')} waiting, {trend}"
    summary += f", a wait of about {phrases.duration(wait_seconds)}" if wait_seconds else ""
    summary += f": {_because(bottleneck)}" if cause == bottleneck.cause else ""
    numbers = evidence(
        waiting=depth,
        growth_per_second=growth,
        expected_wait_seconds=wait_seconds,
        running=bottleneck.running,
        max_num_seqs=bottleneck.cap,
        kv_usage=bottleneck.kv_usage,
        preemptions=bottleneck.preemptions,
        prompt_token_share=bottleneck.prompt_share,
        deferred_share=bottleneck.deferred_share,
    )
    return Bad(
        cause,
        summary,
        numbers | _request_times(series, start),
        _ADVICE[cause].worded(pod.speaks.words),
        since_ms=since_ms,
        severity="critical" if is_critical else "warning",
        confidence="low" if cause == "unknown" else "high",
    )


def _still_grows(pod: PodHistory, depth: float, growth: float, context: Context) -> bool:
    """By more than chance: within the last minute, or since its wait became long."""
    (first,) = context.recall(pod, "long_at_depth") or (depth,)
    context.remember(pod, "long_at_depth", (first,))
    return growth > 0 and max(growth * _RECENT_MS / 1000, depth - first) >= _GROWTH_DEVIATIONS * math.sqrt(first)


def _expected_wait_seconds(
    pod: PodHistory, series: Series, starts: tuple[int, int], lasted_seconds: float, settings: Settings
) -> float | None:
    for start in starts:
        departed = departures(pod, series, start)
        if departed is None:
            return None
        if departed >= MIN_DEPARTURES:
            return series.waiting[-1] * series.seconds_since(start) / departed
    # With next to nothing served, the head of the queue has been there all along.
    return lasted_seconds if lasted_seconds >= UNPROVEN_WAIT_FACTOR * settings.critical_wait_seconds else None


def _request_times(series: Series, start: int) -> Evidence:
    """Mean queue and service time of the requests that finished lately."""
    count, queued = increase(series["queue_seconds_count"], start), increase(series["queue_seconds_sum"], start)
    if not count or queued is None:
        return {}
    whole = increase(series["request_seconds_sum"], start)
    served = None if whole is None else max(0.0, whole - queued) / count
    return evidence(queue_seconds=queued / count, service_seconds=served)


def _because(found: Bottleneck) -> str:
    cache = "cache use unknown" if found.kv_usage is None else f"the cache {found.kv_usage:.0%} full"
    running = f"about {found.running:.0f} running"
    match found.cause:
        case "concurrency_cap":
            return f"it is at its cap of {found.cap:.0f} running, with {cache}"
        case "capacity":
            return f"it is at its cap of {found.cap:.0f} running and has {cache}"
        case "kv_cache":
            preempted = f" and {phrases.counted(found.preemptions, 'preemption')}" if found.preemptions else ""
            return f"the KV cache is the limit, with {cache}, {running}{preempted}"
        case "prefill":
            return f"prompts take {found.prompt_share or 1:.0%} of its tokens, with {running} and {cache}"
        case "deferred":
            return f"{found.deferred_share:.0%} of them are deferred"
        case "unknown":
            return f"{running} and {cache} point to no cap, cache limit, long prompts or deferral"


def _with_peers(bad: Bad, pod: PodHistory, queueing: list[PodHistory], pod_count: int) -> Bad:
    others = len(queueing) - 1 if pod.server.waiting[-1] else len(queueing)
    numbers = bad.evidence | evidence(
        peers=pod_count - 1, peers_queueing=others, rejected=increase(pod.server["rejected"], 0)
    )
    recommendations = bad.advice.recommendations
    if pod_count > 1 and others in (0, pod_count - 1):
        recommendations += (_ALL_QUEUE if others else _ONLY_ONE_QUEUES,)
    return replace(
        bad,
        evidence=numbers,
        advice=replace(bad.advice, recommendations=recommendations),
        affected=tuple(Subject(other.name) for other in queueing[:_MAX_PEERS_NAMED] if other is not pod),
    )


# A mean over engines would hide the one that is at its cap.
_AT_CAP = Panel(panels.RUNNING.title, measure=Measure("running")).against("max_num_seqs", "cap")


def _figures(look: Look, settings: Settings) -> str | Standing:
    pod = max(look.working, key=lambda pod: pod.series.waiting[-1])
    series = pod.series
    if not series.waiting[-1]:
        return "no request is waiting"
    start = series.start_of_last(round(settings.rising_seconds * 1000) + 1, at_least=1)
    seen = (
        f"the longest queue is {series.waiting[-1]:.0f} on {pod.name}, from {series.waiting[start]:.0f} "
        f"{phrases.duration(series.seconds_since(start))} ago"
    )
    if pod.backlog:
        return Standing("inhibited", f"{seen}; it is a backlog from a stall or an outage")
    if look.window.runs_batch_job:
        return f"{seen}; its clients keep a fixed number in flight, as a batch job does"
    depth, rising = settings.min_waiting * dispersion(look.answering), phrases.duration(settings.rising_seconds)
    return f"{seen}; it must reach {depth:.0f} and rise steadily for {rising}"


RULE = Rule(
    "queue_growth",
    title="Queue growing",
    noun="queue",
    defaults=Settings(),
    assess=assess,
    readout=Readout(_figures, (readouts.engines,)),
    charts=Charts(
        (panels.WAITING, _AT_CAP, panels.CACHE, panels.TOKENS),
        {
            "kv_cache": (panels.WAITING, panels.CACHE, _AT_CAP, panels.PREEMPTIONS),
            "prefill": (panels.WAITING, panels.PROMPTS, _AT_CAP, panels.CACHE),
            "deferred": (panels.WAITING, panels.DEFERRED, _AT_CAP, panels.CACHE),
        },
    ),
    resolve_after_ms=25_000,
    pauses_learning=True,
    shows=(Condition.GROWING_QUEUE, Condition.SERVES_LESS, Condition.DELAYS),
    yields=(
        Yield((Condition.WRONG_ANSWERS,), "supersede"),
        Yield((Condition.STALLED,), "supersede", _NOT_ADMITTING),
        Yield((Condition.LONG_ANSWERS,), "leave_out"),
        # These may never be more than warnings, so a page does not give way to them.
        Yield((Condition.SLOW_STEPS, Condition.DRAFTS_REJECTED), "supersede", _FULL_ENGINE, up_to="warning"),
        Yield((Condition.CACHE_LEAK,), "supersede", ("kv_cache", "capacity"), up_to="warning"),
        Yield((Condition.CLIENTS_LEAVE,), causes=("prefill",), up_to="warning"),
    ),
    merging=Merging("are queueing", "pods_queueing", Advice((), (_ALL_QUEUE,)), sees_it_coming=True),
    actions={"capacity": "add_replicas"},
)
