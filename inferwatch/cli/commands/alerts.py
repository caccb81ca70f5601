"""`inferwatch alerts` prints the findings on the alerts topic, or the open incidents."""

import logging
import sys
from contextlib import suppress
from itertools import chain
from pathlib import Path

import orjson

from detectors import phrases
from inferwatch.config import load_config
from inferwatch.incident import by_fault, counted_faults, fault_of
from inferwatch.terminal.findings import FindingPrinter
from streams.health_server import serve_health
from streams.history.filtering import IncidentFilter
from streams.kafka.bad_records import BadRecords
from streams.kafka.history import read_alerts
from streams.kafka.open_incidents import EXPIRY_MS, read_open
from streams.kafka.settings import KafkaSettings
from streams.notify.notice import check_finding
from streams.telemetry import Telemetry

log = logging.getLogger(__name__)


def run(
    follow: bool,
    only_open: bool,
    as_json: bool,
    listen: str | None,
    config_path: Path | None,
    since_ms: int | None,
    until_ms: int | None,
    models: tuple[str, ...],
    pods: tuple[str, ...],
    nodes: tuple[str, ...],
    **flags: object,
) -> None:
    wanted = IncidentFilter(since_ms, until_ms, models, pods, nodes)
    kafka, printer, telemetry = load_config(config_path, **flags).kafka, FindingPrinter(as_json), Telemetry()
    bad = BadRecords(telemetry)
    if only_open:
        _show_open(kafka, printer, bad, wanted)
    else:
        with suppress(KeyboardInterrupt), serve_health(listen, telemetry, "alerts"):
            for values in read_alerts(kafka, follow, bad, check_finding if as_json else _check_printable, wanted):
                telemetry.not_ready = None
                telemetry.beat()
                for value in values:
                    printer.show(orjson.dumps(orjson.loads(value)))
    bad.log_total()


def _show_open(kafka: KafkaSettings, printer: FindingPrinter, bad: BadRecords, wanted: IncidentFilter) -> None:
    found = read_open(kafka, bad, check_finding if printer.as_json else _check_printable)
    events = [event for event in found.events if wanted.matches([orjson.dumps(event)])]
    faults = by_fault(events, lambda event: fault_of(event["data"]))
    for event in chain.from_iterable(faults):
        printer.show(orjson.dumps(event))
    total = f"{counted_faults(len(faults), len(events))} open on {kafka.open_topic}."
    if left_out := len(found.events) - len(events):
        total += f" The filters left out {phrases.counted(left_out, 'open incident')}."
    print(total, file=sys.stderr if printer.as_json else None)
    if found.expired:
        log.warning(
            "left out %s that no worker has confirmed for %s; check that the workers are running and are not behind",
            phrases.counted(len(found.expired), "incident"),
            phrases.duration(EXPIRY_MS / 1000),
        )


def _check_printable(value: bytes) -> None:
    """Raises ValueError unless the value is a finding that also has the fields that only the terminal needs."""
    check_finding(value)
    event = orjson.loads(value)
    data = event["data"]
    texts = [event.get("subject"), event["time"], data.get("resolution") if data["status"] == "resolved" else ""]
    if not all(isinstance(text, str) for text in texts) or not {"likely_causes", "recommendations"} <= data.keys():
        raise ValueError("it cannot be printed")
