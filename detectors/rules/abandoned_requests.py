"""Clients give up while they wait, so that little of a pod's work completes."""

from dataclasses import dataclass, replace
from typing import Annotated

from annotated_types import Ge, Gt, Le

from detectors import panels, phrases, readouts
from detectors.diagnosis.facts import Facts, longer_span
from detectors.diagnosis.workload import abandoned_share, completed_in, runs_batch_job
from detectors.readouts import Readout, Requirement
from detectors.rule import Condition, Context, Rule, RuleSettings
from detectors.stats.noise import CLEAR, count_error
from detectors.verdicts import FINE, Advice, Assessment, Diagnosis, RuleState, Verdict, evidence
from detectors.window.backlog import BUSY_QUEUE
from detectors.window.group import Window
from detectors.window.periods import KEPT_PERIODS, SHORT_PERIODS, Period, combined
from detectors.window.pod import PodHistory


@dataclass(frozen=True)
class Settings(RuleSettings):
    # Healthy clients abort up to a quarter of their requests.
    warning_share: Annotated[float, Gt(0), Le(1)] = 0.35
    critical_share: Annotated[float, Gt(0), Le(1)] = 0.5
    min_requests: Annotated[int, Ge(1), Le(10**9)] = 20


_MIN_WAIT_SECONDS = 1.0  # Nobody times out in less, so such clients leave for reasons of their own.
_KEPT_SHARE = 0.95  # The share of the usual counts that each period keeps. This gives a memory of about ten minutes.

_ADVICE = Advice(
    (
        "Requests wait longer than their clients' timeout, so the engine starts work that nobody collects.",
        "Clients that retry at once keep the overload going after the original burst has passed.",
    ),
    (
        "Shed load with a queue limit, at the gateway or the server, so that admitted requests complete.",
        "Have clients back off between retries. More replicas help only if there are enough to serve the retries too.",
    ),
)


def assess(facts: Facts, settings: Settings, context: Context) -> Assessment:
    return {pod.subject: _assess_pod(facts, pod, settings, context) for pod in facts.window.answering}


def _assess_pod(facts: Facts, pod: PodHistory, settings: Settings, context: Context) -> Verdict | None:
    # Only calm periods count: when a hang ends, all who gave up during it show at once.
    latest = pod.periods.last(SHORT_PERIODS, facts.window.now_ms)
    if not latest or "finished" not in latest[-1] or "http_requests" not in latest[-1]:
        return None
    if not _is_waiting(latest[-1]):
        if pod.subject not in context.open_now:
            _learn_usual(pod, latest[-1], context)
        return FINE
    # A burst of aborts falls into one period, and thin traffic needs all that are kept.
    spans = (longer_span(facts, pod, count) for count in (SHORT_PERIODS, KEPT_PERIODS))
    if not (
        whole := next(
            (each.whole for each in spans if each and each.whole["http_requests"] >= settings.min_requests), None
        )
    ):
        return None
    usual, is_job = _usual_share(pod, settings, context), runs_batch_job(facts)
    has_lasted = all(_is_waiting(each) and _excess(each, usual) >= settings.warning_share for each in latest)
    # A batch job's clients are not those whose habits were learned.
    is_proven = (
        (usual is not None and not is_job)
        or _unanswered_share(whole) >= settings.warning_share
        or _have_completions_fallen(pod)
    )
    return replace(
        _describe(facts.window, pod, whole, usual),
        excess=_excess(whole, usual) / settings.warning_share,
        may_open=has_lasted and bool(pod.server.waiting[-1]) and (is_proven or not is_job),
        harm=_excess(whole, usual) / settings.critical_share,
        may_page=is_proven,
    )


def _learn_usual(pod: PodHistory, period: Period, context: Context) -> None:
    if period["http_requests"]:
        closed, completed = context.recall(pod, "unqueued") or (0, 0)
        counts = _KEPT_SHARE * closed + period["http_requests"], _KEPT_SHARE * completed + completed_in(period)
        context.remember(pod, "unqueued", counts)


def _usual_share(pod: PodHistory, settings: Settings, context: Context) -> float | None:
    """Returns the share that its clients abort when they need not wait."""
    closed, completed = context.recall(pod, "unqueued") or (0, 0)
    return max(0.0, 1 - completed / closed) if closed >= settings.min_requests else None


def _unanswered_share(period: Period) -> float:
    """Returns the share of clients who left before a first token, and so while they waited."""
    if "first_token_seconds_count" not in period or not period["http_requests"]:
        return 0.0
    return 1 - period["first_token_seconds_count"] / period["http_requests"]


def _have_completions_fallen(pod: PodHistory) -> bool:
    earlier, latest = pod.periods.kept[:-SHORT_PERIODS], combined(pod.periods.kept[-SHORT_PERIODS:])
    if not earlier:
        return False
    before = combined(earlier)
    expected = max(0.0, completed_in(before)) * latest.seconds / before.seconds
    return completed_in(latest) < min(expected / 2, expected - CLEAR * count_error(expected))


def _is_waiting(period: Period) -> bool:
    is_queueing = period["waiting"] >= BUSY_QUEUE * period.seconds
    return is_queueing and period["waiting"] >= _MIN_WAIT_SECONDS * period["http_requests"]


def _excess(period: Period, usual: float | None) -> float:
    """Returns the abandoned share of the requests that would have completed without a queue."""
    usual = usual or 0.0
    return (abandoned_share(period) - usual) / (1 - usual) if usual < 1 else _unanswered_share(period)


def _describe(window: Window, pod: PodHistory, whole: Period, usual: float | None) -> Diagnosis:
    share, closed = abandoned_share(whole), whole["http_requests"]
    waiting, wait_seconds = whole["waiting"] / whole.seconds, whole["waiting"] / closed
    return Diagnosis(
        "gave_up_waiting",
        f"Clients gave up on {share:.0%} of the last {closed:.0f} requests to {pod.name}, which has about "
        f"{phrases.counted(waiting, 'request')} waiting and a mean wait of {phrases.latency(wait_seconds)}",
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
    )


_ENDINGS = panels.Panel(
    "Requests ended per second",
    lines=(
        panels.Line("completed", panels.Measure("finished", "rate"), "subject"),
        panels.Line("completed or abandoned", panels.Measure("http_requests", "rate"), "subject"),
    ),
)


def _figures(facts: Facts, settings: Settings) -> RuleState:
    whole = readouts.whole(facts)
    closed, share = whole["http_requests"], abandoned_share(whole)
    return readouts.against_threshold(
        f"clients gave up on {share:.0%} of {phrases.counted(closed, 'request')} {readouts.span(facts)}",
        f"{settings.warning_share:.0%}",
        share >= settings.warning_share,
        Requirement(f"at least {settings.min_requests} requests are needed", closed >= settings.min_requests),
        Requirement("no pod has a queue that would explain it", any(map(_is_waiting, readouts.lately(facts).values()))),
        Requirement(
            "no pod with a queue has been that far above its usual share for "
            f"{readouts.of_periods(facts, SHORT_PERIODS)}"
        ),
    )


RULE = Rule(
    "abandoned_requests",
    title="Clients giving up",
    noun="run of abandoned requests",
    defaults=Settings(),
    assess=assess,
    about_queues=("gave_up_waiting",),
    readout=Readout(
        _figures, (readouts.series("http_requests"), readouts.series("finished"), readouts.periods(SHORT_PERIODS))
    ),
    charts=panels.Charts((_ENDINGS, panels.WAITING, panels.FIRST_TOKEN, panels.TOKENS)),
    resolve_after_ms=30_000,
    is_periodic=True,
    pauses_learning=True,
    shows=(Condition.CLIENTS_LEAVE, Condition.SERVES_LESS, Condition.DELAYS),
)
