"""What the departure of pods does to a group's window, baselines and incidents."""

from collections.abc import Mapping

from detectors.baselines.named import Baselines
from detectors.incidents.announcing import Ending, Moment
from detectors.incidents.findings import Resolution
from detectors.incidents.lifecycle import EXPIRY_MS, Track
from detectors.incidents.register import Incidents
from detectors.samples import Round
from detectors.settings import Settings
from detectors.verdicts import GROUP
from detectors.window.group import Window

_RESOLUTIONS: dict[str, Resolution] = {"removed": "removed", "identified": "recovered", "regrouped": "superseded"}

# By the pod's name, how its incidents end.
Departed = Mapping[str, Resolution]


def forget_replaced(window: Window, baselines: Baselines, round_: Round) -> Departed:
    """Call before the window takes the round, so that a new pod under an old name inherits nothing."""
    replaced: dict[str, Resolution] = {}
    for sample in round_.pods:
        pod = window.pods.get(sample.pod)
        if sample.state and pod and pod.life and pod.life.state.uid != sample.state.uid:
            _forget(window, baselines, sample.pod)
            replaced[sample.pod], window.use.last_removed = "removed", sample.pod
    return replaced


def forget_departed(window: Window, baselines: Baselines, round_: Round) -> Departed:
    pods = window.pods
    gone = [each for each in round_.departed if each.pod in pods and pods[each.pod].seen_at_ms != window.now_ms]
    for departure in gone:
        _forget(window, baselines, departure.pod)
    lost = [each.pod for each in gone if each.reason == "removed" and not each.retired]
    if lost:
        window.use.last_removed = max(lost)
    # A model that is no longer to be watched, or whose name was never known, cannot be missed.
    has_expired = window.now_ms - window.use.listed_at_ms >= EXPIRY_MS
    if not pods and ((gone and not lost) or window.group.model is None or has_expired):
        window.use.forget()
    return {each.pod: _RESOLUTIONS[each.reason] for each in gone}


def leaves_page_without_pods(window: Window, incidents: Incidents, departed: Departed) -> bool:
    """Whether the last pods that had served a model in use have gone while one of its incidents was critical."""
    if "removed" not in departed.values() or not window.use.is_in_use:
        return False
    if any(pod.has_answered for pod in window.remaining_pods()):
        return False
    return any(diagnosis.severity == "critical" for _, diagnosis in incidents.announced())


def close_orphans(incidents: Incidents, departed: Departed, settings: Settings, moment: Moment) -> None:
    """End the incidents whose pod, engine or rule is gone."""
    if not incidents.tracks:
        return
    window = moment.window
    successor = next((track for track, _ in incidents.announced() if _outlasts_pods(track, settings)), None)
    successor = successor if departed and window.use.was_critical else None

    def ending_of(track: Track) -> Ending | None:
        resolution = _resolution_of(track, window, departed, settings)
        return resolution and Ending("superseded" if successor and resolution == "removed" else resolution)

    incidents.close(ending_of, moment, successor)


def _resolution_of(track: Track, window: Window, departed: Departed, settings: Settings) -> Resolution | None:
    (pod, engine, *_), pods, rule = track.subject, window.pods, settings.all_rules.get(track.rule)
    if rule is None or not settings.of(rule, window.group.model).enabled:
        return "superseded"
    if pod is not None:
        if pod not in pods or pod in departed:
            return departed.get(pod, "removed")
        return "restarted" if engine is not None and engine not in pods[pod].engines else None
    culprit = track.diagnosis.culprit if track.diagnosis else None
    if culprit and culprit.pod and culprit.pod in departed:
        return departed[culprit.pod]
    outlasts_pods = _outlasts_pods(track, settings)
    if pods or (outlasts_pods and window.use.is_in_use):
        return None
    return next(iter(departed.values()), "expired" if outlasts_pods else None)


def _outlasts_pods(track: Track, settings: Settings) -> bool:
    rule = settings.all_rules.get(track.rule)
    return track.subject == GROUP and rule is not None and rule.outlasts_pods


def _forget(window: Window, baselines: Baselines, name: str) -> None:
    del window.pods[name]
    baselines.pods.pop(name, None)
