"""A GPU has a fault. What that does to its pod is left to other rules, whose incidents join the same fault."""

from dataclasses import dataclass

from detectors import panels, phrases
from detectors.diagnosis.facts import Facts, once_a_round
from detectors.diagnosis.gpu_health import GpuFault, Gravity, gpu_faults
from detectors.gpu_advice import advice_on
from detectors.panels import Charts
from detectors.readouts import Readout
from detectors.rule import Context, Merging, Rule, RuleSettings, Seconds
from detectors.scales import HOUR_MS
from detectors.verdicts import FINE, SUPERSEDED, Assessment, Diagnosis, RuleState, Subject, Verdicts
from detectors.window.pod import PodHistory


@dataclass(frozen=True)
class Settings(RuleSettings):
    degraded_seconds: Seconds = 300.0


@once_a_round
def _suspects(facts: Facts) -> list[PodHistory]:
    return [pod for pod in facts.window.expected if pod.gpus and (pod.gpus.notable or pod.gpus.missing)]


def assess(facts: Facts, settings: Settings, context: Context) -> Assessment:
    window, verdicts = facts.window, Verdicts()
    for pod in window.expected if context.tracked else _suspects(facts):
        if not (pod.gpus and pod.gpus.are_seen(window.now_ms)):
            continue
        if pod.kind == "model":
            verdicts[pod.subject] = FINE
        else:
            verdicts.setdefault(Subject(node=pod.gpus.node or pod.name), FINE)
        for fault in (each for each in reversed(gpu_faults(pod)) if each.gravity >= Gravity.DEGRADED):
            subject = pod.subject if pod.kind == "model" else Subject(node=fault.gpu.node or pod.name)
            open_as = context.open_now.get(subject)
            if fault.gpu.is_own and ((said := _describe(facts, pod, fault, settings)).may_open or open_as):
                verdicts[subject] = said
            elif open_as and open_as.gpu == fault.gpu.id and verdicts.get(subject) is FINE:
                verdicts[subject] = SUPERSEDED  # The GPU has gone to another pod, and has not recovered.
    return verdicts


def _describe(facts: Facts, pod: PodHistory, fault: GpuFault, settings: Settings) -> Diagnosis:
    age_ms = (fault.until_ms or facts.window.now_ms) - fault.since_ms
    if fault.gravity is Gravity.DEGRADED:
        may_open = age_ms >= settings.degraded_seconds * 1000
    else:
        # A code stays on show after a reset, so an old one that nobody holds any more is no news.
        may_open = pod.kind == "model" or age_ms <= HOUR_MS or fault.gpu.has_bad_memory or fault.gpu.is_unhealthy
    is_held = pod.kind == "model"
    holder = f"{pod.name} has a faulty GPU" if is_held else "A GPU is faulty, and no watched pod is known to use it"
    return Diagnosis(
        fault.cause,
        f"{holder}: {fault.words}",
        fault.numbers,
        advice_on(fault, is_held),
        fault.since_ms,
        gpu=fault.gpu.id,
        faulty_node=fault.gpu.node or pod.node or "",
        may_open=may_open,
    )


def _figures(facts: Facts, settings: Settings) -> str | RuleState:
    window = facts.window
    if not (seen := [pod for pod in window.expected if pod.gpus and pod.gpus.are_seen(window.now_ms)]):
        return RuleState("no_data", "no accelerator exporter shows the GPUs of this group's pods")
    faults = [fault for pod in _suspects(facts) for fault in gpu_faults(pod) if fault.gpu.is_own is not False]
    if faults:
        return f"{max(faults, key=lambda fault: fault.gravity).words}; this is not an incident so far"
    return (
        f"the GPUs of {len(seen)} of {phrases.counted(len(window.expected), 'target')} are monitored, and show no fault"
    )


RULE = Rule(
    "gpu_fault",
    title="GPU fault",
    noun="GPU fault",
    defaults=Settings(),
    assess=assess,
    is_worth_asking=_suspects,
    may_be_its_node=True,
    readout=Readout(_figures),
    charts=Charts((panels.TOKENS, *panels.GPU, panels.RUNNING)),
    resolve_after_ms=60_000,
    merging=Merging("have faulty GPUs", sees_it_coming=True),
)
