"""`inferwatch replay` runs files or Prometheus's history through the detectors."""

import logging
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import orjson

from detectors import phrases
from detectors.group import GroupDetector
from detectors.samples import MAX_TIME_MS, Round
from inferwatch.cli.exits import DETECTOR_ERROR
from inferwatch.cli.reports import check_report_path, write_report
from inferwatch.cli.unmatched import Unmatched
from inferwatch.config import Config, load_config
from inferwatch.incident import Incident, incidents
from inferwatch.replaying.comparison import compare
from inferwatch.replaying.judged_rules import JudgedRules
from inferwatch.replaying.session import Provenance, Replay, Selection, read_files, read_prometheus
from inferwatch.replaying.short_queues import ShortQueues
from inferwatch.report.page import Report
from inferwatch.terminal import incident_list
from inferwatch.terminal.findings import FindingPrinter
from inferwatch.terminal.logs import warnings_last
from inferwatch.terminal.progress import progress_bar
from inferwatch.terminal.status_view import show_statuses
from inferwatch.terminal.text import printable
from streams.errors import InputError
from streams.importing.unpacking import place_of_pipe
from streams.judging import encode_finding
from streams.kafka.settings import KafkaSettings
from streams.recordings.files import name_of
from streams.recordings.native import Entry
from streams.recordings.writer import Destination, RecordingWriter

log = logging.getLogger(__name__)

_LONGEST_PAUSE_MS = 60_000


@dataclass(frozen=True)
class _ReplayInput:
    """The input of a replay: the given files, or the config's Prometheus if there are no files."""

    files: Sequence[Path]
    selection: Selection
    provenance: Provenance = field(default_factory=Provenance)

    def read(self, config: Config, on_progress: Callable[[float], None] | None = None) -> Iterator[Entry]:
        if self.files:
            entries = read_files(self.files, config, on_progress, self.provenance)
        else:
            entries = read_prometheus(self.selection, config, on_progress)
        return self.selection.of(_checking_models(entries, config))

    @property
    def may_be_thin(self) -> bool:
        return self.provenance.form not in (None, "recordings")

    @property
    def title(self) -> str:
        return phrases.listed(
            [name_of(Path(file.name or file.resolve().name)) for file in self.files] or ["Prometheus"]
        )


def _checking_models(entries: Iterable[Entry], config: Config) -> Iterator[Entry]:
    """Passes the entries on, and warns of configured models that none of them has.

    It must run before the selection, because a model that --model leaves out is not misspelt. `Replay` checks the
    thresholds.
    """
    unmatched = Unmatched(replace(config.rules, thresholds=(), detectors=()))
    for entry in entries:
        if isinstance(entry.record, Round):
            unmatched.observe(entry.record)
        yield entry
    unmatched.warn()


def run(
    files: Sequence[Path],
    since_ms: int | None,
    until_ms: int | None,
    warmup_ms: int,
    models: tuple[str, ...],
    speed: float | None,
    other_config: Path | None,
    report: Path | None,
    record: Path | None,
    overwrite: bool,
    publish: bool,
    shows_status: bool,
    as_json: bool,
    config_path: Path | None,
    **flags: object,
) -> int:
    config = load_config(config_path, **flags)
    source = _ReplayInput(
        files, Selection(since_ms or 0, MAX_TIME_MS if until_ms is None else until_ms, warmup_ms, models)
    )
    _check_source(source, config, flags)
    if not publish and (flags["brokers"] or flags["topic_prefix"]):
        raise InputError("--brokers and --topic-prefix need --publish; to read Kafka, see `inferwatch record`")
    if (publish or other_config) and (report or record or shows_status or (publish and other_config)):
        raise InputError("--publish and --compare cannot be combined with each other, --report, --record or --status")
    _check_outputs(files, report, record, overwrite)
    if publish:
        _publish(_paced(source.read(config), speed, 0), config, load_config(config_path))
        return 0
    if other_config:
        errors = _compare(source, config, other_config, as_json)
    else:
        destination = Destination(record, overwrite) if record else None
        # Someone watches a paced replay as it runs, so its warnings are not held back.
        with nullcontext() if speed else warnings_last():
            errors = _replay(source, config, speed, report, destination, FindingPrinter(as_json), shows_status)
    return DETECTOR_ERROR if errors else 0


def _check_source(source: _ReplayInput, config: Config, flags: dict[str, object]) -> None:
    if source.files and (flags["prometheus"] or flags["match"]):
        raise InputError("give either files, or --prometheus and --match")
    if not source.files and not config.prometheus.url:
        raise InputError("give a recording or other files, - for standard input, or --prometheus URL --since 3h")
    if not source.files and not source.selection.since_ms:
        raise InputError("reading from Prometheus needs --since, such as --since 3h")
    if source.selection.since_ms >= source.selection.until_ms:
        raise InputError("--since must be before --until")


def _check_outputs(files: Sequence[Path], report: Path | None, record: Path | None, overwrite: bool) -> None:
    paths = [path.resolve() for path in (report, record) if path]
    if len({*paths}) < len(paths) or {*paths} & {file.resolve() for file in files}:
        raise InputError("--report and --record each need a file of their own, and cannot write over an input file")
    if record and record.exists() and {*record.resolve().parents} & {file.resolve() for file in files}:
        raise InputError(f"{record} lies in a folder that is being replayed, so --record cannot write over it")
    check_report_path(report, files, overwrite)


def _replay(
    source: _ReplayInput,
    config: Config,
    speed: float | None,
    report_path: Path | None,
    destination: Destination | None,
    printer: FindingPrinter,
    shows_status: bool,
) -> Mapping[str, str]:
    """Prints the findings and a summary, and returns the errors that rules and other steps raised."""
    judged, queues = JudgedRules(config.rules, source.provenance.blind_rules), ShortQueues()
    events: list[dict[str, Any]] = []
    report = Report(source.title, config.rules, judged, source.provenance.assumptions) if report_path else None

    def observe(round_: Round, group: GroupDetector | None) -> None:
        # A recording may have been made from incomplete data, so "no incidents" needs its caveats there too.
        if group and (report or source.may_be_thin or (not events and judged.may_be_blind_to(round_.group))):
            judged.observe(group)
        if group:
            queues.observe(group)
        if report:
            report.observe(round_, group)

    replay = Replay(config.rules, source.selection.since_ms, observe)
    with ExitStack() as stack:
        entries = source.read(config, stack.enter_context(progress_bar(printer)))
        if destination:
            entries = stack.enter_context(closing(RecordingWriter(destination))).writing(entries)
        for finding in replay.findings(_paced(entries, speed, source.selection.since_ms)):
            if not shows_status:
                printer.show(encode_finding(finding))
            events.append(finding.to_event())
            if report:
                report.add(events[-1])
    if shows_status:
        show_statuses(replay.statuses(source.provenance.blind_rules), printer)
    else:
        further = incident_list.short_queues(queues.finish())
        if source.may_be_thin:
            further += incident_list.rule_coverage(judged, source.provenance.form or "")
        lines = incident_list.summary(replay, incidents(events), judged, further)
        print(*lines, sep="\n", file=sys.stderr if printer.as_json else None, flush=True)
    if destination:
        print(printable(f"Wrote {destination.path}."), file=sys.stderr)
    if report and report_path:
        write_report(report_path, report.render())
    return replay.errors


def _paced(entries: Iterable[Entry], speed: float | None, from_ms: int) -> Iterator[Entry]:
    """Yields the entries at `speed` times the recorded pace. A long gap in the recording is cut short."""
    due, latest_ms = 0.0, None
    for entry in entries:
        time_ms = entry.record.time_ms
        if speed and time_ms >= from_ms:
            if latest_ms is None:
                due = time.monotonic()
            elif time_ms > latest_ms:
                due += min(time_ms - latest_ms, _LONGEST_PAUSE_MS) / 1000 / speed
                time.sleep(max(0, due - time.monotonic()))
            if latest_ms is None or not 0 <= latest_ms - time_ms <= _LONGEST_PAUSE_MS:
                latest_ms = time_ms
        yield entry


def _compare(source: _ReplayInput, config: Config, other_path: Path, as_json: bool) -> Mapping[str, str]:
    """Prints how another config changes the incidents, and returns the errors of both replays.

    The source is read twice, because the other config may read other series and form other groups.
    """
    other = replace(load_config(other_path), prometheus=config.prometheus, files=config.files)
    if other.groups != config.groups and source.files:
        log.warning("[groups] differs between the configs, but a native recording keeps its original groups")

    replays: list[Replay] = []

    def found(with_config: Config) -> list[Incident]:
        with progress_bar(FindingPrinter(as_json)) as on_progress:
            replays.append(replay := Replay(with_config.rules, source.selection.since_ms))
            return incidents(finding.to_event() for finding in replay.findings(source.read(with_config, on_progress)))

    with tempfile.TemporaryDirectory() as folder:
        source = replace(source, files=[_rereadable(file, Path(folder, str(n))) for n, file in enumerate(source.files)])
        changes = compare(found(config), found(other))
    for change in changes if as_json else ():
        before, after = (incident and incident.events for incident in (change.before, change.after))
        print(orjson.dumps({"change": change.kind, "before": before, "after": after}).decode())
    errors = replays[0].errors | replays[1].errors
    lines = [*incident_list.comparison(changes, str(other_path)), *incident_list.incompleteness(errors)]
    print(*lines, sep="\n", file=sys.stderr if as_json else None)
    return errors


def _rereadable(file: Path, folder: Path) -> Path:
    """Returns a path that can be read twice. A pipe is copied to the folder, and any other file is left in place."""
    if str(file) != "-" and not file.is_fifo():
        return file
    folder.mkdir()
    copy = folder / (place_of_pipe(file) or "stdin")
    with copy.open("wb") as target, open(0 if str(file) == "-" else file, "rb") as pipe:
        shutil.copyfileobj(pipe, target)
    return copy


def _publish(entries: Iterable[Entry], config: Config, without_flags: Config) -> None:
    from streams.publish.rehearsal import publish_rounds  # A plain replay has no need of the Kafka client.

    if config.kafka.topic_prefix in (KafkaSettings().topic_prefix, without_flags.kafka.topic_prefix):
        raise InputError(
            f"{config.kafka.topic_prefix} is the live topic prefix, where a rehearsal would page people: "
            "give another with --topic-prefix"
        )
    count = publish_rounds((record for record, _ in entries if isinstance(record, Round)), config.kafka)
    print(f"Published {phrases.counted(count, 'round')} to {config.kafka.samples_topic}.", file=sys.stderr)
