"""Sorts series by the target that they were scraped from, and gives back the labels that a sum or a legend took."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import PurePath

from detectors.dialects import DIALECTS
from detectors.signals import ENGINE_SIGNALS
from streams.importing.document import Importing
from streams.importing.series.intake import listed, pod_label
from streams.importing.series.selection import ENGINE_MARKS, OF_PODS, OF_PROCESS, names_of
from streams.importing.series.store import Batch, Labels, Piece

UNNAMED_POD = "server"
_OF_SOURCE = ("job", "instance", "namespace", "exported_namespace", "cluster", "prometheus", "prometheus_replica")
_OF_ENGINE = tuple({name: None for each in DIALECTS for name in (*each.model_labels, each.engine_label)})
_ENGINE_SERIES = names_of(*ENGINE_SIGNALS) | ENGINE_MARKS

Identity = frozenset[tuple[str, str]]


@dataclass(eq=False)
class Target:
    name: str
    job: str
    pieces: list[Piece] = field(default_factory=list)

    @property
    def is_model_server(self) -> bool:
        return any(piece.name in ENGINE_MARKS for piece in self.pieces)


def sort_into_targets(pieces: Sequence[Piece], importing: Importing) -> list[Target]:
    pod_labels = importing.prometheus.pod_labels
    _name_pollers({piece.batch for piece in pieces if piece.batch.is_polled})
    pieces = _with_pods(pieces, importing)
    pieces = _with_lost_labels(pieces, importing)
    targets: dict[Identity, Target] = {}
    for piece in pieces:
        # An exporter's pod and namespace are those that it reports on.
        names = (*_OF_SOURCE, *pod_labels) if piece.name in OF_PODS else ("job", "instance", "cluster")
        key, job = _identity(piece.labels, names), piece.labels.get("job", "")
        targets.setdefault(key, Target(pod_of(piece.labels, pod_labels) or job, job)).pieces.append(piece)
    _tell_of_strays(list(targets.values()), importing)
    return list(targets.values())


def _name_pollers(batches: set[Batch]) -> None:
    """Several pollers' files are of a pod each, named by the least of their paths that tells them apart."""
    paths = {batch: PurePath(re.sub(r"(\.(csv|tsv|txt|gz|xz|zst|bz2))+$", "", batch.file)) for batch in batches}
    if len(distinct := set(paths.values())) > 1:
        ways = (attrgetter("name"), attrgetter("parent.name"), str)
        name = next(way for way in ways if len(set(map(way, distinct))) == len(distinct))
        for batch, path in paths.items():
            batch.pod = name(path)


def _tell_of_strays(targets: list[Target], importing: Importing) -> None:
    """An engine is known by its counts of requests, and its other series are lost without them."""

    def engine(target: Target, piece: Piece) -> tuple[Target, str | None]:
        return target, piece.labels.get("model_name")

    pieces = [(target, piece) for target in targets for piece in target.pieces if piece.name in _ENGINE_SERIES]
    counted = {engine(target, piece) for target, piece in pieces if piece.name in ENGINE_MARKS}
    strays = [f"{piece.name} of {target.name}" for target, piece in pieces if engine(target, piece) not in counted]
    if strays:
        importing.assume(f"Left out, as no count of running or waiting requests has the same labels: {listed(strays)}.")


def _with_pods(pieces: Sequence[Piece], importing: Importing) -> list[Piece]:
    pod_labels = importing.prometheus.pod_labels
    podless = {piece: None for piece in pieces if piece.name in OF_PODS and not pod_of(piece.labels, pod_labels)}
    if any(piece.name in ENGINE_MARKS and piece not in podless for piece in pieces):
        totals = {piece for piece in podless if not piece.batch.pod}
        if totals:
            names = listed(sorted({piece.name for piece in totals}))
            importing.assume(f"Series that name no pod are left out, since others do: {names}.")
        pieces = [piece for piece in pieces if piece not in totals]
        podless = {piece: None for piece in podless if piece not in totals}
    for piece in podless:
        piece.labels[pod_label(importing)] = piece.batch.pod or UNNAMED_POD
    if any(piece.batch.pod for piece in podless):
        importing.assume("Where no label names the pod, the file's name does.")
    if not all(piece.batch.pod for piece in podless):
        importing.assume(f"No label names a pod, so all is taken as one, {UNNAMED_POD!r}. A sum hides one pod's fault.")
    return list(pieces)


def _with_lost_labels(pieces: list[Piece], importing: Importing) -> list[Piece]:
    """`sum by (pod)` of one metric belongs with the full series of another, if the pod has only one engine."""
    pod_labels = importing.prometheus.pod_labels
    of_source = (*_OF_SOURCE, *pod_labels)
    # By each label that can name a pod, the identities of its series that have any.
    known: dict[tuple[str, str], set[Identity]] = defaultdict(set)
    for piece in pieces:
        if piece.name in OF_PODS:
            identity = _identity(piece.labels, (*of_source, *_OF_ENGINE))
            for name in piece.labels.keys() & pod_labels:
                known[name, piece.labels[name]].add(identity)
    kept, sums = [], []
    for piece in pieces:
        # A series with a job and an instance is as it was stored.
        if piece.name in OF_PODS and not {"job", "instance"} <= piece.labels.keys():
            names = of_source if piece.name in OF_PROCESS else (*of_source, *_OF_ENGINE)
            own = _identity(piece.labels, names)
            pod = pod_of(piece.labels, pod_labels) or ""
            # A legend does not say which label it shows.
            if own == {(pod_label(importing), pod)} and len(known[pod_label(importing), pod]) == 1:
                label = next((name for name in pod_labels if known.get((name, pod), {own}) - {own}), None)
                if label and _identity(piece.labels, _OF_ENGINE) <= own:
                    piece.labels[label] = piece.labels.pop(pod_label(importing))
                    own = frozenset({(label, pod)})
            near = {_identity(dict(each), names) for pair in own for each in known.get(pair, ())}
            fuller = [each for each in near if own < each]
            fullest = [each for each in fuller if not any(each < other for other in fuller)]
            if len(fullest) == 1:
                piece.labels |= dict(fullest[0])
            elif fullest and piece.is_claimed:
                sums.append(piece.name)
                continue
        kept.append(piece)
    if sums:
        importing.assume(f"Series that could be of several engines or targets are left out: {listed(sums)}.")
    return kept


def _identity(labels: Labels, names: Sequence[str]) -> Identity:
    return frozenset((name, labels[name]) for name in names if name in labels)


def pod_of(labels: Labels, pod_labels: Sequence[str]) -> str | None:
    return next((labels[name] for name in pod_labels if name in labels), None)
