"""`inferwatch status` prints each group's status from the status topic."""

import logging
import time
from pathlib import Path

from detectors import phrases
from inferwatch.config import load_config
from inferwatch.terminal.findings import FindingPrinter
from inferwatch.terminal.status_view import name_of, show_statuses
from streams.errors import InputError
from streams.kafka.bad_records import BadRecords
from streams.kafka.statuses import read_statuses

log = logging.getLogger(__name__)

_STALE_SECONDS = 180


def run(models: tuple[str, ...], as_json: bool, config_path: Path | None, **flags: object) -> None:
    kafka, bad = load_config(config_path, **flags).kafka, BadRecords()
    dated = read_statuses(kafka, bad)
    found = [each.status for each in dated]
    bad.log_total()
    if not found:
        raise InputError(f"{kafka.status_topic} holds no status; check that `inferwatch detect` runs and gets samples")
    if not (wanted := [status for status in found if not models or status.group["model"] in models]):
        raise InputError(
            f"no group serves that model; the groups are {phrases.listed(sorted(map(name_of, found)), 20)}"
        )
    show_statuses(wanted, FindingPrinter(as_json))
    old = {status.id for status, sampled_at_ms in dated if time.time() - sampled_at_ms / 1000 > _STALE_SECONDS}
    if stale := [each for each in wanted if each.id in old]:
        names, age = phrases.listed(sorted(map(name_of, stale))), phrases.duration(_STALE_SECONDS)
        log.warning("the status of %s is over %s old; check the scraper and the workers", names, age)
