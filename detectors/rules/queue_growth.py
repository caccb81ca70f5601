"""A pod's queue rises steadily, alone or with most of a large group's."""

from dataclasses import dataclass, replace
from statistics import median
from typing import Annotated

from annotated_types import Ge, Le

from detectors import panels, phrases, readouts
from detectors.diagnosis.engine_state import working_pods
from detectors.diagnosis.facts import Facts
from detectors.diagnosis.queue import (
    UNPROVEN_WAIT_FACTOR,
    Queue,
    is_running_dry,
    queue_of,
    queueing_pods,
    steady_rejections,
)
from detectors.diagnosis.workload import Workload, dispersion, runs_batch_job, workload_of
from detectors.panels import Charts, Measure, Panel
from detectors.readouts import Readout, Requirement
from detectors.relief import advice_for, because
from detectors.rule import Condition, Context, Merging, Rule, RuleSettings, Seconds, Yield
from detectors.scales import MINUTE_MS
from detectors.stats.departure import of_peers
from detectors.stats.noise import LIKELY, count_error
from detectors.stats.trends import MIN_READINGS, has_drained, is_rising, queue_start
from detectors.verdicts import (
    FINE,
    NEARLY_BAD,
    SHARE_TO_STAY,
    UNCHANGED,
    Advice,
    Assessment,
    Bottleneck,
    Diagnosis,
    RuleState,
    Subject,
    Verdict,
    evidence,
)
from detectors.window.backlog import BUSY_QUEUE
from detectors.window.group import LARGE_GROUP_PODS
from detectors.window.periods import SHORT_PERIODS, combined, period_of
from detectors.window.pod import PodHistory
from detectors.window.series import Series


@dataclass(frozen=True)
class Settings(RuleSettings):
    rising_seconds: Annotated[float, Ge(10), Le(150)] = 45.0
    min_waiting: Annotated[float, Ge(3), Le(1e9)] = 10.0
    critical_wait_seconds: Seconds = 120.0
    # No vLLM metric gives it. Left out, it is inferred from where `running` levels off.
    max_num_seqs: Annotated[int, Ge(1), Le(1_000_000)] | None = None


_MAX_PEERS_NAMED = 10  # More queueing pods than this are merged into one incident.
_SLOW_POD_SECONDS = 120  # Long enough for a comparison with its peers to name a slow pod.
_NOT_ADMITTING = ("unknown", "deferred")
_FULL_ENGINE = ("concurrency_cap", "kv_cache", "capacity", "unknown")

_ALL_QUEUE = "Most pods have a queue, so the group is short of capacity: add replicas, or shed load."


def assess(facts: Facts, settings: Settings, context: Context) -> Assessment:
    window, queueing = facts.window, queueing_pods(facts)
    min_depth = settings.min_waiting * dispersion(facts)
    # The median queue of many pods shows a rise that is lost in the noise of each.
    is_large = len(window.answering) >= LARGE_GROUP_PODS and len(queueing) > len(window.answering) / 2
    is_shared = is_large and is_rising(window.totals, settings.rising_seconds, min_depth)
    verdicts: dict[Subject, Verdict | None] = {}
    for pod in context.with_tracked(facts, queueing):
        open_as, engines = context.open_now.get(pod.subject), window.working_engines(pod)
        if open_as:
            holding = [name for name, engine in engines.items() if not has_drained(engine.series)]
        elif pod.backlog:
            continue  # It belongs to the fault that left it.
        else:
            holding = [
                name
                for name, engine in engines.items()
                if (is_shared and engine.series.waiting[-1])
                or is_rising(engine.series, settings.rising_seconds, min_depth, engine.disturbed_at_ms)
                or _overflows(pod, engine.series, settings)
            ]
        if holding:
            queue = queue_of(facts, pod, max(holding, key=lambda name: (engines[name].series.waiting[-1], name)))
            verdicts[pod.subject] = _assess_queue(facts, pod, queue, settings, context)
        elif not window.has_unjudged_engine(pod):
            verdicts[pod.subject] = NEARLY_BAD if open_as is None and _is_filling(pod.series) else FINE
    return verdicts


def _overflows(pod: PodHistory, series: Series, settings: Settings) -> bool:
    """Whether a queue limit is rejecting requests. The limit holds the queue level, so growth shows as rejections."""
    has_lasted = series.waiting[-1] and series.seconds_since(queue_start(series)) >= settings.rising_seconds
    return bool(has_lasted) and steady_rejections(pod) >= settings.min_waiting


def _is_filling(series: Series) -> bool:
    depth = series.waiting[-1]
    return depth >= BUSY_QUEUE and depth > median(series.waiting[series.start_of_last(MINUTE_MS, MIN_READINGS) :])


def _assess_queue(facts: Facts, pod: PodHistory, queue: Queue, settings: Settings, context: Context) -> Verdict:
    open_as, now_ms, limit_seconds = context.open_now.get(pod.subject), pod.seen_at_ms, settings.critical_wait_seconds
    if open_as and queue.since_ms == now_ms:
        return UNCHANGED  # One reading gives no figures.
    cause = queue.bottleneck_after(open_as.bottleneck if open_as else None)
    since_ms = min(queue.since_ms, open_as.since_ms) if open_as else queue.since_ms
    lasted_seconds, wait_seconds = (now_ms - since_ms) / 1000, queue.wait_seconds
    if lasted_seconds < UNPROVEN_WAIT_FACTOR * limit_seconds:
        wait_seconds = None if cause == "prefill" else wait_seconds  # Those behind long prompts need not be long.
    elif wait_seconds is None and queue.counts_departures:
        wait_seconds = lasted_seconds  # With next to nothing served, the head of the queue has been there all along.
    harm = SHARE_TO_STAY if wait_seconds is None else wait_seconds / limit_seconds
    if open_as is None or wait_seconds is None or harm < SHARE_TO_STAY:
        context.remember(pod, "long_at_depth", ())
    is_long = harm >= 1 and lasted_seconds >= limit_seconds
    # A queue that has levelled off at such a wait pages as it would under queue_delay, which this rule holds back.
    has_no_end = lasted_seconds >= UNPROVEN_WAIT_FACTOR * limit_seconds and not (
        queue.is_draining or workload_of(facts)
    )
    said, series = _describe(facts, pod, queue, cause, wait_seconds, since_ms), pod.engines[queue.engine].series
    return replace(
        said,
        may_open=open_as is not None or not _is_left_to_others(facts, pod, cause, lasted_seconds, context),
        harm=harm,
        may_page=is_long and (has_no_end or _still_grows(pod, queue, context) or _overflows(pod, series, settings)),
    )


def _is_left_to_others(facts: Facts, pod: PodHistory, cause: str, lasted_seconds: float, context: Context) -> bool:
    # Long answers are known for junk only as they end, so the queue waits until it is as old as the window.
    if pod.name in context.left_out and cause != "deferred":
        return queue_start(pod.series) > 0
    if cause == "concurrency_cap" and lasted_seconds < _SLOW_POD_SECONDS:
        # A full batch alone seldom makes steps take twice as long.
        gaps = {
            each: gap for each in facts.window.answering for last in each.periods.kept[-1:] if (gap := last.token_gap)
        }
        return pod in gaps and gaps[pod] >= 2 * of_peers(gaps.values())
    return cause in _NOT_ADMITTING and is_running_dry(pod.series)


def _still_grows(pod: PodHistory, queue: Queue, context: Context) -> bool:
    """Whether it has grown by more than noise within the last minute, or since its wait became long."""
    (first,) = context.recall(pod, "long_at_depth") or (queue.depth,)
    context.remember(pod, "long_at_depth", (first,))
    gained = max(queue.growth_per_second * 60, queue.depth - first)
    return queue.growth_per_second > 0 and gained >= LIKELY * count_error(first)


def _describe(
    facts: Facts, pod: PodHistory, queue: Queue, cause: Bottleneck, wait_seconds: float | None, since_ms: int
) -> Diagnosis:
    found, growth, peers = queue.admission, queue.growth_per_second, len(facts.window.answering) - 1
    others = [each for each in queueing_pods(facts) if each is not pod]
    trend = f"{'growing' if growth >= 0 else 'shrinking'} by {abs(growth) * 60:.0f} per minute"
    trend = trend if round(growth * 60) else "about as many as a minute ago"
    summary = f"{phrases.engine_name(pod, queue.engine)} has {phrases.counted(queue.depth, 'request')} waiting, {trend}"
    summary += f" (the wait is about {phrases.duration(wait_seconds)})" if wait_seconds else ""
    summary += because(cause, found)
    latest = combined(pod.periods.kept[-SHORT_PERIODS:]) if pod.periods.kept else period_of({})
    queued, whole = (latest.ratio(f"{name}_sum", f"{name}_count") for name in ("queue_seconds", "request_seconds"))
    numbers = evidence(
        waiting=queue.depth,
        growth_per_second=growth,
        expected_wait_seconds=wait_seconds,
        running=found.running,
        max_num_seqs=found.cap,
        kv_usage=found.kv_usage,
        preemptions=found.preemptions,
        prompt_token_share=found.prompt_share,
        deferred_share=found.deferred_share,
        queue_seconds=queued,
        service_seconds=None if queued is None or whole is None else max(0.0, whole - queued),
        peers=peers,
        peers_queueing=len(others),
        rejected=pod.server.increase("rejected", 0),
    )
    return Diagnosis(
        cause,
        summary,
        numbers,
        advice_for(facts, pod, cause),
        since_ms,
        confidence="low" if cause == "unknown" else "high",
        affected=tuple(each.subject for each in others[:_MAX_PEERS_NAMED]),
        bottleneck=cause,
    )


# A mean over engines would hide the one that is at its cap.
_AT_CAP = Panel(panels.RUNNING.title, measure=Measure("running")).against("max_num_seqs", "cap")


def _figures(facts: Facts, settings: Settings) -> str | RuleState:
    pod = max(working_pods(facts), key=lambda pod: pod.series.waiting[-1])
    series = pod.series
    if not series.waiting[-1]:
        return "no request is waiting"
    start = series.start_of_last(round(settings.rising_seconds * 1000) + 1, at_least=1)
    seen = (
        f"{pod.name} has the longest queue, with {series.waiting[-1]:.0f} waiting now "
        f"and {series.waiting[start]:.0f} waiting {phrases.duration(series.seconds_since(start))} ago"
    )
    if pod.backlog:
        return RuleState("inhibited", f"{seen}; this is a backlog from a stall or an outage")
    if runs_batch_job(facts):
        return f"{seen}; its clients keep a fixed number of requests in flight, as a batch job does"
    depth = settings.min_waiting * dispersion(facts)
    return readouts.against_threshold(
        seen,
        f"{depth:.0f} waiting",
        series.waiting[-1] >= depth,
        readouts.lasting("the queue has lasted", series.seconds_since(queue_start(series)), settings.rising_seconds),
        Requirement(f"no engine's queue has risen steadily for {phrases.duration(settings.rising_seconds)}"),
    )


RULE = Rule(
    "queue_growth",
    title="Queue growing",
    noun="queue buildup",
    defaults=Settings(),
    assess=assess,
    is_worth_asking=queueing_pods,
    # Under a batch job, one pod's queue grows only as the others' shrink.
    expected_under={Workload.BATCH_JOB: (*_FULL_ENGINE, "prefill")},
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
