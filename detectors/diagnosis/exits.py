"""Why a pod does not start or keeps dying, as Kubernetes or its log says, and what to do about that."""

from detectors.samples import PodState
from detectors.verdicts import Advice
from detectors.window.pod import PodHistory

# Each of these completes "its log shows that ...".
FATAL_ERRORS = {
    "gpu_memory": "it ran out of GPU memory",
    "does_not_fit": "its model and KV cache do not fit into the GPU's free memory",
    "nccl_timeout": "an NCCL operation timed out",
}
IMAGE_WAITS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError")
_WAITS = {
    **dict.fromkeys(IMAGE_WAITS, "image"),
    "Unschedulable": "unschedulable",
    "CreateContainerConfigError": "reference",
    "CreateContainerError": "cannot_run",
    "RunContainerError": "cannot_run",
}
_EXITS = {"OOMKilled": "host_memory", "StartError": "cannot_run", "ContainerCannotRun": "cannot_run"}
# The kubelet sends SIGTERM and then SIGKILL. A server that handles the first exits with 0.
_CODES_OF_A_STOP = (0, 128 + 15, 128 + 9)

_REASONS = {
    "host_memory": (
        "A container was killed because it ran out of host memory. This is not the GPU's memory.",
        "Raise that container's memory limit, or lower what it keeps in host memory, such as an offloaded KV cache.",
    ),
    "image": (
        "The node cannot get the pod's image.",
        "Check the image's name and tag, the pod's imagePullSecrets, and that the node can reach the registry.",
    ),
    "unschedulable": (
        "The scheduler finds no node for the pod.",
        "Add or free a node that fits, or change the pod's requests, node selector or tolerations.",
    ),
    "reference": (
        "The container's configuration is not valid. Most often it names a Secret or ConfigMap that is missing.",
        "Create the Secret, ConfigMap or key that the pod refers to, or correct the pod's spec.",
    ),
    "cannot_run": (
        "The container runtime cannot start the container.",
        "Read the pod's events for the runtime's error, and check the container's command, mounts and devices.",
    ),
    "startup_probe": (
        "The container runs but has not passed its startup probe: it is still loading, or the probe is wrong.",
        "Read the log to see how far the load has come, and check the probe's port, path and failureThreshold.",
    ),
    "stopped": (
        "The container's exit code fits a stop by a failed liveness or startup probe. Its status cannot confirm that.",
        "Look for `Unhealthy` in the pod's events. If a probe failed while the server loaded or was busy, relax it.",
    ),
    "error": (
        "The container's process ended with an error.",
        "Read the end of that container's log, with `kubectl logs --previous`.",
    ),
    "gpu_memory": (
        "The server ran out of GPU memory.",
        "Leave more GPU memory free: lower the share that the server reserves, or its tokens or requests in a batch.",
    ),
    "does_not_fit": (
        "The GPU's free memory does not hold the model and the KV cache that its settings ask for.",
        "Check that no other process holds the GPU. Then shorten the context, give the server more of the GPU's "
        "memory, or use more GPUs.",
    ),
    "nccl_timeout": (
        "One rank did not complete a collective operation: it hung or died, or the link between the GPUs failed.",
        "Find the first error in the logs of all ranks, and check their nodes for XIDs and network errors.",
    ),
}


def fatal_note(fatal_error: str | None) -> str | None:
    return f"its log shows that {FATAL_ERRORS[fatal_error]}" if fatal_error in FATAL_ERRORS else None


def led_by_reason(advice: Advice, pod: PodHistory, exits_within_ms: int) -> Advice:
    """Puts the advice for the pod's reason first. An exit from longer ago explains nothing."""
    reason = pod.fatal_error
    if pod.life:
        state, restarts_ms = pod.life.state, pod.life.restarts_ms
        has_restarted = any(pod.seen_at_ms - at_ms < exits_within_ms for at_ms in restarts_ms)
        is_recent = has_restarted or not state.restarts or state.waiting_reason == "CrashLoopBackOff"
        reason = _WAITS.get(state.waiting_reason or "") or (_exit_of(state) if is_recent else None)
        reason = reason or ("startup_probe" if state.unpassed_probe == "startup" else None)
    if reason not in _REASONS:
        return advice
    cause, step = _REASONS[reason]
    return Advice((cause, *advice.likely_causes), (step, *advice.recommendations))


def _exit_of(state: PodState) -> str | None:
    if state.exit_reason in _EXITS:
        return _EXITS[state.exit_reason]
    if state.exit_code in _CODES_OF_A_STOP:
        return "stopped" if state.has_fatal_probe else None
    return "error" if state.exit_code else None
