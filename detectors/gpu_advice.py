"""Adds the fault of a pod's GPU to the finding that it explains, with the advice that follows from it."""

from dataclasses import replace

from detectors.diagnosis.gpu_health import GpuFault, Gravity, gpu_faults
from detectors.verdicts import Advice, Diagnosis
from detectors.window.pod import PodHistory

_CHECKS = {
    "xid": (
        "Read the node's dmesg for the XID, then reset the GPU or reboot the node. If the XID comes back, replace "
        "the GPU."
    ),
    "memory": "Reset the GPU, so that it retires the bad rows. If it could not remap them, have it replaced.",
    "unhealthy": "Read the exporter's log and the node's dmesg, then reset the GPU or have it replaced.",
    "throttled": "Check the GPU's cooling, its power supply and its power limit.",
    "link": "Check the width and speed of the GPU's PCIe link, and have it reseated.",
}


def advice_on(fault: GpuFault, is_held: bool = True) -> Advice:
    drain = f"Cordon and drain {fault.gpu.node or 'the node'}."
    drain += " A restart of the pod on that node will not help." if is_held else ""
    return Advice(("The fault is in a GPU, and not in the model server.",), (drain, _CHECKS[fault.cause]))


def with_gpu_fault(said: Diagnosis, pod: PodHistory, is_slowness: bool) -> Diagnosis:
    """Adds a GPU fault that explains the diagnosis. A GPU that is only slow explains only a pod that is slow."""
    for fault in gpu_faults(pod):
        if fault.gpu.is_own is False or (fault.gravity in (Gravity.SLOW, Gravity.DEGRADED) and not is_slowness):
            continue
        if fault.gravity is Gravity.PAST or (fault.gravity is Gravity.LEAD and is_slowness):
            break
        said = replace(said, summary=f"{said.summary}; {fault.words}", evidence=said.evidence | fault.numbers)
        if fault.gravity is Gravity.LEAD:
            return replace(said, gpu=fault.gpu.id)
        return replace(said, advice=advice_on(fault), gpu=fault.gpu.id, faulty_node=fault.gpu.node or pod.node or "")
    return said
