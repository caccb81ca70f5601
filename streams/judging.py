"""The one call by which every command hands a round to the detectors."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import orjson

from detectors.errors import message_of
from detectors.fleet import Fleet
from detectors.group import Outcome
from detectors.incidents.findings import Finding
from detectors.samples import Round
from detectors.window.hours import Hour
from streams import wire
from streams.telemetry import Telemetry

log = logging.getLogger(__name__)

_WORTH_A_WARNING = {
    "unconfirmed_time": "it is the first after a gap or a jump in time",
    "too_many_groups": "there are too many groups",
}
_reported_failures: set[tuple[str, type]] = set()


class Judged(NamedTuple):
    findings: list[Finding]
    is_admitted: bool = True
    # The error message of each rule or step that failed, by its name.
    errors: Mapping[str, str] = {}
    # The hours that this record has completed.
    hours: Sequence[Hour] = ()


def judge(fleet: Fleet, round_: Round, telemetry: Telemetry) -> list[Finding]:
    return judge_record(fleet, round_, telemetry).findings


def judge_record(fleet: Fleet, record: Round | wire.Tick | wire.GroupMoved, telemetry: Telemetry) -> Judged:
    if isinstance(record, wire.Tick):
        outcome = fleet.on_tick(record.time_ms)
    elif isinstance(record, wire.GroupMoved):
        outcome = fleet.on_group_moved(record.group, record.time_ms)
    else:
        outcome = fleet.on_round(record)
        _count_round(record, outcome, telemetry)
    for step, error in outcome.failures:
        telemetry.rule_failures.labels(step).inc()
        if (step, type(error)) not in _reported_failures:
            _reported_failures.add((step, type(error)))
            log.error(
                "%s failed on %s; the other rules and steps continue",
                step,
                getattr(record, "group", "a tick"),
                exc_info=error,
            )
    for finding in outcome.findings:
        telemetry.findings.labels(finding.rule, finding.status).inc()
    errors = {step: message_of(error) for step, error in outcome.failures}
    return Judged(outcome.findings, not outcome.dropped, errors, outcome.hours)


def _count_round(round_: Round, outcome: Outcome, telemetry: Telemetry) -> None:
    if outcome.dropped:
        telemetry.dropped_rounds.labels(outcome.dropped).inc()
        reason = _WORTH_A_WARNING.get(outcome.dropped)
        level, reason = (logging.WARNING, reason) if reason else (logging.DEBUG, outcome.dropped)
        log.log(level, "left out a round of scrapes of %s from %s: %s", round_.group, round_.scraper.id, reason)
    else:
        telemetry.rounds.inc()


def encode_finding(finding: Finding) -> bytes:
    """Encodes a finding. The alerts topic and --json both use these bytes."""
    return orjson.dumps(finding.to_event())
