"""Finds which pod wrote each stream of lines, and which model it serves."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from detectors import phrases
from detectors.samples import MAX_TEXT_LENGTH
from streams.importing.document import Document
from streams.importing.logs.events import Event, in_order
from streams.importing.logs.following import Stream
from streams.importing.logs.messages import ServerSettings

_PACKED = re.compile(r"\.(?:gz|xz|zst|bz2)$", re.I)
# Anything after the extension comes from log rotation, as in chat-0.log.1 and 0.log.20251225-165321.
_ENDING = re.compile(
    r"(?:[._-](?:previous|prev|old|current))?(?:-json)?\.(?:log|txt|out|err|jsonl?)(?:[._-].*)?$", re.I
)
# The kubelet's /var/log/pods/NAMESPACE_POD_UID/CONTAINER/0.log and /var/log/containers/POD_NAMESPACE_CONTAINER-ID.log.
_OF_KUBELET = (
    re.compile(r"(?:^|/)(?P<namespace>[a-z\d-]+)_(?P<pod>[a-z\d.-]+)_[\da-f-]{32,36}/[^/]+/\d+\.log[^/]*$"),
    re.compile(r"(?:^|/)(?P<pod>[a-z\d.-]+)_(?P<namespace>[a-z\d-]+)_[a-z\d-]+-[\da-f]{64}\.log[^/]*$"),
)
_SAYS_NOTHING = re.compile(r"\d{0,3}|logs?|current|previous|std(?:out|err)|output|server|vllm|sglang", re.I)


@dataclass
class LoggedPod:
    name: str
    namespace: str | None
    streams: list[Stream] = field(default_factory=list)
    model: str | None = None

    @property
    def engines(self) -> list[str]:
        return sorted({engine for stream in self.streams for engine in stream.engines})

    @property
    def settings(self) -> set[ServerSettings]:
        return {settings for stream in self.streams for settings in stream.settings}

    def events(self, engine: str) -> Iterator[Event]:
        return in_order(packed for stream in self.streams for packed in stream.events.get(engine, ()))


def find_pods(
    streams: Sequence[Stream], documents: Sequence[Document], assume: Callable[[str], None]
) -> list[LoggedPod]:
    """Returns the pods that logged statistics, or that died before they could."""
    files = _names_of_files(documents)
    # For each pod name that a file or its lines give, the details of the sources that logged statistics.
    servers: dict[tuple[str, str | None], set[tuple[str, ...]]] = defaultdict(set)
    keys = [(each.source.pod or files[each.document][0], files[each.document][1]) for each in streams]
    for key, stream in zip(keys, streams, strict=True):
        if stream.engines:
            servers[key].add(stream.source.details)
    for key, stream in zip(keys, streams, strict=True):
        if stream.has_fatal_error and key not in servers:
            servers[key].add(stream.source.details)
    pods: dict[tuple[str, str | None], LoggedPod] = {}
    for key, stream in zip(keys, streams, strict=True):
        # Any other source is a sidecar, or another unit on the host.
        if stream.source.details in servers.get(key, ()):
            name = _told_apart(key[0], stream, servers[key])[:MAX_TEXT_LENGTH]
            pods.setdefault((name, key[1]), LoggedPod(name, key[1])).streams.append(stream)
    found = sorted(pods.values(), key=lambda pod: (pod.name, pod.namespace or ""))
    naming_files = {files[stream.document][0] for stream in streams if stream.source.pod}
    if silent := sorted({key[0] for key in keys if key not in servers} - naming_files):
        assume(f"{phrases.listed(silent)} logged no statistics, and cannot be checked for faults.")
    _name_models(found, streams, assume)
    if len(namespaces := {pod.namespace for pod in found} - {None}) == 1:
        for pod in found:
            pod.namespace = next(iter(namespaces))
    return found


def _told_apart(name: str, stream: Stream, servers: set[tuple[str, ...]]) -> str:
    details = stream.source.details
    # A source without details is the same log, fetched in another way.
    others = [other for other in servers if other]
    telling = [part for at, part in enumerate(details) if any(other[at : at + 1] != (part,) for other in others)]
    return "/".join([name, *telling] if stream.source.pod or not telling else telling)


def _names_of_files(documents: Sequence[Document]) -> list[tuple[str, str | None]]:
    """Returns a pod name and a namespace for each file."""
    names = [_name_of_file(document) for document in documents]
    folders: dict[tuple[str, str | None], set[PurePath]] = defaultdict(set)
    for name, document in zip(names, documents, strict=True):
        if name[1] is None:
            folders[name].add(PurePath(document.name).parent)
    return [
        (_with_folder(name[0], PurePath(document.name).parent, folders[name]), name[1])
        for name, document in zip(names, documents, strict=True)
    ]


def _with_folder(name: str, folder: PurePath, folders: set[PurePath]) -> str:
    """Adds the folder to a pod's name if several folders have files of that name, which are then different pods."""
    if len(folders) < 2:
        return name
    shared = set.intersection(*(set(each.parts) for each in folders))
    own = [part for part in folder.parts if part not in shared]
    return "/".join(own if own and _SAYS_NOTHING.fullmatch(name) else [*own, name])


def _name_of_file(document: Document) -> tuple[str, str | None]:
    if document.path is None:
        return "stdin", None
    for pattern in _OF_KUBELET:
        if found := pattern.search(document.path.as_posix()) or pattern.search(document.name):
            return found["pod"], found["namespace"]
    stem = _ENDING.sub("", _PACKED.sub("", document.path.name))
    names = (stem, *reversed(document.path.parent.parts))
    plain = "server" if stem in ("", "current", "previous") or stem.isdecimal() else stem
    return next((name for name in names if not _SAYS_NOTHING.fullmatch(name)), plain), None


def _name_models(pods: Sequence[LoggedPod], streams: Sequence[Stream], assume: Callable[[str], None]) -> None:
    for pod in pods:
        named = max((each.model for each in pod.settings if each.model), default=None)
        pod.model = named[1] if named else None
    # Under Ray, one process names the model and another logs the statistics.
    anywhere = (max((each.model for each in stream.settings if each.model), default=None) for stream in streams)
    models = {pod.model for pod in pods if pod.model} or {named[1] for named in anywhere if named}
    unnamed = [pod for pod in pods if pod.model is None]
    names = phrases.listed([pod.name for pod in unnamed]) if unnamed else ""
    if unnamed and len(models) == 1:
        (model,) = models
        assume(f"No model is named for {names}; it is assumed to be {model}, the only one in these logs.")
        for pod in unnamed:
            pod.model = model
    elif len(unnamed) > 1:
        assume(f"No model is named for {names}; they are assumed to serve the same model.")
