"""An engine has work and still steps, but yields a small fraction of its usual tokens."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

from annotated_types import Gt, Le

from detectors import panels, readouts
from detectors.analysis.new_normal import ending
from detectors.analysis.waiting import is_running_dry
from detectors.baselines.levels import Level
from detectors.baselines.named import SHORT_MEMORY, Baseline, Learned, of_period
from detectors.panels import Charts
from detectors.readouts import Look, Readout
from detectors.rule import Condition, Context, LearnedSettings, Rule, Seconds, Yield
from detectors.verdicts import FINE, Advice, Bad, Verdict, Verdicts, evidence
from detectors.window.group import Window
from detectors.window.periods import Period, combined
from detectors.window.pod import PodHistory
from detectors.window.series import known


@dataclass(frozen=True)
class Settings(LearnedSettings):
    fraction: Annotated[float, Gt(0), Le(0.5)] = 0.25
    critical_seconds: Seconds = 150.0


_MIN_LEARNED_PERIODS = 3  # The margin is so wide that a rough mean will do.
_SPAN_PERIODS = 2  # One long prompt can take up a single period.
_BUSY_SHARE = 0.5  # Of a period, with requests in flight. An idler pod's rate says nothing of what it can do.
_FEW_REQUESTS = 4  # With fewer in flight, the gauges are mostly chance.
_TIME_OVER_GAPS = 2  # Leaves room for the time to the first token.
_FRACTION_TO_STAY = 2  # As a multiple, so that a rate near the limit does not flap.
_MOST_FRACTION = 0.8  # However sensitive, a usual dip is no collapse.
_MIN_PREEMPTIONS = 5  # Healthy servers preempt now and then.
_PREFILL_CACHE_RISE = 1.25  # Decoding alone fills the cache more slowly.
_ADVICE = {
    "deferred": Advice(
        ("Most requests are deferred, and the scheduler spends its time on them: a KV transfer path is failing.",),
        ("Check the prefill pods, the connector's log and the network between them. Route around this pod.",),
    ),
    "preemptions": Advice(
        ("The cache is so short that the engine recomputes more than it produces.",),
        ("Shed load from the pod, then give its cache room. Do not raise {cap}.",),
    ),
    "slow_steps": Advice(
        ("Each step takes many times as long: a throttled or failing card, a slow link, or swapping on the host.",),
        ("Take the pod out of rotation. Check its card's clocks and errors, its links, and the host's memory.",),
    ),
}


def _while_busy(name: str, rate: Callable[[Period], float]) -> Baseline[Level]:
    def measure(period: Period) -> float | None:
        is_busy = period.work["generation_tokens"] and _in_flight_seconds(period) >= _BUSY_SHARE * period.seconds
        return rate(period) if is_busy else None

    return Baseline(name, Level, of_period(measure, min_requests=0), SHORT_MEMORY, is_per_pod=True)


def _in_flight_seconds(period: Period) -> float:
    return period.running_seconds + period.waiting_seconds


_TOKENS = _while_busy("pod_tokens_per_second", lambda period: period.work["generation_tokens"] / period.seconds)
_PROMPTS = _while_busy("pod_prompt_tokens_per_second", lambda period: period.work["prompt_tokens"] / period.seconds)
_TOKENS_PER_REQUEST = _while_busy(
    "pod_tokens_per_request_second", lambda period: period.work["generation_tokens"] / _in_flight_seconds(period)
)


def assess(window: Window, settings: Settings, context: Context) -> Verdicts:
    found = ((pod, _assess_pod(window, pod, settings, context)) for pod in window.answering_pods())
    return {pod.subject: verdict for pod, verdict in found if verdict}


def _assess_pod(window: Window, pod: PodHistory, settings: Settings, context: Context) -> Verdict | None:
    periods, usual = pod.periods.last(_SPAN_PERIODS, window.now_ms), context.baselines.of_pod(pod.name)
    if not periods or usual[_TOKENS].samples < _MIN_LEARNED_PERIODS or "generation_tokens" not in periods[-1].work:
        return None
    announced = context.open_now.get(pod.subject)
    fraction = min(
        settings.fraction ** (1 / settings.sensitivity) * (_FRACTION_TO_STAY if announced else 1), _MOST_FRACTION
    )
    if not all(_is_crawling(usual, period, fraction) for period in periods):
        now = periods[-1].work["generation_tokens"] / periods[-1].seconds
        return ending(announced, "tokens_per_second", now, usual[_TOKENS].mean, "its output", "{:.1f} tokens/s".format)
    both = combined(periods)
    if not all(period.work["generation_tokens"] for period in periods):
        return None  # A stall or a lone prefill, which engine_stall tells apart.
    if announced is None and _is_busy_with_prompts(pod, usual, both):
        return FINE
    since_ms = announced.since_ms if announced else window.now_ms - round(both.seconds * 1000)
    rate, running, waiting = (
        both.work["generation_tokens"] / both.seconds,
        both.running_seconds / both.seconds,
        both.waiting_seconds / both.seconds,
    )
    deferred = sum(engine.series.at("deferred", -1) or 0 for _, engine in window.working_engines(pod))
    cause = "deferred" if deferred > waiting / 2 else "slow_steps"
    if both.work["preemptions"] > max(both.work["finished"], _MIN_PREEMPTIONS):
        cause = "preemptions"
    if announced is None and cause == "deferred" and is_running_dry(pod.series):
        return None
    return Bad(
        cause,
        f"{pod.name} yields {rate:.1f} tokens/s against its usual {usual[_TOKENS].mean:.0f}, "
        f"with about {running:.0f} requests running and {waiting:.0f} waiting",
        evidence(
            tokens_per_second=rate,
            usual_tokens_per_second=usual[_TOKENS].mean,
            running=running,
            waiting=waiting,
        ),
        _ADVICE[cause].worded(pod.speaks.words),
        since_ms,
        "critical" if window.now_ms - since_ms >= settings.critical_seconds * 1000 else "warning",
    )


def _is_crawling(usual: Learned, period: Period, fraction: float) -> bool:
    """Few tokens for each request too, or it would only be little traffic."""
    in_flight_seconds, generated = _in_flight_seconds(period), period.work["generation_tokens"]
    if (
        period.work["token_gap_seconds_count"]
        and not period.waiting_seconds
        and in_flight_seconds < _FEW_REQUESTS * period.seconds
    ):
        # A scrape can catch one short request by chance. The gaps between tokens add up to the true time.
        in_flight_seconds = min(in_flight_seconds, _TIME_OVER_GAPS * period.work["token_gap_seconds_sum"])
    return (
        in_flight_seconds >= period.seconds
        and generated / period.seconds <= fraction * usual[_TOKENS].mean
        and generated / in_flight_seconds <= fraction * usual[_TOKENS_PER_REQUEST].mean
    )


def _is_busy_with_prompts(pod: PodHistory, usual: Learned, period: Period) -> bool:
    if period.work["prompt_tokens"] / period.seconds > usual[_PROMPTS].mean:
        return True
    # A long prompt is counted only at its end. Until then the cache rises with no more requests running.
    series = pod.series
    start = series.start_of_last(round(period.seconds * 1000), at_least=3)
    usage = known(series["kv_usage"], start)
    has_risen = len(usage) > 2 and all(after > before for before, after in pairwise(usage))
    return has_risen and series.running[-1] <= series.running[start] and usage[-1] > _PREFILL_CACHE_RISE * usage[0]


def _figures(look: Look, settings: Settings) -> str:
    usual = sum(look.usual(_TOKENS, name).mean for name in look.lately)
    now = sum(period.work["generation_tokens"] / period.seconds for period in look.lately.values())
    return (
        f"{now:.0f} tokens/s {look.span}, against a usual {usual:.0f} when busy; "
        f"it takes a busy pod under {settings.fraction:.0%} of its own"
    )


RULE = Rule(
    "throughput_collapse",
    title="Throughput collapsed",
    noun="throughput collapse",
    may_be_its_node=True,
    defaults=Settings(),
    assess=assess,
    readout=Readout(
        _figures,
        (
            readouts.series("generation_tokens"),
            readouts.periods(_SPAN_PERIODS),
            readouts.learned(_TOKENS, _MIN_LEARNED_PERIODS),
        ),
    ),
    charts=Charts(
        (panels.TOKENS, panels.RUNNING, panels.GAP, panels.WAITING),
        {
            "deferred": (panels.TOKENS, panels.DEFERRED, panels.RUNNING, panels.WAITING),
            "preemptions": (panels.TOKENS, panels.PREEMPTIONS, panels.CACHE, panels.RUNNING),
        },
    ),
    resolve_after_ms=30_000,
    is_periodic=True,
    baselines=(_TOKENS, _PROMPTS, _TOKENS_PER_REQUEST),
    pauses_learning=True,
    shows=(Condition.SERVES_LESS, Condition.DELAYS),
    yields=(Yield((Condition.STALLED,), "supersede", ("deferred",)),),
)
