"""Reads a Kubernetes pod, as the API gives it, by llm-d's and KServe's conventions."""

from collections.abc import Iterator

from yarl import URL

from detectors.diagnosis.exits import IMAGE_WAITS
from detectors.phrases import clipped
from detectors.samples import MAX_TEXT_LENGTH, ORDINARY_WAITS, PodState, Problem
from streams.discovery import launch
from streams.discovery.launch import Json, safe_arguments
from streams.discovery.ranks import rank_ports
from streams.redaction import without_paths
from streams.scraping.group_inference import WORKLOAD_LABEL
from streams.scraping.grouping import ARGUMENTS_LABEL, CAP_LABEL, IMAGE_LABEL

_DEFAULT_PORT = 8000
_SERVER_PORT = "modelserver"
_SERVER_CONTAINERS = ("vllm", "modelserver", "kserve-container", "main")
_PORT_NAMES = ("metrics", "http-metrics", "vllm", "http")
_ANNOTATION_PREFIXES = ("prometheus.kserve.io", "prometheus.io")
_LLM_D_MARKS = ("llm-d.ai/role", "llm-d.ai/inference-serving", "llm-d.ai/inferenceServing")
_KSERVE_WORKER = "worker-container"
# Other messages come from the container runtime, and can quote the container's command or environment.
_WAITS_WITH_SAFE_MESSAGES = ("Unschedulable", "CreateContainerConfigError", *IMAGE_WAITS)
_MAX_MESSAGE_LENGTH = 300


def looks_like_model_server(pod: Json) -> bool:
    labels = pod["metadata"].get("labels") or {}
    return (
        any(labels.get(name, "false") != "false" for name in _LLM_D_MARKS)
        or labels.get("kserve.io/component") == "workload"
        or ("serving.kserve.io/inferenceservice" in labels and labels.get("component") == "predictor")
        or any(_port_named(container, _SERVER_PORT) for container in pod["spec"]["containers"])
    )


def is_expected(pod: Json) -> bool:
    """Whether the pod should be serving metrics. Completed and evicted pods stay listed for days."""
    return (pod.get("status") or {}).get("phase") not in ("Succeeded", "Failed") and not _serves_nothing(pod)


def _serves_nothing(pod: Json) -> bool:
    """Whether the pod is a worker of a multi-node server, which has its leader's labels but no API server."""
    labels, server = pod["metadata"].get("labels") or {}, _server(pod)
    is_worker = labels.get("leaderworkerset.sigs.k8s.io/worker-index", "0") != "0"
    script = launch.script_of(server)
    # A leader may run the same script as its workers, in which only the workers' branch has the flag.
    if "--headless" in launch.arguments_of(server) or (is_worker and launch.has_flag(script, "--headless")):
        return True
    is_kserve_worker = server["name"] == _KSERVE_WORKER or labels.get("app", "").endswith("-predictor-worker")
    return not server.get("ports") and (is_worker or is_kserve_worker or launch.only_joins_ray(script))


def labels_of(pod: Json) -> dict[str, str]:
    metadata = pod["metadata"]
    own = metadata.get("labels") or {}
    is_kserve_llm = own.get("app.kubernetes.io/component", "").startswith("llminferenceservice-workload")
    derived = {
        "namespace": metadata["namespace"],
        "node": pod["spec"].get("nodeName"),
        "role": own.get("llm-d.ai/role"),
        "model": own.get("llm-d.ai/model")
        or own.get("serving.kserve.io/inferenceservice")
        or (is_kserve_llm and own.get("app.kubernetes.io/name")),
        WORKLOAD_LABEL: _workload(metadata),
        IMAGE_LABEL: own.get(IMAGE_LABEL) or _server(pod).get("image"),
        CAP_LABEL: own.get(CAP_LABEL) or _stated_cap(_server(pod)),
    }
    stated = {name: text[:MAX_TEXT_LENGTH] for name, text in derived.items() if text}
    return own | stated | {ARGUMENTS_LABEL: safe_arguments(_server(pod))}


def _stated_cap(server: Json) -> str | None:
    """Returns vLLM's --max-num-seqs, which applies to each engine. vLLM accepts hyphens or underscores in a flag."""
    cap = launch.number_after(server, "--max[-_]num[-_]seqs")
    return str(cap) if cap else None


def state_of(pod: Json) -> PodState:
    status = pod.get("status") or {}
    conditions = {condition["type"]: condition for condition in status.get("conditions") or ()}
    containers = [*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ())]
    server: Json = next((each for each in containers if each["name"] == _server(pod)["name"]), {})
    waits = list(filter(_reason, (_phase(each, "state", "waiting") for each in containers)))
    is_scheduled = bool(pod["spec"].get("nodeName"))
    if not is_scheduled:
        waits.append(
            unscheduled if _reason(unscheduled := conditions.get("PodScheduled", {})) else {"reason": "Pending"}
        )
    wait: Json = min(waits, key=lambda each: each["reason"] in ORDINARY_WAITS, default={})
    exited, exit_ = _last_exit(pod, containers)
    return PodState(
        uid=pod["metadata"]["uid"],
        ready=conditions.get("Ready", {}).get("status") == "True",
        scheduled=is_scheduled,
        started=bool(server.get("restartCount") or {"running", "terminated"} & set(server.get("state") or ())),
        restarts=max(0, sum(each.get("restartCount", 0) for each in containers)),
        waiting_reason=_reason(wait),
        exit_reason=_reason(exit_),
        owner=f"{owner.get('kind')}/{owner['name']}"[:MAX_TEXT_LENGTH] if (owner := _owner(pod["metadata"])) else None,
        waiting_message=_message(wait),
        exit_code=exit_.get("exitCode"),
        exit_container=exited.get("name") if exited is not _server(pod) else None,
        has_fatal_probe=bool(exited.get("livenessProbe") or exited.get("startupProbe")),
        unpassed_probe=_unpassed_probe(_server(pod), server),
    )


def _last_exit(pod: Json, statuses: list[Json]) -> tuple[Json, Json]:
    """Returns the spec of the container that fails now, or else of the one that restarted most, and how it ended."""

    def failure(status: Json) -> Json:
        ended = _phase(status, "state", "terminated")
        return ended if ended.get("exitCode") else {}

    def rank(status: Json) -> tuple[bool, int]:
        is_failing = failure(status) or _reason(_phase(status, "state", "waiting")) == "CrashLoopBackOff"
        return bool(is_failing), status.get("restartCount", 0)

    worst: Json = max(statuses, key=rank, default={})
    ended = failure(worst) or _phase(worst, "lastState", "terminated")
    specs = [*pod["spec"]["containers"], *(pod["spec"].get("initContainers") or ())]
    return next((each for each in specs if ended and each["name"] == worst["name"]), {}), ended


def _unpassed_probe(spec: Json, status: Json) -> str | None:
    if "running" not in (status.get("state") or ()):
        return None
    if spec.get("startupProbe") and status.get("started") is False:
        return "startup"
    return "readiness" if spec.get("readinessProbe") and status.get("ready") is False else None


def _message(wait: Json) -> str | None:
    message: str = wait.get("message", "") if wait.get("reason") in _WAITS_WITH_SAFE_MESSAGES else ""
    # The scheduler goes on to say why preemption does not help, and a registry's URL may be signed.
    message = " ".join(without_paths(message.partition(" preemption:")[0]).split())
    return clipped(message.rstrip("."), _MAX_MESSAGE_LENGTH) or None


def url_of(pod: Json, port: int | str | None) -> URL | Problem:
    """Returns the metrics URL, or why there is none.

    The host is always the pod's own IP, whatever its annotations say.
    """
    address, annotations = (pod.get("status") or {}).get("podIP"), pod["metadata"].get("annotations") or {}
    if not address:
        return Problem("unreachable", "it has no IP address yet")
    number, path = next(_endpoints(pod, port), (None, None))
    if number is None:
        return Problem("unreachable", f"it has no port named {port}")
    ranks = ranks_of(pod, port)
    path = path or annotations.get("prometheus.kserve.io/path") or annotations.get("prometheus.io/path") or "/metrics"
    is_tls = annotations.get("prometheus.io/scheme") == "https" or _is_probed_by_tls(pod, None if ranks else number)
    number = ranks[0] if ranks else number
    path, _, query = path.partition("?")
    try:
        scheme = "https" if is_tls else "http"
        return URL.build(scheme=scheme, host=address, port=number, path=f"/{path.lstrip('/')}", query_string=query)
    except ValueError:
        return Problem("unreachable", "its address, port and path do not form a valid URL")


def ranks_of(pod: Json, port: int | str | None) -> tuple[int, ...]:
    """Returns the ports of the pod's ranks, if each has its own.

    A configured port selects them all if it is among them.
    """
    usual, _ = next(_endpoints(pod, port), (None, None))
    ports = rank_ports(_server(pod), pod["metadata"].get("annotations") or {}, usual) if usual else []
    return tuple(ports) if port is None or usual in ports else ()


def _endpoints(pod: Json, port: int | str | None) -> Iterator[tuple[int, str | None]]:
    """Yields candidate ports, best first. Each has a path if an annotation for another port must not supply it."""
    server, annotations = _server(pod), pod["metadata"].get("annotations") or {}
    annotated = {
        int(text): annotations.get(f"{prefix}/path") or "/metrics"
        for prefix in _ANNOTATION_PREFIXES
        if (text := annotations.get(f"{prefix}/port", "")).isdecimal() and len(text) < 6 and 0 < int(text) < 2**16
    }
    if isinstance(port, str):
        containers = [server, *pod["spec"]["containers"], *(pod["spec"].get("initContainers") or ())]
        numbers = [_port_named(container, port) for container in containers]
    else:
        declared = [each["containerPort"] for each in server.get("ports") or () if each.get("protocol", "TCP") == "TCP"]
        named = [_port_named(server, name) for name in _PORT_NAMES]
        numbers = [port, _port_named(server, _SERVER_PORT), *annotated, *named, *declared, _DEFAULT_PORT]
    for number in filter(None, numbers):
        yield number, annotated.get(number, "/metrics") if annotated else None


def _server(pod: Json) -> Json:
    """Returns the model server's container, among sidecars that have ports of their own."""

    def merit(container: Json) -> tuple[bool, bool, bool]:
        limits = (container.get("resources") or {}).get("limits") or {}
        has_gpus = any("/" in resource for resource in limits)
        return bool(_port_named(container, _SERVER_PORT)), container["name"] in _SERVER_CONTAINERS, has_gpus

    containers: list[Json] = pod["spec"]["containers"]
    return max(containers, key=merit)


def _port_named(container: Json, name: str) -> int | None:
    return next((each["containerPort"] for each in container.get("ports") or () if each.get("name") == name), None)


def _is_probed_by_tls(pod: Json, port: int | None) -> bool:
    """Whether a probe uses HTTPS on that port.

    None means any port, since ranks are probed on their supervisor's port.
    """
    server = _server(pod)
    probes = [(server.get(f"{kind}Probe") or {}).get("httpGet") or {} for kind in ("readiness", "liveness", "startup")]
    return any(
        probe.get("scheme") == "HTTPS"
        and (port is None or port in (probe["port"], _port_named(server, str(probe["port"]))))
        for probe in probes
    )


def _phase(status: Json, state: str, phase: str) -> Json:
    return (status.get(state) or {}).get(phase) or {}


def _reason(phase: Json) -> str | None:
    reason: str = phase.get("reason", "")
    return reason[:100] or None


def _owner(metadata: Json) -> Json:
    return next((each for each in metadata.get("ownerReferences") or () if each.get("controller")), {})


def _workload(metadata: Json) -> str | None:
    """Returns a workload name that survives a rollout. A ReplicaSet's name is its Deployment's name plus a hash."""
    labels = metadata.get("labels") or {}
    name: str = labels.get("leaderworkerset.sigs.k8s.io/name") or _owner(metadata).get("name", "")
    return name.removesuffix(f"-{labels.get('pod-template-hash')}") or None
