"""Reads the input of a replay, and runs it through the detectors."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from detectors import phrases
from detectors.errors import message_of
from detectors.fleet import Fleet
from detectors.group import GroupDetector
from detectors.incidents.findings import Finding, rfc3339
from detectors.samples import MAX_TIME_MS, Round
from detectors.settings import Settings
from detectors.status import RuleStatus, Status
from detectors.unjudged import status_or_failure
from detectors.window.hours import Hour
from inferwatch.config import Config, import_detectors
from streams import wire
from streams.errors import InputError
from streams.importing.document import ImportContext
from streams.importing.forms import Form, read_any
from streams.judging import judge_record
from streams.prometheus.history import read_history
from streams.recordings.native import Entry
from streams.telemetry import Telemetry

log = logging.getLogger(__name__)

_MAX_MODELS_NAMED, _MAX_ASSUMPTIONS = 20, 30
WARM_UP_MS = 15 * 60_000


@dataclass
class Provenance:
    """What the reader learned of the files: their form, what it assumed, and which rules they cannot support."""

    form: Form | None = None
    assumptions: list[str] = field(default_factory=list)
    blind_rules: dict[str, str] = field(default_factory=dict)

    def assume(self, sentence: str) -> None:
        if sentence not in self.assumptions and len(self.assumptions) < _MAX_ASSUMPTIONS:
            self.assumptions.append(sentence)
            log.warning("%s", sentence)


def read_files(
    paths: Sequence[Path],
    config: Config,
    on_progress: Callable[[float], None] | None = None,
    provenance: Provenance | None = None,
) -> Iterator[Entry]:
    provenance, thresholds = provenance or Provenance(), config.rules.watched
    importing = ImportContext(
        config.files,
        config.groups,
        config.prometheus,
        config.reader(),
        thresholds,
        provenance.assume,
        provenance.blind_rules,
    )
    return read_any(paths, importing, partial(setattr, provenance, "form"), on_progress)


def read_prometheus(
    selection: "Selection", config: Config, on_progress: Callable[[float], None] | None = None
) -> Iterator[Entry]:
    range_ms = selection.start_ms, min(selection.until_ms, round(time.time() * 1000))
    thresholds = config.rules.watched
    return map(
        Entry, read_history(config.prometheus, *range_ms, config.groups, config.reader(), thresholds, on_progress)
    )


@dataclass(frozen=True)
class Selection:
    since_ms: int = 0
    until_ms: int = MAX_TIME_MS
    warmup_ms: int = 0
    models: tuple[str, ...] = ()

    @property
    def start_ms(self) -> int:
        return max(0, self.since_ms - self.warmup_ms)

    def of(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Yields the entries in the range and its warm-up. If there are none, the error says what the data covers."""
        first_ms, last_ms, is_empty = MAX_TIME_MS, 0, True
        models: set[str] = set()
        for entry in entries:
            record = entry.record
            is_wanted = isinstance(record, wire.Tick) or not self.models or record.group.model in self.models
            if is_empty and isinstance(record, Round):
                first_ms, last_ms = min(first_ms, record.time_ms), max(last_ms, record.time_ms)
                is_empty = not (is_wanted and self.since_ms <= record.time_ms <= self.until_ms)
                if record.group.model and len(models) < _MAX_MODELS_NAMED:
                    models.add(record.group.model)
            if is_wanted and self.start_ms <= record.time_ms <= self.until_ms:
                yield entry
        if first_ms > last_ms:
            raise InputError("the recording holds no scrapes")
        if is_empty:
            named = phrases.listed(sorted(models), _MAX_MODELS_NAMED) if models else "no named model"
            raise InputError(
                f"nothing is selected: the data covers {named}, from {rfc3339(first_ms)} to {rfc3339(last_ms)}"
            )


class Replay:
    """Runs entries through the detectors. Incidents that end before `since_ms` are not reported."""

    def __init__(
        self,
        settings: Settings,
        since_ms: int = 0,
        on_round: Callable[[Round, GroupDetector | None], None] | None = None,
        on_hours: Callable[[Sequence[Hour]], None] | None = None,
    ) -> None:
        """`on_hours` gets each hour as it finishes, and at the end those that are under way."""
        import_detectors(settings)
        self._settings, self._on_hours = settings, on_hours
        self._since_ms, self._on_round, self._telemetry = since_ms, on_round, Telemetry()
        self._fleets: dict[int | None, Fleet] = defaultdict(lambda: Fleet(settings))
        self._unseen = {each.name: each for each in settings.watched if each.enabled}
        self.scrapes = self.usable_scrapes = 0
        self.first_ms: int | None = None
        self.last_ms = 0
        # The first error of each rule or step that has raised one.
        self.errors: dict[str, str] = {}

    def findings(self, entries: Iterable[Entry]) -> Iterator[Finding]:
        held: list[Finding] = []
        for record, partition in entries:
            findings, is_admitted, errors, hours = judge_record(self._fleets[partition], record, self._telemetry)
            if hours and self._on_hours:
                self._on_hours(hours)
            if errors:
                self.errors = {**errors, **self.errors}
            if record.time_ms < self._since_ms and self.first_ms is None:
                over = {finding.incident_id for finding in findings if finding.status == "resolved"}
                held = [finding for finding in held + findings if finding.incident_id not in over]
                continue
            if is_admitted and isinstance(record, Round):
                self._count(record, self._fleets[partition])
            yield from held + findings
            held = []
        if self._on_hours:
            self._on_hours([hour for fleet in self._fleets.values() for hour in fleet.open_hours()])
        for each in self._unseen.values():
            log.warning(
                "the rule %s had no value of %s to check; either no target has it, "
                "or this is a native recording, which keeps only the series that were asked for",
                phrases.listed(self._settings.readers_of(each)),
                each.subject,
            )

    def statuses(self, blind_rules: Mapping[str, str] | None = None) -> list[Status]:
        """Returns each group's status at this point of the replay. `blind_rules` comes from the files' `Provenance`."""
        found = [
            status_or_failure(group, fleet.settings, partial(self._note_error, "status"))
            for fleet in self._fleets.values()
            for group in fleet.groups.values()
        ]
        for status in found:
            for name, reason in (blind_rules or {}).items():
                if status.rules[name].state not in ("firing", "disabled"):
                    status.rules[name] = RuleStatus("no_data", reason, None, [])
        return found

    def _note_error(self, step: str, error: Exception) -> None:
        self.errors.setdefault(step, message_of(error))

    def _count(self, round_: Round, fleet: Fleet) -> None:
        self.first_ms = round_.time_ms if self.first_ms is None else self.first_ms
        self.last_ms = round_.time_ms
        self.scrapes += len(round_.pods)
        for pod in round_.pods:
            self.usable_scrapes += pod.problem is None
            for name in pod.watched_names if self._unseen else ():
                self._unseen.pop(name, None)
        if self._on_round:
            self._on_round(round_, fleet.groups.get(round_.group))
