"""A group's status: a pure function of its state. These classes are also the status topic's format."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from detectors import phrases
from detectors.analysis.startup import is_starting, watched_ms
from detectors.errors import describe_failure, message_of
from detectors.figures import Attainment, Capacity, figures_of, rounded
from detectors.group import GroupDetector
from detectors.incidents import inhibition
from detectors.incidents.findings import group_fields, group_id, rfc3339
from detectors.incidents.lifecycle import Track
from detectors.readouts import Look, Standing, State
from detectors.rollout import Rollout
from detectors.rule import Rule
from detectors.settings import Settings
from detectors.verdicts import SEVERITIES, Severity
from detectors.window.periods import combined
from detectors.window.pod import PodHistory

SCHEMA_VERSION = 1
# With the rest, a status stays below the 1 MB of a Kafka record.
_MAX_PODS_BYTES, _MAX_REASON_LENGTH, _MAX_INCIDENTS = 500_000, 400, 50
_LOAD_PERIODS = 2
_POD_BYTES = 170  # At most, without its names.


@dataclass(slots=True)
class PodStatus:
    pod: str
    state: str
    revision: str | None
    running: float | None
    waiting: float | None
    kv_usage: float | None
    node: str | None
    # Those with an open incident that names it.
    rules: list[str]


@dataclass(slots=True)
class RuleStatus:
    state: State
    reason: str
    severity: Severity | None
    incident_ids: list[str]


@dataclass(slots=True)
class Load:
    """Of all the pods that answer. The rate and the means are of the last minute."""

    running: float | None = None
    waiting: float | None = None
    tokens_per_second: float | None = None
    first_token_seconds: float | None = None
    token_gap_seconds: float | None = None


@dataclass(slots=True)
class Status:
    schema: int
    id: str
    # Of the last round that was judged, by the scraper's clock.
    time: str
    group: dict[str, str | dict[str, str] | None]
    # Those in trouble first.
    pods: list[PodStatus]
    pods_left_out: int
    rules: dict[str, RuleStatus]
    capacity: Capacity
    objectives: list[Attainment]
    rollout: Rollout | None
    load: Load = field(default_factory=Load)
    interval_seconds: float | None = None
    # True while the group has had too few rounds for a fault to have been found.
    starting: bool = False
    # Since the oldest of its pods was first seen.
    watched_seconds: float | None = None


def status_of(group: GroupDetector, settings: Settings) -> Status:
    window, is_stale = group.window, group.is_stale
    named = rules_by_pod(group)
    pods = [_pod_status(pod, list(named.get(pod.name, ())), is_stale) for pod in window.expected_pods()]
    pods.sort(key=lambda pod: (not pod.rules, pod.running is not None, pod.pod))
    listed = _fitting(pods)
    return Status(
        SCHEMA_VERSION,
        group_id(window.group),
        rfc3339(group.admission.time_ms),
        group_fields(window.group),
        listed,
        len(pods) - len(listed),
        rule_statuses(group, settings, settings.all_rules),
        *figures_of(group, settings),
        Load() if is_stale else _load(window.answering_pods()),
        window.interval_ms / 1000,
        is_starting(window) and not is_stale,
        watched_ms(window) / 1000,
    )


def rule_statuses(group: GroupDetector, settings: Settings, names: Iterable[str]) -> dict[str, RuleStatus]:
    look = Look(group.window, group.baselines)
    return {name: _rule_status(settings.all_rules[name], group, look, settings, group.is_stale) for name in names}


def rules_by_pod(group: GroupDetector) -> dict[str, dict[str, Severity]]:
    named: dict[str, dict[str, Severity]] = {}
    for track in group.incidents.tracks:
        if track.diagnosis and not track.reach and (pod := (track.diagnosis.culprit or track.subject).pod):
            named.setdefault(pod, {})[track.rule] = track.diagnosis.severity
    return named


def state_of(pod: PodHistory) -> str:
    if pod.terminating:
        return "terminating"
    if pod.problem:
        return pod.problem.kind
    if pod.kind != "model":
        return "answering"
    engines = pod.engines.values()
    if not any(engine.awake for engine in engines):
        return "asleep"
    if any(engine.flat_readings > 1 and not engine.has_answered_probe for engine in engines):
        return "no_output"
    if any(engine.progressed for engine in engines):
        return "serving"
    return "busy" if any(engine.series and engine.in_flight for engine in engines) else "idle"


def _pod_status(pod: PodHistory, rules: list[str], is_stale: bool) -> PodStatus:
    status = PodStatus(
        pod.name, "unknown" if is_stale else state_of(pod), pod.revision, None, None, None, pod.node, rules
    )
    if not (is_stale or pod.problem) and (series := pod.series):
        status.running, status.waiting = series.running[-1], series.waiting[-1]
        status.kv_usage = rounded(series.at("kv_usage", -1))
    return status


def _load(pods: list[PodHistory]) -> Load:
    latest = [pod.series for pod in pods if pod.series]
    if not latest:
        return Load()
    load = Load(sum(series.running[-1] for series in latest), sum(series.waiting[-1] for series in latest))
    minutes = [minute for pod in pods if (minute := pod.periods.kept[-_LOAD_PERIODS:])]
    if not minutes:
        return load
    rates = [
        sum(period.work["generation_tokens"] for period in minute) / seconds
        for minute in minutes
        if "generation_tokens" in minute[-1].work and (seconds := sum(period.seconds for period in minute))
    ]
    load.tokens_per_second = rounded(sum(rates), 1) if rates else None
    whole = combined([period for minute in minutes for period in minute])
    load.first_token_seconds, load.token_gap_seconds = rounded(whole.first_token, 4), rounded(whole.gap, 4)
    return load


def _fitting(pods: list[PodStatus]) -> list[PodStatus]:
    size_bytes = 0
    for count, pod in enumerate(pods):
        size_bytes += _POD_BYTES + len(json.dumps([pod.pod, pod.revision, pod.node, pod.rules]))
        if size_bytes > _MAX_PODS_BYTES:
            return pods[:count]
    return pods


def _rule_status(rule: Rule[Any], group: GroupDetector, look: Look, settings: Settings, is_stale: bool) -> RuleStatus:
    own, tracks = (
        settings.of(rule, group.window.group.model),
        [t for t in group.incidents.tracks if t.rule == rule.name],
    )
    announced = [(track, bad) for track, bad in group.incidents.announced() if track.rule == rule.name]
    failure = failure_of(rule, group) if group.errors.recent else None
    if announced:
        announced.sort(key=lambda pair: -SEVERITIES.index(pair[1].severity))
        ids = [track.announcement.id for track, _ in announced[:_MAX_INCIDENTS] if track.announcement]
        (track, worst), more = announced[0], len(announced) - 1
        # A periodic rule's figures stand until the next period closes.
        now_ms = group.window.period_closed_at_ms or 0 if rule.is_periodic else group.window.now_ms
        summary = phrases.clipped(track.as_of(now_ms + group.silent_ms).summary, _MAX_REASON_LENGTH)
        reason = summary + _fading(rule, track) + (f"; and {more} more" if more else "")
        reason += f"; {failure}" if failure and not rule.assess_errors else ""
        return RuleStatus("firing", reason, worst.severity, ids)
    if not own.enabled:
        standing = Standing("disabled", "the config turns it off")
    elif is_stale:
        standing = Standing("no_data", f"no samples have arrived for {phrases.duration(group.silent_ms / 1000)}")
    elif failure:
        standing = Standing("no_data", failure)
    elif tracks:
        standing = _pending(rule, tracks, group)
    elif held := group.held_back.get(rule.name):
        by = phrases.listed(inhibition.inhibitors(rule, group.incidents.tracks, settings.all_rules) or ["another rule"])
        standing = Standing("inhibited", f"an open incident of {by} explains this: {held}")
    else:
        standing = _read(rule, look, own)
    return RuleStatus(standing.state, phrases.clipped(standing.reason, _MAX_REASON_LENGTH), None, [])


def failure_of(rule: Rule[Any], group: GroupDetector) -> str | None:
    """Why the rule cannot judge, if it or a step that it needs has raised an error."""
    steps = ("window", rule.name, *rule.needs_steps, *(("learning",) if rule.baselines else ()))
    errors = group.errors.recent
    return next((describe_failure(step, errors[step].message) for step in steps if step in errors), None)


def _read(rule: Rule[Any], look: Look, settings: Any) -> Standing:
    try:
        return rule.readout.read(look, settings)
    except Exception as error:  # The other rules' states are still worth having.
        return Standing("no_data", describe_failure(f"the status of {rule.name}", message_of(error)))


def _fading(rule: Rule[Any], track: Track) -> str:
    if track.unknown_ms:
        return f"; nothing has been known of it for {phrases.duration(track.unknown_ms / 1000)}"
    if not track.is_ending:
        return ""
    gone, needed = (
        phrases.duration(ms / 1000) for ms in (track.held_ms or 0, rule.resolve_after_ms + track.lingers_ms)
    )
    return f"; it has been gone for {gone} of the {needed} that end it"


def _pending(rule: Rule[Any], tracks: Sequence[Track], group: GroupDetector) -> Standing:
    held_ms, group_name = max(track.held_ms or 0 for track in tracks), str(group.window.group)
    places = phrases.listed(sorted({track.subject.pod or track.subject.node or group_name for track in tracks}))
    seen = f"seen on {places} for {phrases.duration(held_ms / 1000)}"
    if held_ms < rule.fire_after_ms:
        return Standing("pending", f"{seen} of the {phrases.duration(rule.fire_after_ms / 1000)} that it must last")
    waits = phrases.duration(rule.merging.gather_ms / 1000)
    return Standing("pending", f"{seen}; it waits up to {waits} for other pods, to make one incident of them")
