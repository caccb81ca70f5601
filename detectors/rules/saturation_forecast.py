"""Demand has risen for minutes, and will soon reach what the group can serve."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from detectors import panels, phrases, readouts
from detectors.diagnosis.facts import Facts
from detectors.panels import Charts
from detectors.planning import capacity
from detectors.planning.capacity import Limit, Unknown, serving_pods
from detectors.planning.demand import Rise
from detectors.planning.headroom import Headroom, headroom_of
from detectors.readouts import Readout, Requirement
from detectors.relief import RELIEF
from detectors.rule import Condition, Context, Rule, RuleSettings, Yield
from detectors.scales import MOST, NEARLY_ALL, SLIGHT
from detectors.verdicts import (
    FINE,
    GROUP,
    SHARE_TO_STAY,
    UNCHANGED,
    Advice,
    Assessment,
    Bottleneck,
    Comparison,
    Diagnosis,
    RuleState,
    evidence,
)
from detectors.window.group import Window


@dataclass(frozen=True)
class Settings(RuleSettings):
    horizon_seconds: Annotated[float, Ge(60), Le(1800)] = 240.0
    # The share of their limit at which the replicas that are needed would run.
    utilization: Annotated[float, Ge(0.1), Le(1)] = 0.8


# A share of the limit. A rise that is further off may be a cycle's, and level off in time.
_NEAR_SHARE_TO_STAY = (1 - SLIGHT) * MOST
_HORIZONS_TO_STAY, _HORIZONS_TO_SERVE = 4, 2
# An uneven rise can pause for this long, and go on.
_LULL_MS, _NEAR_AT = 150_000, "near_at_ms"
_BINDS: dict[Bottleneck | None, str] = {
    "concurrency_cap": "the cap on running requests",
    "kv_cache": "the KV cache",
    "prefill": "the time spent on prompts",
}


def assess(facts: Facts, settings: Settings, context: Context) -> Assessment:
    window = facts.window
    open_as = context.open_now.get(GROUP)
    room = headroom_of(facts, open_as is not None)
    demand, limit, rise = room.requests_per_second, room.limit, room.rise
    if demand is None or not room.pods:
        return {}
    if isinstance(limit, Unknown):
        is_lower = open_as and open_as.comparison and demand < _NEAR_SHARE_TO_STAY * open_as.comparison.reference
        return {GROUP: FINE} if is_lower else {}
    # The level is a mean, and is slow to show that the demand has gone.
    if facts.baselines.service.demand[-1] < SHARE_TO_STAY * min(demand, limit.estimate):
        return {GROUP: FINE}
    share, horizons = (_NEAR_SHARE_TO_STAY, _HORIZONS_TO_STAY) if open_as else (MOST, 1)
    periods = rise.periods_until(NEARLY_ALL * limit.estimate) if rise and rise.level >= share * limit.estimate else None
    if rise and periods is not None and periods * window.period_ms <= 1000 * horizons * settings.horizon_seconds:
        context.remember(window, _NEAR_AT, [window.now_ms])
        return {GROUP: _describe(facts, settings, room, limit, rise, context)}
    if open_as and demand >= (1 - SLIGHT) * limit.estimate:
        context.remember(window, _NEAR_AT, [window.now_ms])
    is_lull = any(window.now_ms - at_ms <= _LULL_MS for at_ms in context.recall(window, _NEAR_AT))
    return {GROUP: UNCHANGED if is_lull and demand >= SHARE_TO_STAY * limit.estimate else FINE}


def replicas_named(window: Window) -> int:
    """Returns the size that the latest warning asks the group to have."""
    return round(max(Context(RULE.name, {}).recall(window, "replicas"), default=0))


def _describe(
    facts: Facts, settings: Settings, room: Headroom, limit: Limit, rise: Rise, context: Context
) -> Diagnosis:
    window, sizing = facts.window, facts.baselines.service.sizing
    period_seconds = window.period_ms / 1000
    seconds = max(0.0, limit.estimate - rise.level) / rise.per_period * period_seconds
    ahead_seconds = _HORIZONS_TO_SERVE * settings.horizon_seconds
    ahead = min(rise.peak, rise.level + rise.per_period * ahead_seconds / period_seconds)
    needed = room.replicas_for(max(ahead, room.requests_per_second or 0), settings.utilization) or 0
    # The status advises no fewer than these during an incident, and the two must agree.
    more = max(1, max(needed, sizing.needed, sizing.size) - room.pods)
    if GROUP not in context.open_now:
        context.remember(window, "replicas", [room.pods + more])
    binds, relief = _BINDS.get(limit.bound_by), limit.bound_by and RELIEF[limit.bound_by]
    verb, when = (
        ("will reach", f" in about {phrases.duration(seconds)}") if seconds >= period_seconds else ("is reaching", "")
    )
    set_by = f" (the limit is set by {binds})" if binds else ""
    summary = (
        f"Demand on {window.group} has risen from {phrases.rate(rise.start)} to {phrases.rate(rise.level)} requests/s "
        f"in {phrases.duration(rise.periods * period_seconds)}, and {verb} the group's limit of "
        f"{phrases.rate(limit.estimate)} requests/s{when}{set_by}: add {phrases.counted(more, 'replica')}"
    )
    scale = (
        f"Add {phrases.counted(more, 'replica')} now. If the rise goes on for "
        f"{phrases.duration(ahead_seconds)}, the group then runs at {settings.utilization:.0%} of its limit "
        "or less."
    )
    causes = (f"More requests arrive each minute. The limit is estimated from {limit.basis}.",)
    numbers = evidence(
        arrivals_per_second=rise.level,
        arrivals_gained_per_minute=rise.per_period * 60 / period_seconds,
        limit_requests_per_second=limit.estimate,
        limit_at_least_per_second=limit.low,
        limit_at_most_per_second=limit.high,
        seconds_to_saturation=round(seconds),
        replicas=room.pods,
        replicas_to_add=more,
    )
    return Diagnosis(
        limit.bound_by or "unknown",
        summary,
        numbers,
        Advice(causes, (scale, relief) if relief else (scale,)).worded(serving_pods(facts)[0].speaks.words),
        window.now_ms - rise.periods * window.period_ms,
        confidence="medium",
        comparison=Comparison(rise.level, limit.estimate),
    )


def _figures(facts: Facts, settings: Settings) -> str | RuleState:
    room = headroom_of(facts, False)
    demand, limit = room.requests_per_second, room.limit
    if isinstance(limit, Unknown):
        return RuleState(
            "warming_up" if limit.is_warming_up else "no_data", f"the group's limit is not known: {limit.reason}"
        )
    if demand is None:
        return RuleState("no_data", "no pod has recently exported a count of its requests")
    seen = f"demand is {demand / limit.estimate:.0%} of the limit of {phrases.rate(limit.estimate)} requests/s"
    if seconds := room.seconds_to_saturation:
        seen += f", and at this pace reaches the limit in {phrases.duration(seconds)}"
    return readouts.against_threshold(
        seen,
        f"{MOST:.0%}",
        demand >= MOST * limit.estimate,
        Requirement("demand is not rising steadily", room.rise is not None),
        Requirement(f"demand will not approach the limit within {phrases.duration(settings.horizon_seconds)}"),
    )


RULE = Rule(
    "saturation_forecast",
    title="Saturation ahead",
    noun="warning of saturation",
    defaults=Settings(),
    assess=assess,
    readout=Readout(_figures, (readouts.engines,)),
    charts=Charts((panels.DEMAND._replace(is_optional=False), panels.RUNNING, panels.CACHE, panels.WAITING)),
    resolve_after_ms=30_000,
    is_periodic=True,
    needs_steps=("capacity",),
    baselines=capacity.BASELINES,
    yields=(Yield((Condition.GROWING_QUEUE, Condition.LONG_QUEUE), "supersede"),),
    actions=dict.fromkeys((*filter(None, _BINDS), "unknown"), "add_replicas"),
)
