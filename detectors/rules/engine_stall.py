"""An engine has work and makes no progress."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from detectors import panels, phrases, readouts
from detectors.diagnosis import freezes, probes
from detectors.diagnosis.engine_state import EngineState, pods_without_progress, state_of, yields_nothing
from detectors.diagnosis.facts import Facts
from detectors.diagnosis.idle_clients import find_pile_up
from detectors.diagnosis.stalls import find_idle_hang, find_stall
from detectors.panels import Charts, Measure, Panel
from detectors.readouts import Readout
from detectors.rule import Condition, Context, Merging, Rule, RuleSettings, Seconds, Yield
from detectors.rules._stall_wording import describe_freezes, describe_idle_hang, describe_stall
from detectors.scales import MINUTE_MS, REACTION_MS
from detectors.verdicts import FINE, NEARLY_BAD, Assessment, Diagnosis, RuleState, Subject, Verdict, Verdicts
from detectors.window.engine import EngineHistory
from detectors.window.group import HORIZON_MS
from detectors.window.pod import PodHistory


@dataclass(frozen=True)
class Settings(RuleSettings):
    warning_seconds: Seconds = 20.0
    # Longer than a pause for kernel compilation, which takes up to about 70 s.
    critical_seconds: Seconds = 90.0
    max_prefill_seconds: Seconds = 300.0


_LONGEST_RETURN_MS = 120_000  # A stall that ends by itself before it pages often comes back within this time.
_AWAITED = "awaited"


def assess(facts: Facts, settings: Settings, context: Context) -> Assessment:
    verdicts: dict[Subject, Verdict | None] = {}
    for pod in context.with_tracked(facts, pods_without_progress(facts)):
        said: dict[Subject, Verdict | None] = {}
        for name in (name for name, engine in pod.engines.items() if engine.seen_at_ms == pod.seen_at_ms):
            open_as = context.open_now.get(subject := Subject(pod.name, name))
            stall = _assess_engine(facts, pod, name, settings, open_as)
            said[subject] = _with_earlier_freezes(pod, name, stall, settings, open_as)
        said |= _assess_idle_pod(facts, pod, said, settings, context)
        verdicts |= said | _awaiting_probe(pod, said, context)
    return verdicts


def _assess_engine(
    facts: Facts, pod: PodHistory, name: str, settings: Settings, open_as: Diagnosis | None
) -> Verdict | None:
    engine = pod.engines[name]
    state = state_of(engine)
    if state in (EngineState.SERVING, EngineState.ASLEEP):
        return FINE
    if state is EngineState.IDLE:
        return FINE if open_as is None or _has_ended_by_idling(pod, engine, open_as) else None
    if engine.progressed is None:
        return None
    longest_prefill_ms = (settings.max_prefill_seconds - settings.warning_seconds) * 1000
    if (stall := find_stall(pod, engine, longest_prefill_ms, open_as)) is None:
        return FINE
    limit_ms, page_ms = (
        max(settings.warning_seconds * 1000, pod.speaks.stale_gauges_ms),
        settings.critical_seconds * 1000,
    )
    # Half of the time must have been seen, so that a gap between two scrapes makes no stall.
    is_stall = stall.stuck_ms >= limit_ms and 2 * engine.flat_readings * facts.window.interval_ms >= limit_ms
    freezes.note_freeze(pod, engine, is_stall)
    if not is_stall:
        return NEARLY_BAD
    # Where the clients have left, nobody is known to be waiting.
    is_page = stall.stuck_ms >= page_ms and not stall.may_be_stale_gauges
    said, lasted_ms = describe_stall(pod, name, stall, is_page), pod.seen_at_ms - stall.since_ms
    if said.bottleneck == "deferred" and lasted_ms < 2 * page_ms:
        # Slow KV loads come in runs, with minutes between them.
        linger_ms = REACTION_MS
    else:
        linger_ms = min(2 * (lasted_ms + facts.window.interval_ms), _LONGEST_RETURN_MS) if lasted_ms < page_ms else 0
    return replace(said, severity="critical" if is_page else "warning", linger_ms=linger_ms)


def _has_ended_by_idling(pod: PodHistory, engine: EngineHistory, open_as: Diagnosis) -> bool:
    """Whether going idle has ended the stall.

    Gauges that return to idle clear a frozen engine. An empty queue may only lie between two clients.
    """
    is_queue_gone = open_as.cause == "not_admitting" and pod.seen_at_ms - engine.busy_at_ms >= MINUTE_MS
    return open_as.cause == "no_progress" or is_queue_gone or (pod.restarted_at_ms or 0) > open_as.since_ms


def _with_earlier_freezes(
    pod: PodHistory, name: str, stall: Verdict | None, settings: Settings, open_as: Diagnosis | None
) -> Verdict | None:
    """Replaces the verdict with `intermittent` while freezes keep coming back, also between two freezes."""
    engine, is_open = pod.engines[name], open_as is not None and open_as.cause == "intermittent"
    if not (pattern := freezes.recurring_freezes(pod, engine, settings.warning_seconds * 1000, is_open)):
        return FINE if is_open and stall is None and engine.progressed is not None else stall
    is_one_long_hang = (
        isinstance(stall, Diagnosis) and pattern[-1][1] - pattern[-1][0] >= 2000 * settings.critical_seconds
    )
    if is_one_long_hang or engine.progressed is None:
        return stall
    is_deferred = any(isinstance(each, Diagnosis) and each.bottleneck == "deferred" for each in (stall, open_as))
    return replace(
        describe_freezes(pod, name, pattern, is_deferred),
        severity=stall.severity if isinstance(stall, Diagnosis) else "warning",
        linger_ms=REACTION_MS if is_deferred else HORIZON_MS,
    )


def _assess_idle_pod(
    facts: Facts, pod: PodHistory, of_engines: Mapping[Subject, Verdict | None], settings: Settings, context: Context
) -> Verdicts:
    """Looks for a hang on a pod that reads idle.

    The subject is the pod if it has several engines, since nothing says which engine the clients wait for.
    """
    subject = next(iter(of_engines)) if len(pod.engines) == 1 else pod.subject
    open_as, states = context.open_now.get(subject), {state_of(pod.engines[each.engine or ""]) for each in of_engines}
    if states != {EngineState.IDLE}:
        return {subject: FINE} if subject.engine is None and states & {EngineState.SERVING, EngineState.ASLEEP} else {}
    if probes.clear_idle_pod(pod, open_as):
        return {subject: of_engines.get(subject) or FINE}
    if not (clients := find_pile_up(facts.window, pod) or probes.pile_that_has_settled(pod, open_as)):
        return {}
    freezes.note_gathering(pod, clients)
    hang = find_idle_hang(pod, clients, open_as)
    seconds = (pod.seen_at_ms - hang.since_ms) / 1000
    if not (hang.goes_on or (hang.is_established and seconds >= settings.warning_seconds)):
        return {}
    said = describe_idle_hang(pod, hang)
    if hang.is_harmful and seconds >= settings.critical_seconds:
        return {subject: replace(said, severity="critical")}
    # Among recurring freezes it is one more, until it pages.
    is_page = hang.goes_on and open_as is not None and open_as.severity == "critical"
    return {subject: said} if is_page or not isinstance(of_engines.get(subject), Diagnosis) else {}


def _awaiting_probe(pod: PodHistory, verdicts: Mapping[Subject, Verdict | None], context: Context) -> Verdicts:
    """Holds an uncertain finding back for one round, until the probe that the same signs have set off returns."""
    if not pod.gets_probes:
        return {}
    doubtful = [
        subject
        for subject, said in verdicts.items()
        if isinstance(said, Diagnosis) and said.confidence != "high" and subject not in context.open_now
    ]
    has_waited = any(pod.seen_at_ms - at_ms < MINUTE_MS * 2 for at_ms in context.recall(pod, _AWAITED))
    context.remember(pod, _AWAITED, [pod.seen_at_ms] if doubtful else ())
    was_asked = any(e.probing and (e.probing.probe or e.probing.result) for e in pod.engines.values())
    return {} if has_waited or was_asked else dict.fromkeys(doubtful, NEARLY_BAD)


_PROGRESS = Panel(panels.TOKENS.title, measure=Measure("generation_tokens", "rate", is_sharp=True))
_FILES = panels.panel_of("open_files", is_optional=True)


def _figures(facts: Facts, settings: Settings) -> str | RuleState:
    flat = [
        (e.flat_since_ms, pod.name)
        for pod in pods_without_progress(facts)
        for e in pod.engines.values()
        if e.flat_since_ms and yields_nothing(e)
    ]
    limit = phrases.duration(settings.warning_seconds)
    if not flat:
        return probes.probe_state(facts.window.answering) or (
            f"every engine that has work is making progress (threshold: {limit} without progress)"
        )
    since_ms, name = min(flat)
    lasted = phrases.duration((facts.window.now_ms - since_ms) / 1000)
    reason = f"{name} has made no progress for {lasted} (threshold: {limit}, or longer during a long prefill)"
    probed = probes.probe_state([facts.window.pods[name]])
    return RuleState("pending", f"{reason}; {probed.reason}" if probed else reason)


RULE = Rule(
    "engine_stall",
    title="Engine stalled",
    noun="stall",
    may_be_its_node=True,
    may_be_its_gpu=True,
    defaults=Settings(),
    assess=assess,
    is_worth_asking=pods_without_progress,
    readout=Readout(_figures, (readouts.progress,)),
    charts=Charts(
        (_PROGRESS, panels.RUNNING, panels.WAITING, _FILES),
        {
            "not_admitting": (_PROGRESS, panels.WAITING, panels.RUNNING, panels.DEFERRED),
            "idle_with_clients": (_PROGRESS, _FILES, panels.RUNNING),
            "api_server_busy": (_PROGRESS, _FILES, panels.RUNNING),
        },
    ),
    resolve_after_ms=10_000,
    recurs_within_ms=0,  # It tells `intermittent` itself.
    pauses_learning=True,
    shows=(Condition.STALLED, Condition.SERVES_LESS, Condition.DELAYS, Condition.FAILURES),
    # In a queue that is known to be slow, a short wait with nothing running is more of the same.
    yields=(Yield((Condition.LONG_QUEUE,), causes=("not_admitting",), up_to="warning"),),
    sidelines=True,
    # Too urgent to wait for long.
    merging=Merging("are stalled", gather_ms=10_000, sees_it_coming=True),
    actions=dict.fromkeys(("no_progress", "not_admitting", "idle_with_clients", "intermittent"), "restart_pod"),
)
