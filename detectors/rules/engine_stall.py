"""An engine has work and makes no progress."""

from dataclasses import dataclass, replace

from detectors import panels, phrases, readouts
from detectors.analysis import freezes, probes
from detectors.analysis.pile_up import PileUp, find_pile_up, full_cpu_share, were_let_in
from detectors.analysis.stall_advice import is_of_deferral, stall_advice
from detectors.panels import Charts, Measure, Panel
from detectors.readouts import Look, Readout, Standing
from detectors.rule import Condition, Context, Merging, Rule, RuleSettings, Seconds, Yield
from detectors.verdicts import (
    FINE,
    NEARLY_BAD,
    Bad,
    Severity,
    Subject,
    Verdict,
    Verdicts,
    evidence,
)
from detectors.window.engine import EngineHistory
from detectors.window.group import Window
from detectors.window.pod import PodHistory


@dataclass(frozen=True)
class Settings(RuleSettings):
    warning_seconds: Seconds = 20.0
    # Longer than a pause for kernel compilation, which takes up to about 70 s.
    critical_seconds: Seconds = 90.0
    max_prefill_seconds: Seconds = 300.0


_QUEUE_GONE_MS = 60_000  # An empty queue may only lie between two clients.
_CLIENTS_GONE_SHARE = 0.8  # The count of open files is off by a few.
_CLIENTS_WORTH_SAYING = 2  # One may be the scraper.
# A stall that ends by itself before it pages often comes back, so its incident waits for twice its length, up to this.
_RETURN_FACTOR, _LONGEST_RETURN_MS = 2, 120_000
_HUNG_FACTOR = 2  # Of `critical_seconds`. A freeze that lasts longer is no longer one of many.
# Freezes may pause for longer than they have yet, and slow KV loads come in runs with minutes between them.
_INTERMITTENT_LINGER_MS, _DEFERRED_LINGER_MS = 180_000, 300_000
_AWAITED = "awaited"  # Set while a doubtful finding has had its round of waiting for a probe.
_GATHERED = "gathered"  # Since when, until when, and how many clients have gathered on a pod that reads idle.


def assess(window: Window, settings: Settings, context: Context) -> Verdicts:
    verdicts: Verdicts = {}
    for pod in window.answering_pods():
        if len(pod.engines) == 1 and not (pod.memory and context.recalls_anything(pod)):
            ((name, engine),) = pod.engines.items()
            if engine.progressed:
                verdicts[Subject(pod.name, name)] = FINE  # By far the most common case.
                continue
        engines = {name: engine for name, engine in pod.engines.items() if engine.seen_at_ms == window.now_ms}
        for name in engines:
            subject = Subject(pod.name, name)
            announced = context.open_now.get(subject)
            verdict = _assess_engine(window, pod, name, settings, announced)
            if verdict is not FINE or pod.memory:
                verdict = _with_earlier_freezes(window, pod, name, verdict, settings, context)
            if verdict:
                verdicts[subject] = verdict
        # Clients belong to the pod: with several engines nothing says which of them they wait for.
        subject = Subject(pod.name, next(iter(engines)) if len(pod.engines) == 1 else None)
        if all(e.progressed is False and e.awake and not e.in_flight for e in engines.values()):
            announced = context.open_now.get(subject)
            if probes.clear_idle_pod(pod, announced):
                verdicts.setdefault(subject, FINE)
            elif pile := find_pile_up(window, pod) or probes.pile_that_has_settled(pod, announced):
                _note_gathering(window, pod, pile, context)
                idle = _assess_idle_pod(window, pod, pile, settings, announced)
                # Among recurring freezes it is one more, until it pages.
                if idle and (idle.severity == "critical" or not isinstance(verdicts.get(subject), Bad)):
                    verdicts[subject] = idle
        elif subject.engine is None and any(e.progressed or not e.awake for e in engines.values()):
            verdicts[subject] = FINE
        if pod.gets_probes or pod.memory:
            subjects = [subject, *(Subject(pod.name, name) for name in engines)]
            verdicts |= _awaiting_probe(pod, {each: verdicts.get(each) for each in subjects}, context)
    return verdicts


def _awaiting_probe(pod: PodHistory, verdicts: dict[Subject, Verdict | None], context: Context) -> Verdicts:
    """A doubtful finding waits one round for the probe that the same signs have set off."""
    doubtful = [
        subject
        for subject, said in verdicts.items()
        if isinstance(said, Bad) and said.confidence != "high" and subject not in context.open_now
    ]
    has_waited = bool(context.recall(pod, _AWAITED))
    context.remember(pod, _AWAITED, [1] if doubtful and pod.gets_probes else ())
    was_asked = any(e.probing and (e.probing.probe or e.probing.result) for e in pod.engines.values())
    return {} if has_waited or was_asked or not pod.gets_probes else dict.fromkeys(doubtful, NEARLY_BAD)


def _with_earlier_freezes(
    window: Window, pod: PodHistory, name: str, verdict: Verdict | None, settings: Settings, context: Context
) -> Verdict | None:
    """Notes a freeze that is under way. Where they keep coming back, that is the verdict, also between them."""
    engine, now_ms, announced = pod.engines[name], window.now_ms, context.open_now.get(Subject(pod.name, name))
    times, since_ms = context.recall(pod, f"freezes/{name}"), engine.flat_since_ms
    known = freezes.recent(list(map(freezes.Freeze, times[::2], times[1::2])), now_ms, pod.restarted_at_ms)
    if since_ms is not None and (
        isinstance(verdict, Bad) or (verdict is NEARLY_BAD and _is_short_freeze(pod, engine, since_ms))
    ):
        known = [*(each for each in known if each.began_ms != since_ms), freezes.Freeze(since_ms, now_ms)]
    if verdict is FINE and engine.has_answered_probe:
        # What has looked like a freeze since its last progress was stale gauges.
        known = [each for each in known if each.began_ms < (engine.progressed_at_ms or 0)]
    if gathered := context.recall(pod, _GATHERED):
        context.remember(pod, _GATHERED, ())
        if _was_idle_freeze(pod, engine, gathered[-1]):
            known.append(freezes.Freeze(*gathered[:2]))
    context.remember(pod, f"freezes/{name}", [time_ms for each in known for time_ms in each])
    is_open = announced is not None and announced.cause == "intermittent"
    pattern = known and freezes.recurring(known, settings.warning_seconds * 1000, is_open)
    if not pattern or freezes.are_over(pattern, now_ms):
        return FINE if is_open and verdict is None and engine.progressed is not None else verdict
    lengths = [(each.ended_ms - each.began_ms) / 1000 for each in pattern]
    if isinstance(verdict, Bad) and lengths[-1] >= _HUNG_FACTOR * settings.critical_seconds:
        return verdict
    if engine.progressed is None:
        return None
    summary = (
        f"{phrases.engine_name(pod, name)} has frozen {phrases.counted(len(pattern), 'time')} in "
        f"{phrases.duration((now_ms - pattern[0].began_ms) / 1000)}, "
        f"the longest for at least {phrases.duration(max(lengths))}"
    )
    is_deferred = isinstance(verdict, Bad) and is_of_deferral(verdict.advice)
    is_deferred |= announced is not None and is_of_deferral(announced.advice)
    severities = [each.severity for each in (verdict, announced) if isinstance(each, Bad)]
    return Bad(
        "intermittent",
        summary + (", while requests were deferred" if is_deferred else ""),
        evidence(freezes=len(pattern), longest_freeze_seconds=max(lengths), frozen_seconds=sum(lengths)),
        stall_advice("deferred" if is_deferred else "intermittent", pod.speaks),
        round(pattern[0].began_ms),
        "critical" if "critical" in severities else "warning",
        linger_ms=_DEFERRED_LINGER_MS if is_deferred else _INTERMITTENT_LINGER_MS,
    )


def _note_gathering(window: Window, pod: PodHistory, pile: PileUp, context: Context) -> None:
    """It may be a freeze that began while idle. Only its end tells it from a pool of connections."""
    is_long_enough = window.now_ms - pile.since_ms >= max(freezes.SHORTEST_MS, pod.speaks.stale_gauges_ms)
    if pile.is_gathering and is_long_enough and len(pod.engines) == 1 and not full_cpu_share(pod):
        context.remember(pod, _GATHERED, [pile.since_ms, window.now_ms, pile.connected])


def _was_idle_freeze(pod: PodHistory, engine: EngineHistory, clients: float) -> bool:
    return bool(engine.progressed) and freezes.is_decoding(engine.series, 0) and were_let_in(pod, clients)


def _is_short_freeze(pod: PodHistory, engine: EngineHistory, since_ms: int) -> bool:
    is_long_enough = engine.seen_at_ms - since_ms >= max(freezes.SHORTEST_MS, pod.speaks.stale_gauges_ms)
    if not is_long_enough or not engine.flat_readings:
        return False
    return freezes.is_frozen_batch(engine, since_ms, _extra_clients(pod) or 0)


def _extra_clients(pod: PodHistory) -> float | None:
    spare, usual = pod.spare_files(slice(-1, None))[0], pod.usual_spare_files
    return None if spare is None or usual is None else spare - usual


def _assess_engine(
    window: Window, pod: PodHistory, name: str, settings: Settings, announced: Bad | None
) -> Verdict | None:
    engine = pod.engines[name]
    if engine.progressed or not engine.awake:
        return FINE
    if engine.progressed is None:
        return None
    if engine.flat_since_ms is None:
        # Gauges that return to idle clear a frozen engine.
        is_queue_gone = (
            announced and announced.cause == "not_admitting" and window.now_ms - engine.busy_at_ms >= _QUEUE_GONE_MS
        )
        restarted = announced and (pod.restarted_at_ms or 0) > announced.since_ms
        return FINE if announced is None or announced.cause == "no_progress" or is_queue_gone or restarted else None
    flat_ms = window.now_ms - engine.flat_since_ms
    stuck_ms = window.now_ms - _excused_until_ms(engine, engine.flat_since_ms, settings)
    if engine.probing and (engine.series.running[-1] or _is_queue_stale(pod, engine, announced)):
        if engine.has_answered_probe:
            return FINE
        stuck_ms = min(stuck_ms, window.now_ms - engine.probing.cleared_until_ms)
    limit_ms = max(settings.warning_seconds * 1000, pod.speaks.stale_gauges_ms)
    # Half of the time must have been seen, so that a gap between two scrapes makes no stall.
    if stuck_ms < limit_ms or 2 * engine.flat_readings * window.interval_ms < limit_ms:
        return NEARLY_BAD
    stall = _describe(pod, name, flat_ms / 1000, engine.flat_since_ms, announced)
    # Where the clients have left, nobody is known to be waiting.
    severity = _severity(0 if stall.confidence == "low" else stuck_ms, settings, announced)
    if is_of_deferral(stall.advice) and flat_ms < _HUNG_FACTOR * settings.critical_seconds * 1000:
        return replace(stall, severity=severity, linger_ms=_DEFERRED_LINGER_MS)
    linger_ms = min(_RETURN_FACTOR * (flat_ms + window.interval_ms), _LONGEST_RETURN_MS)
    return replace(stall, severity=severity, linger_ms=linger_ms if flat_ms < settings.critical_seconds * 1000 else 0)


def _is_queue_stale(pod: PodHistory, engine: EngineHistory, announced: Bad | None) -> bool:
    """A scheduler may admit a probe and still pass over the others, and a health route does not ask it at all."""
    result = engine.probing.result if engine.probing else None
    return result is not None and not result.bypassed_scheduler and _have_clients_gone(pod, engine, announced)


def _have_clients_gone(pod: PodHistory, engine: EngineHistory, announced: Bad | None) -> bool:
    extra_clients = _extra_clients(pod)
    # Busy sibling engines make the count of open files too noisy to say that clients have left.
    is_quiet_pod = not any(sibling.progressed for sibling in pod.engines.values())
    # Clients that were seen to wait have given up on a hang, and were not aborted before it.
    has_had_clients = announced is not None and announced.confidence == "high"
    return (
        extra_clients is not None
        and is_quiet_pod
        and not has_had_clients
        and -extra_clients >= _CLIENTS_GONE_SHARE * engine.in_flight
    )


def _excused_until_ms(engine: EngineHistory, flat_since_ms: int, settings: Settings) -> int:
    """A lone chunked prefill moves no counter, only the cache, whereas a hang freezes every gauge."""
    longest_ms = round((settings.max_prefill_seconds - settings.warning_seconds) * 1000)
    return max(flat_since_ms, min(engine.cache_moved_at_ms or 0, flat_since_ms + longest_ms))


def _severity(stuck_ms: int, settings: Settings, announced: Bad | None) -> Severity:
    was_critical = announced is not None and announced.severity == "critical"
    return "critical" if was_critical or stuck_ms >= settings.critical_seconds * 1000 else "warning"


def _describe(pod: PodHistory, name: str, flat_seconds: float, since_ms: int, announced: Bad | None) -> Bad:
    engine, who = pod.engines[name], phrases.engine_name(pod, name)
    series = engine.series
    running, waiting, deferred = series.running[-1], series.waiting[-1], series.at("deferred", -1)
    extra_clients = _extra_clients(pod)
    numbers = evidence(
        running=running,
        waiting=waiting,
        deferred=deferred,
        kv_usage=series.at("kv_usage", -1),
        flat_seconds=flat_seconds,
        stuck_clients=None if extra_clients is None else max(0, extra_clients),
        unanswered_probe_seconds=probes.ignored_seconds([engine]),
    )
    lasted = phrases.duration(flat_seconds)
    if running:
        cause = advice = "no_progress"
        summary = f"{who} has made no progress for {lasted} with {phrases.counted(running, 'request')} running"
    else:
        cause = "not_admitting"
        advice = "deferred" if deferred else cause
        summary = f"{who} has admitted nothing for {lasted} with {phrases.counted(waiting, 'request')} waiting"
        summary += f", {'all' if deferred >= waiting else f'{deferred:.0f}'} deferred" if deferred else ""
    if not engine.has_ignored_probe and _have_clients_gone(pod, engine, announced):
        summary += ", but its clients have gone, so the gauges may be stale"
        return Bad(cause, summary, numbers, stall_advice("stale_gauges", pod.speaks), since_ms, confidence="low")
    if extra_clients is not None and extra_clients >= _CLIENTS_WORTH_SAYING:
        summary += f"; about {extra_clients:.0f} more clients are waiting on it"
    return Bad(cause, summary + probes.confirmation([engine]), numbers, stall_advice(advice, pod.speaks), since_ms)


def _assess_idle_pod(
    window: Window, pod: PodHistory, pile: PileUp, settings: Settings, announced: Bad | None
) -> Bad | None:
    """An engine that hangs while idle still reads idle. Only the API server shows the clients."""
    served_at_ms = max((engine.progressed_at_ms or 0 for engine in pod.engines.values()), default=0)
    cpu_share = full_cpu_share(pod)
    # An API server that is out of CPU may keep a probe from a sound engine, and may let one through.
    probed = [] if cpu_share else list(pod.engines.values())
    ignored_seconds, cleared_until_ms = probes.ignored_seconds(probed), probes.cleared_until_ms(probed)
    still_open = (
        announced is not None and max(pod.restarted_at_ms or 0, served_at_ms, cleared_until_ms) <= announced.since_ms
    )
    since_ms = announced.since_ms if announced and still_open else max(pile.since_ms, cleared_until_ms)
    stuck_ms = window.now_ms - since_ms
    is_established = pile.is_established or (ignored_seconds is not None and pile.is_gathering)
    if not still_open and not (is_established and stuck_ms >= settings.warning_seconds * 1000):
        return None
    summary = f"{pod.name} reads idle but has served nothing for {phrases.duration(stuck_ms / 1000)}"
    if (clients := pile.connected + pile.gave_up) or ignored_seconds is None:
        summary += f" while about {phrases.counted(clients, 'client')} connected"
    summary += f", of which {pile.gave_up:.0f} gave up" if pile.gave_up else ""
    cause = advice = "idle_with_clients"
    if cpu_share:
        cause = advice = "api_server_busy"
        summary += f"; its API server uses {cpu_share:.0%} of a core"
    numbers = evidence(
        running=0,
        waiting=0,
        flat_seconds=stuck_ms / 1000,
        stuck_clients=pile.connected if clients or ignored_seconds is None else None,
        gave_up=pile.gave_up,
        api_server_cpu_share=cpu_share,
        unanswered_probe_seconds=ignored_seconds,
    )
    # Open files alone never page: a pool of connections raises them too, but nobody gives up.
    is_harmful = pile.has_lost_clients or probes.is_ignored_now(probed, window.now_ms)
    severity = _severity(stuck_ms if is_harmful else 0, settings, announced if still_open else None)
    if ignored_seconds is not None:
        summary += probes.confirmation(probed)
        return Bad(cause, summary, numbers, stall_advice("idle_hang", pod.speaks), since_ms, severity)
    if pile.is_regular and not (pile.gave_up or cpu_share) and (announced is None or announced.severity == "info"):
        severity, advice = "info", "growing_pool"
    return Bad(cause, summary, numbers, stall_advice(advice, pod.speaks), since_ms, severity, "medium")


_PROGRESS = Panel(panels.TOKENS.title, measure=Measure("generation_tokens", "rate", is_sharp=True))
_FILES = panels.panel_of("open_files", is_optional=True)


def _figures(look: Look, settings: Settings) -> str | Standing:
    flat = [
        (e.flat_since_ms, pod.name)
        for pod in look.answering
        for e in pod.engines.values()
        if e.flat_since_ms and e.flat_readings > 1 and not e.has_answered_probe
    ]
    limit = phrases.duration(settings.warning_seconds)
    if not flat:
        return probes.standing(look.answering) or (
            f"every engine that has work makes progress; {limit} without any is a stall"
        )
    since_ms, name = min(flat)
    lasted = phrases.duration((look.window.now_ms - since_ms) / 1000)
    reason = f"{name} has made no progress for {lasted}; {limit} is a stall, unless it is a long prefill"
    probed = probes.standing([look.window.pods[name]])
    return Standing("pending", f"{reason}; {probed.reason}" if probed else reason)


RULE = Rule(
    "engine_stall",
    title="Engine stalled",
    noun="stall",
    may_be_its_node=True,
    defaults=Settings(),
    assess=assess,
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
