"""`inferwatch console` serves the web console, from Kafka or from replayed files."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from detectors import phrases
from detectors.group import GroupDetector
from detectors.samples import MAX_TIME_MS, Round
from inferwatch.cli.commands.service import run_until_stopped
from inferwatch.cli.reloading import Reloader
from inferwatch.config import Config, load_config
from inferwatch.console.kafka_feed import KafkaFeed
from inferwatch.console.local_feed import LocalFeed
from inferwatch.console.server import Listener, serving
from inferwatch.console.store import ConsoleStore
from inferwatch.replaying.judged_rules import JudgedRules
from inferwatch.replaying.session import Provenance, Replay, Selection, read_files
from inferwatch.terminal.findings import FindingPrinter
from inferwatch.terminal.progress import progress_bar
from streams.errors import InputError
from streams.judging import encode_finding
from streams.recordings.files import name_of
from streams.recordings.native import Entry
from streams.telemetry import Telemetry

_BEAT_SECONDS = 0.5


def run(
    files: Sequence[Path],
    address: str,
    until_ms: int | None,
    listen: str | None,
    config_path: Path | None,
    **flags: object,
) -> None:
    if files and (flags["brokers"] or flags["topic_prefix"]):
        raise InputError("give either recordings, or --brokers and --topic-prefix")
    if until_ms is not None and not files:
        raise InputError("--until can be used only with a recording")
    config, telemetry = load_config(config_path, **flags), Telemetry()
    listener = Listener(address, config.console)

    async def keep_health() -> None:
        while True:
            telemetry.beat()
            telemetry.not_ready = next(iter(store.problems()), None)
            await asyncio.sleep(_BEAT_SECONDS)

    with ExitStack() as stack:
        if files:
            store = replayed_store(files, Selection(until_ms=until_ms or MAX_TIME_MS), config, telemetry)
        else:
            store = stack.enter_context(closing(KafkaFeed(config, telemetry))).store
        stack.enter_context(serving(listener, store))
        reloader = Reloader(
            config,
            config_path,
            flags,
            reads=("kafka", "console", "rules", "models", "thresholds", "detectors", "objectives"),
        )
        run_until_stopped(keep_health, telemetry, listen, reloader)


def replayed_store(files: Sequence[Path], selection: Selection, config: Config, telemetry: Telemetry) -> ConsoleStore:
    feed = LocalFeed(config, phrases.listed([name_of(Path(each.name)) for each in files]), None, telemetry)
    store, provenance = feed.store, Provenance()
    store.is_recording, judged = True, JudgedRules(config.rules, provenance.blind_rules)

    def observe(round_: Round, group: GroupDetector | None) -> None:
        if group:
            feed.take_headroom(group)
            judged.observe(group)

    replay = Replay(config.rules, on_round=observe, on_hours=feed.history.add_hours)

    def kept(entries: Iterable[Entry]) -> Iterator[Entry]:
        for entry in entries:
            if isinstance(entry.record, Round):
                feed.take_round(entry.record)
            yield entry

    with progress_bar(FindingPrinter(False)) as on_progress:
        for finding in replay.findings(kept(selection.of(read_files(files, config, on_progress, provenance)))):
            feed.take_event(encode_finding(finding))
    store.take_statuses(
        dict.fromkeys(store.groups) | {each.id: each for each in replay.statuses(provenance.blind_rules)}
    )
    store.assumptions, store.blind_spots = provenance.assumptions, judged.blind_spots
    store.own_start_ms, store.own_time_ms = replay.first_ms, replay.last_ms
    return store
