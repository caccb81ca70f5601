"""`inferwatch review` summarizes the faults and the usage in a range of time."""

import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlencode

import msgspec

from detectors.errors import describe_failures
from detectors.group import GroupDetector
from detectors.incidents.findings import rfc3339
from detectors.samples import MAX_TIME_MS, Round
from detectors.scales import HOUR_MS
from detectors.window.hours import Hour
from inferwatch.cli.exits import DETECTOR_ERROR
from inferwatch.cli.reports import check_report_path, write_report
from inferwatch.config import Config, load_config
from inferwatch.review.builder import DEFAULT_RANGE_MS, Scope, review_of
from inferwatch.review.model import Review
from inferwatch.review.text import lines_of
from streams.errors import InputError
from streams.notify.notice import Notice


def run(
    files: Sequence[Path],
    since_ms: int | None,
    until_ms: int | None,
    models: tuple[str, ...],
    state_path: Path | None,
    url: str | None,
    report: Path | None,
    overwrite: bool,
    as_json: bool,
    config_path: Path | None,
    **flags: object,
) -> int:
    asks_kafka, asks_prometheus = flags["brokers"] or flags["topic_prefix"], flags["prometheus"] or flags["match"]
    named = sum(map(bool, (files, state_path, url, asks_kafka, asks_prometheus)))
    if named > 1:
        raise InputError("give only one source: files, --state, --console, --prometheus, or --brokers")
    check_report_path(report, files, overwrite)
    config, end_ms = load_config(config_path, **flags), until_ms or round(time.time() * 1000)
    scope = Scope(since_ms or max(0, end_ms - DEFAULT_RANGE_MS), end_ms, models)
    if since_ms and since_ms >= end_ms and (until_ms or not files):
        raise InputError("--since must be before --until, and before now")
    errors: Mapping[str, str] = {}
    if files:
        review, errors = _replayed(files, Scope(since_ms or 0, until_ms or MAX_TIME_MS, models), config)
    elif asks_prometheus or (not named and config.prometheus.url and not config.kafka.model_fields_set):
        review, errors = _replayed(files, scope, config)
    elif state_path:
        review = _from_state(state_path, scope)
    else:
        review = _from_console(url, since_ms, until_ms, models, config) if url else _from_kafka(scope, config)
    print(msgspec.json.encode(review).decode() if as_json else "\n".join(lines_of(review)))
    if report:
        from inferwatch.review.page import render

        sys.stdout.flush()
        write_report(report, render(review))
    return DETECTOR_ERROR if errors else 0


@dataclass
class _ReplayedHistory:
    notices: list[Notice] = field(default_factory=list)
    parts: list[Hour] = field(default_factory=list)

    def events(self, since_ms: int, until_ms: int) -> list[Notice]:
        return self.notices

    def hours(self, since_ms: int, until_ms: int) -> list[Hour]:
        return self.parts


def _replayed(files: Sequence[Path], scope: Scope, config: Config) -> tuple[Review, Mapping[str, str]]:
    """Reviews a replay of the files from their start, or a replay of Prometheus if there are no files."""
    from inferwatch.replaying.judged_rules import JudgedRules
    from inferwatch.replaying.session import WARM_UP_MS, Provenance, Replay, Selection, read_files, read_prometheus
    from inferwatch.terminal.findings import FindingPrinter
    from inferwatch.terminal.progress import progress_bar
    from streams.judging import encode_finding

    since_ms, until_ms, models = scope
    selection = Selection(since_ms, until_ms, since_ms if files else since_ms % HOUR_MS + WARM_UP_MS, models)
    past, provenance = _ReplayedHistory(), Provenance()
    judged = JudgedRules(config.rules, provenance.blind_rules)

    def observe(round_: Round, group: GroupDetector | None) -> None:
        if group and judged.may_be_blind_to(round_.group):
            judged.observe(group)

    replay = Replay(config.rules, on_round=observe, on_hours=past.parts.extend)
    with progress_bar(FindingPrinter(False)) as on_progress:
        if files:
            entries = read_files(files, config, on_progress, provenance)
        else:
            entries = read_prometheus(selection, config, on_progress)
        past.notices += (Notice(encode_finding(each), 0) for each in replay.findings(selection.of(entries)))
    if files:
        first_ms = since_ms or replay.first_ms or replay.last_ms
        scope = Scope(first_ms, max(first_ms, replay.last_ms) if until_ms == MAX_TIME_MS else until_ms, models)
    gaps = [f"This review is incomplete, because {describe_failures(replay.errors)}."] if replay.errors else []
    if judged.blind_spots:
        rules = " and ".join(judged.blind_spots)
        gaps.append(f"There is not enough data to evaluate {rules}, so faults may have been missed.")
    return review_of(past, scope, gaps=gaps), replay.errors


def _from_state(path: Path, scope: Scope) -> Review:
    from inferwatch.history.store import History
    from streams.notify.silence_store import stored_records

    with closing(History(path, is_read_only=True)) as history:
        return review_of(history, scope, stored_records(path))


def _from_console(
    url: str, since_ms: int | None, until_ms: int | None, models: Sequence[str], config: Config
) -> Review:
    """Gets the review from a console. The console chooses the default range, because it may show a recording."""
    from inferwatch.cli.console_client import ConsoleClient

    times = {name: rfc3339(ms) for name, ms in (("since", since_ms), ("until", until_ms)) if ms}
    query = {**times, "model": models}
    return ConsoleClient(config.console, url).ask("GET", f"/review?{urlencode(query, doseq=True)}", Review)


def _from_kafka(scope: Scope, config: Config) -> Review:
    from inferwatch.console.kafka_feed import TopicArchive
    from streams.kafka.bad_records import BadRecords
    from streams.kafka.log_reader import read_latest
    from streams.kafka.topics import describe_topics
    from streams.notify.silence import decode_silence

    kafka, silences = config.kafka, []
    if describe_topics(kafka, [topic := kafka.silences_topic]):
        silences = read_latest(kafka, topic, lambda value, _: decode_silence(value), BadRecords(), "not a silence")
    return review_of(TopicArchive(kafka), scope, silences)
