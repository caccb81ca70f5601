"""An expected pod does not answer, or a model that was in use has no pod left that does."""

from bisect import bisect_left
from dataclasses import dataclass, replace

from detectors import panels, phrases
from detectors.analysis import outage
from detectors.panels import Charts
from detectors.readouts import Look, Readout, Standing
from detectors.rule import MAX_REMEMBERED, Condition, Context, Merging, Rule, RuleSettings, Seconds, Yield
from detectors.samples import Isolation, Problem
from detectors.verdicts import (
    FINE,
    GROUP,
    NEARLY_BAD,
    Advice,
    Bad,
    Verdicts,
    evidence,
)
from detectors.window.group import Window
from detectors.window.pod import PodHistory


@dataclass(frozen=True)
class Settings(RuleSettings):
    down_seconds: Seconds = 30.0
    startup_grace_seconds: Seconds = 600.0


_FEWEST_TRIES = 2  # One lost scrape is no outage, however long the interval.
_CRASHES = 3  # A server that has died this often is not merely slow to start.
_TOGETHER_MS = 60_000  # A pod that went down earlier says nothing of the traffic that the last ones had.
# What a proxy, or a server that is still loading, answers. With any other status the server is up.
_GATEWAY_ERRORS = ("HTTP 502", "HTTP 503", "HTTP 504")
# A pod that answers now and then is judged by the share of its scrapes that fail, over this span and at least that.
_PATCHY_SPAN_MS, _PATCHY_LEAST_MS = 90_000, 70_000
_PATCHY_SHARE = 0.6  # A lossy network drops fewer.
_PATCHY_RUNS = 3  # Of failures. One or two are bursts that kept the API server busy.
_FAILURES = "failures_ms"
_ISOLATED_AT = "isolated_at_ms"
_GAP_FACTOR = 2  # Of `down_seconds`. A rollout may remove its last old pod a while before it lists a new one.
_RETURN_ROUNDS = 2  # A network comes back in the middle of a round, and not to every pod at once.

_ADVICE = {
    "refused": Advice(
        ("The server has exited or is loading its model again: a dead engine takes its API server with it.",),
        ("Read the previous container's log and exit reason for an out-of-memory kill or a device error.",),
    ),
    "timeout": Advice(
        (
            "The server is hung. Some, such as llama.cpp, cannot answer /metrics while their inference hangs.",
            "The API server is starved of CPU.",
            "The node is gone, or packets to it are dropped.",
        ),
        (
            "Send the pod one request from its own node, to tell the server from the network.",
            "Check its CPU use and throttling. If it is idle and the request hangs, restart it.",
        ),
    ),
    "patchy": Advice(
        (
            "The API server is starved of CPU, or its event loop is blocked.",
            "The network between it and the scraper drops packets or connections.",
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
        ("Read the pod's log for the traceback. It may be serving well, but nothing watches it until this is mended.",),
    ),
    "gateway_error": Advice(
        ("A proxy or sidecar answers for a server that is down, or the server is still loading its model.",),
        ("Read the log of the server's container, and that of the proxy before it.",),
    ),
    "unreachable": Advice(
        ("The connection fails or breaks off: the pod or its node is gone, or a network policy blocks it.",),
        ("Check that the pod is running and can be reached from the scraper's host.",),
    ),
    "isolated": Advice(
        (
            "The scraper has lost its network or its DNS, or a network policy now blocks it. The pods may be serving.",
            "Everything that it watches is down at once, as when a cluster or its only node fails.",
        ),
        (
            "Send a model one request from elsewhere, to tell the scraper's network from an outage.",
            "If that is answered, check the scraper's node, DNS and network policies. Until then nothing is watched.",
        ),
    ),
    "never_answered": Advice(
        (
            "The address or port is wrong.",
            "The server cannot load its model, or needs longer than the grace.",
        ),
        ("Check the target's URL and the pod's log. For a slow load, raise startup_grace_seconds.",),
    ),
}


def assess(window: Window, settings: Settings, context: Context) -> Verdicts:
    pods = [pod for pod in window.expected_pods() if not pod.terminating]
    verdicts: Verdicts = {pod.subject: FINE for pod in pods if not pod.is_down}
    failing = [pod for pod in pods if pod.is_down]
    if failing or not pods or GROUP in context.open_now:
        gap_ms, grace_ms = _GAP_FACTOR * settings.down_seconds * 1000, settings.startup_grace_seconds * 1000
        if of_group := outage.assess_lost_pods(window, context.open_now.get(GROUP), gap_ms, grace_ms):
            verdicts[GROUP] = of_group
        if isinstance(of_group, Bad):
            return verdicts
    nothing_answers = bool(failing) and all(pod.is_down for pod in window.present_pods())
    overdue = {
        pod.name
        for pod in failing
        if _is_known_down(context.open_now.get(pod.subject)) or _is_overdue(window, pod, settings, nothing_answers)
    }
    is_harmful = nothing_answers and _has_demand(window, failing)
    if window.closes_period:
        for pod in (pod for pod in pods if pod.memory and context.recalls_anything(pod)):
            context.remember(pod, _FAILURES, _recent_failures(window, pod, context))
    if window.isolation:
        context.remember(window, _ISOLATED_AT, [window.now_ms])
    # A pod that was found down while others could be reached has a fault of its own.
    own = {pod.name for pod in failing if _has_own_fault(context.open_now.get(pod.subject))}
    if window.isolation and len(own) < len(failing):
        return verdicts | _assess_isolated(window, window.isolation, failing, overdue - own, own, is_harmful, context)
    is_returning = not window.isolation and _was_just_isolated(window, context)
    for pod in failing:
        if is_returning:
            verdicts[pod.subject] = NEARLY_BAD
            continue
        patchy = _assess_patchy(window, pod, context) if pod.has_answered else None
        # The page for an outage does not wait for its last pod to be overdue.
        if pod.name in overdue or (overdue and nothing_answers and pod.has_answered):
            verdicts[pod.subject] = _describe(window, pod, nothing_answers, is_harmful)
        elif pod.has_answered:
            verdicts[pod.subject] = patchy or NEARLY_BAD
    return verdicts


def _assess_isolated(
    window: Window,
    isolation: Isolation,
    failing: list[PodHistory],
    overdue: set[str],
    own: set[str],
    is_harmful: bool,
    context: Context,
) -> Verdicts:
    """Nothing new is known of the pods in `own`, so their incidents stay as they are."""
    # A scraper that starts anew may name the same trouble otherwise, which must not make it a second one.
    key = next((bad.common_cause for bad in context.open_now.values() if bad.common_cause), isolation.common_cause)
    verdicts: Verdicts = {}
    for pod in (pod for pod in failing if pod.name not in own):
        if pod.name in overdue or (overdue and pod.has_answered):
            alone = _describe(window, pod, True, is_harmful)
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


def _was_just_isolated(window: Window, context: Context) -> bool:
    lately_ms = window.now_ms - _RETURN_ROUNDS * window.interval_ms
    if any(time_ms >= lately_ms for time_ms in context.recall(window, _ISOLATED_AT)):
        return True
    context.remember(window, _ISOLATED_AT, ())
    return False


def _has_own_fault(announced: Bad | None) -> bool:
    return announced is not None and _is_known_down(announced) and announced.common_cause is None


def _is_known_down(announced: Bad | None) -> bool:
    return announced is not None and "failed_share" not in announced.evidence


def _recent_failures(window: Window, pod: PodHistory, context: Context) -> list[float]:
    after_ms = max(window.now_ms - _PATCHY_SPAN_MS, pod.restarted_at_ms or 0)
    return [time_ms for time_ms in context.recall(pod, _FAILURES) if time_ms > after_ms]


def _assess_patchy(window: Window, pod: PodHistory, context: Context) -> Bad | None:
    """Notes a failed scrape. Where most fail, the answers between them make no healthy pod, but no outage either."""
    assert pod.problem is not None
    failures = [*_recent_failures(window, pod, context), window.now_ms][-MAX_REMEMBERED:]
    context.remember(pod, _FAILURES, failures)
    answers_before = [bisect_left(pod.server.times_ms, time_ms) for time_ms in failures]
    scrapes = len(failures) + answers_before[-1] - answers_before[0]
    span_ms, share = window.now_ms - failures[0] + window.interval_ms, len(failures) / scrapes
    is_patchy = span_ms >= _PATCHY_LEAST_MS and share >= _PATCHY_SHARE and len(set(answers_before)) >= _PATCHY_RUNS
    announced = context.open_now.get(pod.subject)
    if not is_patchy and announced is None:
        return None
    return Bad(
        pod.problem.kind,
        f"{pod.name} has failed {len(failures)} of its last {phrases.counted(scrapes, 'scrape')}, "
        f"over {phrases.duration(span_ms / 1000)} ({pod.problem.detail}){phrases.kubernetes_note(pod)}",
        evidence(failed_scrapes=len(failures), failed_share=share),
        _ADVICE["patchy"] if pod.problem.kind in ("timeout", "unreachable") else _advice(pod.problem, pod.problem.kind),
        announced.since_ms if announced else round(failures[0]),
    )


def _has_demand(window: Window, failing: list[PodHistory]) -> bool:
    """Whether anyone is known to want what the pods no longer serve."""
    if outage.is_harmful(window) or any(period.requests or period.errors for period in window.router.periods[-1:]):
        return True
    lost = [pod for pod in failing if pod.has_answered]
    if not lost:  # They have replaced pods that may have had traffic.
        return window.use.was_busy
    last_ms = max(pod.failing_since_ms or 0 for pod in lost)
    return any(pod.was_serving and last_ms - (pod.failing_since_ms or 0) <= _TOGETHER_MS for pod in lost)


def _is_up(problem: Problem) -> bool:
    """Whether the server is there, and only its metrics are out of reach."""
    return problem.kind == "tls" or (problem.kind == "http_error" and not problem.detail.startswith(_GATEWAY_ERRORS))


def _is_metrics_failure(problem: Problem) -> bool:
    return _is_up(problem) and problem.detail.startswith("HTTP 5")


def _silent_seconds(window: Window, pod: PodHistory) -> float:
    assert pod.failing_since_ms is not None
    return (window.now_ms - pod.failing_since_ms + window.interval_ms) / 1000


def _is_overdue(window: Window, pod: PodHistory, settings: Settings, nothing_answers: bool) -> bool:
    assert pod.problem is not None
    is_starting = not pod.has_answered and not _is_metrics_failure(pod.problem)
    limit_seconds = settings.startup_grace_seconds if is_starting else settings.down_seconds
    if pod.life and is_starting:
        if pod.life.state.restarts >= _CRASHES and _is_outage(window, pod, nothing_answers):
            limit_seconds = settings.down_seconds
        elif window.now_ms - pod.life.stage_since_ms + window.interval_ms < limit_seconds * 1000:
            return False
        elif not pod.life.state.scheduled and not nothing_answers:
            return False  # A replica that waits for a node is for pods_pending to report.
    # Half of the time must have been seen, so that missed rounds make no outage.
    enough_tries = pod.failed_scrapes >= max(_FEWEST_TRIES, settings.down_seconds * 1000 / window.interval_ms / 2)
    return enough_tries and _silent_seconds(window, pod) >= limit_seconds


def _is_outage(window: Window, pod: PodHistory, nothing_answers: bool) -> bool:
    # Pods that have yet to name their model are no group, so their all being down says nothing.
    return nothing_answers and pod.kind == "model" and (pod.has_answered or window.group.model is not None)


def _advice(problem: Problem, cause: str) -> Advice:
    if problem.kind != "http_error":
        return _ADVICE[cause]
    if _is_metrics_failure(problem):
        return _ADVICE["metrics_fail"]
    return _ADVICE["http_error" if _is_up(problem) else "gateway_error"]


def _describe(window: Window, pod: PodHistory, nothing_answers: bool, is_harmful: bool) -> Bad:
    assert pod.problem is not None
    assert pod.failing_since_ms is not None
    seconds = _silent_seconds(window, pod)
    problem = pod.problem
    cause: str = problem.kind if pod.has_answered or _is_metrics_failure(problem) else "never_answered"
    state = "has never answered in" if cause == "never_answered" else "has not answered for"
    state = "has given no metrics for" if _is_up(problem) and cause != "never_answered" else state
    summary = f"{pod.name} {state} {phrases.duration(seconds)} ({problem.detail})"
    is_outage = _is_outage(window, pod, nothing_answers) and not _is_up(problem)
    group = window.group if window.group.model else "its group"
    summary += f", and no other pod of {group} answers" if is_outage else ""
    is_invisible = window.use.has_long_been_invisible(window.now_ms)
    if is_outage and pod.has_answered and not is_harmful:
        summary += "; it had no requests just before" if window.use.is_in_use else "; it was idle before"
    elif is_invisible and not is_outage:
        summary += f", so nothing is known of {group}, which was in use"
    summary += phrases.kubernetes_note(pod)
    numbers = evidence(down_seconds=seconds, failed_scrapes=pod.failed_scrapes)
    return Bad(
        cause,
        summary,
        numbers,
        _advice(problem, cause),
        pod.failing_since_ms,
        "critical" if is_invisible or (is_outage and is_harmful) else "warning",
    )


_SHARED = Advice(("Something they share has failed: a rollout, a node pool or the scraper's network.",), ())


def _figures(look: Look, settings: Settings) -> str | Standing:
    pods = [pod for pod in look.window.expected_pods() if not pod.terminating]
    if not pods:
        return Standing("pending" if look.window.use.should_have_pods else "no_data", "no pod of this group is left")
    if not (failing := [pod for pod in pods if pod.is_down]):
        return f"every target answers, {len(pods)} in all"
    pod = max(failing, key=lambda pod: (pod.has_answered, _silent_seconds(look.window, pod), pod.name))
    limit = phrases.duration(settings.down_seconds if pod.has_answered else settings.startup_grace_seconds)
    silent = phrases.duration(_silent_seconds(look.window, pod))
    return Standing("pending", f"{pod.name} has not answered for {silent}, of the {limit} that it is given")


RULE = Rule(
    "target_down",
    title="Not answering",
    noun="outage",
    may_be_its_node=True,
    defaults=Settings(),
    assess=assess,
    readout=Readout(_figures),
    charts=Charts((panels.ANSWERS, panels.RUNNING)),
    pauses_learning=True,
    outlasts_pods=True,
    shows=(Condition.FAILURES, Condition.DELAYS),
    shown_only_by={Condition.DELAYS: "timeout"},
    yields=(Yield((Condition.CRASH_LOOP,), causes=("never_answered",), up_to="warning"),),
    merging=Merging("do not answer", "pods_down", _SHARED, sees_it_coming=True),
)
