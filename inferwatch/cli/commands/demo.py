"""`inferwatch demo` runs a simulated fleet through the real scraper and detectors, faster than real time.

With a console it runs fast only until it reaches the present, so that its times agree with those of silences.
"""

import asyncio
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text

from detectors.fleet import Fleet
from detectors.incidents.findings import rfc3339
from detectors.samples import Round
from inferwatch.cli.commands.service import run_until_stopped
from inferwatch.config import Config, import_detectors, load_config
from inferwatch.simulator.demo_script import HEAD_START_SECONDS, LENGTH_SECONDS, create_script
from inferwatch.simulator.exporter import render_pod
from inferwatch.simulator.server import serve_bodies
from inferwatch.terminal.findings import FindingPrinter
from inferwatch.terminal.fleet_view import live_view
from streams.judging import encode_finding, judge_record
from streams.notify.silence_store import Silences
from streams.scraping.scraper import FleetScraper
from streams.scraping.targets import ScrapeSettings, TargetAuth, TargetSettings, build_targets
from streams.telemetry import Telemetry

if TYPE_CHECKING:
    from inferwatch.cli.watch_console import WatchConsole
    from inferwatch.console.local_feed import LocalFeed

_INTERVAL_SECONDS = 5
_SPEED = 16  # This is slow enough for a person to read along.


def run(address: str | None, as_json: bool, config_path: Path | None) -> None:
    config, telemetry, console = load_config(config_path), Telemetry(), None
    import_detectors(config.rules)
    if address:
        from inferwatch.cli.watch_console import WatchConsole

        console = WatchConsole(address, config, Silences(), telemetry, "a simulated fleet")
        config = replace(config, rules=console.linked(config.rules))
    run_until_stopped(lambda: _play(config, FindingPrinter(as_json), telemetry, console), telemetry)


async def _play(config: Config, printer: FindingPrinter, telemetry: Telemetry, console: "WatchConsole | None") -> None:
    deployments, steps = create_script(is_endless=console is not None)
    fleet, statuses, step = Fleet(config.rules), Counter[str](), next(steps, None)
    start_seconds = int(time.time()) - (HEAD_START_SECONDS if console else 0)
    start_ms = start_seconds // _INTERVAL_SECONDS * _INTERVAL_SECONDS * 1000
    is_watched = printer.console.is_terminal and not printer.as_json
    all_seconds = count(0, _INTERVAL_SECONDS) if console else range(0, LENGTH_SECONDS + 1, _INTERVAL_SECONDS)

    def tell(text: str) -> None:
        if is_watched:
            printer.console.print(Text(text, "cyan"))
        else:
            print(text, file=sys.stderr if printer.as_json else sys.stdout, flush=True)

    pace = "starts a few minutes in the past" if console else "runs faster than real time"
    tell(f"This demo scrapes a simulated fleet over HTTP, and {pace}. The detectors see only the metrics.")
    bodies = {pod.name: partial(render_pod, each.model, pod) for each in deployments for pod in each.pods}
    async with serve_bodies(lambda name: bodies[name]()) as base_url:
        pods = [TargetSettings(url=f"{base_url}/{name}/metrics", name=name) for name in bodies]
        settings = ScrapeSettings(interval_seconds=_INTERVAL_SECONDS)
        async with FleetScraper(build_targets(pods, TargetAuth()), settings, config.groups, telemetry) as scraper:
            with live_view(printer, fleet) as redraw, ExitStack() as serving:
                for sequence, seconds in enumerate(all_seconds):
                    time_ms = start_ms + seconds * 1000
                    for deployment in deployments:
                        deployment.run_until(seconds)
                    rounds = await scraper.scrape_round(time_ms, sequence)
                    results = [judge_record(fleet, round_, telemetry) for round_ in rounds]
                    findings = [finding for each in results for finding in each.findings]
                    statuses.update(finding.status for finding in findings)
                    for encoded in map(encode_finding, findings):
                        printer.show(encoded)
                        if console:
                            console.feed.take_event(encoded)
                    if console:
                        console.feed.history.add_hours(hour for each in results for hour in each.hours)
                        _show_round(console.feed, fleet, rounds, is_past=seconds < HEAD_START_SECONDS)
                    if step and step.at_seconds == seconds:
                        step.act()
                        tell(f"{rfc3339(time_ms)} (simulation) {step.description}")
                        step = next(steps, None)
                    if console and seconds == HEAD_START_SECONDS:
                        # The port has been open from the start, so a browser that connected early has waited until now.
                        serving.enter_context(console.running())
                        tell(f"Open {console.url} to follow the fleet. Its three faults repeat until you press Ctrl-C.")
                    redraw(
                        f"inferwatch demo, simulated second {seconds}" + ("" if console else f" of {LENGTH_SECONDS}")
                    )
                    until_next = time_ms / 1000 + _INTERVAL_SECONDS - time.time()
                    await asyncio.sleep(until_next if console else _INTERVAL_SECONDS / _SPEED * is_watched)
    tell(
        f"{statuses['firing']} incidents found, {statuses['resolved']} resolved. "
        "To monitor your own pods, run: inferwatch watch http://HOST:8000"
    )


def _show_round(feed: "LocalFeed", fleet: Fleet, rounds: Sequence[Round], is_past: bool) -> None:
    if is_past:
        for group in fleet.groups.values():
            feed.take_headroom(group)
    else:
        feed.take_fleet(fleet)
    feed.end_interval(rounds)
