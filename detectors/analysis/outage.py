"""A model that was in use has lost all the pods that served it: they were removed, and no new one has started."""

from detectors import phrases
from detectors.verdicts import FINE, Advice, Bad, Subject, Verdict, evidence
from detectors.window.group import Window
from detectors.window.pod import PodHistory

# An outage that began in a lull may harm nobody, and pods that are back within this time have woken nobody.
_OUTLASTS_LULL_MS = 240_000

_ALL_REMOVED = Advice(
    (
        "The model's workload was deleted or scaled to zero while it had traffic, or its pods cannot be created.",
        "Its pods no longer match the discovery settings, or now serve another model name. They may still be serving.",
    ),
    (
        "Look at the workload's replicas and events, and at the last change to it.",
        "If it was retired on purpose, silence this incident, which ends by itself after a day.",
    ),
)
_NEVER_STARTED = Advice(
    ("The pods that served were removed before their replacements had started, and those fail to start.",),
    ("Read the new pods' events, exit reasons and logs. If a rollout replaced them, roll it back.",),
)


def is_harmful(window: Window) -> bool:
    """Whether a group in which nothing answers has been away for longer than a lull in its traffic could explain."""
    return window.use.is_in_use and window.now_ms - window.use.seen_at_ms >= _OUTLASTS_LULL_MS


def assess_lost_pods(window: Window, announced: Bad | None, gap_ms: float, grace_ms: float) -> Verdict | None:
    """`gap_ms` is how long the group may have no pods, and `grace_ms` how long new ones may take to start."""
    use, pods = window.use, window.remaining_pods()
    if any(not (pod.is_down or pod.terminating) for pod in pods):
        return FINE if announced else None
    is_due = announced is not None or use.was_critical
    if not is_due and not (use.is_in_use and (use.last_removed or any(p.terminating for p in window.present_pods()))):
        return None
    if not pods:
        has_lasted = window.now_ms - use.listed_at_ms >= gap_ms and (use.was_busy or is_harmful(window))
        return _all_removed(window) if is_due or (use.should_have_pods and has_lasted) else None
    if any(pod.has_answered for pod in pods):
        return None
    has_failed = any(_has_failed_to_start(pod) for pod in pods) and (use.was_busy or is_harmful(window))
    return _never_started(window, pods) if is_due or has_failed or _seconds(window) * 1000 >= grace_ms else None


def _has_failed_to_start(pod: PodHistory) -> bool:
    return pod.life is not None and pod.life.state.has_failed


def _seconds(window: Window) -> float:
    return (window.now_ms - window.use.seen_at_ms) / 1000


def _all_removed(window: Window) -> Bad:
    return Bad(
        "all_removed",
        f"{window.group} was in use, but all of its pods have been removed; "
        f"none has answered for {phrases.duration(_seconds(window))}",
        evidence(down_seconds=_seconds(window), pods=0),
        _ALL_REMOVED,
        window.use.seen_at_ms,
        "critical",
    )


def _never_started(window: Window, pods: list[PodHistory]) -> Bad:
    pods = sorted(pods, key=lambda pod: pod.name)
    example = max(pods, key=lambda pod: (bool(pod.life and pod.life.state.exit_reason), _has_failed_to_start(pod)))
    assert example.problem is not None
    return Bad(
        "never_answered",
        f"{window.group} was in use, but no pod has served it for {phrases.duration(_seconds(window))}. "
        f"It has {phrases.counted(len(pods), 'new pod')}, and {example.name} has never answered "
        f"({example.problem.detail}){phrases.kubernetes_note(example)}",
        evidence(down_seconds=_seconds(window), pods=len(pods), pods_down=len(pods)),
        _NEVER_STARTED,
        window.use.seen_at_ms,
        "critical",
        affected=tuple(Subject(pod.name) for pod in pods),
    )
