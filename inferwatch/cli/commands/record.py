"""Writes recordings, for `inferwatch record` and for the --record option of other commands."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from detectors import phrases
from detectors.incidents.findings import rfc3339
from detectors.samples import Probe, Problem, Round
from inferwatch.cli.commands.service import run_until_stopped
from inferwatch.cli.commands.sources import create_scraper, create_source, keys_read_by, keys_taken_up_by, update_source
from inferwatch.cli.reloading import Reloader
from inferwatch.config import Config, load_config
from inferwatch.terminal.text import printable
from streams.errors import InputError
from streams.recordings.native import Entry
from streams.recordings.raw import encode_scrape
from streams.recordings.writer import Destination, RecordingWriter
from streams.scraping.scraper import FleetScraper
from streams.scraping.targets import Target
from streams.telemetry import Telemetry
from streams.wire import Tick

log = logging.getLogger(__name__)


def run(
    urls: Sequence[str],
    destination: Destination,
    is_raw: bool,
    duration_ms: int | None,
    since_ms: int | None,
    until_ms: int | None,
    listen: str | None,
    config_path: Path | None,
    **flags: Any,
) -> None:
    config, asks_for_prometheus = load_config(config_path, **flags), bool(flags["prometheus"] or flags["match"])
    is_cut = since_ms is not None or until_ms is not None or flags["brokers"] or flags["topic_prefix"]
    if is_cut and (urls or is_raw or duration_ms or asks_for_prometheus or since_ms is None):
        raise InputError(
            "recording from Kafka needs --since, and cannot be combined with URLs, --raw, --duration or --prometheus; "
            "for Prometheus's history use `inferwatch replay --prometheus URL --since TIME --record FILE`"
        )
    if is_raw and asks_for_prometheus:
        raise InputError("--raw saves the pods' whole /metrics responses, which Prometheus does not have")
    with closing(RecordingWriter(destination, is_raw)) as writer:
        if since_ms is not None:
            count = _cut(config, writer, since_ms, round(time.time() * 1000) if until_ms is None else until_ms)
        else:
            telemetry = Telemetry(config.scrape.interval_seconds)
            source = (
                create_scraper(config, urls, telemetry)
                if is_raw
                else create_source(config, urls, telemetry, asks_for_prometheus)
            )
            recorder = _Recorder(writer, duration_ms)
            if is_raw and isinstance(source, FleetScraper):
                source.on_outcome = recorder.keep_raw

            async def record() -> None:
                async with source:
                    log.info("recording to %s; press Ctrl-C to stop", destination.path)
                    async for rounds in source.rounds():
                        telemetry.not_ready = None
                        if recorder.add(rounds, is_raw):
                            return

            reloader = Reloader(
                config,
                config_path,
                flags,
                reads=keys_read_by(source),
                takes_up=keys_taken_up_by(source),
                apply=lambda new: update_source(source, new, urls),
            )
            run_until_stopped(record, telemetry, listen, reloader)
            count = recorder.rounds
    files = " … ".join(map(str, writer.paths)) or "no file"
    print(printable(f"Wrote {phrases.counted(count, 'round')} to {files}."), file=sys.stderr)


class _Recorder:
    def __init__(self, writer: RecordingWriter, duration_ms: int | None = None) -> None:
        self._writer, self._duration_ms = writer, duration_ms
        self._first_ms: int | None = None
        self._failure: InputError | None = None
        self.rounds = 0

    def keep_raw(
        self, time_ms: int, target: Target, outcome: str | Problem | None, probes: Sequence[Probe] | None
    ) -> None:
        try:
            listing, is_retired = target.listing_with_address, outcome is None and target.is_listed_by_hand
            line = encode_scrape(time_ms, target.name, target.labels, outcome, target.kind, listing, probes, is_retired)
            self._writer.write([line], time_ms)
        except InputError as error:
            self._failure = error  # Raised here, it would come out of the scraper's tasks wrapped in a group.

    def add_tick(self, tick: Tick) -> None:
        self._writer.write_entry(Entry(tick))
        self._writer.end_round(tick.time_ms)

    def add(self, rounds: list[Round], is_raw: bool = False) -> bool:
        """Records the rounds, and returns whether the recording has reached its duration."""
        if self._failure:
            raise self._failure
        if not rounds:
            return False
        for round_ in () if is_raw else rounds:
            self._writer.write_entry(Entry(round_))
        next_ms = rounds[-1].time_ms + rounds[-1].interval_ms
        self._writer.end_round(next_ms)
        self.rounds += len(rounds)
        self._first_ms = self._first_ms or rounds[0].time_ms
        return self._duration_ms is not None and next_ms - self._first_ms > self._duration_ms


@contextmanager
def recording_aside(destination: Destination | None) -> Iterator[Callable[[list[Round] | Tick], None]]:
    """Yields a function that records rounds or a tick. A full disk ends the recording, but not the monitoring."""
    writer = RecordingWriter(destination) if destination else None
    recorder = _Recorder(writer) if writer else None

    def add(records: list[Round] | Tick) -> None:
        nonlocal recorder
        try:
            if recorder and isinstance(records, Tick):
                recorder.add_tick(records)
            elif recorder and isinstance(records, list):
                recorder.add(records)
        except InputError as error:
            log.error("%s; going on without recording", error)
            recorder = None

    try:
        yield add
    finally:
        if writer:
            with suppress(InputError):
                writer.close()


def _cut(config: Config, writer: RecordingWriter, since_ms: int, until_ms: int) -> int:
    from streams.recordings.from_kafka import read_range

    count, latest_ms = 0, since_ms
    for entry in read_range(config.kafka, since_ms, until_ms):
        if entry.record.time_ms > latest_ms and writer.rotates:
            writer.end_round(latest_ms := entry.record.time_ms)
        count += isinstance(entry.record, Round)
        if count:  # A file that held only ticks would be of no use.
            writer.write_entry(entry)
    if not count:
        raise InputError(f"{config.kafka.samples_topic} has no rounds from {rfc3339(since_ms)} to {rfc3339(until_ms)}")
    return count
