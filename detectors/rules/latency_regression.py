"""A group's latency has left its baseline, and in which phase."""

import math
from dataclasses import replace
from functools import partial
from statistics import fmean, median_low

from detectors import panels, phrases, readouts
from detectors.diagnosis import api_server, prompts
from detectors.diagnosis.facts import Facts, GroupSpan, group_span, judged_spans, slow_group_span
from detectors.diagnosis.latency import (
    LOG_GAP,
    LOG_PREFILL,
    QUEUE,
    ROUTER,
    SPARE_FILES,
    api_server_excess,
    comparison,
    decode_excess,
    long_prompts_excess,
    prefill_excess,
    queue_excess,
)
from detectors.diagnosis.workload import Workload
from detectors.panels import Charts, Measure
from detectors.planning.regressions import MIN_PERIODS
from detectors.planning.rollouts import compare, pair_in, starting_pods
from detectors.readouts import Readout
from detectors.rule import Condition, Context, LearnedSettings, Merging, Rule, Yield
from detectors.rules._latency_wording import ADVICE, LONG_PROMPTS, describe, describe_long_prompts, signs
from detectors.scales import UNNOTICED_SECONDS
from detectors.stats.baselines import LOG_FIRST_TOKEN, is_warm
from detectors.stats.departure import departure
from detectors.stats.noise import FEW_EVENTS
from detectors.stats.trends import is_draining
from detectors.verdicts import (
    FINE,
    GROUP,
    SHARE_TO_STAY,
    SUPERSEDED,
    Assessment,
    ByCause,
    Comparison,
    Diagnosis,
    RuleState,
    Verdict,
    Within,
    evidence,
)
from detectors.window.periods import JUDGED_PERIODS, KEPT_PERIODS, MIN_REQUESTS, SHORT_PERIODS, combined
from detectors.window.pod import PodHistory
from detectors.window.series import known

_THIN = "thin_traffic"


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
    if (span := group_span(facts, left_out | idle)) and facts.baselines.group[LOG_GAP].samples:
        of_group |= _assess_phases(facts, span, settings, open_as)
    elif slow_revision and all(pod.name in slow_revision for pod in window.answering):
        of_group |= dict.fromkeys(("decode", "prefill"), SUPERSEDED)
    if not isinstance(of_group.get("prefill"), Diagnosis) and (
        thin := _assess_thin(facts, left_out, settings, context)
    ):
        of_group["prefill"] = thin
    said = of_group.get("api_server")
    is_told = (isinstance(said, Diagnosis) and said.holds(is_open=False)) or (open_as and open_as.cause == "api_server")
    suspects = [] if is_told else [pod for pod in window.answering if api_server.full_cpu_share(pod)]
    of_pods = {pod.subject: _assess_api_server(facts, pod, settings) for pod in context.with_tracked(facts, suspects)}
    return {GROUP: of_group, **of_pods}


def _assess_thin(
    facts: Facts, left_out: set[PodHistory], settings: LearnedSettings, context: Context
) -> Verdict | None:
    """Judges prefill over twice the time in thin or bursty traffic, where one burst or long prompt would decide."""
    baselines, usual = facts.baselines, group_span(facts, left_out)
    if usual is None or not is_warm(baselines.group[LOG_PREFILL], facts.window.period_ms):
        return None
    is_open = GROUP in context.open_now and context.open_now[GROUP].variant == _THIN
    if usual.whole.requests >= MIN_REQUESTS and min(p.requests for p in usual.periods) >= FEW_EVENTS and not is_open:
        return None
    if (span := slow_group_span(facts, left_out)) is None or span.whole.requests < MIN_REQUESTS:
        return None
    excess = departure(span, lambda p: prefill_excess(baselines, p) if p.requests else None, settings.sensitivity)
    if is_open:  # One good burst is no recovery either.
        excess = settings.sensitivity * max(prefill_excess(baselines, each) for each in (span.whole, span.periods[-1]))
    if excess < SHARE_TO_STAY:
        return _within(facts, span, "prefill")
    # A burst that lies across the middle of the span makes both halves slow, but only once.
    window = facts.window
    has_lasted = any(window.now_ms - at_ms < 2 * window.period_ms for at_ms in context.recall(window, _THIN))
    context.remember(window, _THIN, [window.now_ms] if excess >= 1 else [])
    may_open = has_lasted and all(period.requests for period in span.periods)
    return replace(describe(facts, span, "prefill"), variant=_THIN, excess=excess, may_open=may_open)


def _pods_of_slow_revision(facts: Facts, context: Context) -> set[str]:
    """Returns all pods of a revision that is known to be slow, including those made after its incident fired."""
    if not context.left_out or (pair := pair_in(facts.window)) is None:
        return set()
    pods = {pod.name for pod in facts.window.pods.values() if pod.revision == pair.candidate.name}
    if pods.isdisjoint(context.left_out):
        return set()
    return pods if any(each.measure == "token_gap_seconds" for each in compare(pair, 1).worse) else set()


def _assess_phases(facts: Facts, span: GroupSpan, settings: LearnedSettings, open_as: Diagnosis | None) -> ByCause:
    """Judges each phase in order, because slow prefill also slows the steps, and slow steps make a queue."""
    baselines, whole, period_ms, scores = facts.baselines, span.whole, facts.window.period_ms, dict(_SCORES)
    if not is_warm(baselines.step_time, period_ms):
        scores = {}
    elif not (is_warm(baselines.group[LOG_PREFILL], period_ms) and whole.requests >= MIN_REQUESTS):
        scores = {"decode": decode_excess}
    elif not whole.first_token:  # Requests that wait for no first token are a stall's.
        del scores["queue"]

    excesses = {
        cause: departure(span, partial(score, baselines), settings.sensitivity) for cause, score in scores.items()
    }
    if whole.requests >= MIN_REQUESTS and baselines.group[LOG_FIRST_TOKEN].samples:
        held_up = departure(span, partial(long_prompts_excess, baselines), settings.sensitivity)
        # Where another test finds the delay sooner, the prompts are still to blame.
        held_up = max(
            held_up,
            min(excesses.get("queue", 0), prompts.growth_excess(baselines, whole)),
            min(max(excesses.values(), default=0), long_prompts_excess(baselines, whole)),
        )
        if held_up >= (SHARE_TO_STAY if open_as and open_as.variant == LONG_PROMPTS else 1):
            return {"prefill": replace(describe_long_prompts(facts, span), excess=held_up)}
        if open_as and open_as.variant == LONG_PROMPTS:
            excesses.setdefault("prefill", held_up)
    if open_as is None and max(excesses.values(), default=0) < 1:
        return {}
    if (prefill := excesses.get("prefill", 0)) >= SHARE_TO_STAY:
        # Where the time is lost shows first in the latest period. The API server's CPU is free before the last of its
        # clients have their first token.
        latest = settings.sensitivity * api_server_excess(baselines, span.periods[-1])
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
            describe(facts, span, cause), excess=excess, may_open=not is_passing and (has_queue or cause != "queue")
        )
        for cause, excess in excesses.items()
    }


_SCORES = {
    "api_server": api_server_excess,
    "prefill": prefill_excess,
    "decode": decode_excess,
    "queue": queue_excess,
}


def _within(facts: Facts, span: GroupSpan, cause: str) -> Within:
    """Describes a phase that is within its baseline. The latest value is the median pod's, when it last had work."""
    baselines, compared = facts.baselines, comparison(facts.baselines.group, span.whole, cause)
    if cause == "decode":
        periods = [each.periods[-1] for each in span.by_pod.values()]
        # More load may explain the same gap, but only by a line that has learned nothing from the fault.
        is_unspoiled = facts.window.now_ms - baselines.group.paused_at_ms <= KEPT_PERIODS * facts.window.period_ms
        is_explained = is_unspoiled and median_low(map(baselines.step_time.score, periods)) < SHARE_TO_STAY**2
        latest = None if is_explained else median_low(each.token_gap or 0.0 for each in periods)
        return Within(compared, "inter-token latency", "token_gap_seconds", phrases.latency, latest)
    # The queue's baseline widens long before that of the first token moves.
    if cause == "queue" and baselines.group[QUEUE].mean > api_server.MIN_WAIT_SECONDS / 2:
        compared = compared._replace(reference=compared.value)
    seen = ([period.first_token for period in own.periods if period.first_token] for own in span.by_pod.values())
    times = [each[-1] for each in seen if each]
    latest = median_low(times) if times else None
    return Within(compared, "time to first token", "first_token_seconds", phrases.latency, latest)


def _assess_router(facts: Facts, settings: LearnedSettings) -> Verdict | None:
    window, usual = facts.window, facts.baselines.group[ROUTER]
    times = known(period.mean_scheduling_seconds for period in window.router.periods[-JUDGED_PERIODS:])
    if len(times) < JUDGED_PERIODS or not is_warm(usual, window.period_ms):
        return None
    compared = Comparison(fmean(times), usual.mean)
    excess = settings.sensitivity * usual.reference.rise(min(times), max(UNNOTICED_SECONDS, 2 * usual.mean))
    if excess < SHARE_TO_STAY:
        compared = compared._replace(value=times[-1])
        return Within(compared, "the time to pick an endpoint", "router_seconds", phrases.latency, times[-1])
    return Diagnosis(
        "router",
        f"The router takes {phrases.latency(compared.value)} to pick an endpoint for {window.group} "
        f"(usually {phrases.latency(usual.mean)})",
        evidence(router_seconds=compared.value, usual_router_seconds=usual.mean),
        ADVICE["router"],
        window.now_ms - JUDGED_PERIODS * window.period_ms,
        comparison=compared,
        excess=excess,
    )


def _assess_api_server(facts: Facts, pod: PodHistory, settings: LearnedSettings) -> Verdict | None:
    """Judges one pod's API server, which needs neither a warm baseline nor many requests.

    A verdict on the whole group takes precedence.
    """
    kept, usual, count = pod.periods.kept, facts.baselines.group, SHORT_PERIODS
    if not kept:
        return None
    if is_warm(usual[LOG_PREFILL], facts.window.period_ms) and combined(kept[-count:]).requests >= MIN_REQUESTS:
        count = JUDGED_PERIODS
    starvation = api_server.starvation(pod, kept[-count:], usual[SPARE_FILES]) if len(kept) >= count else 0.0
    if (excess := settings.sensitivity * starvation) < SHARE_TO_STAY:
        # Its CPU is free before the last of its clients have their first token.
        is_late = settings.sensitivity * api_server.delay_excess(kept[-1]) >= SHARE_TO_STAY
        return None if (is_late if kept[-1].first_token else api_server.full_cpu_share(pod)) else FINE
    whole = combined(kept[-count:])
    cpu, held = api_server.cpu_share(whole), api_server.surely_held_clients(pod, whole, usual[SPARE_FILES])
    state = (
        f"has a time to first token of {phrases.latency(whole.first_token)}"
        if whole.first_token
        else "returns no first token"
    )
    return Diagnosis(
        "api_server",
        f"{pod.name} {state}, because its API server is short of CPU: it {signs(cpu, held)}",
        evidence(
            first_token_seconds=whole.first_token,
            api_server_cpu_share=cpu,
            held_clients=round(held),
            running=whole["running"] / whole.seconds,
        ),
        ADVICE["api_server"],
        pod.periods.closed_at_ms - round(whole.seconds * 1000),
        excess=excess,
    )


_CPU = panels.Panel("API server's use of one CPU core", "share", Measure("cpu_seconds", "rate"), is_optional=True)
_PICK_TIME = panels.of_router(
    "Mean time to pick an endpoint", "seconds", "router", Measure("router_pick_seconds", "ratio", "router_picks")
)


def _figures(facts: Facts, settings: LearnedSettings) -> str | RuleState:
    phases = (
        ("inter-token latency", readouts.whole(facts).token_gap, LOG_GAP),
        ("time to first token", readouts.whole(facts).first_token, LOG_FIRST_TOKEN),
    )
    seen = [
        f"{words} is {phrases.latency(now)} (usually {phrases.latency(math.exp(facts.baselines.group[usual].median))})"
        for words, now, usual in phases
        if now and facts.baselines.group[usual].samples
    ]
    if not seen:
        return RuleState("no_data", f"no latency was measured {readouts.span(facts)}")
    return f"{' and '.join(seen)} {readouts.span(facts)}, which is normal for this load"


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
        _figures, (readouts.series("token_gap_seconds"), readouts.periods(JUDGED_PERIODS), readouts.learned(LOG_GAP))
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
    baselines=(LOG_GAP, LOG_FIRST_TOKEN, LOG_PREFILL, QUEUE, ROUTER, SPARE_FILES, prompts.LOG_PROMPT_LENGTH),
    pauses_learning=True,
    merging=Merging("delay requests in their API server"),
    shows=(Condition.SERVES_LESS, Condition.DELAYS),
    yields=(
        Yield((Condition.UNLIKE_PEERS, Condition.WRONG_ANSWERS), "leave_out"),
        # Those findings also say why.
        Yield((Condition.GROWING_QUEUE, Condition.LONG_QUEUE, Condition.CLIENTS_LEAVE), causes=("queue", LONG_PROMPTS)),
    ),
)
