"""The part of a group's status that is also in our metrics and the report: its room, objectives and rollout."""

from dataclasses import dataclass
from typing import NamedTuple

from detectors.diagnosis.facts import kept_total
from detectors.group import GroupDetector
from detectors.planning.burn import MIN_REQUESTS_FOR_OBJECTIVE, RECENT_MS, allowed_share, bucket_note, spent_in
from detectors.planning.capacity import Unknown, cap_of, serving_engines
from detectors.planning.headroom import headroom_of
from detectors.replicas import replicas_to_hold, size_of
from detectors.rollout import Rollout, rollout_of
from detectors.rules import saturation_forecast
from detectors.samples import INFRASTRUCTURE
from detectors.settings import Settings
from detectors.window.budgets import Objective, Signal


@dataclass(slots=True)
class Range:
    low: float
    estimate: float
    high: float


@dataclass(slots=True, kw_only=True)
class Capacity:
    # The arrival rate, which in an overload is higher than the rate served.
    requests_per_second: float | None = None
    # The limit of the whole group, in requests a second.
    limit: Range | None = None
    bound_by: str | None = None
    # What the limit rests on, or why it is not known.
    basis: str
    # The pods that serve now, and the pods that the group is meant to have, whether or not they answer.
    replicas: int | None = None
    size: int | None = None
    # None if the limit is not known and nothing is wrong. The advice is then to keep the size.
    replicas_needed: int | None = None
    # Whether an incident or partial data keeps `replicas_needed` above what the load alone would take.
    replicas_held: bool = False
    seconds_to_saturation: int | None = None
    # Running requests over the working engines' caps.
    occupancy: float | None = None
    prefix_hit_rate: float | None = None
    queued_minutes: float


@dataclass(slots=True)
class Attainment:
    name: str
    signal: Signal
    under_seconds: float | None
    target: float
    # The share attained in the last hour. The lower bound also counts as missed what lies in the limit's own bucket.
    attained: float | None = None
    attained_at_least: float | None = None
    requests: int = 0
    # The burn rate of the last five minutes. At 1 the budget is spent exactly.
    burn_rate: float | None = None
    note: str | None = None


class Figures(NamedTuple):
    capacity: Capacity
    objectives: list[Attainment]
    rollout: Rollout | None


def figures_of(group: GroupDetector, settings: Settings) -> Figures:
    objectives = [_attainment(group, each) for each in settings.objectives_of(group.window.group.model)]
    return Figures(_capacity(group), objectives, rollout_of(group.facts, group.incidents, settings))


def rounded(number: float | None, digits: int = 3) -> float | None:
    return None if number is None else round(number, digits)


def _capacity(group: GroupDetector) -> Capacity:
    window, rule = group.window, saturation_forecast.RULE
    found = Capacity(basis="no samples arrive", queued_minutes=round(window.queued.minutes, 3))
    if group.is_stale:
        return _with_replicas(found, group)
    room = headroom_of(group.facts, bool(group.incidents.open_for(rule.name)))
    demand, limit, seconds = room.requests_per_second, room.limit, room.seconds_to_saturation
    found.requests_per_second, found.replicas = rounded(demand), room.pods
    if isinstance(limit, Unknown):
        found.basis = limit.reason
    else:
        found.limit = Range(round(limit.low, 3), round(limit.estimate, 3), round(limit.high, 3))
        found.bound_by, found.basis = limit.bound_by, limit.basis
        found.seconds_to_saturation = None if seconds is None else round(seconds)
    engines = serving_engines(group.facts)
    if engines and (cap := cap_of(group.baselines.service, engines)):
        found.occupancy = rounded(sum(engine.series.running[-1] for engine in engines) / (cap * len(engines)))
    if total := kept_total(group.facts):
        found.prefix_hit_rate = rounded(total.hit_rate)
    return _with_replicas(found, group)


def _with_replicas(found: Capacity, group: GroupDetector) -> Capacity:
    window, sizing = group.window, group.baselines.service.sizing
    if window.group.role == INFRASTRUCTURE:
        return found
    found.size, to_hold = size_of(window, sizing), replicas_to_hold(window, sizing)
    # An incident can open between rounds, or in a round in which working out the advice raised.
    if group.is_stale or any(group.incidents.announced()) or (not found.limit and to_hold > found.size):
        found.replicas_needed = to_hold
    elif found.limit:
        found.replicas_needed = sizing.needed or found.size
    for_load = sizing.estimate if found.limit else 0
    found.replicas_held = for_load is not None and (found.replicas_needed or 0) > for_load
    return found


def _attainment(group: GroupDetector, objective: Objective) -> Attainment:
    found = Attainment(objective.name, objective.signal, objective.under_seconds, objective.target)
    budget, now_ms = group.window.budgets.get(objective.name), group.window.now_ms + group.silent_ms
    if budget is None or budget.objective != objective:
        return found
    hour, recent = spent_in(budget, now_ms), spent_in(budget, now_ms, RECENT_MS)
    found.requests, found.note = round(hour.requests), bucket_note(budget)
    if hour.total:
        found.attained = round(1 - hour.share, 5)
        found.attained_at_least = round(max(0.0, 1 - hour.share - hour.unsure / hour.total), 5)
    if recent.total and not group.is_stale:
        found.burn_rate = rounded(recent.share / allowed_share(objective), 2)
    if hour.requests < MIN_REQUESTS_FOR_OBJECTIVE:
        found.note = (
            "there are too few requests to evaluate this objective"
            if budget.tallies
            else "no pod has exported the series that this objective needs"
        )
    return found
