"""An engine's KV cache is too small for its load, or leaks."""

from dataclasses import dataclass

from detectors import panels, phrases, readouts
from detectors.diagnosis.facts import Facts, once_a_round, recent_spans
from detectors.diagnosis.leak import CACHE_PER_TOKEN, IDLE_USAGE, has_risen_steadily, lowest_usage, unheld_cache
from detectors.diagnosis.queue import queue_of
from detectors.panels import Charts
from detectors.readouts import Readout, Requirement
from detectors.relief import advice_for
from detectors.rule import MAX_REMEMBERED, Condition, Context, Rule, RuleSettings, Seconds, Yield
from detectors.scales import MINUTE_MS, NEARLY_ALL
from detectors.stats.noise import FEW_EVENTS
from detectors.stats.trends import is_draining
from detectors.verdicts import (
    FINE,
    SHARE_TO_STAY,
    UNCHANGED,
    Advice,
    Assessment,
    Bottleneck,
    Diagnosis,
    Evidence,
    RuleState,
    Subject,
    Verdict,
    evidence,
)
from detectors.window.engine import ABOUT_FULL
from detectors.window.group import HORIZON_MS
from detectors.window.periods import JUDGED_PERIODS, KEPT_PERIODS, PERIOD_MS
from detectors.window.pod import PodHistory
from detectors.window.series import Series


@dataclass(frozen=True)
class Settings(RuleSettings):
    preempting_seconds: Seconds = 60.0
    full_seconds: Seconds = 600.0


_LEAKED = 0.12  # The share of the cache that is in use but belongs to no request.
_REMEMBERED = ("floors", "ratios", "floors_since_ms")

_LEAK = Advice(
    (
        "Cache blocks are not being freed. They usually belong to aborted requests, or to KV transfers that no "
        "decode pod fetched.",
    ),
    (
        "Drain and restart the pod before its cache is full. With a full cache it cannot start any request.",
        "Read the connector's log for transfers that never completed, and check how long it keeps their blocks.",
    ),
)
_CAUSES = {
    "preemptions": ("The running requests outgrow the cache, so the engine evicts some and computes them again.",),
    "sustained_full": (
        "The load just fits the cache, so any more requests will queue or be preempted.",
        "If few requests are running, cache blocks are leaking.",
    ),
}


def assess(facts: Facts, settings: Settings, context: Context) -> Assessment:
    window, verdicts = facts.window, dict[Subject, Verdict | None]()
    for pod in context.with_tracked(facts, _suspects(facts)):
        open_as = context.open_now.get(pod.subject)
        is_leaking = open_as is not None and open_as.cause == "leak"
        leak = _assess_leak(facts, pod, context) if window.closes_period or is_leaking else None
        if is_leaking or (isinstance(leak, Diagnosis) and leak.holds(is_open=False)):
            verdicts[pod.subject] = leak
        elif open_as or ((pod.name in context.tracked or _is_about_full(pod)) and not pod.backlog):
            verdicts[pod.subject] = _assess_pressure(facts, pod, settings)
    return verdicts


@once_a_round
def _suspects(facts: Facts) -> list[PodHistory]:
    """Returns the pods with a nearly full cache, or all pods as a period closes, when leaks are looked for."""
    window = facts.window
    return window.answering if window.closes_period else [pod for pod in window.answering if _is_about_full(pod)]


def _is_about_full(pod: PodHistory) -> bool:
    return (pod.series.at("kv_usage", -1) or 0) >= ABOUT_FULL


def _assess_leak(facts: Facts, pod: PodHistory, context: Context) -> Verdict | None:
    window, (floors, ratios, since) = facts.window, [context.recall(pod, key) for key in _REMEMBERED]
    if since and since[0] < (pod.restarted_at_ms or 0):
        floors, ratios, since = (), (), ()
    if not (floors or pod.subject in context.open_now or (pod.series.at("kv_usage", -1) or 0) >= IDLE_USAGE):
        return FINE
    if not window.all_engines_work(pod):
        return None
    if window.closes_period:
        span, usual = recent_spans(facts).get(pod), facts.baselines.of_pod(pod.name)[CACHE_PER_TOKEN]
        if (unheld := unheld_cache(pod, span.whole if span else None, usual, window.period_ms)) is None:
            return None if floors else FINE
        if not floors and unheld.floor < IDLE_USAGE:
            return FINE
        # They are thinned when full, so that a slow leak's beginning is kept.
        step = 2 if len(floors) == MAX_REMEMBERED else 1
        floors, ratios = [*floors[::step], unheld.floor], [*ratios[::step], unheld.ratio]
        # Blocks that were freed later had not leaked, such as those that a prefill pod holds for a transfer.
        lowest = lowest_usage(pod, window.period_ms)
        if pod.subject not in context.open_now and lowest < max(floors[:-1], default=0):
            floors = [min(floor, lowest) for floor in floors]
        since = since or [window.now_ms - window.period_ms]
        if max(floors[-KEPT_PERIODS:]) < IDLE_USAGE:
            floors, ratios, since = (), (), ()
        for key, kept in zip(_REMEMBERED, (floors, ratios, since), strict=True):
            context.remember(pod, key, kept)
    if (excess := max(floors[-JUDGED_PERIODS:], default=0.0) / _LEAKED) < SHARE_TO_STAY:
        return FINE
    seconds = (window.now_ms - since[0]) / 1000
    return Diagnosis(
        "leak",
        f"{pod.name} seems to leak KV cache: {floors[-1]:.0%} of the cache is in use but belongs to no request, "
        f"up from {floors[0]:.0%} in {phrases.duration(seconds)}",
        _numbers(pod.series, pod.series.at("kv_usage", -1), leaked_share=floors[-1], window_seconds=seconds),
        _LEAK,
        round(since[0]),
        bottleneck="kv_cache",
        excess=excess,
        may_open=min(floors[-JUDGED_PERIODS:]) >= _LEAKED and has_risen_steadily(floors, ratios, window.period_ms),
    )


def _assess_pressure(facts: Facts, pod: PodHistory, settings: Settings) -> Verdict | None:
    """Judges a pod by the engine that has preempted the most requests."""
    working = facts.window.working_engines(pod)
    names = [name for name, engine in working.items() if engine.series.at("kv_usage", -1) is not None]
    names.sort(key=lambda name: (-(working[name].series.increase("preemptions", 0) or 0), name))
    said = [_assess_engine(facts, pod, name, settings) for name in names]
    if found := sorted((each for each in said if isinstance(each, Diagnosis)), key=lambda each: not each.may_open):
        return found[0]
    if UNCHANGED in said:
        return UNCHANGED
    return FINE if len(names) == len(working) and not facts.window.has_unjudged_engine(pod) else None


def _assess_engine(facts: Facts, pod: PodHistory, name: str, settings: Settings) -> Verdict:
    engine, who, now_ms = pod.engines[name], phrases.engine_name(pod, name), facts.window.now_ms
    series = engine.series

    def found(cause: str, summary: str, numbers: Evidence, since_ms: int) -> Diagnosis:
        # An engine that works off a burst or a backlog fills its cache whatever the size.
        may_open = (series.at("kv_usage", -1) or 0) >= ABOUT_FULL and not is_draining(series, HORIZON_MS)
        is_at_cap = bool(series.waiting[-1]) and queue_of(facts, pod, name).admission.bottleneck == "capacity"
        bottleneck: Bottleneck = "capacity" if is_at_cap else "kv_cache"
        advice = Advice(_CAUSES[cause], advice_for(facts, pod, "kv_cache").recommendations)
        return Diagnosis(cause, summary, numbers, advice, since_ms, bottleneck=bottleneck, may_open=may_open)

    if (since_ms := engine.preempting_since_ms) is not None:
        start = series.start_of_last(now_ms - since_ms + 1, at_least=2)
        usage, count = series.mean("kv_usage", start) or 0, series.increase("preemptions", start) or 0
        has_lasted = engine.preempted_at_ms - since_ms >= settings.preempting_seconds * 1000
        if has_lasted and count >= FEW_EVENTS and usage >= ABOUT_FULL:
            seconds = series.seconds_since(start)
            summary = (
                f"The KV cache of {who} is {usage:.0%} full, and the engine preempted "
                f"{phrases.counted(count, 'request')} in the last {phrases.duration(seconds)}"
            )
            return found(
                "preemptions", summary, _numbers(series, usage, preemptions=count, window_seconds=seconds), since_ms
            )
    usage, since_ms = (
        series.mean("kv_usage", series.start_of_last(PERIOD_MS, 2)) or 0,
        engine.cache_nearly_full_since_ms,
    )
    if since_ms is not None and (seconds := (now_ms - since_ms) / 1000) >= settings.full_seconds:
        summary = f"The KV cache of {who} has been over {NEARLY_ALL:.0%} full for {phrases.duration(seconds)}"
        return found("sustained_full", summary, _numbers(series, usage, full_seconds=seconds), since_ms)
    # A lull in preemptions is no relief while the cache still fills up.
    is_lull = now_ms - engine.preempted_at_ms <= MINUTE_MS and usage >= ABOUT_FULL
    return UNCHANGED if is_lull or usage > NEARLY_ALL else FINE


def _numbers(series: Series, usage: float | None, **more: float) -> Evidence:
    return evidence(kv_usage=usage, running=series.running[-1], waiting=series.waiting[-1], **more)


def _figures(facts: Facts, settings: Settings) -> RuleState:
    name, usage = readouts.highest(facts, lambda period: period.kv_usage) or ("", 0)
    is_counted = "preemptions" in readouts.whole(facts)
    preemptions = (
        phrases.counted(readouts.whole(facts)["preemptions"], "preemption") if is_counted else "no count of preemptions"
    )
    return readouts.against_threshold(
        f"the highest cache use is {usage:.0%} on {name}, with {preemptions} {readouts.span(facts)}",
        f"{ABOUT_FULL:.0%}, or a leak",
        usage >= ABOUT_FULL,
        *(_requirements(facts, facts.window.pods[name], settings) if name else ()),
    )


def _requirements(facts: Facts, pod: PodHistory, settings: Settings) -> list[Requirement]:
    engines, now_ms = pod.engines.values(), facts.window.now_ms
    preempting_ms = [
        each.preempted_at_ms - since for each in engines if (since := each.preempting_since_ms) is not None
    ]
    full_ms = [now_ms - since for each in engines if (since := each.cache_nearly_full_since_ms) is not None]
    if preempting_ms:
        lasts = readouts.lasting(
            "the pod has preempted requests", max(preempting_ms) / 1000, settings.preempting_seconds
        )
    elif full_ms:
        lasts = readouts.lasting(
            f"cache use has been above {NEARLY_ALL:.0%}", max(full_ms) / 1000, settings.full_seconds
        )
    else:
        lasts = Requirement(f"the pod is not preempting requests, and its cache use is not above {NEARLY_ALL:.0%} now")
    return [
        lasts,
        Requirement("the pod is working off a queue", not (pod.backlog or is_draining(pod.series, HORIZON_MS))),
        Requirement(f"the cache must stay that full through at least {FEW_EVENTS} preemptions"),
    ]


RULE = Rule(
    "kv_pressure",
    title="KV cache under pressure",
    noun="KV cache pressure",
    defaults=Settings(),
    assess=assess,
    is_worth_asking=_suspects,
    readout=Readout(_figures, (readouts.series("kv_usage"),)),
    charts=Charts(
        (panels.CACHE, panels.PREEMPTIONS, panels.RUNNING, panels.WAITING),
        {"leak": (panels.CACHE, panels.RUNNING, panels.WAITING)},
    ),
    resolve_after_ms=45_000,
    baselines=(CACHE_PER_TOKEN,),
    pauses_learning=True,
    yields=(
        Yield((Condition.WRONG_ANSWERS,), "supersede"),
        Yield((Condition.LONG_ANSWERS,), causes=("preemptions", "sustained_full")),
    ),
    shows=(Condition.CACHE_LEAK, Condition.SERVES_LESS, Condition.DELAYS),
    shown_only_by={Condition.CACHE_LEAK: "leak"},
    actions={"leak": "restart_pod"},
)
