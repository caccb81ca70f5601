"""A node offers Kubernetes fewer GPUs than it has."""

from dataclasses import dataclass

from detectors import phrases, readouts
from detectors.diagnosis.facts import Facts
from detectors.panels import Charts, Line, Measure, Panel
from detectors.readouts import Readout
from detectors.rule import Context, Rule, RuleSettings, Seconds
from detectors.verdicts import FINE, Advice, Assessment, Diagnosis, RuleState, Subject, Verdicts, evidence


@dataclass(frozen=True)
class Settings(RuleSettings):
    withheld_seconds: Seconds = 1800.0


_ADVICE = Advice(
    ("The device plugin has marked GPUs unhealthy, or has lost its connection to the kubelet.",),
    ("Read the device plugin's log and the node's device errors. Reset the GPUs, or drain the node for repair.",),
)


def assess(facts: Facts, settings: Settings, context: Context) -> Assessment:
    window = facts.window
    cluster = window.cluster
    if cluster.latest is None or cluster.latest.withheld is None:
        return {}
    verdicts: Verdicts = dict.fromkeys(context.open_now, FINE)
    for cards in cluster.latest.withheld:
        since_ms = cluster.withheld_since_ms[cards.node]
        seconds = (window.now_ms - since_ms) / 1000
        if seconds >= settings.withheld_seconds or Subject(node=cards.node) in context.open_now:
            verdicts[Subject(node=cards.node)] = Diagnosis(
                "unallocatable",
                f"Node {cards.node} has offered only {cards.allocatable:.0f} of its {cards.capacity:.0f} "
                f"GPUs ({cards.resource}) for {phrases.duration(seconds)}",
                evidence(capacity=cards.capacity, allocatable=cards.allocatable, withheld_seconds=seconds),
                _ADVICE,
                since_ms,
            )
    return verdicts


_WITHHELD = Panel("GPUs withheld", lines=(Line("this node", Measure("withheld"), "cluster"),))


def _figures(facts: Facts, settings: Settings) -> str | RuleState:
    cluster = facts.window.cluster
    if cluster.latest is None or cluster.latest.withheld is None:
        return RuleState("no_data", "kube-state-metrics does not say which GPUs the nodes offer")
    return (
        readouts.waiting_out(facts, cluster.withheld_since_ms, settings.withheld_seconds, "withheld GPUs")
        or "every node offers all of its GPUs"
    )


RULE = Rule(
    "cards_withheld",
    title="GPUs withheld",
    noun="shortage of allocatable GPUs",
    may_be_its_node=True,
    defaults=Settings(),
    assess=assess,
    is_worth_asking=lambda facts: facts.window.cluster.latest,
    stands_alone=True,
    readout=Readout(_figures, (readouts.cluster,)),
    charts=Charts((_WITHHELD.against("capacity", "installed"),)),
    resolve_after_ms=30_000,
)
