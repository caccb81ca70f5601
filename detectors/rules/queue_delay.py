"""Requests wait long in a queue that is not growing."""

from dataclasses import dataclass
from itertools import takewhile

from detectors import panels, phrases, readouts
from detectors.diagnosis.bottleneck import DEFERRED_SHARE
from detectors.diagnosis.facts import Facts, kept_total, longer_span, once_a_period
from detectors.diagnosis.queue import UNPROVEN_WAIT_FACTOR, Queue, longest_queue, mean_wait_seconds
from detectors.diagnosis.workload import Workload, departed_in, dispersion, workload_of
from detectors.panels import Charts
from detectors.readouts import Readout, Requirement
from detectors.relief import advice_for, because
from detectors.rule import Condition, Context, Rule, RuleSettings, Seconds, Yield
from detectors.scales import REACTION_MS
from detectors.stats.noise import FEW_EVENTS
from detectors.stats.trends import has_drained, is_draining, is_filling_up
from detectors.verdicts import (
    FINE,
    SHARE_TO_STAY,
    UNCHANGED,
    Advice,
    Assessment,
    Bottleneck,
    Diagnosis,
    RuleState,
    Verdict,
    evidence,
)
from detectors.window.group import HORIZON_MS, Window
from detectors.window.histograms import quantile
from detectors.window.periods import KEPT_PERIODS, SHORT_PERIODS, Period, combined
from detectors.window.pod import PodHistory


@dataclass(frozen=True)
class Settings(RuleSettings):
    wait_seconds: Seconds = 30.0
    critical_wait_seconds: Seconds = 120.0


_BATCHES_QUEUED = 3  # A batch job needs no more to keep an engine full.

_BY_DESIGN = Advice(
    ("A batch job keeps more requests in flight than the engine runs at once, so that the engine never idles.",),
    (
        "If only the job uses this pod, do nothing. If other clients wait behind the job, lower its concurrency or "
        "move it.",
    ),
)
_BACKLOG = Advice(
    ("The pod is serving again, and is working off the requests that piled up while it was not.",),
    ("The pod needs no more capacity. To shorten the wait, route new requests to its peers until the queue is gone.",),
)


def assess(facts: Facts, settings: Settings, context: Context) -> Assessment:
    return {
        pod.subject: _assess_pod(facts, pod, settings, context.open_now.get(pod.subject))
        for pod in context.with_tracked(facts, _pods_that_queued(facts))
    }


@once_a_period
def _pods_that_queued(facts: Facts) -> list[PodHistory]:
    return [pod for pod in facts.window.answering if pod.periods.kept and pod.periods.kept[-1]["waiting"]]


def _assess_pod(facts: Facts, pod: PodHistory, settings: Settings, open_as: Diagnosis | None) -> Verdict | None:
    now_ms, limit_seconds = facts.window.now_ms, settings.critical_wait_seconds
    if not (periods := _periods(facts.window, pod)):
        return None
    if not periods[-1]["waiting"]:
        return FINE
    whole, p90 = combined(periods), quantile(0.9, pod.periods.observed("queue_seconds", SHORT_PERIODS))
    if departed_in(whole) < FEW_EVENTS:
        whole = combined(pod.periods.last(KEPT_PERIODS, now_ms) or periods)
    is_counted = "finished" in whole or "queue_seconds_count" in whole
    is_standing = all(period.fewest_waiting for period in periods) or open_as is not None
    wait_seconds = mean_wait_seconds(whole) if is_standing and is_counted else None
    if (excess := max(p90 or 0, wait_seconds or 0) / settings.wait_seconds) < SHARE_TO_STAY:
        return FINE if is_counted else None
    if open_as and open_as.severity == "info" and not combined(pod.periods.kept).fewest_waiting:
        return UNCHANGED  # It may be the next job, whose first requests wait long and say nothing of its pace.
    since_ms = open_as.since_ms if open_as else now_ms - round(whole.seconds * 1000)
    queue, harm = longest_queue(facts, [pod]), (wait_seconds or 0) / limit_seconds
    cause = _cause(pod, queue, whole, (p90 or 0) > settings.wait_seconds, open_as)
    waiting, deferred_share = pod.series.waiting[-1], whole.ratio("deferred", "waiting")
    is_overload, workload = cause not in ("deferred", "backlog"), workload_of(facts)
    is_by_design = is_overload and Workload.BATCH_JOB in workload
    # A queue limit holds the number in flight level too, but by turning clients away.
    may_be_job = is_overload and harm >= 1 and Workload.POSSIBLE_BATCH_JOB in workload and not _turns_away(pod)
    bottleneck = _bottleneck(cause, queue, open_as)
    is_harmless = is_by_design and not (harm >= 1 and _is_unlike_a_job(facts, pod, bottleneck, limit_seconds))
    is_job = is_by_design or may_be_job
    # An engine that works through its first prompts finishes nothing, while its queue goes down.
    is_starting = is_filling_up(pod.series, 0) and waiting <= max(pod.series.waiting) / 2
    is_proven = departed_in(whole) >= FEW_EVENTS or now_ms - since_ms >= UNPROVEN_WAIT_FACTOR * limit_seconds * 1000
    wait_seconds = queue.wait_seconds if queue and wait_seconds and _is_too_early(pod, whole) else wait_seconds
    summary = _summary(pod, cause, p90, wait_seconds) + f", with {phrases.counted(waiting, 'request')} waiting now"
    advice = _BY_DESIGN if is_harmless else _BACKLOG
    if cause == "deferred":
        summary += f"; {deferred_share or 0:.0%} of its queue is deferred"
    elif bottleneck and queue:
        summary += because(bottleneck, queue.admission)
    if bottleneck and not is_harmless:
        advice = advice_for(facts, pod, bottleneck)
    summary += "; its clients keep a fixed number of requests in flight, as a batch job does" if is_job else ""
    return Diagnosis(
        cause,
        summary,
        evidence(
            queue_p90_seconds=p90,
            expected_wait_seconds=wait_seconds,
            waiting=waiting,
            deferred_share=deferred_share or None,
        ),
        advice,
        since_ms,
        "info" if is_harmless else "warning",
        is_aftermath=cause == "backlog",
        linger_ms=REACTION_MS if cause == "deferred" else 0,
        bottleneck=bottleneck,
        excess=excess,
        # Without a queue, those that waited are only now finishing.
        may_open=bool(waiting) and _is_beyond_noise(facts, pod, settings) and not is_starting,
        harm=harm,
        may_page=is_proven and not (cause == "backlog" or is_job or is_draining(pod.series, HORIZON_MS)),
    )


def _is_beyond_noise(facts: Facts, pod: PodHistory, settings: Settings) -> bool:
    """Whether the wait is more than noise.

    Where calls have several inputs, two large calls decide a minute's percentile, so the queue must also have lasted.
    """
    if pod.backlog or dispersion(facts, pod) == 1:
        return True
    span = longer_span(facts, pod, KEPT_PERIODS)
    return bool(span and span.whole.fewest_waiting and mean_wait_seconds(span.whole) > settings.wait_seconds)


def _is_unlike_a_job(facts: Facts, pod: PodHistory, bottleneck: Bottleneck | None, limit_seconds: float) -> bool:
    """Whether the queue is too deep or too slow for a batch job.

    Agents, and a gateway that limits concurrency, look like a job. A job keeps a few batches behind the cap.
    """
    if bottleneck != "concurrency_cap" or facts.window.totals.waiting[-1] > _BATCHES_QUEUED * max(pod.series.running):
        return True
    # One pod's wait says little, since a job's queue settles anywhere.
    return (whole := kept_total(facts)) is not None and mean_wait_seconds(whole) >= UNPROVEN_WAIT_FACTOR * limit_seconds


def _is_too_early(pod: PodHistory, whole: Period) -> bool:
    """Whether these periods tell only that the wait is long, and not how long."""
    return departed_in(whole) < FEW_EVENTS or is_filling_up(pod.series, 0)


def _turns_away(pod: PodHistory) -> bool:
    return any(pod.server.increase(name, 0) for name in ("rejected", "http_server_errors"))


def _periods(window: Window, pod: PodHistory) -> list[Period]:
    """Returns the last calm periods, or those in which only a backlog has disturbed the pod."""
    is_closed = pod.periods.closed_at_ms == window.now_ms and len(pod.periods.kept) >= SHORT_PERIODS
    if pod.backlog and is_closed and window.now_ms - pod.backlog.since_ms > SHORT_PERIODS * window.period_ms:
        return pod.periods.kept[-SHORT_PERIODS:]
    latest = pod.periods.last(1, window.now_ms)
    return latest if latest and not latest[0]["waiting"] else pod.periods.last(SHORT_PERIODS, window.now_ms)


def _bottleneck(cause: str, queue: Queue | None, open_as: Diagnosis | None) -> Bottleneck | None:
    """Returns what limits admission. A backlog has no bottleneck: the engine would keep up, had it not stopped."""
    if cause in ("deferred", "backlog"):
        return "deferred" if cause == "deferred" else None
    earlier = open_as.bottleneck if open_as and open_as.cause != "deferred" else None
    return queue.bottleneck_after(earlier) if queue else earlier or "unknown"


def _cause(pod: PodHistory, queue: Queue | None, whole: Period, is_observed: bool, open_as: Diagnosis | None) -> str:
    before, deferred = open_as and open_as.cause, (whole.ratio("deferred", "waiting") or 0) / DEFERRED_SHARE
    if before == "deferred" and deferred >= SHARE_TO_STAY:
        return "deferred"
    if deferred >= 1 and (queue is None or queue.admission.bottleneck in ("deferred", "unknown")):
        return "deferred"
    if pod.backlog or (before == "backlog" and has_drained(pod.series)):
        return "backlog"
    return (
        "slow_queue" if is_observed or (before == "slow_queue" and whole["queue_seconds_count"]) else "standing_queue"
    )


def _summary(pod: PodHistory, cause: str, p90: float | None, implied: float | None) -> str:
    p90 = p90 if p90 and p90 >= 1 else None  # Those that have ended may not have waited, while others still do.
    if cause == "slow_queue" and p90:
        return f"10% of {pod.name}'s requests wait {phrases.duration(p90 or 0)} or more"
    if not (implied or p90):
        return f"{pod.name} has a standing queue, and too few requests have finished to estimate the wait"
    wait = phrases.duration(implied or p90 or 0)
    if cause == "backlog":
        return f"{pod.name} is working off the backlog from its stall or outage, so requests wait about {wait}"
    return f"{pod.name} has a standing queue in which requests wait about {wait}"


def _figures(facts: Facts, settings: Settings) -> str | RuleState:
    longest = readouts.highest(facts, mean_wait_seconds)
    if not (longest and longest[1]):
        return f"no request had waited at the last measurement, which is made every {readouts.of_periods(facts, 1)}"
    pod = facts.window.pods[longest[0]]
    stood = len(list(takewhile(lambda period: period.fewest_waiting, reversed(pod.periods.kept))))
    period_seconds = facts.window.period_ms / 1000
    needed = SHORT_PERIODS if dispersion(facts, pod) == 1 else KEPT_PERIODS
    return readouts.against_threshold(
        f"the longest mean wait {readouts.span(facts)} is {phrases.latency(longest[1])} on {pod.name}",
        phrases.duration(settings.wait_seconds),
        longest[1] >= settings.wait_seconds,
        Requirement("that queue has since emptied", bool(stood)),
        readouts.lasting("the queue has lasted", stood * period_seconds, needed * period_seconds),
        Requirement(
            f"the wait must be that long over the last {readouts.of_periods(facts, needed)} too, "
            "on a pod that has not just started or recovered"
        ),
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
    is_worth_asking=_pods_that_queued,
    about_queues=("slow_queue", "standing_queue", "backlog"),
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
