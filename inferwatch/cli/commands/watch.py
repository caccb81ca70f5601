"""`inferwatch watch` runs the scraper, the detectors and the notifiers in one process."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path

from detectors.incidents.findings import rfc3339
from inferwatch.cli.commands.record import recording_aside
from inferwatch.cli.commands.service import run_until_stopped
from inferwatch.cli.commands.sources import create_source, keys_read_by, keys_taken_up_by, update_source
from inferwatch.cli.persistent_fleet import PersistentFleet
from inferwatch.cli.reloading import Reloader, change_rules, with_own_rules
from inferwatch.cli.unmatched import Unmatched, warn_of_unrouted_labels
from inferwatch.config import Config, import_detectors, load_config
from inferwatch.history.store import History
from inferwatch.terminal.findings import FindingPrinter
from inferwatch.terminal.fleet_view import live_view
from inferwatch.terminal.outputs import outlive_standard_output
from streams.judging import Judged, judge_record
from streams.notify.direct import notifying
from streams.notify.notice import Notice
from streams.notify.registry import create_receivers
from streams.notify.silence_store import FolderSilences, Silences
from streams.recordings.writer import Destination
from streams.scraping.scraper import FleetScraper
from streams.state.folder import StateFolder
from streams.telemetry import Telemetry
from streams.wire import Tick

log = logging.getLogger(__name__)


def run(
    urls: Sequence[str],
    destination: Destination | None,
    state_path: Path | None,
    address: str | None,
    as_json: bool,
    listen: str | None,
    config_path: Path | None,
    **flags: object,
) -> None:
    config = load_config(config_path, **flags)
    import_detectors(config.rules)
    receivers = create_receivers(config.notifiers, config.rules)
    warn_of_unrouted_labels(config)
    telemetry = Telemetry(config.scrape.interval_seconds)
    source = create_source(config, urls, telemetry, bool(flags["prometheus"] or flags["match"]))
    if receivers or listen or destination or address:
        outlive_standard_output(may_wait=not receivers)
    folder = StateFolder(state_path) if state_path else None
    silences, console = FolderSilences(folder) if folder else Silences(), None
    history = History(state_path) if folder or address else None
    if address:
        from inferwatch.cli.watch_console import WatchConsole  # Importing the console takes a second and 40 MB.

        console = WatchConsole(address, config, silences, telemetry, history=history)
    rules = console.linked(config.rules) if console else config.rules
    persistent = PersistentFleet(folder, rules, source)
    if history and folder:
        history.resume(folder, known := [Notice(encoded, time.time()) for encoded in persistent.known_events])
        if console:
            console.feed.resume(known)
    fleet, printer = persistent.fleet, FindingPrinter(as_json)
    unmatched = Unmatched(config.rules, source, config.notifiers)

    def take_up(new: Config) -> None:
        nonlocal rules
        create_receivers(new.notifiers, new.rules)  # This refuses a config with which a restart would fail.
        import_detectors(new.rules)
        update_source(source, new, urls)
        rules = new.rules if isinstance(source, FleetScraper) else with_own_rules(new.rules, rules)
        rules = console.linked(rules) if console else rules

    def follow_rules() -> None:
        """Switches to reloaded rules. A round that began before the SIGHUP is still judged by the old rules."""
        if rules is not fleet.settings and (not isinstance(source, FleetScraper) or source.thresholds == rules.watched):
            change_rules(fleet, rules)
            unmatched.expect(rules)

    async def watch() -> None:
        async with source, notifying(receivers, telemetry, silences, folder, persistent.known_events) as notify:

            def tell(encoded: bytes) -> None:
                if console:  # The console gets the event first, because the notification links to it.
                    console.feed.take_event(encoded)
                elif history:
                    history.add_event(Notice(encoded, time.time()))
                notify(encoded)
                printer.show(encoded)

            def publish(results: Sequence[Judged]) -> None:
                if history:  # The hours are stored first, because the state that is saved next no longer holds them.
                    history.add_hours(hour for each in results for hour in each.hours)
                persistent.publish([finding for each in results for finding in each.findings], tell)
                if history:
                    history.follow(fleet)
                if listen:
                    telemetry.show_groups(fleet.groups.values(), fleet.settings)
                if console:
                    console.feed.take_fleet(fleet)

            def tick(redraw: Callable[[str], None]) -> None:
                """Advances time while no rounds arrive, so that the detectors can report the gap."""
                now = Tick(1, round(time.time() * 1000))
                record(now)
                publish([judge_record(fleet, now, telemetry)])
                redraw(f"inferwatch {rfc3339(now.time_ms // 1000 * 1000)}")

            if isinstance(source, FleetScraper):
                log.info("watching %d target(s) every %g s", len(source.targets), config.scrape.interval_seconds)
            else:
                log.info("watching what %s scrapes", source.name)
            persistent.print_missed(printer.show)
            with live_view(printer, fleet) as redraw:
                if not isinstance(source, FleetScraper):
                    source.on_blind = partial(tick, redraw)
                try:
                    async for rounds in source.rounds():
                        record(rounds)
                        follow_rules()
                        publish([judge_record(fleet, round_, telemetry) for round_ in rounds])
                        unmatched.follow(rounds)
                        if console:
                            console.feed.end_interval(rounds)
                        elif history:
                            for round_ in rounds:
                                history.add_round(round_)
                        telemetry.not_ready = None
                        redraw(f"inferwatch {rfc3339(rounds[0].time_ms) if rounds else ''}")
                except asyncio.CancelledError:
                    persistent.save()  # Only a clean stop saves. An error may have left a round half judged.
                    if history:
                        history.add_hours(fleet.open_hours())
                    raise

    reads = ["notifiers", "console", *keys_read_by(source)]
    takes_up = [
        "rules",
        "models",
        "objectives",
        "links",
        *([] if console else ["console.url"]),
        *keys_taken_up_by(source),
    ]
    reloader = Reloader(config, config_path, flags, reads=reads, takes_up=takes_up, apply=take_up)
    with (
        recording_aside(destination) as record,
        closing(history) if history else nullcontext(),
        console.running() if console else nullcontext(),
    ):
        run_until_stopped(watch, telemetry, listen, reloader)
