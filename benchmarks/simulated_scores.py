"""Plays a simulated run to the detectors, and scores what they find."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.simulated_runs import Run
from detectors.fleet import Fleet
from detectors.incidents.findings import Finding
from detectors.samples import Problem, Round, Scraper
from detectors.settings import Settings
from detectors.verdicts import SEVERITIES
from inferwatch.simulator.exporter import cache_config_of, sample_of
from inferwatch.simulator.faults.fault import Fault
from inferwatch.simulator.scenario import START_SECONDS, Scenario
from inferwatch.simulator.world import MODEL, SimulatedTarget
from streams.parsing.reading import Reading
from streams.parsing.target_reader import TargetReader
from streams.scraping.grouping import GroupLabels, RoundBuilder, Scrape
from streams.scraping.targets import ScrapeSettings

_CAUSE_SETTLES_SECONDS = 30
_READER = TargetReader((), ScrapeSettings().card_resources)


class FalseAlarm(NamedTuple):
    rule: str
    worst_severity: str
    text: str


@dataclass
class Score:
    run: Run
    pod_hours: float = 0.0
    # From the fault's start to its incident, or None if there was none while it lasted.
    delay_seconds: float | None = None
    has_right_cause: bool = False
    closed_early: bool = False
    causes: list[str] = field(default_factory=list)
    false_alarms: list[FalseAlarm] = field(default_factory=list)


def rounds_of(scenario: Scenario, score: Score | None = None) -> Iterator[Round]:
    builder = RoundBuilder(GroupLabels(), Scraper("simulation", "0"), scenario.interval_seconds * 1000)
    for sequence, (second, targets, departed) in enumerate(scenario.scrapes()):
        if score:
            score.pod_hours += sum(target.pod is not None for target in targets) * scenario.interval_seconds / 3600
        for target in departed:
            builder.remove(builder.pod_id(target.name, target.labels))
        scrapes = [Scrape(target.name, target.labels, _read(target)) for target in targets]
        yield from builder.build((START_SECONDS + second) * 1000, sequence, scrapes)


def play(scenario: Scenario, score: Score) -> Iterator[Finding]:
    fleet = Fleet(Settings())
    for round_ in rounds_of(scenario, score):
        outcome = fleet.on_round(round_)
        for _, error in outcome.failures:
            raise error
        yield from outcome.findings


def _read(target: SimulatedTarget) -> Reading | Problem:
    if target.render is None:
        return Problem("refused", "connection refused")
    if target.pod and target.pod.has_engine_metrics:
        return Reading({MODEL: sample_of(target.pod)}, cache_config=cache_config_of(target.pod))
    return _READER.read(target.render(), None)


def second_of(finding: Finding) -> float:
    return finding.time_ms / 1000 - START_SECONDS


def score_run(run: Run) -> Score:
    scenario, score = run.scenario(), Score(run)
    fault, truth = scenario.fault, scenario.truth()
    incidents: dict[str, list[Finding]] = {}
    for finding in play(scenario, score):
        incidents.setdefault(finding.incident_id, []).append(finding)
    repeats: Counter[object] = Counter()
    for events in incidents.values():
        first = events[0]
        second, pod = second_of(first), (first.diagnosis.culprit or first.subject).pod
        worst = max((event.diagnosis.severity for event in events), key=SEVERITIES.index)
        # That a stall comes back shows only once it has, so the first may have been an incident of its own.
        if _is_first_of_its_kind(scenario, events, repeats):
            continue
        repeats[first.rule, first.subject] += 1
        # A consequence may come twice, as the truth files have it. The fault itself must be one incident.
        is_the_fault = fault and first.rule in (fault.rule, *fault.other_rules) and second <= scenario.end
        is_flapping = repeats[first.rule, first.subject] > (1 if is_the_fault else 2)
        expected = truth["expect"][0] if truth["expect"] and score.delay_seconds is None else {}
        is_loud_enough = SEVERITIES.index(worst) >= SEVERITIES.index(expected.get("min_severity", worst))
        if (
            expected
            and is_the_fault
            and is_loud_enough
            and expected.get("pod", pod) == pod
            and second >= scenario.start
        ):
            _score_found(score, scenario, events)
            is_false = SEVERITIES.index(worst) > SEVERITIES.index(expected.get("max_severity", worst))
        else:
            is_allowed = any(entry["rule"] == first.rule and second >= entry["from_s"] for entry in truth["allow"])
            is_false = is_flapping or not is_allowed
        if is_false:
            text = f"{first.diagnosis.cause} at {second:.0f} s: {first.diagnosis.summary}"
            score.false_alarms.append(FalseAlarm(first.rule, worst, text))
    return score


def _is_first_of_its_kind(scenario: Scenario, events: list[Finding], repeats: Counter[object]) -> bool:
    fault, last = scenario.fault, events[-1]
    if fault is None or last.rule != fault.rule or repeats["first"] or last.diagnosis.cause == fault.cause:
        return False
    is_early = (
        last.status == "resolved" and scenario.start <= second_of(last) < scenario.start + fault.cause_after_seconds
    )
    repeats["first"] += is_early
    return is_early


def _score_found(score: Score, scenario: Scenario, events: list[Finding]) -> None:
    fault, opened = scenario.fault, second_of(events[0])
    assert fault is not None
    score.delay_seconds = opened - scenario.start
    has_recovered = events[-1].resolution == "recovered" and second_of(events[-1]) < scenario.end
    score.closed_early = has_recovered and not fault.lead_seconds
    # As it stands once it has settled, and for as long as the fault then lasts.
    settles_at = min(scenario.end, max(opened + _CAUSE_SETTLES_SECONDS, scenario.start + fault.cause_after_seconds))
    settled = max(index for index, event in enumerate(events) if second_of(event) <= settles_at)
    judged = [event for event in events[settled:] if second_of(event) <= scenario.end]
    score.causes = [event.diagnosis.cause for event in judged]
    score.has_right_cause = all(_names_the_cause(fault, event) for event in judged)


def _names_the_cause(fault: Fault, finding: Finding) -> bool:
    said = finding.diagnosis
    if fault.bottleneck:
        return said.bottleneck == fault.bottleneck
    says_it = re.search(fault.says, said.summary, re.IGNORECASE) is not None
    if finding.rule in fault.other_rules:
        return says_it
    return fault.cause in (None, said.cause) and (says_it or bool(fault.other_rules))
