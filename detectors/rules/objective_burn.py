"""An objective's budget is being spent fast: over a long window, and still in a short one."""

import math
from typing import NamedTuple

from detectors import panels, phrases
from detectors.diagnosis.facts import Facts
from detectors.panels import Charts
from detectors.planning.burn import (
    MIN_REQUESTS_FOR_OBJECTIVE,
    RECENT_MS,
    Spent,
    allowed_share,
    bucket_note,
    in_words,
    spent_in,
)
from detectors.readouts import Readout
from detectors.rule import Condition, Context, Explanation, Rule, RuleSettings, Yield
from detectors.scales import AFTERMATH_MS, SLIGHT
from detectors.stats.noise import CLEAR, FEW_EVENTS
from detectors.verdicts import (
    FINE,
    SHARE_TO_STAY,
    SUPERSEDED,
    UNCHANGED,
    Advice,
    Assessment,
    Diagnosis,
    RuleState,
    Severity,
    Subject,
    Verdicts,
    evidence,
)
from detectors.window.budgets import Budget, Objective, Tally
from detectors.window.group import Window


class _Tier(NamedTuple):
    severity: Severity
    long_ms: int
    short_ms: int
    # The burn rate is a multiple of the budget. None asks for a large share of all requests, whatever the target.
    burn_rate: float | None


_FAST = 14.4  # In an hour, this spends 2% of a month's budget.
_SLOW = 1.5
_TIERS = (
    _Tier("critical", 420_000, 60_000, None),
    _Tier("critical", 3_600_000, 300_000, _FAST),
    _Tier("warning", 120_000, 60_000, _FAST),
    _Tier("warning", 300_000, 60_000, 6),
    _Tier("warning", 900_000, 180_000, 3),
    _Tier("warning", 3_600_000, 300_000, _SLOW),
)
# A loose target's budget cannot burn 14 times too fast. Nearly half of all requests is fast enough for any.
_LARGE_SHARE = 0.4
_LEAST_WATCHED_MS = 600_000  # After startup, a longer window is evaluated once it has this much data.
_LATELY_MS = 120_000
_LASTING_PERIODS = 7
_LEAST_PER_MINUTE = {"warning": 3, "critical": 6}  # Fewer requests may all be one client's.
# What an incident leaves behind, such as a backlog, is no new cause for this long.
_AFTERMATH_MS = 600_000

_ADVICE = {
    "first_token": "Look for a queue first, then for longer prompts or a lower prefix cache hit rate.",
    "token_gap": (
        "Look for larger batches, from more load or long prompts, and for one pod that is slower than the rest."
    ),
    "queue": "Requests wait for a batch slot or for cache space. The group's status shows its headroom.",
    "request": "Look for a queue, slower steps or longer answers.",
    "errors": "Read the logs of the pods that answer with errors, and the router's.",
}


def assess(facts: Facts, settings: RuleSettings, context: Context) -> Assessment:
    window = facts.window
    verdicts: Verdicts = {
        subject: SUPERSEDED for subject in context.open_now if subject.objective not in window.budgets
    }
    pages = {bad.cause == "errors" for bad in context.open_now.values() if bad.severity == "critical"}
    for name, budget in window.budgets.items():
        subject, signal = Subject(objective=name), budget.objective.signal
        open_as, explanation = context.open_now.get(subject), context.explanations.get(signal)
        is_paged = any(window.now_ms - at_ms < _AFTERMATH_MS for at_ms in context.recall(window, _paged_key(signal)))
        if explanation and (explanation.severity == "critical" or (is_paged and explanation.is_aftermath)):
            is_paged = True
            context.remember(window, _paged_key(signal), [window.now_ms])
        if not budget.tallies or budget.tallies[-1].at_ms != window.now_ms:
            continue
        if (tier := _burning(window, budget, open_as)) is None:
            verdicts[subject] = UNCHANGED if _is_too_thin_to_end(window, budget) else FINE
            continue
        if (severity := tier.severity) == "critical":
            severity = "warning" if is_paged or (signal == "errors") in pages else "critical"
            pages |= {signal == "errors"} if severity == "critical" else set()
        verdicts[subject] = _describe(window, budget, tier, severity, explanation, open_as)
    return verdicts


def _paged_key(signal: str) -> str:
    return "errors_paged_at" if signal == "errors" else "latency_paged_at"


def _least_share(objective: Objective, tier: _Tier) -> float:
    allowed = allowed_share(objective)
    large = max(_LARGE_SHARE, allowed + SLIGHT)
    return min(large, (tier.burn_rate or math.inf) * allowed)


def _missed_share(tally: Tally) -> float:
    return (tally.missed + tally.overdue) / (tally.total + tally.overdue)


def _burning(window: Window, budget: Budget, open_as: Diagnosis | None) -> _Tier | None:
    """Returns the first tier that is burning. The short windows say whether a burn goes on, since long ones lag."""
    allowed = allowed_share(budget.objective)
    for tier in _TIERS:
        long, short = (spent_in(budget, window.now_ms, span_ms) for span_ms in (tier.long_ms, tier.short_ms))
        least = _least_share(budget.objective, tier)
        if open_as and tier.severity == "warning":
            lately = spent_in(budget, window.now_ms, _LATELY_MS)
            has_stopped = not lately.missed and lately.total * max(least, short.share) >= CLEAR
            if long.share >= SHARE_TO_STAY * least and short.share > allowed and not has_stopped:
                return tier
        elif _is_proven(long, tier, least, allowed) and _lasts(long, least) and _goes_on(short, least, allowed):
            # A request's time in the queue is known only as it ends, when the queue may be gone.
            is_late = budget.objective.signal == "queue" and not (short.overdue or _has_queue(window))
            if tier.severity != "critical" or not is_late:
                return tier
    return None


def _is_too_thin_to_end(window: Window, budget: Budget) -> bool:
    few, quiet = (spent_in(budget, window.now_ms, span_ms) for span_ms in (RECENT_MS, AFTERMATH_MS))
    return few.requests < FEW_EVENTS and bool(quiet.periods) and bool(_missed_share(quiet.periods[-1]))


def _goes_on(short: Spent, least: float, allowed: float) -> bool:
    is_beyond_noise = short.is_above(allowed, CLEAR / 2)
    return is_beyond_noise and short.share >= least and _missed_share(short.periods[-1]) >= least


def _has_queue(window: Window) -> bool:
    return any(pod.server.waiting[-1] for pod in window.answering)


def _is_proven(long: Spent, tier: _Tier, least: float, allowed: float) -> bool:
    is_watched = long.seconds * 1000 >= min(tier.long_ms, _LEAST_WATCHED_MS)
    fewest = max(MIN_REQUESTS_FOR_OBJECTIVE, _LEAST_PER_MINUTE[tier.severity] * long.seconds / 60)
    is_beyond_noise = long.requests >= fewest and long.is_above(allowed, CLEAR)
    return is_watched and is_beyond_noise and long.share >= least


def _lasts(long: Spent, least: float) -> bool:
    """Whether the misses are spread over enough periods.

    One burst can spend a whole window's budget, and is over before anyone could act.
    """
    bad = sum(_missed_share(each) >= SHARE_TO_STAY * least for each in long.periods)
    return bad > min(len(long.periods) / 2, _LASTING_PERIODS)


def _describe(
    window: Window,
    budget: Budget,
    tier: _Tier,
    severity: Severity,
    explanation: Explanation | None,
    open_as: Diagnosis | None,
) -> Diagnosis:
    objective, spent = budget.objective, spent_in(budget, window.now_ms, tier.long_ms)
    allowed = allowed_share(objective)
    summary = (
        f"{window.group} is missing its objective {objective.name}: {in_words(objective, spent)} "
        f"(budget: {phrases.percent(allowed)})"
    )
    summary += f", including {spent.overdue:.0f} still waiting" if spent.overdue >= 1 else ""
    summary += f"; an incident of {explanation.rule} explains this" if explanation else ""
    summary += f"; {note}" if (note := bucket_note(budget)) else ""
    numbers = evidence(
        missed_share=spent.share,
        burn_rate=spent.share / allowed,
        short_burn_rate=spent_in(budget, window.now_ms, tier.short_ms).share / allowed,
        window_seconds=spent.seconds,
        requests=round(spent.requests),
        overdue=round(spent.overdue),
        under_seconds=objective.under_seconds,
    )
    if explanation:
        cause = explanation.summary or f"This follows an incident of {explanation.rule}, which has ended."
        advice = Advice((cause,), (f"See that incident of {explanation.rule} first.", _ADVICE[objective.signal]))
    else:
        cause = "No other incident explains this. The objective may be stricter than the group can meet at this load."
        advice = Advice((cause,), (_ADVICE[objective.signal],))
    first_ms = next(each.at_ms for each in spent.periods if _missed_share(each) > allowed or each is spent.periods[-1])
    return Diagnosis(
        objective.signal,
        summary,
        numbers | {"target": objective.target},
        advice,
        open_as.since_ms if open_as else first_ms - window.period_ms,
        severity,
        explained_by=explanation.incident_id if explanation else open_as.explained_by if open_as else None,
    )


def _figures(facts: Facts, settings: RuleSettings) -> str | RuleState:
    now_ms, budgets = facts.window.now_ms, facts.window.budgets.values()
    if not budgets:
        return RuleState("disabled", "the config sets no objective for this model")
    spent = {each.objective: spent_in(each, now_ms, RECENT_MS) for each in budgets}
    for budget in (each for each in budgets if not spent_in(each, now_ms, 2 * facts.window.period_ms + 1).periods):
        if now_ms - budget.since_ms < facts.window.period_ms:
            return RuleState("warming_up", "the first measurement is not complete yet")
        if not budget.tallies or now_ms - budget.tallies[-1].at_ms > 2 * facts.window.period_ms:
            return RuleState("no_data", f"no pod has recently exported the series that {budget.objective.name} needs")
    objective = max(spent, key=lambda each: spent[each].share / allowed_share(each))
    worst, allowed = spent[objective], allowed_share(objective)
    if worst.requests < MIN_REQUESTS_FOR_OBJECTIVE:
        seen = phrases.counted(worst.requests, "request")
        return RuleState(
            "no_data", f"too few requests to evaluate {objective.name}: {seen} in {phrases.duration(worst.seconds)}"
        )
    seen = f"for {objective.name}, {in_words(objective, worst)} (budget: {phrases.percent(allowed)})"
    seen += f"; {note}" if (note := bucket_note(facts.window.budgets[objective.name])) else ""
    return (
        RuleState("pending", f"{seen}; this has not lasted long enough to fire")
        if worst.share >= _SLOW * allowed
        else seen
    )


_OF_LATENCY = ("first_token", "token_gap", "queue", "request")
_LIMITS = {name: panels.panel_of(f"{name}_seconds").against("under_seconds", "limit") for name in _OF_LATENCY}
_FAILED = tuple(panels.panel_of(name, is_optional=True) for name in ("http_server_errors", "failed"))

RULE = Rule(
    "objective_burn",
    title="Objective missed",
    noun="budget burn of the objective",
    defaults=RuleSettings(),
    assess=assess,
    is_worth_asking=lambda facts: facts.window.budgets,
    about_queues=("queue",),
    readout=Readout(_figures),
    charts=Charts(
        (*_FAILED, panels.FINISHED),
        {name: (limit, panels.WAITING, panels.RUNNING) for name, limit in _LIMITS.items()},
    ),
    resolve_after_ms=60_000,
    is_periodic=True,
    needs_steps=("objectives",),
    yields=(
        Yield((Condition.DELAYS,), "explain", _OF_LATENCY),
        Yield((Condition.FAILURES,), "explain", ("errors",)),
    ),
)
