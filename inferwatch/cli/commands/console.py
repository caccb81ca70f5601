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
from inferwatch.console.board import Board
from inferwatch.console.kafka_feed import KafkaFeed
from inferwatch.console.local_feed import LocalFeed
from inferwatch.console.server import Listener, serving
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
            telemetry.not_ready = next(iter(board.problems()), None)
            await asyncio.sleep(_BEAT_SECONDS)

    with ExitStack() as stack:
        if files:
            board = replayed_board(files, Selection(until_ms=until_ms or MAX_TIME_MS), config, telemetry)
        else:
            board = stack.enter_context(closing(KafkaFeed(config, telemetry))).board
        stack.enter_context(serving(listener, board))
        reloader = Reloader(
            config,
            config_path,
            flags,
            reads=("kafka", "console", "rules", "models", "thresholds", "detectors", "objectives"),
        )
        run_until_stopped(keep_health, telemetry, listen, reloader)


def replayed_board(files: Sequence[Path], selection: Selection, config: Config, telemetry: Telemetry) -> Board:
    feed = LocalFeed(config, phrases.listed([name_of(Path(each.name)) for each in files]), None, telemetry)
    board, provenance = feed.board, Provenance()
    board.is_recording, judged = True, JudgedRules(config.rules, provenance.blind_rules)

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
    board.take_statuses(
        dict.fromkeys(board.groups) | {each.id: each for each in replay.statuses(provenance.blind_rules)}
    )
    board.assumptions, board.blind_spots = provenance.assumptions, judged.blind_spots
    board.own_start_ms, board.own_time_ms = replay.first_ms, replay.last_ms
    return board
