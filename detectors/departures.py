"""What the departure of pods does to a group's window, baselines and incidents."""

from collections.abc import Mapping

from detectors.diagnosis.outage import find_replacement
from detectors.incidents.announcing import Ending, Instant
from detectors.incidents.findings import Resolution
from detectors.incidents.lifecycle import Track
from detectors.incidents.register import Incidents
from detectors.samples import Round
from detectors.scales import DAY_MS
from detectors.settings import Settings
from detectors.stats.baselines import Baselines
from detectors.verdicts import GROUP
from detectors.window.group import Window

_RESOLUTIONS: dict[str, Resolution] = {"removed": "removed", "identified": "recovered", "regrouped": "superseded"}

# Maps a pod's name to the resolution of its incidents.
Departed = Mapping[str, Resolution]


def forget_replaced(window: Window, baselines: Baselines, round_: Round) -> Departed:
    """Forgets each pod that a new pod of the same name replaces. Call this before the window takes the round."""
    replaced: dict[str, Resolution] = {}
    for sample in round_.pods:
        if (
            sample.state
            and (pod := window.pods.get(sample.pod))
            and pod.life
            and pod.life.state.uid != sample.state.uid
        ):
            _forget(window, baselines, sample.pod)
            replaced[sample.pod], window.use.last_removed = "removed", sample.pod
    return replaced


def forget_departed(window: Window, baselines: Baselines, round_: Round) -> Departed:
    pods = window.pods
    if pods and not round_.departed:
        return {}
    gone = [each for each in round_.departed if each.pod in pods and pods[each.pod].seen_at_ms != window.now_ms]
    for departure in gone:
        _forget(window, baselines, departure.pod)
    window.list_pods()
    lost = [each.pod for each in gone if each.reason == "removed" and not each.retired]
    if lost:
        window.use.last_removed = max(lost)
    # A model that is no longer to be watched, or whose name was never known, cannot be missed.
    has_expired = window.now_ms - window.use.listed_at_ms >= DAY_MS
    if not pods and ((gone and not lost) or window.group.model is None or has_expired):
        window.use.forget()
    return {each.pod: _RESOLUTIONS[each.reason] for each in gone}


def close_orphans(incidents: Incidents, departed: Departed, settings: Settings, instant: Instant) -> None:
    """Ends the incidents whose pod, engine or rule is gone.

    While no pod serves a model in use, a page does not end with its pod. It lasts until a new pod serves, or until an
    outage has been announced, which supersedes it.
    """
    window = instant.window
    replacement = find_replacement(window) if window.use.last_removed else None
    keeps_pages = replacement is not None and (bool(replacement.new_pods) or window.use.should_have_pods)
    # Where the pods were down before they were removed, the outage is a part of their merged incident.
    outages = [track for track in incidents.tracks if keeps_pages and _outlasts_pods(track, settings)]
    has_outage = any(track.diagnosis and not track.reach for track in outages)
    successor = next((track for track in outages if track.announcement), None) if has_outage else None

    def ending_of(track: Track) -> Ending | None:
        resolution = _resolution_of(track, window, departed, settings)
        is_page = keeps_pages and track.diagnosis is not None and track.diagnosis.severity == "critical"
        if is_page and resolution in ("removed", "restarted"):
            return Ending("superseded") if successor else None
        return resolution and Ending(resolution)

    incidents.close(ending_of, instant, successor)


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
    if pods or track.subject.node:
        return None if pods else next(iter(departed.values()), None)
    if _outlasts_pods(track, settings):
        return None if window.use.is_in_use else next(iter(departed.values()), "expired")
    return next(iter(departed.values()), "removed" if window.use.last_removed else None)


def _outlasts_pods(track: Track, settings: Settings) -> bool:
    rule = settings.all_rules.get(track.rule)
    return track.subject == GROUP and rule is not None and rule.outlasts_pods


def _forget(window: Window, baselines: Baselines, name: str) -> None:
    del window.pods[name]
    baselines.pods.pop(name, None)
