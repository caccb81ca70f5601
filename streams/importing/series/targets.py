"""Groups series by the target that they were scraped from, and restores labels that a sum or a legend removed."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import PurePath

from detectors.dialects import DIALECTS
from detectors.signals import ENGINE_SIGNALS
from streams.importing.document import ImportContext, without_endings
from streams.importing.series.intake import listed
from streams.importing.series.selection import ENGINE_MARKS, OF_PODS, OF_PROCESS, names_of
from streams.importing.series.store import Batch, Labels, Piece, grouped
from streams.importing.series.tracks import Track

UNNAMED_POD = "server"
_OF_SOURCE = ("job", "instance", "namespace", "exported_namespace", "cluster", "prometheus", "prometheus_replica")
_OF_ENGINE = tuple({name: None for each in DIALECTS for name in (*each.model_labels, each.engine_label)})
_ENGINE_SERIES = names_of(*ENGINE_SIGNALS) | ENGINE_MARKS

Identity = frozenset[tuple[str, str]]


@dataclass(eq=False)
class SeriesTarget:
    name: str
    job: str
    pieces: list[Piece]
    # These are filled in where a query or a poller hides when it was scraped.
    tracks: list[Track] = field(default_factory=list)
    interval_ms: int = 0
    # The start and end of each span in which a query only repeated the last scrape, in order.
    gone_ms: list[tuple[int, int]] = field(default_factory=list)

    def is_gone(self, time_ms: int) -> bool:
        index = bisect_left(self.gone_ms, (time_ms,))
        return index > 0 and time_ms <= self.gone_ms[index - 1][1]

    @property
    def is_model_server(self) -> bool:
        return any(piece.name in ENGINE_MARKS for piece in self.pieces)


def sort_into_targets(pieces: Sequence[Piece], importing: ImportContext) -> list[SeriesTarget]:
    pod_labels = importing.prometheus.pod_labels
    _name_pollers({piece.batch for piece in pieces if piece.batch.is_polled})

    def identity(piece: Piece) -> Identity:
        # An exporter's pod and namespace are those that it reports on.
        names = (*_OF_SOURCE, *pod_labels) if piece.name in OF_PODS else ("job", "instance", "cluster")
        return _identity(piece.labels, names)

    targets, strays = [], []
    for own in grouped(_with_lost_labels(_with_pods(pieces, importing), importing), identity):
        job = own[0].labels.get("job", "")
        targets.append(SeriesTarget(name := pod_of(own[0].labels, pod_labels) or job, job, own))
        # An engine is known by its counts of requests, and its other series are lost without them.
        counted = {piece.labels.get("model_name") for piece in own if piece.name in ENGINE_MARKS}
        if len(counted) > 1 and own[0].batch.is_polled:
            importing.assume(
                f"{name} has several models, each checked separately: {listed(sorted(map(repr, counted)))}."
            )
        lost = (each for each in own if each.name in _ENGINE_SERIES and each.labels.get("model_name") not in counted)
        strays += [f"{piece.name} of {name}" for piece in lost]
    if strays:
        importing.assume(f"Left out, as no count of running or waiting requests has the same labels: {listed(strays)}.")
    return targets


def _name_pollers(batches: set[Batch]) -> None:
    """Names a pod for each poller's file, using the shortest part of the paths that tells the files apart."""
    paths = {batch: PurePath(without_endings(batch.file)) for batch in batches}
    if len(distinct := set(paths.values())) > 1:
        ways = (attrgetter("name"), attrgetter("parent.name"), str)
        name = next(way for way in ways if len(set(map(way, distinct))) == len(distinct))
        for batch, path in paths.items():
            batch.pod = name(path)


def _with_pods(pieces: Sequence[Piece], importing: ImportContext) -> list[Piece]:
    pod_labels = importing.prometheus.pod_labels
    podless = {piece for piece in pieces if piece.name in OF_PODS and not pod_of(piece.labels, pod_labels)}
    has_pods = any(piece.name in ENGINE_MARKS and piece not in podless for piece in pieces)
    if totals := {piece for piece in podless if has_pods and not piece.batch.pod}:
        names = listed(sorted(piece.name for piece in totals))
        importing.assume(f"Series that name no pod are left out, since others do: {names}.")
    for piece in podless - totals:
        piece.labels[importing.pod_label] = piece.batch.pod or UNNAMED_POD
    if any(piece.batch.pod for piece in podless):
        importing.assume("Where no label names the pod, the file's name is used as the pod's name.")
    if not all(piece.batch.pod for piece in podless - totals):
        importing.assume(
            f"No label names a pod, so all series are read as one pod, {UNNAMED_POD!r}. "
            "A sum over pods can hide one pod's fault."
        )
    return [piece for piece in pieces if piece not in totals]


def _with_lost_labels(pieces: list[Piece], importing: ImportContext) -> list[Piece]:
    """Restores missing labels.

    `sum by (pod)` of one metric belongs with another metric's full series, if the pod has one engine.
    """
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
            if own == {(importing.pod_label, pod)} and len(known[importing.pod_label, pod]) == 1:
                label = next((name for name in pod_labels if known.get((name, pod), {own}) - {own}), None)
                if label and _identity(piece.labels, _OF_ENGINE) <= own:
                    piece.labels[label] = piece.labels.pop(importing.pod_label)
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
