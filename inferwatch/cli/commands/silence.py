"""`inferwatch silence` manages silences, either on the silences topic or through a console."""

import getpass
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from kafka.errors import KafkaError

from detectors.incidents.findings import rfc3339
from inferwatch.cli.console_client import ConsoleClient
from inferwatch.cli.unmatched import warn_of_labels_not_passed_on
from inferwatch.config import Config, load_config
from inferwatch.terminal.text import printable
from streams.errors import InputError
from streams.kafka.bad_records import BadRecords
from streams.kafka.clients import BrokerError
from streams.kafka.open_incidents import read_open
from streams.kafka.statuses import read_statuses
from streams.kafka.topics import describe_topics
from streams.notify.notice import Notice, check_finding
from streams.notify.silence import LONGEST_SECONDS, NAMES, Silence, SilenceRequest, check_rule, labels_in
from streams.notify.silence_preview import Preview, as_of_start, preview_of
from streams.notify.silence_topic import TopicSilences


class _KafkaBackend:
    def __init__(self, config: Config, silences: TopicSilences) -> None:
        if silences.problem:
            raise InputError(silences.problem)
        self._config, self._silences = config, silences

    def add(self, request: SilenceRequest) -> Silence:
        check_rule(request.match, self._config.rules.all_rules)
        warn_of_labels_not_passed_on(self._config, request.match.labels)
        return self._silences.add(request)

    def preview(self, request: SilenceRequest) -> Preview:
        kafka, bad = self._config.kafka, BadRecords()
        check_rule(request.match, self._config.rules.all_rules)
        if len(describe_topics(kafka, topics := [kafka.open_topic, kafka.status_topic])) < len(topics):
            raise BrokerError(f"{' or '.join(topics)} is missing, or this user may not read it")
        incidents = [Notice(msgspec.json.encode(each), 0).data for each in read_open(kafka, bad, check_finding).events]
        statuses = [each.status for each in read_statuses(kafka, bad)]
        return as_of_start(preview_of(request.match, incidents, statuses, self._silences.active(time.time())), request)

    def listed(self) -> list[Silence]:
        return self._silences.listed()

    def end(self, silence: Silence) -> Silence:
        return self._silences.end(silence, _user())


class _ConsoleBackend:
    def __init__(self, config: Config, url: str) -> None:
        self._ask = ConsoleClient(config.console, url).ask

    def add(self, request: SilenceRequest) -> Silence:
        return self._ask("POST", "/silences", Silence, msgspec.json.encode(request))

    def preview(self, request: SilenceRequest) -> Preview:
        return self._ask("POST", "/silences/preview", Preview, msgspec.json.encode(request))

    def listed(self) -> list[Silence]:
        return self._ask("GET", "/silences?ended=true", list[Silence])

    def end(self, silence: Silence) -> Silence:
        return self._ask("DELETE", f"/silences/{quote(silence.id)}", Silence)


@contextmanager
def _opened(url: str | None, config_path: Path | None, **flags: object) -> Iterator[_KafkaBackend | _ConsoleBackend]:
    if url and any(flags.values()):
        raise InputError("give either --console, or --brokers and --topic-prefix")
    config = load_config(config_path, **flags)
    if url:
        yield _ConsoleBackend(config, url)
        return
    with closing(TopicSilences(config.kafka, BadRecords(), may_be_first=False)) as silences:
        yield _KafkaBackend(config, silences)


def add(
    duration_ms: int,
    start_ms: int | None,
    reason: str,
    is_acknowledgement: bool,
    is_dry_run: bool,
    labels: Sequence[str],
    as_json: bool,
    **given: Any,
) -> None:
    names = {key: name for key in NAMES if (name := given.pop(key, None)) is not None}
    if not (names or labels):
        raise InputError("say what to match, with --pod, --node, --model, --rule, --label or another such option")
    if not 1 <= duration_ms / 1000 <= LONGEST_SECONDS:
        raise InputError("--for must be between 1 second and 30 days")
    asked = {"match": names | {"labels": labels_in(labels)}, "for_seconds": duration_ms / 1000, "reason": reason}
    asked |= {"kind": "acknowledgement" if is_acknowledgement else "silence", "author": _user()}
    asked["starts_at"] = start_ms and rfc3339(start_ms)
    try:
        request = msgspec.convert(asked, SilenceRequest)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(str(error)) from None
    with _opened(**given) as silences:
        if is_dry_run:
            preview = silences.preview(request)
            sentences = map(printable, [*preview.warnings, *preview.summary])
            print(msgspec.json.encode(preview).decode() if as_json else "\n".join(sentences))
            return
        _show([silences.add(request)], as_json)
        if not is_acknowledgement:
            _say_what_matches(silences, request)


def _say_what_matches(silences: _KafkaBackend | _ConsoleBackend, request: SilenceRequest) -> None:
    """Prints on stderr what a new silence matches. The silence is already saved, so a failure is only reported."""
    try:
        preview = silences.preview(request)
    except (InputError, KafkaError) as error:
        sentences = [f"What it matches could not be checked: {error}"]
    else:
        sentences = [*(f"warning: {each}" for each in preview.warnings), *preview.summary]
    print("\n".join(map(printable, sentences)), file=sys.stderr)


def list_all(with_ended: bool, as_json: bool, **given: Any) -> None:
    with _opened(**given) as silences:
        found = [each for each in silences.listed() if with_ended or each.lasts_past(time.time())]
    _show(found, as_json)
    if not found:
        print("Nothing is silenced.", file=sys.stderr if as_json else None)


def end(ids: Sequence[str], as_json: bool, **given: Any) -> None:
    with _opened(**given) as silences:
        by_id = {each.id: each for each in silences.listed()}
        if unknown := next((each for each in ids if each not in by_id), None):
            raise InputError(f"there is no silence {unknown}; `inferwatch silence list` has their ids")
        for each in ids:  # Each is printed as it ends, in case a later one fails.
            _show([silences.end(by_id[each])], as_json)


def _user() -> str | None:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser()
    return None


def _show(silences: Sequence[Silence], as_json: bool) -> None:
    for each in silences:
        by = f" ({each.author})" if each.author else ""
        words = f"{each.id}  {each.kind} on {each.match}, {_state(each)} {_spelled(each.ends_at)}: {each.reason}{by}"
        print(msgspec.json.encode(each).decode() if as_json else printable(words))


def _state(silence: Silence) -> str:
    """Returns the words that go before the silence's end time, such as "until" or "cancelled"."""
    if silence.is_scheduled(time.time()):
        return f"scheduled from {_spelled(silence.starts_at)} until"
    return "until" if silence.lasts_past(time.time()) else "cancelled" if silence.is_cancelled else "ended"


def _spelled(moment: datetime) -> str:
    return rfc3339(int(moment.timestamp()) * 1000)
