"""The one call by which every command hands a round to the detectors."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import orjson

from detectors.admission import Dropped
from detectors.errors import message_of
from detectors.fleet import Fleet
from detectors.group import Outcome
from detectors.incidents.findings import Finding
from detectors.samples import Round
from detectors.window.hours import Hour
from streams import wire
from streams.telemetry import Telemetry

log = logging.getLogger(__name__)

# Why a round was not evaluated, and the level at which that is logged.
_WHY_DROPPED: dict[Dropped, tuple[int, str]] = {
    "unconfirmed_time": (
        logging.WARNING,
        "it is the first after a gap or a jump in time. Detection resumes once the next scrape confirms the time",
    ),
    "too_many_groups": (logging.WARNING, "the limit on the number of groups is reached, so this group is not watched"),
    "duplicate": (logging.DEBUG, "it is a duplicate of a scrape that has already arrived"),
    "late": (logging.DEBUG, "it is late: a scrape that is at least as new has already arrived"),
    "standby": (logging.DEBUG, "that scraper is a standby, and another scraper's samples are in use"),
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
        level, reason = _WHY_DROPPED[outcome.dropped]
        message = 'skipped one scrape of the group %s by the scraper "%s", because %s'
        log.log(level, message, round_.group, round_.scraper.id, reason)
    else:
        telemetry.rounds.inc()


def encode_finding(finding: Finding) -> bytes:
    """Encodes a finding. The alerts topic and --json both use these bytes."""
    return orjson.dumps(finding.to_event())
