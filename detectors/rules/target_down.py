"""An expected pod does not answer, or a model that was in use has no pod left that does."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from http import HTTPStatus

from detectors import panels, phrases
from detectors.diagnosis.exits import led_by_reason
from detectors.diagnosis.facts import Facts
from detectors.diagnosis.outage import blind_kinds, find_replacement, is_harmful
from detectors.panels import Charts
from detectors.readouts import Readout
from detectors.rule import MAX_REMEMBERED, Condition, Context, Merging, Rule, RuleSettings, Seconds, Yield
from detectors.samples import Isolation, Problem
from detectors.scales import HARMLESS_LOST_SCRAPES, SEVERAL, WOBBLE_MS
from detectors.verdicts import (
    FINE,
    GROUP,
    NEARLY_BAD,
    NO_ADVICE,
    Advice,
    Assessment,
    Diagnosis,
    RuleState,
    Verdict,
    Verdicts,
    evidence,
)
from detectors.window.group import Window
from detectors.window.pod import PodHistory


@dataclass(frozen=True)
class Settings(RuleSettings):
    down_seconds: Seconds = 30.0
    startup_grace_seconds: Seconds = 600.0


# A pod that answers now and then is judged by the share of its scrapes that fail, over this span and at least that.
_PATCHY_SPAN_MS, _PATCHY_LEAST_MS = 90_000, 70_000
_PATCHY_SHARE = 0.6  # A lossy network drops fewer.
_PATCHY, _FAILURES, _ISOLATED_AT = "patchy", "failures_ms", "isolated_at_ms"

_ADVICE = {
    "refused": Advice(
        ("The server has exited or is loading its model again. When an engine dies, its API server exits too.",),
        ("Read the previous container's log and exit reason for an out-of-memory kill or a device error.",),
    ),
    "timeout": Advice(
        (
            "The server is hung. Some servers, such as llama.cpp, cannot answer /metrics while their inference hangs.",
            "The API server is starved of CPU.",
            "The node is gone, or packets to it are dropped.",
        ),
        (
            "Send the pod one request from its own node, to find out whether the server or the network is at fault.",
            "Check the pod's CPU use and throttling. If the CPU is idle and the request hangs, restart the pod.",
        ),
    ),
    "patchy": Advice(
        (
            "The API server is starved of CPU, or its event loop is blocked.",
            "The network between the pod and the scraper drops packets or connections.",
        ),
        ("Check the pod's CPU use and throttling, and time a fetch of /metrics from its own node.",),
    ),
    "dns": Advice(
        ("The pod's name no longer resolves: it was deleted or renamed, or DNS is failing.",),
        ("Resolve the name from the scraper's host. If the pod is gone for good, remove it from the targets.",),
    ),
    "tls": Advice(
        ("The certificate has expired or is not trusted, or the port does not speak TLS.",),
        ("Compare the pod's certificate and scheme with the scraper's TLS settings.",),
    ),
    "http_error": Advice(
        ("The path or the credentials are wrong.",),
        ("Fetch the target's URL with the scraper's credentials and read the response.",),
    ),
    "metrics_fail": Advice(
        ("The server is up but its /metrics handler fails, as with a damaged directory of multiprocess metrics.",),
        (
            "Read the pod's log for the traceback. The pod may be serving well, but it is not monitored until this "
            "is fixed.",
        ),
    ),
    "gateway_error": Advice(
        ("A proxy or sidecar answers for a server that is down, or the server is still loading its model.",),
        ("Read the log of the server's container, and the log of the proxy in front of it.",),
    ),
    "unreachable": Advice(
        ("The connection fails or breaks off: the pod or its node is gone, or a network policy blocks it.",),
        ("Check that the pod is running and can be reached from the scraper's host.",),
    ),
    "isolated": Advice(
        (
            "The scraper has lost its network or its DNS, or a network policy now blocks it. The pods may be serving.",
            "Everything that the scraper watches is down at once, as when a cluster or its only node fails.",
        ),
        (
            "Send a model one request from elsewhere, to find out whether this is an outage or only the scraper's "
            "network.",
            "If the request is answered, check the scraper's node, DNS and network policies. Nothing is monitored "
            "until this is fixed.",
        ),
    ),
    "all_removed": Advice(
        (
            "The model's workload was deleted or scaled to zero while it had traffic, or its pods cannot be created.",
            "The model's pods no longer match the discovery settings, or now serve another model name. They may "
            "still serve.",
        ),
        (
            "Look at the workload's replicas and events, and at the last change to it.",
            "If the model was retired on purpose, silence this incident, which ends by itself after a day.",
        ),
    ),
    "never_started": Advice(
        (
            "The pods that served were removed before their replacements had started, and the replacements fail to "
            "start.",
        ),
        ("Read the new pods' events, exit reasons and logs. If a rollout replaced them, roll it back.",),
    ),
    "never_answered": Advice(
        (
            "The address or port is wrong.",
            "The server cannot load its model, or needs longer than the startup grace period.",
        ),
        ("Check the target's URL and the pod's log. For a slow load, raise startup_grace_seconds.",),
    ),
}


def assess(facts: Facts, settings: Settings, context: Context) -> Assessment:
    window = facts.window
    pods = [pod for pod in window.expected if not pod.terminating]
    verdicts: Verdicts = {pod.subject: FINE for pod in pods if not pod.is_down}
    if of_group := _assess_replacement(window, settings, GROUP in context.open_now):
        verdicts[GROUP] = of_group
    if isinstance(of_group, Diagnosis):
        return verdicts
    failing = [pod for pod in pods if pod.is_down]
    nothing_answers = bool(failing) and all(pod.is_down for pod in window.present)
    overdue = {
        pod.name
        for pod in failing
        if _is_known_down(context.open_now.get(pod.subject)) or _is_overdue(window, pod, settings, nothing_answers)
    }
    if window.isolation:
        context.remember(window, _ISOLATED_AT, [window.now_ms])
    # A pod that was found down while others could be reached has a fault of its own.
    own = {pod.name for pod in failing if _has_own_fault(context.open_now.get(pod.subject))}
    if window.isolation and len(own) < len(failing):
        return verdicts | _assess_isolated(window, window.isolation, failing, overdue - own, own, context)
    # A network comes back in the middle of a round, and not to every pod at once.
    lately_ms = window.now_ms - HARMLESS_LOST_SCRAPES * window.interval_ms
    is_returning = not window.isolation and any(at_ms >= lately_ms for at_ms in context.recall(window, _ISOLATED_AT))
    for pod in failing:
        if is_returning:
            verdicts[pod.subject] = NEARLY_BAD
            continue
        patchy = _assess_patchy(window, pod, context) if pod.has_answered else None
        # The page for an outage does not wait for its last pod to be overdue.
        if pod.name in overdue or (overdue and nothing_answers and pod.has_answered):
            verdicts[pod.subject] = _describe(window, pod, nothing_answers)
        elif pod.has_answered:
            verdicts[pod.subject] = patchy or NEARLY_BAD
    return verdicts


def _is_worth_asking(facts: Facts) -> bool:
    window = facts.window
    return len(window.answering) < len(window.expected) or not window.answering or bool(window.use.last_removed)


def _assess_replacement(window: Window, settings: Settings, is_open: bool) -> Verdict | None:
    """Assesses a model whose pods have all been removed, and whose new pods have yet to serve."""
    if (found := find_replacement(window)) is None:
        is_served = any(pod.has_served and not (pod.is_down or pod.terminating) for pod in window.present)
        return FINE if is_open and is_served else None
    pods, lasted = found.new_pods, phrases.duration(found.seconds)
    if not pods:
        # A rollout may remove its last old pod a while before it lists a new one.
        has_lasted = window.now_ms - window.use.listed_at_ms >= 2000 * settings.down_seconds and is_harmful(window)
        summary = f"{window.group} was in use, but all of its pods have been removed; none has answered for {lasted}"
        numbers, may_open = evidence(down_seconds=found.seconds, pods=0), window.use.should_have_pods and has_lasted
        advice = _ADVICE["all_removed"]
        said = Diagnosis("all_removed", summary, numbers, advice, window.use.seen_at_ms, "critical", may_open=may_open)
    else:
        states = {pod: pod.life.state for pod in pods if pod.life and pod.life.state.has_failed}
        example = max(pods, key=lambda pod: (pod in states and bool(states[pod].exit_reason), pod in states))
        # After a scale to zero the wait begins with the new pods, and not with the end of the old ones.
        new_for_ms = window.now_ms - min(pod.first_seen_ms for pod in pods)
        waited_seconds = found.seconds if window.use.should_have_pods else new_for_ms / 1000
        state = f"has never answered ({example.problem.detail})" if example.problem else "has never been ready"
        said = Diagnosis(
            "never_answered",
            f"{window.group} was in use, but no pod has served it for {lasted}. It has "
            f"{phrases.counted(len(pods), 'new pod')}, and {example.name} {state}{phrases.kubernetes_note(example)}",
            evidence(down_seconds=found.seconds, pods=len(pods), pods_down=len(pods)),
            led_by_reason(_ADVICE["never_started"], example, window.now_ms - window.use.seen_at_ms),
            window.use.seen_at_ms,
            "critical",
            affected=tuple(pod.subject for pod in pods),
            may_open=(bool(states) and is_harmful(window)) or waited_seconds >= settings.startup_grace_seconds,
        )
    return said if said.holds(is_open) else None


def _assess_isolated(
    window: Window,
    isolation: Isolation,
    failing: list[PodHistory],
    overdue: set[str],
    own: set[str],
    context: Context,
) -> Verdicts:
    """Judges pods while the scraper reaches nothing. The pods in `own` were down before, and keep their incidents."""
    # A scraper that starts anew may name the same trouble otherwise, which must not make it a second one.
    key = next((bad.common_cause for bad in context.open_now.values() if bad.common_cause), isolation.common_cause)
    verdicts: Verdicts = {}
    for pod in (pod for pod in failing if pod.name not in own):
        if pod.name in overdue or (overdue and pod.has_answered):
            alone = _describe(window, pod, nothing_answers=True)
            assert pod.problem is not None
            verdicts[pod.subject] = replace(
                alone,
                summary=f"This scraper reaches none of its {phrases.counted(isolation.targets, 'target')}, "
                f"so either its network has failed or everything is down: {pod.name} has not answered for "
                f"{phrases.duration(_silent_seconds(window, pod))} ({pod.problem.detail})",
                evidence=alone.evidence | evidence(targets_unreached=isolation.targets),
                advice=_ADVICE["isolated"],
                common_cause=key,
            )
        elif pod.has_answered:
            verdicts[pod.subject] = NEARLY_BAD
    return verdicts


def _has_own_fault(open_as: Diagnosis | None) -> bool:
    return open_as is not None and _is_known_down(open_as) and open_as.common_cause is None


def _is_known_down(open_as: Diagnosis | None) -> bool:
    return open_as is not None and open_as.variant != _PATCHY


def _recent_failures(window: Window, pod: PodHistory, context: Context) -> list[float]:
    after_ms = max(window.now_ms - _PATCHY_SPAN_MS, pod.restarted_at_ms or 0)
    return [time_ms for time_ms in context.recall(pod, _FAILURES) if time_ms > after_ms]


def _assess_patchy(window: Window, pod: PodHistory, context: Context) -> Diagnosis | None:
    """Notes a failed scrape. Where most fail, the answers between them make no healthy pod, but no outage either."""
    assert pod.problem is not None
    failures = [*_recent_failures(window, pod, context), window.now_ms][-MAX_REMEMBERED:]
    context.remember(pod, _FAILURES, failures)
    answers_before = [bisect_left(pod.server.times_ms, time_ms) for time_ms in failures]
    scrapes = len(failures) + answers_before[-1] - answers_before[0]
    span_ms, share = window.now_ms - failures[0] + window.interval_ms, len(failures) / scrapes
    # One or two runs of failures are bursts that kept the API server busy.
    is_patchy = span_ms >= _PATCHY_LEAST_MS and share >= _PATCHY_SHARE and len(set(answers_before)) > 2
    open_as = context.open_now.get(pod.subject)
    if not is_patchy and open_as is None:
        return None
    return Diagnosis(
        pod.problem.kind,
        f"{pod.name} has failed {len(failures)} of its last {phrases.counted(scrapes, 'scrape')}, "
        f"over {phrases.duration(span_ms / 1000)} ({pod.problem.detail}){phrases.kubernetes_note(pod)}",
        evidence(failed_scrapes=len(failures), failed_share=share),
        _ADVICE["patchy"] if pod.problem.kind in ("timeout", "unreachable") else _advice(pod.problem, pod.problem.kind),
        open_as.since_ms if open_as else round(failures[0]),
        variant=_PATCHY,
        harm=0,
    )


def _is_metrics_failure(problem: Problem) -> bool:
    return problem.is_server_up and (problem.status or 0) >= HTTPStatus.INTERNAL_SERVER_ERROR


def _silent_seconds(window: Window, pod: PodHistory) -> float:
    assert pod.failing_since_ms is not None
    return (window.now_ms - pod.failing_since_ms + window.interval_ms) / 1000


def _is_overdue(window: Window, pod: PodHistory, settings: Settings, nothing_answers: bool) -> bool:
    assert pod.problem is not None
    if pod.problem.fatal_error:
        return True  # Its exit is certain, and its log may end with it.
    is_starting = not pod.has_answered and not _is_metrics_failure(pod.problem)
    limit_seconds = settings.startup_grace_seconds if is_starting else settings.down_seconds
    if pod.life and is_starting:
        if pod.life.state.restarts >= SEVERAL and _is_outage(window, pod, nothing_answers):
            limit_seconds = settings.down_seconds
        elif window.now_ms - pod.life.stage_since_ms + window.interval_ms < limit_seconds * 1000:
            return False
        elif not pod.life.state.scheduled and not nothing_answers:
            return False  # A replica that waits for a node is for pods_pending to report.
    # Half of the time must have been seen, so that missed rounds make no outage.
    enough_tries = pod.failed_scrapes >= max(
        HARMLESS_LOST_SCRAPES, settings.down_seconds * 1000 / window.interval_ms / 2
    )
    return enough_tries and _silent_seconds(window, pod) >= limit_seconds


def _is_outage(window: Window, pod: PodHistory, nothing_answers: bool) -> bool:
    if pod.problem and pod.problem.fatal_error:
        return False  # The logs of the model's other pods may be missing from the replay.
    # Pods that have yet to name their model are no group, so their all being down says nothing.
    return nothing_answers and pod.kind == "model" and (pod.has_answered or window.group.model is not None)


def _advice(problem: Problem, cause: str) -> Advice:
    if problem.fatal_error:
        return NO_ADVICE  # The error has its own, and the rest would be guesses.
    if problem.kind != "http_error":
        return _ADVICE[cause]
    if _is_metrics_failure(problem):
        return _ADVICE["metrics_fail"]
    return _ADVICE["http_error" if problem.is_server_up else "gateway_error"]


def _describe(window: Window, pod: PodHistory, nothing_answers: bool) -> Diagnosis:
    assert pod.problem is not None
    assert pod.failing_since_ms is not None
    seconds = _silent_seconds(window, pod)
    problem = pod.problem
    cause: str = problem.kind if pod.has_answered or _is_metrics_failure(problem) else "never_answered"
    state = "has never answered in" if cause == "never_answered" else "has not answered for"
    state = "has returned no metrics for" if problem.is_server_up and cause != "never_answered" else state
    summary = f"{pod.name} {state} {phrases.duration(seconds)} ({problem.detail})"
    summary = f"{pod.name} has exited: {problem.detail}" if problem.fatal_error else summary
    is_any_up = any(each.problem and each.problem.is_server_up for each in window.present)
    is_outage = _is_outage(window, pod, nothing_answers) and not is_any_up
    harms = is_outage and is_harmful(window)
    group = window.group if window.group.model else "its group"
    summary += f", and no other pod of {group} answers" if is_outage else ""
    # Where other pods answer without engines, telemetry_gap pages for the group.
    is_invisible = window.use.has_long_been_invisible(window.now_ms) and blind_kinds(window) == {True}
    if is_outage and pod.has_answered and not harms:
        summary += "; the model had no requests just before" if window.use.is_in_use else "; the model was idle before"
    elif is_invisible and not is_outage:
        summary += f", so the health of {group}, which was serving requests, is now unknown"
    summary += phrases.kubernetes_note(pod)
    numbers = evidence(down_seconds=seconds, failed_scrapes=pod.failed_scrapes)
    return Diagnosis(
        cause,
        summary,
        numbers,
        # Only an exit that came with this silence can explain it. Kubernetes may count the restart a little earlier.
        led_by_reason(_advice(problem, cause), pod, round(seconds * 1000) + WOBBLE_MS),
        pod.failing_since_ms,
        "critical" if is_invisible or harms else "warning",
        harm=0,
    )


_SHARED = Advice(
    ("Something that these pods share has failed, such as a rollout, a node pool or the scraper's network.",), ()
)


def _figures(facts: Facts, settings: Settings) -> str | RuleState:
    if not (pods := [pod for pod in facts.window.expected if not pod.terminating]):
        return RuleState("pending" if facts.window.use.should_have_pods else "no_data", "no pod of this group is left")
    if not (failing := [pod for pod in pods if pod.problem and pod.is_down]):
        return f"every target answers ({len(pods)} in total)"
    pod = max(failing, key=lambda pod: (pod.has_answered, _silent_seconds(facts.window, pod), pod.name))
    limit = phrases.duration(settings.down_seconds if pod.has_answered else settings.startup_grace_seconds)
    silent = phrases.duration(_silent_seconds(facts.window, pod))
    return RuleState("pending", f"{pod.name} has not answered for {silent} (threshold: {limit})")


RULE = Rule(
    "target_down",
    title="Not answering",
    noun="outage",
    may_be_its_node=True,
    may_be_its_gpu=True,
    defaults=Settings(),
    assess=assess,
    is_worth_asking=_is_worth_asking,
    readout=Readout(_figures),
    charts=Charts((panels.ANSWERS, panels.RUNNING)),
    pauses_learning=True,
    outlasts_pods=True,
    shows=(Condition.FAILURES, Condition.DELAYS),
    shown_only_by={Condition.DELAYS: "timeout"},
    yields=(Yield((Condition.CRASH_LOOP,), causes=("never_answered",), up_to="warning"),),
    merging=Merging("do not answer", "pods_down", _SHARED, sees_it_coming=True),
)
