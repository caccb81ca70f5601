"""`inferwatch check` watches pods for a short time, and gives its verdict in the exit status."""

import logging
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from detectors import phrases
from detectors.diagnosis import probes
from detectors.diagnosis.engine_state import yields_nothing
from detectors.errors import describe_failures
from detectors.fleet import Fleet
from detectors.incidents.findings import Finding
from detectors.window.pod import PodHistory
from inferwatch.cli.commands.service import run_until_stopped
from inferwatch.cli.commands.sources import create_scraper
from inferwatch.cli.exits import DETECTOR_ERROR
from inferwatch.cli.unmatched import Unmatched
from inferwatch.config import import_detectors, load_config
from inferwatch.terminal.findings import FindingPrinter
from inferwatch.terminal.text import printable
from streams.judging import encode_finding, judge_record
from streams.telemetry import Telemetry

log = logging.getLogger(__name__)

HEALTHY, FINDINGS, UNSURE = 0, 1, 2
_MIN_ROUNDS = 3
# The check may run this much longer if a rule is pending when its time is up.
_OVERTIME_MS = 30_000


def run(urls: Sequence[str], duration_ms: int, as_json: bool, config_path: Path | None, **flags: object) -> int:
    config, telemetry = load_config(config_path, **flags), Telemetry()
    import_detectors(config.rules)
    scraper, fleet, printer = create_scraper(config, urls, telemetry), Fleet(config.rules), FindingPrinter(as_json)
    findings: list[Finding] = []
    errors: dict[str, str] = {}
    unmatched = Unmatched(config.rules, scraper)
    watched_ms, is_complete = -scraper.interval_ms, False

    async def check() -> None:
        nonlocal watched_ms, is_complete
        async with scraper:
            log.info("checking %d target(s) for %s", len(scraper.targets), phrases.duration(duration_ms / 1000))
            async for rounds in scraper.rounds():
                for judged in (judge_record(fleet, round_, telemetry) for round_ in rounds):
                    findings.extend(judged.findings)
                    errors.update(judged.errors)
                    for finding in judged.findings:
                        printer.show(encode_finding(finding))
                unmatched.follow(rounds)
                watched_ms += scraper.interval_ms
                if watched_ms < (_MIN_ROUNDS - 1) * scraper.interval_ms:
                    continue
                is_unsettled = not findings and any(_suspicions(fleet))
                is_hopeless = not any(pod.has_answered and (pod.engines or not pod.problem) for pod in _pods(fleet))
                if is_complete := is_hopeless or watched_ms >= duration_ms + is_unsettled * _OVERTIME_MS:
                    return

    run_until_stopped(check, telemetry)
    status, verdict = _verdict(fleet, findings, phrases.duration(max(0, watched_ms) / 1000), is_complete)
    if errors:
        known = f"{verdict} There may be more" if status == FINDINGS else "Cannot tell"
        status, verdict = DETECTOR_ERROR, f"{known}, because {describe_failures(errors)}."
    print(printable(verdict), file=sys.stderr if as_json else sys.stdout)
    return status


def _verdict(fleet: Fleet, findings: list[Finding], watched: str, is_complete: bool) -> tuple[int, str]:
    faults = [each for each in findings if each.status == "firing" and each.rule != "telemetry_gap"]
    if faults:
        rules = phrases.listed(list(dict.fromkeys(finding.rule for finding in faults)))
        return FINDINGS, f"Not healthy: {phrases.counted(len(faults), 'incident')} in {watched} ({rules})."
    if doubts := [*_blind_spots(fleet), *_suspicions(fleet)]:
        more = f"; and {len(doubts) - 3} more" if len(doubts) > 3 else ""
        return UNSURE, f"Cannot tell after {watched}: {'; '.join(doubts[:3])}{more}."
    if not is_complete:
        return UNSURE, f"Cannot tell: stopped after {watched}."
    pods = [pod for pod in _pods(fleet) if pod.kind == "model"]
    idle = [
        pod.name
        for pod in pods
        if all(engine.progressed_at_ms is None and not engine.has_answered_probe for engine in pod.engines.values())
    ]
    note = f" No request was served by {phrases.listed(idle)}, so a hang there would not be detected." if idle else ""
    return HEALTHY, f"Healthy: no finding on {phrases.counted(len(pods), 'pod')} in {watched}.{note}"


def _pods(fleet: Fleet) -> list[PodHistory]:
    return [pod for group in fleet.groups.values() for pod in group.window.expected if not pod.terminating]


def _blind_spots(fleet: Fleet) -> Iterator[str]:
    pods = _pods(fleet)
    if not any(pod.kind == "model" for pod in pods):
        yield "no target is a model server"
    yield from (f"{key} has no pods left" for key, group in fleet.groups.items() if not group.window.pods)
    for pod in pods:
        if pod.problem:
            yield f"{pod.name}: {pod.problem.detail}{phrases.kubernetes_note(pod)}"
        elif any(not engine.counters for engine in pod.engines.values()):
            yield f"{pod.name} has no progress counter"


def _suspicions(fleet: Fleet) -> Iterator[str]:
    for pod in _pods(fleet):
        if pod.problem and pod.engines:
            yield f"{pod.name} has stopped answering"
        elif pod.is_unready and not pod.problem:
            yield f"{pod.name} is unready"
        elif any(map(yields_nothing, pod.engines.values())):
            yield f"{pod.name} has requests but has generated no tokens recently"
        elif (probed := probes.probe_state([pod])) and probed.state == "pending":
            yield probed.reason
        elif pod.series and min(pod.series.waiting[-3:]) > max(pod.series.waiting[0], 2):
            yield f"{pod.name} has a new queue of {pod.series.waiting[-1]:.0f} requests"
    for key, group in fleet.groups.items():
        yield from (f"{t.rule} is suspected in {key}" for t in group.incidents.tracks if t.diagnosis is None)
