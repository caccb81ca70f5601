"""A group's size keeps going up and down."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import Annotated

from annotated_types import Ge, Le

from detectors import panels, phrases, readouts
from detectors.diagnosis.facts import Facts
from detectors.panels import Charts
from detectors.readouts import Readout, Requirement
from detectors.rule import Context, Rule, RuleSettings
from detectors.verdicts import FINE, GROUP, Advice, Assessment, Diagnosis, RuleState, evidence
from detectors.window.group import Window


@dataclass(frozen=True)
class Settings(RuleSettings):
    max_changes: Annotated[int, Ge(1), Le(250)] = 10


_ADVICE = Advice(
    ("The autoscaler follows a signal that swings faster than a pod can load its model.",),
    (
        "Lengthen the autoscaler's stabilization window, or raise its minimum replicas. The metric "
        "inferwatch_group_queued_minutes shows whether the minimum is high enough.",
    ),
)


def assess(facts: Facts, settings: Settings, context: Context) -> Assessment:
    window = facts.window
    changes = window.sizes.changes
    reversals = _reversals(window)
    # A large group that follows the time of day changes often too, but in one direction.
    if len(changes) <= settings.max_changes or reversals < settings.max_changes / 2:
        return {GROUP: FINE} if window.answering else {}
    seconds = (window.now_ms - changes[0][0]) / 1000
    summary = (
        f"{window.group} has been scaled {len(changes)} times in {phrases.duration(seconds)}, "
        f"changing direction {reversals} times"
    )
    numbers = evidence(changes=len(changes), reversals=reversals, pods=window.sizes.size, window_seconds=seconds)
    return {GROUP: Diagnosis("size_changes", summary, numbers, _ADVICE, changes[0][0], "info")}


def _reversals(window: Window) -> int:
    return sum((before > 0) != (after > 0) for (_, before), (_, after) in pairwise(window.sizes.changes))


def _figures(facts: Facts, settings: Settings) -> RuleState:
    changes, turns = len(facts.window.sizes.changes), phrases.counted(_reversals(facts.window), "time")
    return readouts.against_threshold(
        f"the group was scaled {phrases.counted(changes, 'time')} in the last 2 h",
        f"over {settings.max_changes}",
        changes > settings.max_changes,
        Requirement(f"scaling has changed direction {turns} ({ceil(settings.max_changes / 2)} needed)"),
    )


RULE = Rule(
    "replica_flapping",
    title="Replica count flapping",
    noun="flapping of the replica count",
    defaults=Settings(),
    assess=assess,
    is_worth_asking=lambda facts: facts.window.sizes.changes,
    stands_alone=True,
    readout=Readout(_figures, (readouts.answers,)),
    charts=Charts((panels.SIZE, panels.RUNNING)),
    resolve_after_ms=600_000,
    is_periodic=True,
)
