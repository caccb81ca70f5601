"""What `engine_stall` tells the reader of each kind of stall."""

from collections.abc import Sequence

from detectors import phrases
from detectors.diagnosis import probes
from detectors.diagnosis.freezes import Freeze
from detectors.diagnosis.stalls import IdleHang, Stall
from detectors.dialects import SGLANG, VLLM
from detectors.verdicts import Advice, Bottleneck, Confidence, Diagnosis, evidence
from detectors.window.pod import PodHistory

_RESTART = (
    "If the engine does not resume, take the pod out of rotation and restart it; /health stays 200 during a hang."
)
_HUNG = (
    "The engine process is hung. Usual causes are a deadlocked collective operation, an accelerator fault or a stuck "
    "worker."
)
_SAVE_EVIDENCE = "Before the restart, save {stack_dump} of the engine process and the node's device errors."
_ADVICE = {
    "no_progress": Advice(
        (_HUNG, "If the engine resumes within about a minute, it was compiling kernels or was paused on purpose."),
        (_RESTART, _SAVE_EVIDENCE),
    ),
    "hung": Advice(
        (_HUNG,),
        ("Take the pod out of rotation and restart it; /health stays 200 during a hang.", _SAVE_EVIDENCE),
    ),
    "stale_gauges": Advice(
        (
            "Every request was aborted and this release of the server left its gauges frozen, so routers avoid the "
            "pod.",
            "The engine is hung and its clients have given up.",
        ),
        ("Send the pod one request. If it answers, the gauges were stale; if not, restart it.",),
    ),
    "not_admitting": Advice(
        (
            "The request at the head of the queue can never be scheduled and blocks the rest.",
            "The scheduler is paused, or has leaked its cache blocks.",
        ),
        ("Read the scheduler's log for the oldest waiting request. More replicas will not help.", _RESTART),
    ),
    "deferred": Advice(
        ("Waiting requests are deferred, most likely for a KV transfer that does not complete.",),
        (
            "Check the KV transfer path: the prefill pods, the connector's log and the network between them.",
            _RESTART,
        ),
    ),
    "intermittent": Advice(
        (
            "Something keeps stopping the engine, such as CPU throttling, swapping, garbage collection or a faulty "
            "link.",
            "If the pod started recently and the freezes are getting rarer, it is compiling kernels for new shapes.",
        ),
        (
            "Take the pod out of rotation, since each freeze holds up all of its requests.",
            "Check the pod's CPU throttling, the host's memory and the GPU's errors. During a freeze, capture "
            "{stack_dump}.",
        ),
    ),
    "idle_with_clients": Advice(
        (
            "The engine hung while idle: the API server accepts requests that never reach the scheduler.",
            "If no client gives up, this may only be a gateway that is growing its pool of idle connections.",
        ),
        ("Send the pod one request to confirm. Routers see the pod as empty and will send it more requests.", _RESTART),
    ),
    "idle_hang": Advice(
        ("The engine hung while idle: the API server accepts requests that never reach the scheduler.",),
        (
            f"{_RESTART} Routers see the pod as empty and will send it more requests.",
            _SAVE_EVIDENCE,
        ),
    ),
    "growing_pool": Advice(
        (
            "A gateway's pool of idle connections is growing: they open at an even pace, and no client gives up.",
            "Less likely, the engine has stopped while idle, and its clients have long timeouts.",
        ),
        ("Send the pod one request. If it answers, nothing is wrong.",),
    ),
    "api_server_busy": Advice(
        (
            "The API server is out of CPU, so requests do not reach the engine. Usual causes are tokenizing, "
            "templates and media.",
        ),
        (
            "Give the API server more CPU or more processes, or shed load. Routers see the pod as empty and favour it.",
            "Look for clients that send very large prompts, images or schemas.",
        ),
    ),
}


def describe_stall(pod: PodHistory, name: str, stall: Stall, is_page: bool) -> Diagnosis:
    engine, who = pod.engines[name], phrases.engine_name(pod, name)
    series, seconds, extra = engine.series, (pod.seen_at_ms - stall.since_ms) / 1000, stall.extra_clients
    running, waiting, deferred = series.running[-1], series.waiting[-1], series.at("deferred", -1)
    lasted, unanswered_seconds = phrases.duration(seconds), probes.ignored_seconds([engine])
    bottleneck: Bottleneck | None = None
    if running:
        cause, advice = "no_progress", "hung" if is_page else "no_progress"
        summary = f"{who} has made no progress for {lasted} with {phrases.counted(running, 'request')} running"
    else:
        cause, advice = "not_admitting", "deferred" if deferred else "not_admitting"
        bottleneck = "deferred" if deferred else "unknown"
        summary = f"{who} has not admitted any request for {lasted} with {phrases.counted(waiting, 'request')} waiting"
        summary += f", {'all' if deferred >= waiting else f'{deferred:.0f}'} deferred" if deferred else ""
    if stall.may_be_stale_gauges:
        summary, advice = f"{summary}, but its clients have gone, so the gauges may be stale", "stale_gauges"
    elif extra is not None and extra > 1:  # One may be the scraper.
        summary += f"; about {extra:.0f} more clients are waiting for an answer"
    numbers = evidence(
        running=running,
        waiting=waiting,
        deferred=deferred,
        kv_usage=series.at("kv_usage", -1),
        flat_seconds=seconds,
        stuck_clients=None if extra is None else max(0, extra),
        unanswered_probe_seconds=unanswered_seconds,
    )
    summary += _confirmation(unanswered_seconds)
    confidence: Confidence = "low" if stall.may_be_stale_gauges else "high"
    return Diagnosis(
        cause, summary, numbers, _advice(advice, pod), stall.since_ms, confidence=confidence, bottleneck=bottleneck
    )


def describe_freezes(pod: PodHistory, name: str, pattern: Sequence[Freeze], is_deferred: bool) -> Diagnosis:
    lengths = [(ended_ms - began_ms) / 1000 for began_ms, ended_ms in pattern]
    summary = (
        f"{phrases.engine_name(pod, name)} has frozen {phrases.counted(len(pattern), 'time')} in "
        f"{phrases.duration((pod.seen_at_ms - pattern[0][0]) / 1000)}, "
        f"and the longest freeze lasted at least {phrases.duration(max(lengths))}"
    )
    return Diagnosis(
        "intermittent",
        summary + (", while requests were deferred" if is_deferred else ""),
        evidence(freezes=len(pattern), longest_freeze_seconds=max(lengths), frozen_seconds=sum(lengths)),
        _advice("deferred" if is_deferred else "intermittent", pod),
        pattern[0][0],
        bottleneck="deferred" if is_deferred else None,
    )


def describe_idle_hang(pod: PodHistory, hang: IdleHang) -> Diagnosis:
    pile, seconds, is_confirmed = hang.clients, (pod.seen_at_ms - hang.since_ms) / 1000, hang.is_confirmed
    summary = f"{pod.name} looks idle but has served nothing for {phrases.duration(seconds)}"
    if (clients := pile.connected + pile.gave_up) or not is_confirmed:
        summary += f", although about {phrases.counted(clients, 'client')} connected in that time"
    summary += f", and {pile.gave_up:.0f} of them gave up" if pile.gave_up else ""
    summary += f"; its API server uses {hang.cpu_share:.0%} of a CPU core" if hang.cpu_share else ""
    numbers = evidence(
        running=0,
        waiting=0,
        flat_seconds=seconds,
        stuck_clients=pile.connected if clients or not is_confirmed else None,
        gave_up=pile.gave_up,
        api_server_cpu_share=hang.cpu_share,
        unanswered_probe_seconds=hang.unanswered_probe_seconds,
    )
    cause = "api_server_busy" if hang.cpu_share else "idle_with_clients"
    return Diagnosis(
        cause,
        summary + _confirmation(hang.unanswered_probe_seconds),
        numbers,
        _advice("idle_hang" if is_confirmed else "growing_pool" if hang.looks_like_pool else cause, pod),
        hang.since_ms,
        "info" if hang.looks_like_pool else "warning",
        "high" if is_confirmed else "medium",
    )


def _confirmation(seconds: float | None) -> str:
    return "" if seconds is None else f"; a probe confirmed this: it got no answer in {phrases.duration(seconds)}"


def _advice(kind: str, pod: PodHistory) -> Advice:
    is_python = pod.speaks in (VLLM, SGLANG)
    return _ADVICE[kind].worded({"stack_dump": "`py-spy dump`" if is_python else "a stack dump"})
