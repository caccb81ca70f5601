"""A group's latency has left its baseline, and in which phase."""

import math
from dataclasses import replace
from functools import partial
from statistics import fmean, median_low

from detectors import panels, phrases, readouts
from detectors.diagnosis import api_server, prompts
from detectors.diagnosis.facts import Facts, GroupSpan, group_span, judged_spans, slow_group_span
from detectors.diagnosis.workload import Workload
from detectors.panels import Charts, Measure
from detectors.planning.regressions import MIN_PERIODS
from detectors.planning.rollouts import compare, pair_in, starting_pods
from detectors.readouts import Readout
from detectors.relief import FIND_LONG_PROMPTS, RELIEF, scale_out
from detectors.rule import Condition, Context, LearnedSettings, Merging, Rule, Yield
from detectors.scales import UNNOTICED_SECONDS
from detectors.stats.baselines import LOG_FIRST_TOKEN, Baseline, Baselines, Learned, is_warm, log_latency
from detectors.stats.departure import departure
from detectors.stats.models import FadingNormal
from detectors.stats.noise import FEW_EVENTS, RARE
from detectors.stats.step_time import FELT_FACTOR
from detectors.stats.trends import is_draining
from detectors.verdicts import (
    FINE,
    GROUP,
    SHARE_TO_STAY,
    SUPERSEDED,
    Advice,
    Assessment,
    Bad,
    ByCause,
    Comparison,
    RuleState,
    Verdict,
    Within,
    evidence,
)
from detectors.window.periods import JUDGED_PERIODS, KEPT_PERIODS, MIN_REQUESTS, SHORT_PERIODS, Period, combined
from detectors.window.pod import PodHistory
from detectors.window.series import known

# A change counts when it is both rare and large. The mix of prompt lengths alone moves prefill by half.
_MIN_LOG_FACTOR, _MIN_LOG_PREFILL_FACTOR = math.log(FELT_FACTOR), math.log(1.6)
# Long prompts are a fault only if they hold up the other requests. That shows so starkly that a rough baseline will do.
_LONG_PROMPTS, _MIN_LOG_HELD_UP = "long_prompts", math.log(5)
# A step reads each request's whole context, so the gap may grow with this power of the prompts' length.
_GAP_GROWTH = 0.25

_SPARE_FILES = Baseline("spare_files", FadingNormal, api_server.spare_files, min_requests=0)
_LOG_GAP = log_latency("log_gap", lambda period: period.token_gap, min_requests=0)
_LOG_PREFILL = log_latency("log_prefill", lambda period: period.prefill_seconds)
_QUEUE = Baseline("queue_seconds", FadingNormal, lambda period: period.queue_seconds if period.first_token else None)
_ROUTER = Baseline("router_seconds", FadingNormal, lambda period: period.mean_scheduling_seconds, "router")

_ADVICE = {
    "decode": Advice(
        ("Every step has slowed: a new release or flag, throttled cards, or speculative decoding that misses more.",),
        ("Compare the start with the last rollout, and check the cards' clocks and power limits.",),
    ),
    "prefill": Advice(
        ("Prefix cache hits have fallen, or prefill itself or tokenizing has slowed.",),
        ("Check the prefix hit rate, then the step's token budget and the API server's CPU.",),
    ),
    "queue": Advice(
        ("The engines are as fast as before, but requests wait to start: more load, or less capacity.",),
        ("Add replicas, and check whether the cap or the cache was made smaller.",),
    ),
    "api_server": Advice(
        ("The API server cannot keep up before the engine: with tokenizing, images or audio, or under a CPU limit.",),
        (
            "Give the pod more CPU or more API server processes, or prepare images and audio elsewhere.",
            "The engine has room, so a higher cap or more cache will not help.",
        ),
    ),
    "router": Advice(
        ("The router is slow to pick an endpoint: a slow scoring plugin, or too little CPU.",),
        ("Find the plugin in llm_d_epp_plugin_duration_seconds, and check the router's CPU limit.",),
    ),
}


def assess(facts: Facts, settings: LearnedSettings, context: Context) -> Assessment:
    window, open_as = facts.window, context.open_now.get(GROUP)
    slow_revision = _pods_of_slow_revision(facts, context)
    # A pod with an incident of its own is no news of the group. A cold start passes, and if it does not, the comparison
    # of the revisions says more.
    names = {*context.left_out, *(subject.pod for subject in context.open_now), *slow_revision}
    names |= set() if open_as else starting_pods(window, MIN_PERIODS + 1)
    left_out = {pod for pod in window.answering if pod.name in names}
    idle = {pod for pod, own in judged_spans(facts).items() if not own.periods[-1]["token_gap_seconds_sum"]}
    of_group: ByCause = {"router": _assess_router(facts, settings)}
    if (span := group_span(facts, left_out | idle)) and facts.baselines.group[_LOG_GAP].samples:
        of_group |= _assess_phases(facts, span, settings, open_as)
    elif slow_revision and all(pod.name in slow_revision for pod in window.answering):
        of_group |= dict.fromkeys(("decode", "prefill"), SUPERSEDED)
    if not isinstance(of_group.get("prefill"), Bad) and (thin := _assess_thin_prefill(facts, left_out, settings)):
        of_group["prefill"] = thin
    said = of_group.get("api_server")
    is_told = (isinstance(said, Bad) and said.holds(is_open=False)) or (open_as and open_as.cause == "api_server")
    suspects = [] if is_told else [pod for pod in window.answering if api_server.full_cpu_share(pod)]
    of_pods = {pod.subject: _assess_api_server(facts, pod, settings) for pod in context.with_tracked(facts, suspects)}
    return {GROUP: of_group, **of_pods}


def _assess_thin_prefill(facts: Facts, left_out: set[PodHistory], settings: LearnedSettings) -> Verdict | None:
    """In thin or bursty traffic one burst or one long prompt would decide, so it is judged over twice the time."""
    baselines, usual = facts.baselines, group_span(facts, left_out)
    if usual is None or not is_warm(baselines.group[_LOG_PREFILL], facts.window.period_ms):
        return None
    if usual.whole.requests >= MIN_REQUESTS and all(each.requests >= FEW_EVENTS for each in usual.periods):
        return None
    if (span := slow_group_span(facts, left_out)) is None or span.whole.requests < MIN_REQUESTS:
        return None
    excess = departure(span, lambda p: _prefill_excess(baselines, p) if p.requests else None, settings.sensitivity)
    if excess < SHARE_TO_STAY:
        return _within(facts, span, "prefill")
    return replace(_describe(facts, span, "prefill"), excess=excess, may_open=all(p.requests for p in span.periods))


def _pods_of_slow_revision(facts: Facts, context: Context) -> set[str]:
    """A rollout goes on to make pods that the incident of its revision has not named."""
    if not context.left_out or (pair := pair_in(facts.window)) is None:
        return set()
    pods = {pod.name for pod in facts.window.pods.values() if pod.revision == pair.candidate.name}
    if pods.isdisjoint(context.left_out):
        return set()
    return pods if any(each.measure == "token_gap_seconds" for each in compare(pair, 1).worse) else set()


def _assess_phases(facts: Facts, span: GroupSpan, settings: LearnedSettings, open_as: Bad | None) -> ByCause:
    """Slow prefill also slows the steps that it shares, and slow steps make a queue. So the phases have an order."""
    baselines, whole, period_ms, scores = facts.baselines, span.whole, facts.window.period_ms, dict(_SCORES)
    if not is_warm(baselines.step_time, period_ms):
        scores = {}
    elif not (is_warm(baselines.group[_LOG_PREFILL], period_ms) and whole.requests >= MIN_REQUESTS):
        scores = {"decode": _decode_excess}
    elif not whole.first_token:  # Requests that wait for no first token are a stall's.
        del scores["queue"]

    excesses = {
        cause: departure(span, partial(score, baselines), settings.sensitivity) for cause, score in scores.items()
    }
    if whole.requests >= MIN_REQUESTS and baselines.group[LOG_FIRST_TOKEN].samples:
        held_up = departure(span, partial(_long_prompts_excess, baselines), settings.sensitivity)
        if held_up >= (SHARE_TO_STAY if open_as and open_as.variant == _LONG_PROMPTS else 1):
            return {"prefill": replace(_describe_long_prompts(facts, span), excess=held_up)}
        if open_as and open_as.variant == _LONG_PROMPTS:
            excesses.setdefault("prefill", held_up)
    if open_as is None and max(excesses.values(), default=0) < 1:
        return {}
    if (prefill := excesses.get("prefill", 0)) >= SHARE_TO_STAY:
        # Where the time is lost shows first in the latest period. The API server's CPU is free before the last of its
        # clients have their first token.
        latest = settings.sensitivity * _api_server_excess(baselines, span.periods[-1])
        is_open = open_as is not None and open_as.cause == "api_server"
        excesses["api_server"] = max(excesses["api_server"], prefill if is_open else min(prefill, latest))
    if excesses.get("api_server", 0) >= 1:
        excesses = {"api_server": excesses["api_server"]}
    # A burst that is over, or is being worked off, opens nothing.
    queues = [pod.series for pod in span.by_pod]
    is_passing = 2 * sum(is_draining(each, JUDGED_PERIODS * period_ms) for each in queues) >= len(queues)
    has_queue = any(series.waiting[-1] for series in queues)
    return {
        cause: _within(facts, span, cause)
        if excess < SHARE_TO_STAY
        else replace(
            _describe(facts, span, cause), excess=excess, may_open=not is_passing and (has_queue or cause != "queue")
        )
        for cause, excess in excesses.items()
    }


def _long_prompts_excess(baselines: Baselines, period: Period) -> float:
    if not period.first_token:
        return 0.0
    return min(
        prompts.growth_excess(baselines, period),
        period.queue_seconds / _least_wait(baselines),
        (math.log(period.first_token) - baselines.group[LOG_FIRST_TOKEN].median) / _MIN_LOG_HELD_UP,
    )


def _api_server_excess(baselines: Baselines, period: Period) -> float:
    held = api_server.held_clients(period, baselines.group[_SPARE_FILES])
    is_cpu_full = api_server.cpu_share(period) >= api_server.FULL_CPU
    is_holding = held >= max(api_server.MIN_HELD_CLIENTS, period.in_flight)
    if not (is_cpu_full or is_holding):
        return 0.0
    in_prefill = period.ratio("prefill_seconds_sum", "prefill_seconds_count")
    is_engines = in_prefill is not None and in_prefill >= (period.prefill_seconds or 0) / 2
    # Some releases start the first token's clock only after this wait. Then it shows by Little's law alone.
    held_seconds = held * period.seconds / max(period.requests, 1) if is_cpu_full and is_holding else 0.0
    return max(0.0 if is_engines else _prefill_excess(baselines, period), held_seconds / _least_wait(baselines))


def _prefill_excess(baselines: Baselines, period: Period) -> float:
    usual, seconds, gap = baselines.group, period.prefill_seconds, period.token_gap
    if not seconds or seconds < period.queue_seconds:
        return 0.0
    # When every step is slower or fuller, or the prompts are longer, the first token is later in proportion.
    slower_steps = max(0.0, math.log(gap) - usual[_LOG_GAP].median) if gap else 0.0
    explained = max(slower_steps, prompts.log_growth(baselines, period))
    # What is left after the queue is an estimate, so the first token itself must be later too.
    return min(
        usual[_LOG_PREFILL].reference.rise(math.log(seconds) - explained, _MIN_LOG_PREFILL_FACTOR),
        (math.log(period.first_token or seconds) - usual[LOG_FIRST_TOKEN].median) / _MIN_LOG_FACTOR,
    )


def _decode_excess(baselines: Baselines, period: Period) -> float:
    """Steps that are no slower than usual are no regression, however light their load."""
    if not (gap := period.token_gap):
        return 0.0
    longer = _GAP_GROWTH * prompts.log_growth(baselines, period) if prompts.growth_excess(baselines, period) >= 1 else 0
    slower = (math.log(gap) - baselines.group[_LOG_GAP].median - longer) / _MIN_LOG_FACTOR
    return min(slower, baselines.step_time.score(period)) if slower > 0 else slower


def _queue_excess(baselines: Baselines, period: Period) -> float:
    """Queue time is mostly 0 and now and then seconds, so it needs wider margins. Bursts drain between them."""
    if not period["waiting"]:
        return 0.0
    return baselines.group[_QUEUE].reference.rise(period.queue_seconds, _least_wait(baselines), 2 * RARE)


def _least_wait(baselines: Baselines) -> float:
    return max(api_server.MIN_WAIT_SECONDS, 2 * math.exp(baselines.group[LOG_FIRST_TOKEN].median))


_SCORES = {
    "api_server": _api_server_excess,
    "prefill": _prefill_excess,
    "decode": _decode_excess,
    "queue": _queue_excess,
}


def _comparison(usual: Learned, whole: Period, cause: str) -> Comparison:
    if cause == "decode":
        return Comparison(whole.token_gap or 0.0, math.exp(usual[_LOG_GAP].median))
    return Comparison(whole.first_token or 0.0, math.exp(usual[LOG_FIRST_TOKEN].median))


def _within(facts: Facts, span: GroupSpan, cause: str) -> Within:
    """The latest value is that of the median pod, when it last had work."""
    baselines, compared = facts.baselines, _comparison(facts.baselines.group, span.whole, cause)
    if cause == "decode":
        periods = [each.periods[-1] for each in span.by_pod.values()]
        # More load may explain the same gap, but only by a line that has learned nothing from the fault.
        is_unspoiled = facts.window.now_ms - baselines.group.paused_at_ms <= KEPT_PERIODS * facts.window.period_ms
        is_explained = is_unspoiled and median_low(map(baselines.step_time.score, periods)) < SHARE_TO_STAY**2
        latest = None if is_explained else median_low(each.token_gap or 0.0 for each in periods)
        return Within(compared, "the time between tokens", "token_gap_seconds", phrases.latency, latest)
    # The queue's baseline widens long before that of the first token moves.
    if cause == "queue" and baselines.group[_QUEUE].mean > api_server.MIN_WAIT_SECONDS / 2:
        compared = compared._replace(reference=compared.value)
    seen = ([period.first_token for period in own.periods if period.first_token] for own in span.by_pod.values())
    times = [each[-1] for each in seen if each]
    latest = median_low(times) if times else None
    return Within(compared, "the time to the first token", "first_token_seconds", phrases.latency, latest)


def _assess_router(facts: Facts, settings: LearnedSettings) -> Verdict | None:
    window, usual = facts.window, facts.baselines.group[_ROUTER]
    times = known(period.mean_scheduling_seconds for period in window.router.periods[-JUDGED_PERIODS:])
    if len(times) < JUDGED_PERIODS or not is_warm(usual, window.period_ms):
        return None
    compared = Comparison(fmean(times), usual.mean)
    excess = settings.sensitivity * usual.reference.rise(min(times), max(UNNOTICED_SECONDS, 2 * usual.mean))
    if excess < SHARE_TO_STAY:
        compared = compared._replace(value=times[-1])
        return Within(compared, "the time to pick an endpoint", "router_seconds", phrases.latency, times[-1])
    return Bad(
        "router",
        f"The router takes {phrases.latency(compared.value)} to pick an endpoint for {window.group}, "
        f"against its usual {phrases.latency(usual.mean)}",
        evidence(router_seconds=compared.value, usual_router_seconds=usual.mean),
        _ADVICE["router"],
        window.now_ms - JUDGED_PERIODS * window.period_ms,
        comparison=compared,
        excess=excess,
    )


def _assess_api_server(facts: Facts, pod: PodHistory, settings: LearnedSettings) -> Verdict | None:
    """This needs neither a warm baseline nor many requests. Where the group can be judged too, that goes first."""
    kept, usual, count = pod.periods.kept, facts.baselines.group, SHORT_PERIODS
    if not kept:
        return None
    if is_warm(usual[_LOG_PREFILL], facts.window.period_ms) and combined(kept[-count:]).requests >= MIN_REQUESTS:
        count = JUDGED_PERIODS
    starvation = api_server.starvation(pod, kept[-count:], usual[_SPARE_FILES]) if len(kept) >= count else 0.0
    if (excess := settings.sensitivity * starvation) < SHARE_TO_STAY:
        # Its CPU is free before the last of its clients have their first token.
        is_late = settings.sensitivity * api_server.delay_excess(kept[-1]) >= SHARE_TO_STAY
        return None if (is_late if kept[-1].first_token else api_server.full_cpu_share(pod)) else FINE
    whole = combined(kept[-count:])
    cpu, held = api_server.cpu_share(whole), api_server.surely_held_clients(pod, whole, usual[_SPARE_FILES])
    state = f"takes {phrases.latency(whole.first_token)} to the" if whole.first_token else "gives no"
    return Bad(
        "api_server",
        f"{pod.name} {state} first token, as its API server is short of CPU: it {_signs(cpu, held)}",
        evidence(
            first_token_seconds=whole.first_token,
            api_server_cpu_share=cpu,
            held_clients=round(held),
            running=whole["running"] / whole.seconds,
        ),
        _ADVICE["api_server"],
        pod.periods.closed_at_ms - round(whole.seconds * 1000),
        excess=excess,
    )


def _signs(cpu: float, held: float) -> str:
    """Completes "the API server ..."."""
    seen = [f"uses {cpu:.0%} of a core"] if cpu >= api_server.FULL_CPU else []
    if held >= api_server.MIN_HELD_CLIENTS:
        seen.append(f"holds about {held:.0f} clients that the engine has yet to see")
    return " and ".join(seen) or "is behind"


def _describe(facts: Facts, span: GroupSpan, cause: str) -> Bad:
    window, usual = facts.window, facts.baselines.group
    shown = span.periods[-1] if cause == "api_server" else span.whole
    gaps, firsts = _comparison(usual, shown, "decode"), _comparison(usual, shown, "prefill")
    cpu, held = api_server.cpu_share(shown), api_server.held_clients(shown, usual[_SPARE_FILES])
    gap = f"{phrases.latency(gaps.value)} between tokens (usually {phrases.latency(gaps.reference)})"
    first = f"{phrases.latency(firsts.value)} to the first token (usually {phrases.latency(firsts.reference)})"
    state = {
        "decode": f"{gap}, and its load does not explain that",
        "api_server": f"{first}, and loses time before the engine: the API server {_signs(cpu, held)}",
        "queue": f"{first}, as requests wait {phrases.latency(shown.queue_seconds)} in its queues",
        "prefill": f"{first}, with {gap}",
    }[cause]
    numbers = evidence(
        token_gap_seconds=shown.token_gap,
        usual_token_gap_seconds=gaps.reference,
        first_token_seconds=shown.first_token,
        usual_first_token_seconds=firsts.reference if usual[LOG_FIRST_TOKEN].samples else None,
        queue_seconds=shown.queue_seconds,
        api_server_cpu_share=cpu if "cpu_seconds" in shown else None,
        held_clients=round(held) if cause == "api_server" and held else None,
        prompt_tokens_per_request=shown["prompt_tokens"] / shown.requests if shown.requests else None,
    )
    since_ms, compared = window.now_ms - round(span.pods[0].seconds * 1000), gaps if cause == "decode" else firsts
    return Bad(cause, f"{window.group} takes {state}", numbers, _ADVICE[cause], since_ms, comparison=compared)


def _describe_long_prompts(facts: Facts, span: GroupSpan) -> Bad:
    said, grown = _describe(facts, span, "queue"), prompts.lengths(facts.baselines, span.whole)
    relief = RELIEF["prefill"].format_map(next(iter(span.by_pod)).speaks.words)
    return replace(
        said,
        cause="prefill",
        variant=_LONG_PROMPTS,
        summary=f"{said.summary} behind long prompts, of {grown.value:,.0f} tokens on average "
        f"(usually {grown.reference:,.0f})",
        evidence=said.evidence | evidence(usual_prompt_tokens_per_request=grown.reference),
        advice=Advice(
            ("A client has begun to send long prompts, and the steps that compute them hold up all other requests.",),
            (FIND_LONG_PROMPTS, scale_out(facts), relief),
        ),
    )


_CPU = panels.Panel("API server's use of a core", "share", Measure("cpu_seconds", "rate"), is_optional=True)
_PICK_TIME = panels.of_router(
    "Mean time to pick an endpoint", "seconds", "router", Measure("router_pick_seconds", "ratio", "router_picks")
)


def _figures(facts: Facts, settings: LearnedSettings) -> str | RuleState:
    phases = (
        ("between tokens", readouts.whole(facts).token_gap, _LOG_GAP),
        ("to the first", readouts.whole(facts).first_token, LOG_FIRST_TOKEN),
    )
    seen = [
        f"{phrases.latency(now)} {words} (usually {phrases.latency(math.exp(facts.baselines.group[usual].median))})"
        for words, now, usual in phases
        if now and facts.baselines.group[usual].samples
    ]
    if not seen:
        return RuleState("no_data", f"no tokens were timed {readouts.span(facts)}")
    return f"{' and '.join(seen)} {readouts.span(facts)}, which is within what its load and its usual spread explain"


RULE = Rule(
    "latency_regression",
    title="Latency above its baseline",
    noun="latency regression",
    defaults=LearnedSettings(),
    assess=assess,
    keeps_cause=True,
    expected_under={Workload.BATCH_JOB: ("queue",)},
    about_queues=("queue",),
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
    baselines=(_LOG_GAP, LOG_FIRST_TOKEN, _LOG_PREFILL, _QUEUE, _ROUTER, _SPARE_FILES, prompts.LOG_PROMPT_LENGTH),
    pauses_learning=True,
    merging=Merging("hold clients before the engine"),
    shows=(Condition.SERVES_LESS, Condition.DELAYS),
    yields=(
        Yield((Condition.UNLIKE_PEERS, Condition.WRONG_ANSWERS), "leave_out"),
        # Those findings also say why.
        Yield(
            (Condition.GROWING_QUEUE, Condition.LONG_QUEUE, Condition.CLIENTS_LEAVE), causes=("queue", _LONG_PROMPTS)
        ),
    ),
)
