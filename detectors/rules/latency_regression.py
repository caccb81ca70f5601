"""A group's latency has left its baseline, and in which phase."""

import math
from collections.abc import Callable, Collection
from statistics import median_low

from detectors import panels, phrases, readouts
from detectors.analysis import api_server
from detectors.analysis.api_server import FULL_CPU, MIN_HELD_CLIENTS, cpu_share, held_clients, spare_files
from detectors.analysis.new_normal import ending, is_near_fault
from detectors.analysis.regressions import MIN_PERIODS
from detectors.analysis.rollouts import compare, pair_in, starting_pods
from detectors.analysis.trend import is_draining
from detectors.baselines.levels import SPREADS, Level
from detectors.baselines.named import LOG_FIRST_TOKEN, Baseline, Baselines, Learned, is_warm, log_latency, of_period
from detectors.panels import Charts, Measure
from detectors.readouts import Look, Readout, Standing
from detectors.rule import Condition, Context, LearnedSettings, Merging, Rule, Yield
from detectors.verdicts import FINE, GROUP, SUPERSEDED, Advice, Bad, Evidence, Verdict, Verdicts, evidence
from detectors.window.group import Window
from detectors.window.periods import JUDGED_PERIODS, KEPT_PERIODS, MIN_REQUESTS, Period, combined
from detectors.window.pod import PodHistory

# A change counts when it is both rare and large: by this factor, which a user begins to feel.
_MIN_LOG_FACTOR = math.log(1.4)
_MIN_LOG_PREFILL_FACTOR = math.log(1.6)  # The mix of prompt lengths alone moves it by half.
_EACH_PERIOD_SHARE = 0.6  # Of the margin, in every period and on the median pod, so that no burst or outlier decides.
# Queue time is mostly 0 and now and then seconds, so it needs wider margins: also against the whole first token.
_MIN_QUEUE_EXCESS_SECONDS, _QUEUE_FIRST_TOKENS, _QUEUE_SPREADS = 2.0, 2, 2 * SPREADS
# A pick takes about a millisecond, and less than this more is lost in the first token's time.
_MIN_ROUTER_EXCESS_SECONDS, _MIN_ROUTER_EXCESS_FACTOR = 0.05, 2
_ENGINES_SHARE = 0.5  # Of the time to the first token. With more, the engine's own prefill explains it.

_SPARE_FILES = Baseline("spare_files", Level, of_period(spare_files, min_requests=0))
_LOG_GAP = log_latency("log_gap", lambda period: period.gap, min_requests=0)
_LOG_PREFILL = log_latency("log_prefill", lambda period: period.prefill_seconds)
_QUEUE = Baseline(
    "queue_seconds", Level, of_period(lambda period: period.queue_seconds if period.first_token else None)
)
_ROUTER = Baseline(
    "router_seconds", Level, lambda lesson, _: lesson.router.mean_scheduling_seconds if lesson.router else None
)

_ECHOES = {"decode": "prefill", "prefill": "decode"}

_ADVICE = {
    "decode": Advice(
        ("Every step has slowed: a new release or flag, throttled cards, or speculative decoding that misses more.",),
        ("Compare the start with the last rollout, and check the cards' clocks and power limits.",),
    ),
    "prefill": Advice(
        ("Prompts have grown, prefix cache hits have fallen, or prefill itself or tokenizing has slowed.",),
        ("Check prompt lengths and the prefix hit rate, then the step's token budget and the API server's CPU.",),
    ),
    "queue": Advice(
        ("The engines are as fast as before, but requests wait to start: more load, or less capacity.",),
        ("Add replicas, and check whether the cap or the cache was made smaller.",),
    ),
    "api_server": api_server.ADVICE,
    "router": Advice(
        ("The router is slow to pick an endpoint: a slow scoring plugin, or too little CPU.",),
        ("Find the plugin in llm_d_epp_plugin_duration_seconds, and check the router's CPU limit.",),
    ),
}

# How far a period lies above normal, where 1 is the threshold.
Excess = Callable[[Period], float]


def assess(window: Window, settings: LearnedSettings, context: Context) -> Verdicts:
    # A pod with an incident of its own is no news of the group, nor the other way round.
    left_out = {*context.left_out, *(subject.pod for subject in context.open_now if subject.pod)}
    slow_revision = _pods_of_slow_revision(window, context)
    announced = context.open_now.get(GROUP)
    # A cold start passes, and if it does not, the comparison of the revisions says more.
    starting = set() if announced else starting_pods(window, MIN_PERIODS + 1)
    verdict = _of_group(window, settings, context, left_out | slow_revision | starting)
    if verdict is None and announced and announced.cause in _ECHOES and slow_revision:
        verdict = SUPERSEDED if all(pod.name in slow_revision for pod in window.answering_pods()) else None
    is_told = any(
        isinstance(each, Bad) and each.cause == "api_server" for each in (verdict, context.open_now.get(GROUP))
    )
    verdicts: Verdicts = {GROUP: verdict} if verdict else {}
    for pod in window.answering_pods():
        is_open = pod.subject in context.open_now
        if (is_open or not is_told) and (of_pod := _of_pod(window, pod, settings, context, is_open)):
            verdicts[pod.subject] = of_pod
    return verdicts


def _pods_of_slow_revision(window: Window, context: Context) -> set[str]:
    """If an incident has named some. A rollout goes on to make pods that it has not named."""
    if not context.left_out or (pair := pair_in(window)) is None:
        return set()
    pods = {pod.name for pod in window.pods.values() if pod.revision == pair.candidate.name}
    if pods.isdisjoint(context.left_out):
        return set()
    return pods if any(each.measure == "token_gap_seconds" for each in compare(pair, 1).worse) else set()


def _of_pod(
    window: Window, pod: PodHistory, settings: LearnedSettings, context: Context, is_open: bool
) -> Verdict | None:
    kept, usual = pod.periods.kept, context.baselines.group
    if not kept:
        return None
    if not is_open and cpu_share(kept[-1]) < FULL_CPU:
        return FINE
    count, share = api_server.FEWEST_PERIODS, settings.margin_share(is_open)
    if is_warm(usual[_LOG_PREFILL], window.period_ms) and combined(kept[-count:]).requests >= MIN_REQUESTS:
        count = JUDGED_PERIODS  # The group can be judged too, and goes first.
    return api_server.starved(pod, usual[_SPARE_FILES], count, share) or api_server.relief(kept[-1], share)


def _of_group(window: Window, settings: LearnedSettings, context: Context, left_out: Collection[str]) -> Verdict | None:
    usual, announced = context.baselines.group, context.open_now.get(GROUP)
    share = settings.margin_share(announced is not None)
    if found := _slow_router(window, usual[_ROUTER], share):
        return found
    by_pod = [periods for periods in window.calm_periods(JUDGED_PERIODS, left_out) if periods[-1].gap]
    if not by_pod or not is_warm(context.baselines.step_time, window.period_ms):
        return None
    pods = [combined(periods) for periods in by_pod]
    slices, whole = [combined(same_time) for same_time in zip(*by_pod, strict=True)], combined(pods)
    phases: dict[str, Excess] = {"decode": lambda period: _decode_excess(context.baselines, period)}
    if is_warm(usual[_LOG_PREFILL], window.period_ms) and whole.requests >= MIN_REQUESTS:
        phases["api_server"] = lambda period: _api_server_excess(usual, period)
        phases["prefill"] = lambda period: _prefill_excess(usual, period)
        if whole.first_token:  # Requests that wait for none are a stall's.
            phases["queue"] = lambda period: _queue_excess(usual, period)
    risen = {
        cause
        for cause, excess in phases.items()
        if excess(whole) >= share
        and all(excess(period) >= _EACH_PERIOD_SHARE * share for period in slices)
        and median_low(map(excess, pods)) >= _EACH_PERIOD_SHARE * share
    }
    if risen and announced is None and _is_passing(window, risen, left_out):
        return None
    # Slow steps delay the first token, and slow prefill the steps. An echo is no new cause while its source lasts.
    if (
        announced
        and _ECHOES.get(announced.cause) in risen
        and not risen & {announced.cause, "api_server"}
        and _goes_on(window, context.baselines, by_pod, announced, share)
    ):
        return None
    if risen:
        # Where the time is lost shows first in the latest period.
        if "prefill" in risen and _api_server_excess(usual, slices[-1]) >= share:
            risen.add("api_server")
        cause = _phase(risen, announced)
        since_ms = window.now_ms - round(pods[0].seconds * 1000)
        shown = slices[-1] if cause == "api_server" else whole
        return Bad(
            cause, _summary(window, usual, shown, cause), _numbers(usual, shown, cause), _ADVICE[cause], since_ms
        )
    if announced is None:
        return FINE
    if announced.cause in phases or (announced.cause == "router" and window.router.periods):
        verdict = _ending(window, usual, whole, announced)
        return None if verdict is FINE and _goes_on(window, context.baselines, by_pod, announced, share) else verdict
    return None


def _is_passing(window: Window, risen: set[str], left_out: Collection[str]) -> bool:
    """Whether it was a burst, which is over or is being worked off, or is a batch job's own queue."""
    queues = [pod.series for pod in window.answering_pods() if pod.name not in left_out]
    draining = sum(is_draining(series, JUDGED_PERIODS * window.period_ms) for series in queues)
    if risen == {"queue"} and (window.runs_batch_job or not any(series.waiting[-1] for series in queues)):
        return True
    return draining >= len(queues) / 2


def _phase(risen: set[str], announced: Bad | None) -> str:
    if announced and announced.cause == "api_server" and "prefill" in risen:
        return "api_server"  # Its CPU is free before the last of its clients have their first token.
    if announced and announced.cause in risen and "api_server" not in risen:
        return announced.cause
    # Slow prefill also slows the steps that it shares, and slow steps make a queue. So the first of these decides.
    return next(cause for cause in ("api_server", "prefill", "decode", "queue") if cause in risen)


def _ending(window: Window, usual: Learned, whole: Period, announced: Bad) -> Verdict:
    if announced.cause == "router":
        now, usual_now = window.router.periods[-1].mean_scheduling_seconds, usual[_ROUTER].mean
        return ending(announced, "router_seconds", now, usual_now, "the time to pick an endpoint", phrases.latency)
    if announced.cause == "decode":
        usual_now = math.exp(usual[_LOG_GAP].median)
        return ending(announced, "token_gap_seconds", whole.gap, usual_now, "the time between tokens", phrases.latency)
    now, what = whole.first_token, "the time to the first token"
    # Its queue's baseline widens long before that of the first token moves.
    usual_now = (
        (now or 0)
        if announced.cause == "queue" and usual[_QUEUE].mean > _MIN_QUEUE_EXCESS_SECONDS / 2
        else math.exp(usual[LOG_FIRST_TOKEN].median)
    )
    return ending(announced, "first_token_seconds", now, usual_now, what, phrases.latency)


def _goes_on(window: Window, baselines: Baselines, by_pod: list[list[Period]], announced: Bad, share: float) -> bool:
    """Whether the median pod, when it last had work, was still about as slow as announced."""
    if announced.cause == "router":
        return is_near_fault(announced, "router_seconds", window.router.periods[-1].mean_scheduling_seconds)
    if announced.cause != "decode":
        times = [seen[-1] for periods in by_pod if (seen := [each.first_token for each in periods if each.first_token])]
        return bool(times) and is_near_fault(announced, "first_token_seconds", median_low(times))
    latest = [periods[-1] for periods in by_pod]
    # More load may explain the same gap, but only by a line that has learned nothing from the fault.
    is_unspoiled = window.now_ms - baselines.group.paused_at_ms <= KEPT_PERIODS * window.period_ms
    if (
        is_unspoiled
        and median_low(baselines.step_time.score(each, _MIN_LOG_FACTOR) for each in latest) < _EACH_PERIOD_SHARE * share
    ):
        return False
    return is_near_fault(announced, "token_gap_seconds", median_low(each.gap or 0.0 for each in latest))


def _api_server_excess(usual: Learned, period: Period) -> float:
    held, is_cpu_full = held_clients(usual[_SPARE_FILES], period), cpu_share(period) >= FULL_CPU
    is_holding = held >= max(MIN_HELD_CLIENTS, api_server.in_engine(period))
    if not (is_cpu_full or is_holding):
        return 0.0
    in_prefill = period.ratio("prefill_seconds_sum", "prefill_seconds_count")
    is_engines = in_prefill is not None and in_prefill >= _ENGINES_SHARE * (period.prefill_seconds or 0)
    later = 0.0 if is_engines else _prefill_excess(usual, period)
    # Some releases start the first token's clock only after this wait. Then it shows by Little's law alone.
    held_seconds = held * period.seconds / max(period.requests, 1) if is_cpu_full and is_holding else 0.0
    return max(
        later,
        held_seconds / max(_MIN_QUEUE_EXCESS_SECONDS, _QUEUE_FIRST_TOKENS * math.exp(usual[LOG_FIRST_TOKEN].median)),
    )


def _decode_excess(baselines: Baselines, period: Period) -> float:
    if not period.gap:
        return 0.0
    # Steps that are no slower than usual are no regression, however light their load.
    return min(
        baselines.step_time.score(period, _MIN_LOG_FACTOR),
        baselines.group[_LOG_GAP].score(math.log(period.gap), _MIN_LOG_FACTOR, spreads=0),
    )


def _prefill_excess(usual: Learned, period: Period) -> float:
    seconds = period.prefill_seconds
    if not seconds or seconds < period.queue_seconds:
        return 0.0
    # When every step is slower, or fuller, the first token is later in proportion.
    slower_steps = max(0.0, math.log(period.gap) - usual[_LOG_GAP].median) if period.gap else 0.0
    # What is left after the queue is an estimate, so the first token itself must be later too.
    return min(
        usual[_LOG_PREFILL].score(math.log(seconds) - slower_steps, _MIN_LOG_PREFILL_FACTOR),
        usual[LOG_FIRST_TOKEN].score(math.log(period.first_token or seconds), _MIN_LOG_FACTOR, spreads=0),
    )


def _queue_excess(usual: Learned, period: Period) -> float:
    # Bursts queue too, and drain between them.
    if not period.waiting_seconds:
        return 0.0
    margin = max(_MIN_QUEUE_EXCESS_SECONDS, _QUEUE_FIRST_TOKENS * math.exp(usual[LOG_FIRST_TOKEN].median))
    return usual[_QUEUE].score(period.queue_seconds, margin, _QUEUE_SPREADS)


def _slow_router(window: Window, usual: Level, share: float) -> Bad | None:
    periods = window.router.periods[-JUDGED_PERIODS:]
    times = [seconds for period in periods if (seconds := period.mean_scheduling_seconds) is not None]
    if not is_warm(usual, window.period_ms) or len(times) < JUDGED_PERIODS:
        return None
    if usual.score(min(times), max(_MIN_ROUTER_EXCESS_SECONDS, _MIN_ROUTER_EXCESS_FACTOR * usual.mean)) < share:
        return None
    seconds = sum(times) / len(times)
    return Bad(
        "router",
        f"The router takes {phrases.latency(seconds)} to pick an endpoint for {window.group}, "
        f"against its usual {phrases.latency(usual.mean)}",
        evidence(router_seconds=seconds, usual_router_seconds=usual.mean),
        _ADVICE["router"],
        window.now_ms - JUDGED_PERIODS * window.period_ms,
    )


def _summary(window: Window, usual: Learned, whole: Period, cause: str) -> str:
    usual_gap = math.exp(usual[_LOG_GAP].median)
    gap = f"{phrases.latency(whole.gap or 0)} between tokens (usually {phrases.latency(usual_gap)})"
    if cause == "decode":
        return f"{window.group} takes {gap}, and its load does not explain that"
    first = (
        f"{phrases.latency(whole.first_token or 0)} to the first token "
        f"(usually {phrases.latency(math.exp(usual[LOG_FIRST_TOKEN].median))})"
    )
    if cause == "api_server":
        because = api_server.signs(cpu_share(whole), held_clients(usual[_SPARE_FILES], whole))
        return f"{window.group} takes {first}, and loses time before the engine: the API server {because}"
    if cause == "queue":
        return f"{window.group} takes {first}, as requests wait {phrases.latency(whole.queue_seconds)} in its queues"
    return f"{window.group} takes {first}, with {gap}"


def _numbers(usual: Learned, whole: Period, cause: str) -> Evidence:
    held = held_clients(usual[_SPARE_FILES], whole)
    return evidence(
        token_gap_seconds=whole.gap,
        usual_token_gap_seconds=math.exp(usual[_LOG_GAP].median),
        first_token_seconds=whole.first_token,
        usual_first_token_seconds=math.exp(usual[LOG_FIRST_TOKEN].median) if usual[LOG_FIRST_TOKEN].samples else None,
        queue_seconds=whole.queue_seconds,
        api_server_cpu_share=cpu_share(whole) if "cpu_seconds" in whole.work else None,
        held_clients=round(held) if cause == "api_server" and held else None,
        prompt_tokens_per_request=whole.work["prompt_tokens"] / whole.requests if whole.requests else None,
    )


_CPU = panels.Panel("API server's use of a core", "share", Measure("cpu_seconds", "rate"), is_optional=True)
_PICK_TIME = panels.of_router(
    "Mean time to pick an endpoint", "seconds", "router", Measure("router_pick_seconds", "ratio", "router_picks")
)


def _figures(look: Look, settings: LearnedSettings) -> str | Standing:
    phases = (("between tokens", look.whole.gap, _LOG_GAP), ("to the first", look.whole.first_token, LOG_FIRST_TOKEN))
    seen = [
        f"{phrases.latency(now)} {words} (usually {phrases.latency(math.exp(look.usual(usual).median))})"
        for words, now, usual in phases
        if now and look.usual(usual).samples
    ]
    if not seen:
        return Standing("no_data", f"no tokens were timed {look.span}")
    return f"{' and '.join(seen)} {look.span}, which is within what its load and its usual spread explain"


RULE = Rule(
    "latency_regression",
    title="Latency above its baseline",
    noun="latency regression",
    defaults=LearnedSettings(),
    assess=assess,
    readout=Readout(
        _figures, (readouts.series("token_gap_seconds"), readouts.periods(JUDGED_PERIODS), readouts.learned(_LOG_GAP))
    ),
    charts=Charts(
        (panels.GAP, panels.RUNNING),
        {
            "prefill": (panels.FIRST_TOKEN, panels.GAP, panels.PROMPTS, panels.HITS),
            "queue": (panels.QUEUE_TIME, panels.WAITING, panels.FIRST_TOKEN, panels.RUNNING),
            "api_server": (panels.FIRST_TOKEN, _CPU, panels.panel_of("open_files", is_optional=True), panels.RUNNING),
            "router": (_PICK_TIME.against("usual_router_seconds"), panels.ROUTED),
        },
    ),
    resolve_after_ms=30_000,
    is_periodic=True,
    baselines=(_LOG_GAP, LOG_FIRST_TOKEN, _LOG_PREFILL, _QUEUE, _ROUTER, _SPARE_FILES),
    pauses_learning=True,
    merging=Merging("hold clients before the engine"),
    shows=(Condition.SERVES_LESS, Condition.DELAYS),
    yields=(
        Yield((Condition.UNLIKE_PEERS, Condition.WRONG_ANSWERS), "leave_out"),
        # Those findings also say why.
        Yield((Condition.GROWING_QUEUE, Condition.LONG_QUEUE, Condition.CLIENTS_LEAVE), causes=("queue",)),
    ),
)
