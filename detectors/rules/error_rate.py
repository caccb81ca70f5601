"""Too many requests fail: on one pod by its own HTTP statuses, or on the whole group."""

import math
import re
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

from annotated_types import Ge, Gt, Le

from detectors import panels, phrases, readouts
from detectors.diagnosis import failures
from detectors.diagnosis.facts import Facts, recent_total
from detectors.diagnosis.failures import Counts
from detectors.panels import Charts, Measure
from detectors.readouts import Readout, Requirement
from detectors.rule import Condition, Context, Merging, Rule, RuleSettings
from detectors.scales import MOST
from detectors.stats.departure import of_peers
from detectors.stats.noise import LIKELY, is_share_above
from detectors.verdicts import (
    FINE,
    GROUP,
    SHARE_TO_STAY,
    SUPERSEDED,
    Advice,
    Assessment,
    ByCause,
    Comparison,
    Diagnosis,
    PlainVerdict,
    RuleState,
    Subject,
    Verdicts,
    evidence,
)
from detectors.window.group import Window
from detectors.window.periods import JUDGED_PERIODS, KEPT_PERIODS, SHORT_PERIODS
from detectors.window.pod import PodHistory


@dataclass(frozen=True)
class Settings(RuleSettings):
    warning_share: Annotated[float, Gt(0), Le(1)] = 0.05
    critical_share: Annotated[float, Gt(0), Le(1)] = 0.20
    min_requests: Annotated[int, Ge(1), Le(10**9)] = 20


# A 4xx is the client's fault, unless a pod gives this much more of them than twice its peers' share, or hardly anything
# else.
_FAR_BEYOND_PEERS, _NEARLY_ALWAYS = 0.15, 0.85
_SERVED_LATELY_MS = 600_000  # A scanner's requests to an idle server fail too, and harm nobody.
_MAX_CODE_LENGTH = 60

_ADVICE = {
    "router_errors": Advice(
        (
            "The most frequent error codes show the cause: a failing model server, no endpoint, load shedding or bad "
            "requests.",
        ),
        ("Read the router's log for those codes, and see the related findings on its pods.",),
    ),
    "engine_errors": Advice(
        (
            "The engines end requests with an error. Usual causes are a failed KV transfer, a bad grammar or a bad "
            "input.",
        ),
        ("Find the first such error in the logs of the pods that this finding names.",),
    ),
    "http_errors": Advice(
        (
            "The API server fails these requests because of a template, a parser or a broken engine, or it sheds "
            "load with 503.",
        ),
        (
            "Read the pod's log for the first 5xx. Its readiness probe may still pass.",
            "If only this pod fails, take it out of rotation: it looks idle, so routers favour it.",
        ),
    ),
    "rejected": Advice(
        (
            "The pod runs with a different model name, API key or context limit than its clients expect.",
            "A client sends requests that no pod would accept.",
        ),
        (
            "Read the pod's log for the status and its reason. Compare its flags with those of its peers and of its "
            "previous version.",
            "If only this pod fails, take it out of rotation: it looks idle, so routers favour it.",
        ),
    ),
}


class _TooMany(NamedTuple):
    counts: Counts
    seconds: float
    excess: float
    may_open: bool


def assess(facts: Facts, settings: Settings, context: Context) -> Assessment:
    window, total = facts.window, recent_total(facts)
    pods = [pod for pod in window.answering if pod.periods.closed_at_ms == window.now_ms and pod.periods.kept]
    if any(pod.periods.kept[-1]["http_requests"] for pod in pods):
        context.remember(window, "served_at_ms", [window.now_ms])
    if not (context.tracked or window.router.periods or (total and failures.has_errors(total))):
        return {}
    verdicts, open_as = _assess_pods(window, pods, settings, context), context.open_now.get(GROUP)
    by_cause = _assess_group(window, pods, settings, open_as)
    # One fault is one incident: the pods' if they account for it, and else the group's.
    named = {
        each: bad
        for each, bad in verdicts.items()
        if isinstance(bad, Diagnosis) and bad.holds(each in context.open_now)
    }
    whole = next(
        (bad for bad in by_cause.values() if isinstance(bad, Diagnosis) and bad.holds(open_as is not None)), None
    )
    if whole and open_as is None:
        # The group's count lingers for as long as a pod's incident takes to end.
        told = {each: bad for each, bad in context.open_now.items() if each.pod} | named
        if sum(map(_errors_per_second, told.values())) >= _errors_per_second(whole) / 2:
            context.remember(window, "accounted_at_ms", [window.now_ms])
            return verdicts
        # The group's longer span still holds the errors that a pod's incident has told of.
        span_ms = 1000 * whole.comparison.reference if whole.comparison else 0
        if any(window.now_ms - at_ms < span_ms for at_ms in context.recall(window, "accounted_at_ms")):
            return verdicts
    if of_group := whole or (open_as if open_as and by_cause.get(open_as.cause) is None else None):
        counted = (each for each, bad in named.items() if of_group.cause == "router_errors" or bad.variant == "5xx")
        verdicts |= {each: SUPERSEDED for each in counted if each not in context.open_now}
    return {**verdicts, GROUP: by_cause}


def _errors_per_second(said: Diagnosis) -> float:
    """Returns a diagnosis's errors per second. This rule's `comparison` holds the errors and the seconds."""
    return said.comparison.value / said.comparison.reference if said.comparison else 0.0


def _too_many(
    window: Window, periods: list[Counts], limit: float, deviations: float, settings: Settings
) -> _TooMany | PlainVerdict | None:
    """Tests the share of failures over a short and a long span.

    A high share is certain within a minute, and one near the limit only over more requests.
    """
    spans = [(failures.added(periods[-count:]), len(periods[-count:])) for count in (SHORT_PERIODS, KEPT_PERIODS)]
    spans = [(counts, count) for counts, count in spans if counts.requests >= settings.min_requests]
    if len(periods) < SHORT_PERIODS or not spans:
        return FINE if len(periods) == KEPT_PERIODS and not failures.added(periods).failed else None
    lately = min(period.share for period in periods[-SHORT_PERIODS:]) / limit
    found = [
        _TooMany(
            counts,
            count * window.period_ms / 1000,
            counts.share / limit,
            lately > 1 / 2 and is_share_above(counts.share, counts.requests, limit, deviations),
        )
        for counts, count in spans
        if counts.share > SHARE_TO_STAY * limit and (counts is spans[0][0] or lately > SHARE_TO_STAY / 2)
    ]
    return max(found, key=lambda each: each.may_open, default=FINE)


def _assess_pods(window: Window, pods: list[PodHistory], settings: Settings, context: Context) -> Verdicts:
    rejected = {pod: failures.by_period([pod], failures.rejections) for pod in pods}
    spans = {pod: failures.added(counts[-SHORT_PERIODS:]) for pod, counts in rejected.items()}
    shares, in_group = (
        [each.share for each in spans.values() if each.requests],
        math.fsum(s.requests for s in spans.values()),
    )
    peers = of_peers(shares, may_most_be_bad=True) if len(shares) > 1 else None
    limit = _NEARLY_ALWAYS if peers is None else min(2 * peers + _FAR_BEYOND_PEERS, _NEARLY_ALWAYS)
    # Bad requests are common, and each of many pods has its chance to get more of them.
    deviations = 0 if limit == _NEARLY_ALWAYS else 2 * LIKELY if peers else LIKELY
    has_served = any(window.now_ms - at_ms <= _SERVED_LATELY_MS for at_ms in context.recall(window, "served_at_ms"))
    verdicts: Verdicts = {}
    for pod, span in spans.items():
        draws = span.requests / in_group if len(pods) > 1 and span.requests > in_group / 2 else None
        failing = _too_many(
            window, failures.by_period([pod], failures.server_errors), settings.warning_share, LIKELY, settings
        )
        rejecting, found = _too_many(window, rejected[pod], limit, deviations, settings), []
        if isinstance(failing, _TooMany):
            found.append(_with_harm(_describe_pod(pod, failing, "5xx", draws, None), failing, settings.critical_share))
        if isinstance(rejecting, _TooMany):
            is_pods_fault = limit < _NEARLY_ALWAYS or (has_served and not pod.periods.kept[-1]["http_requests"])
            said = _describe_pod(pod, rejecting, "4xx", draws, peers)
            found.append(_with_harm(said, rejecting, max(1 / 2, settings.critical_share), is_pods_fault))
        if holding := [each for each in found if each.holds(pod.subject in context.open_now)]:
            verdicts[pod.subject] = holding[0]
        elif failing and rejecting:
            verdicts[pod.subject] = FINE
    return verdicts


def _assess_group(window: Window, pods: list[PodHistory], settings: Settings, open_as: Diagnosis | None) -> ByCause:
    if routed := failures.at_router(window.router.periods, pods):
        sources = {"router_errors": routed}
    elif open_as and open_as.cause == "router_errors":
        return {}  # The pods do not see the requests that a router fails, so they cannot clear its finding.
    else:
        sources = {
            "engine_errors": failures.by_period(pods, failures.engine_errors),
            "http_errors": failures.by_period(pods, failures.server_errors),
        }
    found = {
        cause: _too_many(window, counts, settings.warning_share, LIKELY, settings) for cause, counts in sources.items()
    }
    return {
        cause: _with_harm(_describe_group(window, cause, each), each, settings.critical_share)
        if isinstance(each, _TooMany)
        else each
        for cause, each in found.items()
    }


def _with_harm(said: Diagnosis, found: _TooMany, critical_share: float, may_page: bool = True) -> Diagnosis:
    """Adds the evidence and the test for a page.

    A page follows a warning, which was already beyond noise, so one more deviation is enough.
    """
    counts = found.counts
    return replace(
        said,
        evidence=evidence(
            error_share=counts.share, errors=counts.failed, requests=counts.requests, window_seconds=found.seconds
        )
        | said.evidence,
        comparison=Comparison(counts.failed, found.seconds),
        excess=found.excess,
        may_open=found.may_open,
        harm=counts.share / critical_share,
        may_page=may_page and is_share_above(counts.share, counts.requests, critical_share, 1),
    )


def _describe_pod(pod: PodHistory, found: _TooMany, status: str, draws: float | None, peers: float | None) -> Diagnosis:
    counts, is_rejection = found.counts, status == "4xx"
    summary = f"{pod.name} answered {counts.share:.0%} of its last {counts.requests:.0f} requests with {status}"
    summary += "" if peers is None else f", compared with {peers:.0%} on its peers"
    summary += f"; this pod gets {draws:.0%} of the group's requests" if draws else ""
    count = {"client_errors" if is_rejection else "server_errors": counts.failed}
    return Diagnosis(
        "http_errors",
        summary,
        evidence(**count, peers_error_share=peers, traffic_share=draws),
        _ADVICE["rejected" if is_rejection else "http_errors"],
        pod.seen_at_ms - round(sum(period.seconds for period in pod.periods.kept[-SHORT_PERIODS:]) * 1000),
        variant=status,
    )


def _describe_group(window: Window, cause: str, found: _TooMany) -> Diagnosis:
    counts, is_routed = found.counts, cause == "router_errors"
    leading = sorted(counts.errors.items(), key=lambda item: (-item[1], item[0]))[:3]
    by_code = {"errors_" + re.sub(r"\W", "_", code)[:_MAX_CODE_LENGTH]: count for code, count in leading if is_routed}
    where = phrases.listed([f"{name} ({phrases.counted(count, 'failure')})" for name, count in leading])
    is_one_pods = cause == "http_errors" and leading[0][1] >= MOST * counts.failed
    return Diagnosis(
        cause,
        f"{counts.share:.0%} of the last {counts.requests:.0f} requests to {window.group} failed, "
        f"{'mostly with' if is_routed else 'mostly on'} {where}",
        evidence(**by_code),
        _ADVICE[cause],
        window.now_ms - SHORT_PERIODS * window.period_ms,
        culprit=Subject(leading[0][0]) if is_one_pods else None,
        affected=() if is_routed else tuple(Subject(name) for name in sorted(counts.errors)),
    )


_TITLE = "Share of requests that failed"
_AT_ROUTER = panels.of_router(_TITLE, "share", "at the router", Measure("router_errors", "ratio", "router_requests"))
_STATUSES = tuple(panels.panel_of(name, is_optional=True) for name in ("http_server_errors", "http_client_errors"))


def _figures(facts: Facts, settings: Settings) -> str | RuleState:
    if routed := [each for each in facts.window.router.periods[-JUDGED_PERIODS:] if each.requests is not None]:
        failed, total = sum(sum(each.errors.values()) for each in routed), sum(each.requests or 0 for each in routed)
        seen = f"{failed:.0f} of {phrases.counted(total, 'request')} failed recently at the router"
    elif readouts.lately(facts):
        work = readouts.whole(facts)
        failed, total = max(work["http_server_errors"], work["failed"]), max(failures.answered(work), work["finished"])
        seen = f"{failed:.0f} of {phrases.counted(total, 'request')} failed {readouts.span(facts)}"
    else:
        return RuleState("no_data", "the router does not count its requests")
    lasts = readouts.of_periods(facts, SHORT_PERIODS)
    return readouts.against_threshold(
        seen,
        f"{settings.warning_share:.0%}",
        failed > 0 and failed >= settings.warning_share * total,
        Requirement(f"at least {settings.min_requests} requests are needed", total >= settings.min_requests),
        Requirement(f"the error rate has not stayed clearly above the threshold for {lasts}", is_a_matter_of_time=True),
    )


RULE = Rule(
    "error_rate",
    title="Requests failing",
    noun="run of errors",
    may_be_its_node=True,
    may_be_its_gpu=True,
    defaults=Settings(),
    assess=assess,
    keeps_cause=True,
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
