"""Clients give up while they wait, so that little of a pod's work completes."""

import math
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Gt, Le

from detectors import panels, phrases, readouts
from detectors.analysis.waiting import abandoned_share, completed_in
from detectors.readouts import Look, Readout
from detectors.rule import Condition, Context, Rule, RuleSettings
from detectors.verdicts import FINE, Advice, Bad, Severity, Verdict, Verdicts, evidence
from detectors.window.backlog import BUSY_QUEUE
from detectors.window.group import Window
from detectors.window.periods import KEPT_PERIODS, Period, combined
from detectors.window.pod import PodHistory


@dataclass(frozen=True)
class Settings(RuleSettings):
    # Healthy clients abort up to a quarter of their requests.
    warning_share: Annotated[float, Gt(0), Le(1)] = 0.35
    critical_share: Annotated[float, Gt(0), Le(1)] = 0.5
    min_requests: Annotated[int, Ge(1), Le(10**9)] = 20


_SHORT_SPAN = 2  # In periods. A burst of aborts falls into one, and thin traffic needs all that are kept.
_SHARE_TO_STAY = 0.6  # Of each limit, so that a share near it does not flap.
_MIN_WAIT_SECONDS = 1.0  # Nobody times out in less: such clients leave for reasons of their own.
_KEPT_SHARE = 0.95  # Of the usual counts, in each period: they remember about ten minutes.
_FALLEN_SHARE, _FALL_DEVIATIONS = 0.5, 3  # Of the earlier completions, and of their chance swing.

_ADVICE = Advice(
    (
        "Requests wait longer than their clients' timeout, so the engine starts work that nobody collects.",
        "Clients that retry at once keep up the overload after the demand that began it has passed.",
    ),
    (
        "Shed load with a queue limit, at the gateway or the server, so that what is admitted completes.",
        "Have clients back off between retries. More replicas help only if they outgrow the retries too.",
    ),
)


def assess(window: Window, settings: Settings, context: Context) -> Verdicts:
    found = ((pod, _assess_pod(window, pod, settings, context)) for pod in window.answering_pods())
    return {pod.subject: verdict for pod, verdict in found if verdict}


def _assess_pod(window: Window, pod: PodHistory, settings: Settings, context: Context) -> Verdict | None:
    # Calm periods only: when a hang ends, all who gave up during it show at once.
    latest = pod.periods.last(_SHORT_SPAN, window.now_ms)
    if not latest or "finished" not in latest[-1].work or "http_requests" not in latest[-1].work:
        return None
    announced = context.open_now.get(pod.subject)
    if not _is_waiting(latest[-1]):
        if announced is None:
            _learn_usual(pod, latest[-1], context)
        return FINE
    if announced is None and not pod.server.waiting[-1]:
        return FINE
    limit, usual = settings.warning_share * (_SHARE_TO_STAY if announced else 1), _usual_share(pod, settings, context)
    for periods in (latest, pod.periods.last(KEPT_PERIODS, window.now_ms)):
        if periods and (whole := combined(periods)).work["http_requests"] >= settings.min_requests:
            is_lasting = announced or all(_is_waiting(each) and _excess(each, usual) >= limit for each in latest)
            if not is_lasting or _excess(whole, usual) < limit:
                return FINE
            return _judge(window, pod, whole, usual, settings, announced)
    return None


def _learn_usual(pod: PodHistory, period: Period, context: Context) -> None:
    if period.work["http_requests"]:
        closed, completed = context.recall(pod, "unqueued") or (0, 0)
        counts = _KEPT_SHARE * closed + period.work["http_requests"], _KEPT_SHARE * completed + completed_in(period)
        context.remember(pod, "unqueued", counts)


def _usual_share(pod: PodHistory, settings: Settings, context: Context) -> float | None:
    """What its clients abort when they need not wait."""
    closed, completed = context.recall(pod, "unqueued") or (0, 0)
    return max(0.0, 1 - completed / closed) if closed >= settings.min_requests else None


def _judge(
    window: Window, pod: PodHistory, whole: Period, usual: float | None, settings: Settings, announced: Bad | None
) -> Verdict:
    was_critical = announced is not None and announced.severity == "critical"
    # A batch job's clients are not those whose habits were learned.
    is_proven = (
        was_critical
        or (usual is not None and not window.runs_batch_job)
        or _unanswered_share(whole) >= settings.warning_share
        or _have_completions_fallen(pod)
    )
    if window.runs_batch_job and not (is_proven or announced):
        return FINE
    is_most = _excess(whole, usual) >= settings.critical_share * (_SHARE_TO_STAY if was_critical else 1)
    return _describe(window, pod, whole, usual, "critical" if is_most and is_proven else "warning")


def _unanswered_share(period: Period) -> float:
    """Those who left before a first token, and so while they waited."""
    if "first_token_seconds_count" not in period.work or not period.work["http_requests"]:
        return 0.0
    return 1 - period.work["first_token_seconds_count"] / period.work["http_requests"]


def _have_completions_fallen(pod: PodHistory) -> bool:
    earlier, latest = pod.periods.kept[:-_SHORT_SPAN], combined(pod.periods.kept[-_SHORT_SPAN:])
    if not earlier:
        return False
    before = combined(earlier)
    expected = max(0.0, completed_in(before)) * latest.seconds / before.seconds
    return completed_in(latest) < min(_FALLEN_SHARE * expected, expected - _FALL_DEVIATIONS * math.sqrt(expected))


def _is_waiting(period: Period) -> bool:
    is_queueing = period.waiting_seconds >= BUSY_QUEUE * period.seconds
    return is_queueing and period.waiting_seconds >= _MIN_WAIT_SECONDS * period.work["http_requests"]


def _excess(period: Period, usual: float | None) -> float:
    """The abandoned share of the requests that would have completed without a queue."""
    usual = usual or 0.0
    return (abandoned_share(period) - usual) / (1 - usual) if usual < 1 else _unanswered_share(period)


def _describe(window: Window, pod: PodHistory, whole: Period, usual: float | None, severity: Severity) -> Bad:
    share, closed = abandoned_share(whole), whole.work["http_requests"]
    waiting, wait_seconds = whole.waiting_seconds / whole.seconds, whole.waiting_seconds / closed
    return Bad(
        "gave_up_waiting",
        f"Clients gave up on {share:.0%} of the last {closed:.0f} requests to {pod.name}, "
        f"where about {waiting:.0f} wait for {phrases.latency(wait_seconds)} each",
        evidence(
            abandoned_share=share,
            usual_abandoned_share=usual,
            requests=closed,
            waiting=waiting,
            queue_seconds=wait_seconds,
            window_seconds=whole.seconds,
        ),
        _ADVICE,
        window.now_ms - round(whole.seconds * 1000),
        severity,
    )


_ENDINGS = panels.Panel(
    "Requests ended per second",
    lines=(
        panels.Line("completed", panels.Measure("finished", "rate"), "subject"),
        panels.Line("completed or abandoned", panels.Measure("http_requests", "rate"), "subject"),
    ),
)


def _figures(look: Look, settings: Settings) -> str:
    closed, finished = look.whole.work["http_requests"], look.whole.work["finished"]
    return (
        f"{phrases.counted(closed, 'request')} closed and {finished:.0f} finished {look.span}; it takes "
        f"{settings.warning_share:.0%} of at least {settings.min_requests} given up while a pod has a queue"
    )


RULE = Rule(
    "abandoned_requests",
    title="Clients giving up",
    noun="run of abandoned requests",
    defaults=Settings(),
    assess=assess,
    readout=Readout(
        _figures, (readouts.series("http_requests"), readouts.series("finished"), readouts.periods(_SHORT_SPAN))
    ),
    charts=panels.Charts((_ENDINGS, panels.WAITING, panels.FIRST_TOKEN, panels.TOKENS)),
    resolve_after_ms=30_000,
    is_periodic=True,
    pauses_learning=True,
    shows=(Condition.CLIENTS_LEAVE, Condition.SERVES_LESS, Condition.DELAYS),
)
