"""The router has fewer ready endpoints than there are pods serving, or Kubernetes has none ready."""

from detectors import panels, phrases
from detectors.diagnosis.facts import Facts
from detectors.panels import Charts, Line, Measure, Panel
from detectors.readouts import Readout
from detectors.rule import Condition, Context, Rule, RuleSettings
from detectors.scales import SETTLE_MS
from detectors.verdicts import (
    FINE,
    GROUP,
    SHARE_TO_STAY,
    Advice,
    Assessment,
    Diagnosis,
    RuleState,
    Severity,
    Subject,
    Verdicts,
    evidence,
)
from detectors.window.group import Window
from detectors.window.pod import PodHistory
from detectors.window.router import has_no_endpoint, ready_endpoints
from detectors.window.use import INVISIBLE_MS

_ADVICE = Advice(
    (
        "Pods fail their readiness probe or the router's health check, or their circuit breakers are open.",
        "The router does not know the pods, because its selector, port or list of workers leaves them out.",
    ),
    ("Read the pods' readiness and the router's log, then compare the router's selector or workers with the pods.",),
)
_PROBE_ADVICE = Advice(
    ("The readiness probe is wrong or times out under load, or a sidecar that all the pods have is failing.",),
    ("Read the probe's failures in `kubectl describe pod`, and compare them with the last change to the pods.",),
)


def assess(facts: Facts, settings: RuleSettings, context: Context) -> Assessment:
    window = facts.window
    open_as, routers = context.open_now.get(GROUP), window.router.latest
    ready, by_readiness = ready_endpoints(routers), _by_readiness(window)
    if ready is None:
        # Only the router can say that it has recovered.
        return {} if open_as and open_as.cause != "pods_unready" else by_readiness
    # Older pickers keep their last count when no pod is ready.
    if ready and isinstance(by_readiness.get(GROUP), Diagnosis):
        return by_readiness
    serving = _settled(window)
    expected = len(serving) + max(router.other_pods for router in routers)
    if ready >= expected:
        return {GROUP: FINE} if ready else {}
    is_outage = has_no_endpoint(routers)
    unlisted = sorted(pod.name for pod in serving if pod.router_waiting is None)
    unlisted = unlisted if len(unlisted) <= expected - ready else []
    summary = (
        f"The router of {window.group} has {phrases.counted(ready, 'ready endpoint')} "
        f"for {phrases.counted(expected, 'pod')}"
    )
    return {
        GROUP: Diagnosis(
            "none_ready" if is_outage else "some_unready",
            summary + (f"; the router does not list {phrases.listed(unlisted)}" if unlisted else ""),
            evidence(ready_endpoints=ready, pods=expected),
            _ADVICE,
            window.now_ms,
            _outage_severity(window) if is_outage else "warning",
            affected=tuple(Subject(name) for name in unlisted),
            harm=SHARE_TO_STAY if is_outage else 0,
        )
    }


def _by_readiness(window: Window) -> Verdicts:
    """Judges the group by Kubernetes readiness, and reports only that no pod is ready.

    A few unready pods show as an imbalance, once they cost anything.
    """
    pods = [pod for pod in window.answering if not pod.terminating]
    if any(not pod.is_unready for pod in pods):
        return {GROUP: FINE} if any(pod.life for pod in pods) else {}
    names = sorted(pod.name for pod in _settled(window))
    if not names:
        return {}
    summary = (
        f"No pod of {window.group} is ready, so the model gets no requests; these pods are up but unready: "
        f"{phrases.listed(names)}"
    )
    affected = tuple(Subject(name) for name in names)
    numbers = evidence(ready_endpoints=0, pods=len(pods))
    severity = _outage_severity(window)
    return {
        GROUP: Diagnosis("pods_unready", summary, numbers, _PROBE_ADVICE, window.now_ms, severity, affected=affected)
    }


def _settled(window: Window) -> list[PodHistory]:
    """Returns the pods that should be ready.

    A pod that is down or stalled has a finding of its own, and a pod that has just come up is not ready yet.
    """
    return [
        pod
        for pod in window.answering
        if not (pod.terminating or pod.is_warming_up)
        and (pod.disturbed_at_ms is None or window.now_ms - pod.disturbed_at_ms >= SETTLE_MS)
    ]


def _outage_severity(window: Window) -> Severity:
    """Returns `critical` if the model was in use. Unready pods get no requests, so only the time before can tell."""
    is_asked_for = any(period.requests or any(period.queue_sizes) for period in window.router.periods)
    return "critical" if is_asked_for or window.use.has_had_request_within(INVISIBLE_MS) else "warning"


def _is_worth_asking(facts: Facts) -> bool:
    window = facts.window
    return bool(window.router.latest) or all(pod.is_unready or pod.terminating for pod in window.answering)


_READY = Panel(
    "Endpoints",
    lines=(
        Line("ready at the router", Measure("router_ready"), "router"),
        Line("pods answering", Measure("pool"), "size"),
    ),
)


def _figures(facts: Facts, settings: RuleSettings) -> str | RuleState:
    if (ready := ready_endpoints(facts.window.router.latest)) is not None:
        return (
            f"the router has {phrases.counted(ready, 'ready endpoint')}, and "
            f"{phrases.counted(len(facts.window.answering), 'pod')} answered the last scrape"
        )
    if known := [pod for pod in facts.window.expected if pod.life]:
        return (
            f"Kubernetes reports {sum(not pod.is_unready for pod in known)} of {phrases.counted(len(known), 'pod')} "
            "as ready"
        )
    return RuleState("no_data", "neither a router nor Kubernetes discovery says which pods are ready")


RULE = Rule(
    "endpoints_unready",
    title="Endpoints not ready",
    noun="lack of ready endpoints",
    defaults=RuleSettings(),
    assess=assess,
    is_worth_asking=_is_worth_asking,
    readout=Readout(_figures),
    charts=Charts((_READY, panels.RUNNING)),
    fire_after_ms=45_000,
    pauses_learning=True,
    shows=(Condition.SERVES_LESS, Condition.FAILURES),
)
