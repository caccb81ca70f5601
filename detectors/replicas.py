"""How many replicas a group should have. An autoscaler may follow this, so it falls only on whole, healthy data."""

from collections import Counter
from collections.abc import Sequence

from detectors.diagnosis.engine_state import pods_without_progress
from detectors.diagnosis.facts import Facts
from detectors.diagnosis.startup import is_starting
from detectors.incidents.register import Incidents
from detectors.planning.demand import LEVEL_PERIODS
from detectors.planning.headroom import headroom_of
from detectors.planning.rollouts import pair_in
from detectors.rules import saturation_forecast
from detectors.samples import INFRASTRUCTURE
from detectors.scales import HARMLESS_LOST_SCRAPES, MINUTE_MS
from detectors.settings import Settings
from detectors.stats.service import Sizing
from detectors.window.group import Window
from detectors.window.pod import PodHistory


def advise_replicas(facts: Facts, incidents: Incidents, settings: Settings, has_failed: bool) -> None:
    """Updates the advice on replicas.

    Call this in each round, after the rules. `has_failed` says that a rule or a step has recently raised an error.
    """
    window, sizing, forecast = facts.window, facts.baselines.service.sizing, saturation_forecast.RULE
    if window.group.role == INFRASTRUCTURE:
        return
    pods, before = _staying_pods(window), sizing.needed
    tracks = [track for track in incidents.tracks if not track.is_of_broken_detector]
    has_incident = bool(tracks) and any(track.diagnosis for track in tracks)
    # A pod whose engines have all just progressed can be in doubt only by being unready or just back.
    is_whole = len(pods) == len(window.answering) == len(window.present)
    doubtful = (
        [
            *pods_without_progress(facts),
            *(p for p in pods if p.disturbed_at_ms == window.now_ms or (p.life and p.is_unready)),
        ]
        if is_whole
        else pods
    )
    if has_failed or has_incident or not pods or is_starting(window) or any(_is_unseen(window, p) for p in doubtful):
        # The demand is a mean of this many periods, and is too low until the trouble has left them all.
        sizing.held_until_ms = window.now_ms + LEVEL_PERIODS * window.period_ms
    sizing.size, sizing.had_incident = _size(window, sizing, pods, has_incident), has_incident
    if _is_held(window, sizing):
        warned = saturation_forecast.replicas_named(window) if incidents.open_for(forecast.name) else 0
        sizing.floor = max(before, sizing.size, warned)
    else:
        # This may be the start of trouble, or only the pods of a scale-down going away.
        is_unsure = bool(tracks) or any(_has_paused(window, pod) for pod in doubtful)
        sizing.floor = before if is_unsure else 0
    if window.closes_period:
        room, utilization = headroom_of(facts, False), settings.of(forecast, window.group.model).utilization
        sizing.estimate = room.replicas_for(room.requests_per_second, utilization)


def _is_held(window: Window, sizing: Sizing) -> bool:
    return window.now_ms < sizing.held_until_ms


def size_of(window: Window, sizing: Sizing) -> int:
    """Returns the pods that the group is meant to have, also before any advice has been worked out. It is never 0."""
    return sizing.size or len(_staying_pods(window)) or 1


def replicas_to_hold(window: Window, sizing: Sizing) -> int:
    """Returns the advice while the present is not known. It is no less than the size, or than the last advice."""
    return max(sizing.needed, size_of(window, sizing))


def _staying_pods(window: Window) -> list[PodHistory]:
    return [pod for pod in window.present if pod.kind == "model" and not pod.terminating]


def _is_unseen(window: Window, pod: PodHistory) -> bool:
    """Whether the pod is loading, down or hung, so that the requests meant for it may not be counted."""
    if not pod.engines or pod.failed_scrapes > HARMLESS_LOST_SCRAPES or pod.is_unready:
        return True
    return pod.problem is None and pod.seen_at_ms == window.now_ms and window.has_unjudged_engine(pod)


def _has_paused(window: Window, pod: PodHistory) -> bool:
    """Whether the pod's last scrape failed or showed no progress."""
    is_missed = pod.problem is not None or pod.seen_at_ms != window.now_ms
    return is_missed or any(engine.flat_readings for engine in window.working_engines(pod).values())


def _size(window: Window, sizing: Sizing, pods: Sequence[PodHistory], has_incident: bool) -> int:
    """Returns the number of pods that the group is meant to have.

    A rollout's extra pods and the replacements of lost pods come on top of what an autoscaler has asked for.

    If they counted, it would ask for them too, and get more on top of those.
    """
    if sizing.size in (0, len(pods)):
        return len(pods)
    if not (has_incident or is_starting(window) or _has_settled(window, sizing, pods)):
        return sizing.size
    alive = [pod for pod in pods if not pod.is_down or (pod.revision and not pod.has_answered)]
    of_one_revision = max(Counter(pod.revision for pod in _in_use(window, alive)).values(), default=0)
    if _is_held(window, sizing):
        has_just_opened = has_incident and not sizing.had_incident
        return max(sizing.size, len(alive) if has_just_opened else of_one_revision)
    size = max(of_one_revision, min(sizing.size, len(pods))) if pair_in(window) else len(pods)
    # Unless its removal was advised, a terminating pod may have a successor that comes only once it is gone.
    is_draining = any(pod.terminating for pod in window.present)
    return max(size, min(sizing.size, sizing.needed)) if is_draining else size


def _in_use(window: Window, pods: Sequence[PodHistory]) -> Sequence[PodHistory]:
    """Leaves out the pods that have stood still while others serve, since those may have been replaced."""
    # A rollout's new pod gets ready, and the old one drains, within a minute.
    since_ms = window.now_ms - MINUTE_MS
    serving = {pod.name for pod in pods for each in pod.engines.values() if (each.progressed_at_ms or 0) >= since_ms}
    return [pod for pod in pods if not (serving and pod.engines) or pod.name in serving or pod.first_seen_ms > since_ms]


def _has_settled(window: Window, sizing: Sizing, pods: Sequence[PodHistory]) -> bool:
    """Whether a new number of pods has lasted.

    Without revisions, a rollout's extra pod can be told only by its being gone again soon after it answers.
    """
    sizes, unlabelled = window.sizes, [pod for pod in pods if not pod.revision]
    if unlabelled and len(pods) > sizing.size:
        return all(pod.has_answered for pod in unlabelled) and window.now_ms - sizes.candidate_since_ms >= MINUTE_MS
    return sizes.size == sizes.candidate
