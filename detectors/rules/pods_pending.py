"""Pods that ask for GPUs cannot be placed."""

from dataclasses import dataclass

from detectors import phrases, readouts
from detectors.diagnosis.facts import Facts
from detectors.panels import Charts, Line, Measure, Panel
from detectors.readouts import Readout
from detectors.rule import Context, Rule, RuleSettings, Seconds
from detectors.verdicts import FINE, GROUP, Advice, Assessment, Diagnosis, RuleState, Subject, evidence


@dataclass(frozen=True)
class Settings(RuleSettings):
    pending_seconds: Seconds = 1800.0


_ADVICE = {
    "fragmentation": Advice(
        ("Enough GPUs are free in the cluster, but no node that the pod may use has enough of them.",),
        (
            "Move small pods together to empty a node, and have the scheduler bin-pack pods. Check taints and "
            "selectors too.",
        ),
    ),
    "no_free_cards": Advice(
        ("The cluster has fewer free GPUs than the pod asks for.",),
        ("Add nodes, scale another model down, or recover GPUs that nodes withhold.",),
    ),
    "not_starting": Advice(
        ("The pod has a node, but its image, volume or init container does not complete.",),
        ("Read the pod's events.",),
    ),
}


def assess(facts: Facts, settings: Settings, context: Context) -> Assessment:
    window = facts.window
    cluster = window.cluster
    if cluster.latest is None or cluster.latest.pending is None:
        return {}
    since_ms = cluster.pending_since_ms
    overdue = [p for p in cluster.latest.pending if window.now_ms - since_ms[p.key] >= settings.pending_seconds * 1000]
    if not overdue:
        return {GROUP: FINE}
    oldest = min(overdue, key=lambda pod: (since_ms[pod.key], pod.key))
    seconds = (window.now_ms - since_ms[oldest.key]) / 1000
    if oldest.node:
        cause, state = "not_starting", f"and has been placed on {oldest.node} but has not started"
    else:
        cause = "fragmentation" if oldest.free_cards >= oldest.cards else "no_free_cards"
        state = (
            f"and the cluster has {phrases.counted(oldest.free_cards, 'GPU')} free, "
            f"with at most {oldest.most_free_on_a_node:.0f} on any one node"
        )
    summary = (
        f"{oldest.key} has been Pending for {phrases.duration(seconds)}. "
        f"It asks for {phrases.counted(oldest.cards, 'GPU')} ({oldest.resource}), {state}"
    )
    return {
        GROUP: Diagnosis(
            cause,
            summary + (f"; also Pending: {phrases.counted(len(overdue) - 1, 'more pod')}" if len(overdue) > 1 else ""),
            evidence(
                pending_seconds=seconds,
                pods=len(overdue),
                cards=oldest.cards,
                free_cards=oldest.free_cards,
                most_free_on_a_node=oldest.most_free_on_a_node,
            ),
            _ADVICE[cause],
            since_ms[oldest.key],
            culprit=Subject(oldest.pod),
            affected=tuple(Subject(pod.pod) for pod in overdue),
        )
    }


_PENDING = Panel("Pods Pending for GPUs", lines=(Line("cluster", Measure("pending"), "cluster"),))
_FREE_CARDS = Panel(
    "Free GPUs, while the pod is Pending",
    lines=(
        Line("most on one node", Measure("most_free_on_a_node"), "cluster"),
        Line("in the cluster", Measure("free_cards"), "cluster"),
    ),
)


def _figures(facts: Facts, settings: Settings) -> str | RuleState:
    cluster = facts.window.cluster
    if cluster.latest is None or cluster.latest.pending is None:
        return RuleState("no_data", "kube-state-metrics does not say which pods are Pending")
    return (
        readouts.waiting_out(facts, cluster.pending_since_ms, settings.pending_seconds, "been Pending")
        or "no pod is Pending for GPUs"
    )


RULE = Rule(
    "pods_pending",
    title="Pods waiting for GPUs",
    noun="wait for GPUs",
    defaults=Settings(),
    assess=assess,
    is_worth_asking=lambda facts: facts.window.cluster.latest,
    stands_alone=True,
    readout=Readout(_figures, (readouts.cluster,)),
    charts=Charts((_PENDING, _FREE_CARDS.against("cards", "asked for"))),
    resolve_after_ms=30_000,
    group_scope="cluster",
)
