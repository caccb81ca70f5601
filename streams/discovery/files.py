"""Targets from Prometheus `file_sd` files, in JSON or YAML."""

import asyncio
import glob
import os
import stat
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated

import msgspec
import orjson
import webencodings

from detectors.samples import MAX_TEXT_LENGTH
from streams.discovery.source import MAX_TARGETS, SourceSettings, TargetSource
from streams.documents import MAX_DEPTH, MAX_VALUES, TOO_DEEP, TOO_MANY, check_shape
from streams.errors import InputError, describe_os_error
from streams.parsing.ports import MAX_PORTS
from streams.scraping.targets import Target, parse_url
from streams.threads import in_daemon_thread
from streams.validation import misfit

_LOOK_EVERY_SECONDS = 1
_MAX_FILE_BYTES = 16 * 2**20
_MAX_FILES = 1_000

_Stamp = tuple[int, int, int]
_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_TEXT_LENGTH)]


class _TargetGroup(msgspec.Struct, forbid_unknown_fields=True):
    targets: list[_Name] | None
    labels: dict[_Name, Annotated[str, msgspec.Meta(max_length=MAX_TEXT_LENGTH)]] | None = None


@dataclass
class _File:
    stamp: _Stamp
    targets: list[Target] = field(default_factory=list)
    error: str | None = None


class FileSource(TargetSource):
    def __init__(self, pattern: str, common: SourceSettings) -> None:
        # On another host the same path can hold another share of the fleet.
        super().__init__(pattern, common, "files", pattern, common.scraper_id)
        self._pattern = pattern
        self._files: dict[str, _File] = {}
        self._stamps: dict[str, _Stamp] | None = None

    @property
    def targets(self) -> list[Target]:
        return [target for file in self._files.values() for target in file.targets]

    async def start(self) -> None:
        await self.look()
        if error := self._first_error():
            raise InputError(error)

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_EVERY_SECONDS)
            await self.look()

    async def look(self) -> None:
        before, stamps = self._stamps, await in_daemon_thread(self._stamp_all)
        self._stamps, before = stamps, stamps if before is None else before
        if not 0 < len(stamps) <= _MAX_FILES:
            # A missing volume is more likely than a missing fleet. An empty fleet is stated by a file that lists no
            # targets.
            self.failure = f"over {_MAX_FILES} files match" if stamps else "no file matches"
            return
        # A change is read only after it has lasted from one check to the next, because a half-written YAML file is
        # often valid.
        files = {path: file for path, file in self._files.items() if path in stamps or path in before}
        for path, stamp in stamps.items():
            known = files.get(path)
            if before.get(path) == stamp and (known is None or known.stamp != stamp):
                files[path] = await self._read_again(path, stamp, known)
        self._files = dict(sorted(files.items()))
        self.failure = self._first_error() if files else self.failure

    def _first_error(self) -> str | None:
        return next((file.error for file in self._files.values() if file.error), None)

    def _stamp_all(self) -> dict[str, _Stamp]:
        stamps = {}
        for path in glob.glob(self._pattern):
            try:
                found = os.stat(path)
            except OSError:
                continue
            if stat.S_ISREG(found.st_mode):
                stamps[path] = found.st_ino, found.st_size, found.st_ctime_ns
        return stamps

    async def _read_again(self, path: str, stamp: _Stamp, known: _File | None) -> _File:
        try:
            return _File(stamp, await in_daemon_thread(lambda: self._read(path)))
        except (OSError, ValueError) as error:
            reason = describe_os_error(error) if isinstance(error, OSError) else str(error)
            return _File(stamp, known.targets if known else [], f"cannot read {path}: {reason}")

    def _read(self, path: str) -> list[Target]:
        with open(path, "rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise ValueError(f"it is over {_MAX_FILE_BYTES >> 20} MiB")
        document = _parse(content, path)
        check_shape(document)
        try:
            groups = msgspec.convert(document, list[_TargetGroup])
        except msgspec.ValidationError as error:
            raise ValueError(f"expected a list of objects with targets and labels ({misfit(error)})") from None
        if sum(len(group.targets or ()) for group in groups) > MAX_TARGETS:
            raise ValueError(f"it lists over {MAX_TARGETS} targets")
        # Each target gets its own copy of its entry's labels.
        if sum(len(group.targets or ()) * len(group.labels or ()) for group in groups) > MAX_VALUES:
            raise ValueError(f"its targets have over {MAX_VALUES:,} labels in all")
        found = [target for group in groups for target in self._targets_of(group.targets or [], group.labels or {})]
        found = _join_ranks(found)
        # Ports that have different labels are not ranks of one server.
        ports = Counter(key[:2] for key in {(t.name, t.labels.get("namespace"), t.url.port) for t in found})
        return [
            replace(t, name=f"{t.name[:500]}:{t.url.port}") if ports[t.name, t.labels.get("namespace")] > 1 else t
            for t in found
        ]

    def _targets_of(self, addresses: list[str], labels: dict[str, str]) -> Iterator[Target]:
        shown = {name: text for name, text in labels.items() if not name.startswith("__")}
        query = {name.removeprefix("__param_"): text for name, text in labels.items() if name.startswith("__param_")}
        scheme = labels.get("__scheme__", "http")
        urls = [parse_url(address if "://" in address else f"{scheme}://{address}") for address in addresses]
        name = labels.get("pod") if len({url.host for url in urls}) == 1 else None
        for url in urls:
            if url.user or url.password:
                raise ValueError("give the user and password in [scrape.auth], not in a target")
            url = url.with_path(labels.get("__metrics_path__") or url.path, keep_query=True).update_query(query)
            path = "" if url.path == "/metrics" else url.path
            yield self._target(name or f"{url.host_subcomponent}:{url.port}{path}", url, shown)


def _join_ranks(targets: list[Target]) -> list[Target]:
    """Joins targets that differ only in their ports, which are the ranks of the pod that their label names."""
    alike: dict[object, list[Target]] = defaultdict(list)
    for target in targets:
        alike[target.name, target.url.with_port(None), *sorted(target.labels.items())].append(target)
    joined = []
    for ranks in alike.values():
        first, *more = sorted({target.url.port or 0 for target in ranks})
        if len(more) >= MAX_PORTS:
            raise ValueError(f"it lists over {MAX_PORTS} ports of one pod")
        joined.append(
            replace(ranks[0], url=ranks[0].url.with_port(first), more_ports=tuple(more)) if more else ranks[0]
        )
    return joined


def _parse(content: bytes, path: str) -> object:
    try:
        text, _ = webencodings.decode(content, "utf-8", "strict")
    except UnicodeDecodeError as error:
        raise ValueError(f"it is not UTF-8 (byte {error.start})") from None
    if not text.strip():
        raise ValueError("it is empty; write [] for no targets")
    if not path.lower().endswith((".yml", ".yaml")):
        try:
            return orjson.loads(text)
        except orjson.JSONDecodeError as error:
            raise ValueError(f"it is not JSON ({error.msg} at line {error.lineno})") from None
    return _parse_yaml(text)


def _parse_yaml(text: str) -> object:
    import yaml

    # libyaml checks the size first. It takes seconds on a file for which the loader needs a minute and gigabytes.
    # Syntax errors are left to the loader.
    with suppress(yaml.YAMLError):
        depth = count = 0
        for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            count += isinstance(event, yaml.NodeEvent)
            if depth > MAX_DEPTH or count > MAX_VALUES:
                raise ValueError(TOO_DEEP if depth > MAX_DEPTH else TOO_MANY)
    try:
        # This loader builds only text, lists and mappings, so a label such as 1.10 or no stays as written.
        return yaml.load(text, yaml.BaseLoader)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"it is not YAML{f' (line {mark.line + 1})' if mark else ''}") from None
