"""An engine's KV cache is too small for its load, or leaks."""

from dataclasses import dataclass

from detectors import panels, phrases, readouts
from detectors.analysis.leak import CACHE_PER_TOKEN, has_risen_steadily, unheld_cache
from detectors.analysis.trend import is_draining
from detectors.panels import Charts
from detectors.readouts import Look, Readout
from detectors.rule import MAX_REMEMBERED, Condition, Context, Rule, RuleSettings, Seconds, Yield
from detectors.verdicts import FINE, Advice, Bad, Verdict, Verdicts, evidence
from detectors.window.engine import CACHE_NEARLY_FULL
from detectors.window.group import HORIZON_MS, Window
from detectors.window.periods import JUDGED_PERIODS, KEPT_PERIODS
from detectors.window.pod import PodHistory
from detectors.window.series import Series, increase, mean


@dataclass(frozen=True)
class Settings(RuleSettings):
    preempting_seconds: Seconds = 60.0
    full_seconds: Seconds = 600.0


# A cache-bound engine swings between about 0.73 and 1.0, so "full" is a mean, and well below 1.
_ABOUT_FULL = 0.8
_LONGEST_LULL_MS = 60_000  # A lull in preemptions is no relief while the cache still fills up.
_RECENT_MS = 30_000  # Covers a swing of the cache.
_MIN_PREEMPTIONS = 5  # Healthy servers preempt now and then.
# Of the cache, with nothing to hold it: to be remembered, and to be a leak.
_ANY_FLOOR, _LEAKED = 0.01, 0.12
_REMEMBERED = ("floors", "ratios", "floors_since_ms")

_RELIEF = (
    "Give the cache room: a shorter {context_limit}, a quantized cache ({quantized_cache}), "
    "more shards or more replicas."
)
_ADVICE = {
    "preemptions": Advice(
        ("The running requests outgrow the cache, so the engine evicts some and computes them again.",),
        (_RELIEF, "Do not raise {cap}: that only adds preemptions."),
    ),
    "leak": Advice(
        ("Blocks are not freed: as a rule those of aborted requests, or of KV transfers that no decode pod fetched.",),
        (
            "Drain and restart the pod before its cache is full, when it will admit nothing.",
            "Read the connector's log for transfers that never completed, and check how long it keeps their blocks.",
        ),
    ),
    "sustained_full": Advice(
        (
            "The load just fits the cache, so any more will queue or be preempted.",
            "Cache blocks are leaking.",
        ),
        (_RELIEF, "If few requests are running, suspect a leak and restart the pod."),
    ),
}


def assess(window: Window, settings: Settings, context: Context) -> Verdicts:
    verdicts: Verdicts = {}
    for pod in window.answering_pods():
        subject = pod.subject
        announced = context.open_now.get(subject)
        if (
            not (announced or window.closes_period)
            and pod.disturbed_at_ms != window.now_ms
            and _has_room(pod.series.at("kv_usage", -1))
        ):
            verdicts[subject] = FINE  # By far the most common case.
            continue
        is_leaking = announced is not None and announced.cause == "leak"
        leak = _leak(window, pod, context, is_leaking) if window.closes_period or is_leaking else None
        if isinstance(leak, Bad) or is_leaking:
            if leak:
                verdicts[subject] = leak
            continue
        if announced is None and pod.backlog:
            continue
        working = dict(window.working_engines(pod))
        usages = [engine.series.at("kv_usage", -1) for engine in working.values()]
        if announced is None and len(working) == len(pod.engines) and all(map(_has_room, usages)):
            verdicts[subject] = FINE
            continue
        names = [name for name, engine in working.items() if engine.series.at("kv_usage", -1) is not None]
        found = [bad for name in sorted(names) if (bad := _pressure(window, pod, name, settings, announced))]
        if found:
            verdicts[subject] = max(found, key=lambda bad: bad.evidence.get("preemptions", 0))
        elif len(names) == len(working) and not window.has_unjudged_engine(pod):
            verdicts[subject] = FINE
    return verdicts


def _leak(window: Window, pod: PodHistory, context: Context, is_open: bool) -> Verdict | None:
    floors, ratios, since = (context.recall(pod, key) for key in _REMEMBERED)
    if since and since[0] < (pod.restarted_at_ms or 0):
        floors, ratios, since = (), (), ()
    if not window.all_engines_work(pod):
        return None
    if window.closes_period:
        if not (floors or is_open) and (pod.series.at("kv_usage", -1) or 0) < _ANY_FLOOR:
            return FINE
        unheld = unheld_cache(pod, context.baselines.of_pod(pod.name)[CACHE_PER_TOKEN], window.period_ms)
        if unheld is None:
            return FINE if is_open and not floors else None
        # Thinned when full, so that a slow leak's beginning is kept.
        step = 2 if len(floors) == MAX_REMEMBERED else 1
        floors, ratios = [*floors[::step], unheld.floor], [*ratios[::step], unheld.ratio]
        since = since or [window.now_ms - window.period_ms]
        if max(floors[-KEPT_PERIODS:]) < _ANY_FLOOR:
            floors, ratios, since = (), (), ()
        for key, numbers_kept in zip(_REMEMBERED, (floors, ratios, since), strict=True):
            context.remember(pod, key, numbers_kept)
    floor = max(floors[-JUDGED_PERIODS:], default=0.0) if is_open else min(floors[-JUDGED_PERIODS:], default=0.0)
    if not (
        floor >= _LEAKED / 2 if is_open else floor >= _LEAKED and has_risen_steadily(floors, ratios, window.period_ms)
    ):
        return FINE
    seconds = (window.now_ms - since[0]) / 1000
    summary = (
        f"{pod.name} has {floors[-1]:.0%} of its KV cache in use with no request to hold it, "
        f"up from {floors[0]:.0%} in {phrases.duration(seconds)}"
    )
    numbers = _numbers(pod.series, pod.series.at("kv_usage", -1)) | evidence(
        leaked_share=floors[-1], window_seconds=seconds
    )
    return Bad("leak", summary, numbers, _ADVICE["leak"], round(since[0]))


def _has_room(usage: float | None) -> bool:
    return usage is not None and usage < _ABOUT_FULL


def _pressure(window: Window, pod: PodHistory, name: str, settings: Settings, announced: Bad | None) -> Bad | None:
    engine = pod.engines[name]
    series = engine.series
    if announced is None and (series.at("kv_usage", -1) or 0) < _ABOUT_FULL:
        return None
    # An engine that works off a burst or a backlog fills its cache whatever the size.
    if announced is None and is_draining(series, HORIZON_MS):
        return None
    who = phrases.engine_name(pod, name)
    recent = series.start_of_last(_RECENT_MS, at_least=2)
    since_ms = engine.preempting_since_ms
    if since_ms is not None:
        start = series.start_of_last(window.now_ms - since_ms + 1, at_least=2)
        usage, preemptions = mean(series["kv_usage"], start) or 0, increase(series["preemptions"], start) or 0
        lasted_seconds = (engine.preempted_at_ms - since_ms) / 1000
        is_sustained = lasted_seconds >= settings.preempting_seconds and preemptions >= _MIN_PREEMPTIONS
        if usage >= _ABOUT_FULL and is_sustained:
            seconds = series.seconds_since(start)
            summary = (
                f"{who} has its KV cache {usage:.0%} full and preempted "
                f"{phrases.counted(preemptions, 'request')} in the last {phrases.duration(seconds)}"
            )
            numbers = _numbers(series, usage) | evidence(preemptions=preemptions, window_seconds=seconds)
            return Bad("preemptions", summary, numbers, _ADVICE["preemptions"].worded(pod.speaks.words), since_ms)
    usage = mean(series["kv_usage"], recent) or 0
    since_ms = engine.cache_nearly_full_since_ms
    if since_ms is not None and (seconds := (window.now_ms - since_ms) / 1000) >= settings.full_seconds:
        summary = f"{who} has had its KV cache above {CACHE_NEARLY_FULL:.0%} for {phrases.duration(seconds)}"
        numbers = _numbers(series, usage) | evidence(full_seconds=seconds)
        return Bad("sustained_full", summary, numbers, _ADVICE["sustained_full"].worded(pod.speaks.words), since_ms)
    is_lull = window.now_ms - engine.preempted_at_ms <= _LONGEST_LULL_MS and usage >= _ABOUT_FULL
    return announced if is_lull or usage > CACHE_NEARLY_FULL else None


def _numbers(series: Series, usage: float | None) -> dict[str, int | float]:
    return evidence(kv_usage=usage, running=series.running[-1], waiting=series.waiting[-1])


def _figures(look: Look, settings: Settings) -> str:
    name, usage = look.highest(lambda period: period.kv_usage) or ("", 0)
    is_counted = "preemptions" in look.given
    preemptions = (
        phrases.counted(look.whole.work["preemptions"], "preemption") if is_counted else "no count of preemptions"
    )
    return (
        f"the fullest cache is {usage:.0%} on {name}, with {preemptions} "
        f"{look.span}; it takes {phrases.duration(settings.preempting_seconds)} of preempting, "
        f"{phrases.duration(settings.full_seconds)} about full, or a leak"
    )


RULE = Rule(
    "kv_pressure",
    title="KV cache under pressure",
    noun="KV cache pressure",
    defaults=Settings(),
    assess=assess,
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
