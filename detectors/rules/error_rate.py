"""Too many requests fail: on one pod by its own HTTP statuses, or on the whole group."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median_low
from typing import Annotated

from annotated_types import Ge, Gt, Le

from detectors import panels, phrases, readouts
from detectors.analysis import failures
from detectors.panels import Charts, Measure
from detectors.readouts import Look, Readout, Standing
from detectors.rule import Condition, Context, Merging, Rule, RuleSettings
from detectors.verdicts import FINE, GROUP, SUPERSEDED, Advice, Bad, Subject, Verdict, Verdicts, evidence
from detectors.window.group import Window
from detectors.window.periods import JUDGED_PERIODS
from detectors.window.pod import PodHistory


@dataclass(frozen=True)
class Settings(RuleSettings):
    warning_share: Annotated[float, Gt(0), Le(1)] = 0.05
    critical_share: Annotated[float, Gt(0), Le(1)] = 0.20
    min_requests: Annotated[int, Ge(1), Le(10**9)] = 20


# In standard deviations of the count. A page follows a warning, which was already beyond chance.
_BEYOND_CHANCE, _BEYOND_CHANCE_FOR_PAGE = 2, 1
_BEYOND_PEERS_BY_CHANCE = 4  # Bad requests are common, and each of many pods has its chance to get more of them.
# A 4xx is the client's fault, unless a pod gives this much more of them than its peers, or hardly anything else.
_FAR_BEYOND_PEERS, _PEERS_FACTOR, _NEARLY_ALWAYS = 0.15, 2, 0.85
_MOST = 0.5
_SERVED_LATELY_MS = 600_000  # A scanner's requests to an idle server fail too, and harm nobody.
_ONE_PODS_SHARE = 0.8  # Of a group's errors, to name that pod.
_LEADING = 3
_MAX_CODE_LENGTH = 60

_ADVICE = {
    "router_errors": Advice(
        ("The leading codes say where: a model server's failure, no endpoint, load shedding or bad requests.",),
        ("Read the router's log for those codes, and see the related findings on its pods.",),
    ),
    "engine_errors": Advice(
        ("The engines end requests with an error: a failed KV transfer, a grammar or a bad input.",),
        ("Read the log of the pods named for the first such error.",),
    ),
    "http_errors": Advice(
        ("The API server fails on them, in a template, a parser or a broken engine, or sheds load with 503.",),
        (
            "Read the pod's log for the first 5xx. Its readiness probe may still pass.",
            "If only this pod fails, take it out of rotation: it looks idle, so routers favour it.",
        ),
    ),
    "rejected": Advice(
        (
            "It runs with another model name, API key or context limit than its clients expect.",
            "A client sends requests that no pod would take.",
        ),
        (
            "Read the pod's log for the status and its reason. Compare its flags with its peers', and with before.",
            "If only this pod fails, take it out of rotation: it looks idle, so routers favour it.",
        ),
    ),
}


def assess(window: Window, settings: Settings, context: Context) -> Verdicts:
    pods = [pod for pod in window.answering_pods() if pod.periods.closed_at_ms == window.now_ms and pod.periods.kept]
    pods.sort(key=lambda pod: pod.name)
    verdicts = _assess_pods(window, pods, settings, context)
    announced = context.open_now.get(GROUP)
    whole = _assess_group(window, pods, settings, announced)
    # One fault is one incident: the pods' if they account for it, and else the group's.
    named = {subject: verdict for subject, verdict in verdicts.items() if isinstance(verdict, Bad)}
    if isinstance(whole, Bad) and announced is None:
        if _account_for(named, context, whole):
            context.remember(window, "accounted_at_ms", [window.now_ms])
            return verdicts
        # The group's longer span still holds the errors that a pod's incident has told of.
        since_ms = window.now_ms - (context.recall(window, "accounted_at_ms") or [0])[0]
        if since_ms < 1000 * whole.evidence["window_seconds"]:
            return verdicts
    if isinstance(whole, Bad) or (announced and whole is None):
        verdicts |= {
            each: SUPERSEDED
            for each, bad in named.items()
            if each not in context.open_now and _is_counted_in(bad, whole or announced)
        }
    return verdicts | ({GROUP: whole} if whole else {})


def _account_for(named: dict[Subject, Bad], context: Context, whole: Bad) -> bool:
    def per_second(bad: Bad) -> float:
        return bad.evidence["errors"] / bad.evidence["window_seconds"]

    # The group's count lingers for as long as a pod's incident takes to end.
    ending = [bad for subject, bad in context.open_now.items() if subject.pod and subject not in named]
    return sum(map(per_second, (*named.values(), *ending))) >= _MOST * per_second(whole)


def _is_counted_in(of_pod: Bad, of_group: Bad | None) -> bool:
    return of_group is not None and (of_group.cause == "router_errors" or "server_errors" in of_pod.evidence)


def _assess_pods(window: Window, pods: list[PodHistory], settings: Settings, context: Context) -> Verdicts:
    if any(pod.periods.kept[-1].work["http_requests"] for pod in pods):
        context.remember(window, "served_at_ms", [window.now_ms])
    if not context.open_now and not any(failures.has_errors(pod.periods.kept[-1]) for pod in pods):
        return {pod.subject: FINE for pod in pods}
    rejected = {pod.name: failures.by_period([pod], failures.rejections) for pod in pods}
    spans = [failures.added(each[-failures.SHORT_SPAN :]) for each in rejected.values()]
    shares = [span.share for span in spans if span.requests]
    # Of two it is the better one, so that a pod is never its own standard.
    peers_share = median_low(sorted(shares)[: len(shares) // 2]) if len(shares) > 1 else None
    in_group = math.fsum(span.requests for span in spans)
    verdicts: Verdicts = {}
    for pod, span in zip(pods, spans, strict=True):
        announced = context.open_now.get(pod.subject)
        draws = span.requests / in_group if len(pods) > 1 and span.requests > _MOST * in_group else None
        failing = failures.judged(
            failures.by_period([pod], failures.server_errors),
            settings.warning_share,
            _BEYOND_CHANCE,
            settings.min_requests,
            announced is not None,
        )
        limit = (
            _NEARLY_ALWAYS
            if peers_share is None
            else min(_PEERS_FACTOR * peers_share + _FAR_BEYOND_PEERS, _NEARLY_ALWAYS)
        )
        deviations = 0 if limit == _NEARLY_ALWAYS else _BEYOND_PEERS_BY_CHANCE if peers_share else _BEYOND_CHANCE
        rejecting = failures.judged(rejected[pod.name], limit, deviations, settings.min_requests, announced is not None)
        if isinstance(failing, failures.Excess):
            is_critical = _is_critical(failing.counts, settings.critical_share, announced)
            verdicts[pod.subject] = _describe_pod(window, pod, failing, "5xx", is_critical, draws, None)
        elif isinstance(rejecting, failures.Excess):
            has_served = window.now_ms - (context.recall(window, "served_at_ms") or [0])[0] <= _SERVED_LATELY_MS
            is_pods_fault = limit < _NEARLY_ALWAYS or (has_served and not pod.periods.kept[-1].work["http_requests"])
            is_critical = (announced is not None and announced.severity == "critical") or is_pods_fault
            is_critical &= _is_critical(rejecting.counts, max(_MOST, settings.critical_share), announced)
            verdicts[pod.subject] = _describe_pod(window, pod, rejecting, "4xx", is_critical, draws, peers_share)
        elif failing and rejecting:
            verdicts[pod.subject] = FINE
    return verdicts


def _assess_group(window: Window, pods: list[PodHistory], settings: Settings, announced: Bad | None) -> Verdict | None:
    routed = failures.at_router(window.router.periods, pods)
    # The pods do not see the requests that a router fails, so they cannot clear its finding.
    if not routed and announced and announced.cause == "router_errors":
        return None
    sources: dict[str, Callable[[], list[failures.Counts]]] = {"router_errors": lambda: routed}
    if not routed:
        if announced is None and not any(failures.has_errors(pod.periods.kept[-1]) for pod in pods):
            return FINE
        sources = {
            "engine_errors": lambda: failures.by_period(pods, failures.engine_errors),
            "http_errors": lambda: failures.by_period(pods, failures.server_errors),
        }
    said = {
        cause: failures.judged(
            counts(), settings.warning_share, _BEYOND_CHANCE, settings.min_requests, announced is not None
        )
        for cause, counts in sources.items()
    }
    for cause in sorted(said, key=lambda cause: announced is None or cause != announced.cause):
        if isinstance(excess := said[cause], failures.Excess):
            return _describe_group(
                window, cause, excess, _is_critical(excess.counts, settings.critical_share, announced)
            )
    return FINE if said.get(announced.cause if announced else "", any(said.values())) else None


def _is_critical(counts: failures.Counts, share: float, announced: Bad | None) -> bool:
    if announced and announced.severity == "critical":
        return failures.exceeds(counts, failures.SHARE_TO_STAY * share, 0)
    return failures.exceeds(counts, share, _BEYOND_CHANCE_FOR_PAGE)


def _numbers(window: Window, excess: failures.Excess) -> dict[str, int | float]:
    counts, seconds = excess.counts, excess.periods * window.period_ms / 1000
    return evidence(error_share=counts.share, errors=counts.failed, requests=counts.requests, window_seconds=seconds)


def _describe_pod(
    window: Window,
    pod: PodHistory,
    excess: failures.Excess,
    status: str,
    is_critical: bool,
    draws: float | None,
    peers: float | None,
) -> Bad:
    counts, is_rejection = excess.counts, status == "4xx"
    summary = f"{pod.name} answered {counts.share:.0%} of its last {counts.requests:.0f} requests with {status}"
    summary += "" if peers is None else f", against {peers:.0%} on its peers"
    summary += f"; it is sent {draws:.0%} of the group's requests" if draws else ""
    numbers = evidence(
        **{"client_errors" if is_rejection else "server_errors": counts.failed},
        peers_error_share=peers,
        traffic_share=draws,
    )
    return Bad(
        "http_errors",
        summary,
        _numbers(window, excess) | numbers,
        _ADVICE["rejected" if is_rejection else "http_errors"],
        window.now_ms - failures.SHORT_SPAN * window.period_ms,
        "critical" if is_critical else "warning",
    )


def _describe_group(window: Window, cause: str, excess: failures.Excess, is_critical: bool) -> Bad:
    counts, is_routed = excess.counts, cause == "router_errors"
    leading = sorted(counts.errors.items(), key=lambda item: (-item[1], item[0]))[:_LEADING]
    numbers = _numbers(window, excess)
    if is_routed:
        numbers |= evidence(
            **{"errors_" + re.sub(r"\W", "_", code)[:_MAX_CODE_LENGTH]: count for code, count in leading}
        )
    where = phrases.listed([f"{name} ({count:.0f})" for name, count in leading])
    is_one_pods = cause == "http_errors" and leading[0][1] >= _ONE_PODS_SHARE * counts.failed
    return Bad(
        cause,
        f"{counts.share:.0%} of the last {counts.requests:.0f} requests to {window.group} failed, "
        f"{'most with' if is_routed else 'most on'} {where}",
        numbers,
        _ADVICE[cause],
        window.now_ms - failures.SHORT_SPAN * window.period_ms,
        "critical" if is_critical else "warning",
        culprit=Subject(leading[0][0]) if is_one_pods else None,
        affected=() if is_routed else tuple(Subject(name) for name in sorted(counts.errors)),
    )


_TITLE = "Share of requests that failed"
_AT_ROUTER = panels.of_router(_TITLE, "share", "at the router", Measure("router_errors", "ratio", "router_requests"))
_STATUSES = tuple(panels.panel_of(name, is_optional=True) for name in ("http_server_errors", "http_client_errors"))


def _figures(look: Look, settings: Settings) -> str | Standing:
    if routed := [each for each in look.window.router.periods[-JUDGED_PERIODS:] if each.requests is not None]:
        failed, total = sum(sum(each.errors.values()) for each in routed), sum(each.requests or 0 for each in routed)
        seen = f"{failed:.0f} of {phrases.counted(total, 'request')} have lately failed at the router"
    elif look.lately:
        work = look.whole.work
        closed = work["http_requests"] + work["http_client_errors"] + work["http_server_errors"]
        failed, total = max(work["http_server_errors"], work["failed"]), max(closed, work["finished"])
        seen = f"{failed:.0f} of {phrases.counted(total, 'request')} failed {look.span}"
    else:
        return Standing("no_data", "the router does not count its requests")
    return f"{seen}; it takes {settings.warning_share:.0%} of at least {settings.min_requests}"


RULE = Rule(
    "error_rate",
    title="Requests failing",
    noun="run of errors",
    may_be_its_node=True,
    defaults=Settings(),
    assess=assess,
    readout=Readout(
        _figures, (readouts.either(readouts.series("http_requests", "http_server_errors", "failed"), readouts.router),)
    ),
    charts=Charts(
        (panels.share_of(_TITLE, "failed", "finished"), panels.FINISHED.for_whole_group()),
        {"router_errors": (_AT_ROUTER, panels.ROUTED), "http_errors": (*_STATUSES, panels.FINISHED, panels.RUNNING)},
    ),
    resolve_after_ms=30_000,
    is_periodic=True,
    pauses_learning=True,
    shows=(Condition.SERVES_LESS, Condition.FAILURES),
    merging=Merging("fail requests"),
)
