"""`inferwatch scrape` writes the pods' samples to the samples topic."""

from collections.abc import Sequence
from pathlib import Path

from detectors.samples import Round
from inferwatch.cli.commands.record import recording_aside
from inferwatch.cli.commands.service import run_until_stopped
from inferwatch.cli.commands.sources import create_source, keys_read_by, keys_taken_up_by, update_source
from inferwatch.cli.reloading import Reloader, with_own_rules
from inferwatch.cli.unmatched import Unmatched
from inferwatch.config import Config, load_config
from streams.publish.service import scrape_into_kafka
from streams.recordings.writer import Destination
from streams.scraping.scraper import FleetScraper
from streams.telemetry import Telemetry


def run(
    urls: Sequence[str], destination: Destination | None, listen: str | None, config_path: Path | None, **flags: object
) -> None:
    config = load_config(config_path, **flags)
    telemetry = Telemetry(config.scrape.interval_seconds)
    source = create_source(config, urls, telemetry, bool(flags["prometheus"] or flags["match"]))
    unmatched = Unmatched(config.rules, source, config.notifiers)

    def on_rounds(rounds: list[Round]) -> None:
        record(rounds)
        unmatched.follow(rounds)

    def take_up(new: Config) -> None:
        update_source(source, new, urls)
        unmatched.expect(new.rules if isinstance(source, FleetScraper) else with_own_rules(new.rules, config.rules))

    async def scrape() -> None:
        await scrape_into_kafka(
            source, config.kafka, round(config.scrape.buffer_megabytes * 2**20), telemetry, on_rounds
        )

    reads = ["kafka", "scrape.buffer_megabytes", *keys_read_by(source)]
    reloader = Reloader(config, config_path, flags, reads=reads, takes_up=keys_taken_up_by(source), apply=take_up)
    with recording_aside(destination) as record:
        run_until_stopped(scrape, telemetry, listen, reloader)
