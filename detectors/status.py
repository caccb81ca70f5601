"""A group's status: a pure function of its state. These classes are also the status topic's format."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from detectors import phrases
from detectors.diagnosis.engine_state import EngineState, state_of, yields_nothing
from detectors.diagnosis.facts import Facts, once_a_period
from detectors.diagnosis.queue import longest_queue
from detectors.diagnosis.startup import is_starting, watched_ms
from detectors.errors import describe_failure, message_of
from detectors.figures import Attainment, Capacity, figures_of, rounded
from detectors.group import GroupDetector
from detectors.incidents import inhibition
from detectors.incidents.findings import group_fields, group_id, rfc3339
from detectors.incidents.lifecycle import Track
from detectors.rollout import Rollout
from detectors.rule import Rule
from detectors.settings import Settings
from detectors.verdicts import SEVERITIES, Bottleneck, RuleState, Severity, State
from detectors.window.periods import PERIOD_MS, SHORT_PERIODS, combined
from detectors.window.pod import PodHistory

SCHEMA_VERSION = 1
# With the rest, a status stays below the 1 MB of a Kafka record.
_MAX_PODS_BYTES, _MAX_REASON_LENGTH, _MAX_INCIDENTS = 500_000, 400, 50
_POD_BYTES = 170  # The most that a pod's entry takes, without its names.


@dataclass(slots=True)
class PodStatus:
    pod: str
    state: str
    revision: str | None
    running: float | None
    waiting: float | None
    kv_usage: float | None
    node: str | None
    # The rules with an open incident that names this pod.
    rules: list[str]


@dataclass(slots=True)
class RuleStatus:
    state: State
    reason: str
    severity: Severity | None
    incident_ids: list[str]


@dataclass(slots=True)
class Load:
    """The load of all the pods that answer. The rate and the means are of the last minute."""

    running: float | None = None
    waiting: float | None = None
    tokens_per_second: float | None = None
    first_token_seconds: float | None = None
    token_gap_seconds: float | None = None


@dataclass(slots=True)
class QueueStatus:
    """The deepest queue in which requests have kept waiting."""

    bottleneck: Bottleneck
    # None until enough requests have left it to give a rate.
    wait_seconds: int | None


@dataclass(slots=True)
class Status:
    schema: int
    id: str
    # The time of the last round that was judged, by the scraper's clock.
    time: str
    group: dict[str, str | dict[str, str] | None]
    # The pods in trouble come first.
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
    # The time since the oldest of its pods was first seen.
    watched_seconds: float | None = None
    queue: QueueStatus | None = None


def status_of(group: GroupDetector, settings: Settings) -> Status:
    window, is_stale = group.window, group.is_stale
    named = rules_by_pod(group)
    pods = [_pod_status(pod, [*named[pod.name]] if pod.name in named else [], is_stale) for pod in window.expected]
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
        Load() if is_stale else _load(group.facts),
        window.interval_ms / 1000,
        is_starting(window) and not is_stale,
        watched_ms(window) / 1000,
        None if is_stale else _queue(group),
    )


def rule_statuses(group: GroupDetector, settings: Settings, names: Iterable[str]) -> dict[str, RuleStatus]:
    rules, is_stale = settings.all_rules, group.is_stale
    is_quiet = not (is_stale or group.incidents.tracks or group.held_back or group.errors.recent)
    kept, found = _periodic_statuses(group.facts, settings) if is_quiet else {}, {}
    for name in names:
        found[name] = kept.get(name) or _rule_status(rules[name], group, settings, is_stale)
        if rules[name].is_periodic:
            kept[name] = found[name]
    return found


@once_a_period
def _periodic_statuses(facts: Facts, settings: Settings) -> dict[str, RuleStatus]:
    """Keeps what has been said of the rules that judge once a period, while the group is in no trouble."""
    return {}


def rules_by_pod(group: GroupDetector) -> dict[str, dict[str, Severity]]:
    named: dict[str, dict[str, Severity]] = {}
    for track in group.incidents.tracks:
        if track.diagnosis and not track.reach and (pod := (track.diagnosis.culprit or track.subject).pod):
            named.setdefault(pod, {})[track.rule] = track.diagnosis.severity
    return named


def _pod_state(pod: PodHistory) -> str:
    if pod.terminating:
        return "terminating"
    if pod.problem:
        return pod.problem.kind
    if pod.kind != "model":
        return "answering"
    engines = pod.engines.values()
    states = [state_of(engine) for engine in engines]
    if states.count(EngineState.SERVING) == len(states):
        return "serving"
    if set(states) == {EngineState.ASLEEP}:
        return "asleep"
    if any(map(yields_nothing, engines)):
        return "no_output"
    if EngineState.SERVING in states:
        return "serving"
    return "busy" if any(engine.series and engine.in_flight for engine in engines) else "idle"


def _queue(group: GroupDetector) -> QueueStatus | None:
    """Returns the deepest lasting queue."""
    waiting = [pod for pod in group.window.answering if pod.server and pod.server.waiting[-1]]
    # After a gap in the data, an open incident shows that its queue has lasted.
    named = {track.subject.pod for track in group.incidents.tracks if track.latest and track.latest.bottleneck}
    known = [pod for pod in waiting if pod.name in named]
    if (queue := longest_queue(group.facts, waiting, PERIOD_MS) or longest_queue(group.facts, known)) is None:
        return None
    return QueueStatus(
        group.incidents.bottleneck_of(queue, group.window.now_ms),
        None if queue.wait_seconds is None else round(queue.wait_seconds),
    )


def _pod_status(pod: PodHistory, rules: list[str], is_stale: bool) -> PodStatus:
    status = PodStatus(
        pod.name, "unknown" if is_stale else _pod_state(pod), pod.revision, None, None, None, pod.node, rules
    )
    if not (is_stale or pod.problem) and (series := pod.series):
        status.running, status.waiting = series.running[-1], series.waiting[-1]
        status.kv_usage = rounded(series.at("kv_usage", -1))
    return status


def _load(facts: Facts) -> Load:
    if not (latest := [series for pod in facts.window.answering if (series := pod.series)]):
        return Load()
    running, waiting = sum([each.running[-1] for each in latest]), sum([each.waiting[-1] for each in latest])
    return Load(running, waiting, *_last_minute(facts))


@once_a_period
def _last_minute(facts: Facts) -> tuple[float | None, float | None, float | None]:
    """Returns the tokens a second, the time to first token and the inter-token latency."""
    if not (minutes := [minute for pod in facts.window.answering if (minute := pod.periods.kept[-SHORT_PERIODS:])]):
        return None, None, None
    rates = [
        sum([period["generation_tokens"] for period in minute]) / sum([period.seconds for period in minute])
        for minute in minutes
        if "generation_tokens" in minute[-1]
    ]
    whole = combined([period for minute in minutes for period in minute])
    return rounded(sum(rates), 1) if rates else None, rounded(whole.first_token, 4), rounded(whole.token_gap, 4)


def _fitting(pods: list[PodStatus]) -> list[PodStatus]:
    size_bytes = 0
    for count, pod in enumerate(pods):
        names = f"{pod.pod}{pod.revision}{pod.node}{pod.rules}"
        size_bytes += _POD_BYTES + len(json.dumps(names))
        if size_bytes > _MAX_PODS_BYTES:
            return pods[:count]
    return pods


def _rule_status(rule: Rule[Any], group: GroupDetector, settings: Settings, is_stale: bool) -> RuleStatus:
    own, tracks, announced = settings.of(rule, group.window.group.model), [], []
    if group.incidents.tracks:
        tracks = [track for track in group.incidents.tracks if track.rule == rule.name]
        announced = [(track, track.diagnosis) for track in tracks if track.announcement and track.diagnosis]
    failure = failure_of(rule, group) if group.errors.recent else None
    if announced:
        announced.sort(key=lambda pair: -SEVERITIES.index(pair[1].severity))
        ids = [track.announcement.id for track, _ in announced[:_MAX_INCIDENTS] if track.announcement]
        (track, worst), more = announced[0], len(announced) - 1
        # A periodic rule's figures stand until the next period closes.
        now_ms = group.window.period_closed_at_ms or 0 if rule.is_periodic else group.window.now_ms
        summary = phrases.clipped(track.as_of(now_ms + group.silent_ms).summary, _MAX_REASON_LENGTH)
        reason = summary + _fading(rule, track) + (f"; and {phrases.counted(more, 'more incident')}" if more else "")
        reason += f"; {failure}" if failure and not rule.assess_errors else ""
        return RuleStatus("firing", reason, worst.severity, ids)
    if not own.enabled:
        found = RuleState("disabled", "the config turns this rule off")
    elif is_stale:
        found = RuleState("no_data", f"no samples have arrived for {phrases.duration(group.silent_ms / 1000)}")
    elif failure:
        found = RuleState("no_data", failure)
    elif tracks:
        found = _pending(rule.with_hold_of(own), tracks, group)
    elif held := group.held_back.get(rule.name):
        by = phrases.listed(inhibition.inhibitors(rule, group.incidents.tracks, settings.all_rules) or ["another rule"])
        found = RuleState("inhibited", f"an open incident of {by} explains this: {held}")
    else:
        found = _read(rule, group.facts, own)
    return RuleStatus(found.state, phrases.clipped(found.reason, _MAX_REASON_LENGTH), None, [])


def failure_of(rule: Rule[Any], group: GroupDetector) -> str | None:
    """Returns why the rule cannot judge, if it or a step that it needs has raised an error."""
    steps = ("window", rule.step, *rule.needs_steps, *(("learning",) if rule.baselines else ()))
    errors = group.errors.recent
    return next((describe_failure(step, errors[step].message) for step in steps if step in errors), None)


def _read(rule: Rule[Any], facts: Facts, settings: Any) -> RuleState:
    try:
        return rule.readout.read(facts, settings)
    except Exception as error:  # The other rules' states are still worth having.
        return RuleState("no_data", describe_failure(f"the status of {rule.name}", message_of(error)))


def _fading(rule: Rule[Any], track: Track) -> str:
    if track.unknown_ms:
        return f"; there has been no data on this incident for {phrases.duration(track.unknown_ms / 1000)}"
    if not track.is_ending:
        return ""
    needed = phrases.duration((rule.resolve_after_ms + track.lingers_ms) / 1000)
    cleared = f"cleared {phrases.duration(track.held_ms / 1000)} ago" if track.held_ms else "has just cleared"
    return f"; the condition {cleared}, and the incident resolves once it has stayed clear for {needed}"


def _pending(rule: Rule[Any], tracks: Sequence[Track], group: GroupDetector) -> RuleState:
    held_ms, group_name = max(track.held_ms or 0 for track in tracks), str(group.window.group)
    places = phrases.listed(sorted({track.subject.pod or track.subject.node or group_name for track in tracks}))
    seen = f"the condition has held on {places} for {phrases.duration(held_ms / 1000)}"
    seen = seen if held_ms else f"the condition has just appeared on {places}"
    if held_ms < rule.fire_after_ms:
        needed = phrases.duration(rule.fire_after_ms / 1000)
        return RuleState("pending", f"{seen}, and the rule fires once it has lasted {needed}")
    waits = phrases.duration(rule.merging.gather_ms / 1000)
    return RuleState("pending", f"{seen}; the rule waits up to {waits} for other pods, to report them as one incident")
