"""Requests wait long in a queue that is not growing."""

from dataclasses import dataclass

from detectors import panels, phrases, readouts
from detectors.analysis.bottleneck import find_bottleneck
from detectors.analysis.trend import has_drained, is_draining
from detectors.analysis.waiting import MIN_DEPARTURES, UNPROVEN_WAIT_FACTOR, departed_in, dispersion
from detectors.panels import Charts
from detectors.readouts import Look, Readout
from detectors.rule import Condition, Context, Rule, RuleSettings, Seconds, Yield
from detectors.verdicts import FINE, Advice, Bad, Severity, Verdict, Verdicts, evidence
from detectors.window.batch import joined_level
from detectors.window.group import HORIZON_MS, Window
from detectors.window.histograms import quantile, summed
from detectors.window.periods import KEPT_PERIODS, PERIODS_WITH_BUCKETS, Period, combined
from detectors.window.pod import PodHistory
from detectors.window.series import increase


@dataclass(frozen=True)
class Settings(RuleSettings):
    wait_seconds: Seconds = 30.0
    critical_wait_seconds: Seconds = 120.0


_SHARE_TO_STAY = 0.7  # Of each limit, so that a wait near it does not flap.
# Of the queue. Where loads go one at a time, the rest wait behind the one that is deferred.
_DEFERRED_SHARE = 0.25
_BATCHES_QUEUED = 3  # A job needs no more to keep an engine full.
_DEFERRED_LINGER_MS = 300_000  # Slow loads come in runs, with minutes between them.

_OVERLOADED = Advice(
    (
        "The pod gets as much as it can serve: from a burst that it has yet to work off, or from a batch client.",
        "A queue limit or client timeouts hold the queue level while the overload goes on.",
    ),
    ("Add replicas or shed load. If only this pod queues, check the routing to it.",),
)
_BY_DESIGN = Advice(
    ("A batch job keeps more requests in flight than the engine runs at once, so that the engine never idles.",),
    ("Nothing, if only the job uses this pod. If others wait behind it, lower its concurrency or move it.",),
)
_ADVICE = {
    "deferred": Advice(
        ("Requests wait for something other than capacity: a KV transfer or offload, a grammar or a LoRA slot.",),
        (
            "Check the KV path: the prefill pods or the offload store, the connector's log and the network between.",
            "Look for slow grammar compilation, and compare {adapter_limit} with the adapters in use.",
        ),
    ),
    "backlog": Advice(
        ("The pod serves again, and is working off the requests that gathered while it did not.",),
        ("It needs no more capacity. To shorten the wait, route new requests to its peers until the queue is gone.",),
    ),
}


def assess(window: Window, settings: Settings, context: Context) -> Verdicts:
    verdicts: Verdicts = {}
    may_be_job = _may_be_job(window, context)
    for pod in window.answering_pods():
        subject = pod.subject
        if verdict := _assess_pod(window, pod, settings, context.open_now.get(subject), may_be_job):
            verdicts[subject] = verdict
    return verdicts


def _may_be_job(window: Window, context: Context) -> bool:
    """The evidence is weaker than for a job on an idle group, so it only keeps the queue from paging."""
    # The queue that a stall leaves comes at a stroke too.
    if not (window.typical and window.traffic) or any(pod.backlog for pod in window.answering_pods()):
        context.remember(window, "job_level", ())
        return False
    (known,) = context.recall(window, "job_level") or (None,)
    level = joined_level(window.typical, window.traffic[-1].requests_per_second, known)
    context.remember(window, "job_level", (level,) if level else ())
    return level is not None


def _assess_pod(
    window: Window, pod: PodHistory, settings: Settings, announced: Bad | None, may_be_job: bool
) -> Verdict | None:
    periods = _periods(window, pod)
    if not periods:
        return None
    if not periods[-1].waiting_seconds:
        return FINE
    whole = combined(periods)
    p90 = quantile(0.9, summed(period.histograms.get("queue_seconds") for period in periods))
    if departed_in(whole) < MIN_DEPARTURES:
        whole = combined(pod.periods.last(KEPT_PERIODS, window.now_ms) or periods)
    # Queue time is observed as a request ends, so it is silent just when nothing gets through.
    departed, is_counted = departed_in(whole), "finished" in whole.work or "queue_seconds_count" in whole.work
    is_standing = all(period.fewest_waiting for period in periods) or announced is not None
    implied = whole.waiting_seconds / max(departed, 1) if is_standing and is_counted else None
    if max(p90 or 0, implied or 0) <= settings.wait_seconds * (_SHARE_TO_STAY if announced else 1):
        return FINE if is_counted else None
    waiting = pod.series.waiting[-1]
    if announced is None and not waiting:
        return None  # Those that waited are only now finishing.
    if announced is None and not pod.backlog and dispersion([pod]) > 1 and not _has_stood(window, pod, settings):
        return None  # A minute holds so few calls that two large ones decide its percentile.
    since_ms = announced.since_ms if announced else window.now_ms - round(whole.seconds * 1000)
    deferred_share = whole.ratio("deferred", "waiting")
    cause = _cause(pod, deferred_share, (p90 or 0) > settings.wait_seconds * _SHARE_TO_STAY, announced)
    limit_seconds, was_critical = settings.critical_wait_seconds, announced and announced.severity == "critical"
    is_proven = departed >= MIN_DEPARTURES or window.now_ms - since_ms >= UNPROVEN_WAIT_FACTOR * limit_seconds * 1000
    is_long = (implied or 0) >= limit_seconds * (_SHARE_TO_STAY if was_critical else 1)
    is_by_design = cause not in ("deferred", "backlog") and window.runs_batch_job
    # A queue limit holds the number in flight level too, but by turning clients away.
    is_job = is_by_design or (may_be_job and is_long and cause not in ("deferred", "backlog") and not _turns_away(pod))
    has_end_in_sight = cause == "backlog" or is_job or is_draining(pod.series, HORIZON_MS)
    severity: Severity = "critical" if is_long and is_proven and (was_critical or not has_end_in_sight) else "warning"
    # A gateway that limits concurrency looks the same, so minutes behind many batches are still a warning.
    if is_by_design and not (is_long and window.typical.waiting[-1] > _BATCHES_QUEUED * max(pod.series.running)):
        severity = "info"
    summary = _summary(pod, cause, p90, implied) + f", with {phrases.counted(waiting, 'request')} waiting now"
    summary += f"; {deferred_share:.0%} of its queue is deferred" if cause == "deferred" else ""
    summary += "; its clients keep a fixed number in flight, as a batch job does" if is_job else ""
    return Bad(
        cause,
        summary,
        evidence(
            queue_p90_seconds=p90,
            expected_wait_seconds=implied,
            waiting=waiting,
            deferred_share=deferred_share or None,
        ),
        _ADVICE.get(cause, _BY_DESIGN if severity == "info" else _OVERLOADED).worded(pod.speaks.words),
        since_ms,
        severity,
        is_aftermath=cause == "backlog",
        linger_ms=_DEFERRED_LINGER_MS if cause == "deferred" else 0,
    )


def _has_stood(window: Window, pod: PodHistory, settings: Settings) -> bool:
    """Whether the queue has never emptied in all the periods kept, and their mean wait is long."""
    periods = pod.periods.last(KEPT_PERIODS, window.now_ms)
    if not (periods and all(period.fewest_waiting for period in periods)):
        return False
    whole = combined(periods)
    return whole.waiting_seconds > settings.wait_seconds * departed_in(whole)


def _turns_away(pod: PodHistory) -> bool:
    return any(increase(pod.server[name], 0) for name in ("rejected", "http_server_errors"))


def _periods(window: Window, pod: PodHistory) -> list[Period]:
    """Calm ones, or those in which only a backlog has disturbed the pod."""
    is_closed = pod.periods.closed_at_ms == window.now_ms and len(pod.periods.kept) >= PERIODS_WITH_BUCKETS
    if pod.backlog and is_closed and window.now_ms - pod.backlog.since_ms > PERIODS_WITH_BUCKETS * window.period_ms:
        return pod.periods.kept[-PERIODS_WITH_BUCKETS:]
    latest = pod.periods.last(1, window.now_ms)
    return latest if latest and not latest[0].waiting_seconds else pod.periods.last(PERIODS_WITH_BUCKETS, window.now_ms)


def _cause(pod: PodHistory, deferred_share: float | None, is_observed: bool, announced: Bad | None) -> str:
    was = announced.cause if announced else None
    if (deferred_share or 0) >= _DEFERRED_SHARE * (_SHARE_TO_STAY if was == "deferred" else 1):
        longest = max((each for each in pod.engines.values() if each.series), key=lambda each: each.series.waiting[-1])
        if was == "deferred" or not find_bottleneck(longest, None).is_cap_binding:
            return "deferred"
    if pod.backlog or (was == "backlog" and has_drained(pod.series)):
        return "backlog"
    return "slow_queue" if is_observed else "standing_queue"


def _summary(pod: PodHistory, cause: str, p90: float | None, implied: float | None) -> str:
    if cause == "slow_queue":
        return f"A tenth of {pod.name}'s requests wait {phrases.duration(p90 or 0)} or more"
    wait = phrases.duration(implied or p90 or 0)
    if cause == "backlog":
        return f"{pod.name} is working off the backlog from its stall or outage, which means a wait of {wait}"
    return f"{pod.name}'s standing queue means a wait of {wait}"


def _figures(look: Look, settings: Settings) -> str:
    longest = look.highest(lambda period: period.waiting_seconds / max(departed_in(period), 1))
    if not (longest and longest[1]):
        return f"no request has waited {look.span}"
    return (
        f"the longest mean wait {look.span} is {phrases.latency(longest[1])} on {longest[0]}; "
        f"it takes {phrases.duration(settings.wait_seconds)}"
    )


RULE = Rule(
    "queue_delay",
    title="Long wait in the queue",
    noun="queue delay",
    defaults=Settings(),
    assess=assess,
    # A queue's depth gives no wait without a count of the requests that leave it.
    readout=Readout(_figures, (readouts.periods(1), readouts.series("finished", "queue_seconds"))),
    charts=Charts(
        (panels.QUEUE_TIME, panels.WAITING),
        {
            "standing_queue": (panels.WAITING, panels.FINISHED),
            "deferred": (panels.DEFERRED, panels.WAITING, panels.RUNNING, panels.CACHE),
            "backlog": (panels.WAITING, panels.TOKENS, panels.FINISHED),
        },
    ),
    fire_after_ms=90_000,
    resolve_after_ms=30_000,
    is_periodic=True,
    pauses_learning=True,
    shows=(Condition.LONG_QUEUE, Condition.SERVES_LESS, Condition.DELAYS),
    yields=(
        Yield((Condition.GROWING_QUEUE, Condition.CLIENTS_LEAVE, Condition.WRONG_ANSWERS), "supersede"),
        Yield(
            (Condition.SLOW_STEPS, Condition.DRAFTS_REJECTED, Condition.LONG_ANSWERS, Condition.CACHE_LEAK),
            "supersede",
            ("slow_queue", "standing_queue"),
            up_to="warning",
        ),
    ),
)
